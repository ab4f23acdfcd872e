"""Assigning a value to the cells of a selection: the pieces to upload."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._cells import Cells, cells_of, is_sliced
from flightd._errors import InvalidArgumentError
from flightd._grids import BLOCK_BYTES, dims_of
from flightd._indexing import Box, Selection, blocks
from flightd._inputs import Source
from flightd._pieces import piece_schema, scattered_pieces, to_pieces
from flightd._progress import progress


@dataclass(frozen=True)
class Target:
    """The array that is written to, which need not exist yet."""

    name: str
    dtype: np.dtype[Any]
    chunks: Sequence[int]
    # What masked cells become. With None they are refused.
    missing: Any
    progress: bool
    rounding: bool = True

    def pieces(self, selection: Selection, value: Any) -> Source:
        """What `array[selection] = value` uploads. A value of the selection's shape is read a block at a time."""
        box = selection.box()

        def batches() -> Iterator[pa.RecordBatch]:
            if box is None:
                yield from scattered_pieces(selection, self._cells(value))
            elif math.prod(selection.shape):
                yield from self._box_pieces(box, self._spread(value, selection))

        return Source(piece_schema(self.dtype), batches, repeatable=True)

    def _cells(self, value: Any) -> Cells:
        try:
            return cells_of(value, self.dtype, self.missing, rounding=self.rounding)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"cannot write to {self.name!r}: {error}") from None

    def _box_pieces(self, box: Box, source: Any) -> Iterator[pa.RecordBatch]:
        done, total = 0, math.prod(box[1]) * self.dtype.itemsize
        with progress(self.progress and total > BLOCK_BYTES, self.name, "B") as report:
            for read in self._reads(box, source):
                block = self._cells(source[_within(read, box)])
                for start, shape in blocks(read, self.chunks, BLOCK_BYTES // self.dtype.itemsize):
                    cells = np.ascontiguousarray(block[_within((start, shape), read)])
                    yield to_pieces(np.array([start]), np.array([shape]), cells)
                    done += cells.nbytes
                    report(done, total)

    def _reads(self, box: Box, source: Any) -> Iterator[Box]:
        """The boxes in which to read a source. Dask computes a chunk anew for each read, so its are large."""
        own = getattr(source, "chunks", None)
        if not (isinstance(own, tuple) and own and isinstance(own[0], tuple)):
            return blocks(box, self.chunks, BLOCK_BYTES // self.dtype.itemsize)
        covering = [-(-max(lengths) // chunk) * chunk for lengths, chunk in zip(own, self.chunks, strict=True)]
        return blocks(box, covering, 16 * BLOCK_BYTES // self.dtype.itemsize)

    def _spread(self, value: Any, selection: Selection) -> Any:
        """`value` with the shape of the selected box, neither copied nor, if it has that shape, read."""
        forward = all(not isinstance(item, slice) or item.step == 1 for item in selection.key)
        result = np.broadcast_to(np.False_, selection.shape)[selection.key].shape
        if forward and is_sliced(value) and result == selection.shape == tuple(value.shape):
            return value
        cells = self._cells(value)
        while cells.ndim > len(result) and cells.shape[0] == 1:
            cells = cells[0]
        # Undo the key: drop the axes that None added, and put back those that integers took.
        undo = [
            item if isinstance(item, slice) else 0 if item is None else None
            for item in selection.key
            if item is not ...
        ]
        return np.broadcast_to(cells, result)[tuple(undo)]


def _within(box: Box, outer: Box) -> tuple[slice, ...]:
    return tuple(slice(s - o, s - o + n) for s, n, o in zip(*box, outer[0], strict=True))


def check_dims(name: str, dims: Sequence[str] | None, selection: Selection, value: Any) -> None:
    """Refuse a value that has one of the array's named axes in another place than the selection has."""
    given = dims_of(value)
    if not dims or not given:
        return
    selected = [None if axis is None else dims[axis] for axis in selection.result_axes()]
    for theirs, ours in zip(reversed(given), reversed(selected), strict=False):
        if theirs != ours and theirs in selected:
            raise InvalidArgumentError(
                f"the value has the dims {given}, and these cells of {name!r} have {tuple(selected)}; transpose it"
            )
