"""Spark through the jar, beside the same rows in local Parquet."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

import flightd
from harness import Bench, Row
from sparksession import start_spark

FILES = 4
PEER = "local Parquet"


def run(b: Bench) -> None:
    with b.server() as server, start_spark("local[*]", b.directory, {}, jar=True) as spark:
        db = flightd.connect(server.uri, progress=False)
        if b.wants("lists"):
            lists(b, spark, db, server.uri)
        if b.wants("wide"):
            wide(b, spark, db, server.uri)


def save_parquet(table: pa.Table, folder: Path) -> str:
    folder.mkdir()
    step = -(-len(table) // FILES)
    for part in range(FILES):
        # Spark's own defaults: Snappy, and row groups of about 128 MiB.
        rows = len(table) * (128 << 20) // table.nbytes
        pq.write_table(table.slice(part * step, step), folder / f"{part}.parquet", row_group_size=rows)
    return str(folder)


def load(spark: SparkSession, uri: str, name: str, *, mapped: bool = False) -> DataFrame:
    return spark.read.format("flightd").options(uri=uri, shared_memory=mapped).load(name)


def lists(b: Bench, spark: SparkSession, db: flightd.Client, tcp: str) -> None:
    rng = np.random.default_rng(0)
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 512, b.scaled(1 << 20)))])
    values = rng.random(offsets[-1], np.float32)
    table = pa.table({"values": pa.ListArray.from_arrays(offsets.astype(np.int32), values)})
    parquet, want = save_parquet(table, b.directory / "lists"), (len(values), values.max())
    db.create_table("lists", table)

    def scan(df: DataFrame) -> None:
        # array_max reads every value.
        assert tuple(df.selectExpr("sum(size(values))", "max(array_max(values))").collect()[0]) == want

    seconds = b.alternate(
        5,
        mapped=lambda: scan(load(spark, tcp, "lists", mapped=True)),
        tcp=lambda: scan(load(spark, tcp, "lists")),
        parquet=lambda: scan(spark.read.parquet(parquet)),
    )
    rates = {name: table.nbytes / taken / 1e9 for name, taken in seconds.items()}
    for way, label, target in (("mapped", "on the same host", 1.5), ("tcp", "over TCP", 1)):
        b.record(Row(f"Spark scans lists {label}", "GB/s", rates[way], PEER, rates["parquet"], target=target))

    rows, copy = load(spark, tcp, "lists", mapped=True), b.directory / "copy"
    seconds = b.alternate(
        3,
        ours=lambda: rows.write.format("flightd").option("uri", tcp).mode("overwrite").save("copy"),
        parquet=lambda: rows.write.mode("overwrite").parquet(str(copy)),
    )
    assert len(db.table("copy")) == len(table)
    shutil.rmtree(copy)
    ours, peer = (table.nbytes / seconds[name] / 1e9 for name in ("ours", "parquet"))
    b.record(Row("Spark writes lists durably", "GB/s", ours, f"{PEER}, not synced", peer, target=1))


def wide(b: Bench, spark: SparkSession, db: flightd.Client, tcp: str) -> None:
    rng = np.random.default_rng(0)
    table = pa.table({f"c{i}": rng.random(b.scaled(1 << 23)) for i in range(16)})
    parquet = save_parquet(table, b.directory / "wide")
    db.create_table("wide", table)
    want = table["c1"].to_numpy()[table["c0"].to_numpy() < 0.01].max()

    def query(df: DataFrame) -> None:
        assert df.where("c0 < 0.01").selectExpr("max(c1)").collect()[0][0] == want

    seconds = b.alternate(
        9, ours=lambda: query(load(spark, tcp, "wide")), parquet=lambda: query(spark.read.parquet(parquet))
    )
    work = "Spark reads one of 16 columns under a 1% filter"
    b.record(Row(work, "s", seconds["ours"], PEER, seconds["parquet"], lower_is_better=True, target=1.5))
