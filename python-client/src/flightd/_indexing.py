"""NumPy's indexing, spelled out by axis, and reduced to the boxes that the server writes."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from flightd._shuffle import Indices

Box = tuple[tuple[int, ...], tuple[int, ...]]
# Ascending and without repeats.
Axis = range | Indices


class Selection:
    """The cells that an index touches, as a block: every combination of `axes`.

    NumPy's own indexing of the block by `key` then gives what the index would give on the array.
    """

    def __init__(self, index: Any, shape: Sequence[int]) -> None:
        self.axes: list[Axis] = []
        key: list[Any] = []
        for item in spell_out(index, shape):
            if item is None or item is Ellipsis:
                key.append(item)
                continue
            size = shape[len(self.axes)]
            if isinstance(item, slice):
                picked = range(size)[item]
                self.axes.append(picked if picked.step > 0 else picked[::-1])
                key.append(slice(None, None, 1 if picked.step > 0 else -1))
                continue
            wanted = in_bounds(item, len(self.axes), size)
            if wanted.ndim == 0:
                self.axes.append(range(int(wanted), int(wanted) + 1))
                key.append(0)
            else:
                unique, inverse = np.unique(wanted, return_inverse=True)
                self.axes.append(unique)
                key.append(inverse.reshape(wanted.shape))
        self.key = tuple(key)
        self.shape = tuple(len(axis) for axis in self.axes)

    def box(self) -> Box | None:
        """The start and shape of the cells, if they are selected as one box by slices and integers."""
        if all(isinstance(axis, range) and (axis.step == 1 or len(axis) <= 1) for axis in self.axes):
            return tuple(int(axis[0]) if len(axis) else 0 for axis in self.axes), self.shape
        return None

    def result_axes(self) -> list[int | None]:
        """For each axis of the result, the array's axis that it runs along, if there is one."""
        picks = [item for item in self.key if item is not None and item is not ...]
        arrays = [item for item in picks if isinstance(item, np.ndarray)]
        alone = len(arrays) == 1 and arrays[0].ndim == 1
        # Index a block whose lengths tell its axes apart, so that NumPy's own rules decide.
        lengths = iter(range(2, len(picks) + 2))
        key = []
        for item in self.key:
            length = 0 if item is None or item is ... else next(lengths)
            key.append(np.zeros(length if alone else (1,) * item.ndim, int) if isinstance(item, np.ndarray) else item)
        shape = np.broadcast_to(np.False_, range(2, len(picks) + 2))[tuple(key)].shape
        return [length - 2 if length > 1 else None for length in shape]


def blocks(box: Box, chunks: Sequence[int], target: int) -> Iterator[Box]:
    """Cut a box along the chunk grid into boxes of about `target` cells: whole chunks, unless huge."""
    step = list(chunks)
    for axis in range(len(step)):
        if math.prod(step) > 8 * target:
            step[axis] = max(1, 8 * target // math.prod(step[axis + 1 :]))
    for axis in reversed(range(len(step))):
        others = math.prod(min(s, size) for i, (s, size) in enumerate(zip(step, box[1], strict=True)) if i != axis)
        step[axis] *= max(1, target // max(1, others * step[axis]))
    firsts = [range(start - start % s, start + size, s) for start, size, s in zip(*box, step, strict=True)]
    for corner in itertools.product(*firsts):
        low = tuple(map(max, corner, box[0], strict=True))
        high = [min(c + s, start + size) for c, s, start, size in zip(corner, step, *box, strict=True)]
        yield low, tuple(map(operator.sub, high, low, strict=True))


def in_bounds(indices: Indices, axis: int, size: int) -> Indices:
    """Indices of an axis, counted from its start."""
    if (outside := indices[(indices < -size) | (indices >= size)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {size}")
    return np.asarray(indices.astype(np.int64) % max(size, 1))


def spell_out(index: Any, shape: Sequence[int]) -> list[Any]:
    """One slice, integer or integer array for each axis, among the index's Nones and Ellipsis."""
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(item.ndim if _is_mask(item) else 1 for item in items if item is not None and item is not Ellipsis)
    if used > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} axes, and {used} were indexed")
    spelled: list[Any] = []
    axis = 0
    for item in items:
        if item is Ellipsis:
            # It stays, standing for no axes: it still separates arrays, and keeps a result from being a scalar.
            spelled += [slice(None)] * (len(shape) - used) + [item]
            axis += len(shape) - used
        elif _is_mask(item):
            if item.shape != tuple(shape[axis : axis + item.ndim]):
                raise IndexError(f"a mask of shape {item.shape} does not match {tuple(shape)} from axis {axis}")
            spelled += item.nonzero()
            axis += item.ndim
        else:
            spelled.append(item)
            axis += item is not None
    return spelled + [slice(None)] * (len(shape) - axis)


def _item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    array = np.asarray(item)
    if array.size == 0 and array.dtype != bool:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu" and not (array.dtype == bool and array.ndim):
        raise IndexError(f"{item!r} is not an integer, a slice, an ellipsis, None, or an array of integers or booleans")
    return array


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == bool
