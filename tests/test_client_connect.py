"""The Python client's connections: mapping, credentials, TLS, timeouts and failover."""

import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import flightd
from devserver import ROOT

VALUES = np.arange(40_000 * 256, dtype=np.int32)
BIG = pa.table({"row": pa.ListArray.from_arrays(np.arange(0, len(VALUES) + 1, 256, dtype=np.int32), VALUES)})
SMALL = pa.table({"x": [1, 2, 3]})


def mapped_file(column):
    """The file that holds a column's values, if any does."""
    address = column.chunk(0).buffers()[-1].address
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, permissions, *rest = line.split()
        low, high = (int(end, 16) for end in span.split("-"))
        if low <= address < high and permissions.startswith("r--") and len(rest) > 3:
            return Path(rest[3])
    return None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_scan_maps_the_servers_pages_and_outlives_them(start_server):
    server = start_server()
    db = flightd.connect(server.address)
    table = db.create_table("t", BIG)
    table.append(BIG.cast(pa.schema({"row": pa.list_(pa.field("element", pa.int32()))}, {"other": "metadata"})))
    whole, middle = table.to_arrow(), table[39_000:41_007]
    assert mapped_file(whole["row"]).is_relative_to(server.data) and mapped_file(middle["row"])
    assert all(batch.schema.equals(BIG.schema, check_metadata=True) for batch in table.scan(start=39_999))
    assert not mapped_file(flightd.connect(server.address, shared_memory=False).table("t")[:9]["row"])
    assert not mapped_file(db.create_table("v", SMALL, volatile=True)["x"])

    loader = table.loader(100)
    loader[0]
    server.kill()
    shutil.rmtree(server.data)
    assert whole == pa.concat_tables([BIG, BIG]) and middle == whole.slice(39_000, 2007)
    assert pa.table(loader[700]) == whole.take(loader.rows(700))


def test_another_file_at_the_servers_path_is_not_read(start_server):
    server = start_server()
    table = flightd.connect(server.address).create_table("t", BIG)
    table.append(BIG)
    want = table.to_arrow()
    path = Path(server.action("table.map", name="t")["parts"][-1]["path"])
    size = path.stat().st_size
    path.unlink()
    path.write_bytes(bytes(size))
    assert table.to_arrow() == want
    assert pa.table(table.loader(9, shuffle=False)[-1]) == want.slice(80_000 - 8)


def test_a_damaged_segment_is_reported_and_not_mapped(start_server):
    server = start_server()
    table = flightd.connect(server.address).create_table("t", BIG)
    path = Path(server.action("table.map", name="t")["parts"][0]["path"])
    server.kill()
    path.chmod(0o600)
    with path.open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"\xff\xff")
    server.start()
    for read in (table.to_arrow, lambda: table.loader(4)[0]):
        with pytest.raises(flightd.InternalError, match=path.name):
            read()


def test_a_unix_socket_and_the_environment(start_server, monkeypatch):
    # The path of a socket is limited to about a hundred bytes.
    with tempfile.TemporaryDirectory() as short:
        start_server("--socket", f"{short}/s")
        monkeypatch.setenv("FLIGHTD_SERVER", f"grpc+unix://{short}/s")
        assert flightd.connect(shared_memory=False).create_table("t", SMALL)[:] == SMALL


@pytest.mark.parametrize(
    "options",
    [
        {"uri": "http://127.0.0.1:1"},
        {"uri": "grpc://ada:secret@127.0.0.1:1"},
        {"uri": "grpc://127.0.0.1:1", "tls_ca": b"pem"},
        {"uri": "grpc://127.0.0.1:1,grpc+tls://127.0.0.1:2"},
        {"uri": "127.0.0.1:port"},
        {"user": "ada"},
        {"token": "line\nbreak"},
        {"tls_client_cert": b"pem"},
        {"timeout": 0},
    ],
)
def test_bad_settings_are_refused_before_connecting(server, options):
    with pytest.raises(flightd.InvalidArgumentError) as caught:
        flightd.connect(**{"uri": server.address, **options})
    assert "secret" not in str(caught.value)


def test_credentials(start_server, monkeypatch):
    write, read, password = "w" * 20, "r" * 20, "correct-horse-battery"
    server = start_server(env={"FLIGHTD_CREDENTIALS": f"write:{write} read:{read} write:ada:{password}"})
    for wrong in ({}, {"token": "nope"}, {"user": "ada", "password": "nope"}):
        with pytest.raises(flightd.UnauthenticatedError):
            flightd.connect(server.address, **wrong)
    db = flightd.connect(server.address, token=write)
    db.create_table("t", SMALL)
    assert write not in repr(db) + repr(vars(db))
    assert flightd.connect(server.address, user="ada", password=password).table("t").append(SMALL) == 2
    monkeypatch.setenv("FLIGHTD_TOKEN", read)
    table = pickle.loads(pickle.dumps(flightd.connect(server.address).table("t")))
    assert table[:3] == table.take([3, 4, 5]) == SMALL
    with pytest.raises(flightd.PermissionDeniedError):
        table.overwrite(BIG)


