"""Joins, reductions and rechunking, against NumPy."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pyarrow as pa
import pytest

from array_client import assemble, assert_same, exchange, join, pieces, put, read, store, write
from devserver import command

DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
FUNCTIONS = ["add", "subtract", "multiply", "divide", "minimum", "maximum", "hypot"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(dtype, seed):
    """Random cells, of which the first rows, against a transposed twin, pair all edge values."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        edges = [0, 1, -2, limits.max, limits.smallest_subnormal, np.inf, -np.inf, np.nan]
        cells = (rng.normal(size=(23, 23)) * 10.0 ** rng.integers(-9, 9, (23, 23))).astype(dtype)
    else:
        bounds = np.iinfo(dtype)
        edges = [0, 1, 2, 100, bounds.max, bounds.max - 1, bounds.min, bounds.min + 1]
        cells = rng.integers(bounds.min, bounds.max, (23, 23), dtype)
    cells[:8, :8] = np.array(edges, dtype)
    return cells


@pytest.fixture(scope="module")
def samples(server):
    cells = {}
    for dtype in DTYPES:
        cells[f"left {dtype}"], cells[f"right {dtype}"] = sample(dtype, 1), sample(dtype, 2).T.copy()
        store(server, f"left {dtype}", cells[f"left {dtype}"], [12, 23])
        store(server, f"right {dtype}", cells[f"right {dtype}"], [23, 9])
    return cells


def assert_is_numpys(got, fn, left, right):
    want = getattr(np, fn)(left, right)
    if fn != "hypot":
        assert_same(got, want)
        return
    if want.dtype == np.float16:
        want = np.hypot(left, right, dtype=np.float32)
    np.testing.assert_allclose(got, want, rtol=2 * np.finfo(want.dtype).eps, strict=True)


@pytest.mark.parametrize("fn", FUNCTIONS)
def test_every_pair_of_dtypes(server, samples, fn):
    for a, b in itertools.product(DTYPES, DTYPES):
        left, right = f"left {a}", f"right {b}"
        assert_is_numpys(assemble(join(server, left, right, fn)), fn, samples[left], samples[right])


