"""Sketch sets from pyarrow, beside Redis driven by redis-benchmark."""

import csv
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from devserver import Server, command
from harness import Bench, Row
from limits import SOCKET, socket_rate, write_and_sync
from sketch_oracle import build_sketch

BATCH = 65_536
KEYS = 100_000
SPARSE_ITEMS = 40
# Redis has 2^14 registers and no other choice, so ours has too.
LG_K = 14
DENSE_ITEMS = 20_000
RUNS = 5

Sender = Callable[[Server, str, str, list[pa.RecordBatch]], float]

rng = np.random.default_rng(0)


class Redis:
    """A redis-server without persistence on a free loopback port."""

    def __init__(self, directory: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])
        flags = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--appendonly", "no"]
        self.process = subprocess.Popen(["redis-server", *flags], cwd=directory, stdout=subprocess.DEVNULL)
        while subprocess.run(["redis-cli", "-p", self.port, "ping"], capture_output=True, check=False).returncode:
            if self.process.poll() is not None:
                raise RuntimeError("redis-server did not start")
            time.sleep(0.02)

    def call(self, *words: object) -> str:
        return subprocess.check_output(["redis-cli", "-p", self.port, *map(str, words)], text=True)

    def fill(self, keys: int, items: int, copies: bool = False, key: str = "k:%012d") -> None:
        """Gives the keys that redis-benchmark asks for their own items, or copies of one sketch."""
        script = """
            local keys, items, copies = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == 'True'
            for k = 0, keys - 1 do
                local key = string.format(ARGV[4], k)
                if copies and k > 0 then redis.call('COPY', string.format(ARGV[4], 0), key) else
                    for first = 0, items - 1, 40 do
                        local some = {}
                        for i = 1, math.min(40, items - first) do some[i] = k * items + first + i end
                        redis.call('PFADD', key, unpack(some))
                    end
                end
            end"""
        self.call("FLUSHALL")
        self.call("EVAL", script, 0, keys, items, copies, key)
        assert int(self.call("DBSIZE")) == keys

    def benchmark(self, requests: int, keys: int, *words: str) -> list[str]:
        """The command line that sends pipelined commands. Each __rand_int__ is below `keys`."""
        flags = ["-p", self.port, "-P", "1000", "-c", "4", "-n", str(requests), "-r", str(keys), "--csv"]
        return ["redis-benchmark", *flags, *words]

    def seconds(self, requests: int, keys: int, *words: str) -> float:
        report = subprocess.check_output(self.benchmark(requests, keys, *words), text=True)
        return requests / float(next(csv.DictReader(report.splitlines()))["rps"])

    def used_bytes(self) -> int:
        return int(self.call("INFO", "memory").partition("used_memory:")[2].split()[0])


@contextmanager
def running_redis(b: Bench) -> Iterator[Redis]:
    redis = Redis(b.directory)
    try:
        yield redis
    finally:
        redis.process.kill()
        redis.process.wait()


def stream(server: Server, op: str, name: str, batches: Iterable[pa.RecordBatch]) -> float:
    """Times one exchange that reads replies while it sends, as a Redis pipeline does."""
    start = time.perf_counter()
    writer, reader = server.client.do_exchange(command(op, name=name))

    def send() -> int:
        rows = 0
        try:
            for batch in batches:
                if rows == 0:
                    writer.begin(batch.schema)
                writer.write_batch(batch)
                rows += len(batch)
        finally:
            writer.done_writing()
        return rows

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(send)
        if op == "hll.get":
            answered = sum(len(chunk.data) - chunk.data["estimate"].null_count for chunk in reader)
        else:
            answered = sum(chunk.data["rows"][0].as_py() for chunk in reader)
    writer.close()
    assert answered == sent.result()
    return time.perf_counter() - start


def in_turn(server: Server, op: str, name: str, batches: list[pa.RecordBatch]) -> float:
    """Times one exchange that waits for each reply before it sends again."""
    start = time.perf_counter()
    writer, reader = server.client.do_exchange(command(op, name=name))
    writer.begin(batches[0].schema)
    for batch in batches:
        writer.write_batch(batch)
        reader.read_chunk()
    writer.close()
    return time.perf_counter() - start


