"""Single rows and small takes from a table's mapped files.

The table is divided into windows of rows. `table.map` verifies a whole window, so one is mapped
only after several reads of it have gone over Flight. A few reads of a large table then do not
load more of it from the disk than they need.
"""

import itertools
import math
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from flightd import _mapped
from flightd._call import Json
from flightd._errors import InternalError, NotFoundError
from flightd._rows import take
from flightd._session import Session
from flightd._training.layers import Stretches, stretches_of

# A take costs a few microseconds for each row and array. Past these limits the server is faster.
MAX_TAKE_ROWS = 256
_MAX_TAKE_ARRAYS = 2048

_WINDOW_BYTES = 4 << 20
# Each window of an edited table needs its files verified and parsed whole.
_EDITED_WINDOW_BYTES = 256 << 20
# For each _WINDOW_BYTES of a window.
_MISSES_BEFORE_MAPPING = 3
# Bounds the heap that describes the mapped batches of one version, at about 300 bytes an array.
_MAX_ARRAYS = 1 << 19

# Batches, and the table's row number of each one's first row.
type _Window = tuple[list[pa.RecordBatch], list[int]]


class _Windows:
    """The windows of one size. The entry of a window that cannot be mapped is None."""

    def __init__(self, row_count: int, byte_count: int, *, is_edited: bool) -> None:
        window_bytes = max(1, min(byte_count, _EDITED_WINDOW_BYTES if is_edited else _WINDOW_BYTES))
        self.is_edited = is_edited
        self.row_count = max(1, row_count * window_bytes // max(1, byte_count))
        self.miss_threshold = _MISSES_BEFORE_MAPPING * math.ceil(window_bytes / _WINDOW_BYTES)
        self.mapped: dict[int, _Window | None] = {}
        self.miss_counts: Counter[int] = Counter()
        self.array_count = 0


class MappedVersion:
    """One version of a table. Results are copies, so only this object keeps its files mapped.

    Threads may share it: a race at worst maps a window twice.
    """

    def __init__(self, session: Session, ref: Json, row_count: int, byte_count: int) -> None:
        self.ref, self.row_count = ref, row_count
        self._session, self._byte_count = session, byte_count
        self._files: _mapped.Files = {}
        self._windows = _Windows(row_count, byte_count, is_edited=False)

    def get_row(self, index: int) -> dict[str, Any]:
        """Return a row, for 0 <= index < row_count."""
        if found := self._locate_row(index):
            batch, offset = found
            return {name: column[offset].as_py() for name, column in zip(self._names, batch.columns, strict=True)}
        return dict(self.fetch_rows([index]).to_pylist()[0])

    def fetch_rows(self, indices: Sequence[int]) -> pa.Table:
        """Take rows over Flight."""
        return take(self._session, self.ref, None, pa.array(indices, pa.int64()), lengths=False)

    def take_mapped(self, indices: Sequence[int], columns: list[str] | None) -> pa.Table | None:
        """Return at least one row, each in [0, row_count), or None if the take must go over Flight."""
        locations = [found for index in indices if (found := self._locate_row(index))]
        if len(locations) < len(indices):
            return None
        costs = self._take_costs
        if columns is None:
            cost = sum(costs.values())
        elif columns and len(costs.keys() & columns) == len(columns):
            cost = sum(costs[name] for name in columns)
        else:
            return None
        if cost * len(indices) > _MAX_TAKE_ARRAYS:
            return None
        if columns is not None:
            locations = [(batch.select(columns), offset) for batch, offset in locations]
        try:
            return pa.Table.from_batches([pa.concat_batches([batch.slice(offset, 1) for batch, offset in locations])])
        except pa.ArrowInvalid:  # The values overflow one array's offsets.
            return None

    def has_deleted_file(self) -> bool:
        return not all(os.path.exists(path) for path, _, _ in list(self._files))

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._session.plan({"op": "table.scan", **self.ref, "stop": 0}).schema

    @cached_property
    def _names(self) -> list[str]:
        return list(self._schema.names)

    @cached_property
    def _take_costs(self) -> dict[str, float]:
        """Each column's number of arrays. It is infinite if concatenation would not copy all its buffers."""
        return {
            field.name: sum(math.inf if _is_view(dtype) else 1 for dtype in _walk_type(field.type))
            for field in self._schema
        }

    def _locate_row(self, index: int) -> tuple[pa.RecordBatch, int] | None:
        windows = self._windows
        number = index // windows.row_count
        window = windows.mapped.get(number) or self._record_miss(windows, number)
        if window is None:
            return None
        batches, starts = window
        position = bisect_right(starts, index) - 1
        return batches[position], index - starts[position]

    def _record_miss(self, windows: _Windows, number: int) -> _Window | None:
        """Count a read of a window that is not mapped, and map it at the threshold."""
        windows.miss_counts[number] += 1
        if number in windows.mapped or windows.miss_counts[number] < windows.miss_threshold:
            return None
        window = None
        try:
            window = self._map_window(windows, number)
        except _mapped.EditedError:
            self._windows = _Windows(self.row_count, self._byte_count, is_edited=True)
        except _mapped.UnmappableError, InternalError, NotFoundError:
            pass  # Flight reports corruption only in the rows and columns that are read.
        windows.mapped[number] = window
        return window

    def _map_window(self, windows: _Windows, number: int) -> _Window | None:
        schema = self._schema
        types = [dtype for field in schema for dtype in _walk_type(field.type)]
        has_unique_names = len(set(schema.names)) == len(schema) > 0
        if not has_unique_names or any(map(pa.types.is_dictionary, types)) or windows.array_count >= _MAX_ARRAYS:
            return None
        start = number * windows.row_count
        stop = min(self.row_count, start + windows.row_count)
        batches: list[pa.RecordBatch] = []
        for part in _mapped.parts(self._session, self.ref, start, stop, (), self._files, at_random=windows.is_edited):
            columns = stretches_of(part, range(len(schema)))
            batch_count = len(batches) + max(len(column.counts) for column in columns)
            if windows.array_count + batch_count * len(types) > _MAX_ARRAYS:
                return None
            arrays = [_join_stretches(column, field.type) for column, field in zip(columns, schema, strict=True)]
            batches += pa.Table.from_arrays(arrays, schema=schema).to_batches()
        windows.array_count += len(batches) * len(types)
        return batches, list(itertools.accumulate(map(len, batches[:-1]), initial=start))


def _join_stretches(stretches: Stretches, dtype: pa.DataType) -> pa.ChunkedArray:
    # A segment has the metadata, and the names of lists' children, of the append that made it.
    arrays = [
        array if array.type.equals(dtype, check_metadata=True) else array.view(dtype) for array in stretches.arrays
    ]
    ranges = zip(stretches.which.tolist(), stretches.skips.tolist(), stretches.counts.tolist(), strict=True)
    return pa.chunked_array([arrays[index].slice(offset, length) for index, offset, length in ranges], dtype)


def _walk_type(dtype: pa.DataType) -> Iterator[pa.DataType]:
    """Yield the storage type of each array in a column, its children's too."""
    if isinstance(dtype, pa.BaseExtensionType):
        dtype = dtype.storage_type
    yield dtype
    for index in range(dtype.num_fields):
        yield from _walk_type(dtype.field(index).type)


def _is_view(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(dtype) or pa.types.is_binary_view(dtype))
