"""The Python client's views, and what DuckDB and Polars push down to it."""

import datetime as dt
import pickle
import random
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

import flightd
from flightd._session import Session
from random_conditions import SPRING, ZONE, Conditions, random_table

DOCS = pa.table({"id": range(100), "tokens": [[i] * (i % 5) for i in range(100)], "lang": ["en", "de"] * 50})


@pytest.fixture(params=["mapped", "socket"])
def db(server, request):
    with flightd.connect(server.address, shared_memory=request.param == "mapped") as client:
        yield client


def test_views_read_like_tables(db, name):
    table = db.create_table(name, DOCS)
    english = table.filter("lang = :lang -- it's a comment", lang="en")
    for view, ids in [
        (english, range(0, 100, 2)),
        (english.filter("id < :lang AND lang <> ':lang'", lang=9), [0, 2, 4, 6, 8]),
        (english.select([3, -1, 3, 0]), [6, 98, 6, 0]),
        (table.select([9, 2, 9, 50, 4]).filter("id <> 2"), [9, 9, 50, 4]),
        (table.select(slice(None, None, -7)).select(slice(1, 5)), [92, 85, 78, 71]),
    ]:
        want = DOCS.take(list(ids))
        for read in (view, pickle.loads(pickle.dumps(view))):
            assert len(read) == len(want) and read.to_arrow() == want and pa.table(read) == want
        assert view.row_numbers().tolist() == list(ids) and view.table.version == 1
        assert view[-1] == want.to_pylist()[-1] and view[1:3] == want[1:3] and view["id"] == want["id"]
        assert view.take([2, 0], ["tokens"], lengths=True)["tokens"].to_pylist() == [ids[2] % 5, ids[0] % 5]
        assert view.scan(["id"], start=3).read_all() == want.select(["id"])[3:]
        batches = view.loader(3, ["id", "tokens"], pad=0, bucket_by="tokens")
        assert sorted(np.concatenate([batch["id"] for batch in batches])) == sorted(ids)
        assert duckdb.sql("select count(*) from view where id > 5").fetchall() == [(sum(i > 5 for i in ids),)]
        with pytest.raises(flightd.InvalidArgumentError, match="no row"):
            view.take([len(want)])
    table.overwrite({"other": [1]})
    assert len(english.to_pandas()) == 50 and not hasattr(english, "append")
    assert db.create_table(name + "copy", english).to_arrow() == english.to_arrow()
    for empty in (english.filter("false"), english.select([]), english.select([]).filter("true")):
        assert empty.to_arrow() == DOCS[:0] and len(empty.row_numbers()) == len(empty.loader(2)) == 0


def test_mistakes_are_reported_at_once(db, name):
    table = db.create_table(name, DOCS)
    with pytest.raises(flightd.InvalidArgumentError, match="position 5"):
        table.filter("id > 1").filter("true) OR (true")
    for where, params in [("", {}), (pc.field("id") > 1, {}), ("id = :n", {"n": object()})]:
        with pytest.raises(flightd.InvalidArgumentError):
            table.filter(where, **params)
    with pytest.raises(IndexError):
        table.select([100])
    with pytest.raises(flightd.InvalidArgumentError, match="from 0 to 1"):
        table.split(80)


def test_splits_are_disjoint_and_repeatable(db, name):
    table = db.create_table(name, DOCS)
    train, test = (view.row_numbers().tolist() for view in table.split(0.9, seed=1))
    assert len(train) == 90 and train == sorted(set(range(100)) - set(test))
    assert test == [2, 24, 29, 41, 47, 50, 53, 55, 68, 82]  # a saved seed must give the same rows in every release
    assert table.split(0.9, seed=2)[1].row_numbers().tolist() != test
    assert set(table.split(0.3, seed=1)[0].row_numbers()) < set(train)
    assert [len(view) for view in table.filter("id < 10").split(1)] == [10, 0]

    first, second = (view.loader(5) for view in table.split(0.5))
    for loader, other in [(first, second), (table.loader(5), table.select(slice(None, None, -1)).loader(5))]:
        with pytest.raises(flightd.InvalidArgumentError):
            loader.load_state_dict(other.state_dict())


