"""What every benchmark needs: servers, alternating timing, and rows of results."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from devserver import ROOT, Server, go_build


@dataclass(frozen=True)
class Row:
    """One line of docs/benchmarks.md."""

    work: str
    unit: str
    ours: float
    peer_name: str = ""
    peer: float | None = None
    limit_name: str = ""
    limit: float | None = None
    lower_is_better: bool = False
    # With a peer, the least acceptable ratio. Without one, a bound on `ours`.
    target: float | None = None

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer we are."""
        if self.peer is None:
            return None
        return self.peer / self.ours if self.lower_is_better else self.ours / self.peer

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.ours <= self.target if self.lower_is_better else self.ours >= self.target


@dataclass
class Bench:
    """Is given to each family's `run`."""

    # Multiplies the size of the data.
    scale: float
    # Scratch space on the disk under test, removed afterwards.
    directory: Path
    # If set, only the parts whose names contain it are run.
    only: str = ""
    rows: list[Row] = field(default_factory=list)

    def wants(self, part: str) -> bool:
        return self.only in part

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    @contextmanager
    def server(self, *flags: str, env: Mapping[str, str] | None = None) -> Iterator[Server]:
        """A flightd with a fresh data directory."""
        data = Path(tempfile.mkdtemp(dir=self.directory))
        server = Server(data, flags, env)
        try:
            yield server
        finally:
            server.kill()
            shutil.rmtree(data)

    def go_peer(self, package: str) -> Path:
        """Builds a command of the bench module, such as "./stockserver"."""
        return go_build(package, ROOT / "bench")

    def alternate(self, runs: int, **contenders: Callable[[], object]) -> dict[str, float]:
        """Returns each contender's median seconds, taking turns after a warm-up.

        A contender that returns a float has timed itself.
        """
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(1 + runs):
            for name, work in contenders.items():
                start = time.perf_counter()
                timed = work()
                seconds[name].append(timed if type(timed) is float else time.perf_counter() - start)
        return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}

    def record(self, row: Row) -> None:
        self.rows.append(row)
        peer = "" if row.ratio is None else f", {row.ratio:.2f}x {row.peer_name} ({row.peer:.4g})"
        limit = "" if row.limit is None else f", {row.limit_name} {row.limit:.4g}"
        verdict = {None: "", True: f" [meets {row.target}]", False: f" [MISSES {row.target}]"}[row.met]
        print(f"{row.work}: {row.ours:.4g} {row.unit}{peer}{limit}{verdict}", flush=True)


@contextmanager
def dropping(server: Server, name: str) -> Iterator[None]:
    """Drops a dataset afterwards, and waits until its files are gone, so that nobody is timed beside that."""

    def segments() -> int:
        return len(list(server.data.glob("*.seg")))

    before = segments()
    yield
    server.action("drop", name=name)
    deadline = time.monotonic() + 10
    while segments() > before and time.monotonic() < deadline:
        time.sleep(0.05)
