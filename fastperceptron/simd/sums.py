"""Sums over plain arrays."""

from numpy import ndarray

from .arithmetic import fma
from .jit import inlined, kernel
from .lanes import load, load_first, splat, store_first, total


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Return a + b, and exactly what rounding took from it."""
    summed = a + b
    taken = summed - a
    return summed, (a - (summed - taken)) + (b - taken)


@inlined
def _halves(a: float) -> tuple[float, float]:
    """Veltkamp's split, into two numbers whose products with such numbers are exact."""
    spread = (2.0**27 + 1) * a
    high = spread - (spread - a)
    return high, a - high


@kernel
def precise_products(matrix: ndarray, vector: ndarray, out: ndarray) -> None:
    """out = matrix·vector, as if summed in three times float64's precision."""
    for i in range(len(out)):
        first = second = third = 0.0
        for j in range(len(vector)):
            for a in _halves(matrix[i, j]):
                for b in _halves(vector[j]):
                    first, lost = two_sum(first, a * b)
                    second, lost = two_sum(second, lost)
                    third += lost
        out[i] = (first + second) + third


@kernel
def compensated_sum(values: ndarray, skipped: ndarray) -> tuple[float, float]:
    """Return the sum of the values that are not skipped, and what rounding took from it.

    Rounded, the two together do not depend on how the values were split into chunks.
    """
    summed = lost = 0.0
    for i in range(len(values)):
        summed, error = two_sum(summed, 0.0 if skipped[i] else values[i] * 1.0)
        lost += error
    return summed, lost


@inlined
def sum_first(values: ndarray, count: int) -> float:
    sums = splat(0.0, 8)
    for k in range(0, count & -8, 8):
        sums += load(values, k, 8)
    result = total(sums)
    for k in range(count & -8, count):
        result += values[k]
    return result


@inlined
def dot_first(a: ndarray, a_at: int, b: ndarray, b_at: int, count: int) -> float:
    sums = splat(0.0, 16)
    for k in range(0, count, 16):
        left = min(16, count - k)
        sums = fma(load_first(a, a_at + k, 16, left), load_first(b, b_at + k, 16, left), sums)
    return total(sums)


@kernel
def inner(a: ndarray, b: ndarray) -> float:
    """Σ a·b. BLAS's idle threads would spin through the next pass."""
    return dot_first(a, 0, b, 0, a.size)


@kernel
def add_then_inner(target: ndarray, factor: float, added: ndarray, other: ndarray) -> float:
    """target += factor·added, and then Σ target·other, in one reading of the three."""
    sums = splat(0.0, 16)
    for k in range(0, target.size, 16):
        left = min(16, target.size - k)
        values = fma(load_first(added, k, 16, left), factor, load_first(target, k, 16, left))
        store_first(target, k, values, left)
        sums = fma(values, load_first(other, k, 16, left), sums)
    return total(sums)


@kernel
def all_finite(values: ndarray) -> bool:
    poison = splat(0.0, 16)
    for k in range(0, values.size, 16):
        poison = fma(load_first(values, k, 16, min(16, values.size - k)), 0.0, poison)
    return total(poison) == 0.0
