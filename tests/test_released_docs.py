"""The programs in the last release's docs run against today's client and server. Spark's run in test_spark_jar.py."""

import json
import re
import subprocess

import pytest

from devserver import ROOT
from manual import check_python_page, check_shell_pages, check_varlen_guide, list_python_pages
from releases import LAST_RELEASE, check_out_release

RELEASE_ROOT = check_out_release(LAST_RELEASE)


@pytest.mark.parametrize("page", list_python_pages(RELEASE_ROOT), ids=lambda page: page.stem)
def test_python_snippets(start_server, page, tmp_path, monkeypatch):
    check_python_page(page, start_server(), tmp_path, monkeypatch)


def test_shell_snippets(server, tmp_path):
    check_shell_pages(RELEASE_ROOT, server, tmp_path)


def test_the_varlen_guide(start_server, tmp_path, monkeypatch, capsys):
    check_varlen_guide(RELEASE_ROOT, start_server, tmp_path, monkeypatch, capsys)


def apply_fallback_upgrade(source):
    """The changelog's upgrade step for `Config.Fallback`."""
    registration = r"Fallback: func(r grpc.ServiceRegistrar) { flightgen.RegisterFlightServiceServer(r, \1) }"
    source, count = re.subn(r"Fallback: (&\w+\{\})", registration, source)
    new_import = 'import (\n\tflightgen "github.com/apache/arrow/go/v15/arrow/flight/gen/flight"'
    return source.replace("import (", new_import, 1) if count else source


def test_go_examples(tmp_path):
    replacements = {}
    for path in ("flight/client/example_test.go", "flight/example_test.go", "examples/plugin/main.go"):
        copy = tmp_path / path.replace("/", "_")
        copy.write_text(apply_fallback_upgrade((RELEASE_ROOT / path).read_text()))
        replacements[str(ROOT / path)] = str(copy)
    overlay = tmp_path / "overlay.json"
    overlay.write_text(json.dumps({"Replace": replacements}))
    subprocess.run(["go", "test", "-overlay", overlay, "-run", "^Example", "./flight/..."], cwd=ROOT, check=True)
    subprocess.run(["go", "vet", "-overlay", overlay], cwd=ROOT / "examples" / "plugin", check=True)
