"""Writing another library's filter as a condition, as far as the server would give the same rows."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_FAMILIES: dict[str, tuple[Callable[[pa.DataType], bool], ...]] = {
    "exact": (pa.types.is_integer, pa.types.is_decimal),
    "float": (pa.types.is_float32, pa.types.is_float64),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "binary": (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view, pa.types.is_fixed_size_binary),
    "boolean": (pa.types.is_boolean,),
    "date": (pa.types.is_date32,),
    "time": (pa.types.is_time,),
    "duration": (pa.types.is_duration,),
    "instant": (lambda t: pa.types.is_timestamp(t) and t.tz is not None,),
    "timestamp": (pa.types.is_timestamp,),
}


class UnsupportedError(Exception):
    """A part of a filter that stays with the library that it came from."""


@dataclass(frozen=True)
class Column:
    """A column, a field within one, or a length."""

    sql: str
    type: pa.DataType

    @property
    def family(self) -> str | None:
        return _family(self.type.value_type if pa.types.is_dictionary(self.type) else self.type)

    def field(self, name: str) -> Column:
        if not pa.types.is_struct(self.type) or (index := self.type.get_field_index(name)) < 0:
            raise UnsupportedError
        quoted = '"' + name.replace('"', '""') + '"'
        return Column(f"{self.sql}.{quoted}" if self.sql else quoted, self.type.field(index).type)

    def length(self) -> Column:
        return Column(f"len({self.sql})", pa.int64())

    def truth(self) -> str:
        if self.family != "boolean":
            raise UnsupportedError
        return self.sql


class Pushdown:
    """Collects the `where` and `params` of a filter's parts, all of which must hold."""

    def __init__(self, schema: pa.Schema) -> None:
        self.row = Column("", pa.struct(list(schema)))
        self.params: dict[str, Any] = {}
        self.where = ""
        # Whether `where` is all of the filter.
        self.complete = True

    def add[Part](self, parts: Iterable[Part], translate: Callable[[Part], str]) -> None:
        translated = []
        for part in parts:
            before = dict(self.params)
            with contextlib.suppress(UnsupportedError, RecursionError):
                translated.append(translate(part))
                continue
            self.params, self.complete = before, False
        self.where = " AND ".join(translated)

    def compare(self, left: Column | pa.Scalar, op: str, right: Column | pa.Scalar, *, nan_is_greatest: bool) -> str:
        if isinstance(right, Column):
            left, op, right = right, _MIRRORED[op], left
        if not isinstance(left, Column) or isinstance(right, Column) or not right.is_valid:
            raise UnsupportedError
        if pa.types.is_dictionary(right.type):
            right = right.value
        if pa.types.is_dictionary(left.type) and op not in ("=", "<>"):
            raise UnsupportedError  # its order may be that of its categories
        if left.family != "float":
            self._check(left, right.type)
            return f"{left.sql} {op} {self._param(right)}"
        value = right.as_py()
        if not (isinstance(value, float) or (type(value) is int and abs(value) <= 2**24)) or math.isnan(value):
            raise UnsupportedError
        # With an exponent it is a double, and so is not rounded to a column's float32.
        sql = f"{left.sql} {op} {self._param(format(value, '.17e'))}"
        return sql if nan_is_greatest or op not in (">", ">=") else f"({sql} AND {left.sql} <> 'NaN')"

    def among(self, column: Column | pa.Scalar, values: pa.Array) -> str:
        """It is null where the column is."""
        if not isinstance(column, Column) or column.family == "float" or values.null_count or not len(values):
            raise UnsupportedError
        self._check(column, values.type)
        return f"{column.sql} IN {self._param(values)}"

    def contains(self, column: Column, pieces: Sequence[str]) -> str:
        """Whether the text is these pieces, with anything between them."""
        self._check(column, pa.string())
        pattern = "%".join(piece.replace("!", "!!").replace("%", "!%").replace("_", "!_") for piece in pieces)
        return f"{column.sql} LIKE {self._param(pattern)} ESCAPE '!'"

    def _check(self, column: Column, other: pa.DataType) -> None:
        if column.family is None or column.family != _family(other):
            raise UnsupportedError

    def _param(self, value: Any) -> str:
        name = f"p{len(self.params)}"
        self.params[name] = value
        return f":{name}"


def _family(data_type: pa.DataType) -> str | None:
    return next((name for name, tests in _FAMILIES.items() if any(test(data_type) for test in tests)), None)
