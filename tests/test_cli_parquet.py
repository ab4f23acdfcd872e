"""Parquet files in and out of the command line, against pyarrow and DuckDB."""

import datetime as dt
import decimal
import io

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shell import assert_same, names, store, stored, typed_table

SPARK = {"org.apache.spark.version": "3.5.1"}
LEGACY = {**SPARK, "org.apache.spark.legacyDateTime": "", "org.apache.spark.legacyINT96": ""}


def saved(table, metadata=None, **options):
    with pq.ParquetWriter(file := io.BytesIO(), table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})
    return file.getvalue()


def int96(times, metadata):
    table = pa.table({"t": pa.array(times, pa.timestamp("us"))})
    return saved(table, metadata, use_deprecated_int96_timestamps=True, store_schema=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zstd", "data_page_version": "2.0", "row_group_size": 700, "data_page_size": 256},
        {"write_page_checksum": True, "data_page_size": 256, "write_batch_size": 100},
        {"compression": "lz4", "use_dictionary": False, "use_byte_stream_split": ["real", "u32", "money", "fixed"]},
        {"compression": "brotli", "use_dictionary": False, "column_encoding": {"money": "DELTA_BYTE_ARRAY"}},
        {"dictionary_pagesize_limit": 1, "write_batch_size": 2, "use_compliant_nested_type": False},
        {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True},
        {"compression": "gzip", "use_dictionary": False, "store_schema": False},
    ],
)
def test_parquet_from_pyarrow(cli, server, name, tmp_path, options):
    pq.write_table(typed_table(2000), path := tmp_path / "in.parquet", **options)
    cli("put", name, path)
    assert_same(stored(server, name), pq.read_table(path))


