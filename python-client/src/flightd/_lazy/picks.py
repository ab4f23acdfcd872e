"""Indices along one axis. They stay ranges where they can, which cost nothing to hold or to send."""

from collections.abc import Sequence

import numpy as np

from flightd._cells import Cells
from flightd._shuffle import Indices

# In any order, and with any repeats.
Pick = range | Indices


def compose(pick: Pick, chosen: Pick) -> Pick:
    """`pick[chosen]`."""
    if isinstance(chosen, range):
        part = pick[as_slice(chosen)]
        return part if isinstance(part, range) else tidy(part)
    return tidy(pick.start + pick.step * chosen if isinstance(pick, range) else pick[chosen])


def tidy(indices: Indices) -> Pick:
    """A range, if the indices are one."""
    if len(indices) == 0:
        return range(0)
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    even = step != 0 and (np.diff(indices) == step).all()
    return range(int(indices[0]), int(indices[-1]) + step, step) if even else indices


def as_slice(pick: range) -> slice:
    return slice(pick.start, pick.stop if pick.stop >= 0 else None, pick.step) if pick else slice(0)


def as_indices(pick: Pick) -> Indices:
    return np.arange(pick.start, pick.stop, pick.step) if isinstance(pick, range) else pick


def pick_key(pick: Pick) -> object:
    """Something that is equal for equal picks."""
    return pick if isinstance(pick, range) else pick.tobytes()


def distinct(pick: Pick) -> tuple[Pick, Pick]:
    """The indices in order and once each, and where among those each of `pick` is."""
    if isinstance(pick, range):
        return (pick, range(len(pick))) if pick.step > 0 else (pick[::-1], range(len(pick))[::-1])
    unique, inverse = np.unique(pick, return_inverse=True)
    return tidy(unique), tidy(inverse)


def gather(cells: Cells, axes: Sequence[int | None], picks: Sequence[Pick], rank: int) -> Cells:
    """Select as an `Input` does. The result has length 1 along the axes to which none goes."""
    paired = {own for own, axis in enumerate(axes) if axis is not None and axes.count(axis) > 1}
    if paired:
        shapes = [[-1 if i == axis else 1 for i in range(rank)] for axis in axes]
        picked: Cells = cells[tuple(as_indices(p).reshape(shape) for p, shape in zip(picks, shapes, strict=True))]
        return picked
    cells = cells[tuple(as_slice(pick) if isinstance(pick, range) else slice(None) for pick in picks)]
    for own, pick in enumerate(picks):
        cells = cells if isinstance(pick, range) else cells.take(pick, own)
    shape = [len(picks[axes.index(axis)]) if axis in axes else 1 for axis in range(rank)]
    return cells.transpose(np.argsort([-1 if axis is None else axis for axis in axes]).tolist()).reshape(shape)
