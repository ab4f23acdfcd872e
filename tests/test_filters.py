"""Filtered scans and counts from a stock client, with DuckDB as the oracle."""

import json
import random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import flightd
from devserver import command
from random_conditions import COLUMNS, ZONE, Conditions, random_table
from table_client import put, scan


def matching(server, name, where, **params):
    return scan(server, name, where=where, params=params, columns=[], row_column="n")["n"].to_pylist()


def test_random_conditions_agree_with_duckdb(server, name):
    seeded, tables = random.Random(14), []
    for rows in (1, 3, 40, 7, 1500, 2, 25):  # one more, and they would be merged into one batch
        tables.append(random_table(seeded, sum(map(len, tables)), rows))
        put(server, name, tables[-1], "append")
    whole = pa.concat_tables(tables)
    oracle = duckdb.connect(config={"threads": 1})
    oracle.execute(f"SET TimeZone = '{ZONE}'; SET error_on_division_by_zero = false")
    # Our integers do not overflow, and these seldom do.
    wide = ", ".join(f"{c}::HUGEINT AS {c}" for c, (t, _) in COLUMNS.items() if pa.types.is_integer(t))
    oracle.register("whole", whole)
    oracle.execute(f"CREATE TABLE t AS SELECT * REPLACE ({wide}) FROM whole")

    conditions, refused, partial = Conditions(seeded), 0, 0
    for _ in range(rounds := 600):
        where = conditions.condition(seeded.choice([0, 0, 1, 3]))
        got = matching(server, name, where)
        try:
            # As a value, so that DuckDB evaluates it as it is written.
            truths = oracle.execute(f"SELECT coalesce(({where}), false) AS x FROM t").fetchnumpy()["x"]
        except duckdb.OutOfRangeException, duckdb.ConversionException:
            refused += 1
            continue
        assert got == np.flatnonzero(truths).tolist(), where
        assert server.action("table.count", name=name, where=where) == {"rows": len(got)}, where
        partial += 0 < len(got) < len(whole)
    assert refused < rounds / 10 and partial > rounds / 2

    for where in ("i32 > 0", "id % 9 = 0", "id >= 30"):
        rows = whole.to_pylist()
        got = scan(server, name, where=where).drop_columns(["f32", "f64"]).to_pylist()
        assert got == [{c: rows[row][c] for c in got[0]} for row in matching(server, name, where)]


