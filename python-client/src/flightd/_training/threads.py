"""The prefetch threads of all loaders, which are idle whenever the process forks.

Arrow's allocator, mimalloc, takes locks when a thread allocates and when it exits, and has no fork
handlers. A DataLoader worker that was forked at such a moment would wait for that lock forever. So
these threads never exit, and a fork waits until none of them is running a task.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# Threads start on demand, so there are only as many as have been busy at once.
_MAX_THREADS = 1024
# Bounds the wait for a transform that is itself waiting for the thread that forks.
_FORK_TIMEOUT_SECONDS = 60.0


class _Pool:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(_MAX_THREADS, "flightd-loader")
        self.changed = threading.Condition()
        self.busy_threads: set[int] = set()
        self.forking_threads: set[int] = set()

    def set_busy(self, busy: bool) -> None:
        with self.changed:
            if busy:
                self.changed.wait_for(lambda: not self.forking_threads)
                self.busy_threads.add(threading.get_ident())
            else:
                self.busy_threads.discard(threading.get_ident())
                self.changed.notify_all()


_pool = _Pool()


def submit_task[T, R](work: Callable[[T], R], task: T) -> Future[R]:
    """Start `work(task)` on a prefetch thread."""

    def run_task() -> R:
        _pool.set_busy(True)
        try:
            return work(task)
        finally:
            _pool.set_busy(False)

    return _pool.executor.submit(run_task)


@contextlib.contextmanager
def allow_forks() -> Iterator[None]:
    """Let other threads fork during a block in which this one only sleeps."""
    was_busy = threading.get_ident() in _pool.busy_threads
    _pool.set_busy(False)
    try:
        yield
    finally:
        _pool.set_busy(was_busy)


def _pause_threads() -> None:
    with _pool.changed:
        _pool.forking_threads.add(threading.get_ident())
        _pool.changed.notify_all()
        _pool.changed.wait_for(lambda: _pool.busy_threads <= _pool.forking_threads, _FORK_TIMEOUT_SECONDS)


def _resume_threads() -> None:
    with _pool.changed:
        _pool.forking_threads.discard(threading.get_ident())
        _pool.changed.notify_all()


def _replace_pool() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_threads, after_in_parent=_resume_threads, after_in_child=_replace_pool)
