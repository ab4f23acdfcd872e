"""The record of a dataset's variables, and reading it together with their descriptions."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from flightd._array import Array
from flightd._attrs import decode_attrs, encode_attrs
from flightd._call import Json
from flightd._errors import InvalidArgumentError, NotFoundError
from flightd._session import Session
from flightd._xarray.coding import Coding

_KEY = "flightd.dataset"
_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    """What a variable's array does not say of it."""

    dims: tuple[str, ...]
    is_coord: bool
    coding: Coding
    # What xarray needs to write it to a file as it was.
    encoding: dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    """A dataset, but for the cells and attributes of its variables."""

    attrs: dict[str, Any]
    entries: dict[str, Entry]

    def as_attrs(self) -> Json:
        """The attributes of the array that has the dataset's name."""
        variables = [{"name": name, **asdict(entry)} for name, entry in self.entries.items()]
        record = encode_attrs({"attrs": self.attrs, "variables": variables}, typed=True)
        return {_KEY: {"format": _FORMAT, **record}}

    @classmethod
    def of(cls, description: Json) -> Manifest | None:
        """The manifest in an array's description, unless it is an ordinary array."""
        record = decode_attrs((description.get("attrs") or {}).get(_KEY))
        if record is None:
            return None
        if record["format"] != _FORMAT:
            raise InvalidArgumentError(f"{description['name']!r} has format {record['format']}; update this client")
        entries = {
            v["name"]: Entry(tuple(v["dims"]), v["is_coord"], Coding(**v["coding"]), v["encoding"])
            for v in record["variables"]
        }
        return cls(record["attrs"], entries)


@dataclass(frozen=True)
class Version:
    """One commit of a dataset."""

    root: Array
    manifest: Manifest
    arrays: dict[str, Array]


def read_version(session: Session, name: str) -> Version:
    """The newest commit. An ordinary array is a dataset of one variable."""
    while True:
        root = Array(session, name).snapshot()
        manifest = Manifest.of(root.describe())
        if manifest is None:
            dims = root.dims or tuple(f"dim_{axis}" for axis in range(root.ndim))
            coding = Coding.of_array(np.dtype(root.dtype), root.attrs)
            entry = Entry(dims, False, coding, {"dtype": coding.cells, **coding.packing})
            variable = name.rpartition("/")[2]
            return Version(root, Manifest({}, {variable: entry}), {variable: root})
        try:
            arrays = {variable: Array(session, f"{name}/{variable}").snapshot() for variable in manifest.entries}
        except NotFoundError:
            if _is_newest(root):
                raise
            continue
        if _is_newest(root):
            return Version(root, manifest, arrays)


def _is_newest(root: Array) -> bool:
    return Array(root._session, root.name).snapshot()._ref() == root._ref()
