"""Getting a formula's cells: in one request; in several, if it is too large; or with NumPy, from its parts."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from flightd._call import Json
from flightd._cells import Cells
from flightd._grids import BLOCK_BYTES
from flightd._lazy.formula import Call, Constant, Formula, Input, Local, Reduced, Stored
from flightd._lazy.picks import as_indices, distinct, gather
from flightd._lazy.reduce import narrowed
from flightd._lazy.request import (
    eval_request,
    expressible,
    is_bulky,
    load,
    point_sets,
    request_bytes,
    selection,
    session_of,
    simple_steps,
)
from flightd._pieces import assemble, box_of, dtype_of
from flightd._progress import progress
from flightd._session import Session


def compute(formula: Formula) -> Cells:
    """All the cells, in an array of the caller's own."""
    if formula.size == 0:
        return np.empty(formula.shape, formula.dtype)
    cells = _evaluate(narrowed(formula))
    shared = isinstance(last := formula.steps[-1], Input) and isinstance(last.source, Local)
    if shared or cells.shape != formula.shape:
        return np.broadcast_to(cells, formula.shape).copy()
    return cells


def _evaluate(formula: Formula) -> Cells:
    """The cells, with length 1 along the axes that no input spans."""
    spanned = {axis for input_ in formula.inputs for axis in input_.spans}
    formula = replace(formula, shape=tuple(n if axis in spanned else 1 for axis, n in enumerate(formula.shape)))
    if isinstance(last := formula.steps[-1], Input):
        return _input(last, formula)
    session = session_of(formula)
    if session is None or not expressible(formula):
        return _locally(formula)
    if load(formula) <= 1:
        return _fetch(session, {"op": "array.eval", **eval_request(formula)}, "formula").reshape(formula.shape)
    axis = _axis_to_halve(formula, range(len(formula.shape)))
    if axis is None:
        return _locally(formula)
    return np.concatenate([_evaluate(half) for half in _halves(formula, axis)], axis)


def _input(input_: Input, formula: Formula) -> Cells:
    rank = len(formula.shape)
    match input_.source:
        case Local(cells=cells):
            return gather(cells, input_.axes, input_.picks, rank)
        case Reduced() as reduction:
            return gather(_reduce(reduction), input_.axes, input_.picks, rank)
        case Stored() as stored:
            return _read(stored, input_, rank)


def _read(stored: Stored, input_: Input, rank: int) -> Cells:
    """Fetch each cell once, and repeat and reorder them here."""
    wanted, places = zip(*map(distinct, input_.picks), strict=True)
    outer = Input(stored, tuple(range(len(wanted))), wanted)
    if point_sets(input_):
        paired = next(own for own in input_.spans.values() if len(own) > 1)
        pointwise = Input(
            stored,
            tuple(paired[0] if own in paired else own for own in range(len(wanted))),
            tuple(input_.picks[own] if own in paired else pick for own, pick in enumerate(wanted)),
        )
        # The points of a dense mask take more to list than their neighbours take to fetch.
        if _cost(pointwise) < _cost(outer):
            kept = [own for own in range(len(wanted)) if own not in paired[1:]]
            picks = [range(len(input_.picks[own])) if own in paired else places[own] for own in kept]
            return gather(_read_selection(stored, pointwise), [input_.axes[own] for own in kept], picks, rank)
    return gather(_read_selection(stored, outer), input_.axes, places, rank)


def _cost(input_: Input) -> int:
    return request_bytes(input_) + input_.size * input_.dtype.itemsize


def _read_selection(stored: Stored, input_: Input) -> Cells:
    if not is_bulky(input_):
        return _fetch(stored.session, {"op": "array.read", **stored.ref, **selection(input_)}, stored.ref["name"])
    listed = [own for own in input_.spans.values() if len(own) > 1 or not isinstance(input_.picks[own[0]], range)]
    longest = max(listed, key=lambda own: len(input_.picks[own[0]]))
    parts = []
    for half in _two(len(input_.picks[longest[0]])):
        picks = [as_indices(p)[half.start : half.stop] if own in longest else p for own, p in enumerate(input_.picks)]
        parts.append(_read_selection(stored, replace(input_, picks=tuple(picks))))
    return np.concatenate(parts, list(input_.spans.values()).index(longest))


