"""A category: one feature for each level, stored as a code."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from .. import limits
from ..errors import ColumnWarning, DataError, warn
from ..names import listing
from ..runtime.threads import Totals
from . import arrays, ids, level_sql, sql
from .counting import ValueCounts
from .grams import are_sentences
from .levels import (
    AMBIGUOUS,
    SPELLING,
    TEXT,
    UNSEEN,
    Vocabulary,
    distinct,
    is_interval,
    lookalikes,
)
from .parsing import POINTS, Form, forms_of
from .term import (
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

_NEARLY_ALL = 0.9
_LIKE_A_NUMBER = re.compile(
    r"\s*[-+−(]?[$€£¥]?\s?-?(\d+([,.'_\s]\d{2,3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£)-]?\s*"
)
_VALUE_TYPES = "text", "number", "bool", "other"


class NumericTextError(DataError):
    """One column's part of a refusal that names them all."""


def is_category(column: Column) -> bool:
    kind = arrays.stored_type(column.type)
    if arrays.is_text(kind) or pa.types.is_dictionary(kind) or is_interval(kind):
        return True
    if kind.num_fields or pa.types.is_interval(kind):
        return False
    is_bytes = not (arrays.is_number(column.type) or arrays.is_time(column.type))
    return column.is_categorical or (column.is_requested and is_bytes)


def _value_type(kind: pa.DataType) -> str:
    if arrays.is_text(kind) or is_interval(kind) or pa.types.is_null(kind):
        return "text"
    if pa.types.is_boolean(arrays.value_type(kind)):
        return "bool"
    return (
        "number"
        if arrays.is_number(arrays.value_type(kind)) and not arrays.is_time(kind)
        else "other"
    )


def _refuse_numeric_text(column: Column, counts: ValueCounts, are_ids: bool) -> None:
    """Numbers that the rule for text could not read would make a useless category."""
    texts, occurrences = counts.sample()
    if column.is_categorical or not texts or pa.types.is_dictionary(column.type):
        return
    if not arrays.is_text(column.type):
        return
    forms = forms_of(texts) & ~Form.MISSING
    are_codes = are_ids or Form.PADDED in forms or forms == Form.LONG
    if are_codes and forms in Form.PADDED | Form.WHOLE | Form.LONG:
        return
    numeric = [_LIKE_A_NUMBER.fullmatch(text) is not None for text in texts]
    if max(occurrences[numeric].sum() / occurrences.sum(), np.mean(numeric)) >= _NEARLY_ALL:
        odd = (text for text in texts if not re.fullmatch(r"-?\d*\.?\d+", text))
        raise NumericTextError(f"{column.name!r} (for example {next(odd, texts[0])[:40]!r})")


def _require_few(column: Column, count: int) -> None:
    advice = ". Use hash_bits=, or exclude= the column"
    limits.refuse_above(limits.MAX_CATEGORIES, count, f"categories in {column.name!r}", advice)


def _in_order(texts: list[str]) -> list[str]:
    texts = sorted(texts)
    are_numbers = forms_of(texts) in Form.PADDED | Form.WHOLE | Form.LONG | POINTS
    return sorted(texts, key=float) if are_numbers and all(map(str.strip, texts)) else texts


def _are_ids(column: Column, n_distinct: int, surveyed: Surveyed) -> bool:
    return not column.is_requested and ids.texts_are_ids(n_distinct, surveyed)


def _left_out(counts: ValueCounts) -> LeftOut:
    if are_sentences(counts.sample()[0]):
        return LeftOut("sentences: name it in text= to read their words")
    return LeftOut("an id: text that is over half distinct; text= would read its words")


