"""Sets with key columns, and roll-ups, through stock pyarrow, against DuckDB and DataSketches."""

import json
import subprocess
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from cluster_data import eventually
from devserver import Server, binary, command, ticket
from sketch_oracle import build_sketch, union_sketches
from test_sketches import contents, exchange, refused, rounded

LG_K = 10
NAMES = ["url", "country", "day"]
TYPES = {"url": "string", "country": "string", "day": "date32", "id": "binary", "n": "int64", "at": "timestamp"}
DAY = date(2024, 3, 1)


def create(server, name, *columns, **fields):
    return server.action(
        "hll.create", name=name, key_columns=[{"name": c, "type": TYPES[c]} for c in columns], **fields
    )


def read(server, op, name, **fields):
    return server.client.do_get(ticket(op, name=name, **fields)).read_all()


def visits(rows=60_000):
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "url": [f"/{'blog' if page % 3 else 'shop'}/{page}" for page in rng.zipf(1.3, rows) % 200],
            "country": rng.choice(["de", "fr", "日本"], rows),
            "day": pa.array(rng.integers(19783, 19803, rows, np.int32), pa.date32()),
            "item": rng.integers(0, 9000, rows),
        }
    )


LOG = visits()


def fill(server, name, order=NAMES):
    create(server, name, *order, lg_k=LG_K)
    for batch in LOG.to_batches(20_000):
        exchange(server, "hll.add", name, batch.to_pydict())


def check_rollup(server, name, by, where):
    """Each union has the registers that DataSketches gives for the items of DuckDB's group."""
    columns = "".join(f"{column}, " for column in by)
    groups = duckdb.sql(f"select {columns} list(item) from LOG where {where or 'true'} group by all").fetchall()
    want = {tuple(key): contents(build_sketch(items or [], LG_K).compact) for *key, items in groups}
    result = read(server, "hll.rollup", name, by=by, where=where, sketches=True)
    assert result.column_names == [*by, "estimate", "sketch"]
    rows = result.to_pylist()
    assert len(rows) == len(want)
    assert {tuple(row[column] for column in by): contents(row["sketch"]) for row in rows} == want

    ordered = result.sort_by([("estimate", "descending")])["estimate"].to_pylist()
    assert read(server, "hll.rollup", name, by=by, where=where, top=7)["estimate"].to_pylist() == ordered[:7]


QUERIES = [
    (["url"], "day BETWEEN '2024-03-05' AND '2024-03-11'"),
    (["day", "country"], "url LIKE '/shop/%'"),
    (["country", "url"], "url IN ('/blog/1', '/shop/3', '/none') OR day = '2024-03-02'"),
    (NAMES, "country <> 'de' AND len(url) > 8"),
    ([], ""),
    ([], "url = 'none'"),
    (["day"], "false"),
]


@pytest.mark.parametrize("order", [NAMES, ["day", "url", "country"]])
def test_rollups_equal_datasketches(server, name, order):
    fill(server, name, order)
    for by, where in QUERIES:
        check_rollup(server, name, by, where)

    scanned = read(server, "hll.scan", name, where="url = '/blog/1'", sketches=True)
    union = union_sketches(scanned["sketch"].to_pylist(), LG_K)
    (endpoint,) = server.client.get_flight_info(
        command("hll.rollup", name=name, by=["url"], top=1, sketches=True)
    ).endpoints
    (top,) = server.client.do_get(endpoint.ticket).read_all().to_pylist()
    assert top["url"] == "/blog/1"
    assert contents(top["sketch"]) == contents(union.compact)


def test_int64_sets_roll_up_and_prune_by_key(server, name):
    server.action("hll.create", name=name, bounds=[-10, 0, 10])
    exchange(server, "hll.add", name, {"key": [-3, 1, 2, 5], "item": [[1], [1, 2, 3], [3, 4], [9, 8]]})
    top = read(server, "hll.rollup", name, by=["key"], top=2).to_pydict()
    assert (top["key"], rounded(top["estimate"])) == ([1, 2], [3, 2])
    assert rounded(read(server, "hll.rollup", name, by=[], where="key < :n", params={"n": 5})[0].to_pylist()) == [4]
    assert server.action("hll.prune", name=name, where="key % 2 = 0 OR key < 0") == {"keys": 2}
    assert read(server, "hll.scan", name, start=2, where="key <> 7")["key"].to_pylist() == [5]


