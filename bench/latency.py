"""One key or row at a time from the Go client, beside redis-benchmark with one connection."""

import csv
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import sketches
import tables
from harness import Bench, Row

REQUESTS, RUNS = 20_000, 5


@contextmanager
def echo_server(roundtrip: Path) -> Iterator[str]:
    with subprocess.Popen([roundtrip], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def run(b: Bench) -> None:
    roundtrip, keys = b.go_peer("./roundtrip"), b.scaled(sketches.KEYS)
    table = tables.lists(keys << 10, 511)
    with b.server() as server, sketches.running_redis(b) as redis, echo_server(roundtrip) as echo:

        def theirs(*words: str, requests: int = REQUESTS, pipeline: int = 1) -> list[float]:
            flags = ["-p", redis.port, "-c", "1", "-P", str(pipeline), "-n", str(requests), "-r", str(keys), "--csv"]
            report = next(
                csv.DictReader(subprocess.check_output(["redis-benchmark", *flags, *words], text=True).splitlines())
            )
            return [1000 * float(report[f"{percentile}_latency_ms"]) for percentile in ("p50", "p99")]

        def ours(op: str, name: str, size: int, address: str = server.address) -> list[float]:
            report = subprocess.check_output([roundtrip, address, op, name, str(size), str(REQUESTS)])
            return [float(wait) for wait in report.split()]

        sketches.fill(server, "s", keys)
        tables.upload(server, "t", table.schema, table.to_batches())
        redis.fill(keys, sketches.SPARSE_ITEMS)
        theirs("SET", "row:__rand_int__", "x" * 1024, requests=10 * keys, pipeline=100)
        for work, request, command in (
            ("`hll.get` of one key", ("get", "s", keys), ("PFCOUNT", "k:__rand_int__")),
            ("`table.take` of one 1 KiB row", ("take", "t", len(table)), ("GET", "row:__rand_int__")),
        ):
            waits = np.median(
                [[ours(*request), theirs(*command), ours("echo", "", 0, echo)] for _ in range(RUNS)], axis=0
            )
            for percentile, (own, peer, bare) in zip(("median", "99th percentile"), waits.T, strict=True):
                against = f"Redis {command[0]}", peer, "a bare gRPC echo", bare
                b.record(Row(f"{work}, {percentile}", "µs", own, *against, lower_is_better=True, target=0.7))
