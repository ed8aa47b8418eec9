"""Hashing texts, and finding them in a list."""

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..kernels.hashing import Texts, fill_slots, find_hashes, find_texts, hash_texts
from ..layouts.storage import frozen
from . import arrays


def as_texts(texts: pa.Array) -> Texts:
    """View large strings as kernels take them."""
    _, offsets, utf8 = texts.buffers()
    starts = np.frombuffer(offsets or bytes(8), np.int64, len(texts) + 1, 8 * texts.offset)
    return Texts(frozen(starts), frozen(np.frombuffer(utf8 or b"", np.uint8)))


def text_hashes(texts: pa.Array, seed: int) -> ndarray:
    hash_texts(as_texts(texts), seed, out := np.empty(len(texts), np.uint64))
    return out


class TextIndex:
    """Arrow's `index_in` would build its table anew for each batch. One text may be null."""

    def __init__(self, known: pa.Array) -> None:
        nulls = arrays.null_mask(known)
        self._null = -1 if nulls is None else int(nulls.argmax())
        self._known = known.drop_null()
        self._slots = np.full(2 << len(known).bit_length(), -1, np.int32)
        fill_slots(text_hashes(self._known, 0), self._slots)

    def find(self, texts: pa.Array) -> ndarray:
        """Return each one's position, or −1."""
        found, known = np.empty(len(texts), np.intp), as_texts(self._known)
        find_texts(as_texts(texts), text_hashes(texts, 0), known, self._slots, found)
        if self._null >= 0:
            found += found >= self._null
        if (nulls := arrays.null_mask(texts)) is not None:
            found[nulls] = self._null
        return found


class HashIndex:
    """Finds values by their 64-bit hashes alone."""

    def __init__(self, known: ndarray) -> None:
        self._known, self._slots = known, np.full(2 << len(known).bit_length(), -1, np.int32)
        fill_slots(known, self._slots)

    def __len__(self) -> int:
        return len(self._known)

    def find(self, hashes: ndarray) -> ndarray:
        """Return each one's position, or −1."""
        find_hashes(hashes, self._known, self._slots, found := np.empty(len(hashes), np.int64))
        return found
