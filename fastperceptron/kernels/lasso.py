"""Coordinate descent on a quadratic with an L1 penalty. With slope g and curvature h, in turn:

w = shrink(w − g / h, l1 / h)        shrink(v, t) = sign(v)·max(|v| − t, 0)
"""

import math
from typing import Any

from numpy import ndarray

from ..layouts.operations import add_row
from ..simd.jit import inlined, kernel


@inlined
def _shrunk(w: float, slope: float, curvature: float, l1: float) -> float:
    free = w - slope / curvature
    return math.copysign(max(abs(free) - l1 / curvature, 0.0), free)


@kernel
def sweep_matrix(hessian: ndarray, l1: ndarray, sweeps: int, w: ndarray, gradient: ndarray) -> None:
    """Keep `gradient` the quadratic's at `w`."""
    for _ in range(sweeps):
        for j in range(len(w)):
            new = _shrunk(w[j], gradient[j], hessian[j, j], l1[j])
            if new != w[j]:
                add_row(hessian, j, new - w[j], gradient)
                w[j] = new


@kernel
def sweep_columns(
    columns: Any,
    features: ndarray,
    outputs: ndarray,
    terms: ndarray,
    diagonal: ndarray,
    mixing: ndarray,
    order: ndarray,
    w: ndarray,
    changes: ndarray,
) -> float:
    """One sweep, where row i's Hessian is diag(diagonal[:, i]) − m·mᵀ for m = mixing[:, i].

    Weight j belongs to `features[j]` and `outputs[j]`. Its `terms` are its first value, first
    slope, curvature, l1 and own ridge. `changes` holds diagonal·Δz for each output, and then m·Δz.
    Returns about twice the gain.
    """
    gain, mixed = 0.0, changes[-1]
    for j in order:
        first, slope, curvature, l1, ridge = (
            terms[j, 0],
            terms[j, 1],
            terms[j, 2],
            terms[j, 3],
            terms[j, 4],
        )
        entries = slice(columns.starts[features[j]], columns.starts[features[j] + 1])
        rows, values, own = columns.indices[entries], columns.values[entries], changes[outputs[j]]
        slope += ridge * (w[j] - first)
        for k in range(len(rows)):
            slope += values[k] * own[rows[k]]
        if len(mixing):
            shares = mixing[outputs[j]]
            for k in range(len(rows)):
                slope -= values[k] * shares[rows[k]] * mixed[rows[k]]
        new = _shrunk(w[j], slope, curvature, l1)
        step = new - w[j]
        if step == 0.0:
            continue
        w[j], gain, sizes = new, gain + curvature * step * step, diagonal[outputs[j]]
        for k in range(len(rows)):
            own[rows[k]] += step * values[k] * sizes[rows[k]]
        if len(mixing):
            shares = mixing[outputs[j]]
            for k in range(len(rows)):
                mixed[rows[k]] += step * values[k] * shares[rows[k]]
    return gain
