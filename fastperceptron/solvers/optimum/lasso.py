"""Proximal Newton for L1: each step minimises a quadratic plus the penalty, with exact zeros.

It moves a working set of weights: those that are not zero, and those whose slope most exceeds the
penalty. The next pass checks the rest.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.scaling import Scaling
from ..driver import Pass, Steps
from .curvature import Curvature, Leverage, score_pieces
from .hessian import Hessian
from .local import Local, Point
from .quadratic import Quadratic, minimise_by_columns, minimise_by_matrix
from .sample import Sample, every_row

FEW_WEIGHTS = 512  # whose matrix is quicker than sweeps over their columns
_MOST_BY_MATRIX = 2500
_LEAST_ENTERING = 200
_RARE = 0.05  # of the rows
_ROWS_A_WEIGHT = 100
_LONGEST_MOVE = 8  # that one weight's step makes in a score


@dataclass
class _DrawFeatures:
    """Draws rows, and keeps only some of their features."""

    features: ndarray
    curvature: Curvature  # in those features
    leverage: Leverage | None  # None: take every row
    rate: float
    seed: int
    room: int

    def _draw(self, block: Block) -> Sample:
        block = block._replace(rows=block.rows.select(self.features))
        chances = every_row(block)
        if self.leverage:
            chances = self.curvature.of(block).diagonal.mean(axis=0)
            chances *= self.rate * self.leverage.of(block.rows)
        return Sample.of(block, chances, self.seed, self.room)

    def __call__(self, block: Block) -> Sample:
        first, *others = map(self._draw, score_pieces(block, self.curvature.weights.shape[1]))
        return sum(others, first)


class Lasso:
    flat = None

    def __init__(self, local: Local, by_matrix: bool | None = None) -> None:
        self.local, self._by_matrix = local, by_matrix

    def learn(self, step: ndarray, gradient_change: ndarray) -> None:
        """Each step has a Hessian of its own."""

    def _working_set(self, weights: ndarray, slopes: ndarray) -> ndarray:
        local, problem = self.local, self.local.problem
        chosen = weights != 0
        if local.trusts_sample:
            return local.free.copy()
        sizes = np.sqrt(local.diagonal + problem.ridge + 1e-200)[:, None]
        # Weights that are about to enter come along, which saves a step.
        excess = np.where(chosen, 0.0, np.abs(slopes) - 0.9 * problem.lasso[:, None]).ravel()
        entering = np.flatnonzero(excess > 0)
        if len(entering) > (count := max(_LEAST_ENTERING, int(chosen.sum()))):
            urgency = excess[entering] - 0.1 * problem.lasso[entering // problem.outputs]
            urgency /= sizes[entering // problem.outputs, 0]
            entering = entering[np.argpartition(-urgency, count)[:count]]
        chosen.flat[entering] = chosen[-1] = True
        return chosen & local.free

    def _hessian(self, weights: ndarray, chosen: ndarray) -> Steps[tuple[Hessian, ndarray]]:
        """Also returns the places of its features, and of the intercept."""
        local, problem = self.local, self.local.problem
        dataset = problem.dataset
        is_used = np.asarray((chosen | (weights != 0)).any(axis=1) | local.trusts_sample)
        is_used[[0, -1]] = True
        features = (places := np.flatnonzero(is_used))[:-1]
        curvature, sample = local.curvature._replace(weights=weights[places]), local.sample
        if (ahead := local.curvature.ahead) is not None:
            curvature = curvature._replace(ahead=ahead[places])
        if sample is None:
            rows, leverage, rate = _ROWS_A_WEIGHT * chosen.sum(), None, 0.0
            if dataset.n_rows > 2 * rows + 2**15:
                leverage = local.leverage()
                leverage = leverage._replace(
                    center=leverage.center[features], factors=leverage.factors[features]
                )
                rate = (rows + 2**14) / len(places)
            if leverage is None and dataset.block and dataset.is_at_hand:
                block = dataset.block._replace(rows=dataset.block.rows.select(features))
            else:
                draw = _DrawFeatures(
                    features, curvature, leverage, rate, problem.seed, dataset.room
                )
                block = (yield Pass(draw)).joined()
            sample = dataset.of_block(block)
        centring = Scaling(local.centring.shift[features], np.ones(len(features)))
        sizes = local.problem.ridge[places], local.raw_diagonal[places]
        return Hessian(sample, curvature.of, centring, *sizes, chosen[places]), places

    def _damping(self, weights: ndarray, slopes: ndarray, places: ndarray) -> ndarray:
        """A rare feature's rows may have next to no curvature. This fades out at the optimum."""
        l1 = self.local.problem.lasso[places, None]
        excess = np.where(weights == 0, np.abs(slopes) - l1, np.abs(slopes + l1 * np.sign(weights)))
        moments = self.local.moments
        excess[-1] = 0
        excess[:-1][moments.nonzero[places[:-1]] > _RARE * moments.weight] = 0
        return excess.max(axis=1).clip(0) * self.local.typical_values[places] / _LONGEST_MOVE

    def step(self, here: Point) -> Steps[tuple[ndarray, float]]:
        local, objective = self.local, self.local.problem.objective
        slopes = local.centre(here.gradient.copy())
        chosen = self._working_set(here.weights, slopes)
        if objective.loss.is_shift_invariant:
            chosen[-1, local.problem.dataset.tally.weights.argmax()] = False
        hessian, places = yield from self._hessian(here.weights, chosen)
        if not (objective.loss.is_quadratic or local.trusts_sample):
            hessian.ridge = hessian.ridge + self._damping(
                here.weights[places], slopes[places], places
            )
        l1 = local.problem.lasso[np.nonzero(chosen)[0]]
        quadratic = Quadratic(hessian, here.weights[chosen], slopes[chosen], l1)
        size = hessian.free.size
        if self._by_matrix or (self._by_matrix is None and size <= FEW_WEIGHTS):
            end, gain = minimise_by_matrix(quadratic, quadratic.start, here.value)
        else:
            may_switch = self._by_matrix is None and size <= _MOST_BY_MATRIX
            rounds, expected = 8 if may_switch else 40, local.diagonal[places]
            end, gain, is_settled = minimise_by_columns(quadratic, expected, here.value, rounds)
            if may_switch and not is_settled:
                end, gain = minimise_by_matrix(quadratic, end, here.value)
        step = np.zeros(chosen.shape)
        step[chosen] = end - quadratic.start
        return local.to_raw(step), gain
