"""The preconditioner for wide sparse rows, such as words.

For each output, the features with the most curvature get a matrix. They are the common ones, which
come together in the same rows. The penalty rules the many others, and a diagonal serves for those.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ...data.rows import Rows
from ...kernels.cholesky import factorise, substitute
from ...layouts.storage import frozen
from ...runtime.threads import map_in_order
from .curvature import score_pieces
from .hessian import centred
from .local import Local, Problem

ROWS_A_FEATURE = 24  # drawn for each output
_MOST_LEADING = 512
_MOST_BLOCK_ENTRIES = 2**21
_DIAGONAL_PART = 0.01  # of each block, for its sample's blind spots
_RIDGE_EMPHASIS = 3  # see `Diagonal`


def count_leading(problem: Problem) -> int:
    room = int((_MOST_BLOCK_ENTRIES / problem.outputs) ** 0.5)
    return min(_MOST_LEADING, room, problem.dataset.width)


def _squared(rows: Rows) -> Rows:
    dense, sparse = rows.dense, rows.sparse
    if sparse is not None and sparse.values is not None:
        sparse = sparse._replace(values=frozen(sparse.values**2))
    return Rows(None if dense is None else frozen(dense**2), sparse, rows.count, rows.width)


class Leading:
    flat = None

    def __init__(self, local: Local, previous: Any = None) -> None:
        assert local.sample and local.sample.block
        problem, block, is_free = local.problem, local.sample.block, local.free[:, 0]
        rows = centred(block.rows, local.centring)
        count = count_leading(problem)
        ridge = problem.ridge
        pieces = score_pieces(block, problem.outputs)
        curvatures = np.hstack([local.curvature.of(piece).diagonal for piece in pieces])
        # The sample tells the outputs apart, and all the rows tell of what it missed.
        diagonals = _squared(rows).weighted_sums(curvatures)
        diagonals += local.diagonal
        diagonals /= 2
        self._inverse = np.where(is_free, 1 / (diagonals + _RIDGE_EMPHASIS * ridge), 0.0).T
        self._features = np.empty((problem.outputs, count + 1), np.intp)
        self._lowers = np.empty((problem.outputs, count + 1, count + 1))
        draws = np.random.default_rng(problem.seed).random(rows.count)

        def build(output: int) -> None:
            own, sizes = curvatures[output], diagonals[output]
            features = np.sort(np.argpartition(-sizes[:-1] / ridge[:-1], count - 1)[:count])
            least = own.sum() / (ROWS_A_FEATURE * count)  # the curvature that is sure to be drawn
            picks = np.flatnonzero(own > draws * least)
            matrix = rows.take(picks).select(features).gram(np.maximum(own[picks], least))
            self._features[output] = features = np.append(features, rows.width)
            lower = self._lowers[output]
            lower[:] = matrix * is_free[features] * is_free[features, None]
            lower.flat[:: count + 2] += ridge[features] + _DIAGONAL_PART * sizes[features] + 1e-200
            factorise(lower, 1e-200)

        list(map_in_order(build, range(problem.outputs), local.sample.threads))
        self._is_free = is_free[self._features]

    def solve(self, gradient: ndarray) -> ndarray:
        places = self._features, np.arange(len(self._features))[:, None]
        substitute(self._lowers, True, True, leading := gradient[places] * self._is_free)
        gradient *= self._inverse
        gradient[places] = leading
        return gradient
