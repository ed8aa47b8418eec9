"""The objective of the gradient models, and one pass that evaluates it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.labels import Tally
from ..data.rows import EMPTY
from ..errors import NonFiniteError
from ..kernels.blocks import loss_and_gradient
from ..kernels.losses import LogLoss, Loss, SoftmaxLoss, SquaredLoss
from ..kernels.summation import weight_norms

Probe = Callable[[Block, ndarray, ndarray], Any]  # of a block, the weights and the rows' curvatures

_MOST_CURVATURE = {LogLoss: 0.25, SoftmaxLoss: 0.5, SquaredLoss: 1.0}


def positives(n_classes: int) -> ndarray:
    """Return the class that each output of a one-vs-rest model stands for."""
    return np.arange(1, 2) if n_classes == 2 else np.arange(n_classes)


def most_curvature(loss: Loss) -> float:
    return _MOST_CURVATURE[type(loss)]


def best_intercepts(loss: Loss, tally: Tally) -> ndarray:
    """Return the optimum of a model with no features."""
    total = tally.weights.sum()
    if isinstance(loss, SquaredLoss):
        return np.array([tally.target_sum / total])
    shares = np.minimum(np.maximum(tally.weights / total, 1e-12), 1 - 1e-12)
    if isinstance(loss, SoftmaxLoss):
        return np.log(shares) - np.log(shares).mean()
    return np.log(shares / (1 - shares))[loss.positives]


class Evaluation(NamedTuple):
    loss: float  # summed over the rows, without the penalty
    doubtful: int  # rows that may be misclassified
    weight: float
    gradient: ndarray
    curvature: Any  # what the probe found

    def __add__(self, other: "Evaluation") -> "Evaluation":  # type: ignore[override]
        curvature = None if self.curvature is None else self.curvature + other.curvature
        sums = self.loss + other.loss, self.doubtful + other.doubtful, self.weight + other.weight
        return Evaluation(*sums, self.gradient + other.gradient, curvature)


@dataclass
class _Evaluate:
    loss: Loss
    weights: ndarray
    probe: Probe | None

    def __call__(self, block: Block) -> Evaluation:
        rows, weights = block.rows, self.weights
        gradient = np.zeros(weights.shape)
        curvatures = np.empty(rows.count) if self.probe else EMPTY
        scratch = np.empty((len(weights) + 2, rows.tile))
        summed, doubtful = loss_and_gradient(
            self.loss, rows.dense, rows.sparse, block.targets, block.weights,
            weights, scratch, gradient, curvatures,
        )  # fmt: skip
        if not math.isfinite(summed):
            raise NonFiniteError
        weight = float(block.weights.sum()) if len(block.weights) else rows.count
        found = self.probe(block, weights, curvatures) if self.probe else None
        return Evaluation(summed, doubtful, weight, gradient, found)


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
        l2, factors = (self.l2, EMPTY) if isinstance(self.l2, float) else (1.0, self.l2)
        absolute, squared = weight_norms(weights, factors)
        return self.l1 * absolute + 0.5 * l2 * squared

    def evaluate(
        self, dataset: Dataset, weights: ndarray, probe: Probe | None = None
    ) -> Evaluation:
        """Make one pass. The result leaves the penalty out."""
        return dataset.map(_Evaluate(self.loss, weights, probe))

    def separates(self, evaluation: Evaluation) -> bool:
        """Say whether every row is right and nothing holds the weights back: no optimum exists."""
        return not (evaluation.doubtful or self.is_penalised or isinstance(self.loss, SquaredLoss))

    def figures(self, loss: float, weight: float, weights: ndarray) -> dict[str, float]:
        return {"loss": loss / weight, "objective": (loss + self.penalty(weights)) / weight}
