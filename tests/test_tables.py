"""Writes, versions, scans and takes, with a stock pyarrow client."""

import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from devserver import command, ticket
from table_client import assert_same, put, scan, take


def sample(rows, first=0, longest=9):
    rng = np.random.default_rng(first)
    offsets = np.append(0, rng.integers(0, longest + 1, rows).cumsum()).astype(np.int32)
    values = pa.ListArray.from_arrays(offsets, rng.random(offsets[-1], np.float32))
    return pa.table({"id": np.arange(first, first + rows), "values": values})


def refused(code, *words):
    return pytest.raises(pa.ArrowException, match="(?s)" + ".*".join(map(re.escape, (code, *words))))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_modes_and_versions(server, name):
    a, b, c = sample(10), sample(5, 10), sample(3).select(["values"])
    first = put(server, name, a)
    with refused("ALREADY_EXISTS", name):
        put(server, name, a)
    second = put(server, name, b, "append")
    assert (first["rows"], second["rows"]) == (10, 5)
    assert_same(scan(server, name), pa.concat_tables([a, b]))
    assert put(server, name, c, "overwrite")["version"] > second["version"] > first["version"]
    assert_same(scan(server, name), c)
    assert_same(scan(server, name, version=first["version"]), a)
    assert_same(take(server, name, [14], version=second["version"]), b[4:])
    server.action("rename", name=name, to=name + "2")
    assert_same(scan(server, name + "2"), c)
    server.action("drop", name=name + "2")
    for gone in name, name + "2":
        with refused("NOT_FOUND", gone):
            scan(server, gone)


def test_a_path_appends_and_scans(server, name):
    table, path = sample(7), flight.FlightDescriptor.for_path(name)
    for _ in range(2):
        with server.client.do_put(path, table.schema)[0] as writer:
            writer.write_table(table)
    info = server.client.get_flight_info(path)
    assert (info.total_records, info.schema) == (14, table.schema)
    assert_same(server.client.do_get(info.endpoints[0].ticket).read_all(), pa.concat_tables([table, table]))


def test_tokens_and_if_version(server, name):
    version = put(server, name, sample(2))["version"]
    result = put(server, name, sample(3), "append", token="once", if_version=version)
    assert put(server, name, sample(3), "append", token="once", if_version=version) == result
    with refused("ABORTED", name, str(version)):
        put(server, name, sample(4), "append", if_version=version)
    assert len(scan(server, name)) == 5


def test_explicit_commit(server, name):
    old, new = sample(4), sample(100_000, 4)
    put(server, name, old)
    request = command("table.put", name=name, mode="overwrite", commit="explicit")
    with refused("INVALID_ARGUMENT", "commit"), server.client.do_put(request, new.schema)[0] as writer:
        writer.write_table(new[:50_000])
        raise OSError("the loader failed")  # Closing still ends the stream cleanly.
    assert_same(scan(server, name), old)
    with server.client.do_put(request, new.schema)[0] as writer:
        writer.write_table(new)
        writer.write_metadata(b"commit")
    assert_same(scan(server, name), new)


def test_stages_show_only_when_committed(server, name):
    parts = [sample(5), sample(0), sample(6, 5), sample(1)]
    stages = [put(server, name, part, "append", commit="stage")["stage"] for part in parts]
    with refused("NOT_FOUND"):
        scan(server, name)
    server.action("abort", stages=stages[3:])
    with refused("NOT_FOUND"):
        server.action("table.commit", name=name, mode="create", stages=stages)
    assert server.action("table.commit", name=name, mode="create", stages=stages[2::-1])["rows"] == 11
    assert_same(scan(server, name), pa.concat_tables(parts[2::-1]))


