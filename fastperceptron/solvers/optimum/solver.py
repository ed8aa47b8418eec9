"""The gradient models' "auto" solver: a good start, then Newton's method on all the rows."""

from collections import deque
from itertools import islice

import numpy as np
from numpy import ndarray

from ...data.block import join_blocks
from ...data.dataset import Dataset, copied
from ...data.moments import block_moments
from ...data.rows import Rows
from ...data.sampling import join_picked, sample
from ..driver import Pass, Report, Solver, Steps, relay, reports_of
from ..objective import Objective
from ..state import Settings, State
from .curvature import MAX_MATRIX_SIZE, Outlook, is_solved_at_once, pass_cost
from .newton import Progress, minimise

_CHEAP_PASS = 2e6  # nanoseconds
_SAMPLE_ENTRIES = 2**23
_SPAN_ENTRIES = 2**24


def _held_weights(objective: Objective, dataset: Dataset, shape: tuple[int, ...]) -> ndarray:
    """With no penalty, a category's levels add up to the intercept, so its first stays at zero."""
    held = np.zeros(shape, bool)
    held[:, -1] = not objective.fit_intercept
    if dataset.first_levels and not objective.is_penalised:
        held[:, dataset.first_levels[not objective.fit_intercept :]] = True
    return held


def _start_from_sample(
    objective: Objective, dataset: Dataset, size: int, null: ndarray, held: ndarray, seed: int
) -> Steps[tuple[ndarray, Outlook]]:
    block = join_picked((yield Pass(sample(dataset, size, seed)))).block
    part = dataset.of_block(block)
    moments = part.map(block_moments)
    # A rare column's few rows stand for many here, and would be fitted with wild confidence.
    rare = moments.nonzero < 0.05 * moments.weight
    shift, scale, _ = moments.scaling(dataset.n_numeric, center=True, n_dense=dataset.n_dense)
    is_tame = block.rows.sparse is None and not rare.any() and moments.deviation.all()
    is_tame = is_tame and block.rows.norms(shift, scale**2).max() < 8 * (dataset.width + 10)
    if rare.any():
        scale = moments.scaling(dataset.n_numeric, center=False).scale
        objective = objective._replace(
            l2=objective.l2 + rare * (moments.weight / block.rows.count) / scale**2
        )
    outlook = Outlook(moments, None, bool(is_tame))
    steps = minimise(objective, part, outlook, null, null, held, 0.4 * null.size / size, seed)
    last = deque(islice(reports_of(steps, part), 40), maxlen=1)[0]
    return last.weights, outlook._replace(diagonal=last.diagonal)


def _in_row_span(
    objective: Objective, dataset: Dataset, start: ndarray, tol: float, seed: int
) -> Solver:
    """With more columns than rows, the optimum is a mix of the rows: solve in a basis of them."""
    block = join_blocks((yield Pass(copied)))
    matrix = block.rows.to_matrix()
    center = matrix.mean(axis=0) * objective.fit_intercept
    units = 1 / np.sqrt(objective.l2)
    basis, triangle = np.linalg.qr(((matrix - center) * units).T)
    narrow = dataset.of_block(block._replace(rows=Rows.of_matrix(np.ascontiguousarray(triangle.T))))
    begin = np.c_[start[:, :-1] / units @ basis, start[:, -1] + start[:, :-1] @ center]
    for progress in reports_of(
        descend(objective._replace(l2=1.0), narrow, begin, tol, seed), narrow
    ):
        coefficients = progress.weights[:, :-1] @ basis.T * units
        weights = np.c_[coefficients, progress.weights[:, -1] - coefficients @ center]
        yield progress._replace(weights=weights)


def _passes_before_span(objective: Objective, dataset: Dataset, outputs: int) -> int | None:
    n, d = dataset.n_rows, dataset.width
    fits = outputs * (n + 1) <= MAX_MATRIX_SIZE and n * d <= _SPAN_ENTRIES
    if d < 1.5 * n or d < 64 or not fits or objective.l1 or not np.all(objective.l2):
        return None
    return int((0.1 * d * n * n + 5e6) / (pass_cost(dataset, outputs) + 100 * d + 1e5))


def descend(
    objective: Objective, dataset: Dataset, start: ndarray, tol: float, seed: int
) -> Solver:
    """Yield after each pass over all the rows. Only such a pass can declare the optimum."""
    held = _held_weights(objective, dataset, start.shape)
    null = np.zeros(start.shape)
    null[:, -1] = (
        objective.best_intercepts(dataset.tally) if objective.fit_intercept else start[:, -1]
    )
    is_given = start[:, :-1].any()
    size = min(max(2**15, 80 * start.size), dataset.n_rows // 12)
    if (
        size >= 40 * start.size + 1000
        and size * dataset.row_entries <= _SAMPLE_ENTRIES
        and not (is_given or is_solved_at_once(dataset, objective.loss))
    ):
        start, outlook = yield from _start_from_sample(objective, dataset, size, null, held, seed)
    else:
        start = np.where(held, null, start) if is_given else null
        outlook = Outlook((yield Pass(block_moments)))
    steps = minimise(objective, dataset, outlook, start, null, held, tol, seed)
    most = _passes_before_span(objective, dataset, len(start))
    progress = yield from relay(steps, lambda found: found, np.inf if most is None else most)
    if progress is None or not progress.verdict:
        yield from _in_row_span(
            objective, dataset, progress.weights if progress else start, tol, seed
        )


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Solver:
    tol = settings.tol or 0.0
    if settings.refines and pass_cost(dataset, len(state.weights)) <= _CHEAP_PASS:
        tol = 1e-14
    state = State(state.weights, state.passes, dataset.n_rows, state.updates)

    def report(progress: Progress) -> Report:
        nonlocal state
        weights, found, verdict, _ = progress
        if objective.loss.is_shift_invariant:
            # Adding one vector to every class changes no probability: pick the centred solution.
            free = slice(-1 if objective.is_penalised else 0, None)
            weights = weights.copy()
            weights[:, free] -= weights[:, free].mean(axis=0)
        state = state._replace(
            weights=weights, updates=state.updates + (weights is not state.weights)
        )
        return Report(state, objective.figures(found.loss, found.weight, weights), verdict)

    yield from relay(descend(objective, dataset, state.weights, tol, settings.seed), report)
