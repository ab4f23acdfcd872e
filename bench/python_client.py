"""The Python client's scans, beside Arrow's C++ Flight server."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import flight

import flightd
from arrow_peer import arrow_peer
from harness import Bench, Row


def run(b: Bench) -> None:
    rng = np.random.default_rng(0)
    # Rows of 1 KiB on average.
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 513, b.scaled(1 << 20)))]).astype(np.int32)
    values = rng.random(offsets[-1], np.float32)
    table = pa.table({"values": pa.ListArray.from_arrays(offsets, values)})
    with b.server() as server:
        mapped = flightd.connect(server.uri, progress=False).create_table("lists", table)
        scan(b, table, mapped)


def scan(b: Bench, table: pa.Table, mapped: flightd.Table) -> None:
    def greatest(batches: Iterable[pa.RecordBatch]) -> None:
        found = max(batch.column(0).values.to_numpy().max() for batch in batches)
        assert found == want

    def receive(client: flight.FlightClient) -> None:
        assert sum(chunk.data.num_rows for chunk in client.do_get(flight.Ticket(b""))) == len(table)

    want = table.column(0).chunk(0).values.to_numpy().max()
    # The peer is fastest with batches of about 256 KiB. Its client does not even look at the values.
    with arrow_peer(table, 256) as uri, flight.connect(uri) as client:
        seconds = b.alternate(
            7,
            ours=lambda: greatest(mapped.scan()),
            peer=lambda: receive(client),
            limit=lambda: greatest(table.to_batches()),
        )
    ours, peer, limit = (table.nbytes / seconds[name] / 1e9 for name in ("ours", "peer", "limit"))
    work = "Python scans on the same host, reading every value"
    b.record(Row(work, "GB/s", ours, "DoGet from C++ Flight", peer, "NumPy in RAM", limit, target=5))
