"""What an array takes from the source that it is made of: type, chunks, fill, axis names and attributes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flightd._cells import fits, is_sliced, numpy_of
from flightd._foreign import is_a

BLOCK_BYTES = 2 << 20

# CF's attributes that describe a file's numbers, and are untrue of what netCDF4 makes of them.
_MISSING = ("_FillValue", "missing_value")
_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_VALID = ("valid_min", "valid_max", "valid_range")
# HDF5's links to the scales of a file's dimensions.
_HDF5_DIMS = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")
# Where Zarr's format 2 has the names of the axes.
_ZARR_DIMS = "_ARRAY_DIMENSIONS"


@dataclass(frozen=True)
class Grid:
    """A source of cells. `data` slices like NumPy, and its slices have the type `dtype`."""

    data: Any
    dtype: np.dtype[Any]
    # Whether its slices may be masked arrays.
    masks: bool

    @classmethod
    def of(cls, data: Any, dtype: np.dtype[Any] | None) -> Grid:
        """Look at one cell, since a packed variable declares another type than it gives."""
        if not is_sliced(data) or data.dtype == object:
            data = numpy_of(data, dtype)
        corner = numpy_of(data[(slice(0, 1),) * len(data.shape)])
        masks = data.mask if is_a(data, "netCDF4") else isinstance(corner, np.ma.MaskedArray)
        return cls(data, corner.dtype.newbyteorder("="), masks)

    def fill(self, dtype: np.dtype[Any]) -> Any:
        """What stands for no value among the source's cells, if anything does that fits `dtype`."""
        data, attrs = self.data, self._attrs()
        if self.masks and dtype.kind == "f":
            return math.nan
        if isinstance(data, np.ma.MaskedArray):
            # NumPy's default, 999999, is nobody's choice.
            known = [] if data.fill_value == np.ma.default_fill_value(data) else [data.fill_value]
        elif is_a(data, "netCDF4"):
            known = [] if self._unpacked() else [*map(attrs.get, _MISSING), data.get_fill_value()]
        elif is_a(data, "xarray"):
            known = [*map(attrs.get, _MISSING), math.nan, getattr(data, "encoding", {}).get("fill_value")]
        else:
            known = [getattr(data, name, None) for name in ("fill_value", "fillvalue", "fill")]
        return next((value for value in known if fits(value, dtype)), None)

    def attrs(self, fill: Any) -> dict[str, Any]:
        """The attributes that still hold once masked cells are `fill`."""
        attrs = self._attrs()
        stale = {_ZARR_DIMS, *_HDF5_DIMS, *(_PACKING + _VALID if self._unpacked() else ())}
        if self.masks:
            stale |= {name for name in _MISSING if self._unpacked() or not np.array_equal(attrs.get(name, ()), fill)}
        return {name: value for name, value in attrs.items() if name not in stale}

    def _attrs(self) -> Mapping[str, Any]:
        return vars(self.data) if is_a(self.data, "netCDF4") else getattr(self.data, "attrs", {})

    def _unpacked(self) -> bool:
        return is_a(self.data, "netCDF4") and self.data.scale and any(name in self._attrs() for name in _PACKING)


def dims_of(data: Any) -> tuple[str, ...] | None:
    """The names of a source's axes, if all have one."""
    if is_a(data, "zarr"):
        names = getattr(getattr(data, "metadata", None), "dimension_names", None) or data.attrs.get(_ZARR_DIMS)
    else:
        names = data.dimensions if is_a(data, "netCDF4") else getattr(data, "dims", None)
    # h5py has objects with a label.
    labels = tuple(getattr(name, "label", name) for name in names or ())
    return labels if labels and all(isinstance(label, str) and label for label in labels) else None


def default_chunks(shape: Sequence[int], dtype: np.dtype[Any], data: Any) -> list[int]:
    """The chunks of `data` if it has modest ones; or else its shape, with the longest axis halved."""
    own = getattr(data, "chunks", None) or getattr(data, "encoding", {}).get("chunksizes")
    if is_a(data, "netCDF4"):
        own = data.chunking()
    own = own if isinstance(own, list | tuple) and len(own) == len(shape) else None
    # Dask and xarray list the length of every chunk along each axis.
    chunks = [max(1, int(np.max(sizes))) for sizes in own or shape]
    while math.prod(chunks) * dtype.itemsize > (8 if own else 1) * BLOCK_BYTES:
        longest = chunks.index(max(chunks))
        chunks[longest] = (chunks[longest] + 1) // 2
    return chunks
