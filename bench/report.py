"""Writes a family's figures into docs/benchmarks.md, and draws the chart from that page."""

import re
from collections.abc import Sequence

from devserver import ROOT
from harness import Row

PAGE = ROOT / "docs" / "benchmarks.md"
CHART = ROOT / "docs" / "benchmarks.png"
HEADER = "| Work | flightd | Peer | Limit | Ratio | Target |\n|---|---|---|---|---|---|\n"


def write(family: str, rows: Sequence[Row]) -> None:
    before, start, rest = PAGE.read_text().partition(f"<!-- {family} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise ValueError(f"{PAGE} has no place marked for {family}")
    page = before + start + HEADER + "".join(map(_line, rows)) + end + after
    PAGE.write_text(page)
    _draw(page)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(row: Row) -> str:
    def named(name: str, value: float | None) -> str:
        return "" if value is None else f"{name}: {_number(value)}"

    target = ""
    if row.target is not None:
        bound = "at most" if row.lower_is_better else "at least"
        goal = f"{bound} {_number(row.target)}" if row.ratio is None else f"{row.target:.3g}x"
        target = f"{goal}, {'met' if row.met else '**missed**'}"
    ratio = "" if row.ratio is None else f"{row.ratio:.2f}x"
    ours = f"{_number(row.ours)} {row.unit}"
    cells = [row.work, ours, named(row.peer_name, row.peer), named(row.limit_name, row.limit), ratio, target]
    return f"| {' | '.join(cells)} |\n"


def _draw(page: str) -> None:
    from matplotlib.figure import Figure

    rows = re.findall(r"^\| ([^|]+) \|[^|]+\| ([^|]+): [^|]+\|[^|]*\| ([\d.]+)x \|([^|]*)\|$", page, re.MULTILINE)
    if not rows:
        return
    ratios = [float(ratio) for _, _, ratio, _ in rows]
    colours = ["#c0392b" if "missed" in target else "#2471a3" for *_, target in rows]
    figure = Figure(figsize=(12, 1 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios], padding=3, fontsize=7)
    axes.set_yticks(range(len(rows)), [f"{work} / {peer}".replace("`", "") for work, peer, *_ in rows], fontsize=7)
    axes.set(xscale="log", xlim=(min(*ratios, 1) / 2, max(ratios) * 2), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("times better than the peer; red misses its target")
    axes.axvline(1, color="black", linewidth=0.8)
    figure.savefig(CHART, dpi=100)
