"""Deletes, updates, new and altered columns, and keys, through Python, pyarrow and the shell."""

import json
import threading
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import flightd
from table_client import put, scan, take, upload
from test_table_types import columns

DOCS = pa.table(
    {
        "id": [10, 11, 12, 13],
        "url": ["a", "b", "c", "d"],
        "label": pa.array(["cat", "dog", "cat", "owl"]).dictionary_encode(),
        "score": pa.array([0.5, 1.5, 2.5, None], pa.float32()),
    }
)


@pytest.fixture
def db(server):
    with flightd.connect(server.address) as client:
        yield client


@pytest.fixture
def table(db, name):
    return db.create_table(name, DOCS)


def test_a_curation(db, table):
    before = table.snapshot()
    assert table.delete("url = :url OR score > 9", url="b") == 1
    table.update({"id": [13], "label": ["cat"]}, key="id")
    table.update({"row": [0], "score": [None]})
    table.update([{"id": 12, "url": "C", "label": "new", "score": 1}, {**DOCS.to_pylist()[1]}], "id", insert=True)
    table.add_columns({"tokens": [[1], [], None, [2, 3]]})
    table.rename_columns({"url": "label", "label": "url"})
    assert table.drop_columns("id") == table.version == 8
    want = {
        "label": ["a", "C", "d", "b"],
        "url": ["cat", "new", "cat", "dog"],
        "score": [None, 1, None, 1.5],
        "tokens": [[1], [], None, [2, 3]],
    }
    for _ in range(2):
        assert table.to_arrow().to_pydict() == want
        assert table.get(["b", "a"], "tokens", key="label").to_pydict() == {"tokens": [[2, 3], [1]]}
        assert pa.Table.from_batches(table.loader(1, shuffle=False)).to_pydict() == want
        assert duckdb.sql("select label from \"table\" where url = 'cat'").fetchall() == [("a",), ("d",)]
        table.compact()
    assert table.version == 8
    assert before.to_arrow() == DOCS
    table.append(table.to_arrow())
    assert len(db.table(table.name)) == 8


@pytest.mark.parametrize("column", list(columns()), ids=lambda column: str(column.type)[:40])
def test_every_type_can_be_edited(server, name, column):
    def check(want):
        got = scan(server, name)
        assert got.schema.types == [pa.int64(), column.type, column.type]
        rows = [
            {"id": i, "old": column[a : a + 1].to_pylist()[0], "new": column[b : b + 1].to_pylist()[0]}
            for i, a, b in want
        ]
        assert got.to_pylist() == rows
        assert take(server, name, range(len(rows))[::-1]).to_pylist() == rows[::-1]

    put(server, name, pa.table({"id": range(5), "old": column}))
    version = server.action("table.delete", name=name, where="id = 1")["version"]
    upload(server, "table.add_columns", name, pa.table({"new": column[1:]}), if_version=version)
    upload(server, "table.update", name, pa.table({"id": [4, 0], "old": column[1:3], "new": column[3:]}), key="id")
    want = [(0, 2, 4), (2, 2, 2), (3, 3, 3), (4, 1, 3)]
    check(want)
    server.action("purge", name=name)
    check(want)


