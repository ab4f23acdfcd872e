"""The Python package, installed outside the checkout by each route, does the three jobs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import flightd
from devserver import ROOT

JOBS = """
import importlib.metadata, importlib.util, sys
import flightd, numpy as np

assert flightd.__file__.startswith(sys.prefix), flightd.__file__
db = flightd.connect(sys.argv[1]) if sys.argv[1:] else flightd.open("data")
rows = [np.arange(n, dtype=np.int32) for n in range(100)]
table = db.create_table("docs", rows)
assert sum(batch["values"].sum() for batch in table.loader(16, pad=0)) == sum(map(np.sum, rows))
visits = db.create_sketches("visits")
visits.add(7, ["a", "b", "a"])
assert round(visits[7]) == 2
grid = db.create_array("grid", np.eye(4), chunks=(3, 3))
assert db.join("add", grid, grid).reduce("sum") == {"sum": 8}
assert (grid.lazy() * 2).sum().to_numpy() == 8
(backend,) = importlib.metadata.entry_points(group="xarray.backends")
assert backend.name == "flightd" and importlib.util.find_spec(backend.module)
assert not {"torch", "pyspark", "dask"} & set(sys.modules)
"""
JARS = {"4.3.0": "flightd-spark-4_2.13.jar", "3.5": "flightd-spark-3.5_2.12.jar"}


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Environment:
    """A virtual environment that has only the given packages. Its programs run with nothing on PATH."""

    def __init__(self, path, packages="pyarrow|numpy"):
        venv.create(path, symlinks=True)
        self.bin = path / "bin"
        (self.site_packages,) = path.glob("lib/python*/site-packages")
        # Linking saves downloading them again.
        for entry in os.scandir(sysconfig.get_path("platlib")):
            if re.match(rf"({packages})\b", entry.name):
                (self.site_packages / entry.name).symlink_to(entry.path)

    def install(self, *arguments, **options):
        run(sys.executable, "-m", "pip", "--python", self.bin / "python", "install", "-q", *arguments, **options)

    def run(self, program, *arguments):
        return run(self.bin / program, *arguments, env={"PATH": ""}, cwd=self.bin.parent)

    def assert_complete(self):
        assert (self.site_packages / "flightd" / "py.typed").exists()
        assert not (self.bin / "flightd").read_bytes().startswith(b"#!")
        assert flightd.__version__ in self.run("flightd", "--version")
        self.run("python", "-c", JOBS)


@pytest.fixture(autouse=True)
def hide_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the checkout's files, committed or not."""
    path = tmp_path_factory.mktemp("clone")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, path / name)
    run("git", "init", "-q", cwd=path)
    run("git", "add", ".", cwd=path)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Package", cwd=path)
    return path


@pytest.fixture(scope="module")
def build_env(tmp_path_factory):
    """Environment variables that give builds one shared hatchling, which is faster than isolating each."""
    path = tmp_path_factory.mktemp("backend")
    run(sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", path, "hatchling")
    return {**os.environ, "PYTHONPATH": str(path)}


def test_release_wheel_has_the_executable_and_the_jars(clone, build_env, tmp_path):
    # The wheel copies the jars without reading them, so these files stand in for Maven's.
    (clone / "spark-connector" / "target").mkdir()
    for name in JARS.values():
        (clone / "spark-connector" / "target" / name).write_text(name)
    host = "/".join(run("go", "env", "GOHOSTOS", "GOHOSTARCH").split())
    env = {**build_env, "FLIGHTD_WHEEL_PLATFORM": host}
    run(sys.executable, "-m", "build", "-n", "--wheel", "-o", tmp_path, clone / "python-client", env=env)
    (wheel,) = tmp_path.glob(f"flightd_client-{flightd.__version__}-py3-none-*.whl")

    environment = Environment(tmp_path / "env", "pyarrow|numpy|pyspark|py4j|pandas|dateutil|six")
    environment.install(wheel)
    environment.assert_complete()
    script = "import sys, flightd.spark as s; print(s.find_jar(), *map(s.find_jar, sys.argv[1:]), sep='\\n')"
    paths = environment.run("python", "-c", script, *JARS).splitlines()
    assert [Path(path).read_text() for path in paths] == [JARS["4.3.0"], *JARS.values()]


def test_git_url_builds_the_executable(clone, tmp_path):
    environment = Environment(tmp_path / "env")
    environment.install(f"git+{clone.as_uri()}#subdirectory=python-client")
    assert len(list(environment.site_packages.glob("*.dist-info"))) == 3
    environment.assert_complete()


def test_sdist_builds_the_executable(clone, build_env, tmp_path):
    run(sys.executable, "-m", "build", "-n", "--sdist", "-o", tmp_path, clone / "python-client", env=build_env)
    environment = Environment(tmp_path / "env")
    environment.install(
        "--no-build-isolation", tmp_path / f"flightd_client-{flightd.__version__}.tar.gz", env=build_env
    )
    environment.assert_complete()


def test_source_install_without_go_gives_the_client(clone, build_env, start_server, tmp_path):
    environment = Environment(tmp_path / "env")
    environment.install(
        "--no-build-isolation", clone / "python-client", env={**build_env, "PATH": str(environment.bin)}
    )
    assert not (environment.bin / "flightd").exists()
    environment.run("python", "-c", JOBS, start_server().address)
    with pytest.raises(AssertionError, match=r"flightd\.Error: the flightd executable is not .* install Go"):
        environment.run("python", "-c", JOBS)
