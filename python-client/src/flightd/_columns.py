"""What users pass as one column, turned into an Arrow array."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, time
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flightd._casts import converting, map_type
from flightd._errors import InvalidArgumentError
from flightd._foreign import classes_in, descends, is_a, tensor_cells
from flightd._hugging_face import read_dataset_column

_WIDTHLESS_KINDS = (
    pa.types.is_integer,
    pa.types.is_floating,
    lambda dtype: dtype in (pa.string(), pa.large_string(), pa.string_view()),
    lambda dtype: dtype in (pa.binary(), pa.large_binary(), pa.binary_view()),
)


def column_of(values: Any, dtype: pa.DataType | None = None, what: str = "a column") -> pa.Array | pa.ChunkedArray:
    """One column. The rows of a matrix become fixed-size lists, and masked values nulls."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "pandas", "Series", "Index") and values.dtype == object:
        values = values.where(values.notna(), None).tolist()
    elif (table := read_dataset_column(values)) is not None:
        values = table.column(0)
    elif is_a(values, "torch", "Tensor"):
        values = tensor_cells(values)
    elif any(is_a(values, library) for library in ("xarray", "zarr", "netCDF4", "h5py", "dask")):
        values = np.asanyarray(values.compute() if is_a(values, "dask") else values[...])
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    if values is None or np.isscalar(values) or getattr(values, "ndim", 1) == 0:
        # pyarrow would take a string for a column of its characters.
        raise InvalidArgumentError(f"{what} must be a list or an array, not the single value {values!r:.40}")
    with converting(what):
        if isinstance(values, np.ndarray) and (values.dtype != object or values.ndim > 1):
            return _from_numpy(values, what)
        if is_a(values, "pandas"):
            return pa.array(values)
        return _from_python(list(values) if isinstance(values, Iterator | np.ndarray) else values, dtype)


def _from_numpy(values: np.ndarray[Any, Any], what: str) -> pa.Array:
    if values.ndim > 1:
        values = np.asarray(values) if isinstance(values, np.matrix) else values
        inner = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        return pa.FixedSizeListArray.from_arrays(column_of(inner, what=what), values.shape[1])
    if values.dtype.names:
        fields = [column_of(values[name], what=what) for name in values.dtype.names]
        return pa.StructArray.from_arrays(fields, values.dtype.names)
    if values.dtype.kind in "SUT":
        # pyarrow would cut these at their first NUL.
        return pa.array(values.tolist(), pa.binary() if values.dtype.kind == "S" else pa.string(), from_pandas=True)
    values = _in_arrow_units(values) if values.dtype.kind in "mM" else values
    return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))


def _in_arrow_units(times: Any) -> Any:
    """NumPy's times or spans, in days or seconds if Arrow lacks their unit."""
    unit = np.datetime_data(times.dtype)[0]
    if times.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return times.astype("M8[D]")
    return times.astype(f"{times.dtype.kind}8[s]") if unit in ("W", "D", "h", "m") else times


def _from_python(values: Any, dtype: pa.DataType | None) -> pa.Array:
    if dtype is not None and (listed := map_type(dtype, _without_maps)) != dtype:
        column = _from_python([_with_entries(value, dtype) for value in values], listed)
        return column.view(dtype) if column.type == _choose_widths(listed, listed) else column
    if any(map(_needs_care, classes_in(values))):
        values = [_plain(value) for value in values]
    column = _inferred(values)
    if dtype is None or (chosen := _choose_widths(column.type, dtype)) == column.type:
        return column
    result = pa.array(values, chosen)
    if _count_infinities(result) > 0 and _count_infinities(result) > _count_infinities(column):
        raise OverflowError(f"a value is too large for {chosen}")
    return result


def _choose_widths(inferred: pa.DataType, expected: pa.DataType) -> pa.DataType:
    """The inferred type of Python values, with the widths and layouts of `expected`, since they have none of their own.

    Other differences remain, and every field is nullable, so that the server checks them.
    """
    if pa.types.is_struct(inferred) and pa.types.is_struct(expected):
        types = {field.name: field.type for field in inferred}
        shared = {f.name: _choose_widths(types[f.name], f.type) for f in expected if f.name in types}
        return pa.struct(shared | {name: dtype for name, dtype in types.items() if name not in shared})
    if hasattr(inferred, "value_field") and hasattr(expected, "value_field"):
        item = _choose_widths(inferred.value_type, expected.value_type)
        size = getattr(expected, "list_size", -1)
        return pa.large_list(item) if pa.types.is_large_list(expected) else pa.list_(item, size)
    if pa.types.is_null(inferred) and not pa.types.is_union(expected):
        return map_type(expected, lambda level: level.value_type if pa.types.is_dictionary(level) else level)
    if pa.types.is_dictionary(expected):
        return _choose_widths(inferred, expected.value_type)
    return expected if any(is_kind(inferred) and is_kind(expected) for is_kind in _WIDTHLESS_KINDS) else inferred


def _count_infinities(array: pa.Array | pa.ChunkedArray) -> int:
    """Count at any depth. pyarrow turns a float that is too large for its type into infinity."""
    if isinstance(array, pa.ChunkedArray):
        return sum(map(_count_infinities, array.chunks))
    if pa.types.is_struct(array.type):
        return sum(map(_count_infinities, array.flatten()))
    if hasattr(array.type, "value_field"):
        return _count_infinities(array.flatten())
    return int(pc.is_inf(array.cast(pa.float64())).true_count) if pa.types.is_floating(array.type) else 0


