"""Scores, z = x·w + b, each with the sign that its defining sum has. Also row norms."""

from numpy import ndarray

from ..layouts.operations import Layout, add_norms, add_scores, dot_in_order, largest_value
from ..simd.arithmetic import fma, if_less
from ..simd.exp import WIDE
from ..simd.jit import inlined, kernel
from ..simd.lanes import lane, leading_above, load_first, splat, store_first, total


@inlined
def score_tile(rows: Layout, start: int, stop: int, weights: ndarray, tile: ndarray) -> None:
    """tile[output, i − start] = xᵢ·w + b."""
    for output in range(len(weights)):
        z = tile[output]
        for k in range(stop - start):
            z[k] = 0.0
    add_scores(rows, start, stop, weights, tile)
    for output in range(len(weights)):
        z, intercept = tile[output], weights[output, -1]
        for k in range(stop - start):
            z[k] += intercept


@inlined
def _rounding(w: ndarray) -> float:
    """Bound the gap between two orders of the sum x·w, for values of x up to 1."""
    sums = splat(0.0, WIDE)
    for j in range(0, len(w), WIDE):
        sums += abs(load_first(w, j, WIDE, min(WIDE, len(w) - j)))
    return (len(w) + 1) * 2.0**-51 * total(sums)


@kernel
def scores(rows: Layout, weights: ndarray, scratch: ndarray, out: ndarray) -> bool:
    """out[output, i] = xᵢ·w + b. Returns whether all are finite.

    `scratch` has a row for each output: a tile of scores, and one more number.
    """
    n, tile, poison = out.shape[1], scratch.shape[1] - 1, splat(0.0, WIDE)
    knows_rounding = False
    for start in range(0, n, tile):
        stop = min(start + tile, n)
        score_tile(rows, start, stop, weights, scratch)
        size = largest_value(rows, start, stop)
        for output in range(len(weights)):
            w, z = weights[output], scratch[output]
            if size and not knows_rounding:
                z[tile] = _rounding(w)
            bound = splat(size * z[tile] + 1e-300 if size else -1.0, WIDE)  # products may underflow
            for k in range(0, stop - start, WIDE):
                count = min(WIDE, stop - start - k)
                fast = load_first(z, k, WIDE, count)
                poison = fma(0.0, fast, poison)
                store_first(out, output * n + start + k, fast, count)
                for i in range(k + leading_above(abs(fast), bound), k + count):
                    if abs(z[i]) <= lane(bound, 0):
                        out[output, start + i] = dot_in_order(rows, start + i, w, 0.0) + w[-1]
        knows_rounding |= size != 0
    return total(poison) == 0.0


@kernel
def norms(rows: Layout, center: ndarray, factors: ndarray, out: ndarray) -> None:
    add_norms(rows, center, factors, out)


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
