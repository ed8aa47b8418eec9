"""Dividing the rows into folds, for cross-validation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import ParameterError
from ..kernels.hashing import deal_rows
from .block import Block
from .dataset import Dataset

_MOST_GIVEN_FOLDS = 20  # groups that are a fold each. More are shared out
_FOLDS_OF_GROUPS = 5
_PIECE_ENTRIES = 2**20


def _classes(n_classes: int, block: Block) -> ndarray:
    return block.targets if n_classes > 1 else np.zeros(block.rows.count, np.uint8)


def _count_classes(n_classes: int, block: Block) -> list[tuple[int, ndarray]]:
    counted = block.weights > 0 if len(block.weights) else None
    counts = np.bincount(_classes(n_classes, block), counted, n_classes)
    return [(block.first_row, counts.astype(np.int64))]


class _ByClass(NamedTuple):
    """Deals each class round the folds, in row order, so every fold has some of every stretch."""

    n_folds: int
    seed: int
    dealt: dict[int, ndarray]  # each class's rows before a block, by the block's first row

    def mask(self, block: Block) -> Block:
        dealt, folds = self.dealt[block.first_row].copy(), np.empty(block.rows.count, np.uint8)
        deal_rows(_classes(len(dealt), block), block.weights, dealt, self.n_folds, self.seed, folds)
        return block._replace(groups=folds)


class _FewGroups(NamedTuple):
    hashes: ndarray  # the lowest, up to one more than can be folds

    @classmethod
    def of(cls, block: Block) -> "_FewGroups":
        assert block.groups is not None
        counted = block.groups[block.weights > 0] if len(block.weights) else block.groups
        return cls(np.unique(counted)[: _MOST_GIVEN_FOLDS + 1])

    def __add__(self, other: "_FewGroups") -> "_FewGroups":  # type: ignore[override]
        return _FewGroups(np.union1d(self.hashes, other.hashes)[: _MOST_GIVEN_FOLDS + 1])

    @property
    def n_folds(self) -> int:
        return len(self.hashes) if len(self.hashes) <= _MOST_GIVEN_FOLDS else _FOLDS_OF_GROUPS

    def mask(self, block: Block) -> Block:
        assert block.groups is not None
        are_folds = self.n_folds == len(self.hashes)
        folds = self.hashes.searchsorted(block.groups) if are_folds else block.groups % self.n_folds
        return block._replace(groups=folds.astype(np.uint8))


class _Splits(NamedTuple):
    folds: ndarray  # of each row
    n_folds: int

    @classmethod
    def of(cls, splits: Sequence[Any], n_rows: int) -> "_Splits":
        folds = np.full(n_rows, len(splits), np.uint8)
        for fold, (training, test) in enumerate(splits):
            is_whole = np.array_equal(np.sort(np.append(training, test)), np.arange(n_rows))
            if not is_whole or (folds[test] < fold).any():
                raise ParameterError(
                    f"in cv, split {fold} must train on all of the {n_rows} rows that it does not "
                    "test, and test none that another does"
                )
            folds[test] = fold
        if folds.max() == len(splits):
            raise ParameterError(f"in cv, no split tests row {folds.argmax()}")
        return cls(folds, len(splits))

    def mask(self, block: Block) -> Block:
        return block._replace(groups=self.folds[block.first_row :][: block.rows.count])


def in_folds(dataset: Dataset, cv: Any, seed: int) -> tuple[Dataset, int]:
    """Return the data with each row's fold for its group, and the number of folds."""
    dealer: _ByClass | _FewGroups | _Splits
    n_classes = len(dataset.tally.classes)
    if isinstance(cv, str):
        dealer = dataset.map(_FewGroups.of)
    elif hasattr(cv, "__len__"):
        dealer = _Splits.of(cv, dataset.n_rows)
    elif dataset.block:
        dealer = _ByClass(int(cv), seed % 2**63, {0: np.zeros(n_classes, np.int64)})
    else:
        firsts, counts = zip(*dataset.map(partial(_count_classes, n_classes)), strict=True)
        before = np.cumsum(counts, axis=0) - counts
        dealer = _ByClass(int(cv), seed % 2**63, dict(zip(firsts, before, strict=True)))
    if dataset.block:
        return dataset._replace(block=dealer.mask(dataset.block)), dealer.n_folds
    return dataset._replace(holdout=dealer), dealer.n_folds


def by_fold(block: Block, folds: list[int]) -> Iterator[tuple[int, Block]]:
    """Copy out the rows of each fold, a cache's worth at a time."""
    for piece in block.pieces(_PIECE_ENTRIES * block.rows.count // (block.rows.entries + 1) + 4096):
        piece = piece.in_row_order()  # columns are slow to pick from
        for fold in folds:
            if len(picks := np.flatnonzero(piece.groups == fold)):
                yield fold, piece.take(picks)


class AllBut(NamedTuple):
    """The rows that one fold's model is trained on."""

    fold: int
    class_factors: ndarray | None = None

    def weights(self, block: Block, out: ndarray) -> ndarray:
        assert block.groups is not None
        np.not_equal(block.groups, self.fold, out=out, casting="unsafe")
        if len(block.weights):
            out *= block.weights
        if self.class_factors is not None:
            out *= self.class_factors.take(block.targets)
        return out

    def mask(self, block: Block) -> Block:
        return block._replace(weights=self.weights(block, np.empty(block.rows.count)), groups=None)
