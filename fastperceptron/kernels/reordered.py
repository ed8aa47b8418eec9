"""Dense or sparse rows in another order, read where they lie. It serves the per-sample loops."""

from typing import Any, NamedTuple

from numpy import ndarray

from . import layouts
from .dense import GROUP, dot_rows, rounding_bound
from .jit import generic
from .layouts import Part


class Reordered(NamedTuple):
    rows: Part
    order: ndarray


@generic.case(layouts.rows_ahead, Reordered)
def _rows_ahead(x: Reordered) -> int:
    return layouts.rows_ahead(x.rows)


@generic.case(layouts.fetch_row, Reordered)
def _fetch_row(x: Reordered, i: int) -> None:
    if i < len(x.order):
        layouts.fetch_row(x.rows, x.order[i])


@generic.case(layouts.bounded_scores, Reordered)
def _bounded_scores(x: Reordered, i: int, w: ndarray) -> tuple[Any, Any]:
    order, later = x.order, i + GROUP + layouts.rows_ahead(x)
    for k in range(GROUP):
        layouts.fetch_row(x, later + k)
    sums, sizes = dot_rows(x.rows, (order[i], order[i + 1], order[i + 2], order[i + 3]), w, False)
    return sums + w[-1], rounding_bound(sizes, x.rows.shape[1])


@generic.case(layouts.dot_in_order, Reordered)
def _dot_in_order(x: Reordered, i: int, w: ndarray, so_far: float) -> float:
    return layouts.dot_in_order(x.rows, x.order[i], w, so_far)


@generic.case(layouts.add_row, Reordered)
def _add_row(x: Reordered, i: int, step: float, w: ndarray) -> None:
    layouts.add_row(x.rows, x.order[i], step, w)


@generic.case(layouts.add_then_dot, Reordered)
def _add_then_dot(
    x: Reordered, added: int, step: float, i: int, w: ndarray, so_far: float
) -> float:
    return layouts.add_then_dot(x.rows, x.order[added], step, x.order[i], w, so_far)


@generic.case(layouts.squared_length, Reordered)
def _squared_length(x: Reordered, i: int) -> float:
    return layouts.squared_length(x.rows, x.order[i])
