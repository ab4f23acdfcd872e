"""The training loader: its order, its shards, and its workers."""

import collections
import datetime
import decimal
import itertools
import json
import multiprocessing

import numpy as np
import pyarrow as pa
import pytest

import flightd

ROWS = 1003
LENGTHS = np.random.default_rng(0).integers(0, 200, ROWS)
DOCS = pa.table({"id": range(ROWS), "tokens": [np.full(n, i, np.int32) for i, n in enumerate(LENGTHS)]})


@pytest.fixture(params=["mapped", "socket"])
def db(server, request):
    return flightd.connect(server.address, shared_memory=request.param == "mapped")


@pytest.fixture
def docs(db, name):
    table = db.create_table(name, DOCS.slice(0, 400))
    table.append(DOCS.slice(400))
    return table


def ids(batches):
    return [batch["id"].to_pylist() for batch in batches]


def flat(batches):
    return list(itertools.chain.from_iterable(ids(batches)))


def test_an_epoch_is_a_seeded_shuffle_of_one_version(docs):
    loader = docs.loader(64, seed=7)
    docs.overwrite({"other": [1]})
    first = list(loader)
    assert pa.Table.from_batches(first) == DOCS.take(flat(first))
    assert sorted(flat(first)) == list(range(ROWS)) != flat(first)
    assert [len(batch) for batch in first] == [64] * 15 + [43]
    assert list(loader) == first == [loader[i] for i in range(len(loader))]
    loader.set_epoch(1)
    assert sorted(flat(loader)) == list(range(ROWS))
    assert len({tuple(flat(b)) for b in (first, loader, docs.snapshot(2).loader(64, seed=8))}) == 3
    assert flat(docs.snapshot(2).loader(100, shuffle=False, prefetch=0)) == list(range(ROWS))


def test_the_order_is_uniform_and_never_changes(server, name):
    loader = flightd.connect(server.address).create_table(name, {"id": range(5)}).loader(5)
    counts = collections.Counter()
    for epoch in range(2400):
        loader.set_epoch(epoch)
        counts[tuple(loader.rows(0))] += 1
    assert len(counts) == 120
    # The 99.9th percentile of chi-squared with 119 degrees of freedom is 173.
    assert sum((n - 20) ** 2 / 20 for n in counts.values()) < 173
    # Saved states depend on this.
    assert loader.rows(0).tolist() == [2, 3, 4, 1, 0]


@pytest.mark.parametrize(("batch_size", "world_size", "repeats"), [(32, 3, 0), (250, 4, 1), (2000, 2, 0)])
@pytest.mark.parametrize("bucket_by", [None, "tokens"])
def test_ranks_get_as_many_batches_and_all_rows(docs, batch_size, world_size, repeats, bucket_by):
    def ranks(**options):
        return [
            list(docs.loader(batch_size, ["id"], rank=r, world_size=world_size, bucket_by=bucket_by, **options))
            for r in range(world_size)
        ]

    batches = ranks()
    assert len({len(own) for own in batches}) == 1
    seen = [row for own in batches for row in flat(own)]
    assert (set(seen), len(seen)) == (set(range(ROWS)), ROWS + repeats)
    full = [len(batch) for own in ranks(drop_last=True) for batch in own]
    assert full == [batch_size] * (ROWS // (batch_size * world_size) * world_size)


def test_resuming_goes_on_exactly(docs):
    loader = docs.loader(10, bucket_by="tokens")
    loader.set_epoch(3)
    whole = ids(loader)
    assert ids(itertools.islice(loader, 70)) == whole[:70]
    state = json.loads(json.dumps(loader.state_dict()))

    docs.append(DOCS)
    with pytest.raises(flightd.InvalidArgumentError, match="snapshot"):
        docs.loader(10, bucket_by="tokens").load_state_dict(state)
    resumed = docs.snapshot(state["version"]).loader(10, bucket_by="tokens")
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert ids(resumed) == whole[70:]
    assert ids(resumed) == whole


def test_padding_and_bucketing(docs):
    def waste(**options):
        cells = 0
        for batch in docs.loader(16, pad=-1, **options):
            lengths = np.minimum(LENGTHS[batch["id"]], options.get("max_length", 999))
            assert batch["tokens"].dtype == np.int32 and batch["id"].flags.writeable
            np.testing.assert_array_equal(batch["tokens_length"], lengths)
            want = np.where(np.arange(lengths.max()) < lengths[:, None], batch["id"][:, None], -1)
            np.testing.assert_array_equal(batch["tokens"], want)
            cells += (batch["tokens"] == -1).sum()
        return cells

    assert waste(bucket_by="tokens") < waste() / 10
    assert waste(max_length=50) < waste()
    with pytest.raises(flightd.InvalidArgumentError, match="not a value of int32"):
        docs.loader(16, pad=0.5)[0]
    with pytest.raises(flightd.InvalidArgumentError, match="lists in"):
        docs.loader(16, bucket_by="id")


def test_every_layout_is_gathered_like_pyarrow(db, name):
    rng = np.random.default_rng(1)

    def column(dtype, make, nulls=0.2):
        return pa.array([None if rng.random() < nulls else make(int(rng.integers(5))) for _ in range(300)], dtype)

    point = pa.struct({"x": pa.int16(), "tags": pa.large_list(pa.string())})
    data = pa.table(
        {
            "flag": column(pa.bool_(), lambda n: n % 2 == 0),
            "when": column(pa.timestamp("ms"), lambda n: datetime.datetime(2000 + n, 1, 1)),
            "price": column(pa.decimal128(9, 2), decimal.Decimal),
            "text": column(pa.large_string(), lambda n: "é" * n, nulls=0),
            "empty": column(pa.list_(pa.binary()), lambda n: []),
            "bits": column(pa.list_(pa.bool_()), lambda n: [True, None, False, True][:n]),
            "nested": column(pa.list_(pa.list_(pa.float32(), 2)), lambda n: [[n, None], None, [1, 2]][:n]),
            "pair": column(pa.list_(pa.string(), 2), lambda n: ["a" * n, None]),
            "point": column(point, lambda n: {"x": n or None, "tags": ["t"] * n}),
            "map": column(pa.map_(pa.string(), pa.int8()), lambda n: [(str(i), i) for i in range(n)]),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(rng.random((300, 2, 3))),
            "label": column(pa.string(), str).dictionary_encode(),
        }
    )
    table = db.create_table(name, data.slice(0, 7))
    table.append(data.slice(7, 150))
    table.append(data.slice(157))
    rows = data.to_pylist()
    for columns, size in itertools.product((data.column_names[:-1], ["label", "flag"]), (1, 64)):
        loader = table.loader(size, columns)
        for step in range(min(len(loader), 40)):
            loader[step].validate(full=True)
            assert loader[step].to_pylist() == [{c: rows[i][c] for c in columns} for i in loader.rows(step)]


def work(loader, table, worker):
    table.append(DOCS.slice(worker, 1))
    with pytest.raises(flightd.InvalidArgumentError, match="nope"):
        table.take([0], ["nope"])
    return ids(loader.shard(worker, 2))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_an_epoch(docs, method):
    loader = docs.loader(50)
    whole = ids(loader)
    open_stream = docs.scan()
    first = open_stream.read_next_batch()
    with multiprocessing.get_context(method).Pool(2) as pool:
        shards = pool.starmap_async(work, [(loader, docs, 0), (loader, docs, 1)]).get(120)
    assert shards == [whole[0::2], whole[1::2]]
    assert len(docs) == ROWS + 2
    assert pa.Table.from_batches([first, *open_stream]) == DOCS
