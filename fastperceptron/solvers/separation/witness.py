"""Deciding whether rows can be separated.

Multiply each row (x, 1) by its label ±1. No hyperplane separates the rows exactly when the origin
lies in the convex hull of these vectors, and then at most d + 2 of them show it. Otherwise the
hull's nearest point gives a direction that separates them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.rows import Rows
from ...kernels.inverse import eliminate

_ROUNDS = 200
_NEARLY_ZERO = 1e-9
_PRIMES = (2147483629, 2147483587, 2147483579)


class Nearest(NamedTuple):
    support: ndarray  # the rows whose mix is nearest the origin
    direction: ndarray | None  # of unit length; None unless it separates every row


def nearest_point(signed: ndarray, first: ndarray) -> Nearest:
    """Search the hull of unit vectors by non-negative least squares, on a few rows at a time."""
    from scipy.optimize import nnls

    size, rows = signed.shape[1], Rows.of_matrix(np.ascontiguousarray(signed))
    target = np.zeros(size + 1)
    target[-1] = 1
    chosen = support = first
    for _ in range(_ROUNDS):
        system = np.concatenate([signed[chosen].T, np.ones((1, len(chosen)))])
        try:
            mix = nnls(system, target, maxiter=20 * len(chosen))[0]
        except RuntimeError:
            break
        support = chosen[mix > 1e-11 * mix.max()]
        point = system[:-1] @ mix / mix.sum()
        distance = np.sqrt(point @ point)
        if distance < _NEARLY_ZERO:
            break
        margins = rows.scores(np.append(point / distance, 0.0)[None])[0]
        if margins.min() > 0.5 * distance:
            return Nearest(support, point / distance)
        count = min(2 * size, len(margins) - 1)
        worst = np.argpartition(margins, count)[: count + 1]
        if np.isin(worst[margins[worst] <= 0.5 * distance], chosen).all():
            break
        chosen = np.union1d(support, worst)
    return Nearest(support, None)


def is_witness(rows: ndarray, signs: ndarray, fit_intercept: bool) -> bool:
    """Check that Σ λᵢ·signᵢ·(xᵢ, 1) = 0 for some λ > 0, on the raw values and despite rounding.

    Floating point shows that a square part of the system has a positive solution, with an error
    bound. Any further equations must follow from those exactly, which is a question of rank.
    """
    count = len(rows)
    columns = moved = rows
    if fit_intercept:
        # Moving the origin keeps the solutions, and takes an offset out of the condition number.
        columns = np.concatenate([rows, np.ones((count, 1))], axis=1)
        moved = columns - columns[0]
        moved[:, -1] = 1
    sizes = np.abs(moved).max(axis=0)
    equations = np.ldexp(moved.T * signs, -np.frexp(sizes)[1][:, None])[sizes != 0]
    if len(equations) < count - 1 or not math.isfinite(sizes.max()):
        return False
    if len(equations) >= count:
        from scipy.linalg import qr

        if any(_rank_modulo(columns[:, columns.any(axis=0)], p) == count for p in _PRIMES):
            return False
        equations = equations[qr(equations.T, mode="r", pivoting=True)[1][: count - 1]]
    return _has_positive_solution(np.concatenate([equations, np.ones((1, count))]))


def _has_positive_solution(system: ndarray) -> bool:
    """Bound the solution of A·λ = (0, …, 0, 1).

    For any R with α = ‖I − RA‖ < 1, λ is relatively within α / (1 − α) of R's last column.
    """
    size = len(system)
    identity = np.eye(size)
    if not eliminate(both := np.ascontiguousarray(np.concatenate([system, identity], axis=1))):
        return False
    inverse = both[:, size:]
    rounding = (size + 4) * 2.0**-52 * np.einsum("ij,j->i", abs(inverse), abs(system).sum(axis=1))
    alpha = (abs(identity - np.einsum("ij,jk->ik", inverse, system)).sum(axis=1) + rounding).max()
    solution = inverse[:, -1]
    return bool(alpha < 0.25 and solution.min() > 2 * alpha * solution.max())


def _rank_modulo(matrix: ndarray, prime: int) -> int:
    """Floats are fractions, so they can be reduced exactly. The rank falls only if the prime
    divides every minor, which for three large primes at once does not happen by chance."""
    fractions, exponents = np.frexp(matrix)
    distinct, places = np.unique(exponents, return_inverse=True)
    powers = np.array([pow(2, int(exponent), prime) for exponent in distinct])
    work = (
        np.ldexp(fractions, 53).astype(np.int64)
        % prime
        * powers[places].reshape(matrix.shape)
        % prime
    )
    rank = 0
    while len(work):
        row, work = work[0], work[1:]
        if row.any():
            pivot = row.argmax()
            work = (work * row[pivot] - np.outer(work[:, pivot], row)) % prime
            rank += 1
    return rank