def test_a_pickle_holds_only_the_secrets_that_were_passed_as_values(start_server, monkeypatch):
    write, read = "w" * 20, "r" * 20
    server = start_server(env={"FLIGHTD_CREDENTIALS": f"write:{write} read:{read}"})
    monkeypatch.setenv("FLIGHTD_TOKEN", write)
    db = flightd.connect(server.address)
    table, array = db.create_table("t", SMALL), db.create_array("a", [1, 2])
    pickled = pickle.dumps([table, db, table.snapshot(), table.select([0]), table.loader(1), array.lazy() + 1])
    assert write.encode() not in pickled
    explicit = pickle.dumps(flightd.connect(server.address, token=write).table("t"))

    monkeypatch.setenv("FLIGHTD_TOKEN", read)
    assert pickle.loads(pickled)[0][:] == SMALL
    with pytest.raises(flightd.PermissionDeniedError):
        pickle.loads(pickled)[0].append(SMALL)
    assert pickle.loads(explicit).append(SMALL) == 2


def test_tls_and_mutual_tls(start_server, tmp_path):
    def certificate(name):
        cert, key = tmp_path / f"{name}.crt", tmp_path / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        return cert, key

    (cert, key), (client_cert, client_key) = certificate("server"), certificate("client")
    server = start_server("--tls-cert", cert, "--tls-key", key)
    db = flightd.connect(server.address, tls_ca=cert, shared_memory=False)
    assert db.create_table("t", SMALL)[:] == SMALL
    with pytest.raises(flightd.UnavailableError):
        flightd.connect(server.address, tls_ca=client_cert, retries=0)

    mutual = start_server("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", client_cert)
    db = flightd.connect(
        mutual.address, tls_ca=cert.read_bytes(), tls_client_cert=client_cert, tls_client_key=client_key
    )
    pickled = pickle.dumps(db.create_table("t", SMALL))
    assert b"PRIVATE KEY" not in pickled
    assert pickle.loads(pickled)[:] == SMALL
    with pytest.raises(flightd.UnavailableError):
        flightd.connect(mutual.address, tls_ca=cert, retries=0)


def test_a_frozen_server_times_out(start_server):
    server = start_server()
    db = flightd.connect(server.address, timeout=2)
    table = db.create_table("t", SMALL)
    server.process.send_signal(signal.SIGSTOP)
    with pytest.raises(TimeoutError, match=server.address):
        table.take([0])
    server.process.send_signal(signal.SIGCONT)
    assert table[:] == SMALL


def test_calls_and_scans_outlast_a_restart(start_server):
    server = start_server()
    db = flightd.connect(server.address, shared_memory=False, retries=20)
    table = db.create_table("t", BIG)
    table.append(BIG)
    scan = table.scan()
    first = scan.read_next_batch()
    server.kill()
    restart = threading.Timer(0.3, server.start)
    restart.start()
    assert table.append(BIG) == 3
    restart.join()
    assert pa.Table.from_batches([first, *scan]) == pa.concat_tables([BIG, BIG])


def test_failover_between_uris_and_from_a_dead_location(start_server):
    dead = start_server()
    live = start_server("--advertise", dead.uri)
    dead.kill()
    with pytest.raises(ConnectionError, match=dead.address):
        flightd.connect(dead.address, retries=1)
    db = flightd.connect([dead.address, live.address], shared_memory=False, retries=0)
    assert db.create_table("t", SMALL.to_reader())[:] == SMALL
    assert db.create_array("a", [1, 2])[...].tolist() == [1, 2]


def test_progress_bars_appear_on_a_terminal(server, name):
    job = f"""
import time, flightd, pyarrow as pa
def slowly():
    for _ in range(4):
        time.sleep(0.4)
        yield pa.table({{"x": range(1000)}})
flightd.connect({server.address!r}).create_table({name!r}, slowly())
"""
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    env = {**os.environ, "PYTHONPATH": str(ROOT / "python-client" / "src")}
    subprocess.run([sys.executable, "-c", job], stderr=theirs, env=env, check=True)
    os.close(theirs)
    assert re.search(rf"{name}: [\d.]+krow", os.read(ours, 4096).decode())
    os.close(ours)
