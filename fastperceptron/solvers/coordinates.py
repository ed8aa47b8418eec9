"""Standard coordinates for solvers that choose their own step, kept current over a stream."""

import math

import numpy as np

from ..data.dataset import Dataset
from ..data.moments import Moments, block_moments
from ..data.scaling import Scaling
from ..errors import NonFiniteError
from ..kernels.coordinates import track_columns
from .state import Settings, State

_TOLERATED_GROWTH = 2.0


def standardise(dataset: Dataset, settings: Settings, state: State) -> tuple[Moments, Scaling]:
    """Measure the columns. A stream's batch is added to those before it, unless it repeats them."""
    (weight, table), known, scalars = dataset.map(block_moments), state.columns, state.scalars
    known_weight = scalars["weight"] if settings.streaming and known is not None else 0.0
    columns, n_numeric = np.empty((5, dataset.width)), dataset.n_numeric
    is_new, norm, least = track_columns(
        np.ones(columns.shape) if known is None else known, known_weight, table, weight,
        n_numeric * settings.fit_intercept, n_numeric, columns,
    )  # fmt: skip
    if not math.isfinite(norm):
        raise NonFiniteError
    if known is not None and _TOLERATED_GROWTH * least < 1:
        # A weight learnt while its column seemed narrow would swamp the rest once it proves wide.
        kept = np.minimum(_TOLERATED_GROWTH * columns[3] / known[3], 1.0)
        for name, weights in state.iterates.items():
            damped = state.iterates[name] = weights.copy()
            damped[:, :-1] *= kept
            damped[:, -1] += (weights - damped)[:, :-1] @ known[1] * settings.fit_intercept
    state.columns = columns[:4]
    scalars["rows"] = (scalars["rows"] if known_weight else 0.0) + is_new * dataset.counted_rows
    scalars["weight"] = known_weight + is_new * weight
    return Moments(scalars["weight"], columns[:3]), Scaling(columns[4], columns[3], norm)
