"""Small edits of a large table, and rows by key, beside Lance."""

import itertools
import timeit
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import flightd
from harness import Bench, Row
from limits import on_warm_pages

MIB = 1 << 20
ROWS, KEYS = 10_000_000, 1024
LANCE = "Lance"


def corpus(rows: int) -> pa.Table:
    """About 107 bytes a row. Its keys are in no order, so that no statistics can find one."""
    rng = np.random.default_rng(0)
    ids = pa.array(rng.permutation(rows))
    offsets = np.append(0, rng.integers(1, 64, rows).cumsum()).astype(np.int32)
    return pa.table(
        {
            "id": ids,
            "url": pc.binary_join_element_wise("example.org/doc/", ids.cast(pa.string()), ""),
            "label": rng.integers(0, 1000, rows, np.int32),
            "tokens": pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1], np.uint16)),
        }
    )


def run(b: Bench) -> None:
    rows = corpus(b.scaled(ROWS))
    with b.server() as server, flightd.connect(server.address, progress=False) as db:
        ours, theirs = db.create_table("t", rows), lance.write_dataset(rows, b.directory / "t.lance")
        size = f"{rows.nbytes / (1 << 30):.2g} GiB"
        unused = itertools.count(len(rows) - 1, -1)  # keys that no earlier edit has had
        del rows
        if b.wants("edit"):
            edit_rows(b, ours, theirs, server.data, unused, f"in {size}", target=1)
            add_column(b, ours, theirs, server.data, f"to {size}")
        if b.wants("key"):
            for column in "id", "url":
                ours.create_index(column)
                theirs.create_scalar_index(column, "BTREE")
                get(b, ours, theirs, column, next(unused))
            edit_rows(b, ours, theirs, server.data, unused, f"in {size}, by an indexed key", target=None)


def written(directory: Path, edit: Callable[[], object]) -> float:
    """The MiB of the segments that an edit makes."""
    before = set(directory.glob("*.seg"))
    edit()
    return sum(path.stat().st_size for path in set(directory.glob("*.seg")) - before) / MIB


def compare(b: Bench, work: str, seconds: dict[str, float], target: float | None) -> None:
    """Lance has several ways for some jobs, and the fastest counts."""
    peer = min(taken for name, taken in seconds.items() if name != "ours")
    b.record(Row(work, "ms", 1e3 * seconds["ours"], LANCE, 1e3 * peer, lower_is_better=True, target=target))


def edit_rows(
    b: Bench,
    ours: flightd.Table,
    theirs: lance.LanceDataset,
    data: Path,
    unused: itertools.count[int],
    where: str,
    *,
    target: float | None,
) -> None:
    def delete() -> None:
        assert ours.delete("id = :id", id=next(unused)) == 1

    def labels() -> pa.Table:
        return pa.table({"id": [next(unused) for _ in range(3)], "label": pa.array([-1] * 3, pa.int32())})

    def update() -> None:
        ours.update(labels(), "id")

    deletes = b.alternate(9, ours=delete, peer=lambda: theirs.delete(f"id = {next(unused)}"))
    updates = b.alternate(
        9,
        ours=update,
        update=lambda: theirs.update({"label": "-1"}, f"id IN {tuple(labels()['id'].to_pylist())}"),
        merge=lambda: theirs.merge_insert("id").when_matched_update_all().execute(labels()),
    )
    for work, seconds, edit in ("Delete one row", deletes, delete), ("Update three rows", updates, update):
        compare(b, f"{work} {where}", seconds, target)
        b.record(Row(f"{work} {where}: written", "MiB", written(data, edit), lower_is_better=True, target=1))


def add_column(b: Bench, ours: flightd.Table, theirs: lance.LanceDataset, data: Path, where: str) -> None:
    values = np.random.default_rng(1).integers(0, 1 << 62, max(len(ours), theirs.count_rows()))
    names = (f"new{i}" for i in itertools.count())

    def column(rows: int) -> pa.Table:
        return pa.table({next(names): values[:rows]})

    def add() -> None:
        ours.add_columns(column(len(ours)))

    def warm(work: Callable[[], object]) -> Callable[[], float]:
        return on_warm_pages(b.directory, values.nbytes, lambda: timeit.timeit(work, number=1))

    peer = warm(lambda: theirs.add_columns(column(theirs.count_rows()).to_reader()))
    seconds = b.alternate(5, ours=warm(add), peer=peer)
    compare(b, f"Add an int64 column {where}", seconds, 1)
    extra = written(data, add) - 8 * len(ours) / MIB
    b.record(Row("Add an int64 column: written beyond its values", "MiB", extra, lower_is_better=True, target=1))
    ours.drop_columns([name for name in ours.schema.names if name.startswith("new")])
    theirs.drop_columns([name for name in theirs.schema.names if name.startswith("new")])


def get(b: Bench, ours: flightd.Table, theirs: lance.LanceDataset, column: str, below: int) -> None:
    """Each run has other keys, as a user's would."""
    rng = np.random.default_rng(2)

    def keys() -> pa.Array:
        ids = rng.choice(below, KEYS, replace=False)
        return pa.array(ids if column == "id" else [f"example.org/doc/{i}" for i in ids])

    def by_key() -> None:
        assert len(ours.get(keys(), key=column)) == KEYS

    def by_sql() -> None:
        assert len(theirs.to_table(filter=f"{column} IN {tuple(keys().to_pylist())}")) == KEYS

    def by_expression() -> None:
        assert len(theirs.to_table(filter=pc.field(column).isin(keys()))) == KEYS

    seconds = b.alternate(31, ours=by_key, sql=by_sql, expression=by_expression)
    kind = "int64" if column == "id" else "string"
    compare(b, f"{KEYS:,} rows by {kind} key, out of {b.scaled(ROWS) / 1e6:.3g} M", seconds, 2)
