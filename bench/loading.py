"""Loading a folder of Parquet shards with `flightd put`, beside pyarrow converting it."""

import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from devserver import binary
from harness import Bench, Row, dropping

GIB, MIB = 1 << 30, 1 << 20
SHARDS, VOCABULARY, GROUP_ROWS = 16, 50_257, 16_384


def run(b: Bench) -> None:
    folder = b.directory / "shards"
    write_shards(folder, b.scaled(2 * GIB))
    size = sum(path.stat().st_size for path in folder.iterdir())
    heaps: list[int] = []
    with b.server("--retention", "1s") as server:

        def put() -> float:
            with dropping(server, "t"):
                start = time.perf_counter()
                command = [str(binary()), "put", "t", str(folder), "--server", server.address]
                # The collector reports the heap's size whenever that is at its greatest.
                env = {**os.environ, "GOGC": "100", "GODEBUG": "gctrace=1"}
                trace = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
                seconds = time.perf_counter() - start
                heap = max(int(n) for n in re.findall(r"\d+->(\d+)->\d+ MB", trace))
                heaps.append(heap + server.anonymous_bytes() // MIB)
            return seconds

        seconds = b.alternate(3, ours=put, peer=lambda: convert(folder, b.directory / "peer.arrow"))
    work = f"`flightd put` of {size / GIB:.2g} GiB of Parquet token shards"
    rates = {name: size / taken / 1e6 for name, taken in seconds.items()}
    b.record(Row(work, "MB/s", rates["ours"], "pyarrow, to a synced Arrow file", rates["peer"], target=0.8))
    b.record(Row("Its greatest heap, with the server's", "MiB", max(heaps), lower_is_better=True, target=512))


def write_shards(folder: Path, size: int) -> None:
    """About `size` bytes of files with pyarrow's default encodings: rows of 1 to 2,048 int32 tokens."""
    rng = np.random.default_rng(0)
    offsets = np.append(0, rng.integers(1, 2049, GROUP_ROWS).cumsum()).astype(np.int32)
    tokens = (rng.zipf(1.2, offsets[-1]) % VOCABULARY).astype(np.int32)
    group = pa.table({"id": np.arange(GROUP_ROWS), "tokens": pa.ListArray.from_arrays(offsets, tokens)})
    folder.mkdir()
    first = folder / "train-0.parquet"
    with first.open("wb") as file, pq.ParquetWriter(file, group.schema) as writer:
        while file.tell() < 0.95 * size / SHARDS:
            writer.write_table(group)
    content = first.read_bytes()
    for shard in range(1, max(2, round(size / len(content)))):
        (folder / f"train-{shard}.parquet").write_bytes(content)
    os.sync()


def convert(folder: Path, out: Path) -> float:
    start = time.perf_counter()
    dataset = ds.dataset(folder)
    with pa.OSFile(str(out), "wb") as file:
        with pa.ipc.new_file(file, dataset.schema) as writer:
            for batch in dataset.to_batches():
                writer.write_batch(batch)
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    out.unlink()
    return seconds
