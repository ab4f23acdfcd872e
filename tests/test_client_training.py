"""The loader's packing, mixing, types and resuming, against plain Python."""

import collections
import itertools
import json
import subprocess
import sys
import threading
import time

import datasets
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import flightd
from flightd._training import pack

EOS = 65535
LENGTHS = [0, 1, 15, 16, 17, 100, *np.random.default_rng(0).integers(0, 40, 300)]
# No two tokens are equal.
DOCUMENTS = [part.tolist() for part in np.split(np.arange(sum(LENGTHS)), np.cumsum(LENGTHS)[:-1])]
CORPUS = pa.table({"id": range(len(LENGTHS)), "tokens": pa.array(DOCUMENTS, pa.list_(pa.uint16()))})


@pytest.fixture(params=["mapped", "socket"])
def db(server, request):
    return flightd.connect(server.address, shared_memory=request.param == "mapped")


@pytest.fixture
def corpus(db, name):
    table = db.create_table(name, CORPUS[:100])
    table.append(CORPUS[100:])
    return table


def is_mapped(loader):
    return bool(loader._items.source._mapping())


def column(batches, name):
    return [np.asarray(batch[name]).tolist() for batch in batches]


def joined(batches, name):
    return list(itertools.chain.from_iterable(column(batches, name)))


@pytest.mark.parametrize("length", [1, 16, 5000])
def test_packing_joins_the_shuffled_documents(corpus, monkeypatch, length):
    monkeypatch.setattr(pack, "_GROUP", 7)
    view = corpus.filter("id % 5 <> 4")
    order, loader = view.loader(1000, seed=3), view.loader(4, pack=length, eos=EOS, seed=3)
    for epoch in (0, 1):
        order.set_epoch(epoch)
        loader.set_epoch(epoch)
        stream = [(token, i) for row in order.rows(0) for i, token in enumerate([*DOCUMENTS[row], EOS])]
        whole_steps = len(stream) // (4 * length)
        stream += [(EOS, 0)] * (-len(stream) % (4 * length))
        tokens, positions = np.array(stream).T.reshape(2, -1, 4, length)
        batches = list(loader)
        assert [list(batch) for batch in batches] == [["tokens", "position_ids"]] * len(tokens)
        assert column(batches, "tokens") == tokens.tolist()
        assert column(batches, "position_ids") == np.minimum(positions, np.arange(length)).tolist()
        assert loader[-1]["tokens"].tolist() == tokens[-1].tolist()
    assert loader.rows(0)[0] == order.rows(0)[0]
    assert len(view.loader(4, pack=length, eos=EOS, drop_last=True)) == whole_steps


