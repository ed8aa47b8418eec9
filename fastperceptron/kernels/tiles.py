"""A tile of rows, from weights to scores and from slopes to a gradient.

Weights come as an array with a row for each output, or for many outputs as `ByFeature`. Scores and
slopes lie as (outputs, rows) either way.
"""

from typing import Any

from numpy import ndarray

from ..layouts.operations import Layout, add_dots, add_gradient, add_rows, add_scores
from ..layouts.products import ByFeature
from ..simd.jit import case, operation
from ..simd.lanes import splat, store_first
from ..simd.sums import sum_first


@operation
def score_tile(weights: Any, rows: Layout, start: int, stop: int, scores: ndarray) -> float:
    """scores[output, i − start] = xᵢ·w + b. Returns as `add_dots` or `add_scores`."""
    raise NotImplementedError


@operation
def add_tile(
    gradient: Any, rows: Layout, start: int, stop: int, slopes: ndarray, bias_input: float
) -> None:
    """gradient += Σ slope·(x, bias_input)."""


@case(score_tile, ndarray)
def _score_each(weights: ndarray, rows: Layout, start: int, stop: int, scores: ndarray) -> float:
    size = 0.0
    for output in range(len(weights)):
        z, intercept = scores[output], weights[output, -1]
        for k in range(stop - start):
            z[k] = 0.0
        size += add_dots(rows, start, stop, weights[output], z)
        for k in range(stop - start):
            z[k] += intercept
    return size


@case(add_tile, ndarray)
def _add_each(
    gradient: ndarray, rows: Layout, start: int, stop: int, slopes: ndarray, bias_input: float
) -> None:
    for output in range(len(gradient)):
        add_rows(rows, start, stop, slopes[output], gradient[output])
        gradient[output, -1] += bias_input * sum_first(slopes[output], stop - start)


@case(score_tile, ByFeature)
def _score_all(weights: ByFeature, rows: Layout, start: int, stop: int, scores: ndarray) -> float:
    by_row = weights.by_row
    for k in range(0, by_row.size, 8):
        store_first(by_row, k, splat(0.0, 8), min(8, by_row.size - k))
    size = add_scores(rows, start, stop, weights)
    for output in range(len(scores)):
        z, intercept = scores[output], weights.matrix[-1, output]
        for k in range(stop - start):
            z[k] = by_row[k, output] + intercept
    return size


@case(add_tile, ByFeature)
def _add_all(
    gradient: ByFeature, rows: Layout, start: int, stop: int, slopes: ndarray, bias_input: float
) -> None:
    by_row = gradient.by_row
    for output in range(len(slopes)):
        own = slopes[output]
        for k in range(stop - start):
            by_row[k, output] = own[k]
        gradient.matrix[-1, output] += bias_input * sum_first(own, stop - start)
    add_gradient(rows, start, stop, gradient)
