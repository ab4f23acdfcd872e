"""A set has one item type, and items of other types convert to it exactly or are refused."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

import flightd
from shell import run

DAY = date(2025, 3, 1)
MIDNIGHT = datetime(2025, 3, 1)
VISITS = {
    "integers.csv": "page,user\n/,1\n/,2\n/,3\n",
    "text.csv": "page,user\n/,1\n/,2\n/,3\n/,guest\n",
    "floats.csv": "page,user\n/,1.0\n/,2.0\n/,3.0\n/,\n",
}


def add_items(sketches, items, key=0):
    items = items if isinstance(items, pa.Array) else pa.array(items)
    sketches.add(pa.table({"key": [key] * len(items), "item": items}))


def export_sketch(sketches, key):
    return sketches.get([key], sketches=True)["sketch"][0].as_py()


@pytest.mark.parametrize(
    ("item_type", "native", "converted"),
    [
        ("int64", [0, -7, 2**53 - 1], [-0.0, -7.0, 2.0**53 - 1, np.nan, None]),
        ("int64", [7], pa.array([7], pa.float32())),
        ("int64", [0, -7, 8, -(2**63)], ["0", "-7", "8.00", str(-(2**63)), "", None]),
        ("int64", pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
        ("int64", [7, 8], [["7", None], ["8"]]),
        ("int64", [7], pa.array(["7"]).dictionary_encode()),
        ("float64", [-7.0, 2.0**60], [-7, 2**60]),
        ("float64", [7.0, 0.1, 1e-5, 2.5, 2.0**60], ["7", "0.1", "1e-05", "2.50", str(2**60)]),
        ("string", ["-7", "0", str(-(2**63))], [-7, 0, -(2**63)]),
        ("string", [str(2**64 - 1)], pa.array([2**64 - 1], pa.uint64())),
        ("string", ["-7", "0"], [-7.0, -0.0, np.nan]),
        ("string", ["2025-03-01"], [DAY]),
        ("string", ["é"], ["é".encode()]),
        ("binary", ["é".encode()], ["é"]),
        ("date32", [DAY], [MIDNIGHT]),
        ("date32", [DAY], ["2025-03-01", "2025-03-01 00:00:00"]),
        ("timestamp", [MIDNIGHT], [DAY]),
        ("timestamp", [MIDNIGHT], ["2025-03-01", "2025-03-01T01:00+01:00", "2025-03-01 00:00:00.000000000Z"]),
        ("timestamp", [MIDNIGHT.replace(microsecond=5)], ["2025-02-28 19:00:00.000005-05"]),
    ],
)
def test_items_convert_to_the_type_of_the_first_add(db, name, item_type, native, converted):
    sketches = db.create_sketches(name)
    add_items(sketches, native, key=0)
    assert sketches.item_type == item_type
    add_items(sketches, converted, key=1)
    assert export_sketch(sketches, 1) == export_sketch(sketches, 0)


@pytest.mark.parametrize(
    ("first", "texts"),
    [
        ([7], ["guest", "007", "+7", " 7", "7.", "7.5", "7e0", "1_0", str(2**64 + 7), str(-(2**63) - 1)]),
        ([2.0**53, 0.1], [str(2**53 + 1), "0.1000000000000000001", "1e999", "1e-999", "nan", ".1"]),
        ([DAY], ["2025-03-01 00:00:01", "2025-03-01T00:00Z", "2025-02-29", "20148"]),
        ([MIDNIGHT], ["2025-03-01 00:00:00.0000001", "never"]),
    ],
)
def test_other_text_counts_as_itself(db, name, first, texts):
    sketches, strings = db.create_sketches(name), db.create_sketches(name + "s")
    add_items(sketches, first)
    add_items(sketches, texts, key=1)
    add_items(strings, texts, key=1)
    assert export_sketch(sketches, 1) == export_sketch(strings, 1)


@pytest.mark.parametrize(
    ("item_type", "items", "message"),
    [
        (int, [1.0, 1.5], "row 1 has the float item 1.5"),
        (int, [[1.0], [2.0, np.inf]], r"row 1 has the float item \+Inf"),
        (int, [2.0**53], "not an exact integer"),
        (int, pa.array([2**24], pa.float32()), "not an exact integer"),
        (int, [DAY], "does not convert to the set's item_type int64"),
        (int, [b"1"], "does not convert"),
        (float, [2**53 + 1], f"integer item {2**53 + 1}"),
        (float, pa.array([2**64 - 1], pa.uint64()), f"integer item {2**64 - 1}"),
        (str, [1.5], "item_type is string"),
        (str, [MIDNIGHT], "does not convert"),
        (bytes, [1], "does not convert"),
        (date, [20148], "does not convert"),
        (date, [MIDNIGHT.replace(hour=1)], "not a midnight"),
        (date, [MIDNIGHT.replace(tzinfo=UTC)], "does not convert"),
        (datetime, [1.0], "does not convert"),
    ],
)
def test_inexact_items_are_refused(db, name, item_type, items, message):
    sketches = db.create_sketches(name, item_type=item_type)
    with pytest.raises(flightd.InvalidArgumentError, match=f"{name}.*{message}"):
        add_items(sketches, items)
    assert len(sketches) == 0


def test_only_an_added_item_sets_the_type(db, name):
    with pytest.raises(flightd.InvalidArgumentError, match='item_type is "int32"'):
        db.create_sketches(name, item_type="int32")
    sketches = db.create_sketches(name)
    for no_items in ([None], [""], pa.array([None], pa.float64()), pa.array([[]], pa.list_(pa.int8()))):
        add_items(sketches, no_items)
    with pytest.raises(flightd.InvalidArgumentError, match="round it"):
        add_items(sketches, pa.array([1000, 1], pa.timestamp("ns")))
    assert sketches.item_type is None
    add_items(sketches, [DAY])
    add_items(sketches, pa.array([None], pa.float64()))
    assert (sketches.item_type, sketches.describe()["version"]) == ("date32", 1)
    assert db.create_sketches(name, overwrite=True).item_type is None


def test_merged_sketches_must_have_the_item_type(db, name):
    source = db.create_sketches(name)
    add_items(source, [1, 2])
    exports = [
        source.get([0], sketches=True),
        source.scan(sketches=True).read_all(),
        source.rollup("key", sketches=True),
        source.union([[0]], sketches=True).append_column("key", [[0]]),
    ]
    strings = db.create_sketches(name + "s", item_type=str)
    for exported in exports:
        with pytest.raises(flightd.InvalidArgumentError, match="item_type int64 and the set has item_type string"):
            strings.merge(exported)
        copy = db.create_sketches(name + "c", overwrite=True)
        copy.merge(exported)
        add_items(copy, ["1", "2"])
        assert round(copy[0]) == 2

    serial = export_sketch(source, 0)
    with pytest.raises(flightd.InvalidArgumentError, match="count equal items twice"):
        strings.merge(0, serial, item_type=int)
    copy = db.create_sketches(name + "c", overwrite=True)
    copy.merge(0, serial)
    assert copy.item_type is None
    copy.merge(0, serial, item_type=int)
    assert copy.item_type == "int64"


def test_files_count_alike_in_any_order(cli, db, name, tmp_path):
    for file_name, text in VISITS.items():
        (tmp_path / file_name).write_text(text)
    for i, order in enumerate(itertools.permutations(VISITS)):
        for file_name in order:
            cli("hll", "add", f"{name}{i}", tmp_path / file_name, "--key", "page", "--item", "user")
        assert round(db.sketches(f"{name}{i}")["/"]) == 4, order
    cli("hll", "add", name + "all", *(tmp_path / file_name for file_name in VISITS), "--key", "page", "--item", "user")
    assert round(db.sketches(name + "all")["/"]) == 4
    cli("hll", "add", name, tmp_path / "floats.csv", "--item-type", "int64")
    assert b"int64" in cli("describe", name).stdout
    assert (
        b"have item_type int64"
        in cli("hll", "add", name, tmp_path / "text.csv", "--item-type", "string", code=1).stderr
    )


def test_python_counts_several_files_as_it_counts_each(db, name, tmp_path):
    for file_name, text in VISITS.items():
        (tmp_path / file_name).write_text(text.replace("user", "item"))
    visitors = db.create_sketches(name, key_columns={"page": str})
    visitors.add(tmp_path / "*.csv")
    assert round(visitors["/"]) == 4


def test_keys_of_other_types_never_become_other_keys(cli, db, name):
    cli("hll", "add", name, stdin=b"page,user\n7,ann\nhome,bob\n")
    cli("hll", "add", name, stdin=b"page,user\n7,ann\n007,cy\n")
    assert sorted(db.sketches(name)) == ["007", "7", "home"]
    cli("hll", "add", name + "codes", stdin=b"page,user\n7,ann\n007,cy\n")
    assert len(db.sketches(name + "codes")) == 2
    cli("hll", "add", name + "numbers", stdin=b"page,user\n7,ann\n")
    cli("hll", "add", name + "numbers", stdin=b"page,user\nhome,ann\n", code=1)
    with pytest.raises(flightd.InvalidArgumentError, match="the key needs"):
        db.sketches(name).add({"page": [7], "item": ["ann"]})


def test_the_type_survives_a_crash_and_a_backup(start_server, tmp_path):
    server = start_server()
    add_items(flightd.connect(server.address).create_sketches("s"), [1, 2])
    server.kill()
    server.start()
    run("backup", tmp_path / "backup", "--server", server.address)
    restored = start_server()
    run("restore", tmp_path / "backup", "--server", restored.address)
    for each in (server, restored):
        sketches = flightd.connect(each.address).sketches("s")
        add_items(sketches, ["1", "2"])
        assert round(sketches[0]) == 2


@pytest.mark.parametrize("node_count", [1, 3])
def test_concurrent_first_adds_agree(server, start_cluster, name, node_count):
    nodes = [server] if node_count == 1 else start_cluster(nodes=node_count).nodes
    clients = [flightd.connect(node.address) for node in nodes]
    forms = [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "2", "3"]] * 2
    with ThreadPoolExecutor(len(forms)) as pool:
        for _ in range(8):
            clients[0].create_sketches(name, overwrite=True)
            handles = [clients[i % node_count].sketches(name) for i in range(len(forms))]
            list(pool.map(add_items, handles, forms))
            assert round(handles[-1][0]) == 3
