"""Attributes as JSON. A value that JSON lacks becomes `{"$type": …, "value": …}`."""

import base64
import datetime
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from flightd._call import Json
from flightd._errors import InvalidArgumentError

_TYPE = "$type"


def encode_attrs(attrs: Mapping[Any, Any], *, typed: bool = False) -> Json:
    """With `typed`, NumPy's numbers and arrays keep their types, and do not become Python's."""
    encoded = {}
    for name, value in attrs.items():
        try:
            encoded[name] = _encode(value, typed)
        except TypeError as error:
            raise InvalidArgumentError(
                f"the attribute {name!r} cannot be stored, as {error}; convert or remove it"
            ) from None
    return encoded


def decode_attrs(value: Any) -> Any:
    """Undo `encode_attrs`."""
    if isinstance(value, list):
        return [decode_attrs(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {_TYPE, "value"}:
        return {name: decode_attrs(item) for name, item in value.items()}
    match value[_TYPE], decode_attrs(value["value"]):
        case "dict", pairs:
            return dict(pairs)
        case "float", text:
            return float(text)
        case "bytes", text:
            return base64.b64decode(text)
        case "date" | "datetime" as kind, text:
            return getattr(datetime, kind).fromisoformat(text)
        case str(dtype), items if dtype.startswith("numpy."):
            return np.array(items, dtype.removeprefix("numpy."))[()]
    return value


def encode_number(number: Any) -> Any:
    """A number as requests spell it, with names for those that are not finite."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _encode(value: Any, typed: bool) -> Any:
    def tagged(kind: str, content: Any) -> Json:
        return {_TYPE: kind, "value": _encode(content, typed)}

    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind in "mM":
            return tagged(f"numpy.{value.dtype.name}", value.astype(np.int64).tolist())
        if typed and value.dtype.kind in "biuf":
            return tagged(f"numpy.{value.dtype.name}", value.tolist())
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return tagged("float", encode_number(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return tagged("bytes", base64.b64encode(value).decode())
    if isinstance(value, datetime.date):
        return tagged("datetime" if isinstance(value, datetime.datetime) else "date", value.isoformat())
    if isinstance(value, list | tuple):
        return [_encode(item, typed) for item in value]
    if isinstance(value, Mapping):
        if value.keys() == {_TYPE, "value"} or not all(isinstance(name, str) for name in value):
            return tagged("dict", list(value.items()))
        return {name: _encode(item, typed) for name, item in value.items()}
    raise TypeError(f"it holds a {type(value).__name__}")
