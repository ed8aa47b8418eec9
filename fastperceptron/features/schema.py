"""All of a model's terms, and where their features lie: what scoring must share with training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from .. import limits
from .kinds import KINDS
from .number import Number
from .term import Rules, Section, Term, checked_count, term_from_record

_ROUNDING = 2.0**-50


@dataclass(frozen=True, slots=True)
class Place:
    """A term's positions in the weights."""

    features: Any  # a range, or for levels an array
    indicators: range

    def __iter__(self) -> Iterator[int]:
        yield from self.features
        yield from self.indicators


@dataclass(frozen=True, eq=False)
class Schema:
    """Features come in this order: dense, null indicators, sparse, bounded, buckets, levels.

    A matrix needs no terms: its schema is only a width.
    """

    terms: Sequence[Term] = ()
    inputs: Sequence[str] = ()  # every column that training was given, used or not
    named: bool = False
    missing: str = "auto"
    left_out: Mapping[str, str] = field(default_factory=dict)  # a column's name, and the reason
    matrix_width: int = 0
    from_text: bool = False  # training read CSV
    n_rows: int = 0  # that have been surveyed for levels
    # Each column's positions among the levels, where a stream has added some out of turn.
    level_order: Mapping[str, ndarray] = field(default_factory=dict)

    @classmethod
    def of_numbers(
        cls, names: Sequence[str], named: bool = True, missing: str = "auto"
    ) -> "Schema":
        return cls([Number(name, 0.0) for name in names], names, named, missing)

    @property
    def is_matrix(self) -> bool:
        return not self.terms

    @cached_property
    def columns(self) -> list[str]:
        """The columns that are read."""
        return list(self.terms_of)

    @cached_property
    def column_terms(self) -> list[Term]:
        """Each column's own term, which leaves out the crosses."""
        return [term for term in self.terms if len(term.inputs) == 1]

    @cached_property
    def terms_of(self) -> dict[str, list[int]]:
        """The positions of the terms that read each column."""
        found: dict[str, list[int]] = {}
        for position, term in enumerate(self.terms):
            for column in dict.fromkeys(term.inputs):
                found.setdefault(column, []).append(position)
        return found

    @cached_property
    def compound_columns(self) -> list[str]:
        """The columns whose share of a score is more than one number times a weight."""
        return [
            column
            for column, own in self.terms_of.items()
            if not all(self.terms[k].is_scalar for k in own)
        ]

    @property
    def expected_names(self) -> list[str]:
        """The names that a header of further data would hold."""
        return self.columns if self.named else []

    @cached_property
    def level_terms(self) -> list[Term]:
        return [term for term in self.terms if term.section is Section.LEVELS]

    @cached_property
    def _sizes(self) -> dict[Section | None, int]:
        """The features in each section. None stands for the indicators."""
        sizes: dict[Section | None, int] = dict.fromkeys([*Section, None], 0)
        for term in self.terms:
            if term.section is Section.BUCKETS:
                sizes[term.section] = max(sizes[term.section], term.n_features)
            else:
                sizes[term.section] += term.n_features
                sizes[None] += term.n_indicators
        return sizes

    @property
    def n_values(self) -> int:
        return self._sizes[Section.DENSE]

    @property
    def n_dense(self) -> int:
        return self.n_values + self._sizes[None]

    @property
    def n_numeric(self) -> int:
        """The features that solvers may scale."""
        return self.matrix_width or self.n_dense + self._sizes[Section.SPARSE]

    @cached_property
    def width(self) -> int:
        return self.matrix_width or sum(self._sizes.values())

    @cached_property
    def places(self) -> list[Place]:
        first_bucket = self.n_numeric + self._sizes[Section.BOUNDED]
        first_level = first_bucket + self._sizes[Section.BUCKETS]
        firsts = 0, self.n_dense, self.n_numeric, first_bucket, first_level
        starts = dict(zip(Section, firsts, strict=True))
        indicator, places = self.n_values, []
        for term in self.terms:
            start = starts[term.section]
            features: Any = range(start, start + term.n_features)
            if term.section is not Section.BUCKETS:
                starts[term.section] = features.stop
            if term.section is Section.LEVELS:
                order = self.level_order.get(term.column)
                features = np.arange(start, features.stop) if order is None else first_level + order
            places.append(Place(features, range(indicator, indicator + term.n_indicators)))
            indicator += term.n_indicators
        return places

    @cached_property
    def is_plain(self) -> bool:
        """Say whether the features are the input's numbers, in their order."""
        if self.is_matrix:
            return True
        in_one_section = self.width in (self.n_values, self._sizes[Section.SPARSE])
        in_one_section &= len(self.terms) == len(self.columns)  # no crosses
        return in_one_section and (self.named or self.columns == list(self.inputs))

    @cached_property
    def is_reordered(self) -> bool:
        """Say whether unnamed columns could follow either of two orders."""
        inputs = list(self.inputs)
        return self.named and len(self.columns) == len(inputs) and self.columns != inputs

    @cached_property
    def lacks_means(self) -> bool:
        return any(term.lacks_means for term in self.terms)

    def with_means(self, means: ndarray) -> "Schema":
        """Take the dense features' means, for the nulls that scoring may meet."""
        terms = [
            term.with_means(means[place.features.start : place.features.stop])
            if term.lacks_means
            else term
            for term, place in zip(self.terms, self.places, strict=True)
        ]
        return replace(self, terms=terms)

    def unit_scales(self, means: ndarray, variances: ndarray) -> ndarray:
        """Return each feature's standard deviation if it is a number that varies, or else 1."""
        scales = np.ones(self.width)
        if self.is_matrix:
            scales[:] = np.sqrt(variances)
        for term, place in zip(self.terms, self.places, strict=True):
            if term.section in (Section.DENSE, Section.SPARSE):
                own = slice(place.features.start, place.features.stop)
                scales[own] = term.unit_scales(means[own], variances[own])
        numbers = scales[: len(means)]
        numbers[numbers <= np.maximum(_ROUNDING * np.abs(means), 1e-140)] = 1.0
        return scales

    def rules(self, nan_is_null: bool = False) -> Rules:
        """`nan_is_null` is the source's convention."""
        return Rules(nan_is_null or self.missing == "impute", self.missing == "error")

    def feature_names(self) -> list[str]:
        if self.is_matrix:
            return [f"x{j}" for j in range(self.width)]
        names = [""] * self.width
        for term, place in zip(self.terms, self.places, strict=True):
            if (
                len(place.features) and not names[place.features[0]]
            ):  # shared buckets are named once
                for feature, position in enumerate(place):
                    names[position] = term.feature_name(feature)
        return names

    def feature_name(self, position: int) -> str:
        """Name one feature, without naming them all."""
        for term, place in zip(self.terms, self.places, strict=True):
            if position in place.indicators:
                return term.feature_name(len(place.features) + place.indicators.index(position))
            if position in (own := place.features):
                is_range = isinstance(own, range)
                return term.feature_name(
                    position - own.start if is_range else int((own == position).argmax())
                )
        return f"x{position}"

    def record(self) -> dict[str, Any]:
        return {
            "terms": [term.whole_record() for term in self.terms],
            "inputs": self.inputs,
            "named": self.named,
            "missing": self.missing,
            "left_out": self.left_out,
            "matrix_width": self.matrix_width,
            "from_text": self.from_text,
            "rows": self.n_rows,
            "level_order": {name: order.tolist() for name, order in self.level_order.items()},
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Schema":
        terms = [term_from_record(term, KINDS) for term in record["terms"]]
        schema = cls(
            terms,
            inputs=[str(name) for name in record["inputs"]],
            named=bool(record["named"]),
            missing=str(record["missing"]),
            left_out=dict(record["left_out"]),
            matrix_width=checked_count(record["matrix_width"], 0 if terms else limits.MAX_WEIGHTS),
            from_text=bool(record["from_text"]),
            n_rows=checked_count(record["rows"], 2**63),
            level_order={k: np.array(v, np.int64) for k, v in record["level_order"].items()},
        )
        schema._check()
        return schema

    def _check(self) -> None:
        """Every feature that the terms can produce must have exactly one weight."""
        first_level = self.width - self._sizes[Section.LEVELS]
        pairs = zip(self.terms, self.places, strict=True)
        levels = [place.features for term, place in pairs if term.section is Section.LEVELS]
        if not (
            [slots.shape for slots in levels] == [(term.n_features,) for term in self.level_terms]
            and all(map(len, levels))
            and np.array_equal(
                np.sort(np.concatenate([[], *levels])), range(first_level, self.width)
            )
            and len({term.column for term in self.terms}) == len(self.terms)
            and set(self.columns) == {term.column for term in self.column_terms} <= set(self.inputs)
        ):
            raise ValueError("its columns do not match its weights")
