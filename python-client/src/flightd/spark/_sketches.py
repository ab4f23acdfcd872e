"""Updating, looking up and rolling up sketches from Spark."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DoubleType, StructField, StructType
from pyspark.sql.utils import is_remote

from flightd._call import Json
from flightd._errors import InvalidArgumentError
from flightd._keys import encode_type
from flightd._session import present
from flightd._sketches import Sketches
from flightd.spark._options import options_of
from flightd.spark._parts import run_parts
from flightd.spark._register import has_jar
from flightd.spark._types import quoted, refuse_collations

Key = str | Sequence[str] | None


def add(df: DataFrame, sketches: Sketches, key: Key = None, item: str = "item") -> None:
    """Add each row's item, or list of items, to the sketch of its key. A failed job can be run again.

    `key` names a column for each of the set's key columns, in their order, and by default the same
    ones. If it lists just the key columns' own names, each goes to its namesake, whatever the order.
    """
    _send(df, sketches, {"op": "hll.add"}, key, item, "item")


def merge(df: DataFrame, sketches: Sketches, key: Key = None, sketch: str = "sketch", *, item_type: Any = None) -> None:
    """Union each row's sketch, as from `hll_sketch_agg`, into that of its key. A failed job can be run again.

    `item_type` is the type of the aggregated items, as in `Sketches.merge`.
    """
    _send(df, sketches, {"op": "hll.merge", "item_type": encode_type(item_type)}, key, sketch, "sketch")


def with_estimates(
    df: DataFrame, sketches: Sketches, key: Key = None, *, estimate: str = "estimate", sketch: str | None = None
) -> DataFrame:
    """Look up each row's key, without a shuffle. A key that is absent or has a null gives null.

    Args:
        estimate: The name of the new column of distinct counts.
        sketch: If given, the name of a new column for `hll_sketch_estimate` and `hll_union`.
    """
    sources = _sources(sketches, key)
    added = [StructField(estimate, DoubleType()), *([StructField(sketch, BinaryType())] if sketch else [])]
    if not set(sources.values()) <= set(df.columns) or any(field.name in df.columns for field in added):
        raise InvalidArgumentError(
            f"the columns {df.columns} must include {list(sources.values())}, "
            f"and none of {[field.name for field in added]}"
        )
    refuse_collations(df.select(*map(quoted, sources.values())))
    if not df.isStreaming and not is_remote() and has_jar(df.sparkSession):
        jvm: Any = df.sparkSession._jvm
        lookup = jvm.flightd.spark.Lookup(sketches.name)
        names = {"key": json.dumps(list(sources.values())), "estimate": estimate, "sketch": sketch}
        for option, value in present({**options_of(sketches._session), **names}).items():
            lookup.option(option, str(value))
        return DataFrame(lookup.withEstimates(df._jdf), df.sparkSession)

    sketches = _inline_secrets(sketches)

    def look_up(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            keys = pa.record_batch({name: batch[source] for name, source in sources.items()})
            valid = reduce(pc.and_, (column.is_valid() for column in keys.columns))
            found = sketches.get(keys.filter(valid), sketches=sketch is not None)
            if valid.false_count:
                found = found.take(pc.if_else(valid, valid.to_numpy(False).cumsum() - 1, None))
            for field, column in zip(added, ("estimate", "sketch"), strict=False):
                batch = batch.append_column(field.name, found[column].combine_chunks())
            yield batch

    return df.mapInArrow(look_up, StructType([*df.schema, *added]))


def rollup(
    spark: SparkSession,
    source: Sketches,
    /,
    by: str | Sequence[str],
    where: str | None = None,
    *,
    top: int | None = None,
    sketches: bool = False,
    **params: Any,
) -> DataFrame:
    """`Sketches.rollup` as a DataFrame. The server does the work, and one task streams its result."""
    request = source._rollup_request(by, where, top, sketches, params)
    return run_parts(spark, source._session, request, source._session.plan(request).schema)


def _inline_secrets(sketches: Sketches) -> Sketches:
    return Sketches(sketches._session.inline_secrets(), sketches.name)


def _sources(sketches: Sketches, key: Key) -> dict[str, str]:
    """The DataFrame's column for each key column."""
    names = sketches._key_schema().names
    given = names if key is None else [key] if isinstance(key, str) else list(key)
    if len(given) != len(names):
        raise InvalidArgumentError(f"key has {given}, and needs a column for each of {names}")
    return dict(zip(names, names if set(given) == set(names) else given, strict=True))


def _send(df: DataFrame, sketches: Sketches, request: Json, key: Key, column: str, alias: str) -> None:
    sketches = _inline_secrets(sketches)

    def send(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rest = iter(batches)
        for first in rest:
            sketches._update(request, itertools.chain([first], rest), alias, None, {})
        yield from ()

    sources = {**_sources(sketches, key), alias: column}
    sent = df.select(*(F.col(quoted(source)).alias(name) for name, source in sources.items()))
    refuse_collations(sent)
    sent.mapInArrow(send, "none int").collect()
