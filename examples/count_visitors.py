"""Count a web log's distinct visitors by page, country and day, and roll the counts up on the server.

    python examples/count_visitors.py [--plot visitors.png]

The data is stored in ./data, or on the server that FLIGHTD_SERVER names.
"""

import argparse
import os
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

import flightd

DAYS = [date(2025, 1, 1) + timedelta(n) for n in range(120)]
LAUNCH = date(2025, 3, 10)
WINDOWS = (1, 7, 30)


def generated_log() -> Iterator[pa.RecordBatch]:
    """A batch for each day. Some visitors keep coming back, weekends are quiet, and a launch brings strangers."""
    rng = np.random.default_rng(0)
    urls = pa.array(["/", "/pricing", "/docs", *(f"/blog/{n}" for n in range(497))])
    for day in DAYS:
        regulars = (60_000 * rng.random(5_000 if day.weekday() >= 5 else 9_000) ** 3).astype(np.int64)
        strangers = rng.integers(10**6, 10**12, int(12_000 * 0.7 ** (day - LAUNCH).days) if day >= LAUNCH else 0)
        visitors = np.concatenate([regulars, strangers])
        yield pa.record_batch(
            {
                "url": urls.take((len(urls) * rng.random(len(visitors)) ** 5).astype(np.int64)),
                "country": np.array(["US", "US", "DE", "IN", "BR"])[visitors % 5],
                "day": pa.repeat(day, len(visitors)),
                "item": visitors,
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--plot", type=Path, help="draw the rolling counts into this file")
    args = parser.parse_args()

    db = flightd.connect() if os.environ.get("FLIGHTD_SERVER") else flightd.open("./data")
    key_columns = {"url": str, "country": str, "day": date}
    visitors = db.create_sketches("example.visitors", key_columns=key_columns, lg_k=14, overwrite=True)
    visitors.add(generated_log())
    print(f"{len(visitors):,} sketches")

    for by in ("url", "country"):
        print(f"\nVisitors in the last 30 days, by {by}")
        for row in visitors.rollup(by, "day >= :first", first=DAYS[-30], top=4).to_pylist():
            print(f"{row[by]:>10} {row['estimate']:>8.0f}")

    def rolling(last: date, days: int) -> float:
        total = visitors.rollup([], "day > :before AND day <= :last", before=last - timedelta(days), last=last)
        return float(total["estimate"][0].as_py())

    if args.plot:
        import matplotlib.dates
        import matplotlib.pyplot as plt

        _, axes = plt.subplots(layout="constrained", figsize=(8, 4.5))
        for days in reversed(WINDOWS):
            ends = DAYS[days - 1 :]
            label = "that day" if days == 1 else f"in the last {days} days"
            axes.plot(np.array(ends, "datetime64[D]"), [rolling(last, days) for last in ends], label=label)
        axes.set(ylabel="distinct visitors (estimated)", title="Visitors to all pages", ylim=(0, None))
        axes.xaxis.set_major_formatter(matplotlib.dates.DateFormatter("%b %d"))  # type: ignore[no-untyped-call]
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.legend()
        plt.savefig(args.plot)

    print(f"\nPruned {visitors.prune('day < :first', first=DAYS[-90]):,} sketches older than 90 days")


if __name__ == "__main__":
    main()
