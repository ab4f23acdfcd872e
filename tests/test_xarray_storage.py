"""Datasets come back as they were stored, through appends and through files."""

import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from xarray.testing import assert_allclose, assert_identical

import flightd

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def reopen(server, name):
    return lambda **options: xr.open_dataset(name, engine="flightd", uri=server.address, **options)


def same(got, want):
    assert_identical(got, want)
    assert {k: v.dtype for k, v in got.variables.items()} == {k: v.dtype for k, v in want.variables.items()}


def everything(seed, calendar="standard"):
    rng = np.random.default_rng(seed)
    shape = (5, 3)

    def either(*values, dtype=None):
        return np.array(values, dtype)[rng.integers(len(values), size=shape)]

    variables = {
        **{code: rng.integers(2, size=shape).astype(code) for code in ("bool", "int8", "uint64", "float16")},
        "float": either(np.nan, -np.inf, 0.1),
        "complex": either(1j, 2 - 0.5j, dtype="complex64"),
        "when": either("NaT", "2262-01-01T00:00:00.000000001", dtype="M8[ns]"),
        "long ago": either("1200-06-15", "9999-12-31", dtype="M8[s]"),
        "span": either("NaT", 3, dtype="m8[ms]"),
        "text": either("", "é", "a\0b/c"),
        "bytes": either(b"", b"\xff\x00a"),
        "objects": either("", "snow ☃", np.nan, dtype=object),
    }
    attrs = {"range": np.float32([0, np.inf]), "bad": np.nan, "n": np.int8(3), "history": "made\nhere"}
    return xr.Dataset(
        {name: (("time", "x"), cells, attrs) for name, cells in variables.items()}
        | {
            "crs": ((), np.int32(0), {"name": "WGS 84"}),
            "note": "a scalar",
            "none": (("x", "empty"), np.empty((3, 0))),
        },
        {
            "time": xr.date_range(f"{2000 + seed}-02-26", periods=5, freq="25h", calendar=calendar),
            "x": ["a", "b", "c"],
            "area": (("x", "time"), rng.random(shape).T),
            "start": np.datetime64("2000-01-01", "s"),
        },
        attrs,
    )


@pytest.mark.parametrize("calendar", ["standard", "360_day", "noleap", "julian"])
def test_every_kind_of_variable(db, name, reopen, calendar):
    parts = [everything(seed, calendar) for seed in range(3)]
    db.put_dataset(name, parts[0], append_dim="time")
    first = reopen()
    same(first.isel(time=[3, 1], x=0), parts[0].isel(time=[3, 1], x=0))
    assert first.float.attrs["range"].dtype == np.float32
    for part in parts[1:]:
        db.put_dataset(name, part.transpose(), append_dim="time")
    same(reopen(), xr.concat(parts, "time", data_vars="minimal", coords="minimal", compat="equals"))
    same(first, parts[0])
    assert db.array(f"{name}/int8").dims == ("time", "x")


def wind(days, start="2020"):
    rng = np.random.default_rng(days)
    ds = xr.Dataset({"u": (("time", "x"), rng.normal(0, 9, (days, 50)), {"units": "m/s"})})
    ds.u[0, :3] = np.nan
    return ds.assign_coords(time=xr.date_range(start, periods=days), x=np.arange(50))


@pytest.mark.parametrize("scale", [np.float32(0.01), 0.0017])
def test_packing_is_kept_only_where_it_is_exact(db, name, reopen, tmp_path, scale):
    packing = {"dtype": "int16", "scale_factor": scale, "add_offset": type(scale)(1.3), "_FillValue": -32767}
    wind(9).to_netcdf(tmp_path / "wind.nc", encoding={"u": packing})
    with (
        xr.open_dataset(tmp_path / "wind.nc") as source,
        xr.open_dataset(tmp_path / "wind.nc", mask_and_scale=False) as raw,
    ):
        db.put_dataset(name, source.isel(time=slice(6)))
        db.put_dataset(name, source.isel(time=slice(6, None)), append_dim="time")
        assert db.array(f"{name}/u").dtype == np.int16
        same(reopen(), source)
        assert_identical(reopen(mask_and_scale=False).u, raw.u)
        alone = xr.open_dataset(f"{name}/u", engine="flightd", uri=db._session.uris)
        assert_allclose(alone.u, source.u.drop_vars(["time", "x"]), atol=1e-5)

        reopen().to_netcdf(tmp_path / "back.nc")
        reopen().to_zarr(tmp_path / "back.zarr")
        reopen().chunk(time=4).to_zarr(tmp_path / "dask.zarr")
        with xr.open_dataset(tmp_path / "back.nc") as back:
            same(back, source)
        for path in ("back.zarr", "dask.zarr"):
            assert_allclose(xr.open_zarr(tmp_path / path), source, atol=1e-5)

        # These values are between those of the packing, or beyond them.
        for more in (wind(2, "2021").astype(source.u.dtype), wind(1, "2021") * 0 + 1e4):
            more.u.encoding = source.u.encoding
            db.put_dataset(name, source, overwrite=True)
            db.put_dataset(name, more, append_dim="time")
            assert_identical(reopen(), xr.concat([source, more], "time"))
            assert "scale_factor" not in reopen().u.encoding
            db.put_dataset(name, more, overwrite=True)
            same(reopen(), more)

        db.put_dataset(name, raw, overwrite=True)
        same(reopen(), raw)


