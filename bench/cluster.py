"""Three nodes with two replicas beside one node, on the same cores."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa

import flightd
from devcluster import Cluster, Etcd
from devserver import Server, command
from harness import Bench, Row
from sketches import stream

KEYS, BATCH, BATCHES = 100_000, 65_536, 40


def run(b: Bench) -> None:
    with ExitStack() as stack:
        etcd = Etcd(b.directory / "etcd")
        stack.callback(etcd.kill)
        cluster = Cluster(etcd, b.directory)
        stack.callback(cluster.kill)
        first, *_ = (cluster.add() for _ in range(3))
        _lookups(b, first, stack.enter_context(b.server()))
        _joins(b, first)


def _exchange(server: Server, op: str, batch: pa.RecordBatch, replies: int) -> Callable[[], None]:
    def work() -> None:
        writer, reader = server.client.do_exchange(command(op, name="s"))
        with writer:
            writer.begin(batch.schema)
            for _ in range(BATCHES):
                writer.write_batch(batch)
                rows = 0
                while rows < replies:
                    rows += reader.read_chunk().data.num_rows

    return work


def _lookups(b: Bench, node: Server, single: Server) -> None:
    rng = np.random.default_rng(0)
    batch = pa.record_batch({"key": rng.integers(0, KEYS, BATCH), "item": rng.integers(0, 2**62, BATCH)})
    for server in (node, single):
        server.action("hll.create", name="s")
    for op, sent, replies, target in (("hll.add", batch, 1, 0.5), ("hll.get", batch.select(["key"]), BATCH, 0.5)):
        taken = b.alternate(9, ours=_exchange(node, op, sent, replies), one=_exchange(single, op, sent, replies))
        rate = {name: BATCH * BATCHES / seconds / 1e6 for name, seconds in taken.items()}
        b.record(
            Row(f"`{op}` through one of three nodes", "M keys/s", rate["ours"], "one node", rate["one"], target=target)
        )
    sides = {"ours": node, "one": single}
    taken = b.alternate(9, **{name: partial(stream, s, "hll.add", "s", [batch] * BATCHES) for name, s in sides.items()})
    ours, one = (BATCH * BATCHES / taken[name] / 1e6 for name in sides)
    b.record(
        Row(
            "`hll.add` through one of three nodes, streamed",
            "M keys/s",
            ours,
            "one node",
            one,
            target=0.5,
        )
    )


def _joins(b: Bench, node: Server) -> None:
    side = round(4096 * b.scale**0.5)
    cells = np.random.default_rng(0).random((side, side))
    with flightd.connect(node.uri) as client:
        for name, chunks in (("left", (512, 512)), ("aligned", (512, 512)), ("misaligned", (300, 700))):
            client.create_array(name, cells, chunks=chunks)
    for right, most in (("aligned", 0), ("misaligned", 1)):
        request = command(
            "array.join", left={"name": "left"}, right={"name": right}, fn="add", out={"name": f"{right} sum"}
        )
        writer, reader = node.client.do_exchange(request)
        with writer:
            moved = reader.read_all()["remote_cells"][-1].as_py() / cells.size
        b.record(
            Row(f"Input moved by a join, {right}", "cells per result cell", moved, lower_is_better=True, target=most)
        )
