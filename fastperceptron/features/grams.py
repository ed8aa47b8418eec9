"""The grams of texts: their words in lower case, and their pairs of neighbouring words."""

import functools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..errors import CellError
from ..kernels.hashing import Texts
from ..kernels.words import ALONE, LETTER, MARK, SEPARATOR, Grams, find_grams, spell_grams
from . import arrays
from .levels import TEXT, distinct
from .text_index import as_texts

_PIECE_BYTES = 2**20
# Thai and Lao, Myanmar, Khmer, kana, and Chinese characters are written without spaces.
_UNSPACED = (0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0x3100), (0x3400, 0xA000)
_LATER_PLANES = 0x20000  # which hold Chinese characters alone


@functools.cache
def _roles() -> ndarray:
    """Return what each code point does. The last stands for all that follow."""
    by_class = {"L": LETTER, "N": LETTER, "M": MARK}
    categories = map(unicodedata.category, map(chr, range(_LATER_PLANES)))
    found = (ALONE if own == "So" else by_class.get(own[0], SEPARATOR) for own in categories)
    roles = np.array([*found, ALONE], np.uint8)  # "So" holds the emoji
    for start, stop in _UNSPACED:
        roles[start:stop][roles[start:stop] == LETTER] = ALONE
    return roles


def as_plain_text(array: pa.Array, nan_is_null: bool) -> pa.Array:
    if pa.types.is_string(array.type) or array.type == TEXT:
        return array.cast(TEXT)
    texts, codes = distinct(array, nan_is_null)
    return pa.concat_arrays([texts, pa.nulls(1, TEXT)]).take(arrays.from_numpy(codes))


def pieces(array: pa.Array) -> Iterator[pa.Array]:
    """Cut an array so that the grams of each piece take a few megabytes."""
    size = len(array) * _PIECE_BYTES // (arrays.decoded_bytes(array) + 1) + 1
    return (array[start : start + size] for start in range(0, len(array), size))


def _folded(texts: pa.Array) -> pa.Array:
    """Take away letter case, and the differences between Unicode's ways to write one letter."""
    if len(others := texts.filter(is_other := pc.invert(pc.string_is_ascii(texts)))):
        texts = pc.replace_with_mask(texts, is_other, pc.utf8_normalize(others, "NFKD"))
    return pc.utf8_lower(texts)


class Cut(NamedTuple):
    grams: Grams
    lowered: pa.Array

    @classmethod
    def of(cls, texts: pa.Array, seed: int = 0, with_spans: bool = False) -> "Cut":
        try:
            lowered = _folded(arrays.without_nulls(texts) if texts.null_count else texts)
        except pa.ArrowInvalid:
            raise CellError("the text is not UTF-8") from None
        given = as_texts(lowered)
        room = int(given.offsets[-1] - given.offsets[0]) + len(texts)
        slots = np.full(4 << int(np.diff(given.offsets).max(initial=64)).bit_length(), -1, np.int32)
        spans = np.empty((room * with_spans, 4), np.int64)
        found = np.empty(room, np.uint64), np.empty(room, np.uint32), spans
        starts = np.empty(len(texts) + 1, np.uint32)
        find_grams(given, _roles(), seed, slots, Grams(starts, *found))
        return cls(Grams(starts, *(part[: starts[-1]] for part in found)), lowered)

    def spelled(self, picks: ndarray) -> pa.Array:
        spans = self.grams.spans.take(picks, axis=0)
        room = int((spans[:, 1::2] - spans[:, ::2]).sum()) + len(picks)
        out = Texts(np.empty(len(picks) + 1, np.int64), np.empty(room, np.uint8))
        spell_grams(as_texts(self.lowered).utf8, spans, out)
        return pa.Array.from_buffers(TEXT, len(picks), [None, *map(pa.py_buffer, out)])


def are_sentences(sample: Sequence[str]) -> bool:
    """Tell sentences from names, which are short or come again and again."""
    joined = " ".join(text[:200] for text in sample)
    words: float = len(joined.split())
    if not joined.isascii():
        codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
        words += np.count_nonzero(_roles().take(codes, mode="clip") == ALONE) / 2
    return words > (2.5 if 2 * len(set(sample)) > len(sample) else 6) * len(sample)
