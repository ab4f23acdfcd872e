"""The handle of a table."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Unpack

import pyarrow as pa

from flightd._call import Json
from flightd._columns import integers
from flightd._dataset import format_bytes
from flightd._edits import Edits
from flightd._files import FileOptions, resolve_files
from flightd._inputs import source_of
from flightd._mapped import Files
from flightd._mapped_reads import read_item, take_rows
from flightd._readable import Readable, check_range
from flightd._rows import column_names, scan, take
from flightd._view import View
from flightd._watch import Watcher


class Table(Edits, Readable):
    """Arrow columns, whose rows are numbered from 0.

    `table[5]` is a row as a dict, `table[2:9]` and `table[[7, 1]]` are `pyarrow.Table`s, and
    `table["tokens"]` is a column. DuckDB, Polars and pyarrow read a `Table` directly.
    `filter`, `select` and `split` give views of some of its rows.
    """

    _kind = "table"

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._pinned_schema if self._pinned else self._fetch_schema()

    def __len__(self) -> int:
        if version := self._watcher.get_cached_version():
            return version.row_count
        return int(self.describe()["rows"])

    def _column(self, name: str) -> pa.ChunkedArray:
        return self[name]

    def scan(
        self, columns: Sequence[str] | None = None, *, start: int = 0, stop: int | None = None, lengths: bool = False
    ) -> pa.RecordBatchReader:
        """Stream the rows [start, stop) of one version, in bounded memory.

        With `lengths`, each list column gives the lengths of its rows, and its values are not read.
        """
        check_range(start, stop)
        kept = self._mappings if self._pinned else None
        return scan(self._session, self._ref(), column_names(columns), start, stop, lengths=lengths, kept=kept)

    def take(self, rows: Any, columns: Sequence[str] | None = None, *, lengths: bool = False) -> pa.Table:
        """The given rows, in that order and with any repeats."""
        names = column_names(columns)
        if not lengths and (taken := take_rows(self._watcher, rows, names)) is not None:
            return taken
        return take(self._session, self._ref(), names, integers(rows, "row numbers"), lengths=lengths)

    def append(self, data: Any, *, if_version: int | None = None, **options: Unpack[FileOptions]) -> int:
        """Add rows in one transaction, and return the new version. `data` is as for `create_table`.

        With `if_version`, commit only if that is still the newest version.
        """
        self._writable()
        return self._put(resolve_files(data, options), self.schema, {"mode": "append", "if_version": if_version})

    def overwrite(
        self,
        data: Any,
        *,
        schema: pa.Schema | None = None,
        if_version: int | None = None,
        **options: Unpack[FileOptions],
    ) -> int:
        """Replace all rows and columns in one transaction, and return the new version."""
        return self._put(resolve_files(data, options), schema, {"mode": "overwrite", "if_version": if_version})

    def _view(self) -> View:
        return View(self.snapshot())

    def _selection(self) -> tuple[Table, None]:
        return self.snapshot(), None

    def _read_mapped(self, key: Any) -> dict[str, Any] | pa.Table | None:
        return read_item(self._watcher, key)

    @cached_property
    def _watcher(self) -> Watcher:
        return Watcher(self._session, self._ref())

    @cached_property
    def _mappings(self) -> Files:
        """What a snapshot has mapped. Its next scan then finds the page tables filled in."""
        return {}

    @cached_property
    def _pinned_schema(self) -> pa.Schema:
        return self._fetch_schema()

    def _fetch_schema(self) -> pa.Schema:
        return self._session.plan({"op": "table.scan", **self._ref(), "stop": 0}).schema

    def _put(self, data: Any, schema: pa.Schema | None, options: Json) -> int:
        schema = None if schema is None else pa.schema(schema)
        cast = schema is not None and options["mode"] != "append"
        return self._upload({"op": "table.put", "cast": cast or None, **options}, source_of(data, schema, cast=cast))

    def _summary(self, description: Json) -> str:
        columns = "".join(f"\n  {field.name}: {field.type}" for field in self.schema)
        size = format_bytes(description["bytes"])
        return f"{description['rows']:,} rows, {size}, version {description['version']}{columns}"
