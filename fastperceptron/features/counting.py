"""Counting a column's distinct values in bounded memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from . import arrays
from .text_index import text_hashes

_SKETCH_SIZE = 16_384  # counts distinct values to about 1%
_SAMPLE_SIZE = 2000
_BYTES_A_VALUE = 64  # besides its text: its offset, its count and its place in a hash table


def _size(texts: pa.Array) -> int:
    return texts.nbytes + _BYTES_A_VALUE * len(texts)


def _smallest(*hashes: ndarray) -> ndarray:
    joined = np.concatenate(hashes)
    bound = min((part[-1] for part in hashes[:1] if len(part) == _SKETCH_SIZE), default=None)
    ranked = np.sort(joined if bound is None else joined[joined <= bound])
    return ranked[np.append(True, ranked[1:] != ranked[:-1])][:_SKETCH_SIZE].copy()


@dataclass(frozen=True)
class ValueCounts:
    """Values with their counts. Past `most_bytes`, a sample and a sketch remain."""

    most_bytes: float
    parts: tuple[tuple[pa.Array, ndarray], ...]  # a value may stand in several
    sketch: ndarray | None = None  # the smallest hashes, in order

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        if self.sketch is not None or other.sketch is not None:
            sketched, rest = (self, other) if self.sketch is not None else (other, self)
            sketch = _smallest(*sketched._hashes(), *rest._hashes())
            return ValueCounts(self.most_bytes, sketched.parts, sketch)
        joined = ValueCounts(self.most_bytes, self.parts + other.parts)
        # Waiting until the new parts outgrow the merged one keeps the total work linear.
        sizes = [_size(texts) for texts, _ in joined.parts]
        return joined.merged() if sum(sizes) > 2 * sizes[0] + 2**18 else joined

    def _hashes(self) -> list[ndarray]:
        if self.sketch is not None:
            return [self.sketch]
        return [text_hashes(texts, 0) for texts, _ in self.parts]

    def merged(self) -> "ValueCounts":
        """Return the same in one part, in which no value repeats."""
        coded = pc.dictionary_encode(pa.concat_arrays([texts for texts, _ in self.parts]))
        weights = np.concatenate([counts for _, counts in self.parts])
        texts, counts = coded.dictionary, np.bincount(arrays.view(coded.indices), weights)
        return ValueCounts(self.most_bytes, ((texts, counts),), self.sketch).bounded()

    def bounded(self) -> "ValueCounts":
        ((texts, counts),) = self.parts
        if self.sketch is not None or _size(texts) <= self.most_bytes:
            return self
        kept = np.arange(min(int(len(texts) * self.most_bytes / _size(texts)) + 1, _SAMPLE_SIZE))
        sample = texts.take(arrays.from_numpy(kept)), counts[kept]
        sketch = _smallest(np.empty(0, np.uint64), text_hashes(texts, 0))
        return ValueCounts(self.most_bytes, (sample,), sketch)

    @property
    def n_distinct(self) -> int:
        """Of counts that are merged."""
        if self.sketch is None:
            return len(self.parts[0][0])
        if len(self.sketch) < _SKETCH_SIZE:
            return len(self.sketch)
        return int((len(self.sketch) - 1) * 2.0**64 / float(self.sketch[-1]))

    def sample(self) -> tuple[list[str], ndarray]:
        texts, counts = self.parts[0]
        return texts[:_SAMPLE_SIZE].to_pylist(), counts[:_SAMPLE_SIZE]
