"""Rosenblatt's rule."""

import math

from numpy import ndarray

from .arithmetic import if_equal
from .jit import inlined, kernel
from .lanes import lane, leading_above, load, width_of
from .layouts import MOST_LANES, Part, add_row, bounded_scores, dot_in_order, fetch_ahead

NON_FINITE = -1


@inlined
def _skip_correct(
    dense: Part, sparse: Part, i: int, targets: ndarray, positive: int, w: ndarray
) -> tuple[int, bool]:
    """Find the next row that may be a mistake, and say whether it certainly is one.

    The fast score decides only where it is beyond its rounding bound, so the outcome is that of the
    defined score. NaN and inf are never beyond it.
    """
    if dense is not None:  # noqa: SIM102 (Numba prunes a branch only on a lone test for None)
        if sparse is None:
            while i + MOST_LANES <= len(targets):
                scores, bounds = bounded_scores(dense, i, w)
                margins = if_equal(load(targets, i, width_of(scores)), positive, scores, -scores)
                correct = leading_above(margins, bounds)
                if correct < width_of(scores):
                    return i + correct, lane(margins, correct) < -lane(bounds, correct)
                i += width_of(scores)
    return i, False


@inlined
def _add(dense: Part, sparse: Part, i: int, step: float, bias_input: float, w: ndarray) -> None:
    add_row(dense, i, step, w)
    add_row(sparse, i, step, w)
    w[-1] += step * bias_input


@kernel
def run_epochs(
    dense: Part,
    sparse: Part,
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
        count = i = 0
        while True:
            i, is_mistake = _skip_correct(dense, sparse, i, targets, positive, w)
            if i >= n:
                break
            y = 1.0 if targets[i] == positive else -1.0
            if not is_mistake:
                fetch_ahead(dense, sparse, i)
                score = dot_in_order(sparse, i, w, dot_in_order(dense, i, w, 0.0)) + w[-1]
                if not math.isfinite(score):
                    return NON_FINITE
                is_mistake = y * score <= 0.0
            if is_mistake:
                step = rate * y * (row_weights[i] if len(row_weights) else 1.0)
                _add(dense, sparse, i, step, bias_input, w)
                if len(lag):
                    _add(dense, sparse, i, step * (steps_before + epoch * n + i), bias_input, lag)
                count += 1
            i += 1
        mistakes[epoch] = count
        if count == 0:
            return epoch + 1
    return len(mistakes)


@kernel
def rank_margins(
    scores: ndarray,
    targets: ndarray,
    row_weights: ndarray,
    positive: int,
    band: float,
    picks: ndarray,
) -> tuple[int, int]:
    """Turn scores into margins y·z, and list in `picks` the rows at or below `band`.

    Returns the number of mistakes, or NON_FINITE, and the number of rows listed.
    """
    mistakes = spoilt = count = 0
    for i in range(len(scores)):
        margin = scores[i] if targets[i] == positive else -scores[i]
        spoilt += margin - margin != 0.0
        scores[i] = math.inf if len(row_weights) and row_weights[i] == 0.0 else margin
        mistakes += scores[i] <= 0.0
    for i in range(len(scores)):
        if scores[i] <= band:
            picks[count] = i
            count += 1
    return (NON_FINITE if spoilt else mistakes), count
