"""Which mapped batch holds each row of a column, also where the table has been edited."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from flightd._mapped import Layer, Part
from flightd._shuffle import Indices
from flightd._training.runs import starts_of


@dataclass(frozen=True)
class Stretches:
    """Rows of a column. Stretch i has `counts[i]` of them, from row `skips[i]` of `arrays[which[i]]`."""

    arrays: Sequence[pa.Array]
    which: Indices
    skips: Indices
    counts: Indices


def stretches_of(part: Part, columns: Sequence[int]) -> list[Stretches]:
    """The part's rows of the table's columns at these positions."""
    if part.layers:
        files = [list(pa.ipc.open_stream(layer.file)) for layer in part.layers]
        return [_edited(part, files, column) for column in columns]
    batches, *numbers = zip(*part.batches(), strict=True)
    skips, counts = (np.array(values, np.int64) for values in numbers)
    return [Stretches([batch.column(i) for batch in batches], np.arange(len(batches)), skips, counts) for i in columns]


def _edited(part: Part, files: Sequence[Sequence[pa.RecordBatch]], column: int) -> Stretches:
    """Follows the rules for layers in docs/formats.md."""
    gaps = [_Gaps(file[0]) if layer.role == "gaps" else None for layer, file in zip(part.layers, files, strict=True)]
    sources = [
        _Source(layer, file, column, [later for later in gaps[0 if layer.role == "patch" else i :] if later])
        for i, (layer, file) in enumerate(zip(part.layers, files, strict=True))
        if column in layer.columns
    ]
    stop = part.row + part.rows
    edges = np.unique(np.concatenate([[part.row, stop], *(source.edges() for source in sources)]))
    edges = edges[(edges >= part.row) & (edges <= stop)]
    which, skips = np.empty((2, len(edges) - 1), np.int64)
    arrays: list[pa.Array] = []
    for source in sorted(sources, key=lambda source: source.patched is not None):
        found, rows = source.find(edges[:-1])
        batch = np.searchsorted(source.starts, rows, side="right") - 1
        which[found], skips[found] = len(arrays) + batch, rows - source.starts[batch]
        arrays += source.arrays
    return Stretches(arrays, which, skips, np.diff(edges))


class _Gaps:
    """Runs of deleted rows."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.kept: Indices = batch.column(0).to_numpy()
        self._gone: Indices = np.concatenate([[0], batch.column(1).to_numpy()])

    def before(self, rows: Indices) -> Indices:
        """The numbers that remaining rows had before the deletion."""
        return rows + self._gone[np.searchsorted(self.kept, rows, side="right")]

    def after(self, rows: Indices) -> Indices:
        """The numbers that rows have after it. A deleted row gets that of the next which remains."""
        passed = np.searchsorted(self.kept + self._gone[1:], rows, side="right")
        next_gap: Indices = np.append(self.kept, np.iinfo(np.int64).max)[passed]
        numbers: Indices = np.minimum(rows - self._gone[passed], next_gap)
        return numbers


class _Source:
    """A layer that has values of the column, and the deletions that have renumbered its rows."""

    def __init__(self, layer: Layer, file: Sequence[pa.RecordBatch], column: int, gaps: Sequence[_Gaps]) -> None:
        self.arrays = [batch.column(layer.columns.index(column)) for batch in file]
        self.starts = starts_of(np.array([len(batch) for batch in file], np.int64))
        self.patched: Indices | None = None
        if layer.role == "patch":
            self.patched = np.concatenate([batch.column(0).to_numpy() for batch in file])
        self._gaps = gaps

    def edges(self) -> Indices:
        """The rows at which a stretch must end for this layer's sake."""
        rows = self.starts if self.patched is None else np.concatenate([self.patched, self.patched + 1])
        for gaps in self._gaps:
            rows = np.concatenate([gaps.after(rows), gaps.kept])
        return rows

    def find(self, rows: Indices) -> tuple[Indices, Indices]:
        """The places in `rows` of those that this layer has, and where they are in its file."""
        for gaps in reversed(self._gaps):
            rows = gaps.before(rows)
        if self.patched is None:
            return np.arange(len(rows)), rows
        _, found, within = np.intersect1d(rows, self.patched, assume_unique=True, return_indices=True)
        return found, within
