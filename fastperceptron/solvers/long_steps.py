"""Full-batch descent at a rate that follows the curvature, which falls as a classifier learns."""

import math

from numpy import ndarray

from ..data.dataset import Dataset
from ..data.rows import EMPTY
from ..data.scaling import Scaling
from ..kernels.sgd import Schedule
from ..kernels.summation import inner
from .objective import Objective, most_curvature
from .state import Report, Reports, Settings, State
from .steps import full_step, has_settled

_MOST_RATE = 2.0**30
_RISE = 1 + 1e-13  # more than rounding


def _measured_rate(step: ndarray, gradient_change: ndarray, most: float) -> float:
    """Invert the curvature along the last step, as Barzilai and Borwein do.

    Only powers of √2 are used, so that rounding in the sums does not feed back into the rate.
    """
    length, bend = inner(step, step), inner(step, gradient_change)
    if not (length > 0 and bend > 0):
        return 0.0
    return 2 ** (round(2 * math.log2(length / bend)) / 2) if length < most * bend else most


def descend(
    objective: Objective,
    settings: Settings,
    dataset: Dataset,
    state: State,
    safe: Schedule,
    scaling: Scaling,
) -> Reports:
    """Each pass tries a long step from the best point so far. If that fails, a safe one follows.

    The model is always that safe step, so it is sound wherever the fit is stopped.
    """
    scalars, trial = state.scalars, scaling.from_raw(state.weights)
    origin, slope = state.iterates.get("origin", EMPTY), state.iterates.get("slope", EMPTY)
    if origin.size:
        trial = full_step(safe._replace(rate=scalars["rate"]), origin, slope)
    else:
        scalars.update(rate=safe.rate, most_rate=_MOST_RATE)
    while True:
        found = objective.evaluate(dataset, raw := scaling.to_raw(trial))
        figures = objective.figures(found.loss, found.weight, raw)
        state.updates += 1
        if scalars["rate"] > safe.rate and figures["objective"] > _RISE * scalars["objective"]:
            # Saturated rows show no curvature, and would ask for the same step again.
            scalars.update(most_rate=scalars["rate"] / 8, rate=safe.rate)
            trial = full_step(safe, origin, slope)
            if "best" in scalars:  # or else this is a warm start, perhaps on other labels
                figures = {name: scalars[name] for name in figures}
            yield Report(figures)
            continue
        if settings.tol is not None and objective.separates(found):
            state.weights, state.iterates = raw, {}
            yield Report(figures, "separated")
            return
        gradient = scaling.gradient_from_raw(found.gradient / found.weight)
        rate = 1 / most_curvature(objective.loss)  # as for uncorrelated columns
        if origin.size:
            most = scalars["most_rate"] = min(2 * scalars["most_rate"], _MOST_RATE)
            rate = max(_measured_rate(trial - origin, gradient - slope, most), safe.rate)
        origin, slope = trial, gradient
        trial = full_step(safe._replace(rate=rate), origin, slope)
        state.weights = scaling.to_raw(full_step(safe, origin, slope))
        state.iterates = {"origin": origin, "slope": slope}
        scalars.update(figures, rate=rate)
        ahead = trial - origin
        promised = inner(ahead, ahead) / (2 * rate)
        is_done = has_settled(settings, state, figures["objective"], promised)
        yield Report(figures, "plateau" if is_done else None)
