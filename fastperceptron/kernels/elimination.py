"""Gaussian elimination, where no library has the variant that a witness needs."""

from numpy import ndarray

from ..layouts.operations import add_row
from ..simd.arithmetic import fma
from ..simd.jit import kernel
from ..simd.lanes import load_first, store_first

_ROUNDER = 1.5 * 2.0**52  # adding and taking away this rounds to a whole number
_LEAST_PIVOT = 1e-9


@kernel
def retire_rows(table: ndarray, spare: ndarray, basic: ndarray, numbers: ndarray) -> None:
    """Carathéodory's reduction: keep Σ share·vector, with all spare shares but the first at zero.

    Spare vector j is Σₖ table[j, k]·(basic vector k). `numbers` follows the basic vectors, and then
    the spare ones, as they change places.
    """
    size = len(basic)
    for j in range(len(spare) - 1, 0, -1):
        own, moved, leaving = table[j], spare[j], -1
        for k in range(size):
            if own[k] < -_LEAST_PIVOT and basic[k] < -own[k] * moved:
                moved, leaving = basic[k] / -own[k], k
        for k in range(size):
            basic[k] = max(basic[k] + moved * own[k], 0.0)
        if leaving < 0:
            continue
        basic[leaving], numbers[leaving] = spare[j] - moved, numbers[size + j]
        for i in range(j):
            factor = table[i, leaving] / own[leaving]
            add_row(table, j, -factor, table[i])
            table[i, leaving] = factor


@kernel
def rank_modulo(matrix: ndarray, prime: float) -> int:
    """The entries are whole numbers below a prime of under 2²⁶, so every product is exact."""
    (count, width), rank = matrix.shape, 0
    for i in range(count):
        j = 0
        while j < width and matrix[i, j] == 0.0:
            j += 1
        if j == width:
            continue
        rank += 1
        for later in range(i + 1, count):
            pivot, factor = matrix[i, j], matrix[later, j]
            for k in range(0, width if factor else 0, 16):
                at, lanes = later * width + k, min(16, width - k)
                value = load_first(matrix, at, 16, lanes) * pivot
                value = value - load_first(matrix, i * width + k, 16, lanes) * factor
                whole = fma(value, 1 / prime, _ROUNDER) - _ROUNDER
                store_first(matrix, at, fma(whole, -prime, value), lanes)
    return rank
