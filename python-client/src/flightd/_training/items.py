"""What an epoch consists of."""

import hashlib
from abc import ABC, abstractmethod

import pyarrow as pa

from flightd._call import Json
from flightd._shuffle import Indices, permute
from flightd._training.source import Source


class Items(ABC):
    """A series of `size` items for each epoch, each of which becomes a row of a batch."""

    schema: pa.Schema
    size: int
    # About how many bytes an item has.
    weight: int
    # Whether there are items past `size` to fill a short last step with.
    fills = False
    # Whether a call may wait for a server that is down.
    patient: bool

    @abstractmethod
    def identity(self) -> Json:
        """What a saved state must agree with."""

    @abstractmethod
    def pick(self, epoch: int, places: Indices) -> Indices:
        """Numbers that stand for the items at some places of an epoch. The other methods take these."""

    @abstractmethod
    def fetch(self, epoch: int, picked: Indices) -> pa.Table:
        """A row for each item."""

    @abstractmethod
    def rows(self, epoch: int, picked: Indices) -> Indices:
        """The table's rows that the items come from."""

    def lengths(self, picked: Indices) -> Indices:
        """What `bucket_by` sorts by."""
        raise NotImplementedError


class TableRows(Items):
    """The rows of a table, or the `selected` ones."""

    def __init__(self, source: Source, selected: Indices | None, shuffle: bool, seed: int) -> None:
        self.source, self.selected, self._shuffle, self._seed = source, selected, shuffle, seed
        self.schema = source.schema
        self.size = source.about["rows"] if selected is None else len(selected)
        self.weight = source.about["bytes"] // max(1, source.about["rows"])
        self.patient = source.session.retries > 0
        self._view = {} if selected is None else {"view": hashlib.blake2b(selected.data, digest_size=16).hexdigest()}

    def __str__(self) -> str:
        return f"{self.source.ref['name']!r} version {self.source.ref['version']}"

    def identity(self) -> Json:
        ref = self.source.ref
        order = {"rows": self.size, "shuffle": self._shuffle, "seed": self._seed}
        return {
            "id": ref["id"],
            "version": ref["version"],
            "time": self.source.about.get("time"),
            **self._view,
            **order,
        }

    def pick(self, epoch: int, places: Indices) -> Indices:
        rows = permute(places, self.size, self._seed, epoch) if self._shuffle else places
        return rows if self.selected is None else self.selected[rows]

    def fetch(self, epoch: int, picked: Indices) -> pa.Table:
        return self.source.take(picked)

    def rows(self, epoch: int, picked: Indices) -> Indices:
        return picked

    def lengths(self, picked: Indices) -> Indices:
        return self.source.lengths(picked)
