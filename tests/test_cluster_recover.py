"""etcd is rewound, emptied or another cluster's. Nothing may be deleted, and nothing lost."""

import shutil
import time

import pyarrow as pa
import pytest
from pyarrow import flight

from cluster_data import KEYS, LEASE, append, ask, check, copy_of, eventually, fill, health, retried, rows, scan
from relay import Relay
from shell import run

# A node's sweep runs when it starts, and sooner than this after any commit.
SWEEP = 0.5


def files(nodes):
    return {path for node in nodes for path in node.data.rglob("*") if path.suffix in (".seg", ".sketchlog")}


def halted(node):
    try:
        node.action("list")
    except flight.FlightUnavailableError as error:
        return "flightd cluster recover" in str(error)
    return False


def ids(node, name):
    return retried(lambda: scan(node, name))["id"].to_pylist()


def test_a_rewind_under_running_nodes(start_cluster, own_etcd):
    nodes = start_cluster(*LEASE, etcd=own_etcd).nodes
    with pytest.raises(pa.ArrowInvalid, match="nothing to recover"):
        nodes[0].action("cluster.recover")
    append(nodes[0], "dropped", rows(0))
    append(nodes[0], "before", rows(0))
    rewind = copy_of(own_etcd)
    fill(nodes)
    nodes[1].action("drop", name="dropped")
    nodes[2].action("rename", name="before", to="after")
    nodes[0].action("tag", name="after", tag="first")
    append(nodes[1], "after", rows(50))

    for _ in range(2):  # the second time, to before a recovery
        rewind()
        own_etcd.start()
        for node in nodes:
            eventually(lambda node=node: halted(node))
        with pytest.raises(flight.FlightUnavailableError, match="flightd cluster recover"):
            append(nodes[0], "t", rows(0))
        assert nodes[1].action("cluster.recover") == {"datasets": 4, "absent": [], "diverged": [], "lost": []}
        for node in nodes:
            retried(lambda node=node: check(node))
        assert [d["name"] for d in nodes[0].action("list")["datasets"]] == ["a", "after", "s", "t"]
        assert scan(nodes[2], "after", tag="first").num_rows == 50
        append(nodes[2], "after", rows(len(ids(nodes[0], "after"))))
    assert [ids(node, "after") for node in nodes] == [list(range(200))] * 3
    eventually(lambda: not health(nodes[0]))


def test_an_emptied_etcd_and_another_cluster_s(start_cluster, own_etcd):
    cluster = start_cluster(*LEASE, etcd=own_etcd)
    nodes = cluster.nodes[:]
    fill(nodes)
    cluster.kill()
    before = files(nodes)

    def empty():
        own_etcd.kill()
        shutil.rmtree(own_etcd.data)
        own_etcd.start()

    empty()
    founder = cluster.add()
    append(founder, "theirs", rows(0))
    with pytest.raises(RuntimeError, match="belongs to cluster"):
        nodes[0].start()
    assert ids(founder, "theirs") == list(range(50))
    founder.kill()

    empty()
    nodes[0].start()
    with pytest.raises(RuntimeError, match="flightd cluster recover"):
        cluster.add()
    nodes[1].start()
    with pytest.raises(flight.FlightUnavailableError, match=f"{nodes[2].uri} did not answer"):
        nodes[0].action("cluster.recover")
    nodes[2].start()
    time.sleep(SWEEP)
    assert files(nodes) == before
    assert nodes[2].action("cluster.recover")["lost"] == []
    for node in nodes:
        retried(lambda node=node: check(node))


def test_a_slow_etcd_causes_no_false_loss(start_cluster, own_etcd):
    relay = Relay(own_etcd.url)
    cluster = start_cluster(*LEASE, etcd=own_etcd, nodes=0)
    nodes = [cluster.add(etcd=f"http://{relay.address}") for _ in range(3)]
    fill(nodes)
    own_etcd.kill()
    shutil.rmtree(own_etcd.data)
    own_etcd.start()
    for node in nodes:
        eventually(lambda node=node: halted(node))

    relay.delay = 0.2
    recovered = run("cluster", "recover", "--server", nodes[0].address)
    assert recovered.stdout == b"recovered 3 datasets\nnothing is lost\n"
    assert b"stale replicas" in recovered.stderr
    relay.delay = 0
    assert not health(nodes[0])
    for node in nodes:
        check(node)


def test_the_only_node_that_knows_of_a_commit_returns_last(start_cluster, own_etcd):
    """The others cannot notice the rewind, and commit on top of it. Both lines of history are kept."""
    cluster = start_cluster("--lease", "2s", "--replicas", "1", "--slots", "1", etcd=own_etcd, nodes=2)
    owner, unaware = cluster.nodes
    append(owner, "t", rows(0))
    unaware.action("array.create", name="a", dtype="int8", shape=[1], chunks=[1])
    unaware.kill()
    rewind = copy_of(own_etcd)
    append(owner, "t", rows(50))
    owner.action("array.create", name="a", dtype="int8", shape=[2], chunks=[1], overwrite=True)
    owner.kill()
    rewind()
    own_etcd.start()

    unaware.start()
    unaware.action("array.create", name="a", dtype="int8", shape=[3], chunks=[1], overwrite=True)
    unaware.action("hll.create", name="new")
    owner.start()
    eventually(lambda: halted(unaware))
    assert unaware.action("cluster.recover")["diverged"][0] == "a.diverged-1"
    assert ids(unaware, "t") == list(range(100))
    for node in (owner, unaware):
        assert [node.action("describe", name=name)["shape"] for name in ("a", "a.diverged-1")] == [[2], [3]]
    ask(owner, "hll.add", "new", {"key": KEYS, "item": KEYS})


def test_a_recovery_without_a_node_reports_the_loss_and_takes_the_node_in_later(start_cluster, own_etcd):
    cluster = start_cluster(*LEASE, "--replicas", "1", etcd=own_etcd, nodes=2)
    present, absent = cluster.nodes
    fill(cluster.nodes)
    rewind = copy_of(own_etcd)
    append(present, "u", rows(0))
    present.kill()
    absent.action("hll.create", name="late")
    absent.kill()
    rewind()
    own_etcd.start()
    present.start()
    report = present.action("cluster.recover", force=True)
    assert report["absent"] == [absent.uri]
    assert {"a", "s"} <= {loss["name"] for loss in report["lost"]}

    absent.start()
    assert halted(absent)
    assert not halted(present)
    assert absent.action("cluster.recover") == {"datasets": 5, "absent": [], "diverged": ["late"], "lost": []}
    retried(lambda: check(present))
