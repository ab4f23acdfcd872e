"""The lazy array."""

import functools
import inspect
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import numpy.typing as npt
from numpy.lib.mixins import NDArrayOperatorsMixin

from flightd._call import Json
from flightd._cells import Cells
from flightd._errors import InvalidArgumentError
from flightd._foreign import is_a
from flightd._lazy.formula import Formula, Input, Reduced, local
from flightd._lazy.functions import FUNCTIONS, UFUNCS, astype, cellwise
from flightd._lazy.reduce import narrowed
from flightd._lazy.request import eval_request, expressible, session_of
from flightd._lazy.run import compute
from flightd._lazy.select import select
from flightd._session import Session

if TYPE_CHECKING:
    from flightd._array import Array

# They look at no cell.
_OF_SHAPE_AND_TYPE = (np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj)

# They would change a fetched copy.
_IN_PLACE = (np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal)


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Lazy, *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


class Lazy(NDArrayOperatorsMixin):
    """A formula over versions of stored arrays, which has not run yet. Get one from `Array.lazy`.

    NumPy's operators, ufuncs, indexing and reductions give another `Lazy`, with NumPy's types and
    values. `to_numpy` and `store` run it on the server. Any other function of NumPy's fetches its
    arguments, and gives a NumPy array.
    """

    def __init__(self, formula: Formula) -> None:
        self._formula = formula

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._formula.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a cell."""
        return self._formula.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The names of the axes, if the inputs give each its own."""
        names = tuple(name for name in self._formula.dims if name)
        return names if names and len(set(names)) == self.ndim else None

    @property
    def T(self) -> Any:
        """The transpose."""
        return self.transpose()

    def __repr__(self) -> str:
        return f"<flightd.Lazy {self.shape} {self.dtype}>"

    def to_numpy(self) -> Cells:
        """Run it, and return the result."""
        return compute(self._formula)

    def store(
        self,
        out: str | Array,
        *,
        start: Sequence[int] | None = None,
        chunks: Sequence[int] | None = None,
        compression: Literal["zstd"] | None = None,
        overwrite: bool = False,
    ) -> Array:
        """Run it, and write the result into the array `out` from `start` on, in one transaction.

        `out` is created if it is missing, and with `overwrite` it is replaced.
        """
        from flightd._array import store_result

        name = out if isinstance(out, str) else out._writable()
        session, formula = self._for_server()
        request = {"op": "array.eval", **eval_request(formula), "chunks": chunks}
        target = {"name": name, "start": start, "dims": self.dims or (), "compression": compression}
        return store_result(session, request, target, overwrite)

    def explain(self) -> Json:
        """The server's plan, without running it."""
        session, formula = self._for_server()
        last = formula.steps[-1]
        reduction = last.source if isinstance(last, Input) and isinstance(last.source, Reduced) else None
        request = eval_request(reduction.formula if reduction else formula, reduction)
        replies = session.run({"op": "array.eval", **request, "explain": True})
        return dict(json.loads(replies.read_all()["plan"][0].as_py()))

    def astype(self, dtype: npt.DTypeLike, **options: Any) -> Any:
        """As NumPy's."""
        formula = astype(self._formula, dtype, **options)
        return self.to_numpy().astype(dtype, **options) if formula is None else type(self)(formula)

    def transpose(self, *axes: Any) -> Any:
        """As NumPy's."""
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        """As NumPy's. It fetches the cells, unless it only adds or drops axes of length 1."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    sum, mean, min, max = _method(np.sum), _method(np.mean), _method(np.min), _method(np.max)
    var, std, any, all = _method(np.var), _method(np.std), _method(np.any), _method(np.all)
    clip, round, squeeze = _method(np.clip), _method(np.round), _method(np.squeeze)

    def copy(self) -> Self:
        """As NumPy's. No cell is copied."""
        return type(self)(self._formula)

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __getitem__(self, index: Any) -> Any:
        formula, shape = select(self._formula, _replaced(index, _fetched))
        return type(self)(formula) if formula.shape == shape else compute(formula).reshape(shape)

    def __len__(self) -> int:
        return len(self._blank())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_numpy())

    def __bool__(self) -> bool:
        return bool(self.to_numpy() if self.size == 1 else self._blank())

    def __int__(self) -> int:
        return int(self.to_numpy())

    def __float__(self) -> float:
        return float(self.to_numpy())

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Cells:
        if copy is False:
            raise ValueError("a lazy array cannot become a NumPy array without a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if [value for value in inputs if _knows_better(value)]:
            return NotImplemented
        outs = options.get("out", ())
        if method == "__call__" and len(options) == len(outs) == 1 and isinstance(outs[0], Lazy):
            outs[0]._become(ufunc(*inputs))
            return outs[0]
        if method == "at" or [out for out in outs if isinstance(out, Lazy)]:
            return NotImplemented
        if method == "__call__" and not options and ufunc.__name__ in UFUNCS and ufunc is getattr(np, ufunc.__name__):
            formula = cellwise(ufunc.__name__, *_replaced(inputs, _formula))
            if formula is not None:
                return type(self)(formula)
        return getattr(ufunc, method)(*_replaced(inputs, _fetched), **_replaced(options, _fetched))

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if function in _OF_SHAPE_AND_TYPE:
            return function(*_replaced(args, _blank), **options)
        if function in FUNCTIONS and _takes(FUNCTIONS[function], args, options):
            formula = FUNCTIONS[function](*_replaced(args, _formula), **_replaced(options, _formula))
            if formula is not None:
                return type(self)(formula)
        if isinstance(options.get("out"), Lazy) or function in _IN_PLACE:
            return NotImplemented
        return function(*_replaced(args, _fetched), **_replaced(options, _fetched))

    def _become(self, result: Any) -> None:
        """Take on the result of an operator such as `+=`. No stored array changes."""
        result = np.broadcast_to(result.astype(self.dtype, casting="same_kind"), self.shape)
        self._formula = result._formula if isinstance(result, Lazy) else local(result)

    def _blank(self) -> Cells:
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def _for_server(self) -> tuple[Session, Formula]:
        session = session_of(self._formula)
        if session is None:
            raise InvalidArgumentError("the formula must have stored arrays among its inputs, all on one server")
        if not expressible(self._formula):
            raise InvalidArgumentError("the formula is too long or has too many inputs; store a part of it first")
        return session, narrowed(self._formula) if self.size else self._formula


def _formula(lazy: Lazy) -> Formula:
    return lazy._formula


def _fetched(lazy: Lazy) -> Cells:
    return lazy.to_numpy()


def _blank(lazy: Lazy) -> Cells:
    return lazy._blank()


def _replaced(value: Any, change: Callable[[Lazy], Any]) -> Any:
    """Arguments, with each lazy or stored array in them changed."""
    if type(value) in (list, tuple):
        return type(value)(_replaced(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _replaced(item, change) for key, item in value.items()}
    if isinstance(value, Lazy):
        return change(value)
    return change(value.lazy()) if hasattr(type(value), "lazy") and is_a(value, "flightd", "Array") else value


def _knows_better(value: Any) -> bool:
    """Whether an operand is of a library that wraps arrays, as xarray does. Dask would leave the call to this one."""
    ours = isinstance(value, Lazy | np.ndarray | np.generic) or not hasattr(value, "__array_ufunc__")
    return not ours and not is_a(value, "dask")


def _takes(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> bool:
    try:
        _signature(function).bind(*args, **options)
    except TypeError:
        return False
    return True


_signature = functools.cache(inspect.signature)
