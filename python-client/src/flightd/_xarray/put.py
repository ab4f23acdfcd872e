"""Storing a dataset, appending to it and dropping it, each as one commit."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from flightd._array import Array
from flightd._assign import Target
from flightd._attrs import encode_attrs, encode_number
from flightd._call import Json
from flightd._cells import Cells
from flightd._errors import AlreadyExistsError, InvalidArgumentError
from flightd._grids import default_chunks
from flightd._indexing import Selection
from flightd._inputs import Source
from flightd._session import Session, present
from flightd._stages import ArrayCommit, onto
from flightd._xarray.backend import source_of, variable_of
from flightd._xarray.coding import PACKING, Coding, InexactError
from flightd._xarray.manifest import Entry, Manifest, Version, read_version

# What xarray's decoders take out of the attributes, and its encoders put back.
_CF_ENCODING = ("units", "calendar", "bounds", "climatology", "grid_mapping", "cell_measures", "formula_terms")
# A small array has chunks of at least this size, so that growing a cell at a time does not make a chunk of each.
_LEAST_CHUNK_BYTES = 16 << 10


@dataclass(frozen=True)
class Storage:
    """The caller's choices for new arrays. A chunk shape is given by dimension, and -1 is a whole one."""

    chunks: Mapping[str, int] | None
    layouts: Sequence[Mapping[str, int]]
    compression: str | None


def put_dataset(
    session: Session, name: str, dataset: xr.Dataset, storage: Storage, append_dim: str | None, overwrite: bool
) -> None:
    """See `Client.put_dataset`."""
    if not isinstance(dataset, xr.Dataset):
        raise TypeError(f"expected an xarray Dataset, not {type(dataset).__name__}; a DataArray has to_dataset()")
    asked = [append_dim] if append_dim else []
    for dim in [*asked, *(storage.chunks or ()), *(dim for layout in storage.layouts for dim in layout)]:
        if dim not in dataset.dims:
            raise InvalidArgumentError(f"the dataset has no dimension {dim!r}; it has {tuple(dataset.dims)}")
    for label in (*dataset.variables, *dataset.dims):
        if not isinstance(label, str):
            raise InvalidArgumentError(f"the names of variables and dimensions must be strings, not {label!r}")
    exists = session.exists(name)
    if exists and not overwrite and append_dim is None:
        raise AlreadyExistsError(f"{name!r} exists; pass overwrite=True to replace it, or append_dim")
    with ArrayCommit(session) as commit:
        if exists and not overwrite and append_dim is not None:
            _append(commit, _stored(session, name), dataset, append_dim)
            return
        entries = {}
        for label, variable in dataset.variables.items():
            with _naming(str(label)):
                change = {"name": f"{name}/{label}", "overwrite": overwrite}
                coding = _create(commit, session, change, variable, storage, append_dim)
                dims, encoding = tuple(map(str, variable.dims)), _encoding(variable, coding)
                entries[str(label)] = Entry(dims, label in dataset.coords, coding, encoding)
        attrs = Manifest(dict(dataset.attrs), entries).as_attrs()
        root: Json = {"name": name, "create": {"dtype": "uint8", "shape": [0], "chunks": [1], "attrs": attrs}}
        if exists:
            old = Array(session, name).describe()
            root |= {**onto(old), "overwrite": True}
            _drop(commit, session, old, keeping=entries)
        commit.add(root)


def drop_dataset(session: Session, name: str) -> None:
    """See `Client.drop_dataset`."""
    old = Array(session, name).describe()
    with ArrayCommit(session) as commit:
        _drop(commit, session, old, keeping={})
        commit.add({**onto(old), "drop": True})


def _drop(commit: ArrayCommit, session: Session, root: Json, keeping: Mapping[str, Entry]) -> None:
    manifest = Manifest.of(root)
    for label in manifest.entries if manifest else ():
        if label not in keeping and session.exists(name := f"{root['name']}/{label}"):
            commit.add({"name": name, "drop": True})


def _stored(session: Session, name: str) -> Version:
    version = read_version(session, name)
    if Manifest.of(version.root.describe()) is None:
        raise InvalidArgumentError(f"{name!r} is one array, not a dataset; use its own append")
    return version


