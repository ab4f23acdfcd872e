"""What users pass as the keys of sketches, turned into the columns of a set."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._casts import converting
from flightd._columns import column_of, integers
from flightd._errors import InvalidArgumentError
from flightd._inputs import source_of

_TYPES: dict[object, str] = {
    **{str: "string", bytes: "binary", int: "int64", date: "date32", datetime: "timestamp"},
    **{pa.string(): "string", pa.binary(): "binary", pa.int64(): "int64", pa.date32(): "date32"},
    **{float: "float64", pa.float64(): "float64"},
}


def declared(key_columns: Mapping[str, Any]) -> list[Json]:
    """The field `key_columns`. The server refuses a type that it does not know."""
    if not isinstance(key_columns, Mapping):
        raise InvalidArgumentError(f'key_columns must map names to types, as {{"url": str}} does, not {key_columns!r}')
    return [{"name": name, "type": encode_type(kind)} for name, kind in key_columns.items()]


def encode_type(kind: Any) -> str | None:
    """Return the protocol's name for the Python or Arrow type of a key column or of items."""
    if kind is None:
        return None
    return "timestamp" if isinstance(kind, pa.TimestampType) else _TYPES.get(kind, str(kind))


def is_one(keys: Any, columns: pa.Schema) -> bool:
    """Whether this is one key: a value, or a tuple of them if the key has several columns."""
    if len(columns) == 1:
        return _is_value(keys)
    return isinstance(keys, tuple) and bool(keys) and all(map(_is_value, keys))


def key_table(keys: Any, columns: pa.Schema) -> pa.Table:
    """One key or many, as a table of the set's columns."""
    keys = [keys] if is_one(keys, columns) else keys
    if _is_table(keys):
        source = source_of(keys)
        if missing := [name for name in columns.names if name not in source.schema.names]:
            raise InvalidArgumentError(f"the keys lack the columns {missing}; they have {source.schema.names}")
        table = pa.Table.from_batches(source.batches(), source.schema)
        values = table.select(columns.names).columns
    elif len(columns) == 1:
        values = [keys]
    else:
        rows = [keys] if _is_value(keys) else list(keys)
        for row in rows:
            if not isinstance(row, tuple | list) or len(row) != len(columns):
                raise InvalidArgumentError(f"a key must be a tuple of {tuple(columns.names)}, not {row!r:.80}")
        values = [[row[i] for row in rows] for i in range(len(columns))]
    return pa.table([_column(some, field) for some, field in zip(values, columns, strict=True)], columns.names)


def key_lists(groups: Any, columns: pa.Schema) -> pa.Array | pa.ChunkedArray:
    """The column `keys` of a union."""
    if columns.types == [pa.int64()] or not isinstance(groups, Sequence):
        return column_of(groups, pa.list_(columns.types[0]) if len(columns) == 1 else None, "groups")
    if any(map(_is_value, groups)):
        raise InvalidArgumentError("groups must be lists of keys")
    keys = key_table([key for group in groups for key in group], columns)
    items = pa.StructArray.from_arrays([column.combine_chunks() for column in keys.columns], columns.names)
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, groups)]), items)


def _is_value(value: Any) -> bool:
    return bool(np.isscalar(value)) or isinstance(value, date)


def _is_table(keys: Any) -> bool:
    rows_by_name = isinstance(keys, list) and bool(keys) and isinstance(keys[0], Mapping)
    return rows_by_name or isinstance(keys, Mapping) or hasattr(keys, "columns")


def _column(values: Any, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    if field.type == pa.int64():
        return integers(values, "keys" if field.name == "key" else f"the keys' {field.name!r}")
    column = column_of(values, what=f"the keys' {field.name!r}")
    if len(column) == 0 or (field.type == pa.date32() and pa.types.is_string(column.type)):
        with converting(f"the keys' {field.name!r}"):
            return column.cast(field.type)
    return column
