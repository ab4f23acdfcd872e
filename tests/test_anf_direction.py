"""The default direction is rejected for a file that lists each undirected edge once."""

import json

import pytest

import flightd
from shell import names

# Node 10 is the centre of a star.
ASCENDING = [sorted((10, leaf)) for leaf in range(21) if leaf != 10]


@pytest.mark.parametrize("edges", [ASCENDING, [edge[::-1] for edge in ASCENDING]], ids=["ascending", "descending"])
def test_ordered_edges_need_a_direction(cli, db, server, name, tmp_path, edges):
    (path := tmp_path / "edges.txt").write_text("".join(f"{source} {target}\n" for source, target in edges))
    table, before = db.create_table(name, path), names(server)
    for argument in (path, name):
        assert b"--direction both if it is undirected" in cli("anf", argument, code=1).stderr
    with pytest.raises(flightd.InvalidArgumentError, match=r'all 20 edges .* direction="both"'):
        db.anf(table, sketches=name + "s", out=name + "o")
    assert names(server) == before
    assert json.loads(cli("anf", path, "--direction", "both", "--json").stdout)["top"][0]["key"] == 10
    assert db.anf(table, sketches=name + "s", out=name + "o", direction="in")["arcs"] == 20
    table.append({"src": edges[0][1:], "dst": edges[0][:1]})
    assert json.loads(cli("anf", name, "--json").stdout)["direction"] == "in"


def test_a_few_ordered_edges_get_a_note(cli):
    assert b"--direction both" in cli("anf", "-", stdin=b"1 2\n2 3\n").stderr
