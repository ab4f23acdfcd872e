"""hll.anf, through a stock pyarrow client."""

import base64
import json
import struct
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from devserver import command, ticket
from sketch_oracle import build_sketch, union_sketches

INT64 = np.iinfo(np.int64)
MEASURES = ["reachable", "distance_sum", "closeness", "harmonic", "lin"]


def put(server, name, table):
    writer, _ = server.client.do_put(command("table.put", name=name, mode="overwrite"), table.schema)
    with writer:
        writer.write_table(table)
        writer.write_metadata(b"commit")


def edge_table(edges):
    edges = np.array(edges, np.int64).reshape(-1, 2)
    return pa.table({"src": edges[:, 0], "dst": edges[:, 1]})


def begin(server, name, /, **fields):
    request = {"name": name, "edges": f"{name}.edges", "out": f"{name}.out", **fields}
    return server.client.do_exchange(command("hll.anf", **request))


def run(server, name, /, **fields):
    writer, reader = begin(server, name, **fields)
    with writer:
        return reader.read_all().to_pydict()


def scan(server, name):
    return server.client.do_get(ticket("table.scan", name=name)).read_all()


def anf(server, name, edges, **fields):
    """Uploads edges and runs; returns the rounds and the measures."""
    put(server, f"{name}.edges", edge_table(edges))
    return run(server, name, **fields), scan(server, f"{name}.out").to_pydict()


def exchange(server, op, table, **fields):
    writer, reader = server.client.do_exchange(command(op, **fields))
    with writer:
        writer.begin(table.schema)
        writer.write_table(table)
        writer.done_writing()
        return reader.read_all()


def names(server, prefix):
    return {d["name"] for d in server.action("list")["datasets"] if d["name"].startswith(prefix)}


def random_edges(nodes, arcs):
    return np.random.default_rng(1).integers(0, nodes, (arcs, 2))


def test_two_components(server, name):
    rounds, nodes = anf(server, name, [(1, 2), (1, 3), (4, 5)], direction="both", lg_k=12)
    assert rounds == {"round": [0, 1, 2, 3], "pairs": pytest.approx([5, 11, 13, 13], 0.001), "changed": [5, 5, 2, 0]}
    assert nodes == {
        "key": [1, 2, 3, 4, 5],
        "reachable": pytest.approx([3, 3, 3, 2, 2], 0.001),
        "distance_sum": pytest.approx([2, 3, 3, 1, 1], 0.001),
        "closeness": pytest.approx([1, 2 / 3, 2 / 3, 1, 1], 0.001),
        "harmonic": pytest.approx([2, 1.5, 1.5, 1, 1], 0.001),
        "lin": pytest.approx([4.5, 3, 3, 4, 4], 0.001),
    }
    assert max(nodes["closeness"]) <= 1
    assert scan(server, f"{name}.out").schema.types == [pa.int64()] + [pa.float64()] * 5

    described = server.action("describe", name=name)
    assert (described["kind"], described["keys"], described["lg_k"]) == ("sketches", 5, 12)
    assert described["graph"] == {
        "nodes": 5,
        "arcs": 6,
        "direction": "both",
        "seed": 0,
        "rounds": 3,
        "converged": True,
        "neighbourhood": rounds["pairs"],
        "mean_distance": pytest.approx(10 / 8, 0.001),
        "effective_diameter": pytest.approx(1.35, 0.01),
    }


@pytest.mark.parametrize("greatest_is_source", [True, False])
@pytest.mark.parametrize(("direction", "reachable"), [(None, [1, 2, 3]), ("out", [3, 2, 1]), ("both", [3, 3, 3])])
def test_extreme_ids_with_duplicates_and_loops(server, name, greatest_is_source, direction, reachable):
    path = [INT64.min, 0, INT64.max][:: -1 if greatest_is_source else 1]
    edges = [path[:2], path[1:], path[:2], (0, 0)]
    _, nodes = anf(server, name, edges, lg_k=12, **({"direction": direction} if direction else {}))
    assert nodes["key"] == sorted(path)
    assert [nodes["reachable"][nodes["key"].index(key)] for key in path] == pytest.approx(reachable, 0.001)


