"""Separating a working set of many weights, before Newton's method or in its place.

L-BFGS on Σ max(0, margin − lead)², over each row and each rival, from weights that generalise. The
rows' Gram matrix preconditions every class. Its damping starts high and falls turn by turn, so the
weights move in faint directions only if they must.
"""

import operator
from functools import reduce

import numpy as np
from numpy import ndarray

from ...runtime.threads import map_in_order
from ...simd.sums import add_then_inner
from ..optimum.factor import Cholesky
from ..optimum.lbfgs import Secants
from .hinge import best_length
from .working_set import LabelledRows, WorkingSet

_MARGIN = 0.1  # of the rule's. Asking for more would move the weights further
_WIDE_ENOUGH = 0.1  # of that margin
_NO_RIVAL = 1e30  # a row's lead over its own class. Infinity times a move of 0 would be NaN
_STEPS_A_TURN = 8
_MOST_SECANTS = 8
_SECANT_ENTRIES = 2**23  # so that very many weights get a shorter memory
_GRAM_ROWS = 3  # for each column, in each turn
_FIRST_DAMPING = 0.02  # as a share of a column's usual square
_LEAST_DAMPING = 1e-13  # as a share of the column's own


class _Preconditioner:
    """The Gram matrix of all the rows, summed a few at a time as its damping falls.

    That of the rows near the boundary would be blind to those that are about to come near.
    """

    def __init__(self, working: WorkingSet) -> None:
        self._working, self._places = working, np.append(working.used_columns, -1)
        self._order, self._count = working.rng.permutation(working.rows.count), 0
        self._gram = np.zeros((len(self._places),) * 2)
        self._damping = _FIRST_DAMPING * working.scaling.mean_norm / len(self._places)

    def _gram_of(self, picks: ndarray) -> ndarray:
        rows = self._working.rows.take(picks).select(self._working.used_columns)
        return rows.gram(np.ones(len(picks)))

    def sharpen(self) -> None:
        more = np.sort(self._order[self._count :][: _GRAM_ROWS * len(self._places)])
        if len(more):
            halves = map_in_order(self._gram_of, np.array_split(more, 2), self._working.threads)
            self._gram += operator.add(*halves)
            self._gram[-1] *= self._working.fit_intercept
            self._count += len(more)
        ridge = self._count * self._damping
        sizes = self._gram.diagonal() + ridge
        self._factor = Cholesky.of(self._gram, np.maximum(ridge / sizes, _LEAST_DAMPING), sizes)
        self._damping /= 6

    def __call__(self, gradient: ndarray) -> ndarray:
        solved = np.zeros_like(gradient)
        solved[self._places] = self._factor.solve(gradient[self._places].T).T
        return solved


def _by_class(step: ndarray) -> ndarray:
    """Steps and gradients are (features + 1, outputs), and two classes have one output."""
    return step.T if step.shape[1] > 1 else np.r_[0 * step.T, step.T]


def _advance(rows: LabelledRows, gaps: ndarray, step: ndarray) -> None:
    """Scale the step to its best length, and move the gaps with it."""
    moves = rows.margins(_by_class(step), own=0.0)
    length = best_length(gaps.ravel(), moves.ravel(), 0.0, 0.0)
    add_then_inner(gaps, -length, moves, moves)
    step *= length


class Descent:
    """A turn takes a few steps on the rows nearest the boundary, and weighs their sum on all."""

    def __init__(self, working: WorkingSet, weights: ndarray) -> None:
        self._working, self.weights = working, np.array(weights, order="F")
        self._gaps = _MARGIN - working.margins(self.weights, own=_NO_RIVAL)
        self._secants = Secants(min(max(_SECANT_ENTRIES // weights.size, 1), _MOST_SECANTS))
        self._preconditioner = None if working.is_wide else _Preconditioner(working)
        self._losses: list[float] = []  # at the start, and after each turn
        self._measure()

    def _measure(self) -> None:
        self._worst = self._gaps.max(axis=0)
        self._losses.append(float(np.square(self._gaps[self._gaps > 0]).sum()))

    def _gradient(self, near: LabelledRows, gaps: ndarray) -> ndarray:
        active = np.flatnonzero(gaps.max(axis=0) > 0)
        slopes = np.maximum(gaps.take(active, axis=1), 0.0)
        slopes[near.targets[active], np.arange(len(active))] = -slopes.sum(axis=0)
        outputs = slopes[1:] if len(slopes) == 2 else slopes

        def part(start: int, stop: int) -> ndarray:
            return near.rows.take(active[start:stop]).weighted_sums(outputs[:, start:stop])

        gradient = reduce(operator.iadd, near.map(part, len(active))).T
        gradient[-1] *= self._working.fit_intercept
        return gradient

    def _step(self, gradient: ndarray) -> ndarray:
        precondition = self._preconditioner or (lambda gradient: gradient)
        scale = self._secants.scale(lambda change, _: precondition(change))
        return self._secants.step(gradient, precondition, scale)[0]

    def _take_turn(self) -> None:
        if self._preconditioner:
            self._preconditioner.sharpen()
        count = 2 * np.count_nonzero(self._worst > 0) + len(self._worst) // 10
        picks = np.sort(np.argsort(-self._worst)[:count])
        near, gaps = self._working.take(picks), self._gaps.take(picks, axis=1)
        gradient = self._gradient(near, gaps)
        total = np.zeros_like(gradient)
        for _ in range(_STEPS_A_TURN):
            _advance(near, gaps, step := self._step(gradient))
            total += step
            if not gaps.max() > _MARGIN / 2:
                break
            before, gradient = gradient, self._gradient(near, gaps)
            self._secants.learn(step, gradient - before)
        _advance(self._working, self._gaps, total)
        self.weights += _by_class(total)
        self._measure()

    def _has_kept(self, share: float, turns: int) -> bool:
        """Whether the last turns have left this share of the loss."""
        losses = self._losses
        return len(losses) > turns and not losses[-1] < share * losses[-1 - turns]

    @property
    def is_done(self) -> bool:
        return bool(self._worst.max() < (1 - _WIDE_ENOUGH) * _MARGIN)

    @property
    def has_stalled(self) -> bool:
        return self._has_kept(0.95, turns=5)

    def run_while_fast(self) -> None:
        while not self.is_done:
            self._take_turn()
            if self._has_kept(0.8, turns=1):
                return
