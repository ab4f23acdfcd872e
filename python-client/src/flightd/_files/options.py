"""The keyword arguments for reading files, and the flags that they stand for."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from numbers import Integral
from typing import Any, Literal, TypedDict

import pyarrow as pa

from flightd._errors import InvalidArgumentError


class FileOptions(TypedDict, total=False):
    """Options of every call that takes files. They are those of `flightd put`, and each is detected by default.

    Attributes:
        format: The format, whatever the files' names imply.
        delimiter: One ASCII character, "tab", or "space" for any run of blanks.
        quote: Whether double quotes enclose fields, or are ordinary text.
        header: Whether the first row names the columns.
        decimal: The decimal mark.
        dates: How to read 01/02/2024.
        skip: Line numbers from 1, or ranges of them, to leave out. `[]` loads even titles and totals.
        nulls: Further values that mean missing.
        types: Types of text columns by name, such as `{"zip": str, "x": "float32"}`.
    """

    format: Literal["arrow", "arrows", "parquet", "jsonl", "csv", "tsv", "edges"] | None
    delimiter: str | None
    quote: Literal["double", "none"] | None
    header: bool | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["dmy", "mdy"] | None
    skip: Iterable[int | range] | None
    nulls: str | Iterable[str] | None
    types: Mapping[str, Any] | None


_CHOICES = {
    "format": ("arrow", "arrows", "parquet", "jsonl", "csv", "tsv", "edges"),
    "quote": ("double", "none"),
    "decimal": ("point", "comma"),
    "dates": ("dmy", "mdy"),
}
_NUMBER_TYPES = [*(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)), "float32", "float64"]
_ARROW_TYPES = {
    "text": pa.string(),
    **{name: pa.type_for_alias(name) for name in ("bool", *_NUMBER_TYPES)},
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_TYPE_NAMES: dict[object, str] = {
    **{str: "text", bool: "bool", int: "int64", float: "float64", date: "date", datetime: "timestamp"},
    **{key: name for name, dtype in _ARROW_TYPES.items() for key in (name, dtype)},
}


def encode_flags(options: Mapping[str, Any]) -> list[str]:
    """Validate `options`, and return them as flags of the form --name=value."""
    flags = []
    for name, value in options.items():
        if name not in FileOptions.__optional_keys__:
            known = ", ".join(sorted(FileOptions.__optional_keys__))
            raise TypeError(f"unexpected keyword argument {name!r}; the options for files are {known}")
        if value is None:
            continue
        if name in _ENCODERS:
            flags += _ENCODERS[name](value)
        elif value in _CHOICES[name]:
            flags.append(f"--{name}={value}")
        else:
            raise InvalidArgumentError(f"{name}={value!r} must be one of {_CHOICES[name]}")
    return flags


def _encode_delimiter(value: Any) -> list[str]:
    is_character = isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'
    if not is_character and value not in ("tab", "space"):
        raise InvalidArgumentError(f"delimiter={value!r} must be one ASCII character, 'tab' or 'space'")
    return [f"--delimiter={value}"]


def _encode_header(value: Any) -> list[str]:
    # In pandas, header=0 means that there is one.
    if not isinstance(value, bool):
        raise InvalidArgumentError(f"header={value!r} must be True or False")
    return [f"--header={'yes' if value else 'no'}"]


def _encode_skip(value: Any) -> list[str]:
    error = InvalidArgumentError(f"skip={value!r} must list line numbers from 1, such as [2, range(40, 43)]")
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise error
    flags = []
    for item in [value] if isinstance(value, range) and value.step == 1 else value:
        lines = range(int(item), int(item) + 1) if isinstance(item, Integral) else item
        if not isinstance(lines, range) or lines.start < 1 or lines.step != 1:
            raise error
        if lines:
            flags.append(f"--skip={lines.start}-{lines[-1]}")
    return flags or ["--skip=none"]


def _encode_nulls(value: Any) -> list[str]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str) for item in values):
        raise InvalidArgumentError(f"nulls={value!r} must be strings, spelled as in the file")
    return [f"--null={item}" for item in values]


def _encode_types(value: Any) -> list[str]:
    if not isinstance(value, Mapping):
        raise InvalidArgumentError(f"types={value!r} must map column names to types, such as {{'zip': str}}")
    for column, dtype in value.items():
        if dtype not in _TYPE_NAMES:
            raise InvalidArgumentError(f"types[{column!r}]={dtype!r} must be one of {', '.join(_ARROW_TYPES)}")
    return [f"--type={column}={_TYPE_NAMES[dtype]}" for column, dtype in value.items()]


_ENCODERS: dict[str, Callable[[Any], list[str]]] = {
    "delimiter": _encode_delimiter,
    "header": _encode_header,
    "skip": _encode_skip,
    "nulls": _encode_nulls,
    "types": _encode_types,
}
