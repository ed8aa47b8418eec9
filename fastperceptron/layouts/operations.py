"""What a layout of rows offers to the kernels.

Dense columns own the first weights, sparse indices address the whole weight vector, and the
intercept comes last. A score is defined as its products summed from the first feature to the last.
"""

from typing import Any, NamedTuple

from numpy import ndarray

from ..simd.jit import operation
from ..simd.lanes import splat

MOST_LANES = 16
Layout = Any  # a C-ordered array, `Columns`, `Sparse`, `Mixed` or `Reordered`


class ByClass(NamedTuple):
    """Weights that one row at a time can both score and update quickly."""

    dense: ndarray  # a row for each class, which may be padded, with the intercept last
    sparse: ndarray  # (features + 1, classes), of which only the sparse features' rows count


# Ranges of rows, under fixed weights


@operation
def add_dots(x: Layout, start: int, stop: int, w: ndarray, out: ndarray) -> float:
    """out[i − start] += xᵢ·w.

    Returns a bound on each Σⱼ|xᵢⱼ·wⱼ|, for the rounding, or 0 if it sums in the defined order.
    """
    raise NotImplementedError


@operation
def add_rows(x: Layout, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    """w += Σ steps[i − start]·xᵢ."""


@operation
def add_scores(x: Layout, start: int, stop: int, weights: Any) -> float:
    """Z += X·W for many outputs, where `weights` is a `ByFeature` that holds both Z and W.

    Returns a bound on each Σⱼ|xᵢⱼ·wⱼ|, in units of the largest weight.
    """
    raise NotImplementedError


@operation
def add_gradient(x: Layout, start: int, stop: int, gradient: Any) -> None:
    """G += Xᵀ·S for many outputs, where `gradient` is a `ByFeature` that holds both G and S."""


@operation
def count_columns(x: Layout) -> int:
    raise NotImplementedError


@operation
def pack(x: Layout, start: int, stop: int, j: int, count: int, into: Any) -> tuple[int, int, float]:
    """Copy `count` dense columns from column j into a `ByFeature`, in whichever order is fastest.

    Returns the strides of the rows and of the columns, and Σ|xᵢⱼ|·shares[j].
    """
    raise NotImplementedError


@operation
def add_norms(x: Layout, start: int, center: ndarray, factors: ndarray, out: ndarray) -> None:
    """out[i − start] += Σⱼ factors[j]·(xᵢⱼ − center[j])². Sparse columns are not centred."""


# Single rows


@operation
def dot_in_order(x: Layout, i: int, w: ndarray, so_far: float) -> float:
    """so_far + xᵢ·w, in the defined order."""
    raise NotImplementedError


@operation
def add_row(x: Layout, i: int, step: float, w: ndarray) -> None:
    """w += step·xᵢ, with the product rounded before the sum."""


@operation
def add_then_dot(x: Layout, added: int, step: float, i: int, w: ndarray, so_far: float) -> float:
    """Add a step along the row `added`, then return so_far + xᵢ·w in the fastest order."""
    raise NotImplementedError


@operation
def add_class_scores(x: Layout, i: int, weights: ByClass, z: ndarray) -> None:
    """z[c] += xᵢ·w_c."""


@operation
def add_to_class(x: Layout, i: int, c: int, step: float, weights: ByClass) -> None:
    """w_c += step·xᵢ."""


@operation
def squared_length(x: Layout, i: int) -> float:
    raise NotImplementedError


@operation
def bounded_scores(x: Layout, i: int, w: ndarray) -> tuple[Any, Any]:
    """Score up to MOST_LANES rows from row i, with bounds on the gap to the defined scores."""
    raise NotImplementedError


@operation
def bounded_scores_of(x: Layout, order: ndarray, i: int, w: ndarray) -> tuple[Any, Any]:
    """The same, for the rows order[i], order[i + 1], …"""
    raise NotImplementedError


@operation
def rows_ahead(x: Layout) -> int:
    """How many rows before its use a row should be fetched."""
    raise NotImplementedError


@operation
def fetch_row(x: Layout, i: int) -> None:
    """Start bringing a row into the cache. It may lie past the last."""


def one_defined_score(x: Layout, i: int, w: ndarray) -> tuple[Any, Any]:
    """`bounded_scores` for a layout that gains nothing from scoring several rows at once."""
    fetch_row(x, i + rows_ahead(x))
    score = splat(dot_in_order(x, i, w, 0.0) + w[-1], 1)
    return score, 0.0 * score  # NaN unless it is finite


def one_defined_score_of(x: Layout, order: ndarray, i: int, w: ndarray) -> tuple[Any, Any]:
    fetch_row(x, order[min(i + rows_ahead(x), len(order) - 1)])
    score = splat(dot_in_order(x, order[i], w, 0.0) + w[-1], 1)
    return score, 0.0 * score
