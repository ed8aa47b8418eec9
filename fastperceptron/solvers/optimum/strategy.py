"""Which model of the curvature a problem gets. Costs are counts of multiplications."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import axes, lasso, leading, levels
from .diagonal import Diagonal
from .lasso import Lasso
from .lbfgs import QuasiNewton
from .local import Local, Problem
from .matrix import Matrix

MAX_MATRIX_SIZE = 4200  # weights, or features for principal axes
_ROWS_A_WEIGHT = 12  # the least that a sampled Hessian is good for
_ROWS_A_LEVEL = 12
_PASSES_WORTH_A_MATRIX = 12
_PASSES_WORTH_LEADING = 4
_LEAST_PASSES_BEFORE_CHANGE, _MOST_PASSES_BEFORE_CHANGE = 25, 400
_FAR_FROM_DONE = 1e-6  # a predicted gain, as a share of the objective
_DIGITS_TO_GO = 4  # from there, at the least
_MOST_CLASSES_BY_LEVELS = 16
_CHEAP_PASS = 6e7  # about 2 ms
_PASS_OVERHEAD = 4e6  # Python's work, in which a matrix product does this many multiplications


class Strategy(NamedTuple):
    name: str
    preconditioner: Callable[[Local, Any], Any] | None  # of a point and the one before. None: L1
    rows: Callable[[Problem], float]  # to sample
    trust: float  # the predicted gain must fall below this share of the tolerance
    patience: int  # steps in which the predicted gain should fall tenfold
    renewal: float  # it is rebuilt once the objective has fallen by this share

    @property
    def is_whole_hessian(self) -> bool:
        return self.name == "matrix"

    @property
    def sees_correlations(self) -> bool:
        return self.name not in ("diagonal", "leading")

    def model(self, local: Local, previous: Any) -> Lasso | QuasiNewton:
        if local.problem.objective.l1:
            return Lasso(local, by_matrix=False if self.name == "sweeps" else None)
        assert self.preconditioner
        preconditioner = self.preconditioner(local, previous and previous.preconditioner)
        return QuasiNewton(local, preconditioner)


def pass_cost(problem: Problem) -> float:
    """In the multiplications of a matrix product. Memory and the loss make others dearer."""
    dataset, outputs = problem.dataset, problem.outputs
    sparse = dataset.row_entries - dataset.n_dense
    a_row = dataset.n_dense * (2 * outputs + 8) + sparse * (8 * outputs + 40) + 100 * outputs
    return dataset.n_rows * a_row + 200 * problem.held.size + _PASS_OVERHEAD


def _gram_cost(problem: Problem) -> float:
    """For one row."""
    dense, sparse = problem.dataset.n_dense, problem.dataset.row_entries - problem.dataset.n_dense
    return dense * (dense / 2 + 40) + sparse * (15 * sparse + 8 * dense) + 300


def _pairs(problem: Problem) -> int:
    return max(math.comb(problem.outputs, 2), 1)


def _matrix_rows(problem: Problem) -> float:
    """Each step cuts the error by about weights / rows. Spend a part of a pass on the rows."""
    size, in_a_pass = problem.held.size, pass_cost(problem) / _gram_cost(problem) / _pairs(problem)
    least = min(max(in_a_pass, _ROWS_A_WEIGHT * size), 150 * size)
    return min(max(0.3 * in_a_pass, least), 1000 * size) + 2000


def _passes_worth(problem: Problem, size: int, grams: int) -> float:
    """Return the cost of a matrix in passes: inf if it, or enough rows for it, would not fit."""
    dataset = problem.dataset
    rows = min(_ROWS_A_WEIGHT * size, dataset.n_rows)
    fits = dataset.block is not None or min(rows, 3 * size) * dataset.row_entries <= dataset.room
    if size > MAX_MATRIX_SIZE or not fits:
        return math.inf
    work = grams * (rows * _gram_cost(problem) + _PASS_OVERHEAD / 8) + size**3 / 2 + 300 * size**2
    return work / pass_cost(problem)


def _axes_rows(problem: Problem) -> float:
    for_blocks = axes.ROWS_AN_AXIS * axes.count_axes(problem) * problem.outputs / 2
    return max(for_blocks, _ROWS_A_WEIGHT * problem.dataset.width) + 2000


def _leading_rows(problem: Problem) -> float:
    return leading.ROWS_A_FEATURE * leading.count_leading(problem) * problem.outputs


def _leading_price(problem: Problem) -> float:
    size, rows = leading.count_leading(problem), _leading_rows(problem) / problem.outputs
    work = min(rows, problem.dataset.n_rows) * _gram_cost(problem) / 4 + size**3 / 2 + 300 * size**2
    return problem.outputs * work / pass_cost(problem)


def _levels_rows(problem: Problem) -> float:
    return _ROWS_A_LEVEL * (sum(map(len, problem.dataset.categories)) + 10 * levels.MOST_IN_CORE)


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("matrix", Matrix, _matrix_rows, 0.25, 1, 0.02),
        Strategy("axes", axes.Axes, _axes_rows, 1e-2, 8, 0.2),
        Strategy("levels", levels.Levels, _levels_rows, 1e-2, 8, 0.2),
        Strategy("linked levels", levels.LinkedLevels, lambda problem: math.inf, 1e-3, 8, 0.2),
        # A diagonal overrates the curvature between columns that nearly repeat, by any factor.
        Strategy("diagonal", Diagonal, lambda problem: 0, 1e-15, 8, 0.2),
        Strategy("leading", leading.Leading, _leading_rows, 1e-15, 8, 0.2),
        Strategy("working set", None, lambda problem: 0, 0.05, 3, 0.2),
        Strategy("sweeps", None, lambda problem: 0, 1e-3, 3, 0.2),
    )
}


def choose(problem: Problem) -> list[tuple[str, float]]:
    """Name the strategies to use in turn, each with the passes after which the next takes over.

    A dearer one takes over once the one before has cost three times as much as it would.
    """
    dataset, outputs, size = problem.dataset, problem.outputs, problem.held.size
    if problem.objective.l1:
        return [("matrix" if size <= lasso.FEW_WEIGHTS // 4 else "working set", math.inf)]
    prices = {"matrix": _passes_worth(problem, size, _pairs(problem))}
    if prices["matrix"] <= _PASSES_WORTH_A_MATRIX:
        return [("matrix", math.inf)]
    levelled = sum(map(len, dataset.categories))
    has_words = dataset.width - dataset.n_dense - levelled > max(levels.MOST_IN_CORE, levelled)
    may_lead = has_words and dataset.n_dense <= levels.MOST_IN_CORE and np.all(problem.objective.l2)
    is_table = 0 < dataset.n_dense < dataset.width or len(dataset.categories) > 0
    first = "diagonal"
    if (
        not may_lead
        and is_table
        and dataset.n_dense <= levels.MOST_IN_CORE
        and outputs <= _MOST_CLASSES_BY_LEVELS
    ):
        # With no penalty to tie them down, the weak links between two categories set the pace.
        first = "levels" if problem.objective.is_penalised else "linked levels"
        prices["linked levels"] = 0.0
    elif outputs > 1:
        prices["axes"] = 3 * _passes_worth(problem, dataset.width + 1, 1)
        if prices["axes"] <= 4 * _PASSES_WORTH_A_MATRIX:
            first = "axes"
    if first == "diagonal" and may_lead:
        prices["leading"] = _leading_price(problem)
        first = "leading" if prices["leading"] <= _PASSES_WORTH_LEADING else first
    if first == "diagonal" and not problem.objective.is_penalised and prices["matrix"] < math.inf:
        return [("matrix", math.inf)]  # nothing else could vouch for the optimum
    later = sorted((price, name) for name, price in prices.items() if name != first)
    later = [(3 * price, name) for price, name in later if price < math.inf]
    waits = [
        min(max(price, _LEAST_PASSES_BEFORE_CHANGE), _MOST_PASSES_BEFORE_CHANGE)
        for price, _ in later
    ]
    return list(zip([first, *(name for _, name in later)], [*waits, math.inf], strict=True))


def is_too_slow(gains: Sequence[float], value: float, passes_left: float) -> bool:
    """Say whether, at the pace of its predicted gains, a strategy will use up its passes anyway."""
    if len(gains) < _LEAST_PASSES_BEFORE_CHANGE or passes_left == math.inf:
        return False
    half = len(gains) // 2
    earlier, later = float(np.median(gains[:half])), float(np.median(gains[half:]))
    if min(earlier, gains[-1], later) <= _FAR_FROM_DONE * value:
        return False
    return math.log10(earlier / later) / half * passes_left < _DIGITS_TO_GO


def has_cheap_steps(problem: Problem) -> bool:
    """Say whether a few more digits would cost next to nothing."""
    return pass_cost(problem) <= _CHEAP_PASS and choose(problem)[0][0] == "matrix"