def _fetch(session: Session, request: Json, title: str) -> Cells:
    plan = session.plan({**request, "compression": session.compression})
    size = math.prod(box_of(plan.schema)[1]) * dtype_of(plan.schema).itemsize
    with progress(session.progress and size > 16 * BLOCK_BYTES, title, "B") as report:
        return assemble(plan.schema, session.read_pieces(plan), report)


def _reduce(reduction: Reduced) -> Cells:
    formula, session = reduction.formula, session_of(reduction.formula)
    if session is not None and expressible(formula):
        if load(formula) <= 1:
            replies = session.run({"op": "array.eval", **eval_request(formula, reduction)})
            return assemble(replies.schema, replies)
        additive = reduction.fn in ("sum", "count") and reduction.groups is None
        axes = [axis for axis in range(len(formula.shape)) if additive or axis not in reduction.axes]
        if (axis := _axis_to_halve(formula, axes)) is not None:
            halves = [_reduce(replace(reduction, formula=half)) for half in _halves(formula, axis)]
            return halves[0] + halves[1] if axis in reduction.axes else np.concatenate(halves, axis)
    cells = np.broadcast_to(_evaluate(formula), formula.shape)
    if reduction.groups is None:
        return _reduce_locally(reduction, cells)
    axis = reduction.axes[0]
    groups = (cells.compress(reduction.groups == label, axis) for label in range(reduction.shape[axis]))
    return np.concatenate([_reduce_locally(reduction, group) for group in groups], axis)


def _reduce_locally(reduction: Reduced, cells: Cells) -> Cells:
    fn, options = reduction.fn, {"ddof": reduction.ddof} if reduction.ddof else {}
    if fn == "count":
        fn, cells = "sum", ~np.isnan(cells)
    wide = {"dtype": np.float64} if cells.dtype.kind == "f" and fn in ("sum", "mean", "var", "std") else {}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = getattr(np, "nan" * reduction.skip_nan + fn)(cells, reduction.axes, keepdims=True, **options, **wide)
    return np.asarray(result).astype(reduction.dtype)


def _axis_to_halve(formula: Formula, axes: Iterable[int]) -> int | None:
    """The axis along which halves are the most nearly small enough, unless fetching the inputs moves less."""
    inputs = list(formula.all_inputs())
    stored = sum(i.size * i.dtype.itemsize for i in inputs if isinstance(i.source, Stored))
    loads = {axis: max(map(load, _halves(formula, axis))) for axis in axes if formula.shape[axis] > 1}
    best = min(loads, key=loads.__getitem__, default=None)
    helps = best is not None and loads[best] <= max(1, 0.75 * load(formula))
    return best if helps and 2 * sum(map(request_bytes, inputs)) < stored else None


def _halves(formula: Formula, axis: int) -> Iterator[Formula]:
    return (narrowed(formula.along(axis, half)) for half in _two(formula.shape[axis]))


def _two(length: int) -> tuple[range, range]:
    return range(length // 2), range(length // 2, length)


def _locally(formula: Formula) -> Cells:
    """Apply the last step here, and any others that the server cannot do."""
    steps, remote = formula.steps, simple_steps(formula)
    for i, step in enumerate(steps):
        if isinstance(step, Call):
            remote[i] = remote[i] and i < len(steps) - 1 and all(remote[arg] for arg in step.args)
        elif isinstance(step, Input):
            remote[i] = not is_bulky(step)
    last_use = {arg: i for i, step in enumerate(steps) if isinstance(step, Call) and not remote[i] for arg in step.args}
    values: dict[int, Any] = {}
    for i in sorted({*last_use, len(steps) - 1}):
        step = steps[i]
        if isinstance(step, Constant):
            values[i] = step.value
        elif isinstance(step, Input) or remote[i]:
            values[i] = _evaluate(formula.part(i))
        else:
            with np.errstate(all="ignore"):
                values[i] = step.apply([values[arg] for arg in step.args])
            values = {at: value for at, value in values.items() if last_use.get(at, math.inf) > i}
    cells = np.asarray(values[len(steps) - 1])
    return cells.reshape(cells.shape or (1,) * len(formula.shape))
