"""Builds and runs the real flightd binary, for the tests and the benchmarks."""

import functools
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyarrow import flight

ROOT = Path(__file__).resolve().parent.parent
# In either format of the log.
_SERVING = re.compile(r'(?:msg=serving address=|"msg":"serving","address":")([^\s"]+).*\n')


def go_build(package: str, module: Path = ROOT, name: str = "") -> Path:
    """Builds a Go command into bin/, unless it is up to date."""
    path = ROOT / "bin" / (name or Path(package).name)
    env = {**os.environ, "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", path, package], cwd=module, env=env, check=True)
    return path


@functools.cache
def binary() -> Path:
    """The flightd to run: $FLIGHTD_BINARY, or a build of this checkout."""
    given = os.environ.get("FLIGHTD_BINARY")
    return Path(given) if given else go_build("./cmd/flightd")


def certificate(directory: Path, name: str) -> tuple[Path, Path]:
    """Writes a certificate for 127.0.0.1 that is its own authority, and its key."""
    cert, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *subject, "-out", cert, "-keyout", key], check=True, capture_output=True)
    return cert, key


def command(op: str, **fields: Any) -> flight.FlightDescriptor:
    """The descriptor of a request."""
    return flight.FlightDescriptor.for_command(json.dumps({"op": op, **fields}))


def ticket(op: str, **fields: Any) -> flight.Ticket:
    """A request as a ticket."""
    return flight.Ticket(json.dumps({"op": op, **fields}))


class Server:
    """A `flightd serve` process on a free loopback port, with a stock client."""

    def __init__(self, data: Path, flags: Sequence[str] = (), env: Mapping[str, str] | None = None) -> None:
        self.data = data
        self.address = "127.0.0.1:0"
        self._flags = [str(flag) for flag in flags]
        self._env = {**os.environ, **(env or {})}
        self._log = tempfile.NamedTemporaryFile("a", prefix="flightd-", suffix=".log")  # noqa: SIM115
        self.start()

    def start(self) -> None:
        """Starts the process; after a stop, on the same address."""
        seen = len(self.log())
        self.process = subprocess.Popen(
            [binary(), "serve", "--data", self.data, "--listen", self.address, *self._flags],
            stderr=self._log,
            env=self._env,
        )
        deadline = time.monotonic() + 60
        while not (serving := _SERVING.search(self.log(), seen)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"flightd did not start:\n{self.log()[seen:]}")
            time.sleep(0.005)
        self.address = serving[1]
        self.uri = f"grpc://{self.address}"
        # A shared channel would still be backing off from the last process.
        self.client = flight.connect(self.uri, generic_options=[("grpc.use_local_subchannel_pool", 1)])

    def stop(self) -> int:
        """Shuts down cleanly, and returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self) -> None:
        """Sends SIGKILL."""
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        """Kills the process and starts another."""
        self.kill()
        self.start()

    def log(self) -> str:
        """All that the server has written to standard error."""
        return Path(self._log.name).read_text()

    def action(self, op: str, /, **fields: Any) -> Any:
        """Runs an action, and returns its result."""
        (result,) = self.client.do_action(flight.Action(op, json.dumps(fields).encode()))
        return json.loads(result.body.to_pybytes())

    def sent_bytes(self) -> int:
        """The bytes of all the batches that it has sent. It must have been started with --metrics."""
        address = re.findall(r"metrics=(\S+)", self.log())[-1]
        with urllib.request.urlopen(f"http://{address}/metrics") as reply:
            samples = re.findall(r"^flightd_sent_bytes_total\S* (\S+)$", reply.read().decode(), re.MULTILINE)
        return int(sum(map(float, samples)))

    def anonymous_bytes(self) -> int:
        """The process's resident memory that no file backs."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("RssAnon:")[2].split()[0])
