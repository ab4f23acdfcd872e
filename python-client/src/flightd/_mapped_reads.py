"""Which reads of a table use its mapped rows. A result of None leaves the read, or its error, to Flight."""

from typing import Any

import numpy as np
import pyarrow as pa

from flightd._mapped_rows import MAX_TAKE_ROWS
from flightd._watch import Watcher


def is_row_index(key: object) -> bool:
    return type(key) is int or isinstance(key, np.integer)


def read_item(watcher: Watcher, key: Any) -> dict[str, Any] | pa.Table | None:
    """Return `table[key]` for a row index, a short slice or a few indices."""
    is_one_row = is_row_index(key)
    indices = [int(key)] if is_one_row else _to_short_list(key)
    if not (indices or isinstance(key, slice)) or (version := watcher.get_version()) is None:
        return None
    row_count = version.row_count
    if isinstance(key, slice):
        indices = _to_short_list(range(row_count)[key])
    if not indices or min(indices) < -row_count or max(indices) >= row_count:
        return None
    if is_one_row:
        return version.get_row(indices[0] % row_count)
    indices = [index % row_count for index in indices]
    taken = version.take_mapped(indices, None)
    return version.fetch_rows(indices) if taken is None else taken


def take_rows(watcher: Watcher, rows: Any, columns: list[str] | None) -> pa.Table | None:
    """Return `table.take(rows, columns)` for a few rows."""
    indices = _to_short_list(rows)
    if not indices or (version := watcher.get_version()) is None:
        return None
    if min(indices) < 0 or max(indices) >= version.row_count:
        return None
    return version.take_mapped(indices, columns)


def _to_short_list(rows: object) -> list[int]:
    """Return `rows` as a list if they are at most MAX_TAKE_ROWS integers, and otherwise an empty list."""
    if type(rows) is np.ndarray:
        return rows.tolist() if rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows) <= MAX_TAKE_ROWS else []
    if isinstance(rows, list | range) and len(rows) <= MAX_TAKE_ROWS and all(map(is_row_index, rows)):
        return list(map(int, rows))
    return []
