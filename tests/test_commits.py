"""How writes commit: the commit mark, tokens after a lost reply, and versions after an overwrite."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
from pyarrow import flight

import array_client
import flightd
from devserver import binary, command
from shell import run
from table_client import put

OLD, NEW = np.array([1, 2, 3]), np.array([7, 8, 9])


class FaultyProxy:
    """A TCP proxy on loopback that breaks one connection, at the first bytes that contain `trigger`."""

    def __init__(self, server):
        host, port = server.address.split(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.trigger = None
        self._delayed = None
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def drop_reply(self, trigger):
        self.trigger = "reply", trigger

    def delay_request(self, trigger):
        """Disconnects the client, and keeps what it sent until `deliver_request`."""
        self.trigger = "request", trigger

    def deliver_request(self):
        upstream, data = self._delayed
        upstream.sendall(data)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                downstream, _ = self._listener.accept()
                upstream = socket.create_connection(self._target)
                for arguments in ((downstream, upstream, "request"), (upstream, downstream, "reply")):
                    threading.Thread(target=self._forward_bytes, args=arguments, daemon=True).start()

    def _forward_bytes(self, source, sink, direction):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                trigger = self.trigger
                if trigger and trigger[0] == direction and trigger[1] in data:
                    self.trigger = None
                    if direction == "reply":
                        break
                    source.settimeout(0.5)
                    with suppress(TimeoutError):
                        while more := source.recv(1 << 16):
                            data += more
                    self._delayed = sink, data
                    source.shutdown(socket.SHUT_RDWR)
                    return
                sink.sendall(data)
            source.shutdown(socket.SHUT_RDWR)
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(server):
    started = FaultyProxy(server)
    yield started
    started.close()


def fail_upload(server, data, op, **fields):
    """Uploads from a program that raises, which still ends its stream cleanly."""
    with (
        pytest.raises(pa.ArrowInvalid, match=r"nothing was committed.*write_metadata"),
        server.client.do_put(command(op, **fields), data.schema)[0] as writer,
    ):
        writer.write(data)
        raise OSError("the source failed")


def test_a_stock_upload_replaces_data_only_with_the_commit_mark(server, db, name):
    table, array = db.create_table(name, {"id": OLD, "n": OLD}), db.create_array(name + "a", OLD)
    row = pa.table({"id": [1], "n": [0]})
    fail_upload(server, row, "table.put", name=name, mode="overwrite")
    fail_upload(server, row, "table.update", name=name, key="id")
    fail_upload(server, array_client.pieces(([0], NEW[:1])), "array.write", name=array.name)
    assert (table.version, array.version) == (1, 1)

    empty = db.create_array(name + "e", shape=3, dtype=int)
    for data, request in (
        (row, command("table.put", name=name, mode="append")),
        (array_client.pieces(([0], NEW)), command("array.write", name=empty.name)),
    ):
        with server.client.do_put(request, data.schema)[0] as writer:
            writer.write(data)
    assert (len(table), empty[...].tolist()) == (4, NEW.tolist())


def test_python_finds_the_commit_of_a_lost_reply(proxy, db, name):
    db.create_table(name, {"id": [0], "n": [0]})
    table = flightd.connect(proxy.address).table(name)
    writes = [
        lambda: table.overwrite(iter([{"id": 1, "n": 1}])),
        lambda: table.append(iter([{"id": 2, "n": 2}])),
        lambda: table.append({"id": [3], "n": [3]}),
        lambda: table.update(iter([{"id": 4, "n": 4}]), "id", insert=True),
        lambda: table.add_columns({"m": m} for m in range(4)),
    ]
    for version, write in enumerate(writes, 2):
        proxy.drop_reply(b',"version":%d}' % version)
        assert write() == version == table.version
        assert proxy.trigger is None
    assert table[:].to_pydict() == {"id": [1, 2, 3, 4], "n": [1, 2, 3, 4], "m": [0, 1, 2, 3]}


def test_a_write_that_is_reported_as_failed_never_commits(proxy, db, name):
    table = db.create_table(name, {"text": ["first"]})
    proxy.delay_request(b"delayed row")
    with pytest.raises(flightd.UnavailableError, match="nothing was committed"):
        flightd.connect(proxy.address).table(name).append(iter([{"text": "delayed row"}]))
    proxy.deliver_request()
    for _ in range(3):
        table.append({"text": ["later"]})
    assert table["text"].to_pylist() == ["first", "later", "later", "later"]


def test_creates_and_computations_survive_a_lost_reply(proxy, db, name):
    proxied = flightd.connect(proxy.address)
    for create in (
        lambda: proxied.create_array(name, shape=2, dtype=int),
        lambda: proxied.create_sketches(name + "s"),
        lambda: proxied.array(name).resize(3),
    ):
        proxy.drop_reply(b'"kind":"')
        create()
        assert proxy.trigger is None
    array = db.array(name)
    assert array.version == 2

    # Only the last progress row has the version, and no earlier reply has this number as an int64.
    while array.version < 12:
        array.update(attrs={})
    increment = proxied.array(name).lazy() + 1
    proxy.drop_reply((13).to_bytes(8, "little"))
    increment.store(name)
    assert proxy.trigger is None
    assert (array.version, array[...].tolist()) == (13, [1, 1, 1])


def test_the_command_finds_the_commit_of_a_lost_reply(proxy, db, name):
    table = db.create_table(name, {"id": [1]})
    proxy.drop_reply(b',"version":2}')
    done = run("put", name, "--append", "--json", "--server", proxy.address, stdin=b"id\n2\n")
    assert proxy.trigger is None
    assert (json.loads(done.stdout)["version"], table["id"].to_pylist()) == (2, [1, 2])


def test_a_token_is_found_and_aborted_through_any_node(start_cluster):
    first, second = start_cluster(nodes=2).nodes
    rows = pa.table({"id": [1]})
    result = put(first, "t", rows, token="early")
    assert second.action("commit.status", name="t", token="early", abort=True) == {"committed": True, **result}

    writer, _ = first.client.do_put(command("table.put", name="t", mode="append", token="late"), rows.schema)
    writer.write_table(rows)
    assert not second.action("commit.status", name="t", token="late", abort=True)["committed"]
    with pytest.raises(flight.FlightError, match=r"ABORTED.*late"):
        writer.close()
    assert second.action("describe", name="t")["rows"] == 1


def test_every_overwrite_of_an_array_keeps_its_earlier_version(cli, db, name, tmp_path):
    source, array = db.create_array(name + "s", NEW), db.create_array(name, OLD)
    identity = array.describe()["id"]
    np.save(tmp_path / "new.npy", NEW)
    for overwrite in (
        lambda: cli("put", name, tmp_path / "new.npy", "--overwrite"),
        lambda: db.create_array(name, NEW, overwrite=True),
        lambda: (source.lazy() + 0).store(name, overwrite=True),
        lambda: db.join("maximum", source, source).store(name, overwrite=True),
        lambda: source.rechunk(1, name, overwrite=True),
    ):
        version = array.version
        overwrite()
        assert (array.describe()["id"], array.version, array[...].tolist()) == (identity, version + 1, NEW.tolist())
        cli("rollback", name, version)
        assert array[...].tolist() == OLD.tolist()

    for cells in (OLD, NEW):
        db.put_dataset(name + "d", xr.Dataset({"v": ("x", cells)}), overwrite=True)
    assert db.array(name + "d/v").snapshot(1)[...].tolist() == OLD.tolist()


def test_the_command_writes_only_the_names_that_it_is_given(start_server, tmp_path):
    server = start_server(env={"FLIGHTD_CREDENTIALS": "write=ann/*:ann"})
    environment = {"FLIGHTD_SERVER": server.address, "FLIGHTD_TOKEN": "ann"}
    np.save(tmp_path / "a.npy", OLD)
    run("put", "ann/a", tmp_path / "a.npy", env=environment)
    edges = b"1 2\n3 2\n"
    run("put", "ann/edges", stdin=b"src,dst\n1,2\n3,2\n", env=environment)
    for arguments in (["-"], ["-", "--out", "ann/ranks"], ["ann/edges"]):
        done = run("anf", *arguments, "--direction", "in", "--json", stdin=edges, env=environment)
        assert [node["key"] for node in json.loads(done.stdout)["top"]] == [2, 1, 3]
    db = flightd.connect(server.address, token="ann")
    assert list(db) == ["ann/a", "ann/edges", "ann/ranks", "ann/ranks.sketches"]


def test_the_command_exits_with_7_after_a_conflict(server, db, name):
    rows = pa.table({"id": range(32), "blob": [bytes(1 << 20)] * 32})
    table = db.create_table(name, schema=rows.schema)
    arguments = [binary(), "update", name, "-", "--key", "id", "--upsert", "--server", server.address]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        with pa.ipc.new_stream(process.stdin, rows.schema) as writer:
            # This exceeds every buffer on the way, so the server has begun the update when it returns.
            writer.write_table(rows, max_chunksize=1)
            table.rename_columns({"blob": "data"})
        _, message = process.communicate()
    assert (process.returncode, len(table)) == (7, 0), message


def test_a_plan_prints_without_pandas(server, db, name, tmp_path):
    (tmp_path / "pandas.py").write_text("raise ImportError")
    db.create_table(name, {"id": [1]})
    program = (
        "import sys; from pyarrow import flight; "
        "print(flight.connect(sys.argv[1]).get_flight_info(flight.FlightDescriptor.for_path(sys.argv[2])))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, server.uri, name], capture_output=True, text=True, cwd=tmp_path
    )
    assert "expiration_time=20" in done.stdout, done.stderr
