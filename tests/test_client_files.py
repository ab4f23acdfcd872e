"""Tables from files, folders and globs, as other programs write them."""

import gzip
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import flightd
from random_tables import random_table

# The reader's notes, which test_file_reader.py checks.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, or columns as Parquet, below the working directory."""
    monkeypatch.chdir(tmp_path)

    def file(path, content, **options):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (tmp_path / path).write_bytes((gzip.compress if path.endswith(".gz") else bytes)(content.encode()))
        else:
            pq.write_table(pa.table(content), tmp_path / path, **options)

    return file


def test_folders_globs_and_lists(db, name, write, tmp_path):
    for n in (10, 2, 1):
        write(f"data/part-{n}.parquet", {"n": [n]})
    for junk in ("_SUCCESS", ".part-1.parquet.crc", "README.md", "_temporary/0/part-3.parquet", "state.json"):
        write(f"data/{junk}", "junk")
    write("data/part-4.parquet", "")
    for paths in ("data", tmp_path / "data", "data/*", "**/part-*.parquet", (tmp_path / "data").glob("part-[12]*")):
        assert db.create_table(name, paths, overwrite=True)["n"].to_pylist() == [1, 2, 10]
    table = db.create_table(name + "2", [Path("data/part-2.parquet"), "data/part-1*.parquet"])
    assert (table.append("data/part-2.parquet"), table["n"].to_pylist()) == (2, [2, 1, 10, 2])
    assert db.create_table(name + "3", ["data", "data/README.md"])["values"].to_pylist() == ["data", "data/README.md"]


def test_partition_folders_are_columns(db, name, write):
    rows = pa.table({"n": [1, 2], "day": [date(2024, 1, 9), None], "shop": ["007", "a/b é"], "hour": [3, 12]})
    pq.write_to_dataset(rows, "run=1", ["day", "shop", "hour"])
    table = db.create_table(name, "run=1")
    assert table.to_arrow() == rows
    write("more/day=2024-02-01/shop=12/hour=0/000000_0", {"n": [3]})
    table.append("more")
    assert table[-1] == {"n": 3, "day": date(2024, 2, 1), "shop": "12", "hour": 0}
    assert db.create_table(name + "2", "more/day=2024-02-01/*/*/*").schema.names == ["n", "shop", "hour"]


def test_schemas_are_unified(db, name, write):
    first = {"n": pa.array([1], "uint32"), "x": [1], "s": pa.array(["a"]).dictionary_encode(), "l": [[]]}
    second = {"l": [[{"a": 1}]], "n": pa.array([-1], "int32"), "x": pa.array([0.5], "float32"), "s": ["b"]}
    write("t/0.parquet", {**first, "p": [{"a": 1}], "d": [Decimal("1.5")], "t": pa.array([1], pa.timestamp("ms"))})
    write(
        "t/1.parquet", {**second, "p": [{"b": "x"}], "d": [Decimal("10.25")], "t": [datetime(9999, 1, 1)], "new": [1]}
    )
    assert db.create_table(name, "t").to_arrow().to_pydict() == {
        "n": [1, -1],
        "x": [1, 0.5],
        "s": ["a", "b"],
        "l": [[], [{"a": 1}]],
        "p": [{"a": 1, "b": None}, {"a": None, "b": "x"}],
        "d": [1.5, 10.25],
        "t": [datetime(1970, 1, 1, 0, 0, 0, 1000), datetime(9999, 1, 1)],
        "new": [None, 1],
    }


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"0.parquet": {"n": [1]}, "1.parquet": {"n": ["a"]}},
            '"n" is int64 in .*0.parquet, but utf8 in .*1.parquet',
        ),
        ({"0.parquet": {"n": [-1]}, "1.parquet": {"n": pa.array([1], "uint64")}}, "uint64 in"),
        ({"0.parquet": {"n": [0.5]}, "1.parquet": {"n": [2**53 + 1]}}, '1.parquet: column "n"'),
        ({"0.parquet": {"n": [1]}, "1.parquet": "cut short"}, "1.parquet: "),
        ({"0.parquet": {"n": [1]}, "1.csv": "n\n1\n"}, "different formats"),
        ({"a=1/0.parquet": {"n": [1]}, "b=1/0.parquet": {"n": [1]}}, "partitioned by"),
        ({"0.parquet": {"n": [1]}, "_delta_log/0.json": "{}"}, "Delta"),
        ({"dataset_dict.json": "{}"}, "splits"),
        ({"0.jsonl": '{"n": 0.5}\n{"n": true}\n'}, "0.jsonl: line 2"),
        ({"0.nc": "CDF\x01"}, "put_dataset"),
    ],
)
def test_a_bad_shard_is_named_and_commits_nothing(db, name, write, files, message):
    for path, content in files.items():
        write(f"t/{path}", content)
    for paths in ("t", "t/**"):
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            db.create_table(name, paths)
    assert name not in db


def test_an_append_does_not_round_stored_floats(db, name, write):
    write("t.parquet", {"x": [0.1]})
    write("t.jsonl", '{"x": 0.1}')
    table = db.create_table(name, "t.parquet", schema=pa.schema({"x": pa.float32()}))
    table.append("t.jsonl")
    with pytest.raises(flightd.InvalidArgumentError, match="float"):
        table.append("t.parquet")
    assert table["x"] == pa.chunked_array([[0.1, 0.1]], pa.float32())


def test_paths_that_name_nothing_or_a_file_twice(db, name, write, tmp_path):
    write("t/0.parquet", {"n": [1]})
    for paths in ("nothing", "t/*.csv"):
        with pytest.raises(FileNotFoundError):
            db.create_table(name, paths)
    with pytest.raises(flightd.InvalidArgumentError, match="twice"):
        db.create_table(name, [tmp_path / "t", "t/0.parquet"])