def _needs_care(kind: type) -> bool:
    return (
        issubclass(kind, np.ndarray | np.datetime64 | time)
        or descends(kind, "torch")
        or descends(kind, "pandas", "NAType", "NaTType")
    )


def _plain(value: Any) -> Any:
    """A value in a form that pyarrow reads rightly. It would ignore a row's mask, and a time's zone."""
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biuf" and value.dtype.isnative:
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if not _needs_care(type(value)):
        return value
    if isinstance(value, time):
        if value.tzinfo is not None:
            raise pa.ArrowInvalid(f"Arrow has no time of day with a zone, such as {value}")
        return value
    if isinstance(value, np.datetime64):
        value = _in_arrow_units(value)
        return value.item() if value.dtype == "M8[D]" else value
    if value is np.ma.masked or is_a(value, "pandas"):
        return None
    cells = tensor_cells(value) if is_a(value, "torch") else value
    if cells.ndim == 0:
        return _plain(cells[()])
    if cells.ndim > 1 or cells.dtype.kind in "MOSU" or np.ma.is_masked(cells):
        return _plain(cells.tolist() if cells.dtype.kind in "SU" else list(cells))
    return np.asarray(cells, cells.dtype.newbyteorder("="))


def _without_maps(level: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct([level.key_field, level.item_field])) if pa.types.is_map(level) else level


def _with_entries(value: Any, dtype: pa.DataType) -> Any:
    """Spell the maps in a value as lists of structs. pyarrow would cut 1.5 to fit a map of integers."""
    if pa.types.is_map(dtype) and isinstance(value, Mapping | list | tuple):
        pairs = value.items() if isinstance(value, Mapping) else value
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise pa.ArrowInvalid(f"a map is a dict or a list of pairs, not {value!r:.40}")
        return [{dtype.key_field.name: k, dtype.item_field.name: _with_entries(v, dtype.item_type)} for k, v in pairs]
    if pa.types.is_struct(dtype) and isinstance(value, Mapping):
        types = {field.name: field.type for field in dtype}
        return {name: _with_entries(item, types.get(name, pa.null())) for name, item in value.items()}
    if hasattr(dtype, "value_field") and isinstance(value, list | tuple | np.ndarray):
        return [_with_entries(item, dtype.value_type) for item in value]
    return value


def integers(values: Any, what: str) -> pa.Array:
    """Row numbers or keys, as int64. Floats, booleans and nulls are refused."""
    column = column_of(np.array(values) if isinstance(values, range) else values, what=what)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if len(column) == 0:
        return pa.array([], pa.int64())
    if pa.types.is_integer(column.type) and not column.null_count:
        with converting(f"{what} must fit int64"):
            return column.cast(pa.int64())
    found = "nulls" if column.null_count else column.type
    raise InvalidArgumentError(f"{what} must be integers, not {found}")


def _inferred(values: Any) -> pa.Array:
    """Python's values, in the type that pyarrow takes from the first of them, if that loses nothing of the others."""
    try:
        column = pa.array(values)
    except OverflowError:
        # Hashes and ids often need all 64 bits.
        column = pa.array(values, _unsigned(values, pa.infer_type(values)))
    if not _has_times(column.type):
        return column
    needs_nanoseconds = False
    for value, dtype in _leaves(values, column.type):
        if isinstance(value, datetime):
            if not pa.types.is_timestamp(dtype) or (value.tzinfo is None) != (dtype.tz is None):
                raise pa.ArrowInvalid(f"{value!r} is among values of the type {dtype}")
            needs_nanoseconds |= bool(getattr(value, "nanosecond", 0))
        elif pa.types.is_temporal(dtype) and isinstance(value, Real) and not isinstance(value, np.timedelta64):
            # pyarrow would read it as a number of units since 1970 or midnight.
            raise pa.ArrowInvalid(f"the number {value!r} is among values of the type {dtype}")
        else:
            needs_nanoseconds |= bool(getattr(value, "nanoseconds", 0))
    return pa.array(values, map_type(column.type, _in_nanoseconds)) if needs_nanoseconds else column


def _unsigned(values: Iterable[Any], dtype: pa.DataType) -> pa.DataType:
    """`dtype`, with uint64 wherever an integer is too large for int64."""
    present = [value for value in values if value is not None]
    if pa.types.is_struct(dtype):
        return pa.struct([f.with_type(_unsigned((value.get(f.name) for value in present), f.type)) for f in dtype])
    if pa.types.is_list(dtype):
        return pa.list_(_unsigned(itertools.chain.from_iterable(present), dtype.value_type))
    return pa.uint64() if dtype == pa.int64() and max(present) >= 2**63 else dtype


def _has_times(dtype: pa.DataType) -> bool:
    return pa.types.is_temporal(dtype) or any(_has_times(dtype.field(i).type) for i in range(dtype.num_fields))


def _in_nanoseconds(level: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(level):
        return pa.timestamp("ns", level.tz)
    return pa.duration("ns") if pa.types.is_duration(level) else level


def _leaves(values: Iterable[Any], dtype: pa.DataType) -> Iterator[tuple[Any, pa.DataType]]:
    for value in values:
        if pa.types.is_struct(dtype) and isinstance(value, Mapping):
            for field in dtype:
                yield from _leaves([value.get(field.name)], field.type)
        elif pa.types.is_list(dtype) and value is not None:
            yield from _leaves(value, dtype.value_type)
        else:
            yield value, dtype
