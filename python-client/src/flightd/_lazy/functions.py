"""NumPy's functions on formulas. Each gives None for a call that it cannot do, which NumPy then does."""

import re
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from flightd._errors import InvalidArgumentError
from flightd._lazy.concatenate import concatenate
from flightd._lazy.formula import Constant, Formula, call, cast, constant, local
from flightd._lazy.reduce import reduced, sum_of_product, without
from flightd._lazy.select import select

# Those that the server has.
UFUNCS = frozenset(
    """add subtract multiply divide floor_divide remainder fmod power float_power negative positive absolute fabs sign
    square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh
    tanh arcsinh arccosh arctanh deg2rad radians rad2deg degrees floor ceil trunc rint hypot copysign minimum maximum
    fmin fmax isnan isinf isfinite signbit less less_equal greater greater_equal equal not_equal logical_and logical_or
    logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert left_shift right_shift""".split()  # noqa: SIM905
)


def is_cell_type(dtype: np.dtype[Any]) -> bool:
    """Whether arrays can have this type."""
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def formulas_of(values: Sequence[Any]) -> list[Formula] | None:
    """Operands as formulas, if all are plain numbers."""
    formulas = []
    for value in values:
        if isinstance(value, Formula):
            formulas.append(value)
        elif type(value) in (bool, int, float):
            formulas.append(constant(value))
        elif not np.ma.isMaskedArray(value) and is_cell_type((cells := np.asarray(value)).dtype):
            formulas.append(local(cells))
        else:
            return None
    return formulas


def cellwise(fn: str, *values: Any) -> Formula | None:
    """A function of cells. NumPy itself gives its type, or the reason why it has none."""
    args = formulas_of(values)
    if args is None:
        return None
    samples = [
        step.value if isinstance(step := arg.steps[-1], Constant) and not arg.shape else np.ones(1, arg.dtype)
        for arg in args
    ]
    with np.errstate(all="ignore"):
        dtype = np.asarray(getattr(np, fn)(*samples)).dtype
    _check_dims(args)
    return call(fn, args, dtype) if is_cell_type(dtype) else None


def _check_dims(args: Sequence[Formula]) -> None:
    named = [arg.dims[::-1] for arg in args if any(arg.dims)]
    for ours in named:
        for theirs in named:
            for one, other in zip(ours, theirs, strict=False):
                if one and other and one != other and other in ours:
                    raise InvalidArgumentError(
                        f"the dims {ours[::-1]} and {theirs[::-1]} are in different orders; transpose one array"
                    )


def astype(a: Formula, dtype: Any, *, casting: Any = "unsafe", **_: Any) -> Formula | None:
    return cast(a, np.dtype(dtype)) if is_cell_type(np.dtype(dtype)) and np.can_cast(a.dtype, dtype, casting) else None


def _where(condition: Any, x: Any = None, y: Any = None) -> Formula | None:
    return None if x is None or y is None else cellwise("where", condition, x, y)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Formula | None:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if isinstance(a, Formula) and a.dtype.kind in "iu":
        # NumPy ignores a bound of Python's that no cell can pass.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None:
        return cellwise("positive", a) if high is None else cellwise("minimum", a, high)
    return cellwise("maximum", a, low) if high is None else cellwise("clip", a, low, high)


def _round(a: Formula, decimals: int = 0, out: Any = None) -> Formula | None:
    if out is not None or not 0 <= decimals <= 9 or a.dtype.kind == "b" or (decimals and a.dtype == np.float16):
        return None
    if a.dtype.kind != "f":
        return a
    # These are NumPy's own steps.
    scale = constant(10.0**decimals)
    return call("divide", [call("rint", [call("multiply", [a, scale], a.dtype)], a.dtype), scale], a.dtype)


def _full_like(a: Formula, fill_value: Any, dtype: Any = None, *, shape: Any = None, **_: Any) -> Formula | None:
    if shape is not None or np.ndim(fill_value) or not is_cell_type(dtype := np.dtype(dtype or a.dtype)):
        return None
    return constant(np.full((), fill_value, dtype)[()], a.shape)


def _transpose(a: Formula, axes: Any = None) -> Formula:
    order = range(len(a.shape))[::-1] if axes is None else normalize_axis_tuple(axes, len(a.shape))
    if len(order) != len(a.shape):
        raise ValueError(f"the axes {axes} do not match the shape {a.shape}")
    return a.placed(np.argsort(order).tolist(), tuple(a.shape[axis] for axis in order))


def _moveaxis(a: Formula, source: Any, destination: Any) -> Formula:
    # NumPy moves the axes of a block whose lengths are their numbers.
    return _transpose(a, np.moveaxis(np.empty(range(len(a.shape))), source, destination).shape)


def _swapaxes(a: Formula, axis1: int, axis2: int) -> Formula:
    return _transpose(a, np.swapaxes(np.empty(range(len(a.shape))), axis1, axis2).shape)


def _reshaping(function: Callable[..., Any]) -> Callable[..., Formula | None]:
    """One of NumPy's functions that change only the shape. They stay lazy for adding and dropping axes of length 1."""

    def reshape(a: Formula, *args: Any, **options: Any) -> Formula | None:
        shape = function(np.broadcast_to(np.False_, a.shape), *args, **options).shape
        if [n for n in shape if n != 1] != [n for n in a.shape if n != 1]:
            return None
        places = (axis for axis, length in enumerate(shape) if length != 1)
        return a if shape == a.shape else a.placed([None if n == 1 else next(places) for n in a.shape], shape)

    return reshape


