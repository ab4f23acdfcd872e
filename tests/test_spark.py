"""What holds with the jar and without it, in local mode. Each job costs about a second, so tests do several things."""

import decimal
import time

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyspark import TaskContext
from pyspark.sql import functions as F

import flightd
import flightd.spark
from flightd.spark._register import has_jar
from same_anf import assert_same_anf
from sparksession import BRIEF_JVM, SPARK_3, load, start_spark

DOCS = pa.table({"id": range(3000), "tokens": [np.full(i % 500, i, np.int32) for i in range(3000)]})


@pytest.fixture(scope="module", params=["jar"] if SPARK_3 else ["jar", "python"])
def spark(server, tmp_path_factory, request):
    env = {"FLIGHTD_SERVER": server.address, **BRIEF_JVM}
    # A task may fail twice.
    with start_spark("local[2, 2]", tmp_path_factory.mktemp("spark"), env, jar=request.param == "jar") as session:
        yield session


def test_a_table_is_read_in_parts_of_one_snapshot(spark, server, db, name):
    table = db.create_table(name, DOCS)
    df = load(spark, name, uri=server.uri, splits=3, row_column="row", shared_memory=False, push_filters=True)
    typed = spark.read.format("flightd").schema("id int").load(name)
    assert typed.count() == 3000
    table.overwrite({"other": [1]})
    rows = df.withColumn("part", F.spark_partition_id()).collect()
    assert [{"id": row.id, "tokens": row.tokens} for row in rows] == DOCS.to_pylist()
    assert all(row.row == row.id for row in rows) and {row.part for row in rows} == {0, 1, 2}
    assert typed.agg(F.max("id")).first()[0] == 2999
    # Each scan has its own filter.
    assert df.where("row < 5").union(df.where("row >= 2990")).union(df.where("id = 7")).union(df).count() == 3016


def test_types_that_spark_lacks_go_both_ways(spark, db, name):
    data = pa.table(
        {
            "large": pa.array([[1, None], None], pa.large_list(pa.uint8())),
            "fixed": pa.array([None, [0.5, 2]], pa.list_(pa.float32(), 2)),
            "u32": pa.array([2**32 - 1, 0], pa.uint32()),
            "u64": pa.array([[2**64 - 1], []], pa.list_(pa.uint64())),
            "label": pa.array(["a", None]).dictionary_encode(),
            "deep": pa.array([{"m": [("k", 65535)]}, None], pa.struct({"m": pa.map_(pa.large_string(), pa.uint16())})),
            "at": [{"x": 1, "y": 2}, {"x": 3, "y": None}],
            "when": pa.array([1, None], pa.timestamp("s", "Asia/Tokyo")),
        }
    )
    table = db.create_table(name, data)
    df = load(spark, name)
    assert [kind for _, kind in df.dtypes] == [
        *("array<smallint>", "array<float>", "bigint", "array<decimal(20,0)>", "string"),
        *("struct<m:map<string,int>>", "struct<x:bigint,y:bigint>", "timestamp"),
    ]
    first = df.first()
    assert (first.u32, first.u64, first.deep.m) == (2**32 - 1, [decimal.Decimal(2**64 - 1)], {"k": 65535})
    df.withColumn("at", F.struct("at.y", "at.x")).write.format("flightd").mode("append").save(name)
    assert (table.schema, table.to_arrow().to_pylist()) == (data.schema, data.to_pylist() * 2)
    with pytest.raises(Exception, match="no option 'colums'"):
        load(spark, name, colums="u32")


def test_a_write_is_all_or_nothing(spark, db, name):
    def failing(attempts):
        def task(batches):
            yield from batches
            context = TaskContext.get()
            if context.partitionId() == 1 and context.attemptNumber() < attempts:
                raise RuntimeError("the task broke after its last row")

        return spark.range(30_000, numPartitions=2).mapInArrow(task, "id long").write.format("flightd")

    table = db.create_table(name, DOCS)
    with pytest.raises(Exception, match="the task broke"):
        failing(2).mode("overwrite").save(name)
    assert (table.version, table.to_arrow()) == (1, DOCS)
    failing(1).mode("overwrite").save(name)
    assert (table.version, table["id"].to_pylist()) == (2, list(range(30_000)))
    spark.createDataFrame([], "x string").where("false").write.format("flightd").mode("overwrite").save(name)
    assert (len(table), table.schema.names) == (0, ["x"])


