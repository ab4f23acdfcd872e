"""Three real nodes on a real etcd give the answers of one."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

import array_client as arrays
from cluster_data import GRID, KEYS, add_items, append, ask, check, counts, eventually, fill, rows, scan, slots
from devserver import binary, command, ticket


def cli(node, *args):
    done = subprocess.run([binary(), *args, "--server", node.address], capture_output=True, text=True, check=True)
    return done.stdout


def test_any_node_answers_as_one_node_does(start_cluster, server):
    nodes = start_cluster().nodes
    assert list(slots(nodes[0]).values()) == [8, 8, 8]
    picks = random.Random(0).choices(range(300), k=5000)
    rng = np.random.default_rng(1)
    items = {"key": rng.integers(1000, 1040, 100_000), "item": rng.integers(0, 2**40, 100_000)}
    edges = pa.table({"src": rng.integers(0, 300, 900), "dst": rng.integers(0, 300, 900)})

    def write(node):
        ask(node, "hll.add", "s", items)
        append(node, "edges", edges)
        arrays.exchange(node, "hll.anf", name="g", edges="edges", out="ranks")

    def answers(node):
        keys = {"key": np.arange(-600, 1100)}
        return [
            ask(node, "table.take", "t", {"row": picks}).to_pydict(),
            scan(node, "t", start=70, stop=260, columns=["tokens"], lengths=True),
            ask(node, "hll.get", "s", keys, sketches=True),
            ask(node, "hll.union", "s", {"keys": [[1, 1001, 1002], []]}),
            node.client.do_get(ticket("hll.scan", name="s")).read_all().sort_by("key"),
            node.action("describe", name="s")["keys"],
            ask(node, "hll.get", "g", keys, n=300),
            scan(node, "ranks"),
        ]

    for group in (nodes, [server]):
        fill(group)
        write(group[-1])
    for node in nodes:
        check(node)
        assert answers(node) == answers(server)


def test_endpoints_name_every_replica(start_cluster):
    nodes = start_cluster().nodes
    fill(nodes)
    for op, name, count in (("table.scan", "t", 300), ("hll.scan", "s", len(KEYS)), ("array.read", "a", 30)):
        endpoints = nodes[0].client.get_flight_info(command(op, name=name)).endpoints
        assert len(endpoints) >= 3
        for replica in (0, 1):
            assert (
                sum(flight.connect(e.locations[replica]).do_get(e.ticket).read_all().num_rows for e in endpoints)
                == count
            )


def test_joins_move_only_what_they_must(start_cluster):
    nodes = start_cluster().nodes
    for name, chunks in (("a", [20, 20]), ("alike", [20, 20]), ("unlike", [7, 45])):
        arrays.store(nodes[0], name, GRID, chunks)
    for right, out in (("alike", "x"), ("unlike", "y")):
        moved = arrays.join(nodes[1], "a", right, out={"name": out}).to_pylist()[-1]
        assert moved["local_cells"] + moved["remote_cells"] == 2 * GRID.size
        assert moved["remote_cells"] == 0 if right == "alike" else 0 < moved["remote_cells"] <= GRID.size
        arrays.assert_same(arrays.read(nodes[2], out), GRID + GRID)


def test_writers_on_different_nodes_lose_nothing(start_cluster):
    nodes = start_cluster().nodes
    nodes[0].action("array.create", name="a", dtype="int64", shape=[30, 4], chunks=[30, 4])

    def write(i):
        append(nodes[i % 3], "t", rows(i, 1))
        arrays.write(nodes[i % 3], "a", [i, 0], [[i] * 4])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(30)))
    for node in nodes:
        assert sorted(scan(node, "t")["id"].to_pylist()) == list(range(30))
        assert arrays.read(node, "a").tolist() == [[i] * 4 for i in range(30)]


def test_a_new_node_takes_over_from_a_drained_one_under_writes(start_cluster):
    cluster = start_cluster("--lease", "2s")
    fill(cluster.nodes)
    old, new = cluster.nodes[0], cluster.add()
    assert slots(new)[new.uri] == 0
    others = KEYS + 10_000

    with ThreadPoolExecutor(1) as pool:
        moving = pool.submit(lambda: (cli(new, "cluster", "repair"), cli(new, "cluster", "drain", old.uri)))
        written = 0
        while not moving.done():
            add_items(cluster.nodes[1], written, others)
            append(cluster.nodes[2], "meanwhile", rows(written, 1))
            written += 1
        moving.result()
    assert sorted(slots(new).values()) == [0, 8, 8, 8]
    assert "drained" in cli(new, "cluster", "status")

    old.kill()
    cluster.nodes[1].kill()
    check(new)
    assert counts(new, others) == pytest.approx([written] * len(others), abs=written // 50)
    assert scan(new, "meanwhile")["id"].to_pylist() == list(range(written))


def test_space_returns_on_every_node(start_cluster):
    nodes = start_cluster("--lease", "2s", "--retention", "1s").nodes
    fill(nodes)
    for name in "tsa":
        nodes[0].action("drop", name=name)
    eventually(lambda: not [f for node in nodes for f in node.data.rglob("*") if f.suffix in (".seg", ".sketchlog")])


def test_a_million_chunks_stay_out_of_etcd(start_cluster, etcd):
    cluster = start_cluster()
    cells = (np.arange(1_000_000) % 251).astype(np.uint8).reshape(1000, 1000)
    arrays.store(cluster.nodes[0], "a", cells, [1, 1])
    arrays.write(cluster.nodes[1], "a", [999, 999], np.array([[7]], np.uint8))
    cells[999, 999] = 7
    arrays.assert_same(arrays.read(cluster.nodes[2], "a", start=[990, 990], shape=[10, 10]), cells[990:, 990:])
    listing = ["etcdctl", "--endpoints", etcd.url, "get", "--prefix", str(cluster.nodes[0].data.parent)]
    assert 0 < len(subprocess.run(listing, capture_output=True, check=True).stdout) < 32_000


def test_a_write_to_part_of_very_many_chunks(start_cluster):
    """Another node is sent a list of them that is longer than any client's request may be."""
    nodes = start_cluster("--replicas", "1", "--slots", "1", nodes=2).nodes
    row = (np.arange(130_000) % 251).astype(np.uint8)
    nodes[0].action("array.create", name="a", dtype="uint8", shape=[2, len(row)], chunks=[2, 1])
    assert slots(nodes[0])[nodes[1].uri] == 0
    arrays.write(nodes[1], "a", [1, 0], row[None])
    assert arrays.read(nodes[0], "a", start=[0, len(row) - 10]).tolist() == [[0] * 10, row[-10:].tolist()]


