"""Standard coordinates, and weights expressed in them."""

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..kernels import moments


class Scaling(NamedTuple):
    """The change of coordinates x → (x − shift)·scale."""

    shift: ndarray
    scale: ndarray
    mean_norm: float = math.nan  # of ‖x‖² afterwards, where it is known

    def to_raw(self, weights: ndarray) -> ndarray:
        """Express weights, with the intercept last, in the columns' own units."""
        if not weights.flags.c_contiguous:  # many outputs, which stay in Fortran order
            raw = weights * np.append(self.scale, 1.0)
            shifted = np.flatnonzero(self.shift)
            raw[:, -1] -= np.einsum("kj,j->k", raw[:, shifted], self.shift[shifted])
            return raw
        moments.to_raw(weights, self.shift, self.scale, raw := np.empty(weights.shape))
        return raw

    def from_raw(self, raw: ndarray) -> ndarray:
        raw = np.ascontiguousarray(raw)
        moments.from_raw(raw, self.shift, self.scale, weights := np.empty(raw.shape))
        return weights

    def gradient_from_raw(self, raw: ndarray) -> ndarray:
        gradient = raw.copy()
        gradient[:, :-1] -= raw[:, -1:] * self.shift
        gradient[:, :-1] *= self.scale
        return gradient
