"""What only the jar does. `make test-spark` runs this under Spark 3.5 and under Spark 4."""

import datetime as dt
import os
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import functions as F

import flightd
import flightd.spark
from cluster_data import eventually
from devserver import ROOT, certificate
from manual import read_blocks
from releases import LAST_RELEASE, check_out_release, use_release
from sparksession import BRIEF_JVM, JAR, SPARK_3, load, start_spark


@pytest.fixture(scope="module")
def spark(server, tmp_path_factory):
    env = {"FLIGHTD_SERVER": server.address, **BRIEF_JVM}
    config = {"spark.sql.catalog.fd": "flightd.spark.Catalog", "spark.sql.session.timeZone": "America/New_York"}
    with start_spark("local[2]", tmp_path_factory.mktemp("spark"), env, config, jar=True) as session:
        yield session


def plan(df):
    return df._jdf.queryExecution().executedPlan().toString()


def rows(df):
    return [tuple(row) for row in df.collect()]


def test_columns_filters_limits_and_counts_are_pushed_down(spark, start_server):
    server = start_server("--metrics", "127.0.0.1:0")
    flightd.connect(server.uri).create_table("t", {"id": range(5000), "bulk": np.zeros((5000, 4096), np.uint8)})
    df = load(spark, "t", uri=server.uri, shared_memory=False)
    assert rows(df.where("id >= 4998").select("id", F.size("bulk"))) == [(4998, 4096), (4999, 4096)]
    assert len(df.limit(3).collect()) == 3
    assert df.agg(F.max("id")).first()[0] == 4999
    assert (df.count(), df.where("id < 7").count(), df.where("hash(id) <> 0").limit(9).count()) == (5000, 7, 9)
    assert "table.count" in plan(df.groupBy().count())
    assert server.sent_bytes() < 200_000
    big = spark.range(10**9)
    assert "BroadcastHashJoin" in plan(big.join(df.select("id"), "id"))
    assert "Broadcast" not in plan(big.join(df, "id"))


DAYS = ["0001-01-01", "1582-10-10", "1969-12-31", "2024-03-10", "9999-12-31"]
TIMES = [f"{day} {time}" for day in DAYS[1:4] for time in ("01:59:59.999999", "03:00:00")]
FLOATS = [f"double('{text}')" for text in ("0.0", "-0.0", "0.1", "-2.5", "NaN", "Infinity", "-Infinity", "1e300")]
WORDS = ["''", "'a'", "'A'", "'ab'", "'a%'", "'a_'", "'a!'", "'it\\'s'", "'é'", "'\uff5e'", "'😀'", "'a\\nb'", "'a '"]
# Each column's type in Spark and in Arrow, and the values that it and the conditions use.
COLUMNS = {
    "i8": ("tinyint", pa.int8(), ["-128", "-3", "0", "1", "127"]),
    "u16": ("int", pa.uint16(), ["0", "1", "7", "65535"]),
    "i64": ("bigint", pa.int64(), [str(-(2**63)), "-3", "0", str(2**53 + 1), str(2**63 - 1)]),
    "u64": ("decimal(20,0)", pa.uint64(), ["0", "1", str(2**63), str(2**64 - 1)]),
    "d32": ("decimal(6,2)", pa.decimal32(6, 2), ["0", "0.10", "-2.50", "9999.99"]),
    "d128": ("decimal(38,9)", pa.decimal128(38, 9), ["0", "1e-9", "-12345678901234567890123.456"]),
    "f16": ("float", pa.float16(), FLOATS),
    "f32": ("float", pa.float32(), FLOATS),
    "f64": ("double", pa.float64(), FLOATS),
    "flag": ("boolean", pa.bool_(), ["true", "false"]),
    "s": ("string", pa.string(), WORDS),
    "viewed": ("string", pa.string_view(), [*WORDS, "repeat('long', 9)"]),
    "coded": ("string", pa.dictionary(pa.int8(), pa.string()), WORDS),
    'a "b".c': ("string", pa.large_string(), WORDS),
    "bin": ("binary", pa.binary(), ["X''", "X'00'", "X'7F'", "X'80FF'"]),
    "day": ("date", pa.date32(), [f"date'{day}'" for day in DAYS]),
    "day64": ("date", pa.date64(), [f"date'{day}'" for day in DAYS]),
    "at": ("timestamp", pa.timestamp("us", "Asia/Tokyo"), [f"timestamp'{time}'" for time in TIMES]),
    "ns": ("timestamp", pa.timestamp("ns", "UTC"), [f"timestamp'{time}'" for time in TIMES[2:]]),
    "local": ("timestamp_ntz", pa.timestamp("us"), [f"timestamp_ntz'{time}'" for time in TIMES]),
}


