"""The objective of the gradient models, and one pass that evaluates it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..errors import NonFiniteError
from ..features.labels import Tally
from ..kernels.gradient import RowMeasures, Tile, loss_and_gradient
from ..layouts.storage import EMPTY, frozen
from ..losses.base import Loss
from ..simd.sums import inner
from .driver import Pass


class Probe(Protocol):
    """Further work for a pass, on what it has measured of each row."""

    @property
    def norm(self) -> tuple[ndarray, ndarray, float] | None:
        """The arguments of `Rows.norms`, if it needs those."""

    def __call__(self, block: Block, traces: ndarray, norms: ndarray) -> Any: ...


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


@dataclass
class Evaluate:
    """The task that gives an `Evaluation`."""

    loss: Loss
    weights: ndarray
    probe: Probe | None

    def __call__(self, block: Block) -> Evaluation:
        return evaluate_together([self], self.weights, block, block.weights[None])[0]


def evaluate_together(
    tasks: Sequence[Evaluate], weights: ndarray, block: Block, row_weights: ndarray
) -> list[Evaluation]:
    """`weights` stacks those of the tasks, and `row_weights` has a row for each."""
    rows, loss, gradient = block.rows, tasks[0].loss, np.zeros(weights.shape, order="F")
    curvatures = np.empty((len(tasks), rows.count * any(task.probe for task in tasks)))
    wanted = [task.probe and task.probe.norm for task in tasks]
    measures = RowMeasures(curvatures, EMPTY, EMPTY, EMPTY)
    if wanted[0]:  # the kernel has room for one set of norms
        measures = RowMeasures(curvatures, np.full(rows.count, wanted[0][2]), *wanted[0][:2])
    taken, tile_rows = rows.for_kernels(weights)
    added = gradient if taken is weights else taken._replace(matrix=gradient.T)
    tile, totals = Tile.of_shape(len(weights), tile_rows), np.zeros((len(tasks), 2))
    data = rows.layout, block.targets, frozen(row_weights)
    loss_and_gradient(loss, *data, taken, loss.boundary, tile, added, measures, totals)
    found, outputs = [], len(weights) // len(tasks)
    for k, (summed, n_unsure) in enumerate(totals.tolist()):
        if not math.isfinite(summed):
            raise NonFiniteError
        own, probe, norm = block._replace(weights=row_weights[k]), tasks[k].probe, wanted[k]
        norms = EMPTY if not norm else rows.norms(*norm) if k else measures.norms
        probed = probe(own, curvatures[k], norms) if probe else None
        own_gradient = np.asfortranarray(gradient[k * outputs : (k + 1) * outputs])
        found.append(Evaluation(summed, int(n_unsure), own.total_weight, own_gradient, probed))
    return found


class Objective(NamedTuple):
    """Σ loss + l1·‖v‖₁ + ½·Σ l2·v², for v = scale·w. The intercept is free of both."""

    loss: Loss
    fit_intercept: bool
    l1: float
    l2: Any  # one number, or one for each feature
    scale: ndarray | None = None  # None: 1 for every feature

    @property
    def is_penalised(self) -> bool:
        return not isinstance(self.l2, float) or bool(self.l1 or self.l2)

    @property
    def lasso(self) -> Any:
        """The L1 penalty on the weights as they are."""
        return self.l1 if self.scale is None else self.l1 * self.scale

    @property
    def ridge(self) -> Any:
        return self.l2 if self.scale is None else self.l2 * self.scale**2

    def times(self, factor: float) -> "Objective":
        """Strengthen the penalty."""
        return self._replace(l1=self.l1 * factor, l2=self.l2 * factor)

    def within(self, places: ndarray | None) -> "Objective":
        """Keep some of the features. None keeps them all."""
        return (
            self
            if places is None or self.scale is None
            else self._replace(scale=self.scale[places])
        )

    def penalty(self, weights: ndarray) -> float:
        if not self.is_penalised:
            return 0.0
        own = weights.T[:-1]  # in one piece, for one output and in Fortran order
        flat = (own if self.scale is None else own * self.scale[:, None]).ravel()
        value = self.l1 * float(np.abs(flat).sum()) if self.l1 else 0.0
        return value + 0.5 * self.l2 * inner(flat, flat)

    def pass_at(self, weights: ndarray, probe: Probe | None = None) -> Pass:
        """Ask for an `Evaluation`, which leaves the penalty out."""
        return Pass(Evaluate(self.loss, weights, probe))

    def best_intercepts(self, tally: Tally) -> ndarray:
        return self.loss.best_constant(tally.weights, tally.target_sum)

    def separates(self, evaluation: Evaluation) -> bool:
        """Say whether every row is right and nothing holds the weights back: no optimum exists."""
        return not (evaluation.n_unsure or self.is_penalised)

    def figures(self, loss: float, weight: float, weights: ndarray) -> dict[str, float]:
        return {"loss": loss / weight, "objective": (loss + self.penalty(weights)) / weight}
