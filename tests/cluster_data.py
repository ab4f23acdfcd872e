"""One dataset of each kind, and the checks that a node serves all of them."""

import os
import shutil
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import flight

import array_client as arrays
from devserver import command, ticket

LEASE = ("--lease", "2s")
KEYS = np.arange(-500, 500)
GRID = np.random.default_rng(0).normal(size=(120, 90))


def rows(first, count=50):
    ids = range(first, first + count)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "tokens": pa.array([[i] * (i % 7) for i in ids], pa.list_(pa.int32())),
            "label": pa.array([f"from {first}"] * count).dictionary_encode(),
        }
    )


def append(node, name, table, **options):
    writer, results = node.client.do_put(command("table.put", name=name, mode="append", **options), table.schema)
    writer.write_table(table)
    return arrays.finish(writer, results)


def scan(node, name, **options):
    return node.client.do_get(ticket("table.scan", name=name, **options)).read_all()


def ask(node, op, name, columns, **options):
    batch = pa.record_batch(columns)
    writer, reader = node.client.do_exchange(command(op, name=name, **options))
    with writer:
        writer.begin(batch.schema)
        writer.write_batch(batch)
        writer.done_writing()
        return reader.read_all()


def add_items(node, item, keys=KEYS):
    ask(node, "hll.add", "s", {"key": keys, "item": np.full(len(keys), item)})


def counts(node, keys=KEYS):
    return [
        estimate and round(estimate) for estimate in ask(node, "hll.get", "s", {"key": keys})["estimate"].to_pylist()
    ]


def fill(nodes):
    """Writes through each node in turn."""
    nodes[0].action("hll.create", name="s")
    for i in range(6):
        append(nodes[i % len(nodes)], "t", rows(50 * i))
        add_items(nodes[i % len(nodes)], i)
    arrays.store(nodes[-1], "a", GRID, [20, 20])


def check(node):
    assert scan(node, "t").to_pydict() == pa.concat_tables(rows(50 * i) for i in range(6)).to_pydict()
    assert counts(node) == [6] * len(KEYS)
    arrays.assert_same(arrays.read(node, "a"), GRID)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def slots(node):
    return {entry["uri"]: entry["slots"] for entry in node.action("cluster.status")["nodes"]}


def retried(call):
    """Repeats a call while the cluster says that it is unavailable."""
    results = []

    def attempt():
        with suppress(flight.FlightUnavailableError):
            results.append(call())
        return results

    eventually(attempt)
    return results[0]


def health(node):
    """The counts of cluster.status that are not 0."""
    status = retried(lambda: node.action("cluster.status"))
    return {key: status[key] for key in ("short", "unavailable", "stale", "damaged", "full") if status[key]}


def copy_of(owner):
    """Snapshots the directory of a running node or etcd, and returns what kills it and puts the snapshot back."""
    copy = Path(tempfile.mkdtemp(dir=owner.data.parent), "copy")
    owner.process.send_signal(signal.SIGSTOP)
    if owner.process.returncode is None:
        os.waitid(os.P_PID, owner.process.pid, os.WSTOPPED)
    shutil.copytree(owner.data, copy)
    owner.process.send_signal(signal.SIGCONT)

    def rewind():
        owner.kill()
        shutil.rmtree(owner.data)
        shutil.copytree(copy, owner.data)

    return rewind