def random_condition(rng, depth=2):
    if depth and rng.random() < 0.5:
        left, right = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return rng.choice([f"({left} and {right})", f"({left} or {right})", f"not ({left})"])
    name = rng.choice(list(COLUMNS))
    kind, _, values = COLUMNS[name]
    column = "meta.n" if name == "i8" and rng.random() < 0.5 else f"`{name}`"
    alike = rng.choice([other for other, (same, _, _) in COLUMNS.items() if same == kind])
    a, b = (rng.choice([value, f"cast({value} as {kind})"]) for value in rng.choices(values, k=2))
    operator = rng.choice(["=", "<>", "<", "<=", ">", ">=", "<=>"])
    forms = [f"{column} {operator} {a}", f"{a} {operator} {column}", f"{column} {operator} `{alike}`"] * 2
    forms += [f"{column} is null", f"{column} in ({a}, {b})", f"{column} in ({a}, null)"]
    if kind == "string":
        forms += [f"{function}({column}, {a})" for function in ("startswith", "endswith", "contains")]
    if kind.endswith("int"):
        forms += [f"{column} % -3 {operator} -1", f"{column} {operator} 0.5", f"{column} {operator} 4000000000"]
    return rng.choice(forms)


def test_values_and_pushed_filters_are_sparks_own(spark, db, name):
    rng = random.Random(1)
    picks = [
        f"cast(array({', '.join(f'cast({value} as {kind})' for value in values)}, null)"
        f"[int(pmod(hash(id, {i}), {len(values) + 1}))] as {kind}) as `{column}`"
        for i, (column, (kind, _, values)) in enumerate(COLUMNS.items())
    ]
    made = spark.range(300, numPartitions=1).selectExpr("id", *picks)
    made = made.withColumn("meta", F.expr("if(flag, struct(i8 as n), null)"))
    made = made.withColumn("f16", F.expr("if(f16 = float(0.1), float(0.5), f16)")).localCheckpoint()
    types = {column: stored for column, (_, stored, _) in COLUMNS.items()}
    schema = pa.schema({"id": pa.int64(), **types, "meta": pa.struct({"n": pa.int8()})})
    db.create_table(name, pa.RecordBatchReader.from_batches(schema, []))
    made.write.format("flightd").mode("append").save(name)
    stored = load(spark, name)
    assert rows(stored.selectExpr("to_json(struct(*))")) == rows(made.selectExpr("to_json(struct(*))"))

    conditions = [random_condition(rng) for _ in range(200)]
    # One interpreted job gives Spark's own answers, and one of many scans gives the server's.
    spark.conf.set("spark.sql.codegen.wholeStage", "false")
    (want,) = rows(made.selectExpr(*(f"sort_array(collect_list(if({c}, id, null)))" for c in conditions)))
    stored.createOrReplaceTempView("stored")
    scans = spark.sql(" union all ".join(f"select {i}, id from stored where {c}" for i, c in enumerate(conditions)))
    found = rows(scans)
    spark.conf.unset("spark.sql.codegen.wholeStage")
    for i, condition in enumerate(conditions):
        assert [row for which, row in found if which == i] == want[i], condition
    assert plan(scans).count("- Filter ") < len(conditions) / 2


@pytest.mark.parametrize("own", ["spark_0", "spark_1"])
def test_a_pushed_filter_leaves_the_readers_parameters_alone(spark, db, name, own):
    db.create_table(name, {"id": range(10)})
    df = load(spark, name, where=f"id > :{own}", params=f'{{"{own}": 5}}').where("id < 8")
    assert rows(df) == [(6,), (7,)]
    assert "- Filter " not in plan(df)