def test_sql(spark, db, name):
    db.create_table(name, DOCS)
    spark.sql(f"create temporary view {name}v using flightd options (name '{name}', columns 'tokens', stop '100')")
    assert spark.sql(f"select sum(size(tokens)) from {name}v").first()[0] == sum(range(100))
    spark.sql(f"create table {name} using flightd options (name '{name}')")
    assert spark.table(name).count() == 3000
    spark.sql(f"create temporary view {name}w using flightd options (name '{name}')")
    spark.sql(f"insert into {name}w values (-1, array(1))")
    spark.sql(f"refresh table {name}")
    assert spark.table(name).count() == 3001
    assert spark.sql(f"select tokens from {name} where id < 0").first()[0] == [1]
    if has_jar(spark):
        assert spark.table(f"{name}w").count() == 3001
        spark.sql(f"insert into {name} values (-2, null)")
        assert spark.table(name).count() == 3002
    else:
        with pytest.raises(Exception, match="only into a temporary view"):
            spark.sql(f"insert into {name} values (-2, null)")


def test_a_batch_that_is_replayed_is_committed_once(spark, db, name, tmp_path):
    spark.range(5).coalesce(1).write.json(str(tmp_path / "in"))
    stream = spark.readStream.schema("id long").json(str(tmp_path / "in")).writeStream.format("flightd")
    stream = stream.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
    for _ in range(2):
        query = stream.start(name)
        query.awaitTermination()
        assert query.lastProgress["batchId"] == 0
        # As if the driver had died just after the sink's commit.
        for record in (tmp_path / "state" / "commits").iterdir():
            record.unlink()
    for _ in range(2):
        spark.range(5, 7).write.format("flightd").option("commit_token", "job/1").mode("append").save(name)
    assert db.table(name)["id"].to_pylist() == list(range(7))


def test_a_view_of_sketches_outlasts_its_tickets(spark, start_server):
    server = start_server("--retention", "1s")
    sketches = flightd.connect(server.address).create_sketches("s", key_columns={"url": str})
    sketches.add([str(i) for i in range(1000)], range(1000))
    view = load(spark, "s", uri=server.uri, splits=3)
    assert view.count() == 1000
    sketches.add("new", 1)
    time.sleep(1.5)
    assert view.count() == 1001


def test_register_passes_on_the_callers_environment(spark, server, start_server, monkeypatch):
    """As under Spark Connect, the JVM and its workers have another."""
    guarded = start_server(env={"FLIGHTD_CREDENTIALS": "write:a-token-of-the-client"})
    with monkeypatch.context() as patch:
        patch.setenv("FLIGHTD_SERVER", guarded.address)
        patch.setenv("FLIGHTD_TOKEN", "a-token-of-the-client")
        flightd.connect().create_table("t", {"x": [7]})
        flightd.spark.register(spark)
    try:
        assert load(spark, "t").first().x == 7
    finally:
        monkeypatch.setenv("FLIGHTD_SERVER", server.address)
        flightd.spark.register(spark)


if not SPARK_3:

    def test_collations_are_refused_by_sketches(spark, db, name):
        users = spark.sql("select 1L as key, collate(col, 'UTF8_LCASE') as item from explode(array('Ann', 'ANN'))")
        with pytest.raises(flightd.InvalidArgumentError, match="lower"):
            flightd.spark.add(users, db.create_sketches(name))
        flightd.spark.add(users.selectExpr("key", "collate(lower(item), 'UTF8_BINARY') as item"), db[name])
        assert round(db[name][1]) == 1


def test_sketches_go_both_ways(spark, db, name):
    events = spark.range(20_000, numPartitions=2).selectExpr("id % 4 as user", "id div 8 * (id % 4) as page")
    added, merged = db.create_sketches(name), db.create_sketches(name + "2")
    flightd.spark.add(events, added, "user", "page")
    flightd.spark.merge(events.groupBy("user").agg(F.hll_sketch_agg("page").alias("sketch")), merged, "user")
    flightd.spark.add(events.withColumn("page", F.col("page").cast("string")), added, "user", "page")
    assert added.get(range(4), sketches=True) == merged.get(range(4), sketches=True)
    assert added.estimate(range(4)) == pytest.approx([1, 2500, 2500, 2500], rel=0.05)

    keys = spark.createDataFrame([[3], [None], [9], [0]], "user long")
    found = flightd.spark.with_estimates(keys, added, "user", sketch="sketch")
    rows = found.select("estimate", F.hll_sketch_estimate("sketch")).collect()
    assert [row[0] for row in rows] == [added[3], None, None, added[0]]
    assert [row[1] for row in rows] == [pytest.approx(2500, rel=0.05), None, None, 1]
    scanned = load(spark, name, columns="key,sketch", push_filters=True).where("key in (0, 2)")
    assert scanned.agg(F.hll_sketch_estimate(F.hll_union_agg("sketch"))).first()[0] == pytest.approx(2500, rel=0.05)


