"""Step sizes and penalties, as the two gradient rules share them."""

import math

import numpy as np

from ...data.scaling import Scaling
from ...kernels.sgd import Schedule
from ...layouts.storage import EMPTY
from ..objective import Objective

NO_AVERAGE = np.empty((0, 0))


def literal_schedule(objective: Objective, rate: float, weight: float, period: int) -> Schedule:
    """w ← (1 − rate·l2)·w − rate·gradient, then the L1 threshold; `weight` rows share the penalty.

    The kernels take a step and then divide by 1 + rate·l2. A slightly longer step makes that the
    same rule. Where the penalty alone would flip w's sign, the division stands, as it is stable.
    """
    l1, l2 = objective.l1 / weight, objective.l2 / weight
    kept = 1 - period * rate * l2
    kept = kept if kept > 0 and objective.scale is None else 1.0
    return Schedule(
        rate=rate / kept,
        max_rate=math.inf,
        decay=0.0,
        bias_input=objective.fit_intercept * kept,
        period=period if objective.is_penalised else 0,
        l1=l1,
        l2=l2,
        scale=EMPTY if objective.scale is None else objective.scale,
    )


def scaled_schedule(objective: Objective, scaling: Scaling, rate: float, weight: float) -> Schedule:
    """Steps in standard coordinates, with the penalty still on the raw weights."""
    penalties = objective.l1 / weight, objective.l2 / weight
    scale = scaling.scale if objective.scale is None else scaling.scale * objective.scale
    return Schedule(rate, math.inf, 0.0, float(objective.fit_intercept), 1, *penalties, scale)
