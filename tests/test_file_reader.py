"""Python and the command read files alike."""

import bz2
import os
import signal
import sys
import warnings
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import flightd
from flightd._files import reader
from shell import assert_same, typed_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def enter_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def read_columns(table):
    return table.to_arrow().to_pydict()


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("t.csv", "id,code\n1,4410e72\n2,815e903\n", {"id": [1, 2], "code": ["4410e72", "815e903"]}),
        ("t.csv", 'id, n\n"1", 5\n', {"id": ["1"], "n": [5]}),
        ("t.tsv", 'a\tn\n"Hi" she said\t1\n"Yes"\t0\n', {"a": ['"Hi" she said', '"Yes"'], "n": [1, 0]}),
        ("t.tsv", "1,2,0.5\n3,4,1\n", {"column1": [1, 3], "column2": [2, 4], "column3": [0.5, 1]}),
        ("t.csv", "0.5 1e3\n1.5 4\n", {"column1": [0.5, 1.5], "column2": [1000, 4]}),
        ("t.jsonl", '{"n": 0.5}\n{"n": 9007199254740993}\n', {"n": ["0.5", "9007199254740993"]}),
    ],
)
def test_both_give_one_table(cli, db, name, path, text, expected):
    cli("put", name, write_file(path, text))
    table = db.create_table(name + "2", path)
    assert table.to_arrow() == db.table(name).to_arrow()
    assert read_columns(table) == expected


@pytest.mark.parametrize(
    ("path", "text", "advice", "options", "expected"),
    [
        ("t.csv", "1,ann\n", "header=False", {"header": False}, [1]),
        ("t.csv", "a,b\nx,1\ny,2\nTotal,3\n", r"skip=\[4\]", {"skip": [4]}, ["x", "y"]),
        ("t.csv", "a,b\nx,1\n,\ny,2\nTotal,3\n", r"skip=\[\]", {"skip": []}, ["x", None, "y", "Total"]),
        ("t.csv", "--a\n01/02/2024\n", 'dates="dmy"', {"dates": "dmy"}, [date(2024, 2, 1)]),
        ("t.csv", "a;b\n1,234;x\n", 'types={"a": "text"}', {"types": {"a": str}}, ["1,234"]),
        ("t.csv", "a;b\n1,234;x\n-;y\n", None, {"decimal": "comma", "nulls": "-"}, [1.234, None]),
        ("t.csv", "1:2\n3:4\n", 'delimiter=":"', {"delimiter": ":"}, [1, 3]),
        ("t.csv", "x y\n1.5 2\n", 'delimiter="space"', {"delimiter": "space"}, [1.5]),
        ("t.tsv", 'n\ta\n1\t"I came.\n2\tI left."\n', 'line 2.*quote="none"', {"quote": "none"}, [1, 2]),
        ("t.tsv", 'n\ta\n1\t"I came.\n2\tI left."\n', 'quote="double"', {"quote": "double"}, [1]),
        ("t.parquet", "a\n1\n", "format=", {"format": "csv"}, [1]),
    ],
)
def test_an_error_names_the_keyword_that_resolves_it(db, name, path, text, advice, options, expected):
    write_file(path, text)
    if advice:
        with pytest.raises(flightd.InvalidArgumentError, match=advice):
            db.create_table(name, path)
    assert db.create_table(name, path, **options).to_arrow().column(0).to_pylist() == expected


@pytest.mark.parametrize(
    "options", [{"header": 0}, {"skip": 2}, {"skip": [0]}, {"dates": "ymd"}, {"types": {"a": list}}]
)
def test_an_invalid_option_is_named(db, name, options):
    with pytest.raises(flightd.InvalidArgumentError, match=f"^{next(iter(options))}"):
        db.create_table(name, "t.csv", **options)


