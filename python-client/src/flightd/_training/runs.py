"""Copying many runs of bytes in one call. An address that is passed here must be readable, and stay so."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._shuffle import Indices


def copy_runs(addresses: Indices, sizes: Indices) -> pa.Buffer:
    """The bytes of all the runs, one after another.

    NumPy has no such gather, but Arrow's `take` of binaries is one. Each run is made an even element of an
    array that spans them all. The odd elements, which lie between the runs, are never looked at.
    """
    if not sizes.all():
        addresses, sizes = addresses[sizes > 0], sizes[sizes > 0]
    if not len(sizes):
        return pa.allocate_buffer(0)
    base = int(addresses.min())
    offsets = np.empty(2 * len(sizes) + 1, np.int64)
    np.subtract(addresses, base, out=offsets[:-1:2])
    np.add(offsets[:-1:2], sizes, out=offsets[1::2])
    # Arrow reserves half the distance from the first offset to the last.
    offsets[-1] = offsets[0] + 2 * (sizes.sum() + 1)
    span = pa.foreign_buffer(base, int(offsets.max()))
    elements = pa.Array.from_buffers(pa.large_binary(), 2 * len(sizes), [None, pa.py_buffer(offsets), span])
    return elements.take(np.arange(0, len(elements), 2)).buffers()[2]


def load(addresses: Indices, dtype: npt.DTypeLike) -> npt.NDArray[np.generic]:
    """The value at each address."""
    if not len(addresses):
        return np.empty(0, dtype)
    base = int(addresses.min())
    places = int(addresses.max()) - base + 1
    span = pa.foreign_buffer(base, places - 1 + np.dtype(dtype).itemsize)
    values: npt.NDArray[Any] = np.ndarray(places, dtype, span, strides=1)[addresses - base]
    return values


def interleave(*parts: tuple[npt.NDArray[Any], Indices | int, Indices | int]) -> npt.NDArray[Any]:
    """Join the runs `array[start : start + count]`: the first of each part, then the second of each, and so on.

    A part is an array, starts and counts. The arrays have one type and hold no objects.
    """
    arrays = [np.ascontiguousarray(array) for array, _, _ in parts]
    first = arrays[0]
    width = first.itemsize * int(np.prod(first.shape[1:]))
    runs = np.broadcast(*(numbers for part in parts for numbers in part[1:])).size
    addresses, counts = np.empty((2, runs, len(parts)), np.int64)
    for i, (array, (_, start, count)) in enumerate(zip(arrays, parts, strict=True)):
        if runs and (np.min(start) < 0 or np.max(start + count) > len(array)):
            raise IndexError("a run lies outside its array")
        addresses[:, i], counts[:, i] = array.ctypes.data + start * width, count
    joined = np.frombuffer(copy_runs(addresses.ravel(), counts.ravel() * width), first.dtype)
    return joined.reshape(counts.sum(), *first.shape[1:])


def starts_of(counts: Indices) -> Indices:
    """Where each of some runs starts, when they follow one another."""
    return np.cumsum(counts) - counts
