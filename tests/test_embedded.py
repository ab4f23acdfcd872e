"""flightd.open: one server for each data directory, which runs while it has clients."""

import fcntl
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import flightd
from devserver import binary
from embedded_processes import get_server, list_servers, start_python, wait_until
from shell import ENV, run


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def runtime_parent(monkeypatch):
    """Replaces /tmp as the parent of the runtime directory."""
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        monkeypatch.setenv("FLIGHTD_RUNTIME_DIR", parent)
        yield Path(parent)


def read_ids(table):
    return table.to_arrow()["id"].to_pylist()


def kill_server(data, signal_number=signal.SIGKILL):
    pid = get_server(data)
    os.kill(pid, signal_number)
    wait_until(lambda: pid not in list_servers(data))


def test_open_creates_the_directory_and_does_the_three_jobs_with_mapped_tables(tmp_path):
    data = tmp_path / "missing" / "data"
    with flightd.open(data) as db:
        assert type(db) is flightd.Client and str(data) in repr(db)
        rows = db.create_table("t", {"id": np.arange(100_000)}).to_arrow()
        assert rows["id"].to_numpy().sum() == 4_999_950_000
        assert f"{data}/" in Path("/proc/self/maps").read_text()
        sketches = db.create_sketches("s")
        sketches.add([7, 7, 8], ["ann", "bob", "ann"])
        assert sketches.estimate([7, 8]).round().tolist() == [2, 1]
        assert (db.create_array("a", np.full((4, 6), 3.0)).lazy() * 2).mean().to_numpy() == 6
    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {path.name for path in data.iterdir() if path.suffix not in (".seg", ".sketchlog")} == {
        "FORMAT",
        "catalog.log",
        ".lock",
    }


def test_concurrent_first_opens_share_one_server(data):
    command = [binary(), "put", "--data", data, "--format", "csv"]
    writers = [subprocess.Popen([*command, f"t{i}"], stdin=subprocess.PIPE, env=ENV) for i in range(6)]
    db = flightd.open(data)
    for writer in writers:
        writer.communicate(b"id\n1\n")
        assert writer.returncode == 0
    assert list(db) == [f"t{i}" for i in range(6)]
    assert Path(db.server_info()["log"]).read_text().count(f"data={data} ") == 1
    assert get_server(data) == db.server_info()["pid"]


def test_the_server_runs_exactly_while_it_has_clients(tmp_path):
    """The cases share one wait for the idle timeout."""
    shared, killed, closed, freed = (tmp_path / name for name in ("shared", "killed", "closed", "freed"))
    script = "dbs = [flightd.open(path) for path in sys.argv[1:]]; print('open'); input()"
    with start_python(script, shared, killed) as starter:
        assert starter.stdout.readline() == "open\n"
        volatile = flightd.open(shared).create_table("t", {"id": [1]}, volatile=True)
        flightd.open(shared).close()
        starter.kill()
    flightd.open(freed).list()
    closed_db = flightd.open(closed)
    with pytest.raises(flightd.NotFoundError) as saved_traceback:
        closed_db.table("missing")
    snapshot = closed_db.create_table("t", {"id": [2]}).snapshot()
    closed_db.close()
    wait_until(lambda: not any(map(list_servers, (killed, closed, freed))))
    assert read_ids(volatile) == [1]
    assert read_ids(snapshot) == [2] and saved_traceback.value


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_the_next_call_restarts_a_server_that_died(data, signal_number):
    db = flightd.open(data, retries=1)
    table = db.create_table("t", {"id": [1]})
    kill_server(data, signal_number)
    db.rename("t", "renamed")  # which is never sent twice
    db.rename("renamed", "t")
    assert read_ids(table) == [1]


def test_clients_that_attach_while_the_server_exits_get_the_next_one(data):
    flightd.open(data).create_table("t", {"id": [1]})
    for _ in range(5):
        os.kill(flightd.open(data).server_info()["pid"], signal.SIGTERM)
        assert read_ids(flightd.open(data)["t"]) == [1]


def test_ctrl_c_does_not_reach_the_server(data):
    script = """
import signal
table = flightd.open(sys.argv[1]).create_table("t", {"id": [1]}, volatile=True)
try:
    os.killpg(0, signal.SIGINT)
    input()
except KeyboardInterrupt:
    print(len(table), os.getsid(flightd.open(sys.argv[1]).server_info()["pid"]) != os.getsid(0))
"""
    with start_python(script, data, start_new_session=True) as notebook:
        assert notebook.stdout.read() == "1 True\n"


