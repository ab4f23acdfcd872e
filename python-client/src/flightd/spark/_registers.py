"""HyperLogLog registers as NumPy matrices, to and from DataSketches' serial form."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Registers = npt.NDArray[np.uint8]

_MODE_BYTE = 7
_DENSE = 2
_DENSE_HEADER = 40
_ADDRESS_BITS = 26


def decode(sketches: pa.Array, lg_k: int) -> Registers:
    """A row of registers for each sketch as the server exports it: compact coupons, or HLL_8."""
    width = 1 << lg_k
    registers = np.zeros((len(sketches), width), np.uint8)
    if not len(sketches):
        return registers
    _, offsets, data = sketches.cast(pa.large_binary()).buffers()
    ends = np.frombuffer(offsets, np.int64)[sketches.offset : sketches.offset + len(sketches) + 1]
    raw = np.frombuffer(data, np.uint8)
    dense = raw[ends[:-1] + _MODE_BYTE] & 3 == _DENSE
    if dense.any():
        registers[dense] = np.lib.stride_tricks.sliding_window_view(raw, width)[ends[1:][dense] - width]

    sparse = np.flatnonzero(~dense)
    # The first byte is the length of the header, in words like those of the coupons after it.
    first = ends[sparse] + 4 * raw[ends[sparse]].astype(np.int64)
    counts = (ends[sparse + 1] - first) // 4
    where = np.repeat(first - 4 * (np.cumsum(counts) - counts), counts) + 4 * np.arange(counts.sum())
    coupons = np.lib.stride_tricks.sliding_window_view(raw, 4)[where].view("<u4").ravel()
    values = (coupons >> _ADDRESS_BITS).astype(np.uint8)
    np.maximum.at(registers, (np.repeat(sparse, counts), coupons & (width - 1)), values)
    return registers


def encode(registers: Registers, lg_k: int) -> pa.Array:
    """An HLL_8 sketch for each row. The cached sums are left 0, since the server trusts none."""
    out_of_order, hll_8 = 16, 2 << 2
    rows = np.zeros((len(registers), _DENSE_HEADER + (1 << lg_k)), np.uint8)
    rows[:, :8] = _DENSE_HEADER // 4, 1, 7, lg_k, 0, out_of_order, 0, hll_8 | _DENSE
    rows[:, _DENSE_HEADER:] = registers
    offsets = np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1]
    return pa.Array.from_buffers(pa.large_binary(), len(rows), [None, pa.py_buffer(offsets), pa.py_buffer(rows)])
