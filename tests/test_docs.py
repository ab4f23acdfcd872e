"""The manual's snippets run, and its links lead somewhere."""

import re
import subprocess

import pytest

from devserver import ROOT, binary
from manual import check_python_page, check_shell_pages, check_varlen_guide, list_pages, list_python_pages, read_blocks


@pytest.mark.parametrize("page", list_python_pages(ROOT), ids=lambda page: page.stem)
def test_python_snippets_run_and_draw_their_pictures(start_server, page, tmp_path, monkeypatch):
    check_python_page(page, start_server(), tmp_path, monkeypatch)


def test_shell_snippets(server, tmp_path):
    check_shell_pages(ROOT, server, tmp_path)


@pytest.mark.parametrize("page", ["operations", "cluster"])
def test_commands_that_name_other_hosts_have_real_flags(page):
    """The cluster's runbook runs in test_runbook.py."""
    _, *args = read_blocks(ROOT / f"docs/{page}.md", "sh")[0].replace("\\\n", "").split()
    subprocess.run([binary(), *args, "--help"], check=True, stdout=subprocess.DEVNULL)


def test_the_varlen_guide(start_server, tmp_path, monkeypatch, capsys):
    check_varlen_guide(ROOT, start_server, tmp_path, monkeypatch, capsys)


def test_links():
    for page in [*list_pages(ROOT), ROOT / "CHANGELOG.md"]:
        for target, _, heading in (
            link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
        ):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles], (
                    f"{page.name}: #{heading}"
                )
