"""Many outputs at once. Dense rows are packed as float64, and multiplied as matrices."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..simd.gemm import DEPTH, WIDTH, aligned, multiply
from .operations import Layout, count_columns, pack

TILE_ROWS = 192
PACKED_STRIDE = 200  # at least TILE_ROWS and DEPTH. A power of two would crowd the cache's sets
_MOST_SCORES = 2**18  # in a tile


class ByFeature(NamedTuple):
    """Weights or a gradient as (features + 1, outputs), with scratch for a tile of rows."""

    matrix: ndarray
    by_row: ndarray  # the tile's scores or slopes, as (rows, outputs)
    packed: ndarray
    panel: ndarray
    shares: ndarray  # bounds on each dense feature's weights, as shares of the largest weight

    @classmethod
    def of(cls, by_output: ndarray, n_rows: int, shares: ndarray) -> "ByFeature":
        """Nothing is copied if `by_output` is in Fortran order."""
        rows = min(TILE_ROWS, max(_MOST_SCORES // len(by_output), 16), n_rows or 1)
        matrix = np.require(by_output.T, requirements=["C", "W"])
        scratch, split = aligned(DEPTH * WIDTH + TILE_ROWS * PACKED_STRIDE), DEPTH * WIDTH
        by_row = np.empty((rows, len(by_output)))
        return cls(matrix, by_row, scratch[split:], scratch[:split], shares)


def add_packed_scores(x: Layout, start: int, stop: int, weights: ByFeature) -> float:
    width = count_columns(x)
    outputs, size, zero = weights.matrix.shape[1], 1e-290, 0 * start  # for any underflow
    for j in range(0, width, DEPTH):
        depth = min(DEPTH, width - j)
        by_row, by_column, own_size = pack(x, start, stop, j, depth, weights)
        left, right = (
            (weights.packed, zero, by_row, by_column),
            (weights.matrix, j * outputs, outputs),
        )
        shape = stop - start, outputs, depth
        multiply((weights.by_row, zero, outputs), left, right, shape, weights.panel)
        size += own_size
    return size


def add_packed_gradient(x: Layout, start: int, stop: int, gradient: ByFeature) -> None:
    width = count_columns(x)
    outputs, zero = gradient.matrix.shape[1], 0 * start
    for j in range(0, width, DEPTH):
        height = min(DEPTH, width - j)
        by_row, by_column, _ = pack(x, start, stop, j, height, gradient)
        left, right = (gradient.packed, zero, by_column, by_row), (gradient.by_row, zero, outputs)
        shape = height, outputs, stop - start
        multiply((gradient.matrix, j * outputs, outputs), left, right, shape, gradient.panel)
