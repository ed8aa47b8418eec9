"""What rounding leaves of a column that was worked out from others, such as a total.

It is too small to separate anything in float64. But a witness holds on the raw values, so it must
balance these remainders too, and the search sees them only once they are columns of their own.
"""

import numpy as np
from numpy import ndarray

from ...simd.sums import precise_products

_DEPENDENT = 1e-5  # of a centred column's length, which an offset's rounding can come near
_NO_REMAINDER = 1e-22  # of the terms that cancel: the mix was exact


def remainders(matrix: ndarray, fit_intercept: bool) -> ndarray:
    """Return the mixes of (matrix, 1) that nearly vanish, each accurate to its own last digits."""
    from scipy.linalg import qr, solve_triangular

    centre = matrix.mean(axis=0) * fit_intercept
    units = 1 / (np.linalg.norm(matrix - centre, axis=0) + 1e-300)
    triangle, order = qr((matrix - centre) * units, mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT)
    mixes = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:], check_finite=False)
    found = []
    for dependent, mix in zip(order[rank:], mixes.T, strict=True):
        is_part = np.abs(mix) > 1e-13
        columns = np.append(order[:rank][is_part], dependent)
        factors = np.append(-mix[is_part], 1.0) * units[columns]
        terms = np.ascontiguousarray(np.c_[matrix[:, columns], np.ones(len(matrix))])
        factors = np.append(factors, -centre[columns] @ factors)
        precise_products(terms, factors, remainder := np.empty(len(matrix)))
        if np.ptp(remainder) > _NO_REMAINDER * (np.abs(terms) @ np.abs(factors)).max():
            found.append(remainder)
    return np.array(found).reshape(-1, len(matrix)).T