def test_the_server_holds_no_pipe_or_working_directory_of_its_starter(data):
    data.mkdir()
    script = '"$0" ls --data . 3>&1 2>&1 | cat'
    subprocess.run(["sh", "-c", script, binary()], cwd=data, env=ENV, capture_output=True, check=True)
    info = flightd.open(data).server_info()
    assert Path(info["log"]).read_text().count(f"data={data} ") == 1  # the pipeline did not wait for its exit
    process = Path(f"/proc/{info['pid']}")
    assert (process / "cwd").readlink() == Path("/")
    assert not [fd for fd in (process / "fd").iterdir() if str(fd.readlink()).startswith("pipe:")]


def send_ids(table, results):
    results.put(read_ids(table))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_attaches_and_restarts_the_server(data):
    table = flightd.open(data).create_table("t", {"id": [1, 2]})
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    kill_server(data)
    worker = context.Process(target=send_ids, args=(table, results))
    worker.start()
    assert results.get(timeout=60) == [1, 2]
    worker.join()
    assert read_ids(table) == [1, 2]


def test_long_and_relative_paths_survive_chdir_and_pickling(tmp_path, monkeypatch):
    relative = Path(*["a long name, with 100% of ü?#" * 4] * 3)
    monkeypatch.chdir(tmp_path)
    db = flightd.open(relative)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(db.create_table("t", {"id": [1]}))
    (tmp_path / "link").symlink_to(relative)
    assert flightd.open(tmp_path / "link").server_info()["pid"] == db.server_info()["pid"]
    kill_server(tmp_path / relative)
    with start_python("import pickle; print(len(pickle.loads(bytes.fromhex(input()))))") as other:
        assert other.communicate(pickled.hex())[0] == "1\n"


@pytest.mark.parametrize("how", ["deleted", "emptied", "moved"])
def test_a_directory_that_is_made_again_gets_a_new_server(data, how):
    old_db = flightd.open(data)
    old_db.create_table("old", {"id": [1]})
    old_pid = get_server(data)
    if how == "deleted":
        shutil.rmtree(data)
    elif how == "emptied":
        for path in data.glob("[!.]*"):
            path.unlink()
    else:
        data.rename(data.with_name("moved"))
    with pytest.raises(flightd.NotFoundError, match="not a data directory"):
        old_db.list()
    table = flightd.open(data).create_table("new", {"id": [2]})
    assert list(old_db) == ["new"]
    if how == "moved":
        assert read_ids(flightd.open(data.with_name("moved"))["old"]) == [1]
    wait_until(lambda: old_pid not in list_servers(data))
    assert read_ids(table) == [2]


def test_the_server_of_a_deleted_directory_leaves_the_new_one_alone(start_server, data):
    old_server = start_server("--retention", "1ms", data=data)
    old_db = flightd.connect(old_server.address)
    old_db.create_table("old", {"id": [1]})
    data.rename(data.with_name("moved"))
    flightd.open(data).create_table("new", {"id": [2]})
    files = sorted(data.iterdir())
    old_db.create_table("later", {"id": [3]})
    old_db.drop("old")  # after which it removes the files that it does not know
    old_server.stop()
    assert sorted(data.iterdir()) == files


def test_open_attaches_to_flightd_serve(start_server, data, monkeypatch):
    server = start_server(data=data, env={"FLIGHTD_CREDENTIALS": "write:secret"})
    with pytest.raises(flightd.UnauthenticatedError, match=r"FLIGHTD_TOKEN.*flightd\.connect"):
        flightd.open(data)
    monkeypatch.setenv("FLIGHTD_TOKEN", "secret")
    flightd.open(data).create_table("t", {"id": [1]})
    assert read_ids(flightd.connect(server.address)["t"]) == [1]
    assert list_servers(data) == []


def test_serve_and_check_stop_an_embedded_server_only_if_it_has_no_clients(start_server, data):
    db = flightd.open(data)
    db.create_table("t", {"id": [1]})
    with pytest.raises(RuntimeError, match=rf"in use.*process {get_server(data)}\) has clients"):
        start_server(data=data)
    db.close()
    assert b"no damage in 1 dataset" in run("check", "--data", data).stdout
    flightd.open(data).close()
    assert start_server(data=data).action("describe", name="t")["rows"] == 1


