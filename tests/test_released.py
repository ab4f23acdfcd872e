"""What earlier releases stored opens whole, and their programs are refused where they could misread."""

import json
import re
import shutil
from datetime import date

import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
from pyarrow import flight

import cluster_data as data
import flightd
from devserver import ROOT
from releases import FORMAT_1, FORMAT_2, LAST_RELEASE, run_released_client, use_release
from shell import run

BOTH_VERSIONS = rf"is flightd 0\.2\.0 or earlier and .* is flightd {re.escape(flightd.__version__)}"


@pytest.fixture(params=["node", "cluster"])
def start_nodes(request, start_server, start_cluster):
    return lambda: [start_server()] if request.param == "node" else start_cluster(*data.LEASE).nodes


def upgrade_nodes(nodes):
    for node in nodes:
        node.kill()
    for node in nodes:
        node.start()
    if len(nodes) > 1:
        data.retried(lambda: nodes[0].action("cluster.repair"))


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2])
def test_a_killed_release_leaves_data_that_opens(start_nodes, release):
    with use_release(release):
        nodes = start_nodes()
    data.fill(nodes)
    upgrade_nodes(nodes)
    for node in nodes:
        data.check(node)
        assert json.loads((node.data / "FORMAT").read_text())["flightd_format"] == 3
    data.add_items(nodes[0], 6)
    assert data.counts(nodes[-1]) == [7] * len(data.KEYS)
    with use_release(release), pytest.raises(RuntimeError, match="use a newer flightd"):
        nodes[0].restart()


WRITE_FORMAT_2 = """
import itertools, json, sys
from datetime import date
import flightd, numpy as np, xarray as xr

db = flightd.connect(sys.argv[1])
table = db.create_table("edited", {"url": list("abcd"), "author": list("wxyz"), "label": [0, 0, 1, 1]})
table.tag("original")
table.create_index("url")
table.update({"url": ["a"], "label": [5]}, key="url")
table.delete("author = 'x'")
table.add_columns({"score": [0.5, 1.5, 2.5]})
table.tag("scored")
table.drop_columns("author")
table.rename_columns({"label": "spam"})

visits = db.create_sketches("visits", key_columns={"url": str, "day": date})
visits.add({"url": ["/", "/", "/a"], "day": [date(2025, 1, day) for day in (1, 2, 2)], "item": [[1, 2], [2, 3], [4]]})

grid = db.create_array("grid", np.arange(48.0).reshape(6, 8), chunks=(1, 8))
grid.set_layouts([(6, 1)])
grid.tag("original")
grid[2, 3] = -1

source = xr.Dataset({"t": (("time", "lat"), np.arange(12.0).reshape(4, 3) / 2 + 280, {"units": "K"})}, attrs={"n": 1})
source = source.assign_coords(time=xr.date_range("2020", periods=4), lat=[-10, 0, 10], name=("lat", list("sen")))
source.t.encoding = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 280.0, "_FillValue": -1}
db.put_dataset("climate", source)

corpus = db.create_table("corpus", {"id": range(1001), "tokens": [[i] * (i % 17) for i in range(1001)]})
runs = []
for options in ({"pad": 0}, {"pad": 0, "bucket_by": "tokens"}, {"pack": 8, "eos": -1, "columns": ["tokens"]}):
    loader = corpus.loader(3, rank=1, world_size=2, **options)
    loader.set_epoch(4)
    epoch = [batch["tokens"].tolist() for batch in loader]
    list(itertools.islice(loader, 70))
    runs.append([options, loader.state_dict(), epoch[70:]])
print(json.dumps(runs))
"""


