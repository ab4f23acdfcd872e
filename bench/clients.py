"""The Go client's scans beside Arrow Go's stock client, and what TLS costs."""

import functools
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyarrow import flight

import tables
from devserver import Server, certificate
from harness import Bench, Row
from limits import SOCKET, bare_socket

RUNS = 7


def run(b: Bench) -> None:
    table = tables.lists(b.scaled(tables.GIB), 511)
    with b.server() as server:
        tables.upload(server, "lists", table.schema, table.to_batches())
        with go_client(b, server) as plain:
            if b.wants("scan"):
                scan(b, table, plain)
            if b.wants("tls"):
                tls(b, table, plain)


@contextmanager
def go_client(b: Bench, server: Server, *authority: str) -> Iterator[Callable[[str], float]]:
    """Gives a function that has goscan do some work, and returns the seconds."""
    program = [str(b.go_peer("./goscan")), server.address, *authority]
    checksums = set()
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def timed(work: str) -> float:
            assert process.stdin and process.stdout
            print(work, file=process.stdin, flush=True)
            seconds, checksum = process.stdout.readline().split()
            if work != "lookups":
                checksums.add(checksum)
            return float(seconds)

        yield timed
    assert len(checksums) <= 1, "the clients read different values"


def scan(b: Bench, table: pa.Table, plain: Callable[[str], float]) -> None:
    clients = {name: functools.partial(plain, name) for name in ("ours", "mapped", "stock")}
    seconds = b.alternate(RUNS, **clients, socket=functools.partial(bare_socket, tables.buffers(table)))
    rates = {name: table.nbytes / taken / 1e9 for name, taken in seconds.items()}
    stock = "Arrow Go's stock client", rates["stock"]
    b.record(Row("Go scans over TCP", "GB/s", rates["ours"], *stock, target=1.5))
    b.record(Row("Go scans over TCP", "GB/s", rates["ours"], SOCKET, rates["socket"], target=0.85))
    b.record(Row("Go scans on the same host", "GB/s", rates["mapped"], *stock))


def tls(b: Bench, table: pa.Table, plain: Callable[[str], float]) -> None:
    cert, key = certificate(b.directory, "server")
    with b.server("--tls-cert", str(cert), "--tls-key", str(key)) as server:
        server.client = flight.connect(f"grpc+tls://{server.address}", tls_root_certs=cert.read_bytes())
        tables.upload(server, "lists", table.schema, table.to_batches())
        with go_client(b, server, str(cert)) as secure:
            scans = b.alternate(RUNS, secure=lambda: secure("ours"), plain=lambda: plain("ours"))
            lookups = b.alternate(RUNS, secure=lambda: secure("lookups"), plain=lambda: plain("lookups"))
    rates = {name: table.nbytes / taken / 1e9 for name, taken in scans.items()}
    b.record(Row("Go scans over TLS", "GB/s", rates["secure"], "without TLS", rates["plain"]))
    work = "Go takes one 1 KiB row over TLS, mean"
    b.record(Row(work, "µs", 1e6 * lookups["secure"], "without TLS", 1e6 * lookups["plain"], lower_is_better=True))
