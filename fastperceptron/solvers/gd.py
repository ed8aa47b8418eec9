"""Full-batch gradient descent: w −= rate·mean(slope·x), once a pass."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..data.block import Block, join_blocks
from ..data.dataset import Dataset
from ..data.moments import Moments
from ..data.sampling import draw
from ..data.scaling import Scaling
from ..kernels.losses import SquaredLoss
from ..kernels.sgd import Schedule
from . import long_steps
from .coordinates import standardise
from .objective import Objective, most_curvature
from .state import Report, Reports, Settings, State
from .steps import full_step, has_settled, literal_schedule, scaled_schedule

_SAMPLE_ENTRIES = 2**18
_POWER_STEPS = 12
_LONG_PASSES = 150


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


def _at_a_fixed_rate(
    objective: Objective,
    settings: Settings,
    dataset: Dataset,
    state: State,
    schedule: Schedule,
    scaling: Scaling | None = None,
) -> Reports:
    while True:
        found = objective.evaluate(dataset, state.weights)
        figures = objective.figures(found.loss, found.weight, state.weights)
        if scaling and settings.tol is not None and objective.separates(found):
            yield Report(figures, "separated")
            return
        weights, gradient = state.weights, found.gradient / found.weight
        if scaling:
            weights, gradient = scaling.from_raw(weights), scaling.gradient_from_raw(gradient)
        weights = full_step(schedule, weights, gradient)
        state.weights, state.iterates = scaling.to_raw(weights) if scaling else weights, {}
        state.updates += 1
        is_done = has_settled(settings, state, figures["objective"])
        yield Report(figures, "plateau" if is_done else None)


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Reports:
    if settings.learning_rate is not None:
        schedule = literal_schedule(settings, settings.learning_rate, dataset.total_weight, 1)
        return (yield from _at_a_fixed_rate(objective, settings, dataset, state, schedule))
    earlier = state.columns
    moments, scaling = standardise(dataset, settings, state)

    def safe_for(eigenvalue: float) -> Schedule:
        rate = 1 / (most_curvature(objective.loss) * eigenvalue)
        return scaled_schedule(settings, scaling, moments.weight, 1, (rate, np.inf, 0.0))

    is_other_data = earlier is not None and bool((earlier != state.columns).any())
    if is_other_data:
        state.iterates = {}
    # Long steps blow up the rounding in directions that have settled: soon on a quadratic, and
    # otherwise after hundreds of passes. And one batch's gradient says little of the next one's.
    if not (isinstance(objective.loss, SquaredLoss) or (settings.streaming and is_other_data)):
        by_trace = safe_for(scaling.mean_norm + 1)
        steps = long_steps.descend(objective, settings, dataset, state, by_trace, scaling)
        yield from islice(steps, max(_LONG_PASSES - state.passes, 0))
        if "origin" in state.iterates:  # the last step was short, and its gain shows no plateau
            state.scalars.pop("best", None)
    schedule = safe_for(_largest_eigenvalue(dataset, moments, scaling))
    yield from _at_a_fixed_rate(objective, settings, dataset, state, schedule, scaling)
