"""The Python client's tables, beside pyarrow, pandas, Polars and DuckDB."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flightd

DOCS = pa.table(
    {"id": range(6), "tokens": pa.array([[1, 2], [], None, [3], [4, 5, 6], [7]], pa.list_(pa.int32()))},
    metadata={"origin": "test"},
)


@pytest.fixture(params=["mapped", "socket"])
def db(server, request):
    with flightd.connect(server.address, shared_memory=request.param == "mapped") as client:
        yield client


def test_indexing_matches_a_list(db, name):
    table, rows = db.create_table(name, DOCS), DOCS.to_pylist()
    assert len(table) == 6
    assert table.schema.equals(DOCS.schema, check_metadata=True)
    assert list(table) == rows
    assert [table[i] for i in (0, 2, -1, np.int8(3))] == [rows[i] for i in (0, 2, -1, 3)]
    for key in np.s_[:, 1:4, -2:, 4:2, 3:99, ::2, ::-1, 5:1:-2, 2:2:3]:
        assert table[key].to_pylist() == rows[key]
    assert table[[5, -6, 5]].to_pylist() == [rows[5], rows[0], rows[5]]
    assert table["tokens"] == DOCS["tokens"]
    assert table.take(np.array([4, 0], np.uint8), ["tokens"]) == DOCS.take([4, 0]).select(["tokens"])
    assert table.take([]) == DOCS.slice(0, 0)
    assert table.scan(["tokens", "id"], start=3).read_all() == DOCS.slice(3).select(["tokens", "id"])
    assert table.scan(["tokens"], lengths=True).read_all()["tokens"].to_pylist() == [2, 0, None, 1, 3, 1]
    with pytest.raises(IndexError, match="has 6 rows, so there is no row -7"):
        table[-7]
    for bad in ([1.0], [True, False], [None, 1], [2**63]):
        with pytest.raises(flightd.InvalidArgumentError, match="row numbers"):
            table.take(bad)
    with pytest.raises(flightd.InvalidArgumentError, match="nope"):
        table["nope"]


def test_peers_read_a_table_directly(db, name):
    docs = db.create_table(name, DOCS)
    assert duckdb.sql("select sum(id), sum(len(tokens)) from docs").fetchall() == [(15, 7)]
    assert pl.DataFrame(docs).to_dicts() == DOCS.to_pylist()
    assert pa.table(docs) == DOCS
    pd.testing.assert_frame_equal(docs.to_pandas(), DOCS.to_pandas())


WORDS = {"n": [1, 2, 3], "word": ["a", None, "a word of more than twelve bytes"]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: WORDS,
        lambda: pd.DataFrame(WORDS),
        lambda: pl.DataFrame(WORDS),
        lambda: duckdb.from_arrow(pa.table(WORDS)),
        lambda: pa.record_batch(WORDS),
        lambda: pa.table(WORDS).to_reader(2),
        lambda: pa.table(WORDS).to_pylist(),
        lambda: (pd.DataFrame(WORDS)[i : i + 2].reset_index(drop=True) for i in (0, 2)),
    ],
)
def test_every_kind_of_input_creates_and_appends(server, name, make):
    db = flightd.connect(server.address)
    assert db.create_table(name, make()).to_arrow().to_pydict() == WORDS
    other = db.create_table(name + "2", {"word": ["z"], "n": [0]})
    assert other.append(make()) == 2
    assert other[1:].to_pydict() == WORDS


def test_numpy_rows_become_lists(db, name):
    rows = [np.arange(n % 700, dtype=np.uint16) for n in range(9000)]
    table = db.create_table(name, iter(rows))
    assert table.schema == pa.schema({"values": pa.list_(pa.uint16())})
    assert table["values"] == pa.chunked_array([pa.array(rows)])
    table.append([[1, 2], []])
    assert table[-2] == {"values": [1, 2]}
    with pytest.raises(ValueError, match="70000"):
        table.append([[70000]])

    matrix = np.arange(12, dtype=np.float32).reshape(4, 3)
    table.overwrite({"embedding": matrix[::2]})
    assert table.schema.field(0).type == pa.list_(pa.float32(), 3)
    assert table["embedding"].to_pylist() == matrix[::2].tolist()


def test_a_schema_is_obeyed_or_the_write_fails(server, name):
    db, schema = flightd.connect(server.address), pa.schema({"a": pa.int8(), "b": pa.float32()})
    records = np.array([(1, 0.5)], [("a", "i8"), ("b", "f8")])
    for data in ([(1, 0.5)], records, pd.DataFrame({"b": [0.5], "a": [1.0]}, index=[7])):
        assert db.create_table(name, data, schema=schema, overwrite=True)[:] == pa.table([[1], [0.5]], schema)
    for data, message in [
        ({"a": [1.5], "b": [0]}, 'column "a" has the value 1.5'),
        ({"a": np.array([300]), "b": [0]}, 'column "a" has the value 300'),
        ({"a": [1], "b": [1e300]}, "column 'b'.* too large"),
        ({"a": [1], "b": np.array([1e300])}, 'column "b" has the value 1e.300'),
        ({"a": "12", "b": [1, 2]}, "single value '12'"),
        ({"a": [1], "c": [1]}, "has the columns"),
        ({"a": ["007"], "b": [1]}, 'column "a" has the type string'),
        ([(1, 2), (1, 2, 3)], r"the row \(1, 2, 3\)"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            db.create_table(name + "2", data, schema=schema)
    assert name + "2" not in db


def test_appends_take_the_types_of_the_table(server, name):
    db = flightd.connect(server.address)
    first = {"hash": 2**64 - 1, "price": Decimal("10.25"), "at": {"x": 1, "y": 2}}
    table = db.create_table(name, [first] + [{"hash": 1}] * 9000)
    table.append([{"price": Decimal("1.5"), "at": {"y": 3}}])
    assert (table[0], table[-1]) == (first, {"hash": None, "price": 1.5, "at": {"x": None, "y": 3}})
    for row in ({"price": Decimal("1.125")}, {"at": {"z": 1}}, {"hash": -1}, {"hush": 1}):
        with pytest.raises(flightd.InvalidArgumentError):
            table.append([row])

    table.overwrite(pd.DataFrame({"kind": pd.Categorical(range(200)), "ids": [np.int8([1])] * 200}))
    table.append(pd.DataFrame({"kind": pd.Categorical([-1]), "ids": [np.int64([2])]}))
    assert table[-1] == {"kind": -1, "ids": [2]}
    with pytest.raises(flightd.InvalidArgumentError, match="300"):
        table.append(pd.DataFrame({"kind": pd.Categorical([-1]), "ids": [np.int64([300])]}))

    table.overwrite({"n": np.int8([1])})
    table.append(pd.DataFrame({"n": [2, 300, 3, 4]}).query("n < 9"))
    table.append({"n": (n for n in [5])})
    with pytest.raises(flightd.InvalidArgumentError, match="300"):
        table.append(pd.DataFrame({"n": [300]}))
    assert table["n"] == pa.chunked_array([[1, 2, 3, 4, 5]], pa.int8())


def test_values_that_pyarrow_would_cut_are_kept_or_refused(server, name):
    db = flightd.connect(server.address)
    row = {"at": pd.Timestamp(1), "spans": [{"took": pd.Timedelta(1)}]}
    table = db.create_table(name, [row])
    table.append([table[0]])
    assert list(table) == [row, row]
    table.overwrite({"text": np.array(["a\0b"]), "bytes": np.array([b"a\0b"])})
    assert table[0] == {"text": "a\0b", "bytes": b"a\0b"}
    noon = datetime(2020, 1, 1, 12)
    for mixed in ([date(2020, 1, 1), noon], [[noon], [noon.replace(tzinfo=UTC)]]):
        with pytest.raises(flightd.InvalidArgumentError, match="is among values of the type"):
            table.overwrite({"at": mixed})


def test_mistakes_are_not_taken_for_something_else(server, name):
    db = flightd.connect(server.address)
    table = db.create_table(name, DOCS)
    for mistake in (lambda: table[0, 1], lambda: table[["id", "tokens"]], lambda: "id" in table):
        with pytest.raises(TypeError, match="columns"):
            mistake()
    with pytest.raises(flightd.InvalidArgumentError, match="negative"):
        table.scan(start=-2)
    with pytest.raises(flightd.InvalidArgumentError, match="single value"):
        db.create_sketches(name + "s").add([1, 2], "ab")
    with pytest.raises(flightd.InvalidArgumentError, match=f'"{name}a".*complex'):
        db.create_array(name + "a", np.array([1j]))
    with pytest.raises(TypeError, match="Operand"):
        db.join("add", db.create_array(name + "a", pd.DataFrame(np.eye(3)), chunks=2), 1)


def test_a_large_or_skewed_batch_is_cut_to_size(start_server, name):
    db = flightd.connect(start_server("--max-message", "8MiB").address)
    frame = pl.DataFrame({"text": [f"{i:1000}" for i in range(20_000)]})
    assert pl.DataFrame(db.create_table(name, frame)).equals(frame)
    skewed = pa.table({"blob": [b"x" * 1_000_000] * 20 + [b""] * 100_000})
    assert db.create_table(name, skewed, overwrite=True).to_arrow() == skewed


def test_an_empty_table_keeps_its_schema(db, name):
    table = db.create_table(name, schema=DOCS.schema)
    assert len(table) == 0
    assert table.to_arrow().schema.equals(DOCS.schema, check_metadata=True)
    assert list(table.loader(4)) == []
    with pytest.raises(flightd.InvalidArgumentError, match="pass a schema"):
        db.create_table(name + "2", [])


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, pa.ArrowInvalid])
def test_an_exception_during_a_write_commits_nothing(server, name, error):
    def failing():
        yield from [DOCS] * 3
        raise error("halfway")

    db = flightd.connect(server.address)
    table = db.create_table(name, DOCS)
    for write in (table.append, table.overwrite, lambda data: db.create_table(name + "2", data)):
        with pytest.raises(error, match="halfway"):
            write(failing())
    assert (table.version, table.to_arrow()) == (1, DOCS)
    assert name + "2" not in db


def test_snapshots_and_conditional_writes(db, name):
    table = db.create_table(name, DOCS)
    first = table.snapshot()
    assert table.overwrite({"x": [1]}, if_version=1) == 2
    with pytest.raises(flightd.ConflictError, match="version"):
        table.append({"x": [2]}, if_version=1)
    with pytest.raises(flightd.InvalidArgumentError, match="read-only"):
        first.append(DOCS)
    db.rename(name, name + "2")
    assert pickle.loads(pickle.dumps(first)).to_arrow() == DOCS
    assert db.table(name + "2").snapshot(1)[3] == DOCS.to_pylist()[3]


def test_the_namespace(start_server):
    db = flightd.connect(start_server().address)
    assert db.list() == []
    db.create_table("t/é", DOCS, volatile=True)
    db.create_sketches("s").add(1, "a")
    db.create_array("a", shape=(3, 4), dtype="int16", dims=["y", "x"])
    assert {name: type(db[name]) for name in db} == {"a": flightd.Array, "s": flightd.Sketches, "t/é": flightd.Table}
    assert db["t/é"][:] == DOCS
    assert "6 rows" in repr(db["t/é"]) and "tokens: list<item: int32>" in repr(db["t/é"])
    assert "1 keys, lg_k 12" in repr(db["s"])
    assert "(y: 3, x: 4) int16, chunks (3, 4)" in repr(db["a"])
    with pytest.raises(flightd.AlreadyExistsError, match="t/é"):
        db.create_table("t/é", DOCS)
    with pytest.raises(flightd.InvalidArgumentError, match="kind array, not table"):
        db.table("a")
    array = db.array("a")
    db.drop("a")
    db.drop("a", missing_ok=True)
    with pytest.raises(KeyError, match='"a"') as caught:
        db["a"]
    assert isinstance(caught.value, flightd.NotFoundError)
    assert "gRPC" not in str(caught.value) and str(caught.value) in repr(array)


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_compression_on_the_wire(server, name, codec):
    table = flightd.connect(server.address, compression=codec, shared_memory=False).create_table(name, DOCS)
    assert (table.to_arrow(), table.take([4])) == (DOCS, DOCS.take([4]))


def test_integration_files_come_back_equal(db, name, real_data):
    paths = sorted((real_data / "arrow" / "cpp-21.0.0").glob("*.stream"))
    assert paths
    for path in paths:
        want = pa.ipc.open_stream(path).read_all()
        table = db.create_table(name, want, overwrite=True)
        assert table.to_arrow() == want, path.name
        got = [row for batch in table.loader(7, shuffle=False) for row in batch.to_pylist()]
        assert got == want.to_pylist(), path.name
