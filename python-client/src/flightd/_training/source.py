"""Random access to one version of a table, for a reader that will visit all of it."""

import contextlib
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from flightd import _mapped
from flightd._call import Json
from flightd._keep import keep
from flightd._rows import scan, take
from flightd._session import Session, ref_of
from flightd._shuffle import Indices
from flightd._training.gather import Column, can_gather
from flightd._training.layers import stretches_of
from flightd._training.runs import starts_of


class Source:
    """Reads from the table's mapped files where it can, and otherwise over Flight. It keeps the version readable."""

    def __init__(
        self, session: Session, about: Json, schema: pa.Schema, columns: list[str] | None, measured: str | None
    ) -> None:
        """`about` describes the version. `take` gives `columns`, and `lengths` works on the list column `measured`."""
        self._arguments = session, about, schema, columns, measured
        self.session, self.about, self._whole, self._columns, self._measured = self._arguments
        self.ref = ref_of(about)
        self.schema = schema if columns is None else pa.schema(map(schema.field, columns), schema.metadata)
        # By process, since a fork may copy a lock that is held.
        self._locks: dict[int, threading.Lock] = {}
        self._tried_mapping = False
        self._files: _mapped.Files = {}
        self._mapped: dict[str, Column] = {}
        keep(self, session, self.ref)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, self._arguments

    def take(self, rows: Indices) -> pa.Table:
        if mapped := self._mapping():
            return pa.Table.from_arrays([mapped[name].take(rows) for name in self.schema.names], schema=self.schema)
        return take(self.session, self.ref, self._columns, pa.array(rows), lengths=False)

    def lengths(self, rows: Indices) -> Indices:
        assert self._measured is not None
        if mapped := self._mapping():
            return mapped[self._measured].lengths(rows)
        table = take(self.session, self.ref, [self._measured], pa.array(rows), lengths=True)
        return np.asarray(table.column(0).fill_null(0), np.int64)

    def all_lengths(self, column: str) -> Indices:
        table = scan(self.session, self.ref, [column], 0, None, lengths=True, kept=None).read_all()
        return np.asarray(table.column(0).fill_null(0), np.int64)

    def slices(self, rows: Indices, skips: Indices, counts: Indices) -> Sequence[pa.Array]:
        """For each column, the values [skip, skip + count) of each row's list, one after another."""
        if mapped := self._mapping():
            return [mapped[name].slices(rows, skips, counts) for name in self.schema.names]
        distinct, which = np.unique(rows, return_inverse=True)
        found = []
        for column in self.take(distinct).columns:
            lists = column.combine_chunks()
            starts = starts_of(np.asarray(lists.value_lengths().fill_null(0), np.int64))[which] + skips
            found.append(pa.LargeListViewArray.from_arrays(starts, counts, lists.flatten()).flatten())
        return found

    def _mapping(self) -> dict[str, Column]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if not self._tried_mapping:
                with contextlib.suppress(_mapped.UnmappableError):
                    self._mapped = self._map()
                self._tried_mapping = True
        return self._mapped

    def _map(self) -> dict[str, Column]:
        whole, size = self._whole, self.about["rows"]
        names = list(dict.fromkeys([*self.schema.names, *([self._measured] if self._measured else [])]))
        if not (self.session.shared_memory and size and self.schema.names) or len(set(whole.names)) < len(whole):
            return {}
        if not all(can_gather(whole.field(name).type) for name in names):
            return {}
        columns = {name: Column(whole.field(name).type) for name in names}
        positions = [whole.get_field_index(name) for name in names]
        files: _mapped.Files = {}
        for part in _mapped.parts(self.session, self.ref, 0, size, (), files, at_random=True):
            for column, stretches in zip(columns.values(), stretches_of(part, positions), strict=True):
                column.extend(stretches)
        for column in columns.values():
            column.seal()
        self._files = files
        return columns