def test_lookups_survive_a_kill(start_server):
    server = start_server()
    _, nodes = anf(server, "g", [(1, 2), (2, 3)], lg_k=12)
    assert [nodes[measure][0] for measure in MEASURES] == [1, 0, 0, 0, 1]
    server.restart()
    got = exchange(server, "hll.get", pa.table({"key": [3, 9, 1, 2]}), name="g", n=6).to_pydict()
    assert got["estimate"] == [nodes["reachable"][2], None, pytest.approx(1, 0.001), nodes["reachable"][1]]
    assert got["n_over_distance"] == [6 / nodes["distance_sum"][2], None, 0, 6 / nodes["distance_sum"][1]]
    assert scan(server, "g.out").to_pydict() == nodes


def test_an_estimate_that_stands_still_grows_again(server, name):
    path = [(i + 1, i) for i in range(40)]
    put(server, f"{name}.edges", edge_table(path))
    head = []
    for limit in range(1, 41):
        rounds = run(server, name, lg_k=4, max_rounds=limit, overwrite=True)
        assert rounds["round"][-1] <= limit
        assert server.action("describe", name=name)["graph"]["converged"] == (rounds["changed"][-1] == 0)
        head.append(scan(server, f"{name}.out")["reachable"][0].as_py())
    growth = np.diff(head)
    assert growth.min() == 0
    assert growth[growth.argmin() :].max() > 0
    assert head[-1] == pytest.approx(41, 0.6)


def test_no_edges(server, name):
    rounds, nodes = anf(server, name, [])
    assert rounds == {"round": [0], "pairs": [0], "changed": [0]}
    assert nodes == {column: [] for column in ["key", *MEASURES]}
    assert server.action("describe", name=name)["graph"]["nodes"] == 0


def test_a_seed_gives_one_answer_on_any_number_of_cores(start_server):
    edges = random_edges(3000, 9000)
    one, many = (start_server(env={"GOMAXPROCS": cores}) for cores in ("1", "5"))
    answer = anf(one, "g", edges, seed=7)
    assert anf(many, "g", edges[::-1], seed=7) == answer
    assert anf(many, "h", edges, seed=8)[0]["pairs"][-1] != answer[0]["pairs"][-1]


def registers(serialized, lg_k=8):
    """The registers of a DataSketches sketch, whatever its form."""
    image = union_sketches([serialized], lg_k).compact
    mode = image[7] & 3
    if mode == 2:
        return list(image[40:])
    values = [0] * 2**lg_k
    for (coupon,) in struct.iter_unpack("<I", image[8 if mode == 0 else 12 :]):
        values[coupon % 2**lg_k] = max(values[coupon % 2**lg_k], coupon >> 26)
    return values


@pytest.mark.parametrize("seed", [0, 3, -1])
def test_add_get_and_merge_reach_the_same_registers(server, name, seed):
    edges = random_edges(300, 700) - 150
    rounds, nodes = anf(server, name, edges, seed=seed)
    keys, by_hand = np.array(nodes["key"]), f"{name}.manual"

    def sketches(of, keys):
        return exchange(server, "hll.get", pa.table({"key": keys}), name=of, sketches=True)["sketch"]

    mask = np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64).astype(np.int64)
    server.action("hll.create", name=by_hand, lg_k=8)
    exchange(server, "hll.add", pa.table({"key": keys, "item": keys ^ mask}), name=by_hand)
    for _ in rounds["round"]:
        pushed = pa.table({"key": edges[:, 1], "sketch": sketches(by_hand, edges[:, 0])})
        exchange(server, "hll.merge", pushed, name=by_hand)
    ours, theirs = ([registers(s) for s in sketches(of, keys).to_pylist()] for of in (name, by_hand))
    assert ours == theirs


def search(edges, start):
    """Exact reachable, distance sum and harmonic centrality, along the edges."""
    distance = np.full(edges.max() + 1, -1)
    distance[start] = t = 0
    while len(found := edges[(distance[edges[:, 0]] == t) & (distance[edges[:, 1]] < 0), 1]):
        distance[found] = t = t + 1
    others = distance[distance > 0]
    return [1 + len(others), others.sum(), (1 / others).sum()]


