"""Scores, z = x·w + b, each with the sign that its defining sum has. Also row norms."""

from numpy import ndarray

from ..layouts.operations import Layout, add_norms, add_scores, dot_in_order
from ..simd.arithmetic import fma, if_less
from ..simd.exp import WIDE
from ..simd.jit import inlined, kernel
from ..simd.lanes import lane, leading_above, load_first, splat, store_first, total


@inlined
def score_tile(rows: Layout, start: int, stop: int, weights: ndarray, tile: ndarray) -> float:
    """tile[output, i − start] = xᵢ·w + b. Returns as `add_scores`."""
    for output in range(len(weights)):
        z = tile[output]
        for k in range(stop - start):
            z[k] = 0.0
    size = add_scores(rows, start, stop, weights, tile)
    for output in range(len(weights)):
        z, intercept = tile[output], weights[output, -1]
        for k in range(stop - start):
            z[k] += intercept
    return size


@kernel
def scores(rows: Layout, weights: ndarray, tile: ndarray, out: ndarray) -> bool:
    """out[output, i] = xᵢ·w + b. Returns whether all are finite. `tile` is scratch."""
    n, poison = out.shape[1], splat(0.0, WIDE)
    for start in range(0, n, tile.shape[1]):
        count = min(tile.shape[1], n - start)
        size = score_tile(rows, start, start + count, weights, tile)
        # Two orders of one sum are no further apart than this.
        bound = (weights.shape[1] + 1) * 2.0**-51 * size if size else -1.0
        for output in range(len(weights)):
            w, z = weights[output], tile[output]
            for k in range(0, count, WIDE):
                lanes = min(WIDE, count - k)
                fast = load_first(z, k, WIDE, lanes)
                poison = fma(0.0, fast, poison)  # NaN unless they are finite
                store_first(out, output * n + start + k, fast, lanes)
                for i in range(k + leading_above(abs(fast), splat(bound, WIDE)), k + lanes):
                    if abs(z[i]) <= bound:
                        out[output, start + i] = dot_in_order(rows, start + i, w, 0.0) + w[-1]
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
