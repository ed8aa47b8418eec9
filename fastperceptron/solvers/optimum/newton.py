"""Newton's method with a line search, on a quadratic model that suits the data's width."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...errors import NonFiniteError
from ...simd.sums import weight_norms
from ..driver import Solver, Steps
from ..objective import Evaluation, Objective, Probe
from .curvature import MatrixModel, Outlook, matrix_cost, pass_cost
from .lbfgs import DiagonalModel

_NOISE = 1e-14  # the relative rounding of a summed loss
_MAX_BACKTRACKS = 30


class Point(NamedTuple):
    weights: ndarray
    value: float  # with the whole penalty
    gradient: ndarray  # with its smooth part
    found: Evaluation


class Progress(NamedTuple):
    """The best point after one more pass."""

    weights: ndarray
    found: Evaluation
    verdict: str | None = None
    diagonal: ndarray | None = None  # of the matrix that the optimum was found with


def visit(objective: Objective, weights: ndarray, probe: Probe | None) -> Steps[Point]:
    found = yield objective.pass_at(weights, probe)
    gradient = found.gradient
    if objective.is_penalised:
        gradient[:, :-1] += objective.l2 * weights[:, :-1]
    return Point(weights, found.loss + objective.penalty(weights), gradient, found)


def _shorter(length: float, gain: float, rise: float) -> float:
    """Go to the minimum of the parabola through both ends, within limits."""
    best = gain * length * length / (rise + 2 * gain * length)
    return min(max(best, 0.02 * length), 0.5 * length)


def minimise(
    objective: Objective,
    dataset: Dataset,
    outlook: Outlook,
    start: ndarray,
    fallback: ndarray,
    held: ndarray,
    tol: float,
    seed: int,
) -> Solver:
    """Yield after each pass. `held` weights stay as they start.

    `fallback` replaces a start that the model cannot make sense of, such as one where every row is
    saturated. A matrix is built at once where it is cheap, and otherwise once L-BFGS has spent as
    much as the matrix would cost.
    """
    outputs = len(start)
    price = matrix_cost(dataset, objective.loss, outputs)
    passes_to_matrix = price / (pass_cost(dataset, outputs) + 1e5)
    model: MatrixModel | DiagonalModel
    if passes_to_matrix < 8 or price < 3e6:
        model, passes_to_matrix = MatrixModel(objective, dataset, outlook, held, seed), np.inf
    else:
        model = DiagonalModel(objective, outlook.moments, held)
    here = yield from visit(objective, start, model.probe())
    if start is not fallback and here.value > _entropy_bound(objective, dataset, outputs):
        yield Progress(fallback, here.found)
        here = yield from visit(objective, fallback, model.probe())
    struggled, idle = False, 0
    while True:
        if objective.separates(here.found):
            yield Progress(here.weights, here.found, "separated")
            return
        if here.found.probed is not None:
            model.refresh(here.found.probed)
        step, gain = model.step(here.weights, here.gradient)
        if not math.isfinite(gain):
            raise NonFiniteError
        # A perfect regression has no loss to be relative to: it ends at the scores' rounding.
        intercepts = model.diagonal[-1] * sum(b * b for b in here.weights[:, -1].tolist())
        floor = 1e-28 * (weight_norms(here.weights, model.diagonal)[1] + float(intercepts))
        if gain <= model.safety * tol * here.value + floor:
            diagonal = model.diagonal if isinstance(model, MatrixModel) else None
            yield Progress(here.weights + step, here.found, "optimum", diagonal)
            return
        if idle >= 3:
            is_near = gain <= max(tol, 1e-9) * here.value + 1e8 * floor
            yield Progress(here.weights, here.found, "optimum" if is_near else "plateau")
            return
        yield Progress(here.weights, here.found)
        if (passes_to_matrix := passes_to_matrix - 1) < 0:
            model, passes_to_matrix = MatrixModel(objective, dataset, outlook, held, seed), np.inf
            here = yield from visit(objective, here.weights, model.probe())
            continue
        probe, length = model.next_probe(gain, here.value, struggled), 1.0
        for _ in range(_MAX_BACKTRACKS):
            there = yield from visit(objective, here.weights + length * step, probe)
            rise = there.value - here.value
            if rise <= _NOISE * here.value or length * gain < _NOISE * here.value + floor:
                break
            yield Progress(here.weights, here.found)
            length = _shorter(length, gain, rise)
        struggled = length < 0.4
        idle = idle + 1 if (rise > -_NOISE * here.value and length < 1) or rise >= 0 else 0
        if not model.is_exact:
            model.learn(there.weights - here.weights, there.gradient - here.gradient)
        here = there


def _entropy_bound(objective: Objective, dataset: Dataset, outputs: int) -> float:
    """Return a loss that a classifier with no features would not exceed."""
    n_classes = len(dataset.tally.classes)
    if n_classes == 1:
        return np.inf
    if not objective.fit_intercept:
        return outputs * dataset.total_weight * np.log(n_classes)
    weights = dataset.tally.weights[dataset.tally.weights > 0]
    return 2 * min(outputs, 2) * float(-(weights * np.log(weights / weights.sum())).sum())
