"""Every source of cells keeps its values, mask, type, fill, axis names and attributes, or is refused."""

import datetime
import itertools
import math

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import flightd

DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]


@pytest.fixture
def netcdf(name):
    with netCDF4.Dataset(name, "w", diskless=True) as file:

        def variable(dtype, shape, **options):
            prefix = f"v{len(file.variables)}"
            dims = [file.createDimension(f"{prefix}_{axis}", length) for axis, length in enumerate(shape)]
            return file.createVariable(prefix, dtype, dims, **options)

        yield variable


def any_bits(rng, dtype, shape):
    """Cells from all over a type's range, NaN and infinity included."""
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    cells = np.frombuffer(rng.bytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).copy()
    if dtype.kind == "f":
        cells[np.isnan(cells)] = np.nan
        cells.flat[rng.integers(cells.size, size=2)] = np.nan, -np.inf
    return cells


def same(got, want):
    assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_round_trips(db, name, dtype):
    rng = np.random.default_rng(dtype.num)
    for rank in (1, 2, 3):
        shape = tuple(rng.integers(2, 7, rank).tolist())
        cells, dims = any_bits(rng, dtype, shape), tuple("zyx"[:rank])
        fill, attrs = cells.flat[0], {"units": "K", "range": [0, 1.5]}
        chunks = tuple(rng.integers(1, 5, rank).tolist())
        stored = {"data": cells, "chunks": chunks, "fill_value": fill}
        described = [
            zarr.create_array({}, **stored, dimension_names=dims, attributes=attrs),
            zarr.create_array({}, **stored, zarr_format=2, attributes={**attrs, "_ARRAY_DIMENSIONS": dims}),
            db.create_array(f"{name}{rank}", cells, chunks=chunks, fill=fill, dims=dims, attrs=attrs),
        ]
        for source in described:
            array = db.create_array(name, source, overwrite=True)
            same(array[...], cells)
            same(array.fill, fill)
            assert (array.dims, array.attrs, array.chunks) == (dims, attrs, chunks)
        array = db.create_array(name, xr.DataArray(cells, dims=dims, attrs=attrs), overwrite=True)
        same(array[...], cells)
        assert (array.dims, array.attrs, np.isnan(array.fill)) == (dims, attrs, dtype.kind == "f")

        bare = [cells.astype(dtype.newbyteorder()), np.asfortranarray(cells), torch.tensor(cells), da.array(cells)]
        bare += [pd.Series(cells), pl.Series(cells), pa.array(cells)] if rank == 1 else []
        bare += [pd.DataFrame(cells), pl.DataFrame(cells, orient="row")] if rank == 2 else []
        for source in [*bare, list(cells)]:
            same(db.create_array(name, source, overwrite=True)[...], cells)


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32"])
def test_masked_cells_become_the_fill_in_every_assignment(db, name, netcdf, dtype):
    big = 2**53 + 1 if dtype == "int64" else 300
    row = np.ma.array([1, -9999, big, -9999], dtype, mask=[0, 1, 0, 1])
    variable = netcdf(dtype, [4], fill_value=-9999)
    variable[:] = row
    nulls = row.tolist()
    column = pa.array(row)
    sources = [row, variable, da.from_array(row, 2), list(row), nulls, column, pl.Series(column), [row]]
    sources += [pd.Series(nulls, dtype=dtype.capitalize()), pd.Series(nulls, dtype=object)]
    indexes = np.s_[0, (1, ...), (slice(None), slice(None, None, -1)), ::2, [2, 0], ([0, 1, 2, 2], [3, 2, 1, 0])]
    array = db.create_array(name, shape=(3, 4), dtype=dtype, chunks=2, fill=-1)
    for source, index in itertools.product(sources, indexes):
        want = np.full((3, 4), 7, dtype)
        array[...] = want
        array[index], want[index] = source, row.filled(-1)
        same(array[...], want)
    array[0] = array[1, ::2] = array[2, 3] = np.ma.masked
    assert (array[0] == -1).all() and array[1, 2] == array[2, 3] == -1


def test_masked_cells_never_become_the_default_fill(db, name):
    masked = np.ma.array([1, 2], mask=[0, 1])
    floats, integers = db.create_array(name, shape=2, dtype=float), db.create_array(name + "i", shape=2, dtype=int)
    floats[:] = masked
    np.testing.assert_array_equal(floats[...], [1, np.nan])
    with pytest.raises(flightd.InvalidArgumentError, match="masked"):
        integers[:] = masked
    assert integers.version == 1