@contextlib.contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except InvalidArgumentError as error:
        raise type(error)(f"the variable {label!r}: {error}") from None


class _Encoded:
    """The cells of a variable, which slice like NumPy. Numbers are read and encoded a block at a time."""

    def __init__(self, variable: xr.Variable[Any, Any, Any], coding: Coding) -> None:
        self._variable, self._coding = variable, coding
        self._cells: Cells | None = None
        if coding.last_axis or not variable.ndim:
            self._cells = np.atleast_1d(coding.encode(np.asarray(variable.to_numpy())))
        self.shape = variable.shape if self._cells is None else self._cells.shape
        self.dtype = np.dtype(coding.cells)
        self.chunks = variable.chunks if self._cells is None else None

    def __getitem__(self, where: tuple[slice, ...]) -> Cells:
        return self._coding.encode(self._variable[where].to_numpy()) if self._cells is None else self._cells[where]

    def pieces(self, session: Session, name: str, facts: Json, start: Sequence[int] = ()) -> Source:
        """The upload of all the cells into an array, from `start` on."""
        start = [*start, *[0] * (len(self.shape) - len(start))]
        box = tuple(slice(first, first + length) for first, length in zip(start, self.shape, strict=True))
        target = Target(name, self.dtype, facts["chunks"], None, session.progress)
        return target.pieces(Selection(box, facts["shape"]), self)


def _create(
    commit: ArrayCommit,
    session: Session,
    change: Json,
    variable: xr.Variable[Any, Any, Any],
    storage: Storage,
    grows: str | None,
) -> Coding:
    def add(coding: Coding) -> Coding:
        cells = _Encoded(variable, coding)
        chunks = _chunks(variable, cells, storage.chunks, grows)
        shapes = (_chunks(variable, cells, layout, grows) for layout in storage.layouts if len(variable.dims) > 1)
        layouts = [shape for shape in dict.fromkeys(shapes) if shape != chunks]
        facts = _facts(variable, coding, cells.shape, chunks, layouts, storage.compression)
        commit.add({**change, "create": facts}, cells.pieces(session, change["name"], facts))
        return coding

    plain = Coding.of(variable)
    if (packed := plain.packed_as(variable.encoding)) is not None:
        with contextlib.suppress(InexactError):
            return add(packed)
    return add(plain)


