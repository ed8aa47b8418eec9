"""Separating a working set whose weights are too many for Newton's method.

L-BFGS on Σ max(0, margin − lead)², over each row and each rival, from weights that generalise. The
rows' Gram matrix preconditions every class. Its damping starts high and falls turn by turn, so the
weights move in faint directions only if they must.
"""

import operator
from functools import cached_property, reduce

import numpy as np
from numpy import ndarray

from ...simd.sums import add_then_inner, inner
from ..optimum.factor import Cholesky
from ..optimum.lbfgs import Secants
from .exact import MAX_EXACT_SIZE
from .hinge import best_length
from .working_set import WorkingSet

_MARGIN = 0.2  # of the rule's. Asking for more would move the weights further
_WIDE_ENOUGH = 0.1  # of that margin
_STEPS_A_TURN = 5
_SECANTS = 8
_FIRST_DAMPING = 0.1  # as a share of a column's usual square
_LEAST_DAMPING = 1e-13  # as a share of the column's own


class Descent:
    def __init__(self, working: WorkingSet, weights: ndarray) -> None:
        self._working, self.weights = working, np.array(weights, order="F")
        self._gaps = _MARGIN - working.margins(self.weights, own=_MARGIN)
        self._secants = Secants(_SECANTS)
        self._has_gram = len(working.used_columns) < MAX_EXACT_SIZE
        self._places = np.append(working.used_columns, -1)
        self._damping = _FIRST_DAMPING * working.scaling.mean_norm / len(self._places)
        self._measure()
        self.losses = [self._loss]  # after each turn

    def _measure(self) -> None:
        """Find the loss and its gradient, which is laid out as (features + 1, classes)."""
        working, worst = self._working, self._gaps.max(axis=0)
        self.least_lead = 1 - worst.max() / _MARGIN
        if self.is_done:
            self._loss = 0.0
            return
        active = np.flatnonzero(worst > 0)
        slopes = np.maximum(self._gaps.take(active, axis=1), 0.0)
        self._loss = inner(slopes, slopes)
        slopes[working.targets[active], np.arange(len(active))] = -slopes.sum(axis=0)
        outputs = slopes[1:] if len(slopes) == 2 else slopes

        def part(start: int, stop: int) -> ndarray:
            return working.rows.take(active[start:stop]).weighted_sums(outputs[:, start:stop])

        self._gradient = reduce(operator.iadd, working.map(part, len(active))).T
        self._gradient[-1] *= working.fit_intercept

    @property
    def is_done(self) -> bool:
        return self.least_lead > _WIDE_ENOUGH

    @cached_property
    def _gram(self) -> ndarray:
        """That of the rows near the boundary alone would be blind to those about to come near."""
        working = self._working

        def part(start: int, stop: int) -> ndarray:
            rows = working.rows.slice(start, stop).select(working.used_columns)
            return rows.gram(np.full(rows.count, 1 / working.rows.count))

        gram = reduce(operator.iadd, working.map(part, working.rows.count))
        gram[-1] *= working.fit_intercept
        return gram

    def _factor(self) -> Cholesky:
        sizes = self._gram.diagonal() + self._damping
        return Cholesky.of(self._gram, np.maximum(self._damping / sizes, _LEAST_DAMPING), sizes)

    def _direction(self, factor: Cholesky | None) -> ndarray:
        def precondition(gradient: ndarray) -> ndarray:
            if factor is None:
                return gradient
            solved = np.zeros_like(gradient)
            solved[self._places] = factor.solve(gradient[self._places].T).T
            return solved

        scale = 1.0
        if self._secants.pairs:
            _, change, product = self._secants.pairs[-1]
            scale = product / inner(change, precondition(change))
        return self._secants.step(self._gradient, precondition, scale)[0]

    def take_turn(self) -> None:
        factor = self._factor() if self._has_gram else None
        for _ in range(_STEPS_A_TURN):
            step, before = self._direction(factor), self._gradient
            by_class = step.T if step.shape[1] > 1 else np.r_[0 * step.T, step.T]
            moves = self._working.margins(by_class, own=0.0)
            length = best_length(self._gaps.ravel(), moves.ravel(), 0.0, 0.0)
            add_then_inner(self._gaps, -length, moves, moves)
            self.weights += length * by_class
            self._measure()
            if self.is_done:
                break
            step *= length
            self._secants.learn(step, self._gradient - before)
        self._damping = self._damping / 4
        self.losses.append(self._loss)

    @property
    def is_slow(self) -> bool:
        return self.losses[-1] > 0.8 * self.losses[-2]

    @property
    def has_stalled(self) -> bool:
        """Falling damping may yet uncover a direction, so a Gram matrix gets longer."""
        turns = 8 if self._has_gram else 1
        return len(self.losses) > turns and not self.losses[-1] < 0.95 * self.losses[-1 - turns]
