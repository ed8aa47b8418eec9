"""A number as hat functions. Between the knots a and b, with t = (x − a) / (b − a):

a's feature = 1 − t        b's feature = t
"""

from typing import Any

from numpy import ndarray

from ..simd.jit import kernel


@kernel
def place_on_knots(values: ndarray, nulls: ndarray, knots: ndarray, anchor: int, out: Any) -> None:
    """Write compressed rows. The knot `anchor` has no feature, and null has the last.

    `nulls` may be empty. `out` needs room for one entry more than it may get.
    """
    inner, at = knots[1:-1], 0
    out.starts[0] = 0
    for i in range(len(values)):
        if len(nulls) and nulls[i]:
            out.indices[at], out.values[at], at = len(knots) - 1, 1.0, at + 1
        else:
            x, left = values[i], 0
            for k in range(len(inner)):  # counting has no branch to mispredict
                left += inner[k] <= x
            t = min(max((x - knots[left]) / (knots[left + 1] - knots[left]), 0.0), 1.0)
            out.indices[at], out.values[at] = left - (left > anchor), 1.0 - t
            at += (left != anchor) & (t < 1.0)
            out.indices[at], out.values[at] = left + 1 - (left >= anchor), t
            at += (left + 1 != anchor) & (t > 0.0)
        out.starts[i + 1] = at
