"""Sketch sets, through stock pyarrow, against Apache DataSketches."""

import itertools
import random
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from devserver import command, ticket
from sketch_oracle import HLL_TYPES, build_sketch, read_sketch, union_sketches

LEAST, GREATEST = -(2**63), 2**63 - 1
# An empty HLL_8 of lg_k 5 that has all its registers, as the C++ library's `start_full_size` makes.
EMPTY_DENSE = struct.pack("<8B3d2i32x", 10, 1, 7, 5, 0, 12, 0, 10, 0, 32, 0, 32, 0)


def exchange(server, op, name, columns, **options):
    batch = pa.record_batch(columns)
    writer, reader = server.client.do_exchange(command(op, name=name, **options))
    with writer:
        writer.begin(batch.schema)
        writer.write_batch(batch)
        writer.done_writing()
        return reader.read_all().to_pydict()


def add(server, name, keys, items):
    assert exchange(server, "hll.add", name, {"key": keys, "item": items}) == {"rows": [len(keys)]}


def merge(server, name, keys, sketches):
    assert exchange(server, "hll.merge", name, {"key": keys, "sketch": sketches}) == {"rows": [len(keys)]}


def get(server, name, keys, **options):
    reply = exchange(server, "hll.get", name, {"key": keys}, **options)
    assert reply["key"] == list(keys)
    return reply


def rounded(estimates):
    return [None if estimate is None else round(estimate) for estimate in estimates]


def counts(server, name, keys):
    return rounded(get(server, name, keys)["estimate"])


def export(server, name, key):
    return get(server, name, [key], sketches=True)["sketch"][0]


def contents(data):
    """The registers of a compact HLL_8 sketch, or its coupons."""
    start = 4 * data[0]
    return data[start:] if start == 40 else sorted(struct.unpack(f"<{(len(data) - start) // 4}I", data[start:]))


def refused(pattern):
    return pytest.raises(pa.ArrowInvalid, match=f"INVALID_ARGUMENT.*{pattern}")


@pytest.fixture
def sketches(server, name):
    server.action("hll.create", name=name)
    return name


@pytest.mark.parametrize("bounds", [None, [LEAST, -5, 0, 1, 1000, GREATEST]])
def test_keys_at_the_edges_are_found_in_request_order(server, name, bounds):
    server.action("hll.create", name=name, **({"bounds": bounds} if bounds else {}))
    keys = [LEAST, LEAST + 1, -6, -5, -1, 0, 1, 999, 1000, GREATEST - 1] + ([] if bounds else [GREATEST])
    add(server, name, keys, [list(range(i + 1)) for i in range(len(keys))])
    asked = random.Random(1).choices([*keys, 77], k=20_000)
    assert counts(server, name, asked) == [keys.index(key) + 1 if key != 77 else None for key in asked]
    assert server.client.do_get(ticket("hll.scan", name=name)).read_all()["key"].to_pylist() == keys


@pytest.mark.parametrize("count", [3, 300, 5000])
@pytest.mark.parametrize(
    ("kind", "first", "make"),
    [
        (pa.int64(), [-1, 128, LEAST], lambda i: i * 7919),
        (pa.int16(), [-1, 128], lambda i: -i),
        (pa.uint32(), [2**32 - 1], int),
        (pa.float64(), [-0.0, 0.0, float("nan"), float("inf")], lambda i: i / 3),
        (pa.float32(), [-0.0], lambda i: i / 4),
        (pa.string(), ["", "é"], lambda i: "x" * (i % 40) + str(i)),
        (pa.large_string(), [""], str),
        (pa.string_view(), [""], lambda i: "y" * (i % 20) + str(i)),
        (pa.binary(), [""], str),
        (pa.dictionary(pa.int32(), pa.string()), [""], str),
    ],
)
def test_items_give_the_registers_of_datasketches(server, sketches, kind, first, make, count):
    items = [*first, *map(make, range(count))]
    add(server, sketches, [1] * (len(items) + 1), pa.array([*items, None], kind))
    assert contents(export(server, sketches, 1)) == contents(build_sketch(items).compact)


@pytest.mark.parametrize(
    ("kind", "items", "integers"),
    [
        (pa.uint64(), [5, 2**63, 2**64 - 1], [5, LEAST, -1]),
        (pa.date32(), [-3, 19_000], [-3, 19_000]),
        (pa.date64(), [-86_400_000, 3 * 86_400_000], [-1, 3]),
        (pa.timestamp("s"), [-1, 7], [-(10**6), 7 * 10**6]),
        (pa.timestamp("ms", "Asia/Tokyo"), [7], [7000]),
        (pa.timestamp("us", "UTC"), [7], [7]),
        (pa.timestamp("ns"), [-2000, 7000], [-2, 7]),
    ],
)
def test_times_and_unsigned_items_count_as_integers(server, sketches, kind, items, integers):
    add(server, sketches, [1] * (len(items) + 1), pa.array([*items, None], kind))
    assert contents(export(server, sketches, 1)) == contents(build_sketch(integers).compact)


