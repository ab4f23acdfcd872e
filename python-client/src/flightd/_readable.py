"""The ways to read rows, which tables and their views share."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypedDict, Unpack, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from flightd._columns import integers
from flightd._errors import InvalidArgumentError
from flightd._expressions import push_down
from flightd._progress import count_rows
from flightd._pushdown import Pushdown
from flightd._rows import column_names
from flightd._scanner import Scannable, Scanner, filtered
from flightd._session import Session
from flightd._shuffle import Indices
from flightd._to_pandas import add_index_columns, convert_to_pandas
from flightd._training.batches import Padded, ToArrow, ToNumPy, is_ragged, numpy_types
from flightd._training.items import TableRows
from flightd._training.loader import Loader
from flightd._training.order import Deal
from flightd._training.pack import Packed, separators
from flightd._training.source import Source

if TYPE_CHECKING:
    from flightd._table import Table
    from flightd._view import View

ByColumn = float | Mapping[str, float]


class Dealing(TypedDict, total=False):
    """The options of `loader` that leave the type of its batches as it is."""

    shuffle: bool
    seed: int
    rank: int
    world_size: int
    drop_last: bool
    bucket_by: str | None
    prefetch: int


class Readable(Scannable):
    """Rows that can be scanned and taken, and all that follows from that."""

    _session: Session
    _name: str

    @property
    def schema(self) -> pa.Schema:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def snapshot(self) -> Self:
        raise NotImplementedError

    def scan(
        self, columns: Sequence[str] | None = None, *, start: int = 0, stop: int | None = None, lengths: bool = False
    ) -> pa.RecordBatchReader:
        raise NotImplementedError

    def take(self, rows: Any, columns: Sequence[str] | None = None, *, lengths: bool = False) -> pa.Table:
        raise NotImplementedError

    def _view(self) -> View:
        """All these rows as a view."""
        raise NotImplementedError

    def _selection(self) -> tuple[Table, Indices | None]:
        """A pinned table, and which of its rows these are, unless they are all."""
        raise NotImplementedError

    def _read_mapped(self, key: Any) -> dict[str, Any] | pa.Table | None:
        """Return `self[key]` by way of the mapped files, or None to read it over Flight."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.scan():
            yield from batch.to_pylist()

    def __contains__(self, item: object) -> NoReturn:
        # Python would otherwise read every row, only to say that none is a column's name.
        raise TypeError("a table has no `in`; the names of its columns are in table.schema.names")

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, key: str) -> pa.ChunkedArray: ...
    @overload
    def __getitem__(self, key: slice | Iterable[Any]) -> pa.Table: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.to_arrow([key]).column(0)
        if isinstance(key, tuple) or (isinstance(key, list) and key and isinstance(key[0], str)):
            raise TypeError("to choose several columns, use take(rows, columns), scan(columns) or to_arrow(columns)")
        if (item := self._read_mapped(key)) is not None:
            return item
        table = self.snapshot()
        if isinstance(key, slice):
            rows = range(len(table))[key]
            return (
                table.scan(start=rows.start, stop=max(rows.start, rows.stop)).read_all()
                if rows.step == 1
                else table.take(rows)
            )
        one = isinstance(key, int | np.integer)
        taken = table.take(table._places([key] if one else key))
        return taken.to_pylist()[0] if one else taken

    def __getitems__(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """How PyTorch's DataLoader fetches a batch in one call."""
        return list(self.take(rows).to_pylist())

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def to_arrow(self, columns: Sequence[str] | None = None) -> pa.Table:
        """All the rows."""
        table = self.snapshot()
        reader = table.scan(columns)
        batches = count_rows(self._session.progress, self._name, reader, table._known_length())
        return pa.Table.from_batches(batches, reader.schema)

    def to_pandas(self, columns: Sequence[str] | None = None) -> Any:
        """All the rows, as a pandas DataFrame with its index. Integers beside a null get a nullable dtype."""
        rows = self.snapshot()

        def locate_rows() -> tuple[int, Indices | None]:
            table, selected = rows._selection()
            return len(table), selected

        return convert_to_pandas(rows.to_arrow(add_index_columns(column_names(columns), rows.schema)), locate_rows)

    def to_polars(self) -> Any:
        """The rows that this handle sees now, as a Polars `LazyFrame` that fetches only what a query needs."""
        from flightd._polars import lazy_frame

        rows = self.snapshot()
        return lazy_frame(rows.schema, lambda columns, only, stop: rows._narrowed(only).scan(columns, stop=stop))

    def filter(self, where: str, /, **params: Any) -> View:
        """A view of the rows for which a condition in SQL is true. The server evaluates it.

        Each `:name` in it stands for a keyword's value: `filter("len(tokens) < :most AND lang IN :langs",
        most=2048, langs=["en", "de"])`.
        """
        return self._view()._filter(where, params)

    def select(self, rows: Any) -> View:
        """A view of the given rows or slice, in that order and with any repeats."""
        return self._view()._select(rows)

    def split(self, fraction: float, *, seed: int = 0) -> tuple[View, View]:
        """Views of a random `fraction` of the rows and of the rest, each in the order that they have here.

        Which rows they are depends only on `seed` and the number of rows.
        """
        return self._view()._split(fraction, seed)

    def scanner(self, columns: Any = None, filter: pc.Expression | None = None, **options: Any) -> Any:
        """How DuckDB and `pyarrow.dataset` read: only the columns and rows that they need are sent."""
        rows = self.snapshot()
        if isinstance(columns, dict):
            return ds.Scanner.from_batches(rows._scan_where(None, filter), columns=columns, **options)
        if options:  # pyarrow's functions pass some, and need their own class
            return ds.Scanner.from_batches(rows._scan_where(columns, filter), **options)
        return Scanner(lambda: rows._scan_where(columns, filter))

    @overload
    def loader(
        self, batch_size: int, columns: Sequence[str] | None = ..., **dealing: Unpack[Dealing]
    ) -> Loader[pa.RecordBatch]: ...
    @overload
    def loader(
        self,
        batch_size: int,
        columns: Sequence[str] | None = ...,
        *,
        pad: ByColumn | None = ...,
        max_length: int | None = ...,
        pack: int | None = ...,
        eos: ByColumn | None = ...,
        dtype: Any = ...,
        **dealing: Unpack[Dealing],
    ) -> Loader[Padded]: ...
    @overload
    def loader[T](
        self, batch_size: int, columns: Sequence[str] | None = ..., *, transform: Callable[[Any], T], **options: Any
    ) -> Loader[T]: ...
    def loader(  # type: ignore[misc]
        self,
        batch_size: int,
        columns: Sequence[str] | None = None,
        *,
        pad: ByColumn | None = None,
        max_length: int | None = None,
        pack: int | None = None,
        eos: ByColumn | None = None,
        dtype: Any = None,
        transform: Callable[[Any], Any] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        bucket_by: str | None = None,
        prefetch: int = 2,
    ) -> Loader[Any]:
        """Batches for training, over the version that this handle sees now.

        They are `pyarrow.RecordBatch`es, or with `pad`, `pack` or `dtype`, dicts of NumPy arrays.

        Args:
            batch_size: Rows in a batch of one rank.
            pad: A list column `x` becomes a matrix filled up with this value, and `x_length` has its
                rows' lengths. A dict has a value for each list column.
            max_length: With `pad`, cut longer rows to this length.
            pack: Join the documents, each followed by `eos`, and cut them into rows of this length.
                `position_ids` counts from the start of each document and of each row.
            eos: The token that ends a document. To pack several columns, give a dict with one for each.
            dtype: A type for all the integer columns, or for all the float columns; or a dict by column.
            transform: Is called with each batch, and gives what the loader yields.
            shuffle: Visit the rows in an order that depends only on `seed` and the epoch.
            rank: Which of `world_size` processes this is. All get as many batches.
            drop_last: Leave out a last step that would not be full.
            bucket_by: Put rows whose lists in this column are of like length in the same batch.
            prefetch: Threads that fetch ahead.
        """
        table, selected = self._selection()
        schema, names = table.schema, column_names(columns)
        for name in names or ():
            if name not in schema.names:
                raise InvalidArgumentError(f"{self._name!r} has no column {name!r}; it has {schema.names}")
        ragged = [field.name for field in schema if is_ragged(field.type)]
        if bucket_by is not None and bucket_by not in ragged:
            raise InvalidArgumentError(f"bucket_by is {bucket_by!r}, and the lists in {self._name!r} are {ragged}")
        if max_length is not None and (pad is None or max_length < 1):
            raise InvalidArgumentError(f"max_length={max_length} must be positive, and needs pad")
        if eos is not None if pack is None else (pack < 1 or pad is not None or bucket_by is not None):
            raise InvalidArgumentError(f"pack={pack} must be positive, and goes with eos but not with pad or bucket_by")

        ends = {} if pack is None else separators(schema, names, eos)
        source = Source(self._session, table.describe(), schema, list(ends) or names, bucket_by)
        rows, arrays = TableRows(source, selected, shuffle, seed), ToNumPy(pad, max_length, numpy_types(dtype))
        items = rows if pack is None else Packed(rows, pack, ends, arrays, whole_only=drop_last)
        plain = pad is None and pack is None and dtype is None
        if not plain:
            arrays.check(items.schema)
        deal = Deal(batch_size, world_size, drop_last, bucket_by, seed if shuffle else None)
        return Loader(items, deal, rank, prefetch, ToArrow() if plain else arrays, transform)

    def _scan_where(self, columns: list[str] | None, condition: pc.Expression | None) -> pa.RecordBatchReader:
        if condition is None:
            return self.scan(columns)
        pushdown, tested = push_down(condition, self.schema)
        rows = self._narrowed(pushdown)
        if pushdown.complete and rows is not self:
            return rows.scan(columns)
        needed = None if columns is None or tested is None else [*columns, *sorted(tested - set(columns))]
        return filtered(rows.scan(needed), condition, columns)

    def _narrowed(self, pushdown: Pushdown) -> Readable:
        """The rows that a pushdown keeps, or these if the server refuses it, as it does one past its limits."""
        if pushdown.where:
            with contextlib.suppress(InvalidArgumentError):
                return self.filter(pushdown.where, **pushdown.params)
        return self

    def _known_length(self) -> int | None:
        """The number of rows, unless they would have to be counted."""
        return len(self)

    def _places(self, rows: Any) -> Indices:
        """Row numbers, of which the negative ones count from the end."""
        size, numbers = len(self), integers(rows, "row numbers").to_numpy()
        if (outside := numbers[(numbers < -size) | (numbers >= size)]).size:
            raise IndexError(f"{self._name!r} has {size} rows, so there is no row {outside[0]}")
        return np.asarray(np.where(numbers < 0, numbers + size, numbers))


def check_range(start: int, stop: int | None) -> None:
    if start < 0 or (stop is not None and stop < 0):
        raise InvalidArgumentError(f"start={start} and stop={stop} must not be negative; slices count from the end")
