"""A join of arrays whose parts are Spark's tasks."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from flightd._array import Array
from flightd._call import Json
from flightd._join import Join
from flightd._pieces import box_of, chunks_of, dtype_of, piece_schema
from flightd._session import Session, present
from flightd._stages import ArrayCommit
from flightd.spark._parts import run_parts
from flightd.spark._staging import stage


def store_join(
    spark: SparkSession,
    join: Join,
    out: str | Array,
    *,
    start: Sequence[int] | None = None,
    overwrite: bool = False,
    splits: int = 16,
    shuffle: bool = False,
) -> Array:
    """Do what `Join.store` does, as a Spark job of at most `splits` tasks that commits as a whole.

    Each task has a node compute one part. That node sends the pieces straight to the owners of
    their chunks; or, with `shuffle`, to Spark, which groups them by chunk and writes them.
    """
    session = join._session.inline_secrets()
    name = out if isinstance(out, str) else out._writable()
    request = {**join._request, "splits": splits}
    dims = {}
    for side in ("left", "right"):
        about = session.action("describe", **{key: request[side].get(key) for key in ("name", "id", "version")})
        request[side] = {**request[side], "id": about["id"], "version": about["version"]}
        dims[side] = about.get("dims")
    schema = session.plan({**request, "splits": 1}).schema
    shape = np.add(box_of(schema)[1], 0 if start is None else start)
    change: Json = {"name": name}
    if overwrite or not session.exists(name):
        spec = {"dtype": dtype_of(schema).name, "shape": shape, "chunks": chunks_of(schema), "dims": dims["left"]}
        change |= {"create": present(spec), "overwrite": overwrite}
    request |= {"out": present({"name": name, "start": start}), "commit": "stage", "overwrite": "create" in change}
    # The server checks `out` as it plans, whichever way the pieces then travel.
    direct = run_parts(spark, session, request, pa.schema({"stage": pa.string()})).dropna()
    staged = _shuffled(spark, session, request, schema, change) if shuffle else direct
    with ArrayCommit(session) as commit:
        commit.add_staged(change, [row.stage for row in staged.collect()])
    return Array(join._session, name)


def _shuffled(spark: SparkSession, session: Session, request: Json, schema: pa.Schema, change: Json) -> DataFrame:
    target = change.get("create") or Array(session, change["name"]).describe()
    offset = request["out"].get("start")
    upload = piece_schema(np.dtype(target["dtype"]))
    put = {"op": "array.write", "name": change["name"], "create": change.get("create")}

    def moved(pieces: pa.RecordBatch) -> pa.RecordBatch:
        if offset is None:
            return pieces
        starts = pieces["start"].flatten().to_numpy() + np.tile(offset, len(pieces))
        index = pieces.schema.get_field_index("start")
        return pieces.set_column(index, "start", pa.FixedSizeListArray.from_arrays(starts, len(offset)))

    def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"stage": [stage(session, put, upload, map(moved, batches))]})

    to_client = {**request, "out": None, "commit": None, "overwrite": None, "chunks": target["chunks"]}
    pieces = run_parts(spark, session, to_client, schema)
    return (
        pieces.repartition(request["splits"], "chunk").sortWithinPartitions("chunk").mapInArrow(write, "stage string")
    )
