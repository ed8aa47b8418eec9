"""Steps, their sizes and their penalties, as the gradient-descent solvers share them."""

import numpy as np
from numpy import ndarray

from ..data.rows import EMPTY
from ..data.scaling import Scaling
from ..kernels.sgd import Schedule, upkeep
from .state import Settings, State

NO_AVERAGE = np.empty((0, 0))


def literal_schedule(settings: Settings, rate: float, weight: float, period: int) -> Schedule:
    """w ← (1 − rate·l2)·w − rate·gradient, then the L1 threshold; `weight` rows share the penalty.

    The kernels take a step and then divide by 1 + rate·l2. A slightly longer step makes that the
    same rule. Where the penalty alone would flip w's sign, the division stands, as it is stable.
    """
    if not (settings.l1 or settings.l2):
        return Schedule(rate, np.inf, 0.0, float(settings.fit_intercept), 0, 0.0, 0.0, EMPTY)
    l1, l2 = settings.l1 / weight, settings.l2 / weight
    kept = 1 - period * rate * l2
    kept = kept if kept > 0 else 1.0
    return Schedule(rate / kept, np.inf, 0.0, settings.fit_intercept * kept, period, l1, l2, EMPTY)


def scaled_schedule(
    settings: Settings,
    scaling: Scaling,
    weight: float,
    period: int,
    rates: tuple[float, float, float],
    curvature: float = 0.0,
) -> Schedule:
    """Steps in standard coordinates, with the penalty still on the raw weights."""
    penalties = settings.l1 / weight, settings.l2 / weight, scaling.scale
    return Schedule(*rates, float(settings.fit_intercept), period, *penalties, curvature)


def full_step(schedule: Schedule, weights: ndarray, gradient: ndarray) -> ndarray:
    moved = weights - schedule.rate * gradient
    if schedule.bias_input != 1:
        moved[:, -1] = weights[:, -1] - schedule.rate * schedule.bias_input * gradient[:, -1]
    if schedule.period and (schedule.l1 or schedule.l2):
        upkeep(schedule, 1, moved, NO_AVERAGE)
    return moved


def has_settled(settings: Settings, state: State, value: float, promised: float = 0.0) -> bool:
    fall, state.scalars["best"] = state.scalars.get("best", np.inf) - value, value
    return settings.tol is not None and max(abs(fall), promised) <= settings.tol * value
