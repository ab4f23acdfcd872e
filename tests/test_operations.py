"""What an operator relies on: health, metrics, profiles, logs, shutdown, and the manual's limits."""

import fcntl
import http.client
import json
import re
import resource
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import grpc
import pytest
from pyarrow import flight

from array_client import finish
from cluster_data import append, eventually, rows, scan
from devserver import ROOT, binary, command

MANUAL = (ROOT / "docs" / "operations.md").read_text()
METRICS = ("--metrics", "127.0.0.1:0")
# HealthCheckResponse on the wire.
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def get(server, path):
    address = re.findall(r"metrics=(\S+)", server.log())[-1]
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def metrics(server):
    samples = (line.rpartition(" ") for line in get(server, "/metrics")[1].splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in samples}


def health(channel, method, service=b""):
    return channel.unary_stream(f"/grpc.health.v1.Health/{method}")(bytes([0x0A, len(service)]) + service, timeout=30)


def begin_upload(server):
    writer, results = server.client.do_put(command("table.put", name="t", mode="create"), rows(0).schema)
    writer.write_table(rows(0))
    eventually(lambda: metrics(server)["flightd_calls_in_progress"] == 1)
    return writer, results


def test_health_needs_no_credentials(start_server):
    server = start_server(*METRICS, env={"FLIGHTD_CREDENTIALS": "write:token"})
    with grpc.insecure_channel(server.address) as channel:
        for service in (b"", b"arrow.flight.protocol.FlightService"):
            assert list(health(channel, "Check", service)) == [SERVING]
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            list(health(channel, "Check", b"other"))
    assert get(server, "/healthz") == (200, "SERVING\n")


def test_metrics_count_calls_and_take_no_label_from_a_client(start_server):
    server = start_server(*METRICS)
    append(server, "private", rows(0, 1000))
    scan(server, "private")
    for op, error in (("describe", "NOT_FOUND"), ("private", "unknown op")):
        with pytest.raises(Exception, match=error):
            server.action(op, name="private too")

    found = metrics(server)
    assert found['flightd_calls_total{code="OK",method="DoPut",op="table.put"}'] == 1
    assert found['flightd_calls_total{code="NotFound",method="DoAction",op="describe"}'] == 1
    assert found['flightd_calls_total{code="InvalidArgument",method="DoAction",op=""}'] == 1
    assert found['flightd_call_seconds_count{method="DoGet",op="table.scan"}'] == 1
    for name in ('flightd_received_bytes_total{op="table.put"}', 'flightd_sent_bytes_total{op="table.scan"}'):
        assert found[name] == pytest.approx(rows(0, 1000).nbytes, rel=0.1)
    assert (found["flightd_calls_in_progress"], found["flightd_writable"]) == (0, 1)
    assert "private" not in "".join(found)
    served = set(re.findall(r"# TYPE (flightd_\w+)", get(server, "/metrics")[1]))
    assert served == set(re.findall(r"`(flightd_\w+)`", MANUAL))


def listening_ports(server):
    process = Path(f"/proc/{server.process.pid}")
    own = set()
    for fd in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            own.add(str(fd.readlink()))
    sockets = (line.split() for table in process.glob("net/tcp*") for line in table.read_text().splitlines()[1:])
    return sum(row[3] == "0A" and f"socket:[{row[9]}]" in own for row in sockets)


def test_metrics_and_profiles_are_served_only_if_asked_for(start_server):
    plain, observed = start_server(), start_server(*METRICS)
    assert (listening_ports(plain), listening_ports(observed)) == (1, 2)
    status, profile = get(observed, "/debug/pprof/goroutine?debug=1")
    assert status == 200 and "daemon.(*Daemon).serve" in profile


def test_json_logs(start_server):
    server = start_server(env={"FLIGHTD_LOG_FORMAT": "json", "FLIGHTD_LOG_LEVEL": "debug"})
    server.action("list")
    assert server.stop() == 0
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert [line["msg"] for line in lines] == ["serving", "call", "stopping", "draining", "stopped"]
    assert (lines[1]["op"], lines[1]["code"]) == ("list", "OK")