def test_every_write_takes_the_options(db, name):
    options = {"delimiter": ":"}
    table = db.create_table(name, write_file("t.csv", "id:code\n1:x\n"), **options)
    table.overwrite("t.csv", **options)
    table.append(write_file("t.csv", "id:code\n2:y\n"), **options)
    table.commit(table.stage(write_file("t.csv", "id:code\n3:z\n"), **options))
    table.update(Path(write_file("t.csv", "id:code\n2:1,234\n")), "id", **options)
    table.add_columns(write_file("t.csv", "a:b\n1:2\n3:4\n5:6\n"), **options)
    assert read_columns(table) == {"id": [1, 2, 3], "code": ["x", "1,234", "z"], "a": [1, 3, 5], "b": [2, 4, 6]}
    sketches = db.create_sketches(name + "s", key_columns={"zip": str})
    sketches.add(write_file("t.csv", "zip:item\n12:a\n12:b\n"), **options)
    assert round(sketches["12"]) == 2
    with pytest.raises(TypeError, match="'sep'"):
        table.append("t.csv", sep=":")
    with pytest.raises(flightd.InvalidArgumentError, match="are for files"):
        table.append({"id": [4]}, **options)


def test_an_update_does_not_erase_omitted_keys(cli, db, name):
    table = db.create_table(name, {"id": [1, 2], "label": ["a", "b"]})
    write_file("t.jsonl", '{"id": 1, "label": null}\n{"id": 2}\n')
    with pytest.raises(flightd.InvalidArgumentError, match='line 2: the object has no key "label"'):
        table.update("t.jsonl", "id")
    cli("update", name, "t.jsonl", "--key", "id", "--set", "label", code=1)
    assert table["label"].to_pylist() == ["a", "b"]


def test_paths_are_never_flags_and_variables_are_not_options(db, name, monkeypatch):
    monkeypatch.setenv("FLIGHTD_HEADER", "no")
    paths = [Path(write_file(path, "n\n1\n")) for path in ("-", "--help", "-s=x.csv")]
    Path("t.csv.bz2").write_bytes(bz2.compress(b"n\n2\n"))
    assert read_columns(db.create_table(name, [*paths, "t.csv.bz2"])) == {"n": [1, 1, 1, 2]}


def test_a_list_of_strings_is_text_whichever_files_exist(db, name):
    for path in ("absent.json", write_file("settings.json", '{"password": "secret"}')):
        with pytest.warns(UserWarning, match="pathlib.Path"):
            assert read_columns(db.create_table(name, [path], overwrite=True)) == {"values": [path]}


def test_a_reader_that_fails_or_is_killed_commits_nothing(db, name, monkeypatch):
    table = db.create_table(name, {"n": pa.array([7], pa.int8())})
    with pytest.raises(flightd.InvalidArgumentError, match="line 300002"):
        table.append(write_file("t.csv", "n\n" + "1\n" * 300_000 + "999\n"))
    write_file("t.csv", "n\n" + "1\n" * 1_000_000)
    read_batches = reader._ReaderProcess.read_batches

    def kill_after_first_batch(process):
        batches = read_batches(process)
        yield next(batches)
        os.kill(process._process.pid, signal.SIGKILL)
        yield from batches

    monkeypatch.setattr(reader._ReaderProcess, "read_batches", kill_after_first_batch)
    with pytest.raises(flightd.InternalError, match="code -9"):
        table.overwrite("t.csv")
    assert (table.version, read_columns(table)) == (1, {"n": [7]})


def test_output_that_ends_between_batches_commits_nothing(db, name, monkeypatch):
    real = reader.find_binary()
    end_bytes = 8 + len(reader._TRAILER)  # the end-of-stream marker is optional in Arrow
    output = f"subprocess.check_output([{str(real)!r}, 'read'])"
    script = f"import subprocess, sys; sys.stdout.buffer.write({output}[:-{end_bytes}])"
    Path(write_file("truncating", f"#!{sys.executable}\n{script}\n")).chmod(0o700)
    monkeypatch.setenv("FLIGHTD_BINARY", "./truncating")
    with pytest.raises(flightd.InternalError, match="truncated"):
        db.create_table(name, write_file("t.csv", "n\n1\n"))
    assert name not in db


