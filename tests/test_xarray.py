"""A notebook's work on an open dataset, beside the same work in memory. Neither Dask nor flox may be imported here."""

import importlib.util
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr

import flightd
from devserver import Server


def climate():
    rng = np.random.default_rng(0)
    shape = (800, 18, 24)
    land = rng.random(shape[1:]) < 0.2
    t = np.where(land | (rng.random(shape) < 0.01), np.nan, rng.normal(285, 8, shape)).astype(np.float32)
    packed = rng.integers(-3000, 3000, shape, np.int16)
    packed[::7, 3] = -32767
    dims = ("time", "lat", "lon")
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(5), "_FillValue": np.int16(-32767)}
    # February of the second year is missing.
    days = xr.date_range("2001-01-01", periods=828).delete(range(396, 424))
    coords = {"time": days, "lat": np.linspace(-85, 85, 18), "lon": np.arange(0.0, 360, 15), "height": 2.0}
    variables = {"t": (dims, t, {"units": "K"}), "u": (dims, packed, packing), "land": (dims[1:], land)}
    return xr.decode_cf(xr.Dataset(variables, coords, {"title": "Test"})).load()


SOURCE = climate()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("data"), ("--metrics", "127.0.0.1:0"))
    flightd.connect(shared.address).put_dataset("climate", SOURCE, chunks={"time": 100, "lat": 10})
    yield shared
    shared.kill()


@pytest.fixture
def ds(server):
    with xr.open_dataset("climate", engine="flightd", uri=server.address) as opened:
        yield opened


def weights(ds):
    return np.cos(np.deg2rad(ds.lat))


def anomalies(x):
    return x.groupby("time.month") - x.groupby("time.month").mean()


def stations(values):
    return xr.DataArray(values, dims="station")


ON_THE_SERVER = {
    "sel": lambda ds: ds.sel(time=slice("2001-03", "2001-04"), lat=slice(0, 40)).isel(lon=slice(None, None, -5)),
    "lists": lambda ds: ds.u.isel(time=[7, 0, 7], lon=[3, 1, 20]),
    "one value": lambda ds: ds.t.sel(time="2001-05-05", lat=33, lon=40, method="nearest"),
    "points": lambda ds: ds.t.sel(lat=stations([10, -40, 60]), lon=stations([0, 100, 33]), method="nearest"),
    "arithmetic": lambda ds: (np.hypot(ds.u, ds.t - 273.15) ** 2 / ds.lon.clip(1)).T.max("time"),
    "where": lambda ds: ds.t.where((ds.u > 0) & ~ds.land & (ds.lat > 0)).fillna(0).clip(max=290).mean("time"),
    "xr.where": lambda ds: xr.where(ds.t > 290, 1, 0).sum("time"),
    "mean": lambda ds: ds.mean(),
    "mean with NaN": lambda ds: ds.u.mean(["time", "lon"], skipna=False),
    "sum": lambda ds: ds[["t", "u"]].astype("float64").sum("time", min_count=700),
    "min": lambda ds: ds.min("time"),
    "std": lambda ds: ds.t.std("time", ddof=1) + ds.u.var("time"),
    "median": lambda ds: ds.t.median("time"),
    "count": lambda ds: ds.t.count("time") + (ds.u > 30).any("time"),
    "weighted": lambda ds: ds.t.weighted(weights(ds)).mean(["lat", "lon"]),
    "weighted std": lambda ds: ds[["u"]].weighted(weights(ds)).std(),
    "climatology": lambda ds: ds.t.groupby("time.month").mean(),
    "climatology of all": lambda ds: ds[["t", "u"]].groupby("time.season").std(),
    "one month": lambda ds: ds.t.groupby("time.month").mean().sel(month=7) - 273.15,
    "groups over all axes": lambda ds: ds.t.groupby("time.year").mean(...),
    "bins": lambda ds: ds.u.groupby_bins("lat", [-90, -30, 30, 60]).max().mean("time"),
    "resample": lambda ds: ds.t.resample(time="MS").mean(),
    "resample of all": lambda ds: ds[["t", "u"]].resample(time="YS").sum().mean("lon"),
    "anomalies": lambda ds: anomalies(ds.t).weighted(weights(ds)).mean(["lat", "lon"]),
    "anomalies of all": lambda ds: anomalies(ds[["t", "u"]]).std("time"),
    "yearly anomalies": lambda ds: anomalies(ds.u).resample(time="YS").mean(),
    "anomalies by map": lambda ds: ds.t.groupby("time.month").map(lambda g: g - g.mean("time")).isel(time=[40, 2]),
    "scores": lambda ds: ((ds.t - ds.t.mean("time")) / ds.t.std("time")).isel(time=-1),
    "difference": lambda ds: ds.t.diff("time").max("time"),
    "correlation": lambda ds: xr.corr(ds.t, ds.u, "time"),
}
FETCHING = {
    "rolling": lambda ds: ds.t.rolling(time=5, center=True).mean(),
    "coarsen": lambda ds: ds.t.coarsen(lat=2, lon=3).mean(),
    "quantile": lambda ds: ds.u.quantile([0.1, 0.9], "time"),
    "cumsum": lambda ds: ds.u.cumsum("lon"),
    "idxmax": lambda ds: ds.u.idxmax("time"),
    "shift": lambda ds: ds.t.shift(time=2) - ds.t.roll(lon=3),
    "stack": lambda ds: ds.t.stack(cell=["lat", "lon"]).dropna("cell", how="all").unstack(),
    "drop": lambda ds: ds.u.where(ds.u.mean("time") > 5.5, drop=True),
    "concat": lambda ds: xr.concat([ds.t, ds.u], "which"),
    "interp": lambda ds: ds.u.isel(time=slice(3)).interp(lat=[0.0, 12.5]),
    "polyfit": lambda ds: ds.u.isel(lat=0).polyfit("lon", 1),
    "apply_ufunc": lambda ds: xr.apply_ufunc(np.sort, ds.u, input_core_dims=[["lon"]], output_core_dims=[["lon"]]),
    "groups of cells": lambda ds: ds.t.groupby(ds.land).mean(),
    "two groupers": lambda ds: ds.u.groupby(["time.year", "time.month"]).mean(),
    "first": lambda ds: ds.t.resample(time="YS").first(),
    "sortby": lambda ds: ds.u.sortby(ds.u.isel(lat=0, lon=0)).round(1),
    "frame": lambda ds: ds.isel(time=[0]).to_dataframe().to_xarray(),
}


