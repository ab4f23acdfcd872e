"""What edits do to the files: how much they write, what purge leaves, and how they are mapped and copied."""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import flightd
from shell import run

ROWS = 40_000


def segments(*servers):
    return {path: path.stat().st_size for server in servers for path in server.data.glob("*.seg")}


def holds(text, *servers):
    return any(text in path.read_bytes() for server in servers for path in server.data.rglob("*") if path.is_file())


def eventually(condition):
    deadline = time.monotonic() + 60
    while True:
        try:
            if condition():
                return
        except FileNotFoundError:
            pass  # the sweep was quicker
        assert time.monotonic() < deadline
        time.sleep(0.05)


def corpus(db, name="t"):
    vectors = np.arange(ROWS * 64, dtype=np.int32).reshape(ROWS, 64)
    return db.create_table(name, {"id": np.arange(ROWS), "url": [f"u{i}" for i in range(ROWS)], "vector": vectors})


def edit_in_every_way(table):
    table.create_index("url")
    table.delete("id IN (0, 7, 8) OR id BETWEEN 9000 AND 9900")
    table.update({"id": [5, 30_000], "url": ["five", "far"]}, "id")
    table.add_columns({"score": np.arange(len(table)) / 2})
    table.delete("id % 100 = 1")
    table.update({"id": [5, 6], "score": [-1.0, None]}, "id")
    table.append([{"id": -1, "url": "new", "vector": [0] * 64, "score": 0.0}])
    table.drop_columns("id")
    table.rename_columns({"url": "link"})
    return table.to_arrow()


def test_an_edit_writes_what_it_changed(start_server):
    server = start_server()
    table = corpus(flightd.connect(server.address))
    for edit, values in (
        (lambda: table.delete("id = 5"), 0),
        (lambda: table.update({"id": [9, 20_000, 39_999], "url": ["a", "b", "c"]}, "id"), 0),
        (lambda: table.add_columns({"n": np.arange(ROWS - 1)}), 8 * ROWS),
        (lambda: table.update({"row": np.arange(ROWS - 1), "n": np.zeros(ROWS - 1, int)}), 8 * ROWS),
        (lambda: table.drop_columns("url"), 0),
    ):
        before = segments(server)
        edit()
        assert sum(size for path, size in segments(server).items() if path not in before) < values + 4096


def read_layers(part, width):
    """A reader of an edited part, from the description of table.map."""
    layers = [
        {**layer, "file": pa.ipc.open_stream(pa.memory_map(layer["path"])).read_all()} for layer in part["layers"]
    ]
    rows = np.arange(part["row"], part["row"] + part["rows"])
    columns = [None] * width
    for layer in reversed(layers):
        file = layer["file"]
        if layer["role"] == "gaps":
            rows = rows + np.append(0, file["deleted"])[np.searchsorted(file["kept"], rows, side="right")]
        elif layer["role"] == "columns":
            for column, place in zip(file.columns, layer["columns"], strict=True):
                if place >= 0:
                    columns[place] = column.take(rows)
    for layer in layers:
        if layer["role"] == "patch":
            entries = pc.index_in(rows, layer["file"].column(0))
            for column, place in zip(layer["file"].columns, layer["columns"], strict=True):
                if place >= 0:
                    columns[place] = pc.if_else(entries.is_valid(), column.take(entries), columns[place])
    return columns


def test_only_a_client_that_asks_for_layers_may_map_an_edited_table(server, name):
    table = corpus(flightd.connect(server.address), name)
    table.create_index("id")
    assert "reason" not in server.action("table.map", name=name)
    want = edit_in_every_way(table)
    assert "edited" in server.action("table.map", name=name)["reason"]
    first, renamed = server.action("table.map", name=name, start=3, layers=True)["parts"]
    assert read_layers(first, 3) == want[3:-1].columns
    assert read_layers(renamed, 3) == want[-1:].columns

    table.compact()
    parts = server.action("table.map", name=name)["parts"]
    assert pa.concat_tables(pa.ipc.open_stream(pa.memory_map(part["path"])).read_all() for part in parts) == want