@pytest.mark.parametrize(
    ("path", "text", "columns"),
    [
        ("t.csv", "1,ann\n2,bob\n", {"1": [2], "ann": ["bob"]}),
        ("t.csv", "1 2 0.5\n3 4 0.5\n", {"1 2 0.5": ["3 4 0.5"]}),
        ("t.csv", ", name,2020\n0,ann,5\n", {"": [0], " name": ["ann"], "2020": [5]}),
        ("t.csv", "a,\n1,\n", {"a": [1], "": pa.nulls(1, pa.string())}),
        ("t.csv", "id,n\n1,5\n2,6\nTotal,11\n", {"id": ["1", "2", "Total"], "n": [5, 6, 11]}),
        ("t.csv", "a,b\nkg,m\n1,2\n3,4\n", {"a": ["kg", "1", "3"], "b": ["m", "2", "4"]}),
        ("t.csv", 'id,day\n"1",01/02/2024\n', {"id": [1], "day": ["01/02/2024"]}),
        ("t.csv", "x\n9007199254740993.0\n1.5\n", {"x": [9007199254740992.0, 1.5]}),
        ("t.jsonl", '{"a": null, "b": []}\n', {"a": [None], "b": [[]]}),
    ],
)
def test_a_table_of_an_earlier_reader_accepts_its_file(cli, db, name, path, text, columns):
    """`columns` is what the readers of format 2 made of `text`."""
    table = db.create_table(name, columns)
    table.append(write_file(path, text))
    cli("put", name, "--append", path)
    assert table.to_arrow() == pa.concat_tables([pa.table(columns)] * 3)


def test_text_takes_types_that_are_never_inferred(db, name):
    halves = np.array([0.1, 65504, 6e-8, 2049.5])
    expected = pa.table(
        {
            "price": pa.array(map(Decimal, ["-0.1", "9999.99", "0", "1e3"]), pa.decimal32(6, 2)),
            "half": halves.astype("float16"),
            "bytes": [b"NA", b"1", b"2", b"3"],
            "kind": pa.array(["a", "b", "a", "1"]).dictionary_encode(),
        }
    )
    write_file("t.csv", "price,half,bytes,kind\n-0.1,0.1,NA,a\n9999.99,65504,1,b\n0,6e-8,2,a\n1e3,2049.5,3,1\n")
    table = db.create_table(name, "t.csv", schema=expected.schema)
    assert table.to_arrow() == expected
    for row in ("0.001,1", "10000,1", "1e-999999,1", "1,65520.0"):
        with pytest.raises(flightd.InvalidArgumentError, match=r"line 2: .* does not fit"):
            table.append(write_file("t.csv", f"price,half,bytes,kind\n{row},x,a\n"))


@pytest.mark.parametrize("write_table", [pq.write_table, pa.feather.write_feather])
def test_narrow_decimals_and_views_keep_their_types(cli, db, name, write_table):
    amounts = [Decimal("-1.25"), None, Decimal("999.99")]
    expected = pa.table(
        {
            "small": pa.array(amounts, pa.decimal32(5, 2)),
            "nested": pa.array([[{"x": x}] for x in amounts], pa.list_(pa.struct([("x", pa.decimal64(12, 2))]))),
            "text": pa.array(["a", None, "longer than twelve bytes"], pa.string_view()),
            "items": pa.array([[1, 2], None, []], pa.list_view(pa.int32())),
        }
    )
    write_table(expected, "shard")
    Path("shard.bz2").write_bytes(bz2.compress(Path("shard").read_bytes()))  # which pyarrow does not decode
    assert db.create_table(name, "shard").to_arrow() == expected
    table = db.create_table(name, "shard.bz2", overwrite=True)
    table.append("shard")
    assert table.to_arrow() == pa.concat_tables([expected] * 2)
    cli("put", name + "2", "shard")
    wide = db.table(name + "2")
    wide.append("shard")
    assert (wide.schema.types[0], list(wide)) == (pa.decimal128(5, 2), list(table))


@pytest.mark.parametrize("failing_batch", [None, 0, 2])
def test_pyarrow_decodes_plain_files_as_the_reader_does(cli, db, name, monkeypatch, failing_batch):
    """Where pyarrow fails, the reader goes on from the same row."""
    rows = typed_table()
    for split in ("train", "test"):
        Path(f"t/day=2024-01-31/{split}").mkdir(parents=True)
        pq.write_table(rows, f"t/day=2024-01-31/{split}/0.parquet", row_group_size=5)
    decode, decoded_row_counts = reader.decode_direct_file, []

    def decode_until_failure(entry, schema):
        for batch in decode(entry, schema):
            if len(decoded_row_counts) == failing_batch:
                raise pa.ArrowInvalid("injected")
            decoded_row_counts.append(len(batch))
            yield batch

    monkeypatch.setattr(reader, "decode_direct_file", decode_until_failure)
    cli("put", name, "t")
    assert_same(db.create_table(name + "2", "t").to_arrow(), db.table(name).to_arrow())
    assert decoded_row_counts == ([5, 5, 2] * 2)[:failing_batch]