def test_an_append_widens_a_type_that_is_too_narrow(db, name, reopen):
    def one(n, word, at):
        return xr.Dataset({"n": ("time", n), "word": ("time", [word])}, {"time": [np.datetime64(at)]})

    parts = [one(np.int8([1]), "a", "2020-01-01T00:00:00"), one([0.5], "longer", "2020-01-01T00:00:00.000000001")]
    for part in parts:
        db.put_dataset(name, part, append_dim="time")
    same(reopen(), xr.concat(parts, "time"))


def test_an_append_writes_only_what_is_new(start_server):
    server = start_server()
    db = flightd.connect(server.address)
    db.put_dataset("wind", wind(20_000), chunks={"time": 10})
    before = set(server.data.glob("*.seg"))
    db.put_dataset("wind", wind(10, "2100"), append_dim="time")
    assert sum(path.stat().st_size for path in set(server.data.glob("*.seg")) - before) < 0.05 * wind(20_000).nbytes


def test_what_does_not_fit_commits_nothing(db, name, reopen):
    def fail(block):
        raise OSError("the disk is gone")

    source = wind(4).assign(v=wind(4).u)
    db.put_dataset(name, source)
    more = source.assign_coords(time=xr.date_range("2021", periods=4))
    for wrong, message in [
        (more.drop_vars("v"), r"\['v'\].*must grow"),
        (more.assign(w=more.u), r"no variables \['w'\]"),
        (more.isel(x=slice(9)), "the sizes"),
        (more.assign_coords(x=more.x + 1), "'x'.*differs"),
        (more.assign(v=more.v.assign_attrs(units="knots")), "'v'.*units"),
        (more.assign(v=more.v.astype(str)), "'v'.*holds float64"),
        (more.convert_calendar("noleap"), "'time'.*noleap"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            db.put_dataset(name, wrong, append_dim="time")
    broken = more.assign(v=more.v.copy(data=da.zeros((4, 50)).map_blocks(fail, dtype=float, meta=np.empty((0, 0)))))
    for options in ({"append_dim": "time"}, {"overwrite": True}):
        with pytest.raises(OSError, match="the disk is gone"):
            db.put_dataset(name, broken, **options)
    with pytest.raises(flightd.AlreadyExistsError):
        db.put_dataset(name, more)
    for wrong, label in [
        (source.stack(cell=["time", "x"]), "cell"),
        (source.assign(kind=("time", pd.Categorical(list("abab")))), "kind"),
        (source.assign_coords(time=source.indexes["time"].tz_localize("UTC")), "time"),
        (source.assign(mixed=("time", np.array([1, "a", 2, 3], object))), "mixed"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=f"the variable '{label}'"):
            db.put_dataset(name, wrong, overwrite=True)
    same(reopen(), source)


def test_overwriting_and_dropping_leave_no_variable(db, name, reopen):
    db.put_dataset(name, wind(4).assign(v=1), chunks={"time": 1}, layouts=[{"x": 5}], compression="zstd")
    stored = db.array(f"{name}/u")
    assert (stored.chunks, stored.layouts, stored.describe()["compression"]) == ((1, 50), ((4, 5),), "zstd")
    assert list(reopen(drop_variables="u")) == ["v"]
    db.put_dataset(name, wind(3).chunk(time=2), overwrite=True)
    assert {found for found in db if found.startswith(name)} == {name, *(f"{name}/{v}" for v in ("u", "time", "x"))}
    same(reopen(chunks={"time": 2}).compute(), wind(3))
    assert_allclose(reopen(chunks={}).groupby("time.day").mean().compute(), wind(3).groupby("time.day").mean())
    assert type((reopen().u + 1).chunk(time=2).data.blocks[1].compute()) is np.ndarray
    db.drop_dataset(name)
    assert not [found for found in db if found.startswith(name)]


def test_a_reader_never_sees_half_an_append(db, name, reopen):
    def step(i):
        return xr.Dataset({variable: ("time", [i]) for variable in "abcd"}, {"time": [i]})

    db.put_dataset(name, step(0))
    writer = threading.Thread(target=lambda: [db.put_dataset(name, step(i), append_dim="time") for i in range(1, 15)])
    writer.start()
    while writer.is_alive():
        ds = reopen()
        assert all((ds[variable] == ds.time).all() for variable in "abcd")
    assert reopen().sizes == {"time": 15}


def test_in_a_cluster(start_cluster):
    cluster = start_cluster()
    nodes = [node.address for node in cluster.nodes]
    source = wind(90)
    for part in (source.isel(time=slice(50)), source.isel(time=slice(50, None))):
        flightd.connect(nodes).put_dataset("wind", part, append_dim="time", chunks={"time": 7, "x": 20})
    ds = xr.open_dataset("wind", engine="flightd", uri=nodes[::-1])
    same(ds, source)
    got, want = ((x.u.groupby("time.month") - x.u.groupby("time.month").mean())[::3].std("x") for x in (ds, source))
    assert_allclose(got, want)
