"""Tags, restores and purges, on one node and on three."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

import flightd
from devserver import Server
from shell import run


def values(table):
    return table.to_arrow()["n"].to_pylist()


def tagged_pair(db):
    """A table and an array whose first contents only a tag keeps."""
    table, array = db.create_table("t", {"n": [1]}), db.create_array("a", np.ones((4, 4)), chunks=(2, 2))
    table.append({"n": [2]})
    assert table.tag("first", 1) == 1
    array.tag("first")
    table.overwrite({"n": [3]})
    array[:] = 5
    assert table.purge() == array.purge() == ["first"]
    return table, array


def check_pair(db):
    table, array = db.table("t"), db.array("a")
    assert (values(table.snapshot("first")), values(table)) == ([1], [3])
    assert (array.snapshot("first")[:].sum(), array[:].sum()) == (16, 80)
    assert db.join("subtract", array, array.snapshot("first")).to_numpy().sum() == 64


def test_tags_last_through_a_kill_a_backup_and_an_import(start_server, start_cluster, tmp_path):
    server = start_server()
    tagged_pair(flightd.connect(server.uri))
    server.restart()
    check_pair(flightd.connect(server.uri))

    run("backup", tmp_path / "backup", "--server", server.address)
    run("check", "--data", tmp_path / "backup")
    check_pair(flightd.connect(start_server(data=tmp_path / "backup").uri))

    cluster = start_cluster()
    run("cluster", "import", server.address, "--server", cluster.nodes[0].address)
    cluster.add()
    cluster.nodes[0].action("cluster.drain", node=cluster.nodes[1].uri)
    cluster.nodes[1].kill()
    db = flightd.connect(cluster.nodes[3].uri)
    check_pair(db)
    assert db.table("t").restore("first") == 4
    assert values(db.table("t")) == [1]


def test_restore_makes_a_new_version_and_copies_nothing(start_server):
    server = start_server()
    db = flightd.connect(server.uri)
    table, array = tagged_pair(db)
    files = set(server.data.glob("*.seg"))
    assert table.restore("first") == 4
    array.restore("first")
    assert set(server.data.glob("*.seg")) == files
    table.append({"n": [9]})
    assert (values(table), array[:].sum()) == ([1, 9], 16)

    listed = table.versions()
    assert [(v["version"], v["tags"]) for v in listed] == [(1, ["first"]), (3, []), (4, []), (5, [])]
    assert listed[0]["time"] <= listed[-1]["time"] <= datetime.now(UTC)


def test_what_would_lose_a_tag_is_refused(server: Server, name):
    db = flightd.connect(server.uri)
    table = db.create_table(name, {"n": [1]})
    table.tag("run")
    table.tag("run")
    table.append({"n": [2]})
    db.create_table(name + "2", {"n": [3]})
    with pytest.raises(flightd.AlreadyExistsError, match="on version 1"):
        table.tag("run")
    for refused in (lambda: db.drop(name), lambda: db.rename(name + "2", name, overwrite=True)):
        with pytest.raises(flightd.InvalidArgumentError, match="has tags"):
            refused()
    with pytest.raises(flightd.InvalidArgumentError, match="taken for a version"):
        table.tag("17")
    with pytest.raises(flightd.NotFoundError, match="no tag"):
        table.snapshot("other")
    db.create_sketches(name + "s")
    with pytest.raises(Exception, match="only tables and arrays"):
        server.action("tag", name=name + "s", tag="run")

    assert table.tag("run", overwrite=True) == 2
    db.rename(name, name + "3")
    assert values(db.table(name + "3").snapshot("run")) == [1, 2]
    db.drop(name + "3", force=True)


def test_the_shell(server, name):
    def cli(*args, **options):
        return run(*args, "--server", server.address, **options).stdout.decode()

    table = flightd.connect(server.uri).create_table(name, {"n": [71]})
    cli("tag", name, "run")
    table.overwrite({"n": [82]})
    assert "71" in cli("head", name, "--at-version", "run")
    assert [cli("count", name, "--where", "n = 71", "--at-version", v) for v in ("run", "2")] == ["1\n", "0\n"]
    assert "run" in cli("purge", name)
    cli("rollback", name, "run")
    assert values(table) == [71]
    assert [v["tags"] for v in json.loads(cli("versions", name, "--json"))] == [["run"], [], []]
    cli("untag", name, "run")
    cli("tag", name, "second", 2)
    cli("drop", name, code=1)
    cli("drop", name, "--force")