def test_keys_come_back_whole_and_in_order(server, name):
    assert create(server, name, "url", "id", "n", "at")["key_columns"][1] == {"name": "id", "type": "binary"}
    moments = [datetime(1, 1, 1, tzinfo=UTC), datetime(2024, 3, 1, 0, 0, 0, 1, UTC)]
    keys = [
        (url, id_, n, at)
        for url in ["", "a", "a\0", "a\1", "ab", "é" * 8000]
        for id_ in [b"", b"\0", b"b", b"\xff"]
        for n in [-(2**63), -1, 2**63 - 1]
        for at in moments
    ]
    columns = dict(zip(["url", "id", "n", "at"], map(list, zip(*keys, strict=True)), strict=True))
    exchange(server, "hll.add", name, {**columns, "item": [list(range(i + 1)) for i in range(len(keys))]})
    info = server.client.get_flight_info(command("hll.scan", name=name, splits=3))
    scanned = pa.concat_tables(server.client.do_get(e.ticket).read_all() for e in info.endpoints)
    assert (len(info.endpoints), scanned.schema) == (3, info.schema)
    assert scanned.schema.types == [pa.string(), pa.binary(), pa.int64(), pa.timestamp("us", "UTC"), pa.float64()]
    assert scanned.drop_columns("estimate").to_pydict() == columns
    backwards = exchange(server, "hll.get", name, {column: values[::-1] for column, values in columns.items()})
    assert rounded(backwards.pop("estimate")) == list(range(len(keys), 0, -1))
    assert backwards == {column: values[::-1] for column, values in columns.items()}


def test_every_form_of_a_value_is_one_key(server, name):
    create(server, name, "url", "n", "day", "at")
    day, second = 19783, 1_709_251_200
    forms = [
        (pa.string(), pa.int8(), (day, pa.date32()), (second, pa.timestamp("s"))),
        (
            pa.large_string(),
            pa.uint64(),
            (day * 86_400_000, pa.date64()),
            (second * 10**3, pa.timestamp("ms", "+09:00")),
        ),
        (pa.string_view(), pa.int32(), (second, pa.timestamp("s")), (second * 10**9, pa.timestamp("ns", "UTC"))),
        (pa.dictionary(pa.int8(), pa.string()), pa.int64(), (day, pa.date32()), (second * 10**6, pa.timestamp("us"))),
    ]
    for item, (text, integer, *times) in enumerate(forms):
        key = {"url": pa.array(["/"], text), "n": pa.array([7], integer)}
        key |= {column: pa.array([value], kind) for column, (value, kind) in zip(["day", "at"], times, strict=True)}
        exchange(server, "hll.add", name, {"item": [item], **key})
        found = exchange(server, "hll.get", name, key)
        assert rounded(found.pop("estimate")) == [item + 1]
        assert found == {"url": ["/"], "n": [7], "day": [DAY], "at": [datetime(2024, 3, 1, tzinfo=UTC)]}


def test_merge_union_and_delete(server, name):
    create(server, name, "url", "day")
    sketches = [build_sketch(range(10)).compact, None, build_sketch(range(5, 30)).compact]
    exchange(server, "hll.merge", name, {"url": ["a", "b", "c"], "day": [DAY] * 3, "sketch": sketches})
    exchange(server, "hll.add", name, {"url": ["b", "c", "d"], "day": [DAY] * 3, "item": ["", "x", None]})
    a, b, c = ({"day": DAY, "url": url} for url in "abc")
    lists = pa.array([[b], [a, c, b], None, [], [b]])[1:]
    assert rounded(exchange(server, "hll.union", name, {"keys": lists})["estimate"]) == [31, None, 0, 0]
    exchange(server, "hll.delete", name, {"url": ["a"], "day": [DAY]})
    assert read(server, "hll.scan", name)["url"].to_pylist() == ["c"]


@pytest.mark.parametrize(
    ("op", "columns", "pattern"),
    [
        ("hll.add", {"url": ["a", None], "day": [DAY] * 2}, '"url", row 1 is null'),
        ("hll.add", {"url": ["a", "b"], "day": [DAY, None]}, '"day", row 1 is null'),
        ("hll.add", {"url": ["a", "b" * 16385], "day": [DAY] * 2}, "row 1.*16384 bytes"),
        ("hll.add", {"url": ["a", "b"], "day": [datetime(2024, 3, 1), datetime(2024, 3, 1, 9)]}, "row 1.*whole day"),
        ("hll.add", {"url": ["a", "b"], "day": [datetime(2024, 3, 1, tzinfo=UTC)] * 2}, '"day" has the type'),
        ("hll.add", {"url": [1, 2], "day": [DAY] * 2}, '"url" has the type'),
        ("hll.get", {"url": ["a", "b"]}, "day"),
        ("hll.union", {"keys": [["a"], ["b"]]}, "structs"),
        ("hll.union", {"keys": [[], [{"url": "a", "day": DAY}, {"url": None, "day": DAY}]]}, "row 1"),
    ],
)
def test_a_bad_key_fails_its_batch_whole(server, name, op, columns, pattern):
    create(server, name, "url", "day")
    with refused(f"{name}.*{pattern}"):
        exchange(server, op, name, {**columns, "item": [1, 2]})
    assert server.action("describe", name=name)["keys"] == 0