@pytest.mark.parametrize("kind", [pa.list_(pa.int32()), pa.large_list(pa.int64()), pa.list_(pa.int8(), 2)])
def test_lists_of_items(server, sketches, kind):
    items = pa.array([[9, 9], [1, 2], None, [None, None], [2, 3], [4, None]], kind)[1:]
    add(server, sketches, [1, 2, 3, 1, 4], items)
    assert counts(server, sketches, [1, 2, 3, 4]) == [3, None, None, 1]


def test_nulls_and_empty_strings_create_no_key(server, sketches):
    add(server, sketches, [1, 2], ["", None])
    add(server, sketches, [3], [None])
    merge(server, sketches, [4, 5], [None, build_sketch([], lg_k=7).compact])
    assert server.action("describe", name=sketches)["keys"] == 0


@pytest.mark.parametrize("count", [1, 7, 8, 384, 385, 450, 30_000])
def test_serial_forms_go_both_ways(server, sketches, count):
    theirs = [build_sketch(range(count), hll_type=hll_type) for hll_type in HLL_TYPES]
    forms = [form for sketch in theirs for form in (sketch.compact, sketch.updatable)]
    merge(server, sketches, list(range(6)), forms)
    reply = get(server, sketches, list(range(6)), sketches=True)
    (ours,), (estimate,) = set(reply["sketch"]), set(reply["estimate"])
    assert contents(ours) == contents(forms[4])

    read = read_sketch(ours)
    assert read.lg_k == 12
    assert read.estimate == pytest.approx(estimate, rel=0.01)
    union = union_sketches([ours, build_sketch(range(count, 2 * count)).compact])
    assert contents(union.compact) == contents(build_sketch(range(2 * count)).compact)
    merge(server, sketches, [9], [ours])
    assert get(server, sketches, [9])["estimate"] == [estimate]


def test_merge_order_and_repeats_change_nothing(server, sketches):
    rng = random.Random(2)
    parts = [
        build_sketch(range(i * 90, i * 90 + n), hll_type=HLL_TYPES[i % 3])
        for i, n in enumerate([5, 200, 250, 3000, 40])
    ]
    forms = [part.compact for part in parts]
    for key in range(8):
        for form in rng.sample(forms * 2, 2 * len(forms)):
            merge(server, sketches, [key], [form])
    assert len(set(get(server, sketches, list(range(8)))["estimate"])) == 1


def test_other_precisions(server, sketches):
    merge(server, sketches, [1], [build_sketch(range(9000), lg_k=14).compact])
    folded = export(server, sketches, 1)
    assert contents(folded) == contents(build_sketch(range(9000)).compact)

    merge(
        server,
        sketches,
        [1, 1],
        [build_sketch([], 4).updatable, EMPTY_DENSE],
    )
    assert export(server, sketches, 1) == folded

    merge(server, sketches, [2], [build_sketch(range(20), lg_k=8).compact])
    assert counts(server, sketches, [2]) == [20]
    with refused("row 0.*lg_k 8.*lg_k 12"):
        merge(server, sketches, [2], [build_sketch(range(9000), lg_k=8).compact])


def test_no_spike_where_sparse_turns_dense(server, name):
    server.action("hll.create", name=name, lg_k=8)
    keys, added = np.arange(1000), 0
    for count in [1, 10, 24, 25, 26, 32, 33, 60, 128, 256, 500, 640, 800, 1280]:
        rows = np.repeat(keys, count - added)
        add(server, name, rows, rows * 10_000 + np.tile(np.arange(added, count), len(keys)))
        errors = np.array(get(server, name, keys.tolist())["estimate"]) / count - 1
        assert np.sqrt(np.mean(errors**2)) <= (1e-3 if count <= 24 else 1.2 * 1.04 / 16), count
        added = count


GOOD = build_sketch(range(1000)).compact


