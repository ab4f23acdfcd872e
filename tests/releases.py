"""Earlier releases, checked out and built from this repository's history."""

import functools
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import devserver
from devserver import ROOT, go_build

# The commits that introduced formats 1 and 2.
FORMAT_1, FORMAT_2 = "d741483", "d755ea3"
LAST_RELEASE = FORMAT_2


@functools.cache
def check_out_release(commit):
    """The release's source. Its path is stable, so that Go's build cache applies."""
    tree = ROOT / "bin" / f"source-{commit}"
    if not tree.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
        assert archive.returncode == 0, f"the tests need the commit {commit}; run git fetch --unshallow"
        tree.parent.mkdir(exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=tree.parent))
        subprocess.run(["tar", "-x", "-C", unpacked], input=archive.stdout, check=True)
        unpacked.rename(tree)
    return tree


@functools.cache
def build_release(commit):
    return go_build("./cmd/flightd", check_out_release(commit), name=f"flightd-{commit}")


@contextmanager
def use_release(commit):
    """Servers that start within the block run that release."""
    with mock.patch.object(devserver, "binary", functools.partial(build_release, commit)):
        yield


def run_released_client(commit, program, *args):
    """Runs Python source with the release's client package, and returns its standard output."""
    env = {**os.environ, "PYTHONPATH": str(check_out_release(commit) / "python-client" / "src")}
    command = [sys.executable, "-c", program, *map(str, args)]
    return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
