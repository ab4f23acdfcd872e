"""The training loader, beside loops over a memory-mapped token file, Vortex and Lance."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lance
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import vortex

import flightd
from harness import Bench, Row

Indices = npt.NDArray[np.int64]
MEMMAP = "a loop over np.memmap"
EOS, LENGTH = 50256, 2048


def run(b: Bench) -> None:
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(1, 1025, b.scaled(1 << 20)))])
    values = rng.integers(0, EOS, offsets[-1], np.uint16)
    table = pa.table({"tokens": pa.ListArray.from_arrays(offsets.astype(np.int32), values)})
    values.tofile(b.directory / "tokens.bin")
    tokens = np.memmap(b.directory / "tokens.bin", np.uint16, "r")
    with b.server() as server:
        near = flightd.connect(server.uri, progress=False).create_table("corpus", table)
        far = flightd.connect(server.uri, progress=False, shared_memory=False).table("corpus")
        if b.wants("padded"):
            padded(b, table, tokens, offsets, near, far)
        if b.wants("packed"):
            packed(b, tokens, offsets, near, far)


def draining(steps: int, batches: Callable[[], Iterable[Any]]) -> Callable[[], None]:
    def drain() -> None:
        assert sum(1 for _ in itertools.islice(batches(), steps)) == steps

    return drain


def shuffled(table: flightd.Table) -> Indices:
    """The loader's own order, which the peers are given for nothing."""
    return table.loader(len(table)).rows(0)


def padded(
    b: Bench, table: pa.Table, tokens: np.memmap[Any, Any], offsets: Indices, near: flightd.Table, far: flightd.Table
) -> None:
    order, in_lance = shuffled(near), lance.write_dataset(table, b.directory / "corpus.lance")
    vortex.io.write(table, str(b.directory / "corpus.vortex"))
    in_vortex = vortex.open(str(b.directory / "corpus.vortex"), memory_map=True)

    def loop(rows: Indices) -> npt.NDArray[np.uint16]:
        starts, stops = offsets[rows], offsets[rows + 1]
        matrix = np.zeros((len(rows), (stops - starts).max()), np.uint16)
        for i, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
            matrix[i, : stop - start] = tokens[start:stop]
        return matrix

    def from_vortex(rows: Indices) -> pa.Table:
        return in_vortex.scan(indices=vortex.array(pa.array(np.sort(rows), pa.uint64()))).to_arrow().read_all()

    for size in (8, 256, 1024):
        steps = min(len(order), 1 << 18) // size
        batches, few = order[: steps * size].reshape(steps, size), min(steps, max(8, 2048 // size))
        loaders = [side.loader(size, pad=0) for side in (near, far)]
        assert all(np.array_equal(loader[1]["tokens"], loop(batches[1])) for loader in loaders)
        seconds = b.alternate(
            5,
            near=draining(steps, loaders[0].__iter__),
            far=draining(steps, loaders[1].__iter__),
            loop=draining(steps, functools.partial(map, loop, batches)),
            vortex=draining(few, functools.partial(map, from_vortex, batches)),
            lance=draining(few, functools.partial(map, in_lance.take, batches)),
        )
        rates = {name: (few if name in ("vortex", "lance") else steps) * size / s / 1e3 for name, s in seconds.items()}
        work = f"Shuffled, padded batches of {size:,}"
        for peer, name in (("loop", MEMMAP), ("vortex", "Vortex, not padding"), ("lance", "Lance, not padding")):
            b.record(Row(work, "k rows/s", rates["near"], name, rates[peer], target=1 if peer == "loop" else None))
        b.record(Row(f"{work}, over TCP", "k rows/s", rates["far"], MEMMAP, rates["loop"]))


def packed(b: Bench, tokens: np.memmap[Any, Any], offsets: Indices, near: flightd.Table, far: flightd.Table) -> None:
    order, cells, ramp = shuffled(near), 8 * LENGTH, np.arange(LENGTH)

    def loop() -> Iterator[dict[str, npt.NDArray[Any]]]:
        matrix, positions, filled = np.empty(cells, np.uint16), np.empty(cells, np.int64), 0
        for row in order:
            start, stop = offsets[row : row + 2].tolist()
            while start <= stop:
                count = min(stop + 1 - start, LENGTH - filled % LENGTH)
                own = min(count, stop - start)
                matrix[filled : filled + own] = tokens[start : start + own]
                if own < count:
                    matrix[filled + own] = EOS
                positions[filled : filled + count] = ramp[:count]
                start, filled = start + count, filled + count
                if filled == cells:
                    yield {"tokens": matrix.reshape(8, LENGTH), "position_ids": positions.reshape(8, LENGTH)}
                    matrix, positions, filled = np.empty(cells, np.uint16), np.empty(cells, np.int64), 0

    loaders = [side.loader(8, pack=LENGTH, eos=EOS) for side in (near, far)]
    for ours, theirs in itertools.islice(zip(loaders[0], loop(), strict=False), 100):
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)
    steps = min(len(loaders[0]) - 1, 8192)
    seconds = b.alternate(
        5,
        near=draining(steps, loaders[0].__iter__),
        far=draining(steps, loaders[1].__iter__),
        loop=draining(steps, loop),
    )
    rates = {name: steps * cells / taken / 1e6 for name, taken in seconds.items()}
    work = "Packed batches of 8 by 2,048"
    b.record(Row(work, "M tokens/s", rates["near"], MEMMAP, rates["loop"], target=1))
    b.record(Row(f"{work}, over TCP", "M tokens/s", rates["far"], "on the same host", rates["near"], target=1 / 3))
