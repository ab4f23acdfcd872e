"""Storing arrays: pieces, versions, concurrent writers, resizing and space."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from array_client import assemble, assert_same, exchange, finish, pieces, put, read, store, write
from devserver import command, ticket

either_compression = pytest.mark.parametrize("compression", ["none", "zstd"])


def create(server, name, shape, chunks, dtype="int64", **options):
    return server.action("array.create", name=name, dtype=dtype, shape=shape, chunks=chunks, **options)


def test_window_that_ends_inside_a_chunk(server, name):
    cells = np.arange(16).reshape(4, 4)
    store(server, name, cells, [3, 3])
    assert_same(read(server, name), cells)
    reply = server.client.do_get(ticket("array.read", name=name, start=[1, 2], shape=[1, 2])).read_all()
    assert_same(assemble(reply), cells[1:2, 2:4])
    assert reply["chunk"].to_pylist() == [0, 1]


@either_compression
def test_random_writes_and_resizes_follow_numpy(server, name, compression):
    rng = np.random.default_rng(1)
    model = np.full((9, 40, 11), -7, np.int32)
    create(server, name, model.shape, [4, 16, 5], "int32", fill=-7, compression=compression)
    for step in range(60):
        if step % 5 == 4:
            shape = [int(rng.integers(1, n)) for n in (14, 50, 14)]
            shape[1:] = model.shape[1:] if step % 2 else shape[1:]
            kept = tuple(slice(min(a, b)) for a, b in zip(shape, model.shape, strict=True))
            model, old = np.full(shape, -7, np.int32), model
            model[kept] = old[kept]
            assert server.action("array.resize", name=name, shape=shape)["shape"] == shape
        else:
            placed = []
            for _ in range(rng.integers(1, 6)):
                start = [int(rng.integers(n)) * int(rng.integers(2)) for n in model.shape]
                box = tuple(slice(s, s + rng.integers(1, n + 1)) for s, n in zip(start, model.shape, strict=True))
                model[box] = rng.integers(-7, rng.choice([-6, 0]), model[box].shape)
                placed.append((start, model[box].copy()))
            assert put(server, name, pieces(*placed))["rows"] == len(placed)
        assert_same(read(server, name), model)


@pytest.mark.parametrize(
    ("shape", "chunks", "axis", "step"),
    [((4, 6), [4, 6], 0, 1), ((4, 3, 10), [4, 3, 5], 2, 3), ((24, 50), [24, 7], 0, 1)],
)
def test_concurrent_writers_inside_a_chunk_lose_nothing(server, name, shape, chunks, axis, step):
    cells = np.arange(1, np.prod(shape) + 1).reshape(shape)
    create(server, name, shape, chunks)
    streams = []
    for first in range(0, shape[axis], step):
        batch = pieces(
            (np.eye(len(shape), dtype=int)[axis] * first, cells[(slice(None),) * axis + (slice(first, first + step),)])
        )
        streams.append(server.client.do_put(command("array.write", name=name), batch.schema))
        streams[-1][0].write_batch(batch)
    with ThreadPoolExecutor(len(streams)) as pool:
        versions = [result["version"] for result in pool.map(lambda stream: finish(*stream), streams)]
    assert len(set(versions)) == len(streams)
    assert_same(read(server, name), cells)


def test_zeros_and_fill_keep_their_bits_through_a_restart(start_server):
    server = start_server()
    cases = {"a": ("NaN", np.nan, 0.0), "b": (0, 0.0, -0.0), "c": (-0.0, -0.0, 0.0)}
    for name, (fill, _, written) in cases.items():
        create(server, name, [6], [2], "float64", fill=fill)
        write(server, name, [0], [written] * 3)
    server.restart()
    for name, (_, unwritten, written) in cases.items():
        assert read(server, name).tobytes() == np.array([written] * 3 + [unwritten] * 3).tobytes()


@pytest.mark.parametrize("chunk", [3, 1 << 20])
def test_a_huge_array_costs_only_what_is_written(server, name, chunk):
    n = 2821863639
    create(server, name, [n], [chunk], "uint8", fill=9)
    write(server, name, [n - 4], [1, 2, 3])
    assert read(server, name, start=[n - 5]).tolist() == [9, 1, 2, 3, 9]
    assert server.action("describe", name=name)["bytes"] < chunk + 4096
    stored = server.client.do_get(ticket("array.read", name=name, written=True)).read_all()
    assert stored["chunk"].to_pylist() == sorted({i // chunk for i in range(n - 4, n - 1)})
    exchange(server, "array.rechunk", name=name, chunks=[1000], out={"name": name}, overwrite=True)
    assert read(server, name, start=[n - 5]).tolist() == [9, 1, 2, 3, 9]


@either_compression
def test_a_chunk_larger_than_a_message(server, name, compression):
    cells = np.arange(3_000_000, dtype=np.float64).reshape(3, -1)
    create(server, name, cells.shape, cells.shape, "float64", compression=compression)
    put(server, name, *(pieces(([i, 0], cells[i : i + 1])) for i in (2, 0, 1)))
    batches = [message.data for message in server.client.do_get(ticket("array.read", name=name))]
    assert max(batch.nbytes for batch in batches) < 4 << 20
    assert_same(assemble(pa.Table.from_batches(batches)), cells)
    assert (server.action("describe", name=name)["bytes"] < cells.nbytes / 2) == (compression == "zstd")


def test_tickets_pin_a_version_and_split_along_chunks(server, name):
    cells = np.arange(900).reshape(30, 30)
    store(server, name, cells, [4, 7])
    info = server.client.get_flight_info(command("array.read", name=name, start=[3, 5], splits=5))
    write(server, name, [0, 0], -cells)
    assert len(info.endpoints) == 5
    assert_same(assemble(*(server.client.do_get(e.ticket).read_all() for e in info.endpoints)), cells[3:, 5:])
    assert_same(read(server, name, version=2), cells)
    assert_same(read(server, name), -cells)


@either_compression
def test_stages_commit_in_order_and_outlast_growth(server, name, compression):
    create(server, name, [30, 30], [20, 20], compression=compression)
    model = np.zeros((30, 45), np.int64)
    model[:, :30], model[5:25, 5:7] = 1, 2
    stages = [write(server, name, [0, 0], np.ones((30, 30), np.int64), commit="stage")["stage"]]
    corners = pieces(([5, 5], model[5:25, 5:7]), ([0, 21], model[:1, 21:23] + 2), ([3, 21], model[:1, 21:23] + 2))
    stages.append(put(server, name, corners, commit="stage")["stage"])
    model[0, 21:23] = model[3, 21:23] = 3
    assert not read(server, name).any()
    server.action("array.resize", name=name, shape=[30, 45])
    model[:, 30:] = 4
    write(server, name, [0, 30], model[:, 30:])
    result = server.action("array.commit", name=name, stages=stages)
    assert result["rows"] == 4
    assert server.action("array.commit", name=name, stages=stages) == result
    assert_same(read(server, name), model)


def test_a_stage_is_refused_where_it_no_longer_fits(server, name):
    create(server, name, [8], [4])
    create(server, name + "x", [8], [4])
    stages = [write(server, name, [6], [1], commit="stage")["stage"]]
    with pytest.raises(pa.ArrowInvalid, match="another array"):
        server.action("array.commit", name=name + "x", stages=stages)
    server.action("array.resize", name=name, shape=[6])
    with pytest.raises(flight.FlightError, match=r"ABORTED.*resized"):
        server.action("array.commit", name=name, stages=stages)
    create(server, name, [8], [2], overwrite=True)
    with pytest.raises(flight.FlightError, match=r"ABORTED.*replaced"):
        server.action("array.commit", name=name, stages=stages)


def test_token_and_if_version(server, name):
    create(server, name, [2], [2])
    first = write(server, name, [0], [1], token="t")
    assert write(server, name, [0], [2], token="t") == first
    with pytest.raises(flight.FlightError, match=r"ABORTED.*if_version"):
        write(server, name, [0], [3], if_version=1)
    assert read(server, name).tolist() == [1, 0]


def test_dims_and_attrs(server, name):
    attrs = {"units": "m/s", "id": 2**63 + 1, "levels": [1.5, None]}
    created = create(server, name, [0, 3], [1, 3], "uint64", fill=2**64 - 1, dims=["time", "x"], attrs=attrs)
    assert created == server.action("describe", name=name)
    assert (created["fill"], created["attrs"]) == (2**64 - 1, attrs)
    assert read(server, name).shape == (0, 3)
    assert server.action("array.resize", name=name, shape=[1, 3])["dims"] == ["time", "x"]
    updated = server.action("array.update", name=name, attrs={"a": 1})
    assert (updated["dims"], updated["attrs"]) == (["time", "x"], {"a": 1})
    assert "dims" not in server.action("array.update", name=name, dims=[])


@pytest.mark.parametrize(
    "types",
    [
        (pa.large_list(pa.int32()), pa.large_list(pa.float64())),
        (pa.list_(pa.uint8(), 1), pa.list_(pa.int64(), 2)),
        (pa.list_view(pa.int64()), pa.list_view(pa.int16())),
        (pa.list_(pa.int64()), pa.list_(pa.float16())),
    ],
)
def test_other_forms_of_list_serve(server, name, types):
    create(server, name, [4], [3], "int16")
    index, values = types
    columns = {"values": pa.array([[9, 9], [1, 2], [3, 4]], pa.list_(pa.int64())), "note": ["", "", ""]}
    columns["values"] = pa.array(
        [np.array(row, values.value_type.to_pandas_dtype()) for row in columns["values"].to_pylist()], values
    )
    batch = pa.record_batch({**columns, "start": pa.array([[0], [0], [2]], index), "shape": pa.array([[2]] * 3, index)})
    put(server, name, batch.slice(1))
    assert read(server, name).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("start", "shape", "values", "message"),
    [
        ([3], [2], [1, 2], "out of bounds"),
        ([-1], [1], [1], "out of bounds"),
        ([1], [2**63 - 1], [1], "out of bounds"),
        ([0, 0], [1, 1], [1], "rank"),
        ([0], [2], [1], "needs 2 values"),
        ([0], [2], [1, None], "null"),
        ([0], [1], None, "null"),
        (None, [1], [1], "null"),
        ([0], [1], [128], "128"),
        ([0], [1], [0.5], "0.5"),
        ([0], [1], ["1"], "values"),
    ],
)
def test_a_bad_piece_commits_nothing(server, name, start, shape, values, message):
    create(server, name, [4], [3], "int8")
    good = ["1"] if values == ["1"] else [1]
    batch = pa.record_batch({"start": [[0], start], "shape": [[1], shape], "values": [good, values]})
    with pytest.raises(pa.ArrowInvalid, match=f"INVALID_ARGUMENT.*{name}.*{message}"):
        put(server, name, batch)
    assert server.action("describe", name=name)["version"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "complex64"}, "float64"),
        ({"dtype": "bool", "fill": 2}, "fill"),
        ({"dtype": "float16", "fill": 1e5}, "fill"),
        ({"shape": [2**32, 2**32]}, "overflows"),
        ({"shape": [2**20, 2**20], "chunks": [2**20, 2**20]}, "1 GiB"),
        ({"chunks": [0, 1]}, "at least 1"),
        ({"chunks": [1]}, "rank"),
        ({"fill": "NaN"}, "fill"),
        ({"fill": 0.5}, "fill"),
        ({"dtype": "float32", "fill": 1e39}, "fill"),
        ({"dims": ["x"]}, "dims"),
        ({"attrs": [1]}, "attrs"),
        ({"compression": "gzip"}, "zstd"),
    ],
)
def test_a_bad_create_is_refused(server, name, change, message):
    with pytest.raises(pa.ArrowInvalid, match=f"{name}.*{message}"):
        create(server, name, **{"shape": [4, 4], "chunks": [2, 2], **change})


def wait_for_segments(server, acceptable):
    deadline = time.monotonic() + 20
    while True:
        try:
            sizes = [path.stat().st_size for path in server.data.glob("*.seg")]
        except FileNotFoundError:
            continue
        if acceptable(sizes):
            return
        assert time.monotonic() < deadline, sizes
        time.sleep(0.05)


def test_space_of_replaced_chunks_comes_back(start_server):
    server = start_server("--retention", "100ms")
    cells = np.random.default_rng(2).random((16, 32768))
    store(server, "a", cells, [1, 32768])
    # Each write leaves one live chunk in the segment before it.
    for first in range(1, 16):
        cells[first:] += 1
        write(server, "a", [first, 0], cells[first:])
    wait_for_segments(server, lambda sizes: sum(sizes) < 1.6 * cells.nbytes)
    assert_same(read(server, "a"), cells)


def test_many_small_writes_leave_few_files(start_server):
    server = start_server("--retention", "100ms")
    create(server, "a", [150], [1])
    for i in range(150):
        write(server, "a", [i], [i + 1])
    wait_for_segments(server, lambda sizes: len(sizes) < 50)
    assert_same(read(server, "a"), np.arange(1, 151))
    (listed,) = server.client.list_flights()
    assert json.loads(listed.schema.metadata[b"shape"]) == [150]


@either_compression
@pytest.mark.parametrize(("dtype", "fill"), [("bool", True), ("float16", 0.1), ("float16", 1e-7)])
def test_bool_and_float16_keep_every_value(server, name, dtype, fill, compression):
    bits = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    cells = bits.view(np.float16) if dtype == "float16" else bits % 7 < 3
    model = np.full((300, 259), fill, dtype)
    assert (
        create(server, name, model.shape, [61, 259], dtype, fill=fill, compression=compression)["fill"] == model[0, 0]
    )
    write(server, name, [1, 3], cells)
    model[1:257, 3:] = cells
    assert_same(read(server, name), model)
    write(server, name, [0, 0], model.astype(np.float64))
    assert_same(read(server, name, start=[7, 5]), model[7:, 5:])
    for lossy in (2049, 0.1, 1e-9, 65536):
        with pytest.raises(pa.ArrowInvalid, match="without loss"):
            write(server, name, [0, 0], [[lossy]])
