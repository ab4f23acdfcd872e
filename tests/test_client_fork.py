"""A process that forks while its loaders prefetch, as a DataLoader does."""

import multiprocessing
import threading
import time

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")


def run_in_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_fork_inherits_no_lock_from_a_prefetch_thread(db, name):
    lock, lock_taken = threading.Lock(), threading.Event()

    def transform(batch):
        if batch["id"][0].as_py() == 256:  # the first batch of the second block
            with lock:
                lock_taken.set()
                time.sleep(0.3)
        return batch["id"][0].as_py()

    def finish_epoch():
        assert not lock.locked()
        assert list(batches) == list(range(1, 2000))

    batches = iter(db.create_table(name, {"id": range(2000)}).loader(1, shuffle=False, transform=transform))
    assert next(batches) == 0
    assert lock_taken.wait(60)
    run_in_fork(finish_epoch)
    assert list(batches) == list(range(1, 2000))


def test_prefetch_threads_outlive_an_epoch(db, name):
    """A thread that exits holds a lock of Arrow's allocator, which a fork at that moment would inherit."""
    table = db.create_table(name, {"id": range(10)})
    (thread,) = set(table.loader(1, transform=lambda _: threading.current_thread()))
    thread.join(0.2)
    assert thread is not threading.current_thread() and thread.is_alive()


def test_a_transform_may_fork(db, name):
    def transform(batch):
        run_in_fork(int)
        return batch.num_rows

    assert sum(db.create_table(name, {"id": range(20_000)}).loader(5000, transform=transform, prefetch=2)) == 20_000
