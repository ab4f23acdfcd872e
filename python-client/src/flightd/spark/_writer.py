"""The Python source's writes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, DataSourceStreamArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from flightd._array import Array
from flightd._casts import by_name, map_type
from flightd._errors import InvalidArgumentError
from flightd._stages import abort
from flightd._table import Table
from flightd.spark._options import Options
from flightd.spark._staging import commit, stage
from flightd.spark._types import arrow_schema, spark_schema

Messages = list[WriterCommitMessage | None]


@dataclass
class Staged(WriterCommitMessage):
    stage: str
    # The id of the streaming query, which only its tasks are told.
    query: str | None = None


class Target:
    """The table or array that the options name."""

    def __init__(self, options: Options, schema: StructType, overwrite: bool) -> None:
        self._session = session = options.take_session()
        name = options.take_name()
        self.token = options.take("commit_token")
        options.refuse_rest("writing")
        kind = session.action("describe", name=name)["kind"] if session.exists(name) else None
        self._schema = arrow_schema(schema.toNullable())
        if kind == "sketches":
            raise InvalidArgumentError(f"{name!r} is a set of sketches; write with flightd.spark.add or merge")
        if kind == "array":
            if overwrite:
                raise InvalidArgumentError(f"{name!r} is an array; write pieces into it with mode('append')")
            self._put, self._commit, self._fields = "array.write", "array.commit", {"name": name}
            self._schema = _piece_columns(self._schema, Array(session, name))
            return
        self._put, self._commit = "table.put", "table.commit"
        self._fields = {"name": name, "mode": "overwrite" if overwrite else "append"}
        if kind and not overwrite:
            self._schema = _table_columns(schema, Table(session, name))

    def stage(self, batches: Iterable[pa.RecordBatch]) -> str:
        return stage(self._session, {"op": self._put, **self._fields}, self._schema, batches)

    def commit(self, messages: Messages, token: str | None) -> None:
        # Even without partitions, an overwrite has columns to give the table.
        stages = [message.stage for message in _staged(messages)] or [self.stage(())]
        commit(self._session, self._commit, stages, token, **self._fields)

    def abort(self, messages: Messages) -> None:
        abort(self._session, [message.stage for message in _staged(messages)])


class Writer(DataSourceArrowWriter):
    def __init__(self, target: Target) -> None:
        self._target = target

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Staged:
        return Staged(self._target.stage(iterator))

    def commit(self, messages: Messages) -> None:
        self._target.commit(messages, self._target.token)

    def abort(self, messages: Messages) -> None:
        self._target.abort(messages)


class StreamWriter(DataSourceStreamArrowWriter):
    """Commits each batch under the token that the jar gives it, so that a replay changes nothing."""

    def __init__(self, target: Target) -> None:
        if target.token is not None:
            raise InvalidArgumentError("the option commit_token does not apply to a stream, which makes its own")
        self._target = target

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Staged:
        task = TaskContext.get()
        assert task is not None
        return Staged(self._target.stage(iterator), task.getLocalProperty("sql.streaming.queryId"))

    def commit(self, messages: Messages, batchId: int) -> None:
        tokens = (f"spark/{message.query}/{batchId}" for message in _staged(messages))
        self._target.commit(messages, next(tokens, None))

    def abort(self, messages: Messages, batchId: int) -> None:
        self._target.abort(messages)


def _staged(messages: Messages) -> list[Staged]:
    return [message for message in messages if isinstance(message, Staged)]


def _table_columns(given: StructType, table: Table) -> pa.Schema:
    """The table's own types, provided that Spark would read them as the ones that it is writing."""
    schema = table.schema
    sides = given.toNullable(), spark_schema(schema)
    ours, theirs = (map_type(pa.struct(arrow_schema(side)), by_name) for side in sides)
    if ours != theirs:
        have, want = (sorted((f.name, f.dataType.simpleString()) for f in side) for side in sides)
        raise InvalidArgumentError(f"cannot append the columns {have} to {table.name!r}, which has {want}")
    return schema


def _piece_columns(given: pa.Schema, array: Array) -> pa.Schema:
    for name in ("start", "shape", "values"):
        if name not in given.names:
            raise InvalidArgumentError(f"pieces for {array.name!r} need the column {name!r}; these have {given.names}")
    values = given.field("values")
    if values.type == pa.list_(pa.decimal128(20, 0)):
        values = values.with_type(pa.list_(pa.uint64()))
    return pa.schema([given.field("start"), given.field("shape"), values])
