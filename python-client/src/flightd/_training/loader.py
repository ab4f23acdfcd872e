"""Batches for a training loop."""

import itertools
import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from flightd._errors import InvalidArgumentError
from flightd._shuffle import Indices
from flightd._training import workers as torch
from flightd._training.ahead import ahead, patiently
from flightd._training.items import Items
from flightd._training.mix import Mixed
from flightd._training.order import Deal, Order

Cutter = Callable[[pa.Table, Sequence[int]], Sequence[Any]]

# Steps are fetched together, up to these sizes, since a fetch has a fixed cost.
_BLOCK_BYTES = 2 << 20
_BLOCK_ROWS = 8192
_BLOCK_STEPS = 256
_EXACT = "use loader.to_torch(num_workers=...) in place of the DataLoader"


class Loader[Batch]:
    """One rank's batches of one version of a table. Get one from `Table.loader` or `flightd.mix`.

    It is a sequence: `loader[i]` is batch i of the current epoch, in any process.
    """

    # The window that was planned last; batches that were fetched for `__getitem__`, and the step that it expects.
    _planned: tuple[Order, int, list[Indices]] | None
    _ready: dict[int, Any]
    _expected: int | None

    def __init__(
        self,
        items: Items,
        deal: Deal,
        rank: int,
        prefetch: int,
        cut: Cutter,
        transform: Callable[[Any], Batch] | None,
    ) -> None:
        if deal.batch_size < 1 or prefetch < 0 or not 0 <= rank < deal.world_size:
            raise InvalidArgumentError(
                "a loader needs batch_size >= 1, prefetch >= 0 and 0 <= rank < world_size, not "
                f"batch_size={deal.batch_size}, prefetch={prefetch}, rank={rank}, world_size={deal.world_size}"
            )
        self._items, self._deal, self._rank = items, deal, rank
        self._prefetch, self._cut, self._transform = prefetch, cut, transform
        rows = min(_BLOCK_ROWS, _BLOCK_BYTES // max(1, items.weight))
        self._block = max(1, min(_BLOCK_STEPS, rows // deal.batch_size))
        self._board = torch.Board()
        self._go(Order(items, deal), None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_planned": None, "_ready": {}}

    def __repr__(self) -> str:
        return (
            f"<flightd.Loader {self._items}: epoch {self._order.epoch}, "
            f"{len(self):,} batches of {self._deal.batch_size:,}, rank {self._rank} of {self._deal.world_size}>"
        )

    def __len__(self) -> int:
        """The number of batches in the current epoch, which is the same for every rank."""
        self._board.claim()
        return len(self._order)

    def __getitem__(self, step: int) -> Batch:
        worker = self._follow()
        step = self._checked(step)
        if torch.called_from("torch.utils.data", "torchdata"):
            self._count(step, in_worker=worker is not None)
        stride = worker[1] if worker else 1
        if (batch := self._ready.pop(step, None)) is None:
            # One who reads in order will want the next steps too.
            steps = range(step, len(self._order), stride)[: self._block if step == self._expected else 1]
            batch, *others = self._fetch(self._order, steps)
            self._ready = dict(zip(steps[1:], others, strict=True))
        self._expected = step + stride
        return self._transform(batch) if self._transform else batch

    def __iter__(self) -> Iterator[Batch]:
        """The current epoch, from its start or from a state that was just loaded.

        In a worker of PyTorch's DataLoader, it is that worker's shard.
        """
        return self.shard(*(self._follow() or (0, 1)))

    def shard(self, worker: int, workers: int) -> Iterator[Batch]:
        """Iterate over one worker's share: every `workers`-th batch."""
        if not 0 <= worker < workers:
            raise InvalidArgumentError(f"a shard needs 0 <= worker < workers, not {worker} and {workers}")
        steps, order, transform = self._begin()[worker::workers], self._order, self._transform

        def fetch(block: range) -> Sequence[Batch]:
            batches = self._fetch(order, block)
            return list(map(transform, batches)) if transform else batches

        def batches() -> Iterator[Batch]:
            blocks = (steps[at : at + self._block] for at in range(0, len(steps), self._block))
            for batch in itertools.chain.from_iterable(ahead(fetch, blocks, self._prefetch)):
                self._step += workers
                yield batch

        return batches()

    def to_torch(self, **options: Any) -> Any:
        """A PyTorch `DataLoader` of the batches, which starts where the loader would and keeps `state_dict` exact.

        Args:
            options: The DataLoader's, such as `num_workers`, `pin_memory` and `persistent_workers`.
        """

        def start() -> range:
            steps = self._begin()
            self._counted = True
            return steps

        def advance() -> None:
            self._step += 1

        return torch.data_loader(self, start, advance, options)

    def rows(self, step: int) -> Indices:
        """The table's row numbers in a batch of the current epoch: of a packed one, the documents'."""
        return self._items.rows(self._order.epoch, self._picked(self._order, self._checked(step)))

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle. Call it before each epoch, with the same number on every rank."""
        if epoch != self._order.epoch:
            self._go(Order(self._items, self._deal, int(epoch)), None)
        self._post()

    def state_dict(self) -> dict[str, Any]:
        """The `epoch`, the `step` that comes next, and what they refer to, as JSON that all ranks share."""
        hidden = self._board.was_read() and not self._counted
        if (self._scattered or hidden) and not torch.called_from("torchdata"):
            warnings.warn(f"a DataLoader has read batches that this state does not count; {_EXACT}", stacklevel=2)
        return {**self._position(min(self._step, len(self._order))), **self._identity()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`, which may be of another batch size or number of ranks."""
        self._check(state)
        if torch.called_from("torchdata") and state["epoch"] < self._order.epoch and not self._step:
            # StatefulDataLoader loads a state when the next pass starts, so after the program has chosen its epoch.
            return
        self._go(self._order_at(state), state["step"])
        self._post()

    def _go(self, order: Order, resume_at: int | None) -> None:
        self._order, self._resume_at, self._step = order, resume_at, resume_at or 0
        # Whether `to_torch` counts the steps, and whether another DataLoader has read them out of order.
        self._counted = self._scattered = False
        self._planned, self._ready, self._expected = None, {}, None

    def _begin(self) -> range:
        """Start a pass, and return its steps."""
        resume_at = self._resume_at
        self._go(self._order if resume_at is not None else Order(self._items, self._deal, self._order.epoch), resume_at)
        self._resume_at = None
        self._post()
        return range(self._step, len(self._order))

    def _post(self) -> None:
        self._board.post(json.dumps({**self._position(self._step), "resume_at": self._resume_at}))

    def _follow(self) -> tuple[int, int] | None:
        """In a DataLoader's worker, catch up with the original loader, and return `torch.worker()`."""
        worker = torch.worker()
        if worker and (news := self._board.news()):
            position = json.loads(news)
            self._go(self._order_at(position), position["resume_at"])
        return worker

    def _count(self, step: int, *, in_worker: bool) -> None:
        """Note that a DataLoader has asked for a step."""
        if self._counted:
            return
        first = self._expected is None
        if first and step < (self._resume_at or 0) and not torch.called_from("torchdata"):
            warnings.warn(
                f"the loaded state is at step {self._step}, but a DataLoader starts over; {_EXACT}", stacklevel=3
            )
        if not in_worker:
            self._scattered = step > 0 and (self._scattered or not (first or step == self._step))
            self._step = step + 1

    def _checked(self, step: int) -> int:
        size, first = len(self._order), self._order.first
        if not -size <= step < size:
            raise IndexError(f"there is no batch {step}; an epoch has {size}")
        if step % size < first:
            raise InvalidArgumentError(f"the steps before {first} had another batch size or world size; {_EXACT}")
        return int(step % size)

    def _picked(self, order: Order, step: int) -> Indices:
        window, within = divmod(step - order.first, order.window)
        planned = self._planned
        if planned is None or planned[0] is not order or planned[1] != window:
            planned = self._planned = order, window, order.plan(window, self._rank)
        return planned[2][within]

    def _fetch(self, order: Order, steps: range) -> Sequence[Any]:
        def once() -> Sequence[Any]:
            picked = [self._picked(order, step) for step in steps]
            return self._cut(self._items.fetch(order.epoch, np.concatenate(picked)), list(map(len, picked)))

        return patiently(once) if self._items.patient else once()

    def _position(self, step: int) -> dict[str, Any]:
        deal, history = self._deal, self._order.history()
        position = {"epoch": self._order.epoch, "step": step, "batch_size": deal.batch_size}
        return {**position, "world_size": deal.world_size, **({"earlier": history} if history else {})}

    def _order_at(self, position: Mapping[str, Any]) -> Order:
        order, start = Order(self._items, self._deal, position["epoch"]), 0
        last = position["batch_size"], position["world_size"], position["step"]
        for batch_size, world_size, stop in (*position.get("earlier", ()), last):
            order, start = (
                order.continued(start, replace(self._deal, batch_size=batch_size, world_size=world_size)),
                stop,
            )
        return order.continued(start, self._deal)

    def _identity(self) -> dict[str, Any]:
        return {**self._items.identity(), "drop_last": self._deal.drop_last, "bucket_by": self._deal.bucket_by}

    def _check(self, state: Mapping[str, Any]) -> None:
        (state, saved_times), (ours, times) = _split_commit_times(state), _split_commit_times(self._identity())
        # Earlier releases saved no id.
        if state.get("id", ours.get("id")) != ours.get("id", state.get("id")):
            raise InvalidArgumentError("the state is of another table, or of one that was dropped and made again")
        if state.get("view") != ours.get("view"):
            raise InvalidArgumentError("the state is of other rows of the table than this loader has")
        for key in ("mix", "pack", *ours):
            if key != "id" and state.get(key) != ours.get(key):
                hint = "; make the loader from table.snapshot(state['version'])" if key == "version" else ""
                raise InvalidArgumentError(
                    f"the state has {key} {state.get(key)!r}, but this loader has {ours.get(key)!r}{hint}"
                )
        # A server that was restored from a backup cannot know the version numbers that were used after it.
        for saved, actual in zip(saved_times, times, strict=True):
            if saved and actual and saved != actual:
                raise InvalidArgumentError(
                    f"the state is of a version committed at {saved}, but the table's version with that number was "
                    f"committed at {actual}; the table has been restored from an earlier backup"
                )


def mix[Batch](loaders: Sequence[Loader[Batch]], weights: Sequence[float]) -> Loader[Batch]:
    """A loader whose every batch has rows, or packed sequences, of all these loaders, in proportion to `weights`.

    They must have the same columns and options, apart from their shuffles. An epoch ends when the first runs out.
    """

    def options(loader: Loader[Batch]) -> dict[str, object]:
        shared = {key: value for key, value in vars(loader._deal).items() if key != "seed"}
        return {
            **shared,
            "rank": loader._rank,
            "pad, max_length and dtype": loader._cut,
            "transform": loader._transform,
        }

    items = Mixed([loader._items for loader in loaders], weights)
    first = loaders[0]
    for loader in loaders:
        if differing := [name for name, value in options(loader).items() if value != options(first)[name]]:
            raise InvalidArgumentError(f"the loaders of a mix must agree in {differing[0]}")
    return Loader(items, first._deal, first._rank, first._prefetch, first._cut, first._transform)


def _split_commit_times(identity: Mapping[str, Any]) -> tuple[dict[str, Any], list[str | None]]:
    """Return `identity` without its tables' commit times, which earlier releases did not save, and those times."""
    rest = {key: value for key, value in identity.items() if key != "time"}
    if "mix" not in rest:
        return rest, [identity.get("time")]
    parts = [_split_commit_times(part) for part in rest["mix"]]
    return {**rest, "mix": [part for part, _ in parts]}, [time for _, times in parts for time in times]
