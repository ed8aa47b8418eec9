"""The losses: functions of labels and scores that never see a feature."""

import math
from typing import Any, NamedTuple

from numpy import ndarray

from .arithmetic import Real, fma, if_equal, if_less
from .jit import generic, kernel
from .lanes import lane, load_first, splat, store_first
from .stable import WIDE, exp_nonpositive, log_sigmoid, quick_sigmoid


class LogLoss(NamedTuple):
    """One sigmoid for each output. Output c tells the class `positives[c]` from the rest."""

    positives: ndarray


class SoftmaxLoss(NamedTuple):
    """The multinomial log loss, with one output for each class."""

    n_classes: int


class SquaredLoss(NamedTuple):
    """Half the squared error."""


Loss = LogLoss | SoftmaxLoss | SquaredLoss


@generic.declare
def pointwise(loss: Any, output: int, target: Real, z: Real, rate: float) -> tuple[Real, Real]:
    """Return the loss at score z, and `rate` times its slope."""
    raise NotImplementedError


@generic.declare
def curvature_at(loss: Any, slope: Real) -> Real:
    """Return the second derivative where the first is `slope`."""
    return abs(slope) * (1.0 - abs(slope))


@generic.case(pointwise, LogLoss)
def _log_loss(loss: LogLoss, output: int, target: Real, z: Real, rate: float) -> tuple[Real, Real]:
    y = if_equal(target, loss.positives[output], 1.0, -1.0)
    # The slope p − [y = 1] is written as −y·σ(−y·z), which does not cancel when p is near 1.
    step, e = quick_sigmoid(z, -y, -y * rate)
    return -log_sigmoid(y * z, e), step


@generic.case(pointwise, SquaredLoss)
def _squared_loss(
    loss: SquaredLoss, output: int, y: Real, z: Real, rate: float
) -> tuple[Real, Real]:
    return 0.5 * (z - y) * (z - y), rate * (z - y)


@generic.case(curvature_at, SquaredLoss)
def _constant_curvature(loss: SquaredLoss, slope: Real) -> Real:
    return 1.0


@generic.declare
def differentiate(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    """Turn scores[output, i] into slopes, and write each row's loss and summed curvature."""
    for i in range(0, len(targets), WIDE):
        count = min(WIDE, len(targets) - i)
        target = load_first(targets, i, WIDE, count)
        row_value = row_curvature = splat(0.0, WIDE)
        for output in range(scores.shape[0]):
            at = output * scores.shape[1] + i
            z = load_first(scores, at, WIDE, count)
            value, slope = pointwise(loss, output, target, z, 1.0)
            # 0·z lets an infinite score spoil the loss, which is how bad input is noticed.
            row_value += fma(0.0, z, value)
            row_curvature += curvature_at(loss, slope)
            store_first(scores, at, slope, count)
        store_first(values, i, row_value, count)
        store_first(curvatures, i, row_curvature, count)


@generic.case(differentiate, SoftmaxLoss)
def _softmax(
    loss: SoftmaxLoss, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    outputs, stride = scores.shape
    for i in range(0, len(targets), WIDE):
        count = min(WIDE, len(targets) - i)
        target = load_first(targets, i, WIDE, count)
        top = load_first(scores, i, WIDE, count)
        for output in range(1, outputs):
            z = load_first(scores, output * stride + i, WIDE, count)
            top = if_less(top, z, z, top)
        own = own_score = rest = splat(0.0, WIDE)
        for output in range(outputs):
            z = load_first(scores, output * stride + i, WIDE, count)
            e = fma(0.0, z, exp_nonpositive(z - top))
            own, own_score = (
                if_equal(target, output, e, own),
                if_equal(target, output, z, own_score),
            )
            rest += if_equal(target, output, 0.0, e)
            store_first(scores, output * stride + i, e, count)
        # 1 − p is summed from the other classes, so a confident row keeps its small loss and slope.
        inverse, curvature = 1.0 / (own + rest), splat(0.0, WIDE)
        for output in range(outputs):
            p = load_first(scores, output * stride + i, WIDE, count) * inverse
            slope = if_equal(target, output, -rest * inverse, p)
            curvature += curvature_at(loss, slope)
            store_first(scores, output * stride + i, slope, count)
        store_first(curvatures, i, curvature, count)
        excess, behind = (own - 1.0) + rest, top - own_score
        for k in range(count):
            values[i + k] = math.log1p(lane(excess, k)) + lane(behind, k)


@kernel
def differentiate_scores(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    differentiate(loss, targets, scores, values, curvatures)
