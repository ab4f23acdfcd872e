"""varlen arrays that examples/tokens writes, read through its own service and through --mount."""

import shutil
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pyarrow import flight

import flightd
from devserver import ROOT, Server, binary, command, go_build, ticket


@pytest.fixture(scope="module")
def program():
    return go_build("./examples/tokens")


@pytest.fixture(scope="module")
def lines():
    """The project's own manual and licence."""
    text = "".join(path.read_text() for path in [ROOT / "LICENSE", *sorted((ROOT / "docs").glob("*.md"))])
    return text.encode("ascii", "ignore").splitlines(keepends=True)


def tokenized(lines):
    return [[zlib.crc32(word) & 0xFFFF for word in line.split()] for line in lines]


@contextmanager
def writer(program, data):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program, "-data", data, "-listen", "127.0.0.1:0"], **pipes) as process:
        uri = process.stdout.readline().decode().strip()
        host = SimpleNamespace(uri=uri, client=flight.connect(uri), process=process)

        def append(lines):
            rows = Server.action(host, "describe", name="docs")["rows"] + len(lines)
            process.stdin.write(b"".join(lines))
            process.stdin.flush()
            deadline = time.monotonic() + 60
            while Server.action(host, "describe", name="docs")["rows"] < rows:
                assert time.monotonic() < deadline
                time.sleep(0.002)

        host.append = append
        try:
            yield host
        finally:
            process.terminate()


def scan(server, **fields):
    return server.client.do_get(ticket("table.scan", name="docs", **fields)).read_all()[0].to_pylist()


def go_scan(program, uri):
    out = subprocess.run([program, "-read", uri], stdout=subprocess.PIPE, text=True, check=True).stdout
    return [[int(word) for word in line.strip("[]").split()] for line in out.splitlines()]


def test_clients_stream_while_a_program_appends(program, lines, tmp_path, start_server):
    want = tokenized(lines)
    with writer(program, tmp_path) as host, ThreadPoolExecutor() as pool:
        mounted = start_server("--mount", f"docs={tmp_path / 'tokens'}")
        readers = [lambda: scan(host), lambda: scan(mounted)]
        readers += [lambda: go_scan(program, host.uri), lambda: go_scan(program, mounted.uri)]
        for start in range(0, len(lines), 400):
            reads = [pool.submit(read) for read in readers]
            for at in range(start, start + 400, 20):
                host.append(lines[at : at + 20])
            for rows in (read.result() for read in reads):
                assert len(rows) >= start and rows == want[: len(rows)]
        assert all(read() == want for read in readers)
        host.process.kill()
        assert scan(mounted) == want


@pytest.fixture
def mounted(program, lines, tmp_path, start_server):
    with writer(program, tmp_path) as host:
        host.append(lines)
    return start_server("--mount", f"docs={tmp_path / 'tokens'}")


def test_the_python_client(mounted, lines):
    want = tokenized(lines)
    docs = flightd.connect(mounted.address).table("docs")
    assert docs.schema == pa.schema({"values": pa.large_list(pa.uint16())})
    assert docs.to_arrow()[0].to_pylist() == want
    assert docs.take([7, 3])[0].to_pylist() == [want[7], want[3]]
    loaded = [
        row[:length].tolist()
        for batch in docs.loader(64, seed=1, pad=0, bucket_by="values")
        for row, length in zip(batch["values"], batch["values_length"], strict=True)
    ]
    assert loaded != want and sorted(loaded) == sorted(want)
    long = [row for row in want if len(row) > 12]
    assert scan(mounted, where="len(values) > 12") == long
    assert mounted.action("table.count", name="docs", where="len(values) > 12")["rows"] == len(long)
    assert "published" in mounted.action("table.map", name="docs")["reason"]
    assert [info.total_records for info in mounted.client.list_flights()] == [len(want)]
    assert mounted.client.get_flight_info(flight.FlightDescriptor.for_path("docs")).total_records == len(want)


