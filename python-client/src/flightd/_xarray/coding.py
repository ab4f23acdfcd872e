"""How the values of a variable become cells, and come back exactly."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import xarray as xr
lazy import cftime

from flightd._cells import Cells, cells_of, fits
from flightd._errors import InvalidArgumentError

Kind = Literal["number", "complex", "time", "cftime", "text", "bytes"]

PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value")
_CFTIME_UNITS = "microseconds since 1970-01-01"
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
# No UTF-8 has this byte.
_NO_TEXT = b"\xff"


class InexactError(InvalidArgumentError):
    """Some value would not come back from these cells."""


@dataclass(frozen=True)
class Coding:
    """Values of the type `dtype`, as cells of the type `cells`."""

    kind: Kind
    dtype: str
    cells: str
    # Of numbers that are packed: those of PACKING that apply.
    packing: Mapping[str, Any] = field(default_factory=dict)
    # Of cftime's dates.
    calendar: str = ""
    has_year_zero: bool | None = None

    @classmethod
    def of(cls, variable: xr.Variable[Any, Any, Any]) -> Coding:
        """The coding that holds any value of a variable's type."""
        dtype = variable.dtype
        if getattr(dtype, "kind", None) in ("O", "T") and str(dtype) != "category":
            return cls._of_objects(np.asarray(variable.values, object))
        if not isinstance(dtype, np.dtype) or dtype.kind == "V":
            raise InvalidArgumentError(f"there are no cells for the type {dtype}; convert it with astype")
        name = dtype.newbyteorder("=").str
        match dtype.kind:
            case "U" | "S":
                return cls("text" if dtype.kind == "U" else "bytes", name, "uint8")
            case "M" | "m":
                return cls("time", name, "int64")
            case "c":
                return cls("complex", name, np.finfo(dtype).dtype.name)
        return cls("number", name, dtype.name)

    @classmethod
    def _of_objects(cls, values: Cells) -> Coding:
        present = [value for value in values.flat if not _is_null(value)]
        if all(isinstance(value, str) for value in present):
            return cls("text", "O", "uint8")
        if len(present) == values.size:
            if all(isinstance(value, bytes) for value in present):
                return cls("bytes", "O", "uint8")
            calendars = {(getattr(v, "calendar", None), getattr(v, "has_year_zero", None)) for v in present}
            calendar, has_year_zero = calendars.pop()
            if calendar and not calendars:
                return cls("cftime", "O", "int64", calendar=calendar, has_year_zero=has_year_zero)
        found = sorted({type(value).__name__ for value in values.flat})
        raise InvalidArgumentError(f"objects must be strings, or dates of one calendar, and these are {found}")

    @classmethod
    def of_array(cls, dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> Coding:
        """The coding that an array's attributes describe, by CF's conventions."""
        packing = {name: attrs[name] for name in PACKING if np.asarray(attrs.get(name)).dtype.kind in "iuf"}
        scaled = "scale_factor" in packing or "add_offset" in packing
        values = np.result_type(dtype, np.float64 if scaled else np.float32) if packing else dtype
        return cls("number", values.str, dtype.name, packing)

    def packed_as(self, encoding: Mapping[str, Any]) -> Coding | None:
        """The packing into integers that the variable had in its file, if it had one."""
        packing = {name: encoding[name] for name in PACKING if encoding.get(name) is not None}
        if self.kind != "number" or np.dtype(self.dtype).kind != "f" or not packing or "_Unsigned" in encoding:
            return None
        cells = np.dtype(encoding.get("dtype", self.dtype))
        return replace(self, cells=cells.name, packing=packing) if cells.kind in "iu" else None

    def widened(self, other: Coding) -> Coding:
        """A coding that holds the values of both."""
        ours, theirs = np.dtype(self.dtype), np.dtype(other.dtype)
        if (self.kind, self.calendar) != (other.kind, other.calendar) or {ours.kind, theirs.kind} == {"M", "m"}:
            raise InvalidArgumentError(f"it holds {self.calendar or ours}, not {other.calendar or theirs}")
        if self.kind == "cftime":
            return self
        both = np.result_type(ours, theirs)
        return replace(self, dtype=both.str) if self.is_text else Coding.of(xr.Variable("_", np.empty(0, both)))

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "bytes")

    @property
    def last_axis(self) -> bool:
        """Whether each value is several cells, along a further axis."""
        return self.is_text or self.kind == "complex"

    @property
    def fill(self) -> Any:
        """The cell that stands for no value, if there is one."""
        if self.kind == "time":
            return np.iinfo(np.int64).min
        return next(iter(self._missing()), math.nan if np.dtype(self.cells).kind == "f" else None)

    @property
    def attrs(self) -> dict[str, Any]:
        """What the cells mean, for other clients, by CF's conventions."""
        if self.kind == "cftime":
            return {"units": _CFTIME_UNITS, "calendar": self.calendar}
        if self.kind == "time":
            unit = _UNITS[np.datetime_data(self.dtype)[0]]
            return {"units": f"{unit} since 1970-01-01" if np.dtype(self.dtype).kind == "M" else unit}
        return {name: np.asarray(value).tolist() for name, value in self.packing.items()}

    def encode(self, values: Cells) -> Cells:
        """The cells of some values. Text is padded with NUL to the longest of them."""
        if self.is_text:
            texts = [_text_bytes(value) for value in values.astype(object).flat]
            padded = np.array(texts, f"S{max(map(len, texts), default=0) or 1}")
            return padded.view(np.uint8).reshape(*values.shape, padded.itemsize)
        if self.kind == "cftime":
            flat = cftime.date2num(values.ravel(), _CFTIME_UNITS, self.calendar, self.has_year_zero)
            cells = np.reshape(flat, values.shape).astype(np.int64)
        elif self.kind == "time":
            cells = values.astype(self.dtype).view(np.int64)
        elif self.kind == "complex":
            return self._exactly(np.stack([values.real, values.imag], axis=-1))
        elif self.packing:
            with np.errstate(all="ignore"):
                scale, offset = self.packing.get("scale_factor", 1), self.packing.get("add_offset", 0)
                cells = np.asarray(np.rint((values.astype(np.float64) - offset) / scale)).astype(self.cells)
            cells[np.isnan(values)] = self.fill or 0
        else:
            return self._exactly(values)
        back = self.decode(cells)
        if not np.array_equal(back.astype(values.dtype), values, equal_nan=self.kind != "cftime"):
            raise InexactError(f"some values do not fit {self.cells} exactly")
        return cells

    def decode(self, cells: Any) -> Any:
        """The values of some cells. Numbers may be lazy, and stay so."""
        if self.is_text:
            texts = np.ascontiguousarray(cells).view(f"S{cells.shape[-1]}").ravel().tolist()
            if self.kind == "text":
                texts = [math.nan if text == _NO_TEXT else text.decode() for text in texts]
            return np.array(texts, self.dtype).reshape(cells.shape[:-1])
        if self.kind == "cftime":
            dates = cftime.num2date(cells.ravel(), _CFTIME_UNITS, self.calendar, has_year_zero=self.has_year_zero)
            return np.asarray(dates, object).reshape(cells.shape)
        if self.kind == "time":
            return cells.view(self.dtype)
        if self.kind == "complex":
            return np.ascontiguousarray(cells).view(self.dtype).reshape(cells.shape[:-1])
        # These are the steps of xarray's own decoder, each rounded as there.
        values = cells.astype(self.dtype)
        if "scale_factor" in self.packing:
            values = (values * self.packing["scale_factor"]).astype(self.dtype)
        if "add_offset" in self.packing:
            values = (values + self.packing["add_offset"]).astype(self.dtype)
        for missing in self._missing():
            values = np.where(cells == missing, values.dtype.type(math.nan), values)
        return values

    def _missing(self) -> list[Any]:
        given = (value for name in ("_FillValue", "missing_value") for value in np.ravel(self.packing.get(name, [])))
        cells = np.dtype(self.cells)
        return list(dict.fromkeys(cells.type(value) for value in given if fits(value, cells) and value == value))

    def _exactly(self, numbers: Cells) -> Cells:
        try:
            return cells_of(numbers, np.dtype(self.cells), None, rounding=False)
        except InvalidArgumentError as error:
            raise InexactError(str(error)) from None


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"


def _text_bytes(value: Any) -> bytes:
    text = _NO_TEXT if _is_null(value) else value.encode() if isinstance(value, str) else bytes(value)
    if text.endswith(b"\0"):
        raise InvalidArgumentError(f"{value!r:.40} ends in NUL, which pads text")
    return text
