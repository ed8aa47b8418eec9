"""The training data as solvers see it: a few facts, and tasks mapped over blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from .block import Block, join_blocks
from .labels import Tally
from .reader import Executor, Plan
from .threads import sum_in_order

Result = TypeVar("Result")

_MOST_UNSHARED = 600_000  # entries, below which a second thread costs more than it saves
_SHARE_ENTRIES = 2**21
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Holdout(NamedTuple):
    """Holds out rows evenly by their number, so sorted data loses the same share all along."""

    fraction: float
    phase: float
    keeps_held_out: bool = False

    def mask(self, block: Block) -> Block:
        positions = np.arange(block.first_row, block.first_row + block.rows.count) * _GOLDEN_RATIO
        positions += self.phase
        kept = (positions - np.floor(positions) < self.fraction) == self.keeps_held_out
        return block._replace(weights=block.full_weights() * kept)


def _masked(holdout: Holdout, task: Callable[[Block], Result], block: Block) -> Result:
    return task(holdout.mask(block))


def _copied(block: Block) -> list[Block]:
    return [block.take(np.arange(block.rows.count))]


@dataclass
class Dataset:
    n_rows: int
    width: int
    n_dense: int
    n_numeric: int  # the features from here on are category codes
    row_entries: float  # values stored for a mean row
    tally: Tally
    first_levels: list[int] = field(default_factory=list)  # the first feature of each category
    executor: Executor | None = None
    plan: Plan | None = None
    holdout: Holdout | None = None
    block: Block | None = None  # all the rows, where they are at hand without an executor
    threads: int = 1

    @property
    def total_weight(self) -> float:
        return sum(self.tally.weights.tolist())

    @property
    def counted_rows(self) -> float:
        """The number of rows that have any weight."""
        return sum(self.tally.counts.tolist())

    def map(self, task: Callable[[Block], Result]) -> Result:
        """Add up the task's results over all blocks, in order. A cluster pickles the task."""
        if self.holdout:
            task = partial(_masked, self.holdout, task)
        if self.block is None:
            assert self.executor is not None and self.plan is not None
            return self.executor.fold(self.plan, task)
        if (entries := self.n_rows * (self.row_entries + 8)) <= _MOST_UNSHARED:
            return task(self.block)
        shares = 2 * math.ceil(entries / _SHARE_ENTRIES / 2)
        pieces = list(self.block.pieces(-(-self.n_rows // shares)))
        return sum_in_order(lambda piece: (task(piece),), pieces, self.threads)

    def gather(self) -> Block:
        """Copy all the rows into one block."""
        return join_blocks(self.map(_copied))

    def of_block(self, block: Block) -> "Dataset":
        """Return a dataset of some rows of this one, whose weights stand for all of it."""
        rows = block.rows
        shape = rows.count, rows.width, rows.n_dense, min(self.n_numeric, rows.width)
        facts = rows.entries / rows.count, self.tally, self.first_levels
        return Dataset(*shape, *facts, block=block, threads=self.threads)

    def split(self, fraction: float, phase: float) -> tuple["Dataset", "Dataset"]:
        """Return the rows to train on, and those held out."""
        classes, weights, counts, target_sum = self.tally
        share = 1 - fraction
        tally = Tally(classes, weights * share, counts * share, target_sum * share)
        training = replace(self, tally=tally, holdout=Holdout(fraction, phase))
        return training, replace(self, holdout=Holdout(fraction, phase, keeps_held_out=True))
