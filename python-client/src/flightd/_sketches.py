"""The handle of a set of sketches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Unpack, overload

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from flightd._call import Json
from flightd._columns import column_of
from flightd._dataset import Dataset, format_bytes
from flightd._errors import InvalidArgumentError
from flightd._files import FileInput, FileOptions, resolve_files
from flightd._inputs import source_of
from flightd._keys import encode_type, is_one, key_lists, key_table
from flightd._params import encode_params
from flightd._progress import count_rows

Value = int | np.integer[Any] | str | bytes | date
Key = Value | tuple[Value, ...]

# An update of no more rows than this shows no progress.
_FEW_ROWS = 65536


class Sketches(Dataset):
    """One HyperLogLog sketch for each key: how many distinct items the key has seen.

    A key is an int64, unless the set has key columns. A key of several columns is a tuple. Many
    keys are a list of those, or any table-like data that has the columns.

    An update is durable when it returns. A large one is applied batch by batch, so a failure may
    leave part of it. Adds and merges can simply be run again, since repeats change nothing.
    """

    _kind = "sketches"
    _columns: pa.Schema | None = None

    @property
    def lg_k(self) -> int:
        """The base-2 logarithm of the number of registers in a sketch."""
        return int(self.describe()["lg_k"])

    @property
    def item_type(self) -> str | None:
        """The type as which items are counted, such as "int64" or "string"; None until the set has one."""
        item_type: str | None = self.describe().get("item_type")
        return item_type

    def __len__(self) -> int:
        return int(self.describe()["keys"])

    def __iter__(self) -> Iterator[Any]:
        for batch in self.scan():
            columns = [column.to_pylist() for column in batch.columns[:-1]]
            yield from columns[0] if len(columns) == 1 else zip(*columns, strict=True)

    def __contains__(self, key: Key) -> bool:
        return bool(self.get([key])["estimate"].null_count == 0)

    def __getitem__(self, key: Key) -> float:
        estimate: float | None = self.get([key])["estimate"][0].as_py()
        if estimate is None:
            raise KeyError(key)
        return estimate

    def add(self, keys: Any, items: Any = None, **options: Unpack[FileOptions]) -> None:
        """Add items: integers, floats, strings, bytes, dates or timestamps. Nulls and empty strings are skipped.

        `add(7, ["a", "b"])` adds to one key. `add(keys, items)` pairs each key with an item or a
        list of them. `add(data)` streams any table-like data or files with the key's columns and `item`.

        Items convert to the set's `item_type`, so 7, 7.0 and "7" are one item. Other text counts as
        itself, and any other item that does not convert exactly is refused.
        """
        self._update({"op": "hll.add"}, keys, "item", items, options)

    def merge(self, keys: Any, sketches: Any = None, *, item_type: Any = None, **options: Unpack[FileOptions]) -> None:
        """Union serialized DataSketches HLL sketches in, such as Spark's `hll_sketch_agg` makes.

        The arguments are as for `add`; table-like data has the key's columns and `sketch`.
        `item_type` is the type of the items that the sketches were made from. It must be the set's,
        or becomes it. A table of sketches that was read from another set carries its own.
        """
        self._update({"op": "hll.merge", "item_type": encode_type(item_type)}, keys, "sketch", sketches, options)

    def delete(self, keys: Any) -> None:
        """Remove the sketch of one key or of many. Absent keys are ignored."""
        request, keys = {"op": "hll.delete", "name": self._name}, _repeatable(keys)
        # Sent again, a delete could undo an add that came in between.
        self._keyed(lambda columns: self._session.update(request, source_of(key_table(keys, columns)), retry=False))

    def prune(self, where: str, /, **params: Any) -> int:
        """Delete the keys that match a condition, as in `rollup`, and return their number."""
        return int(self._session.ask((), "hll.prune", name=self._name, **_condition(where, params))["keys"])

    @overload
    def estimate(self, keys: Key, default: float = 0.0) -> float: ...
    @overload
    def estimate(self, keys: Iterable[Any], default: float = 0.0) -> npt.NDArray[np.float64]: ...
    def estimate(self, keys: Any, default: float = 0.0) -> Any:
        """The distinct count of one key or of many, with `default` for an absent key."""
        found = self.get(keys)
        estimates = found["estimate"].fill_null(default).to_numpy()
        return float(estimates[0]) if is_one(keys, found.drop_columns("estimate").schema) else estimates

    def get(self, keys: Any, *, sketches: bool = False, n: int | None = None) -> pa.Table:
        """The key's columns and `estimate` for each key in turn, with null for an absent key.

        Args:
            sketches: Add `sketch`, in DataSketches' serial form.
            n: After `Client.anf`, add `n_over_distance`: n over the node's sum of distances.
        """
        keys = _repeatable(keys)
        request = {"op": "hll.get", "name": self._name, "sketches": sketches or None, "n": n}
        return self._keyed(lambda columns: self._session.lookup(request, key_table(keys, columns)))

    def union(self, groups: Any, *, sketches: bool = False) -> pa.Table:
        """For each list of keys in `groups`, the `estimate` of the items that any of them has."""
        groups = _repeatable(groups)
        request = {"op": "hll.union", "name": self._name, "sketches": sketches or None}
        return self._keyed(
            lambda columns: self._session.lookup(request, pa.table({"keys": key_lists(groups, columns)}))
        )

    def rollup(
        self,
        by: str | Sequence[str],
        where: str | None = None,
        *,
        top: int | None = None,
        sketches: bool = False,
        **params: Any,
    ) -> pa.Table:
        """Union the keys that agree in the columns `by`, and return those columns and each group's `estimate`.

        `rollup("url", "day >= :first", first=date(2025, 3, 1), top=100)`. `by=[]` gives one row.

        Args:
            where: A condition in SQL on the key's columns. Each `:name` stands for a keyword's value.
            top: Keep so many groups, the greatest first. Without it they come in no order.
            sketches: Add `sketch`, in DataSketches' serial form.
        """
        return self._read(self._rollup_request(by, where, top, sketches, params)).read_all()

    def _rollup_request(
        self, by: str | Sequence[str], where: str | None, top: int | None, sketches: bool, params: Mapping[str, Any]
    ) -> Json:
        request = {"op": "hll.rollup", "name": self._name, "by": [by] if isinstance(by, str) else list(by)}
        return {**request, **_condition(where, params), "top": top, "sketches": sketches}

    def scan(
        self,
        where: str | None = None,
        *,
        start: int | None = None,
        stop: int | None = None,
        sketches: bool = False,
        **params: Any,
    ) -> pa.RecordBatchReader:
        """Stream the keys that match a condition, with their `estimate` and, if asked, their `sketch`.

        `start` and `stop` keep the int64 keys in [start, stop).
        """
        request = {"op": "hll.scan", "name": self._name, "start": start, "stop": stop, "sketches": sketches or None}
        return self._read({**request, **_condition(where, params)})

    def _read(self, request: Json) -> pa.RecordBatchReader:
        plan = self._session.plan(request)
        batches = (b for e in plan.endpoints for b in self._session.read(e))
        return pa.RecordBatchReader.from_batches(plan.schema, batches)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def _key_schema(self) -> pa.Schema:
        """The key's columns: the int64 `key`, unless the set was created with others."""
        # Unlike a description, an empty lookup reads nothing.
        no_keys = pa.table({"key": pa.array([], pa.int64())})
        reply = self._session.lookup({"op": "hll.get", "name": self._name}, no_keys).schema
        self._columns = reply.remove(len(reply) - 1)
        return self._columns

    def _keyed[T](self, call: Callable[[pa.Schema], T]) -> T:
        """Make a call that needs the key's columns. They are remembered, so an overwrite may have changed them."""
        known = self._columns
        try:
            return call(self._key_schema() if known is None else known)
        except InvalidArgumentError:
            if known is None or (columns := self._key_schema()) == known:
                raise
        return call(columns)

    def _update(self, request: Json, keys: Any, column: str, values: Any, options: FileOptions) -> None:
        if values is None and not isinstance(keys, int | np.integer):
            if isinstance(data := resolve_files(keys, options), FileInput):
                # Text must give keys in the set's types. Timestamps may come with or without a zone.
                hints = [field for field in self._key_schema() if not pa.types.is_timestamp(field.type)]
                data = replace(data, hints=pa.schema(hints), item_column="item")
            self._upload(request, data)
            return
        if options:
            raise InvalidArgumentError(f"the options {list(options)} are for files, which are the only argument")

        def paired(columns: pa.Schema) -> pa.Table:
            table, one = key_table(keys, columns), is_one(keys, columns)
            single = one and (values is None or np.isscalar(values) or isinstance(values, date))
            given = column_of([values] if single else values, what=f"the {column} values")
            if one:
                table = table.take(np.zeros(len(given), np.int32))
            elif len(table) != len(given):
                raise InvalidArgumentError(
                    f"{len(table)} keys for {self._name!r} came with {len(given)} values of {column}; "
                    "pass one for each key"
                )
            return table.append_column(column, given)

        keys, values = _repeatable(keys), _repeatable(values)
        self._keyed(lambda columns: self._upload(request, paired(columns)))

    def _upload(self, request: Json, data: Any) -> None:
        source = source_of(data)
        if source.rows == 0:
            return
        show = self._session.progress and (source.rows is None or source.rows > _FEW_ROWS)
        counted = replace(source, batches=lambda: count_rows(show, self._name, source.batches(), source.rows))
        self._session.update({**request, "name": self._name}, counted)

    def _summary(self, description: Json) -> str:
        size = format_bytes(description["bytes"])
        return f"{description['keys']:,} keys, lg_k {description['lg_k']}, {size}"


def _repeatable(values: Any) -> Any:
    """`_keyed` may read its arguments twice."""
    if isinstance(values, pa.RecordBatchReader):
        return values.read_all()
    return list(values) if isinstance(values, Iterator) else values


def _condition(where: str | None, params: Mapping[str, Any]) -> Json:
    if params and not where:
        raise TypeError(f"unexpected keyword arguments {list(params)}; they are for the names in a condition")
    return {"where": where, "params": encode_params(params) or None}