def test_nested_and_odd_types_go_both_ways(spark, db, name):
    structs = pa.array([{"a": 1, "b": "x"}, {"a": None, "b": "y"}])
    data = pa.table(
        {
            "none": pa.nulls(3),
            "texts": pa.array([["a" * 20, None, ""], None, []], pa.large_list(pa.string_view())),
            "tags": pa.array([["a", "b"], None, ["b", None]], pa.list_(pa.dictionary(pa.uint8(), pa.string()))),
            "grid": pa.array([[[1, 2], None], [], None], pa.list_(pa.list_(pa.uint32(), 2))),
            "digest": pa.array([b"ab", None, b"\0\xff"], pa.binary(2)),
            "money": pa.array([Decimal("-0.01"), None, Decimal("1e15")], pa.decimal64(18, 2)),
            "wide": pa.array([Decimal(-1), Decimal(10**37), None], pa.decimal256(38, 0)),
            "took": pa.array([dt.timedelta(seconds=-1), None, dt.timedelta(days=9)], pa.duration("ms")),
            "map": pa.array([[("k", [1.5])], [], None], pa.map_(pa.string(), pa.list_(pa.float16()))),
            "uuid": pa.array([None, bytes(16), b"x" * 16], pa.uuid()),
        }
    )
    table = db.create_table(name, data)
    df = load(spark, name, compression="zstd")
    assert rows(df.select("texts", "grid", "money", "took"))[0] == (
        *(["a" * 20, None, ""], [[1, 2], None]),
        *(Decimal("-0.01"), dt.timedelta(seconds=-1)),
    )
    df.write.format("flightd").mode("append").save(name)
    assert (table.schema, table.to_arrow().to_pylist()) == (data.schema, data.to_pylist() * 2)

    db.create_table(name + "d", {"s": pa.DictionaryArray.from_arrays(pa.array([1, None, 0]), structs)})
    assert rows(load(spark, name + "d").select("s.a", "s.b")) == [(None, "y"), (None, None), (1, "x")]
    kinds = db.create_table(name + "k", {"kind": pa.array(["a"], pa.dictionary(pa.int8(), pa.string()))})
    spark.range(300).selectExpr("string(id) as kind").write.format("flightd").mode("append").save(kinds.name)
    assert kinds["kind"].to_pylist() == ["a", *map(str, range(300))]
    if not SPARK_3:
        spark.sql(f"""create table fd.{name}v as select parse_json('{{"a": [1]}}') as v""")
        assert rows(spark.sql(f"select v:a[0]::int from fd.{name}v")) == [(1,)]


def test_mapped_ranges_equal_streamed_ones(spark, start_server):
    server = start_server("--metrics", "127.0.0.1:0")
    odd = [None if i % 7 == 0 else i for i in range(30_000)]
    columns = {
        "id": pa.array(odd, pa.uint32()),
        "flag": [None if i is None else i % 3 == 0 for i in odd],
        "text": pa.array([i and "x" * (i % 30) for i in odd], pa.string_view()),
        "digest": pa.array([i and i.to_bytes(2) for i in odd], pa.binary(2)),
        "pair": pa.array([i and [i, None] for i in odd], pa.list_(pa.int16(), 2)),
        "deep": [i and {"name": str(i), "items": [0.5] * (i % 4)} for i in odd],
    }
    table = flightd.connect(server.uri).create_table("t", columns)
    table.append(columns)
    options = {"uri": server.uri, "start": 11, "stop": 59_990, "splits": 3}
    mapped = rows(load(spark, "t", **options))
    assert server.sent_bytes() == 0 and len(mapped) == 59_979
    assert mapped == rows(load(spark, "t", **options, shared_memory=False))


def test_values_that_do_not_fit_are_refused(spark, db, name):
    data = {"small": pa.array([1], pa.uint8()), "at": pa.array([1], pa.timestamp("ns")), "big": [2**40]}
    table = db.create_table(name, data)
    with pytest.raises(Exception, match="too fine"):
        load(spark, name).collect()
    with pytest.raises(Exception, match="does not fit int"):
        spark.read.format("flightd").schema("big int").load(name).collect()
    with pytest.raises(Exception, match="cannot hold 256"):
        spark.sql(f"insert into fd.{name} values (256, null, 0)")
    assert table.version == 1


