"""`xarray.open_dataset(name, engine="flightd")`."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from flightd._array import Array
from flightd._cells import Cells
from flightd._connect import open_or_connect
from flightd._embedded import DataDirectory
from flightd._keep import keep, release
from flightd._lazy.formula import Stored, whole
from flightd._lazy.lazy import Lazy
from flightd._xarray.coding import Coding
from flightd._xarray.duck import Duck
from flightd._xarray.manifest import Entry, read_version


class Backend(BackendEntrypoint):
    """Open a dataset that `put_dataset` stored, or one array.

    It takes the options of `flightd.connect`, or those of `flightd.open` if `uri` is a path.
    """

    description = "Datasets on a flightd server, which computes formulas and reductions next to the data"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "mask_and_scale")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: bool = True,
        **options: Any,
    ) -> xr.Dataset:
        session = open_or_connect(**options)._session
        version = read_version(session, str(filename_or_obj))
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        entries = {name: entry for name, entry in version.manifest.entries.items() if name not in dropped}
        variables, sources = {}, []
        for name, entry in entries.items():
            array = version.arrays[name]
            sources.append(source_of(array))
            keep(sources[-1], array._session, array._ref())
            variables[name] = variable_of(entry, array, sources[-1], unpack=mask_and_scale)
            # xarray compares coordinates in every operation.
            if entry.is_coord and len(entry.dims) <= 1:
                variables[name].load()
        coords = {name: variables.pop(name) for name, entry in entries.items() if entry.is_coord}
        dataset = xr.Dataset(variables, xr.Coordinates(coords, indexes={}), version.manifest.attrs)
        dataset.set_close(_Closer(sources, session.directory))
        return dataset


@dataclass
class _Closer:
    sources: Sequence[Stored]
    directory: DataDirectory | None

    def __call__(self) -> None:
        for source in self.sources:
            release(source)
        if self.directory:
            self.directory.close()


def source_of(array: Array) -> Stored:
    """An array without the names of its axes, since xarray matches axes itself and may rename them."""
    return replace(array._source(), dims=(None,) * array.ndim)


def variable_of(entry: Entry, array: Array, source: Stored, *, unpack: bool = True) -> xr.Variable[Any, Any, Any]:
    """A variable whose values are still on the server."""
    coding, encoding = entry.coding, dict(entry.encoding)
    attrs = {name: value for name, value in array.attrs.items() if name not in coding.attrs}
    if "dtype" in encoding:
        encoding["dtype"] = np.dtype(encoding["dtype"])
    encoding["preferred_chunks"] = dict(zip(entry.dims, array.chunks, strict=False))
    cells = (Duck if coding.kind == "number" else Lazy)(whole(source))
    cells = cells if entry.dims or coding.last_axis else cells[0]
    if coding.kind != "number":
        return xr.Variable(entry.dims, indexing.LazilyIndexedArray(_Decoded(cells, coding)), attrs, encoding)
    if not unpack:
        return _Variable(
            entry.dims,
            cells,
            attrs | dict(coding.packing),
            {k: v for k, v in encoding.items() if k not in coding.packing},
        )
    return _Variable(entry.dims, coding.decode(cells), attrs, encoding)


class _Variable(xr.Variable[Any, Any, Any]):
    """`open_dataset` wraps each variable's data in caches, which would hide a duck array. This one declines."""

    __slots__ = ()

    @property
    def data(self) -> Any:
        return super().data

    @data.setter
    def data(self, data: Any) -> None:
        inner = data
        with contextlib.suppress(AttributeError):
            while isinstance(inner, indexing.ExplicitlyIndexed):
                inner = inner.array  # type: ignore[attr-defined]
        if inner is not self._data:
            xr.Variable.data.fset(self, data)  # type: ignore[attr-defined]


class _Decoded(BackendArray):
    """Values that the server does not compute with, fetched and decoded as they are selected."""

    def __init__(self, cells: Lazy, coding: Coding) -> None:
        self._cells, self._coding = cells, coding
        self.shape = cells.shape[:-1] if coding.last_axis else cells.shape
        self.dtype = np.dtype(coding.dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> Cells:
        cells = self._cells
        for axis in reversed(range(len(key))):
            cells = cells[(*[slice(None)] * axis, key[axis])]
        return np.asarray(self._coding.decode(cells.to_numpy()))
