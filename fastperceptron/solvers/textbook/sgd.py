"""Stochastic gradient descent: w −= rate·mean(slope·x) for each `batch_size` rows."""

import math
from itertools import count

from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.moments import Moments, block_moments
from ...data.scaling import Scaling
from ...data.shuffle import RowForm, subseed
from ...errors import NonFiniteError
from ...kernels import sgd
from ...kernels.gradient import Tile
from ...kernels.sgd import Schedule
from ..driver import Epoch, Pass, Report, Solver, Steps
from ..objective import Objective
from ..state import Averaged, Plateau, Settings, State
from .standardising import standardise
from .steps import NO_AVERAGE, literal_schedule, scaled_schedule

_ROWS_BETWEEN_AVERAGES = 16  # fewer would average more finely, and take longer
_ALWAYS_SWEPT_WIDTH = 1024  # up to here the penalty is applied at every step, as the rule says
_FIRST_STEP = 0.5  # as a share of the step that would fit a mean row outright
_STEADY_ROWS = 100  # for each unit of mean ‖x‖², before the rate has fallen by √2
_NEARLY_SEPARATED = 0.07  # a mean loss, over the boundary's, that is worth a pass to check


def _period(dataset: Dataset, settings: Settings, moments: Moments | None, least: int) -> int:
    """Space the sweeps so that they cost no more than the non-zeros, whatever their container."""
    rows = least
    if moments and dataset.width > _ALWAYS_SWEPT_WIDTH:
        spacing = dataset.width / (moments.nonzero.sum() / moments.weight + 1)
        rows = max(least, 2 ** int(math.log2(max(spacing, 1))))
    return max(rows // settings.batch_size, 1)


def automatic_schedule(
    objective: Objective, settings: Settings, dataset: Dataset, state: State
) -> Steps[tuple[State, Schedule, Scaling]]:
    """Start near the largest stable rate and let it fall as 1/√t. The average removes the noise."""
    state, moments, scaling = yield from standardise(dataset, settings, state)
    assert state.moments is not None
    norm, rows, size = scaling.mean_norm + 1, state.moments.rows, settings.batch_size
    stable = 1 / (objective.loss.max_curvature * norm * (moments.weight / rows))
    schedule = scaled_schedule(objective, scaling, size * _FIRST_STEP * stable, rows)._replace(
        max_rate=stable,
        decay=size / (_STEADY_ROWS * norm),
        period=_period(dataset, settings, moments, _ROWS_BETWEEN_AVERAGES),
        curvature=objective.loss.max_curvature,
    )
    if settings.fit_intercept and not state.steps and not state.weights.any():
        # A first batch may lack a class: give each one more row.
        tally, weights = dataset.tally, state.weights.copy()
        one_row = dataset.total_weight / dataset.counted_rows if len(tally.classes) > 1 else 0.0
        weights[:, -1] = objective.best_intercepts(tally._replace(weights=tally.weights + one_row))
        state = state._replace(weights=weights)
    return state, schedule, scaling


def epoch(
    objective: Objective,
    schedule: Schedule,
    batch_size: int,
    form: RowForm,
    seed: int | None,
    steps: int,
    weights: ndarray,
    average: ndarray,
) -> Steps[tuple[float, float, int]]:
    """Update `weights` and `average` in place. Returns the loss met, the weight and the steps."""
    pending, filled, weight = weights if form.per_sample else weights.copy(), 0, 0.0

    def visit(block: Block) -> float:
        nonlocal steps, filled, weight
        rows = block.rows
        given = objective.loss, rows.layout, block.targets, block.weights, schedule, steps
        if form.per_sample:
            summed = sgd.per_sample(*given, weights, average)
        else:
            tile = Tile.of_shape(len(weights), min(rows.tile, batch_size))
            batching = batch_size, filled, rows.n_dense, rows.sparse, pending, tile
            summed = sgd.per_batch(*given, weights, average, *batching)
        if not math.isfinite(summed):
            raise NonFiniteError
        taken, filled = divmod(filled + rows.count, batch_size)
        steps, weight = steps + taken, weight + block.total_weight
        return summed

    loss = yield Epoch(visit, form, seed)
    if filled:  # the last batch is short, and its mean is over fewer rows
        weights += (pending - weights) * (batch_size / filled)
        steps += 1
        if schedule.period and steps % schedule.period == 0:
            sgd.sweep(schedule, steps, weights, average)
    return loss, weight, steps


def _after(plateau: Plateau, value: float, tol: float) -> Plateau:
    stalls = plateau.stalls + 1
    has_gained = value < plateau.best - stalls * tol * value
    return Plateau(min(plateau.best, value), 0 if has_gained else stalls)


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Solver:
    scaling = None
    if settings.learning_rate is None:
        state, schedule, scaling = yield from automatic_schedule(
            objective, settings, dataset, state
        )
    else:
        is_wide = objective.is_penalised and dataset.width > _ALWAYS_SWEPT_WIDTH
        period = _period(dataset, settings, (yield Pass(block_moments)) if is_wide else None, 1)
        schedule = literal_schedule(objective, settings.learning_rate, dataset.counted_rows, period)
    form = RowForm(scaling, per_sample=settings.batch_size == 1 and len(state.weights) == 1)
    patience = min(max(5, 4000 // dataset.n_rows), 50)  # the fewer the rows, the noisier the loss
    for number in count(state.passes):
        earlier = state.iterates if isinstance(state.iterates, Averaged) else None
        if scaling:
            weights, average = map(scaling.from_raw, earlier or [state.weights] * 2)
        else:
            weights, average = state.weights.copy(), NO_AVERAGE
        seed = subseed(settings.seed, number) if settings.shuffle else None
        loss, weight, steps = yield from epoch(
            objective, schedule, settings.batch_size, form, seed, state.steps, weights, average
        )
        iterates = Averaged(scaling.to_raw(weights), scaling.to_raw(average)) if scaling else None
        if iterates:
            weights = iterates.current if steps < 4 * schedule.period else iterates.average
        updates = state.updates + steps - state.steps
        state = State(weights, number, steps, updates, iterates, state.moments, state.plateau)
        figures, verdict = objective.figures(loss, weight or math.nan, weights), None
        if settings.tol is not None:
            state = state._replace(
                plateau=_after(state.plateau, figures["objective"], settings.tol)
            )
            may_separate = figures["loss"] < _NEARLY_SEPARATED * objective.loss.boundary
            if state.plateau.stalls >= patience:
                verdict = "plateau"
            elif scaling and may_separate and not objective.is_penalised:
                verdict = (
                    "separated" if objective.separates((yield objective.pass_at(weights))) else None
                )
        yield Report(state, figures, verdict)
