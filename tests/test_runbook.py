"""Each section of the cluster's runbook, in the trouble that it is for."""

import re
import shutil
import subprocess

import pytest
from pyarrow import flight

from cluster_data import LEASE, add_items, append, check, eventually, fill, health, retried, rows, scan, slots
from devserver import ROOT, binary
from shell import ENV


def test_the_runbook(start_cluster, own_etcd, tmp_path):
    runbook = (ROOT / "docs/cluster.md").read_text().partition("\n## Runbook")[2].partition("\n## ")[0]
    scripts = dict(re.findall(r"### ([^\n]+).*?```sh\n(.*?)```", runbook, re.DOTALL))
    own_etcd.kill()
    own_etcd.flags += ["--quota-backend-bytes", str(4 << 20)]
    own_etcd.start()
    cluster = start_cluster(*LEASE, "--slots", "3", etcd=own_etcd)
    first, second, third = cluster.nodes
    (tmp_path / "flightd").symlink_to(binary())
    env = {**ENV, "PATH": f"{tmp_path}:{ENV['PATH']}", "BACKUPS": str(tmp_path), "NODE": third.uri}

    def sh(script, **options):
        own = {"FLIGHTD_SERVER": cluster.nodes[-1].address, "ETCDCTL_ENDPOINTS": own_etcd.url}
        return subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env | own, capture_output=True, **options)

    def follow(heading):
        done = sh(scripts.pop(heading), text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    sh("etcdctl snapshot save empty.db", check=True)
    fill(cluster.nodes)
    first.stop()
    first.start()
    assert "0 short" in follow("Restarting or upgrading")

    own_etcd.kill()
    shutil.rmtree(own_etcd.data)
    peers = f"--initial-cluster default={own_etcd.peer} --initial-advertise-peer-urls {own_etcd.peer}"
    sh(f"etcdctl snapshot restore empty.db --data-dir {own_etcd.data} {peers}", check=True)
    own_etcd.start()
    assert follow("etcd was restored or lost") == "recovered 3 datasets\nnothing is lost\n"
    retried(lambda: check(second))

    eventually(lambda: sh("etcdctl put ballast", input=b"x" * 1_000_000).returncode)
    with pytest.raises(flight.FlightUnavailableError, match=r"quota.*alarm disarm"):
        append(first, "u", rows(0))
    check(first)
    follow("etcd is at its quota")
    retried(lambda: append(first, "u", rows(0), token="once"))

    eventually(lambda: all(node["live"] for node in first.action("cluster.status")["nodes"]))
    follow("A node is full, or is to go")
    assert slots(first)[third.uri] == 0
    assert "restored 4 datasets" in follow("Backing up and restoring")

    cluster.kill()
    last = cluster.add()
    eventually(lambda: health(last) == {"unavailable": 3})
    eventually(lambda: sum(node["live"] for node in last.action("cluster.status")["nodes"]) == 1)
    assert re.search(r"(?m)^u +table.*\n(.*\n)*abandoned slots 0 1 2", follow("A slot's nodes are gone for good"))
    restored = sh("flightd restore monday --overwrite", text=True)
    assert restored.returncode == 0, restored.stderr
    check(last)
    add_items(last, 0)
    assert scan(last, "u").num_rows == 50
    assert not scripts
