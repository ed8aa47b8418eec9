"""Text, as its words and pairs of words. Each is worth √(its share of the text's), so ‖x‖ = 1."""

import math
import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from .. import limits
from ..errors import CellError
from ..kernels.words import weigh_grams
from ..layouts.storage import Sparse, as_sparse
from ..runtime.threads import Totals
from . import arrays
from .counting import ValueCounts
from .grams import Cut, as_plain_text, pieces
from .levels import TEXT
from .term import (
    UNKNOWN_NULL_SHARE,
    Column,
    Features,
    LeftOut,
    Look,
    Looker,
    Rules,
    Section,
    Surveyed,
    Term,
    checked_count,
)
from .text_index import HashIndex, text_hashes

_MOST_WITH_RARE = 100_000  # grams. Past this, those that only one text has are dropped
_ADVICE = ". Use hash_bits="
_NO_WORDS = pa.nulls(0, TEXT)


class _Seen(NamedTuple):
    """The hashes of the grams, each once for every text that has it, though twice is enough."""

    parts: tuple[ndarray, ...]

    def __add__(self, other: "_Seen") -> "_Seen":  # type: ignore[override]
        both = _Seen(self.parts + other.parts)
        is_due = sum(map(len, both.parts)) > 1.5 * len(both.parts[0]) + 2**21
        return _Seen((both.merged(),)) if is_due else both

    def merged(self) -> ndarray:
        hashes = np.concatenate(self.parts)
        hashes.sort()
        hashes = hashes[
            np.append([True, True][: len(hashes)], hashes[2:] != hashes[:-2]).astype(bool)
        ]
        if np.count_nonzero(hashes[1:] != hashes[:-1]) >= limits.MAX_GRAMS:
            problem = f"it has more distinct words and pairs than the limit of {limits.MAX_GRAMS}"
            raise CellError(problem + _ADVICE)
        return hashes

    def worth_keeping(self) -> ndarray:
        hashes = self.merged()
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        is_large = len(hashes) - len(repeated) > _MOST_WITH_RARE
        return repeated if is_large and len(repeated) else np.unique(hashes)


def _counted_texts(array: pa.Array, look: Look) -> Iterator[pa.Array]:
    start = 0
    for piece in pieces(array):
        texts, weights = as_plain_text(piece, look.nan_is_null), look.weights[start:][: len(piece)]
        start += len(piece)
        yield texts.filter(arrays.from_numpy(weights > 0)) if len(weights) else texts


def _spell(index: HashIndex, wants_known: bool, array: pa.Array, look: Look) -> Totals:
    """Find the text of the grams that the index has, or of those that it lacks."""
    found = Totals(nulls=0, entries=0)
    for texts in _counted_texts(array, look):
        cut = Cut.of(texts, with_spans=True)
        places = index.find(cut.grams.hashes)
        if wants_known:
            examples = np.full(len(index) + 1, -1)
            examples[places] = np.arange(len(places))
            picks, entries = examples[:-1][examples[:-1] >= 0], int((places >= 0).sum())
        else:
            picks, entries = np.flatnonzero(places < 0), len(places)
        words = ValueCounts(math.inf, ((cut.spelled(np.sort(picks)), np.ones(len(picks))),))
        found += Totals(words=words, nulls=texts.null_count, entries=entries)
    return found


@dataclass(frozen=True, eq=False)
class Words(Term):
    kind = "words"

    words: pa.Array  # empty where they are hashed
    mean_entries: float
    bits: int | None = None

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return column.is_text and not arrays.stored_type(column.type).num_fields

    @classmethod
    def hashed(cls, column: Column, sample: list[str]) -> "Words":
        """`sample` holds some of its texts."""
        entries = len(Cut.of(arrays.from_texts(sample)).grams.hashes) / (len(sample) or 1)
        return cls(column.name, UNKNOWN_NULL_SHARE, _NO_WORDS, entries, column.hash_bits)

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        found = Totals(seen=_Seen((np.empty(0, np.uint64),)))
        for texts in _counted_texts(array, look):
            found += Totals(seen=_Seen((Cut.of(texts).grams.hashes.copy(),)))
        return found

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker:
        """Counting by hash takes little memory. Only what is kept gets spelled out."""
        return partial(_spell, HashIndex(found["seen"].worth_keeping()), True)

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        term = cls(column.name, found["nulls"] / surveyed.n_rows, _NO_WORDS, 0.0)
        term = term.grown(column, found, surveyed)
        return term if term.n_features or surveyed.is_stream else LeftOut("text with no words")

    @property
    def grows(self) -> bool:
        return not self.bits

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        return _spell(self._index, False, array, look)

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> "Words":
        if "words" not in found or not len(new := found["words"].merged().parts[0][0]):
            return self
        words = pa.concat_arrays([self.words, new.take(pc.sort_indices(new))])
        limits.refuse_above(
            limits.MAX_GRAMS, len(words), f"words and pairs in {self.column!r}", _ADVICE
        )
        return replace(self, words=words, mean_entries=found["entries"] / surveyed.n_rows)

    @property
    def section(self) -> Section:
        return Section.BUCKETS if self.bits else Section.BOUNDED

    @property
    def n_features(self) -> int:
        return 2**self.bits if self.bits else len(self.words)

    @property
    def row_entries(self) -> float:
        return self.mean_entries

    @property
    def expansion(self) -> float:
        return 6

    @property
    def holds_text(self) -> bool:
        return True

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(text_hashes(self.words, 0))

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        texts = as_plain_text(array, rules.nan_is_null)
        if (nulls := arrays.null_mask(texts)) is not None:
            rules.check_nulls(nulls)
        if self.bits:
            grams = Cut.of(texts, zlib.crc32(self.column.encode())).grams
            features = (grams.hashes & np.uint64(self.n_features - 1)).view(np.int64)
        else:
            grams = Cut.of(texts).grams
            features = self._index.find(grams.hashes)
        room = np.count_nonzero(features >= 0) + 1
        out: Any = Sparse(np.empty_like(grams.starts), np.empty(room, np.uint32), np.empty(room))
        unseen = weigh_grams(grams, features, out)
        entries = as_sparse(out.starts, out.indices[:-1], out.values[:-1])
        return Features(sparse=entries, nulls=texts.null_count, unseen=unseen)

    def feature_name(self, feature: int) -> str:
        if self.bits:
            return f"hash[{feature}]"
        return f"{self.column}:{unicodedata.normalize('NFC', self.words[feature].as_py())}"

    def describe(self) -> str:
        if self.bits:
            return f"words and pairs, hashed into {self.n_features} shared features"
        return f"{self.n_features} words and pairs"

    def record(self) -> dict[str, Any]:
        return {"words": self.words.to_pylist(), "entries": self.mean_entries, "bits": self.bits}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        bits = record["bits"] and checked_count(record["bits"], limits.MAX_HASH_BITS)
        words = arrays.from_texts([str(word) for word in record["words"]])
        return cls(column, null_share, words, float(record["entries"]), bits)
