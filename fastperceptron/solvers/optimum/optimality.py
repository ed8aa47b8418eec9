"""The tests behind the verdict "optimum".

A small predicted gain proves nothing by itself: an outlier's curvature can be huge here, and gone
one step on. So it counts only if the curvature holds up along the step.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data import typical
from ...data.moments import block_moments
from ...data.sampling import join_picked, sample
from ...simd.sums import inner
from ..driver import Pass, Steps
from .curvature import COLLAPSE, Curvature
from .local import Local, Point
from .modeller import Modeller, step_of

UNBOUNDED_TOL = 1e-9  # weights that grow without end are sought while their slope is above noise
_NEGLIGIBLE_LEVERAGE = 1e-6
_EXTREME = 100  # times the usual size
_SATURATED = 1e-7  # a mean curvature


def gap_bound(local: Local, here: Point) -> float:
    """An L2 penalty bounds the distance to the minimum, whatever the loss's curvature.

    The intercept has no penalty, and counts by the curvature of the rarest class.
    """
    objective, gradient, moments = local.problem.objective, here.gradient, local.moments
    if objective.l1 or not np.all(objective.l2) or not moments.weight:
        return math.inf
    by_intercept = math.sqrt(inner(gradient[-1], gradient[-1])) * objective.fit_intercept
    # Lengths are taken in the metric of the penalty.
    slopes, means, ridge = gradient[:-1], moments.mean, objective.ridge
    if np.ndim(ridge):
        slopes, means, ridge = slopes / np.sqrt(ridge)[:, None], means / np.sqrt(ridge), 1.0
    slope = math.sqrt(inner(slopes, slopes)) + math.sqrt(inner(means, means)) * by_intercept
    weights = local.problem.dataset.tally.weights
    least_curvature = moments.weight * weights[weights > 0].min() / weights.sum()
    return 0.5 * slope**2 / ridge + by_intercept**2 / least_curvature


class Finding(NamedTuple):
    is_optimum: bool
    is_marching: bool = False
    unbounded: ndarray | None = None  # the features that have no finite best weight


def _unbounded(local: Local, moves: ndarray) -> Steps[ndarray]:
    """Return the features whose rows have all saturated, or that a step still moves by much."""
    curvatures, is_saturated = local.moments.nonzero, np.zeros(len(moves) - 1, bool)
    if (curvatures < _SATURATED * local.problem.dataset.total_weight).any():
        is_saturated = curvatures < _SATURATED * (yield Pass(block_moments)).nonzero
    if (is_saturated & local.problem.held[:-1, 0]).any():  # all its category's other levels move
        return np.flatnonzero(is_saturated)
    sizes = np.abs(moves[:-1]).max(axis=1)
    return np.flatnonzero(is_saturated | (sizes > max(0.1 * sizes.max(), 0.01)))


def _is_ruled_by_outliers(local: Local) -> Steps[bool]:
    """Say whether some column's curvature, or all of it, comes from a few extreme rows."""
    dataset = local.problem.dataset
    block = join_picked((yield Pass(sample(dataset, typical.ROWS, local.problem.seed)))).block
    usual = typical.centres_and_spreads(block.rows)[1]
    usual_weight = np.median(block.weights) * block.rows.count
    is_extreme = (local.typical_values[:-1] > _EXTREME * usual) & (usual > 0)
    return bool(is_extreme.any() or dataset.total_weight > _EXTREME * usual_weight)


def _may_vouch(modeller: Modeller) -> Steps[bool]:
    """A preconditioner that sees only part of the Hessian can overlook a flat direction."""
    own, problem = modeller.strategy, modeller.problem
    if own.is_whole_hessian or problem.objective.l1:
        return True
    if not own.sees_correlations and modeller.has_matrix_ahead:
        return False
    if own.sees_correlations and problem.outputs == 1:
        return True
    if not modeller.has_met_outliers:
        modeller.has_met_outliers = yield from _is_ruled_by_outliers(modeller.local)
    return not modeller.has_met_outliers


def judge(
    modeller: Modeller, here: Point, step: ndarray, gain: float, enough: float
) -> Steps[Finding]:
    """Say whether a model's promise of little gain can be believed."""
    objective, ahead = modeller.problem.objective, here.weights + step
    if not (yield from _may_vouch(modeller)):
        if modeller.has_matrix_ahead:
            modeller.go_on_to_matrix()
        return Finding(False)  # and only the gap's bound can end this strategy
    local = modeller.local.at(here.weights)
    lost, count = yield from local.collapse(ahead, COLLAPSE)
    # Only a whole Hessian sees the directions in which rows of little leverage can matter.
    if not count or (lost <= _NEGLIGIBLE_LEVERAGE and not local.trusts_sample):
        if gain > enough or objective.is_penalised or objective.loss.is_quadratic:
            return Finding(gain <= enough)
        return Finding(True, False, (yield from _unbounded(local, 0 * step)))
    # The loss is convex, so a model without the collapsing curvature promises at least as much.
    lasting = yield from local.moved(Curvature(objective.loss, here.weights, ahead))
    _, gain = yield from step_of(modeller.strategy.model(lasting, modeller.model), here)
    if objective.is_penalised:
        return Finding(gain <= enough, gain > enough)
    if gain > max(enough, UNBOUNDED_TOL * here.value):
        return Finding(False, True)
    return Finding(
        True, False, (yield from _unbounded(lasting, step * local.typical_values[:, None]))
    )