def test_arrays_and_joins(spark, db, name):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 255, (40, 30), np.uint8), rng.integers(0, 255, (41, 30), np.uint8)
    left, right = db.create_array(name + "a", a, chunks=(7, 30)), db.create_array(name + "b", b, chunks=(50, 4))
    want = np.maximum(a, b[1:])

    copy = db.create_array(name, shape=a.shape, dtype="int16", chunks=(9, 9))
    pieces = load(spark, fn="maximum", left=left.name, right=right.name, right_start="1,0", splits=2)
    pieces.write.format("flightd").mode("append").save(name)
    assert_array_equal(copy[...], want)
    box = load(spark, name, start="5,6", shape="10,20").select(F.explode("values")).groupBy().sum().first()[0]
    assert box == want[5:15, 6:26].sum()

    left.update(dims=["y", "x"])
    join = db.join("maximum", left, flightd.Operand(right, start=(1, 0)))
    direct = flightd.spark.store_join(spark, join, name + "d", splits=3)
    assert_array_equal(direct[...], want, strict=True)
    assert direct.dims == ("y", "x")
    out = db.create_array(name + "s", shape=(42, 33), dtype="uint8", chunks=(11, 8))
    flightd.spark.store_join(spark, join, out, start=(2, 3), splits=2, shuffle=True)
    assert_array_equal(out[...], np.pad(want, [(2, 0), (3, 0)]), strict=True)
    assert out.version == 2
    flightd.spark.store_join(spark, join, out, overwrite=True, splits=1, shuffle=True)
    assert_array_equal(out[...], want, strict=True)
    assert out.snapshot(2).shape == (42, 33)


def test_sketches_with_key_columns(spark, db, name):
    events = spark.range(60).selectExpr(
        "concat('/', id % 2) as page", "date_add('2025-03-01', int(id % 3)) as day", "id div 4 as user"
    )
    pages = db.create_sketches(name, key_columns={"url": str, "day": "date32"})
    flightd.spark.add(events, pages, ["page", "day"], "user")
    counts = flightd.spark.rollup(spark, pages, "url", "day <> :gap", gap="2025-03-02").collect()
    want = events.where("day <> '2025-03-02'").groupBy("page").agg(F.count_distinct("user")).collect()
    assert {url: round(estimate) for url, estimate in counts} == dict(map(tuple, want))
    keys = spark.sql("from values ('/0', date'2025-03-01'), ('/0', null), ('/', date'2025-03-01') t(url, day) select *")
    found = flightd.spark.with_estimates(keys.coalesce(1), pages).collect()
    assert [row.estimate and round(row.estimate) for row in found] == [10, None, None]
    assert load(spark, name).where("url = '/1'").count() == 3


def test_anf_of_named_nodes_equals_the_servers(spark, db, name):
    edges = pa.table({"src": ["zoë", "ann", "bob", "cy"], "dst": ["ann", "bob", "zoë", "ann"]})
    settings = {"lg_k": 6, "seed": -3, "max_rounds": 1}
    want = db.anf(db.create_table(name, edges), sketches=name + "s", out=name + "o", **settings)
    got = flightd.spark.anf(
        spark.createDataFrame(edges.to_pylist()), db, sketches=name + "S", out=name + "O", **settings
    )
    assert_same_anf((db[name + "S"], db[name + "O"], got), (db[name + "s"], db[name + "o"], want))


def test_anf_of_ascending_edges_needs_a_direction(spark, db, name):
    edges = spark.range(20, numPartitions=1).selectExpr("id as src", "id + 1 as dst")
    with pytest.raises(flightd.InvalidArgumentError, match="all 20 edges go from a smaller id"):
        flightd.spark.anf(edges, db, sketches=name + "s", out=name + "o")


def test_anf_is_restartable_and_equals_the_servers(spark, db, name):
    rng = np.random.default_rng(0)
    ids = np.array([-(2**63), 2**63 - 1, *rng.integers(-(10**12), 10**12, 298)])
    edges = db.create_table(name, {"src": rng.choice(ids, 3000), "dst": rng.choice(ids[:-9], 3000)})
    settings = {"lg_k": 6, "seed": -5, "max_rounds": 3}
    want = db.anf(edges, sketches=name + "s", out=name + "o", **settings)
    df, before, rounds = load(spark, name), set(db), []

    def crash_once(round_, changed):
        rounds.append(round_)
        if round_ == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        flightd.spark.anf(df, db, sketches=name + "S", out=name + "O", on_round=crash_once, **settings)
    got = flightd.spark.anf(df, db, sketches=name + "S", out=name + "O", on_round=crash_once, **settings)
    assert rounds == [0, 1, 2, 3]
    assert set(db) - before == {name + "S", name + "O"}
    assert_same_anf((db[name + "S"], db[name + "O"], got), (db[name + "s"], db[name + "o"], want))
