"""SGD at the automatic rate on one batch of wide sparse rows, in time that follows the non-zeros.

Only the batch's columns are read and written. So each column keeps its own time, counted in the
rows that use it: its penalty is shared among those rows, and its average is taken over them.
"""

import numpy as np
from numpy import ndarray

from ...data.block import join_blocks
from ...data.dataset import Dataset, copied
from ...data.moments import Moments
from ...data.shuffle import RowForm, subseed
from ...errors import NonFiniteError
from ...kernels.sgd import Schedule, sweep_unevenly
from ..driver import Pass, Report, Solver, reports_of
from ..narrowing import narrowed
from ..objective import Objective
from ..state import Averaged, Ledger, RunningMoments, Settings, State
from . import sgd
from .steps import NO_AVERAGE

_LEAST_COLUMNS = 2**15  # fewer are rewritten sooner than they are picked out


def applies(objective: Objective, settings: Settings, dataset: Dataset) -> bool:
    columns = dataset.width - dataset.n_dense
    is_wide = columns >= max(_LEAST_COLUMNS, dataset.n_rows * dataset.row_entries)
    is_automatic = settings.learning_rate is None and objective.scale is None
    return settings.is_stream and is_automatic and is_wide


def _with_ledger(state: State, dataset: Dataset, center: bool) -> State:
    """Return a state whose arrays may be written into. Making one takes time for every column."""
    iterates = state.iterates if isinstance(state.iterates, Averaged) else None
    arrays = (
        [*iterates, state.moments.records] if iterates and isinstance(state.moments, Ledger) else []
    )
    if arrays and all(array.flags.writeable for array in arrays):
        return state
    known = state.moments or RunningMoments.of_nothing(dataset.width)
    current = (iterates.current if iterates else state.weights).copy()
    average = state.weights.copy()
    records = np.c_[known.table.T, np.full(dataset.width, known.weight)]
    centred, norm = _shape(known, dataset.n_numeric, center)
    ledger = Ledger(
        np.ascontiguousarray(records), known.weight, known.rows, centred, norm, _sizes(average)
    )
    return state._replace(weights=average, iterates=Averaged(current, average), moments=ledger)


def _shape(known: RunningMoments | Ledger, n_numeric: int, center: bool) -> tuple[ndarray, float]:
    """Return the columns that are centred, and Σ weight·‖x‖² in standard coordinates."""
    if not known.weight:
        return np.empty(0, np.intp), 0.0
    scaling = Moments(known.weight, known.table[:3]).scaling(n_numeric, center=center)
    return np.flatnonzero(scaling.shift != 0), scaling.mean_norm * known.weight


def _sizes(weights: ndarray) -> ndarray:
    own = weights[:, :-1]
    return np.array([np.abs(own).sum(), np.einsum("kj,kj", own, own)])


def _in_used_columns(
    objective: Objective, settings: Settings, dataset: Dataset, state: State
) -> Solver:
    """Yield the state after the batch, its scaling and its mean loss."""
    before = state.moments
    state, schedule, scaling = yield from sgd.automatic_schedule(
        objective, settings, dataset, state
    )
    after = state.moments
    assert before and after
    start = state.iterates if isinstance(state.iterates, Averaged) else [state.weights] * 2
    weights, average = map(scaling.from_raw, start)
    form = RowForm(scaling, per_sample=settings.batch_size == 1 and len(weights) == 1)
    seed = subseed(settings.seed, state.passes) if settings.shuffle else None
    unswept: Schedule = schedule._replace(l1=0.0, l2=0.0, period=dataset.n_rows)
    loss, weight, steps = yield from sgd.epoch(
        objective, unswept, settings.batch_size, form, seed, state.steps, weights, NO_AVERAGE
    )
    # The share of each column's rows that came before. Centring puts a column in every row.
    earlier = np.full(dataset.width + 1, before.weight / after.weight)
    is_own = (scaling.shift == 0) & (after.table[0] > 0)
    np.divide(before.table[0], after.table[0], out=earlier[:-1], where=is_own)
    earlier *= before.weight < after.weight  # or else the batch repeats the only one so far
    sweep_unevenly(schedule, steps, after.rows / settings.batch_size, earlier, weights, average)
    iterates = Averaged(scaling.to_raw(weights), scaling.to_raw(average))
    yield state._replace(steps=steps, iterates=iterates), scaling, loss / weight


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Solver:
    block = (
        dataset.block if dataset.block and dataset.is_at_hand else join_blocks((yield Pass(copied)))
    )
    state = _with_ledger(state, dataset, settings.fit_intercept)
    ledger, iterates = state.moments, state.iterates
    assert isinstance(ledger, Ledger) and isinstance(iterates, Averaged)

    narrow, places = narrowed(dataset, block, ledger.centred)
    known = RunningMoments(ledger.table_of(columns := places[:-1]), ledger.weight, ledger.rows)
    known = known._replace(
        idle_norm=ledger.norm - _shape(known, narrow.n_numeric, settings.fit_intercept)[1]
    )
    old = Averaged(*(whole.take(places, axis=1) for whole in iterates))
    start = state._replace(
        weights=old.average, iterates=old if state.steps else None, moments=known
    )
    ((end, scaling, loss),) = reports_of(
        _in_used_columns(objective, settings, narrow, start), narrow
    )

    sizes = ledger.sizes + _sizes(end.iterates.average) - _sizes(old.average)
    if not np.isfinite(sizes.sum() + end.iterates.current.sum()):
        raise NonFiniteError
    table, weight, rows, _ = end.moments
    ledger.write(columns, table, weight)  # nothing can fail from here on
    for whole, own in zip(iterates, end.iterates, strict=True):
        for output in range(len(whole)):
            whole[output].put(places, own[output])
    ledger = Ledger(
        ledger.records, weight, rows, columns[scaling.shift != 0], scaling.mean_norm * weight, sizes
    )
    state = state._replace(
        weights=iterates.average,
        moments=ledger,
        steps=end.steps,
        updates=state.updates + end.steps - state.steps,
    )
    penalty = float(objective.l1 * sizes[0] + 0.5 * objective.l2 * sizes[1])
    yield Report(
        state, {"loss": loss, "objective": loss + penalty / dataset.total_weight}, is_finite=True
    )