def test_parameters_of_every_type(server, name):
    instant = pd.Timestamp("2024-03-31 03:00:00.000000001", tz=ZONE)
    naive = dt.datetime(2024, 3, 31, 2)
    cases = [
        (pa.float32(), 0.1, [0.1, np.float32(0.1), pa.scalar(0.1)]),
        (pa.float64(), np.inf, [np.inf, np.float32("inf")]),
        (pa.uint64(), 2**64 - 1, [2**64 - 1, np.uint64(2**64 - 1)]),
        (pa.decimal128(25, 2), Decimal("1" * 23 + ".10"), [Decimal("1" * 23 + ".1")]),
        (pa.bool_(), True, [True, np.True_]),
        (pa.binary(), b"\xff'", [b"\xff'"]),
        (pa.uuid(), bytes(range(16)), [uuid.UUID(bytes=bytes(range(16)))]),
        (pa.date32(), dt.date(2024, 3, 1), [dt.date(2024, 3, 1), np.datetime64("2024-03")]),
        (pa.timestamp("s"), naive, [naive, np.datetime64(naive, "h"), pa.scalar(naive)]),
        (pa.timestamp("ns", ZONE), instant, [instant, pa.scalar(instant, pa.timestamp("ns", "UTC"))]),
        (pa.time64("us"), dt.time(1, 2, 3, 4), [dt.time(1, 2, 3, 4), pa.scalar(dt.time(1, 2, 3, 4))]),
        (
            pa.duration("ns"),
            -1500,
            [pd.Timedelta(-1500), np.timedelta64(-1500, "ns"), pa.scalar(-1500, "duration[ns]")],
        ),
    ]
    with flightd.connect(server.address) as db:
        columns = {f"c{i}": pa.array([None, stored], data_type) for i, (data_type, stored, _) in enumerate(cases)}
        table = db.create_table(name, pa.table(columns))
        for i, (_, _, values) in enumerate(cases):
            for value in values:
                assert len(table.filter(f"c{i} = :v AND c{i} IN :all", v=value, all=[value, None])) == 1, value
        assert len(table.filter("c8 <> :v", v=pd.NaT)) == 0


@pytest.fixture
def scans(monkeypatch):
    """The requests of the scans that are read."""
    seen, plan = [], Session.plan

    def spy(session, request):
        if request.get("stop") != 0:
            seen.append(request)
        return plan(session, request)

    monkeypatch.setattr(Session, "plan", spy)
    return seen


@pytest.fixture(scope="module")
def mixed(server):
    """A table of many types, and a copy of it. DuckDB pushes no filter into a table that has views."""
    seeded = random.Random(3)
    parts = [random_table(seeded, 100 * i, 100) for i in range(5)]
    data = pa.concat_tables(parts).drop_columns(["viewed", "runs", "d32"])
    with flightd.connect(server.address) as db:
        yield db.create_table("mixed", data), data


def test_duckdb_pushes_down(mixed, scans):
    table, _ = mixed
    oracle = duckdb.connect(config={"threads": 1})
    oracle.execute(f"SET TimeZone = '{ZONE}'; SET error_on_division_by_zero = false")
    oracle.register("ours", table)
    oracle.execute("CREATE TABLE copied AS FROM ours")

    def same(where):
        want = oracle.execute(f"SELECT id FROM copied WHERE {where}").fetchall()
        got = oracle.execute(f"SELECT id FROM ours WHERE {where}").fetchall()
        assert sorted(got) == sorted(want), where

    for where in [
        "i32 > 1 AND s IN ('a', 'it''s', 'b')",
        "f32 < 0.1 OR i8 = 3",
        "zoned >= '2024-03-31 03:00' AND day <> '2024-04-01'",
        "d128 BETWEEN 0.1 AND 3 AND meta.n = 1",
        "coded = 'ab' AND clock IS NOT NULL",
    ]:
        same(where)
        assert scans[-1]["columns"] == ["id"] and scans[-1]["where"], where
    same("i32 > 1 AND s LIKE '%b'")
    assert scans[-1]["columns"] == ["id", "s"] and scans[-1]["where"] == '"i32" > :p0'

    conditions = Conditions(random.Random(4))
    for _ in range(150):
        where = conditions.condition(1)
        if not any(word in where for word in ("viewed", "runs", "d32", " * ", " + ", "- ", " % ")):
            same(where)


