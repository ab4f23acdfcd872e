"""What a purge removes beside readers and tags, and from the catalog."""

import base64
import random
import re

import numpy as np
import pyarrow as pa
import pytest

import flightd
from devserver import command
from test_edit_files import HIDING, SECRET, eventually, holds, segments

SECRET_NUMBER = 0x0123456789ABCDEF


def is_stored(value, *servers):
    """Searches every file, and the manifests that the catalog holds in base64."""
    tails = (
        base64.b64decode(tail)
        for server in servers
        for path in server.data.rglob("catalog.log")
        for tail in re.findall(rb'"tail":"([^"]*)"', path.read_bytes())
    )
    return holds(value, *servers) or any(value in tail for tail in tails)


def test_a_reader_of_an_earlier_version_retains_no_later_row(db, server, name):
    table = db.create_table(name, {"id": [0], "word": ["public"]})
    take = server.client.do_exchange(command("table.take", name=name))
    assert take[1].schema.names == ["id", "word"]
    table.append({"id": [1], "word": [SECRET]})
    table.delete("id = 1")
    assert table.purge() == []
    assert not is_stored(SECRET.encode(), server)
    take[0].close()


@pytest.mark.parametrize("padding", [0, 5000], ids=["in the catalog", "in a manifest file"])
def test_replaced_attrs_are_removed(db, server, name, padding):
    array = db.create_array(name, [1, 2], attrs={"owner": SECRET, "padding": "x" * padding})
    server.action("array.commit", arrays=[{"name": name, "attrs": {"owner": "nobody"}}])
    array.tag("after")
    array[0] = 5
    assert is_stored(SECRET.encode(), server)
    assert array.purge() == ["after"]
    assert not is_stored(SECRET.encode(), server)
    assert (array.snapshot("after").attrs, array.snapshot("after")[:].tolist()) == ({"owner": "nobody"}, [1, 2])


@pytest.mark.parametrize("column", HIDING.values(), ids=HIDING)
@pytest.mark.parametrize("how", ["delete", "update", "drop", "append"])
def test_a_value_that_no_tag_shows_is_removed(db, server, name, column, how):
    rows = pa.table({"id": [0, 1, 2], "x": column})
    table = db.create_table(name, rows[:1] if how == "append" else rows)
    if how == "delete":
        table.delete("id = 1")
    elif how == "update":
        table.update(pa.table({"id": [1], "x": column[:1]}), "id")
    elif how == "drop":
        table.drop_columns("x")
    else:
        table.append(rows[1:])
        table.compact()
    table.tag("run", 1 if how == "append" else None)
    expected = table.snapshot("run").to_arrow().to_pylist()
    table.overwrite({"id": [7]})
    assert table.purge() == ["run"]
    assert not is_stored(SECRET.encode(), server)
    assert table.snapshot("run").to_arrow().to_pylist() == expected
    files = segments(server)
    table.purge()
    assert sorted(segments(server).values()) == sorted(files.values())
    db.drop(name, force=True)


@pytest.mark.parametrize("seed", range(3))
def test_tags_of_random_edits_keep_their_rows_and_share_their_files(start_server, seed):
    server, generator = start_server(), random.Random(seed)
    table = flightd.connect(server.address).create_table(
        "t", {"key": SECRET_NUMBER + np.arange(2000), "value": [f"<0:{i}>" + "x" * 200 for i in range(2000)]}
    )
    table.create_index("key")
    written, expected = {f"<0:{i}>" for i in range(2000)}, {}
    for step in range(1, 25):
        keys = generator.sample(table["key"].to_pylist()[:40], 3)
        if generator.random() < 0.5:
            table.delete("key IN :keys", keys=keys)
        else:
            values = [f"<{step}:{key - SECRET_NUMBER}>" for key in keys]
            table.update({"key": keys, "value": values}, "key")
            written |= set(values)
        if step % 2 == 0:
            table.tag(f"step-{step}")
            expected[f"step-{step}"] = table.to_arrow()
    table.purge()

    stored = b"".join(path.read_bytes() for path in segments(server))
    assert len(stored) < 3 * table.describe()["bytes"]
    shown = {value.rstrip("x") for rows in expected.values() for value in rows["value"].to_pylist()}
    assert {value.decode() for value in re.findall(rb"<\d+:\d+>", stored)} & written == shown
    shown_keys = {key for rows in expected.values() for key in rows["key"].to_pylist()}
    for key in set(range(SECRET_NUMBER, SECRET_NUMBER + 100)) - shown_keys:
        assert key.to_bytes(8, "little") not in stored
    server.restart()
    for tag, rows in expected.items():
        assert table.snapshot(tag).to_arrow() == rows
        assert table.snapshot(tag).get(rows["key"][:40]) == rows[:40]


def test_a_cluster_removes_rows_and_chunks_that_no_tag_shows(start_cluster):
    nodes = start_cluster("--lease", "2s", nodes=2).nodes
    db = flightd.connect(nodes[0].address)
    table = db.create_table("t", {"id": [0, 1, 2], "word": ["first", SECRET, "third"]})
    table.delete("id = 1")
    array = db.create_array("a", np.append(SECRET_NUMBER, np.arange(1, 100)), chunks=(1,))
    array[0] = 0
    for tag in range(70):  # more than one etcd transaction takes
        table.tag(f"run-{tag}")
    array.tag("run")
    table.delete("id = 0")
    array[1] = -1
    assert (len(table.purge()), array.purge()) == (70, ["run"])
    secrets = SECRET.encode(), SECRET_NUMBER.to_bytes(8, "little")
    eventually(lambda: not any(is_stored(secret, *nodes) for secret in secrets))
    db = flightd.connect(nodes[1].address)
    assert db.table("t").snapshot("run-69")["word"].to_pylist() == ["first", "third"]
    assert db.array("a").snapshot("run")[:].tolist() == list(range(100))
