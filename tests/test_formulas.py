"""What formulas read, how they broadcast and reduce, and where their results go."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest

from array_client import assemble, assert_same, evaluate, exchange, explain, inline, read, store
from devserver import command, ticket

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(0)
CUBE = np.where(RNG.random((48, 9, 14)) < 0.1, np.nan, 280 + RNG.normal(size=(48, 9, 14))).astype(np.float32)
LAND = RNG.random((9, 14)) < 0.3
MONTHS = (np.arange(48) // 2 % 12).tolist()


def load(server):
    store(server, "t", CUBE, [5, 9, 14], dims=["time", "lat", "lon"], compression="zstd")
    store(server, "turned", CUBE.transpose(2, 0, 1).copy(), [4, 48, 3], dims=["lon", "time", "lat"])
    store(server, "land", LAND, [4, 5], dims=["lat", "lon"])
    store(server, "bare", LAND, [9, 3])


@pytest.fixture(scope="module")
def cube(server):
    load(server)
    return server


def check_selections(node):
    assert_same(read(node, "t", start=[1, 0, 2], shape=[44, 9, 11], step=[30, -1, 4]), CUBE[1:45:30, ::-1, 2:13:4])
    assert_same(read(node, "t", indices=[[40, 3, 4, 3], None, [13]], step=[1, 2, 1]), CUBE[[40, 3, 4, 3], ::2, 13:])
    ys, xs = [8, 0, 3, 3], [1, 13, 7, 7]
    assert_same(read(node, "t", points=[None, ys, xs]), CUBE[:, ys, xs])
    assert_same(read(node, "t", indices=[[], None, None]), CUBE[:0])


def check_broadcasting(node):
    got = evaluate(node, "where(land, nan, t - 2 * u)", {"land": "land", "t": "t", "u": "turned"})
    assert_same(assemble(got), np.where(LAND, np.nan, -CUBE))
    assert_same(assemble(evaluate(node, "t * land", {"t": "t", "land": "bare"})), CUBE * LAND)
    day = {"name": "t", "start": [7, 0, 0], "shape": [1, 9, 14]}
    got = evaluate(node, "t", {"t": day}, dims=["lon", "new", "lat"], shape=[14, 2, 9])
    assert_same(assemble(got), np.broadcast_to(CUBE[7].T[:, None], (14, 2, 9)))
    later = {"name": "t", "start": [1, 0, 0]}
    assert_same(assemble(evaluate(node, "b - a", {"a": "t", "b": later}, shape=[47, 9, 14])), np.diff(CUBE, axis=0))


def check_reductions(node):
    for fn, axes in [(fn, axes) for fn in ("sum", "mean", "var", "std", "max", "median") for axes in ([0], [1, 2])]:
        ddof = {"ddof": 1} if fn in ("var", "std") else {}
        reduce = {"fn": fn, "axes": axes, "skip_nan": True, **ddof}
        want = getattr(np, "nan" + fn)((CUBE * ~LAND).astype(np.float64), tuple(axes), keepdims=True, **ddof)
        got = assemble(evaluate(node, "t * ~land", {"t": "t", "land": "land"}, reduce=reduce))
        np.testing.assert_allclose(got, want, rtol=1e-12, err_msg=fn)
    for fn in ("any", "all"):
        got = assemble(evaluate(node, "t > 279", {"t": "turned"}, reduce={"fn": fn, "axes": [2]}))
        assert_same(got, getattr(np, fn)(CUBE > 279, axis=1, keepdims=True).transpose(2, 0, 1))


def check_anomalies(node):
    reduce = {"fn": "mean", "axes": [0], "groups": MONTHS, "skip_nan": True}
    want = np.stack([np.nanmean(CUBE[np.equal(MONTHS, month)], 0, np.float64) for month in range(12)])
    np.testing.assert_allclose(assemble(exchange(node, "array.reduce", name="t", **reduce)), want, rtol=1e-14)
    climatology = {"eval": {"expr": "t", "inputs": {"t": {"name": "t"}}, "reduce": reduce}}
    weights = np.cos(np.linspace(-1, 1, 9))
    inputs = {"t": "t", "normal": {**climatology, "indices": [MONTHS, None, None]}, "w": inline(weights, dims=["lat"])}
    anomalies = (CUBE - want[MONTHS]) * weights[:, None]
    np.testing.assert_allclose(assemble(evaluate(node, "(t - normal) * w", inputs)), anomalies, atol=1e-12)
    got = evaluate(node, "(t - normal) * w", inputs, reduce={"fn": "sum", "axes": [1, 2], "skip_nan": True})
    np.testing.assert_allclose(assemble(got).ravel(), np.nansum(anomalies, (1, 2)), atol=1e-10)
    endpoints = node.client.get_flight_info(
        command("array.eval", expr="t - m", inputs={"t": {"name": "t"}, "m": inputs["normal"]}, splits=7)
    ).endpoints
    got = assemble(*(node.client.do_get(endpoint.ticket).read_all() for endpoint in endpoints))
    np.testing.assert_allclose(got, CUBE - want[MONTHS], atol=1e-12)


CHECKS = [check_selections, check_broadcasting, check_reductions, check_anomalies]


@pytest.mark.parametrize("check", CHECKS)
def test_on_one_node(cube, check):
    check(cube)


def test_in_a_cluster(start_cluster):
    nodes = start_cluster().nodes
    load(nodes[0])
    for i, check in enumerate(CHECKS):
        check(nodes[i % 3])
    for i, reduce in enumerate([{"fn": "std", "axes": [0]}, {"fn": "mean", "axes": [0], "groups": MONTHS}]):
        last = evaluate(nodes[1], "t * t", {"t": "t"}, reduce=reduce, out={"name": f"out{i}"}).to_pylist()[-1]
        assert (last["local_cells"], last["remote_cells"]) == (CUBE.size, 0)
    np.testing.assert_allclose(read(nodes[2], "out0")[0], np.std(CUBE * CUBE, 0, np.float64), rtol=1e-12)


def test_a_read_sends_only_the_cells_asked_for(cube):
    reply = cube.client.do_get(ticket("array.read", name="t", points=[None, [1, 2], [3, 4]])).read_all()
    assert len(reply["values"].combine_chunks().flatten()) == 48 * 2


def test_a_missing_value_is_left_out(server, name):
    cells = np.array([[5, -9, 7], [-9, -9, -9]], np.int16)
    store(server, name, cells, [1, 2])
    for fn, want in {"sum": [12, 0], "min": [5, -9], "count": [2, 0], "mean": [6, np.nan], "all": [1, 1]}.items():
        got = assemble(exchange(server, "array.reduce", name=name, fn=fn, axes=[1], missing=-9))
        np.testing.assert_array_equal(got.ravel(), want)


def test_a_stored_result(cube, name):
    options = {"params": {"k": 273.15}, "dtype": "float16", "out": {"name": name}}
    assert evaluate(cube, "u - k", {"u": "turned"}, **options)["version"][-1].as_py() == 1
    assert cube.action("describe", name=name)["dims"] == ["lon", "time", "lat"]
    assert_same(read(cube, name), (CUBE - 273.15).astype(np.float16).transpose(2, 0, 1))
    evaluate(cube, "not land", {"land": "land"}, out={"name": name, "dims": []}, overwrite=True)
    assert "dims" not in cube.action("describe", name=name)
    assert_same(read(cube, name), ~LAND)
    plan = explain(cube, "land * t", {"t": "t", "land": "land"})
    assert (plan["inputs"], plan["input_chunks"], plan["dtype"]) == (["t", "land"], [10, 9], "float32")


def nested(depth):
    return {"eval": {"expr": "a", "inputs": {"a": nested(depth - 1)}}} if depth else {"name": "t"}


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("t +", {}, "position 4"),
        ("t + x", {}, 'no input or parameter "x"'),
        ("1 + 1", {}, "no input"),
        ("mean(t)", {}, "is a reduction"),
        ("__import__('os')", {}, "no input"),
        ("frobnicate(t)", {}, "no function"),
        ("sqrt(t, t)", {}, "takes 1"),
        ("t > 0 & t < 1", {}, "in brackets"),
        ("t + 9**9**9", {}, "bits"),
        ("where(t > 0, int8(t), 1000)", {}, "does not fit int8"),
        ("int8(2) ** int8(t - 281)", {}, "negative power"),
        ("t", {"params": {"t": 1}}, "both an input and a parameter"),
        ("t", {"dtype": "int32"}, "floats convert only"),
        ("t", {"dims": ["lat", "lon"]}, 'along "time"'),
        ("t", {"reduce": {"fn": "mean", "ddof": 1}}, "ddof"),
        ("t", {"reduce": {"fn": "mean", "axes": [0], "groups": [0, 1]}}, "2 labels"),
        ("t", {"reduce": {"fn": "mean", "axes": [1], "groups": [0] * 8 + [None]}}, "null"),
        ("int8(t)", {"reduce": {"fn": "max", "axes": [1], "groups": [1] * 9}}, "group 0 is empty"),
        ("int8(t)", {"reduce": {"fn": "max", "missing": 0.5}}, "does not fit"),
        ("t + a", {"inputs": {"a": {"name": "t", "shape": [2, 9, 14]}}}, "do not broadcast"),
        ("t + a + b", {"inputs": {"a": {"name": "turned"}, "b": {"name": "bare"}}}, "disagree by position"),
        ("a", {"inputs": {"a": {"name": "t", "indices": [[48], None, None]}}}, "index 48 is out of bounds"),
        ("a", {"inputs": {"a": {"name": "t", "step": [0, 1, 1]}}}, "step"),
        ("a", {"inputs": {"a": {"name": "t", "points": [[1], [1, 2], None]}}}, "equally long"),
        ("a", {"inputs": {"a": None}}, "just one of"),
        ("a", {"inputs": {"a": {"data": {"dtype": "int16", "shape": [2], "bytes": "AAAA"}}}}, "3 bytes"),
        ("a", {"inputs": {"a": nested(5)}}, "at most 4 deep"),
        (
            "a",
            {
                "inputs": {
                    "a": {
                        "eval": {**nested(1)["eval"], "dims": ["n", "time", "lat", "lon"], "shape": [10**6, 48, 9, 14]}
                    }
                }
            },
            "1024 MiB",
        ),
        ("+".join(f"a{i}" for i in range(33)), {"inputs": {f"a{i}": "t" for i in range(33)}}, "32 inputs"),
        ("+".join("(" + "+".join(f"t*{i}{j}" for j in range(30)) + ")" for i in range(1, 30)), {}, "1000 different"),
        ("(" * 300 + "t" + ")" * 300, {}, "256 deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_their_cause(cube, formula, options, message):
    inputs = {"t": "t", **options.get("inputs", {})}
    with pytest.raises(pa.ArrowInvalid, match=message):
        evaluate(cube, formula, inputs, **{key: value for key, value in options.items() if key != "inputs"})


def test_from_the_shell(cube, cli, name):
    formula = ["eval", "where(land, 0, x - k)", "x=t", "--param", "k=273", "--slice", "x=-10::3"]
    want = np.where(LAND, 0, CUBE[-10::3] - 273)
    assert_same(np.load(io.BytesIO(cli(*formula, "--file", "-").stdout)), want)
    cli(*formula, "--out", name)
    assert_same(read(cube, name), want)
    lines = cli(*formula, "--reduce", "max", "--axes", "1,2", "--skip-nan", "--json").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"axis 0": i, "value": pytest.approx(most)} for i, most in enumerate(np.nanmax(want, (1, 2)))
    ]
    assert b"needs --reduce" in cli(*formula, "--skip-nan", code=2).stderr
    cli("layouts", name, "4,2,2")
    assert b"layout" in cli("describe", name).stdout
    assert "layouts" not in json.loads(cli("layouts", name, "--none", "--json").stdout)