def _broadcast_to(array: Formula, shape: Any, subok: bool = False) -> Formula:
    return array.broadcast(np.broadcast_shapes(shape))


def _take(a: Any, indices: Any, axis: int | None = None) -> Formula | None:
    if axis is None or not isinstance(a, Formula) or isinstance(indices, Formula) or np.asarray(indices).dtype == bool:
        return None
    taken, shape = select(a, (*[slice(None)] * normalize_axis_index(axis, len(a.shape)), indices))
    return taken if taken.shape == shape else None


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Formula | None:
    if axis is None or not all(isinstance(part, Formula) and part.size for part in arrays):
        return None
    return concatenate(arrays, normalize_axis_index(axis, len(arrays[0].shape)))


def _stack(arrays: Sequence[Any], axis: int = 0) -> Formula | None:
    if not all(isinstance(part, Formula) for part in arrays):
        return None
    return _concatenate([_reshaping(np.expand_dims)(part, axis) for part in arrays], axis)


def _reducing(function: Callable[..., Any]) -> Callable[..., Formula | None]:
    name = {"amin": "min", "amax": "max"}.get(function.__name__, function.__name__)
    fn = name.removeprefix("nan")

    def reduce(
        a: Formula, axis: Any = None, *, dtype: Any = None, out: Any = None, keepdims: bool = False, ddof: float = 0
    ) -> Formula | None:
        axes = normalize_axis_tuple(range(len(a.shape)) if axis is None else axis, len(a.shape))
        result = function(np.ones(1, a.dtype), **({} if dtype is None else {"dtype": dtype})).dtype
        # The server sums in the widest type, which differs from NumPy only in being more exact.
        widens = np.can_cast(a.dtype, result) and (fn == "sum" or result.kind == "f") and result.kind != "b"
        if out is not None or not axes or not a.size or not is_cell_type(result) or not (dtype is None or widens):
            return None
        if fn == "sum" and result.kind == "f" and a.dtype.kind != "f":
            a = cast(a, result)
        kept = reduced(a, fn, sorted(axes), result, skip_nan=name != fn and a.dtype.kind == "f", ddof=ddof)
        return kept if keepdims else without(kept, axes)

    return reduce


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Formula | None:
    factors = formulas_of([np.asarray(x) if np.isscalar(x) else x for x in operands])
    if factors is None or not isinstance(subscripts, str) or not re.fullmatch(r"[a-zA-Z.,]*->[a-zA-Z.]*", subscripts):
        return None
    dtype = np.einsum(subscripts, *(np.ones((1,) * len(f.shape), f.dtype) for f in factors)).dtype
    given, out = subscripts.split("->")
    spelled = [_letters(term, len(factor.shape)) for term, factor in zip(given.split(","), factors, strict=True)]
    unnamed = max(sum(isinstance(letter, int) for letter in term) for term in spelled)
    kept = _letters(out, len(out.replace(".", "")) + unnamed)
    letters = list(dict.fromkeys([*max(spelled, key=len), *(letter for term in spelled for letter in term)]))
    if dtype.kind == "b" or any(len(set(term)) < len(term) for term in spelled) or not all(f.size for f in factors):
        return None
    lengths = [dict(zip(term, factor.shape, strict=True)) for term, factor in zip(spelled, factors, strict=True)]
    shape = tuple(max(own.get(letter, 1) for own in lengths) for letter in letters)
    placed = [f.placed(list(map(letters.index, term)), shape) for term, f in zip(spelled, factors, strict=True)]
    total = sum_of_product(placed, [axis for axis, letter in enumerate(letters) if letter not in kept], dtype)
    places = [kept.index(letter) if letter in kept else None for letter in letters]
    return total.placed(places, tuple(shape[letters.index(letter)] for letter in kept))


def _letters(term: str, rank: int) -> list[str | int]:
    """A name for each axis. Those of the ellipsis are numbered from its end, as they broadcast."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Formula | None:
    """xarray's weighted reductions come this way where opt_einsum is installed."""
    if np.isscalar(axes):
        return None
    ours = string.ascii_lowercase[: len(np.shape(a) if not isinstance(a, Formula) else a.shape)]
    theirs = list(string.ascii_uppercase[: len(np.shape(b) if not isinstance(b, Formula) else b.shape)])
    for i, j in zip(*map(np.atleast_1d, axes), strict=True):
        theirs[j] = ours[i]
    kept = [letter for letter in (*ours, *theirs) if (letter in ours) != (letter in theirs)]
    return _einsum(f"{ours},{''.join(theirs)}->{''.join(kept)}", a, b)


_REDUCTIONS = (
    *(np.sum, np.mean, np.min, np.max, np.amin, np.amax, np.var, np.std, np.median, np.any, np.all),
    *(np.nansum, np.nanmean, np.nanmin, np.nanmax, np.nanvar, np.nanstd, np.nanmedian),
)
FUNCTIONS: dict[Callable[..., Any], Callable[..., Formula | None]] = {
    **{function: _reducing(function) for function in _REDUCTIONS},
    **{function: _reshaping(function) for function in (np.reshape, np.squeeze, np.expand_dims)},
    np.astype: astype,
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.full_like: _full_like,
    np.zeros_like: lambda a, dtype=None, **options: _full_like(a, 0, dtype, **options),
    np.ones_like: lambda a, dtype=None, **options: _full_like(a, 1, dtype, **options),
    np.transpose: _transpose,
    np.moveaxis: _moveaxis,
    np.swapaxes: _swapaxes,
    np.broadcast_to: _broadcast_to,
    np.take: _take,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.einsum: _einsum,
    np.tensordot: _tensordot,
}
