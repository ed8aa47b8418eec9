"""A category under `hash_bits`: each value sets one of the buckets that all such columns share.

Sentences would each get a bucket of their own, so they are read as words.
"""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..runtime.threads import Totals
from . import arrays
from .category import Category, is_category
from .grams import are_sentences, as_plain_text
from .levels import FIRST_SPELLING, SPELLING, distinct, value_keys
from .number import Number
from .term import (
    UNKNOWN_NULL_SHARE,
    Column,
    Features,
    Look,
    Looker,
    Rules,
    Section,
    Surveyed,
    Term,
    checked_count,
    term_from_record,
)
from .text_index import text_hashes
from .words import Words

_SAMPLE_SIZE = 1000
_SAMPLE_LENGTH = 4000


class _Head(NamedTuple):
    texts: pa.Array

    def __add__(self, other: "_Head") -> "_Head":  # type: ignore[override]
        return _Head(pa.concat_arrays([self.texts, other.texts[: _SAMPLE_SIZE - len(self.texts)]]))


@dataclass(frozen=True, eq=False)
class Hashed(Term):
    kind = "hashed"
    section = Section.BUCKETS

    bits: int
    spelling: int = SPELLING

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return bool(column.hash_bits) and (is_category(column) or Words.accepts(column))

    @classmethod
    def first_look(cls, column: Column, is_plain: bool) -> Looker | None:
        is_category = column.is_categorical or column.is_crossed or not arrays.is_text(column.type)
        return cls.look if column.is_text or not is_category else None

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        """The first values show whether they are sentences."""
        array = arrays.stored(array)
        if array.null_count:
            array = as_plain_text(array[: 8 * _SAMPLE_SIZE], look.nan_is_null).drop_null()
        texts = as_plain_text(array[:_SAMPLE_SIZE], look.nan_is_null).drop_null()
        return Totals(head=_Head(pc.utf8_slice_codeunits(texts, 0, _SAMPLE_LENGTH)))

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        assert column.hash_bits is not None
        sample = found["head"].texts.to_pylist() if "head" in found else []
        if (column.is_text and not column.is_categorical) or are_sentences(sample):
            return Words.hashed(column, sample)
        return cls(column.name, UNKNOWN_NULL_SHARE, column.hash_bits)

    @classmethod
    def of_nulls(cls, column: Column) -> Term:
        return cls.conclude(column, Totals(), Surveyed(0))

    @property
    def n_features(self) -> int:
        return 2**self.bits

    @property
    def holds_text(self) -> bool:
        return True

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        texts, places = distinct(array, rules.nan_is_null, self.spelling)
        is_null = places == len(texts)
        rules.check_nulls(is_null)
        seed = zlib.crc32(self.column.encode())  # which is also the hash of null
        if self.spelling == FIRST_SPELLING:
            hashes = text_hashes(texts, seed)
        else:
            keys = value_keys(texts)
            hashes = text_hashes(keys, seed)
            hashes[arrays.view(pc.binary_length(keys)) == 0] = seed
        buckets = np.append(hashes, np.uint64(seed)) % np.uint64(self.n_features)
        return Features(codes=places, by_code=buckets, nulls=int(np.count_nonzero(is_null)))

    def feature_name(self, feature: int) -> str:
        return f"hash[{feature}]"

    def describe(self) -> str:
        return f"hashed into {self.n_features} shared features"

    def record(self) -> dict[str, Any]:
        return {"bits": self.bits, "spelling": self.spelling}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        bits = checked_count(record["bits"], limits.MAX_HASH_BITS)
        return cls(column, null_share, bits, checked_count(record["spelling"], SPELLING))


def factor_from_record(record: dict[str, Any]) -> Term:
    """Read a term that another is built on."""
    return term_from_record(record, (Category, Hashed, Number))
