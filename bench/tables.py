"""Scans, takes and uploads of list columns, beside Arrow's own Flight servers."""

import functools
import re
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyarrow import flight

from arrow_peer import arrow_peer
from devserver import Server, command, ticket
from harness import Bench, Row, dropping
from limits import DISK, SOCKET, bare_socket, on_warm_pages, socket_rate, write_and_sync

GIB, MIB = 1 << 30, 1 << 20
CPP, STOCK = "Arrow C++ server", "Arrow Go's stock writer"
TAKES, TAKE_ROWS = 300, 1024
SHAPES = {"rows of 1 to 511 floats": 511, "rows of 1 to 7 floats": 7}


def run(b: Bench) -> None:
    for shape, longest in SHAPES.items():
        wanted = [part for part in (put, scan, take) if b.wants(f"{part.__name__} {shape}")]
        if not wanted:
            continue
        table = lists(b.scaled(GIB), longest)
        with b.server("--metrics", "127.0.0.1:0", "--retention", "1s") as server:
            upload(server, "t", table.schema, table.to_batches())
            for part in wanted:
                part(b, server, table, shape)
    if b.wants("large"):
        large(b)


def lists(size: int, longest: int) -> pa.Table:
    """About `size` bytes of list<float32>, in chunks of 1 MiB."""
    rng = np.random.default_rng(longest)
    rows = MIB // (4 + 2 * (longest + 1))
    chunks = []
    for _ in range(max(1, size // MIB)):
        offsets = np.append(0, rng.integers(1, longest + 1, rows).cumsum()).astype(np.int32)
        chunks.append(pa.ListArray.from_arrays(offsets, rng.random(offsets[-1], np.float32)))
    return pa.table({"values": pa.chunked_array(chunks)})


def upload(server: Server, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> float:
    """Times a durable upload."""
    start = time.perf_counter()
    writer, results = server.client.do_put(command("table.put", name=name, mode="create"), schema)
    with writer:
        for batch in batches:
            writer.write_batch(batch)
        writer.done_writing()
        results.read()
    return time.perf_counter() - start


def connect(uri: str) -> flight.FlightClient:
    """A client with a connection of its own."""
    return flight.connect(uri, generic_options=[("grpc.use_local_subchannel_pool", 1)])


def batch_sizes(client: flight.FlightClient, name: str = "t") -> list[int]:
    """Reads a table without keeping it."""
    return [chunk.data.num_rows for chunk in client.do_get(ticket("table.scan", name=name))]


def at_once(jobs: list[Callable[[], object]]) -> None:
    with ThreadPoolExecutor(len(jobs)) as pool:
        for job in [pool.submit(job) for job in jobs]:
            job.result()


def scanner(uri: str, streams: int, rows: int, name: str = "t") -> Callable[[], None]:
    def read(client: flight.FlightClient) -> None:
        assert sum(batch_sizes(client, name)) == rows

    return functools.partial(at_once, [functools.partial(read, connect(uri)) for _ in range(streams)])


def buffers(table: pa.Table) -> list[pa.Buffer]:
    return [buffer for chunk in table[0].chunks for buffer in chunk.buffers() if buffer]


def heap_allocated(server: Server) -> float:
    address = re.findall(r"metrics=(\S+)", server.log())[-1]
    with urllib.request.urlopen(f"http://{address}/metrics") as reply:
        return float(re.findall(r"^go_memstats_alloc_bytes_total (\S+)", reply.read().decode(), re.MULTILINE)[0])


def scan(b: Bench, server: Server, table: pa.Table, shape: str) -> None:
    rows, gigabytes = len(table), table.nbytes / 1e9
    batch_rows = rows // len(batch_sizes(server.client))
    before = heap_allocated(server)
    batch_sizes(server.client)
    heap = (heap_allocated(server) - before) / MIB / (table.nbytes / GIB)
    b.record(Row(f"Heap allocated by a scan, {shape}", "MiB/GiB", heap, lower_is_better=True, target=8))

    # The peers get batches of one size, not each uploaded chunk's remainder too.
    whole = table.combine_chunks()
    stock_server = [str(b.go_peer("./stockserver"))]
    with arrow_peer(whole, batch_rows) as cpp, arrow_peer(whole, batch_rows, stock_server) as stock:
        del whole
        uris = {"ours": server.uri, CPP: cpp, STOCK: stock}
        for streams, label in (1, "one stream"), (4, "four streams"):
            seconds = b.alternate(9, **{name: scanner(uri, streams, rows) for name, uri in uris.items()})
            rate = {name: streams * gigabytes / taken for name, taken in seconds.items()}
            work = f"DoGet to pyarrow, {label}, {shape}"
            for peer, target in (CPP, 0.9), (STOCK, 1.4):
                b.record(Row(work, "GB/s", rate["ours"], peer, rate[peer], SOCKET, socket_rate() / 1e9, target=target))


def taker(client: flight.FlightClient, rows: int, name: str = "t") -> Callable[[], None]:
    """Takes the same random rows each time, waiting for each reply."""
    rng = np.random.default_rng(0)
    requests = [pa.record_batch({"row": rng.integers(0, rows, TAKE_ROWS)}) for _ in range(TAKES)]

    def exchange() -> None:
        writer, reader = client.do_exchange(command("table.take", name=name))
        with writer:
            writer.begin(requests[0].schema)
            for request in requests:
                writer.write_batch(request)
                missing = TAKE_ROWS
                while missing:
                    missing -= reader.read_chunk().data.num_rows

    return exchange


def take(b: Bench, server: Server, table: pa.Table, shape: str) -> None:
    with arrow_peer(table, len(table)) as uri, connect(uri) as peer:
        seconds = b.alternate(9, ours=taker(server.client, len(table)), peer=taker(peer, len(table)))
    rate = {name: TAKES * TAKE_ROWS / taken / 1e6 for name, taken in seconds.items()}
    work = f"table.take, {TAKE_ROWS:,} random rows a round trip, {shape}"
    limit = socket_rate() / (8 + table.nbytes / len(table)) / 1e6
    b.record(Row(work, "M rows/s", rate["ours"], f"{CPP}'s take", rate["peer"], SOCKET, limit, target=2))


def put(b: Bench, server: Server, table: pa.Table, shape: str) -> None:
    batches, plain = table.to_batches(), buffers(table)

    def ours() -> float:
        with dropping(server, "copy"):
            return upload(server, "copy", table.schema, batches)

    seconds = b.alternate(
        5,
        ours=on_warm_pages(b.directory, table.nbytes, ours),
        disk=on_warm_pages(b.directory, table.nbytes, lambda: write_and_sync(b.directory / "plain", plain)),
        socket=lambda: bare_socket(plain),
    )
    record_put(b, f"Durable DoPut, {shape}", table.nbytes / 1e9, seconds)


def record_put(b: Bench, work: str, gigabytes: float, seconds: dict[str, float]) -> None:
    """An upload cannot beat the slower of the socket and the disk."""
    rate = {name: gigabytes / taken for name, taken in seconds.items()}
    names = {"disk": DISK, "socket": SOCKET}
    slower, faster = sorted(names, key=rate.__getitem__)
    b.record(Row(work, "GB/s", rate["ours"], names[slower], rate[slower], names[faster], rate[faster], target=0.85))


@contextmanager
def watching_memory(server: Server, samples: list[int]) -> Iterator[None]:
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(server.anonymous_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def large(b: Bench) -> None:
    part = lists(64 * MIB, 511)
    copies = b.scaled(10 * GIB) // (64 * MIB) or 1
    size = f"{copies / 16:.3g} GiB"
    samples: list[int] = []
    with b.server() as server:
        with watching_memory(server, samples):
            upload(server, "t", part.schema, part.to_batches() * copies)
        server.stop()
        start = time.perf_counter()
        server.start()
        last = server.client.do_get(ticket("table.scan", name="t", start=copies * len(part) - 1)).read_all()
        opened = time.perf_counter() - start
        assert last.equals(part[-1:])
        with watching_memory(server, samples):
            assert sum(batch_sizes(server.client)) == copies * len(part)
    b.record(Row(f"Start the server and read the last row of {size}", "s", opened, lower_is_better=True, target=1))
    work = f"Peak anonymous memory while loading and scanning {size}"
    b.record(Row(work, "MiB", max(samples) / MIB, lower_is_better=True, target=256))
