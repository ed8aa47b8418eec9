"""A number as hat functions. Between the knots a and b, with t = (x − a) / (b − a):

a's feature = 1 − t        b's feature = t
"""

from typing import Any

from numpy import ndarray, uint64

from ..simd.arithmetic import if_less
from ..simd.jit import kernel
from ..simd.lanes import load_first, splat, store

_RUN = 16
SCRATCH = 2 * _RUN


@kernel
def place_on_knots(
    values: ndarray, nulls: ndarray, knots: ndarray, anchor: int, scratch: ndarray, out: Any
) -> None:
    """Write compressed rows. The knot `anchor` has no feature, and null has the last.

    `nulls` may be empty. `out` needs room for one entry more than it may get.
    """
    at = out.starts[0] = 0
    for start in range(0, len(values), _RUN):
        count = min(_RUN, len(values) - start)
        x = load_first(values, start, _RUN, count)
        lefts, a, b = splat(0.0, _RUN), splat(knots[0], _RUN), splat(knots[1], _RUN)
        for k in range(1, len(knots) - 1):  # unlike a search, this has no branch to mispredict
            lefts = if_less(x, knots[k], lefts, k)
            a, b = if_less(x, knots[k], a, knots[k]), if_less(x, knots[k], b, knots[k + 1])
        store(scratch, 0, lefts)
        store(scratch, _RUN, (x - a) / (b - a))
        for k in range(count):
            left, t = int(scratch[k]), min(max(scratch[_RUN + k], 0.0), 1.0)
            if len(nulls) and nulls[start + k]:
                left, t = len(knots), 0.0
            out.indices[uint64(at)], out.values[uint64(at)] = left - (left > anchor), 1.0 - t
            at += (left != anchor) & (t < 1.0)
            out.indices[uint64(at)], out.values[uint64(at)] = left + 1 - (left >= anchor), t
            at += (left + 1 != anchor) & (t > 0.0)
            out.starts[start + k + 1] = at
