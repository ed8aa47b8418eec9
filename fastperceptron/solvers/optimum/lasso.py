"""The minimum of a quadratic plus an L1 penalty, with exact zeros."""

import numpy as np
from numpy import ndarray

from ...kernels.lasso import descend

_ROUNDS = 30
_SWEEPS = 20
_SOLVES = 40


def minimise_quadratic(
    hessian: ndarray, slope: ndarray, l1: ndarray, start: ndarray
) -> tuple[ndarray, float]:
    """Return the minimum and the fall from `start`, where the quadratic has the given slope.

    Coordinate descent finds which weights are zero. On correlated columns it would take forever to
    settle the others, so they are solved for.
    """
    point, gradient = start.copy(), slope.copy()
    for _ in range(_ROUNDS):
        descend(hessian, l1, _SWEEPS, point, gradient)
        is_settled = _solve_face(hessian, l1, point, gradient)
        if is_settled and (np.abs(gradient) <= l1 * (1 + 1e-9))[(point == 0) & (l1 > 0)].all():
            break
    change = 0.5 * (slope + gradient) @ (point - start) + l1 @ (np.abs(point) - np.abs(start))
    return point, -float(change)


def _solve_face(hessian: ndarray, l1: ndarray, point: ndarray, gradient: ndarray) -> bool:
    """Head for the minimum with the signs fixed, and drop each weight that reaches zero."""
    for _ in range(_SOLVES):
        active = np.flatnonzero((point != 0) | (l1 == 0))
        here, rows = point[active], hessian[active]
        move = -np.linalg.solve(rows[:, active], gradient[active] + l1[active] * np.sign(here))
        crosses = (l1[active] > 0) & (here * (here + move) < 0)
        reach = np.divide(-here, move, out=np.ones(len(here)), where=crosses)
        length = reach.min(initial=1.0)
        point[active] = np.where(crosses & (reach == length), 0.0, here + length * move)
        gradient += (point[active] - here) @ rows
        if not crosses.any():
            return True
    return False
