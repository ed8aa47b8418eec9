"""A list of text, as a set of tags. Each is matched, or hashed, as a category's value is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..errors import CellError
from ..layouts.storage import EMPTY, as_sparse
from ..runtime.threads import Totals
from . import arrays
from .category import Category
from .hashed import Hashed, factor_from_record
from .levels import TEXT
from .term import Column, Features, LeftOut, Look, Looker, Rules, Section, Surveyed, Term


def _flattened(array: pa.Array) -> tuple[pa.Array, ndarray]:
    """Return the tags that are not null, and each one's row."""
    array = arrays.stored(array)
    if array.null_count == len(array):
        return pa.nulls(0, TEXT), np.empty(0, np.int64)
    if not arrays.is_list(array.type):
        raise CellError(f"expected a list of tags, found {array.type}")
    rows = np.repeat(np.arange(len(array)), arrays.filled(pc.list_value_length(array), 0))
    tags = array.flatten()
    if (nulls := arrays.null_mask(tags)) is None:
        return tags, rows
    return (tags.cast(TEXT) if arrays.is_text(tags.type) else tags).drop_null(), rows[~nulls]


def _as_category(column: Column) -> Column:
    return column._replace(type=TEXT, is_requested=True, is_categorical=True)


def _count(array: pa.Array, look: Look) -> Totals:
    return Totals(entries=len(_flattened(array)[1]), absent=array.null_count)


@dataclass(frozen=True, eq=False)
class Tags(Term):
    kind = "tags"

    factor: Term  # a `Category` or a `Hashed` of the single tags
    mean_entries: float

    @classmethod
    def accepts(cls, column: Column) -> bool:
        kind = arrays.stored_type(column.type)
        return arrays.is_list(kind) and arrays.is_text(kind.value_type)

    @classmethod
    def first_look(cls, column: Column, is_plain: bool) -> Looker:
        return _count if column.hash_bits else cls.look

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        tags, rows = _flattened(array)
        found = Category.look(
            tags, look._replace(weights=look.weights[rows] if len(look.weights) else EMPTY)
        )
        return Totals(found, entries=len(rows), absent=array.null_count)

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker | None:
        if column.hash_bits or not Category.second_look(_as_category(column), found, surveyed):
            return None
        return cls.look

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        factor = (Hashed if column.hash_bits else Category).conclude(
            _as_category(column), found, surveyed
        )
        if isinstance(factor, LeftOut) or not (factor.n_features or surveyed.is_stream):
            return LeftOut("lists with no values")
        rows = surveyed.n_rows
        return cls(column.name, found["absent"] / rows, factor, found["entries"] / rows)

    @classmethod
    def of_nulls(cls, column: Column) -> Term:
        blank = Category(column.name, 0.0, (), "text")
        return cls(column.name, 0.5, Hashed.of_nulls(column) if column.hash_bits else blank, 1.0)

    @property
    def grows(self) -> bool:
        return self.factor.grows

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        factor = (
            self.factor.grown(_as_category(column), found, surveyed) if self.grows else self.factor
        )
        assert isinstance(factor, Term)
        return self if factor is self.factor else replace(self, factor=factor)

    @property
    def section(self) -> Section:
        return Section.BUCKETS if self.factor.section is Section.BUCKETS else Section.BOUNDED

    @property
    def n_features(self) -> int:
        return self.factor.n_features

    @property
    def row_entries(self) -> float:
        return self.mean_entries

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        if (nulls := arrays.null_mask(arrays.stored(array))) is not None:
            rules.check_nulls(nulls)
        tags, rows = _flattened(array)
        try:
            features = self.factor.encode(tags, Rules()).of_rows() if len(tags) else rows
        except CellError as error:
            raise CellError(error.problem, rows[error.row]) from None
        keys = np.sort((rows << 32 | features)[features >= 0])
        keys = keys[np.diff(keys, prepend=-1) != 0]  # a tag counts once in its row
        counts = np.bincount(keys >> 32, minlength=len(array))
        entries = as_sparse(np.append(0, counts.cumsum()).astype("u4"), keys.astype("u4"), None)
        unseen = np.count_nonzero(np.bincount(rows)) - np.count_nonzero(counts)
        return Features(sparse=entries, nulls=array.null_count, unseen=int(unseen))

    def feature_name(self, feature: int) -> str:
        return self.factor.feature_name(feature)

    def describe(self) -> str:
        if self.section is Section.BUCKETS:
            return f"tags, {self.factor.describe()}"
        return f"a set of {self.n_features} tags"

    def record(self) -> dict[str, Any]:
        return {"factor": self.factor.whole_record(), "entries": self.mean_entries}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        return cls(
            column, null_share, factor_from_record(record["factor"]), float(record["entries"])
        )