@pytest.mark.parametrize("fn", ["add", "divide", "hypot"])
def test_dtype_converts_both_sides_first(server, samples, fn):
    for a, dtype in itertools.product(DTYPES, DTYPES):
        left, right = f"left {a}", "right uint64"
        if a.startswith("float") and not dtype.startswith("float"):
            with pytest.raises(pa.ArrowInvalid, match="floats convert only"):
                join(server, left, right, fn, dtype=dtype)
        else:
            got = assemble(join(server, left, right, fn, dtype=dtype))
            assert_is_numpys(got, fn, samples[left].astype(dtype), samples[right].astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_scale_and_offset_round_separately(server, samples, dtype):
    left, right = f"left {dtype}", f"right {dtype}"
    got = join(server, {"name": left, "scale": 0.1, "offset": -0.3}, {"name": right, "scale": -1 / 3}, "multiply")
    assert_same(assemble(got), (samples[left].astype("f8") * 0.1 - 0.3) * (samples[right].astype("f8") * (-1 / 3)))


@pytest.mark.parametrize("dtype", ["int8", "uint64", "int64", "float32"])
def test_a_join_reduced_to_one_row(server, samples, dtype):
    left, right = ({"name": f"{which} {dtype}", "start": [8, 1]} for which in ("left", "right"))
    want = samples[left["name"]][8:, 1:] - samples[right["name"]][8:, 1:]
    got = join(server, left, right, "subtract", reduce=["count", "max", "min", "mean", "sum"])
    total = want.sum(dtype="f8" if dtype == "float32" else None)
    assert [column.to_numpy().dtype for column in got.columns] == ["i8", dtype, dtype, "f8", total.dtype]
    assert got.to_pylist() == [
        {
            "count": want.size,
            "max": want.max(),
            "min": want.min(),
            "mean": pytest.approx(want.mean(dtype="f8"), rel=1e-12),
            "sum": pytest.approx(total, rel=1e-12) if dtype == "float32" else total,
        }
    ]
    empty = join(server, left, right, shape=[0, 3], reduce=["sum", "min", "count"])
    assert empty.to_pylist() == [{"sum": 0, "min": None, "count": 0}]


@pytest.fixture
def pair(server, name):
    """Two arrays in different chunks: their names, then their cells."""
    a, b = np.random.default_rng(3).normal(size=(2, 40, 50))
    return store(server, name + "a", a, [8, 10]), store(server, name + "b", b, [7, 13], compression="zstd"), a, b


def test_two_arrays_with_the_same_chunks_are_both_read(server, name, pair):
    left, _, a, b = pair
    right = store(server, name, b, [8, 10])
    assert_same(assemble(join(server, left, right, "subtract")), a - b)


def test_windows_and_a_third_chunking(server, pair):
    left, right, a, b = pair
    got = join(
        server, {"name": left, "start": [3, 0]}, {"name": right, "start": [0, 11]}, shape=[30, 31], chunks=[9, 4]
    )
    assert_same(assemble(got), a[3:33, :31] + b[:30, 11:42])
    assert got["chunk"].to_pylist() == [row // 9 * 8 + column // 4 for row, column in got["start"].to_pylist()]


def test_broadcasting(server, name, pair):
    left, _, a, _ = pair
    exchange(server, "array.reduce", name=left, fn="mean", axes=[0], out={"name": name})
    means = read(server, name)
    assert_same(assemble(join(server, left, name, "subtract")), a - means)
    column = store(server, name + "c", a[:, :1], [6, 1])
    assert_same(assemble(join(server, name, column, "multiply")), means * a[:, :1])


def test_out_is_created_rewritten_and_overwritten(server, name, pair):
    left, right, a, b = pair
    last = join(server, left, right, out={"name": name, "start": [2, 0]}, chunks=[16, 16], token="t").to_pylist()[-1]
    assert last == {
        "chunks_done": 12,
        "chunks_total": 12,
        "local_cells": 2 * a.size,
        "remote_cells": 0,
        "written_cells": a.size,
        "version": 1,
        "stage": None,
    }
    want = np.pad(a + b, [(2, 0), (0, 0)])
    assert_same(read(server, name), want)
    assert join(server, left, left, out={"name": name}, token="t")["version"][-1].as_py() == 1

    # The window overlaps the cells that it is computed from.
    join(server, name, right, "multiply", shape=[20, 30], out={"name": name, "start": [1, 1]})
    want[1:21, 1:31] = want[:20, :30] * b[:20, :30]
    assert_same(read(server, name), want)

    with pytest.raises(pa.ArrowInvalid, match="has dtype float64"):
        join(server, left, right, dtype="float32", out={"name": name})
    join(server, left, right, dtype="float32", out={"name": name, "compression": "zstd"}, overwrite=True)
    assert_same(read(server, name), a.astype("f4") + b.astype("f4"))
    assert server.action("describe", name=name)["compression"] == "zstd"


def test_endpoints_compute_or_stage_the_parts(server, name, pair):
    left, right, a, b = pair
    request = {"left": {"name": left}, "right": {"name": right}, "fn": "maximum", "splits": 4}
    server.action("array.create", name=name, dtype="float64", shape=[41, 50], chunks=[11, 11])
    streamed = server.client.get_flight_info(command("array.join", **request))
    staged = server.client.get_flight_info(command("array.join", **request, out={"name": name}, commit="stage"))
    write(server, left, [0, 0], a + 9)
    assert len(streamed.endpoints) == len(staged.endpoints) == 4
    assert_same(assemble(*(server.client.do_get(e.ticket).read_all() for e in streamed.endpoints)), np.maximum(a, b))
    stages = [server.client.do_get(e.ticket).read_all()["stage"][-1].as_py() for e in staged.endpoints]
    assert not read(server, name).any()
    server.action("array.commit", name=name, stages=stages)
    assert_same(read(server, name, shape=[40, 50]), np.maximum(a, b))


def test_explain_counts_the_paths_and_runs_nothing(server, name):
    for suffix, chunks in {"a": [512, 512], "b": [1024, 512], "c": [300, 700]}.items():
        server.action("array.create", name=name + suffix, dtype="int16", shape=[2**24, 2**24], chunks=chunks)
    for right, direct in (("b", 2**30), ("c", 0)):
        (text,) = join(server, name + "a", name + right, out={"name": name}, explain=True)["plan"].to_pylist()
        plan = json.loads(text)
        assert (plan["dtype"], plan["direct_chunks"], plan["gathered_chunks"]) == ("int16", direct, 2**30 - direct)
    with pytest.raises(pa.ArrowKeyError):
        server.action("describe", name=name)


def test_a_cancelled_join_leaves_out_alone_and_frees_its_memory(start_server):
    server = start_server("--memory-limit", "1MiB")
    server.action("array.create", name="a", dtype="float64", shape=[2**40], chunks=[2**16], fill=1)
    write(server, "a", [0], [5.0])
    request = command("array.join", left={"name": "a"}, right={"name": "a"}, fn="minimum", out={"name": "a"})
    writer, reader = server.client.do_exchange(request)
    writer.done_writing()
    while reader.read_chunk().data["written_cells"][0].as_py() == 0:
        pass
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(join, server, "a", "a", shape=[2**16], reduce=["sum"])
        assert not wait([waiting], 0.2).done
        reader.cancel()
        with pytest.raises(pa.flight.FlightCancelledError):
            writer.close()
        assert waiting.result(20)["sum"].to_pylist() == [2 * 2**16 + 8]
    assert server.action("describe", name="a")["version"] == 2


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_rows_against_columns_stay_inside_the_memory_limit(start_server, compression):
    server, n = start_server("--memory-limit", "8MiB"), 4000
    line = np.arange(n, dtype=np.float64)
    store(server, "across", line[None, :], [1, n])
    store(server, "down", line[:, None], [n, 1])
    for name, fn, chunks in (("rows", "add", [1, n]), ("columns", "subtract", [n, 1])):
        join(server, "across", "down", fn, chunks=chunks, out={"name": name, "compression": compression})
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(join, server, "rows", "columns", out={"name": "sum"}), 0
        while not wait([running], 0.005).done:
            peak = max(peak, server.anonymous_bytes())
    assert running.result()["written_cells"][-1].as_py() == n * n
    assert peak < n * n * 8 * 0.75
    for fn in ("min", "max"):
        assert_same(assemble(exchange(server, "array.reduce", name="sum", fn=fn, axes=[0]))[0], 2 * line)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"fn": "power"}, "hypot"),
        ({"shape": [41, 50]}, "out of bounds"),
        ({"shape": [4]}, "rank"),
        ({"shape": [2**62, 2**62]}, "overflows"),
        ({"chunks": [0, 1]}, "at least 1"),
        ({"reduce": ["median"]}, "median"),
        ({"reduce": ["sum"], "out": {"name": "never"}}, "does not go with out"),
        ({"out": {"name": "never", "start": [2**63 - 1, 0]}}, "overflows"),
        ({"out": {"name": "never", "begin": [0, 0]}}, "begin"),
    ],
)
def test_a_bad_join_is_refused(server, pair, request_, message):
    with pytest.raises(pa.ArrowInvalid, match=f"INVALID_ARGUMENT.*{message}"):
        join(server, *pair[:2], **request_)


