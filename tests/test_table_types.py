"""Whatever a stock pyarrow client stores comes back equal."""

import datetime
import decimal
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import flight

from devserver import ticket
from table_client import assert_same, put, scan, take

LISTS = [[1, 2], None, [], [None, 3], [4, 5, 6, 7]]
TEXT = ["", None, "naïve", "a string too long to lie inside a view", "日本語"]
DECIMALS = [decimal.Decimal("1.25"), None, decimal.Decimal("-9999.99"), decimal.Decimal(0), decimal.Decimal("0.01")]
COUNTS = [0, None, 1, 86_399, 7]


def columns():
    numbers, text = pa.array(COUNTS), pa.array(TEXT)
    codes = pa.array([5, 2, 2, 5, 2], pa.int8())
    words = text.dictionary_encode()
    offsets = pa.array([0, 2, 2, 3, 3, 5], pa.int32())
    yield from (pa.nulls(5), pa.array([True, None, False, True, True]), pa.array(np.float16([1, -0.0, 6e-8, 65504, 3])))
    for t in pa.int32(), pa.uint64(), pa.float32(), pa.date32(), pa.time32("s"), pa.time64("ns"), pa.duration("us"):
        yield pa.array(COUNTS, t)
    yield pa.array(COUNTS, pa.timestamp("ms", "Europe/Oslo"))
    yield pa.array([datetime.date(2020, 2, 29), None] * 2 + [datetime.date.min], pa.date64())
    yield pa.array([(1, 2, 3), None, (-1, 0, 2**40), (0, 0, 0), (4, 5, 6)], pa.month_day_nano_interval())
    for make in pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256:
        yield pa.array(DECIMALS, make(9, 2))
    for t in pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view():
        yield pa.array(TEXT, t)
    for make in pa.list_, pa.large_list, pa.list_view, pa.large_list_view:
        yield pa.array(LISTS, make(pa.int16()))
    yield pa.array([b"abc", None, b"\0\0\0", b"xyz", b"123"], pa.binary(3))
    yield pa.array([[1, 2], None, [3, None], [5, 6], [7, 8]], pa.list_(pa.float64(), 2))
    yield pa.array([[], None, [], [], []], pa.list_(pa.int8(), 0))
    yield pa.array([[], [], None, [], []], pa.list_(pa.binary()))
    yield pa.array([LISTS, None, [], [None], LISTS[3:]], pa.large_list(pa.list_(pa.int8())))
    yield pa.array([TEXT, None, [], [None], TEXT[3:]], pa.list_(pa.string_view()))
    yield pa.array([[1], [], None, [2, 3], [4]], pa.list_(pa.field("element", pa.int8(), False, {"unit": "m"})))
    yield pa.ListViewArray.from_arrays([3, 0, 0, 1, 5], [2, 5, 0, 3, 0], text)
    yield pa.array([{}, None, {}, {}, None], pa.struct([]))
    yield pa.StructArray.from_arrays([numbers, pa.array(LISTS), words], ["n", "l", "w"], mask=pc.equal(codes, 5))
    yield pa.array(
        [{"a": [1]}, None, {}, {"b": None, "c": []}, {"": [None]}], pa.map_(pa.string(), pa.list_(pa.int8()))
    )
    yield pa.UnionArray.from_sparse(codes, [numbers, text], ["n", "t"], [5, 2])
    yield pa.UnionArray.from_dense(codes, pa.array([0, 1, 3, 1, 3], pa.int32()), [numbers, text], ["n", "t"], [5, 2])
    yield pa.RunEndEncodedArray.from_arrays(pa.array([2, 3, 5], pa.int32()), text[1:4])
    yield words
    yield pa.DictionaryArray.from_arrays(
        pa.array([2, None, 0, 2, 0], pa.uint8()), ["low", "unused", "high"], ordered=True
    )
    yield pa.ListArray.from_arrays(offsets, words)
    yield pa.DictionaryArray.from_arrays([4, 0, None, 1, 2], pa.ListArray.from_arrays(offsets, words))
    yield pa.array([uuid.UUID(int=i).bytes if i % 2 else None for i in range(5)], pa.uuid())
    yield pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(30, dtype=np.float32).reshape(5, 2, 3))


def check_reads(server, name, table):
    assert_same(scan(server, name), table)
    assert server.client.get_schema(flight.FlightDescriptor.for_path(name)).schema.equals(table.schema, True)
    rng = np.random.default_rng(0)
    for start, stop in np.sort(rng.integers(0, len(table) + 1, (6, 2))).tolist():
        assert_same(scan(server, name, start=start, stop=stop), table[start:stop])
    rows = rng.integers(0, len(table), 40).tolist() if len(table) else []
    taken = take(server, name, rows)
    assert taken.schema.equals(table.schema, check_metadata=True)
    assert taken.to_pylist() == [table[row : row + 1].to_pylist()[0] for row in rows]


@pytest.mark.parametrize("column", list(columns()), ids=lambda column: str(column.type))
def test_every_type(server, name, column):
    schema = pa.schema([pa.field("x", column.type, metadata={"doc": "é"})], {b"raw": b"\xff\x00"})
    batch = pa.record_batch([column], schema)
    batches = [batch, batch[1:4], batch[:0], batch[3:]] * 3
    put(server, name, batches)
    put(server, name, batches, "append")
    check_reads(server, name, pa.Table.from_batches(batches * 2))


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_compression_both_ways(server, name, codec):
    table = pa.table({str(i): column for i, column in enumerate(columns())})
    put(server, name, table, options=flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression=codec)))
    assert_same(scan(server, name, compression=codec), table)


