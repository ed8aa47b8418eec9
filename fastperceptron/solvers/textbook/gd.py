"""Full-batch gradient descent: w −= rate·mean(slope·x), once a pass."""

import math
from functools import partial

import numpy as np
from numpy import ndarray

from ...data.block import Block, join_blocks
from ...data.dataset import Dataset
from ...data.moments import Moments
from ...data.sampling import draw
from ...data.scaling import Scaling
from ...kernels.sgd import Schedule, sweep
from ...simd.sums import inner
from ..driver import Pass, Report, Solver, Steps
from ..objective import Objective
from ..state import LastDescent, Plateau, Settings, State
from .standardising import standardise
from .steps import NO_AVERAGE, literal_schedule, scaled_schedule

_SAMPLE_ENTRIES = 2**18  # for the largest curvature: more would be surer, and cost a pass's time
_POWER_STEPS = 12
_ADAPTIVE_PASSES = 150  # after so many, long steps blow up the rounding in settled directions
_MAX_RATE = 2.0**30
_RISE = 1 + 1e-13  # more than rounding


def _step(schedule: Schedule, rate: float, weights: ndarray, gradient: ndarray) -> ndarray:
    moved = weights - rate * gradient
    if schedule.bias_input != 1:
        moved[:, -1] = weights[:, -1] - rate * schedule.bias_input * gradient[:, -1]
    if schedule.l1 or schedule.l2:
        sweep(schedule._replace(rate=rate), 1, moved, NO_AVERAGE)
    return moved


def _report(settings: Settings, state: State, figures: dict[str, float], promised: float) -> Report:
    value = figures["objective"]
    change = max(abs(state.plateau.best - value), promised)
    is_done = settings.tol is not None and change <= settings.tol * value
    return Report(state._replace(plateau=Plateau(value)), figures, "plateau" if is_done else None)


def _at_a_fixed_rate(
    objective: Objective,
    settings: Settings,
    state: State,
    schedule: Schedule,
    scaling: Scaling | None,
) -> Solver:
    while True:
        found = yield objective.pass_at(state.weights)
        figures = objective.figures(found.loss, found.weight, state.weights)
        if scaling and settings.tol is not None and objective.separates(found):
            yield Report(state, figures, "separated")
            return
        weights, gradient = state.weights, found.mean_gradient
        if scaling:
            weights, gradient = scaling.from_raw(weights), scaling.gradient_from_raw(gradient)
        weights = _step(schedule, schedule.rate, weights, gradient)
        weights = scaling.to_raw(weights) if scaling else weights
        state = state._replace(weights=weights, iterates=None, updates=state.updates + 1)
        yield (report := _report(settings, state, figures, 0.0))
        state = report.state


def _barzilai_borwein(step: ndarray, gradient_change: ndarray, most: float) -> float:
    """Invert the curvature along the last step.

    Only powers of √2 are used, so that rounding in the sums does not feed back into the rate.
    """
    length, bend = inner(step, step), inner(step, gradient_change)
    if not (length > 0 and bend > 0):
        return 0.0
    return 2 ** (round(2 * math.log2(length / bend)) / 2) if length < most * bend else most


