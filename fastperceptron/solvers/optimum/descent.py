"""The descent: model the objective, step to the model's minimum, and never go uphill."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...kernels.gradient import add_penalty
from ...simd.sums import inner
from ..driver import Solver, Steps
from ..objective import Probe
from . import line_search
from .local import Point, Problem
from .modeller import FAR, Modeller
from .optimality import UNBOUNDED_TOL, gap_bound, judge

_SUM_ROUNDING = 1e-14  # of a summed loss, relative to it
_MOST_TRIALS = 8  # of one step's length
_MOST_IDLE_ROUNDS = 8  # of a strategy's patience
_LEAST_TOL = 1e-9  # that is insisted on where rounding is in the way


class Progress(NamedTuple):
    """The best point after one more pass."""

    weights: ndarray
    point: Point  # whose figures are reported. The weights may lie one last, tiny step further
    verdict: str | None = None
    unbounded: ndarray | None = None


def visit(problem: Problem, weights: ndarray, probe: Probe | None) -> Steps[Point]:
    found = yield problem.objective.pass_at(weights.T, probe)
    gradient = found.gradient.T
    penalty = add_penalty(weights, problem.lasso, problem.ridge, gradient)
    return Point(weights, found.loss + penalty, gradient, found)


def repriced(point: Point, old: Problem, new: Problem) -> Point:
    """Return the same point under another penalty, which takes no pass."""
    gradient = point.gradient - old.ridge[:, None] * point.weights
    penalty = add_penalty(point.weights, new.lasso, new.ridge, gradient)
    return Point(point.weights, point.found.loss + penalty, gradient, point.found)


def visit_to_rebuild(modeller: Modeller, weights: ndarray) -> Steps[Point]:
    return (yield from visit(modeller.problem, weights, (yield from modeller.probe(weights))))


def _advance(
    modeller: Modeller, here: Point, step: ndarray, gain: float, noise: float
) -> Steps[Point | None]:
    """Return a point along the step that is no higher, if there is one."""
    objective, local = modeller.problem.objective, modeller.local
    rebuilds = yield from modeller.wants_rebuilding(here)
    is_bent = modeller.is_marching or (local.trusts_sample and gain > FAR * here.value)
    if modeller.is_new and is_bent and not objective.loss.is_quadratic:
        step = step * (yield from line_search.estimate(local, here, step))
    elif gain > 1.001 * here.value:  # the objective cannot fall below zero
        step = step * (here.value / gain)
    for trial in range(_MOST_TRIALS):
        weights = here.weights + step
        probe = (yield from modeller.probe(weights)) if rebuilds else None
        there = yield from visit(modeller.problem, weights, probe)
        if (rise := there.value - here.value) >= 0:
            growth = (np.abs(weights) - np.abs(here.weights)).sum(axis=1)
            by_l1 = inner(modeller.problem.lasso, growth)
            slopes = [inner(point.gradient, step) + by_l1 for point in (here, there)]
            # Where rounding hides the change, the slopes still show it.
            rise = rise if rise > noise else sum(slopes) / 2
        if rise <= 0:
            modeller.model.learn(step, there.gradient - here.gradient)
            return there
        yield Progress(here.weights, here)
        if trial > 1 and -slopes[0] <= noise:
            break
        step = step * (share := (yield from line_search.shorten(local, here, step, rise, slopes)))
        if not share:
            break
    return None


def descend(modeller: Modeller, here: Point, tol: float) -> Solver:
    """Yield after each pass. The pass at `here` must have carried the modeller's probe."""
    objective, idle, least_gain = modeller.problem.objective, 0.0, math.inf
    while not objective.separates(here.found):
        if here.found.probed is not None:
            modeller.rebuild(here)
            here = here._replace(found=here.found._replace(probed=None))
        step, gain = yield from modeller.step(here)
        local, wanted = modeller.local, tol * here.value
        if gain <= wanted and not local.trusts_sample and gap_bound(local, here) <= wanted:
            yield Progress(here.weights, here, "optimum")
            return

        is_near = gain <= 1e-6 * here.value or modeller.is_new or idle
        rounding = local.score_rounding(here.weights) if is_near else 0.0
        enough = modeller.strategy.trust * wanted + 4 * rounding
        if is_stuck := idle >= _MOST_IDLE_ROUNDS:
            enough = max(wanted, _LEAST_TOL * here.value) + 1e4 * rounding
        may_be_unbounded = local.trusts_sample and modeller.is_new and not objective.is_penalised
        if gain <= max(enough, UNBOUNDED_TOL * here.value * may_be_unbounded):
            if (yield from modeller.is_stale(here.weights)):
                yield Progress(here.weights, here)
                here = yield from visit_to_rebuild(modeller, here.weights)
                continue
            finding = yield from judge(modeller, here, step, gain, enough)
            if finding.is_optimum:
                yield Progress(here.weights + step, here, "optimum", finding.unbounded)
                return
            modeller.is_marching = finding.is_marching
        if is_stuck and modeller.has_matrix_ahead:
            modeller.go_on_to_matrix()
            idle = 0.0
        elif is_stuck and not (modeller.is_marching and idle < 2 * _MOST_IDLE_ROUNDS):
            yield Progress(here.weights, here, "stalled")
            return
        yield Progress(here.weights, here)

        noise = _SUM_ROUNDING * here.value + math.sqrt(rounding * here.value) + rounding
        if (there := (yield from _advance(modeller, here, step, gain, noise))) is None:
            idle += _MOST_IDLE_ROUNDS / 2
            there = yield from visit_to_rebuild(modeller, here.weights)
        elif (
            there.value
            < here.value - max(noise, 0.01 * _LEAST_TOL * here.value * local.trusts_sample)
            or gain < 0.5 * least_gain
        ):
            idle, least_gain = 0.0, gain
        else:
            idle += 1 / modeller.strategy.patience
        modeller.is_marching &= gain < 1e-3 * here.value
        here = there
    yield Progress(here.weights, here, "separated")
