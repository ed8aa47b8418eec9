"""Cutting text into grams: its words, and its pairs of neighbouring words."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray, uint64

from ..simd.jit import inlined, kernel
from .hashing import FNV_BASIS, Texts, fnv_step, mix

# What a character does. ALONE is for scripts with no spaces, where each character is a word.
SEPARATOR, LETTER, MARK, ALONE = range(4)
_SPACE = 32


class Grams(NamedTuple):
    """Text i has the distinct grams from starts[i] to starts[i + 1]."""

    starts: ndarray
    hashes: ndarray  # as `hash_texts` gives for the gram, with one space between two words
    counts: ndarray
    spans: ndarray  # the bytes where its first word begins and ends, then its second. May be empty


@inlined
def _character(utf8: ndarray, at: int, end: int, roles: ndarray) -> tuple[int, int]:
    """Return its role, and where the next one starts."""
    code, at = np.int64(utf8[uint64(at)]), at + 1
    if code >= 0x80:
        code &= 0x1F if code < 0xE0 else 0x0F if code < 0xF0 else 0x07
        while at < end and utf8[uint64(at)] & 0xC0 == 0x80:
            code, at = (code << 6) | (utf8[uint64(at)] & 0x3F), at + 1
    return roles[min(uint64(code), uint64(len(roles) - 1))], at


@inlined
def _count(
    out: Grams, slots: ndarray, first: int, total: int, state: uint64, span: tuple[int, ...]
) -> int:
    """Count a gram among those from `first` to `total`, and return the new total."""
    key = mix(state)
    slot = np.int64(key) & (len(slots) - 1)
    while slots[slot] >= first:  # what earlier texts left behind counts as empty
        if out.hashes[slots[slot]] == key:
            out.counts[slots[slot]] += 1
            return total
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot], out.hashes[total], out.counts[total] = total, key, 1
    for k in range(4 if len(out.spans) else 0):
        out.spans[total, k] = span[k]
    return total + 1


@kernel
def find_grams(texts: Texts, roles: ndarray, seed: int, slots: ndarray, out: Grams) -> None:
    """A text has fewer grams than bytes + 1. `slots` is a power of two of −1s, twice as many."""
    basis, total = FNV_BASIS ^ uint64(seed), 0
    out.starts[0] = 0
    for i in range(len(texts.offsets) - 1):
        at, end, first = texts.offsets[i], texts.offsets[i + 1], total
        word, last_begin, last_end = basis, -1, -1
        while at < end:
            begin = at
            role, at = _character(texts.utf8, at, end, roles)
            if role in (SEPARATOR, MARK):
                continue
            while at < end:
                following, after = _character(texts.utf8, at, end, roles)
                if not (following == MARK or following == role == LETTER):
                    break
                at = after
            word, pair = basis, fnv_step(word, _SPACE)
            for k in range(begin, at):
                byte = texts.utf8[uint64(k)]
                word, pair = fnv_step(word, byte), fnv_step(pair, byte)
            total = _count(out, slots, first, total, word, (begin, at, at, at))
            if last_begin >= 0:
                total = _count(out, slots, first, total, pair, (last_begin, last_end, begin, at))
            last_begin, last_end = begin, at
        out.starts[i + 1] = total


@kernel
def spell_grams(utf8: ndarray, spans: ndarray, out: Texts) -> None:
    at = out.offsets[0] = 0
    for i in range(len(spans)):
        for k in range(spans[i, 0], spans[i, 1]):
            out.utf8[at], at = utf8[k], at + 1
        if spans[i, 2] < spans[i, 3]:
            out.utf8[at], at = _SPACE, at + 1
        for k in range(spans[i, 2], spans[i, 3]):
            out.utf8[at], at = utf8[k], at + 1
        out.offsets[i + 1] = at


@kernel
def weigh_grams(grams: Grams, features: ndarray, out: Any) -> int:
    """Write rows of √(count / the text's total), without the grams whose feature is −1.

    Returns the number of texts that have only such. `out` needs room for one entry more.
    """
    at = unseen = out.starts[0] = 0
    for i in range(len(grams.starts) - 1):
        total, first = 0.0, at
        for k in range(grams.starts[i], grams.starts[i + 1]):
            total += grams.counts[k]
        for k in range(grams.starts[i], grams.starts[i + 1]):
            out.indices[at], out.values[at] = features[k], math.sqrt(grams.counts[k] / total)
            at += features[k] >= 0
        out.starts[i + 1], unseen = at, unseen + (total > 0 and at == first)
    return unseen