@pytest.mark.parametrize(
    ("op", "columns", "pattern"),
    [
        ("hll.add", {"key": [1, None], "item": [1, 2]}, "row 1"),
        ("hll.add", {"key": [1, 2, 10], "item": [1, 2, 3]}, r"row 2.*10.*\[0, 10\)"),
        ("hll.add", {"key": [1, -1], "item": [1, None]}, r"row 1.*-1.*\[0, 10\)"),
        ("hll.add", {"key": [1]}, "item"),
        ("hll.add", {"key": [1.5], "item": [1]}, "key"),
        ("hll.add", {"key": [1], "item": [True]}, "item.*bool"),
        ("hll.add", {"key": [1], "item": [[[1]]]}, "item"),
        ("hll.add", {"key": [1, 1], "item": pa.array([1000, 1001], pa.timestamp("ns"))}, "row 1.*microseconds"),
        ("hll.add", {"key": [1, 1], "item": pa.array([1, 2**62], pa.timestamp("s"))}, "row 1"),
        ("hll.merge", {"key": [1, 2], "sketch": [GOOD, GOOD[:-1]]}, "row 1"),
        ("hll.merge", {"key": [1, 2], "sketch": [GOOD, GOOD + b"\0"]}, "row 1"),
        ("hll.merge", {"key": [1, 2], "sketch": [GOOD, b""]}, "row 1"),
        ("hll.merge", {"key": [1, 2], "sketch": [GOOD, GOOD[:-1] + b"\xff"]}, "row 1"),
        ("hll.get", {"key": [1, 10]}, r"row 1.*\[0, 10\)"),
        ("hll.delete", {"key": [1, None]}, "row 1"),
        ("hll.union", {"keys": [[1], [2, None]]}, "row 1"),
        ("hll.union", {"keys": [[1, 2], [3, 10]]}, r"row 1.*\[0, 10\)"),
    ],
)
def test_bad_input_fails_its_batch_whole(server, name, op, columns, pattern):
    server.action("hll.create", name=name, bounds=[0, 5, 10])
    with refused(f"{name}.*{pattern}"):
        exchange(server, op, name, columns)
    assert server.action("describe", name=name)["keys"] == 0


def test_bad_requests(server, sketches):
    for fields, pattern in [
        ({"lg_k": 3}, "4 to 21"),
        ({"lg_k": 0}, "4 to 21"),
        ({"bounds": []}, "bounds"),
        ({"bounds": [1, 1]}, "ascend"),
        ({"bounds": list(range(2000))}, "1025"),
    ]:
        with refused(pattern):
            server.action("hll.create", name="never", **fields)
    with pytest.raises(pa.ArrowException, match="ALREADY_EXISTS"):
        server.action("hll.create", name=sketches)
    with pytest.raises(pa.ArrowException, match="NOT_FOUND"):
        get(server, "never", [1])
    with refused("hll.anf"):
        get(server, sketches, [1], n=10)
    with refused("splits"):
        server.client.get_flight_info(command("hll.scan", name=sketches, splits=0))


def test_union(server, sketches):
    add(server, sketches, [1, 2, 3], [list(range(10)), list(range(5, 20)), list(range(4000))])
    reply = exchange(server, "hll.union", sketches, {"keys": [[1, 2, 1], [], None, [7], [2, 7], [3, 1]]}, sketches=True)
    assert rounded(reply["estimate"][:5]) == [20, 0, None, 0, 15]
    assert reply["estimate"][5] == get(server, sketches, [3])["estimate"][0]
    assert contents(reply["sketch"][0]) == contents(build_sketch(range(20)).compact)
    assert read_sketch(reply["sketch"][1]).estimate == 0
    assert reply["sketch"][2] is None


def test_delete_and_describe(server, name):
    created = server.action("hll.create", name=name, lg_k=10, bounds=[0, 10, 20, 30])
    assert created.items() >= {"kind": "sketches", "lg_k": 10, "bounds": [0, 10, 20, 30], "keys": 0}.items()
    add(server, name, [1, 2, 25], [[1], [1, 2], [1, 2, 3]])
    facts = server.action("describe", name=name)
    assert (facts["keys"], round(facts["max_estimate"])) == (3, 3)
    assert [part["keys"] for part in facts["partitions"]] == [2, 0, 1]
    assert facts["bytes"] == sum(part["bytes"] for part in facts["partitions"]) > 0

    assert exchange(server, "hll.delete", name, {"key": [25, 2, 7]}) == {"rows": [3]}
    add(server, name, [2], [9])
    assert counts(server, name, [1, 2, 25]) == [1, 1, None]
    facts = server.action("describe", name=name)
    assert (facts["keys"], round(facts["max_estimate"])) == (2, 1)


