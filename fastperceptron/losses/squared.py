"""Half the squared error. With the target y and the score z:

loss = ½·(z − y)²        slope = z − y        curvature = 1
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..simd.arithmetic import Real
from ..simd.jit import case
from . import base


class SquaredLoss(NamedTuple):
    @property
    def max_curvature(self) -> float:
        return 1.0

    @property
    def is_quadratic(self) -> bool:
        return True

    @property
    def is_shift_invariant(self) -> bool:
        return False

    @property
    def boundary(self) -> float:
        return -math.inf

    def best_constant(self, class_weights: ndarray, target_sum: float) -> ndarray:
        return np.array([target_sum / class_weights.sum()])

    def hessians(self, slopes: ndarray, targets: ndarray) -> tuple[ndarray, ndarray | None]:
        return np.ones(slopes.shape), None

    def link(self, scores: ndarray, out: ndarray) -> None:
        out[:] = scores[0]

    def log_link(self, scores: ndarray, out: ndarray) -> None:
        np.log(scores[0], out=out)

    def sql_link(self, score: str) -> str:
        return score


@case(base.value_and_slope, SquaredLoss)
def _value_and_slope(
    loss: SquaredLoss, output: int, y: Real, z: Real, rate: float
) -> tuple[Real, Real]:
    return 0.5 * (z - y) * (z - y), rate * (z - y)


@case(base.curvature, SquaredLoss)
def _curvature(loss: SquaredLoss, slope: Real) -> Real:
    return 1.0


case(base.differentiate, SquaredLoss)(base.differentiate_pointwise)
