"""A version that the client references outlasts the retention time, and expires once it is unreferenced."""

import gc
import pickle
import time

import pytest

import flightd


def wait_for_versions(dataset, expected):
    deadline = time.monotonic() + 60
    # Reading a version would renew it, and listing does not.
    while (actual := [version["version"] for version in dataset.versions()]) != expected:
        assert time.monotonic() < deadline, actual
        time.sleep(0.1)


def test_a_version_lasts_while_a_snapshot_a_view_or_a_reader_references_it(start_server):
    db = flightd.connect(start_server("--retention", "2s").address)
    table, array = db.create_table("t", {"n": range(10)}), db.create_array("a", [1])
    _, view = table.split(0.8, seed=0)
    table.overwrite({"n": [-1]})
    reader = table.scan()
    snapshot = pickle.loads(pickle.dumps(array.snapshot()))
    array[0] = 2
    for n in range(40):
        table.overwrite({"n": [n]})

    wait_for_versions(table, [1, 2, 42])
    time.sleep(1)
    assert (len(view.to_arrow()), reader.read_all()["n"].to_pylist(), snapshot[0]) == (2, [-1], 1)

    del _, view, reader, snapshot
    gc.collect()
    wait_for_versions(table, [42])
    wait_for_versions(array, [2])
    with pytest.raises(flightd.NotFoundError, match="expired"):
        table.snapshot(1)
