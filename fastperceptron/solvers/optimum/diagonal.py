"""The preconditioner for very many weights: the Hessian's diagonal."""

from typing import Any

import numpy as np
from numpy import ndarray

from .local import Local

# The ridge alone curves most directions of wide data, and so is best left nearly uniform.
_RIDGE_EMPHASIS = 10


class Diagonal:
    flat = None

    def __init__(self, local: Local, previous: Any = None) -> None:
        sizes = local.diagonal + _RIDGE_EMPHASIS * local.problem.ridge
        self._inverse = np.where(local.free[:, 0], 1 / sizes, 0.0)[:, None]

    def solve(self, gradient: ndarray) -> ndarray:
        gradient *= self._inverse
        return gradient