def test_masked_sources_choose_their_fill(db, name, netcdf):
    sea = np.ma.array([300.0, 1e20, 302.0], mask=[0, 1, 0])
    variable = netcdf("f8", [3], fill_value=1e20)
    variable[:] = sea
    for source in (sea, variable, da.from_array(sea, 1), list(sea)):
        array = db.create_array(name, source, overwrite=True)
        same(array[...], sea.filled(np.nan))
        assert np.isnan(array.fill) and array.reduce("mean", skip_nan=True) == 301 and not array.attrs
    same(db.create_array(name, sea, fill=-1, overwrite=True)[...], sea.filled(-1))
    # This gives a masked array only for slices with a masked cell.
    variable.set_always_mask(False)
    array = db.create_array(name, variable, overwrite=True)
    same(array[...], sea.filled(np.nan))
    assert not array.attrs

    counts = netcdf("i2", [3], fill_value=-9)
    counts[::2] = 4
    array = db.create_array(name, counts, overwrite=True)
    assert (array[...].tolist(), array.fill, array.attrs) == ([4, -9, 4], -9, {"_FillValue": -9})
    assert db.create_array(name, np.ma.masked_equal([4, -9], -9), overwrite=True).fill == -9
    for source in (np.ma.array([1, 2], mask=[0, 1]), pl.Series([1, None])):
        with pytest.raises(flightd.InvalidArgumentError, match="nonzero fill"):
            db.create_array(name, source, overwrite=True)


def test_packed_variables_load_as_they_slice(db, name, netcdf):
    rng = np.random.default_rng(0)
    for dtype, scale in [("i2", np.float32(0.01)), ("i2", 0.01), ("u1", np.float32(0.5))]:
        wind = netcdf(dtype, (5, 6), fill_value=99, chunksizes=(2, 3))
        wind.setncatts({"scale_factor": scale, "add_offset": type(scale)(3), "units": "m/s"})
        wind[1:] = rng.uniform(3, 40, (4, 6))
        for source in (da.from_array(wind, asarray=False, lock=True), wind):
            array = db.create_array(name, source, overwrite=True)
            same(array[...], wind[:].filled(np.nan))
        assert (array.attrs, array.dims, array.chunks) == ({"units": "m/s"}, wind.dimensions, (2, 3))

        wind.set_auto_maskandscale(False)
        array = db.create_array(name, wind, overwrite=True)
        same(array[...], wind[:])
        assert (array.fill, array.attrs["scale_factor"]) == (99, scale)


def test_a_value_is_kept_or_refused(db, name):
    edges = [0, 1, -1, 0.5, 255, 256, 2**24 + 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, 1e300, math.nan]
    for target in DTYPES:
        array = db.create_array(name, shape=4, dtype=target, overwrite=True)
        for source, edge in itertools.product([np.dtype(code) for code in ("i8", "u8", "f2", "f4", "f8")], edges):
            with np.errstate(all="ignore"):
                given = np.array([edge]).astype(source)
                cast = given.astype(target)
            rounded = source.kind == target.kind == "f" and np.isinf(cast) == np.isinf(given)
            if rounded or cast.item() == given.item():
                array[::3] = given
                same(array[:1], cast)
            else:
                with pytest.raises(flightd.InvalidArgumentError, match=f"does not fit {target}"):
                    array[:1] = given

    array = db.create_array(name, shape=2, dtype="int64", overwrite=True)
    array[...] = [2**53 + 1, 2.0]
    assert array[...].tolist() == [2**53 + 1, 2]
    for value in (1.5, [1, 1.5], math.nan, 1j, "12", np.datetime64("2020"), torch.tensor(0.5)):
        with pytest.raises(flightd.InvalidArgumentError, match=name):
            array[...] = value
    for source in ([2**53 + 1, 0.5], pd.DataFrame({"id": [2**53 + 1], "x": [0.5]})):
        with pytest.raises(flightd.InvalidArgumentError, match=f"{2**53 + 1} does not fit float64"):
            db.create_array(name, source, overwrite=True)


def test_tensors_that_numpy_cannot_read(db, name):
    weights = torch.rand(3, 4, requires_grad=True)
    same(db.create_array(name, weights)[...], weights.detach().numpy())
    same(db.create_array(name + "2", weights.bfloat16())[...], weights.detach().bfloat16().float().numpy())


def test_attributes_that_json_lacks(db, name):
    attrs = {
        "limits": [-math.inf, {"top": math.inf}],
        "raw": b"\xff",
        "day": datetime.date(2020, 1, 2),
        "start": np.datetime64("2020-01-02T03:04:05.000000006"),
        "codes": {1: "sea"},
        "trap": {"$type": "float", "value": "1"},
    }
    array = db.create_array(name, xr.DataArray([1.0], attrs={**attrs, "missing_value": np.nan}))
    got = dict(array.attrs)
    assert math.isnan(got.pop("missing_value")) and got == attrs
    array.update(attrs={"range": np.float32([0, np.inf])})
    assert array.attrs == {"range": [0, math.inf]}
    with pytest.raises(flightd.InvalidArgumentError, match="the attribute 'crs'"):
        array.update(attrs={"crs": object()})


def test_axes_in_another_order_are_refused(db, name):
    field = xr.DataArray(np.arange(27).reshape(3, 3, 3), dims=("t", "y", "x"))
    array = db.create_array(name, field)
    array[0], array[:, [0, 2]], array[0, :, [0, 1, 2]] = field[0], field[:, ::2], field[0].T
    same(array[...], field.values)
    flipped = db.create_array(name + "2", field[0].T)
    for index, value in [(..., field.T), (0, flipped), ((slice(None), 0), field[:, 0, 0]), ([0, 1], field[0].T)]:
        with pytest.raises(flightd.InvalidArgumentError, match="has the dims"):
            array[index] = value
