"""The losses: functions of labels and scores that never see a feature."""

import math
from typing import Any, NamedTuple

from numpy import ndarray

from .jit import generic, kernel
from .stable import exp_nonpositive, log_sigmoid, sigmoid, sigmoid_derivative


class LogLoss(NamedTuple):
    """One sigmoid for each output. Output c tells the class `positives[c]` from the rest."""

    positives: ndarray


class SoftmaxLoss(NamedTuple):
    """The multinomial log loss, with one output for each class."""

    n_classes: int


class SquaredLoss(NamedTuple):
    """Half the squared error."""

    n_outputs: int = 1


Loss = LogLoss | SoftmaxLoss | SquaredLoss


@generic.declare
def pointwise(loss: Any, output: int, target: Any, z: float) -> tuple[float, float, float]:
    """Return the loss at score z, and its first and second derivatives."""
    raise NotImplementedError


@generic.case(pointwise, LogLoss)
def _log_loss(loss: LogLoss, output: int, target: int, z: float) -> tuple[float, float, float]:
    # p − [y = 1] is written as −y·σ(−y·z), which does not cancel when p is near 1.
    y = 1.0 if target == loss.positives[output] else -1.0
    return -log_sigmoid(y * z), -y * sigmoid(-(y * z)), sigmoid_derivative(y * z)


@generic.case(pointwise, SquaredLoss)
def _squared_loss(loss: SquaredLoss, output: int, y: float, z: float) -> tuple[float, float, float]:
    return 0.5 * (z - y) * (z - y), z - y, 1.0


@generic.declare
def differentiate(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    """Turn scores[output, i] into slopes, and write each row's loss and summed curvature."""
    for i in range(len(targets)):
        values[i] = curvatures[i] = 0.0
    for output in range(scores.shape[0]):
        z = scores[output]
        for i in range(len(targets)):
            value, slope, curvature = pointwise(loss, output, targets[i], z[i])
            # 0·z lets an infinite score spoil the loss, which is how bad input is noticed.
            values[i] += value + 0.0 * z[i]
            curvatures[i] += curvature
            z[i] = slope


@generic.case(differentiate, SoftmaxLoss)
def _softmax(
    loss: SoftmaxLoss, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    count = len(targets)
    top, others = values, curvatures  # borrowed until the last loop
    for i in range(count):
        top[i], others[i] = -math.inf, 0.0
    for output in range(scores.shape[0]):
        z = scores[output]
        for i in range(count):
            top[i] = z[i] if z[i] > top[i] else top[i]
    for output in range(scores.shape[0]):
        z = scores[output]
        for i in range(count):
            e = exp_nonpositive(z[i] - top[i]) + 0.0 * z[i]
            others[i] += 0.0 if targets[i] == output else e
            z[i] = z[i] - top[i] if targets[i] == output else e
    for i in range(count):
        own_score, rest = scores[targets[i], i], others[i]
        own = exp_nonpositive(own_score)
        inverse = 1.0 / (own + rest)
        # 1 − p is summed from the other classes, so a confident row keeps its small loss.
        values[i] = math.log1p(rest) if own_score == 0.0 else math.log(own + rest) - own_score
        scores[targets[i], i] = 0.0
        squares = 0.0
        for output in range(scores.shape[0]):
            scores[output, i] *= inverse
            squares += scores[output, i] ** 2
        scores[targets[i], i] = -rest * inverse
        curvatures[i] = max(rest * inverse * (1.0 + own * inverse) - squares, 0.0)


@kernel
def differentiate_scores(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    differentiate(loss, targets, scores, values, curvatures)
