"""HyperANF as a Spark job, with all of its state in flightd.

Three kinds of scratch dataset hold the state. After round t:

- `changed(t)` has the counters that round t changed.
- `counters` has every node's counter as of round t or t - 1. Merging `changed(t)` in makes it the
  former, and doing so again is harmless.
- `log` has the estimate of each counter that changed in each round, and the version t + 1.

Round t + 1 reads only what round t left, and its merges can be repeated. It ends with one commit to
the log. So any task can be retried, and a new driver can go on from the log's version. The names
have a hash of the edges and settings, so two jobs share state only if they compute the same registers.
"""

import contextlib
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, IntegralType, StringType

from flightd._call import Json
from flightd._client import Client
from flightd._direction import check_edge_order
from flightd._errors import AlreadyExistsError, InvalidArgumentError
from flightd._session import ref_of
from flightd._sketches import Sketches
from flightd.spark._parts import default_splits, run_parts
from flightd.spark._registers import Registers, decode, encode
from flightd.spark._staging import commit, stage
from flightd.spark._types import quoted, refuse_collations

# Bounds the registers that a task holds at once.
_REGISTER_BYTES = 32 << 20
_MEASURES = dict.fromkeys(("reachable", "distance_sum", "closeness", "harmonic", "lin"), pa.float64())
# The types of node ids, by Spark's names for them.
_ID_TYPES = {"bigint": pa.int64(), "string": pa.string(), "binary": pa.binary()}
_ID_KINDS = {"bigint": IntegralType, "string": StringType, "binary": BinaryType}


def anf(
    edges: DataFrame,
    db: Client,
    *,
    sketches: str,
    out: str,
    source: str = "src",
    target: str = "dst",
    direction: Literal["in", "out", "both"] | None = None,
    lg_k: int = 8,
    seed: int = 0,
    max_rounds: int | None = None,
    overwrite: bool = False,
    on_round: Callable[[int, int], object] | None = None,
) -> Json:
    """Do what `Client.anf` does, on Spark's executors, and reach the same registers.

    If an earlier call with the same edges and settings was cut short, this one goes on after its
    last finished round. `on_round` is told each finished round, and how many nodes changed in it.
    """
    is_default_direction, direction = direction is None, "in" if direction is None else direction
    if direction not in ("in", "out", "both") or (max_rounds is not None and max_rounds < 1) or sketches == out:
        raise InvalidArgumentError(
            "anf needs the direction 'in', 'out' or 'both', max_rounds >= 1 and two different names, "
            f"not {direction!r}, {max_rounds}, {sketches!r} and {out!r}"
        )
    for name in (sketches, out):
        if not overwrite and name in db:
            raise AlreadyExistsError(f"{name!r} exists; pass overwrite=True to replace it")
    arcs, id_type = _arcs(edges, source, target, direction)
    usable = F.count_if((F.length("key") > 0) & (F.length("neighbour") > 0))
    ascending, descending = (F.count_if(F.col(a) < F.col(b)) for a, b in [("neighbour", "key"), ("key", "neighbour")])
    facts = arcs.agg(F.count("*"), usable, _checksum(), ascending, descending).collect()[0]
    if facts[1] != facts[0]:
        raise InvalidArgumentError(
            f"the columns {source!r} and {target!r} of the edges must have no nulls or empty ids"
        )
    if is_default_direction:
        check_edge_order(facts[3], facts[4])
    identity = json.dumps([facts[0], str(facts[2]), lg_k, seed, max_rounds]).encode()
    job_id = hashlib.sha256(identity).hexdigest()[:16]
    job = _Job(Client(db._session.inline_secrets()), sketches, job_id, lg_k, seed, _ID_TYPES[id_type])
    every_node = arcs.select(F.col("neighbour").alias("key"), F.lit(None).cast(id_type).alias("neighbour"))
    nodes = arcs.union(every_node).groupBy("key").agg(F.collect_set("neighbour").alias("neighbours")).persist()
    try:
        round_ = job.resume()
        while round_ < 0 or (len(job.changed(round_)) and round_ != max_rounds):
            round_ += 1
            job.run_round(nodes, round_)
            if on_round:
                on_round(round_, len(job.changed(round_)))
        graph = job.finish(nodes, round_, out, overwrite)
    finally:
        nodes.unpersist()
    return {**graph, "arcs": facts[0], "direction": direction, "seed": seed}