def test_appends_may_differ_in_metadata_and_child_names(server, name):
    table = sample(4).replace_schema_metadata({"from": "first"})
    other = pa.schema({"id": pa.int64(), "values": pa.list_(pa.field("element", pa.float32()))}, {"from": "second"})
    put(server, name, table)
    put(server, name, table.cast(other), "append")
    assert_same(scan(server, name), pa.concat_tables([table, table]))


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"id": [1]}, ["[id]", "[id, values]"]),
        ({"id": ["1"], "values": [[1.0]]}, ['"id"', "string", "int64"]),
        ({"values": [[0.1]], "id": [1]}, ['"values"', "0.1", "float32"]),
    ],
)
def test_a_wrong_schema_names_the_difference(server, name, other, words):
    put(server, name, sample(3))
    with refused("INVALID_ARGUMENT", name, *words):
        put(server, name, pa.table(other), "append")
    assert_same(scan(server, name), sample(3))


def test_invalid_data_commits_nothing(server, name):
    text = pa.table({"x": ["fine"]})
    put(server, name, text)
    broken = pa.record_batch({"x": pa.array([b"ok", b"\xff"]).view(pa.string())})
    with refused("INVALID_ARGUMENT", name, '"x"', "UTF-8"):
        put(server, name, [*text.to_batches(), broken], "append")
    assert_same(scan(server, name), text)


def test_columns_ranges_and_splits(server, name):
    # The first rows are much longer than the rest.
    table = pa.concat_tables([sample(2000, longest=2000), sample(100_000, 2000)])
    put(server, name, table)
    assert_same(scan(server, name, columns=["values", "id"], start=1999, stop=10**18), table[1999:].select([1, 0]))
    assert_same(scan(server, name, start=9, stop=2), table[:0])
    assert len(scan(server, name, columns=[])) == len(table)
    for fields, words in ({"columns": ["nope"]}, ["nope", "id, values"]), ({"columns": ["id", "id"]}, ["twice"]):
        with refused("INVALID_ARGUMENT", name, *words):
            scan(server, name, **fields)

    info = server.client.get_flight_info(command("table.scan", name=name, start=5, splits=4))
    put(server, name, sample(1), "overwrite")
    parts = [server.client.do_get(endpoint.ticket).read_all() for endpoint in info.endpoints]
    assert_same(pa.concat_tables(parts), table[5:])
    assert len(parts) == 4
    assert max(part.nbytes for part in parts) < 1.5 * min(part.nbytes for part in parts)
    ranges = [json.loads(endpoint.app_metadata) for endpoint in info.endpoints]
    assert [r["stop"] - r["start"] for r in ranges] == [len(part) for part in parts]


def test_take_answers_each_batch_before_the_next(server, name):
    table = sample(60_000, longest=200)
    put(server, name, table[:25_000])
    put(server, name, table[25_000:], "append")
    writer, reader = server.client.do_exchange(command("table.take", name=name))
    with writer:
        assert reader.schema == table.schema  # Only the descriptor has been sent.
        writer.begin(pa.schema({"ignored": pa.bool_(), "row": pa.uint16()}))
        for count in 1, 0, 10_000, 3:
            rows = np.random.default_rng(count).integers(0, len(table), count, np.uint16)
            writer.write_metadata(b"between batches")
            writer.write_batch(pa.record_batch({"ignored": rows > 5, "row": rows}))
            batches = []
            while sum(map(len, batches)) < count:
                batches.append(reader.read_chunk().data)
            assert_same(pa.Table.from_batches(batches, table.schema), table.take(rows))


@pytest.mark.parametrize(
    ("rows", "words"),
    [([0, 3], ["row 3", "[0, 3)"]), ([-1], ["-1"]), ([1, None], ["null"]), (pa.array([1.0]), ["float64", "integer"])],
)
def test_take_refuses_bad_rows(server, name, rows, words):
    put(server, name, sample(3))
    with refused("INVALID_ARGUMENT", name, *words):
        take(server, name, rows)


