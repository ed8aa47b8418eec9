"""Hashes, and the random draws made from them. They are the same in every process."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray, uint64

from ..simd.jit import inlined, kernel
from ..simd.lanes import prefetch

_GOLDEN = uint64(0x9E3779B97F4A7C15)
FNV_BASIS = uint64(0xCBF29CE484222325)


@inlined
def mix(x: uint64) -> uint64:
    """The SplitMix64 finaliser."""
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return x ^ (x >> uint64(31))


@inlined
def _draw(key: uint64, counter: int) -> uint64:
    """32 random bits."""
    return mix(key + uint64(counter) * _GOLDEN) >> uint64(32)


@kernel
def shuffle(values: ndarray, seed: int, stretches: int) -> None:
    """Fisher-Yates within each of some equal stretches, of fewer than 2³² values."""
    key = mix(uint64(seed))
    for k in range(stretches):
        start = len(values) * k // stretches
        part = values[start : len(values) * (k + 1) // stretches]
        for count in range(len(part) - 1, 0, -1):
            i, j = uint64(count), (_draw(key, start + count) * uint64(count + 1)) >> uint64(32)
            part[i], part[j] = part[j], part[i]


@kernel
def draw_rows(chances: ndarray, first_row: int, seed: int, picks: ndarray) -> int:
    """Pick each row with its own chance. A row's draw depends on its number, not on its block."""
    key = mix(uint64(seed))
    count = 0
    for i in range(len(chances)):
        picks[uint64(count)] = i
        count += np.int64(_draw(key, first_row + i)) < chances[i] * 2.0**32
    return count


@kernel
def deal_rows(
    classes: ndarray, weights: ndarray, dealt: ndarray, n_folds: int, seed: int, folds: ndarray
) -> None:
    """Deal each class's rows round the folds. `dealt` counts each class's rows so far.

    Every round starts at a random fold, so that no period in the data can match them.
    """
    key = mix(uint64(seed))
    for i in range(len(folds)):
        rank, size = uint64(dealt[classes[i]]), uint64(n_folds)
        start = (_draw(key + classes[i], rank // size) * size) >> uint64(32)
        fold = start + rank % size
        folds[i] = fold - size if fold >= size else fold
        dealt[classes[i]] += len(weights) == 0 or weights[i] > 0.0


@kernel
def hash_pairs(first: ndarray, second: ndarray, seed: int, out: ndarray) -> None:
    """Pairs of numbers that fit 32 bits never share a hash. Saved models depend on these values."""
    for i in range(len(out)):
        out[i] = mix((uint64(first[i]) << uint64(32)) + uint64(second[i]) + uint64(seed) * _GOLDEN)


@inlined
def fnv_step(state: uint64, byte: int) -> uint64:
    return (state ^ uint64(byte)) * uint64(0x100000001B3)


class Texts(NamedTuple):
    """Text i is the bytes from offsets[i] to offsets[i + 1]."""

    offsets: ndarray
    utf8: ndarray


@kernel
def hash_texts(texts: Texts, seed: int, out: ndarray) -> None:
    """64-bit FNV-1a from a seeded start, then mixed. Saved models depend on these values."""
    for i in range(len(out)):
        state = FNV_BASIS ^ uint64(seed)
        for k in range(texts.offsets[i], texts.offsets[i + 1]):
            state = fnv_step(state, texts.utf8[uint64(k)])
        out[i] = mix(state)


@kernel
def fill_slots(hashes: ndarray, slots: ndarray) -> None:
    """Put each position in the first empty slot from its hash on. Empty slots hold −1."""
    mask = len(slots) - 1
    for i in range(len(hashes)):
        slot = np.int64(hashes[i]) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = i


@inlined
def _are_equal(a: Texts, i: int, b: Texts, j: int) -> bool:
    at, other, length = a.offsets[i], b.offsets[j], a.offsets[i + 1] - a.offsets[i]
    if length != b.offsets[j + 1] - other:
        return False
    k = 0
    while k < length and a.utf8[uint64(at + k)] == b.utf8[uint64(other + k)]:
        k += 1
    return k == length


@kernel
def find_texts(texts: Texts, hashes: ndarray, known: Texts, slots: ndarray, out: ndarray) -> None:
    """Write each text's first position among the known ones, or −1."""
    mask = len(slots) - 1
    for i in range(len(out)):  # a loop of its own lets these cache misses overlap
        out[i] = slots[np.int64(hashes[i]) & mask]
    for i in range(len(out)):
        prefetch(known.offsets, out[min(i + 16, len(out) - 1)])
        prefetch(known.utf8, known.offsets[max(out[min(i + 8, len(out) - 1)], 0)])
        slot = np.int64(hashes[i]) & mask
        while slots[slot] >= 0 and not _are_equal(texts, i, known, slots[slot]):
            slot = (slot + 1) & mask
        out[i] = slots[slot]


@kernel
def find_hashes(hashes: ndarray, known: ndarray, slots: ndarray, out: ndarray) -> None:
    """Like `find_texts`, for values that their hashes tell apart."""
    mask = len(slots) - 1
    for i in range(len(out)):
        out[i] = slots[np.int64(hashes[i]) & mask]
    for i in range(len(out)):
        prefetch(known, out[min(i + 16, len(out) - 1)])
        slot = np.int64(hashes[i]) & mask
        while slots[slot] >= 0 and known[slots[slot]] != hashes[i]:
            slot = (slot + 1) & mask
        out[i] = slots[slot]
