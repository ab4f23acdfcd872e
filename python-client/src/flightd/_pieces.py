"""Between NumPy arrays and pieces, the rows in which cells travel."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._cells import Cells
from flightd._indexing import Box, Selection
from flightd._progress import Report
from flightd._shuffle import Indices


def piece_schema(dtype: np.dtype[Any]) -> pa.Schema:
    """The columns of an upload."""
    indices = pa.list_(pa.int64())
    return pa.schema({"start": indices, "shape": indices, "values": pa.list_(pa.from_numpy_dtype(dtype))})


def to_pieces(starts: Indices, shapes: Indices, cells: Cells) -> pa.RecordBatch:
    """A piece for each row of `starts` and `shapes`. `cells` has their values, one after another."""
    count, rank = starts.shape
    bounds = np.arange(count + 1, dtype=np.int32) * rank
    offsets = np.concatenate([[0], np.cumsum(shapes.prod(axis=1))]).astype(np.int32)
    columns = [(bounds, starts), (bounds, shapes), (offsets, cells)]
    lists = [pa.ListArray.from_arrays(ends, values.ravel()) for ends, values in columns]
    return pa.RecordBatch.from_arrays(lists, schema=piece_schema(cells.dtype))


def scattered_pieces(selection: Selection, value: Cells) -> Iterator[pa.RecordBatch]:
    """Assign `value` to cells that are not one box, as runs along the last axis.

    No other cell is read and written back, which would undo what another writer did meanwhile.
    """
    block, chosen = np.empty(selection.shape, value.dtype), np.zeros(selection.shape, bool)
    block[selection.key] = value
    chosen[selection.key] = True
    axes = [np.asarray(axis, np.int64) for axis in selection.axes]
    flat = np.flatnonzero(chosen)
    for first in range(0, len(flat), 1 << 15):
        part = flat[first : first + (1 << 15)]
        cells = np.stack([axis[i] for axis, i in zip(axes, np.unravel_index(part, block.shape), strict=True)], axis=1)
        next_in_row = [0] * (len(axes) - 1) + [1]
        heads = np.flatnonzero(np.concatenate([[True], (np.diff(cells, axis=0) != next_in_row).any(axis=1)]))
        shapes = np.ones((len(heads), len(axes)), np.int64)
        shapes[:, -1] = np.diff(heads, append=len(part))
        yield to_pieces(cells[heads], shapes, block.ravel()[part])


def from_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Box, Cells]]:
    """Each piece's box, and a view of its cells."""
    for batch in batches:
        values = batch["values"]
        flat, offsets = values.values.to_numpy(zero_copy_only=False), values.offsets.to_pylist()
        for i, (start, shape) in enumerate(zip(batch["start"].to_pylist(), batch["shape"].to_pylist(), strict=True)):
            yield (start, shape), flat[offsets[i] : offsets[i + 1]].reshape(shape)


def box_of(schema: pa.Schema) -> Box:
    """The box that a reply covers."""
    return json.loads(schema.metadata[b"start"]), json.loads(schema.metadata[b"shape"])


def chunks_of(schema: pa.Schema) -> list[int]:
    """The chunk shape by which a reply's pieces are numbered."""
    return list(json.loads(schema.metadata[b"chunks"]))


def dtype_of(schema: pa.Schema) -> np.dtype[Any]:
    """The type of a reply's cells."""
    dtype: np.dtype[Any] = np.asarray(pa.array([], schema.field("values").type.value_type)).dtype
    return dtype


def assemble(schema: pa.Schema, batches: Iterable[pa.RecordBatch], report: Report | None = None) -> Cells:
    """The whole box of a reply."""
    origin, extent = box_of(schema)
    result = np.empty(extent, dtype_of(schema))
    done = 0
    for (start, shape), cells in from_pieces(batches):
        result[tuple(slice(s - o, s - o + n) for s, o, n in zip(start, origin, shape, strict=True))] = cells
        done += cells.nbytes
        if report:
            report(done, result.nbytes)
    return result