def test_the_catalog(spark, db, name):
    t = f"fd.`team/{name}`"
    spark.sql(f"create table {t} as select id, string(id) as text from range(10)")
    table = db.table(f"team/{name}")
    table.tag("first")
    spark.sql(f"insert into {t} values (10, 'x\\'; --')")
    spark.sql(f"delete from {t} where id between 2 and 8 or text = 'x\\'; --'")
    assert table["id"].to_pylist() == [0, 1, 9]
    counts = [spark.sql(f"select * from {t} version as of {version}").count() for version in ("'first'", 2, 3)]
    assert counts == [10, 11, 3]
    assert table.name in [row.tableName for row in spark.sql("show tables in fd").collect()]

    with pytest.raises(Exception, match=r"(?i)cannot delete"):
        spark.sql(f"delete from {t} where upper(text) = 'A'")
    with pytest.raises(Exception, match="broke"):
        spark.sql(f"create table fd.{name} as select if(id < 9, id, raise_error('broke')) as id from range(10)")
    assert name not in db
    spark.sql(f"alter table {t} rename column text to word")
    spark.sql(f"insert overwrite {t} values (5, 'five')")
    assert table[:].to_pylist() == [{"id": 5, "word": "five"}]
    spark.sql(f"create or replace table {t} as select 1.5d as x")
    spark.sql(f"truncate table {t}")
    assert (len(table), table.schema.names) == (0, ["x"])
    table.untag("first")
    spark.sql(f"create table fd.{name} (a int)")
    spark.sql(f"drop table {t}")
    assert table.name not in db and db.table(name).schema.types == [pa.int32()]


@pytest.mark.parametrize("option", ["version '1'", "tag 'first'", "start '1'"])
def test_a_view_of_other_rows_than_the_newest_cannot_delete(spark, db, name, option):
    table = db.create_table(name, {"id": [1, 2]})
    table.tag("first")
    table.append({"id": [3]})
    spark.sql(f"create temporary view {name} using flightd options (name '{name}', {option})")
    with pytest.raises(Exception, match=r"(?i)cannot delete"):
        spark.sql(f"delete from {name} where id > 1")
    assert table["id"].to_pylist() == [1, 2, 3]


def test_truncating_an_array_is_refused(spark, db, name):
    grid = db.create_array(name, np.arange(3))
    with pytest.raises(Exception, match="cannot delete"):
        spark.sql(f"truncate table fd.{name}")
    assert grid[...].tolist() == [0, 1, 2]


def test_sketches_roll_ups_and_formulas(spark, db, name):
    pages = db.create_sketches(name, key_columns={"url": str, "day": dt.date})
    log = spark.range(60).selectExpr("concat('/', id % 2) url", "date_add('2025-03-01', int(id % 3)) day", "id item")
    log.write.format("flightd").mode("append").save(name)
    merged = log.groupBy("url", "day").agg(F.hll_sketch_agg(F.col("item") + 100).alias("sketch"))
    with pytest.raises(Exception, match="count equal items twice"):
        merged.write.format("flightd").option("item_type", "string").mode("append").save(name)
    merged.write.format("flightd").option("item_type", "int64").mode("append").save(name)
    log.withColumn("item", F.col("item").cast("string")).write.format("flightd").mode("append").save(name)
    spark.sql(f"delete from fd.{name} where day < date'2025-03-02'")
    assert [round(estimate) for estimate in pages.scan().read_all()["estimate"].to_pylist()] == [20] * 4
    rolled = load(spark, name, by="url", where="day >= :first", params='{"first": "2025-03-03"}')
    assert rows(rolled.where("url = '/1'").selectExpr("url", "round(estimate)")) == [("/1", 20)]
    assert load(spark, name, by="url", top=1).where("url > ''").count() == 1
    if not SPARK_3:
        with pytest.raises(Exception, match="tell strings apart by their bytes"):
            log.withColumn("url", F.collate("url", "UTF8_LCASE")).write.format("flightd").mode("append").save(name)

    cells = np.arange(12.0).reshape(3, 4)
    grid = db.create_array(name + "a", cells, chunks=(2, 3))
    options = {"inputs": f'{{"u": "{grid.name}"}}', "params": '{"k": 2}', "reduce": '{"fn": "sum", "axes": [0]}'}
    pieces = load(spark, expr="u * u - k", **options)
    grid[...] = 0
    assert [cell for _, part in sorted(rows(pieces.select("start", "values"))) for cell in part] == list(
        (cells * cells - 2).sum(axis=0)
    )


