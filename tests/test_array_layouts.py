"""Further copies of an array in other chunks, and commits over several arrays."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from array_client import assemble, assert_same, evaluate, exchange, explain, join, read, store, write
from devserver import ticket
from shell import run

MAPS, SERIES = [1, 12, 16], [40, 2, 2]
CUBE = np.random.default_rng(0).integers(0, 9, (40, 12, 16)).astype(np.int32)


def read_through(node, name, **box):
    """The cells of a box, and the chunks of the layout that served them."""
    reply = node.client.do_get(ticket("array.read", name=name, **box)).read_all()
    return assemble(reply), json.loads(reply.schema.metadata[b"chunks"])


def assert_every_layout_holds(node, name, want):
    """Reads each chunk of each layout as a box, which no other layout serves as cheaply."""
    facts = node.action("describe", name=name)
    used = []
    for chunks in [facts["chunks"], *facts.get("layouts", [])]:
        for corner in np.ndindex(*(-(-n // c) for n, c in zip(want.shape, chunks, strict=True))):
            box = tuple(slice(i * c, (i + 1) * c) for i, c in zip(corner, chunks, strict=True))
            got, served = read_through(node, name, start=[s.start for s in box], shape=want[box].shape)
            assert_same(got, want[box])
            used.append(served)
        assert chunks in used


def follow_numpy(nodes, name, steps):
    rng = np.random.default_rng(2)
    shapes = [[2, 64, 64], [64, 5, 64], [64, 64, 6]]
    model = np.full((20, 24, 28), -7, np.int32)
    facts = {"dtype": "int32", "fill": -7, "compression": "zstd", "chunks": shapes[0], "layouts": shapes[1:2]}
    nodes[0].action("array.create", name=name, shape=model.shape, **facts)
    for step in range(steps):
        node = nodes[step % len(nodes)]
        if step % 5 == 2:
            shape = [int(rng.integers(18, n)) for n in (26, 30, 34)]
            kept = tuple(slice(min(a, b)) for a, b in zip(shape, model.shape, strict=True))
            model, old = np.full(shape, -7, np.int32), model
            model[kept] = old[kept]
            node.action("array.resize", name=name, shape=shape)
        elif step % 5 == 3:
            node.action("array.layouts", name=name, chunks=[shapes[2:0:-1], shapes[1:], shapes[2:], []][step // 5 % 4])
        elif step % 5 == 4:
            evaluate(node, "a + 1", {"a": name}, out={"name": name})
            model += 1
        else:
            box = tuple(slice(*sorted(rng.choice(n + 1, 2, replace=False).tolist())) for n in model.shape)
            model[box] = rng.integers(0, 5, model[box].shape) if step % 3 else -7
            stage = write(node, name, [s.start for s in box], model[box], commit="stage")["stage"]
            node.action("array.commit", name=name, stages=[stage])
        assert_every_layout_holds(node, name, model)


def test_layouts_follow_every_kind_of_change(server, name):
    follow_numpy([server], name, 30)


def test_each_job_picks_the_cheapest(server, name):
    store(server, name, CUBE, MAPS)
    assert server.action("array.layouts", name=name, chunks=[SERIES, MAPS, SERIES])["layouts"] == [SERIES]
    point, day = {"start": [0, 5, 5], "shape": [40, 1, 1]}, {"start": [3, 0, 0], "shape": [1, 12, 16]}
    for box, want in ((point, SERIES), (day, MAPS), ({}, MAPS), ({"points": [None, [1, 9], [2, 9]]}, SERIES)):
        assert explain(server, "a", {"a": {"name": name, **box}})["layouts"] == [want]
    plan = exchange(server, "array.reduce", name=name, fn="mean", explain=True, **point)["plan"][0].as_py()
    assert json.loads(plan)["input_chunks"] == [1]
    evaluate(server, "a", {"a": {"name": name, **point}}, out={"name": name + "out"})
    assert server.action("describe", name=name + "out")["chunks"] == MAPS
    assert_same(read(server, name + "out"), CUBE[:, 5:6, 5:6])


def test_versions_rechunks_and_purges_keep_layouts(server, name):
    store(server, name, CUBE, MAPS, layouts=[[40, 6, 4]])
    write(server, name, [3, 3, 3], np.full((1, 1, 1), 99, np.int32))
    server.action("restore", name=name, version=2)
    server.action("purge", name=name)
    assert_every_layout_holds(server, name, CUBE)
    exchange(server, "array.rechunk", name=name, chunks=[2, 12, 16], out={"name": name}, overwrite=True)
    assert server.action("describe", name=name)["layouts"] == [[40, 6, 4]]
    assert_every_layout_holds(server, name, CUBE)


def test_a_sparse_array_gains_a_layout_at_once(server, name):
    server.action("array.create", name=name, dtype="int8", shape=[10**6, 10**6], chunks=[1, 10**4])
    write(server, name, [77, 5], np.ones((1, 1), np.int8))
    server.action("array.layouts", name=name, chunks=[[10**4, 10]])
    got, served = read_through(server, name, start=[0, 5], shape=[10**4, 1])
    assert (served, np.flatnonzero(got).tolist()) == ([10**4, 10], [77])


@pytest.mark.parametrize(
    ("chunks", "message"),
    [(None, "needs chunks"), ([[1, 1]], "rank"), ([[0, 1, 1]], "at least 1"), ([[n, 1, 1] for n in range(1, 6)], "4")],
)
def test_bad_layouts_are_refused(server, name, chunks, message):
    store(server, name, CUBE, MAPS)
    with pytest.raises(pa.ArrowInvalid, match=message):
        server.action("array.layouts", name=name, chunks=chunks)


def commit_several(node, name):
    a, b, old = name + "a", name + "b", store(node, name + "old", CUBE, MAPS)
    facts = {"dtype": "int32", "shape": [30, 12, 16], "chunks": [4, 12, 16], "layouts": [[40, 6, 4]]}
    stages = [write(node, n, [0, 0, 0], CUBE[:30], commit="stage", create=facts)["stage"] for n in (a, b)]
    items = [{"name": n, "create": facts, "stages": [stage]} for n, stage in zip((a, b), stages, strict=True)]
    items = [{"name": old, "drop": True}, *items]
    made = node.action("array.commit", arrays=items)
    assert [array.get("version") for array in made["arrays"]] == [None, 1, 1]
    assert node.action("array.commit", arrays=items) == made
    with pytest.raises(pa.ArrowKeyError):
        read(node, old)

    grow = {"shape": CUBE.shape}
    items = [
        {"name": n, "stages": [write(node, n, [30, 0, 0], CUBE[30:], commit="stage", **grow)["stage"]], **grow}
        for n in (a, b)
    ]
    with pytest.raises(flight.FlightError, match=r"ABORTED.*if_version"):
        node.action("array.commit", arrays=[items[0], {**items[1], "if_version": 7}])
    assert_same(read(node, a), CUBE[:30])
    node.action("array.commit", arrays=[{**item, "if_version": 1, "attrs": {"days": 40}} for item in items])
    for n in (a, b):
        assert node.action("describe", name=n)["attrs"] == {"days": 40}
        assert_every_layout_holds(node, n, CUBE)


def test_one_commit_creates_grows_and_drops(server, name):
    commit_several(server, name)


def test_a_commit_that_widens_an_array_may_blank_its_chunks(server, name):
    store(server, name, np.ones((4, 2), np.int8), [2, 2])
    stage = write(server, name, [2, 0], np.zeros((2, 4), np.int8), commit="stage", shape=[4, 4])["stage"]
    server.action("array.commit", arrays=[{"name": name, "shape": [4, 4], "stages": [stage]}])
    assert_same(read(server, name), np.pad(np.ones((2, 2), np.int8), (0, 2)))


def test_a_stage_fits_only_what_it_was_written_for(server, name):
    facts = {"dtype": "int32", "shape": CUBE.shape, "chunks": MAPS}
    stage = write(server, name, [0, 0, 0], CUBE, commit="stage", create=facts)["stage"]
    for change in ({"dtype": "float32"}, {"chunks": SERIES}, {"shape": [1, 12, 16]}):
        with pytest.raises(flight.FlightError, match=r"ABORTED.*nothing was committed"):
            server.action("array.commit", arrays=[{"name": name, "create": {**facts, **change}, "stages": [stage]}])
    with pytest.raises(pa.ArrowInvalid, match='"stage"'):
        write(server, name, [0, 0, 0], CUBE, create=facts)


def test_in_a_cluster(start_cluster, start_server, tmp_path):
    single, nodes = start_server(), start_cluster().nodes
    store(single, "moved", CUBE, MAPS, layouts=[[40, 6, 4]])
    run("backup", tmp_path / "backup", "--server", single.address)
    run("check", "--data", tmp_path / "backup")
    restored = start_server(data=tmp_path / "backup")
    run("cluster", "import", restored.address, "--server", nodes[0].address)
    for node in (restored, nodes[1]):
        assert_every_layout_holds(node, "moved", CUBE)

    follow_numpy(nodes, "a", 7)
    commit_several(nodes[1], "several")

    store(nodes[0], "maps", CUBE, MAPS)
    store(nodes[0], "series", CUBE, SERIES)
    assert join(nodes[1], "maps", "series", out={"name": "x"})["remote_cells"][-1].as_py() > 0
    nodes[2].action("array.layouts", name="maps", chunks=[SERIES])
    assert join(nodes[1], "maps", "series", out={"name": "y"})["remote_cells"][-1].as_py() == 0
    assert_same(read(nodes[2], "y"), 2 * CUBE)
