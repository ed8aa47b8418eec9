"""The gradient models' "auto" solver: a good start, then a descent on all the rows."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy import ndarray

from ...data.block import Block, join_blocks
from ...data.dataset import Dataset, copied
from ...data.moments import Moments, block_moments
from ...data.rows import Rows
from ...data.sampling import join_picked, sample
from ...names import listing
from ..driver import Pass, Report, Solver, Steps, relay, reports_of
from ..objective import Objective
from ..state import Settings, State
from . import strategy
from .curvature import Curvature
from .descent import Progress, descend, repriced, visit_to_rebuild
from .local import Local, Point, Problem
from .modeller import Modeller

_MOST_START_STEPS = 40
_MOST_SPAN_ROWS = 2000
_MOST_SPAN_ENTRIES = 2**24
_STALLED = (
    "the fit stalled short of its optimum: no step lowers the objective any more, because rounding "
    "hides what is left. Rescale or drop columns with extreme values or weights, or lower C"
)


def held_weights(objective: Objective, dataset: Dataset, shape: tuple[int, ...]) -> ndarray:
    """With no penalty, a category's levels add up to the intercept, so its first stays at zero."""
    held = np.zeros(shape, bool)
    held[-1] = not objective.fit_intercept
    if not objective.is_penalised:
        held[[levels[0] for levels in dataset.categories[not objective.fit_intercept :]]] = True
    return held


def _null_bound(problem: Problem) -> float:
    """Return a loss that a classifier with no features would not exceed."""
    tally = problem.dataset.tally
    if len(tally.classes) == 1:
        return math.inf
    if not problem.objective.fit_intercept:
        return problem.outputs * problem.dataset.total_weight * math.log(len(tally.classes))
    weights = tally.weights[tally.weights > 0]
    return 2 * float(-(weights * np.log(weights / weights.sum())).sum())


def _at_null(problem: Problem, null: ndarray, moments: Moments) -> Local:
    """With no features, every row has the same curvature."""
    shares = problem.dataset.tally.weights / problem.dataset.total_weight
    curvature = max(1 - shares @ shares, 1e-12) / max(problem.outputs, 2) if len(shares) > 1 else 1
    scaled = Moments(moments.weight * curvature, moments.table * [[curvature], [1], [curvature]])
    return Local(problem, Curvature(problem.objective.loss, null), scaled, None, False)


def _descend_from(modeller: Modeller, start: ndarray, null: ndarray, tol: float) -> Solver:
    """A start that is far worse than the model with no features gives way to it."""
    here = yield from visit_to_rebuild(modeller, start)
    if start is not null and here.value > _null_bound(modeller.problem):
        there = yield from visit_to_rebuild(modeller, null)
        yield Progress(null, here := there)
    yield from descend(modeller, here, tol)


def _fit_sample(problem: Problem, size: int, null: ndarray) -> Steps[tuple[ndarray, Modeller]]:
    """Return a start, and what the sample showed of the curvature."""
    objective, dataset, seed = problem.objective, problem.dataset, problem.seed
    block = join_picked((yield Pass(sample(dataset, size, seed)))).block
    part = dataset.of_block(block)
    moments = part.map(block_moments)
    # A rare column's few rows stand for many here, and would be fitted with wild confidence.
    if (rare := (moments.nonzero > 0) & (moments.nonzero < 0.05 * moments.weight)).any():
        scale = moments.scaling(dataset.n_numeric, center=False).scale
        ridge = rare * (moments.weight / block.rows.count) / scale**2
        units = 1.0 if objective.scale is None else objective.scale**2
        objective = objective._replace(l2=objective.l2 + ridge / units)
    small = replace(problem, objective=objective, dataset=part)
    modeller = Modeller(small, _at_null(small, null, moments))
    steps = reports_of(_descend_from(modeller, null, null, 0.4 * null.size / size), part)
    start = deque(islice(steps, _MOST_START_STEPS), maxlen=1)[0].weights
    return start, modeller.for_all_rows(problem)


def _in_row_span(
    problem: Problem, blocks: list[Block], start: ndarray, tol: float
) -> Iterator[Progress]:
    """With more columns than rows, the optimum is a mix of the rows: solve in a basis of them."""
    objective, dataset, seed = problem.objective, problem.dataset, problem.seed
    block = join_blocks(blocks)
    matrix = block.rows.to_matrix()
    center = matrix.mean(axis=0) * objective.fit_intercept
    units = 1 / np.sqrt(problem.ridge[:-1])
    basis, triangle = np.linalg.qr(((matrix - center) * units).T)
    narrow = dataset.of_block(block._replace(rows=Rows.of_matrix(np.ascontiguousarray(triangle.T))))
    narrow = narrow._replace(categories=[], bundles=(), n_numeric=narrow.width)
    begin = np.vstack([basis.T @ (start[:-1] / units[:, None]), start[-1] + center @ start[:-1]])
    for progress in reports_of(
        minimise(objective._replace(l2=1.0, scale=None), narrow, begin, tol, seed), narrow
    ):
        coefficients = basis @ progress.weights[:-1] * units[:, None]
        weights = np.vstack([coefficients, progress.weights[-1] - center @ coefficients])
        yield progress._replace(weights=weights)


