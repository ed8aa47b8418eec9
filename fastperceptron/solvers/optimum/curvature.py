"""A quadratic model whose Hessian is a matrix, estimated from rows drawn by their curvature."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.moments import Moments
from ...data.sampling import draw
from ...data.scaling import Scaling
from ...errors import NonFiniteError
from ...kernels.hessian import normalise, scale_gradient, solve_in_place
from ...losses.base import Loss, differentiate_scores
from ..objective import Objective, Probe
from .lasso import minimise_quadratic

MAX_MATRIX_SIZE = 2100  # weights; past this no square matrix is built
_DAMPING = 1e-12  # keeps duplicated columns solvable; just above the rounding of the sums
_MOST_WITHOUT_LAPACK = 512
_PIECE_ENTRIES = 2**19


class Outlook(NamedTuple):
    """What is known of the data before the first pass."""

    moments: Moments
    diagonal: ndarray | None = None  # of the loss's Hessian at the start, summed over the outputs
    is_tame: bool = False  # a sample showed neither a rare column nor an outlying row


def _solve(matrix: ndarray, right: ndarray) -> ndarray:
    if len(right) > _MOST_WITHOUT_LAPACK:
        return np.linalg.solve(matrix, right)
    solve_in_place(matrix.copy(), _DAMPING, solution := right.copy())
    return solution


def pass_cost(dataset: Dataset, outputs: int) -> float:
    """Estimate nanoseconds of one core. Only the ratios of these costs matter."""
    sparse_entries = dataset.row_entries - dataset.n_dense
    return dataset.n_rows * outputs * (0.35 * dataset.n_dense + 2 * sparse_entries + 5)


def _row_cost(dataset: Dataset, loss: Loss, outputs: int) -> float:
    grams = outputs * (outputs - 1) // 2 if loss.is_shift_invariant else outputs
    d, sparse_entries = dataset.n_dense, dataset.row_entries - dataset.n_dense
    return 30 + grams * (0.025 * d * d + 0.7 * d + sparse_entries * (sparse_entries + 0.3 * d))


def is_solved_at_once(dataset: Dataset, loss: Loss) -> bool:
    """The squared loss needs one step with its exact Hessian. Say whether that is cheap."""
    return loss.is_quadratic and dataset.n_rows * _row_cost(dataset, loss, 1) < 4e6


def sample_size(dataset: Dataset, loss: Loss, outputs: int) -> float:
    """Each step cuts the error by about weights / rows. Spend a part of a pass on the rows."""
    if is_solved_at_once(dataset, loss):
        return dataset.n_rows
    size = outputs * (dataset.width + 1)
    in_a_pass = (pass_cost(dataset, outputs) + 2.5e5) / _row_cost(dataset, loss, outputs)
    least = min(max(1.5 * in_a_pass, 40 * size), 150 * size)
    return min(max(0.4 * in_a_pass, least), 1500 * size + 2000)


def matrix_cost(dataset: Dataset, loss: Loss, outputs: int) -> float:
    size = outputs * (dataset.width + 1)
    if size > MAX_MATRIX_SIZE:
        return np.inf
    rows = min(sample_size(dataset, loss, outputs), dataset.n_rows)
    return rows * _row_cost(dataset, loss, outputs) + 0.03 * size**3 + 20 * size**2


def _couplings(loss: Loss, block: Block, weights: ndarray) -> Iterator[tuple[int, int, ndarray]]:
    """Yield each row's second derivative for every pair of outputs that has one."""
    slopes, count = block.rows.scores(weights), block.rows.count
    differentiate_scores(loss, block.targets, slopes, np.empty(count), np.empty(count))
    return loss.couplings(slopes, block.targets)


