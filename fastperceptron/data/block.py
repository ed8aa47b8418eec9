"""Rows with their targets and weights: all that a solver sees of the data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..layouts.storage import EMPTY
from .rows import ReorderedRows, Rows, join_rows
from .scaling import Scaling


class Block(NamedTuple):
    rows: Rows
    targets: ndarray  # class numbers, or values for the regressor
    weights: ndarray  # empty: every row counts once
    first_row: int = 0
    own_bytes: int = 0  # memory that is ours, not the caller's
    groups: ndarray | None = None  # for cross-validation: rows that share one share a fold

    def slice(self, start: int, stop: int) -> "Block":
        part = slice(start, stop)
        rows = self.rows.slice(start, stop)
        groups = None if self.groups is None else self.groups[part]
        return Block(
            rows, self.targets[part], self.weights[part], self.first_row + start, 0, groups
        )

    def pieces(self, size: int) -> Iterator["Block"]:
        if self.rows.count <= size:
            yield self
        else:
            yield from (self.slice(at, at + size) for at in range(0, self.rows.count, size))

    def take(self, picks: ndarray, scaling: Scaling | None = None) -> "Block":
        return self._with_rows(self.rows.take(picks, scaling), picks)

    def reordered(self, picks: ndarray) -> "Block":
        return self._with_rows(ReorderedRows(self.rows, picks), picks)

    def _with_rows(self, rows: Rows, picks: ndarray) -> "Block":
        weights = self.weights.take(picks) if len(self.weights) else EMPTY
        groups = None if self.groups is None else self.groups.take(picks)
        return Block(rows, self.targets.take(picks), weights, groups=groups)

    def in_row_order(self, scaling: Scaling | None = None) -> "Block":
        """Return the rows that count, each in one piece. Copies only if it must."""
        if len(self.weights) and not self.weights.all():
            return self.take(np.flatnonzero(self.weights), scaling)
        if scaling or self.rows.by_columns:
            return self.take(np.arange(self.rows.count), scaling)
        return self

    @property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else float(self.rows.count)

    def full_weights(self) -> ndarray:
        return self.weights if len(self.weights) else np.ones(self.rows.count)


def join_blocks(parts: Sequence[Block]) -> Block:
    """Join blocks that `take` made."""
    if len(parts) == 1:
        return parts[0]
    groups = [part.groups for part in parts if part.groups is not None]
    return Block(
        join_rows([part.rows for part in parts]),
        np.concatenate([part.targets for part in parts]),
        np.concatenate([part.weights for part in parts]),
        groups=np.concatenate(groups) if groups else None,
    )
