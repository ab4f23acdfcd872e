"""Clusters that share an etcd, and catalogs of more than a page."""

import base64
import json
import shutil
import subprocess
import urllib.request

import pytest

from cluster_data import append, eventually, retried, rows, scan
from test_cluster_recover import halted

PAGE_RECORDS = 1000


def add_cluster(start_cluster, etcd, prefix):
    return start_cluster("--etcd-prefix", prefix, "--replicas", "1", etcd=etcd, nodes=1).nodes[0]


def read_keys(etcd, prefix):
    command = ["etcdctl", "--endpoints", etcd.url, "get", "--prefix", prefix, "--write-out", "json"]
    pairs = json.loads(subprocess.check_output(command)).get("kvs", [])
    return {base64.b64decode(pair["key"]).decode(): base64.b64decode(pair.get("value", "")) for pair in pairs}


def put_keys(etcd, values):
    puts = [
        {"request_put": {"key": base64.b64encode(key.encode()).decode(), "value": base64.b64encode(value).decode()}}
        for key, value in values.items()
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for start in range(0, len(puts), 100):
        opener.open(f"{etcd.url}/v3/kv/txn", json.dumps({"success": puts[start : start + 100]}).encode()).close()


def empty_etcd(etcd, nodes):
    etcd.kill()
    shutil.rmtree(etcd.data)
    etcd.start()
    for node in nodes:
        eventually(lambda node=node: halted(node))


def list_names(node):
    return [dataset["name"] for dataset in retried(lambda: node.action("list"))["datasets"]]


def test_a_recovery_touches_no_other_prefix(start_cluster, own_etcd):
    nodes = [add_cluster(start_cluster, own_etcd, prefix) for prefix in ("/prod2", "/prod/eu", "/prod")]
    for i, node in enumerate(nodes):
        append(node, f"t{i}", rows(i))
    nodes[-1].restart()  # which saves its listing of the catalog
    empty_etcd(own_etcd, nodes)
    put_keys(own_etcd, {"/production/setting": b"1"})
    for node in nodes:
        assert node.action("cluster.recover") == {"datasets": 1, "absent": [], "diverged": [], "lost": []}
    for i, node in enumerate(nodes):
        assert list_names(node) == [f"t{i}"]
        assert scan(node, f"t{i}")["id"][0].as_py() == i
    assert read_keys(own_etcd, "/production") == {"/production/setting": b"1"}


def test_a_prefix_inside_the_keys_of_another_is_refused(start_cluster, etcd, name):
    add_cluster(start_cluster, etcd, f"/{name}/a/")
    with pytest.raises(RuntimeError, match=f'share keys with the cluster under "/{name}/a/"'):
        add_cluster(start_cluster, etcd, f"/{name}/a/name/eu/")
    add_cluster(start_cluster, etcd, f"/{name}/b/cluster/")
    with pytest.raises(RuntimeError, match=f'share keys with the cluster under "/{name}/b/cluster/"'):
        add_cluster(start_cluster, etcd, f"/{name}/b/")


def test_a_catalog_of_several_pages_is_listed_and_recovered(start_cluster, own_etcd):
    node = add_cluster(start_cluster, own_etcd, "/big/")
    append(node, "t", rows(0))
    root = json.loads(read_keys(own_etcd, "/big/name/")["/big/name/t"])
    copies = {f"t{i:04}": {**root, "id": f"{i + 1:0{len(root['id'])}x}"} for i in range(2 * PAGE_RECORDS)}
    put_keys(own_etcd, {f"/big/name/{name}": json.dumps(copy).encode() for name, copy in copies.items()})
    node.restart()
    empty_etcd(own_etcd, [node])
    assert node.action("cluster.recover")["datasets"] == 1 + len(copies)
    assert list(read_keys(own_etcd, "/big/name/")) == [f"/big/name/{name}" for name in ["t", *copies]]