def _passes_before_span(problem: Problem) -> float:
    objective, n, d = problem.objective, problem.dataset.n_rows, problem.dataset.width
    fits = n <= _MOST_SPAN_ROWS and n * d <= _MOST_SPAN_ENTRIES
    if d < 1.5 * n or d < 64 or not fits or objective.l1 or not np.all(objective.l2):
        return math.inf
    return (4 * d * n * n + 1e8) // strategy.pass_cost(problem)


def _begin(problem: Problem, start: ndarray, tol: float) -> Steps[tuple[Modeller, Solver]]:
    objective, dataset = problem.objective, problem.dataset
    null, is_given = np.zeros(start.shape), start[:-1].any()
    null[-1] = objective.best_intercepts(dataset.tally) if objective.fit_intercept else start[-1]
    size = min(max(2**15, 80 * start.size), dataset.n_rows // 12, dataset.rows_in_room)
    if size >= 20 * start.size + 1000 and not is_given:
        start, modeller = yield from _fit_sample(problem, size, null)
    else:
        start = np.where(problem.held, null, start) if is_given else null
        if objective.loss.is_shift_invariant and is_given and not objective.l1:
            start[:-1] -= start[:-1].mean(axis=1, keepdims=True)
        modeller = Modeller(problem, _at_null(problem, null, (yield Pass(block_moments))))
    return modeller, _descend_from(modeller, start, null, tol)


class Path:
    """The optima under one penalty after another. Each descent goes on where the last one ended."""

    def __init__(self, dataset: Dataset, start: ndarray, tol: float, seed: int) -> None:
        self.weights, self._dataset, self._tol, self._seed = start, dataset, tol, seed
        self._end: tuple[Modeller, Point] | None = None

    def forget(self) -> None:
        """Keep only the weights, to save memory."""
        self._end = None

    def _record(self, progress: Progress) -> Progress:
        self.weights = progress.weights
        return progress

    def minimise(self, objective: Objective) -> Solver:
        """Yield a `Progress` after each pass over all the rows."""
        held = held_weights(objective, self._dataset, self.weights.shape)
        problem = Problem(objective, self._dataset, held, self._seed)
        end = self._end
        self._end = None
        if end and objective.is_penalised:
            modeller, here = end[0], repriced(end[1], end[0].problem, problem)
            modeller.change_penalty(problem)
            steps = descend(modeller, here, self._tol)
        else:
            modeller, steps = yield from _begin(problem, self.weights, self._tol)
        last = yield from relay(steps, self._record, _passes_before_span(problem))
        if last is None or not last.verdict:
            yield from map(
                self._record, _in_row_span(problem, (yield Pass(copied)), self.weights, self._tol)
            )
        elif last.verdict == "optimum" and objective.is_penalised:
            self._end = modeller, last.point


def minimise(
    objective: Objective, dataset: Dataset, start: ndarray, tol: float, seed: int
) -> Solver:
    return Path(dataset, start, tol, seed).minimise(objective)


def _warning(progress: Progress, name_of: Callable[[int], str]) -> str | None:
    if progress.unbounded is None or not len(progress.unbounded):
        return _STALLED if progress.verdict == "stalled" else None
    return (
        f"no finite weight is best for {listing([name_of(j) for j in progress.unbounded])}: some "
        "rows are told apart perfectly, and the fit stopped where their loss no longer counts. "
        "Set a finite C"
    )


def solve(objective: Objective, settings: Settings, dataset: Dataset, state: State) -> Solver:
    tol, start = settings.tol or 0.0, np.ascontiguousarray(state.weights.T)
    objective = objective.within(dataset.places)
    problem = Problem(objective, dataset, np.zeros(start.shape, bool), settings.seed)
    if settings.refines and strategy.has_cheap_steps(problem):
        tol = 1e-14
    state, last = State(state.weights, state.passes, dataset.n_rows, state.updates), start

    def report(progress: Progress) -> Report:
        nonlocal state, last
        weights, found = progress.weights.T, progress.point.found
        state = state._replace(updates=state.updates + (progress.weights is not last))
        figures = {
            "loss": found.loss / found.weight,
            "objective": progress.point.value / found.weight,
        }
        last = progress.weights
        if objective.loss.is_shift_invariant and progress.verdict:
            weights = weights.copy()
            weights[:, -1] -= weights[:, -1].mean()  # which changes no probability
        warning = _warning(progress, dataset.feature_name)
        is_unbounded = progress.unbounded is not None and len(progress.unbounded) > 0
        return Report(
            state._replace(weights=weights, is_unbounded=is_unbounded),
            figures,
            progress.verdict,
            warning,
        )

    yield from relay(minimise(objective, dataset, start, tol, settings.seed), report)
