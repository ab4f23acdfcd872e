"""Runs etcd and several flightd nodes on loopback: `make cluster`, the tests and the benchmarks."""

import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from devserver import Server


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Etcd:
    """An etcd of one member, or with `flags` and `start=False`, a member of a larger one."""

    def __init__(self, data: Path, *flags: str | Path, scheme: str = "http", start: bool = True) -> None:
        self.data = data
        self.url, self.peer = f"{scheme}://{free_address()}", f"http://{free_address()}"
        self.flags = [*flags]
        if start:
            self.start()

    def launch(self) -> None:
        """Starts the process. Later flags override earlier ones."""
        clients = ["--listen-client-urls", self.url, "--advertise-client-urls", self.url]
        peers = ["--listen-peer-urls", self.peer, "--initial-advertise-peer-urls", self.peer]
        self._health = f"http://{free_address()}"
        own = ["--initial-cluster", f"default={self.peer}", "--listen-metrics-urls", self._health]
        self.process = subprocess.Popen(
            ["etcd", "--data-dir", self.data, *clients, *peers, *own, *self.flags], stderr=subprocess.DEVNULL
        )

    def wait(self) -> None:
        """Returns once it has a leader."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), direct.open(f"{self._health}/health", timeout=5):
                return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"etcd did not start: {self.process.args!r}")

    def start(self) -> None:
        self.launch()
        self.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Cluster:
    """Nodes that share a prefix of an etcd."""

    def __init__(self, etcd: Etcd, directory: Path, flags: Sequence[str] = (), scheme: str = "grpc") -> None:
        self.etcd = etcd
        self.nodes: list[Server] = []
        self._directory = directory
        self._scheme = scheme
        self._flags = ["--etcd-prefix", f"{directory}/", *flags]

    def add(self, *flags: str, address: str | None = None, etcd: str | None = None) -> Server:
        """Starts another node. Its own flags override the cluster's."""
        address = address or free_address()
        own = [
            "--etcd",
            etcd or self.etcd.url,
            "--listen",
            address,
            "--advertise",
            f"{self._scheme}://{address}",
            *flags,
        ]
        self.nodes.append(Server(self._directory / f"node{len(self.nodes)}", [*self._flags, *own]))
        return self.nodes[-1]

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="flightd-cluster-") as directory:
        etcd = Etcd(Path(directory, "etcd"))
        cluster = Cluster(etcd, Path(directory))
        try:
            for port in (8815, 8816, 8817):
                print(cluster.add(address=f"127.0.0.1:{port}").uri, flush=True)
            print("Three nodes with two replicas are up. Ctrl-C stops them and removes their data.", flush=True)
            with suppress(KeyboardInterrupt):
                signal.pause()
        finally:
            cluster.kill()
            etcd.kill()


if __name__ == "__main__":
    main()
