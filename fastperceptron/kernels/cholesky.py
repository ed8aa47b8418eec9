"""Solving a small positive definite system.

LAPACK's threads go on spinning after a call, and would halve the speed of the pass that follows.
"""

from numpy import ndarray

from .arithmetic import fma
from .jit import inlined, kernel
from .lanes import load_first, splat, total


@inlined
def _dot_first(a: ndarray, a_at: int, b: ndarray, b_at: int, count: int) -> float:
    sums = splat(0.0, 16)
    for k in range(0, count, 16):
        left = min(16, count - k)
        sums = fma(load_first(a, a_at + k, 16, left), load_first(b, b_at + k, 16, left), sums)
    return total(sums)


@kernel
def solve_in_place(matrix: ndarray, least_pivot: float, x: ndarray) -> None:
    """Overwrite the lower triangle with its factor, and the right-hand side with the solution."""
    n = len(x)
    for j in range(n):
        square = matrix[j, j] - _dot_first(matrix, j * n, matrix, j * n, j)
        pivot = matrix[j, j] = max(square, least_pivot) ** 0.5
        for i in range(j + 1, n):
            matrix[i, j] = (matrix[i, j] - _dot_first(matrix, i * n, matrix, j * n, j)) / pivot
        x[j] = (x[j] - _dot_first(matrix, j * n, x, 0, j)) / pivot
    for j in range(n - 1, -1, -1):
        x[j] /= matrix[j, j]
        for i in range(j):
            x[i] -= matrix[j, i] * x[j]
