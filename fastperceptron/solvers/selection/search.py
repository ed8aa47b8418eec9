"""The search for the C with the lowest held-out loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ..objective import Objective
from .validation import Plan, Validator

_LEVEL = 1e-4  # a relative change in the loss that is not worth following
_WORTH_REFINING = 0.01
_SHORT_STEP = 10**0.5
_PAUSE = 1.05  # times the lowest loss
_MOST_STRENGTHS = 30
_NEGLIGIBLE = 100  # times the penalty, the curvature of the narrowest column


class Selection(NamedTuple):
    strengths: ndarray  # the values of C
    losses: ndarray
    std_errors: ndarray

    @property
    def best(self) -> float:
        """Of equals, the strongest penalty."""
        return float(self.strengths[np.lexsort((self.strengths, self.losses))[0]])


def _rounded(strength: float) -> float:
    return float(f"{strength:.2g}")


def _variances(validator: Validator) -> ndarray:
    """Return those of the numbers that vary, in the penalty's units."""
    variances, scale = validator.moments.variance, validator.scale
    variances = variances if scale is None else variances / scale[: len(variances)] ** 2
    return variances[variances > 1e-28 * validator.moments.mean**2]


def _first_strengths(plan: Plan, validator: Validator) -> list[float]:
    """Start with strong penalties, which are the quickest to fit."""
    dataset, objective = validator.dataset, plan.objective
    # A penalty of the rows' mean ‖x‖² suits scores that vary by about 1.
    terms = dataset.encoder.schema.terms
    length = _variances(validator).sum() + sum(term.is_bounded for term in terms)
    typical = 10.0 ** round(-math.log10(length or 1.0))
    if (
        objective.l1
        and (empty := _emptying_strength(plan, validator)) > typical / 100 * objective.l2
    ):
        return [_rounded(empty * 10 ** (k / 2)) for k in range(3)]
    return [_rounded(typical * 10.0**k) for k in range(3)]


def _emptying_strength(plan: Plan, validator: Validator) -> float:
    """Return the C up to which L1 keeps every weight at zero."""
    dataset = validator.dataset
    objective: Objective = plan.objective._replace(scale=validator.scale).within(dataset.places)
    null = np.zeros((plan.outputs, dataset.width + 1), order="F")
    null[:, -1] = objective.best_intercepts(dataset.tally) * objective.fit_intercept
    slopes = np.abs(dataset.map(objective.pass_at(null).task).gradient[:, :-1]).max(axis=0)
    return 1 / (float((slopes / objective.lasso).max()) or 1.0)


def _further(tried: dict[float, float], step: float, reach: float) -> float | None:
    """Return a C beyond those tried, if the lowest loss may lie there.

    From `reach` on, the penalty lets even the narrowest column count.
    """
    strengths, best = sorted(tried), min(tried, key=tried.__getitem__)

    def is_level(a: float, b: float) -> bool:
        return abs(tried[a] - tried[b]) <= _LEVEL * tried[best]

    earlier, before, last = strengths[-3:]
    # Between columns of very different scales the loss can pause, and then fall again.
    if last < reach and tried[last] < _PAUSE * tried[best]:
        return _rounded(last * step)
    if last < 3 * best and not is_level(last, before):
        # Weak penalties are the dearest to fit, so near the bottom the steps are short.
        is_flattening = tried[before] - tried[last] < (tried[earlier] - tried[before]) / 2
        return _rounded(last * (_SHORT_STEP if is_flattening else step))
    if best == strengths[0] and not is_level(best, strengths[1]):
        return _rounded(best / step)
    return None


def _between(tried: dict[float, float], least_step: float) -> float | None:
    """Return a C in the wider gap beside the best, if the loss could be much lower there."""
    strengths = sorted(tried)
    at = strengths.index(best := min(tried, key=tried.__getitem__))
    if not 0 < at < len(strengths) - 1:
        return None
    below, above = strengths[at - 1], strengths[at + 1]
    step, other = max((best / below, below), (above / best, above))
    is_worth_it = max(tried[below], tried[above]) > (1 + _WORTH_REFINING) * tried[best]
    return _rounded(math.sqrt(best * other)) if is_worth_it and step > 1.1 * least_step else None


def choose(
    plan: Plan, dataset: Dataset, strengths: Sequence[float] | None
) -> tuple[Selection, ndarray | None]:
    """Try the given values of C, or with None search. Also returns the penalty's scale."""
    validator = Validator(plan, dataset, wants_moments=strengths is None)
    results: dict[float, tuple[float, float]] = {}

    def attempt(some: Sequence[float]) -> dict[float, float]:
        results.update(zip(some, validator.losses(some), strict=True))
        return {strength: loss for strength, (loss, _) in results.items()}

    tried = attempt(sorted(set(strengths or _first_strengths(plan, validator))))
    if strengths is None:
        narrowest = _variances(validator)[: dataset.n_dense].min(initial=math.inf)
        reach = _NEGLIGIBLE / dataset.total_weight / narrowest
        step = _SHORT_STEP if plan.objective.l1 else 10.0
        while len(tried) < _MOST_STRENGTHS and (strength := _further(tried, step, reach)):
            tried = attempt([strength])
        least_step = _SHORT_STEP ** (0.25 if validator.is_cheap else 1)
        while len(tried) < _MOST_STRENGTHS and (strength := _between(tried, least_step)):
            tried = attempt([strength])
    order = strengths or sorted(tried)
    losses, std_errors = np.array([results[strength] for strength in order]).T
    return Selection(np.array(order, float), losses, std_errors), validator.scale