def test_joined_arrow_streams_commit_nothing(db, name):
    with open("t.arrows", "wb") as file:
        for _ in range(2):
            with pa.ipc.new_stream(file, pa.schema({"n": pa.int64()})) as stream:
                stream.write(pa.table({"n": [1]}))
    with pytest.raises(flightd.InvalidArgumentError, match=r"t\.arrows: more data follows"):
        db.create_table(name, "t.arrows")
    assert name not in db


@pytest.mark.parametrize("index", [pd.RangeIndex(2010, 2000, -2, name="year"), pd.RangeIndex(100, 105)])
def test_range_labels_stay_with_their_rows(cli, db, name, index):
    frame = pd.DataFrame({"x": range(5)}, index)
    frame.to_parquet("t.parquet", row_group_size=2)
    cli("put", name, "t.parquet")
    db.table(name).delete("x = 1")
    pd.testing.assert_frame_equal(db.table(name).to_pandas(), frame[frame.x != 1], check_index_type=False)
    without_index = db.create_table(name + "2", {"x": [9]})
    without_index.append("t.parquet")
    assert read_columns(without_index) == {"x": [9, *range(5)]}


def test_parquet_with_fewer_rows_than_its_footer_commits_nothing(cli, db, name):
    pq.write_table(pa.table({"n": range(37)}), "t.parquet", write_statistics=False, store_schema=False)
    content = Path("t.parquet").read_bytes()
    # In Thrift, 37 as the next field of type i64: the file's rows, the column's values and the row group's rows.
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    offsets = [i + 1 for i in range(start, len(content)) if content[i : i + 2] == bytes([0x16, 2 * 37])]
    total, values, group = offsets
    for changes in ({total: 38}, {values: 30}, {group: 30}, {group: 0, total: 0}, {group: 38, total: 38}):
        corrupt = bytearray(content)
        for offset, count in changes.items():
            corrupt[offset] = 2 * count
        Path("t.parquet").write_bytes(corrupt)
        if changes == {values: 30}:  # the pages still hold every row
            assert len(db.create_table(name + "2", "t.parquet")) == 37
            continue
        cli("put", name, "t.parquet", code=1)
        with pytest.raises(flightd.InvalidArgumentError, match="rows"):
            db.create_table(name, "t.parquet")
    assert name not in db


def test_a_data_file_is_loaded_or_named(cli, db, name):
    for stem in ("LICENSES_2024", "README_stats", "_other", "permits", ".hidden", "_old/permits"):
        write_file(f"data/{stem}.csv", "n\n1\n")
    for path in ("LICENSE", "README.md", "_SUCCESS", "_manifest.json"):
        write_file(f"data/{path}", "{}")
    assert b"skipped data/.hidden.csv;" in cli("put", name, "data/*.csv").stderr
    with pytest.warns(UserWarning, match=r"skipped data/\.hidden\.csv, data/_manifest\.json, data/_old/;"):
        assert len(db.create_table(name + "2", "data")) == len(db.table(name)) == 4
    for stem in ("city", "state"):
        write_file(f"json/{stem}.json", '{"n": 1}')
    with warnings.catch_warnings(action="error"):
        assert len(db.create_table(name + "3", "json")) == 2


@pytest.mark.parametrize("layout", ["data/{}-00000-of-00001.csv", "{}/0.csv", "corpus_{}.csv"])
def test_splits_become_a_column(cli, db, name, layout):
    for split in ("train", "test"):
        path = write_file("hub/" + layout.format(split), f"n\n{len(split)}\n")
    cli("put", name, "hub")
    table = db.create_table(name + "2", "hub")
    assert read_columns(table) == read_columns(db.table(name)) == {"n": [4, 5], "split": ["test", "train"]}
    table.append(path)
    assert table[-1] == {"n": 4, "split": "test"}
    table.append(write_file("train.csv", "n,split\n6,own\n"))
    assert table[-1] == {"n": 6, "split": "own"}
    merged = db.create_table(name + "3", path)
    merged.append("hub")
    assert read_columns(merged) == {"n": [4, 4, 5]}
