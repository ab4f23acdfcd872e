"""The values that a condition names, as a request carries them."""

import base64
import datetime as dt
import decimal
import math
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._errors import InvalidArgumentError

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def encode_params(params: Mapping[str, Any]) -> Json:
    """The field `params`. Dates, times and decimals go as strings, which SQL reads as the type that they meet."""
    try:
        return {name: _encoded(value) for name, value in params.items()}
    except TypeError as error:
        raise InvalidArgumentError(f"a parameter cannot be {error}") from None


def _encoded(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return None if np.isnat(value) else _from_numpy_time(value)
    if isinstance(value, pa.Scalar):
        return _from_arrow(value)
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case bytes() | bytearray():
            return {"base64": base64.b64encode(value).decode()}
        case dt.date() | dt.time():
            return value.isoformat() if value == value else None  # pandas' NaT is a datetime
        case dt.timedelta():
            nanoseconds = value // dt.timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
            return f"{nanoseconds} nanoseconds"
        case decimal.Decimal():
            return format(value, "f")
        case uuid.UUID():
            return str(value)
        case np.ndarray() if value.dtype.kind in "biu":
            return value.tolist()
        case Iterable() if not isinstance(value, Mapping):
            return [_encoded(item) for item in value]
    raise TypeError(f"{value!r:.64}, of the type {type(value).__name__}")


def _from_numpy_time(value: np.datetime64 | np.timedelta64) -> str:
    if isinstance(value, np.timedelta64):
        return str(value)
    return str(value + np.timedelta64(0, "m") if np.datetime_data(value.dtype)[0] in "YMWh" else value)


def _from_arrow(value: pa.Scalar) -> Any:
    """Python's own times would lose the nanoseconds."""
    if not value.is_valid:
        return None
    if pa.types.is_duration(value.type):
        return f"{value.value} {_UNITS[value.type.unit]}"
    if pa.types.is_timestamp(value.type):
        text = str(np.datetime64(value.value, value.type.unit))
        return text + "Z" if value.type.tz else text
    return _encoded(value.cast(pa.string()).as_py() if pa.types.is_time(value.type) else value.as_py())
