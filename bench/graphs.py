"""hll.anf beside WebGraph's HyperBall and a bare merging loop.

Needs Maven and a C compiler with OpenMP. The Rust HyperBall is measured too if its
`webgraph` command is on the PATH (cargo install webgraph-cli).
"""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from devserver import Server, command
from harness import Bench, Row
from tables import upload

PEERS = Path(__file__).parent / "hyperball"
DEGREE = 16
LG_K = 8
JAVA, RUST = "Java HyperBall, rounds only", "Rust HyperBall, byte registers"
CORES = len(os.sched_getaffinity(0))


def output(*args: object, cwd: Path | None = None) -> str:
    return subprocess.run([str(arg) for arg in args], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_pairs(who: str, pairs: float, nodes: int) -> None:
    """Nearly all pairs are connected, so a run that did the work says so."""
    if not 0.7 < pairs / nodes**2 < 1.3:
        raise RuntimeError(f"{who} found {pairs:.4g} pairs among {nodes} nodes")


def run_ours(server: Server, nodes: int, edges: str = "edges") -> list[float]:
    """Runs from the table of edges to both durable results; returns the seconds of each full round."""
    request = command("hll.anf", edges=edges, name="reach", out="measures", lg_k=LG_K, overwrite=True)
    writer, reader = server.client.do_exchange(request)
    with writer:
        rounds = [(time.perf_counter(), chunk.data.to_pylist()[0]) for chunk in reader]
    check_pairs("flightd", rounds[-1][1]["pairs"], nodes)
    # Round 1 merges single registers, and the last round's time includes the commit.
    return [end - start for (start, before), (end, _) in pairwise(rounds[1:-1]) if before["changed"] > 0.99 * nodes]


def java_peer(directory: Path, arcs: np.ndarray, nodes: int) -> Callable[[], float]:
    output("mvn", "-q", "-B", "compile", "dependency:copy-dependencies", cwd=PEERS)
    arcs.astype("<i4").tofile(directory / "arcs.bin")
    classes = os.pathsep.join(["target/classes", "target/dependency/*"])

    def run() -> float:
        printed = output("java", "-cp", classes, "Peer", directory / "arcs.bin", nodes, LG_K, CORES, cwd=PEERS)
        seconds, pairs = map(float, printed.split()[-2:])
        check_pairs("Java HyperBall", pairs, nodes)
        return seconds

    return run


def rust_peer(directory: Path, arcs: np.ndarray, nodes: int) -> Callable[[], None]:
    """The command with byte registers, its fastest kind. Compressing the graph is not timed."""
    os.environ.setdefault("RUST_LOG", "warn")
    text = directory / "arcs.tsv"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
    for name, (source, target) in {"graph": (0, 1), "transpose": (1, 0)}.items():
        pyarrow.csv.write_csv(pa.table({"s": arcs[:, source], "t": arcs[:, target]}), text, options)
        with text.open() as lines:
            subprocess.run(
                ["webgraph", "from", "arcs", "--num-nodes", str(nodes), directory / name], stdin=lines, check=True
            )
        for index in ("ef", "dcf"):
            output("webgraph", "build", index, directory / name)

    def run() -> None:
        output(
            *("webgraph-dist", "hyperball", "transpose", "graph", "--hll8", "--log2m", LG_K, "--num-threads", CORES),
            *("--sum-of-distances", "sums", "--harmonic", "harmonic", "--neighborhood-function", "pairs"),
            *("--fmt", "java"),
            cwd=directory,
        )
        check_pairs("Rust HyperBall", np.fromfile(directory / "pairs", ">f8")[-1], nodes)

    return run


def run(b: Bench) -> None:
    nodes = b.scaled(1 << 20)
    random = np.random.default_rng(1)
    # WebGraph takes sorted, distinct arcs. We get them shuffled.
    arcs = np.stack(np.divmod(np.unique(random.integers(0, nodes**2, DEGREE * nodes)), nodes), axis=1)
    order = random.permutation(len(arcs))
    edges = pa.table({"src": arcs[order, 0], "dst": arcs[order, 1]})
    bare = b.directory / "bare"
    output("cc", "-O3", "-march=native", "-fopenmp", PEERS / "bare.c", "-o", bare)

    peers: dict[str, Callable[[], object]] = {}
    if b.wants("java"):
        peers[JAVA] = java_peer(b.directory, arcs, nodes)
    if b.wants("rust") and shutil.which("webgraph"):
        peers[RUST] = rust_peer(b.directory, arcs, nodes)

    full_rounds: list[float] = []
    with b.server() as server:
        upload(server, "edges", edges.schema, edges.to_batches(1 << 16))
        seconds = b.alternate(
            3,
            ours=lambda: full_rounds.extend(run_ours(server, nodes)),
            bare=lambda: float(output(bare, nodes)),
            **peers,
        )

    ours, limit = (len(arcs) / 1e6 / s for s in (statistics.median(full_rounds), seconds["bare"]))
    b.record(Row("`hll.anf`, one full round", "M arcs/s", ours, "bare merging loop", limit, target=0.6))
    work = f"`hll.anf`, {nodes:,} nodes, {DEGREE} arcs each, `lg_k` {LG_K}, loading and commit included"
    for peer in peers:
        b.record(Row(work, "s", seconds["ours"], peer, seconds[peer], lower_is_better=True, target=3))