def close(got, want):
    got, want = (x if isinstance(x, xr.Dataset) else x.to_dataset(name="result") for x in (got, want))
    xr.testing.assert_allclose(got, want, rtol=2e-4, atol=2e-3)
    for name, variable in got.data_vars.items():
        assert type(variable.data) is np.ndarray
        assert (variable.dtype, variable.attrs) == (want[name].dtype, want[name].attrs)


def expected(work):
    with xr.set_options(use_flox=False):
        return work(SOURCE)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ON_THE_SERVER)
def test_only_the_result_travels(server, ds, name):
    before = server.sent_bytes()
    got = ON_THE_SERVER[name](ds).compute()
    assert server.sent_bytes() - before < got.nbytes + 0.01 * SOURCE.t.nbytes
    close(got, expected(ON_THE_SERVER[name]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FETCHING)
def test_all_else_is_right(ds, name):
    close(FETCHING[name](ds).compute(), expected(FETCHING[name]))


def test_opening_is_lazy_and_identical(server):
    before = server.sent_bytes()
    ds = xr.open_dataset("climate", engine="flightd", uri=server.address, timeout=30)
    assert "on the server" in repr(ds) and ds.t._repr_html_() and ds.nbytes == SOURCE.nbytes
    copies = [ds.copy(deep=True), pickle.loads(pickle.dumps(ds)), ds.compute]
    assert server.sent_bytes() - before < 20_000
    for copy in (*copies[:2], copies[2](), ds.load()):
        xr.testing.assert_identical(copy, SOURCE)
    assert type(ds.t.data) is np.ndarray


def test_loaded_operands_and_changes_in_place(ds):
    loaded = ds.t.groupby("time.month").mean().compute()
    close((ds.t.groupby("time.month") - loaded).compute(), expected(lambda source: anomalies(source.t)))

    def change(x):
        celsius, kelvin = x.t - 273.15, x.t + 0
        x.t[0, :2] = 0
        x.u.values[1] = 7
        celsius.loc[{"lon": 15}] = 1
        x["u"] *= 2
        return x.assign(celsius=celsius, kelvin=kelvin, mean=x.t.mean("time"))

    close(change(ds).compute(), change(SOURCE.copy(deep=True)))


RUN_WITHOUT_PACKAGES = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *args):
        return None if name in {absent} else super().find_spec(name, *args)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.parametrize("absent", [["flox"], ["dask", "flox"]], ids="-".join)
def test_with_fewer_packages(absent):
    """The rest of this file, again. Other tests here have both installed."""
    assert all(map(importlib.util.find_spec, absent))
    program = RUN_WITHOUT_PACKAGES.format(absent=absent)
    chosen = "travels" if "dask" not in absent else "not fewer_packages and not idle and not interp"
    done = subprocess.run([sys.executable, "-c", program, "-q", __file__, "-k", chosen], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_an_idle_dataset_keeps_its_version(start_server):
    server = start_server("--retention", "2s")
    db, old = flightd.connect(server.address), SOURCE.isel(time=slice(3))
    for name in ("open", "closed"):
        db.put_dataset(name, old)
    total = xr.open_dataset("open", engine="flightd", uri=server.address).u.sum()
    xr.open_dataset("closed", engine="flightd", uri=server.address).close()
    for name in ("open", "closed"):
        db.put_dataset(name, old * 2, overwrite=True)
    deadline = time.monotonic() + 60
    while len(db.array("closed/u").versions()) > 1:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    time.sleep(1)
    close(total.compute(), old.u.sum())