def test_several_columns_are_packed_alike(db, name):
    table = db.create_table(name, {"x": [[1, 2], None, [3]], "y": [[5, 6], [], [7]], "z": [[1], [], []]})
    (batch,) = table.loader(2, pack=4, eos={"x": 0, "y": -100}, dtype="int32", shuffle=False)
    assert {key: value.tolist() for key, value in batch.items()} == {
        "x": [[1, 2, 0, 0], [3, 0, 0, 0]],
        "y": [[5, 6, -100, -100], [7, -100, -100, -100]],
        "position_ids": [[0, 1, 2, 0], [0, 1, 0, 0]],
    }
    for options, message in [
        ({"eos": 0}, "choose one of"),
        ({}, "needs eos"),
        ({"eos": {"x": 0, "z": 0}}, "lengths differ"),
        ({"eos": 0.5, "columns": ["x"]}, "not a value of int64"),
        ({"eos": 0, "pad": 0}, "not with pad"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            table.loader(2, pack=4, **options)


def test_padding_by_column_types_and_transforms(db, name):
    lists = pa.list_(pa.uint16())
    data = {"ids": pa.array([[7, 300], [9]], lists), "labels": pa.array([[1, 2], [3]], lists), "weight": [0.5, 2.0]}
    table = db.create_table(name, data)
    (batch,) = table.loader(2, pad={"ids": 50256, "labels": -100}, dtype=np.int64, shuffle=False)
    assert (batch["ids"].tolist(), batch["labels"].tolist()) == ([[7, 300], [9, 50256]], [[1, 2], [3, -100]])
    assert (batch["ids"].dtype, batch["weight"].tolist()) == (np.int64, [0.5, 2])
    assert all(array.flags.writeable and array.flags.c_contiguous for array in batch.values())
    totals = table.loader(2, ["weight"], dtype="float32", transform=lambda batch: batch["weight"].sum())
    assert [(total, total.dtype) for total in (*totals, totals[0])] == [(2.5, np.float32)] * 2
    for options, message in [
        ({"pad": {"ids": 0}}, "a value for each"),
        ({"pad": -100}, "not a value of uint16"),
        ({"pad": 0, "dtype": "uint8"}, "cannot hold"),
        ({"pad": 0, "dtype": {"weight": "int64"}}, "cannot hold"),
        ({"pad": 0, "dtype": {"wait": "int64"}}, "the columns are"),
    ]:
        with pytest.raises(flightd.InvalidArgumentError, match=message):
            table.loader(2, **options)[0]


def test_a_mix_has_its_weights_in_every_batch(db, corpus, name):
    other = db.create_table(name + "2", {"tokens": [[-1]] * 1000, "id": range(1000, 2000)})
    mixed = flightd.mix([table.loader(12, pad=0) for table in (corpus, other)], [3, 1])
    seen = []
    for epoch in range(9):
        mixed.set_epoch(epoch)
        batches = list(mixed)
        assert {int((batch["id"] >= 1000).sum()) for batch in batches} == {3}
        assert sorted(row for row in joined(batches, "id") if row < 1000) == list(range(len(CORPUS)))
        seen += [row for row in joined(batches, "id") if row >= 1000]
    assert len(set(seen)) == len(seen) == 9 * 102
    for row, tokens, length in zip(*map(batches[0].get, ("id", "tokens", "tokens_length")), strict=True):
        assert tokens[:length].tolist() == (DOCUMENTS[row] if row < 1000 else [-1])
    with pytest.raises(flightd.InvalidArgumentError, match="agree in batch_size"):
        flightd.mix([corpus.loader(2), other.loader(3)], [1, 1])
    with pytest.raises(flightd.InvalidArgumentError, match="same columns"):
        flightd.mix([corpus.loader(2), other.loader(2, ["id"])], [1, 1])


KINDS = {
    "plain": lambda t, **how: t.loader(columns=["id"], **how),
    "bucketed": lambda t, **how: t.loader(columns=["id"], bucket_by="tokens", **how),
    "packed": lambda t, **how: t.loader(pack=8, eos=EOS, **how),
    "mixed": lambda t, **how: flightd.mix([v.loader(bucket_by="tokens", **how) for v in t.split(0.3)], [1, 2]),
    "mixed and packed": lambda t, **how: flightd.mix([v.loader(pack=8, eos=EOS, **how) for v in t.split(0.3)], [1, 2]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_resumes_on_other_ranks_and_batch_sizes(corpus, kind):
    def count(batches):
        values = joined(batches, "tokens" if "packed" in kind else "id")
        return collections.Counter(value for value in np.ravel(values).tolist() if value != EOS)

    whole = KINDS[kind](corpus, batch_size=5)
    whole.set_epoch(2)
    seen, state = collections.Counter(), whole.state_dict()
    for ranks, batch_size, steps in [(2, 1, 70), (3, 2, 0), (3, 4, 2), (3, 4, 1), (2, 8, 1), (1, 7, None)]:
        states = []
        for rank in range(ranks):
            loader = KINDS[kind](corpus, batch_size=batch_size, rank=rank, world_size=ranks)
            loader.load_state_dict(state)
            loader.set_epoch(2)
            seen += count(itertools.islice(loader, steps))
            states.append(json.dumps(loader.state_dict()))
        assert len(set(states)) == 1 and len(states[0]) < 600
        state = json.loads(states[0])
    assert seen == count(whole) == count(loader)
    assert set(seen.values()) == {1}


def test_a_state_refuses_other_data(db, corpus, name):
    states = {kind: make(corpus, batch_size=4).state_dict() for kind, make in KINDS.items()}
    for ours, theirs in itertools.permutations(KINDS, 2):
        with pytest.raises(flightd.InvalidArgumentError, match="the state"):
            KINDS[ours](corpus, batch_size=4).load_state_dict(states[theirs])
    db.drop(name)
    db.create_table(name, CORPUS[:100]).append(CORPUS[100:])
    for kind, make in KINDS.items():
        with pytest.raises(flightd.InvalidArgumentError, match="the state"):
            make(corpus, batch_size=4).load_state_dict(states[kind])


@pytest.mark.parametrize("seed", range(4))
def test_edited_tables_are_mapped(server, name, seed):
    rng = np.random.default_rng(seed)
    text = [f"{i:020}" * 5 for i in range(5000)]
    table = flightd.connect(server.address).create_table(name, {"id": range(5000), "text": text})
    table.append({"id": range(5000, 5100), "text": text[:100]})
    for step in range(12):
        ids = table["id"].to_numpy()
        match rng.integers(4):
            case 0:
                table.delete("id IN :ids OR id BETWEEN :at AND :at + 9", ids=rng.choice(ids, 5), at=rng.choice(ids))
            case 1:
                table.add_columns({f"c{step}": [[i] * (i % 3) for i in ids.tolist()]})
            case 2:
                table.update({"id": rng.choice(ids, 7, replace=False), "text": [str(step)] * 7}, key="id")
            case 3 if (last := table.schema.names[-1]).startswith("c"):
                table.update({"id": rng.choice(ids, 2, replace=False), last: [None, [step]]}, key="id")
        loader = table.loader(2000, shuffle=False)
        assert pa.Table.from_batches(loader) == table.to_arrow()
        assert is_mapped(loader)


def test_strings_from_polars_are_mapped(server, name):
    words = ["", None, "short", "twelve bytes", "thirteen byte", "é" * 500] * 2000
    frame = pl.DataFrame({"text": words, "both": [{"tags": [word, word], "n": i} for i, word in enumerate(words)]})
    loader = flightd.connect(server.address).create_table(name, frame).loader(500)
    assert is_mapped(loader) and loader[0].schema.field("text").type == pa.string_view()
    for step, batch in enumerate(loader):
        batch.validate(full=True)
        assert batch.to_pylist() == frame[loader.rows(step)].to_dicts()


def test_growing_dictionaries_and_matrices_give_batches(db, name):
    def categories(prefix):
        return {
            "kind": pa.DictionaryArray.from_arrays(np.arange(100, dtype=np.int8), [f"{prefix}{i}" for i in range(100)])
        }

    table = db.create_table(name, categories("a"))
    table.append(categories("b"))
    want = sorted(table["kind"].to_pylist())
    assert sorted(table.loader(200)[0]["kind"].to_pylist()) == sorted(table.loader(200, pad=0)[0]["kind"]) == want

    images = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    features = datasets.Features({"image": datasets.Array2D((2, 3), "float32")})
    table = db.create_table(name + "2", datasets.Dataset.from_dict({"image": images}, features))
    np.testing.assert_array_equal(table.loader(4, pad=0, shuffle=False)[0]["image"], images, strict=True)
    assert [len(batch) for batch in table.loader(3)] == [3, 1]


def test_a_loader_outlasts_its_server_and_the_retention_time(start_server):
    server = start_server("--retention", "1s")
    table = flightd.connect(server.address, shared_memory=False, retries=1).create_table("t", CORPUS)
    loader = table.loader(100, ["id"], shuffle=False)
    table.overwrite({"other": [1]})
    time.sleep(3)
    assert joined(loader, "id") == list(range(len(CORPUS)))

    loader = table.loader(1)
    server.kill()
    restart = threading.Timer(1.5, server.start)
    restart.start()
    assert joined(loader, "other") == [1]
    restart.join()


def test_exit_with_a_half_read_loader_is_silent(server, db, corpus, name):
    program = f"""
import flightd
db = flightd.connect({server.address!r}, shared_memory={db._session.shared_memory})
batches = iter(db.table({name!r}).select([0] * 100_000).loader(1))
next(batches)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
