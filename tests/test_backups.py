"""Backups of a node and of a cluster, added to and restored."""

import json

from cluster_data import GRID, KEYS, add_items, append, check, counts, fill, rows, scan
from shell import run


def restore(directory, node, *args, **options):
    return run("restore", directory, *args, "--server", node.address, **options)


def test_a_cluster_s_backup_is_served_added_to_and_restored_anywhere(start_cluster, start_server, tmp_path):
    nodes = start_cluster("--sketch-memory", "4KiB").nodes
    fill(nodes)
    append(nodes[0], "u", rows(0))
    nodes[1].action("tag", name="u", tag="first")
    monday, tuesday = tmp_path / "monday", tmp_path / "tuesday"
    for path in nodes[0].data.rglob("*.seg"):  # other owners have sound copies
        with path.open("r+b") as file:
            file.write(b"damage")
    run("backup", monday, "--server", nodes[0].address)
    kept = {path: path.read_bytes() for path in monday.iterdir()}

    append(nodes[1], "u", rows(50))
    add_items(nodes[1], 0, KEYS + 10_000)
    assert "--base" in run("backup", monday, "--server", nodes[1].address, code=1).stderr.decode()
    run("backup", tuesday, "--base", monday, "--server", nodes[1].address)
    for path in tuesday.glob("*.seg"):
        assert path.stat().st_nlink == 1 + (monday / path.name).exists()
    assert sum(path.stat().st_size for path in tuesday.glob("*.seg") if path.stat().st_nlink == 2) > GRID.nbytes

    for target in (start_server(), start_cluster("--slots", "5", nodes=2).nodes[0]):
        assert json.loads(restore(tuesday, target, "--json").stdout) == {"restored": ["a", "s", "t", "u"]}
        check(target)
        assert counts(target, KEYS + 10_000) == [1] * len(KEYS)
        assert [scan(target, "u", **tag).num_rows for tag in ({}, {"tag": "first"})] == [100, 50]
    assert "exists" in restore(monday, target, "u", code=4).stderr.decode()
    restore(monday, target, "u", "--overwrite", "--force")
    assert scan(target, "u").num_rows == 50
    assert {path: path.read_bytes() for path in monday.iterdir()} == kept

    served = start_server(data=monday)
    check(served)
    add_items(served, 6)
    assert counts(served) == [7] * len(KEYS)
    nodes[0].stop()
    assert "not a backup" in restore(nodes[0].data, target, code=1).stderr.decode()


def test_damage_in_the_base_is_not_carried_over(start_server, tmp_path):
    server = start_server()
    fill([server])
    run("backup", tmp_path / "old", "--server", server.address)
    max((tmp_path / "old").glob("*.seg")).write_bytes(b"damage")
    run("backup", tmp_path / "new", "--base", tmp_path / "old", "--server", server.address)
    check(start_server(data=tmp_path / "new"))
