"""Scans and takes of a mounted varlen array, beside a stored table of the same rows in the same server."""

import shutil
import subprocess
from pathlib import Path

import pyarrow as pa

from devserver import Server
from harness import Bench, Row
from tables import GIB, MIB, SHAPES, TAKE_ROWS, TAKES, connect, heap_allocated, lists, scanner, taker, upload

STORED = "stored table"
NAMES = {"ours": "mounted", STORED: "stored"}


def run(b: Bench) -> None:
    for shape, longest in SHAPES.items():
        if not b.wants(shape):
            continue
        table, path = lists(b.scaled(GIB), longest), b.directory / "array"
        write_array(b, table, path)
        table = table.cast(pa.schema({"values": pa.large_list(pa.float32())}))
        with b.server("--metrics", "127.0.0.1:0", "--mount", f"mounted={path}") as server:
            upload(server, "stored", table.schema, table.to_batches())
            rows, size = len(table), table.nbytes
            del table
            measure(b, server, rows, size, shape)
        shutil.rmtree(path)


def write_array(b: Bench, table: pa.Table, path: Path) -> None:
    program = [b.go_peer("./mountwriter"), path]
    with (
        subprocess.Popen(program, stdin=subprocess.PIPE) as process,
        pa.ipc.new_stream(process.stdin, table.schema) as stream,
    ):
        stream.write_table(table)
    assert process.returncode == 0


def measure(b: Bench, server: Server, rows: int, size: int, shape: str) -> None:
    for streams, label in (1, "one stream"), (4, "four streams"):
        seconds = b.alternate(9, **{who: scanner(server.uri, streams, rows, name) for who, name in NAMES.items()})
        rate = {who: streams * size / 1e9 / taken for who, taken in seconds.items()}
        b.record(Row(f"DoGet to pyarrow, {label}, {shape}", "GB/s", rate["ours"], STORED, rate[STORED], target=0.95))

    scan = scanner(server.uri, 1, rows, "mounted")
    before = heap_allocated(server)
    scan()
    heap = (heap_allocated(server) - before) / MIB / (size / GIB)
    b.record(Row(f"Heap allocated by a scan, {shape}", "MiB/GiB", heap, lower_is_better=True, target=8))

    seconds = b.alternate(5, **{who: taker(connect(server.uri), rows, name) for who, name in NAMES.items()})
    rate = {who: TAKES * TAKE_ROWS / 1e6 / taken for who, taken in seconds.items()}
    b.record(Row(f"Takes of {TAKE_ROWS:,} random rows, {shape}", "M rows/s", rate["ours"], STORED, rate[STORED]))
