"""Joining formulas end to end into one. That turns the reductions of xarray's groups into one grouped reduction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flightd._lazy.formula import Formula, Input, Local, Reduced, Step, Stored, whole
from flightd._lazy.picks import Pick, as_indices, gather, pick_key, tidy


def concatenate(parts: Sequence[Formula], axis: int) -> Formula | None:
    """The parts along `axis`, if they are one formula over different indices of the same sources."""
    first = parts[0]
    across = {(*part.shape[:axis], *part.shape[axis + 1 :]) for part in parts}
    if len(across) > 1 or any((len(p.steps), len(p.shape)) != (len(first.steps), len(first.shape)) for p in parts):
        return None
    lengths = [part.shape[axis] for part in parts]
    shape = (*first.shape[:axis], sum(lengths), *first.shape[axis + 1 :])
    steps: list[Step] = []
    for alike in zip(*(part.steps for part in parts), strict=True):
        inputs = [step for step in alike if isinstance(step, Input)]
        if all(step == alike[0] for step in alike) and not (inputs and axis in inputs[0].spans):
            steps.append(alike[0])
        elif len(inputs) == len(alike) and (joined := _joined(inputs, lengths, axis, shape)) is not None:
            steps.append(joined)
        else:
            return None
    return Formula(tuple(steps), shape)


def _joined(inputs: list[Input], lengths: list[int], axis: int, shape: tuple[int, ...]) -> Input | None:
    if len({input_.dtype for input_ in inputs}) > 1:
        return None
    if all(input_.source is inputs[0].source for input_ in inputs):
        return _one_source(inputs, lengths, axis)
    sources = [input_.source for input_ in inputs]
    if len(local := [source for source in sources if isinstance(source, Local)]) == len(inputs):
        blocks = [gather(s.cells, i.axes, i.picks, len(shape)) for s, i in zip(local, inputs, strict=True)]
        across = np.max([block.shape for block in blocks], axis=0)
        spread = [
            np.broadcast_to(b, (*across[:axis], n, *across[axis + 1 :])) for b, n in zip(blocks, lengths, strict=True)
        ]
        return whole(Local(np.concatenate(spread, axis))).broadcast(shape).inputs[0]
    if len(reduced := [source for source in sources if isinstance(source, Reduced)]) == len(inputs):
        return _grouped(inputs, reduced, lengths, axis)
    return None


def _one_source(inputs: list[Input], lengths: list[int], axis: int) -> Input | None:
    axes, picks = list(inputs[0].axes), list(inputs[0].picks)
    for own in range(len(axes)):
        moves = {(input_.axes[own], pick_key(input_.picks[own])) for input_ in inputs}
        if len(moves) == 1 and axes[own] != axis:
            continue
        if not {move[0] for move in moves} <= {axis, None}:
            return None
        indices = [np.broadcast_to(as_indices(i.picks[own]), n) for i, n in zip(inputs, lengths, strict=True)]
        axes[own], picks[own] = axis, tidy(np.concatenate(indices))
    return Input(inputs[0].source, tuple(axes), tuple(picks))


def _grouped(inputs: list[Input], sources: list[Reduced], lengths: list[int], axis: int) -> Input | None:
    first = sources[0]
    kinds = {(s.fn, s.axes, s.skip_nan, s.ddof, s.shape) for s in sources}
    if len(kinds) > 1 or any(source.groups is not None for source in sources):
        return None
    for along in first.axes:
        formula = concatenate([source.formula for source in sources], along)
        if formula is None:
            continue
        groups = np.repeat(np.arange(len(sources)), [source.formula.shape[along] for source in sources])
        for input_ in formula.inputs:
            if isinstance(input_.source, Stored) and along in input_.spans:
                # Back in their stored order, the indices are usually one range.
                order = np.argsort(as_indices(input_.picks[input_.spans[along][0]]), kind="stable")
                formula, groups = formula.along(along, tidy(order)), groups[order]
                break
        axes = (along, *(other for other in first.axes if other != along))
        fused = replace(first, formula=formula, axes=axes, groups=groups)
        each = [
            Input(
                fused,
                input_.axes,
                (*input_.picks[:along], _repeated(label, len(input_.picks[along])), *input_.picks[along + 1 :]),
            )
            for label, input_ in enumerate(inputs)
        ]
        return _one_source(each, lengths, axis)
    return None


def _repeated(index: int, times: int) -> Pick:
    return tidy(np.full(times, index))
