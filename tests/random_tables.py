"""Seeded tables of random types."""

from decimal import Decimal

import numpy as np
import pyarrow as pa


def random_column(rng, rows, depth=2):
    """A column of a random type, with nulls at every level."""
    mask = rng.random(rows) < 0.2
    kind = rng.integers(11 if depth else 8)
    if kind < 3:
        dtype = np.dtype(rng.choice(["i1", "i4", "i8", "u2", "u8"]))
        return pa.array(np.frombuffer(rng.bytes(rows * dtype.itemsize), dtype), mask=mask)
    if kind >= 9:
        offsets = np.concatenate([[0], np.cumsum(rng.integers(4, size=rows) * ~mask)])
        values = random_column(rng, offsets[-1], depth - 1)
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values, mask=pa.array(mask))
    if kind == 8:
        fields = [random_column(rng, rows, depth - 1) for _ in "ba"]
        return pa.StructArray.from_arrays(fields, "ba", mask=pa.array(mask))
    numbers = rng.integers(-(10**17), 10**17, rows)
    values, dtype = [
        (rng.normal(size=rows).astype("f4"), None),
        (numbers > 0, None),
        ([f"é\0{n}"[: n % 20] for n in numbers], pa.string()),
        (numbers, pa.timestamp("ns", "Europe/Oslo")),
        ([Decimal(int(n)).scaleb(-3) for n in numbers], pa.decimal128(20, 3)),
    ][kind - 3]
    return pa.array(values, dtype, mask=mask)


def random_table(seed):
    rng = np.random.default_rng(seed)
    return pa.table({f"c{i}": random_column(rng, 40) for i in range(8)})