def test_one_node_data_moves_into_a_cluster(start_server, start_cluster):
    single = start_server()
    fill([single])
    cluster = start_cluster()
    report = json.loads(cli(cluster.nodes[0], "cluster", "import", single.address, "--json"))
    assert report == {"imported": ["a", "s", "t"]}
    check(cluster.nodes[1])

    single.stop()
    with pytest.raises(RuntimeError, match="cluster import"):
        cluster.add("--data", single.data)
    single.start()
    check(single)


def test_a_node_refuses_what_does_not_fit_its_cluster(start_cluster, start_server):
    cluster, other = start_cluster(nodes=1), start_cluster(nodes=1)
    with pytest.raises(RuntimeError, match="founded with 2 replicas"):
        cluster.add("--replicas", "3")
    other.kill()
    with pytest.raises(RuntimeError, match="belongs to cluster"):
        cluster.add("--data", other.nodes[0].data)
    with pytest.raises(RuntimeError, match="belongs to cluster"):
        start_server(data=other.nodes[0].data)
    with pytest.raises(pa.ArrowInvalid, match="volatile"):
        append(cluster.nodes[0], "v", rows(0), memory="volatile")
    with pytest.raises(pa.ArrowInvalid, match="add a node first"):
        cluster.nodes[0].action("cluster.drain", node=cluster.nodes[0].uri)