def test_id_and_version_last_as_long_as_the_directory(mounted, program, lines, tmp_path):
    first = mounted.action("describe", name="docs")
    pin = {"id": first["id"], "version": first["version"]}
    with writer(program, tmp_path) as host:
        host.append(lines[:5])
    mounted.restart()
    assert mounted.action("describe", name="docs")["version"] == first["version"] + 5
    assert scan(mounted, **pin) == tokenized(lines)

    shutil.rmtree(tmp_path / "tokens")
    with pytest.raises(flight.FlightUnavailableError, match="tokens"):
        scan(mounted)
    with writer(program, tmp_path) as host:
        host.append(lines[::-1])
    for _ in range(2):
        assert scan(mounted) == tokenized(lines[::-1])
        with pytest.raises(KeyError, match="docs"):
            scan(mounted, **pin)
        mounted.restart()


def test_changes_are_refused(mounted, lines):
    flightd.connect(mounted.address).create_table("stored", {"x": [1]})
    for op, fields in [
        ("drop", {"name": "docs"}),
        ("rename", {"name": "docs", "to": "other"}),
        ("rename", {"name": "stored", "to": "docs", "overwrite": True}),
        ("hll.create", {"name": "docs"}),
        ("tag", {"name": "docs", "tag": "a"}),
        ("restore", {"name": "docs", "version": 2}),
        ("purge", {"name": "docs"}),
        ("table.delete", {"name": "docs", "where": "len(values) > 3"}),
        ("table.delete", {"name": "docs", "where": "len(values) < 0"}),
        ("table.alter", {"name": "docs", "rename": {"values": "v"}}),
        ("table.index", {"name": "docs", "column": "values"}),
        ("table.compact", {"name": "docs"}),
    ]:
        with pytest.raises(pa.ArrowInvalid, match="is published"):
            mounted.action(op, **fields)
    with pytest.raises(KeyError, match="no tag"):
        scan(mounted, tag="a")
    described = mounted.action("describe", name="docs")
    guard = {"if_id": described["id"], "if_version": described["version"]}
    puts = [("table.put", {"mode": mode}) for mode in ("create", "append", "overwrite")]
    for op, fields in [*puts, ("table.update", guard), ("table.add_columns", guard)]:
        with pytest.raises(pa.ArrowInvalid, match="is published"):
            put, _ = mounted.client.do_put(command(op, name="docs", **fields), pa.schema({"row": pa.int64()}))
            put.close()
    assert scan(mounted) == tokenized(lines)


def cli(*args):
    return subprocess.run([binary(), *map(str, args)], capture_output=True, text=True, timeout=60)


def test_a_backup_says_what_it_leaves_out(mounted, tmp_path, start_server):
    done = cli("backup", "--server", mounted.address, tmp_path / "copy")
    assert done.returncode == 0 and '"docs" is published' in done.stderr
    assert start_server(data=tmp_path / "copy").action("list") == {"datasets": []}


def test_bad_mounts(mounted, tmp_path):
    flightd.connect(mounted.address).create_table("stored", {"x": [1]})
    mounted.stop()
    tokens = tmp_path / "tokens"
    for flags, message in [
        (["--mount", tokens], "must be NAME=DIR"),
        (["--mount", f"a={tmp_path / 'absent'}"], "no such file"),
        (["--mount", f"a={mounted.data}"], "needs the directory of a varlen array"),
        (["--mount", f"a={tokens}", "--mount", f"a={tokens}"], "twice"),
        (["--mount", f"stored={tokens}"], "already exists"),
    ]:
        done = cli("serve", "--data", mounted.data, "--listen", "127.0.0.1:0", *flags)
        assert done.returncode == 2 and message in done.stderr


def test_a_cluster_refuses_a_mount(etcd, tmp_path):
    flags = ["--etcd", etcd.url, "--advertise", "grpc://127.0.0.1:1", "--mount", f"a={tmp_path}"]
    done = cli("serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *flags)
    assert done.returncode == 2 and "--mount cannot be used with --etcd" in done.stderr
