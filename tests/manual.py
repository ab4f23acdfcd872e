"""Runs the snippets of a manual: today's, or an earlier release's."""

import os
import re
import subprocess

import matplotlib.pyplot as plt

import flightd
from devserver import ROOT, binary


def read_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def list_pages(root):
    return sorted({*(root / "docs").glob("*.md"), root / "README.md"})


def list_python_pages(root):
    """Spark's page runs in test_spark_jar.py, and the varlen guide in check_varlen_guide."""
    return [page for page in list_pages(root) if read_blocks(page, "python") and page.stem not in ("spark", "varlen")]


def check_python_page(page, server, directory, monkeypatch):
    """The page's snippets run, and draw the images that it shows."""
    monkeypatch.chdir(directory)
    plt.switch_backend("agg")
    plt.close("all")
    exec("\n".join(read_blocks(page, "python")).replace("127.0.0.1:8815", server.address), {})
    data = directory / "data"
    assert flightd.open(data).list() if data.exists() else server.action("list")["datasets"]
    shown = re.findall(r"\(images/(\w+\.png)\)", page.read_text())
    assert sorted(image.name for image in directory.glob("*.png")) == sorted(shown)


def check_shell_pages(root, server, directory):
    readme = read_blocks(root / "README.md", "sh")
    (shell,) = (block for block in readme if "flightd put" in block)
    demo = re.search(r"flightd demo.*", "".join(readme))[0]
    (directory / "data").symlink_to(server.data)  # so that --data attaches to the server that is backed up
    (directory / "flightd").symlink_to(binary())
    env = {**os.environ, "PATH": f"{directory}:{os.environ['PATH']}", "FLIGHTD_SERVER": server.address}
    guides = [
        block for page in ("counting", "cli", "durability") for block in read_blocks(root / f"docs/{page}.md", "sh")
    ]
    script = "\n".join([demo, shell, *guides])
    done = subprocess.run(["sh", "-ec", script], cwd=directory, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "harmonic" in done.stdout.lower()
    assert server.action("describe", name="edges")["rows"] == 4


VARLEN_PROGRAM = """package main
import "github.com/flightd/flightd/varlen"
var sequences = [][]uint16{{1, 2, 3}, {4}}
func write() error {\n%s}
func main() { if err := write(); err != nil { panic(err) } }
"""


def check_varlen_guide(root, start_server, directory, monkeypatch, capsys):
    go, shell, python = (
        read_blocks(root / "docs/varlen.md", language)[0].replace("/data/tokens", str(directory / "tokens"))
        for language in ("go", "sh", "python")
    )
    (directory / "main.go").write_text(VARLEN_PROGRAM % go)
    subprocess.run(["go", "run", directory / "main.go"], cwd=ROOT, check=True)
    monkeypatch.setenv("FLIGHTD_SERVER", start_server(*shell.split()[-2:], data=directory / "data").address)
    monkeypatch.chdir(directory)
    exec(python, {})
    assert capsys.readouterr().out == "(2, 3)\n"
