"""What a lazy array is made of. All of it is immutable, and nothing here calls the server."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flightd._call import Json
from flightd._cells import Cells
from flightd._lazy.picks import Pick, compose, pick_key
from flightd._session import Session
from flightd._shuffle import Indices

Shape = tuple[int, ...]
Names = tuple[str | None, ...]
# Where an axis goes, and which of its indices go there. An axis that goes nowhere keeps one index.
Move = tuple[int | None, Pick]


@dataclass(frozen=True, eq=False)
class Stored:
    """One version of an array on a server."""

    session: Session
    ref: Json
    shape: Shape
    dtype: np.dtype[Any]
    dims: Names


@dataclass(frozen=True, eq=False)
class Local:
    """Cells in this process, which nobody else holds."""

    cells: Cells

    @property
    def shape(self) -> Shape:
        return self.cells.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.cells.dtype

    @property
    def dims(self) -> Names:
        return (None,) * self.cells.ndim


@dataclass(frozen=True, eq=False)
class Reduced:
    """A formula reduced over `axes`, which keep length 1; the first, with `groups`, has one index for each label."""

    formula: Formula
    fn: str
    axes: tuple[int, ...]
    dtype: np.dtype[Any]
    skip_nan: bool = False
    ddof: float = 0
    # For each index of the first axis. Every label up to the greatest occurs.
    groups: Indices | None = None

    @cached_property
    def shape(self) -> Shape:
        shape = [1 if axis in self.axes else length for axis, length in enumerate(self.formula.shape)]
        if self.groups is not None:
            shape[self.axes[0]] = int(self.groups.max()) + 1
        return tuple(shape)

    @property
    def dims(self) -> Names:
        return self.formula.dims


@dataclass(frozen=True, eq=False)
class Input:
    """A selection of a source: its axis i gives the indices `picks[i]` along the formula's axis `axes[i]`.

    Axes that go to one place are picked pointwise. The input is broadcast along axes to which none goes.
    """

    source: Stored | Local | Reduced
    axes: tuple[int | None, ...]
    picks: tuple[Pick, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    @cached_property
    def spans(self) -> dict[int, list[int]]:
        """For each axis of the formula along which it varies, the source's axes that go there."""
        spans: dict[int, list[int]] = {}
        for own, axis in enumerate(self.axes):
            if axis is not None:
                spans.setdefault(axis, []).append(own)
        return spans

    @property
    def size(self) -> int:
        return math.prod(len(self.picks[own[0]]) for own in self.spans.values())

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return self.source, self.axes, *map(pick_key, self.picks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Input) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def moved(self, moves: Sequence[Move]) -> Input:
        axes, picks = list(self.axes), list(self.picks)
        for own, axis in enumerate(self.axes):
            if axis is not None:
                axes[own], picks[own] = moves[axis][0], compose(picks[own], moves[axis][1])
        return Input(self.source, tuple(axes), tuple(picks))


@dataclass(frozen=True)
class Constant:
    """A scalar. Python's take their type from what they meet, and NumPy's have their own."""

    value: Any
    # It tells 1 from 1.0 and True, and makes NaN equal itself.
    text: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.asarray(self.value).dtype
        return dtype


@dataclass(frozen=True)
class Call:
    """A function of NumPy's, or the name of a type to cast to, applied to earlier steps."""

    fn: str
    args: tuple[int, ...]
    dtype: np.dtype[Any]

    def apply(self, values: Sequence[Any]) -> Any:
        if self.fn == self.dtype.name:
            return np.asarray(values[0]).astype(self.dtype)
        return getattr(np, self.fn)(*values)


Step = Input | Constant | Call