@pytest.mark.parametrize(
    ("file", "direction"),
    [
        ("CA-GrQc.txt", "both"),
        ("facebook_combined.txt", "both"),
        *(("Wiki-Vote.txt", d) for d in ("both", "in", "out")),
    ],
)
def test_real_graphs(server, name, real_data, file, direction):
    facts = json.loads((real_data / "graphs" / "exact.json").read_text())[file]
    exact = facts["undirected" if direction == "both" else "directed"]
    edges = np.loadtxt(real_data / "graphs" / file, np.int64)
    rounds, nodes = anf(server, name, edges, direction=direction, lg_k=12)

    length = max(len(rounds["pairs"]), len(exact["pairs"]))
    ours, theirs = (np.pad(p, (0, length - len(p)), "edge") for p in (rounds["pairs"], exact["pairs"]))
    assert ours == pytest.approx(theirs, 0.05)
    graph = server.action("describe", name=name)["graph"]
    assert graph["nodes"] == facts["nodes"] == len(nodes["key"])
    assert graph["effective_diameter"] == pytest.approx(exact["effective_diameter"], abs=0.2)

    arcs = {"out": edges, "in": edges[:, ::-1], "both": np.vstack([edges, edges[:, ::-1]])}[direction]
    for row in range(0, facts["nodes"], 251):
        got = [nodes[measure][row] for measure in ("reachable", "distance_sum", "harmonic")]
        assert got == pytest.approx(search(arcs, nodes["key"][row]), 0.05)


def test_columns_of_other_names_and_types(server, name):
    table = pa.table(
        {
            "note": ["a", None],
            "to": pa.array([2, 3], pa.uint8()),
            "from": pa.array([1, 2], pa.int32()).dictionary_encode(),
        }
    )
    put(server, f"{name}.edges", table)
    run(server, name, source="from", target="to", lg_k=12)
    assert scan(server, f"{name}.out")["reachable"].to_pylist() == pytest.approx([1, 2, 3], 0.001)
    assert run(server, name, source="to", target="to", overwrite=True)["changed"] == [2, 0]


@pytest.mark.parametrize(
    ("columns", "fields", "message"),
    [
        ({}, {"direction": "up"}, 'INVALID_ARGUMENT.*"up".*both'),
        ({}, {"lg_k": 0}, "INVALID_ARGUMENT.*lg_k.*4.*21"),
        ({}, {"lg_k": 22}, "INVALID_ARGUMENT.*lg_k.*22"),
        ({}, {"max_rounds": 0}, "INVALID_ARGUMENT.*max_rounds"),
        ({}, {"rounds": 3}, "INVALID_ARGUMENT.*rounds"),
        ({}, {"out": ""}, "INVALID_ARGUMENT.*out"),
        ({}, {"name": "same", "out": "same"}, "INVALID_ARGUMENT.*differ"),
        ({}, {"edges": "absent"}, "NOT_FOUND.*absent"),
        ({}, {"source": "from"}, "INVALID_ARGUMENT.*from.*src"),
        ({"src": ["a"]}, {}, "INVALID_ARGUMENT.*src.*integer"),
        ({"src": pa.array([], pa.float64()), "dst": pa.array([], pa.int64())}, {}, "INVALID_ARGUMENT.*src.*integer"),
        ({"dst": pa.array([2**63], pa.uint64())}, {}, "INVALID_ARGUMENT.*dst.*9223372036854775808"),
        ({"src": range(200_001), "dst": [1] * 200_000 + [None]}, {}, "INVALID_ARGUMENT.*row 200000"),
    ],
)
def test_bad_requests_create_nothing(server, name, columns, fields, message):
    put(server, f"{name}.edges", pa.table({"src": [1], "dst": [2], **columns}))
    with pytest.raises((pa.ArrowException, flight.FlightError), match=message):
        run(server, name, **fields)
    assert names(server, name) == {f"{name}.edges"}


def test_the_edges_are_never_overwritten(server, name):
    with pytest.raises(pa.ArrowInvalid, match="differ"):
        anf(server, name, [(1, 2)], out=f"{name}.edges", overwrite=True)


def long_run(server, name, **fields):
    """Starts a run with 100,000 rounds to go, and waits for its third."""
    put(server, f"{name}.edges", edge_table([(i, i + 1) for i in range(100_000)]))
    writer, reader = begin(server, name, **fields)
    assert [reader.read_chunk().data["round"][0].as_py() for _ in range(3)] == [0, 1, 2]
    return writer, reader


def test_a_taken_name_is_refused_before_any_round(server, name):
    put(server, f"{name}.out", pa.table({"mine": [1]}))
    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        long_run(server, name)


