"""Random rows out of many mapped batches, at a cost that does not depend on their number.

pyarrow's `take` joins all the chunks of a column first. Here each batch is reduced to the addresses
of its buffers, so that a few vector operations follow the offsets of any rows and copy their bytes.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._shuffle import Indices
from flightd._training.layers import Stretches
from flightd._training.runs import copy_runs, load, starts_of

_VIEWS = pa.string_view(), pa.binary_view()
# A view holds a value of up to this many bytes itself.
_INLINE = 12


def can_gather(dtype: pa.DataType) -> bool:
    """Whether `Column` knows the layout of a type. Dictionaries, unions and list views it does not."""
    if isinstance(dtype, pa.BaseExtensionType):
        return can_gather(dtype.storage_type)
    if _is_list(dtype) or pa.types.is_fixed_size_list(dtype) or pa.types.is_struct(dtype):
        return all(can_gather(dtype.field(i).type) for i in range(dtype.num_fields))
    fixed = pa.types.is_primitive(dtype) or pa.types.is_decimal(dtype) or pa.types.is_fixed_size_binary(dtype)
    return (fixed and not pa.types.is_null(dtype)) or _is_bytes(dtype) or dtype in _VIEWS


class Column:
    """One column of a table. Whoever holds it must keep the files mapped."""

    def __init__(self, dtype: pa.DataType) -> None:
        self._dtype = dtype
        self._found: list[Indices] = []
        self._stretches: list[Indices] = []
        self._arrays = 0
        # The addresses of the buffers that views point into.
        self._pointed: list[int] = []

    def extend(self, rows: Stretches) -> None:
        """Add the next rows. Their arrays are as they were read from a file."""
        self._found.append(np.array([list(self._addresses_of(array)) for array in rows.arrays], np.int64))
        self._stretches.append(np.stack([rows.which + self._arrays, rows.skips, rows.counts]))
        self._arrays += len(rows.arrays)

    def seal(self) -> None:
        """Call this after the last `extend`."""
        self._addresses = np.concatenate(self._found).T.copy()
        self._which, skips, counts = np.concatenate(self._stretches, axis=1)
        self._ends = np.cumsum(counts)
        self._origins = self._ends - counts - skips
        self._targets = np.array(self._pointed, np.int64)
        self._found, self._stretches, self._pointed = [], [], []

    def take(self, rows: Indices) -> pa.Array:
        """The rows, which must exist, in that order."""
        return self._gather(self._dtype, iter(self._addresses), *self._locate(rows), 1)

    def lengths(self, rows: Indices) -> Indices:
        """The lengths of a list column's rows, without reading their values. A null's is 0."""
        validity, offsets = self._addresses[:2]
        array, start = self._locate(rows)
        first, last = _bounds(offsets[array], start, _offset_type(self._dtype))
        return np.where(_bits(validity[array], start), last - first, 0)

    def slices(self, rows: Indices, skips: Indices, counts: Indices) -> pa.Array:
        """The values [skip, skip + count) of each row's list, which must have them, one after another."""
        array, start = self._locate(rows)
        first, _ = _bounds(self._addresses[1][array], start, _offset_type(self._dtype))
        return self._gather(self._dtype.value_type, iter(self._addresses[2:]), array, first + skips, counts)

    def _locate(self, rows: Indices) -> tuple[Indices, Indices]:
        stretch = np.searchsorted(self._ends, rows, side="right")
        return self._which[stretch], rows - self._origins[stretch]

    def _addresses_of(self, array: pa.Array) -> Iterable[int]:
        """The buffers in pyarrow's order, with 0 for none. Those that views point into count as one."""
        dtype = array.type
        if isinstance(dtype, pa.BaseExtensionType):
            yield from self._addresses_of(array.storage)
            return
        buffers = [buffer.address if buffer is not None and buffer.size else 0 for buffer in array.buffers()]
        yield from buffers[: dtype.num_buffers]
        if dtype in _VIEWS:
            yield len(self._pointed)
            self._pointed += buffers[2:]
        for i in range(dtype.num_fields):
            yield from self._addresses_of(array.field(i) if pa.types.is_struct(dtype) else array.values)

    def _gather(
        self, dtype: pa.DataType, buffers: Iterator[Indices], array: Indices, start: Indices, count: Indices | int
    ) -> pa.Array:
        """Concatenate the runs [start, start + count) of the numbered arrays."""
        if isinstance(dtype, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(dtype, self._gather(dtype.storage_type, buffers, array, start, count))
        length = len(start) * count if isinstance(count, int) else int(count.sum())
        validity = next(buffers)[array]
        valid = _bits(*_each(validity, start, count)) if validity.any() else None
        own = [None if valid is None else _pack(valid)]
        children = None

        if pa.types.is_struct(dtype):
            children = [self._gather(field.type, buffers, array, start, count) for field in dtype]
        elif pa.types.is_fixed_size_list(dtype):
            size = dtype.list_size
            children = [self._gather(dtype.value_type, buffers, array, start * size, count * size)]
        elif _is_list(dtype) or _is_bytes(dtype):
            array, start = _each(array, start, count)
            first, last = _bounds(next(buffers)[array], start, _offset_type(dtype))
            sizes = last - first
            own.append(pa.py_buffer(_offsets(sizes, dtype)))
            if _is_bytes(dtype):
                own.append(copy_runs(next(buffers)[array] + first, sizes))
            else:
                children = [self._gather(dtype.field(0).type, buffers, array, first, sizes)]
        elif dtype in _VIEWS:
            array, start = _each(array, start, count)
            views = load(next(buffers)[array] + 16 * start, "V16").view(np.int32).reshape(-1, 4)
            if valid is not None:
                views[~valid] = 0
            own += self._repoint(views, next(buffers)[array], dtype)
        elif pa.types.is_boolean(dtype):
            own.append(_pack(_bits(*_each(next(buffers)[array], start, count))))
        else:
            width = dtype.bit_width // 8
            own.append(_copy(next(buffers)[array] + start * width, count * width))
        return pa.Array.from_buffers(dtype, length, own, children=children)

    def _repoint(self, views: npt.NDArray[np.int32], first_target: Indices, dtype: pa.DataType) -> list[pa.Buffer]:
        """Copy the values that views point to. A view is a length, a prefix, a buffer's number and an offset."""
        long = views[:, 0] > _INLINE
        sizes, _, numbers, offsets = views[long].T.astype(np.int64)
        views[long, 2], views[long, 3] = 0, _offsets(sizes, dtype)[:-1]
        return [pa.py_buffer(views), copy_runs(self._targets[first_target[long] + numbers] + offsets, sizes)]


def _offsets(sizes: Indices, dtype: pa.DataType) -> npt.NDArray[np.integer]:
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    if offsets[-1] > np.iinfo(_offset_type(dtype)).max:
        raise OverflowError(f"these rows hold {offsets[-1]} values, too many for one array of {dtype}")
    return offsets.astype(_offset_type(dtype))


def _bounds(offsets: Indices, index: Indices, dtype: type[np.int32 | np.int64]) -> tuple[Indices, Indices]:
    width = np.dtype(dtype).itemsize
    pairs = load(offsets + index * width, f"V{2 * width}").view(dtype).astype(np.int64)
    return pairs[0::2], pairs[1::2]


def _bits(bitmap: Indices, index: Indices) -> npt.NDArray[np.bool_]:
    """The bit at each index; all bits of an absent bitmap are set."""
    bits, present = np.ones(len(index), bool), bitmap != 0
    index = index[present]
    bits[present] = (load(bitmap[present] + (index >> 3), np.uint8).astype(np.int64) >> (index & 7)) & 1
    return bits


def _copy(addresses: Indices, sizes: Indices | int) -> pa.Buffer:
    if isinstance(sizes, int):
        return pa.py_buffer(load(addresses, f"V{sizes}").view(np.uint8) if sizes else b"")
    return copy_runs(addresses, sizes)


def _each(tag: Indices, start: Indices, count: Indices | int) -> tuple[Indices, Indices]:
    """Spell out runs: the tag and the index of every element in them."""
    if not isinstance(count, int):
        return np.repeat(tag, count), np.repeat(start - starts_of(count), count) + np.arange(count.sum())
    if count == 1:
        return tag, start
    return np.repeat(tag, count), (start[:, None] + np.arange(count)).ravel()


def _pack(bits: npt.NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(bits, bitorder="little"))


def _is_list(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_map(dtype))


def _is_bytes(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def _offset_type(dtype: pa.DataType) -> type[np.int32 | np.int64]:
    large = pa.types.is_large_list(dtype) or dtype in (pa.large_string(), pa.large_binary())
    return np.int64 if large else np.int32
