"""Full-batch gradient descent: w −= rate·mean(slope·x), once a pass."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block, join_blocks
from ..data.dataset import Dataset
from ..data.moments import Moments
from ..data.sampling import draw
from ..data.scaling import Scaling
from ..kernels.sgd import upkeep
from .coordinates import standardise
from .objective import Objective, most_curvature
from .state import Report, Reports, Settings, State
from .steps import literal_schedule, scaled_schedule

_SAMPLE_ENTRIES = 2**18
_POWER_STEPS = 12


@dataclass
class _DrawByNorm:
    scaling: Scaling
    chance_per_norm: float

    def __call__(self, block: Block) -> list[Block]:
        parts = []
        for piece in block.pieces(
            _SAMPLE_ENTRIES * block.rows.count // (block.rows.entries + 1) + 1
        ):
            scaled = piece.take(np.arange(piece.rows.count), self.scaling)
            weights = piece.full_weights()
            chances = np.minimum(
                scaled.rows.squared_lengths(1.0) * weights * self.chance_per_norm, 1.0
            )
            picks = draw(piece, chances, 0)
            parts.append(scaled.take(picks)._replace(weights=weights[picks] / chances[picks]))
        return parts


def _largest_eigenvalue(dataset: Dataset, moments: Moments, scaling: Scaling) -> float:
    """Estimate that of mean(x·xᵀ) by power iteration. Long rows are sure to be in the sample."""
    trace = scaling.mean_norm + 1
    size = max(_SAMPLE_ENTRIES / (moments.nonzero.sum() / moments.weight + 8), 256)
    sample = join_blocks(dataset.map(_DrawByNorm(scaling, size / trace / dataset.total_weight)))
    vector = np.random.default_rng(0).normal(0.5, size=dataset.width + 1)
    length = trace
    for _ in range(_POWER_STEPS):
        vector /= np.sqrt((vector * vector).sum())
        vector = sample.rows.weighted_sum(sample.rows.scores(vector[None])[0] * sample.weights)
        length = np.sqrt((vector * vector).sum()) / dataset.total_weight
    return float(np.clip(length, 1.0, trace))


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Reports:
    scaling = None
    if settings.learning_rate is None:
        moments, scaling = standardise(dataset, settings, state)
        rate = 1 / (most_curvature(objective.loss) * _largest_eigenvalue(dataset, moments, scaling))
        schedule = scaled_schedule(settings, scaling, moments.weight, 1, (rate, np.inf, 0.0))
    else:
        rate = settings.learning_rate
        schedule = literal_schedule(settings, rate, dataset.total_weight, 1)
    while True:
        found = objective.evaluate(dataset, state.weights)
        figures = objective.figures(found.loss, found.weight, state.weights)
        if scaling and settings.tol is not None and objective.separates(found):
            yield Report(figures, "separated")
            return
        weights, gradient = state.weights, found.gradient / found.weight
        if scaling:
            weights, gradient = scaling.from_raw(weights), scaling.gradient_from_raw(gradient)
        gradient[:, -1] *= schedule.bias_input
        weights = weights - schedule.rate * gradient
        if objective.is_penalised:
            upkeep(schedule, 1, weights, np.empty((0, 0)))
        state.weights, state.iterates = scaling.to_raw(weights) if scaling else weights, {}
        state.updates += 1
        value = figures["objective"]
        fall, state.scalars["best"] = state.scalars.get("best", np.inf) - value, value
        has_settled = settings.tol is not None and abs(fall) <= settings.tol * value
        yield Report(figures, "plateau" if has_settled else None)
