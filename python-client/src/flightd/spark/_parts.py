"""A read as partitions, one for each endpoint."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from flightd._call import Endpoint, Json
from flightd._errors import NotFoundError
from flightd._rows import read_endpoint
from flightd._session import Session, encode
from flightd.spark._types import arrow_schema, convert, spark_schema

_PARTITION_BYTES = 256 << 20
_LEAST_PARTITION_BYTES = 16 << 20


@dataclass
class Part:
    """Endpoint `index` of the `count` that `request` has. Tables and sketches read theirs in their own ways."""

    request: Json
    index: int
    count: int
    schema: pa.Schema
    endpoint: Endpoint

    def read(self, session: Session) -> Iterator[pa.RecordBatch]:
        # A task may start after its ticket has expired. The versions are pinned, so a new plan is the same.
        endpoints = session.plan(self.request).endpoints
        if len(endpoints) != self.count:
            raise NotFoundError(f"a read that had {self.count} parts now has {len(endpoints)}; run the job again")
        yield from session.read(endpoints[self.index])


class _TablePart(Part):
    def read(self, session: Session) -> Iterator[pa.RecordBatch]:
        return read_endpoint(session, self.request, self.schema, self.endpoint)


class _SketchPart(Part):
    def read(self, session: Session) -> Iterator[pa.RecordBatch]:
        """The moment that the ticket has pinned or, once that has expired, the same keys as they are now."""
        batches = session.read(self.endpoint)
        try:
            first = list(itertools.islice(batches, 1))
        except NotFoundError:
            if "now" not in self.endpoint.metadata:
                raise
            ticket = encode({**self.request, **self.endpoint.metadata["now"]})
            first, batches = [], session.read(replace(self.endpoint, ticket=ticket))
        yield from itertools.chain(first, batches)


_PARTS: dict[str, type[Part]] = {"table.scan": _TablePart, "hll.scan": _SketchPart}


def plan_parts(session: Session, request: Json) -> list[Part]:
    """The partitions of a read."""
    plan, part = session.plan(request), _PARTS.get(request["op"], Part)
    return [part(request, i, len(plan.endpoints), plan.schema, endpoint) for i, endpoint in enumerate(plan.endpoints)]


def run_parts(spark: SparkSession, session: Session, request: Json, schema: pa.Schema) -> DataFrame:
    """The replies to a read as a DataFrame, for jobs that have a session and no options."""
    session = session.inline_secrets()
    parts = plan_parts(session, request)
    columns = spark_schema(schema)
    expected = arrow_schema(columns)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for index in batch["id"].to_pylist():
                yield from (convert(reply, expected) for reply in parts[index].read(session))

    return spark.range(len(parts), numPartitions=max(1, len(parts))).mapInArrow(run, columns)


def default_splits(size: int) -> int:
    """Partitions for so many bytes: large ones, but a few even for little data. A source cannot count Spark's cores."""
    return max(1, size // _PARTITION_BYTES, min(4, size // _LEAST_PARTITION_BYTES))
