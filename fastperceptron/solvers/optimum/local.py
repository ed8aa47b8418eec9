"""A problem, and what is known of its curvature at one point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.moments import Moments
from ...data.scaling import Scaling
from ...errors import NonFiniteError
from ...simd.sums import inner
from ..driver import Pass, Steps
from ..objective import Evaluation, Objective
from .curvature import Curvature, Leverage

EPSILON = 2.0**-53
_MOST_EVEN = 8  # times a mean row's leverage
_LEAST_CURVATURE = 1e-280


@dataclass(frozen=True)
class Problem:
    objective: Objective
    dataset: Dataset
    held: ndarray  # the weights that stay as they start
    seed: int

    @property
    def outputs(self) -> int:
        return self.held.shape[1]

    @cached_property
    def ridge(self) -> ndarray:
        """The L2 penalty's curvature for each feature, and the intercept."""
        ridge = np.zeros(len(self.held))
        ridge[:-1] = self.objective.ridge
        return ridge

    @cached_property
    def lasso(self) -> ndarray:
        """The L1 penalty's slope, likewise."""
        lasso = np.zeros(len(self.held))
        if self.objective.l1:
            lasso[:-1] = self.objective.lasso
        return lasso


class Point(NamedTuple):
    weights: ndarray
    value: float  # with the whole penalty
    gradient: ndarray  # with its smooth part
    found: Evaluation


@dataclass(frozen=True)
class Local:
    """Models work about the columns' centre, which uncouples them from the intercept."""

    problem: Problem
    curvature: Curvature
    moments: Moments  # weighted by each row's mean curvature
    sample: Dataset | None
    trusts_sample: bool  # to stand for the data in every question about curvature

    def ask(self, task: Callable[[Block], Any]) -> Steps[Any]:
        if self.trusts_sample and self.sample:
            return self.sample.map(task)
        return (yield Pass(task))

    def at(self, weights: ndarray) -> "Local":
        """Move to weights so near that the moments still hold."""
        if weights is self.curvature.weights:
            return self
        return replace(self, curvature=Curvature(self.curvature.loss, weights))

    def moved(self, curvature: Curvature) -> Steps["Local"]:
        moments = yield from self.ask(curvature.moments)
        return Local(self.problem, curvature, moments, self.sample, self.trusts_sample)

    @cached_property
    def centring(self) -> Scaling:
        """Sparse columns stay as they are, unless they are mostly non-zero."""
        dataset, (weight, table) = self.problem.dataset, self.moments
        if not np.isfinite(table.sum()):
            raise NonFiniteError
        is_centred = 2 * self.moments.nonzero > weight
        is_centred[: dataset.n_dense], is_centred[dataset.n_numeric :] = True, False
        shift = self.moments.mean * (is_centred & self.problem.objective.fit_intercept)
        return Scaling(shift, np.ones(dataset.width))

    def _squares(self, center: Any) -> ndarray:
        weight, squares = self.moments.weight, np.empty(len(self.problem.held))
        squares[:-1] = self.moments.deviation + weight * (self.moments.mean - center) ** 2
        squares[-1] = weight
        return squares

    @cached_property
    def diagonal(self) -> ndarray:
        """The loss's curvature along each centred feature, for a mean output."""
        return self._squares(self.centring.shift)

    @cached_property
    def raw_diagonal(self) -> ndarray:
        """The same before centring, which is the scale of every rounding."""
        return self._squares(0.0)

    @cached_property
    def typical_values(self) -> ndarray:
        """The size of each centred feature's values, where they are not zero."""
        weights = np.append(self.moments.nonzero, self.moments.weight)
        return np.sqrt(self.diagonal / np.maximum(weights, 1e-300))

    @cached_property
    def is_constant(self) -> ndarray:
        """Mark the features that differ only by rounding. Their slope is rounding too."""
        return self.diagonal <= (4 * EPSILON) ** 2 * self.raw_diagonal + _LEAST_CURVATURE

    @cached_property
    def free(self) -> ndarray:
        """Mark the weights that a step may move."""
        is_moot = self.is_constant & (self.problem.ridge == 0) & (not self.problem.objective.l1)
        return ~(self.problem.held | is_moot[:, None])

    def leverage(self, flat: ndarray | None = None) -> Leverage:
        d, sizes = self.problem.dataset.n_dense, self.diagonal.copy()
        sizes[d:] = self.raw_diagonal[d:]  # sparse rows are not centred
        factors = 1 / (sizes + self.problem.ridge + EPSILON**1.5 * self.raw_diagonal + 1e-200)
        shift, total = self.centring.shift, inner(sizes, factors)
        return Leverage(shift, factors[:-1], factors[-1], max(total, 1.0), flat)

    def is_even(self) -> bool:
        """Say whether the sample stands for the data, and has no outlier and no rare column."""
        if not (self.trusts_sample and self.sample and self.sample.block):
            return False
        if self.is_constant.any() or self.sample.n_dense < self.sample.width:
            return False
        shares = self.leverage().of(self.sample.block.rows)
        return bool(shares.max() * self.moments.weight < _MOST_EVEN * (len(self.diagonal) + 10))

    def score_rounding(self, weights: ndarray) -> float:
        """Estimate Σ curvature·δz², where δz is the rounding of a score."""
        return EPSILON**2 * float(np.einsum("jk,jk,j->", weights, weights, self.raw_diagonal))

    @cached_property
    def _shifted(self) -> ndarray:
        return np.flatnonzero(self.centring.shift)

    def centre(self, gradient: ndarray) -> ndarray:
        """Overwrite a gradient with the same one about the centre."""
        gradient[self._shifted] -= self.centring.shift[self._shifted, None] * gradient[-1]
        return gradient

    def to_raw(self, step: ndarray) -> ndarray:
        """Overwrite a step about the centre with the same one in the columns' own terms."""
        step[-1] -= np.einsum("j,jk->k", self.centring.shift[self._shifted], step[self._shifted])
        return step

    def collapse(self, ahead: ndarray, share: float) -> Steps[ndarray]:
        """Return the leverage whose curvature collapses from here to `ahead`, and a count."""
        if self.curvature.loss.is_quadratic:
            return np.zeros(2)
        curvature = self.curvature._replace(ahead=ahead)
        return (yield from self.ask(partial(curvature.collapsed, self.leverage(), share)))