def test_tls_credentials_and_sockets(spark, start_server, tmp_path, tmp_path_factory):
    secret = "correct-horse-battery"
    (cert, key), (own_cert, own_key) = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    env = {"FLIGHTD_CREDENTIALS": f"write:ada:{secret} read:{secret}2"}
    server = start_server("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", own_cert, env=env)
    tls = {"uri": server.address, "tls_ca": cert, "tls_client_cert": own_cert, "tls_client_key": own_key}
    writer = spark.range(3).write.format("flightd").options(**tls).mode("append")
    with pytest.raises(Exception, match="UNAUTHENTICATED"):
        writer.save("t")
    writer.options(user="ada", password=secret).save("t")
    df = load(spark, "t", **tls, token=secret + "2")
    db = flightd.connect(**tls, user="ada", password=secret)
    db.create_sketches("s").add(1, ["a", "b"])
    found = flightd.spark.with_estimates(df, db["s"], "id")
    assert rows(found.selectExpr("id", "round(estimate)")) == [(0, None), (1, 2), (2, None)]
    executions = spark._jsparkSession.sharedState().statusStore().executionsList().iterator()
    shown = [df._jdf.queryExecution().toString(), found._jdf.queryExecution().toString()]
    while executions.hasNext():
        shown.append(executions.next().physicalPlanDescription())
    assert not any(secret in text for text in shown)
    with pytest.raises(Exception, match="certif"):
        load(spark, "t", **{**tls, "tls_ca": own_cert}, retries=0)

    path = tmp_path_factory.mktemp("s") / "socket"
    flightd.connect(start_server("--socket", path).address).create_table("t", {"x": [7]})
    assert rows(load(spark, "t", uri=f"grpc+unix://{path}")) == [(7,)]


def test_a_server_of_another_release_is_refused(spark, start_server):
    with use_release(LAST_RELEASE):
        server = start_server()
    with pytest.raises(Exception, match=f"0.2.0 or earlier and the jar is flightd {flightd.__version__}"):
        load(spark, "t", uri=server.uri)


def read_snippets(root):
    return tuple(
        "\n".join(read_blocks(root / "docs" / "spark.md", language)) for language in ("python", "sql", "scala")
    )


# Today's snippets, and the last release's where they differ.
MANUALS = sorted({read_snippets(ROOT), read_snippets(check_out_release(LAST_RELEASE))})


@pytest.mark.parametrize("index", range(len(MANUALS)))
def test_the_manual_runs(spark, server, db, tmp_path, monkeypatch, index):
    python, sql, _ = MANUALS[index]
    for dataset in db.list():
        db.drop(dataset["name"], force=True)
    monkeypatch.chdir(tmp_path)
    exec(python.replace("127.0.0.1:8815", server.address).replace("/tmp/", f"{tmp_path}/"), {"spark": spark})
    for statement in sql.split(";")[:-1]:
        spark.sql(statement).collect()
    assert round(db.sketches("pages").rollup([])["estimate"][0].as_py(), -2) == 5000


DRIVER = """
try {
%s
spark.readStream.schema("id long").option("maxFilesPerTrigger", 1).json("in")
  .writeStream.format("flightd").option("checkpointLocation", "state")
  .trigger(org.apache.spark.sql.streaming.Trigger.AvailableNow()).start("events").awaitTermination()
} catch { case e: Throwable => e.printStackTrace(); System.exit(1) }
System.exit(0)
"""


def test_a_stream_is_exact_through_the_kill_of_a_scala_driver(start_server, tmp_path):
    """It also runs the manual's Scala, in a spark-shell that has no Python."""
    server = start_server()
    db = flightd.connect(server.address)
    db.create_sketches("pages", key_columns={"url": str, "day": dt.date})
    db.create_table("visits", {"url": ["/"], "day": [dt.date(2025, 3, 1)]})
    (tmp_path / "in").mkdir()
    for i in range(12):
        (tmp_path / "in" / f"{i}.json").write_text(f'{{"id": {i}}}')
    home = Path(pyspark.__file__).parent
    env = {**os.environ, **BRIEF_JVM, "SPARK_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "FLIGHTD_SERVER": server.uri}
    settings = ["--master", "local[1]", "--conf", "spark.ui.enabled=false", "--jars", JAR]
    command = [home / "bin" / "spark-class", "org.apache.spark.deploy.SparkSubmit", *settings]
    command += ["--class", "org.apache.spark.repl.Main", "spark-shell", "-usejavacp", "-i", "driver.scala"]
    (tmp_path / "driver.scala").write_text(DRIVER % read_snippets(ROOT)[2].replace("127.0.0.1:8815", server.address))

    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr) as driver:
        eventually(lambda: driver.poll() is not None or ("events" in db and len(db["events"]) >= 2), 600)
        driver.kill()
    assert 2 <= len(db["events"]) < 12
    subprocess.run(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    assert sorted(db["events"]["id"].to_pylist()) == list(range(12))
