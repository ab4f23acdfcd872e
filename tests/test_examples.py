"""The examples, run as a user would, on generated data and on files."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from devserver import ROOT


@pytest.fixture
def run(tmp_path):
    def example(script, *args, address=""):
        env = {**os.environ, "FLIGHTD_SERVER": address, "PYTHONPATH": str(ROOT / "python-client" / "src")}
        command = [sys.executable, ROOT / "examples" / script, *map(str, args)]
        return subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

    return example


def numbers(pattern, text):
    return [float(found) for found in re.findall(pattern, text)]


def test_generated_data_and_plots(run, tmp_path):
    plots = [tmp_path / f"{i}.png" for i in range(3)]
    losses = numbers(r"(\S+) bits", run("train_tokens.py", "--plot", plots[0]))
    assert len(losses) == 3 and losses[2] < losses[0] < 8
    assert run("rank_nodes.py", "--plot", plots[1]).splitlines()[3].split()[0] == "0"
    assert 40 <= numbers(r"greatest (\S+)", run("wind_speed.py", "--plot", plots[2]))[0] < 43
    assert all(plot.read_bytes().startswith(b"\x89PNG") for plot in plots)


def test_anomalies(run, server, tmp_path):
    report = run("anomalies.py", "--plot", tmp_path / "anomalies.png")
    assert numbers(r"(\S+) K a decade", report) == [pytest.approx(0.3, abs=0.05)]
    assert (tmp_path / "anomalies.png").read_bytes().startswith(b"\x89PNG")

    days = xr.date_range("2000", periods=720, calendar="360_day")
    coords = {"t": days, "latitude": [0.0, 60.0], "longitude": [0.0, 1.0]}
    # A year later it is 3 K warmer at the equator, which has twice the weight.
    cells = np.multiply.outer(days.year - 2000, [[3.0, 3.0], [0.0, 0.0]])
    xr.DataArray(cells, coords, name="tas", attrs={"units": "K"}).to_netcdf(tmp_path / "tas.nc")
    report = run("anomalies.py", tmp_path / "tas.nc", "tas", address=server.address)
    assert server.action("describe", name="example.anomalies/tas")["shape"] == [720, 2, 2]
    assert numbers(r"from (\S+) to", report) + numbers(r"to (\S+) K", report) == [-1, 1]


def test_visitors(run, tmp_path):
    report = run("count_visitors.py", "--plot", tmp_path / "visitors.png")
    united_states, *others = numbers(r"[A-Z]{2} +(\d+)", report)
    assert others == pytest.approx([united_states / 2] * 3, rel=0.05)
    assert (tmp_path / "visitors.png").read_bytes().startswith(b"\x89PNG")


def test_a_text_file(run):
    losses = numbers(r"(\S+) bits", run("train_tokens.py", ROOT / "LICENSE"))
    assert losses[2] < losses[0]


def test_real_data(run, real_data):
    exact = json.loads((real_data / "graphs" / "exact.json").read_text())["Wiki-Vote.txt"]["directed"]
    ranked = run("rank_nodes.py", real_data / "graphs" / "Wiki-Vote.txt")
    assert numbers(r"effective diameter (\S+)", ranked) == [pytest.approx(exact["effective_diameter"], abs=0.2)]

    paths = [real_data / "grids" / f"eraint_{side}.npy" for side in "uv"]
    packing = [(-0.001572704938045535, 26.96875), (-0.0004778199963376671, -1.46875)]
    speed = np.hypot(*(np.load(path) * scale + offset for path, (scale, offset) in zip(paths, packing, strict=True)))
    with pytest.raises(subprocess.CalledProcessError, match="status 2"):
        run("wind_speed.py", *paths)
    mapped = run("wind_speed.py", *paths, "--u", *packing[0], "--v", *packing[1])
    assert numbers(r"(\S+) m/s", mapped) == pytest.approx([speed.mean(), speed.max()], abs=0.006)