def test_scan_splits_share_one_snapshot(server, sketches):
    keys = list(range(-3000, 3000, 3))
    add(server, sketches, keys, [list(range(1 + key % 5)) for key in keys])
    info = server.client.get_flight_info(
        command("hll.scan", name=sketches, start=-30, stop=2700, splits=4, sketches=True)
    )
    exchange(server, "hll.delete", sketches, {"key": keys[::2]})
    server.action("drop", name=sketches)

    parts = [server.client.do_get(endpoint.ticket).read_all() for endpoint in info.endpoints]
    assert len(parts) == 4
    assert max(map(len, parts)) < 1.1 * min(map(len, parts))
    rows = pa.concat_tables(parts)
    assert rows.schema == info.schema
    wanted = list(range(-30, 2700, 3))
    assert rows["key"].to_pylist() == wanted
    assert rounded(rows["estimate"].to_pylist()) == [1 + key % 5 for key in wanted]
    assert contents(rows["sketch"][0].as_py()) == contents(build_sketch([0]).compact)


def test_empty_scans(server, sketches):
    add(server, sketches, [LEAST, 1], [1, 1])
    for fields in [{"stop": LEAST}, {"start": 5, "stop": 1}, {"start": 2}]:
        info = server.client.get_flight_info(command("hll.scan", name=sketches, splits=3, **fields))
        assert [len(server.client.do_get(endpoint.ticket).read_all()) for endpoint in info.endpoints] == [0]


def test_large_replies_come_in_small_messages(server, name):
    server.action("hll.create", name=name, lg_k=16)
    add(server, name, [1], [list(range(10_000))])
    writer, reader = server.client.do_exchange(command("hll.get", name=name, sketches=True))
    batch = pa.record_batch({"key": [1, 2] * 300})
    writer.begin(batch.schema)
    writer.write_batch(batch)
    writer.done_writing()
    replies = [chunk.data for chunk in reader]
    assert max(reply.nbytes for reply in replies) < 4 << 20
    assert pa.Table.from_batches(replies)["sketch"].to_pylist() == [export(server, name, 1), None] * 300


def test_an_open_lookup_follows_writes_and_overwrites(server, sketches):
    writer, reader = server.client.do_exchange(command("hll.get", name=sketches))
    batch = pa.record_batch({"key": [1]})
    writer.begin(batch.schema)

    def ask():
        writer.write_batch(batch)
        return rounded(reader.read_chunk().data["estimate"].to_pylist())

    for item in range(3):
        add(server, sketches, [1], [item])
        assert ask() == [item + 1]
    server.action("hll.create", name=sketches, overwrite=True)
    assert ask() == [None]
    writer.close()


def test_rename_keeps_sketches_and_drop_returns_their_space(start_server):
    server = start_server()
    server.action("hll.create", name="a")
    add(server, "a", np.arange(200_000), np.arange(200_000))
    server.action("rename", name="a", to="b")
    server.restart()
    assert counts(server, "b", [0, 199_999]) == [1, 1]
    server.action("drop", name="b")
    deadline = time.monotonic() + 60
    while any(server.data.glob("*.sketchlog")):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_acknowledged_batches_survive_kill_9(start_server):
    server = start_server("--sketch-memory", "262144")
    server.action("hll.create", name="s", lg_k=14)
    width, acknowledged, progress = 2000, [0, 0, 0], threading.Semaphore(0)

    def write(writer_number):
        """Batch n adds the item n to each of this writer's keys."""
        keys = np.arange(width) + writer_number * width
        with pytest.raises(flight.FlightError):
            writer, reader = server.client.do_exchange(command("hll.add", name="s"))
            writer.begin(pa.schema({"key": pa.int64(), "item": pa.int64()}))
            for n in itertools.count(acknowledged[writer_number]):
                writer.write_batch(pa.record_batch({"key": keys, "item": np.full(width, n)}))
                reader.read_chunk()
                acknowledged[writer_number] = n + 1
                progress.release()

    def check(least, most):
        for number, found in enumerate(np.reshape(counts(server, "s", list(range(3 * width))), (3, width))):
            assert least[number] <= min(found) <= max(found) <= most[number] + 1
            yield len(set(found))

    add(server, "s", np.arange(3 * width), np.zeros(3 * width, np.int64))
    for batches in [20, 45, 70, 33]:
        with ThreadPoolExecutor(3) as pool:
            writers = [pool.submit(write, number) for number in range(3)]
            try:
                for _ in range(batches):
                    assert progress.acquire(timeout=60)
                list(check(acknowledged.copy(), acknowledged))
            finally:
                server.kill()
        for writer in writers:
            writer.result()
        server.start()
        assert list(check(acknowledged, acknowledged)) == [1, 1, 1], "a batch shows in part"
    assert sum(log.stat().st_size for log in server.data.glob("*.sketchlog")) < 3 << 20