@pytest.mark.parametrize("fn", ["sum", "min", "max", "mean", "count", "median"])
@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_reduce_along_axes_and_in_blocks(server, name, fn, dtype):
    rng = np.random.default_rng(4)
    cells = rng.normal(0, 9000, (13, 8, 22)).astype(dtype)
    if dtype == "float64":
        cells[rng.random(cells.shape) < 0.05] = cells[:, 3, 3] = np.nan
    store(server, name, cells, [5, 3, 9])
    box = cells[1:, :, 2:]
    for skip_nan in (False, True):

        def numpy(a, axis, skip_nan=skip_nan):
            if fn == "count":
                return np.sum(~np.isnan(a) | (not skip_nan), axis, keepdims=True)
            return getattr(np, "nan" * skip_nan + fn)(a, axis, keepdims=True)

        blocks = numpy(box.reshape(4, 3, 8, 1, 5, 4), (1, 3, 5)).reshape(4, 8, 5)
        for how, want in [
            ({}, numpy(box, None)),
            ({"axes": [0]}, numpy(box, 0)),
            ({"axes": [-1, 1]}, numpy(box, (1, 2))),
            ({"stride": [3, 1, 4]}, blocks),
        ]:
            got = exchange(server, "array.reduce", name=name, fn=fn, start=[1, 0, 2], skip_nan=skip_nan, **how)
            np.testing.assert_allclose(assemble(got), want, rtol=1e-11, strict=True)


def test_rechunk_keeps_everything_but_the_chunks(server, name):
    cells = np.arange(6000, dtype=np.float32).reshape(60, 100)
    store(server, name, cells, [1, 100], fill="NaN", dims=["y", "x"], attrs={"units": "m"})
    request = {"name": name, "chunks": [60, 3], "compression": "zstd", "out": {"name": name}}
    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        exchange(server, "array.rechunk", **request)
    before = server.action("describe", name=name)
    exchange(server, "array.rechunk", **request, overwrite=True)
    after = server.action("describe", name=name)
    assert after == {**before, "chunks": [60, 3], "compression": "zstd", "version": 3, "bytes": after["bytes"]}
    assert_same(read(server, name), cells)


def test_wind_speed(server, name, real_data):
    u, v = (np.load(real_data / "grids" / f"eraint_{part}.npy") for part in "uv")
    store(server, name + "u", u, [1, 1, 241, 480])
    server.action(
        "array.create", name=name + "v", dtype="int16", shape=v.shape, chunks=[2, 3, 50, 70], compression="zstd"
    )
    put(server, name + "v", *(pieces(([month, 0, 0, 0], v[month : month + 1])) for month in range(2)))
    left = {"name": name + "u", "scale": -0.001572704938045535, "offset": 26.96875}
    right = {"name": name + "v", "scale": -0.0004778199963376671, "offset": -1.46875}
    want = np.hypot(u * left["scale"] + left["offset"], v * right["scale"] + right["offset"])
    join(server, left, right, "hypot", chunks=[1, 3, 64, 64], out={"name": name})
    np.testing.assert_allclose(read(server, name), want, rtol=5e-16, strict=True)
    (row,) = join(server, left, right, "hypot", reduce=["max", "mean"]).to_pylist()
    assert row == pytest.approx({"max": want.max(), "mean": want.mean()}, rel=1e-14)


def test_the_same_dims_in_another_order_are_refused(server, name):
    for dims in ("xy", "yx", "ab"):
        store(server, name + dims, np.eye(2), [2, 2], dims=list(dims))
    with pytest.raises(pa.ArrowInvalid, match=r'"x" "y".*"y" "x"'):
        join(server, name + "xy", name + "yx")
    assert_same(assemble(join(server, name + "xy", name + "ab")), 2 * np.eye(2))