def fill(server: Server, name: str, keys: int) -> None:
    """Creates a set whose keys have their own items, loading the keys in random order."""
    server.action("hll.create", name=name, lg_k=LG_K)

    def batches() -> Iterator[pa.RecordBatch]:
        for some in np.array_split(rng.permutation(keys), 1 + keys * SPARSE_ITEMS // 2**20):
            items = (some[:, None] * SPARSE_ITEMS + np.arange(SPARSE_ITEMS)).ravel()
            yield pa.record_batch({"key": some, "item": pa.FixedSizeListArray.from_arrays(items, SPARSE_ITEMS)})

    stream(server, "hll.add", name, batches())


def fill_dense(server: Server, name: str, keys: int) -> None:
    server.action("hll.create", name=name, lg_k=LG_K)
    copies = pa.array([build_sketch(range(DENSE_ITEMS), LG_K).compact] * 1000)
    chunks = (np.arange(first, min(first + len(copies), keys)) for first in range(0, keys, len(copies)))
    stream(server, "hll.merge", name, (pa.record_batch({"key": c, "sketch": copies[: len(c)]}) for c in chunks))


def disk_bytes(server: Server) -> int:
    """The size of the data directory, once background work has stopped changing it."""
    sizes: list[int] = []
    while len(sizes) < 4 or len(set(sizes[-4:])) > 1:
        time.sleep(1)
        with suppress(FileNotFoundError):
            sizes.append(sum(512 * file.stat().st_blocks for file in server.data.iterdir()))
    return sizes[-1]


def random_keys(keys: int, batches: int) -> list[pa.RecordBatch]:
    return [pa.record_batch({"key": rng.integers(keys, size=BATCH)}) for _ in range(batches)]


def lookups(b: Bench, redis: Redis) -> None:
    keys, requests = b.scaled(KEYS), 2_000_000
    batches = random_keys(keys, 256)
    millions = len(batches) * BATCH / 1e6
    with b.server() as server:
        fill(server, "sparse", keys)
        fill_dense(server, "dense", keys)
        disk_bytes(server)
        for form, items in [("sparse", SPARSE_ITEMS), ("dense", DENSE_ITEMS)]:
            redis.fill(keys, items, copies=form == "dense")
            seconds = b.alternate(
                RUNS,
                streamed=partial(stream, server, "hll.get", form, batches),
                in_turn=partial(in_turn, server, "hll.get", form, batches),
                redis=partial(redis.seconds, requests, keys, "PFCOUNT", "k:__rand_int__"),
            )
            peer = requests / 1e6 / seconds["redis"]
            work = f"`hll.get`, {keys:,} {form} sketches"
            # A key goes in, and comes back with its estimate.
            beside = "Redis PFCOUNT", peer, SOCKET, socket_rate() / 24e6
            b.record(Row(work, "M keys/s", millions / seconds["streamed"], *beside, target=10))
            b.record(Row(f"{work}, one batch at a time", "M keys/s", millions / seconds["in_turn"], *beside))


def random_items(keys: int, batches: int) -> list[pa.RecordBatch]:
    return [some.append_column("item", rng.integers(2**62, size=BATCH)) for some in random_keys(keys, batches)]


def add_to_new(b: Bench, send: Sender, batches: list[pa.RecordBatch], *flags: str) -> float:
    with b.server(*flags) as server:
        server.action("hll.create", name="s", lg_k=LG_K)
        return send(server, "hll.add", "s", batches)


def adds(b: Bench, redis: Redis) -> None:
    """Both start empty. Redis slows as its sketches grow, and is given an eighth of the adds."""
    keys = b.scaled(KEYS)
    batches = random_items(keys, b.scaled(512))
    total = len(batches) * BATCH
    # The log takes a key and a coupon for each item.
    records = [pa.py_buffer(bytes(12 * BATCH))] * len(batches)

    def theirs() -> float:
        redis.call("FLUSHALL")
        return redis.seconds(total // 8, keys, "PFADD", "k:__rand_int__", "__rand_int__")

    seconds = b.alternate(
        3,
        streamed=partial(add_to_new, b, stream, batches),
        in_turn=partial(add_to_new, b, in_turn, batches),
        redis=theirs,
        disk=partial(write_and_sync, b.directory / "log", records, sync_each=True),
    )
    rate = {name: total / 1e6 / taken for name, taken in seconds.items()}
    beside = "Redis PFADD, not persisted", rate["redis"] / 8, "writing and syncing each batch", rate["disk"]
    work = f"`hll.add`, durable, {total / 1e6:.0f} M items to {keys:,} keys"
    b.record(Row(work, "M items/s", rate["streamed"], *beside, target=10))
    b.record(Row(f"{work}, one batch at a time", "M items/s", rate["in_turn"], *beside))


def size(b: Bench, redis: Redis) -> None:
    keys = b.scaled(1_000_000)
    redis.call("FLUSHALL")
    empty = redis.used_bytes()
    redis.fill(keys, SPARSE_ITEMS)
    with b.server() as server:
        fill(server, "s", keys)
        ours, theirs = disk_bytes(server) / keys, (redis.used_bytes() - empty) / keys
    work = f"Size of {keys:,} sketches of {SPARSE_ITEMS} items"
    b.record(Row(work, "bytes a key on disk", ours, "Redis's memory", theirs, lower_is_better=True, target=1))


def many_keys(b: Bench, _: Redis) -> None:
    *fewer, most = sizes = [b.scaled(keys) for keys in (KEYS, 1_000_000, 10_000_000)]
    with b.server() as server:
        for keys in sizes:
            fill(server, f"s{keys}", keys)
        disk_bytes(server)
        calls = {f"s{keys}": partial(stream, server, "hll.get", f"s{keys}", random_keys(keys, 256)) for keys in sizes}
        seconds = b.alternate(RUNS, **calls)
    rate = {keys: 256 * BATCH / 1e6 / seconds[f"s{keys}"] for keys in sizes}
    work = f"`hll.get`, {most:,} sparse sketches"
    for keys in fewer:
        b.record(Row(work, "M keys/s", rate[most], f"ours at {keys:,}", rate[keys], target=0.5))


def run(b: Bench) -> None:
    with running_redis(b) as redis:
        for part in (lookups, adds, size, many_keys):
            if b.wants(part.__name__):
                part(b, redis)
