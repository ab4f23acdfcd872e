"""A server under pressure: a bad mix of work under a cap on memory, and small calls beside large ones."""

import contextlib
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import flight

import graphs
import tables
from devserver import Server, command, ticket
from harness import Bench, Row
from limits import on_warm_pages

MIB = 1 << 20
CAP = 1024 * MIB
ZSTD = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression="zstd"))
JOIN = {"left": {"name": "u"}, "right": {"name": "u"}, "fn": "hypot"}


def run(b: Bench) -> None:
    for part, measure in {"mix": mix, "beside": beside}.items():
        if b.wants(part):
            measure(b)


def exchange(client: flight.FlightClient, op: str, rows: pa.Table | None = None, **fields: object) -> None:
    writer, reader = client.do_exchange(command(op, **fields))
    with writer:
        if rows is not None:
            writer.begin(rows.schema)
            writer.write_table(rows)
            writer.write_metadata(b"commit")
        writer.done_writing()
        for _ in reader:
            pass


@contextlib.contextmanager
def capped_server(b: Bench) -> Iterator[Server]:
    """A server with default flags, in a cgroup that kills it past CAP. Making that needs root."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if "memory" in groups:
        own = Path("/sys/fs/cgroup/memory" + groups["memory"])
        capped, limit = own / "flightd-bench", "memory.limit_in_bytes"
    else:  # version 2 keeps processes in its leaves
        own = Path("/sys/fs/cgroup" + groups[""])
        capped, limit = own.parent / "flightd-bench", "memory.max"
    with contextlib.ExitStack() as stack:
        capped.mkdir(exist_ok=True)
        stack.callback(capped.rmdir)
        (capped / limit).write_text(str(CAP))
        (capped / "cgroup.procs").write_text(str(os.getpid()))
        try:
            server = stack.enter_context(b.server())
        finally:
            (own / "cgroup.procs").write_text(str(os.getpid()))
        yield server


def hungry_jobs(server: Server) -> dict[str, Callable[[flight.FlightClient, int], object]]:
    """Each job is about the largest of its kind that the server accepts."""
    rng = np.random.default_rng(0)
    plain, zeros = pa.table({"n": rng.random(6 * MIB)}), pa.table({"n": np.zeros(6 * MIB)})
    words = pa.array(np.char.add(np.arange(200_000).astype("U"), "x" * 100).tolist())
    coded = pa.table({"word": pa.DictionaryArray.from_arrays(np.arange(200_000), words)})
    items = pa.table({"key": rng.integers(0, 1 << 40, MIB), "item": np.arange(MIB)})
    cells = pa.table({"start": [[0, 0]], "shape": [[3000, 2000]], "values": [rng.random(6_000_000)]})
    large = pa.table({"x": [np.zeros(40 * MIB, "u1")]})
    tables.upload(server, "large", large.schema, large.to_batches())
    server.action("array.create", name="u", dtype="float64", shape=[8192, 4096], chunks=[512, 512], fill=1)
    for i in range(12):
        server.action("hll.create", name=f"s{i}")
        facts = {"dtype": "float64", "shape": [4096, 4096], "chunks": [4096, 1024], "compression": "zstd"}
        server.action("array.create", name=f"w{i}", **facts)

    def put(client: flight.FlightClient, rows: pa.Table, options: object = None, **request: str) -> None:
        descriptor = command(**({"op": "table.put", "mode": "overwrite"} if "op" not in request else {}), **request)
        writer, _ = client.do_put(descriptor, rows.schema, options)
        with writer:
            writer.write_table(rows)

    def read_slowly(client: flight.FlightClient, op: str, **fields: object) -> None:
        reader = client.do_get(ticket(op, **fields))
        for _, _ in zip(range(10), reader, strict=False):
            time.sleep(0.2)
        reader.cancel()

    return {
        "upload": lambda c, i: put(c, plain, name=f"p{i}"),
        "compressed upload": lambda c, i: put(c, zeros, ZSTD, name=f"z{i}"),
        "dictionary": lambda c, i: put(c, coded, name=f"d{i}"),
        "add": lambda c, i: exchange(c, "hll.add", items, name=f"s{i}"),
        "sketches": lambda c, i: exchange(c, "hll.get", items[:100_000], name=f"s{i}", sketches=True),
        "take": lambda c, _: exchange(c, "table.take", pa.table({"row": [0] * 4}), name="large"),
        "array write": lambda c, i: put(c, cells, op="array.write", name=f"w{i}"),
        "array read": lambda c, i: read_slowly(c, "array.read", name=f"w{i}"),
        "stored join": lambda c, i: exchange(c, "array.join", **JOIN, out={"name": f"o{i}"}, overwrite=True),
        "slow join": lambda c, _: read_slowly(c, "array.join", **JOIN, chunks=[4096, 4096]),
    }


def mix(b: Bench) -> None:
    with capped_server(b) as server:
        jobs, outcomes = hungry_jobs(server), Counter[str]()
        deadline = time.monotonic() + 60 * b.scale

        def repeat(name: str, i: int) -> None:
            client = tables.connect(server.uri)
            while time.monotonic() < deadline and server.process.poll() is None:
                try:
                    jobs[name](client, i)
                    outcomes[name] += 1
                except flight.FlightUnavailableError:
                    outcomes["told to try again"] += 1

        peak = 0
        with ThreadPoolExecutor(12 * len(jobs)) as pool:
            clients = [pool.submit(repeat, name, i) for name in jobs for i in range(12)]
            while not all(client.done() for client in clients):
                if server.process.poll() is not None:
                    raise RuntimeError(f"the server was killed, after {outcomes}")
                peak = max(peak, server.anonymous_bytes())
                time.sleep(0.02)
            for client in clients:
                client.result()
        print(dict(outcomes))
    work = f"Peak memory outside files, with {len(clients)} clients under a cap of 1 GiB"
    b.record(Row(work, "MiB", peak / MIB, "", None, "the budget", CAP / 2 / MIB, lower_is_better=True, target=1024))


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def beside(b: Bench) -> None:
    roundtrip, nodes = b.go_peer("./roundtrip"), b.scaled(1 << 20)
    rng = np.random.default_rng(0)
    edges = pa.table({end: rng.integers(0, nodes, 16 * nodes) for end in ("src", "dst")})
    rows = tables.lists(b.scaled(1024 * MIB), 511)
    with b.server() as server:
        tables.upload(server, "edges", edges.schema, edges.to_batches(MIB))
        server.action("array.create", name="u", dtype="float64", shape=[b.scaled(65536), 16384], chunks=[512, 512])
        server.action("hll.create", name="s")
        exchange(server.client, "hll.add", pa.table({"key": np.arange(1000), "item": np.arange(1000)}), name="s")

        def upload() -> None:
            tables.upload(server, "t", rows.schema, rows.to_batches())
            server.action("drop", name="t")

        def probe(during: Callable[[], object], waits: list[list[float]]) -> float:
            """Times something, and looks a key up each 3 ms meanwhile."""
            arguments = [str(roundtrip), server.address, "get", "s", "1000", "1000000", "3ms"]
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, stdin=subprocess.PIPE) as prober:
                time.sleep(0.05)  # to connect
                seconds = timed(during)
                waits.append([float(wait) for wait in prober.communicate()[0].split()])
            return seconds

        idle: list[list[float]] = []
        probe(lambda: time.sleep(2), idle)
        for name, job, written in [
            ("a join", lambda: exchange(server.client, "array.join", **JOIN, reduce=["sum"]), 0),
            ("HyperANF", lambda: graphs.run_ours(server, nodes), 0),
            ("an upload", upload, rows.nbytes),
        ]:
            waits: list[list[float]] = []
            seconds = b.alternate(
                7,
                alone=on_warm_pages(b.directory, written, partial(timed, job)),
                probed=on_warm_pages(b.directory, written, partial(probe, job, waits)),
            )
            median, tail = np.median(waits[1:], axis=0)
            work = f"A lookup beside {name}"
            b.record(Row(f"{work}, median", "µs", median, "idle", idle[0][0], lower_is_better=True, target=1 / 3))
            b.record(Row(f"{work}, 99th percentile", "ms", tail / 1000, lower_is_better=True, target=5))
            work = f"The time of {name} beside lookups"
            b.record(Row(work, "s", seconds["probed"], "alone", seconds["alone"], lower_is_better=True, target=0.85))
