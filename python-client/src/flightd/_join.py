"""Cell-by-cell arithmetic on two arrays."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from flightd._array import Array, store_result
from flightd._call import Json
from flightd._cells import Cells
from flightd._pieces import assemble
from flightd._session import Session, present

Function = Literal["add", "subtract", "multiply", "divide", "minimum", "maximum", "hypot"]
Statistic = Literal["sum", "min", "max", "mean", "count"]


@dataclass(frozen=True)
class Operand:
    """One side of a join: `array[start + i] * scale + offset` at each index i.

    With a scale or an offset, the cells are first converted to float64.
    """

    array: str | Array
    _: KW_ONLY
    start: Sequence[int] | None = None
    scale: float | None = None
    offset: float | None = None


class Join:
    """A join that has not run yet. Get one from `Client.join`. Each method runs it anew."""

    def __init__(
        self,
        session: Session,
        fn: str,
        left: str | Array | Operand,
        right: str | Array | Operand,
        shape: Sequence[int] | None,
        dtype: npt.DTypeLike | None,
        chunks: Sequence[int] | None,
    ) -> None:
        self._session = session
        self._request = present(
            {
                "op": "array.join",
                "fn": fn,
                "left": _side(left),
                "right": _side(right),
                "shape": shape,
                "dtype": None if dtype is None else np.dtype(dtype).name,
                "chunks": chunks,
            }
        )

    def __repr__(self) -> str:
        request = self._request
        return f"<flightd.Join {request['fn']}({request['left']['name']!r}, {request['right']['name']!r})>"

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Cells:
        return np.asarray(self.to_numpy(), dtype)

    def to_numpy(self) -> Cells:
        """The whole result."""
        plan = self._session.plan({**self._request, "compression": self._session.compression})
        return assemble(plan.schema, self._session.read_pieces(plan))

    def reduce(self, *statistics: Statistic) -> dict[str, Any]:
        """Statistics of the result, by name, without storing or sending it. The default is all five."""
        names = statistics or ("sum", "min", "max", "mean", "count")
        return dict(self._session.run({**self._request, "reduce": names}).read_all().to_pylist()[0])

    def store(self, out: str | Array, *, start: Sequence[int] | None = None, overwrite: bool = False) -> Array:
        """Write the result into the array `out` from `start` on, in one transaction.

        `out` is created if it is missing, and with `overwrite` it is replaced.
        """
        name = out if isinstance(out, str) else out._writable()
        return store_result(self._session, self._request, {"name": name, "start": start}, overwrite)

    def explain(self) -> Json:
        """The server's plan, without running it."""
        return dict(json.loads(self._session.run({**self._request, "explain": True}).read_all()["plan"][0].as_py()))


def _side(side: str | Array | Operand) -> Json:
    operand = side if isinstance(side, Operand) else Operand(side)
    if not isinstance(operand.array, str | Array):
        raise TypeError(
            f"a join takes arrays on the server, not {type(operand.array).__name__}; "
            "for a constant, use Operand(array, scale=, offset=)"
        )
    ref = {"name": operand.array} if isinstance(operand.array, str) else operand.array._ref()
    return present({**ref, "start": operand.start, "scale": operand.scale, "offset": operand.offset})