def test_arrow_and_parquet_round_trip(db, name, write):
    for seed in range(4):
        want = random_table(seed)
        # Older pyarrow cannot write Parquet with values under a null.
        want = pa.Table.from_pylist(want.to_pylist(), want.schema)
        write("t.parquet", want, row_group_size=7)
        pa.feather.write_feather(want, "t.feather", chunksize=7)
        with pa.ipc.new_stream("t.arrow", want.schema) as stream:
            stream.write(want)
        got = db.create_table(name, [Path("t.parquet"), "t.feather", "t.arrow"], overwrite=True).to_arrow()
        assert got == pa.concat_tables([want] * 3)


def test_a_named_range_index_is_a_column(db, name, write):
    frame = pd.DataFrame({"x": range(6)}, pd.RangeIndex(2000, 2012, 2, name="year"))
    write("t/0.parquet", frame[:4], row_group_size=3)
    write("t/1.parquet", frame[4:])
    pd.testing.assert_frame_equal(db.create_table(name, "t").to_pandas(), frame)


def test_the_names_of_files_can_be_stored(db, name, write):
    write("t.csv", "n\n1\n")
    table = db.create_table(name, {"values": ["t.csv"]})
    table.append(["t.csv"])
    assert table["values"].to_pylist() == ["t.csv"] * 2


def test_json_keeps_its_own_types(db, name, write):
    write("t/0.jsonl", '{"l": [], "day": "2020-01-01", "n": 1, "e": [null, null]}\n\n{"l": [], "n": 2}\n')
    write("t/1.jsonl.gz", '{"l": ["a"], "n": 0.5, "id": 18446744073709551615, "e": [1]}')
    write("t/2.json", '[{"l": null,\n "n": 3}]')
    assert db.create_table(name, "t").to_arrow().to_pydict() == {
        "l": [[], [], ["a"], None],
        "day": ["2020-01-01", None, None, None],
        "n": [1, 2, 0.5, 3],
        "e": [[None, None], None, [1], None],
        "id": [None, None, 2**64 - 1, None],
    }


def test_text_is_typed_by_all_its_values(db, name, write):
    write("t/0.csv", "\ufeffzip,n,x,land,ok,day,at,id\r\n123,1,1,NA,true,2024-01-31,2024-01-31 12:00:00Z,1\r\n")
    write("t/1.csv.gz", 'zip,n,x,land,ok,day,at,id\n007,NA,1e-3,"a\nb",FALSE,,,99999999999999999999\n')
    want = {
        "zip": ["123", "007"],
        "n": [1, None],
        "x": [1, 0.001],
        "land": ["NA", "a\nb"],
        "ok": [True, False],
        "day": [date(2024, 1, 31), None],
        "at": [datetime(2024, 1, 31, 12, tzinfo=UTC), None],
        "id": ["1", "99999999999999999999"],
    }
    table = db.create_table(name, "t")
    assert table.to_arrow().to_pydict() == want
    table.append("t/0.csv")
    assert table[2] == table[0]
    duckdb.sql("copy (select 1 as n, 'a,b' as s) to 't.tsv' (delimiter '\t')")
    assert list(db.create_table(name + "2", "t.tsv")) == [{"n": 1, "s": "a,b"}]


def test_sparks_times(db, name, write):
    def write_int96(path, columns, marks):
        table = pa.table(columns)
        with pq.ParquetWriter(path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False) as file:
            file.write(table)
            file.add_key_value_metadata(marks)

    ends, spark = [datetime(9999, 12, 31), datetime(1, 1, 1)], {"org.apache.spark.version": "4.0.0"}
    write_int96("ends.parquet", {"at": ends, "in": [[{"at": at}] for at in ends]}, spark)
    utc = [at.replace(tzinfo=UTC) for at in ends]
    assert list(db.create_table(name, "ends.parquet")) == [{"at": at, "in": [{"at": at}]} for at in utc]

    fine = pa.array([1], pa.timestamp("ns"))
    write_int96("fine.parquet", {"at": fine}, {"writer": "other"})
    write_int96("now.parquet", {"at": [datetime(1970, 1, 1)]}, spark)
    table = db.create_table(name + "2", "fine.parquet")
    table.append("now.parquet")
    assert table["at"] == pa.chunked_array([[1, 0]], fine.type)
    for marks in (spark, {"writer": "other"}):
        write_int96("end.parquet", {"at": ends}, marks)
        with pytest.raises(flightd.InvalidArgumentError, match="9999-12-31 does not fit"):
            table.append("end.parquet")
    table.overwrite("end.parquet", schema=pa.schema({"at": pa.timestamp("us")}))
    assert table["at"].to_pylist() == ends

    legacy = {"org.apache.spark.legacyDateTime": ""}
    write("new.parquet", pa.table({"day": [date(1582, 10, 15)]}, metadata=legacy))
    assert db.create_table(name + "3", "new.parquet")[0] == {"day": date(1582, 10, 15)}
    write("julian.parquet", pa.table({"day": [date(1200, 6, 22)]}, metadata=legacy))
    assert db.create_table(name + "4", "julian.parquet")[0] == {"day": date(1200, 6, 15)}
    write("old.parquet", pa.table({"day": [[datetime(1800, 1, 1, tzinfo=UTC)]]}, metadata=legacy))
    with pytest.raises(flightd.InvalidArgumentError, match="legacy calendar"):
        db.create_table(name + "5", "old.parquet")


def test_real_files_load_as_pyarrow_reads_them(db, name, real_data):
    for path in real_data.glob("parquet*/*.parquet"):
        assert list(db.create_table(name, path, overwrite=True)) == pq.read_table(path).to_pylist(), path.name
