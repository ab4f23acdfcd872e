"""What overwrites, tags, repairs and wide scans cost the server, at one size and at ten times that."""

import os
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import flightd
import tables
from devcluster import Cluster, Etcd
from devserver import Server, ticket
from harness import Bench, Row

TENTH = "a tenth as many"


def run(b: Bench) -> None:
    for part in (overwrites, measure_gc_beside_tags, repairs, wide):
        if b.wants(part.__name__):
            part(b)


def cpu_seconds(server: Server) -> float:
    ticks = Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def overwrites(b: Bench) -> None:
    def kept_bytes(times: int) -> float:
        with b.server() as server:
            db = flightd.connect(server.uri, progress=False)
            for i in range(times):
                db.create_table("t", {"n": [i]}, overwrite=True)
            return sum(path.stat().st_size for path in server.data.glob("*.seg")) / times

    few = b.scaled(200)
    work = f"Files kept after {10 * few:,} overwrites"
    b.record(Row(work, "bytes each", kept_bytes(10 * few), TENTH, kept_bytes(few), lower_is_better=True))


def measure_gc_beside_tags(b: Bench) -> None:
    chunk_count, commit_count = 50_000, 20

    def measure_cpu(tag_count: int) -> float:
        """The server's CPU for a one-cell commit and the garbage collection that follows it, in milliseconds."""
        with b.server("--retention", "1ms") as server:
            array = flightd.connect(server.uri, progress=False).create_array("a", np.ones(chunk_count), chunks=(1,))
            for i in range(tag_count):
                array[i] = 2
                array.tag(f"run-{i}")
            time.sleep(2)
            before = cpu_seconds(server)
            for i in range(commit_count):
                array[-1] = i
                time.sleep(0.5)  # longer than the pause between two collections
            return 1e3 * (cpu_seconds(server) - before) / commit_count

    few = b.scaled(1000)
    work = f"A commit's CPU, with its garbage collection, beside {10 * few:,} tags on {chunk_count:,} chunks"
    b.record(Row(work, "ms", measure_cpu(10 * few), TENTH, measure_cpu(few), lower_is_better=True))


def repairs(b: Bench) -> None:
    def cpu_per_set(sets: int) -> float:
        with ExitStack() as stack:
            directory = b.directory / str(time.monotonic_ns())
            directory.mkdir()
            etcd = Etcd(directory / "etcd")
            stack.callback(etcd.kill)
            cluster = Cluster(etcd, directory, ["--slots", "3"])
            stack.callback(cluster.kill)
            first, _ = cluster.add(), cluster.add()
            db = flightd.connect(first.uri, progress=False)
            for i in range(sets):
                db.create_sketches(f"s{i}").add(range(20), range(20))
            cluster.add()
            before = sum(map(cpu_seconds, cluster.nodes))
            first.action("cluster.repair")
            return 1e3 * (sum(map(cpu_seconds, cluster.nodes)) - before) / sets

    few = b.scaled(50)
    cost = b.alternate(3, few=partial(cpu_per_set, few), many=partial(cpu_per_set, 10 * few))
    work = f"The nodes' CPU for a repair of {10 * few:,} sketch sets"
    b.record(Row(work, "ms a set", cost["many"], TENTH, cost["few"], lower_is_better=True))


def wide(b: Bench) -> None:
    cells = b.scaled(40_000_000)
    with b.server() as server:

        def scan_cpu(columns: int) -> float:
            before = cpu_seconds(server)
            for _ in range(5):
                for _ in server.client.do_get(ticket("table.scan", name=str(columns))):
                    pass
            return (cpu_seconds(server) - before) / 5

        for columns in (500, 2000, 20_000):
            table = pa.table(dict.fromkeys(map(str, range(columns)), np.arange(cells // columns)))
            tables.upload(server, str(columns), table.schema, table.to_batches(max(1, 4_000_000 // columns)))
        seconds = b.alternate(3, **{str(n): partial(scan_cpu, n) for n in (500, 2000, 20_000)})
        for columns in (2000, 20_000):
            work, peer = f"The server's CPU for a scan of {columns:,} columns", "the same cells in 500"
            b.record(Row(work, "s", seconds[str(columns)], peer, seconds["500"], lower_is_better=True))
