"""read_only=True and --read-only: no lock and no write, also beside a writer."""

import fcntl
import pickle
import shutil
import subprocess
import threading

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

import flightd
from devserver import ROOT, binary, command
from embedded_processes import get_server, wait_until
from shell import ENV, run


def snapshot_files(directory):
    """Return what any write to the directory would change."""
    files = {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}
    return directory.stat().st_mtime_ns, files


def read_datasets(db):
    contents = {}
    for name in db:
        match dataset := db[name]:
            case flightd.Array():
                contents[name] = dataset[...].tobytes()
            case flightd.Sketches():
                contents[name] = sorted(map(repr, dataset.scan().read_all().to_pylist()))
            case _:
                contents[name] = repr(dataset.to_arrow().to_pylist())
    return contents


def fill(db):
    db.create_table("table", {"id": np.arange(1000)}).tag("first")
    db.create_array("array", np.arange(24.0).reshape(4, 6), chunks=(2, 2))
    db.create_sketches("sketches").add([7, 7, 8], ["ann", "bob", "ann"])


@pytest.fixture
def writer(start_server):
    """A live writer that removes replaced files at once."""
    server = start_server("--retention", "1ms", "--sketch-memory", "1MiB")
    return server, flightd.connect(server.address)


@pytest.mark.parametrize("format_name", ["format1", "format2"])
def test_earlier_formats_read_whole_and_stay_unchanged(start_server, tmp_path, format_name):
    original = ROOT / "tests/crash/testdata" / format_name
    data = shutil.copytree(original, tmp_path / "read")
    expected = read_datasets(flightd.connect(start_server(data=shutil.copytree(original, tmp_path / "write")).address))
    before = snapshot_files(data)
    assert read_datasets(flightd.open(data, read_only=True)) == expected
    server = start_server("--read-only", data=data)
    assert read_datasets(flightd.connect(server.address)) == expected
    assert server.stop() == 0 and "level=ERROR" not in server.log()
    assert snapshot_files(data) == before