def test_real_files(server, real_data):
    streams, parquets = sorted(real_data.glob("arrow/*/*.stream")), sorted(real_data.glob("parquet/*.parquet"))
    files = sorted(real_data.glob("arrow/*/*.arrow_file"))
    assert streams and parquets and files
    tables = {path: pa.ipc.open_stream(path).read_all() for path in streams}
    tables |= {path: pa.ipc.open_file(path).read_all() for path in files}
    tables |= {path: pq.read_table(path) for path in parquets}
    for path, table in tables.items():
        name = str(path.relative_to(real_data))
        put(server, name, table)
        # pyarrow renames the children of maps as it sends a schema.
        check_reads(server, name, pa.table(table.columns, pa.ipc.read_schema(table.schema.serialize())))


def test_slices_and_null_rows_that_cover_values(server, name):
    validity = pa.array([i % 3 != 1 for i in range(14)]).buffers()[1]
    offsets = pa.array([2, 4, 7, 7, 8, 12, 12, 12, 15, 16, 16, 20, 21, 25, 30], pa.int32()).buffers()[1]
    lists = pa.Array.from_buffers(pa.list_(pa.int64()), 14, [validity, offsets], children=[pa.array(range(32))])
    table = pa.table({"x": lists})[1:]
    put(server, name, table)
    assert_same(scan(server, name, start=3, stop=11), table[3:11])
    lengths = pc.list_value_length(table["x"]).to_pylist()
    assert scan(server, name, start=3, stop=11, lengths=True)["x"].to_pylist() == lengths[3:11]
    assert take(server, name, [12, 0, 3, 3], lengths=True)["x"].to_pylist() == [lengths[i] for i in (12, 0, 3, 3)]


def test_no_rows_and_only_empty_lists(server, name):
    table = pa.table({"x": pa.array([[]] * 9, pa.list_(pa.string()))})
    assert put(server, name, [], schema=table.schema)["rows"] == 0
    check_reads(server, name, table[:0])
    put(server, name, table, "append")
    check_reads(server, name, table)


def test_changing_dictionaries(server, name):
    def batch(first):
        values = [f"word {i}" for i in range(first, first + 100)]
        return pa.record_batch({"x": pa.DictionaryArray.from_arrays(pa.array([*range(100), None], pa.int8()), values)})

    table = pa.Table.from_batches([batch(first) for first in (0, 50, 0, 100, 150)])
    put(server, name, table)
    check_reads(server, name, table)
    # More distinct values than int8 can index, and pandas refuses repeated ones.
    rows = np.random.default_rng(1).permutation(len(table))
    taken = take(server, name, rows)["x"]
    assert taken.to_pylist() == table["x"].cast(pa.string()).take(rows).to_pylist()
    assert all(len(chunk.dictionary) == len(chunk.dictionary.unique()) for chunk in taken.chunks)


@pytest.mark.parametrize("width", [1, 500])
def test_dictionary_deltas_take_linear_space(server, name, width):
    values = pa.array([f"{i:0{width}}" for i in range(10_000)])
    batches = [
        pa.record_batch({"x": pa.DictionaryArray.from_arrays([0, *range(stop - 50, stop)], values[:stop])})
        for stop in range(50, len(values) + 1, 50)
    ]
    deltas = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True))
    put(server, name, batches, options=deltas)
    assert scan(server, name).to_pylist() == pa.Table.from_batches(batches).to_pylist()
    assert server.action("describe", name=name)["bytes"] < 3 * values.nbytes + 2**20


def test_a_large_dictionary_is_stored_once_and_sent_in_small_messages(server, name):
    values = pa.array([f"{i:0100}" for i in range(100_000)])
    indices = np.random.default_rng(2).integers(0, len(values), 500_000, np.int32)
    table = pa.table({"x": pa.DictionaryArray.from_arrays(indices, values)})
    put(server, name, table.to_batches(10_000))
    assert server.action("describe", name=name)["bytes"] < 1.1 * table.nbytes
    with flight.connect(server.uri, generic_options=[("grpc.max_receive_message_length", 4 << 20)]) as limited:
        assert_same(limited.do_get(ticket("table.scan", name=name)).read_all(), table)
    taken = take(server, name, [499_999, 7])
    assert taken["x"].to_pylist() == values.take(indices[[499_999, 7]]).to_pylist()
    assert taken.nbytes < 1000


def test_more_values_than_32_bit_offsets_reach(start_server):
    server, width, rows = start_server(), 1 << 16, 128
    offsets = np.arange(rows + 1, dtype=np.int32) * width

    def batch(number):
        values = np.zeros((rows, width), np.int8)
        values[:, 0], values[:, -1] = number % 127, np.arange(rows)
        return pa.record_batch({"x": pa.ListArray.from_arrays(offsets, values.ravel())})

    count = 2**31 // (rows * width) + 1
    put(server, "t", map(batch, range(count)), schema=batch(0).schema, memory="volatile")
    want = pa.Table.from_batches([batch(count - 1)[-1:], batch(0)[:1], batch(count - 1)[:1]])
    assert_same(take(server, "t", [count * rows - 1, 0, (count - 1) * rows]), want)
    assert_same(scan(server, "t", start=count * rows - 1), want[:1])
    assert pc.sum(scan(server, "t", lengths=True)["x"]).as_py() == count * rows * width > 2**31
