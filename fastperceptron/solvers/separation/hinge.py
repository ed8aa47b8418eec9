"""Meeting the constraints aᵢ·w > 0, or finding that they conflict, by Newton's method on

    Σ max(0, 1 − aᵢ·w)² + λ‖w‖²

as λ falls. Either the margins all turn positive, and then they are nearly the widest, or the
residuals r ≥ 0 come to Σ rᵢ·aᵢ = 0.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.rows import Rows
from ...kernels.hinge import hinge_slopes
from ...simd.sums import inner
from ..optimum.factor import Cholesky

_WIDE_ENOUGH = 0.5  # of the margin that is asked for
_LEAST_RIDGE = 1e-32
_STEPS_A_RIDGE = 100
_CONFLICT = 1e-7  # a penalty this small beside the residuals no longer holds the weights back
_LEAST_PIVOT = 1e-11


class Outcome(NamedTuple):
    weights: ndarray
    ridge: float
    residuals: ndarray | None  # None: the weights meet every constraint


def best_length(gaps: ndarray, moves: ndarray, slope: float, bend: float) -> float:
    """Minimise Σ max(0, gaps − t·moves)² / 2 + slope·t + bend·t² / 2."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(100):
        pull, curvature = hinge_slopes(gaps, moves, length)
        first = slope + bend * length - pull
        low, high = (length, high) if first < 0 else (low, length)
        proposed = length - first / (bend + curvature + 1e-300)
        if abs(proposed - length) <= 1e-13 * length:
            break
        length = proposed if low < proposed < high else (low + high) / 2
    return length


class _Gram:
    """Σ aᵢaᵢᵀ over the violated constraints, updated as they come and go."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._members = rows, np.zeros(rows.count, bool)
        self._matrix, self._summed = np.zeros((rows.width, rows.width)), np.zeros(rows.width)

    def _of(self, chosen: ndarray) -> ndarray:
        picks = np.flatnonzero(chosen)
        return self._rows.take(picks).gram(np.ones(len(picks)))[:-1, :-1]

    def factor(self, members: ndarray, ridge: float) -> Cholesky:
        if (entering := members & ~self._members).any():
            self._matrix += (added := self._of(entering))
            self._summed += added.diagonal()
        if (leaving := self._members & ~members).any():
            self._matrix -= self._of(leaving)
        self._members = members
        if (self._summed > 1e5 * (self._matrix.diagonal() + 1e3 * ridge)).any():  # it has cancelled
            self._matrix = self._of(members)
            self._summed = self._matrix.diagonal().copy()
        sizes = np.maximum(self._matrix.diagonal(), 0.0) + ridge
        factor = Cholesky.of(self._matrix, ridge / sizes, sizes)
        if factor.lower.diagonal().min() ** 2 > _LEAST_PIVOT:
            return factor
        stacked = np.r_[self._rows.dense[members], ridge**0.5 * np.eye(len(sizes))] * factor.units
        return factor._replace(lower=np.ascontiguousarray(np.transpose(np.linalg.qr(stacked, "r"))))


def search(vectors: ndarray, weights: ndarray, ridge: float) -> Iterator[Outcome]:
    """Yield each apparent conflict, and last any weights that meet the constraints."""
    rows, gram = (rows := Rows.of_matrix(vectors)), _Gram(rows)

    def times(weights: ndarray) -> ndarray:
        return rows.scores(np.append(weights, 0.0)[None])[0]

    # Gaps follow the steps. Worked out afresh, a long row's would be all rounding.
    gaps = 1 - times(weights)
    while ridge > _LEAST_RIDGE:
        members, exact_steps = gaps > 0, 0
        for _ in range(_STEPS_A_RIDGE):
            if gaps.max() < 1 - _WIDE_ENOUGH:
                yield Outcome(weights, ridge, None)
                return
            residuals = np.maximum(gaps, 0.0)
            downhill = rows.weighted_sum(residuals)[:-1] - ridge * weights
            moves = times(step := gram.factor(gaps > 0, ridge).solve(downhill))
            length = best_length(
                gaps, moves, ridge * inner(weights, step), ridge * inner(step, step)
            )
            weights, gaps = weights + length * step, gaps - length * moves
            exact_steps += ((residuals > 0) == (gaps > 0)).all()
            residuals = np.maximum(gaps, 0.0)
            loss, penalty = inner(residuals, residuals), ridge * inner(weights, weights)
            if is_conflict := loss > 0.99 and penalty < _CONFLICT * loss:
                if exact_steps > 1:  # the second mends the rounding of the first
                    break
            elif exact_steps or inner(downhill, step) < 0.02 * min(penalty, loss):
                break
        if is_conflict:
            yield Outcome(weights, ridge, residuals)
        ridge /= 100 if (members == (gaps > 0)).all() else 10
