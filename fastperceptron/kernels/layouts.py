"""What a layout of rows offers to the loops. A layout never sees a loss.

Rows have a dense part, a sparse part or both. The dense part owns the first weights, sparse indices
address the whole weight vector, and the intercept comes last. The bodies here serve an absent part.
"""

from typing import Any

from numpy import ndarray

from .jit import generic

MOST_LANES = 16
Part = Any  # a C-ordered array, `Columns`, `Sparse` or None


@generic.declare
def add_scores(part: Part, start: int, stop: int, w: ndarray, out: ndarray) -> None:
    """out[i − start] += xᵢ·w for a range of rows."""


@generic.declare
def add_rows(part: Part, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    """w += Σ steps[i − start]·xᵢ for a range of rows."""


@generic.declare
def add_norms(part: Part, center: ndarray, factors: ndarray, out: ndarray) -> None:
    """out[i] += Σⱼ factors[j]·(xᵢⱼ − center[j])². Sparse parts are not centred."""


@generic.declare
def bounded_scores(part: Part, i: int, w: ndarray) -> tuple[Any, Any]:
    """Score up to MOST_LANES rows from row i, with bounds on the gap to the defined scores."""
    raise NotImplementedError


@generic.declare
def dot_in_order(part: Part, i: int, w: ndarray, so_far: float) -> float:
    """so_far + xᵢ·w, added from the first feature to the last: the definition of a score."""
    return so_far


@generic.declare
def dot(part: Part, i: int, w: ndarray, so_far: float) -> float:
    """so_far + xᵢ·w, in the fastest order."""
    return dot_in_order(part, i, w, so_far)


@generic.declare
def add_row(part: Part, i: int, step: float, w: ndarray) -> None:
    """w += step·xᵢ, with the product rounded before the sum."""