def test_every_feature_of_format_2_opens(start_nodes):
    with use_release(FORMAT_2):
        nodes = start_nodes()
    training_runs = json.loads(run_released_client(FORMAT_2, WRITE_FORMAT_2, nodes[0].address))
    upgrade_nodes(nodes)
    db = flightd.connect(nodes[-1].address)

    table = db.table("edited")
    assert table.to_arrow().to_pydict() == {"url": list("acd"), "spam": [5, 1, 1], "score": [0.5, 1.5, 2.5]}
    assert table.describe()["indexes"] == ["url"] and table.get(["d", "a"])["spam"].to_pylist() == [1, 5]
    original = {"url": list("abcd"), "author": list("wxyz"), "label": [0, 0, 1, 1]}
    assert table.snapshot("original").to_arrow().to_pydict() == original
    assert table.snapshot("scored")[1] == {"url": "c", "author": "y", "label": 1, "score": 1.5}
    table.append({"url": ["e"], "spam": [0], "score": [3.5]})
    assert table.get(["e"]).to_pylist() == [{"url": "e", "spam": 0, "score": 3.5}]

    visits = db.sketches("visits")
    assert visits.item_type is None
    visits.add(("/a", date(2025, 1, 2)), [4, 5])
    visits.add(("/", date(2025, 1, 2)), ["1", "3"])
    assert visits.item_type == "int64"
    assert {row["url"]: round(row["estimate"]) for row in visits.rollup("url").to_pylist()} == {"/": 3, "/a": 2}

    grid, cells = db.array("grid"), np.arange(48.0).reshape(6, 8)
    np.testing.assert_array_equal(grid.snapshot("original")[:], cells)
    cells[2, 3] = -1
    assert grid.layouts == ((6, 1),)
    np.testing.assert_array_equal(grid[:, 3], cells[:, 3])
    np.testing.assert_array_equal(grid[:], cells)

    climate = xr.Dataset(
        {"t": (("time", "lat"), np.arange(12.0).reshape(4, 3) / 2 + 280, {"units": "K"})}, attrs={"n": 1}
    )
    climate = climate.assign_coords(time=xr.date_range("2020", periods=4), lat=[-10, 0, 10], name=("lat", list("sen")))
    xr.testing.assert_identical(xr.open_dataset("climate", engine="flightd", uri=nodes[-1].address).load(), climate)

    for options, state, remaining_batches in training_runs:
        loader = db.table("corpus").loader(3, rank=1, world_size=2, **options)
        loader.load_state_dict(state)
        assert [batch["tokens"].tolist() for batch in loader] == remaining_batches


SAVE_FORMAT_1_STATE = """
import itertools, json, sys, flightd
loader = flightd.connect(sys.argv[1]).table(sys.argv[2]).loader(3, rank=1, world_size=2, bucket_by=sys.argv[3] or None)
loader.set_epoch(4)
whole = [batch["id"].to_pylist() for batch in loader]
list(itertools.islice(loader, 70))
print(json.dumps([loader.state_dict(), whole[70:]]))
"""


@pytest.mark.parametrize("bucket_by", ["", "tokens"])
def test_a_loader_state_of_format_1_resumes_in_its_order(start_server, bucket_by):
    with use_release(FORMAT_1):
        server = start_server()
    data.append(server, "t", pa.table({"id": range(1001), "tokens": [[0] * (i % 17) for i in range(1001)]}))
    state, rest = json.loads(run_released_client(FORMAT_1, SAVE_FORMAT_1_STATE, server.address, "t", bucket_by))
    server.restart()
    loader = flightd.connect(server.address).table("t").loader(3, rank=1, world_size=2, bucket_by=bucket_by or None)
    loader.load_state_dict(state)
    assert "id" not in state and [batch["id"].to_pylist() for batch in loader] == rest


def test_nodes_of_two_releases_never_share_a_cluster(start_cluster):
    with use_release(LAST_RELEASE):
        cluster = start_cluster(*data.LEASE, nodes=1)
    with pytest.raises(RuntimeError, match=f"{BOTH_VERSIONS}.*stop all nodes"):
        cluster.add()
    data.append(cluster.nodes[0], "t", data.rows(0))
    cluster.nodes[0].restart()
    shutil.rmtree(cluster.nodes[0].data.with_name("node1"))  # so that only etcd can refuse the next node
    with use_release(LAST_RELEASE), pytest.raises(RuntimeError, match="this release reads up to format 2"):
        cluster.add()


def test_clients_refuse_a_server_of_another_release(start_server):
    with use_release(LAST_RELEASE):
        server = start_server()
    with pytest.raises(flightd.InvalidArgumentError, match=BOTH_VERSIONS):
        flightd.connect(server.address)
    assert re.search(BOTH_VERSIONS, run("ls", "--server", server.address, code=1).stderr.decode())


def test_the_server_refuses_a_client_of_another_release(server):
    options = flight.FlightCallOptions(headers=[(b"flightd-version", b"9.1.0")])
    message = f"the client is flightd 9.1.0 and the server is flightd {flightd.__version__}"
    with pytest.raises(pa.ArrowInvalid, match=message):
        list(server.client.do_action(("list", b""), options))


def test_all_programs_have_one_version(server):
    version = flightd.__version__
    assert run("version").stdout.split()[1].decode() == server.action("server.info")["version"] == version
    connector = ROOT / "spark-connector"
    assert f"flightd-spark</artifactId>\n  <version>{version}<" in (connector / "pom.xml").read_text()
    assert f'VERSION = "{version}"' in (connector / "src/main/java/flightd/spark/Node.java").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
