"""A quadratic model for wide data: L-BFGS over the Hessian's diagonal. With L1 it is OWL-QN."""

from collections import deque

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.moments import Moments, block_moments
from ...simd.sums import add_then_inner, inner
from ..objective import Objective, Probe

_HISTORY_BYTES = 2**27


def _curvature_moments(block: Block, weights: ndarray, curvatures: ndarray) -> Moments:
    return block_moments(block._replace(weights=curvatures / len(weights)))


class DiagonalModel:
    # The diagonal can miss a flat direction, so its predicted gain is trusted far less.
    safety = 1e-3
    is_exact = False

    def __init__(self, objective: Objective, moments: Moments, held: ndarray) -> None:
        self.objective, self.held = objective, held
        self._pairs: deque[tuple[ndarray, ndarray, float]] = deque(
            maxlen=min(max(_HISTORY_BYTES // (16 * held.size), 3), 12 if held.size > 2**16 else 40)
        )
        self._refreshed_at = np.inf
        bound = objective.loss.max_curvature
        self.refresh(Moments(moments.weight * bound, moments.table * [[bound], [1], [bound]]))

    def probe(self) -> Probe | None:
        return None

    def next_probe(self, gain: float, value: float, struggled: bool) -> Probe | None:
        if self.objective.loss.max_curvature == 1 or value - gain > 0.85 * self._refreshed_at:
            return None
        self._refreshed_at = value - gain
        return _curvature_moments

    def refresh(self, moments: Moments) -> None:
        """Centring each column by its weighted mean uncouples it from the intercept."""
        self._center = moments.mean * self.objective.fit_intercept
        own = moments.deviation + moments.weight * (moments.mean - self._center) ** 2
        self.diagonal = np.append(own, moments.weight)
        sizes = np.append(own + self.objective.l2, moments.weight)
        self._inverse = np.where(self.held | (sizes < 1e-290), 0.0, 1 / sizes)

    def _divide(self, gradient: ndarray, inverse: ndarray) -> ndarray:
        result = gradient.copy()
        result[:, :-1] -= gradient[:, -1:] * self._center
        result *= inverse
        result[:, -1] -= np.einsum("kd,d->k", result[:, :-1], self._center)
        return result

    def _direction(self, gradient: ndarray, free: ndarray | None = None) -> ndarray:
        """The two-loop recursion, within the free weights."""
        pairs, inverse = list(self._pairs), self._inverse
        if free is not None:
            masked = ((s * free, y * free) for s, y, _ in pairs)
            pairs = [(s, y, sy) for s, y in masked if (sy := inner(s, y)) > 0]
            inverse = inverse * free
        if not pairs:
            return self._divide(-gradient, inverse)
        result, shares, (_, last_y, last_sy) = -gradient, [], pairs[-1]
        # Each correction is added while the next product is taken.
        factor, added = 0.0, result
        for s, y, sy in reversed(pairs):
            shares.append(add_then_inner(result, factor, added, s) / sy)
            factor, added = -shares[-1], y
        add_then_inner(result, factor, added, added)
        result = self._divide(result, inverse)
        result *= last_sy / (inner(last_y, self._divide(last_y, inverse)) or last_sy)
        factor, added = 0.0, result
        for s, y, sy in pairs:
            factor, added = shares.pop() - add_then_inner(result, factor, added, y) / sy, s
        add_then_inner(result, factor, added, added)
        return result

    def step(self, weights: ndarray, gradient: ndarray) -> tuple[ndarray, float]:
        if not self.objective.l1:
            step = self._direction(gradient)
            return step, -0.5 * inner(step, gradient)
        l1 = np.append(np.full(weights.shape[1] - 1, self.objective.l1), 0.0)
        centred = gradient - gradient[:, -1:] * np.append(self._center, 0.0)
        signs = np.where(weights != 0, np.sign(weights), -np.sign(centred) * (np.abs(centred) > l1))
        free = (signs != 0) | (l1 == 0)
        slope = (gradient + l1 * signs) * free
        step = self._direction(slope, free)
        gain = -0.5 * inner(step, slope)
        for _ in range(40):
            # A weight stops at zero, and the intercept takes over the mean of what it gave up.
            clipped = np.where(((weights + step) * signs < 0) & (l1 > 0), -weights, step)
            clipped[:, -1] += np.einsum("kd,d->k", (step - clipped)[:, :-1], self._center)
            if inner(clipped, slope) < 0:
                break
            step = step / 4
        return clipped, gain

    def learn(self, step: ndarray, gradient_change: ndarray) -> None:
        if (sy := inner(step, gradient_change)) > 0:
            self._pairs.append((step, gradient_change, sy))
