"""What a loss offers. Nothing has a default to fall into.

A loss is a named tuple, so that kernels compile for it. Its file has the members of `Loss`, and a
case of `differentiate`. One that treats each output alone writes `value_and_slope` and `curvature`,
and takes `differentiate_pointwise` as that case.
"""

from typing import Any, Protocol

from numpy import ndarray

from ..simd.arithmetic import Real, fma
from ..simd.exp import WIDE
from ..simd.jit import kernel, operation
from ..simd.lanes import load_first, splat, store_first


class Loss(Protocol):
    @property
    def max_curvature(self) -> float:
        """A bound on the Hessian in the scores."""

    @property
    def is_quadratic(self) -> bool: ...

    @property
    def is_shift_invariant(self) -> bool:
        """Whether adding one number to all of a row's scores changes nothing."""

    @property
    def boundary(self) -> float:
        """A row with a lower loss is classified correctly. −inf if there are no classes."""

    def best_constant(self, class_weights: ndarray, target_sum: float) -> ndarray:
        """Return the best scores for a model with no features."""

    def hessians(self, slopes: ndarray, targets: ndarray) -> tuple[ndarray, ndarray | None]:
        """Return the diagonals of the rows' Hessians, laid out like the slopes, and m.

        Off the diagonal they hold −mₐ·m_b, and their rows sum to zero. With no m they hold zeros.
        """

    def link(self, scores: ndarray, out: ndarray) -> None:
        """Turn scores[output, row] into out[row]: the probabilities, or the predicted value."""

    def log_link(self, scores: ndarray, out: ndarray) -> None: ...

    def sql_link(self, score: str) -> str:
        """Return SQL for the link of a lone output."""


@operation
def value_and_slope(
    loss: Any, output: int, target: Real, z: Real, rate: float
) -> tuple[Real, Real]:
    """Return the loss at score z, and `rate` times its slope. SGD would wait for that product."""
    raise NotImplementedError


@operation
def curvature(loss: Any, slope: Real) -> Real:
    """Return the second derivative where the first is `slope`."""
    raise NotImplementedError


@operation
def differentiate(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    """Turn scores[output, i] into slopes, and write each row's loss and its Hessian's trace.

    A score that is not finite must make the loss NaN, which is how bad input is noticed.
    """


def differentiate_pointwise(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    for i in range(0, len(targets), WIDE):
        count = min(WIDE, len(targets) - i)
        target = load_first(targets, i, WIDE, count)
        row_value = row_curvature = splat(0.0, WIDE)
        for output in range(scores.shape[0]):
            at = output * scores.shape[1] + i
            z = load_first(scores, at, WIDE, count)
            value, slope = value_and_slope(loss, output, target, z, 1.0)
            row_value += fma(0.0, z, value)
            row_curvature += curvature(loss, slope)
            store_first(scores, at, slope, count)
        store_first(values, i, row_value, count)
        store_first(curvatures, i, row_curvature, count)


@kernel
def differentiate_scores(
    loss: Any, targets: ndarray, scores: ndarray, values: ndarray, curvatures: ndarray
) -> None:
    differentiate(loss, targets, scores, values, curvatures)
