"""Rows drawn by curvature × leverage, and weighted so that their Hessian stands for the whole.

Outliers, rare columns and the rows at the boundary of separable data are all sure to be drawn.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block, join_blocks
from ...data.sampling import draw


def every_row(block: Block) -> ndarray:
    """Return chances that draw each row that has any weight."""
    return np.where(block.full_weights() > 0, 1.0, 0.0)


class Sample(NamedTuple):
    """Samples add up. One that outgrows its room is thinned by halves."""

    parts: list[tuple[Block, ndarray]]  # rows, and their chances before those are capped at 1
    room: int  # entries
    share: float = 1.0  # of the chances that were asked for

    @classmethod
    def of(cls, block: Block, chances: ndarray, seed: int, room: int) -> "Sample":
        picks = draw(block, chances, seed)
        taken, chances = block.take(picks), chances[picks]
        weights = taken.full_weights() / np.minimum(chances, 1.0)
        return cls([(taken._replace(weights=weights), chances)], room)

    def _thinned(self, share: float) -> "Sample":
        if share == self.share:
            return self
        parts: list[tuple[Block, ndarray]] = []
        for block, chances in self.parts:
            lowered = chances * (share / self.share)
            kept = np.minimum(lowered, 1.0) / np.minimum(chances, 1.0)
            picks = draw(block, kept, len(chances) + len(parts))
            taken = block.take(picks)
            parts.append((taken._replace(weights=taken.weights / kept[picks]), lowered[picks]))
        return Sample(parts, self.room, share)

    def __add__(self, other: "Sample") -> "Sample":  # type: ignore[override]
        share = min(self.share, other.share)
        both = Sample(self._thinned(share).parts + other._thinned(share).parts, self.room, share)
        while sum(block.rows.entries + block.rows.count for block, _ in both.parts) > self.room:
            both = both._thinned(both.share / 2)
        return both

    def joined(self) -> Block:
        return join_blocks([block for block, _ in self.parts])
