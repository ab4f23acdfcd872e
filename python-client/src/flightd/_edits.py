"""Changing some of a table's rows and columns, and finding rows by key."""

import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, Unpack

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._columns import column_of
from flightd._dataset import Versioned
from flightd._errors import ConflictError, InvalidArgumentError
from flightd._files import FileInput, FileOptions, FileReader, resolve_files
from flightd._frames import PANDAS_INDEX, has_default_index, in_row_order, to_arrow
from flightd._inputs import Source, source_of
from flightd._params import encode_params
from flightd._progress import count_rows
from flightd._rows import column_names, take
from flightd._session import guard_of, new_token
from flightd._stages import stage


class Edits(Versioned):
    """The methods of a table that commit a change to part of it. Each writes in proportion to that."""

    # The `if_version`, and perhaps the `if_id`, of the last version that only this handle can have changed since.
    _known: Json | None = None

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        raise NotImplementedError

    def _column(self, name: str) -> pa.ChunkedArray:
        raise NotImplementedError

    def delete(self, where: str, *, if_version: int | Self | None = None, **params: Any) -> int:
        """Delete the rows that match a condition, as in `filter`, and return their number. Later rows move up."""
        return int(self._act("table.delete", if_version, where=where, params=encode_params(params) or None)["rows"])

    def update(
        self,
        data: Any,
        key: str | None = None,
        *,
        insert: bool = False,
        if_version: int | Self | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """Replace some columns of some rows, and return the new version.

        Args:
            data: As for `create_table`: the new values, and the column that names their rows.
            key: The column that names the rows. Without it, `data` has their numbers in `row`.
            insert: Append the rows whose keys are new. They need every column.
            if_version: Commit only onto this version, or snapshot. Row numbers need one, and by
                default it is the version that this handle opened or last wrote.
            options: How to read files; see `FileOptions`.
        """
        if key is None and insert:
            raise InvalidArgumentError("insert needs key, the column that tells which rows are new")
        guard = self._numbering(if_version) if key is None else _guard(if_version)
        schema = self.schema
        known = {field.name: field for field in schema} | ({} if key else {"row": pa.field("row", pa.int64())})
        if isinstance(data := resolve_files(data, options), FileInput):
            data = FileReader(replace(data, hints=pa.schema(known.values()), is_update=not insert), None)
        # The labels of a frame of corrections are not those of the rows that it corrects.
        keeps_labels = key == PANDAS_INDEX or (insert and not has_default_index(data))
        like = pa.schema([field for name, field in known.items() if name != PANDAS_INDEX or keeps_labels])
        names, data = _columns_in(to_arrow(data, like), like)
        if (key or "row") not in names:
            raise InvalidArgumentError(f"the data must name its rows, by the column {key or 'row'!r} or another key")
        if unknown := [name for name in names if name not in known]:
            raise InvalidArgumentError(f"{self._name!r} has no column {unknown[0]!r}; add_columns adds one")
        source = source_of(data, pa.schema([known[name] for name in names]))
        return self._upload({"op": "table.update", "key": key, "insert": insert or None, **guard}, source)

    def add_columns(
        self,
        data: Any,
        *,
        schema: pa.Schema | None = None,
        if_version: int | Self | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """Add columns, with one row of `data` for each of the table's in order, and return the new version.

        It commits only onto the version whose rows they follow: `if_version`, which may be a
        snapshot, or else the one that this handle opened or last wrote. A pandas index
        that shows the rows to be in another order is refused.
        """
        guard = self._numbering(if_version)
        data = in_row_order(resolve_files(data, options), self.schema.names, self._column)
        source = source_of(data, None if schema is None else pa.schema(schema), cast=True)
        return self._upload({"op": "table.add_columns", "cast": schema is not None or None, **guard}, source)

    def drop_columns(self, columns: str | Iterable[str], *, if_version: int | Self | None = None) -> int:
        """Drop columns, and return the new version."""
        names = [columns] if isinstance(columns, str) else list(columns)
        return int(self._act("table.alter", if_version, drop=names)["version"])

    def rename_columns(self, names: Mapping[str, str], *, if_version: int | Self | None = None) -> int:
        """Rename columns, from the keys of `names` to its values, and return the new version."""
        return int(self._act("table.alter", if_version, rename=dict(names))["version"])

    def create_index(self, column: str) -> int:
        """Index a column of integers, strings or binaries for `get` and `update`, and return the new version."""
        return int(self._act("table.index", None, column=column)["version"])

    def drop_index(self, column: str) -> int:
        """Remove a column's index, and return the new version."""
        return int(self._act("table.index", None, column=column, drop=True)["version"])

    def get(self, keys: Any, columns: Sequence[str] | None = None, *, key: str | None = None) -> pa.Table:
        """The row that has each of `keys`, in that order. It is an error if none has, or several have.

        `key` is their column, by default the one with an index.
        """
        if key is None:
            indexes = self.describe().get("indexes", [])
            if len(indexes) != 1:
                raise InvalidArgumentError(f"{self._name!r} has the indexes {indexes}; pass key, or call create_index")
            key = indexes[0]
        one = isinstance(keys, str | bytes | int | np.generic | uuid.UUID)
        wanted = column_of([keys] if one else keys, None, "the keys")
        return take(self._session, self._ref(), column_names(columns), wanted, lengths=False, key=key)

    def compact(self) -> None:
        """Rewrite the edited rows, so that scans copy nothing and can be mapped. It changes no version."""
        self._session.ask((), "table.compact", name=self._writable())

    def stage(self, data: Any, **options: Unpack[FileOptions]) -> str:
        """Store rows without showing them, and return an id for `commit`, which any process may call."""
        data = resolve_files(data, options)
        request = {"op": "table.put", "name": self._writable(), "adapt": True}
        return stage(self._session, request, source_of(data, self.schema))

    def commit(
        self,
        stages: str | Iterable[str],
        mode: Literal["append", "overwrite"] = "append",
        *,
        if_version: int | Self | None = None,
    ) -> int:
        """Add the rows of some stages at once, in that order, and return the new version."""
        listed = [stages] if isinstance(stages, str) else list(stages)
        # The stages are the token, so that a repeat from any process adds nothing.
        return int(self._act("table.commit", if_version, mode=mode, stages=listed, token=None)["version"])

    def restore(self, version: int | str) -> int:
        """Commit what a version or a tag holds as a new version, and return that. No data is copied."""
        return self._wrote(super().restore(version), everything=True)

    def _opened(self, description: Json) -> Self:
        self._known = guard_of(description)
        return self

    def _wrote(self, version: int, *, everything: bool = False) -> int:
        known = self._known
        if everything:
            self._known = {"if_version": version}
        elif known and known["if_version"] == version - 1:
            self._known = {**known, "if_version": version}
        return version

    def _numbering(self, if_version: int | Self | None) -> Json:
        """The guard of a write that names rows by their numbers."""
        self._writable()
        guard = self._known if if_version is None else _guard(if_version)
        now = self.describe()
        if if_version is None and (not guard or guard["if_version"] != now["version"]):
            raise ConflictError(
                f"others may have renumbered the rows of {self._name!r} since this handle was opened; "
                "read them from a snapshot(), and pass that as if_version"
            )
        return {"if_id": now["id"], **(guard or {})}

    def _act(self, op: str, if_version: int | Self | None, **fields: Any) -> Json:
        request = {"name": self._writable(), "token": new_token(), **_guard(if_version), **fields}
        result = self._session.ask((), op, **request)
        self._wrote(result["version"])
        return result

    def _upload(self, request: Json, source: Source) -> int:
        show = self._session.progress
        counted = replace(source, batches=lambda: count_rows(show, self._name, source.batches(), source.rows))
        version = int(self._session.put({**request, "name": self._writable()}, counted)["version"])
        return self._wrote(version, everything=request.get("mode") in ("create", "overwrite"))


def _guard(version: int | Versioned | None) -> Json:
    if isinstance(version, Versioned):
        return guard_of(version.describe())
    return {} if version is None else {"if_version": int(version)}


def _columns_in(data: Any, like: pa.Schema) -> tuple[list[str], Any]:
    """The names of the columns of some rows, and those rows, still unread."""
    if isinstance(data, Mapping):
        return list(map(str, data)), data
    if isinstance(data, np.ndarray):
        return list(data.dtype.names or ()), data
    if hasattr(data, "__arrow_c_stream__"):
        ready = isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader)
        data = data if ready else pa.RecordBatchReader.from_stream(data)
        return list(data.schema.names), data
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        return list(source_of(data).schema.names), data
    items = iter(data)
    if (first := next(items, None)) is None:
        return list(like.names), ()
    if isinstance(first, Mapping):
        return list(map(str, first)), _with_keys_of(first, items)
    names, first = _columns_in(to_arrow(first, like), like)
    return names, itertools.chain([first], items)


def _with_keys_of(first: Mapping[Any, Any], rows: Iterator[Any]) -> Iterator[Any]:
    """What a row of an append leaves out is null. Here that would erase a value."""
    yield first
    for row in rows:
        if isinstance(row, Mapping) and row.keys() != first.keys():
            raise InvalidArgumentError(f"one row sets {list(first)} and another {list(row)}; update them apart")
        yield row