def test_a_directory_that_another_host_has_locked_says_how_to_connect(data):
    data.mkdir()
    with (data / ".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        with pytest.raises(flightd.UnavailableError, match=r"in use.*flightd\.connect.*read_only=True"):
            flightd.open(data)


def test_start_errors_reach_the_caller(data, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for path, message in [(tmp_path / "file", "not a directory"), ("", "must name"), ("grpc://host", "connect")]:
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            flightd.open(path)
    data.mkdir()
    (data / "FORMAT").write_text('{"flightd_format":99}')
    with pytest.raises(flightd.InvalidArgumentError, match="format 99"):
        flightd.open(data)
    (data / "FORMAT").write_text('{"flightd_format":2}')
    with pytest.raises(flightd.InternalError, match=r"catalog\.log is missing"):
        flightd.open(data)
    monkeypatch.setenv("FLIGHTD_RETENTION", "soon")
    with pytest.raises(flightd.InvalidArgumentError, match=r'FLIGHTD_RETENTION.*"soon".*5m$'):
        flightd.open(tmp_path / "other")
    monkeypatch.setenv("FLIGHTD_BINARY", "/missing")
    with pytest.raises(flightd.Error, match="FLIGHTD_BINARY"):
        flightd.open(tmp_path / "other")


def test_the_environment_sets_limits_and_opens_no_port(data, monkeypatch):
    for name, value in {"RETENTION": "7s", "LISTEN": "127.0.0.1:0", "READ_ONLY": "true", "DATA": "/missing"}.items():
        monkeypatch.setenv(f"FLIGHTD_{name}", value)
    db = flightd.open(data)
    db.create_table("t", {"id": [1]})
    info = db.server_info()
    assert info["retention"] == 7
    process = Path(f"/proc/{info['pid']}")
    descriptors = {str(fd.readlink()) for fd in (process / "fd").iterdir()}
    tcp_sockets = {f"socket:[{line.split()[9]}]" for line in (process / "net/tcp").read_text().splitlines()}
    assert not descriptors & tcp_sockets


def test_the_log_has_the_report_of_a_crash(data):
    db = flightd.open(data)
    log = Path(db.server_info()["log"])
    kill_server(data, signal.SIGQUIT)
    assert db.server_info()["log"] == str(log)
    assert "SIGQUIT" in log.read_text().partition(f"data={data} ")[2]


def test_the_runtime_directory_is_private_whatever_other_users_have_made(data, runtime_parent):
    symlink, shared, foreign, expected = (runtime_parent / f"flightd-{os.geteuid()}-{i}" for i in range(4))
    symlink.symlink_to(data.parent)
    shared.mkdir()
    shared.chmod(0o777)
    foreign.mkdir(0o700)
    if os.geteuid() == 0:
        os.chown(foreign, 65534, 65534)
    else:
        foreign.chmod(0o770)
    db = flightd.open(data)
    assert Path(db.server_info()["log"]).parent == expected
    assert stat.S_IMODE(expected.stat().st_mode) == 0o700
    assert sum(path.is_socket() for path in expected.iterdir()) == 2
    assert [*shared.iterdir(), *foreign.iterdir()] == []

    kill_server(data)
    old_pid = db.server_info()["pid"]
    assert sum(path.is_socket() for path in expected.iterdir()) == 2  # the stale ones are gone
    shutil.rmtree(expected)  # as a cleaner of /tmp might
    wait_until(lambda: old_pid not in list_servers(data))
    assert db.list() == []


def test_a_server_of_another_release_is_refused(data, runtime_parent):
    """No earlier release has a lease socket, so the test plays the server."""
    data.mkdir()
    runtime_directory = runtime_parent / f"flightd-{os.geteuid()}-0"
    runtime_directory.mkdir(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{runtime_directory}/{data.stat().st_dev:x}-{data.stat().st_ino:x}-rw.sock")
        listener.listen()

        def send_statuses():
            for _ in range(2):
                with listener.accept()[0] as connection:
                    connection.recv(1)
                    connection.sendall(json.dumps({"socket": "/", "pid": 123, "version": "9.9.9"}).encode() + b"\n")

        threading.Thread(target=send_statuses, daemon=True).start()
        with pytest.raises(flightd.InvalidArgumentError, match=r"9\.9\.9.*same release.*process 123"):
            flightd.open(data)
        refused = run("ls", "--data", data, env={"FLIGHTD_RUNTIME_DIR": str(runtime_parent)}, code=2)
        assert b"(process 123) is flightd 9.9.9" in refused.stderr


def test_xarray_opens_a_path(data, monkeypatch):
    dataset = xr.Dataset({"u": ("x", [1.0, 2.0])})
    flightd.open(data).put_dataset("d", dataset)
    monkeypatch.chdir(data.parent)
    for uri in (data, Path("data"), str(data), "./data"):
        with xr.open_dataset("d", engine="flightd", uri=uri) as opened:
            assert opened.u.sum().item() == 3
    with pytest.raises(flightd.NotFoundError, match="does not exist"):
        xr.open_dataset("d", engine="flightd", uri="./mistyped")
