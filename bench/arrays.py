"""Array joins, beside Dask with Zarr on the same cores and disk."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import NDArray

from devserver import Server, command
from harness import Bench, Row, dropping
from limits import DISK, on_warm_pages, write_and_sync

Cells = NDArray[np.float64]
MIB = 1 << 20
DASK = "Dask with Zarr"


def run(b: Bench) -> None:
    if b.wants("joins"):
        joins(b)
    if b.wants("rows"):
        rows_with_columns(b)


def load(server: Server, name: str, cells: Cells, chunks: tuple[int, int]) -> None:
    server.action("array.create", name=name, dtype="float64", shape=cells.shape, chunks=chunks)
    index = pa.list_(pa.int64())
    schema = pa.schema({"start": index, "shape": index, "values": pa.list_(pa.float64())})
    writer, _ = server.client.do_put(command("array.write", name=name), schema)
    with writer:
        for row in range(0, len(cells), chunks[0]):
            band = cells[row : row + chunks[0]]
            values = pa.ListArray.from_arrays([0, band.size], band.ravel())
            writer.write_batch(pa.record_batch([[[row, 0]], [band.shape], values], schema))


def join(server: Server, left: str, right: str, **options: Any) -> dict[str, Any]:
    """Runs a join, by default an addition, and returns the last row of its reply."""
    request = {"left": {"name": left}, "right": {"name": right}, "fn": "add", **options}
    writer, reader = server.client.do_exchange(command("array.join", **request))
    with writer:
        last: dict[str, Any] = reader.read_all().to_pylist()[-1]
    return last


def timed_store(server: Server, left: str, right: str) -> float:
    with dropping(server, "out"):
        start = time.perf_counter()
        join(server, left, right, out={"name": "out"})
        return time.perf_counter() - start


def zarr_array(path: Path, shape: tuple[int, ...], chunks: tuple[int, int]) -> Any:
    return zarr.create_array(str(path), shape=shape, chunks=chunks, dtype="f8", compressors=None, overwrite=True)


def dask_store(path: Path, result: Any) -> float:
    out = zarr_array(path, result.shape, (512, 512))
    start = time.perf_counter()
    # Tasks that shared a chunk of the output would overwrite each other's cells.
    da.store(result.rechunk(out.chunks), out, lock=False)
    seconds = time.perf_counter() - start
    os.sync()  # or the next contender would wait for these pages
    return seconds


def joins(b: Bench) -> None:
    n = round(8192 * math.sqrt(b.scale))
    left, right = np.random.default_rng(0).random((2, n, n))
    result = left + right
    arrays = {"left": (left, (512, 512)), "aligned": (right, (512, 512)), "misaligned": (right, (300, 700))}
    with b.server("--retention", "1s") as server:
        lazy = {}
        for name, (cells, chunks) in arrays.items():
            load(server, name, cells, chunks)
            stored = zarr_array(b.directory / name, cells.shape, chunks)
            stored[:] = cells
            lazy[name] = da.from_zarr(stored)  # type: ignore[no-untyped-call]
        os.sync()

        for name, chunking in (("aligned", "512² with 512²"), ("misaligned", "512² with 300 by 700")):
            work, total = f"{n}² float64, chunks {chunking}", lazy["left"] + lazy[name]
            assert math.isclose(join(server, "left", name, reduce=["sum"])["sum"], result.sum(), rel_tol=1e-12)
            seconds = b.alternate(
                5,
                ours=partial(join, server, "left", name, reduce=["sum"]),
                dask=total.sum().compute,
                numpy=partial(np.add, left, right, out=result),
            )
            row = partial(Row, f"Join and sum, {work}", "s", seconds["ours"], lower_is_better=True)
            b.record(row(DASK, seconds["dask"], target=10))
            if name == "aligned":
                b.record(row("NumPy's add in RAM", seconds["numpy"], target=0.5))

            warm = partial(on_warm_pages, b.directory, result.nbytes)
            seconds = b.alternate(
                5,
                ours=warm(partial(timed_store, server, "left", name)),
                dask=warm(partial(dask_store, b.directory / "out", total)),
                disk=warm(partial(write_and_sync, b.directory / "plain", [pa.py_buffer(result)])),
            )
            row = partial(Row, f"Join stored durably, {work}", "s", seconds["ours"], lower_is_better=True)
            b.record(row(f"{DASK}, not synced", seconds["dask"], target=3 if name == "misaligned" else None))
            b.record(row(DISK, seconds["disk"], target=0.77))


def crossed_join(b: Bench, cells: int) -> tuple[float, int]:
    """Stores the sum of an array in rows and one in columns. Returns ns a cell, and peak anonymous bytes."""
    n = math.isqrt(cells)
    line = np.arange(n, dtype=np.float64)
    with b.server("--memory-limit", "256MiB") as server, ThreadPoolExecutor(1) as pool:
        load(server, "across", line[None, :], (1, n))
        load(server, "down", line[:, None], (n, 1))
        join(server, "across", "down", chunks=[1, n], out={"name": "rows"})
        join(server, "across", "down", fn="subtract", chunks=[n, 1], out={"name": "columns"})
        start, peak = time.perf_counter(), 0
        running = pool.submit(join, server, "rows", "columns", out={"name": "out"})
        while not running.done():
            peak = max(peak, server.anonymous_bytes())
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        running.result()
        load(server, "expected", 2 * line[None, :], (1, n))
        assert join(server, "out", "expected", fn="subtract", reduce=["min", "max"]) == {"min": 0, "max": 0}
    return seconds / n**2 * 1e9, peak


def rows_with_columns(b: Bench) -> None:
    cells = b.scaled(4096 * MIB // 8)
    whole, peak = crossed_join(b, cells)
    work = f"Row chunks with column chunks, stored, {cells * 8 / 2**30:.2g} GiB a side, limit 256 MiB"
    b.record(Row(work, "ns a cell", whole, lower_is_better=True))
    b.record(Row(f"{work}: anonymous memory", "MiB", peak / MIB, lower_is_better=True, target=512))
