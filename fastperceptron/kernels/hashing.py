"""Hashes, and the random draws made from them. They are the same in every process."""

import numpy as np
from numpy import ndarray, uint64

from ..simd.jit import inlined, kernel

_GOLDEN = uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(x: uint64) -> uint64:
    """The SplitMix64 finaliser."""
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@inlined
def _draw(key: uint64, counter: int) -> uint64:
    """32 random bits."""
    return _mix(key + uint64(counter) * _GOLDEN) >> uint64(32)


@kernel
def shuffle(values: ndarray, seed: int, stretches: int) -> None:
    """Fisher-Yates within each of some equal stretches, of fewer than 2³² values."""
    key = _mix(uint64(seed))
    for k in range(stretches):
        start = len(values) * k // stretches
        part = values[start : len(values) * (k + 1) // stretches]
        for count in range(len(part) - 1, 0, -1):
            i, j = uint64(count), (_draw(key, start + count) * uint64(count + 1)) >> uint64(32)
            part[i], part[j] = part[j], part[i]


@kernel
def draw_rows(chances: ndarray, first_row: int, seed: int, picks: ndarray) -> int:
    """Pick each row with its own chance. A row's draw depends on its number, not on its block."""
    key = _mix(uint64(seed))
    count = 0
    for i in range(len(chances)):
        picks[uint64(count)] = i
        count += np.int64(_draw(key, first_row + i)) < chances[i] * 2.0**32
    return count


@kernel
def hash_texts(offsets: ndarray, utf8: ndarray, seed: int, out: ndarray) -> None:
    """64-bit FNV-1a from a seeded start, then mixed. Saved models depend on these values."""
    for i in range(len(out)):
        state = uint64(0xCBF29CE484222325) ^ uint64(seed)
        for k in range(offsets[i], offsets[i + 1]):
            state = (state ^ uint64(utf8[k])) * uint64(0x100000001B3)
        out[i] = _mix(state)
