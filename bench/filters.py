"""Filters that keep 1% of a table, beside Lance and DuckDB on Parquet."""

import time
from collections.abc import Callable

import duckdb
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flightd
from harness import Bench, Row
from tables import GIB, MIB

# The longest list of tokens in each kind of row.
SHAPES = {"rows of 1 KiB": 1000, "rows of 64 bytes": 20}


def run(b: Bench) -> None:
    for shape, longest in SHAPES.items():
        if b.wants(shape):
            compare(b, shape, documents(b.scaled(GIB), longest))


def documents(size: int, longest: int) -> pa.Table:
    """About `size` bytes of rows with ascending ids and random scores."""
    rng = np.random.default_rng(longest)
    rows = 8 * MIB // (42 + longest + 1)
    languages = pa.array([f"language-{i:02}" for i in range(50)])
    batches = []
    for i in range(max(1, size // (8 * MIB))):
        offsets = np.append(0, rng.integers(1, longest + 1, rows).cumsum()).astype(np.int32)
        columns = {
            "id": np.arange(i * rows, (i + 1) * rows),
            "score": rng.random(rows),
            "label": rng.integers(0, 1000, rows),
            "lang": languages.take(rng.integers(0, len(languages), rows)),
            "tokens": pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1], np.uint16)),
        }
        batches.append(pa.record_batch(columns))
    return pa.Table.from_batches(batches)


def compare(b: Bench, shape: str, data: pa.Table) -> None:
    middle, kept = len(data) // 2, len(data) // 100
    conditions = {"clustered": f"id >= {middle} AND id < {middle + kept}", "scattered": "score < 0.01"}
    parquet = b.directory / f"{shape}.parquet"
    pq.write_table(data, parquet, row_group_size=122_880)  # as DuckDB writes them
    dataset = lance.write_dataset(data, b.directory / f"{shape}.lance")
    duck = duckdb.connect()
    duck.execute("SET parquet_metadata_cache = true")
    with b.server() as server, flightd.connect(server.address, progress=False) as db:
        table = db.create_table("t", data)
        del data

        def contenders(where: str) -> dict[str, Callable[[], pa.Table]]:
            return {
                "ours": lambda: table.filter(where).to_arrow(),
                "Lance": lambda: dataset.to_table(filter=where),
                "DuckDB on Parquet": lambda: duck.sql(f"FROM '{parquet}' WHERE {where}").to_arrow_table(),
            }

        for order, where in conditions.items():
            reads = contenders(where)
            assert len({tuple(read()["id"].to_pylist()) for read in reads.values()}) == 1

            def cold(read: Callable[[], pa.Table] = reads["ours"]) -> float:
                server.restart()
                len(table)
                start = time.perf_counter()
                read()
                return time.perf_counter() - start

            ms = {name: 1000 * seconds for name, seconds in b.alternate(5, **reads).items()}
            work = f"A filter that keeps 1%, {order}, {shape}"
            for peer, target in (("Lance", 2), ("DuckDB on Parquet", 1)):
                b.record(Row(work, "ms", ms["ours"], peer, ms[peer], lower_is_better=True, target=target))
            first = 1000 * b.alternate(3, cold=cold)["cold"]
            b.record(Row(f"{work}, first after a restart", "ms", first, lower_is_better=True))
