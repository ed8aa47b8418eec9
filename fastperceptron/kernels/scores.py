"""Scores, z = x·w + b, each with the sign that its defining sum has. Also row norms."""

from typing import Any

from numpy import ndarray

from ..layouts.operations import Layout, add_norms, dot_in_order
from ..layouts.products import ByFeature
from ..simd.arithmetic import fma, if_less
from ..simd.exp import WIDE
from ..simd.jit import case, kernel, operation
from ..simd.lanes import lane, leading_above, load_first, splat, store_first, total
from .tiles import score_tile


@operation
def _defined_score(weights: Any, output: int, rows: Layout, i: int) -> float:
    raise NotImplementedError


@case(_defined_score, ndarray)
def _by_output(weights: ndarray, output: int, rows: Layout, i: int) -> float:
    return dot_in_order(rows, i, weights[output], 0.0) + weights[output, -1]


@case(_defined_score, ByFeature)
def _by_feature(weights: ByFeature, output: int, rows: Layout, i: int) -> float:
    return dot_in_order(rows, i, weights.matrix.T[output], 0.0) + weights.matrix[-1, output]


@kernel
def scores(rows: Layout, weights: Any, rounding: float, tile: ndarray, out: ndarray) -> bool:
    """out[output, i] = xᵢ·w + b. Returns whether all are finite. `tile` is scratch.

    Two orders of one sum are no further apart than `rounding` times what `score_tile` returns.
    """
    n, poison = out.shape[1], splat(0.0, WIDE)
    for start in range(0, n, tile.shape[1]):
        count = min(tile.shape[1], n - start)
        size = score_tile(weights, rows, start, start + count, tile)
        bound = rounding * size if size and rounding else -1.0
        for output in range(len(out)):
            z = tile[output]
            for k in range(0, count, WIDE):
                lanes = min(WIDE, count - k)
                fast = load_first(z, k, WIDE, lanes)
                poison = fma(0.0, fast, poison)  # NaN unless they are finite
                store_first(out, output * n + start + k, fast, lanes)
                for i in range(k + leading_above(abs(fast), splat(bound, WIDE)), k + lanes):
                    if abs(z[i]) <= bound:
                        out[output, start + i] = _defined_score(weights, output, rows, start + i)
    return total(poison) == 0.0


@kernel
def norms(rows: Layout, center: ndarray, factors: ndarray, out: ndarray) -> None:
    add_norms(rows, 0, center, factors, out)


@kernel
def find_winners(scores: ndarray, out: ndarray) -> None:
    outputs, n = scores.shape
    for i in range(0, n, WIDE):
        count = min(WIDE, n - i)
        top, winner = load_first(scores, i, WIDE, count), splat(0.0, WIDE)
        for output in range(1, outputs):
            z = load_first(scores, output * n + i, WIDE, count)
            top, winner = if_less(top, z, z, top), if_less(top, z, output, winner)
        for k in range(count):
            out[i + k] = lane(winner, k)
