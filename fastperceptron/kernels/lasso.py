"""Coordinate descent on a quadratic with an L1 penalty."""

import math

from numpy import ndarray

from ..layouts.operations import add_row
from ..simd.jit import kernel


@kernel
def descend(hessian: ndarray, l1: ndarray, sweeps: int, point: ndarray, gradient: ndarray) -> None:
    """Minimise over each coordinate in turn, keeping `gradient` the quadratic's at `point`."""
    for _ in range(sweeps):
        for j in range(len(point)):
            free = point[j] - gradient[j] / hessian[j, j]
            shrunk = math.copysign(max(abs(free) - l1[j] / hessian[j, j], 0.0), free)
            if shrunk != point[j]:
                add_row(hessian, j, shrunk - point[j], gradient)
                point[j] = shrunk
