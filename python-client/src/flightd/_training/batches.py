"""Cutting a block of rows into batches: Arrow's, or dicts of NumPy arrays."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._casts import map_type
from flightd._errors import InvalidArgumentError
from flightd._foreign import is_a
from flightd._shuffle import Indices
from flightd._training.runs import interleave, starts_of

Array = npt.NDArray[Any]
Padded = dict[str, Array]


def is_ragged(dtype: pa.DataType) -> bool:
    """Whether a column's rows are lists of differing lengths."""
    return bool(pa.types.is_list(dtype) or pa.types.is_large_list(dtype))


@dataclass(frozen=True)
class ToArrow:
    """Makes record batches."""

    def __call__(self, block: pa.Table, sizes: Sequence[int]) -> list[pa.RecordBatch]:
        cuts = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [_joined(block.slice(start, stop - start), alone=len(sizes) == 1) for start, stop in cuts]


def _joined(rows: pa.Table, *, alone: bool) -> pa.RecordBatch:
    batches = rows.to_batches()
    if len(batches) == 1 and (alone or not batches[0].num_columns):
        return batches[0]
    # Even one slice is copied, since it would take its whole block along when it is pickled.
    try:
        return pa.concat_batches(batches)
    except pa.ArrowInvalid:
        wider = pa.schema([field.with_type(map_type(field.type, _wide_indices)) for field in rows.schema])
        return pa.concat_batches([batch.cast(wider) for batch in batches])


def _wide_indices(dtype: pa.DataType) -> pa.DataType:
    """Dictionaries that are joined may outgrow narrow indices."""
    narrow = pa.types.is_dictionary(dtype) and dtype.index_type.bit_width < 32
    return pa.dictionary(pa.int32(), dtype.value_type, dtype.ordered) if narrow else dtype


@dataclass(frozen=True)
class ToNumPy:
    """Makes dicts of arrays, with a matrix and the lengths of its rows for each list column."""

    pad: float | Mapping[str, float] | None
    max_length: int | None
    dtype: np.dtype[Any] | Mapping[str, np.dtype[Any]] | None

    def check(self, schema: pa.Schema) -> None:
        """Refuse options that do not suit the columns."""
        lists = [field.name for field in schema if is_ragged(_storage(field.type))]
        if isinstance(self.dtype, Mapping) and not set(self.dtype) <= set(schema.names):
            raise InvalidArgumentError(f"dtype names {list(self.dtype)}, and the columns are {schema.names}")
        if (self.pad is None and lists) or (isinstance(self.pad, Mapping) and set(self.pad) != set(lists)):
            raise InvalidArgumentError(f"pad is {self.pad}, and needs a value for each of the lists {lists}")

    def wanted(self, name: str, stored: pa.DataType) -> np.dtype[Any] | None:
        """The type to give a column, unless it keeps its own. One `dtype` is for all the columns of its kind."""
        if self.dtype is None or isinstance(self.dtype, Mapping):
            return self.dtype.get(name) if self.dtype else None
        while (stored := _storage(stored)).num_fields == 1 and not pa.types.is_struct(stored):
            stored = stored.field(0).type
        alike = pa.types.is_floating if self.dtype.kind == "f" else pa.types.is_integer
        return self.dtype if alike(stored) else None

    def __call__(self, block: pa.Table, sizes: Sequence[int]) -> list[Padded]:
        cuts = list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))
        columns: dict[str, list[Array]] = {}
        for field, chunks in zip(block.schema, block.columns, strict=True):
            name, dtype, column = field.name, self.wanted(field.name, field.type), _one_array(chunks)
            if is_ragged(column.type):
                if f"{name}_length" in block.schema.names:
                    raise InvalidArgumentError(f"the lengths of {name!r} would hide the column '{name}_length'")
                lengths = np.array(column.value_lengths().fill_null(0), np.int64)
                values = dense(_inner(column.flatten(), field), name, dtype, copy=False)
                columns[name], whole = self._pad(values, lengths, np.array(sizes), name)
                name = f"{name}_length"
            else:
                whole = dense(column, name, dtype)
            columns[name] = [whole[start:stop] for start, stop in cuts]
        if not columns:
            return [{} for _ in sizes]
        return [dict(zip(columns, arrays, strict=True)) for arrays in zip(*columns.values(), strict=True)]

    def _pad(self, values: Array, lengths: Indices, sizes: Indices, name: str) -> tuple[list[Array], Indices]:
        """Each batch's matrix, as wide as its longest row, and the lengths of all rows."""
        pad = as_value("pad", self.pad[name] if isinstance(self.pad, Mapping) else self.pad, values.dtype, name)
        starts = starts_of(lengths)
        if self.max_length is not None:
            lengths = np.minimum(lengths, self.max_length)
        widths = np.maximum.reduceat(lengths, starts_of(sizes))
        row_widths, inner = np.repeat(widths, sizes), values.shape[1:]
        padding = np.full((widths.max(), *inner), pad)
        if values.dtype.hasobject:
            own, filler = (
                (np.arange(len(values)), starts, lengths),
                (np.full(len(padding), -1), 0, row_widths - lengths),
            )
            cells = np.append(values, padding[:1], axis=0)[interleave(own, filler)]
        else:
            cells = interleave((values, starts, lengths), (padding, 0, row_widths - lengths))
        shapes = zip(starts_of(sizes * widths).tolist(), sizes.tolist(), widths.tolist(), strict=True)
        return [cells[at : at + rows * width].reshape(rows, width, *inner) for at, rows, width in shapes], lengths


