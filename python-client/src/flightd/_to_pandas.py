"""Arrow rows as a pandas DataFrame that has every value and label exactly."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from flightd._casts import map_type, without_views
from flightd._frames import describe_pandas_column
from flightd._shuffle import Indices


def add_index_columns(columns: list[str] | None, schema: pa.Schema) -> list[str] | None:
    """Return `columns`, followed by those of the pandas index that are missing from it."""
    if columns is None:
        return None
    return [*columns, *(name for name in _list_index_columns(schema) if name not in columns)]


def convert_to_pandas(rows: pa.Table, locate_rows: Callable[[], tuple[int, Indices | None]]) -> Any:
    """Convert rows that were read from a table.

    `locate_rows` returns the table's number of rows, and which of them these are unless they are all.
    """
    # pyarrow reads integers beside a null as float64, which rounds those above 2**53.
    nullable = {
        field.name: f"{'U' if pa.types.is_unsigned_integer(field.type) else ''}Int{field.type.bit_width}"
        for field, column in zip(rows.schema, rows.columns, strict=True)
        if pa.types.is_integer(field.type) and column.null_count
    }
    frame = _set_dtypes(_widen_dictionaries(rows), nullable).to_pandas(integer_object_nulls=True)
    levels = _list_index_columns(rows.schema)
    if not nullable.keys().isdisjoint(levels):
        _rebuild_index(frame, rows.select(levels), nullable)
    match (rows.schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range", "name": name, "start": start, "stop": stop, "step": step}] if (start, step) != (0, 1):
            _apply_range_index(frame, range(start, stop, step), name, *locate_rows())
    return frame


def _list_index_columns(schema: pa.Schema) -> list[str]:
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in levels if isinstance(name, str) and name in schema.names]


def _widen_dictionaries(rows: pa.Table) -> pa.Table:
    """Give dictionaries indices that can number the union of all chunks' values, and values that pyarrow can decode."""

    def widen(dtype: pa.DataType) -> pa.DataType:
        if not pa.types.is_dictionary(dtype):
            return dtype
        indices = pa.int32() if dtype.index_type.bit_width < 32 else dtype.index_type
        return pa.dictionary(indices, without_views(dtype.value_type), dtype.ordered)

    for i, field in enumerate(rows.schema):
        if (wide := map_type(field.type, widen)) != field.type:
            rows = rows.set_column(i, field.with_type(wide), rows.column(i).cast(wide))
    return rows


def _set_dtypes(rows: pa.Table, dtypes: dict[str, str]) -> pa.Table:
    """Give columns pandas dtypes in the schema's metadata, unless they have one of pyarrow's."""
    if not dtypes:
        return rows
    document = rows.schema.pandas_metadata or {"index_columns": [], "columns": []}
    entries = {entry.get("field_name", entry["name"]): entry for entry in document["columns"]}
    for name, dtype in dtypes.items():
        entry = entries.setdefault(name, describe_pandas_column(name, dtype))
        if not entry["numpy_type"].endswith("[pyarrow]"):
            entry["numpy_type"] = dtype
    return rows.replace_schema_metadata({"pandas": json.dumps({**document, "columns": list(entries.values())})})


def _rebuild_index(frame: Any, levels: pa.Table, dtypes: dict[str, str]) -> None:
    """Replace the index, to whose levels pyarrow applies no dtype."""
    import pandas as pd

    columns = _set_dtypes(_widen_dictionaries(levels).replace_schema_metadata(), dtypes).to_pandas()
    index = pd.MultiIndex.from_frame(columns, names=frame.index.names)
    frame.index = index if index.nlevels > 1 else pd.Index(columns.iloc[:, 0].array, name=frame.index.name)


def _apply_range_index(frame: Any, labels: range, name: Any, row_count: int, selected: Indices | None) -> None:
    """Label rows by a range that is only in the metadata, and that pyarrow would apply by position or not at all."""
    import pandas as pd

    if len(labels) != row_count:
        frame.index = pd.RangeIndex(len(frame))
    elif selected is not None:
        frame.index = pd.Index(labels.start + labels.step * selected, name=name)