def test_compaction_follows_a_large_delete_and_an_index_follows_an_append(start_server):
    server = start_server("--retention", "1ms")
    table = corpus(flightd.connect(server.address))
    table.create_index("id")
    table.delete("id % 2 = 0")
    eventually(lambda: "reason" not in server.action("table.map", name="t"))
    table.append({"id": np.arange(-5000, 0), "url": [""] * 5000, "vector": np.zeros((5000, 64), np.int32)})

    def indexed_rows():
        files = [pa.ipc.open_stream(path.read_bytes()).read_all() for path in segments(server)]
        return sorted(len(file) for file in files if file.column_names == ["code", "row"])

    eventually(lambda: indexed_rows() == [5000, ROWS // 2])
    assert table.get([-1, 39_999], "url")["url"].to_pylist() == ["", "u39999"]


SECRET = "a secret that is too long to lie inside a view"
WORDS = pa.array(["first word of some length", SECRET, "third word of some length"])
ORDERED = pa.DictionaryArray.from_arrays(pa.array([2, 1, 0], pa.int8()), WORDS, ordered=True)
HIDING = {
    "string": WORDS,
    "view": WORDS.cast(pa.string_view()),
    "dictionary": WORDS.dictionary_encode(),
    "ordered": ORDERED,
    "nested": pa.ListArray.from_arrays([0, 1, 2, 3], pa.StructArray.from_arrays([ORDERED], ["word"])),
    "dictionary of lists": pa.DictionaryArray.from_arrays([0, 1, 2], pa.ListArray.from_arrays([0, 1, 2, 3], ORDERED)),
    "list view": pa.ListViewArray.from_arrays([0, 1, 2], [1, 1, 1], WORDS),
}


@pytest.fixture(scope="module")
def db(server):
    return flightd.connect(server.address)


def list_row_files(server):
    """The segments that have the column "id". Every purge writes a manifest again."""
    return {path for path in segments(server) if "id" in pa.ipc.open_stream(path.read_bytes()).schema.names}


@pytest.mark.parametrize("column", HIDING.values(), ids=HIDING)
@pytest.mark.parametrize("how", ["delete", "delete and compact", "update", "drop", "overwrite", "restore"])
def test_purge_leaves_a_value_in_no_file(server, db, name, column, how):
    rows = pa.table({"id": [0, 1, 2], "x": column})
    table = db.create_table(name, rows[:1] if how == "restore" else rows)
    if how.startswith("delete"):
        table.delete("id = 1")
    if how == "delete and compact":
        table.compact()
    elif how == "update":
        table.update(pa.table({"id": [1], "x": column[:1]}), "id")
    elif how == "drop":
        table.drop_columns("x")
    elif how == "overwrite":
        table.overwrite(pa.concat_tables([rows[:1], rows[2:]]))
    elif how == "restore":
        for _ in range(9):  # which are merged into one segment
            table.append(rows[1:2])
        table.compact()
        table.restore(1)
    want, version = table.to_arrow().to_pylist(), table.version
    assert table.purge() == []
    assert not holds(SECRET.encode(), server)
    assert (table.to_arrow().to_pylist(), table.version) == (want, version)
    files = list_row_files(server)
    table.purge()
    assert list_row_files(server) == files


@pytest.mark.parametrize("column", HIDING.values(), ids=HIDING)
def test_purge_removes_what_an_upload_hid_under_nulls(server, db, name, column):
    phones = pd.array([1, 0x0123456789ABCDEF, 3], "Int64")
    phones[1] = None
    masked = pa.StructArray.from_arrays([column], ["x"], mask=pa.array([False, True, False]))
    table = db.create_table(name, {"phone": pa.array(phones), "masked": masked})
    secrets, want = (SECRET.encode(), bytes.fromhex("efcdab8967452301")), list(table)
    assert all(holds(secret, server) for secret in secrets)
    table.purge()
    assert not any(holds(secret, server) for secret in secrets)
    assert list(table) == want


def test_purge_keeps_the_order_of_categories_in_every_segment(db, name):
    sizes = pa.array(["small", "secret", "medium", "large"])
    table = db.create_table(name, {"size": pa.DictionaryArray.from_arrays([3, 1], sizes, ordered=True)})
    table.append({"size": pa.DictionaryArray.from_arrays([2, 0], sizes, ordered=True)})
    table.delete("size = 'secret'")
    table.purge()
    assert [chunk.dictionary.to_pylist() for chunk in table["size"].chunks] == [["small", "medium", "large"]] * 2
    assert table["size"].to_pylist() == ["large", "medium", "small"]


def test_edits_survive_a_backup_an_import_and_a_purge_on_every_node(start_server, start_cluster, tmp_path):
    server = start_server()
    want = edit_in_every_way(corpus(flightd.connect(server.address)))
    run("backup", "--server", server.address, tmp_path / "copy")
    run("check", "--data", tmp_path / "copy")
    nodes = start_cluster("--lease", "2s").nodes
    run("cluster", "import", "--server", nodes[0].address, server.address)
    for copy in start_server(data=tmp_path / "copy"), nodes[1]:
        table = flightd.connect(copy.address).table("t")
        assert table.to_arrow() == want
        assert table.get(["five", "new"])["score"].to_pylist() == [-1, 0]

    key = 0x0123456789ABCDEF
    table.add_columns({"key": np.append(key, np.arange(len(want) - 1))})
    table.create_index("key")
    table.update({"key": [key], "link": [SECRET]}, "key")
    assert holds(SECRET.encode(), *nodes)
    table.delete("key = :key", key=key)
    table.purge()
    eventually(lambda: not holds(SECRET.encode(), *nodes) and not holds(key.to_bytes(8, "little"), *nodes))
    assert table.to_arrow(want.column_names) == want[1:]

    server.stop()
    gaps = next(path for path in segments(server) if pa.ipc.open_stream(path.read_bytes()).schema.names[0] == "kept")
    gaps.unlink()
    assert gaps.name.encode() in run("check", "--data", server.data, code=1).stdout
