"""The jar and flightd.spark on two executor processes, against three nodes. One test, since they are slow to start."""

import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyspark import TaskContext

import flightd
import flightd.spark
from cluster_data import eventually
from same_anf import assert_same_anf
from sparksession import BRIEF_JVM, start_spark

EXECUTORS = {"spark.executor.memory": "512m", "spark.task.maxFailures": "2"}


def test_executors_and_nodes_give_the_results_of_one_node(server, start_cluster, tmp_path):
    cluster = start_cluster()
    uri = ",".join(node.address for node in cluster.nodes)
    db, single = flightd.connect(uri), flightd.connect(server.address)
    with start_spark("local-cluster[2, 1, 512]", tmp_path, BRIEF_JVM, EXECUTORS, jar=True) as spark:
        check_scan_and_write(spark, db, uri)
        check_join(spark, db)
        check_anf(spark, db, single)
        check_failover(spark, db, cluster, tmp_path)


def check_scan_and_write(spark, db, uri):
    docs = pa.table({"id": range(3000), "tokens": [np.full(i % 50, i, np.int32) for i in range(3000)]})
    db.create_table("docs", docs[:1500]).append(docs[1500:])
    copy = db.create_table("copy", {"old": [1]})
    df = spark.read.format("flightd").options(uri=uri, splits=2, shared_memory=False).load("docs")

    def overwrite(failures):
        def task(batches):
            yield from batches
            context = TaskContext.get()
            if context.partitionId() == 1 and context.attemptNumber() < failures:
                raise RuntimeError("the task broke after its last row")

        df.mapInArrow(task, df.schema).write.format("flightd").option("uri", uri).mode("overwrite").save("copy")

    with pytest.raises(Exception, match="the task broke"):
        overwrite(failures=2)
    assert (copy.version, copy[0]) == (1, {"old": 1})
    overwrite(failures=1)
    assert (copy.version, copy.to_arrow().to_pydict()) == (2, docs.to_pydict())


def check_join(spark, db):
    a, b = np.random.default_rng(0).integers(-99, 99, (2, 40, 30), np.int16)
    join = db.join("subtract", db.create_array("a", a, chunks=(7, 30)), db.create_array("b", b, chunks=(40, 4)))
    for out, shuffle in (("direct", False), ("shuffled", True)):
        assert_array_equal(flightd.spark.store_join(spark, join, out, splits=2, shuffle=shuffle)[...], a - b)


def check_anf(spark, db, single):
    rng = np.random.default_rng(0)
    edges = pa.table({"src": rng.integers(-150, 150, 3000), "dst": rng.integers(-150, 150, 3000)})
    settings = {"sketches": "reach", "out": "ranks", "lg_k": 6, "max_rounds": 2}
    want = single.anf(single.create_table("edges", edges), **settings)
    got = flightd.spark.anf(spark.createDataFrame(edges.to_pylist()), db, **settings)
    assert_same_anf((db["reach"], db["ranks"], got), (single["reach"], single["ranks"], want))


def check_failover(spark, db, cluster, tmp_path):
    """A node dies while both partitions stream from it, and neither task is run again."""
    rows = 200_000
    db.create_table("big", {"id": np.arange(rows), "bulk": np.zeros((rows, 512), np.uint8)})
    (endpoint, *_) = db._session.plan({"op": "table.scan", "name": "big"}).endpoints
    (first,) = (node for node in cluster.nodes if node.address in endpoint.locations[0])
    marks = str(tmp_path)

    def task(batches):
        for batch in batches:
            Path(marks, f"reading{TaskContext.get().partitionId()}").touch()
            while not Path(marks, "killed").exists():
                time.sleep(0.01)
            assert TaskContext.get().attemptNumber() == 0
            yield batch.select(["id"])

    def kill():
        eventually(lambda: len(list(tmp_path.glob("reading*"))) == 2)
        first.kill()
        (tmp_path / "killed").touch()

    df = spark.read.format("flightd").options(uri=",".join(node.uri for node in cluster.nodes), splits=1)
    df = df.option("shared_memory", False).load("big")
    threading.Thread(target=kill).start()
    read = df.union(df.where("id % 3 <> 0 or id > 5")).mapInArrow(task, "id long")
    assert tuple(read.selectExpr("count(*)", "sum(id)").first()) == (2 * rows - 2, 2 * sum(range(rows)) - 3)
