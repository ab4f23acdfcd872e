"""Some rows of a table."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from flightd._call import Json
from flightd._columns import integers
from flightd._errors import InvalidArgumentError
from flightd._mapped_reads import is_row_index
from flightd._params import encode_params
from flightd._readable import Readable, check_range
from flightd._rows import column_names, scan
from flightd._shuffle import Indices, permute

if TYPE_CHECKING:
    from flightd._table import Table

# About what a scan of chosen rows fetches at a time.
_TAKE_BYTES = 16 << 20
_PERMUTED_AT_ONCE = 1 << 16
# A parameter, or something in which a colon does not start one.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|:(?P<name>\w)""")


class View(Readable):
    """Some rows of one version of a table, from its `filter`, `select` or `split`.

    A view is read like a table, and numbers its rows from 0. It copies no data, and cannot be written to.
    """

    def __init__(self, table: Table, conditions: Sequence[Json] = (), rows: Indices | None = None) -> None:
        """The view is `rows` of a pinned table, or else the rows that meet all `conditions`."""
        super().__init__()
        self._table = table
        self._session, self._name = table._session, table.name
        self._conditions = tuple(conditions)
        self._rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return View, (self._table, self._conditions, None if self._conditions else self._rows)

    def __repr__(self) -> str:
        where = " AND ".join(condition["where"] for condition in self._conditions)
        rows = f"where {where}" if where else f"{len(self):,} rows"
        return f"<flightd.View of {self._name!r} version {self._table.version}: {rows}>"

    @property
    def table(self) -> Table:
        """The snapshot whose rows these are."""
        return self._table

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return self._table.schema

    def snapshot(self) -> Self:
        """The view itself, which never changes."""
        return self

    def __len__(self) -> int:
        return self._count if self._rows is None else len(self._rows)

    def row_numbers(self) -> Indices:
        """The number in `table` of each row, as a read-only array."""
        if self._rows is None:
            self._rows = self._matches(0, None)
        self._rows.flags.writeable = False
        return self._rows

    def scan(
        self, columns: Sequence[str] | None = None, *, start: int = 0, stop: int | None = None, lengths: bool = False
    ) -> pa.RecordBatchReader:
        """Stream the view's rows [start, stop), as `Table.scan` does."""
        check_range(start, stop)
        if self._conditions:
            window = {"offset": start, "limit": None if stop is None else max(0, stop - start)}
            request = {**self._request(), **window}
            return scan(self._session, request, column_names(columns), 0, None, lengths=lengths, kept=None)
        table, rows = self._table, self.row_numbers()[start:stop]
        step = max(1, _TAKE_BYTES * len(table) // max(1, table.describe()["bytes"]))
        taken = (table.take(rows[at : at + step], columns, lengths=lengths) for at in range(0, len(rows), step))
        schema = table.scan(columns, stop=0, lengths=lengths).schema
        return pa.RecordBatchReader.from_batches(schema, (batch for part in taken for batch in part.to_batches()))

    def take(self, rows: Any, columns: Sequence[str] | None = None, *, lengths: bool = False) -> pa.Table:
        """The given rows of the view, in that order and with any repeats."""
        numbers = integers(rows, "row numbers").to_numpy()
        if (outside := numbers[(numbers < 0) | (numbers >= len(self.row_numbers()))]).size:
            raise InvalidArgumentError(f"the view of {self._name!r} has rows [0, {len(self)}), and no row {outside[0]}")
        return self._table.take(self.row_numbers()[numbers], columns, lengths=lengths)

    def _read_mapped(self, key: Any) -> dict[str, Any] | None:
        if is_row_index(key) and -len(self) <= int(key) < len(self):
            return self._table[int(self.row_numbers()[key])]
        return None

    def _filter(self, where: str, params: Json) -> View:
        if not isinstance(where, str) or not where.strip():
            raise InvalidArgumentError(f'a filter is a condition in SQL, such as "score > 0.5", not {where!r}')
        condition = {"where": where, "params": encode_params(params)}
        # A mistake is reported now, and with its position in the text that was given.
        self._session.plan({"op": "table.scan", **self._table._ref(), **condition, "columns": [], "stop": 0})
        view = View(self._table, [*self._conditions, condition])
        if self._conditions or self._rows is None:
            return view
        rows = self._rows
        if len(rows):
            rows = rows[np.isin(rows, view._matches(int(rows.min()), int(rows.max()) + 1))]
        return View(self._table, rows=rows)

    def _select(self, rows: Any) -> View:
        places = self._places(range(len(self))[rows] if isinstance(rows, slice) else rows)
        whole = not self._conditions and self._rows is None
        return View(self._table, rows=places if whole else self.row_numbers()[places])

    def _split(self, fraction: float, seed: int) -> tuple[View, View]:
        if not 0 <= fraction <= 1:
            raise InvalidArgumentError(f"fraction is {fraction}, and must be from 0 to 1")
        rows = self.row_numbers()
        count = round(fraction * len(rows))
        # The first view has the start of a shuffle. Only the smaller side needs to be computed.
        small = count <= len(rows) / 2
        start, stop = (0, count) if small else (count, len(rows))
        first = np.full(len(rows), not small)
        for at in range(start, stop, _PERMUTED_AT_ONCE):
            first[permute(np.arange(at, min(at + _PERMUTED_AT_ONCE, stop)), len(rows), seed)] = small
        return View(self._table, rows=rows[first]), View(self._table, rows=rows[~first])

    def _view(self) -> View:
        return self

    def _known_length(self) -> int | None:
        return None if self._rows is None else len(self._rows)

    def _selection(self) -> tuple[Table, Indices]:
        return self._table, self.row_numbers()

    @cached_property
    def _count(self) -> int:
        return int(self._session.ask((), "table.count", **self._request())["rows"])

    def _matches(self, start: int, stop: int | None) -> Indices:
        if not self._conditions:
            return np.arange(len(self._table), dtype=np.int64)
        request = {**self._request(), "row_column": "row"}
        reader = scan(self._session, request, [], start, stop, lengths=False, kept=None)
        return np.asarray(reader.read_all().column(0), np.int64)

    def _request(self) -> Json:
        """The fields that choose the version and its rows. Each condition keeps its own parameters."""
        if len(self._conditions) <= 1:
            return {**self._table._ref(), **next(iter(self._conditions), {})}
        wheres = []
        params: Json = {}
        for i, condition in enumerate(self._conditions):
            wheres.append(f"({_prefixed(condition['where'], f'c{i}_')}\n)")
            params |= {f"c{i}_{name}": value for name, value in condition["params"].items()}
        return {**self._table._ref(), "where": " AND ".join(wheres), "params": params}


def _prefixed(where: str, prefix: str) -> str:
    return _PARAMETER.sub(lambda found: f":{prefix}{found['name']}" if found["name"] else found[0], where)
