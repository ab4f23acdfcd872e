"""table[i] and small takes read the server's files, and still see every commit."""

import os
import pickle
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import flightd
from embedded_processes import wait_until
from flightd import _session, _watch
from flightd._call import Call
from random_tables import random_table


@pytest.fixture(autouse=True)
def disable_renewal(monkeypatch):
    """Only the server's lock can then tell a handle of a change."""
    monkeypatch.setattr(_watch, "_MAX_RENEWAL_SECONDS", 3600)


@contextmanager
def record_calls():
    """Yield a list that gets the op of each request."""
    calls, original = [], _session.encode
    original_action = Call.action

    def record_request(request):
        calls.extend([request["op"]] if "op" in request else [])
        return original(request)

    def record_action(call, op, body):
        calls.append(op)
        return original_action(call, op, body)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_session, "encode", record_request)
        patch.setattr(Call, "action", record_action)
        yield calls


def map_rows(table, indices=(0,)):
    """Read until a pass over `indices` makes no call."""

    def is_mapped():
        with record_calls() as calls:
            for index in indices:
                table[index]
        return not calls

    assert any(is_mapped() for _ in range(30))
    return table


def list_mapped_segments(server):
    return [line for line in Path("/proc/self/maps").read_text().splitlines() if str(server.data) in line]


def assert_same_table(actual, expected):
    actual.validate(full=True)
    assert actual.equals(expected, check_metadata=True)


def assert_reads_match_flight(server, table, rng):
    remote = flightd.connect(server.address, shared_memory=False)[table.name]
    expected = remote.take(range(len(remote)))
    indices = rng.integers(len(expected), size=12)
    map_rows(table, indices)
    assert len(table) == len(expected)
    columns = expected.column_names[::-2]
    with record_calls() as calls:
        for index in [*indices, *(indices - len(expected))]:
            assert table[index] == expected.slice(index % len(expected), 1).to_pylist()[0]
        assert_same_table(table.take(indices), expected.take(indices))
        assert_same_table(table[(indices - len(expected)).tolist()], expected.take(indices))
        assert_same_table(table.take(indices, columns), expected.take(indices).select(columns))
        assert_same_table(table[indices[0] : indices[0] + 1], expected.slice(indices[0], 1))
    assert set(calls) <= {"table.watch"}  # which background commits can cause


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_after_each_kind_of_edit(server, db, name, seed):
    rng = np.random.default_rng(seed)
    data = random_table(seed).append_column("id", [np.arange(40)]).replace_schema_metadata({"source": "test"})
    table = db.create_table(name, data)
    for edit in [
        lambda: table.append(data.set_column(8, "id", [np.arange(40, 80)])),
        lambda: table.delete("id % 7 = 3"),
        lambda: table.update(pa.table({"id": [1, 44, 79], "c0": data["c0"][5:8]}), key="id"),
        lambda: table.add_columns({"extra": np.arange(len(table))}),
        lambda: table.rename_columns({"c1": "renamed"}),
        lambda: table.drop_columns("c2"),
        lambda: table.delete("id < 2"),
        table.compact,
        lambda: table.restore(1),
    ]:
        edit()
        assert_reads_match_flight(server, table, rng)


def test_table_of_many_windows(server, db, name):
    rng = np.random.default_rng(0)
    ids = np.arange(600_000)
    table = db.create_table(name, {"id": ids, "square": ids**2})
    assert_reads_match_flight(server, table, rng)
    rows = range(0, len(ids), 4093)
    assert [map_rows(table, rows)[row]["id"] for row in rows[::20]] == list(rows[::20])
    table.delete("id % 1000 = 1")
    assert_reads_match_flight(server, table, rng)


def test_views_and_pickled_handles(db, name):
    table = map_rows(db.create_table(name, {"n": range(10)}))
    assert map_rows(pickle.loads(pickle.dumps(table)))[4] == {"n": 4}
    view = map_rows(table.filter("n >= 5"))
    with record_calls() as calls:
        assert (view[1], view[-1], view.take([2, 0])["n"].to_pylist()) == ({"n": 6}, {"n": 9}, [7, 5])
    assert set(calls) <= {"table.watch"}  # which background commits can cause


def test_invalid_arguments_raise_as_over_flight(db, name):
    table = map_rows(db.create_table(name, {"n": range(10)}))
    for key in [10, -11, [3, 10]]:
        with pytest.raises(IndexError, match="has 10 rows"):
            table[key]
    for key in [True, [1.0], [True], [None]]:
        with pytest.raises(flightd.InvalidArgumentError, match="must be integers"):
            table[key]
    for rows, columns in [([-1], None), ([10], None), ([1], ["missing"])]:
        with pytest.raises(flightd.InvalidArgumentError):
            table.take(rows, columns)