def test_parquet_encodings(cli, server, name, tmp_path):
    values = np.random.default_rng(0).integers(0, 2**62, 200_000)
    want = pa.table({"a": values, "b": pa.ListArray.from_arrays(np.arange(200_001) // 3 * 3, values)})
    path = tmp_path / "in.parquet"
    pq.write_table(want, path, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
    cli("put", name, path)
    assert stored(server, name) == want


def test_parquet_with_nulls_at_every_depth(cli, server, name, tmp_path):
    def required(name, kind):
        return pa.field(name, kind, nullable=False)

    inner = pa.struct([("l", pa.list_(pa.list_(pa.int8()))), required("r", pa.struct([required("x", pa.int8())]))])
    items = [{"l": lists, "r": {"x": 1}} for lists in (None, [], [None, [], [1, None]], [[2], [3]])]
    rows = [None, {"m": None}, {"m": []}, {"m": [("a", None), ("b", []), ("c", [None, *items])]}]
    kind = pa.struct([("m", pa.map_(pa.string(), pa.list_(inner)))])
    schema = pa.schema([("deep", kind), required("flat", inner.field("r").type)])
    pq.write_table(pa.table([rows * 20_000, [{"x": 1}] * 80_000], schema), path := tmp_path / "in.parquet")
    cli("put", name, path)
    assert stored(server, name) == pq.read_table(path)


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "data_page_version": "2.0"}])
def test_parquet_checksums_are_checked(cli, server, name, options):
    table, file = pa.table({"a": [f"row {i}" for i in range(5000)]}), io.BytesIO()
    pq.write_table(table, file, compression="none", write_page_checksum=True, data_page_size=256, **options)
    assert b"checksum" in cli("put", name, stdin=file.getvalue().replace(b"row 4321", b"row 1234"), code=1).stderr
    cli("put", name, stdin=file.getvalue())
    assert stored(server, name) == table


def test_rarer_types_in_and_out(cli, server, name, tmp_path):
    big = decimal.Decimal("-" + "9" * 60)
    want = pa.table(
        {
            "half": pa.array(np.array([1.5, -2, np.inf], "f2"), mask=np.array([False, False, True])),
            "nothing": pa.nulls(3),
            "empty": pa.array([[], None, [None]], pa.list_(pa.null())),
            "wide": pa.array([big, None, 0], pa.decimal256(60, 0)),
            "narrow": pa.array([decimal.Decimal("-1.25"), 1, None], pa.decimal256(3, 2)),
            "u16": pa.array([[65535, 0], [], None], pa.list_(pa.uint16())),
            "id": pa.array([b"0123456789abcdef", None, b"fedcba9876543210"], pa.uuid()),
            "clock": pa.array([1, None, 86_399_999], pa.time32("ms")),
        }
    )
    cli("put", name, stdin=saved(want, store_decimal_as_integer=True))
    assert_same(stored(server, name), want)
    cli("get", name, path := tmp_path / "t.parquet")
    assert_same(pq.read_table(path), want)


def test_coarse_times_and_null_vectors_come_back(cli, server, name):
    vectors = pa.array([None, [1.5, 2], None], pa.list_(pa.float32(), 2))
    times = {"s": pa.array([1, None, -5], pa.timestamp("s")), "d": pa.array([0, 86_400_000, None], pa.date64())}
    store(server, name, want := pa.table({"v": vectors, "none": pa.nulls(3, vectors.type), **times}))
    cli("put", name, "--overwrite", stdin=cli("get", name, "--format", "parquet").stdout)
    assert stored(server, name).to_pylist() == want.to_pylist()


def test_a_dictionary_keeps_its_order_and_grows_past_its_page(cli, server, name):
    sizes = pa.DictionaryArray.from_arrays(pa.array([2, None, 0] * 4000, pa.int8()), ["S", "M", "L"], ordered=True)
    words = pa.chunked_array(pa.array([f"{part}.{i}" for i in range(4000)]).dictionary_encode() for part in range(3))
    cli("put", name, stdin=saved(want := pa.table({"size": sizes, "word": words})))
    assert_same(got := stored(server, name), want)
    assert got["size"].chunk(0).dictionary.to_pylist() == ["S", "M", "L"]


def test_written_parquet_has_zstd_and_true_statistics(cli, server, name, tmp_path):
    columns = {
        "u64": pa.array([1, 2**64 - 1, 5], pa.uint64()),
        "u32": pa.array([1, 2**32 - 1, 5], pa.uint32()),
        "i8": pa.array([-128, None, 5], pa.int8()),
        "real": [float("nan"), -1.5, 5],
        "money": pa.array([-1, 300, 5]).cast(pa.decimal128(36, 2)),
        "text": ["é" * 100, "a", ""],
    }
    store(server, name, pa.table(columns))
    cli("get", name, path := tmp_path / "t.parquet")
    group = pq.read_metadata(path).row_group(0)
    chunks = [group.column(i) for i in range(len(columns))]
    assert {chunk.compression for chunk in chunks} == {"ZSTD"}
    bounds = [(1, 2**64 - 1), (1, 2**32 - 1), (-128, 5), (-1.5, 5), (-1, 300), ("", "é" * 100)]
    assert [(chunk.statistics.min, chunk.statistics.max) for chunk in chunks] == bounds
    assert duckdb.sql(f"SELECT count(*) FROM '{path}' WHERE u64 = 5 AND money = 5").fetchall() == [(1,)]


def test_written_parquet_outgrows_its_dictionaries(cli, server, name):
    values = np.random.default_rng(0).integers(0, 2**62, 300_000)
    lists = pa.ListArray.from_arrays(np.arange(300_001) // 3 * 3, values)
    store(server, name, want := pa.table({"n": values, "text": pa.array(values).cast("string"), "lists": lists}))
    assert pq.read_table(io.BytesIO(cli("get", name, "--format", "parquet").stdout)) == want


def test_int96_from_spark_is_utc_in_microseconds(cli, server, name):
    times = [dt.datetime(9999, 12, 31, 23, 59, 59, 999999), None, dt.datetime(1, 1, 1), dt.datetime(1969, 12, 31, 1)]
    cli("put", name, stdin=int96(times, SPARK))
    assert stored(server, name) == pa.table({"t": pa.array(times, pa.timestamp("us", "UTC"))})


def test_other_int96_is_refused_where_it_would_wrap(cli, server, name):
    file = int96([end := dt.datetime(9999, 12, 31)], {})
    assert b"9999-12-31" in cli("put", name, stdin=file, code=1).stderr
    cli("put", name, "--type", "t=timestamp", stdin=file)
    assert stored(server, name)["t"].to_pylist() == [end]


def test_int96_is_appended_in_the_type_that_the_table_has(cli, server, name):
    store(server, name, old := pa.table({"t": pa.array([time := dt.datetime(2024, 5, 6, 7)], pa.timestamp("ns"))}))
    cli("put", name, "--append", stdin=int96([time], SPARK))
    cli("put", name, "--append", stdin=int96([dt.datetime(9999, 12, 31)], SPARK), code=1)
    assert stored(server, name) == pa.concat_tables([old, old])


@pytest.mark.parametrize("marks", [LEGACY, {"org.apache.spark.version": "2.4.8"}])
def test_days_in_the_legacy_calendar_of_spark(cli, server, name, marks):
    # The same days in the Julian calendar, in which Spark wrote them, and in the Gregorian.
    days = {(1200, 6, 15): (1200, 6, 22), (1582, 10, 4): (1582, 10, 14), (1582, 10, 15): (1582, 10, 15)}
    days |= {(1500, 2, 28): (1500, 3, 9), (1500, 3, 1): (1500, 3, 11), (1, 1, 3): (1, 1, 1)}
    cli("put", name, stdin=saved(pa.table({"d": [dt.date(*day) for day in days.values()]}), marks))
    assert stored(server, name)["d"].to_pylist() == [dt.date(*day) for day in days]
    times = [dt.datetime(*day, 12) for day in days.values()]
    cli("put", name, "--overwrite", stdin=int96(times, {**marks, "org.apache.spark.timeZone": "UTC"}))
    assert stored(server, name)["t"].to_pylist() == [dt.datetime(*day, 12, tzinfo=dt.UTC) for day in days]
    assert b"CORRECTED" in cli("put", name, "--overwrite", stdin=int96(times, marks), code=1).stderr


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize("rows", [(3, 3), (3000, 3), (3, 3000)])
def test_files_joined_by_cat_are_refused(cli, server, name, kind, rows):
    content = b""
    for count in rows:
        store(server, name, pa.table({"a": np.arange(count)}))
        content += cli("get", name, "--format", kind).stdout
    assert b"name the files" in cli("put", name + "2", stdin=content, code=1).stderr
    assert name + "2" not in names(server)
