"""What a layout of rows offers to the loops. A layout never sees a loss.

Rows have a dense part, a sparse part or both. The dense part owns the first weights, sparse indices
address the whole weight vector, and the intercept comes last. The bodies here serve an absent part.
"""

from typing import Any

from numpy import ndarray

from .jit import generic, inlined

MOST_LANES = 16
Part = Any  # a C-ordered array, `Columns`, `Sparse`, `Reordered` or None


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
def add_row(part: Part, i: int, step: float, w: ndarray) -> None:
    """w += step·xᵢ, with the product rounded before the sum."""


@generic.declare
def add_then_dot(part: Part, added: int, step: float, i: int, w: ndarray, so_far: float) -> float:
    """Add a step along the row `added`, then return so_far + xᵢ·w in the fastest order."""
    add_row(part, added, step, w)
    return dot_in_order(part, i, w, so_far)


@generic.declare
def squared_length(part: Part, i: int) -> float:
    return 0.0


@generic.declare
def rows_ahead(part: Part) -> int:
    """How many rows before its use a row should be fetched."""
    return 8


@generic.declare
def fetch_row(part: Part, i: int) -> None:
    """Start bringing a row into the cache. It may lie past the last."""


@inlined
def fetch_ahead(dense: Part, sparse: Part, i: int) -> None:
    fetch_row(dense, i + rows_ahead(dense))
    fetch_row(sparse, i + rows_ahead(sparse))
