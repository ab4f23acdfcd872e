"""Reading a table, a set of sketches, an array or a join, with a partition for each endpoint."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import datasource as ds
from pyspark.sql.types import LongType, StructField, StructType

from flightd._call import Json
from flightd._errors import InvalidArgumentError
from flightd._session import present, ref_of
from flightd.spark._options import Options
from flightd.spark._parts import default_splits, plan_parts
from flightd.spark._types import arrow_schema, convert, spark_schema


class Read:
    """What the options ask for, on the versions that are newest now."""

    def __init__(self, options: Options) -> None:
        self.session = options.take_session()
        self.row_column: str | None = None
        columns, splits = options.take("columns"), options.take("splits")
        if fn := options.take("fn"):
            doing, size = "a join", self._join(fn, options)
        else:
            about = self.session.action("describe", name=options.take_name(), version=options.take("version"))
            doing, size = (
                f"reading {about['name']!r}, of the kind {about['kind']}",
                self._dataset(about, options, columns),
            )
        # Spark keeps one set of partitions for all the queries of a Python source, so a filter cannot narrow them.
        options.take("push_filters")
        options.refuse_rest(doing)
        self.request["splits"] = default_splits(size) if splits is None else splits

        fields = list(self.session.plan({**self.request, "splits": 1}).schema)
        if self.row_column in (field.name for field in fields):
            raise InvalidArgumentError(f"row_column is {self.row_column!r}, which the table has already")
        by_name = {field.name: field for field in fields}
        for name in columns or ():
            if name not in by_name:
                raise InvalidArgumentError(f"there is no column {name!r} in {doing}; it has {list(by_name)}")
        self.schema = spark_schema(pa.schema([by_name[name] for name in columns] if columns else fields))
        if self.row_column is not None:
            self.schema = StructType([StructField(self.row_column, LongType()), *self.schema])

    def _dataset(self, about: Json, options: Options, columns: list[str] | None) -> int:
        ref = ref_of(about)
        start = options.take("start")
        if about["kind"] == "array":
            self.request = {"op": "array.read", **ref, "start": start, "shape": options.take("shape")}
            self.request["compression"] = self.session.compression
            return _array_bytes(about)
        if start is not None and len(start) != 1:
            raise InvalidArgumentError(f"the option start is {start}, and must be one integer")
        span = {"start": start and start[0], "stop": options.take("stop")}
        if about["kind"] == "table":
            self.request = {"op": "table.scan", **ref, **span, "columns": columns}
            self.row_column = options.take("row_column")
        else:
            sketches = options.take("sketches") or "sketch" in (columns or ())
            self.request = {"op": "hll.scan", "name": about["name"], "id": about["id"], **span, "sketches": sketches}
        return int(about["bytes"])

    def _join(self, fn: str, options: Options) -> int:
        self.request = {
            "op": "array.join",
            "fn": fn,
            **{key: options.take(key) for key in ("shape", "dtype", "chunks")},
        }
        size = 0
        for side in ("left", "right"):
            if (name := options.take(side)) is None:
                raise InvalidArgumentError(f"a join needs the option {side}, the name of an array")
            about = self.session.action("describe", name=name)
            window = {key: options.take(f"{side}_{key}") for key in ("start", "scale", "offset")}
            self.request[side] = present({**ref_of(about), **window})
            size = max(size, _array_bytes(about)) if about["kind"] == "array" else size
        return size


def _array_bytes(about: Json) -> int:
    return int(np.prod(about["shape"], dtype=float)) * np.dtype(about["dtype"]).itemsize


class Reader(ds.DataSourceReader):
    def __init__(self, read: Read, schema: StructType) -> None:
        self._read = read
        self._schema = arrow_schema(schema)

    def partitions(self) -> list[ds.InputPartition]:
        return list(map(ds.InputPartition, plan_parts(self._read.session, self._read.request)))

    def read(self, partition: ds.InputPartition | None) -> Iterator[pa.RecordBatch]:
        # Spark makes one partition of None where there are none.
        if partition is None:
            return
        row = partition.value.endpoint.metadata.get("start", 0)
        for batch in partition.value.read(self._read.session):
            if self._read.row_column is not None:
                batch = batch.append_column(self._read.row_column, pa.array(np.arange(row, row + batch.num_rows)))
                row += batch.num_rows
            yield convert(batch, self._schema)
