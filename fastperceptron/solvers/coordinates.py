"""Standard coordinates for solvers that choose their own step, kept current over a stream."""

import numpy as np

from ..data.dataset import Dataset
from ..data.moments import Moments, block_moments
from ..data.rows import Scaling
from .state import Settings, State

_TOLERATED_GROWTH = 2.0


def standardise(dataset: Dataset, settings: Settings, state: State) -> tuple[Moments, Scaling]:
    """Measure the columns. A stream's batch is added to those before it, unless it repeats them."""
    moments, known = dataset.map(block_moments), state.columns
    rows = float(dataset.tally.counts.sum())
    if settings.streaming and known is not None:
        earlier = Moments(state.scalars["weight"], known[:3])
        repeats = earlier.weight == moments.weight and (earlier.mean == moments.mean).all()
        moments = earlier if repeats else earlier + moments
        rows = state.scalars["rows"] + (0 if repeats else rows)
    scaling = moments.scaling(dataset.n_numeric, center=settings.fit_intercept)
    if known is not None:
        # A weight learnt while its column seemed narrow would swamp the rest once it proves wide.
        kept = np.minimum(_TOLERATED_GROWTH * scaling.scale / known[3], 1.0)
        if kept.min() < 1:
            for name, weights in state.iterates.items():
                damped = state.iterates[name] = weights.copy()
                damped[:, :-1] *= kept
                damped[:, -1] += (weights - damped)[:, :-1] @ known[1] * settings.fit_intercept
    state.columns = np.concatenate([moments.table, scaling.scale[None]])
    state.scalars.update(weight=moments.weight, rows=rows)
    return moments, scaling
