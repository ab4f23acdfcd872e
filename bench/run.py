"""Runs the benchmarks, each beside its peer. See docs/benchmarks.md."""

import argparse
import importlib
import tempfile
from pathlib import Path

import report
from devserver import ROOT
from harness import Bench

FAMILIES = [
    *(
        "tables",
        "loading",
        "mounts",
        "filters",
        "edits",
        "loader",
        "sketches",
        "keys",
        "graphs",
        "arrays",
        "formulas",
        "climate",
    ),
    *(
        "clients",
        "python_client",
        "takes",
        "embedded",
        "latency",
        "cancellation",
        "spark",
        "cluster",
        "budget",
        "growth",
        "tenfold",
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=FAMILIES, help=f"any of {', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size of the data")
    parser.add_argument("--only", default="", help="run only the parts whose names contain this")
    parser.add_argument("--dir", type=Path, default=ROOT / "build", help="a directory on the disk to measure")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/benchmarks.md")
    args = parser.parse_args()
    if args.write and (args.only or args.scale != 1):
        parser.error("--write takes whole families at scale 1")

    args.dir.mkdir(parents=True, exist_ok=True)
    for family in args.families:
        with tempfile.TemporaryDirectory(dir=args.dir) as directory:
            bench = Bench(args.scale, Path(directory), args.only)
            importlib.import_module(family).run(bench)
        if args.write:
            report.write(family, bench.rows)


if __name__ == "__main__":
    main()
