"""The log loss of a sigmoid. With y = ±1 and the score z:

    loss = −log σ(y·z)        slope = −y·σ(−y·z)        curvature = σ(z)·σ(−z)

The slope is the familiar p − [y = 1], in a form that does not cancel when p is near 1.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..simd import sigmoids
from ..simd.arithmetic import Real, if_equal
from ..simd.exp import log_sigmoid, scaled_sigmoid
from ..simd.jit import case
from . import base

BOUNDARY = 0.693147  # just under ln 2, the loss where two classes tie


class LogLoss(NamedTuple):
    """Output c tells the class `positives[c]` from the rest."""

    positives: ndarray = np.arange(1, 2)

    @property
    def max_curvature(self) -> float:
        return 0.25

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def is_shift_invariant(self) -> bool:
        return False

    @property
    def boundary(self) -> float:
        return BOUNDARY

    def best_constant(self, class_weights: ndarray, target_sum: float) -> ndarray:
        shares = (class_weights / class_weights.sum()).clip(1e-12, 1 - 1e-12)
        return np.log(shares / (1 - shares))[self.positives]

    def hessians(self, slopes: ndarray, targets: ndarray) -> tuple[ndarray, ndarray | None]:
        return np.abs(slopes) * (1 - np.abs(slopes)), None

    def link(self, scores: ndarray, out: ndarray) -> None:
        sigmoids.map_both_probabilities(scores[0], out.reshape(-1))

    def log_link(self, scores: ndarray, out: ndarray) -> None:
        both = np.c_[-scores[0], scores[0]].ravel()
        both.setflags(write=False)  # the variant that `log_sigmoid` compiles
        sigmoids.map_log_sigmoid(both, out.reshape(-1))

    def sql_link(self, score: str) -> str:
        return f"1e0 / (1e0 + EXP(-{score}))"


@case(base.value_and_slope, LogLoss)
def _value_and_slope(
    loss: LogLoss, output: int, target: Real, z: Real, rate: float
) -> tuple[Real, Real]:
    y = if_equal(target, loss.positives[output], 1.0, -1.0)
    slope, shared_exp = scaled_sigmoid(-y * rate, -y * z)
    return -log_sigmoid(y * z, shared_exp), slope


@case(base.curvature, LogLoss)
def _curvature(loss: LogLoss, slope: Real) -> Real:
    return abs(slope) * (1.0 - abs(slope))


case(base.differentiate, LogLoss)(base.differentiate_pointwise)
