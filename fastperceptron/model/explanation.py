"""Each column's share of each score, measured from its mean share in training."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from .. import limits
from ..data.encoder import Encoder
from ..data.profile import TermRows, column_shares
from ..data.reader import Reader
from ..data.session import Session
from ..features.arrays import from_numpy
from .drift import warn_of_drift
from .effects import column_names, mean_shares
from .fitted import Fitted
from .linear import winners
from .predict import Scored, for_each_score, open_for_scoring

BASELINE = "baseline"


def _unique(names: list[str], taken: Collection[str]) -> list[str]:
    """A column whose name is needed for something else gives way."""
    used, found = {*names, *taken}, []
    for name in names:
        if name in taken:
            while name in used:
                name += "_share"
            used.add(name)
        found.append(name)
    return found


class Explainer(NamedTuple):
    names: list[str]  # the baseline last
    weights: ndarray
    means: ndarray  # (columns, outputs)
    encoder: Encoder
    is_matrix: bool

    @classmethod
    def of(cls, fitted: Fitted, encoder: Encoder, taken: Collection[str] = ()) -> "Explainer":
        model, schema = fitted.model, fitted.model.schema
        count = schema.matrix_width or len(schema.columns)
        limits.refuse_above(limits.MAX_EXPLAINED_COLUMNS, count, "columns to explain")
        names = [*_unique(column_names(schema), {BASELINE, *taken}), BASELINE]
        means = mean_shares(model, fitted.effects)
        return cls(names, model.scoring_weights, means, encoder, schema.is_matrix)

    def columns(self, scored: Scored) -> list[pa.Array]:
        """With more than two classes, explain the predicted one."""
        schema, rows, span = self.encoder.schema, scored.block.rows, scored.span
        every = np.arange(rows.count)
        outputs = winners(scored.scores) if len(self.weights) > 1 else np.zeros(rows.count, int)
        shares = np.empty((len(self.means), rows.count))
        if self.is_matrix:
            np.multiply(rows.take(every).to_matrix(), self.weights[outputs, :-1], out=shares.T)
        else:
            whole = scored.encoded
            terms = {k: TermRows.of(self.encoder, whole, k) for k in range(len(schema.terms))}
            for column, out in zip(schema.columns, shares, strict=True):
                out[:] = column_shares(schema, column, terms, self.weights, span)[outputs, every]
        shares -= self.means[:, outputs]
        baselines = self.weights[:, -1] + self.means.sum(axis=0)
        return [*map(from_numpy, shares), from_numpy(baselines[outputs])]


def explain(session: Session, fitted: Fitted, X: Any) -> pa.Table:
    _, reader, encoder = open_for_scoring(session, fitted.model, X)
    assert isinstance(reader, Reader)
    explainer = Explainer.of(fitted, encoder)
    schema = pa.schema(dict.fromkeys(explainer.names, pa.float64()))

    def finish(scored: Scored) -> pa.RecordBatch:
        return pa.record_batch(explainer.columns(scored), schema=schema)

    batches, counts = for_each_score(reader, encoder, explainer.weights, finish, list, len(schema))
    warn_of_drift(encoder.schema, counts)
    return pa.Table.from_batches(batches, schema)
