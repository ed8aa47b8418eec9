"""Rows in another order, read where they lie. It serves the per-sample loops."""

from typing import Any, NamedTuple

from numpy import ndarray

from ..simd.jit import case
from . import operations
from .operations import Layout


class Reordered(NamedTuple):
    rows: Layout
    order: ndarray


@case(operations.rows_ahead, Reordered)
def _rows_ahead(x: Reordered) -> int:
    return operations.rows_ahead(x.rows)


@case(operations.fetch_row, Reordered)
def _fetch_row(x: Reordered, i: int) -> None:
    if i < len(x.order):
        operations.fetch_row(x.rows, x.order[i])


@case(operations.bounded_scores, Reordered)
def _bounded_scores(x: Reordered, i: int, w: ndarray) -> tuple[Any, Any]:
    return operations.bounded_scores_of(x.rows, x.order, i, w)


@case(operations.dot_in_order, Reordered)
def _dot_in_order(x: Reordered, i: int, w: ndarray, so_far: float) -> float:
    return operations.dot_in_order(x.rows, x.order[i], w, so_far)


@case(operations.add_row, Reordered)
def _add_row(x: Reordered, i: int, step: float, w: ndarray) -> None:
    operations.add_row(x.rows, x.order[i], step, w)


@case(operations.add_then_dot, Reordered)
def _add_then_dot(
    x: Reordered, added: int, step: float, i: int, w: ndarray, so_far: float
) -> float:
    return operations.add_then_dot(x.rows, x.order[added], step, x.order[i], w, so_far)


@case(operations.squared_length, Reordered)
def _squared_length(x: Reordered, i: int) -> float:
    return operations.squared_length(x.rows, x.order[i])
