"""The Python client's sketches and graphs."""

from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import flightd
from sketch_oracle import build_sketch, read_sketch


def test_adding_and_counting(db, name):
    visits = db.create_sketches(name)
    visits.add(1, ["a", "b", "a"])
    visits.add(1, "c")
    visits.add(1, [])
    visits.add([2, -3], [[1, 2, 3, 4], [5]])
    visits.add(pl.DataFrame({"key": [2, 2], "item": [4, 6]}))
    visits.add(duckdb.sql("select 9 as key, range as item from range(7)"))
    assert (len(visits), list(visits), visits.lg_k) == (4, [-3, 1, 2, 9], 12)
    assert visits[1] == visits.estimate(1) == pytest.approx(3, abs=0.01)
    assert visits.estimate(np.array([9, 7, 2, 9])) == pytest.approx([7, 0, 5, 7], abs=0.01)
    assert visits.get([7])["estimate"].to_pylist() == [None]
    assert len(visits.estimate([])) == 0
    assert visits.union([[2, -3], [2, 9]])["estimate"].to_pylist() == pytest.approx([6, 7], abs=0.01)
    assert visits.scan(start=0, stop=9).read_all()["key"].to_pylist() == [1, 2]
    assert duckdb.sql("select round(sum(estimate)) from visits").fetchall() == [(16,)]
    visits.delete(1)
    assert 1 not in visits and 2 in visits
    with pytest.raises(KeyError):
        visits[1]
    with pytest.raises(flightd.InvalidArgumentError, match="2 keys"):
        visits.add([1, 2], ["a"])


def test_keys_of_several_columns(db, name):
    first, second = date(2025, 3, 1), date(2025, 3, 2)
    pages = db.create_sketches(name, key_columns={"url": str, "day": date})
    pages.add(("/", first), ["ann", "bob"])
    pages.add(("/", "2025-03-02"), "bob")
    pages.add([("/a", first), ("/a", second)], [["cy"], ["ann", "dee", "eve"]])
    log = pd.DataFrame({"day": pd.to_datetime(["2025-03-02"]), "url": pd.Categorical(["/b"]), "user": ["ann"]})
    pages.add(log, log["user"])
    pages.add(pl.DataFrame({"url": ["/b"], "day": [second], "item": ["bob"]}))
    assert list(pages) == [("/", first), ("/", second), ("/a", first), ("/a", second), ("/b", second)]
    assert pages["/", first] == pages.estimate(("/", first)) == pytest.approx(2, abs=0.01)
    assert pages.estimate([("/a", second), ("/b", first)]) == pytest.approx([3, 0], abs=0.01)
    assert pages.estimate(log) == pytest.approx([2], abs=0.01)
    assert pages.get([]).column_names == ["url", "day", "estimate"]
    unions = pages.union([[("/", first), ("/a", first)], []])
    assert unions["estimate"].to_pylist() == pytest.approx([3, 0], abs=0.01)

    assert pages.rollup("url", top=2)["url"].to_pylist() == ["/a", "/"]
    assert pages.rollup([], "day >= :since", since=second)["estimate"].to_pylist() == pytest.approx([4], abs=0.01)
    assert pages.scan("url IN :urls", urls=["/b"]).read_all()["day"].to_pylist() == [second]
    pages.delete(("/b", second))
    assert pages.prune("day < :since", since=second) == 2
    assert ("/", first) not in pages and len(pages) == 2
    for keys in ("/", ("/",), ["/", "/a"], {"url": ["/"]}):
        with pytest.raises(flightd.InvalidArgumentError, match="day"):
            pages.estimate(keys)
    with pytest.raises(TypeError, match="sketch"):
        pages.scan(sketch=True)


def test_a_handle_follows_its_key_through_overwrites(db, name):
    handle = db.create_sketches(name)
    for kind, key in ((int, 5), (str, "five"), (bytes, b"\0"), (datetime, datetime(2025, 3, 1, 9, tzinfo=UTC))):
        db.create_sketches(name, key_columns={kind.__name__: kind}, overwrite=True)
        handle.add(key, iter([1, 2]))
        assert (list(handle), round(handle[key]), handle.estimate([key, key]).shape) == ([key], 2, (2,))
        assert round(handle.union([[key]])["estimate"][0].as_py()) == 2
    with pytest.raises(flightd.InvalidArgumentError, match="float"):
        db.create_sketches(name + "2", key_columns={"x": float})


def test_many_keys_come_back_in_order(db, name):
    sketches = db.create_sketches(name, bounds=[0, 1000, 10**6])
    keys = np.random.default_rng(0).permutation(400_000)
    sketches.add(np.concatenate([keys, keys[keys % 2 == 1]]), np.arange(600_000))
    np.testing.assert_allclose(sketches.estimate(keys), 1 + keys % 2, atol=0.01)
    with pytest.raises(flightd.InvalidArgumentError, match="1000000"):
        sketches.add(np.arange(2 * 10**6), np.arange(2 * 10**6))


def test_sketches_go_both_ways_with_datasketches(db, name):
    sketches = db.create_sketches(name)
    sketches.merge(5, build_sketch(range(50)).compact)
    sketches.add(5, range(40, 60))
    back = read_sketch(sketches.get([5], sketches=True)["sketch"][0].as_py())
    assert back.estimate == pytest.approx(60, abs=0.1)


def test_anf_on_a_path(db, name):
    edges = db.create_table(name, {"a": [1, 2, 3], "b": [2, 3, 4]})
    graph = db.anf(edges, sketches=name + "s", out=name + "o", source="a", target="b", lg_k=12)
    assert graph["nodes"] == 4
    assert graph["neighbourhood"][:4] == pytest.approx([4, 7, 9, 10], rel=0.01)
    assert db.table(name + "o")["distance_sum"].to_pylist() == pytest.approx([0, 1, 3, 6], rel=0.01)
    assert db.sketches(name + "s").get([4], n=12)["n_over_distance"][0].as_py() == pytest.approx(2, rel=0.01)
    with pytest.raises(flightd.AlreadyExistsError):
        db.anf(name, sketches=name + "s", out=name + "o", source="a", target="b")
