"""A seeded permutation that is computed where it is needed and never stored."""

import hashlib

import numpy as np
import numpy.typing as npt

Indices = npt.NDArray[np.int64]

# Four rounds leave a bias that shows on tables of a few rows.
_ROUNDS = 8


def permute(positions: Indices, size: int, *seed: int) -> Indices:
    """Where `positions` go in the permutation of `range(size)` that `seed` names.

    It is a Feistel network over the next power of two, applied again to values that fall outside.
    NumPy's generators are not used, so a saved position means the same under any NumPy.
    """
    bits = max(4, (size - 1).bit_length())
    digest = hashlib.shake_128(repr([int(part) for part in seed]).encode()).digest(8 * _ROUNDS)
    keys = np.frombuffer(digest, "<u8")
    result = _feistel(positions.astype(np.uint64), bits, keys)
    outside = np.flatnonzero(result >= size)
    while outside.size:
        result[outside] = again = _feistel(result[outside], bits, keys)
        outside = outside[again >= size]
    return result.view(np.int64)


def _feistel(values: npt.NDArray[np.uint64], bits: int, keys: npt.NDArray[np.uint64]) -> npt.NDArray[np.uint64]:
    low_bits, high_bits = np.uint64(bits // 2), np.uint64(bits - bits // 2)
    high = values >> low_bits
    low = values - (high << low_bits)
    for key in keys:
        mixed = (low ^ key) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0xD6E8FEB86659FD93)
        mixed >>= np.uint64(64) - high_bits
        high, low = low, high ^ mixed
        high_bits, low_bits = low_bits, high_bits
    return (high << low_bits) | low
