"""A = L·Lᵀ, and solving with it.

LAPACK's threads go on spinning after a call, and would halve the speed of the next pass.
"""

from numpy import ndarray

from ..simd.arithmetic import fma
from ..simd.jit import inlined, kernel
from ..simd.lanes import load, load_first, splat, store_first, total
from ..simd.sums import dot_first


@inlined
def _four_dots(a: ndarray, own: int, rows: tuple[int, ...], count: int) -> tuple[float, ...]:
    p = q = r = s = splat(0.0, 8)
    for k in range(0, count, 8):
        shared = load_first(a, own + k, 8, min(8, count - k))
        p, q = fma(load(a, rows[0] + k, 8), shared, p), fma(load(a, rows[1] + k, 8), shared, q)
        r, s = fma(load(a, rows[2] + k, 8), shared, r), fma(load(a, rows[3] + k, 8), shared, s)
    return total(p), total(q), total(r), total(s)


@kernel
def factorise(a: ndarray, least_pivot: float) -> None:
    """Overwrite the lower triangle with L. A squared pivot is raised to at least `least_pivot`."""
    n = len(a)
    for j in range(n):
        pivot = a[j, j] = max(a[j, j] - dot_first(a, j * n, a, j * n, j), least_pivot) ** 0.5
        i = j + 1
        while i + 4 < n:
            dots = _four_dots(a, j * n, (i * n, (i + 1) * n, (i + 2) * n, (i + 3) * n), j)
            for k in range(4):
                a[i + k, j] = (a[i + k, j] - dots[k]) / pivot
            i += 4
        for row in range(i, n):
            a[row, j] = (a[row, j] - dot_first(a, row * n, a, j * n, j)) / pivot


@kernel
def substitute(lowers: ndarray, forward: bool, back: bool, x: ndarray) -> None:
    """Multiply each x[k] by L⁻¹ going forward, and by L⁻ᵀ going back. One L may serve all."""
    n = x.shape[1]
    for k in range(len(x)):
        lower, own = lowers[min(k, len(lowers) - 1)], x[k]
        for j in range(n if forward else 0):
            own[j] = (own[j] - dot_first(lower, j * n, own, 0, j)) / lower[j, j]
        for j in range(n - 1 if back else -1, -1, -1):
            own[j] = solved = own[j] / lower[j, j]
            for i in range(0, j, 8):
                count = min(8, j - i)
                row = load_first(lower, j * n + i, 8, count)
                store_first(own, i, fma(row, -solved, load_first(own, i, 8, count)), count)


@kernel
def mirror(a: ndarray) -> None:
    """Copy the lower triangle to the upper, a band at a time."""
    for band in range(0, len(a), 8):
        for j in range(min(band + 8, len(a))):
            for i in range(max(band, j + 1), min(band + 8, len(a))):
                a[j, i] = a[i, j]