def test_a_name_taken_meanwhile_commits_neither_result(server, name):
    _, reader = long_run(server, name, max_rounds=400)
    put(server, f"{name}.out", pa.table({"mine": [1]}))
    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        reader.read_all()
    assert names(server, name) == {f"{name}.edges", f"{name}.out"}


def test_results_exist_when_the_last_row_arrives(server, name):
    put(server, f"{name}.edges", edge_table(random_edges(50_000, 100_000)))
    writer, reader = begin(server, name)
    with writer:
        while reader.read_chunk().data["changed"][0].as_py():
            pass
        assert names(server, name) == {name, f"{name}.edges", f"{name}.out"}


@pytest.mark.parametrize("kill", [False, True])
def test_an_interrupted_run_leaves_nothing(start_server, kill):
    def scratch_mappings():
        return Path(f"/proc/{server.process.pid}/maps").read_text().count("scratch")

    server = start_server()
    _, before = anf(server, "g", [(1, 2)])
    _, reader = long_run(server, "g", overwrite=True)
    assert scratch_mappings() > 0
    files = set(server.data.iterdir())
    if kill:
        server.restart()
    else:
        reader.cancel()
    deadline = time.monotonic() + 60
    while scratch_mappings() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert scratch_mappings() == 0
    assert set(server.data.iterdir()) <= files
    assert scan(server, "g.out").to_pydict() == before
    assert server.action("describe", name="g")["keys"] == 2


def test_counters_too_large_for_the_disk_are_refused(server, name):
    nodes = 1 << 22  # 16 TiB of counters
    put(server, f"{name}.edges", edge_table(np.arange(nodes)))
    with pytest.raises(flight.FlightUnavailableError, match="scratch space"):
        run(server, name, lg_k=21)
    assert names(server, name) == {f"{name}.edges"}


@pytest.mark.parametrize(
    ("kind", "seed"), [(pa.string(), 0), (pa.dictionary(pa.int8(), pa.string()), 3), (pa.binary(), 0)]
)
def test_named_nodes_come_back_by_name(server, name, kind, seed):
    edges = {"src": ["zoë", "ann", "bob", "cy"], "dst": ["ann", "bob", "zoë", "ann"]}
    put(server, f"{name}.edges", pa.table({end: pa.array(ids, kind) for end, ids in edges.items()}))
    run(server, name, lg_k=12, seed=seed)
    nodes, ids = scan(server, f"{name}.out"), pa.array(["ann", "bob", "cy", "zoë"], getattr(kind, "value_type", kind))
    assert nodes["key"].combine_chunks() == ids
    assert nodes["distance_sum"].to_pylist() == pytest.approx([4, 5, 0, 6], 0.001)

    found = exchange(server, "hll.get", nodes.select(["key"]), name=name, sketches=True, n=60)
    assert found["n_over_distance"].to_pylist() == pytest.approx([15, 12, 0, 10], 0.001)
    expected = build_sketch(["cy" + (struct.pack("<q", seed).decode() if seed else "")])
    assert list(found["sketch"][2].as_py()[40:]) == registers(expected.compact, 12)


@pytest.mark.parametrize(("dst", "pattern"), [([1, 2], "all integers, all strings"), (["a", ""], "row 1 has 0 bytes")])
def test_names_that_cannot_be_ids(server, name, dst, pattern):
    put(server, f"{name}.edges", pa.table({"src": ["a", "b"], "dst": dst}))
    with pytest.raises(pa.ArrowInvalid, match=pattern):
        run(server, name)


def test_edges_in_the_input_give_a_report_and_store_nothing(server):
    edges, before = pa.table({"src": [b"\xff", b"c"], "dst": [b"b", b"b"]}), server.action("list")

    def measure(*metadata):
        writer, reader = server.client.do_exchange(command("hll.anf", top=2))
        with writer:
            writer.begin(edges.schema)
            writer.write_table(edges)
            for message in metadata:
                writer.write_metadata(message)
            writer.done_writing()
            return reader.read_all()["report"].to_pylist()

    *earlier, last = measure(b"commit")
    report = json.loads(last)
    assert set(earlier) == {None}
    assert (report["graph"]["nodes"], report["key_type"]) == (3, "binary")
    assert [base64.b64decode(node["key"]) for node in report["top"]] == [b"b", b"c"]
    assert server.action("list") == before
    with pytest.raises(pa.ArrowInvalid, match="write_metadata"):
        measure()
