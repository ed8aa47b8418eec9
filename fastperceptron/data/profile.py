"""What the first reading keeps of the training rows, to tell each column's share of the score.

A number's share follows from its mean and variance. Other columns need the final weights, so their
features are kept, for all the rows or for a random share of them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..features.schema import Schema
from ..features.term import Section
from ..kernels.hashing import draw_rows
from ..runtime.threads import Totals
from ..sources.base import Batch
from .encoder import Encoded, Encoder
from .moments import Moments, Variation, number_moments
from .rows import Rows

_MOST_ENTRIES = 2**22
_LEAST_ROWS = 2000
_SCORES_AT_ONCE = 2**17


class TermRows(NamedTuple):
    """One term's features."""

    rows: Rows
    features: ndarray | None  # their positions in the weights. None: the rows address them all

    @classmethod
    def of(cls, encoder: Encoder, encoded: Encoded, position: int) -> "TermRows":
        rows, schema = encoded.block.rows, encoder.schema
        if encoded.features and schema.terms[position].section is not Section.DENSE:
            entries = encoder.sparse_part({position: encoded.features[position]})
            return cls(Rows(None, entries, rows.count, rows.width), None)
        place = schema.places[position]
        features = np.r_[place.features.start : place.features.stop, place.indicators].astype(int)
        rows = rows.dense_part if features[-1] < rows.n_dense else rows
        return cls(rows if len(features) == rows.width else rows.select(features), features)

    def shares(self, weights: ndarray, start: int, stop: int) -> ndarray:
        """Return its part of some rows' scores, as (outputs, rows)."""
        rows = self.rows.slice(start, stop)
        if self.features is None:
            return rows.scores(weights) - weights[:, -1:]
        own = np.zeros((len(weights), len(self.features) + 1), order="F")
        own[:, :-1] = weights[:, self.features]
        return rows.scores(own)


def column_shares(
    schema: Schema, column: str, terms: Mapping[int, TermRows], weights: ndarray, span: slice
) -> ndarray:
    """A term of two columns gives half to each."""
    first, *others = (
        terms[k].shares(weights, span.start, span.stop) / len(set(schema.terms[k].inputs))
        for k in schema.terms_of[column]
    )
    return sum(others, first)


def _kept_terms(schema: Schema) -> set[int]:
    return {k for column in schema.compound_columns for k in schema.terms_of[column]}


def profiled_share(schema: Schema, n_rows: int) -> float:
    entries = sum(schema.terms[k].row_entries for k in _kept_terms(schema))
    return min(max(_MOST_ENTRIES / (entries or 1), _LEAST_ROWS) / n_rows, 1.0)


class Description(NamedTuple):
    moments: Moments  # of the dense features, by sample weight
    shares: Totals  # a `Variation` over the outputs, for each compound column

    def __add__(self, other: "Description") -> "Description":  # type: ignore[override]
        return Description(self.moments + other.moments, self.shares + other.shares)


class Profile(NamedTuple):
    moments: Moments
    samples: Sequence[tuple[dict[int, TermRows], ndarray]]  # with the rows' weights

    @classmethod
    def of(cls, encoder: Encoder, batch: Batch, encoded: Encoded) -> "Profile":
        assert encoder.targets and encoder.profiled_share
        block, count = encoded.block, encoded.block.rows.count
        if encoder.targets.class_factors is not None:
            span = slice(batch.first_row, batch.first_row + count)
            block = block._replace(weights=encoder.targets.sample_weights(batch.data, span))
        n_dense = block.rows.n_dense if encoder.schema.is_matrix else encoder.schema.n_dense
        moments = number_moments(n_dense, block)
        if not (kept := _kept_terms(encoder.schema)):
            return cls(moments, [])
        picks, terms = np.arange(count), {}
        if encoder.profiled_share < 1:
            picks = picks[
                : draw_rows(np.full(count, encoder.profiled_share), block.first_row, 0, picks)
            ]
        for k in kept:
            own = TermRows.of(encoder, encoded, k)
            is_small = len(picks) == count and own.features is None  # a view would pin the batch
            terms[k] = own if is_small else own._replace(rows=own.rows.take(picks))
        return cls(
            moments, [(terms, block.weights[picks] if len(block.weights) else block.weights)]
        )

    def __add__(self, other: "Profile") -> "Profile":  # type: ignore[override]
        return Profile(self.moments + other.moments, [*self.samples, *other.samples])

    def described(self, encoder: Encoder, weights: ndarray | None) -> Description:
        found, schema = Totals(), encoder.schema
        if weights is None:
            return Description(self.moments, found)
        size = max(_SCORES_AT_ONCE // len(weights), 1)
        for terms, row_weights in self.samples:
            for start in range(0, next(iter(terms.values())).rows.count, size):
                span = slice(start, start + size)
                for column in schema.compound_columns:
                    shares = column_shares(schema, column, terms, weights, span)
                    found += Totals({column: Variation.of(shares, row_weights[span])})
        return Description(self.moments, found)
