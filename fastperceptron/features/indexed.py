"""The values of a LIBSVM file, each with its index. No row says how many there could be."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from .. import limits
from ..errors import CellError
from ..layouts.storage import as_sparse, canonical
from ..runtime.threads import Totals
from . import arrays
from .term import Column, Features, LeftOut, Look, Rules, Section, Surveyed, Term, checked_count

TYPE = pa.struct({"libsvm_indices": pa.list_(pa.int32()), "libsvm_values": pa.list_(pa.float64())})


class _Span(NamedTuple):
    first: int  # 0 or 1
    last: int

    def __add__(self, other: "_Span") -> "_Span":  # type: ignore[override]
        return _Span(min(self.first, other.first), max(self.last, other.last))


def _entries(array: pa.Array) -> tuple[ndarray, ndarray, ndarray]:
    """Return where each row starts, the indices and the values."""
    if array.type != TYPE:
        raise CellError(f"expected the rows of a LIBSVM file, found {array.type}")
    indices, values = array.flatten()
    counts, others = (arrays.filled(pc.list_value_length(own), 0) for own in (indices, values))
    if (counts != others).any():
        raise CellError("the indices and values differ in number", np.argmax(counts != others))
    return (
        np.append(0, counts.cumsum()),
        arrays.view(indices.flatten()),
        arrays.view(values.flatten()),
    )


@dataclass(frozen=True, eq=False)
class Indexed(Term):
    kind = "indexed"
    section = Section.SPARSE

    size: int
    first: int | None = None  # the first feature's index. None: training read a matrix, so 1
    mean_entries: float = 64

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return column.type == TYPE and not column.is_categorical

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        indices = _entries(array)[1]
        span = _Span(int(indices.min(initial=1) > 0), int(indices.max(initial=-1)))
        return Totals(span=span, entries=len(indices))

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        if not found["entries"]:
            return LeftOut("rows with no values")
        blank = cls(column.name, 0.0, 0, found["span"].first, found["entries"] / surveyed.n_rows)
        return blank.grown(column, found, surveyed)

    @property
    def grows(self) -> bool:
        return self.first is not None

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        size = found["span"].last + 1 - self._base
        limits.refuse_above(limits.MAX_WEIGHTS, size, "sparse features")
        return replace(self, size=size) if size > self.size else self

    @property
    def _base(self) -> int:
        return 1 if self.first is None else self.first

    @property
    def n_features(self) -> int:
        return self.size

    @property
    def row_entries(self) -> float:
        return min(self.mean_entries, self.size)

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        """An index that training never reached adds nothing."""
        starts, indices, values = _entries(array)
        features = indices - np.int32(self._base)
        if self.first is None and features.min(initial=0) < 0:
            problem = "the index is 0, and a model that was trained on a matrix counts them from 1"
            raise CellError(problem, starts.searchsorted(features.argmin(), "right") - 1)
        if not (is_known := features.view(np.uint32) < self.size).all():
            starts = np.append(0, is_known.cumsum())[starts]
            features, values = features[is_known], values[is_known]
        return Features(
            sparse=canonical(as_sparse(starts.astype("u4"), features, values), self.size)
        )

    def feature_name(self, feature: int) -> str:
        return f"{self.column}[{feature + self._base}]"

    def describe(self) -> str:
        return f"values with indices from {self._base} to {self.size + self._base - 1}"

    def record(self) -> dict[str, Any]:
        return {"size": self.size, "first": self.first, "entries": self.mean_entries}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        size = checked_count(record["size"], limits.MAX_WEIGHTS)
        first = checked_count(record["first"], 1)
        return cls(column, null_share, size, first, float(record["entries"]))
