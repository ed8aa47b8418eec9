"""Standard coordinates for solvers that choose their own step, kept current over a stream."""

import math

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...data.moments import Moments, block_moments
from ...data.scaling import Scaling
from ...errors import NonFiniteError
from ...kernels.moments import track_columns
from ..driver import Pass, Steps
from ..state import RunningMoments, Settings, State, map_arrays

_TOLERATED_GROWTH = 2.0  # of a column's width, before its weight is damped


def standardise(
    dataset: Dataset, settings: Settings, state: State
) -> Steps[tuple[State, Moments, Scaling]]:
    """Measure the columns. A stream's batch is added to those before it, unless it repeats them."""
    batch, known = (yield Pass(block_moments)), state.moments
    earlier = known if known and settings.is_stream else RunningMoments(np.ones(0), 0.0, 0.0)
    columns = np.empty((5, dataset.width))
    is_new, mean_norm, least_ratio = track_columns(
        known.table if known else np.ones(columns.shape),
        earlier.weight,
        batch.table,
        batch.weight,
        dataset.n_numeric * settings.fit_intercept,
        dataset.n_numeric,
        columns,
    )
    if not math.isfinite(mean_norm):
        raise NonFiniteError
    weight = earlier.weight + is_new * batch.weight
    mean_norm += earlier.idle_norm / weight if isinstance(earlier, RunningMoments) else 0.0
    table = columns[:4]
    scaling = Scaling(columns[4], columns[3], mean_norm)
    iterates = state.iterates
    if known and _TOLERATED_GROWTH * least_ratio < 1:
        # A weight learnt while its column seemed narrow would swamp the rest once it proves wide.
        _, old_means, _, old_scale = known.table
        kept = np.minimum(_TOLERATED_GROWTH * scaling.scale / old_scale, 1.0)

        def damped(weights: ndarray) -> ndarray:
            coef = weights[:, :-1] * kept
            lost = (weights[:, :-1] - coef) @ old_means * settings.fit_intercept
            return np.c_[coef, weights[:, -1] + lost]

        iterates = map_arrays(iterates, damped)
    rows = earlier.rows + is_new * dataset.counted_rows
    state = state._replace(iterates=iterates, moments=RunningMoments(table, weight, rows))
    return state, Moments(weight, table[:3]), scaling