def test_pyarrow_filters_keep_their_own_meaning(mixed, scans):
    table, data = mixed
    f64, i32 = pc.field("f64"), pc.field("i32")
    for condition, pushed in [
        (f64 > 0.5, True),  # NaN is not
        (~(f64 >= 0), True),
        (pc.field("f32") <= pa.scalar(0.1), True),  # the float32 is a little more
        (~i32.isin([1, 3]), True),  # a null is not in them
        (pc.field("ok") | pc.field("meta", "deep", "s").is_null(), True),
        ((pc.scalar(1) < i32) & (pc.abs(f64) < 1), True),
        (i32.isin([1, None]) | f64.is_null(nan_is_null=True), False),
        (f64 != float("nan"), False),
        (pc.field(0) < 7, False),
        (pc.field("wall") < pa.scalar(2**62, pa.timestamp("us")), False),  # the server refuses the year
    ]:
        assert table.to_table(columns=["id"], filter=condition) == data.filter(condition).select(["id"]), condition
        assert ("where" in scans[-1]) == pushed, condition


def test_a_table_is_a_pyarrow_dataset(db, name, tmp_path):
    table = db.create_table(name, DOCS)
    assert table.count_rows(filter=pc.field("id") < 5) == 5 and table.head(2) == DOCS[:2]
    assert table.scanner({"next": pc.field("id") + 1}, pc.field("id") == 3).to_table()["next"].to_pylist() == [4]
    ds.write_dataset(table, tmp_path, format="arrow")
    assert ds.dataset(tmp_path, format="arrow").to_table() == DOCS
    with pytest.raises(FileNotFoundError, match=r"pass table\.scan\(\)"):
        ds.Scanner.from_dataset(table).to_table()

    twice = db.create_table(name + "twice", pa.table([[1, 2], [3, 4], [5, 6]], names=["a", "a", "b"]))  # noqa: F841
    assert duckdb.sql("from twice").fetchall() == [(1, 3, 5), (2, 4, 6)]
    with pytest.raises(duckdb.Error, match="more than one column"):  # DuckDB asks by name
        duckdb.sql("select a_1 from twice").fetchall()


def test_polars_pushes_down(mixed, scans):
    table, data = mixed
    lazy, frame, c = table.to_polars(), pl.DataFrame(data), pl.col
    for condition, pushed in [
        ((c("i32") > 1) & c("s").is_in(["a", "it's"]), True),
        (~(c("f32") <= 0.1) | (c("u64") == 2**64 - 1), True),
        (c("f64").is_between(0.1, 3, closed="right"), True),
        (c("zoned") >= pl.lit(SPRING).dt.replace_time_zone(ZONE), None),
        ((c("wall") > SPRING) & (c("day") != SPRING.date()) & (c("span") < dt.timedelta(hours=2)), True),
        (c("meta").struct.field("n").is_null() | (c("tokens").list.len() > 1), True),
        (c("s").str.starts_with("a%") | c("s").str.ends_with("c") | c("large").str.contains("ñ"), True),
        ((c("coded") == "ab") & (c("i8").abs() > 1) & c("ok"), True),
        ((c("f64") > float("-inf")) & (c("f64") < float("inf")), False),
        (c("s").str.contains("^a.c") | (c("i32") > c("i8")), False),
        (c("i32") > c("i32").mean(), False),
    ]:
        assert lazy.filter(condition).select("id").collect().equals(frame.filter(condition).select("id")), condition
        assert set(scans[-1]["columns"]) == {"id", *condition.meta.root_names()}
        assert pushed is None or ("where" in scans[-1]) == pushed, condition
    for query in (
        lambda rows: rows.head(150).filter(c("i32") > 1),
        lambda rows: rows.filter(c("i32") > 1).head(3),
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.filter(c("id") < 0),
    ):
        assert query(lazy).collect().equals(query(frame))
    assert table.select([7, 3]).to_polars().filter(c("id") > 4).collect()["id"].to_list() == [7]