def test_other_clients_commits_are_seen_at_once(server, db, name):
    table = db.create_table(name, {"n": [0]})
    writer = flightd.connect(server.address)[name]
    for n in range(1, 4):
        map_rows(table)
        writer.append({"n": [n]})
        assert table[-1] == {"n": n}
    snapshot = map_rows(table.snapshot())
    map_rows(table)
    writer.overwrite({"text": ["new"]})
    assert (table.take([0]).to_pylist(), snapshot[3]) == ([{"text": "new"}], {"n": 3})

    map_rows(snapshot)
    writer.purge()
    with pytest.raises(flightd.NotFoundError):
        snapshot[0]
    for action, fields in [("rename", {"to": f"{name}.renamed"}), ("drop", {})]:
        map_rows(table)
        server.action(action, name=name, **fields)
        with pytest.raises(flightd.NotFoundError):
            table[0]
        db.create_table(name, {"after": [action]})
        assert table[0] == {"after": action}


def test_killed_server_replaced_by_one_on_another_directory(start_server, tmp_path):
    server = start_server()
    db = flightd.connect(server.address)
    table = map_rows(db.create_table("t", {"n": [1]}))
    server.restart()
    db["t"].overwrite({"n": [2]})
    assert table[0] == {"n": 2}

    map_rows(table)
    server.data = tmp_path / "other"
    server.restart()
    db.create_table("t", {"n": [3]})
    assert table[0] == {"n": 3}


def test_reads_renew_a_snapshot(start_server):
    db = flightd.connect(start_server("--retention", "1s").address)
    table = db.create_table("t", {"n": [1]})
    snapshot, unread = map_rows(table.snapshot()), db.create_table("unread", {"n": [1]}).version
    table.overwrite({"n": [2]})
    for _ in range(2):  # The second version expires a whole retention time after the first.
        db["unread"].overwrite({"n": [2]})
        wait_until(lambda old=unread: snapshot[0] == {"n": 1} and db["unread"].versions()[0]["version"] > old)
        unread += 1
    assert snapshot.to_arrow().to_pylist() == [{"n": 1}]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_dropped_table_is_unmapped_while_handle_and_results_live(start_server):
    server = start_server("--retention", "100ms")
    db = flightd.connect(server.address)
    data = pa.table({"text": ["longer than twelve bytes"] * 3, "lists": [[1, 2], [], None]})
    table = map_rows(db.create_table("t", data.append_column("view", data["text"].cast(pa.string_view()))))
    results = [table.take([0], ["text", "lists"]), table.take([0, 1]), table[0:1], table[0]]
    assert list_mapped_segments(server)
    if (pid := os.fork()) == 0:
        os._exit(len(list_mapped_segments(server)))
    assert os.waitpid(pid, 0)[1] == 0

    db.drop("t")
    wait_until(lambda: not list_mapped_segments(server))
    assert results[0] == data.slice(0, 1)


def test_corrupt_rows_are_never_returned(start_server):
    server = start_server()
    table = flightd.connect(server.address).create_table("t", {"text": [f"row {n:06}" for n in range(100_000)]})
    server.stop()
    (segment,) = server.data.glob("*.seg")
    segment.write_bytes(segment.read_bytes().replace(b"row 099999", b"row X99999"))
    server.start()
    for _ in range(10):
        assert table[0] == {"text": "row 000000"}
        with pytest.raises(flightd.InternalError, match="checksum"):
            table[99_999]


def test_tables_that_cannot_be_mapped(db, name):
    for options, data in [
        ({"volatile": True}, pa.table({"n": [1, 2]})),
        ({}, pa.table({"n": pa.array([1, 2]).dictionary_encode()})),
    ]:
        db.drop(name, missing_ok=True)
        table = db.create_table(name, data, **options)
        assert [table[1] for _ in range(10)] == [{"n": 2}] * 10
        table.append(data.slice(0, 1))
        assert table[-1] == {"n": 1}


def test_cluster_and_read_only_server_give_no_lock(start_server, start_cluster):
    writer = start_server()
    flightd.connect(writer.address).create_table("t", {"n": [1]})
    assert "lock" in writer.action("table.watch", name="t")
    node = start_cluster(nodes=1).nodes[0]
    flightd.connect(node.address).create_table("t", {"n": [1]})
    for server in [start_server("--read-only", data=writer.data), node]:
        assert "lock" not in server.action("table.watch", name="t")
        table = flightd.connect(server.address)["t"]
        assert [table[0] for _ in range(10)] == [{"n": 1}] * 10
