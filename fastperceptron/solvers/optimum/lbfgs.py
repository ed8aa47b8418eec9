"""L-BFGS: a preconditioner, corrected by what the last steps showed of the curvature."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
from numpy import ndarray

from ...simd.sums import add_then_inner, inner
from .local import Local, Point

_MOST_PAIRS = 10
_INHERITED_PAIRS = 4  # by a new preconditioner


class Preconditioner(Protocol):
    flat: ndarray | None  # see `Leverage`

    def solve(self, gradient: ndarray) -> ndarray:
        """Return about H⁻¹·gradient, both about the centre. The gradient may be overwritten."""


class Secants:
    """The last steps, each with the change that it made in the gradient."""

    def __init__(self, count: int) -> None:
        self.pairs: deque[tuple[ndarray, ndarray, float]] = deque(maxlen=count)

    def learn(self, step: ndarray, gradient_change: ndarray) -> None:
        if (sy := inner(step, gradient_change)) > 0:
            self.pairs.append((step, gradient_change, sy))

    def scale(self, precondition: Callable[[ndarray, ndarray], ndarray]) -> float:
        """Fit a preconditioner's size to the last secant, which it gets as (change, step)."""
        if not self.pairs:
            return 1.0
        s, y, sy = self.pairs[-1]
        expected = inner(y, precondition(y, s))
        return sy / expected if expected > 0 else 1.0

    def step(
        self, gradient: ndarray, precondition: Callable[[ndarray], ndarray], scale: float
    ) -> tuple[ndarray, float]:
        """Return the step to the model's minimum, and the fall that it predicts."""
        step, shares = -gradient, []
        # The two-loop recursion. Each correction is added while the next product is taken.
        factor, added = 0.0, step
        for s, y, sy in reversed(self.pairs):
            shares.append(add_then_inner(step, factor, added, s) / sy)
            factor, added = -shares[-1], y
        add_then_inner(step, factor, added, added)
        step = precondition(step)
        factor, added = scale - 1, step
        for s, y, sy in self.pairs:
            factor, added = shares.pop() - add_then_inner(step, factor, added, y) / sy, s
        return step, -0.5 * add_then_inner(step, factor, added, gradient)


class QuasiNewton:
    def __init__(self, local: Local, preconditioner: Preconditioner) -> None:
        self.local, self.preconditioner, self.flat = local, preconditioner, preconditioner.flat
        count = min(max(local.problem.dataset.room // (2 * local.free.size), 3), _MOST_PAIRS)
        self.secants = Secants(count)
        self._constant = np.flatnonzero(local.is_constant[:-1] & (local.raw_diagonal[:-1] > 0))

    def _precondition(self, gradient: ndarray, weights: ndarray, is_step: bool = True) -> ndarray:
        """Overwrites the gradient. A constant feature's part comes from its `weights` alone."""
        local, constant = self.local, self._constant
        local.centre(gradient)
        gradient[constant] = local.problem.ridge[constant, None] * weights
        step = self.preconditioner.solve(gradient)
        if is_step and local.curvature.loss.is_shift_invariant:
            step -= np.einsum("jk->j", step)[:, None] / step.shape[1]
        return local.to_raw(step)

    def step(self, here: Point) -> tuple[ndarray, float]:
        precondition = partial(self._precondition, weights=-here.weights[self._constant])
        return self.secants.step(here.gradient, precondition, self._scale())

    def learn(self, step: ndarray, gradient_change: ndarray) -> None:
        self.secants.learn(step, gradient_change)

    def inherit(self, previous: "QuasiNewton") -> None:
        self.secants.pairs.extend(list(previous.secants.pairs)[-_INHERITED_PAIRS:])

    def _scale(self) -> float:
        if self.local.trusts_sample:  # a whole Hessian has the right size
            return 1.0
        return self.secants.scale(
            lambda change, step: self._precondition(change.copy(), step[self._constant], False)
        )