def _at_an_adaptive_rate(
    objective: Objective, settings: Settings, state: State, safe: Schedule, scaling: Scaling
) -> Steps[State]:
    """Each pass tries a long step from the best point so far. If that fails, a safe one follows.

    The model is always that safe step, so it is sound wherever the fit is stopped.
    """
    last = state.iterates if isinstance(state.iterates, LastDescent) else None
    for _ in range(state.passes, _ADAPTIVE_PASSES):
        trial = scaling.from_raw(state.weights)
        if last:
            trial = _step(safe, last.rate, last.origin, last.gradient)
        found = yield objective.pass_at(raw := scaling.to_raw(trial))
        figures = objective.figures(found.loss, found.weight, raw)
        state = state._replace(updates=state.updates + 1)
        if last and last.rate > safe.rate and figures["objective"] > _RISE * last.objective:
            # Saturated rows show no curvature, and would ask for the same step again.
            last = last._replace(max_rate=last.rate / 8, rate=safe.rate)
            if (
                state.plateau.best < math.inf
            ):  # or else this is a warm start, perhaps on other labels
                figures = {"loss": last.loss, "objective": last.objective}
            yield Report(state := state._replace(iterates=last), figures)
            continue
        if settings.tol is not None and objective.separates(found):
            yield Report(state := state._replace(weights=raw, iterates=None), figures, "separated")
            return state
        gradient = scaling.gradient_from_raw(found.mean_gradient)
        rate, most = 1 / objective.loss.max_curvature, _MAX_RATE  # as for uncorrelated columns
        if last:
            most = min(2 * last.max_rate, _MAX_RATE)
            measured = _barzilai_borwein(trial - last.origin, gradient - last.gradient, most)
            rate = max(measured, safe.rate)
        last = LastDescent(trial, gradient, rate, most, figures["loss"], figures["objective"])
        ahead = _step(safe, rate, trial, gradient) - trial
        weights = scaling.to_raw(_step(safe, safe.rate, trial, gradient))
        state = state._replace(weights=weights, iterates=last)
        yield (report := _report(settings, state, figures, inner(ahead, ahead) / (2 * rate)))
        state = report.state
    # The last step was short, and its gain shows no plateau.
    return state._replace(plateau=Plateau()) if last else state


def _draw_by_norm(scaling: Scaling, chance_per_norm: float, block: Block) -> list[Block]:
    parts = []
    for piece in block.pieces(_SAMPLE_ENTRIES * block.rows.count // (block.rows.entries + 1) + 1):
        scaled, weights = piece.take(np.arange(piece.rows.count), scaling), piece.full_weights()
        chances = np.minimum(scaled.rows.squared_lengths(1.0) * weights * chance_per_norm, 1.0)
        picks = draw(piece, chances, 0)
        parts.append(scaled.take(picks)._replace(weights=weights[picks] / chances[picks]))
    return parts


def _largest_eigenvalue(dataset: Dataset, moments: Moments, scaling: Scaling) -> Steps[float]:
    """Estimate that of mean(x·xᵀ) by power iteration. Long rows are sure to be in the sample."""
    length = trace = scaling.mean_norm + 1
    size = max(_SAMPLE_ENTRIES / (moments.nonzero.sum() / moments.weight + 8), 256)
    chance_per_norm = size / trace / dataset.total_weight
    sample = join_blocks((yield Pass(partial(_draw_by_norm, scaling, chance_per_norm))))
    vector = np.random.default_rng(0).normal(0.5, size=dataset.width + 1)
    for _ in range(_POWER_STEPS):
        vector /= np.sqrt((vector * vector).sum())
        vector = sample.rows.weighted_sum(sample.rows.scores(vector[None])[0] * sample.weights)
        length = np.sqrt((vector * vector).sum()) / dataset.total_weight
    return float(np.clip(length, 1.0, trace))


def _are_alike(earlier: ndarray, moments: ndarray) -> bool:
    """Another machine may have summed the same rows in another order."""
    return np.allclose(earlier[2], moments[2], 1e-12, 0) and np.allclose(
        earlier[1], moments[1], 1e-9, 0
    )


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Solver:
    if settings.learning_rate is not None:
        schedule = literal_schedule(objective, settings.learning_rate, dataset.total_weight, 1)
        return (yield from _at_a_fixed_rate(objective, settings, state, schedule, None))
    earlier = state.moments
    state, moments, scaling = yield from standardise(dataset, settings, state)

    def safe_for(eigenvalue: float) -> Schedule:
        rate = 1 / (objective.loss.max_curvature * eigenvalue)
        return scaled_schedule(objective, scaling, rate, moments.weight)

    is_other_data = earlier and state.moments and not _are_alike(earlier.table, state.moments.table)
    if is_other_data:
        state = state._replace(iterates=None)
    # On a quadratic, long steps soon blow up the rounding. And one batch's gradient says little of
    # the next one's.
    if not (objective.loss.is_quadratic or (settings.is_stream and is_other_data)):
        by_trace = safe_for(scaling.mean_norm + 1)
        state = yield from _at_an_adaptive_rate(objective, settings, state, by_trace, scaling)
    schedule = safe_for((yield from _largest_eigenvalue(dataset, moments, scaling)))
    yield from _at_a_fixed_rate(objective, settings, state, schedule, scaling)
