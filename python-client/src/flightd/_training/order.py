"""Which items of an epoch each rank gets at each step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flightd._shuffle import Indices, permute
from flightd._training.items import Items

# Items are bucketed by length this many steps at a time. Saved states depend on it.
_BUCKETED_STEPS = 64
# Otherwise they are picked about this many at a time, since a shuffle has a fixed cost too.
_PICKED = 1 << 14


@dataclass(frozen=True)
class Deal:
    """How items are dealt out."""

    batch_size: int
    world_size: int
    drop_last: bool
    bucket_by: str | None
    # Shuffles the batches that bucketing has made.
    seed: int | None


@dataclass(frozen=True)
class Order:
    """An epoch from the step `first` on. The steps before it were those of `earlier`, which dealt in another way."""

    items: Items
    deal: Deal
    epoch: int = 0
    earlier: Order | None = None
    first: int = 0

    def __len__(self) -> int:
        return self._stop

    @property
    def window(self) -> int:
        """The number of steps that are planned together."""
        return max(1, _PICKED // self.deal.batch_size) if self.deal.bucket_by is None else _BUCKETED_STEPS

    def continued(self, step: int, deal: Deal) -> Order:
        """The items that are left before `step`, dealt in another way."""
        if deal == self.deal:
            return self
        if step == self.first:
            return self.earlier.continued(step, deal) if self.earlier else replace(self, deal=deal)
        return Order(self.items, deal, self.epoch, self, step)

    def history(self) -> list[list[int]]:
        """The batch size, the world size and the end of each earlier order."""
        if self.earlier is None:
            return []
        return [*self.earlier.history(), [self.earlier.deal.batch_size, self.earlier.deal.world_size, self.first]]

    def plan(self, window: int, rank: int) -> list[Indices]:
        """The picked items of each step of a window."""
        _, picked, sizes = self._dealt(window, rank)
        picked.flags.writeable = False
        return self._cut(picked, sizes, window)

    @cached_property
    def _size(self) -> int:
        if self.earlier is None:
            return self.items.size
        loose, onward = self._left
        return len(loose) + self.earlier._size - onward

    @cached_property
    def _stop(self) -> int:
        steps, rest = divmod(self._size, self.deal.batch_size * self.deal.world_size)
        return self.first + steps + (rest > 0 and not self.deal.drop_last)

    @cached_property
    def _left(self) -> tuple[Indices, int]:
        """The places of `earlier` that it did not reach: some loose ones, and all from one onward."""
        earlier = self.earlier
        assert earlier is not None
        stride = earlier.deal.batch_size * earlier.deal.world_size
        done = self.first - earlier.first
        if self.first >= len(earlier):
            return np.empty(0, np.int64), earlier._size
        if earlier.deal.bucket_by is None:
            return np.empty(0, np.int64), done * stride
        window, within = divmod(done, _BUCKETED_STEPS)
        steps = min((window + 1) * _BUCKETED_STEPS, len(earlier) - earlier.first)
        onward = min(steps * stride, earlier._size)
        seen = [np.empty(0, np.int64)]
        for rank in range(earlier.deal.world_size):
            places, _, sizes = earlier._dealt(window, rank)
            seen += earlier._cut(places, sizes, window)[:within]
        return np.setdiff1d(np.arange(window * _BUCKETED_STEPS * stride, onward), np.concatenate(seen)), onward

    def _in_epoch(self, places: Indices) -> Indices:
        if self.earlier is None:
            return places
        loose, onward = self._left
        mapped = places - len(loose) + onward
        mapped[places < len(loose)] = loose[places[places < len(loose)]]
        return self.earlier._in_epoch(mapped)

    def _dealt(self, window: int, rank: int) -> tuple[Indices, Indices, list[int]]:
        """A rank's places in a window and the items there, by length if they are bucketed, and its batches' sizes."""
        batch, ranks = self.deal.batch_size, self.deal.world_size
        steps = np.arange(window * self.window, min((window + 1) * self.window, len(self) - self.first))
        starts = steps * batch * ranks
        rest = self._size - int(starts[-1])
        last = np.empty(0, np.int64)
        if rest < batch * ranks and not self.items.fills:
            # Ranks share a short last step. One without a batch would leave the others waiting in an all-reduce.
            last = starts[-1] + np.arange(rest * rank // ranks, rest * (rank + 1) // ranks)
            if rest < ranks:
                last = np.array([(starts[-1] + rank) % self._size])
            starts = starts[:-1]
        places = np.concatenate([(starts[:, None] + np.arange(rank * batch, (rank + 1) * batch)).ravel(), last])
        picked = self.items.pick(self.epoch, self._in_epoch(places))
        if self.deal.bucket_by is not None:
            by_length = np.argsort(self.items.lengths(picked), kind="stable")
            places, picked = places[by_length], picked[by_length]
        return places, picked, [batch] * len(starts) + [len(last)] * bool(len(last))

    def _cut(self, values: Indices, sizes: list[int], window: int) -> list[Indices]:
        full = len(values) - sizes[-1]
        batches = [*values[:full].reshape(-1, self.deal.batch_size), values[full:]]
        if self.deal.bucket_by is None or self.deal.seed is None:
            return batches
        # The same for every rank, so that at each step all have rows of like length.
        return [batches[i] for i in permute(np.arange(len(batches)), len(batches), self.deal.seed, self.epoch, window)]
