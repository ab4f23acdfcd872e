"""How long the server goes on working after a long call is cancelled."""

import json
import re
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import flight

import flightd
from devserver import Server, command, ticket
from harness import Bench, Row

TARGET_MS = 100
# A job that takes longer is timed only this far.
MAX_SECONDS = 4.0
CANCEL_FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)
LONG_FORMULA = " + ".join(f"sin(a + {i})" for i in range(200))

type Call = Callable[[flight.FlightCallOptions], object]


def run_action(server: Server, op: str, fields: dict[str, Any], options: flight.FlightCallOptions) -> None:
    list(server.client.do_action(flight.Action(op, json.dumps(fields).encode()), options))


def run_get(server: Server, op: str, fields: dict[str, Any], options: flight.FlightCallOptions) -> None:
    for _ in server.client.do_get(ticket(op, **fields), options):
        pass


def run_exchange(
    server: Server, op: str, fields: dict[str, Any], options: flight.FlightCallOptions, rows: pa.Table | None = None
) -> None:
    writer, reader = server.client.do_exchange(command(op, **fields), options)
    with writer:
        if rows is not None:
            writer.begin(rows.schema)
            writer.write_table(rows)
        writer.done_writing()
        for _ in reader:
            pass


def wait_until_idle(server: Server) -> float:
    """Returns the seconds until the server has no call in progress."""
    start, address = time.perf_counter(), re.findall(r"metrics=(\S+)", server.log())[-1]
    while True:
        with urllib.request.urlopen(f"http://{address}/metrics") as reply:
            if b"\nflightd_calls_in_progress 0\n" in reply.read():
                return time.perf_counter() - start
        time.sleep(0.005)


def measure_cancellation(server: Server, call: Call, prepare: Callable[[], object]) -> float:
    """Returns the longest delay, in seconds, after deadlines that are spread over the call's duration."""

    def run_with_timeout(timeout: float) -> tuple[float, float]:
        prepare()
        start = time.perf_counter()
        with suppress(flight.FlightTimedOutError, flight.FlightCancelledError):
            call(flight.FlightCallOptions(timeout=timeout))
        return time.perf_counter() - start, wait_until_idle(server)

    duration, _ = run_with_timeout(MAX_SECONDS)
    return max(run_with_timeout(fraction * duration)[1] for fraction in CANCEL_FRACTIONS)


def run(b: Bench) -> None:
    rng, row_count = np.random.default_rng(0), b.scaled(8_000_000)
    ids = rng.integers(1 << 40, 1 << 41, row_count)
    with b.server("--metrics", "127.0.0.1:0") as server:
        db = flightd.connect(server.address)
        db.create_table("texts", {"text": ["a" * 40_000] * 10_000})
        db.create_table("edges", {"src": ids, "dst": rng.permutation(ids)})
        db.create_array("a", rng.random(row_count), chunks=row_count)
        visits = db.create_sketches("visits", key_columns={"page": int, "user": int})
        visits.add({"page": ids % 1_000_000, "user": ids, "item": ids})

        def create_edited_table() -> None:
            db.create_table("edited", {"id": ids}, overwrite=True)
            server.action("table.delete", name="edited", where="id % 10000 = 0")

        get, exchange, action = (partial(call, server) for call in (run_get, run_exchange, run_action))
        formula = {"expr": LONG_FORMULA, "inputs": {"a": {"name": "a"}}}
        many_terms = " OR ".join(f"src * dst % {i} = -1" for i in range(2, 202))
        rows = pa.table({"row": rng.integers(0, row_count, row_count)})
        jobs: dict[str, Call] = {
            "`ILIKE` on long values": partial(get, "table.scan", {"name": "texts", "where": "text ILIKE '%a_b%'"}),
            "a filter of 200 terms": partial(get, "table.scan", {"name": "edges", "where": many_terms}),
            "a formula of 200 terms": partial(exchange, "array.eval", formula),
            "the sum of that formula": partial(exchange, "array.eval", {**formula, "reduce": {"fn": "sum"}}),
            "a median": partial(exchange, "array.eval", {**formula, "expr": "a", "reduce": {"fn": "median"}}),
            "a take": partial(exchange, "table.take", {"name": "edges"}, rows=rows),
            "a roll-up": partial(get, "hll.rollup", {"name": "visits", "by": ["user"], "top": 1_000_000}),
            "a scan of sketches that matches nothing": partial(
                get, "hll.scan", {"name": "visits", "where": "page * user % 7 = -1"}
            ),
            "HyperANF": partial(
                exchange, "hll.anf", {"edges": "edges", "name": "g", "out": "m", "lg_k": 4, "overwrite": True}
            ),
        }
        rewrites: dict[str, Call] = {
            "an index build": partial(action, "table.index", {"name": "edited", "column": "id"}),
            "a compaction": partial(action, "table.compact", {"name": "edited"}),
            "a purge": partial(action, "purge", {"name": "edited"}),
        }
        for name, call in (jobs | rewrites).items():
            if b.wants(name):
                seconds = measure_cancellation(server, call, create_edited_table if name in rewrites else lambda: None)
                b.record(Row(f"Stopping {name}", "ms", 1000 * seconds, lower_is_better=True, target=TARGET_MS))
