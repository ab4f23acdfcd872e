import os
import uuid
from pathlib import Path

import pytest

import flightd
from devcluster import Cluster, Etcd
from devserver import Server, binary
from shell import run


@pytest.fixture(scope="session", autouse=True)
def embedded_binary():
    """Makes flightd.open start the binary under test."""
    os.environ["FLIGHTD_BINARY"] = str(binary())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that a file's tests share; they keep apart by `name`."""
    shared = Server(tmp_path_factory.mktemp("data"))
    yield shared
    shared.kill()
    assert "panic" not in shared.log()


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of the test's own: start_server(*flags, data=None, env=None)."""
    started = []

    def start(*flags, data=None, env=None):
        started.append(Server(data or tmp_path / f"data{len(started)}", flags, env))
        return started[-1]

    yield start
    for own in started:
        own.kill()


@pytest.fixture
def db(server):
    return flightd.connect(server.address)


@pytest.fixture
def cli(server):
    """Runs the command against `server`: cli(*args, stdin=b"", code=0)."""
    return lambda *args, **options: run(*args, env={"FLIGHTD_SERVER": server.address}, **options)


@pytest.fixture
def name():
    """A dataset name that no other test uses."""
    return f"d{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FLIGHTD_TEST_DATA")):
        pytest.skip("FLIGHTD_TEST_DATA names no folder of public data; see docs/architecture.md")
    return Path(folder)


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    shared = Etcd(tmp_path_factory.mktemp("etcd"))
    yield shared
    shared.kill()


@pytest.fixture
def own_etcd(tmp_path):
    """An etcd that the test may harm."""
    own = Etcd(tmp_path / "etcd", "--heartbeat-interval", "20", "--election-timeout", "200")
    yield own
    own.kill()


@pytest.fixture
def start_cluster(etcd, tmp_path):
    """Starts clusters of the test's own, with two replicas: start_cluster(*flags, nodes=3)."""
    started = []

    def start(*flags, nodes=3, etcd=etcd, scheme="grpc"):
        started.append(Cluster(etcd, tmp_path / f"cluster{len(started)}", flags, scheme))
        for _ in range(nodes):
            started[-1].add()
        return started[-1]

    yield start
    for own in started:
        own.kill()
        assert not any("panic" in node.log() for node in own.nodes)
