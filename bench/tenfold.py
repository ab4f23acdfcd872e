"""Each job at ten times its size, beside itself at the usual size. The peers would not fit in memory."""

from functools import partial

import numpy as np
import pyarrow as pa

import arrays
import graphs
import tables
from harness import Bench, Row, dropping
from limits import bare_socket, write_and_sync

SIZES = {"usual": 1, "tenfold": 10}


def run(b: Bench) -> None:
    for part in (lists, anf, joins):
        if b.wants(part.__name__):
            part(b)


def compare(b: Bench, work: str, unit: str, amount: float, seconds: dict[str, float], *, grows: bool = True) -> None:
    """Records the two rates. `amount` is the work done at the usual size, and at both unless it `grows`."""
    usual, tenfold = (amount * (times if grows else 1) / seconds[size] for size, times in SIZES.items())
    b.record(Row(work, unit, tenfold, "a tenth of the size", usual))


def lists(b: Bench) -> None:
    table = tables.lists(b.scaled(tables.GIB), 511)
    batches, gigabytes, size = table.to_batches(), table.nbytes / 1e9, f"{10 * b.scale:g} GiB"
    with b.server("--retention", "1s") as server:

        def put(times: int) -> float:
            with dropping(server, "copy"):
                return tables.upload(server, "copy", table.schema, batches * times)

        disk = partial(write_and_sync, b.directory / "plain", tables.buffers(table) * 10)
        socket = partial(bare_socket, tables.buffers(table) * 10)
        seconds = b.alternate(3, ours=partial(put, 10), disk=disk, socket=socket)
        tables.record_put(b, f"Durable DoPut of {size}", 10 * gigabytes, seconds)

        for name, times in SIZES.items():
            tables.upload(server, name, table.schema, batches * times)
        scans = {name: tables.scanner(server.uri, 1, len(table) * times, name) for name, times in SIZES.items()}
        compare(b, f"DoGet of {size} to pyarrow", "GB/s", gigabytes, b.alternate(3, **scans))
        takes = {name: tables.taker(server.client, len(table) * times, name) for name, times in SIZES.items()}
        taken = tables.TAKES * tables.TAKE_ROWS / 1e6
        compare(b, f"`table.take` from {size}", "M rows/s", taken, b.alternate(5, **takes), grows=False)


def anf(b: Bench) -> None:
    nodes, rng = b.scaled(1 << 20), np.random.default_rng(1)
    with b.server("--retention", "1s") as server:
        for name, times in SIZES.items():
            ends = rng.integers(0, nodes * times, (2, graphs.DEGREE * nodes * times), np.int32)
            edges = pa.table({"src": ends[0], "dst": ends[1]})
            tables.upload(server, name, edges.schema, edges.to_batches(1 << 16))
        runs = {name: partial(graphs.run_ours, server, nodes * times, name) for name, times in SIZES.items()}
        work = f"`hll.anf`, {10 * nodes:,} nodes, from edges to results"
        compare(b, work, "M arcs/s", graphs.DEGREE * nodes / 1e6, b.alternate(3, **runs))


def joins(b: Bench) -> None:
    n = round(8192 * b.scale**0.5)
    line = np.random.default_rng(0).random(10 * n)
    with b.server("--retention", "1s") as server:
        arrays.load(server, "across", line[None, :n], (1, n))
        for name, times in SIZES.items():
            arrays.load(server, f"{name} down", line[: n * times, None], (n, 1))
            for side, chunks in ("left", (512, 512)), ("right", (300, 700)):
                arrays.join(server, f"{name} down", "across", chunks=chunks, out={"name": f"{name} {side}"})
        work = f"{10 * n} by {n} float64, chunks 512² with 300 by 700"
        sums = {name: partial(arrays.join, server, f"{name} left", f"{name} right", reduce=["sum"]) for name in SIZES}
        compare(b, f"Join and sum, {work}", "M cells/s", n * n / 1e6, b.alternate(3, **sums))
        stores = {name: partial(arrays.timed_store, server, f"{name} left", f"{name} right") for name in SIZES}
        compare(b, f"Join stored durably, {work}", "M cells/s", n * n / 1e6, b.alternate(3, **stores))
