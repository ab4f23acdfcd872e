"""What users pass as cells, turned into NumPy arrays of an array's type, with no value changed."""

import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._casts import converting
from flightd._errors import InvalidArgumentError
from flightd._foreign import classes_in, is_a, tensor_cells

Cells = npt.NDArray[Any]

_PLAIN = (list, tuple, numbers.Real, Decimal, np.bool_)


def cells_of(value: Any, dtype: np.dtype[Any], missing: Any, *, rounding: bool = True) -> Cells:
    """`value` as cells of `dtype`, with `missing` for those that are masked or null.

    A value that does not fit is refused, except that with `rounding` floats go to a narrower float.
    """
    cells = numpy_of(value, dtype)
    if not np.ma.is_masked(cells):
        return _cast(np.asarray(cells), dtype, rounding)
    if missing is None:
        raise InvalidArgumentError(
            f"some cells are masked or null, and {dtype} has no NaN; give the array a nonzero fill"
        )
    return np.where(np.ma.getmask(cells), dtype.type(missing), _cast(np.ma.filled(cells, 0), dtype, rounding))


def is_sliced(value: Any) -> bool:
    """Whether `value` can be read a box at a time, by NumPy's slices."""
    columnar = any(is_a(value, library) for library in ("pandas", "polars", "pyarrow"))
    return hasattr(value, "shape") and hasattr(value, "dtype") and hasattr(value, "__getitem__") and not columnar


def numpy_of(value: Any, dtype: np.dtype[Any] | None = None) -> Cells:
    """All of `value` in its own type, masked where it is masked or null. Python's numbers may take `dtype`."""
    if isinstance(value, np.ndarray):
        return numpy_of(value.tolist(), dtype) if value.dtype == object else value
    if value is None or is_a(value, "pandas", "NAType"):
        return np.ma.array(False, mask=True)
    if isinstance(value, list | tuple | int | float):
        return _from_python(value, dtype)
    if is_a(value, "torch", "Tensor"):
        return tensor_cells(value)
    # NumPy's conversion of these two would drop the mask.
    if is_a(value, "dask"):
        return numpy_of(value.compute())
    if is_a(value, "netCDF4"):
        return numpy_of(value[...])
    if is_a(value, "pandas", "DataFrame"):
        return _stack([numpy_of(column) for _, column in value.items()], dtype).T
    if is_a(value, "polars", "DataFrame") or isinstance(value, pa.Table | pa.RecordBatch):
        return _stack([numpy_of(column) for column in pa.table(value).columns], dtype).T
    nullable = is_a(value, "pandas") and not isinstance(getattr(value, "dtype", None), np.dtype | None)
    if nullable or is_a(value, "polars", "Series") or isinstance(value, pa.Array | pa.ChunkedArray):
        with converting("the cells"):
            return _from_arrow(value.to_arrow() if is_a(value, "polars") else pa.array(value))
    cells = np.asarray(value)
    return numpy_of(cells, dtype) if cells.ndim else cells


def fits(number: Any, dtype: np.dtype[Any]) -> bool:
    """Whether a cell of `dtype` can hold this one number."""
    try:
        return number is not None and _cast(np.asarray(number), dtype, rounding=True).ndim == 0
    except InvalidArgumentError:
        return False


def _from_arrow(column: pa.Array | pa.ChunkedArray) -> Cells:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_dictionary(column.type):
        return _from_arrow(column.dictionary_decode())
    if pa.types.is_fixed_size_list(column.type) and not column.null_count:
        cells = _from_arrow(column.flatten())
        return cells.reshape(len(column), column.type.list_size, *cells.shape[1:])
    if not column.null_count or not (pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type)):
        return np.asarray(column)
    # With its nulls, a column of integers would become floats.
    absent = np.asarray(column.is_null())
    known = np.asarray(column.drop_null())
    cells = np.zeros(len(column), known.dtype)
    cells[~absent] = known
    return np.ma.array(cells, mask=absent)


def _from_python(value: Any, dtype: np.dtype[Any] | None) -> Cells:
    if not all(issubclass(kind, _PLAIN) for kind in classes_in([value])):
        return _stack([numpy_of(item, dtype) for item in value], dtype)
    cells = np.asarray(value)
    if dtype is not None and dtype.kind in "iu" and np.isfinite(np.asarray(value, float)).all():
        # This raises OverflowError, as assigning to a NumPy array does.
        cells = np.asarray(value, dtype)
    elif dtype is not None and cells.dtype == object:
        cells = np.asarray(value, float)
    elif cells.dtype.kind != "f" or not (np.abs(cells) >= np.float64(2**53)).any():
        return cells
    given = np.asarray(value, object)
    # Only an integer is meant exactly, unless the cells are integers.
    exact = cells.dtype.kind != "f" or np.vectorize(lambda cell: isinstance(cell, numbers.Integral), [bool])(given)
    _refuse((cells.astype(object) != given) & exact, given, cells.dtype)
    return cells


def _stack(parts: list[Cells], dtype: np.dtype[Any] | None) -> Cells:
    if not parts:
        return np.empty((0, 0))
    common = np.result_type(*{part.dtype for part in parts})
    if dtype is not None and dtype.kind in "iu":
        common = dtype
    cells = np.stack([_cast(np.ma.filled(part, 0), common, rounding=False) for part in parts])
    if not any(isinstance(part, np.ma.MaskedArray) for part in parts):
        return cells
    return np.ma.array(cells, mask=np.stack([np.ma.getmaskarray(part) for part in parts]))


def _cast(cells: Cells, dtype: np.dtype[Any], rounding: bool) -> Cells:
    if cells.dtype == dtype:
        return cells
    if cells.dtype == object and all(isinstance(cell, numbers.Real | Decimal) for cell in cells.flat):
        cells = _from_python(cells.tolist(), dtype)
    if cells.dtype.kind not in "biuf":
        raise InvalidArgumentError(f"an array holds numbers or booleans, not {cells.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = cells.astype(dtype)
        if cells.dtype.kind == dtype.kind == "f":
            changed = np.isinf(cast) != np.isinf(cells) if rounding else (cast != cells) & ~np.isnan(cells)
        else:
            changed = (cast.astype(cells.dtype) != cells) | _outside(cells, dtype) | _outside(cast, cells.dtype)
    _refuse(changed, cells, dtype)
    return cast


def _outside(cells: Cells, dtype: np.dtype[Any]) -> Any:
    """Where a cast to integers would wrap or saturate, which casting back can hide."""
    if dtype.kind not in "iu" or cells.dtype == bool:
        return False
    limits = np.iinfo(dtype)
    number = np.float64 if cells.dtype.kind == "f" else int
    return (cells < number(limits.min)) | (cells >= number(limits.max + 1))


def _refuse(changed: Any, cells: Cells, dtype: np.dtype[Any]) -> None:
    if np.any(changed):
        raise InvalidArgumentError(f"the value {cells[changed].flat[0]} does not fit {dtype}; round or cast it first")
