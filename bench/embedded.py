"""`flightd.open`: the time to the first row, and its speed beside a local server."""

import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

import flightd
from devserver import Server, binary
from harness import Bench, Row

ROW_VALUES = 256
GIB_ROWS = (1 << 30) // (4 * ROW_VALUES)

Work = Callable[[], object]


def run(b: Bench) -> None:
    os.environ["FLIGHTD_BINARY"] = str(binary())
    if b.wants("open"):
        measure_open(b)
    if b.wants("work"):
        measure_work(b)


def make_lists(row_count: int) -> pa.Table:
    """Return rows of 1 KiB."""
    values = np.random.default_rng(0).integers(0, 50_000, row_count * ROW_VALUES, np.int32)
    return pa.table({"tokens": pa.ListArray.from_arrays(np.arange(row_count + 1) * ROW_VALUES, values)})


def wait_for_exit(pid: int) -> None:
    subprocess.run(["tail", f"--pid={pid}", "--sleep-interval=0.05", "-f", os.devnull], check=True)


def measure_open(b: Bench) -> None:
    data, rows = b.directory / "large", make_lists(b.scaled(GIB_ROWS) // 4)
    with flightd.open(data, progress=False) as db:
        db.create_table("lists", itertools.repeat(rows, 40))
        pid = db.server_info()["pid"]

    def time_first_row() -> float:
        nonlocal pid
        start = time.perf_counter()
        with flightd.open(data, progress=False) as db:
            assert len(db.table("lists")[0]["tokens"]) == ROW_VALUES
            seconds = time.perf_counter() - start
            pid = db.server_info()["pid"]
        return seconds

    def time_start() -> float:
        wait_for_exit(pid)
        return time_first_row()

    # Closing a client ends its connections, and the server stays for its idle timeout.
    seconds = b.alternate(7, start=time_start, attach=time_first_row)
    for name, action, target in (("start", "starts the server", 150), ("attach", "attaches", 20)):
        work = f"`flightd.open` of 10 GiB and its first row, when it {action}"
        b.record(Row(work, "ms", 1e3 * seconds[name], lower_is_better=True, target=target))


def store_data(b: Bench, directory: Path) -> None:
    rng = np.random.default_rng(0)
    with flightd.open(directory, progress=False) as db:
        db.create_table("lists", make_lists(b.scaled(GIB_ROWS)))
        keys = np.arange(b.scaled(1 << 20))
        db.create_sketches("sketches").add(keys, keys)
        for name in "xyz":
            db.create_array(name, rng.random((b.scaled(8192), 8192), np.float32))
        pid = db.server_info()["pid"]
    wait_for_exit(pid)


def link_segment(source: str, target: str) -> None:
    """Share segments, because two copies of the same bytes scan up to a tenth apart."""
    (os.link if source.endswith(".seg") else shutil.copy)(source, target)


def prepare_work(db: flightd.Client) -> dict[tuple[str, str, float], Work]:
    """Return each job by its description, unit, and amount of work in that unit."""
    table, sketches = db.table("lists"), db.sketches("sketches")
    loader, row_count = table.loader(256, pad=0), len(table)
    keys = np.random.default_rng(0).permutation(len(sketches))
    single_keys = keys[:1000].tolist()
    x, y, z = (db.array(name).lazy() for name in "xyz")
    shape = x.shape
    return {
        ("Scans, reading every value", "GB/s", row_count * ROW_VALUES * 4 / 1e9): lambda: max(
            batch.column(0).values.to_numpy().max() for batch in table.scan()
        ),
        ("Shuffled, padded batches of 256", "M rows/s", row_count / 1e6): lambda: sum(1 for _ in loader),
        ("Lookups of sketches in one batch", "M keys/s", len(keys) / 1e6): lambda: sketches.estimate(keys),
        ("Lookups of one sketch", "k keys/s", len(single_keys) / 1e3): lambda: [*map(sketches.estimate, single_keys)],
        ("`sum(x * y + z)`", "G cells/s", shape[0] * shape[1] / 1e9): lambda: (x * y + z).sum().to_numpy(),
    }


def measure_work(b: Bench) -> None:
    store_data(b, b.directory / "embedded")
    shutil.copytree(b.directory / "embedded", b.directory / "served", copy_function=link_segment)
    server = Server(b.directory / "served")
    with ExitStack() as cleanup, flightd.open(b.directory / "embedded", progress=False) as db:
        cleanup.callback(server.kill)
        embedded, served = prepare_work(db), prepare_work(flightd.connect(server.uri, progress=False))
        for job, work in embedded.items():
            description, unit, amount = job
            seconds = b.alternate(9, embedded=work, served=served[job])
            rate, peer_rate = amount / seconds["embedded"], amount / seconds["served"]
            b.record(Row(f"{description}, embedded", unit, rate, "a local server", peer_rate, target=1))