@dataclass
class _HessianProbe:
    """Σ curvature·xxᵀ about a centre, over all rows or an unbiased sample of them."""

    loss: Loss
    centring: Scaling
    factors: ndarray | None  # a row's chance is its curvature times (these·x² + base)
    base: float  # 0: take every row
    seed: int

    def __call__(self, block: Block, weights: ndarray, curvatures: ndarray) -> ndarray:
        chances: ndarray | float = 1.0
        if not self.base:
            picks = np.arange(block.rows.count)
        else:
            shares: ndarray | float = self.base
            if self.factors is not None:
                shares = block.rows.norms(self.centring.shift, self.factors, self.base)
            every_chance = shares * curvatures
            picks = draw(block, every_chance, self.seed)
            chances = np.minimum(every_chance[picks], 1.0)
            curvatures = curvatures[picks] / chances
        size = weights.shape[1]
        step = _PIECE_ENTRIES * block.rows.count // (block.rows.entries + 1) + 1
        if len(weights) == 1 and len(picks) <= step:
            return block.rows.take(picks, self.centring).gram(curvatures)[None, None]
        grams = np.zeros((len(weights), len(weights), size, size))
        row_weights = block.full_weights()[picks] / chances
        for start in range(0, len(picks), step):
            part = slice(start, start + step)
            taken = block.take(picks[part], self.centring)
            if len(weights) == 1:
                grams[0, 0] += taken.rows.gram(curvatures[part])
                continue
            for a, b, second in _couplings(self.loss, taken, self.centring.from_raw(weights)):
                grams[a, b] += taken.rows.gram(second * row_weights[part])
        return grams


def _assemble(grams: ndarray) -> ndarray:
    """Return the lower triangle at least. Softmax has −pₐ·p_b off the diagonal, and zero sums."""
    outputs, _, size, _ = grams.shape
    if outputs == 1:
        return np.ascontiguousarray(grams[0, 0])
    grams = np.where(np.tri(size, dtype=bool), grams, grams.swapaxes(2, 3))
    own = np.arange(outputs)
    diagonal = grams[own, own]
    grams[own, own] = 0
    grams = -(grams + grams.swapaxes(0, 1))
    grams[own, own] = diagonal - grams.sum(axis=1)
    return np.ascontiguousarray(grams.swapaxes(1, 2).reshape(outputs * size, -1))