@pytest.mark.parametrize(
    "column, where, rows",
    [
        (pa.array(np.array([0.5, np.nan, 6e-8, -1], np.float16)), "c > 0 AND c <> 0.5", [1, 2]),
        (pa.array([-(10**70), 10**70, 5], pa.decimal256(76, 0)), "c * c > 25 AND c < 0", [0]),
        (pa.array([1, 2, 3], pa.timestamp("ns")), "c = '1970-01-01T00:00:00.000000002'", [1]),
        (pa.array([0, 1, 2], pa.timestamp("s")), "c > '1970-01-01 00:00:00.5' AND c < '9999-12-31'", [1, 2]),
        (pa.array([0, 3600], pa.timestamp("s", "+05:30")), "c = '1970-01-01 05:30'", [0]),
        (pa.array([0, 86_400_000], pa.date64()), "c - 1 = DATE '1970-01-01'", [1]),
        (pa.array([0, 60], pa.time32("s")), "c = '00:01'", [1]),
        (pa.array([b"\xff", b"\xff\x00", b""]), "c > :ff OR len(c) = 0", [1, 2]),
        (pa.array([b"\xff", b"a"], pa.binary(1)), "c IN (:ff, 'b')", [0]),
        (pa.array([bytes(16), bytes(range(16))], pa.uuid()), "c = '00010203-0405-0607-0809-0a0b0c0d0e0f'", [1]),
        (pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), "len(c) = 2", [0]),
        (pa.array([[1, 2], None, []], pa.list_view(pa.int8())), "len(c) < 2", [2]),
        (pa.array([{"a": 1}, {}, None], pa.map_(pa.string(), pa.int8())), "len(c) = 0 OR c IS NULL", [1, 2]),
        (pa.DictionaryArray.from_arrays([1, None, 0], pa.array([None, 2.5])), "c IS NULL OR c < 2", [1, 2]),
        (pa.DictionaryArray.from_arrays([1, 0], pa.array([{"x": 1}, {"x": 2}])), "c.x = 2", [0]),
        (pc.run_end_encode(pa.array(["a", "a", None, "b"])), "c LIKE 'a%' OR c IS NULL", [0, 1, 2]),
        (pa.nulls(2), "c IS NULL AND (c = 1) IS NULL", [0, 1]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_other_types(server, name, column, where, rows):
    put(server, name, pa.table({"c": column}))
    assert matching(server, name, where, ff={"base64": "/w=="}) == rows


def numbered(rows):
    ids = np.arange(rows)
    padding = pa.FixedSizeListArray.from_arrays(np.repeat(ids, 16), 16)
    return pa.table({"id": ids, "padding": padding, "label": pa.array(ids % 3).cast(pa.string()).dictionary_encode()})


def endpoints(node, name, **fields):
    info = node.client.get_flight_info(command("table.scan", name=name, **fields))
    return info, [node.client.do_get(endpoint.ticket).read_all() for endpoint in info.endpoints]


def test_options_and_splits(server, name):
    data = numbered(300_000)
    put(server, name, data.slice(0, 250_000))
    put(server, name, data.slice(250_000), "append")
    where = {"where": "id % 1000 < :most OR id BETWEEN 100000 AND 120000", "params": {"most": 3}}
    want = data.filter((np.arange(300_000) % 1000 < 3) | (abs(np.arange(300_000) - 110_000) <= 10_000))

    info, parts = endpoints(server, name, splits=5, row_column="n", **where)
    assert (len(parts), info.total_records, info.total_bytes) == (5, -1, -1)
    assert pa.concat_tables(parts).drop_columns("n") == want and pa.concat_tables(parts)["n"] == want["id"]
    for offset, limit in ((0, 0), (0, 7), (299, 20_500), (len(want) - 2, 9), (10**9, 1)):
        _, (part,) = endpoints(server, name, splits=5, offset=offset, limit=limit, **where)
        assert part == want.slice(min(offset, len(want)), limit)
    got = scan(server, name, start=249_001, stop=250_002, columns=["padding"], lengths=True, row_column="n", **where)
    assert got.to_pydict() == {"padding": [16] * 4, "n": [249_001, 249_002, 250_000, 250_001]}
    assert scan(server, name, columns=[], **where).num_rows == len(want)

    info, parts = endpoints(server, name, splits=3, start=10, offset=5, limit=200_000, row_column="n")
    assert (len(parts), info.total_records) == (3, 200_000)
    assert pa.concat_tables(parts)["n"] == data["id"].slice(15, 200_000)
    assert server.action("table.count", name=name) == {"rows": 300_000}
    assert server.action("table.count", name=name, version=1, where="id >= 249999") == {"rows": 1}


def test_edited_rows_are_filtered_as_they_read(server, name):
    put(server, name, numbered(5000))
    assert matching(server, name, "id IN (3, 4000)") == [3, 4000]
    server.action("table.delete", name=name, where="id BETWEEN 1 AND 2 OR id = 4000")
    server.action("table.alter", name=name, rename={"id": "key"}, drop=["padding"])
    assert matching(server, name, "key IN (3, 4000, 4001)") == [1, 3998]
    assert server.action("table.count", name=name, where="key < 4001") == {"rows": 3998}


def test_refusals(server, name):
    put(server, name, numbered(3))
    for fields, message in [
        ({"where": "id > 1 AND AND"}, 'position 12, at "AND": this was not expected'),
        ({"where": "idd > 1"}, 'no column "idd" among \\[id, padding, label\\]'),
        ({"where": "id > :n"}, 'params has no "n"'),
        ({"where": "id > :n", "params": {"n": {"a": 1}}}, '"params.n": an object must be'),
        ({"where": "id > 1", "params": [1]}, "needs an object"),
        ({"where": "(" * 5000 + "true" + ")" * 5000}, "more than 256 deep"),
        ({"where": "true" + " " * 70_000}, "the limit is 65536"),
        ({"limit": -1}, "must not be negative"),
        ({"row_column": "id"}, "so is one of the columns"),
    ]:
        with pytest.raises(pa.ArrowInvalid, match=message):
            endpoints(server, name, **fields)
    assert matching(server, name, "label = :v", v="0' OR '1' = '1") == []
    assert matching(server, name, "id IN :many", many=list(range(2, 200_000))) == [2]


def test_the_shell(server, cli, name):
    put(server, name, numbered(100))
    assert cli("count", name).stdout == b"100\n"
    where = "--where", "id > :least AND label = :label", "--param", "least=90", "--param", "label=1"
    assert json.loads(cli("count", name, *where, "--json").stdout) == {"name": name, "rows": 3}
    assert cli("get", name, "-c", "id", "--rows", ":95", *where).stdout == b'{"id":91}\n{"id":94}\n'
    assert cli("head", name, "-c", "id", "-n", 1, "--json", *where).stdout == b'{"id":91}\n'
    assert b"position 6" in cli("count", name, "--where", "id > > 1", code=1).stderr


def test_a_cluster_filters_where_the_rows_are_and_survives_a_node(start_cluster):
    nodes = start_cluster().nodes
    data = numbered(600_000)
    for first in range(0, len(data), 100_000):
        put(nodes[0], "t", data.slice(first, 100_000), "append")
    where = {"where": "label <> :label AND id >= 5.5", "params": {"label": "1"}}
    want = data.filter((pc.field("label") != "1") & (pc.field("id") > 5))
    for node in nodes:
        assert node.action("table.count", name="t", **where) == {"rows": len(want)}
        assert scan(node, "t", offset=100_000, limit=200_000, **where) == want.slice(100_000, 200_000)
    assert pa.concat_tables(endpoints(nodes[1], "t", row_column="n", **where)[1])["n"] == want["id"]

    with flightd.connect([node.address for node in nodes]) as db:
        reader = db.table("t").filter(where["where"], **where["params"]).scan(start=1, stop=len(want) - 1)
        first = reader.read_next_batch()
        for node in nodes:  # one of them was sending
            node.kill()
        for node in nodes:
            node.start()
        assert pa.Table.from_batches([first, *reader]) == want.slice(1, len(want) - 2)
