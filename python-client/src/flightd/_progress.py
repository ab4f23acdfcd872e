"""Progress bars, which appear on a terminal or in a notebook once work has lasted a second."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
lazy from tqdm.auto import tqdm

Report = Callable[[int, int | None], None]


@contextmanager
def progress(enabled: bool, title: str, unit: str) -> Iterator[Report]:
    """Yield a function to call with the work done so far, and the total if it is known."""
    if not enabled:
        yield lambda done, total: None
        return
    scale = unit != "round"
    with tqdm(desc=title, unit=unit, unit_scale=scale, delay=1, leave=False, disable=None) as bar:

        def report(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report


def count_rows(
    enabled: bool, title: str, batches: Iterable[pa.RecordBatch], total: int | None
) -> Iterator[pa.RecordBatch]:
    """Pass batches through, showing how many rows have gone by."""
    done = 0
    with progress(enabled, title, "row") as report:
        for batch in batches:
            yield batch
            done += batch.num_rows
            report(done, total)


def count_chunks(enabled: bool, title: str, replies: Iterable[pa.RecordBatch]) -> None:
    """Wait for a job on arrays, showing its progress rows."""
    with progress(enabled, title, "chunk") as report:
        for reply in replies:
            for row in reply.to_pylist():
                report(row["chunks_done"], row["chunks_total"])
