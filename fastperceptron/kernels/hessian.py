"""Newton's system of equations. In NumPy, its small steps would outlast a small fit."""

import math

from numpy import ndarray

from ..simd.jit import kernel
from ..simd.sums import dot_first


@kernel
def solve_in_place(matrix: ndarray, least_pivot: float, x: ndarray) -> None:
    """Overwrite the lower triangle with its factor, and the right-hand side with the solution.

    LAPACK's threads go on spinning after a call, and would halve the speed of the next pass.
    """
    n = len(x)
    for j in range(n):
        square = matrix[j, j] - dot_first(matrix, j * n, matrix, j * n, j)
        pivot = matrix[j, j] = max(square, least_pivot) ** 0.5
        for i in range(j + 1, n):
            matrix[i, j] = (matrix[i, j] - dot_first(matrix, i * n, matrix, j * n, j)) / pivot
        x[j] = (x[j] - dot_first(matrix, j * n, x, 0, j)) / pivot
    for j in range(n - 1, -1, -1):
        x[j] /= matrix[j, j]
        for i in range(j):
            x[i] -= matrix[j, i] * x[j]


@kernel
def normalise(
    lower: ndarray,
    l2: ndarray,
    held: ndarray,
    shift: ndarray,
    damping: float,
    out: ndarray,
    by_weight: ndarray,
) -> float:
    """Add the penalty to a Hessian, and scale it to a unit diagonal. Returns its trace.

    The rows of `by_weight` get each weight's unit (0 if it is held), its own curvature, and 1 where
    its column is constant: that gradient is rounding noise, which the unit would amplify.
    """
    size, trace = len(shift) + 1, 0.0
    for i in range(len(out)):
        own, j = lower[i, i], i % size
        summed = own + l2[i]
        by_weight[0, i] = 0.0 if held[i] or summed < 1e-290 else 1 / math.sqrt(summed)
        by_weight[1, i] = own
        intercept = i - j + size - 1
        by_weight[2, i] = (
            j < size - 1 and own < lower[intercept, intercept] * (1e-14 * shift[j]) ** 2
        )
        for k in range(i):
            out[i, k] = out[k, i] = lower[i, k] * by_weight[0, k] * by_weight[0, i]
        out[i, i] = 1 + damping
        trace += own
    return trace


@kernel
def scale_gradient(
    gradient: ndarray,
    weights: ndarray,
    l2: ndarray,
    shift: ndarray,
    by_weight: ndarray,
    out: ndarray,
) -> None:
    """Express a gradient about the centre, in the units that `normalise` chose."""
    i = 0
    for output in range(len(gradient)):
        for j in range(len(shift) + 1):
            centred = gradient[output, j]
            if by_weight[2, i]:
                centred = l2[i] * weights[output, j]
            elif j < len(shift):
                centred -= gradient[output, -1] * shift[j]
            out[i] = centred * by_weight[0, i]
            i += 1
