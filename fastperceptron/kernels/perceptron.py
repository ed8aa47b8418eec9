"""Rosenblatt's rule. For each row x in turn, with its label y = ±1:

if y·(w·x + b) ≤ 0:        w += rate·y·x        b += rate·y
"""

import math

from numpy import ndarray

from ..layouts.operations import MOST_LANES, Layout, add_row, bounded_scores, dot_in_order
from ..simd.arithmetic import if_equal, if_less
from ..simd.exp import WIDE
from ..simd.jit import inlined, kernel
from ..simd.lanes import lane, leading_above, load, load_first, splat, store_first, width_of

NON_FINITE = -1


@kernel
def run_epochs(
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    positive: int,
    rate: float,
    bias_input: float,
    w: ndarray,
    lag: ndarray,
    steps_before: int,
    mistakes: ndarray,
) -> int:
    """Run an epoch per slot of `mistakes` until one is clean. Returns how many, or NON_FINITE.

    Unless it is empty, `lag` collects each update times the number of steps before it, so that the
    mean of the weights over T steps is w − lag / T.
    """
    n = len(targets)
    for epoch in range(len(mistakes)):
        mistakes[epoch] = 0
        i, margin = _next_margin(rows, 0, targets, positive, w)
        while i < n:
            if not math.isfinite(margin):
                return NON_FINITE
            if margin <= 0.0:
                y = 1.0 if targets[i] == positive else -1.0
                step = rate * y * (row_weights[i] if len(row_weights) else 1.0)
                _add(rows, i, step, bias_input, w)
                if len(lag):
                    _add(rows, i, step * (steps_before + epoch * n + i), bias_input, lag)
                mistakes[epoch] += 1
            i, margin = _next_margin(rows, i + 1, targets, positive, w)
        if mistakes[epoch] == 0:
            return epoch + 1
    return len(mistakes)


@inlined
def _add(rows: Layout, i: int, step: float, bias_input: float, w: ndarray) -> None:
    add_row(rows, i, step, w)
    w[-1] += step * bias_input


@inlined
def _next_margin(
    rows: Layout, i: int, targets: ndarray, positive: int, w: ndarray
) -> tuple[int, float]:
    """Skip the rows that are certainly right. Returns the next, and its margin y·(w·x + b).

    A fast score decides only where it is beyond its rounding bound, so the margin has the sign of
    the defined one. NaN and inf are never beyond it.
    """
    while i + MOST_LANES <= len(targets):
        scores, bounds = bounded_scores(rows, i, w)
        margins = if_equal(load(targets, i, width_of(scores)), positive, scores, -scores)
        n_right = leading_above(margins, bounds)
        if n_right < width_of(scores):
            i += n_right
            if lane(margins, n_right) < -lane(bounds, n_right):
                return i, lane(margins, n_right)
            break
        i += width_of(scores)
    if i >= len(targets):
        return i, 0.0
    score = dot_in_order(rows, i, w, 0.0) + w[-1]
    return i, score if targets[i] == positive else -score


@kernel
def find_leads(scores: ndarray, targets: ndarray, negative: int, leads: ndarray) -> None:
    """Find by how much each row's class leads its best rival.

    A lone output speaks against the class `negative`.
    """
    outputs, n = scores.shape
    for i in range(0, n, WIDE):
        count = min(WIDE, n - i)
        y = load_first(targets, i, WIDE, count)
        own, best = splat(0.0, WIDE), splat(-math.inf, WIDE)
        for c in range(outputs):
            z = load_first(scores, c * n + i, WIDE, count)
            if outputs == 1:
                own, best = if_equal(y, negative, 0.0, z), if_equal(y, negative, z, 0.0)
            else:
                own, z = if_equal(y, c, z, own), if_equal(y, c, -math.inf, z)
                best = if_less(best, z, z, best)
        store_first(leads, i, own - best, count)


@kernel
def pick_near(leads: ndarray, row_weights: ndarray, band: float, picks: ndarray) -> tuple[int, int]:
    """List the rows that lead by `band` or less, and have weight.

    Returns the number of mistakes, and the number of rows listed.
    """
    mistakes, count, most = 0, 0, max(band, 0.0)
    for i in range(len(leads)):
        if leads[i] <= most and not (len(row_weights) and row_weights[i] == 0.0):
            mistakes += leads[i] <= 0.0
            picks[count] = i
            count += leads[i] <= band
    return mistakes, count
