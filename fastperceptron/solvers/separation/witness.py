"""Witnesses: a few constraints that no weights can meet together.

A row x of class y asks for (w_y − w_r)·(x, 1) > 0 against each rival r. Such constraints aᵢ·w > 0
conflict exactly when Σ λᵢ·aᵢ = 0 for some λ > 0, and then one more than there are weights show it.
"""

import math

import numpy as np
from numpy import ndarray

from ...kernels.elimination import rank_modulo, retire_rows

_PRIMES = (67108859, 67108837, 67108819, 67108777)
_DEPENDENT = 1e-11  # a pivot, beside entries of about 1


def constraints(rows: ndarray, signs: ndarray) -> ndarray:
    """Return signs[i] ⊗ rows[i] for each i."""
    return (signs[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)


def _balanced(vectors: ndarray, shares: ndarray) -> ndarray:
    """Scale, exactly, each vector by about its share and then each coordinate to about 1."""
    vectors = np.ldexp(vectors, np.frexp(shares)[1][:, None])
    sizes = np.abs(vectors).max(axis=0)
    return np.ldexp(vectors[:, sizes != 0], -np.frexp(sizes[sizes != 0])[1])


def _independent_columns(matrix: ndarray) -> tuple[ndarray, ndarray]:
    """Return the columns, most independent first, and how much of each is new."""
    from scipy.linalg import qr

    triangle, order = qr(matrix, mode="r", pivoting=True, check_finite=False)
    return order[: min(matrix.shape)], np.abs(triangle.diagonal())


def reduce_support(vectors: ndarray, shares: ndarray) -> tuple[ndarray, ndarray]:
    """Given Σ shares·vectors ≈ 0, return as few of them as still do that, and their shares."""
    from scipy.linalg import lu, solve_triangular

    scaled, (fractions, exponents) = _balanced(vectors, shares), np.frexp(shares)
    if not scaled.size:
        return np.arange(1), np.ones(1)
    places, lower, upper = lu(scaled, p_indices=True, check_finite=False)
    if len(scaled) <= scaled.shape[1] or np.abs(upper.diagonal()).min() < 1e3 * _DEPENDENT:
        order, sizes = _independent_columns(scaled)
        kept = order[sizes > _DEPENDENT * sizes[0]][: len(scaled) - 1]
        places, lower, _ = lu(scaled[:, kept], p_indices=True, check_finite=False)
    numbers, size = np.argsort(places), lower.shape[1]
    table = solve_triangular(lower[:size], lower[size:].T, "T", lower=True, check_finite=False).T
    table, spare = np.ascontiguousarray(table), fractions[numbers[size:]]
    retire_rows(table, spare, np.maximum(-spare @ table, 0.0), numbers)
    found = np.append(-table[0], 1.0)
    is_needed = found > 1e-10 * found.max()
    numbers = numbers[: size + 1][is_needed]
    return numbers, np.ldexp(found[is_needed], exponents[numbers])


def is_witness(
    rows: ndarray, signs: ndarray, shares: ndarray, fit_intercept: bool, n_remainders: int = 0
) -> bool:
    """Check that Σ λᵢ·signsᵢ ⊗ (xᵢ, 1) = 0 for some λ > 0, on the raw values and despite rounding.

    Floating point shows that a square part of the system has a positive solution, with an error
    bound. Any further equations must follow from those exactly, which is a question of rank.
    `shares` is a guess at λ, and only sets the scales. The last `n_remainders` columns are rounded
    mixes of the others, which add no equation but can stand in for one.
    """
    rows, remainders = np.hsplit(rows, [rows.shape[1] - n_remainders])
    count, exact, moved = len(rows), rows, rows
    if fit_intercept:
        # Moving the origin keeps the solutions, and takes an offset out of the condition number.
        exact = np.c_[rows, np.ones(count)]
        moved = np.c_[rows - np.median(rows, axis=0), np.ones(count)]
    equations = _balanced(constraints(np.c_[moved, remainders], signs), shares)
    if equations.shape[1] < count - 1 or not math.isfinite(equations.sum()):
        return False
    if equations.shape[1] >= count:
        if _has_full_rank(constraints(exact, signs)):
            return False
        equations = equations[:, _independent_columns(equations)[0][: count - 1]]
    return _has_positive_solution(np.r_[equations.T, np.ones((1, count))])


def _has_positive_solution(system: ndarray) -> bool:
    """Bound the solution of A·λ = (0, …, 0, 1).

    For any R with α = ‖I − RA‖ < 1, λ is relatively within α / (1 − α) of R's last column.
    """
    size = len(system)
    try:
        inverse = np.linalg.inv(system)
    except np.linalg.LinAlgError:
        return False
    rounding = (size + 4) * 2.0**-52 * (abs(inverse) @ abs(system).sum(axis=1))
    alpha = (abs(np.eye(size) - inverse @ system).sum(axis=1) + rounding).max()
    solution = inverse[:, -1]
    return bool(alpha < 0.25 and solution.min() > 2 * alpha * solution.max())


def _has_full_rank(matrix: ndarray) -> bool:
    """Floats are fractions, so they can be reduced modulo a prime exactly.

    The rank then falls only if the prime divides every minor, which for four large primes at once
    does not happen by chance.
    """
    fractions, exponents = np.frexp(matrix[:, matrix.any(axis=0)])
    whole, least = np.ldexp(fractions, 53).astype(np.int64), int(exponents.min(initial=0))
    for prime in _PRIMES:
        powers = np.array([pow(2, k, prime) for k in range(exponents.max(initial=0) - least + 1)])
        residues = whole % prime * powers[exponents - least] % prime
        if rank_modulo(np.ascontiguousarray(residues, float), float(prime)) == len(matrix):
            return True
    return False