@pytest.mark.parametrize("change", ["overwrite", "drop"])
def test_a_reader_keeps_its_snapshot(server, name, change):
    table = sample(60_000, longest=400)
    put(server, name, table)
    reader = server.client.do_get(ticket("table.scan", name=name))
    first = reader.read_chunk().data
    put(server, name, sample(1), "overwrite") if change == "overwrite" else server.action("drop", name=name)
    assert_same(pa.Table.from_batches([first, *reader.read_all().to_batches()]), table)


def test_concurrent_small_appends_are_compacted(server, name):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: put(server, name, sample(3, 3 * i), "append"), range(200)))
    order = sorted(range(200), key=lambda i: results[i]["version"])
    table = pa.concat_tables(sample(3, 3 * i) for i in order)
    eventually(lambda: server.action("describe", name=name)["segments"] < 20)
    assert_same(scan(server, name), table)
    assert_same(scan(server, name, version=results[order[9]]["version"]), table[:30])


def test_tiny_batches_are_joined_and_their_messages_freed(start_server):
    server = start_server()
    # pyarrow sends each of these slices with all 2 MB of the views' data.
    table = pa.table({"x": pa.array([f"{i:0100}" for i in range(20_000)], pa.string_view())})[:200]
    writer, _ = server.client.do_put(flight.FlightDescriptor.for_path("t"), table.schema)
    with writer:
        writer.write_table(table, max_chunksize=1)
        assert server.anonymous_bytes() < 150e6
    stored = scan(server, "t")
    assert_same(stored, table)
    assert stored["x"].num_chunks == 1
    assert server.action("describe", name="t")["bytes"] < 30_000


def test_a_restart_keeps_all_but_volatile_tables(start_server):
    server, table = start_server(), sample(1000)
    put(server, "kept", table)
    put(server, "scratch", table, memory="volatile")
    assert_same(scan(server, "scratch"), table)
    assert server.action("table.map", name="scratch")["reason"]
    server.restart()
    assert_same(scan(server, "kept"), table)
    with refused("NOT_FOUND"):
        scan(server, "scratch")


def test_mapped_parts_are_plain_arrow_streams(server, name):
    table = sample(80_000)
    put(server, name, table[:50_000])
    put(server, name, table[50_000:], "append")
    parts = server.action("table.map", name=name, start=30_001, stop=70_000)["parts"]
    read = [pa.ipc.open_stream(pa.memory_map(p["path"])).read_all().slice(p["row"], p["rows"]) for p in parts]
    assert_same(pa.concat_tables(read), table[30_001:70_000])


DOOMED_CLIENT = """
import json, sys, pyarrow.flight as flight
client = flight.connect(sys.argv[1])
reader = client.do_get(flight.Ticket(json.dumps({"op": "table.scan", "name": "t"})))
writer, _ = client.do_put(flight.FlightDescriptor.for_path("upload"), reader.schema)
for _ in range(20):
    writer.write_batch(reader.read_chunk().data)
print("midway", flush=True)
sys.stdin.read()
"""


def test_a_killed_client_leaves_nothing_behind(start_server):
    server = start_server("--metrics", "127.0.0.1:0", "--retention", "1s")

    def metric(name):
        address = re.findall(r"metrics=(\S+)", server.log())[-1]
        with urllib.request.urlopen(f"http://{address}/metrics") as reply:
            return float(re.findall(rf"^{name} (\S+)", reply.read().decode(), re.MULTILINE)[0])

    mappings = metric("flightd_mappings")
    put(server, "t", sample(100_000, longest=400))
    goroutines = metric("go_goroutines")
    script = [sys.executable, "-c", DOOMED_CLIENT, server.uri]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"midway\n"
        assert metric("go_goroutines") > goroutines
        client.kill()
    eventually(lambda: metric("go_goroutines") <= goroutines)
    assert [dataset["name"] for dataset in server.action("list")["datasets"]] == ["t"]
    server.action("drop", name="t")
    eventually(lambda: metric("flightd_mappings") <= mappings and not list(server.data.rglob("*.seg")))