@dataclass(frozen=True, eq=False)
class Formula:
    """Steps in order, of which the last gives the cells."""

    steps: tuple[Step, ...]
    shape: Shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.steps[-1].dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(step for step in self.steps if isinstance(step, Input)))

    @cached_property
    def dims(self) -> Names:
        """For each axis, the name that a source has for it."""
        names: list[str | None] = [None] * len(self.shape)
        for input_ in self.inputs:
            for axis, (own, *others) in input_.spans.items():
                names[axis] = names[axis] or (None if others else input_.source.dims[own])
        return tuple(names)

    def all_inputs(self) -> Iterator[Input]:
        """Its inputs, and those of the reductions among them."""
        for input_ in self.inputs:
            yield input_
            if isinstance(input_.source, Reduced):
                yield from input_.source.formula.all_inputs()

    def with_inputs(self, change: Callable[[Input], Input], shape: Shape) -> Formula:
        return Formula(tuple(change(step) if isinstance(step, Input) else step for step in self.steps), shape)

    def moved(self, moves: Sequence[Move], shape: Shape) -> Formula:
        """Index, transpose and broadcast at once, with a move for each axis."""
        return self.with_inputs(lambda input_: input_.moved(moves), shape)

    def along(self, axis: int, pick: Pick) -> Formula:
        """Only these indices of one axis."""
        moves = [(i, pick if i == axis else range(length)) for i, length in enumerate(self.shape)]
        return self.moved(moves, tuple(len(move[1]) for move in moves))

    def placed(self, axes: Sequence[int | None], shape: Shape) -> Formula:
        """Put each axis at its place in `shape`. One of length 1 is broadcast, or with None dropped."""
        if shape == self.shape and list(axes) == list(range(len(shape))):
            return self
        moves: list[Move] = []
        for axis, length in zip(axes, self.shape, strict=True):
            if length != 1 and (axis is None or shape[axis] != length):
                raise ValueError(f"cannot broadcast the shape {self.shape} to {shape}")
            moves.append((axis if axis is not None and shape[axis] == length else None, range(length)))
        return self.moved(moves, shape)

    def broadcast(self, shape: Shape) -> Formula:
        if len(shape) < len(self.shape):
            raise ValueError(f"cannot broadcast the shape {self.shape} to {shape}")
        return self.placed(range(len(shape) - len(self.shape), len(shape)), shape)

    def part(self, last: int) -> Formula:
        """The formula of one of the steps."""
        needed = {last}
        for i in range(last, -1, -1):
            if i in needed and isinstance(step := self.steps[i], Call):
                needed.update(step.args)
        places = {old: new for new, old in enumerate(sorted(needed))}
        return Formula(tuple(_renumbered(self.steps[i], places) for i in places), self.shape)


def whole(source: Stored | Local | Reduced) -> Formula:
    """All of a source."""
    return Formula((Input(source, tuple(range(len(source.shape))), tuple(map(range, source.shape))),), source.shape)


def constant(value: Any, shape: Shape = ()) -> Formula:
    """A scalar in every cell."""
    number = value.item() if isinstance(value, np.generic) else value
    text = f"{value.dtype.name}({number!r})" if isinstance(value, np.generic) else repr(number)
    return Formula((Constant(value, text),), shape)


def local(cells: Cells) -> Formula:
    """A copy of cells, without the axes along which they only repeat, since they may travel in a request."""
    shape = cells.shape
    if cells.ndim == 0:
        return constant(cells[()])
    cells = cells[tuple(slice(1 if stride == 0 else None) for stride in cells.strides)]
    for axis in range(cells.ndim if cells.size > 1024 else 0):
        bits = np.moveaxis(cells.view(f"u{cells.itemsize}"), axis, 0)
        if (bits[:1] == bits[-1:]).all() and (bits == bits[:1]).all():
            cells = cells.take([0], axis)
    return whole(Local(np.array(cells, cells.dtype.newbyteorder("=")))).broadcast(shape)


def call(fn: str, args: Sequence[Formula], dtype: np.dtype[Any]) -> Formula:
    """`fn` of formulas, broadcast as in NumPy. Steps that they share are kept once."""
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    numbers: dict[Step, int] = {}
    results = []
    for arg in args:
        places: dict[int, int] = {}
        for i, step in enumerate(arg.broadcast(shape).steps):
            places[i] = numbers.setdefault(_renumbered(step, places), len(numbers))
        results.append(places[len(places) - 1])
    return Formula((*numbers, Call(fn, tuple(results), dtype)), shape)


def cast(formula: Formula, dtype: np.dtype[Any]) -> Formula:
    return formula if formula.dtype == dtype else call(dtype.name, [formula], dtype)


def _renumbered(step: Step, places: dict[int, int]) -> Step:
    return replace(step, args=tuple(places[arg] for arg in step.args)) if isinstance(step, Call) else step
