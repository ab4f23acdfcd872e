"""Nodes die, stall and are cut off; etcd goes away."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

import array_client as arrays
import flightd
from cluster_data import (
    GRID,
    KEYS,
    LEASE,
    add_items,
    append,
    ask,
    check,
    counts,
    eventually,
    fill,
    retried,
    rows,
    scan,
    slots,
)
from devcluster import free_address
from devserver import command, ticket
from relay import Relay


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_fault_during_writes_joins_and_lookups(start_cluster, fault):
    first, second, victim = start_cluster(*LEASE).nodes
    fill([first, second, victim])
    arrays.store(first, "b", GRID, [7, 45])
    others, done, rounds = KEYS + 10_000, threading.Event(), {}

    def write(i):
        retried(lambda: append(first, "log", rows(i, 1), token=f"row {i}"))
        retried(lambda: add_items(second, i, others))

    def join(_):
        retried(lambda: arrays.join(first, "a", "b", out={"name": "sum"}, overwrite=True))
        arrays.assert_same(arrays.read(second, "sum"), GRID + GRID)

    def repeat(step):
        for i in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            step(i)
            rounds[step] = i + 1

    steps = [write, join, lambda _: check(second)]
    with ThreadPoolExecutor(len(steps)) as pool:
        loops = [pool.submit(repeat, step) for step in steps]

        def each_goes_on():
            before = dict(rounds)
            eventually(
                lambda: any(f.done() for f in loops) or all(rounds.get(s, 0) > before.get(s, 0) + 2 for s in steps)
            )

        try:
            each_goes_on()
            victim.process.send_signal(fault)
            eventually(lambda: slots(first)[victim.uri] == 0)
            each_goes_on()
        finally:
            done.set()
        for loop in loops:
            loop.result()

    def has_every_write(node):
        check(node)
        assert scan(node, "log")["id"].to_pylist() == list(range(rounds[write]))
        assert counts(node, others) == pytest.approx([rounds[write]] * len(others), abs=rounds[write] // 50)

    assert first.action("cluster.status")["short"] == 8
    victim.process.send_signal(signal.SIGCONT) if fault == signal.SIGSTOP else victim.restart()
    retried(lambda: has_every_write(victim))
    eventually(lambda: all(node["live"] for node in first.action("cluster.status")["nodes"]))
    assert first.action("cluster.repair")["short"] == 0
    first.kill()
    has_every_write(victim)


def test_a_scan_fails_over_in_mid_stream(start_cluster):
    nodes = start_cluster(*LEASE).nodes
    table = pa.table({"n": np.arange(12 << 20)})
    append(nodes[0], "big", table)
    for victim in nodes[1:]:
        reader = nodes[0].client.do_get(ticket("table.scan", name="big"))
        batches = [reader.read_chunk().data]
        victim.kill()
        assert pa.Table.from_batches(batches + reader.read_all().to_batches()) == table
        victim.start()
        nodes[0].action("cluster.repair")


def test_the_python_client_fails_over(start_cluster):
    nodes = start_cluster(*LEASE).nodes
    fill(nodes)
    big = pa.table({"n": np.arange(12 << 20)})
    append(nodes[0], "big", big)
    # The node that dies is both the client's first node and the one that streams the first endpoint.
    first = nodes[0].client.get_flight_info(command("table.scan", name="big")).endpoints[0]
    nodes.sort(key=lambda node: node.uri != first.locations[0].uri.decode())
    db = flightd.connect([node.uri for node in nodes], shared_memory=False)
    reader = db.table("big").scan()
    batches = [reader.read_next_batch()]
    nodes[0].kill()
    assert pa.Table.from_batches([*batches, *reader]) == big

    arrays.assert_same(db.array("a")[:], GRID)
    db.sketches("s").add(KEYS, np.full(len(KEYS), 6))
    assert db.sketches("s").estimate(KEYS).round().tolist() == [7] * len(KEYS)
    assert db.table("t").append(rows(300)) == 7
    assert db.table("t")["id"].to_pylist() == list(range(350))


def test_a_node_that_is_cut_off_serves_nothing_stale(start_cluster, etcd):
    cluster = start_cluster(*LEASE, nodes=2)
    address = free_address()
    to_node, to_etcd = Relay(address), Relay(etcd.url)
    lonely = cluster.add("--advertise", f"grpc://{to_node.address}", address=address, etcd=f"http://{to_etcd.address}")
    first = cluster.nodes[0]
    fill(cluster.nodes)
    batch = pa.record_batch({"key": KEYS})
    writer, reader = lonely.client.do_exchange(command("hll.get", name="s"))
    writer.begin(batch.schema)
    writer.write_batch(batch)
    assert round(reader.read_chunk().data["estimate"][0].as_py()) == 6

    to_node.cut()
    to_etcd.cut()
    check(first)
    ask(first, "hll.delete", "s", {"key": KEYS[::2]})
    add_items(first, 6, KEYS[1::2])
    fresh = [None, 7] * (len(KEYS) // 2)
    writer.write_batch(batch)
    with pytest.raises(flight.FlightUnavailableError):
        reader.read_chunk()

    to_node.mend()
    to_etcd.mend()
    assert retried(lambda: counts(lonely)) == fresh
    eventually(lambda: all(node["live"] for node in first.action("cluster.status")["nodes"]))
    first.action("cluster.repair")
    first.kill()
    assert counts(lonely) == fresh


def test_a_slot_is_served_as_soon_as_its_only_owner_is_back(start_cluster):
    nodes = start_cluster("--replicas", "1", nodes=2).nodes
    fill(nodes)
    nodes[1].kill()
    with pytest.raises(flight.FlightUnavailableError):
        counts(nodes[0])
    nodes[1].start()
    check(nodes[0])


def test_a_file_that_no_node_has_does_not_hide_its_dataset(start_cluster):
    (node,) = start_cluster(nodes=1).nodes
    arrays.store(node, "a", GRID, [20, 20])
    node.stop()
    for path in node.data.glob("*.seg"):
        path.unlink()
    node.start()
    assert ["no live node has" in dataset["error"] for dataset in node.action("list")["datasets"]] == [True]
    with pytest.raises(flight.FlightUnavailableError, match="no live node has"):
        arrays.read(node, "a")


def test_without_etcd_writes_fail_clearly_and_nothing_is_lost(start_cluster, own_etcd):
    nodes = start_cluster(*LEASE, etcd=own_etcd).nodes
    fill(nodes)
    own_etcd.kill()
    with pytest.raises(flight.FlightUnavailableError, match="etcd"):
        append(nodes[0], "t", rows(0))
    own_etcd.start()
    for node in nodes:
        retried(lambda node=node: check(node))
    assert retried(lambda: append(nodes[1], "u", rows(0), token="once"))["rows"] == 50
