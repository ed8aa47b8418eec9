"""A schema after further rows, and where its old features have gone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from .kinds import kind_for
from .schema import Schema
from .term import Column, LeftOut, Section, Term


class Moves(NamedTuple):
    width: int
    pairs: list[tuple[Any, Any]]  # old positions, and their new ones

    def applied(self, by_feature: ndarray, filler: Any = 0.0) -> ndarray:
        """Rearrange an array that has a column for each feature."""
        moved = np.empty((len(by_feature), self.width))
        moved[:] = filler
        for old, new in self.pairs:
            moved[:, _index(new)] = by_feature[:, _index(old)]
        return moved

    def applied_to_weights(self, weights: ndarray) -> ndarray:
        return np.c_[self.applied(weights), weights[:, -1]]


def _index(positions: Any) -> Any:
    return slice(positions.start, positions.stop) if isinstance(positions, range) else positions


def retyped(term: Term, column: Column) -> Term:
    """Return a term that has seen only nulls as the kind that its column now proves to be."""
    kind = kind_for(column)
    is_open = term.null_share == 1 and term.section is not Section.BOUNDED
    if not is_open or isinstance(kind, LeftOut) or pa.types.is_null(column.type):
        return term
    return kind.of_nulls(column) or term


def _level_order(old: Schema, terms: list[Term]) -> dict[str, ndarray]:
    """Old levels keep their order, and new ones follow them all."""
    pairs = zip(old.terms, old.places, strict=True)
    known = {term.column: place.features for term, place in pairs if term.section is Section.LEVELS}
    ranks, end = {}, old.width
    for term in terms:
        if term.section is Section.LEVELS:
            before = known.get(term.column, np.empty(0, int))
            added = term.n_features - len(before)
            ranks[term.column], end = np.append(before, np.arange(end, end + added)), end + added
    is_used = np.zeros(end, bool)
    for own in ranks.values():
        is_used[own] = True
    positions = is_used.cumsum() - 1
    return {column: positions[own] for column, own in ranks.items()}


def grow(
    old: Schema, changes: Mapping[str, Term | LeftOut], n_rows: int
) -> tuple[Schema, Moves | None]:
    """`changes` holds the outcome for each column that was surveyed again."""
    outcomes = [changes.get(term.column, term) for term in old.terms]
    if all(outcome is term for outcome, term in zip(outcomes, old.terms, strict=True)):
        return replace(old, n_rows=old.n_rows + n_rows), None
    terms = [outcome for outcome in outcomes if isinstance(outcome, Term)]
    reasons = {name: why.reason for name, why in changes.items() if isinstance(why, LeftOut)}
    new = replace(
        old,
        terms=terms,
        left_out={**old.left_out, **reasons},
        n_rows=old.n_rows + n_rows,
        level_order=_level_order(old, terms),
    )
    pairs, before = [], {t.column: (t, p) for t, p in zip(old.terms, old.places, strict=True)}
    for term, place in zip(new.terms, new.places, strict=True):
        earlier, origin = before[term.column]
        if earlier.section is term.section:
            pairs.append((origin.features, place.features[: earlier.n_features]))
            if place.indicators and origin.indicators:
                pairs.append((origin.indicators, place.indicators))
        elif term.section is Section.LEVELS:  # it was all null, and its null is now a level
            null = earlier.feature_name(earlier.n_features)
            own = [at for k, at in enumerate(place) if term.feature_name(k) == null]
            pairs.append((origin.indicators[: len(own)], own[:1]))
    return new, Moves(new.width, pairs)
