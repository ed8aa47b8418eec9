"""The minimum of a quadratic plus an L1 penalty."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.rows import Rows
from ...kernels.cholesky import mirror
from ...kernels.lasso import sweep_columns, sweep_matrix
from ...layouts.storage import as_sparse, to_scipy
from ...simd.sums import inner
from .factor import Cholesky, Whitening, invert
from .hessian import Hessian, centred

_DAMPING = 1e-11  # sends a step along repeated columns until one of their weights is zero
_ROUNDS = 30
_SWEEPS = 8  # on the matrix, before each solve
_MOST_PINS = 100
_NEAR = 1e-8  # as a share of the objective
_ANDERSON_SWEEPS = 5  # on the columns, before each extrapolation


class Quadratic(NamedTuple):
    hessian: Hessian
    start: ndarray
    slope: ndarray  # at the start
    l1: ndarray

    def gain(self, point: ndarray, gradient: ndarray) -> float:
        smooth = 0.5 * inner(self.slope + gradient, point - self.start)
        return -smooth - inner(self.l1, np.abs(point) - np.abs(self.start))


def _walk_face(
    l1: ndarray,
    point: ndarray,
    gradient: ndarray,
    factor_of: Callable[[ndarray], Cholesky | Whitening],
    times: Callable[[ndarray], ndarray],
) -> None:
    """Head for the minimum with the signs fixed, and pin the weights that reach zero."""
    face = np.flatnonzero((point != 0) | (l1 == 0))
    if not len(face):
        return
    factor, move = factor_of(face), np.zeros(len(point))
    pins: list[ndarray] = []  # whitened, and orthonormal. They spare a new factor

    def unpinned(vector: ndarray) -> ndarray:
        for _ in range(2 if pins else 0):
            vector = vector - np.einsum("k,kj->j", np.einsum("kj,j->k", pins, vector), pins)
        return vector

    while len(pins) < _MOST_PINS:
        slope = np.where((point != 0) | (l1 == 0), gradient + l1 * np.sign(point), 0.0)
        move[face] = -factor.unwhitened(unpinned(factor.whitened(slope[None, face])[0]))
        move[(point == 0) & (l1 > 0)] = 0
        crosses = (l1 > 0) & (point * (point + move) < 0)
        change = times(step := np.where(crosses, -point, move))
        if crosses.any() and inner(slope + 0.5 * change, step) >= 0:
            reach = np.divide(-point, move, out=np.ones(len(point)), where=crosses)
            crosses = reach == reach.min()
            change = times(step := np.where(crosses, -point, reach.min() * move))
        point += step
        gradient += change
        if not 0 < crosses.sum() <= _MOST_PINS:
            return
        for pin in factor.whitened((np.flatnonzero(crosses)[:, None] == face) * 1.0):
            pin = unpinned(pin)
            pins.append(pin / (inner(pin, pin) ** 0.5 or 1.0))


def _excess(l1: ndarray, point: ndarray, gradient: ndarray) -> float:
    """Return the largest slope that is left, as a share of l1. It bounds the relative gap."""
    left = np.where(point == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(point)))
    return float((left / np.where(l1 > 0, l1, l1.max(initial=0.0) or 1.0)).max(initial=0.0))


def minimise_by_matrix(quadratic: Quadratic, guess: ndarray, value: float) -> tuple[ndarray, float]:
    """Coordinate descent finds the zeros. It would take forever to settle correlated weights."""
    hessian, start, slope, l1 = quadratic
    mirror(matrix := hessian.matrix())
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), 1e-100))
    is_weak = False

    def factor_of(face: ndarray) -> Cholesky:
        nonlocal is_weak
        factor = Cholesky.of(matrix.take(face, 0).take(face, 1), _DAMPING)
        is_weak = factor.lower.diagonal().min() ** 2 < 100 * _DAMPING
        return factor

    def factor_on_rows(face: ndarray) -> Cholesky | Whitening:
        free = np.zeros(hessian.free.shape, bool)
        free.flat[np.flatnonzero(hessian.free)[face]] = True
        part = replace(hessian, free=free)
        return invert(matrix[np.ix_(face, face)], part.raw_sizes(), part.products)

    def times(step: ndarray) -> ndarray:
        return Rows.of_matrix(matrix).weighted_sum(step)[:-1]

    def times_on_rows(step: ndarray) -> ndarray:
        return hessian.products(step[:, None])[0][:, 0]

    point, gradient, gain = guess.copy(), slope + times(guess - start), 0.0
    for _ in range(_ROUNDS):
        sweep_matrix(matrix, l1, _SWEEPS, point, gradient)
        if _is_enough(before := gain, gain := quadratic.gain(point, gradient), value):
            break
        _walk_face(l1, point, gradient, factor_of, times)
        gain = quadratic.gain(point, gradient)
        if _excess(l1, point, gradient) < _NEAR or gain - before < 1e-3 * gain:
            break
    if is_weak and gain < _NEAR**0.5 * value and _excess(l1, point, gradient) > _NEAR:
        gradient = slope + times_on_rows(point - start)
        _walk_face(l1, point, gradient, factor_on_rows, times_on_rows)
    return point, abs(quadratic.gain(point, gradient))


def _is_enough(before: float, gain: float, value: float) -> bool:
    """Far from the objective's minimum, the quadratic is not worth solving well."""
    return gain > _NEAR**0.5 * value and gain - before <= gain * min(0.3, 3 * (gain / value) ** 0.5)


