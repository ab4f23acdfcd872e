"""Folders of shards and Megatron's files, in and out of the command line."""

import datetime as dt
import decimal
import gzip
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from shell import assert_same, names, run, store, stored, typed_table


def lay_out(folder, files):
    """Writes tables as Parquet, and text or bytes as they are."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, folder / path, row_group_size=1000)
        else:
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def numbers(*values):
    return pa.table({"n": list(values)})


def test_a_partitioned_folder_as_spark_leaves_it(cli, server, name, tmp_path):
    litter = ["_SUCCESS", "README.md", "_temporary/0/part-9.parquet", ".cache/x.parquet", "day=2024-01-31/.x.crc"]
    files = {
        "day=2024-01-31/hour=10/zip=a%2Fb%3D/part-10.parquet": numbers(3),
        "day=2024-01-31/hour=10/zip=a%2Fb%3D/part-2.parquet": numbers(2),
        "day=2024-01-31/hour=9/zip=007/part-0.parquet": numbers(0, 1),
        "day=__HIVE_DEFAULT_PARTITION__/hour=-1/zip=7/part-0.parquet": numbers(4),
        "day=2024-01-31/empty.parquet": "",
    }
    folder = lay_out(tmp_path / "run=5", files | dict.fromkeys(litter, "litter"))
    assert b"from 4 files" in cli("put", name, folder).stdout
    days = [dt.date(2024, 1, 31)] * 4 + [None]
    want = pa.table({"n": range(5), "day": days, "hour": [9, 9, 10, 10, -1], "zip": ["007"] * 2 + ["a/b="] * 2 + ["7"]})
    assert stored(server, name) == want
    assert server.action("describe", name=name)["version"] == 1
    cli("put", name, "--append", folder / "*/hour=-1/**/*.parquet")  # alone, its zip would be an integer
    assert stored(server, name)[5:] == want[4:]
    cli("put", name, "--overwrite", *sorted(folder.glob("day=2024*/*/*/*0.parquet")), "--type", "hour=text")
    assert stored(server, name).to_pydict() == {"n": [3, 0, 1], "hour": ["10", "9", "9"], "zip": ["a/b=", "007", "007"]}


def test_many_row_groups_stay_in_order(cli, server, name, tmp_path):
    want = pa.table({"n": np.arange(200_000)})
    lay_out(tmp_path, {f"train-{i}.parquet": want[i * 10_000 :][:10_000] for i in range(20)} | {"test.parquet": want})
    cli("put", name, tmp_path / "train-*")
    assert stored(server, name) == want


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        (pa.array([-1], pa.int32()), pa.array([2**32 - 1], pa.uint32()), pa.int64()),
        (pa.array([1]), pa.array([0.5], pa.float32()), pa.float64()),
        (pa.array([None]), pa.array([{"x": [1]}]), pa.struct([("x", pa.list_(pa.int64()))])),
        (pa.array([[], None]), pa.array([["a"]], pa.large_list(pa.large_string())), pa.large_list(pa.large_string())),
        (pa.array(["a", None]).dictionary_encode(), pa.array(["b"]), pa.string()),
        (pa.array([1], pa.timestamp("ms", "UTC")), pa.array([1], pa.timestamp("us", "UTC")), pa.timestamp("us", "UTC")),
        (pa.array([decimal.Decimal("-123.5")]), pa.array([decimal.Decimal("0.125")]), pa.decimal128(6, 3)),
        (pa.array([{"x": 1}, None]), pa.array([{"y": "a", "x": 2.5}]), pa.struct([("x", "f8"), ("y", "string")])),
    ],
)
def test_types_are_unified(cli, server, name, tmp_path, a, b, kind):
    cli("put", name, lay_out(tmp_path, {"1.parquet": pa.table({"c": a}), "2.parquet": pa.table({"c": b})}))
    assert_same(stored(server, name), pa.table({"c": pa.array(a.to_pylist() + b.to_pylist(), kind)}))


def test_columns_that_a_shard_lacks_are_null(cli, server, name, tmp_path):
    full = typed_table()
    lay_out(tmp_path, {"1.parquet": full.select(["small"]), "2.parquet": full.select(full.column_names[::-1])})
    assert b"null where shards lack it" in cli("put", name, tmp_path).stderr
    lacking = [dict.fromkeys(full.column_names) | row for row in full.select(["small"]).to_pylist()]
    assert stored(server, name).to_pylist() == lacking + full.to_pylist()


def test_text_shards_are_typed_as_one_file_would_be(cli, server, name, tmp_path):
    first = "zip,x,late,id,none\n12,1,,1,\n"
    second = gzip.compress(f"x,zip,late,id,none\n0.5,007,2024-01-31,{2**63},\n".encode())
    cli("put", name, lay_out(tmp_path, {"1.csv": first, "2.csv.gz": second, "3.csv.gz": gzip.compress(b"")}))
    want = {"zip": ["12", "007"], "x": [1, 0.5], "late": [None, dt.date(2024, 1, 31)]}
    assert stored(server, name) == pa.table(
        want | {"id": pa.array([1, 2**63], pa.uint64()), "none": pa.nulls(2, pa.string())}
    )


def test_json_shards_whose_first_has_only_empty_lists(cli, server, name, tmp_path):
    rows = [{"tags": [], "meta": {"a": None}}, {"tags": [{"k": 1}], "meta": {"b": "x"}, "late": 1.5}]
    cli("put", name, lay_out(tmp_path, {f"{i}.jsonl": json.dumps(row) for i, row in enumerate(rows)}))
    assert stored(server, name).to_pylist() == [
        {"tags": [], "meta": {"a": None, "b": None}, "late": None},
        {"tags": [{"k": 1}], "meta": {"a": None, "b": "x"}, "late": 1.5},
    ]


def times(values, unit):
    return pa.table({"n": pa.array(values, pa.timestamp(unit))})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"1.parquet": numbers(1), "2.parquet": numbers("a")}, ["1.parquet", "2.parquet", "int64", "utf8"]),
        ({"1.parquet": numbers(0.5), "2.parquet": numbers(2**53 + 1)}, ["2.parquet", '"n"']),
        ({"1.parquet": times([1], "ns"), "2.parquet": times([2**60], "us")}, ["2.parquet", '"n"']),
        ({"1.parquet": numbers(1), "2.parquet": "PAR1 cut short"}, ["2.parquet"]),
        ({"1.parquet": numbers(1), "config.json": "{}"}, ["config.json", "glob"]),
        ({"1.csv": "a,b\n1,2\n", "2.csv": "3,4\n"}, ["2.csv", "--header"]),
        ({"1.csv": "a,b\n1,2\n", "2.csv": "a,b\n1,2\n3\n"}, ["2.csv: line 3"]),
        ({"a=1/1.parquet": numbers(1), "2.parquet": numbers(1)}, ["2.parquet", "partitioned"]),
        ({"1.parquet": numbers(1), "_delta_log/0.json": "{}"}, ["Delta"]),
        ({"zarr.json": "{}"}, ["Zarr", "create_array"]),
        ({"_SUCCESS": ""}, ["no file"]),
    ],
)
def test_a_bad_shard_is_named_and_commits_nothing(cli, server, name, tmp_path, files, words):
    error = cli("put", name, lay_out(tmp_path, files), code=1).stderr.decode()
    assert all(word in error for word in words), error
    assert name not in names(server)


def test_a_file_is_not_loaded_twice(cli, name, tmp_path):
    lay_out(tmp_path, {"1.parquet": numbers(1)})
    assert b"named twice" in cli("put", name, tmp_path, tmp_path / "1.parquet", code=1).stderr


def test_the_first_shard_is_not_taken_for_the_name(cli, tmp_path):
    lay_out(tmp_path, {f"{i}.parquet": numbers(i) for i in range(3)})
    assert b"give a NAME" in cli("put", *tmp_path.iterdir(), code=2).stderr


def test_distinct_counts_by_partition(cli, name, tmp_path):
    files = {f"user={user}/{part}.csv": f"page\n{part}\n{user}\n" for user in (1, 9) for part in (1, 2)}
    cli("hll", "add", name, lay_out(tmp_path, files), "--key", "user", "--item", "page")
    rows = map(json.loads, cli("hll", "get", name, 1, 9, "--json").stdout.splitlines())
    assert [round(row["estimate"]) for row in rows] == [2, 3]
    lay_out(tmp_path / "bad", {"1.parquet": pa.table({"key": [1, 2], "item": [1, 2]})})
    lay_out(tmp_path / "bad", {"2.parquet": pa.table({"key": [1, None], "item": [1, 2]})})
    assert b"2.parquet: data row 2 has no key" in cli("hll", "add", name, tmp_path / "bad", code=1).stderr


@pytest.mark.parametrize("kind", ["parquet", "arrow", "csv"])
def test_get_writes_shards(cli, server, name, tmp_path, kind):
    store(server, name, want := pa.table({"n": np.arange(100_000)}))
    cli("get", name, folder := f"{tmp_path}/out/", "--shard-size", "300kB", "--format", kind)
    shards = [f"part-0000{i}.{kind}" for i in range(3)]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["_SUCCESS", *shards]
    assert ds.dataset(folder, format=kind).to_table() == want
    assert b"already holds" in cli("get", name, folder, code=1).stderr
    cli("put", name, "--overwrite", folder)
    assert stored(server, name) == want


def test_a_refused_get_leaves_no_folder(cli, server, name, tmp_path):
    store(server, name, pa.table({"c": ["ok"] * 100_000 + ["=1+1"]}))
    cli("get", name, f"{tmp_path}/out/", "--shard-size", "100kB", "--format", "csv", code=1)
    assert list(tmp_path.iterdir()) == []


def megatron(prefix, rows, dtype, documents=None):
    lengths, dtype = np.array([len(row) for row in rows], "<i4"), np.dtype(dtype)
    documents = np.array(documents or range(len(rows) + 1), "<i8")
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, {"u2": 8, "i4": 4}[dtype.str[1:]], len(rows), len(documents))
    offsets = (lengths.cumsum(dtype="<i8") - lengths) * dtype.itemsize
    index = header + lengths.tobytes() + offsets.tobytes() + documents.tobytes()
    return {f"{prefix}.idx": index, f"{prefix}.bin": np.concatenate(rows).astype(dtype).tobytes()}


def test_megatron_pairs(cli, server, name, tmp_path):
    rng = np.random.default_rng(0)
    rows = [rng.integers(0, 65536, n) for n in rng.integers(0, 100, 30_000)]
    lay_out(tmp_path, megatron("a", rows[:-5], "u2") | megatron("b", rows[-5:], "u2"))
    want = pa.table({"tokens": pa.array(rows, pa.list_(pa.uint16()))})
    cli("put", name, tmp_path)
    assert stored(server, name) == want
    for paths in (["b"], ["b.idx"], ["b.bin"], ["b.bin", "b.idx"]):
        cli("put", name, "--overwrite", *(tmp_path / path for path in paths))
        assert stored(server, name) == want[-5:]


def test_megatron_documents_and_damage(cli, server, name, tmp_path):
    files = megatron("a", [[1], [70_000, 3], [4]], "i4", documents=[0, 2, 3])
    cli("put", name, lay_out(tmp_path, files))
    want = {"tokens": [[1], [70_000, 3], [4]], "starts_document": [True, False, True]}
    assert stored(server, name).to_pydict() == want
    for path, content in files.items():
        for damaged in (content[:-4], content + b"more"):
            assert b"a.idx" in cli("put", name, "--append", lay_out(tmp_path, files | {path: damaged}), code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "1,2,5,1289241911.7\n2,3,-1,1289241912.5\n",
        "# Signed\n# FromNodeId\tToNodeId\tSign\n1\t2\t1\n2\t3\t-1\n",
        "# FromNodeId ToNodeId Sign\n1\t2\t1\n2\t3\t-1\n",
        "# FromNodeId ToNodeId Sign\n1 2 1\n2 3 -1\n",
    ],
)
def test_anf_takes_the_first_two_of_more_columns(text):
    done = run("anf", "-", "--json", stdin=text.encode())
    assert json.loads(done.stdout)["nodes"] == 3
    assert b"first two" in done.stderr