def test_a_directory_that_a_crash_left(start_server):
    server = start_server()
    db = flightd.connect(server.address)
    fill(db)
    expected = read_datasets(db)
    db.create_table("volatile", {"id": [1]}, volatile=True)
    server.kill()
    for log in [server.data / "catalog.log", *server.data.glob("*.sketchlog")]:
        contents = log.read_bytes()
        end = -(-len(contents.rstrip(b"\0")) // 8) * 8
        # The last frame has lost its seal, and the next one is torn.
        log.write_bytes(contents[: end - 8] + bytes(8) + b"torn" * 16 + contents[end + 64 :])
    (server.data / "catalog.log.new").write_bytes(b"interrupted")
    before = snapshot_files(server.data)
    reader = flightd.open(server.data, read_only=True)
    assert read_datasets(reader) == expected
    assert reader.sketches("sketches").estimate([7, 8]).round().tolist() == [2, 1]
    assert snapshot_files(server.data) == before


def test_a_backup_on_a_read_only_filesystem(writer, tmp_path):
    server, db = writer
    fill(db)
    backup = tmp_path / "backup"
    run("backup", backup, "--server", server.address)
    script = """mount --bind "$1" "$1" && mount -o remount,ro,bind "$1"
        "$0" ls --data "$1" 2>&1
        "$0" count table --at-version first --data "$1" --read-only
        "$0" hll get sketches 7 --data "$1" --read-only"""
    arguments = ["unshare", "-Urm", "sh", "-c", script, binary(), backup]
    refusal, count, *estimates = subprocess.check_output(arguments, env=ENV, text=True).splitlines()
    assert "read-only file system" in refusal and "--read-only" in refusal
    assert count == "1000" and estimates[-1].split()[0] == "7" and round(float(estimates[-1].split()[1])) == 2


def test_readers_take_no_lock_and_share_one_server(start_server):
    server = start_server()
    fill(flightd.connect(server.address))
    server.stop()
    reader = flightd.open(server.data, read_only=True)
    assert len(pickle.loads(pickle.dumps(reader["table"]))) == 1000
    assert run("count", "table", "--data", server.data, "--read-only").stdout == b"1000\n"
    assert reader.server_info()["read_only"] and reader.server_info()["pid"] == get_server(server.data)
    with (server.data / ".lock").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    flightd.open(server.data)["table"].append({"id": [0]})
    assert len(reader["table"]) == 1001


def test_writes_are_refused_and_computations_run(writer):
    server, db = writer
    fill(db)
    reader = flightd.open(server.data, read_only=True)
    table, array, sketches = reader["table"], reader["array"], reader["sketches"]
    for write in [
        lambda: reader.create_table("new", {"id": [1]}),
        lambda: reader.create_table("new", {"id": [1]}, volatile=True),
        lambda: reader.drop("sketches"),
        lambda: table.append({"id": [1]}),
        lambda: table.delete("id = 1"),
        lambda: table.tag("second"),
        lambda: sketches.add([1], ["ann"]),
        lambda: array.__setitem__(0, 1.0),
        lambda: (array.lazy() * 2).store("doubled"),
    ]:
        with pytest.raises(flightd.PermissionDeniedError, match="open read-only"):
            write()
    assert len(table.filter("id < 10")) == 10
    assert np.median(array.lazy() * 2).to_numpy() == 23


def test_what_is_no_data_directory_is_refused(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(flightd.NotFoundError, match="not a data directory"):
            flightd.open(path, read_only=True)
    assert b"not a data directory" in run("serve", "--read-only", "--data", tmp_path, code=1).stderr
    assert b"--group" in run("serve", "--read-only", "--group", "0", "--data", tmp_path, code=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_writer_of_a_later_format_stops_the_reader(writer):
    server, db = writer
    reader = flightd.open(server.data, read_only=True)
    (server.data / "FORMAT").write_text('{"flightd_format":99}')
    db.create_table("t", {"id": [1]})
    for _ in range(2):
        with pytest.raises(flightd.InvalidArgumentError, match="format 99"):
            reader.list()


def test_a_tagged_version_reads_whole_through_compaction_and_a_catalog_rewrite(writer, start_server):
    server, db = writer
    reader = start_server("--read-only", data=server.data)
    table = db.create_table("t", {"id": np.arange(1000)})
    table.tag("kept")
    table.append({"id": np.arange(1000, 2000)})
    ticket = reader.client.get_flight_info(command("table.scan", name="t", tag="kept")).endpoints[0].ticket

    files = set(server.data.glob("*.seg"))
    table.delete("id % 2 = 0")
    table.compact()
    table.overwrite({"id": [-1]})
    wait_until(lambda: not files <= set(server.data.glob("*.seg")))
    inode = (server.data / "catalog.log").stat().st_ino
    long_names = "a" * 255, "b" * 255
    db.create_array(long_names[0], shape=1, dtype="f8", attrs={"padding": "x" * 500})
    while (server.data / "catalog.log").stat().st_ino == inode:
        db.rename(*long_names)
        long_names = long_names[::-1]

    assert reader.client.do_get(ticket).read_all()["id"].to_pylist() == list(range(1000))
    table.tag("later")
    for reader_db in (flightd.connect(reader.address), flightd.open(server.data, read_only=True)):
        assert reader_db["t"].snapshot("kept").to_arrow()["id"].to_pylist() == list(range(1000))
        assert reader_db["t"].snapshot("later").to_arrow()["id"].to_pylist() == [-1]
        assert list(reader_db) == [long_names[0], "t"]


def test_an_untagged_version_that_the_writer_removes_fails_clearly(writer, start_server):
    server, db = writer
    table = db.create_table("t", {"id": np.arange(1000)})
    reader = start_server("--read-only", data=server.data)
    ticket = reader.client.get_flight_info(command("table.scan", name="t")).endpoints[0].ticket
    table.overwrite({"id": [-1]})
    table.purge()
    with pytest.raises((pa.ArrowException, flight.FlightError), match="has expired"):
        reader.client.do_get(ticket).read_all()


def test_reads_beside_a_busy_writer_have_every_acknowledged_write(writer):
    server, db = writer
    table, sketches = db.create_table("t", {"id": [0] * 100}), db.create_sketches("s")
    reader = flightd.open(server.data, read_only=True)
    key_count, acknowledged = 20_000, [0]

    def write_rounds():
        for number in range(1, 31):
            sketches.add(np.arange(key_count), np.full(key_count, number))
            table.overwrite({"id": [number] * 100})
            acknowledged.append(number)

    thread = threading.Thread(target=write_rounds)
    thread.start()
    while True:
        finished, minimum = not thread.is_alive(), acknowledged[-1]
        estimates = reader.sketches("s").estimate([0, key_count - 1]).round()
        assert minimum <= estimates.min() and estimates.max() <= acknowledged[-1] + 1
        try:
            ids = reader["t"].to_arrow()["id"].to_pylist()
            assert ids == [ids[0]] * 100 and ids[0] >= minimum
        except flightd.NotFoundError as error:
            assert "expired" in str(error) and not finished
        if finished:
            break
    assert minimum == 30 and not list(server.data.glob("*-1.sketchlog"))  # a checkpoint has removed the first log
    sketches.delete([0])
    assert reader.sketches("s").estimate(0) == 0
    assert reader.sketches("s").scan().read_all().num_rows == key_count - 1
    db.create_sketches("s", overwrite=True)
    assert reader.sketches("s").estimate(1) == 0