def numpy_types(dtype: Any) -> np.dtype[Any] | dict[str, np.dtype[Any]] | None:
    """The option `dtype`, which may name types as NumPy or PyTorch does."""

    def one(given: Any) -> np.dtype[Any]:
        try:
            found: np.dtype[Any] = np.dtype(str(given).removeprefix("torch.") if is_a(given, "torch") else given)
        except TypeError:
            raise InvalidArgumentError(f"dtype is {given!r}, which NumPy lacks; convert in transform") from None
        if found.kind not in ("iufb" if isinstance(dtype, Mapping) else "iuf") or not found.isnative:
            raise InvalidArgumentError(f"dtype is {given!r}, and must be a type of integers or floats")
        return found

    if isinstance(dtype, Mapping):
        return {name: one(given) for name, given in dtype.items()}
    return None if dtype is None else one(dtype)


def as_value(option: str, value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """A value of an option, in the type of the column `name`."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not (limits.min <= value <= limits.max and value == int(value)):
            raise InvalidArgumentError(f"{option}={value} is not a value of {dtype}, the type in {name!r}; see dtype")
    return np.full((), value, dtype)


def dense(column: pa.Array, name: str, dtype: np.dtype[Any] | None, *, copy: bool = True) -> Array:
    """A column as an array, with an axis for each level of fixed-size lists."""
    if isinstance(column, pa.FixedShapeTensorArray) and not column.null_count:
        return _cast(np.array(column.to_numpy_ndarray()), name, dtype)
    texts = pa.string(), pa.large_string(), pa.string_view()
    if column.null_count and column.type not in texts:
        raise InvalidArgumentError(f"{name!r} has nulls, which a NumPy array of {column.type} cannot hold")
    if pa.types.is_fixed_size_list(column.type):
        inner = dense(column.flatten(), name, dtype, copy=copy)
        return inner.reshape(len(column), column.type.list_size, *inner.shape[1:])
    array = _cast(column.to_numpy(zero_copy_only=False), name, dtype)
    # PyTorch wants arrays that it may write to.
    return array.copy() if copy and not array.flags.writeable else array


def _cast(array: Array, name: str, dtype: np.dtype[Any] | None) -> Array:
    """Only floats are rounded, to narrower floats."""
    if dtype is None or array.dtype == dtype:
        return array
    if array.dtype.kind not in "iufb":
        raise InvalidArgumentError(f"{name!r} does not hold numbers, so it cannot become {dtype}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if array.dtype.kind == dtype.kind == "f":
            lost = dtype.itemsize < array.itemsize and (np.isinf(cast) != np.isinf(array)).any()
        else:
            widened = dtype.kind != "f" and np.can_cast(array.dtype, dtype)
            lost = not widened and ((cast != array) | (cast.astype(array.dtype) != array)).any()
    if lost:
        raise InvalidArgumentError(f"{name!r} has values of {array.dtype} that {dtype} cannot hold")
    return cast


def _storage(dtype: pa.DataType) -> pa.DataType:
    hides = isinstance(dtype, pa.BaseExtensionType) and not isinstance(dtype, pa.FixedShapeTensorType)
    return dtype.storage_type if hides else dtype


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    """The values in one array, without dictionaries or the types of other libraries."""
    plain = map_type(_storage(column.type), lambda t: t.value_type if pa.types.is_dictionary(t) else t)
    chunks = [chunk.storage if _storage(chunk.type) != chunk.type else chunk for chunk in column.chunks]
    chunks = [chunk if chunk.type == plain else chunk.cast(plain) for chunk in chunks]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _inner(values: pa.Array, field: pa.Field) -> pa.Array:
    """Hugging Face stores its `Array2D` and the like as lists of lists, of which only the outermost vary."""
    extension = getattr(field.type, "extension_name", (field.metadata or {}).get(b"ARROW:extension:name", b"").decode())
    if not (extension.startswith("datasets.") and is_ragged(values.type)):
        return values
    size = values.value_lengths()[0].as_py() if len(values) else 0
    try:
        fixed = values.cast(pa.list_(values.type.value_type, size or 0))
    except pa.ArrowInvalid:
        raise InvalidArgumentError(f"the rows of {field.name!r} differ in an axis other than their first") from None
    inner = _inner(fixed.flatten(), field)
    return fixed if inner.type == values.type.value_type else pa.FixedSizeListArray.from_arrays(inner, size)
