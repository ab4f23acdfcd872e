"""Three members of etcd, with TLS and a password."""

import json
import signal
import subprocess

import pytest

from cluster_data import add_items, append, check, fill, health, retried, rows
from devcluster import Cluster, Etcd
from devserver import certificate
from relay import Relay

PASSWORD = "sesame/42"


def etcdctl(member, *args):
    return subprocess.run(["etcdctl", "--endpoints", member.url, *args], check=True, capture_output=True).stdout


@pytest.fixture
def members(tmp_path, monkeypatch):
    cert, key = certificate(tmp_path, "etcd")
    monkeypatch.setenv("ETCDCTL_CACERT", str(cert))
    flags = ["--cert-file", cert, "--key-file", key, "--pre-vote", "--bcrypt-cost", "4"]
    members = [Etcd(tmp_path / f"e{i}", "--name", f"e{i}", *flags, scheme="https", start=False) for i in range(3)]
    for member in members:
        member.relay = Relay(member.peer)
    peers = ",".join(f"e{i}=http://{member.relay.address}" for i, member in enumerate(members))
    try:
        for member in members:
            own = f"http://{member.relay.address}"
            member.flags += ["--initial-cluster", peers, "--initial-advertise-peer-urls", own]
            member.launch()
        for member in members:
            member.wait()
        yield members
    finally:
        for member in members:
            member.kill()


def test_service_goes_on_without_any_one_member(members, tmp_path, monkeypatch):
    states = [json.loads(etcdctl(m, "endpoint", "status", "-w", "json"))[0]["Status"] for m in members]
    for member, state in zip(members, states, strict=True):
        member.id, member.leads = state["header"]["member_id"], state["leader"] == state["header"]["member_id"]
    members.sort(key=lambda member: member.leads)  # nodes start with the first
    cluster = Cluster(members[0], tmp_path / "cluster", ["--tls-peer-ca", tmp_path / "etcd.crt", "--slots", "2"])
    for setup in (
        "user add root:root",
        f"user add flightd:{PASSWORD}",
        "user grant-role root root",
        "role add flightd",
        f"role grant-permission flightd --prefix readwrite {tmp_path}/cluster/",
        "user grant-role flightd flightd",
        "auth enable",
    ):
        etcdctl(members[0], *setup.split())
    urls = ",".join(member.url for member in members)
    try:
        for wrong in ("flightd:sesame", f"flightd:{PASSWORD}", 'flightd:"sesame', "flightd:ses,ame"):
            with pytest.raises(RuntimeError, match=r"refused this node|percent-encode") as refusal:
                cluster.add(etcd=urls.replace("//", f"//{wrong}@"))
            assert "ses" not in str(refusal.value).replace(str(tmp_path), "")
        first = cluster.add(etcd=urls.replace("//", "//flightd:sesame%2F42@"))
        monkeypatch.setenv("FLIGHTD_ETCD_PASSWORD", PASSWORD)
        second = cluster.add("--etcd-user", "flightd", etcd=urls)
        fill([first, second])

        def goes_on(name):
            retried(lambda: append(first, name, rows(0), token="once"))
            for i in range(10):
                append(cluster.nodes[i % 2], name, rows(i))
                add_items(cluster.nodes[i % 2], 0)
            assert not health(second)

        for member in members:
            member.relay.cut(None if member is members[0] else f"X-Server-From: {members[0].id:x}".encode())
        goes_on("cut off")
        for member in members:
            member.relay.mend()
        members[0].wait()
        members[1].process.send_signal(signal.SIGSTOP)
        goes_on("frozen")
        members[1].process.send_signal(signal.SIGCONT)
        members[2].kill()
        retried(lambda: check(second))
        goes_on("leader killed")
        assert not any("sesame" in node.log() for node in cluster.nodes)
    finally:
        cluster.kill()
