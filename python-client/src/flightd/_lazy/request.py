"""A formula as the server takes it, and whether it is within the server's limits."""

import base64
import math
from dataclasses import replace
from typing import Any

import numpy as np

from flightd._call import Json
from flightd._lazy.formula import Call, Constant, Formula, Input, Local, Reduced, Stored, whole
from flightd._lazy.picks import as_indices, gather
from flightd._session import Session, present

# The server's limits, or a little less.
_TEXT, _DEPTH, _STEPS, _INPUTS, _ALL_INPUTS, _NESTING = 60_000, 100, 900, 32, 64, 4
_REQUEST_BYTES = 3 << 20
_NESTED_BYTES = 64 << 20


def eval_request(formula: Formula, reduction: Reduced | None = None) -> Json:
    """The fields of `array.eval`. A formula without axes gets one of length 1."""
    dims = [f"_{axis}" for axis in range(len(formula.shape))]
    names = {input_: f"x{i}" for i, input_ in enumerate(formula.inputs)}
    texts: list[str] = []
    for step in formula.steps:
        if isinstance(step, Call):
            texts.append(f"{step.fn}({','.join(texts[arg] for arg in step.args)})")
        else:
            texts.append(step.text if isinstance(step, Constant) else names[step])
    request: Json = {
        "expr": texts[-1],
        "inputs": {name: _input(input_, dims) for input_, name in names.items()},
        "dims": dims or ["_"],
        "shape": formula.shape or [1],
    }
    if reduction is not None:
        options = {"skip_nan": reduction.skip_nan or None, "ddof": reduction.ddof or None, "groups": reduction.groups}
        request["reduce"] = present({"fn": reduction.fn, "axes": reduction.axes, **options})
        request["dtype"] = reduction.dtype.name
    return request


def selection(input_: Input) -> Json:
    """The fields that select an input's cells. Axes that are picked pointwise become one, where the first was."""
    rank = len(input_.picks)
    fields: dict[str, list[Any]] = {"start": [0] * rank, "shape": list(input_.source.shape), "step": [1] * rank}
    for own, (axis, pick) in enumerate(zip(input_.axes, input_.picks, strict=True)):
        if axis is not None and len(input_.spans[axis]) > 1:
            fields.setdefault("points", [None] * rank)[own] = as_indices(pick)
        elif isinstance(pick, range):
            low, high = sorted((pick[0], pick[-1])) if pick else (0, -1)
            fields["start"][own], fields["shape"][own] = low, high - low + 1
            fields["step"][own] = pick.step if len(pick) > 1 else 1
        else:
            fields.setdefault("indices", [None] * rank)[own] = pick
    if set(fields["step"]) == {1}:
        del fields["step"]
    return fields


def session_of(formula: Formula) -> Session | None:
    """The client that can compute a formula, if it has stored inputs and they are all in one place."""
    sessions = [i.source.session for i in formula.all_inputs() if isinstance(i.source, Stored)]
    return sessions[0] if len({session.uris for session in sessions}) == 1 else None


def simple_steps(formula: Formula) -> list[bool]:
    """For each step, whether the text of its formula is within the limits."""
    lengths: list[int] = []
    depths: list[int] = []
    below: list[frozenset[int]] = []
    inputs = {i for i, step in enumerate(formula.steps) if isinstance(step, Input)}
    for i, step in enumerate(formula.steps):
        args = step.args if isinstance(step, Call) else ()
        own = len(step.text) if isinstance(step, Constant) else len(step.fn) + 4 if isinstance(step, Call) else 4
        lengths.append(own + sum(lengths[arg] for arg in args))
        depths.append(1 + max((depths[arg] for arg in args), default=0))
        below.append(frozenset([i]).union(*(below[arg] for arg in args)) if lengths[i] <= _TEXT else frozenset())
    return [
        length <= _TEXT and depth <= _DEPTH and len(steps) <= _STEPS and len(steps & inputs) <= _INPUTS
        for length, depth, steps in zip(lengths, depths, below, strict=True)
    ]


def expressible(formula: Formula, nesting: int = 1) -> bool:
    """Whether one request can say this, however large its arrays are."""
    if nesting > _NESTING or not simple_steps(formula)[-1]:
        return False
    nested = (i.source.formula for i in formula.inputs if isinstance(i.source, Reduced))
    return (
        all(expressible(inner, nesting + 1) for inner in nested)
        and sum(1 for _ in formula.all_inputs()) <= _ALL_INPUTS
        and all(isinstance(i.source, Local) or point_sets(i) <= 1 for i in formula.inputs)
    )


def point_sets(input_: Input) -> int:
    """How many sets of an input's axes are picked pointwise. A request can have one."""
    return sum(len(own) > 1 for own in input_.spans.values())


def load(formula: Formula) -> float:
    """The size of the request or of the reductions that it holds on the server, where 1 is the most that is taken."""
    nested = [i.source for i in formula.all_inputs() if isinstance(i.source, Reduced)]
    held = max((math.prod(source.shape) * 8 for source in nested), default=0)
    labels = sum(6 * len(source.groups) for source in nested if source.groups is not None)
    return max((labels + sum(map(request_bytes, formula.all_inputs()))) / _REQUEST_BYTES, held / _NESTED_BYTES)


def is_bulky(input_: Input) -> bool:
    """Whether an input alone is too large for a request."""
    return request_bytes(input_) > _REQUEST_BYTES


def request_bytes(input_: Input) -> int:
    """About what an input adds to a request."""
    listed = sum(
        len(pick) * (len(str(length)) + 2)
        for axis, pick, length in zip(input_.axes, input_.picks, input_.source.shape, strict=True)
        if not isinstance(pick, range) or (axis is not None and len(input_.spans[axis]) > 1)
    )
    if not isinstance(input_.source, Local):
        return listed
    return (
        input_.size * input_.dtype.itemsize * 4 // 3
        if _gathers(input_)
        else listed + input_.source.cells.nbytes * 4 // 3
    )


def _gathers(input_: Input) -> bool:
    """Whether a local input is sent as selected. With repeats, it is smaller before."""
    return input_.size <= math.prod(input_.source.shape) or point_sets(input_) > 1


def _input(input_: Input, dims: list[str]) -> Json:
    if isinstance(input_.source, Local) and _gathers(input_):
        rank = max(1, len(dims))
        cells = gather(input_.source.cells, input_.axes, input_.picks, rank)
        (all_of,) = whole(Local(cells)).inputs
        input_ = replace(all_of, axes=tuple(axis if axis in input_.spans else None for axis in range(rank)))
    match input_.source:
        case Stored(ref=ref):
            where = ref
        case Local(cells=cells):
            data = base64.b64encode(np.asarray(cells, cells.dtype.newbyteorder("<")).tobytes()).decode()
            where = {"data": {"dtype": cells.dtype.name, "shape": cells.shape, "bytes": data}}
        case Reduced() as reduction:
            where = {"eval": eval_request(reduction.formula, reduction)}
    names = [f"_only{own}" if axis is None else dims[axis] for own, axis in enumerate(input_.axes)]
    return {**where, **selection(input_), "dims": list(dict.fromkeys(names))}
