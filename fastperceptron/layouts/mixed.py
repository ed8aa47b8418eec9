"""Rows with a dense part and a sparse part."""

from typing import Any, NamedTuple

from numpy import ndarray

from ..simd.jit import case
from . import operations
from .operations import Layout
from .sparse import Sparse, sum_of_sizes


class Mixed(NamedTuple):
    dense: Layout
    sparse: Sparse


@case(operations.add_dots, Mixed)
def _add_dots(x: Mixed, start: int, stop: int, w: ndarray, out: ndarray) -> float:
    size = operations.add_dots(x.dense, start, stop, w, out)
    operations.add_dots(x.sparse, start, stop, w, out)
    # Once two sums differ, the same further terms may round them apart.
    return size + sum_of_sizes(x.sparse, start, stop, w) if size else 0.0


@case(operations.add_rows, Mixed)
def _add_rows(x: Mixed, start: int, stop: int, steps: ndarray, w: ndarray) -> None:
    operations.add_rows(x.dense, start, stop, steps, w)
    operations.add_rows(x.sparse, start, stop, steps, w)


@case(operations.add_scores, Mixed)
def _add_scores(x: Mixed, start: int, stop: int, weights: Any) -> float:
    size = operations.add_scores(x.dense, start, stop, weights)
    return size + operations.add_scores(x.sparse, start, stop, weights)


@case(operations.add_gradient, Mixed)
def _add_gradient(x: Mixed, start: int, stop: int, gradient: Any) -> None:
    operations.add_gradient(x.dense, start, stop, gradient)
    operations.add_gradient(x.sparse, start, stop, gradient)


@case(operations.add_norms, Mixed)
def _add_norms(x: Mixed, start: int, center: ndarray, factors: ndarray, out: ndarray) -> None:
    operations.add_norms(x.dense, start, center, factors, out)
    operations.add_norms(x.sparse, start, center, factors, out)


@case(operations.dot_in_order, Mixed)
def _dot_in_order(x: Mixed, i: int, w: ndarray, so_far: float) -> float:
    return operations.dot_in_order(x.sparse, i, w, operations.dot_in_order(x.dense, i, w, so_far))


@case(operations.add_row, Mixed)
def _add_row(x: Mixed, i: int, step: float, w: ndarray) -> None:
    operations.add_row(x.dense, i, step, w)
    operations.add_row(x.sparse, i, step, w)


@case(operations.add_then_dot, Mixed)
def _add_then_dot(x: Mixed, added: int, step: float, i: int, w: ndarray, so_far: float) -> float:
    so_far = operations.add_then_dot(x.sparse, added, step, i, w, so_far)
    return operations.add_then_dot(x.dense, added, step, i, w, so_far)


@case(operations.add_class_scores, Mixed)
def _add_class_scores(x: Mixed, i: int, weights: Any, z: ndarray) -> None:
    operations.add_class_scores(x.dense, i, weights, z)
    operations.add_class_scores(x.sparse, i, weights, z)


@case(operations.add_to_class, Mixed)
def _add_to_class(x: Mixed, i: int, c: int, step: float, weights: Any) -> None:
    operations.add_to_class(x.dense, i, c, step, weights)
    operations.add_to_class(x.sparse, i, c, step, weights)


@case(operations.squared_length, Mixed)
def _squared_length(x: Mixed, i: int) -> float:
    return operations.squared_length(x.dense, i) + operations.squared_length(x.sparse, i)


@case(operations.rows_ahead, Mixed)
def _rows_ahead(x: Mixed) -> int:
    return operations.rows_ahead(x.sparse)


@case(operations.fetch_row, Mixed)
def _fetch_row(x: Mixed, i: int) -> None:
    operations.fetch_row(x.dense, i)
    operations.fetch_row(x.sparse, i)


case(operations.bounded_scores, Mixed)(operations.one_defined_score)
case(operations.bounded_scores_of, Mixed)(operations.one_defined_score_of)