@pytest.mark.parametrize(
    "rows",
    [
        {"id": [12], "label": ["dog"], "score": [7]},
        [{"label": "dog", "id": 12, "score": 7}],
        pd.DataFrame({"id": [0, 12], "label": ["cat", "dog"], "score": [0.0, 7.0]}).query("id > 0"),
        pd.DataFrame({"id": [12], "label": pd.Categorical(["dog"]), "score": [7.0]}).set_index("id"),
        pl.DataFrame({"id": pl.Series([12], dtype=pl.Int16), "label": ["dog"], "score": [7.0]}),
        [pa.record_batch({"score": [7.0], "id": [12], "label": ["dog"]})],
    ],
    ids=["dict", "rows", "filtered frame", "indexed frame", "polars", "batches"],
)
def test_an_update_takes_any_rows_and_keeps_the_categories(table, rows):
    table.update(rows, key="id")
    assert table[2] == {"id": 12, "url": "c", "label": "dog", "score": 7}
    for got in table["label"], table.take(range(4))["label"]:
        assert [(c.dictionary.to_pylist(), c.indices.to_pylist()) for c in got.chunks] == [
            (["cat", "dog", "owl"], [0, 1, 1, 2])
        ]


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([3, -7, 0, 100], pa.int8()),
        pa.array([2**64 - 1, 2**63, 0, 5], pa.uint64()),
        pa.array(["", "é", "a string too long for a view", "x"], pa.string_view()),
        pa.array([b"\0", b"", b"\0\0", b"\xff"], pa.large_binary()),
        pa.array(["p", "q", "r", "s"]).dictionary_encode(),
        pa.array([uuid.UUID(int=i).bytes for i in range(4)], pa.uuid()),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys(db, name, keys):
    table = db.create_table(name, pa.table({"key": keys[:3], "n": [0, 1, 2]}))
    table.append({"key": pa.nulls(2, keys.type), "n": [8, 9]})
    values = keys.to_pylist()
    with pytest.raises(flightd.InvalidArgumentError, match="create_index"):
        table.get(values[:1])
    table.create_index("key")
    with pytest.raises(flightd.NotFoundError, match="no row has the key key = "):
        table.get(values)
    table.append({"key": keys[3:], "n": [3]})
    assert table.get([values[3], values[0], values[1], values[0]])["n"].to_pylist() == [3, 0, 1, 0]
    assert table.get(keys, ["n"]).to_pydict() == {"n": [0, 1, 2, 3]}
    assert table.get(values[2])["n"].to_pylist() == [2]
    assert table.delete("key IN :keys AND n > 5 OR key IS NULL AND n = 9", keys=values[:1]) == 1
    assert table.delete("key = :key", key=values[1]) == 1
    assert table.get([]).schema == table.schema
    table.overwrite(pa.table({"n": [5, 6], "key": pa.concat_arrays([keys[:1], keys[:1]])}))
    assert table.describe()["indexes"] == ["key"]
    with pytest.raises(flightd.InvalidArgumentError, match="rows 0 and 1 both have the key"):
        table.get(values[0])
    table.drop_index("key")
    assert "indexes" not in table.describe()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda t: t.delete(""), "needs where"),
        (lambda t: t.delete("nope = 1"), "nope"),
        (lambda t: t.delete("true", if_version=7), "if_version"),
        (lambda t: t.update({"id": [10, 10], "url": ["x", "y"]}, "id"), "id = 10 more than once"),
        (lambda t: t.update({"id": [10, 99], "url": ["x", "y"]}, "id"), "no row has the key id = 99"),
        (lambda t: t.update({"id": [10, None], "url": ["x", "y"]}, "id"), "null in input row 1"),
        (lambda t: t.update({"id": [99], "url": ["x"]}, "id", insert=True), 'lacks the column "label"'),
        (lambda t: t.update({"label": ["cat"], "url": ["x"]}, "label"), "rows 0 and 2 both have"),
        (lambda t: t.update({"score": [0.5], "url": ["x"]}, "score"), "a key must be"),
        (lambda t: t.update({"row": [1, 1], "url": ["x", "y"]}), "row 1 more than once"),
        (lambda t: t.update({"row": [4], "url": ["x"]}), r"has rows \[0, 4\)"),
        (lambda t: t.update({"row": [0], "id": [1.5]}), "id"),
        (lambda t: t.update({"row": [0], "new": [1]}), "no column 'new'"),
        (lambda t: t.update({"row": [0]}), "no column to set"),
        (lambda t: t.update({"id": [10], "url": ["x"]}), "must name its rows"),
        (lambda t: t.update([{"id": 10, "url": "x"}, {"id": 11, "score": 1}], "id"), "update them apart"),
        (lambda t: t.add_columns({"new": [1, 2, 3]}), "has 3 rows, and needs one for each"),
        (lambda t: t.add_columns({"new": range(5)}), "more rows"),
        (lambda t: t.add_columns({"url": range(4)}), 'two columns named "url"'),
        (lambda t: t.drop_columns(DOCS.column_names), "no columns left"),
        (lambda t: t.drop_columns("nope"), "nope"),
        (lambda t: t.rename_columns({"id": "url"}), 'two columns named "url"'),
        (lambda t: t.create_index("score"), "a key must be"),
        (lambda t: t.get(["10"], key="id"), "has the type string in the input"),
        (lambda t: t.get([2**64 - 1], key="id"), "no row has the key id = 18446744073709551615"),
        (lambda t: t.snapshot().delete("true"), "read-only"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(table, edit, message):
    with pytest.raises(flightd.Error, match=message):
        edit(table)
    assert (table.version, table.to_arrow()) == (1, DOCS)


def test_row_numbers_go_with_their_version(db, server, table):
    numbered = table.snapshot()
    other = db.table(table.name)
    other.delete("id = 10")
    other.append(DOCS[:1])
    for edit in table.update, table.add_columns:
        rows = {"row": range(4), "url": list("wxyz")} if edit == table.update else {"new": range(4)}
        with pytest.raises(flightd.ConflictError, match="may have renumbered"):
            edit(rows)
        with pytest.raises(flightd.ConflictError, match="if_version"):
            edit(rows, if_version=numbered)
    table.update({"row": [0], "url": ["B"]}, if_version=table.snapshot())
    assert table[0]["id"] == 11
    with pytest.raises(pa.ArrowInvalid, match="if_id and if_version"):
        upload(server, "table.update", table.name, pa.table({"row": [0], "url": ["x"]}), if_version=table.version)


def test_a_retry_with_its_token_changes_nothing(server, name):
    put(server, name, DOCS)
    edits = [
        lambda: upload(server, "table.add_columns", name, pa.table({"n": range(4)}), if_version=1, token="a"),
        lambda: server.action("table.delete", name=name, where="id < 12", token="b"),
        lambda: upload(server, "table.update", name, pa.table({"id": [12], "url": ["x"]}), key="id", token="c"),
        lambda: server.action("table.index", name=name, column="id", token="d"),
        lambda: server.action("table.alter", name=name, drop=["id"], token="e"),
    ]
    results = [edit() for edit in edits]
    assert [(r["rows"], r["version"]) for r in results] == [(4, 2), (2, 3), (1, 4), (0, 5), (0, 6)]
    assert [edit() for edit in edits] == results
    assert server.action("describe", name=name)["version"] == 6


@pytest.mark.parametrize("index", [None, "url", ["url", "id"]])
def test_new_columns_from_pandas_must_be_in_the_order_of_the_rows(table, index):
    frame = table.to_pandas()
    frame = (frame.set_index(index) if index else frame).assign(rank=[3, 1, 2, 0]).sort_values("rank")
    for data in (frame[["rank"]], {"rank": frame["rank"]}):
        with pytest.raises(flightd.InvalidArgumentError, match="not in the order"):
            table.add_columns(data)
    table.add_columns(frame[["rank"]].sort_index())
    assert table.to_arrow().drop_columns(DOCS.column_names).to_pydict() == {"rank": [3, 1, 2, 0]}


def test_new_columns_may_have_the_index_that_was_stored_or_one_with_gaps(db, name):
    shuffled = db.create_table(name, pd.DataFrame({"x": [1, 2, 3]}, index=[7, 2, 5]))
    shuffled.add_columns({"y": shuffled.to_pandas().x * 2})
    assert shuffled["y"].to_pylist() == [2, 4, 6]

    table = db.create_table(name + "-plain", {"x": [1, 2, 3, 4]})
    frame = table.to_pandas().query("x != 2")
    table.delete("x = 2")
    table.add_columns((frame * 2).rename(columns={"x": "y"}))
    assert table.to_arrow().to_pydict() == {"x": [1, 3, 4], "y": [2, 6, 8]}


def test_pandas_follows_altered_columns(db, name):
    frame = pd.DataFrame({"k": ["x", "y"], "a": pd.array([1, None], "Int64"), "b": ["p", "q"], "c": [1, 2]})
    table = db.create_table(name, frame.set_index("k"))
    table.rename_columns({"a": "b", "b": "a", "k": "key"})
    table.drop_columns("c")
    table.add_columns({"c": ["now", "text"]})
    want = frame.rename(columns={"a": "b", "b": "a", "k": "key"}).set_index("key").assign(c=["now", "text"])
    pd.testing.assert_frame_equal(table.to_pandas(), want)


def test_a_volatile_table_and_an_empty_one(db, name):
    table = db.create_table(name, DOCS, volatile=True)
    table.create_index("url")
    table.update({"url": ["b"], "id": [0]}, "url")
    assert table.delete("id > 10") == 2
    assert table.get(["b", "a"])["id"].to_pylist() == [0, 10]
    assert table.delete("true") == 2
    table.add_columns({"n": pa.array([], pa.int8())})
    table.drop_columns(["id", "label", "score"])
    table.update([], "url")
    table.update({"url": ["z"], "n": [1]}, "url", insert=True)
    table.purge()
    assert (table.get("z").to_pylist(), table.describe()["memory"]) == ([{"url": "z", "n": 1}], "volatile")


def test_a_restored_version_can_be_edited(db, name):
    table = db.create_table(name, {"id": [0, 1, 2]})
    for first in range(3, 30, 3):
        table.append({"id": range(first, first + 3)})
    table.compact()  # into one segment, of which version 2 is the start
    table.restore(2)
    table.create_index("id")
    table.delete("id = 1")
    table.add_columns({"n": range(5)})
    table.delete("id IN (5, 6)")
    table.update({"id": [4, 7], "n": [40, 70]}, "id", insert=True)
    assert table.to_arrow().to_pydict() == {"id": [0, 2, 3, 4, 7], "n": [0, 1, 2, 40, 70]}


def test_stages(table):
    stages = [table.stage(DOCS[2:]), table.stage(DOCS[:1].to_pylist())]
    assert len(table) == 4
    assert table.commit(stages) == table.commit(stages) == 2
    assert table["id"].to_pylist() == [10, 11, 12, 13, 12, 13, 10]
    table.commit(table.stage({"other": [1]}), "overwrite")
    assert list(table) == [{"other": 1}]


def test_a_large_update_in_any_order(db, name):
    rows = 300_000
    table = db.create_table(name, {"id": np.arange(rows), "vector": np.zeros((rows, 32), np.float32)})
    ids = np.random.default_rng(0).permutation(rows + 1000)[: rows // 2]
    table.update({"id": ids, "vector": np.repeat(ids[:, None], 32, 1).astype(np.float32)}, "id", insert=True)
    got = table.to_arrow()
    order = np.concatenate([np.arange(rows), ids[ids >= rows]])
    assert np.array_equal(got["id"], order)
    vectors = got["vector"].combine_chunks().flatten().to_numpy().reshape(-1, 32)
    assert np.array_equal(vectors[:, 31], np.where(np.isin(order, ids), order, 0))


def test_edits_and_appends_at_once_on_several_nodes(start_cluster):
    nodes = start_cluster().nodes
    handles = [flightd.connect(node.address) for node in nodes]
    table = handles[0].create_table("t", {"id": np.arange(3000), "n": np.zeros(3000, np.int64)})
    table.create_index("id")
    jobs = [
        lambda t, i: t.append({"id": np.arange(1500) + 10_000 * (i + 1), "n": np.full(1500, -1)}),
        lambda t, i: t.delete("id = :id", id=2 * i),
        lambda t, i: t.update({"id": [2 * i + 1, -i - 1], "n": [i, i]}, "id", insert=True),
    ]
    threads = [
        threading.Thread(target=lambda db=db, job=job: [job(db.table("t"), i) for i in range(6)])
        for db, job in zip(handles, jobs, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    want = {i: 0 for i in range(12, 3000)} | {key: i for i in range(6) for key in (2 * i + 1, -i - 1)}
    want |= {10_000 * (i + 1) + j: -1 for i in range(6) for j in range(1500)}
    table = handles[1].table("t")
    table.add_columns({"twice": 2 * table["id"].to_numpy()})
    table.rename_columns({"n": "m"})
    nodes[0].kill()
    for db in handles[1:]:
        got = db.table("t").to_arrow()
        assert len(got) == len(want)
        assert dict(zip(got["id"].to_pylist(), got["m"].to_pylist(), strict=True)) == want
        assert db.table("t").get(list(want), "twice")["twice"].to_pylist() == [2 * key for key in want]


def test_the_shell(cli, table, tmp_path):
    assert b"deleted 1 row of" in cli("delete", table.name, "--where", "id = :id", "--param", "id=11").stdout
    assert b"--where" in cli("delete", table.name, code=2).stderr
    cli("update", table.name, "--key", "id", "--set", "url", stdin=b"url,id\n007,12\n")
    cli("alter", table.name, "--drop", "label,score", "--rename", "url=link")
    (tmp_path / "new.jsonl").write_text('{"id": 13, "link": "D"}\n{"id": 14, "link": "e"}\n')
    result = cli("update", table.name, tmp_path / "new.jsonl", "--key", "id", "--upsert", "--json")
    assert json.loads(result.stdout) == {"name": table.name, "rows": 2, "version": 5}
    cli("index", table.name, "link")
    cli("compact", table.name)
    assert "indexes      link" in cli("describe", table.name).stdout.decode()
    assert table.to_arrow().to_pydict() == {"id": [10, 12, 13, 14], "link": ["a", "007", "D", "e"]}
