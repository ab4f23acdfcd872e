"""Fetching ahead on other threads, and waiting for a server that is down."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

from flightd._errors import DeadlineExceededError, UnavailableError
from flightd._training.threads import allow_forks, submit_task

# Long enough for a server's host to restart.
_PATIENCE = 600.0
_PAUSE = 0.5


def ahead[T, R](work: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    """The result of each task, while up to `threads` of the next ones run."""
    if not threads:
        yield from map(work, tasks)
        return
    running: deque[tuple[T, int, Future[R]]] = deque()

    def take_result() -> R:
        task, process_id, future = running.popleft()
        # A fork does not inherit the thread that had the task.
        return future.result() if process_id == os.getpid() else work(task)

    for task in tasks:
        finished = [take_result()] if len(running) == threads else []
        running.append((task, os.getpid(), submit_task(work, task)))
        yield from finished
    while running:
        yield take_result()


def patiently[R](work: Callable[[], R]) -> R:
    """Repeat a read until a server answers it, so that a restart does not end a long run."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return work()
        except UnavailableError, DeadlineExceededError:
            # Python's exit waits for the threads that fetch ahead.
            if time.monotonic() > deadline or not threading.main_thread().is_alive():
                raise
        with allow_forks():
            time.sleep(_PAUSE)
