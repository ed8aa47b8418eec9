"""The loss of fixed weights, and its gradient:

zᵢ = xᵢ·w + b        total = Σ weightᵢ·loss(zᵢ)        gradient = Σ weightᵢ·slope(zᵢ)·(xᵢ, 1)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..layouts.operations import Layout, add_gradient
from ..losses.base import differentiate
from ..simd.jit import inlined, kernel
from ..simd.sums import sum_first
from .scores import score_tile


class Tile(NamedTuple):
    """Scratch for the rows that stay in the cache between their scores and their gradient."""

    slopes: ndarray  # (outputs, rows)
    losses: ndarray
    curvatures: ndarray

    @classmethod
    def of_shape(cls, outputs: int, rows: int) -> "Tile":
        return cls(np.empty((outputs, rows)), np.empty(rows), np.empty(rows))


@inlined
def weigh(values: ndarray, row_weights: ndarray) -> None:
    for k in range(len(row_weights)):
        values[k] *= row_weights[k]


@inlined
def differentiate_tile(
    loss: Any, rows: Layout, start: int, stop: int, targets: ndarray, weights: ndarray, tile: Tile
) -> None:
    score_tile(rows, start, stop, weights, tile.slopes)
    differentiate(loss, targets[start:stop], tile.slopes, tile.losses, tile.curvatures)


@inlined
def add_tile(
    rows: Layout, start: int, stop: int, slopes: ndarray, bias_input: float, gradient: ndarray
) -> None:
    """gradient += Σ slope·(x, bias_input)."""
    add_gradient(rows, start, stop, slopes, gradient)
    for output in range(len(gradient)):
        gradient[output, -1] += bias_input * sum_first(slopes[output], stop - start)


@kernel
def weighted_sum(rows: Layout, steps: ndarray, scratch: ndarray, out: ndarray) -> None:
    """out[output] += Σ steps[output, i]·(xᵢ, 1). `scratch` holds a tile of the steps."""
    for start in range(0, steps.shape[1], scratch.shape[1]):
        stop = min(start + scratch.shape[1], steps.shape[1])
        for output in range(len(out)):
            source, target = steps[output][start:stop], scratch[output]
            for k in range(len(source)):
                target[k] = source[k]
        add_tile(rows, start, stop, scratch, 1.0, out)


@kernel
def loss_and_gradient(
    loss: Any,
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    weights: ndarray,
    boundary: float,
    tile: Tile,
    gradient: ndarray,
    curvatures: ndarray,
) -> tuple[float, int]:
    """Add to `gradient`. Returns the loss, and the number of rows whose loss is above `boundary`.

    `row_weights` and `curvatures`, which gets each row's, may be empty.
    """
    summed, n_above = 0.0, 0
    for start in range(0, len(targets), len(tile.losses)):
        stop = min(start + len(tile.losses), len(targets))
        differentiate_tile(loss, rows, start, stop, targets, weights, tile)
        tile_weights, losses = row_weights[start:stop], tile.losses
        for k in range(stop - start):
            counts = len(tile_weights) == 0 or tile_weights[k] > 0.0
            n_above += counts & (losses[k] > boundary)
        weigh(losses, tile_weights)
        summed += sum_first(losses, stop - start)
        weigh(tile.curvatures, tile_weights)
        kept = curvatures[start:stop]
        for k in range(len(kept)):
            kept[k] = tile.curvatures[k]
        for output in range(len(weights)):
            weigh(tile.slopes[output], tile_weights)
        add_tile(rows, start, stop, tile.slopes, 1.0, gradient)
    return summed, n_above
