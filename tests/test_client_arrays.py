"""The Python client's arrays, beside NumPy, Dask, Zarr and xarray."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import flightd

GRID = np.arange(5 * 6 * 7, dtype=np.int32).reshape(5, 6, 7)
INDEXES = np.s_[
    ...,
    (),
    2,
    (-1, 3, 0),
    (1, 2, 3, ...),
    (slice(1, 4), ..., slice(2, 99)),
    (slice(None, None, 2), slice(5, 0, -3)),
    (slice(None, None, -1), None, 4),
    (slice(3, 3), 1),
    [4, 0, -1],
    [],
    (1, slice(None), [6, 2]),
    ([0, 3], [1, 5], [2, 2]),
    (slice(None), np.array([[0], [5]]), [1, 2, 3]),
    (slice(None), [1, 2], ..., [3, 4]),
    GRID % 11 == 0,
    (..., np.arange(7) > 4),
]


def same(got, want):
    assert type(got) is type(want)
    assert_array_equal(got, want, strict=True)


def test_reading_matches_numpy(db, name):
    array = db.create_array(name, GRID, chunks=(2, 4, 3))
    assert (array.shape, array.dtype, array.chunks, array.ndim, len(array)) == ((5, 6, 7), np.int32, (2, 4, 3), 3, 5)
    same(np.asarray(array), GRID)
    for index in INDEXES:
        same(array[index], GRID[index])
    for index in (5, (0, -7), (0, 0, 0, 0), (..., ...), 1.5, "x", [0, 9], np.ones(4, bool)):
        with pytest.raises(IndexError):
            array[index]


def test_assigning_matches_numpy(db, name):
    array, want = db.create_array(name, GRID, chunks=(2, 4, 3)), GRID.copy()
    rng = np.random.default_rng(0)
    for index in INDEXES:
        shape = np.shape(want[index])
        for value in (
            rng.integers(1000, size=shape),
            int(rng.integers(1000)),
            rng.integers(9, size=shape[-1:]).tolist(),
        ):
            array[index] = want[index] = value
            same(array[...], want)
    version = array.version
    with pytest.raises(ValueError, match="broadcast"):
        array[0] = np.zeros((2, 2))
    with pytest.raises(OverflowError):
        array[0] = 2**40
    assert array.version == version


def test_a_huge_sparse_array_is_touched_only_where_asked(db, name):
    array = db.create_array(name, shape=(10**9, 10**6), dtype="float32", chunks=(100, 100), fill=np.nan)
    array[:: 4 * 10**8, -2:] = [1, 2]
    assert_array_equal(array[:: 2 * 10**8, [-1, 0]], [[2, np.nan], [np.nan] * 2] * 2 + [[2, np.nan]])
    assert np.isnan(array.fill)


def test_dask_reads_and_stores(db, name):
    array = db.create_array(name, GRID, chunks=(2, 4, 3))
    lazy = da.from_array(array, chunks=array.chunks)
    same((lazy * 2).sum(axis=1).compute(), (GRID * 2).sum(axis=1))
    out = db.create_array(name + "2", shape=GRID.shape, dtype="int32", chunks=(5, 5, 5))
    da.store(lazy + 1, out, lock=False)
    same(out[...], GRID + 1)
    array[0] = 0
    assert da.from_array(array, chunks=array.chunks).name != lazy.name


def test_sources_load_block_by_block(db, name, tmp_path):
    values = np.random.default_rng(0).random((1200, 900))
    stored = zarr.create_array(tmp_path / "z", data=values, chunks=(300, 400), dimension_names=["y", "x"])
    array = db.create_array(name, stored)
    assert array.chunks == (300, 400)
    same(array[...], values)

    xr.Dataset({"t": (("y", "x"), values)}).to_zarr(tmp_path / "x", consolidated=False)
    lazy = xr.open_zarr(tmp_path / "x", consolidated=False)["t"]
    array = db.create_array(name, lazy, chunks=(500, 500), overwrite=True, compression="zstd")
    assert array.dims == ("y", "x")
    same(array[...], values)
    same(db.create_array(name + "2", array, dtype="float32")[...], values.astype(np.float32))

    class Failing:
        shape, dtype, largest = values.shape, values.dtype, 0

        def __getitem__(self, index):
            if index[0].stop == 1200:
                raise OSError("the disk is gone")
            self.largest = max(self.largest, values[index].size)
            return values[index]

    source, before = Failing(), set(db)
    with pytest.raises(OSError, match="the disk is gone"):
        db.create_array(name, source, overwrite=True)
    with pytest.raises(OSError, match="the disk is gone"):
        array[...] = source
    assert 0 < source.largest < values.size / 3
    assert (set(db), array.dims) == (before, ("y", "x"))
    same(array[...], values)


def test_joins(db, name):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-99, 99, (40, 30), np.int16), rng.random((50, 30), np.float32)
    left, right = db.create_array(name + "a", a, chunks=(7, 30)), db.create_array(name + "b", b, chunks=(50, 4))
    join = db.join("add", left.snapshot(), flightd.Operand(right, start=(10, 0), scale=2, offset=1))
    left[...] = 0
    want = a + (b[10:].astype(np.float64) * 2 + 1)
    same(join.to_numpy(), want)
    assert join.reduce("max", "count") == {"max": want.max(), "count": want.size}
    assert join.reduce()["mean"] == pytest.approx(want.mean())
    assert join.explain()
    same(join.store(name)[...], want)
    assert db.join("minimum", name, name, shape=(2, 2)).store(name, start=(1, 1), overwrite=True).shape == (3, 3)
    with pytest.raises(flightd.InvalidArgumentError, match="power"):
        db.join("power", left, left).to_numpy()


def test_reduce_rechunk_resize_and_attributes(db, name):
    array = db.create_array(name, GRID, chunks=(2, 4, 3), dims=["time", "y", "x"], attrs={"units": "K", "no": None})
    assert array.reduce("sum") == GRID.sum()
    same(array.reduce("max", "time"), GRID.max(axis=0))
    same(array.reduce("min", (0, -1), keepdims=True), GRID.min(axis=(0, 2), keepdims=True))
    assert_allclose(array.reduce("mean", stride=(1, 2, 7)), GRID.reshape(5, 3, 1, 14).mean(axis=3))
    assert_allclose(array.reduce("median", 1, out=name + "m")[:, 0], np.median(GRID, axis=1))
    with pytest.raises(IndexError, match="no axis 'z'"):
        array.reduce("sum", "z")

    copy = array.rechunk((5, 1, 7), name + "r")
    assert copy.chunks == (5, 1, 7)
    same(copy[...], GRID)
    array.resize((6, 6, 7))
    same(array[4:], np.stack([GRID[4], np.zeros_like(GRID[4])]))
    assert array.attrs == {"units": "K", "no": None}
    array.update(attrs={"units": "C"})
    assert (array.attrs, array.dims) == ({"units": "C"}, ("time", "y", "x"))