def _chunks(
    variable: xr.Variable[Any, Any, Any], cells: _Encoded, given: Mapping[str, int] | None, grows: str | None
) -> tuple[int, ...]:
    dims, shape = variable.dims, cells.shape
    if given and len(dims) > 1:
        lengths = [given.get(str(dim), -1) for dim in dims] + [-1] * (len(shape) - len(dims))
        if any(dim in given for dim in dims):
            return tuple(max(1, whole) if n == -1 else n for n, whole in zip(lengths, shape, strict=True))
    chunks = default_chunks(shape, cells.dtype, variable)
    axis = dims.index(grows) if grows in dims else 0
    if dims and chunks[axis] >= shape[axis]:
        chunks[axis] *= max(1, _LEAST_CHUNK_BYTES // (math.prod(chunks) * cells.dtype.itemsize))
    return tuple(chunks)


def _facts(
    variable: xr.Variable[Any, Any, Any],
    coding: Coding,
    shape: Sequence[int],
    chunks: Sequence[int],
    layouts: Sequence[Sequence[int]],
    compression: str | None,
) -> Json:
    if clash := variable.attrs.keys() & coding.attrs.keys():
        raise InvalidArgumentError(f"{sorted(clash)} belong in its encoding, not its attributes, since it is decoded")
    extra = ["part" if coding.kind == "complex" else "byte"] if coding.last_axis else []
    return present(
        {
            "dtype": coding.cells,
            "shape": shape,
            "chunks": chunks,
            "layouts": layouts or None,
            "fill": None if coding.fill is None else encode_number(coding.fill),
            "dims": [*variable.dims, *extra] or None,
            "attrs": encode_attrs({**variable.attrs, **coding.attrs}, typed=True),
            "compression": compression,
        }
    )


def _encoding(variable: xr.Variable[Any, Any, Any], coding: Coding) -> dict[str, Any]:
    """What of a variable's encoding would write its values to a file without loss."""
    given = variable.encoding
    kept = {name: given[name] for name in _CF_ENCODING if isinstance(given.get(name), str)}
    if coding.packing:
        return {**kept, "dtype": coding.cells, **coding.packing}
    unscaled = not given.keys() & PACKING[:2] and np.dtype(given.get("dtype", coding.cells)) == coding.cells
    if coding.kind == "number" and unscaled:
        kept |= {name: given[name] for name in PACKING[2:] if name in given}
    return kept


def _append(commit: ArrayCommit, old: Version, dataset: xr.Dataset, dim: str) -> None:
    entries = dict(old.manifest.entries)
    growing = [label for label, entry in entries.items() if dim in entry.dims]
    if not growing:
        raise InvalidArgumentError(f"{old.root.name!r} has no dimension {dim!r}")
    if unknown := [label for label in dataset.variables if label not in entries]:
        raise InvalidArgumentError(f"{old.root.name!r} has no variables {unknown}")
    if absent := [label for label in growing if label not in dataset.variables]:
        raise InvalidArgumentError(f"the variables {absent} of {old.root.name!r} must grow along {dim!r} too")
    for label, new in dataset.variables.items():
        entry, array = entries[str(label)], old.arrays[str(label)]
        with _naming(str(label)):
            stored = variable_of(entry, array, source_of(array))
            ours, theirs = ({d: n for d, n in v.sizes.items() if d != dim} for v in (stored, new))
            if set(new.dims) != set(stored.dims) or ours != theirs:
                raise InvalidArgumentError(f"it has the sizes {dict(stored.sizes)}, not {dict(new.sizes)}")
            new = new.transpose(*stored.dims)
            for name in ("units", "calendar", *PACKING):
                if name in new.attrs and str(known := stored.attrs.get(name)) != str(new.attrs[name]):
                    raise InvalidArgumentError(f"its {name} is {known!r}, not {new.attrs[name]!r}")
            if dim in entry.dims:
                entries[str(label)] = _grow(commit, entry, array, stored, new, dim)
            elif not stored.equals(new):  # type: ignore[no-untyped-call]
                raise InvalidArgumentError(f"it does not have {dim!r}, and differs from what is stored")
    commit.add({**onto(old.root.describe()), "attrs": Manifest(old.manifest.attrs, entries).as_attrs()})


def _grow(
    commit: ArrayCommit,
    entry: Entry,
    array: Array,
    stored: xr.Variable[Any, Any, Any],
    new: xr.Variable[Any, Any, Any],
    dim: str,
) -> Entry:
    if new.size == 0 and new.sizes[dim] == 0:
        return entry
    session, about, axis = array._session, array.describe(), entry.dims.index(dim)
    wide = entry.coding.widened(Coding.of(new))
    coding = wide if wide.is_text else entry.coding
    start = [0] * axis + [array.shape[axis]]

    def shape_with(cells: _Encoded) -> list[int]:
        lengths = enumerate(zip(array.shape, cells.shape, strict=True))
        return [old + added if i == axis else max(old, added) for i, (old, added) in lengths]

    with contextlib.suppress(InexactError):
        cells = _Encoded(new, coding)
        grown = {**about, "shape": shape_with(cells)}
        commit.add({**onto(about), "shape": grown["shape"]}, cells.pieces(session, array.name, grown, start))
        return replace(entry, coding=coding)

    # The stored type cannot hold what is new, so the variable is written again in one that can.
    cells = _Encoded(new, wide)
    facts = _facts(stored, wide, shape_with(cells), array.chunks, array.layouts, about.get("compression"))
    pieces = _Encoded(stored, wide).pieces(session, array.name, facts), cells.pieces(session, array.name, facts, start)
    commit.add({**onto(about), "create": facts, "overwrite": True}, *pieces)
    return replace(entry, coding=wide, encoding=_encoding(stored, wide))