def test_bad_requests(server, name):
    url = {"name": "url", "type": "string"}
    for fields, pattern in [
        ({"key_columns": []}, "1 to 16"),
        ({"key_columns": [url, url]}, "twice"),
        ({"key_columns": [url | {"name": "item"}]}, "item"),
        ({"key_columns": [url | {"type": "float64"}]}, "float64.*date32"),
        ({"key_columns": [url], "bounds": [0, 1]}, "bounds"),
    ]:
        with refused(pattern):
            server.action("hll.create", name=name, **fields)
    create(server, name, "url", "day")
    for op, fields, pattern in [
        ("hll.rollup", {}, "by is required"),
        ("hll.rollup", {"by": ["page"]}, "page.*url.*day"),
        ("hll.rollup", {"by": ["url", "url"]}, "twice"),
        ("hll.rollup", {"by": [], "top": 0}, "top"),
        ("hll.rollup", {"by": [], "where": "estimate > 1"}, "estimate"),
        ("hll.scan", {"start": 1}, "where"),
    ]:
        with refused(pattern):
            read(server, op, name, **fields)
    for fields in [{}, {"where": "day < :never"}]:
        with refused("where"):
            server.action("hll.prune", name=name, **fields)


def test_a_lookup_ends_when_the_key_changes(server, name):
    create(server, name, "url")
    writer, reader = server.client.do_exchange(command("hll.get", name=name))
    batch = pa.record_batch({"url": ["a"], "n": [1]})
    writer.begin(batch.schema)
    writer.write_batch(batch)
    reader.read_chunk()
    create(server, name, "n", overwrite=True)
    writer.write_batch(batch)
    with refused("other key columns"):
        reader.read_chunk()


def segment_bytes(server):
    return sum(file.stat().st_size for file in server.data.rglob("*.seg") if file.exists())


def test_prune_gives_space_back(start_server):
    server = start_server()
    fill(server, "s")
    keys = len(duckdb.sql("select distinct url, country, day from LOG where day < '2024-03-02'").fetchall())
    assert server.action("hll.prune", name="s", where="day < :d", params={"d": "2024-03-02"}) == {"keys": keys}
    assert server.action("hll.prune", name="s", where="day < '2024-03-02'") == {"keys": 0}
    before = server.action("describe", name="s")["bytes"]
    server.action("hll.prune", name="s", where="day < '2024-03-06'")
    assert server.action("describe", name="s")["bytes"] < 0.85 * before
    eventually(lambda: segment_bytes(server) < 0.85 * before)
    server.kill()
    server.start()
    assert min(read(server, "hll.rollup", "s", by=["day"])["day"].to_pylist()) == date(2024, 3, 6)
    check_rollup(server, "s", ["url"], "day >= '2024-03-06'")


def test_groups_beyond_memory_spill(start_server):
    server = start_server("--memory-limit", "16MiB")
    create(server, "s", "country", "n")
    n = np.arange(300_000)
    for item, country in enumerate(["de", "fr"]):
        exchange(server, "hll.add", "s", {"country": [country] * len(n), "n": n, "item": n % 2 * item})
    result = read(server, "hll.rollup", "s", by=["n"]).sort_by("n")
    np.testing.assert_array_equal(result["n"], n)
    np.testing.assert_allclose(result["estimate"], 1 + n % 2, atol=0.01)


def test_backup_and_import_carry_keys_to_a_cluster(start_server, start_cluster, tmp_path):
    def cli(server, *words):
        return subprocess.check_output([binary(), *words, "--server", server.address], text=True)

    single = start_server()
    fill(single, "s")
    cli(single, "backup", tmp_path / "copy")
    restored = start_server(data=tmp_path / "copy")
    cluster = start_cluster()
    first, second, third = cluster.nodes
    assert json.loads(cli(first, "cluster", "import", restored.address, "--json")) == {"imported": ["s"]}

    def answers(server: Server):
        asked = LOG.slice(0, 3000).drop_columns("item")
        lists = [asked.slice(row, 5).to_pylist() for row in range(100)]
        return [
            exchange(server, "hll.get", "s", asked.to_pydict(), sketches=True),
            exchange(server, "hll.get", "s", asked.to_pydict()),
            exchange(server, "hll.union", "s", {"keys": lists}),
            read(server, "hll.scan", "s", where="country = 'fr'").sort_by([(c, "ascending") for c in NAMES]),
            read(server, "hll.rollup", "s", by=["url"], top=150),
        ]

    assert answers(second) == answers(single)
    for by, where in QUERIES:
        check_rollup(third, "s", by, where)
    more = {"url": ["/new", "/blog/1"], "country": ["de"] * 2, "day": [date(2024, 3, 9)] * 2}
    for server in (single, first):
        exchange(server, "hll.add", "s", {**more, "item": [-1, -2]})
        exchange(server, "hll.add", "s", {**more, "item": [[-3, -4], []]})
    pruned = [server.action("hll.prune", name="s", where="day < '2024-03-04'") for server in (single, second)]
    assert pruned[0] == pruned[1] != {"keys": 0}
    cli(first, "cluster", "drain", third.uri)
    assert answers(first) == answers(single)
