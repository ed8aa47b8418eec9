"""Loops over a block of rows under fixed weights: scores, norms, and the loss with its gradient."""

from typing import Any

from numpy import ndarray

from .arithmetic import fma
from .dense import GROUP, dot_group, rounding_bound
from .jit import inlined, kernel
from .lanes import lane, leading_above, splat, store
from .layouts import Part, add_norms, add_rows, add_scores, dot_in_order
from .losses import differentiate
from .summation import sum_first


@inlined
def score_range(dense: Part, sparse: Part, start: int, stop: int, w: ndarray, out: ndarray) -> None:
    """out[i − start] = xᵢ·w + b."""
    for k in range(stop - start):
        out[k] = 0.0
    add_scores(dense, start, stop, w, out)
    add_scores(sparse, start, stop, w, out)
    intercept = w[-1]
    for k in range(stop - start):
        out[k] += intercept


@inlined
def add_range(
    dense: Part, sparse: Part, start: int, stop: int, steps: ndarray, w: ndarray
) -> float:
    """w += Σ steps·x. Returns Σ steps, the intercept's share."""
    add_rows(dense, start, stop, steps, w)
    add_rows(sparse, start, stop, steps, w)
    return sum_first(steps, stop - start)


@inlined
def weigh(values: ndarray, row_weights: ndarray) -> None:
    for k in range(len(row_weights)):
        values[k] *= row_weights[k]


@kernel
def scores(dense: Part, sparse: Part, tile: int, weights: ndarray, out: ndarray) -> bool:
    """out[output, i] = xᵢ·w + b. Returns whether all are finite."""
    spoilt = 0
    for start in range(0, out.shape[1], tile):
        stop = min(start + tile, out.shape[1])
        for output in range(len(weights)):
            z = out[output][start:stop]
            score_range(dense, sparse, start, stop, weights[output], z)
            for k in range(len(z)):
                spoilt += z[k] - z[k] != 0.0
    return spoilt == 0


@kernel
def sign_exact_scores(x: ndarray, tile: int, weights: ndarray, out: ndarray) -> bool:
    """Like `scores`, but again in the defined order wherever the sign is in doubt."""
    spoilt = 0.0
    for start in range(0, len(x), tile):
        stop = min(start + tile, len(x))
        for output in range(len(weights)):
            w, z = weights[output], out[output]
            for i in range(start, stop, GROUP):
                sums, sizes = dot_group(x, i, stop - 1, w)
                fast = sums + splat(w[-1], 4)
                bounds = fma(0.0, fast, rounding_bound(sizes, x.shape[1]))  # NaN unless finite
                if i + GROUP <= stop and leading_above(abs(fast), bounds) == GROUP:
                    store(z, i, fast)
                    continue
                for k in range(min(GROUP, stop - i)):
                    certain = abs(lane(fast, k)) > lane(bounds, k)
                    z[i + k] = lane(fast, k) if certain else dot_in_order(x, i + k, w, 0.0) + w[-1]
                    spoilt += 0.0 * z[i + k]
    return spoilt == 0.0


@kernel
def norms(dense: Part, sparse: Part, center: ndarray, factors: ndarray, out: ndarray) -> None:
    add_norms(dense, center, factors, out)
    add_norms(sparse, center, factors, out)


@kernel
def weighted_sum(dense: Part, sparse: Part, tile: int, steps: ndarray, out: ndarray) -> None:
    """out += Σ steps[i]·(xᵢ, 1)."""
    for start in range(0, len(steps), tile):
        stop = min(start + tile, len(steps))
        out[-1] += add_range(dense, sparse, start, stop, steps[start:], out)


@inlined
def tile_slopes(
    loss: Any,
    dense: Part,
    sparse: Part,
    start: int,
    stop: int,
    targets: ndarray,
    weights: ndarray,
    scratch: ndarray,
) -> None:
    """Fill `scratch` with a row of slopes for each output, then the losses, then the curvatures."""
    outputs = len(weights)
    for output in range(outputs):
        score_range(dense, sparse, start, stop, weights[output], scratch[output])
    differentiate(
        loss, targets[start:stop], scratch[:outputs], scratch[outputs], scratch[outputs + 1]
    )


@kernel
def loss_and_gradient(
    loss: Any,
    dense: Part,
    sparse: Part,
    targets: ndarray,
    row_weights: ndarray,
    weights: ndarray,
    scratch: ndarray,
    gradient: ndarray,
    curvatures: ndarray,
) -> tuple[float, int]:
    """Add Σ slope·x to `gradient`, a tile at a time so that memory is read once.

    Returns the summed loss, and the number of rows whose loss is too large to vouch that they are
    classified correctly. `row_weights` and `curvatures` (an output) may be empty.
    """
    outputs, tile = len(weights), scratch.shape[1]
    losses, tile_curvatures = scratch[outputs], scratch[outputs + 1]
    summed, doubtful = 0.0, 0
    for start in range(0, len(targets), tile):
        stop = min(start + tile, len(targets))
        tile_slopes(loss, dense, sparse, start, stop, targets, weights, scratch)
        tile_weights = row_weights[start:stop]
        for k in range(stop - start):
            counts = len(tile_weights) == 0 or tile_weights[k] > 0.0
            doubtful += counts & (losses[k] > 0.693147)  # just under ln 2, the loss on the boundary
        for row in range(outputs + 2):
            weigh(scratch[row], tile_weights)
        summed += sum_first(losses, stop - start)
        kept = curvatures[start:stop]
        for k in range(len(kept)):
            kept[k] = tile_curvatures[k]
        for output in range(outputs):
            g = gradient[output]
            g[-1] += add_range(dense, sparse, start, stop, scratch[output], g)
    return summed, doubtful
