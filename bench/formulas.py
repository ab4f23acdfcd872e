"""Whole formulas beside numexpr and Blosc2, and what a further layout saves."""

import math
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import blosc2
import numexpr
import numpy as np

import flightd
from arrays import join, load
from devserver import Server, command, ticket
from harness import Bench, Row, dropping
from limits import on_warm_pages

LIKE, UNLIKE = (512, 512), {"b": (300, 700), "c": (700, 300)}


def run(b: Bench) -> None:
    if b.wants("sums"):
        sums(b)
    if b.wants("series"):
        series(b)
    if b.wants("rows"):
        rows_with_columns(b)


def total(server: Server, **names: str) -> float:
    inputs = {key: {"name": name} for key, name in names.items()}
    request = command("array.eval", expr="a * b + c", inputs=inputs, reduce={"fn": "sum"})
    writer, reader = server.client.do_exchange(request)
    with writer:
        return float(reader.read_all()["values"][0][0].as_py())


def sums(b: Bench) -> None:
    n = round(8192 * math.sqrt(b.scale))
    cells = dict(zip("abc", np.random.default_rng(0).random((3, n, n)), strict=True))
    mapped: dict[str, Any] = {}
    with b.server() as server:
        for name, values in cells.items():
            load(server, name, values, LIKE)
            if name in UNLIKE:
                load(server, f"unlike {name}", values, UNLIKE[name])
            path = str(b.directory / f"{name}.b2nd")
            blosc2.asarray(values, chunks=LIKE, urlpath=path, cparams={"clevel": 0})
            mapped[name] = blosc2.open(path, mode="r", mmap_mode="r")
        os.sync()
        spare = np.empty((n, n))
        contenders: dict[str, Callable[[], Any]] = {
            "like": lambda: total(server, a="a", b="b", c="c"),
            "unlike": lambda: total(server, a="a", b="unlike b", c="unlike c"),
            "numexpr": lambda: numexpr.evaluate("sum(a * b + c)", cells),
            # numexpr reduces on one thread, so this can be its faster way.
            "stored": lambda: numexpr.evaluate("a * b + c", cells, out=spare).sum(),
            "blosc2": lambda: (mapped["a"] * mapped["b"] + mapped["c"]).sum(),
        }
        want = (cells["a"] * cells["b"] + cells["c"]).sum()
        assert all(math.isclose(work(), want, rel_tol=1e-9) for work in contenders.values())
        # A sum is a float, which would be taken for a time.
        seconds = b.alternate(5, **{name: partial(lambda work: [work()], work) for name, work in contenders.items()})
    work = f"`sum(a * b + c)`, {n}² float64"
    row = partial(Row, f"{work}, chunks 512²", "s", seconds["like"], lower_is_better=True)
    b.record(row("numexpr in RAM", min(seconds["numexpr"], seconds["stored"]), target=1.5))
    b.record(row("Blosc2, uncompressed and mapped", seconds["blosc2"], target=3))
    unlike = f"{work}, chunks 512², 300 by 700 and 700 by 300"
    b.record(Row(unlike, "s", seconds["unlike"], "like chunks", seconds["like"], lower_is_better=True, target=0.7))


def series(b: Bench) -> None:
    days, rng = b.scaled(1024), np.random.default_rng(0)
    cube = (rng.integers(0, 256, (days, 256, 512), np.uint8) / np.float32(8) + 270).astype(np.float32)
    with b.server() as server:
        db = flightd.connect(server.address, progress=False)
        for name in ("maps", "both"):
            db.create_array(name, cube, chunks=(1, 256, 512), compression="zstd")
        start = time.perf_counter()
        server.action("array.layouts", name="both", chunks=[[days, 16, 16]])
        building = time.perf_counter() - start

        def read(name: str) -> None:
            y, x = map(int, rng.integers(0, 256, 2))
            reply = server.client.do_get(ticket("array.read", name=name, start=[0, y, x], shape=[days, 1, 1]))
            assert np.array_equal(reply.read_all()["values"].combine_chunks().flatten(), cube[:, y, x])

        seconds = b.alternate(9, ours=partial(read, "both"), maps=partial(read, "maps"))
    work = f"One point's series from {days} compressed maps of 256 by 512, with a series layout"
    b.record(
        Row(work, "ms", 1e3 * seconds["ours"], "without it", 1e3 * seconds["maps"], lower_is_better=True, target=20)
    )
    b.record(Row("Adding that layout", "s", building, lower_is_better=True))


def rows_with_columns(b: Bench) -> None:
    """Stores the sum of an array in rows and one in columns, at two sizes."""
    large = b.scaled(2**29)
    sides = {"tenth": math.isqrt(large // 10), "whole": math.isqrt(large)}
    with b.server("--memory-limit", "256MiB", "--retention", "1s") as server:
        for size, n in sides.items():
            line = np.arange(n, dtype=np.float64)
            load(server, f"across {size}", line[None, :], (1, n))
            load(server, f"down {size}", line[:, None], (n, 1))
            for name, chunks in (("rows", [1, n]), ("columns", [n, 1])):
                join(server, f"across {size}", f"down {size}", chunks=chunks, out={"name": f"{name} {size}"})

        def timed(size: str) -> float:
            with dropping(server, "out"):
                start = time.perf_counter()
                join(server, f"rows {size}", f"columns {size}", out={"name": "out"})
                return (time.perf_counter() - start) / sides[size] ** 2 * 1e9

        warm = {size: on_warm_pages(b.directory, 8 * n * n, partial(timed, size)) for size, n in sides.items()}
        ns = b.alternate(5, **warm)
    work = f"Row chunks with column chunks, stored, {large * 8 / 2**30:.2g} GiB a side, five runs"
    b.record(Row(work, "ns a cell", ns["whole"], "a tenth of the size", ns["tenth"], lower_is_better=True, target=0.5))
