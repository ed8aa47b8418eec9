"""A category under `hash_bits`: each value sets one of the buckets that all such columns share."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..runtime.threads import Totals
from . import arrays
from .category import is_category
from .levels import FIRST_SPELLING, SPELLING, distinct, value_keys
from .term import (
    UNKNOWN_NULL_SHARE,
    Column,
    Features,
    Look,
    Rules,
    Section,
    Surveyed,
    Term,
    checked_count,
)
from .text_index import text_hashes


@dataclass(frozen=True, eq=False)
class Hashed(Term):
    kind = "hashed"
    section = Section.BUCKETS

    bits: int
    spelling: int = SPELLING

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return bool(column.hash_bits) and is_category(column)

    @classmethod
    def needs_survey(cls, column: Column, is_plain: bool) -> bool:
        return False

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        return Totals()

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        assert column.hash_bits is not None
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
