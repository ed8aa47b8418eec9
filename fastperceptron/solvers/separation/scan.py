"""One pass that counts the mistakes, and picks the rows nearest the boundary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.rows import score_rounding
from ...data.sampling import Picked, pick
from ...errors import NonFiniteError
from ...kernels.perceptron import find_leads, pick_near

_SCORES_AT_ONCE = 2**17


def as_outputs(weights: ndarray) -> ndarray:
    """Turn a row for each class into the model's weights, which for two classes are one row."""
    return weights[1:] - weights[:1] if len(weights) == 2 else weights


class Scan(NamedTuple):
    mistakes: int
    near: list[Picked]

    def __add__(self, other: "Scan") -> "Scan":  # type: ignore[override]
        return Scan(self.mistakes + other.mistakes, self.near + other.near)


@dataclass
class Scanner:
    weights: ndarray  # the model's own
    band: float = -np.inf  # the margin up to which rows are picked
    share: float = 0.0  # the most that is picked from a block
    pair: tuple[int, int] | None = None  # the only classes to look at, if a lone output is theirs

    def __post_init__(self) -> None:
        self.weights = np.asfortranarray(self.weights)
        self._rounding = score_rounding(self.weights)

    def _margins(self, block: Block) -> ndarray:
        if (scores := block.rows.defined_scores(self.weights, self._rounding)) is None:
            raise NonFiniteError
        if len(scores) == 1:
            return scores[0]
        find_leads(scores, block.targets, leads := np.empty(block.rows.count))
        return leads

    def __call__(self, block: Block) -> Scan:
        size = (
            block.rows.count if len(self.weights) == 1 else _SCORES_AT_ONCE // len(self.weights) + 1
        )
        parts = [self._margins(piece) for piece in block.pieces(size)]
        margins, picks = (
            parts[0] if len(parts) == 1 else np.concatenate(parts),
            np.empty(block.rows.count, np.int64),
        )
        row_weights, negative = block.weights, 0 if len(self.weights) == 1 else -1
        if self.pair:
            row_weights, negative = (
                block.full_weights() * np.isin(block.targets, self.pair),
                self.pair[0],
            )
        mistakes, count = pick_near(margins, block.targets, row_weights, negative, self.band, picks)
        near, most = picks[:count], int(self.share * block.rows.count) + 16
        if count > most:
            near = near[np.argpartition(margins[near], most)[:most]]
        return Scan(mistakes, [pick(block, near)])
