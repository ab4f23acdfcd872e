"""What a loader needs to know of PyTorch's DataLoader. Only `data_loader` imports PyTorch."""

import ctypes
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawValue
from types import FrameType
from typing import Any

# Datasets that wrap a loader put a few frames between it and PyTorch.
_DEPTH = 8


def worker() -> tuple[int, int] | None:
    """This worker's number and how many there are, in a worker of a DataLoader."""
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    return (info.id, info.num_workers) if info else None


def called_from(*packages: str) -> bool:
    """Whether a function of these packages is among the nearest callers.

    A DataLoader indexes its dataset just as a user does who looks at a batch, but only the former advances the run.
    """
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_DEPTH):
        if frame is None:
            break
        if frame.f_globals.get("__name__", "").startswith(packages):
            return True
        frame = frame.f_back
    return False


class _Shared(ctypes.Structure):
    _fields_ = (("posts", ctypes.c_int64), ("read", ctypes.c_bool), ("text", ctypes.c_char * 16384))


class Board:
    """Memory through which a loader tells its copies in workers where it is, and learns that they have read."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._shared: Any = RawValue(_Shared)
        self._seen = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started can inherit the memory.
        return (Board, (), vars(self)) if get_spawning_popen() else (Board, ())

    def post(self, text: str) -> None:
        """Leave a note for this process's workers."""
        self.claim()
        if self._owner == os.getpid():
            self._shared.text, self._shared.read = text.encode(), False
            self._seen = self._shared.posts = self._shared.posts + 1

    def claim(self) -> None:
        """A process that is no worker, such as a forked rank, needs a board of its own."""
        if self._owner != os.getpid() and worker() is None:
            vars(self).update(vars(Board()))

    def news(self) -> str | None:
        """In a worker that is about to read, what has been posted since it last looked."""
        parent = multiprocessing.parent_process()
        if parent is None or parent.pid != self._owner:
            return None
        self._shared.read = True
        seen, self._seen = self._seen, self._shared.posts
        return None if seen == self._seen else str(self._shared.text.decode())

    def was_read(self) -> bool:
        """Whether a worker has read since the last post."""
        return self._owner == os.getpid() and bool(self._shared.read)


def data_loader(dataset: Any, start: Callable[[], range], advance: Callable[[], None], options: dict[str, Any]) -> Any:
    """A DataLoader whose every pass covers the steps that `start` gives, and calls `advance` for each batch."""
    from torch.utils.data import DataLoader

    class Steps:
        current = range(0)

        def __iter__(self) -> Iterator[int]:
            return iter(self.current)

        def __len__(self) -> int:
            return len(dataset)

    steps = Steps()

    class Counting(DataLoader[Any]):
        def __iter__(self) -> Any:
            steps.current = start()
            return counted(super().__iter__())

    def counted(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            advance()
            yield batch

    return Counting(dataset, batch_size=None, sampler=steps, in_order=True, **options)