def _columns(hessian: Hessian, block: Block) -> Any:
    """Return the centred rows, with the intercept's ones, column by column."""
    from scipy import sparse

    rows = centred(block.rows, hessian.centring)
    parts = [] if rows.dense is None else [sparse.csc_array(rows.dense)]
    if rows.sparse is not None:
        parts.append(to_scipy(rows.sparse, rows.width).tocsc()[:, rows.n_dense :])
    return sparse.hstack([*parts, sparse.csc_array(np.ones((rows.count, 1)))], format="csc")


def minimise_by_columns(
    quadratic: Quadratic, expected: ndarray, value: float, rounds: int
) -> tuple[ndarray, float, bool]:
    """Coordinate descent on the rows themselves, with Anderson's extrapolation.

    `expected` is each feature's mean curvature over all the data, and `value` the objective. Also
    returns whether the sweeps settled.
    """
    hessian, start, slope, l1 = quadratic
    assert hessian.sample.block
    diagonal, mixing = hessian.hessians(hessian.sample.block)
    columns, (features, outputs) = _columns(hessian, hessian.sample.block), np.nonzero(hessian.free)
    curvatures = (columns**2).T @ diagonal.T
    missed = expected * (curvatures.mean(axis=1) < 0.05 * expected)  # by the sample
    ridge = (hessian.ridge + missed)[features]
    terms = np.c_[start, slope, curvatures[features, outputs] + ridge + 1e-100, l1, ridge]
    if mixing is None:
        mixing = np.empty((0, 0))
    else:
        diagonal = diagonal + mixing**2
    fixed = (
        as_sparse(columns.indptr, columns.indices, columns.data),
        features.copy(),
        outputs.copy(),
    )
    inverse = np.divide(1, diagonal, out=np.zeros(diagonal.shape), where=diagonal > 1e-200)

    def gain_at(point: ndarray, changes: ndarray) -> float:
        step, own = point - start, changes[:-1]
        bend = (
            inner(own * inverse, own) - inner(changes[-1], changes[-1]) + inner(ridge * step, step)
        )
        return -inner(slope, step) - 0.5 * bend - inner(l1, np.abs(point) - np.abs(start))

    point, changes, gain = start.copy(), np.zeros((len(diagonal) + 1, diagonal.shape[1])), 0.0
    for _ in range(rounds):
        points, states, order = [point.copy()], [], np.arange(len(point))
        for _ in range(_ANDERSON_SWEEPS):
            sweep_columns(*fixed, terms, diagonal, mixing, order, point, changes)
            order = np.flatnonzero((point != 0) | (l1 == 0))
            points.append(point.copy())
            states.append(changes.copy())
        before, gain = gain, gain_at(point, changes)
        steps = np.diff(points, axis=0) * np.sqrt(terms[:, 2])
        gram = np.einsum("aj,bj->ab", steps, steps)
        mix = Cholesky.of(gram, 1e-10).solve(np.ones(len(gram)))
        if mix.sum() > 0:
            mix /= mix.sum()
            leap = np.einsum("a,aj->j", mix, points[1:]), np.einsum("a,aki->ki", mix, states)
            if not (leap[0][point == 0]).any() and (further := gain_at(*leap)) > gain:
                (point, changes), gain = leap, further
        left = np.abs(points[1] - points[0]) * terms[:, 2]
        # Along repeated columns, the slope that is left can act over a weight's whole size.
        if _is_enough(before, gain, value) or inner(left, np.abs(point)) <= _NEAR * value:
            return point, abs(gain), True
    return point, abs(gain), False
