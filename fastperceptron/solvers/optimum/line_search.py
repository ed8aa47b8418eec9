"""How far to go along a step. The objective is convex, so its slope along the step only rises."""

from functools import partial

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...losses.base import Loss
from ..driver import Pass, Steps
from .curvature import score_pieces, slopes_at
from .local import Local, Point

_AROUND_ONE = np.array([0.0, 0.5, 1.0, 2.0, 4.0, 8.0])
_LENGTHS_A_PASS = 16
_MOST_PASSES = 16


def _loss_slopes(
    loss: Loss, weights: ndarray, step: ndarray, lengths: ndarray, block: Block
) -> ndarray:
    found = np.zeros(len(lengths))
    for piece in score_pieces(block, len(lengths) * weights.shape[1]):
        scores, moves = piece.rows.scores(weights.T), piece.rows.scores(step.T)
        ahead = scores[:, None] + lengths[:, None] * moves[:, None]
        slopes_at(loss, np.tile(piece.targets, len(lengths)), ahead.reshape(len(scores), -1))
        found += np.einsum("kti,ki->t", ahead, moves * piece.full_weights())
    return found


def _slopes(
    local: Local, here: Point, step: ndarray, lengths: ndarray, is_exact: bool
) -> Steps[ndarray]:
    """Return the objective's slope at each length, of which the first is 0."""
    objective = local.problem.objective
    task = partial(_loss_slopes, objective.loss, here.weights, step, lengths)
    slopes = (yield Pass(task)) if is_exact else (yield from local.ask(task))
    slopes += np.einsum("jk,jk", here.gradient, step) - slopes[0]
    slopes += lengths * np.einsum("jk,jk,j->", step, step, local.problem.ridge)
    if objective.l1:
        moves = step[:-1] != 0
        signs = np.sign(here.weights[:-1][moves] + (lengths[:, None] + 1e-30) * step[:-1][moves])
        slopes += np.einsum("tj,j->t", signs, (step * local.problem.lasso[:, None])[:-1][moves])
    return slopes


def estimate(local: Local, here: Point, step: ndarray) -> Steps[float]:
    """Guess the best length, from ½ to 8. Newton's steps are short where scores saturate."""
    slopes = yield from _slopes(local, here, step, _AROUND_ONE, is_exact=False)
    if local.problem.objective.l1:  # the step's end has exact zeros, which are worth keeping
        return float(_AROUND_ONE[slopes < 0].max(initial=1.0))
    if (slopes < 0).all():
        return float(_AROUND_ONE[-1])
    bracket = slice(max((end := int((slopes < 0).argmin())) - 1, 0), end + 1)
    return max(float(np.interp(0.0, slopes[bracket], _AROUND_ONE[bracket])), 0.5)


def _exact(local: Local, here: Point, step: ndarray) -> Steps[float]:
    low, high = 0.0, 1.0
    for _ in range(_MOST_PASSES):
        if low:
            lengths = np.linspace(low, high, _LENGTHS_A_PASS)
        else:
            lengths = high * 4.0 ** np.arange(1 - _LENGTHS_A_PASS, 1)
        slopes = yield from _slopes(local, here, step, lengths := np.append(0.0, lengths), True)
        if not (rising := int((slopes < 0).argmin())):
            return high if slopes[0] < 0 else 0.0
        low, high = lengths[rising - 1], lengths[rising]
        if slopes[rising - 1] > 0.3 * slopes[0] or (
            low > 0.9 * high and slopes[rising] < -slopes[0]
        ):
            break
    return float(low)


def shorten(
    local: Local, here: Point, step: ndarray, rise: float, slopes: list[float]
) -> Steps[float]:
    """Return the share to keep of a step that raised the objective. `slopes` are at its ends."""
    above_tangent, bend = rise - slopes[0], slopes[1] - slopes[0]
    is_parabola = 1.6 * above_tangent < bend < min(2.6 * above_tangent, -20 * slopes[0])
    if bend > 0 and (is_parabola or local.problem.objective.loss.is_quadratic):
        return min(max(-slopes[0] / bend, 0.0), 0.5)
    # Some rows with no curvature here have crossed the boundary. Stop where they gain some.
    return min((yield from _exact(local, here, step)), 0.99)