def test_a_shutdown_lets_calls_finish_and_refuses_new_clients(start_server):
    server = start_server(*METRICS)
    upload = begin_upload(server)
    with grpc.insecure_channel(server.address) as channel:
        watch = health(channel, "Watch")
        assert next(watch) == SERVING
        server.process.send_signal(signal.SIGTERM)
        assert next(watch) == NOT_SERVING
        assert get(server, "/healthz")[0] == 503
        eventually(lambda: listening_ports(server) == 1)
        with pytest.raises(flight.FlightUnavailableError):
            flight.connect(server.uri).list_actions()
        assert finish(*upload)["rows"] == 50
        assert server.process.wait(15) == 0  # the open watch does not hold it for the drain timeout
    server.start()
    assert scan(server, "t") == rows(0)


def test_a_shutdown_ends_calls_that_outlast_it(start_server):
    server = start_server(*METRICS, "--drain-timeout", "100ms")
    writer, results = begin_upload(server)
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(flight.FlightUnavailableError, match="shutting down"):
        results.read()
        writer.close()
    assert server.process.wait(15) == 0
    server.start()
    assert server.action("list")["datasets"] == []


def test_a_second_signal_does_not_wait(start_server):
    server = start_server(*METRICS, "--drain-timeout", "1h")
    upload = begin_upload(server)
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: "draining" in server.log())
    assert server.stop() == -signal.SIGTERM
    with pytest.raises(flight.FlightUnavailableError):
        finish(*upload)


def test_a_second_server_leaves_the_first_its_directory_and_socket(start_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    first = start_server("--socket", path)
    with pytest.raises(RuntimeError, match="in use"):
        start_server(data=first.data)
    with pytest.raises(RuntimeError, match="in use"):
        start_server("--socket", path)
    assert flight.connect(f"grpc+unix://{path}").list_actions()
    assert first.stop() == 0 and not path.exists()


def test_the_manual_has_every_flag_and_the_limits_defaults():
    usage = subprocess.check_output([binary(), "serve", "--help"], text=True)
    pages = MANUAL + (ROOT / "docs" / "cluster.md").read_text()
    assert [flag for flag in re.findall(r"^ {6}(--[\w-]+) .*  ", usage, re.MULTILINE) if f"`{flag}" not in pages] == []
    limits = re.findall(r"(--[\w-]+) (?:SIZE|N|DURATION) .*\(default (\w+)\)", usage)
    others = "--lease", "--repair-after", "--scrub-interval"
    defaults = {flag: re.sub(r"(?<=[hm])(0[ms])+$", "", value) for flag, value in limits if flag not in others}
    assert defaults == dict(re.findall(r"^\| `(--[\w-]+)` \| (\w+) \|", MANUAL.partition("## Limits")[2], re.MULTILINE))


def test_a_crash_does_not_look_like_a_mistake_in_the_flags(start_server):
    """The systemd unit does not restart after exit code 2."""
    server = start_server()
    resource.prlimit(server.process.pid, resource.RLIMIT_CORE, (0, 0))
    server.process.send_signal(signal.SIGQUIT)
    assert server.process.wait(60) == -signal.SIGABRT


def test_the_lock_file_keeps_a_second_server_out(start_server):
    server = start_server()
    with (server.data / ".lock").open() as lock_file:
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        server.kill()
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        with pytest.raises(RuntimeError, match="in use"):
            server.start()
    server.start()


def test_the_scrub_reports_damage_and_rewrites_the_catalog(start_server):
    server = start_server("--scrub-interval", "100ms")
    append(server, "t", rows(0))
    (segment,) = server.data.glob("*.seg")
    for path in (segment, server.data / "catalog.log"):
        with path.open("r+b") as file:
            file.write(b"damage")
    eventually(lambda: segment.name in server.log() and "catalog was damaged" in server.log())
    server.restart()
    assert server.action("describe", name="t")["rows"] == 50
