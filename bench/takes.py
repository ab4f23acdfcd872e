"""Single rows and small takes on the server's host, beside a mapped Hugging Face dataset."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

import flightd
from harness import Bench, Row

TAKE_ROW_COUNT = 32


def run(b: Bench) -> None:
    datasets.disable_progress_bars()
    for max_length in (511, 7):
        compare_reads(b, max_length)


def compare_reads(b: Bench, max_length: int) -> None:
    rng = np.random.default_rng(0)
    row_count = b.scaled(1 << 20)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, max_length + 1, row_count))]).astype(np.int32)
    tokens = pa.ListArray.from_arrays(offsets, rng.integers(50_000, size=offsets[-1], dtype=np.int32))
    data = pa.table({"id": np.arange(row_count), "tokens": tokens})
    directory = b.directory / f"dataset{max_length}"
    datasets.Dataset(data, fingerprint="takes").save_to_disk(directory)
    dataset = datasets.load_from_disk(directory, keep_in_memory=False)
    arrow_dataset = dataset.with_format("arrow")
    indices = rng.integers(row_count, size=20_000).tolist()
    index_lists = rng.integers(row_count, size=(2_000, TAKE_ROW_COUNT)).tolist()

    def compare(work: str, keys: Sequence[Any], read: Callable[[Any], object], peer: Callable[[Any], object]) -> None:
        seconds = b.alternate(5, flightd=partial(time_reads, read, keys), peer=partial(time_reads, peer, keys))
        flightd_time, peer_time = seconds["flightd"] * 1e6, seconds["peer"] * 1e6
        work = f"{work}, rows of 1 to {max_length} tokens"
        b.record(Row(work, "µs", flightd_time, "Hugging Face, mapped", peer_time, lower_is_better=True, target=1))

    with b.server() as server:
        db = flightd.connect(server.uri, progress=False)
        table = db.create_table("docs", data)
        compare("`table[i]`", indices, table.__getitem__, dataset.__getitem__)
        work = f"A take of {TAKE_ROW_COUNT} rows"
        compare(f"{work} as dicts, for a DataLoader", index_lists[:500], table.__getitems__, dataset.__getitems__)
        # The peer returns a slice of its mapping for each row, and reads no value until they are combined.
        compare(
            f"{work} as one Arrow batch", index_lists, table.take, lambda rows: arrow_dataset[rows].combine_chunks()
        )
        assert all(table[index] == dataset[index] for index in indices[:100])
        assert table.take(index_lists[0]).to_pydict() == dataset[index_lists[0]]


def time_reads(read: Callable[[Any], object], keys: Sequence[Any]) -> float:
    """Return the mean seconds of a read."""
    start = time.perf_counter()
    for key in keys:
        read(key)
    return (time.perf_counter() - start) / len(keys)
