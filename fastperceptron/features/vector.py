"""A Spark ML vector, dense or sparse. Either is kept sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..errors import CellError
from ..layouts.storage import Sparse, as_sparse, canonical
from ..runtime.threads import Totals
from . import arrays
from .number import Length
from .numeric import numbers
from .term import Column, Features, Look, Rules, Section, Surveyed, Term, checked_count

_FIELDS = "type", "size", "indices", "values"
_USUAL_ENTRIES = 64  # in a row, where no survey has counted them


def is_vector(kind: pa.DataType) -> bool:
    kind = arrays.stored_type(kind)
    return pa.types.is_struct(kind) and sorted(field.name for field in kind) == sorted(_FIELDS)


def _compressed_rows(array: pa.Array, size: int | None) -> tuple[Sparse, int]:
    """Also returns the vectors' size. None takes the first row's."""
    if not is_vector(array.type):
        raise CellError(f"expected a Spark ML vector, found {array.type}")
    array = arrays.stored(array)
    fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    tags, stated_sizes, indices, values = map(fields.__getitem__, _FIELDS)
    if (absent := arrays.null_mask(values)) is not None:
        raise CellError("the vector is null", absent.argmax())
    is_dense = arrays.view(tags) == 1
    lengths = arrays.view(pc.list_value_length(values)).astype(np.int64)
    sizes = np.where(is_dense, lengths, arrays.view(stated_sizes))
    size = int(sizes[0]) if size is None else size
    if (odd := sizes != size).any():
        raise CellError(f"the vector has size {sizes[odd.argmax()]}, not {size}", odd.argmax())
    if (odd := arrays.filled(pc.list_value_length(indices), 0) != lengths * ~is_dense).any():
        raise CellError("the vector's indices and values differ in number", odd.argmax())
    starts = np.concatenate([[0], np.cumsum(lengths)])
    positions = np.empty(starts[-1], np.int32)
    in_dense = np.repeat(is_dense, lengths)
    positions[in_dense] = np.arange(np.count_nonzero(in_dense)) % max(size, 1)
    positions[~in_dense] = numbers(indices.flatten())[0]
    flat, nulls = numbers(values.flatten())
    flat = flat if nulls is None else np.where(nulls, np.nan, flat)
    return canonical(as_sparse(starts.astype(np.int32), positions, flat), size), size


@dataclass(frozen=True, eq=False)
class SparkVector(Term):
    kind = "vector"
    section = Section.SPARSE

    size: int
    mean_entries: float | None = None

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return is_vector(column.type) and not column.is_categorical

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        rows, size = _compressed_rows(array, None)
        return Totals(size=Length(size, look.first_row), entries=len(rows.indices))

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        limits.refuse_above(limits.MAX_WEIGHTS, found["size"].length, "sparse features")
        return cls(column.name, 0.0, found["size"].length, found["entries"] / surveyed.n_rows)

    @property
    def n_features(self) -> int:
        return self.size

    @property
    def row_entries(self) -> float:
        return min(self.size, _USUAL_ENTRIES) if self.mean_entries is None else self.mean_entries

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        return Features(sparse=_compressed_rows(array, self.size)[0])

    def feature_name(self, feature: int) -> str:
        return f"{self.column}[{feature}]"

    def describe(self) -> str:
        return f"vector of size {self.size}"

    def record(self) -> dict[str, Any]:
        return {"size": self.size}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        return cls(column, null_share, checked_count(record["size"], limits.MAX_WEIGHTS))
