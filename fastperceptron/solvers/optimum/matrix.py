"""The preconditioner for few weights: a sample's whole Hessian."""

from typing import Any

import numpy as np
from numpy import ndarray

from ...runtime.threads import Totals
from .curvature import Curvature
from .hessian import Hessian
from .local import Local


class Matrix:
    def __init__(self, local: Local, previous: Any = None) -> None:
        assert local.sample
        problem, self._free = local.problem, local.free.copy()
        if is_invariant := problem.objective.loss.is_shift_invariant:
            # Only differences between classes count, so one class may stand still.
            self._free[:, problem.dataset.tally.weights.argmax()] = False
        has_same_rows = isinstance(previous, Matrix) and previous._curvature is local.curvature
        hessian = Hessian(
            local.sample,
            local.curvature.of,
            local.centring,
            problem.ridge,
            local.raw_diagonal,
            self._free,
            is_invariant,
            previous._grams if has_same_rows else None,
        )
        self._inverse = hessian.inverse()
        self._curvature: Curvature = local.curvature
        self._grams: Totals | None = hessian.grams
        self.flat = None
        if self._inverse.flat is not None:
            flat = local.to_raw(self._spread(self._inverse.flat))
            self.flat = flat @ np.linspace(1, 2, problem.outputs) / problem.outputs

    def _spread(self, values: ndarray) -> ndarray:
        spread = np.zeros(self._free.shape)
        spread[self._free] = values
        return spread

    def solve(self, gradient: ndarray) -> ndarray:
        return self._spread(self._inverse.solve(gradient[self._free]))