@dataclass(frozen=True, eq=False)
class Category(Term):
    kind = "category"
    section = Section.LEVELS

    levels: tuple[str | None, ...]
    value_type: str  # what the values were before they were spelled as text
    spelling: int = SPELLING

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return is_category(column)

    @classmethod
    def look(cls, array: pa.Array, look: Look, spelling: int = SPELLING) -> Totals:
        texts, codes = distinct(array, look.nan_is_null, spelling)
        counted = look.weights > 0 if len(look.weights) else None  # a row of no weight is no row
        counts = np.bincount(codes.astype(np.intp, copy=False), counted, len(texts) + 1)
        used = np.flatnonzero(counts[:-1])
        if len(used) < len(texts):
            texts = texts.take(arrays.from_numpy(used))
        values = ValueCounts(look.most_bytes, ((texts, counts[used]),)).bounded()
        return Totals(values=values, nulls=int(counts[-1]))

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker | None:
        counts = found["values"].merged()
        if counts.sketch is None or _are_ids(column, counts.n_distinct, surveyed):
            return None
        if counts.n_distinct > 1.05 * limits.MAX_CATEGORIES:  # an estimate: close calls are counted
            _refuse_numeric_text(column, counts, are_ids=False)
            _require_few(column, counts.n_distinct)
        return cls.look

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        counts = found["values"].merged()
        _refuse_numeric_text(column, counts, ids.texts_are_ids(counts.n_distinct, surveyed))
        blank = cls(column.name, found["nulls"] / surveyed.n_rows, (), _value_type(column.type))
        return blank.grown(column, Totals(found, values=counts), surveyed)

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        """Append the values that match no level: in sorted order, and null last."""
        counts = found["values"].merged()
        if counts.sketch is not None:
            return _left_out(counts)
        texts = pa.concat_arrays([counts.parts[0][0], pa.nulls(min(found["nulls"], 1), TEXT)])
        if self.levels:
            are_text = arrays.is_text(column.type)
            if are_text and self.holds_text:  # in training, each text is a level of its own
                places = self.vocabulary.by_text(texts)
            else:
                places = self.vocabulary.find(texts, are_text)
            texts = texts.take(arrays.from_numpy(np.flatnonzero(places == UNSEEN)))
        if not len(texts):
            return self
        n_distinct = len(self.levels) - (None in self.levels) + len(texts) - texts.null_count
        if _are_ids(column, n_distinct, surveyed):
            return _left_out(counts)
        _require_few(column, n_distinct)
        new = _in_order(texts.drop_null().to_pylist())
        null_share = found["nulls"] / surveyed.n_rows if self.null_share == 1 else self.null_share
        levels = *self.levels, *new, *[None] * texts.null_count
        grown = replace(self, levels=levels, null_share=null_share)
        alike = lookalikes(grown.vocabulary.levels.drop_null()) if self.holds_text else []
        if set(alike).intersection(new):
            problem = "differ only in how they are typed, and stay distinct"
            warn(f"in {self.column!r}, the levels {listing(alike)} {problem}", ColumnWarning)
        return grown

    @classmethod
    def of_nulls(cls, column: Column) -> Term:
        return cls(column.name, 1.0, (None,), _value_type(column.type))

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        return self.look(array, look, self.spelling)

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @property
    def holds_text(self) -> bool:
        return self.value_type == "text"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels, self.holds_text)

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        texts, places = distinct(array, rules.nan_is_null, self.spelling)
        is_null = places == len(texts)
        rules.check_nulls(is_null)
        if nulls := int(np.count_nonzero(is_null)):
            texts = pa.concat_arrays([texts, pa.nulls(1, TEXT)])
        found = self.vocabulary.find(texts, arrays.is_text(array.type), places)
        if found.min() == AMBIGUOUS:
            row = int(np.argmax(found[places] == AMBIGUOUS))
            raise self.vocabulary.ambiguity(texts[int(places[row])].as_py(), row)
        unseen = np.count_nonzero((found == UNSEEN).take(places)) if found.min() < 0 else 0
        return Features(codes=places, by_code=found, nulls=nulls, unseen=int(unseen))

    def feature_name(self, feature: int) -> str:
        level = self.levels[feature]
        return f"{self.column}={'<null>' if level is None else level}"

    def describe(self) -> str:
        with_null = ", null among them" if None in self.levels else ""
        return f"one-hot, {len(self.levels)} categories{with_null}"

    def sql(self, weights: list[float], context: sql.Context) -> str:
        if self.value_type == "other":
            raise DataError(f"SQL cannot express the column {self.column!r} (times or bytes)")
        return level_sql.lookup(self.column, self.vocabulary, weights, context)

    def record(self) -> dict[str, Any]:
        return {"levels": self.levels, "value_type": self.value_type, "spelling": self.spelling}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        levels, value_type = tuple(record["levels"]), record["value_type"]
        if not set(map(type, levels)) <= {str, type(None)} or value_type not in _VALUE_TYPES:
            raise ValueError(f"the levels of {column!r} are malformed")
        checked_count(len(levels), limits.MAX_WEIGHTS)
        return cls(
            column, null_share, levels, value_type, checked_count(record["spelling"], SPELLING)
        )
