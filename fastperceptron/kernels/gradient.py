"""The loss of fixed weights, and its gradient:

zᵢ = xᵢ·w + b        total = Σ weightᵢ·loss(zᵢ)        gradient = Σ weightᵢ·slope(zᵢ)·(xᵢ, 1)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..layouts.operations import Layout, add_norms
from ..losses.base import differentiate
from ..simd.jit import inlined, kernel
from ..simd.lanes import load_first, splat, store_first, total
from ..simd.sums import sum_first
from .tiles import add_tile, score_tile


class Tile(NamedTuple):
    """Scratch for the rows that stay in the cache between their scores and their gradient."""

    slopes: ndarray  # (outputs, rows)
    losses: ndarray
    curvatures: ndarray

    @classmethod
    def of_shape(cls, outputs: int, rows: int) -> "Tile":
        return cls(np.empty((outputs, rows)), np.empty(rows), np.empty(rows))


class RowMeasures(NamedTuple):
    """What is taken from each row while it is in the cache. Empty outputs are skipped."""

    curvatures: ndarray  # (models, rows): the trace of its Hessian, times its weight
    norms: ndarray  # added to, as by `add_norms`
    center: ndarray
    factors: ndarray


@inlined
def weigh(values: ndarray, row_weights: ndarray) -> None:
    for k in range(len(row_weights)):
        values[k] *= row_weights[k]


@inlined
def differentiate_tile(
    loss: Any, rows: Layout, start: int, stop: int, targets: ndarray, weights: Any, tile: Tile
) -> None:
    score_tile(weights, rows, start, stop, tile.slopes)
    differentiate(loss, targets[start:stop], tile.slopes, tile.losses, tile.curvatures)


@kernel
def weighted_sum(rows: Layout, steps: ndarray, scratch: ndarray, out: Any) -> None:
    """out[output] += Σ steps[output, i]·(xᵢ, 1). `scratch` holds a tile of the steps."""
    for start in range(0, steps.shape[1], scratch.shape[1]):
        stop = min(start + scratch.shape[1], steps.shape[1])
        for output in range(len(steps)):
            source, target = steps[output][start:stop], scratch[output]
            for k in range(len(source)):
                target[k] = source[k]
        add_tile(out, rows, start, stop, scratch, 1.0)


@kernel
def loss_and_gradient(
    loss: Any,
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    weights: Any,
    boundary: float,
    tile: Tile,
    gradient: Any,
    measures: RowMeasures,
    totals: ndarray,
) -> None:
    """Add to `gradient`, and to each model's `totals` its loss and its rows above `boundary`.

    The outputs are those of some models in turn. Each has its `row_weights`, which may be empty.
    """
    outputs, losses = len(tile.slopes) // len(totals), tile.losses
    for start in range(0, len(targets), len(losses)):
        stop = min(start + len(losses), len(targets))
        score_tile(weights, rows, start, stop, tile.slopes)
        if len(measures.norms):
            add_norms(rows, start, measures.center, measures.factors, measures.norms[start:stop])
        for model in range(len(totals)):
            slopes = tile.slopes[model * outputs : (model + 1) * outputs]
            differentiate(loss, targets[start:stop], slopes, losses, tile.curvatures)
            tile_weights, n_above = row_weights[model][start:stop], 0
            for k in range(stop - start):
                counts = len(tile_weights) == 0 or tile_weights[k] > 0.0
                n_above += counts & (losses[k] > boundary)
            weigh(losses, tile_weights)
            totals[model, 0] += sum_first(losses, stop - start)
            totals[model, 1] += n_above
            weigh(tile.curvatures, tile_weights)
            kept = measures.curvatures[model][start:stop]
            for k in range(len(kept)):
                kept[k] = tile.curvatures[k]
            for output in range(outputs):
                weigh(slopes[output], tile_weights)
        add_tile(gradient, rows, start, stop, tile.slopes, 1.0)


@kernel
def add_penalty(weights: ndarray, lasso: ndarray, ridge: ndarray, gradient: ndarray) -> float:
    """Return Σ lasso·|w| + ½·Σ ridge·w², and add the second term's gradient.

    Weights lie as (features + 1, outputs), and the intercept has no penalty.
    """
    outputs, sums = weights.shape[1], splat(0.0, 8)
    rows, length = (1, len(weights) - 1) if outputs == 1 else (len(weights) - 1, outputs)
    for j in range(rows):
        for k in range(0, length, 8):
            at, count = j * length + k, min(8, length - k)
            w = load_first(weights, at, 8, count)
            l1 = load_first(lasso, k, 8, count) if outputs == 1 else splat(lasso[j], 8)
            l2 = load_first(ridge, k, 8, count) if outputs == 1 else splat(ridge[j], 8)
            store_first(gradient, at, load_first(gradient, at, 8, count) + l2 * w, count)
            sums += l1 * abs(w) + 0.5 * (l2 * w) * w
    return total(sums)
