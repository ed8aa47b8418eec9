"""Stochastic gradient descent: w −= rate·mean(slope·x) for each `batch_size` rows."""

import math
from collections.abc import Iterable
from contextlib import closing

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.moments import Moments, block_moments
from ..data.passes import open_passes, subseed
from ..data.scaling import Scaling
from ..errors import NonFiniteError
from ..kernels import sgd
from ..kernels.sgd import Schedule
from .coordinates import standardise
from .objective import Objective, best_intercepts, most_curvature
from .state import Report, Reports, Settings, State
from .steps import NO_AVERAGE, literal_schedule, scaled_schedule

_ROWS_BETWEEN_AVERAGES = 16
_ALWAYS_SWEPT_WIDTH = 1024
_FIRST_STEP = 0.5  # as a share of the step that would fit a mean row outright
_STEADY_ROWS = 100  # for each unit of mean ‖x‖², before the rate has fallen by √2


def _period(dataset: Dataset, settings: Settings, moments: Moments | None, least: int) -> int:
    """Space the upkeep so that it costs no more than the non-zeros, whatever their container."""
    rows = least
    if moments and dataset.width > _ALWAYS_SWEPT_WIDTH:
        spacing = dataset.width / (moments.nonzero.sum() / moments.weight + 1)
        rows = max(least, 2 ** int(math.log2(max(spacing, 1))))
    return max(rows // settings.batch_size, 1)


def _automatic_schedule(
    objective: Objective,
    dataset: Dataset,
    settings: Settings,
    moments: Moments,
    scaling: Scaling,
    rows: float,
) -> Schedule:
    """Start near the largest stable rate and let it fall as 1/√t. The average removes the noise."""
    norm = scaling.mean_norm + 1
    mean_weight = moments.weight / rows
    curvature, size = most_curvature(objective.loss), settings.batch_size
    stable = 1 / (curvature * norm * mean_weight)
    rates = size * _FIRST_STEP * stable, stable, size / (_STEADY_ROWS * norm)
    period = _period(dataset, settings, moments, _ROWS_BETWEEN_AVERAGES)
    return scaled_schedule(settings, scaling, rows, period, rates, curvature)


def _run_pass(
    objective: Objective,
    blocks: Iterable[Block],
    schedule: Schedule,
    batch_size: int,
    state: State,
    weights: ndarray,
    average: ndarray,
) -> tuple[float, float]:
    """Returns the summed loss, each row's from just before its own step, and the rows' weight."""
    by_sample = batch_size == 1 and len(weights) == 1
    pending = weights if by_sample else weights.copy()
    summed, weight, filled = 0.0, 0.0, 0
    for block in blocks:
        rows = block.rows
        shared = objective.loss, rows.dense, rows.sparse, block.targets, block.weights
        stepping = schedule, state.steps, weights, average
        if by_sample:
            summed += sgd.per_sample(*shared, *stepping)
        else:
            scratch = np.empty((len(weights) + 2, min(rows.tile, batch_size)))
            batching = batch_size, filled, rows.n_dense, pending, scratch
            summed += sgd.per_batch(*shared, *stepping, *batching)
        if not math.isfinite(summed):
            raise NonFiniteError
        steps, filled = divmod(filled + rows.count, batch_size)
        state.steps += steps
        weight += float(block.weights.sum()) if len(block.weights) else rows.count
    if filled:  # the last batch is short, and its mean is over fewer rows
        weights += (pending - weights) * (batch_size / filled)
        state.steps += 1
        if schedule.period and state.steps % schedule.period == 0:
            sgd.upkeep(schedule, state.steps, weights, average)
    return summed, weight


def _has_stalled(value: float, tol: float, n_rows: int, state: State) -> bool:
    """The loss of a pass is noisy, the more so the fewer its rows."""
    best = state.scalars.get("best", math.inf)
    stalls = state.scalars.get("stalls", 0) + 1
    stalls = 0 if value < best - stalls * tol * value else stalls
    state.scalars.update(best=min(best, value), stalls=stalls)
    return stalls >= min(max(5, 4000 // n_rows), 50)


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Reports:
    scaling = None
    if settings.learning_rate is None:
        moments, scaling = standardise(dataset, settings, state)
        schedule = _automatic_schedule(
            objective, dataset, settings, moments, scaling, state.scalars["rows"]
        )
        if settings.fit_intercept and not state.steps and not state.weights.any():
            prior = dataset.tally._replace(weights=dataset.tally.weights + _smoothing(dataset))
            state.weights = state.weights.copy()
            state.weights[:, -1] = best_intercepts(objective.loss, prior)
    else:
        is_wide = objective.is_penalised and dataset.width > _ALWAYS_SWEPT_WIDTH
        period = _period(dataset, settings, dataset.map(block_moments) if is_wide else None, 1)
        n_rows = dataset.counted_rows
        schedule = literal_schedule(settings, settings.learning_rate, n_rows, period)
    by_sample = settings.batch_size == 1 and len(state.weights) == 1
    with closing(open_passes(dataset, scaling, by_sample)) as passes:
        while True:
            steps_before = state.steps
            if scaling:
                weights = scaling.from_raw(state.iterates.get("current", state.weights))
                average = scaling.from_raw(state.iterates.get("average", state.weights))
            else:
                weights, average = state.weights.copy(), NO_AVERAGE
            with passes.start(subseed(settings.seed, state.passes), settings.shuffle) as blocks:
                size = settings.batch_size
                loss, weight = _run_pass(objective, blocks, schedule, size, state, weights, average)
            state.updates += state.steps - steps_before
            state.weights, state.iterates = weights, {}
            if scaling:
                state.iterates = {
                    "current": scaling.to_raw(weights),
                    "average": scaling.to_raw(average),
                }
                is_young = state.steps < 4 * schedule.period
                state.weights = state.iterates["current" if is_young else "average"]
            figures = objective.figures(loss, weight or math.nan, state.weights)
            verdict = None
            if settings.tol is not None:
                if _has_stalled(figures["objective"], settings.tol, dataset.n_rows, state):
                    verdict = "plateau"
                elif scaling and _may_separate(objective, loss / weight):  # noqa: SIM102
                    if objective.separates(objective.evaluate(dataset, state.weights)):
                        verdict = "separated"
            yield Report(figures, verdict)


def _smoothing(dataset: Dataset) -> float:
    """A first batch may lack a class: give each one more row."""
    classes, _, counts, _ = dataset.tally
    return dataset.total_weight / counts.sum() if len(classes) > 1 else 0.0


def _may_separate(objective: Objective, mean_loss: float) -> bool:
    return not objective.is_penalised and mean_loss < 0.05 and most_curvature(objective.loss) < 1
