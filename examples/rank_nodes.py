"""Rank the nodes of a graph by harmonic centrality, with HyperANF.

    python examples/rank_nodes.py [EDGE_LIST] [--direction both] [--plot distances.png]

The file has two integers on a line, and comments after #.

The data is stored in ./data, or on the server that FLIGHTD_SERVER names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import numpy.typing as npt

import flightd


def generated_edges(nodes: int = 20_000) -> npt.NDArray[np.int64]:
    """Each node links to eight others, and prefers those with low numbers."""
    sources = np.repeat(np.arange(nodes), 8)
    targets = (nodes * np.random.default_rng(0).random(len(sources)) ** 3).astype(np.int64)
    return np.stack([sources, targets], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("edges", nargs="?", type=Path, help="default: a generated graph")
    parser.add_argument("--direction", choices=["in", "out", "both"], help="both for an undirected graph")
    parser.add_argument("--plot", type=Path, help="draw the distribution of distances into this file")
    args = parser.parse_args()
    pairs = np.loadtxt(args.edges, np.int64, ndmin=2) if args.edges else generated_edges()

    db = flightd.connect() if os.environ.get("FLIGHTD_SERVER") else flightd.open("./data")
    edges = db.create_table("example.edges", {"src": pairs[:, 0], "dst": pairs[:, 1]}, overwrite=True)
    graph = db.anf(
        edges, sketches="example.reach", out="example.ranks", direction=args.direction, lg_k=12, overwrite=True
    )

    print(f"{graph['nodes']:,} nodes, {graph['arcs']:,} arcs")
    print(f"mean distance {graph['mean_distance']:.2f}, effective diameter {graph['effective_diameter']:.2f}")
    print(f"{'node':>12} {'harmonic':>10} {'reached by':>11}")
    for node in db.table("example.ranks").to_arrow().sort_by([("harmonic", "descending")])[:10].to_pylist():
        print(f"{node['key']:>12} {node['harmonic']:>10.1f} {node['reachable']:>11.0f}")

    if args.plot:
        import matplotlib.pyplot as plt

        at_distance = np.diff(graph["neighbourhood"])
        _, axes = plt.subplots(layout="constrained")
        axes.bar(np.arange(len(at_distance)) + 1, at_distance)
        axes.axvline(graph["effective_diameter"], color="black", linestyle="--", label="effective diameter")
        axes.set(xlabel="distance", ylabel="pairs of nodes (estimated)", title="Distances in the graph")
        axes.legend()
        plt.savefig(args.plot)


if __name__ == "__main__":
    main()
