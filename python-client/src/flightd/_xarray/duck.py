"""The array that a variable of numbers holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from xarray.core.indexing import ImplicitToExplicitIndexingAdapter

from flightd._cells import Cells
from flightd._lazy.formula import Formula, local
from flightd._lazy.lazy import Lazy
from flightd._lazy.run import compute

# NumPy's methods that xarray may call, and that change nothing.
_FETCHING = frozenset(("argsort", "flatten", "item", "ravel", "searchsorted", "tolist", "view"))


class Duck(Lazy, ImplicitToExplicitIndexingAdapter):
    """A lazy array that xarray computes with, as with any duck array, and loads when it is told to.

    Without the second base, `load` and `compute` would leave it lazy. They also load an array that has
    `chunks`, but then xarray gives groups to flox, which fetches every cell, and refuses `apply_ufunc`.

    Once `values` has fetched the cells they are kept, as from a file, so that changes to them last.
    """

    def __init__(self, formula: Formula) -> None:
        self._deferred = formula
        self._cells: Cells | None = None

    @property
    def _formula(self) -> Formula:
        return self._deferred if self._cells is None else local(self._cells)

    @_formula.setter
    def _formula(self, formula: Formula) -> None:
        if self._cells is None:
            self._deferred = formula
        else:
            self._cells[...] = compute(formula)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._deferred.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._deferred.dtype

    @property
    def real(self) -> Duck:
        return self

    @property
    def imag(self) -> Any:
        return np.zeros_like(self)

    def conj(self) -> Duck:
        return self.copy()

    conjugate = conj

    def to_numpy(self) -> Cells:
        return super().to_numpy() if self._cells is None else self._cells

    def get_duck_array(self) -> Cells:
        return self.to_numpy()

    def __array__(self, dtype: npt.DTypeLike | None = None, /, *, copy: bool | None = None) -> Cells:  # type: ignore[override]
        cells = self.to_numpy()
        if not copy:
            self._cells = cells
        return np.array(cells, dtype, copy=copy if cells is self._cells else None)

    def __getitem__(self, index: Any) -> Any:
        if self._cells is not None:
            return self._cells[index]
        part = super().__getitem__(index)
        # That is how Dask asks for a chunk, and its tasks need NumPy's arrays. xarray's slices end in an ellipsis.
        is_chunk = isinstance(index, tuple) and all(isinstance(item, slice | int) for item in index)
        return part.to_numpy() if is_chunk else part

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[index] = value

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _FETCHING:
            raise AttributeError(f"a lazy array has no {name!r}; load it first")
        return lambda *args, **options: getattr(self.to_numpy(), name)(*args, **options)

    def _repr_inline_(self, max_width: int) -> str:
        return "on the server" if self._cells is None else "loaded"
