"""Column statistics that merge, and the standard coordinates that follow from them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import NonFiniteError
from ..kernels.moments import choose_scaling, finish_moments, merge_moments
from ..layouts import columns, dense, sparse
from .block import Block
from .scaling import Scaling


class Moments(NamedTuple):
    weight: float
    table: ndarray  # its rows are the three properties below

    @property
    def nonzero(self) -> ndarray:
        """The weight of each column's non-zero values."""
        return self.table[0]

    @property
    def mean(self) -> ndarray:
        return self.table[1]

    @property
    def deviation(self) -> ndarray:
        """Σ weight·(x − mean)²."""
        return self.table[2]

    @property
    def variance(self) -> ndarray:
        return self.table[2] / self.weight

    def __add__(self, other: "Moments") -> "Moments":  # type: ignore[override]
        if not (self.weight and other.weight):
            return self if self.weight else other
        merge_moments(table := self.table.copy(), self.weight, other.table, other.weight)
        return Moments(self.weight + other.weight, table)

    def scaling(self, n_numeric: int, *, center: bool, n_dense: int = 0) -> Scaling:
        """Give each column values near ±1.

        Past the first `n_dense` columns, only those that are largely non-zero are centred, so
        sparse rows stay sparse. The rest are scaled by their non-zero values, which keeps a rare
        feature from dominating its rows. Category codes, from `n_numeric` on, stay as they are.
        """
        shift, scale = np.empty((2, self.table.shape[1]))
        counts = n_dense * center, n_numeric * center, n_numeric
        norm = choose_scaling(self.table, self.weight, *counts, shift, scale)
        if not math.isfinite(norm):
            raise NonFiniteError
        return Scaling(shift, scale, norm)


def block_moments(block: Block) -> Moments:
    """Sum about the block's first row, so that offsets do not cancel and constants are exact."""
    rows, weights = block.rows, block.weights
    weight = block.total_weight
    sums = np.zeros((3, rows.width))
    if not weight:
        return Moments(0.0, sums)
    first = int(weights.argmax()) if len(weights) else 0
    if rows.sparse is None and type(rows.dense) is ndarray:
        dense.add_moments(rows.dense, weights, pivot := rows.dense[first], sums)
    else:
        _add_parts(block, first, weight, pivot := np.zeros(rows.width), sums)
    finish_moments(sums, pivot, weight)
    return Moments(weight, sums)


def _add_parts(block: Block, first: int, weight: float, pivot: ndarray, sums: ndarray) -> None:
    rows, d = block.rows, block.rows.n_dense
    if rows.sparse is not None:
        _add_sparse(rows.sparse, block.weights, first, weight, pivot, sums)
    if d:
        pivot[:d] = rows.dense_part.take(np.array([first])).dense[0]
        layout = columns if rows.by_columns else dense
        layout.add_moments(rows.dense, block.weights, pivot, sums)


def _add_sparse(
    part: sparse.Sparse, weights: ndarray, first: int, weight: float, pivot: ndarray, sums: ndarray
) -> None:
    entries = slice(part.starts[first], part.starts[first + 1])
    used = part.indices[entries]
    pivot[used] = 1.0 if part.values is None else part.values[entries]
    if part.starts[-1] - part.starts[0] < len(pivot):
        sparse.add_moments(part, weights, pivot, sums.T)
    else:  # a copy that keeps each column's figures in one cache line pays for itself
        by_column = np.zeros((len(pivot), 4))
        by_column[used, 3] = pivot[used]
        sparse.add_moments(part, weights, by_column[:, 3], by_column)
        sums[:] = by_column.T[:3]
    zeros = weight - sums[0, used]
    zeros[np.abs(zeros) < 1e-12 * weight] = 0.0
    sums[1, used] -= zeros * pivot[used]
    sums[2, used] += zeros * pivot[used] ** 2


def number_moments(n_numeric: int, block: Block) -> Moments:
    """Measure the first `n_numeric` features alone."""
    if n_numeric > block.rows.n_dense:
        weight, table = block_moments(block)
        return Moments(weight, np.ascontiguousarray(table[:, :n_numeric]))
    if not n_numeric:
        return Moments(block.total_weight, np.zeros((3, 0)))
    return block_moments(block._replace(rows=block.rows.dense_part))


class Variation(NamedTuple):
    """The mean and the variance of some values, or of each row of them."""

    weight: float
    mean: Any
    variance: Any

    @classmethod
    def of(cls, values: ndarray, weights: ndarray) -> "Variation":
        """`weights` may be empty."""
        if not len(weights):
            return cls(values.shape[-1], values.mean(axis=-1), values.var(axis=-1))
        shares = weights / (weights.sum() or 1)
        mean = np.einsum("...i,i", values, shares)
        variance = np.einsum("...i,i", (values - mean[..., None]) ** 2, shares)
        return cls(float(weights.sum()), mean, variance)

    def weighing(self, weight: float) -> "Variation":
        return self._replace(weight=weight)

    def __add__(self, other: "Variation") -> "Variation":  # type: ignore[override]
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / (weight or 1)
        variance = (1 - share) * (self.variance + share * gap * gap) + share * other.variance
        return Variation(weight, self.mean + share * gap, variance)
