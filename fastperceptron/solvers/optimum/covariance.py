"""Standard errors. With H the objective's Hessian, Λ the ridge and gᵢ a row's gradient:

classic = σ²·H⁻¹        robust = H⁻¹·(Σ gᵢgᵢᵀ + σ²·Λ)·H⁻¹

σ² is 1 for the log loss. Without Λ the robust errors would vouch for what only the penalty fixes.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.scaling import Scaling
from ...runtime.threads import Totals
from ...simd.gemm import product
from ..monitor import Run
from ..objective import Evaluate, Objective
from .curvature import Curvature, score_pieces, slopes_at
from .hessian import Hessian, RowTerms, centred
from .local import Local, Problem
from .solver import held_weights

_IN_FLAT_DIRECTION = 1e-5  # of the largest part of it
_STILL_MOVING = 0.01  # in a score. Towards an infinite weight, each Newton step moves it by about 1


class StandardErrors(NamedTuple):
    values: ndarray  # like the weights. inf: the data does not determine it. NaN: it was held at 0
    degrees_of_freedom: float  # inf: the statistics are normal


def _first_pass(terms: RowTerms, curvature: Curvature, block: Block) -> Totals:
    found = Evaluate(curvature.loss, curvature.weights.T, None)(block)
    return Totals(grams=terms.grams(block), moments=curvature.moments(block), found=found)


def _squared_pulls(
    curvature: Curvature, centring: Scaling, inverse: ndarray, block: Block
) -> ndarray:
    """Return Σ (H⁻¹·gᵢ)². `inverse` lies as (outputs, features + 1, weights)."""
    total = np.zeros(inverse.shape[2])
    for piece in score_pieces(block, inverse.shape[2]):
        slopes = slopes_at(curvature.loss, piece.targets, piece.rows.scores(curvature.weights.T))
        rows, slopes = centred(piece.rows, centring), slopes * piece.full_weights()
        pulls = sum(rows.scores(part.T) * own for part, own in zip(inverse, slopes, strict=True))
        total += np.einsum("ji,ji->j", pulls, pulls)
    return total


def _as_steps(hessian: Hessian, vectors: ndarray) -> tuple[ndarray, ndarray]:
    """Lay out vectors over the free weights, about the centre and in the columns' own terms."""
    steps = hessian.spread(vectors)
    if hessian.centres_outputs:
        steps -= steps.mean(axis=1, keepdims=True)
    raw = steps.copy()
    raw[-1] -= np.einsum("j,jkv->kv", hessian.centring.shift, steps[:-1])
    return steps, raw


def _in_flat_directions(hessian: Hessian, flat: ndarray) -> ndarray:
    sizes = (
        np.abs(_as_steps(hessian, flat[:, None])[1][:, :, 0])
        * np.sqrt(hessian.raw_diagonal)[:, None]
    )
    return sizes > _IN_FLAT_DIRECTION * sizes.max()


def standard_errors(
    objective: Objective, dataset: Dataset, run: Run, means: ndarray, is_robust: bool
) -> StandardErrors | None:
    """`means` are the dense features'. Returns None if the fit ended far from its optimum."""
    weights, loss = np.ascontiguousarray(run.state.weights.T), objective.loss
    problem = Problem(objective, dataset, held_weights(objective, dataset, weights.shape), 0)
    if run.stop_reason == "separated":
        return StandardErrors(np.where(problem.held, np.nan, np.inf).T.copy(), math.inf)
    curvature = Curvature(loss, weights)
    centring = Scaling(np.zeros(dataset.width), np.ones(dataset.width))
    centring.shift[: dataset.n_dense] = means[: dataset.n_dense] * objective.fit_intercept
    sums = dataset.map(
        partial(_first_pass, RowTerms(curvature.of, centring), curvature), weights.size
    )
    local = Local(problem, curvature, sums["moments"], None, False)
    free = local.free.copy()
    if loss.is_shift_invariant:
        free[:, dataset.tally.weights.argmax()] = False
    sizes = problem.ridge, local.raw_diagonal
    hessian = Hessian(
        dataset, curvature.of, centring, *sizes, free, loss.is_shift_invariant, sums["grams"]
    )
    inverse = hessian.inverse()
    steps, basis = (part.reshape(weights.size, -1) for part in _as_steps(hessian, inverse.basis))

    ridge, variance, freedom = np.repeat(problem.ridge, problem.outputs), 1.0, math.inf
    if loss.is_quadratic:
        freedom = (
            sums["found"].weight - basis.shape[1] + np.einsum("jv,jv,j->", basis, basis, ridge)
        )
        # The residuals of an exact fit are rounding, which would pass for great precision.
        residuals = 2 * sums["found"].loss + 100 * local.score_rounding(weights)
        variance = residuals / freedom if freedom > 1e-9 else math.inf
    slopes = np.einsum("jv,j->v", basis, sums["found"].gradient.T.ravel() + ridge * weights.ravel())
    if run.stop_reason != "optimum" and slopes @ slopes > variance:  # a standard error or more away
        return None
    squares = variance * np.einsum("jv,jv->j", basis, basis)
    if is_robust:
        pulls = product(steps, basis.T)
        by_output = np.ascontiguousarray(pulls.reshape(*weights.shape, -1).transpose(1, 0, 2))
        squares = dataset.map(partial(_squared_pulls, curvature, centring, by_output), weights.size)
        squares = squares + variance * np.einsum("jk,jk,j->k", pulls, pulls, ridge)

    is_open = ~local.free | (variance == math.inf)
    if inverse.flat is not None:
        is_open |= _in_flat_directions(hessian, inverse.flat)
    if run.state.is_unbounded:
        moves = np.einsum("jv,v->j", basis, slopes).reshape(weights.shape)
        is_open |= np.abs(moves) * local.typical_values[:, None] > _STILL_MOVING
    values = np.where(is_open, np.inf, np.sqrt(squares).reshape(weights.shape))
    values[problem.held] = np.nan
    return StandardErrors(
        values.T.copy(), math.inf if is_robust or variance == math.inf else float(freedom)
    )
