"""The loader under real PyTorch."""

import itertools
import json
import multiprocessing
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import flightd

pytestmark = pytest.mark.filterwarnings("error:.*DataLoader (has read|starts over)")

# As a script's own imports are. Each worker would otherwise import PyTorch again.
multiprocessing.set_forkserver_preload(["flightd", "torch", "torchdata.stateful_dataloader"])

DOCS = {"id": range(250), "tokens": [[i] * (i % 7) for i in range(250)]}


@pytest.fixture
def docs(server, name):
    return flightd.connect(server.address).create_table(name, DOCS)


def tokens(batches):
    return [batch["tokens"].tolist() for batch in batches]


def epochs(loader, count):
    return [loader.set_epoch(epoch) or tokens(loader) for epoch in range(count)]


@pytest.mark.parametrize(
    ("method", "persistent"), [("fork", False), ("fork", True), ("forkserver", True), ("spawn", True)]
)
def test_workers_follow_the_epoch(docs, method, persistent):
    loader = docs.loader(10, pad=0, dtype=torch.long)
    batches = DataLoader(loader, None, num_workers=2, multiprocessing_context=method, persistent_workers=persistent)
    for epoch, want in enumerate(epochs(docs.loader(10, pad=0), 3)):
        loader.set_epoch(epoch)
        assert tokens(batches) == want
    assert next(iter(batches))["tokens"].dtype == torch.long


class Stream(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


def test_iterable_datasets_and_tables(docs):
    loader = docs.loader(10, pad=0)

    assert tokens(DataLoader(Stream(loader), batch_size=None, num_workers=2)) == tokens(loader)
    by_rows = DataLoader(docs.snapshot(), batch_size=100, num_workers=1, collate_fn=list)
    assert [row["tokens"] for batch in by_rows for row in batch] == DOCS["tokens"]


def test_to_torch_resumes_with_other_workers_and_batch_sizes(docs):
    def packed(batch_size):
        return docs.loader(batch_size, pack=4, eos=-1, drop_last=True)

    want = [list(itertools.chain.from_iterable(epoch)) for epoch in epochs(packed(1), 3)]
    first = packed(10)
    first.set_epoch(1)
    rows = tokens(itertools.islice(first.to_torch(num_workers=2), 10))
    second = packed(1)
    batches = second.to_torch(num_workers=1, persistent_workers=True)
    assert len(list(batches)) == len(batches)
    second.load_state_dict(first.state_dict())
    assert list(itertools.chain(*rows, *tokens(batches))) == want[1]
    second.set_epoch(2)
    assert list(itertools.chain(*tokens(batches))) == want[2]


def test_a_plain_data_loader_is_exact_or_warns(docs):
    loader = docs.loader(10, pad=0)
    want = tokens(docs.loader(10, pad=0))
    assert tokens([loader[0]]) == want[:1] and loader.state_dict()["step"] == 0
    assert tokens(itertools.islice(DataLoader(loader, None), 10)) == want[:10]
    state = loader.state_dict()
    assert state["step"] == 10

    loader.load_state_dict(state)
    assert tokens(DataLoader(loader, None, sampler=range(10, len(loader)))) == want[10:]
    loader.load_state_dict(state)
    with pytest.warns(UserWarning, match="starts over"):
        next(iter(DataLoader(loader, None)))
    for options in ({"num_workers": 1}, {"shuffle": True, "generator": torch.Generator().manual_seed(0)}):
        loader = docs.loader(10, pad=0)
        list(itertools.islice(DataLoader(loader, None, **options), 10))
        with pytest.warns(UserWarning, match="does not count"):
            loader.state_dict()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("steps", [10, None])
def test_stateful_data_loader(docs, workers, steps):
    def start(epoch):
        loader = docs.loader(10, pad=0)
        loader.set_epoch(epoch)
        return loader, StatefulDataLoader(loader, None, num_workers=workers, persistent_workers=workers > 0)

    want = epochs(docs.loader(10, pad=0), 3)
    _, before = start(1)
    assert tokens(itertools.islice(before, steps)) == want[1][:steps]
    _, after = start(1 if steps else 2)
    after.load_state_dict(before.state_dict())
    assert tokens(after) == (want[1][steps:] if steps else want[2])


RANK = """
import json, sys, torch, torch.distributed as dist, flightd
address, name, store, rank = sys.argv[1:]
dist.init_process_group("gloo", init_method=f"file://{store}", rank=int(rank), world_size=2)
loader = flightd.connect(address).table(name).loader(8, pad=0, rank=int(rank), world_size=2)
seen = torch.zeros(250, dtype=torch.long)
for _, batch in zip(range(5), loader.to_torch(num_workers=1)):
    step = torch.bincount(batch["id"], minlength=250)
    dist.all_reduce(step)
    seen += step
print(json.dumps([seen.tolist(), loader.state_dict()]))
dist.destroy_process_group()
"""


def test_two_gloo_ranks_resume_as_four(server, docs, name, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    command = [sys.executable, "-c", RANK, server.address, name, tmp_path / "store"]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE) for rank in "01"]
    (seen, state), same = (json.loads(rank.communicate()[0]) for rank in ranks)
    assert [seen, state] == same and sum(seen) == 80
    for rank in range(4):
        loader = docs.loader(4, pad=0, rank=rank, world_size=4)
        loader.load_state_dict(state)
        for batch in loader:
            for row in batch["id"]:
                seen[row] += 1
    assert seen == [1] * 250
