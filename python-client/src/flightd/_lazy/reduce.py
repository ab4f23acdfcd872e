"""Reducing a formula, and doing no more of a reduction than is selected."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flightd._lazy.formula import Call, Constant, Formula, Input, Reduced, call, cast, whole
from flightd._lazy.picks import as_indices, distinct, tidy

# An operand is summed ahead of a product only if that leaves this small a share of it.
_WORTH_SUMMING_FIRST = 8


def reduced(
    formula: Formula, fn: str, axes: Sequence[int], dtype: np.dtype[Any], *, skip_nan: bool = False, ddof: float = 0
) -> Formula:
    """`fn` over `axes`, which keep length 1."""
    if fn == "sum" and not skip_nan:
        # These are how xarray spells a count and a sum without NaN.
        if (values := _tested(formula, len(formula.steps) - 1, negated=True)) is not None:
            return whole(Reduced(formula.part(values), "count", tuple(axes), dtype, skip_nan=True))
        if (values := _zeroed(formula)) is not None:
            formula, skip_nan = formula.part(values), True
    return whole(Reduced(formula, fn, tuple(axes), dtype, skip_nan, ddof))


def without(formula: Formula, axes: Sequence[int]) -> Formula:
    """Drop axes of length 1."""
    kept = [axis for axis in range(len(formula.shape)) if axis not in axes]
    places = [kept.index(axis) if axis in kept else None for axis in range(len(formula.shape))]
    return formula.placed(places, tuple(formula.shape[axis] for axis in kept))


def sum_of_product(factors: Sequence[Formula], axes: Sequence[int], dtype: np.dtype[Any]) -> Formula:
    """The sum over `axes` of the product of formulas of one shape.

    A factor is first summed over the axes that it alone spans, so weights by latitude multiply only zonal sums.
    """
    shape = factors[0].shape
    spans = [{axis for input_ in factor.inputs for axis in input_.spans} for factor in factors]
    wide = np.dtype(np.float64) if dtype.kind == "f" else dtype
    own = [[a for a in axes if a in span and sum(a in other for other in spans) == 1] for span in spans]
    own = [mine if math.prod(shape[a] for a in mine) >= _WORTH_SUMMING_FIRST else [] for mine in own]
    summed = {axis for mine in own for axis in mine}
    terms = []
    for factor, mine in zip(factors, own, strict=True):
        for axis in summed - set(mine):
            factor = factor.along(axis, range(1))
        terms.append(reduced(factor, "sum", mine, wide) if mine else cast(factor, dtype))
    product = terms[0]
    for term in terms[1:]:
        product = call("multiply", [product, term], np.result_type(product.dtype, term.dtype))
    return reduced(product, "sum", axes, dtype) if set(axes) - summed else cast(product, dtype)


def narrowed(formula: Formula) -> Formula:
    """The same cells, with each reduction cut down to the part of it that is selected."""
    inputs = {input_: _narrowed(input_) for input_ in formula.inputs}
    return formula.with_inputs(inputs.__getitem__, formula.shape)


def _narrowed(input_: Input) -> Input:
    source = input_.source
    if not isinstance(source, Reduced):
        return input_
    formula, groups, picks = source.formula, source.groups, list(input_.picks)
    for axis, pick in enumerate(input_.picks):
        wanted, picks[axis] = distinct(pick)
        if len(wanted) == source.shape[axis]:
            continue
        if groups is not None and axis == source.axes[0]:
            members = np.flatnonzero(np.isin(groups, as_indices(wanted)))
            wanted, groups = tidy(members), np.searchsorted(as_indices(wanted), groups[members])
        formula = formula.along(axis, wanted)
    return Input(replace(source, formula=narrowed(formula), groups=groups), input_.axes, tuple(picks))


def _tested(formula: Formula, at: int, *, negated: bool) -> int | None:
    """The step x, if the step `at` is `isnan(x)`; or with `negated`, the opposite of that."""
    match formula.steps[at]:
        case Call("isnan", (values,)) if not negated:
            return values
        case Call("logical_not" | "invert", (test,)) if negated:
            return _tested(formula, test, negated=False)
    return None


def _zeroed(formula: Formula) -> int | None:
    """The step x, if the formula is x with 0 in place of NaN."""
    match formula.steps[-1]:
        case Call("where", (test, yes, no)):
            for values, zero, negated in ((no, yes, False), (yes, no, True)):
                is_zero = isinstance(step := formula.steps[zero], Constant) and step.value == 0
                if is_zero and _tested(formula, test, negated=negated) == values:
                    return values
    return None
