"""NumPy's indexing of a formula."""

from typing import Any

import numpy as np

from flightd._indexing import in_bounds, spell_out
from flightd._lazy.formula import Formula, Move, Shape
from flightd._lazy.picks import tidy


def select(formula: Formula, index: Any) -> tuple[Formula, Shape]:
    """The cells that `index` picks, and their shape.

    That is the formula's own, unless an index array varies along several axes: then those are flattened.
    """
    items = spell_out(index, formula.shape)
    places = [i for i, item in enumerate(items) if isinstance(item, np.ndarray)]
    try:
        common = np.broadcast_shapes(*(items[i].shape for i in places))
    except ValueError:
        raise IndexError(f"index arrays of the shapes {[items[i].shape for i in places]} do not broadcast") from None
    arrays = {i: _varying(np.broadcast_to(items[i], common)) for i in places}
    block = common
    if any(sum(length != 1 for length in array.shape) > 1 for array in arrays.values()):
        arrays = {i: np.broadcast_to(items[i], common).ravel() for i in places}
        block = arrays[places[0]].shape

    # The arrays' axes take the place of the arrays if those are adjacent, and otherwise come first.
    adjacent = not places or places[-1] - places[0] == len(places) - 1
    first = sum(item is not ... for item in items[: places[0]]) if places and adjacent else 0
    lengths: list[int] = []
    moves: list[Move] = []
    for i, item in enumerate(items):
        if item is None:
            lengths.append(1)
        elif isinstance(item, slice):
            pick = range(formula.shape[len(moves)])[item]
            moves.append((len(lengths) + (len(block) if len(lengths) >= first else 0), pick))
            lengths.append(len(pick))
        elif item is not ...:
            indices = in_bounds(arrays[i], len(moves), formula.shape[len(moves)])
            along = [axis for axis, length in enumerate(indices.shape) if length != 1]
            if not along and items[i].ndim == 1 and block == (1,):
                along = [0]
            moves.append((first + along[0] if along else None, tidy(indices.ravel())))
    before, after = lengths[:first], lengths[first:]
    return formula.moved(moves, (*before, *block, *after)), (*before, *common, *after)


def _varying(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """With length 1 along the axes where it only repeats. xarray broadcasts its index arrays."""
    if array.size == 0:
        return array
    array = array[(*(slice(1 if stride == 0 else None) for stride in array.strides), ...)]
    for axis in range(array.ndim if array.ndim > 1 else 0):
        if (array == array.take([0], axis)).all():
            array = array.take([0], axis)
    return array
