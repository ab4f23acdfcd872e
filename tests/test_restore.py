"""A restore keeps ids, versions, tags, indexes and shared files, and trusts nothing that it is sent."""

import itertools
import random
import shutil

import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
from pyarrow import flight

import flightd
from devserver import ROOT, Server, command, ticket
from shell import run
from test_access import connect
from test_edit_files import segments


def restore(backup, server, *args, **options):
    return run("restore", backup, *args, "--server", server.address, **options).stderr.decode()


def list_identities(db):
    return {d["name"]: (d["id"], d["version"]) for d in db._session.action("list")["datasets"]}


def create_climate(**variables):
    return xr.Dataset({name: ("time", np.array(values, "f8")) for name, values in variables.items()})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A server with every kind of dataset, and its backup."""
    directory = tmp_path_factory.mktemp("source")
    server = Server(directory / "data")
    try:
        db = flightd.connect(server.address)
        table = db.create_table("edited", {"id": range(20_000), "vector": np.ones((20_000, 16))})
        table.create_index("id")
        for i in range(125):  # more tags than one etcd transaction takes
            if i % 2:
                table.delete(f"id = {i}")
            table.tag(f"run-{i}")
        table.drop_index("id")
        log = db.create_table("log", {"kind": pa.array(["a", "b"]).dictionary_encode()})
        for _ in range(3):
            log.append({"kind": pa.array(["c"]).dictionary_encode()})
        log.compact()
        log.tag("second", 2)
        grid = db.create_array("grid", np.arange(40_000.0).reshape(200, 200), chunks=(10, 200))
        grid.set_layouts([(200, 50)])
        grid.tag("original")
        grid[3, 4] = -1
        db.put_dataset("climate", create_climate(t=[280, 281], u=[1, 2]))
        db.create_sketches("visits").add([1, 1, 2], ["x", "y", "x"])
        edges = db.create_table("edges", {"src": range(100), "dst": [(i + 1) % 100 for i in range(100)]})
        db.anf(edges, sketches="balls", out="centrality", direction="both")
        db.sketches("balls").delete([7])
        run("backup", directory / "backup", "--server", server.address)
        yield db, directory / "backup"
    finally:
        server.kill()


def check_equal(actual, expected):
    assert list_identities(actual) == list_identities(expected)
    for name, versions in {"edited": [None, "run-0", "run-77"], "log": [None, 1, 3, "second"]}.items():
        copy, original = actual.table(name), expected.table(name)
        assert [v for v in copy.versions() if v["tags"]] == [v for v in original.versions() if v["tags"]]
        for version in versions:
            assert copy.snapshot(version).to_arrow() == original.snapshot(version).to_arrow()
    assert "indexes" not in actual.table("edited").describe()
    assert actual.table("edited").snapshot("run-77").get([76])["id"].to_pylist() == [76]
    for version, index in itertools.product([None, "original"], [np.s_[:], np.s_[:, 4]]):
        assert np.array_equal(*(db.array("grid").snapshot(version)[index] for db in (actual, expected)))
    assert actual.sketches("visits").item_type == expected.sketches("visits").item_type == "string"
    assert actual.sketches("visits").estimate([1, 2]).round().tolist() == [2, 1]
    balls = [db.sketches("balls") for db in (actual, expected)]
    assert balls[0].describe()["graph"] == balls[1].describe()["graph"]
    assert balls[0].get(range(100), sketches=True, n=100) == balls[1].get(range(100), sketches=True, n=100)


def test_a_restore_is_faithful_into_a_cluster_and_back(source, start_server, start_cluster, tmp_path):
    expected, backup = source
    state = expected.table("edited").snapshot("run-9").loader(1000, seed=0).state_dict()
    nodes, single = start_cluster("--slots", "5", nodes=2).nodes, start_server()
    assert restore(backup, nodes[0]) == ""
    check_equal(flightd.connect(nodes[1].address), expected)
    run("backup", tmp_path / "second", "--server", nodes[1].address)
    restore(tmp_path / "second", single)
    single.restart()
    db = flightd.connect(single.address)
    check_equal(db, expected)
    assert sum(segments(single).values()) < 1.05 * sum(path.stat().st_size for path in backup.glob("*.seg"))
    loader = db.table("edited").snapshot("run-9").loader(1000, seed=0)
    loader.load_state_dict(state)
    assert len(list(loader)) == 20

    # The tags of the replaced dataset give way to those of the backup in one commit.
    cluster_db = flightd.connect(nodes[0].address)
    cluster_db.table("edited").tag("later")
    restore(backup, nodes[0], "edited", "--overwrite", "--force")
    check_equal(cluster_db, expected)


def test_an_id_and_a_version_never_name_two_contents(start_server, tmp_path):
    first, second = start_server(), start_server()
    db, other_db = flightd.connect(first.address), flightd.connect(second.address)
    table = db.create_table("t", {"n": [1]})
    table.tag("run")
    run("backup", tmp_path / "old", "--server", first.address)
    identity = table.describe()["id"]
    table.overwrite({"n": [2]})
    later = table.snapshot()
    run("backup", tmp_path / "new", "--server", first.address)

    assert "has tags" in restore(tmp_path / "old", first, "--overwrite", code=1)
    assert "version 1 as version 3" in restore(tmp_path / "old", first, "--overwrite", "--force")
    table = db.table("t")
    assert (list_identities(db)["t"], table["n"].to_pylist(), later["n"].to_pylist()) == ((identity, 3), [1], [2])
    assert table.snapshot("run").version == 1

    assert "new id" in restore(tmp_path / "new", first, "t", "--as", "copy")
    assert list_identities(db)["copy"][0] != identity and db.table("copy").snapshot("run")["n"].to_pylist() == [1]

    # The second server makes its own version 2.
    restore(tmp_path / "old", second)
    other_db.table("t").overwrite({"n": [-2]})
    with pytest.raises(flightd.InvalidArgumentError, match="restored from an earlier backup"):
        other_db.table("t").loader(1).load_state_dict(later.loader(1).state_dict())
    assert "new id" in restore(tmp_path / "new", second, "--overwrite", "--force")
    assert list_identities(other_db)["t"][0] != identity and other_db.table("t")["n"].to_pylist() == [2]


def test_a_restore_replaces_a_corrupt_dataset(source, start_server):
    expected, backup = source
    server = start_server()
    restore(backup, server)
    server.stop()
    for path in segments(server):
        path.write_bytes(b"corrupt")
    server.start()
    restore(backup, server, "--overwrite", "--force")
    check_equal(flightd.connect(server.address), expected)


def test_an_xarray_dataset_is_restored_whole_or_not_at_all(source, start_server):
    server = start_server()
    db = flightd.connect(server.address)
    db.put_dataset("climate", create_climate(u=[5], v=[6]))
    db.create_table("climate/t", {"n": [1]})
    before = list_identities(db)
    assert "kind" in restore(source[1], server, "climate", "--overwrite", code=1)
    assert list_identities(db) == before
    db.drop("climate/t")
    restore(source[1], server, "climate", "--overwrite")
    assert set(list_identities(db)) == {"climate", "climate/t", "climate/u"}
    restored = xr.open_dataset("climate", engine="flightd", uri=server.address).load()
    xr.testing.assert_identical(restored, create_climate(t=[280, 281], u=[1, 2]))


@pytest.mark.parametrize("version", [1, 2])
def test_a_backup_of_an_earlier_format(start_server, tmp_path, version):
    backup = shutil.copytree(ROOT / f"tests/crash/testdata/format{version}", tmp_path / "backup")
    target = start_server()
    restore(backup, target)
    actual, expected = flightd.connect(target.address), flightd.connect(start_server(data=backup).address)
    assert list_identities(actual) == list_identities(expected) != {}
    for name in list_identities(expected):
        copy, original = actual[name], expected[name]
        if isinstance(original, flightd.Array):
            assert np.array_equal(copy[:], original[:])
        else:
            assert copy.scan().read_all().to_pylist() == original.scan().read_all().to_pylist()


def test_limited_credentials_restore_only_their_own_names(source, start_server):
    server = start_server(env={"FLIGHTD_CREDENTIALS": "read=shared/*;write=ann/*:ann write:admin"})
    as_ann, as_admin = {"FLIGHTD_TOKEN": "ann"}, {"FLIGHTD_TOKEN": "admin"}
    for name in ("edited", "grid", "visits", "balls", "climate"):
        restore(source[1], server, name, "--as", f"ann/{name}", env=as_ann)
    assert "log" in restore(source[1], server, "log", env=as_ann, code=5)

    # The id of a dropped dataset would give access to its retained versions.
    restore(source[1], server, "log", "--as", "shared/log", env=as_admin)
    with pytest.raises(flight.FlightUnauthorizedError):
        connect(server.uri, "Bearer ann").do_get(ticket("dataset.export", names=["shared/log"])).read_all()
    admin = flightd.connect(server.address, token="admin")
    snapshot = admin.table("shared/log").snapshot(1)
    admin.drop("shared/log", force=True)
    assert "new id" in restore(source[1], server, "log", "--as", "ann/log", env=as_ann)
    assert len(snapshot) == 2


def export_bytes(server, name):
    return b"".join(server.client.do_get(ticket("dataset.export", names=[name])).read_all()["data"].to_pylist())


def import_bytes(server, name, data):
    writer, reader = server.client.do_exchange(command("dataset.import", names=[name], overwrite=True, force=True))
    with writer:
        writer.begin(pa.schema({"data": pa.binary()}))
        writer.write_table(pa.table({"data": [data]}))
        writer.done_writing()
        return reader.read_all()


@pytest.mark.parametrize("kind", ["table", "array", "sketches"])
def test_a_corrupt_export_is_refused_or_stays_readable(db, server, name, kind):
    if kind == "table":
        table = db.create_table(name, {"id": [1, 2, 3], "word": pa.array(["a", "b", "c"]).dictionary_encode()})
        table.create_index("id")
        table.tag("first")
        table.delete("id = 2")
        table.update({"id": [3], "word": ["a"]}, "id")
    elif kind == "array":
        db.create_array(name, np.arange(6).reshape(2, 3), chunks=(1, 3))
    else:
        db.create_sketches(name).add([1, 2], [3, 4])
    data, generator = export_bytes(server, name), random.Random(0)
    for size in (0, 5, len(data) // 2, len(data) - 1):
        with pytest.raises(pa.ArrowInvalid, match="truncated"):
            import_bytes(server, name + "-copy", data[:size])
    assert name + "-copy" not in list_identities(db)
    refused_count = 0
    for _ in range(150):
        corrupt = bytearray(data)
        corrupt[generator.randrange(len(data))] ^= 1 << generator.randrange(8)
        try:
            import_bytes(server, name + "-copy", bytes(corrupt))
        except pa.ArrowInvalid:
            refused_count += 1
            continue
        operation = {"table": "table.scan", "array": "array.read", "sketches": "hll.scan"}[kind]
        server.client.do_get(ticket(operation, name=name + "-copy")).read_all()
    assert 0 < refused_count < 150


def test_an_import_cannot_reference_a_file_of_the_server(db, server, name):
    db.create_table(name, {"secret": [1, 2, 3]})
    data = export_bytes(server, name)
    history_end = data.index(b"}]}") + 3
    with pytest.raises(pa.ArrowInvalid):
        import_bytes(server, name + "-copy", data[:history_end] + b"\x03end")
    assert name + "-copy" not in list_identities(db)


def test_a_large_segment_is_spread_over_a_cluster(start_server, start_cluster):
    single, (node,) = start_server(), start_cluster("--replicas", "1", nodes=1).nodes
    values = np.arange(9_000_000)
    table = flightd.connect(single.address).create_table("t", {"n": values})
    table.append({"n": [-1]})
    table.tag("first", 1)
    run("cluster", "import", single.address, "--server", node.address)
    copy = flightd.connect(node.address).table("t")
    assert (copy.describe()["segments"], len(copy), copy[-1]) == (4, len(values) + 1, {"n": -1})
    assert np.array_equal(copy.snapshot("first")["n"], values)
