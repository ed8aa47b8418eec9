"""Deciding what each column is: from the user's options, the types and the survey."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from ..errors import ColumnWarning, DataError, ParameterError, warn
from . import limits
from .arrow import Kind, kind_of
from .encoding import CategoryColumn, Encoding, NumberColumn, VectorColumn
from .names import Names, listing
from .sources.base import Source
from .survey import Counter, Levels, Nulls, Request, Shape, Survey

_MIN_ROWS_FOR_IDS = 100
_NEARLY_ALL = 0.9
_NUMBER = re.compile(
    r"\s*[-+−(]?[$€£¥]?\s?-?(\d+([,.'_\s]\d{2,3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£)-]?\s*"
)


class ColumnOptions(NamedTuple):
    features: Any = None
    exclude: Any = None
    categorical: Any = None
    hash_bits: int | None = None
    missing: str = "auto"

    @property
    def needs_table(self) -> bool:
        chosen = self.features, self.exclude, self.categorical
        return self.missing == "impute" or any(names is not None for names in chosen)


class Planner:
    """Chooses columns by name and type at once, and builds the encoding after the survey."""

    def __init__(self, source: Source, options: ColumnOptions, reserved: list[str]) -> None:
        self.source, self.options = source, options
        names = Names(source.schema.names)
        features = names.find_all(options.features, "in features")
        self.categorical = set(names.find_all(options.categorical, "in categorical"))
        self.insisted = {*features, *self.categorical}
        if clash := self.insisted.intersection(reserved):
            raise ParameterError(f"the label or weight column {listing(clash)} cannot be a feature")
        excluded = set(names.find_all(options.exclude, "in exclude"))
        implied = [n for n in names.all if n not in reserved and n not in source.index_columns]
        chosen = implied if options.features is None else features
        self.offered = chosen if source.named else implied
        self.left_out: dict[str, str] = {}
        self.kinds: dict[str, Kind] = {}
        self.hashed: list[str] = []
        self._types = dict(zip(names.all, source.schema.types, strict=True))
        limits.refuse_above(limits.MAX_DENSE_FEATURES, len(chosen), "columns")
        for name in chosen:
            if name not in excluded:
                self._choose(names.find(name, "a feature"))
        self._require_some()

    def _choose(self, name: str) -> None:
        stored = self._types[name]
        kind = kind_of(stored)
        if name in self.categorical and kind in (Kind.NUMBER, Kind.TIME):
            kind = Kind.TEXT
        elif name in self.insisted:
            kind = {Kind.TIME: Kind.NUMBER, Kind.BYTES: Kind.TEXT}.get(kind, kind)
            if kind is Kind.OTHER or (name in self.categorical and kind is not Kind.TEXT):
                role = "categorical" if name in self.categorical else "a feature"
                raise DataError(f"column {name!r} has the type {stored}, and cannot be {role}")
        if kind in (Kind.TIME, Kind.BYTES, Kind.OTHER):
            self.left_out[name] = f"{kind.value}: {stored}"
        elif kind is Kind.TEXT and self.options.hash_bits:
            self.hashed.append(name)
        else:
            self.kinds[name] = kind

    def _left_out_text(self) -> str:
        return ", ".join(f"{name!r} ({reason})" for name, reason in self.left_out.items())

    def _require_some(self) -> None:
        if not (self.kinds or self.hashed):
            reasons = f". Left out: {self._left_out_text()}" if self.left_out else ""
            raise DataError(f"no column is left to use as a feature{reasons}")

    @property
    def columns(self) -> list[str]:
        return [*self.kinds, *self.hashed]

    def encoding(
        self, survey: Survey, n_rows: int, nan_is_null: bool, look: Callable[[Request], Survey]
    ) -> Encoding:
        """`look` takes a second survey, of the few columns that the first could not settle."""
        found = survey.findings
        self._drop_ids_and_refuse_numeric_text(found, n_rows)
        self._require_some()
        again = {name: kind for name, kind in self.kinds.items() if _unsettled(found, name, n_rows)}
        if again:
            found |= look(Request(again, nan_is_null, None, True, limits.MAX_CATEGORIES)).findings
        encoding = Encoding(0, self.source.named, self.options.missing, self.offered)
        encoding.hashed, encoding.hash_bits = self.hashed, self.options.hash_bits or 0
        for name, kind in self.kinds.items():
            shape = found.get((Shape, name))
            if kind is Kind.VECTOR:
                encoding.vectors.append(VectorColumn(name, found[Shape, name].width))
            elif kind is Kind.TEXT:
                encoding.categories.append(CategoryColumn(name, self._value_kind(name), [], []))
            elif kind is Kind.NUMBER or (shape and shape.width):
                column = _number_column(name, shape, found.get((Nulls, name)))
                column.is_time = pa.types.is_temporal(self._types[name])
                encoding.numbers.append(column)
            else:
                self.left_out[name] = "lists with no values"
        limits.refuse_above(limits.MAX_DENSE_FEATURES, encoding.n_dense, "dense features")
        encoding.width = encoding.n_numeric + encoding.n_buckets
        encoding.left_out = self.left_out
        if self.left_out:
            self.kinds = {
                name: kind for name, kind in self.kinds.items() if name not in self.left_out
            }
            self._require_some()
            advice = "Name a column in features= to use it, or in exclude= to silence this"
            warn(f"left out of the model: {self._left_out_text()}. {advice}", ColumnWarning)
        return with_new_levels(encoding, survey, {name: name for name in self.kinds})

    def _value_kind(self, name: str) -> str:
        stored = self._types[name]
        stored = stored.value_type if pa.types.is_dictionary(stored) else stored
        if pa.types.is_boolean(stored):
            return "bool"
        return {Kind.TEXT: "text", Kind.NUMBER: "number"}.get(kind_of(stored), "other")

    def _drop_ids_and_refuse_numeric_text(self, found: dict[Any, Any], n_rows: int) -> None:
        ambiguous = []
        for (kind, name), finding in found.items():
            may_be_id = n_rows >= _MIN_ROWS_FOR_IDS and name not in self.insisted
            if kind is Counter and may_be_id and finding.rows == n_rows:
                if finding.steps in ({1}, {-1}):
                    self.left_out[name] = "an id: integers that step by one"
            elif kind is Levels and name not in self.categorical:
                finding.settle()
                is_id = n_rows >= _MIN_ROWS_FOR_IDS and finding.distinct > n_rows / 2
                declared = pa.types.is_dictionary(self._types[name])
                if not declared and (example := _numeric_text(finding, is_id)) is not None:
                    ambiguous.append(f"{name!r} (for example {example!r})")
                elif is_id and may_be_id:
                    self.left_out[name] = "an id: text that is over half distinct"
        if ambiguous:
            raise DataError(
                f"text that is nearly all numbers is ambiguous: {', '.join(ambiguous)}. "
                "Convert such "
                "a column to numbers (with nulls for missing values), or name it in "
                "categorical= to "
                "treat its values as categories, or in exclude= to leave it out"
            )
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in self.left_out}


def _numeric_text(levels: Levels, is_id: bool) -> str | None:
    """Return the value that best shows why nearly numeric text was not read as numbers."""
    most = 2000
    texts, counts = levels.texts[0][:most].to_pylist(), levels.counts[0][:most]
    if not texts or (is_id and all(text.isdigit() for text in texts)):
        return None
    numeric = [_NUMBER.fullmatch(text) is not None for text in texts]
    if max(counts[numeric].sum() / counts.sum(), sum(numeric) / len(texts)) < _NEARLY_ALL:
        return None
    odd = (text for text in texts if not re.fullmatch(r"-?\d*\.?\d+", text))
    return next(odd, texts[0])[:40]


def _unsettled(found: dict[Any, Any], name: str, n_rows: int) -> bool:
    if (levels := found.get((Levels, name))) is not None:
        levels.settle()
        # The sketch is only an estimate, so close calls go on to be counted.
        _refuse_categories(name, levels, int(1.05 * limits.MAX_CATEGORIES))
        return levels.sketch is not None
    return (Nulls, name) in found and found[Nulls, name].rows < n_rows


def _refuse_categories(name: str, levels: Levels, tolerated: int) -> None:
    if levels.sketch is not None and (levels.distinct > tolerated or levels.most >= tolerated):
        count = max(levels.distinct, limits.MAX_CATEGORIES + 1)
        advice = ". Use hash_bits=, or exclude= the column"
        limits.refuse_above(limits.MAX_CATEGORIES, count, f"categories in {name!r}", advice)


def _number_column(name: str, shape: Shape | None, nulls: Nulls | None) -> NumberColumn:
    width = shape.width if shape else None
    if nulls is None:
        return NumberColumn(name, width, [None] * (width or 1), [])
    return NumberColumn(name, width, nulls.means(), nulls.counts.nonzero()[0].tolist())


def with_new_levels(encoding: Encoding, survey: Survey, spelling: dict[str, str]) -> Encoding:
    """Append a feature for each category not yet known: in sorted order, and null last."""
    width, columns = encoding.width, []
    for column in encoding.categories:
        levels = survey.findings[Levels, spelling[column.name]]
        levels.settle()
        _refuse_categories(column.name, levels, limits.MAX_CATEGORIES)
        known = set(column.levels)
        new = sorted(text for text in levels.texts[0].to_pylist() if text not in known)
        if column.kind == "number" and all(map(_NUMBER.fullmatch, new)):
            new.sort(key=float)
        new += [None] if levels.nulls and None not in known else []
        if new:
            count = len(known) + len(new) - 1
            limits.refuse_above(limits.MAX_CATEGORIES, count, f"categories in {column.name!r}")
            slots = [*column.slots, *range(width, width + len(new))]
            column = CategoryColumn(column.name, column.kind, column.levels + new, slots)
            width += len(new)
        columns.append(column)
    return dataclasses.replace(encoding, width=width, categories=columns)
