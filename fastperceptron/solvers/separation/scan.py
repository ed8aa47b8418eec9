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
    band: float = -np.inf  # the lead up to which rows are picked
    share: float = 0.0  # the most that is picked from a block
    pair: tuple[int, int] | None = None  # the only classes to look at, if a lone output is theirs

    def __post_init__(self) -> None:
        self.weights = np.asfortranarray(self.weights)
        self._rounding = score_rounding(self.weights)

    def _find_leads(self, block: Block, leads: ndarray) -> None:
        if (scores := block.rows.defined_scores(self.weights, self._rounding)) is None:
            raise NonFiniteError
        find_leads(scores, block.targets, self.pair[0] if self.pair else 0, leads)

    def __call__(self, block: Block) -> Scan:
        n_rows, size = block.rows.count, _SCORES_AT_ONCE // len(self.weights) + 1
        leads, picks = np.empty(n_rows), np.empty(n_rows, np.int64)
        for k, piece in enumerate(block.pieces(size)):
            self._find_leads(piece, leads[k * size : (k + 1) * size])
        row_weights = block.weights
        if self.pair:
            row_weights = block.full_weights() * np.isin(block.targets, self.pair)
        mistakes, count = pick_near(leads, row_weights, self.band, picks)
        near, most = picks[:count], int(self.share * n_rows) + 16
        if count > most:
            near = near[np.argpartition(leads[near], most)[:most]]
        return Scan(mistakes, [pick(block, near)])