def _arcs(edges: DataFrame, source: str, target: str, direction: str) -> tuple[DataFrame, str]:
    """A row for each `neighbour` whose counter flows into that of `key`, and the type of both."""
    ends = edges.select(F.col(quoted(source)).alias("source"), F.col(quoted(target)).alias("target"))
    refuse_collations(ends)
    fitting = (name for name, kind in _ID_KINDS.items() if all(isinstance(f.dataType, kind) for f in ends.schema))
    if (id_type := next(fitting, None)) is None:
        raise InvalidArgumentError(
            f"the ids of nodes must be integers, strings or binaries, all alike, not {ends.schema.simpleString()}"
        )
    along = ends.select(F.col("target").cast(id_type).alias("key"), F.col("source").cast(id_type).alias("neighbour"))
    against = along.select(F.col("neighbour").alias("key"), F.col("key").alias("neighbour"))
    return {"in": along, "out": against, "both": along.union(against)}[direction], id_type


def _checksum() -> Column:
    return F.sum(F.xxhash64("key", "neighbour").cast("decimal(38, 0)"))


@dataclass(frozen=True)
class _Job:
    db: Client
    name: str
    # A hash of the edges and settings.
    id: str
    lg_k: int
    seed: int
    id_type: pa.DataType

    @property
    def log_schema(self) -> pa.Schema:
        return pa.schema({"key": self.id_type, "round": pa.int64(), "estimate": pa.float64()})

    @property
    def prefix(self) -> str:
        return f"{self.name}.anf.{self.id}."

    @property
    def log(self) -> str:
        return f"{self.prefix}log"

    @property
    def counters(self) -> Sketches:
        return Sketches(self.db._session, f"{self.prefix}counters")

    def changed(self, round_: int) -> Sketches:
        return Sketches(self.db._session, f"{self.prefix}round{round_}")

    def create(self, sketches: Sketches) -> None:
        key_columns = None if self.id_type == pa.int64() else {"key": self.id_type}
        # What another attempt has merged is correct, and that attempt may still depend on it.
        with contextlib.suppress(AlreadyExistsError):
            self.db.create_sketches(sketches.name, key_columns=key_columns, lg_k=self.lg_k)

    def resume(self) -> int:
        """The last finished round of this same job, or -1 for a new one. Drops the state of other jobs."""
        self.drop_scratch(own=False)
        if self.log in self.db:
            if self.counters.name in self.db:
                return self.db.table(self.log).version - 1
            self.drop_scratch(own=True)
        self.create(self.counters)
        return -1

    def drop_scratch(self, *, own: bool) -> None:
        """Drop the state of this job, or that of every other job under its name."""
        pattern = re.compile(rf"{re.escape(self.name)}\.anf\.([0-9a-f]{{16}}\.)?(counters|log|round\d+)")
        # The listing is sorted, so the counters go first: without them, nothing else is taken for state.
        for name in self.db:
            if pattern.fullmatch(name) and name.startswith(self.prefix) == own:
                self.db.drop(name, missing_ok=True)

    def run_round(self, nodes: DataFrame, round_: int) -> None:
        self.create(self.changed(round_))
        put = {"op": "table.put", "name": self.log, "mode": "append"}
        schema = self.log_schema

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            rows = (self._step(part, round_) for batch in batches for part in self._cut(batch))
            yield pa.record_batch({"stage": [stage(self.db._session, put, schema, rows)]})

        stages = [row.stage for row in nodes.mapInArrow(task, "stage string").collect()]
        stages = stages or [stage(self.db._session, put, schema, ())]
        commit(self.db._session, "table.commit", stages, name=self.log, mode="append", if_version=round_)
        self.db.drop(self.changed(round_ - 1).name, missing_ok=True)

    def finish(self, nodes: DataFrame, last: int, out: str, overwrite: bool) -> Json:
        session, spark = self.db._session, nodes.sparkSession
        converged = not len(self.changed(last))
        self.counters.merge(self.changed(last).scan(sketches=True))

        about = self.db.table(self.log).describe()
        scan = {"op": "table.scan", **ref_of(about), "splits": default_splits(about["bytes"])}
        log = run_parts(spark, session, scan, self.log_schema)
        earlier = Window.partitionBy("key").orderBy("round").rowsBetween(Window.unboundedPreceding, -1)
        gain = F.greatest(F.col("estimate") - F.coalesce(F.max("estimate").over(earlier), F.lit(0.0)), F.lit(0.0))
        gains = log.withColumn("gain", gain)
        by_round = {row[0]: row[1] for row in gains.groupBy("round").sum("gain").collect()}
        pairs = list(itertools.accumulate(by_round.get(round_, 0.0) for round_ in range(last + 1)))

        put = {"op": "table.put", "name": out, "mode": "overwrite" if overwrite else "create"}
        schema = pa.schema({"key": self.id_type, **_MEASURES})

        def write(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            yield pa.record_batch({"stage": [stage(session, put, schema, batches)]})

        stages = [row.stage for row in _measures(gains).mapInArrow(write, "stage string").collect()]
        commit(session, "table.commit", stages or [stage(session, put, schema, ())], name=out, mode=put["mode"])
        self.db.rename(self.counters.name, self.name, overwrite=overwrite)
        self.drop_scratch(own=True)
        return {"nodes": round(pairs[0]), "rounds": last, "converged": converged, **_statistics(pairs)}

    def _cut(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        step = max(1, _REGISTER_BYTES >> self.lg_k)
        return (batch.slice(first, step) for first in range(0, batch.num_rows, step))

    def _step(self, nodes: pa.RecordBatch, round_: int) -> pa.RecordBatch:
        """Run one round for some nodes, and return their rows of the log."""
        keys = nodes["key"].cast(self.id_type)
        if round_ == 0:
            self.changed(0).add(keys, self._items(keys))
            return pa.record_batch([keys, np.zeros(len(keys), np.int64), np.ones(len(keys))], self.log_schema)

        previous = self.changed(round_ - 1)
        self.counters.merge(previous.get(keys, sketches=True).drop_null())
        _, before = self._pull(self.counters, keys)
        after = before.copy()
        neighbours = nodes["neighbours"].flatten()
        owners = np.repeat(np.arange(len(keys)), nodes["neighbours"].value_lengths())
        step = max(1, _REGISTER_BYTES >> self.lg_k)
        for first in range(0, len(owners), step):
            numbered = neighbours.slice(first, step).dictionary_encode()
            which = numbered.indices.to_numpy()
            found, registers = self._pull(previous, numbered.dictionary)
            live = found[which]
            rows, heads = np.unique(owners[first : first + step][live], return_index=True)
            if rows.size:
                unions = np.maximum.reduceat(registers[(np.cumsum(found) - 1)[which[live]]], heads)
                after[rows] = np.maximum(after[rows], unions)

        grown = (after != before).any(axis=1)
        changed, keys = self.changed(round_), keys.filter(grown)
        changed.merge(keys, encode(after[grown], self.lg_k))
        return pa.record_batch([keys, np.full(len(keys), round_), changed.estimate(keys)], self.log_schema)

    def _items(self, ids: pa.Array) -> pa.Array:
        """What stands for each node in the counters, as on the server."""
        if self.id_type == pa.int64():
            return pc.bit_wise_xor(ids, np.uint64(self.seed * 0x9E3779B97F4A7C15 % 2**64).astype(np.int64))
        suffix = self.seed.to_bytes(8, "little", signed=True) if self.seed else b""
        return pc.binary_join_element_wise(ids.cast(pa.binary()), suffix, b"")

    def _pull(self, sketches: Sketches, keys: pa.Array) -> tuple[npt.NDArray[np.bool_], Registers]:
        """Which of the keys are in a set, and the registers of those."""
        column = sketches.get(keys, sketches=True)["sketch"].combine_chunks()
        return column.is_valid().to_numpy(zero_copy_only=False), decode(column.drop_null(), self.lg_k)


def _measures(gains: DataFrame) -> DataFrame:
    sums = gains.groupBy("key").agg(
        F.max("estimate").alias("reachable"),
        F.sum(F.col("gain") * F.col("round")).alias("distance_sum"),
        F.sum(F.when(F.col("round") > 0, F.col("gain") / F.col("round")).otherwise(0.0)).alias("harmonic"),
    )
    reachable, distances = F.col("reachable"), F.col("distance_sum")
    closeness = F.when(distances > 0, F.least((reachable - 1) / distances, F.lit(1.0))).otherwise(0.0)
    lin = F.when(distances > 0, reachable * reachable / distances).otherwise(1.0)
    return sums.withColumns({"closeness": closeness, "lin": lin}).orderBy("key")


def _statistics(pairs: list[float]) -> Json:
    steps = list(enumerate(itertools.pairwise(pairs), 1))
    distances, most = sum(t * (b - a) for t, (a, b) in steps), 0.9 * pairs[-1]
    return {
        "neighbourhood": pairs,
        "mean_distance": distances / (pairs[-1] - pairs[0]) if distances else 0.0,
        "effective_diameter": next((t - 1 + (most - a) / (b - a) for t, (a, b) in steps if a < most <= b), 0.0),
    }
