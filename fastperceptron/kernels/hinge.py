"""The squared hinge along a line."""

from numpy import ndarray

from ..simd.arithmetic import fma, if_less
from ..simd.jit import kernel
from ..simd.lanes import load_first, splat, total


@kernel
def hinge_slopes(gaps: ndarray, moves: ndarray, length: float) -> tuple[float, float]:
    """Return Σ move·left and Σ move², over those with left = gap − length·move above zero."""
    pull = curvature = splat(0.0, 8)
    for k in range(0, gaps.size, 8):
        count = min(8, gaps.size - k)
        move = load_first(moves, k, 8, count)
        left = load_first(gaps, k, 8, count) - move * length
        move = if_less(0.0, left, move, 0.0)
        pull, curvature = fma(move, left, pull), fma(move, move, curvature)
    return total(pull), total(curvature)