class MatrixModel:
    """Between refreshes, BFGS corrects the matrix with what each step shows."""

    safety = 0.25  # the share of the tolerance that the predicted gain must fall below

    def __init__(
        self, objective: Objective, dataset: Dataset, outlook: Outlook, held: ndarray, seed: int
    ) -> None:
        self.objective, self.dataset, self.held, self.seed = objective, dataset, held, seed
        (moments, diagonal, self._is_tame), center = outlook, objective.fit_intercept
        shift = moments.scaling(dataset.n_numeric, center=center, n_dense=dataset.n_dense).shift
        self.centring = Scaling(shift, np.ones(dataset.width))
        self.rows = sample_size(dataset, objective.loss, len(held))
        if diagonal is None and not self.is_exact:
            squares = moments.deviation + moments.weight * (moments.mean - shift) ** 2
            shares = dataset.tally.weights / dataset.total_weight
            at_null = (1 - shares @ shares) / (1 + (len(held) == 1)) or 1.0
            diagonal = at_null * np.append(squares, moments.weight)
        self.diagonal: Any = diagonal
        l2 = np.zeros(held.shape)
        l2[:, :-1] = objective.l2
        self._l2, self._by_weight = l2.ravel(), np.empty((3, held.size))
        self._hessian, self._units = np.empty((held.size, held.size)), self._by_weight[0]
        self._last_gain = np.inf

    @property
    def is_exact(self) -> bool:
        return 2 * self.rows >= self.dataset.n_rows

    def probe(self) -> Probe:
        if self.is_exact:
            return _HessianProbe(self.objective.loss, self.centring, None, 0.0, 0)
        self.seed += 1
        if self._is_tame:
            chance_by_curvature = self.rows / self.diagonal[-1]
            return _HessianProbe(
                self.objective.loss, self.centring, None, chance_by_curvature, self.seed
            )
        # Weighing a row by its share of each column's curvature keeps rare columns in the sample.
        own, total, d = self.diagonal[:-1], self.diagonal[-1], self.dataset.n_dense
        sizes = np.maximum(own + self.objective.l2, 1e-200)
        per_share = self.rows / ((own / sizes).sum() + 1)
        sizes[d:] += total * self.centring.shift[d:] ** 2
        chance = per_share / sizes, per_share / total
        return _HessianProbe(self.objective.loss, self.centring, *chance, self.seed)

    def next_probe(self, gain: float, value: float, struggled: bool) -> Probe | None:
        """Refresh after a long step, and from more rows if short ones gain too slowly."""
        if self.is_exact:
            # Close to the minimum, the matrix hardly changes any more.
            is_near = gain < 1e-5 * value and gain < 0.01 * self._last_gain and not struggled
            self._last_gain = gain
            is_constant = self.objective.loss.is_quadratic
            return None if is_near or is_constant else self.probe()
        is_far = gain > 0.02 * value
        is_slow = not is_far and gain > 0.15 * self._last_gain
        self._last_gain = np.inf if is_slow or is_far else gain
        if is_slow or struggled:
            self.rows, self._is_tame = 3 * self.rows, False
        return self.probe() if is_far or is_slow or struggled else None

    def refresh(self, grams: ndarray) -> None:
        held, shift, by_weight = self.held, self.centring.shift, self._by_weight
        lower = _assemble(grams)
        trace = normalise(lower, self._l2, held.ravel(), shift, _DAMPING, self._hessian, by_weight)
        if not math.isfinite(trace):
            raise NonFiniteError
        own = by_weight[1]
        self.diagonal = (own if len(held) == 1 else own.reshape(held.shape).sum(axis=0)) + 1e-300

    def _scaled_gradient(self, gradient: ndarray, weights: ndarray) -> ndarray:
        scaled = np.empty(gradient.size)
        scale_gradient(gradient, weights, self._l2, self.centring.shift, self._by_weight, scaled)
        return scaled

    def _in_units(self, weights: ndarray) -> ndarray:
        return np.divide(
            weights.ravel(), self._units, out=np.zeros(weights.size), where=self._units > 0
        )

    def step(self, weights: ndarray, gradient: ndarray) -> tuple[ndarray, float]:
        """Return the step to the model's minimum, and the fall that the model predicts."""
        slope = self._scaled_gradient(gradient, weights)
        if self.objective.l1:
            l1 = self.objective.l1 * self._units.reshape(weights.shape)
            l1[:, -1] = 0
            start = self._in_units(weights)
            end, gain = minimise_quadratic(self._hessian, slope, l1.ravel(), start)
            moved = ((end - start) * self._units).reshape(weights.shape)
            centred = np.where((end.reshape(weights.shape) == 0) & (l1 > 0), -weights, moved)
        else:
            scaled = _solve(self._hessian, -slope)
            gain = -0.5 * scaled.dot(slope)
            if self.is_exact and not self.objective.is_penalised:
                # Where columns repeat, rounding over the damping would pick among equal optima.
                for _ in range(2):
                    scaled -= _DAMPING * _solve(self._hessian, scaled)
            centred = (scaled * self._units).reshape(weights.shape)
        return self.centring.to_raw(centred), abs(float(gain))

    def learn(self, step: ndarray, gradient_change: ndarray) -> None:
        s = self._in_units(self.centring.from_raw(step))
        y = self._scaled_gradient(gradient_change, step)
        expected = np.einsum("ij,j->i", self._hessian, s)
        if s @ y > 1e-3 * (s @ expected) > 0:
            self._hessian += np.outer(y, y / (s @ y)) - np.outer(
                expected, expected / (s @ expected)
            )
