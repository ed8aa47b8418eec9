"""The preconditioner for many classes: one block of the Hessian for each, in principal axes.

All classes share one whitening of the features. Along its leading axes, each class has a matrix of
its own, from the rows that it is unsure of. Along the others it has only its total curvature.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.rows import Rows
from ...kernels.cholesky import factorise, substitute
from ...runtime.threads import map_in_order
from ...simd.gemm import product
from .curvature import Hessians, score_pieces
from .hessian import Hessian
from .local import Local, Problem

ROWS_AN_AXIS = 6  # drawn for each class
_PASSES_A_BUILD = 2  # the work that the blocks may take
_MOST_BLOCK_ENTRIES = 2**22
_SHARED_PART = 0.05  # of each block, for its sample's blind spots
_MOST_DRIFT = 30  # of one column's curvature against the others', before new axes are found


def count_axes(problem: Problem) -> int:
    dataset = problem.dataset
    affordable = (4 * _PASSES_A_BUILD * dataset.n_rows * dataset.row_entries / ROWS_AN_AXIS) ** (
        1 / 3
    )
    return int(min(affordable, (_MOST_BLOCK_ENTRIES / problem.outputs) ** 0.5, dataset.width + 1))


class _Whitening:
    """Axes in which the mean class's Hessian is I, those that owe most to the rows first."""

    def __init__(self, local: Local) -> None:
        assert local.sample
        self.local = replace(local, sample=None)  # which would outlive its use
        ridge, free = local.problem.ridge, local.free[:, :1]

        def mean(block: Block) -> Hessians:
            pieces = score_pieces(block, local.problem.outputs)
            means = [local.curvature.of(piece).diagonal.mean(axis=0) for piece in pieces]
            return Hessians(np.concatenate(means)[None], None)

        inverse = Hessian(
            local.sample, mean, local.centring, ridge, local.raw_diagonal, free
        ).inverse()
        basis = np.zeros((len(free), (found := inverse.basis).shape[1]))
        basis[free[:, 0]] = found
        # Without a penalty, any small one puts the axes in order.
        ordering = ridge if ridge.any() else local.diagonal * 1e-9
        self.axes = product(basis, np.linalg.eigh(product(basis.T * ordering, basis))[1])
        self.ridge = np.einsum("jk,jk,j->k", self.axes, self.axes, ridge)
        self.raw_axes = local.to_raw(self.axes.copy())
        self.flat = None
        if inverse.flat is not None:
            flat = np.zeros(free.shape)
            flat[free] = inverse.flat
            self.flat = local.to_raw(flat)[:, 0]

    def with_ridge(self, problem: Problem) -> "_Whitening":
        """A stronger or weaker penalty leaves the axes' directions as they are."""
        if problem.ridge is self.local.problem.ridge:
            return self
        scaled = self.ridge * (problem.ridge.sum() / self.local.problem.ridge.sum())
        sizes, other = np.maximum(1 - self.ridge, 0) + scaled, copy.copy(self)
        other.local, other.ridge = replace(self.local, problem=problem), scaled / sizes
        other.axes, other.raw_axes = self.axes / np.sqrt(sizes), self.raw_axes / np.sqrt(sizes)
        return other

    def serves(self, local: Local) -> bool:
        ridge, first = local.problem.ridge, self.local
        expected = first.diagonal * (local.moments.weight / first.moments.weight) + ridge
        is_complete = self.flat is None and local.curvature.ahead is None
        return is_complete and bool((expected <= _MOST_DRIFT * (local.diagonal + ridge)).all())


class Axes:
    def __init__(self, local: Local, previous: Any = None) -> None:
        is_kept = isinstance(previous, Axes) and previous.whitening.serves(local)
        self.whitening: _Whitening = (
            previous.whitening.with_ridge(local.problem) if is_kept else _Whitening(local)
        )
        self.flat, self._local = self.whitening.flat, local
        self._lowers: ndarray | None = None
        problem, ridge = local.problem, self.whitening.ridge
        if local.curvature.weights[:-1].any():
            totals = self._build_blocks(min(count_axes(problem), len(ridge)))
        else:  # every row has the same curvature
            shares = problem.dataset.tally.weights / problem.dataset.total_weight
            totals = shares * (1 - shares) * problem.dataset.total_weight
        self._rest = 1 / self._shared(totals)

    def _shared(self, totals: ndarray) -> ndarray:
        ridge, first = self.whitening.ridge[:, None], self.whitening.local.moments.weight
        return np.maximum(1 - ridge, 0) * (totals / first + 1e-12) + ridge

    def _build_blocks(self, rank: int) -> ndarray:
        """Returns each class's total curvature."""
        local, ridge = self._local, self.whitening.ridge[:rank]
        assert local.sample and local.sample.block
        outputs, threads = local.problem.outputs, local.sample.threads
        leading = np.asfortranarray(self.whitening.raw_axes[:, :rank].T)

        projected = np.empty((local.sample.n_rows, rank))
        curvatures = np.empty((outputs, len(projected)), np.float32)

        def project(piece: Block) -> None:
            own = slice(piece.first_row, piece.first_row + piece.rows.count)
            projected[own] = piece.rows.scores(leading).T
            curvatures[:, own] = local.curvature.of(piece).diagonal

        pieces = score_pieces(local.sample.block._replace(first_row=0), 2 * (outputs + rank))
        list(map_in_order(project, pieces, threads))
        rows = Rows.of_matrix(projected)
        totals = curvatures.sum(axis=1, dtype=float)
        shared = self._shared(totals)[:rank] - ridge[:, None]
        lowers = np.empty((outputs, rank, rank))
        draws = np.random.default_rng(local.problem.seed).random(rows.count, "f")

        def build(output: int) -> None:
            least = totals[output] / (ROWS_AN_AXIS * rank)  # the curvature that is sure to be drawn
            picks = np.flatnonzero(curvatures[output] > draws * np.float32(least))
            weights = np.maximum(curvatures[output, picks], least, dtype=float)
            lowers[output] = rows.take(picks).gram(weights)[:rank, :rank]
            lowers[output].flat[:: rank + 1] += ridge + _SHARED_PART * shared[:, output]
            factorise(lowers[output], 1e-12)

        list(map_in_order(build, range(outputs), threads))
        self._lowers = lowers
        return totals

    def solve(self, gradient: ndarray) -> ndarray:
        # The axes may have been found about another centre.
        shift = self.whitening.local.centring.shift - self._local.centring.shift
        gradient[:-1] -= shift[:, None] * gradient[-1]
        along = product(self.whitening.axes.T, gradient)
        solved = along * self._rest
        if self._lowers is not None:
            rank = self._lowers.shape[1]
            substitute(self._lowers, True, True, leading := along[:rank].T.copy())
            solved[:rank] = leading.T
        step = product(self.whitening.axes, solved)
        step[-1] -= np.einsum("j,jk->k", shift, step[:-1])
        return step
