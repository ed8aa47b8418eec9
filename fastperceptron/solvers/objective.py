"""The objective of the gradient models, and one pass that evaluates it."""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..errors import NonFiniteError
from ..features.labels import Tally
from ..kernels.gradient import RowMeasures, Tile, loss_and_gradient
from ..layouts.storage import EMPTY
from ..losses.base import Loss
from ..simd.sums import inner
from .driver import Pass

_NOTHING = RowMeasures(EMPTY, EMPTY, EMPTY, EMPTY)


class Probe(Protocol):
    """Further work for a pass, on what it has measured of each row."""

    def measures(self, count: int) -> RowMeasures: ...

    def __call__(self, block: Block, measures: RowMeasures) -> Any: ...


class Evaluation(NamedTuple):
    loss: float  # summed over the rows, without the penalty
    n_unsure: int  # rows that may be misclassified
    weight: float
    gradient: ndarray  # (outputs, features + 1), in Fortran order
    probed: Any

    @property
    def mean_gradient(self) -> ndarray:
        return np.divide(self.gradient, self.weight, order="C")

    def __add__(self, other: "Evaluation") -> "Evaluation":  # type: ignore[override]
        probed = None if self.probed is None else self.probed + other.probed
        sums = self.loss + other.loss, self.n_unsure + other.n_unsure, self.weight + other.weight
        return Evaluation(*sums, self.gradient + other.gradient, probed)


def evaluate(loss: Loss, weights: ndarray, probe: Probe | None, block: Block) -> Evaluation:
    rows, gradient = block.rows, np.zeros(weights.shape, order="F")
    measures = probe.measures(rows.count) if probe else _NOTHING
    taken, tile_rows = rows.for_kernels(weights)
    added = gradient if taken is weights else taken._replace(matrix=gradient.T)
    tile = Tile.of_shape(len(weights), tile_rows)
    data = rows.layout, block.targets, block.weights
    summed, n_unsure = loss_and_gradient(loss, *data, taken, loss.boundary, tile, added, measures)
    if not math.isfinite(summed):
        raise NonFiniteError
    probed = probe(block, measures) if probe else None
    return Evaluation(summed, n_unsure, block.total_weight, gradient, probed)


class Objective(NamedTuple):
    """Σ loss + l1·‖w‖₁ + ½·Σ l2·w². The intercept is free of both."""

    loss: Loss
    fit_intercept: bool
    l1: float
    l2: Any  # one number, or one for each feature

    @property
    def is_penalised(self) -> bool:
        return not isinstance(self.l2, float) or bool(self.l1 or self.l2)

    def penalty(self, weights: ndarray) -> float:
        if not self.is_penalised:
            return 0.0
        own = weights.T[:-1]  # in one piece, for one output and in Fortran order
        flat = own.ravel()
        value = self.l1 * float(np.abs(flat).sum()) if self.l1 else 0.0
        if isinstance(self.l2, float):
            return value + 0.5 * self.l2 * inner(flat, flat)
        return value + 0.5 * float(np.einsum("jk,jk,j->", own, own, self.l2))

    def pass_at(self, weights: ndarray, probe: Probe | None = None) -> Pass:
        """Ask for an `Evaluation`, which leaves the penalty out."""
        return Pass(partial(evaluate, self.loss, weights, probe))

    def best_intercepts(self, tally: Tally) -> ndarray:
        return self.loss.best_constant(tally.weights, tally.target_sum)

    def separates(self, evaluation: Evaluation) -> bool:
        """Say whether every row is right and nothing holds the weights back: no optimum exists."""
        return not (evaluation.n_unsure or self.is_penalised)

    def figures(self, loss: float, weight: float, weights: ndarray) -> dict[str, float]:
        return {"loss": loss / weight, "objective": (loss + self.penalty(weights)) / weight}
