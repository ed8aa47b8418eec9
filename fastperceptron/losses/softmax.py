"""The multinomial log loss, with a score z_c for each class. For a row of class y:

p = softmax(z)        loss = −log p_y        slope = p − e_y        Hessian = diag p − ppᵀ
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..simd.arithmetic import fma, if_equal, if_less
from ..simd.exp import WIDE, exp_nonpositive, log_one_plus
from ..simd.jit import case
from ..simd.lanes import load_first, splat, store_first
from . import base
from .logistic import BOUNDARY


def _slopes(scores: ndarray, targets: ndarray) -> tuple[ndarray, ndarray]:
    """Also returns the losses."""
    slopes, (losses, unused) = scores.copy(), np.empty((2, len(targets)))
    base.differentiate_scores(SoftmaxLoss(), targets, slopes, losses, unused)
    return slopes, losses


class SoftmaxLoss(NamedTuple):
    @property
    def max_curvature(self) -> float:
        return 0.5

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def is_shift_invariant(self) -> bool:
        return True

    @property
    def boundary(self) -> float:
        return BOUNDARY

    def best_constant(self, class_weights: ndarray, target_sum: float) -> ndarray:
        logs = np.log((class_weights / class_weights.sum()).clip(1e-12, 1 - 1e-12))
        return logs - logs.mean()

    def hessians(self, slopes: ndarray, targets: ndarray) -> tuple[ndarray, ndarray | None]:
        p = slopes.copy()
        p[targets, np.arange(len(targets))] += 1
        return np.abs(slopes) * (1 - np.abs(slopes)), p

    def link(self, scores: ndarray, out: ndarray) -> None:
        # For a row that is of no class, the slopes are the probabilities.
        out[:] = _slopes(scores, np.full(scores.shape[1], len(scores), np.uint16))[0].T

    def log_link(self, scores: ndarray, out: ndarray) -> None:
        # The winner's loss keeps its digits where its probability rounds to 1.
        winners_loss = _slopes(scores, scores.argmax(axis=0).astype(np.uint16))[1]
        np.subtract(scores - scores.max(axis=0), winners_loss, out=out.T)

    def sql_link(self, score: str) -> str:
        raise NotImplementedError("softmax has no lone output")


@case(base.differentiate, SoftmaxLoss)
def _differentiate(
    loss: SoftmaxLoss, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    outputs, stride = scores.shape
    for i in range(0, len(targets), WIDE):
        count = min(WIDE, len(targets) - i)
        y = load_first(targets, i, WIDE, count)
        top = load_first(scores, i, WIDE, count)
        for c in range(1, outputs):
            z = load_first(scores, c * stride + i, WIDE, count)
            top = if_less(top, z, z, top)
        own = own_score = rest = splat(0.0, WIDE)
        for c in range(outputs):
            z = load_first(scores, c * stride + i, WIDE, count)
            e = fma(0.0, z, exp_nonpositive(z - top))  # NaN unless z is finite
            own, own_score = if_equal(y, c, e, own), if_equal(y, c, z, own_score)
            rest += if_equal(y, c, 0.0, e)
            store_first(scores, c * stride + i, e, count)
        # 1 − p is summed from the other classes, so a confident row keeps its small loss and slope.
        inverse, trace = 1.0 / (own + rest), splat(0.0, WIDE)
        for c in range(outputs):
            p = load_first(scores, c * stride + i, WIDE, count) * inverse
            slope = if_equal(y, c, -rest * inverse, p)
            trace += abs(slope) * (1.0 - abs(slope))
            store_first(scores, c * stride + i, slope, count)
        store_first(curvatures, i, trace, count)
        store_first(values, i, log_one_plus((own - 1.0) + rest) + (top - own_score), count)
