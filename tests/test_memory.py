"""Under a small budget, work waits or is refused clearly. `make bench` measures the heap."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from cluster_data import add_items, append, ask, counts, scan
from devserver import command
from test_cli import run

ZSTD = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression="zstd"))


def test_large_uploads_take_turns(start_server):
    server = start_server("--max-memory", "64MiB")
    table = pa.table({"n": np.arange(500_000)})
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: append(server, "t", table), range(12)))
    assert scan(server, "t")["n"].to_numpy().sum() == 12 * table["n"].to_numpy().sum()


def test_what_can_never_fit_is_refused_by_name(start_server):
    server = start_server("--max-memory", "64MiB")
    server.action("hll.create", name="s")
    with pytest.raises(pa.ArrowInvalid, match=r"RESOURCE_EXHAUSTED.*smaller batches"):
        append(server, "t", pa.table({"n": np.arange(4_000_000)}))
    zeros = pa.table({"n": np.zeros(4_000_000)})
    with pytest.raises(pa.ArrowInvalid, match="once decoded"):
        writer, _ = server.client.do_put(command("table.put", name="t", mode="create"), zeros.schema, ZSTD)
        with writer:
            writer.write_table(zeros)
    words = pa.DictionaryArray.from_arrays(np.zeros(1000, "i1"), ["x" * 100_000])
    for items in (pa.array([np.zeros(2_000_000, "i1")]), words):
        with pytest.raises(pa.ArrowInvalid, match=r"bytes of memory.*smaller batches"):
            ask(server, "hll.add", "s", {"key": np.zeros(len(items), "i8"), "item": items})
    add_items(server, 1)
    assert set(counts(server)) == {1}


def test_a_limit_that_is_set_keeps_its_effect_or_stops_the_start(start_server, tmp_path):
    server = start_server(
        "--max-memory", "256MiB", "--max-calls", "8", "--max-message", "40MiB", "--max-decoded", "40MiB"
    )
    assert append(server, "t", pa.table({"n": np.arange(5_000_000)}))["rows"] == 5_000_000
    done = run("serve", "--data", tmp_path / "d", "--max-memory", "256MiB", "--memory-limit", "1GiB", code=2)
    assert b"raise it, or lower them" in done.stderr


def test_a_cluster_restores_the_order_of_large_and_small_rows(start_cluster):
    nodes = start_cluster("--max-memory", "128MiB").nodes
    sizes = [3_000_000, 1, 700_000, 3_000_001, 0, 2_500_000]
    for i, size in enumerate(sizes):
        append(nodes[0], "t", pa.table({"x": [np.full(size, i, "u1")]}))
    rows = np.random.default_rng(0).integers(0, len(sizes), 60)
    taken = ask(nodes[1], "table.take", "t", {"row": rows})["x"]
    for row, value in zip(rows, taken, strict=True):
        assert np.array_equal(value.values, np.full(sizes[row], row, "u1"))


def test_calls_between_nodes_do_not_use_up_the_clients(start_cluster):
    nodes = start_cluster("--max-calls", "4").nodes
    nodes[0].action("hll.create", name="s")
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda first: [add_items(nodes[first % 3], i) for i in range(first, 27, 9)], range(9)))
    assert set(counts(nodes[0])) == {27}


def test_uploads_with_dictionaries_and_other_large_input_do_not_wait_for_each_other(start_server):
    server = start_server("--max-memory", "64MiB")
    server.action("hll.create", name="s")
    words = pa.array([f"{i:0100}" for i in range(12_000)])
    column = pa.DictionaryArray.from_arrays(np.arange(48_000) % len(words), words)
    coded, plain = pa.table({"a": column, "b": column}), pa.table({"n": np.arange(500_000)})
    items = {"key": np.zeros(100_000, "i8"), "item": np.arange(100_000)}
    jobs = [lambda: append(server, "d", coded), lambda: append(server, "t", plain)]
    jobs.append(lambda: ask(server, "hll.add", "s", items))
    with ThreadPoolExecutor(18) as pool:
        list(pool.map(lambda job: job(), jobs * 12))
    assert scan(server, "d")["b"].to_pylist() == column.to_pylist() * 12


def test_adds_of_categorical_items_do_not_wait_for_each_other(start_server):
    server = start_server("--max-memory", "64MiB")
    server.action("hll.create", name="s")
    words = pa.DictionaryArray.from_arrays(np.arange(30_000, dtype="i2") % 9, [f"{i:0100}" for i in range(9)])
    with ThreadPoolExecutor(24) as pool:
        list(pool.map(lambda i: ask(server, "hll.add", "s", {"key": np.full(len(words), i), "item": words}), range(96)))
    assert ask(server, "hll.get", "s", {"key": np.arange(96)})["estimate"].to_numpy().round().tolist() == [9] * 96
