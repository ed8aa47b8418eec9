"""The loss's second derivatives in the scores, and how much each row's matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.moments import Moments, block_moments
from ...data.rows import Rows
from ...losses.base import Loss, differentiate_scores

COLLAPSE = 0.75  # a curvature that falls below this share has left its quadratic model
_SCORES_AT_ONCE = 2**19


def score_pieces(block: Block, outputs: int) -> Iterator[Block]:
    return block.pieces(max(_SCORES_AT_ONCE // outputs, 1))


def slopes_at(loss: Loss, targets: ndarray, scores: ndarray) -> ndarray:
    """Overwrite the scores."""
    differentiate_scores(loss, targets, scores, *np.empty((2, len(targets))))
    return scores


class Hessians(NamedTuple):
    """Row i's Hessian, times its weight, has diagonal[:, i], and −mₐ·m_b for m = mixing[:, i]."""

    diagonal: ndarray
    mixing: ndarray | None

    def pairs(self) -> Iterator[tuple[int, int | None, ndarray]]:
        """Yield (a, b, h) for the terms h·uuᵀ, where u is eₐ − e_b, or eₐ. Nothing cancels."""
        if (m := self.mixing) is None:
            return ((a, None, h) for a, h in enumerate(self.diagonal))
        return ((a, b, m[a] * m[b]) for a in range(len(m)) for b in range(a))


class Curvature(NamedTuple):
    """The curvature at some weights, without the part that collapses on the way to `ahead`."""

    loss: Loss
    weights: ndarray
    ahead: ndarray | None = None
    caution: float = 0.0  # shrinks each slope by this share, so that hopeless rows have curvature

    def _at(self, weights: ndarray, block: Block) -> Hessians:
        slopes = slopes_at(self.loss, block.targets, block.rows.scores(weights.T))
        if self.caution:
            slopes *= 1 - self.caution
        diagonal, mixing = self.loss.hessians(slopes, block.targets)
        if len(block.weights):
            diagonal *= block.weights
            mixing = None if mixing is None else mixing * np.sqrt(block.weights)
        return Hessians(diagonal, mixing)

    def of(self, block: Block) -> Hessians:
        diagonal, mixing = found = self._at(self.weights, block)
        if self.ahead is None:
            return found
        lasts = self._at(self.ahead, block).diagonal >= COLLAPSE * diagonal
        return Hessians(diagonal * lasts, None if mixing is None else mixing * lasts)

    def moments(self, block: Block) -> Moments:
        pieces = score_pieces(block, self.weights.shape[1])
        first, *others = (
            block_moments(piece._replace(weights=self.of(piece).diagonal.mean(axis=0)))
            for piece in pieces
        )
        return sum(others, first)

    def collapsed(self, leverage: "Leverage", share: float, block: Block) -> ndarray:
        """Return the leverage whose curvature ahead is below a share of its own, and a count."""
        assert self.ahead is not None
        found = np.zeros(2)
        for piece in score_pieces(block, self.weights.shape[1]):
            before = self._at(self.weights, piece).diagonal
            if (falls := self._at(self.ahead, piece).diagonal < share * before).any():
                lost = (before * falls).sum(axis=0)
                found += np.sum(lost * leverage.of(piece.rows), where=lost > 0), falls.sum()
        return found


class Leverage(NamedTuple):
    """A row's share of each column's curvature, summed over the columns, for a curvature of 1.

    With no factors, every row has the same.
    """

    center: ndarray
    factors: ndarray
    base: float  # the intercept's part
    total: float  # over the rows that it was estimated from
    flat: ndarray | None = None  # weights that gave those rows no score, beyond rounding

    def of(self, rows: Rows) -> ndarray:
        return self.with_flat(rows, rows.norms(self.center, self.factors, self.base))

    def with_flat(self, rows: Rows, shares: ndarray) -> ndarray:
        return shares if self.flat is None else shares + rows.scores(self.flat[None])[0] ** 2
