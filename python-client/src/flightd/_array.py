"""The handle of an array."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from flightd._assign import Target, check_dims
from flightd._attrs import decode_attrs, encode_attrs
from flightd._call import Json
from flightd._cells import Cells, is_sliced, numpy_of
from flightd._dataset import Versioned, format_bytes
from flightd._errors import InvalidArgumentError
from flightd._indexing import Selection
from flightd._inputs import Source
from flightd._keep import keep
from flightd._lazy.formula import Stored, whole
from flightd._lazy.lazy import Lazy
from flightd._pieces import assemble
from flightd._progress import count_chunks
from flightd._session import Session, new_token, present
from flightd._stages import ArrayCommit, onto


class Array(Versioned):
    """A dense grid of numbers in chunks, which is indexed and assigned to as in NumPy.

    A read sees one version and gives a NumPy array. An assignment is one transaction.
    """

    _kind = "array"

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self.describe()["shape"])

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of a chunk."""
        return tuple(self.describe()["chunks"])

    @property
    def layouts(self) -> tuple[tuple[int, ...], ...]:
        """The chunk shapes of its further copies. Change them with `set_layouts`."""
        return tuple(map(tuple, self.describe().get("layouts") or ()))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of a cell."""
        return np.dtype(str(self.describe()["dtype"]))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def fill(self) -> Any:
        """The value of cells that were never written."""
        description = self.describe()
        return np.dtype(description["dtype"]).type(description["fill"])

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The names of the axes, if they have any."""
        return tuple(self.describe().get("dims") or ()) or None

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes. Change them with `update`."""
        return MappingProxyType(decode_attrs(self.describe().get("attrs") or {}))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Cells:
        if copy is False:
            raise ValueError(f"{self._name!r} cannot become a NumPy array without a copy")
        return np.asarray(self[...], dtype)

    def __getitem__(self, index: Any) -> Any:
        cells = np.asarray(Lazy(whole(self._source()))[index])
        has_ellipsis = any(item is ... for item in (index if isinstance(index, tuple) else (index,)))
        return cells if has_ellipsis else cells[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        request = {"op": "array.write", "name": self._writable()}
        array = self.snapshot()
        value = value.snapshot() if isinstance(value, Array) else value
        self._session.put(request, array._pieces(Selection(index, array.shape), value))

    def lazy(self) -> Lazy:
        """The version that this handle sees now, for formulas that run on the server. It stays readable meanwhile."""
        source = self._source()
        keep(source, self._session, source.ref)
        return Lazy(whole(source))

    def append(self, data: Any, axis: int | str = 0) -> None:
        """Grow along an axis by `data`, in one transaction. Data without that axis is one index of it."""
        self._writable()
        data = data.snapshot() if isinstance(data, Array) else data if is_sliced(data) else numpy_of(data, self.dtype)
        while True:
            array = self.snapshot()
            (along,) = array._axes([axis])
            shape, given = list(array.shape), list(data.shape)
            end, across = shape[along], shape[:along] + shape[along + 1 :]
            one = given == across
            if not one and (len(given) != len(shape) or given[:along] + given[along + 1 :] != across):
                raise InvalidArgumentError(
                    f"cannot append {data.shape} to {self._name!r}, {array.shape}, along {axis!r}"
                )
            shape[along] += 1 if one else given[along]
            selection = Selection((*[slice(None)] * along, end if one else slice(end, None)), shape)
            try:
                with ArrayCommit(self._session) as commit:
                    commit.add({**onto(array.describe()), "shape": shape}, array._pieces(selection, data))
                return
            except InvalidArgumentError:
                # If another writer came first, the end may have moved.
                if self.snapshot()._ref() == array._ref():
                    raise

    def set_layouts(self, layouts: Sequence[Sequence[int]]) -> None:
        """Keep a further copy of the cells in each of these chunk shapes, and in no others.

        Every write then updates all the copies, and every read uses the one that suits it best.
        """
        self._session.ask((), "array.layouts", name=self._writable(), chunks=list(layouts), token=new_token())

    def resize(self, shape: int | Sequence[int]) -> None:
        """Grow or shrink. New cells read as `fill`, also where cells were once cut off."""
        self._session.ask((), "array.resize", name=self._writable(), shape=per_axis(shape, 1), token=new_token())

    def update(self, *, dims: Sequence[str] | None = None, attrs: Mapping[str, Any] | None = None) -> None:
        """Replace the names of the axes, or all the attributes, or both."""
        self._session.action(
            "array.update",
            token=new_token(),
            name=self._writable(),
            dims=None if dims is None else list(dims),
            attrs=None if attrs is None else encode_attrs(attrs),
        )

    def reduce(
        self,
        fn: Literal["sum", "min", "max", "mean", "count", "median"],
        axis: int | str | Sequence[int | str] | None = None,
        *,
        stride: Sequence[int] | None = None,
        start: Sequence[int] | None = None,
        shape: Sequence[int] | None = None,
        skip_nan: bool = False,
        keepdims: bool = False,
        out: str | None = None,
        overwrite: bool = False,
    ) -> Any:
        """Reduce on the server, and return the result as NumPy would; or, with `out`, as an `Array`.

        Args:
            axis: The axes to reduce, by number or by name. The default is all, unless there is a `stride`.
            stride: Reduce each block of this shape to one cell.
            start: With `shape`, the box to reduce. The default is the whole array.
            keepdims: Keep reduced axes, with length 1. A stored result always has them.
            out: Store the result under this name.
        """
        array = self.snapshot()
        axes = None if axis is None else array._axes([axis] if isinstance(axis, int | np.integer | str) else axis)
        request = {
            "op": "array.reduce",
            **array._ref(),
            "fn": fn,
            "axes": axes,
            "stride": stride,
            "start": start,
            "shape": shape,
            "skip_nan": skip_nan,
        }
        if out is not None:
            return self._store(request, out, overwrite)
        replies = self._session.run(request)
        result = assemble(replies.schema, replies)
        if keepdims or (axes is None and stride is not None):
            return result
        return result.squeeze(None if axes is None else tuple(axes))[()]

    def rechunk(
        self,
        chunks: int | Sequence[int],
        out: str,
        *,
        compression: Literal["zstd", "none"] | None = None,
        overwrite: bool = False,
    ) -> Array:
        """Copy into the array `out`, which has other chunks, and by default the same compression."""
        chunks = per_axis(chunks, self.ndim)
        request = {"op": "array.rechunk", **self._ref(), "chunks": chunks, "compression": compression}
        return self._store(request, out, overwrite)

    def _store(self, request: Json, out: str, overwrite: bool) -> Array:
        return store_result(self._session, request, {"name": out}, overwrite)

    def _axes(self, axes: Sequence[Any]) -> list[int]:
        numbers = {axis: axis % self.ndim for axis in range(-self.ndim, self.ndim)}
        known: dict[Any, int] = {**numbers, **{name: i for i, name in enumerate(self.dims or ())}}
        for axis in axes:
            if axis not in known:
                raise IndexError(f"{self._name!r} has no axis {axis!r}; it has {self.dims or self.ndim}")
        return [known[axis] for axis in axes]

    def _source(self) -> Stored:
        array = self.snapshot()
        return Stored(self._session, array._ref(), array.shape, array.dtype, array.dims or (None,) * array.ndim)

    def _pieces(self, selection: Selection, value: Any) -> Source:
        """What assigning to the cells of this snapshot uploads."""
        check_dims(self._name, self.dims, selection, value)
        # A fill of 0 is the default, and marks no cell as missing.
        missing = self.fill if self.fill != 0 else math.nan if self.dtype.kind == "f" else None
        return Target(self._name, self.dtype, self.chunks, missing, self._session.progress).pieces(selection, value)

    def _summary(self, description: Json) -> str:
        shape, dims = description["shape"], description.get("dims")
        axes = ", ".join(f"{d}: {n}" for d, n in zip(dims, shape, strict=True)) if dims else ", ".join(map(str, shape))
        return (
            f"({axes}) {description['dtype']}, chunks {tuple(description['chunks'])}, "
            f"{format_bytes(description['bytes'])}, version {description['version']}"
        )


def store_result(session: Session, request: Json, out: Json, overwrite: bool) -> Array:
    """Run a computation whose result the server commits to `out`, which has that field of the request."""
    name = out["name"]
    request = {**request, "out": present(out), "overwrite": overwrite}
    session.run_and_commit(request, name, lambda replies: count_chunks(session.progress, name, replies))
    return Array(session, name)


def per_axis(lengths: int | Sequence[int], axes: int) -> list[int]:
    """A length for each axis, of which one number stands for all."""
    return [int(lengths)] * axes if isinstance(lengths, int | np.integer) else list(lengths)
