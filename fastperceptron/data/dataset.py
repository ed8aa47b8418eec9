"""The training data as solvers see it: a few facts, and tasks mapped over blocks."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy import ndarray

from ..errors import DataError
from ..features.labels import Tally
from ..features.schema import Schema
from ..features.term import Section
from ..runtime.threads import Totals, sum_in_order
from ..sources.base import Batch
from ..sources.matrix import MatrixSource
from .block import Block
from .encoder import Encoder
from .moments import Moments, number_moments
from .profile import Description
from .reader import Executor, Reader
from .survey import Survey

Result = TypeVar("Result")

_MOST_UNSHARED = 600_000  # entries, below which a second thread costs more than it saves
_SHARE_ENTRIES = 2**21
_MOST_IN_ONE_BLOCK = 2**23  # entries. The sequential solvers may copy such a block whole
_LEAST_ROOM, _MOST_ROOM = 2**22, 2**24
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Mask(Protocol):
    def mask(self, block: Block) -> Block:
        """Change what each row counts for."""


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


def _masked(holdout: Mask, task: Callable[[Block], Result], block: Block) -> Result:
    return task(holdout.mask(block))


def _without_factors(factors: ndarray | None, block: Block) -> Block:
    if factors is None:
        return block
    return block._replace(
        weights=block.weights / np.where(factors > 0, factors, 1).take(block.targets)
    )


def _number_moments(n_numeric: int, reweigh: Callable[[Block], Block], block: Block) -> Moments:
    return number_moments(n_numeric, reweigh(block))


def copied(block: Block) -> list[Block]:
    """The task that gathers all the rows, for `join_blocks`."""
    return [block.take(np.arange(block.rows.count))]


def _one_block(survey: Survey, entries: float) -> Block | None:
    """Return all the rows, if they are few enough to be held as one block."""
    source, reader, encoder = survey.source, survey.executor, survey.encoder
    room = min(max(source.resources.capacity // 16, 2**19), _MOST_IN_ONE_BLOCK)
    if not isinstance(reader, Reader) or entries > room:
        return None
    if isinstance(source, MatrixSource) and not (source.is_sparse or encoder.schema.lacks_means):
        return encoder.encode(Batch(source.matrix, 0), source).block
    blocks = (
        list(reader.blocks(encoder, reader.partitions[0])) if len(reader.partitions) == 1 else []
    )
    return blocks[0] if len(blocks) == 1 else None


class Dataset(NamedTuple):
    n_rows: int
    width: int
    n_dense: int
    n_numeric: int  # the features from here on are never scaled or centred
    row_entries: float  # values stored for a mean row
    tally: Tally
    categories: Sequence[ndarray]  # the features of each one's levels
    executor: Executor
    encoder: Encoder
    block: Block | None  # all the rows, where they are at hand without the executor
    threads: int
    room: int  # entries that a solver may copy
    feature_name: Callable[[int], str]
    holdout: Mask | None = None
    bundles: Sequence[range] = ()  # the features of each sparse term that has its own
    places: ndarray | None = None  # of its features among the model's, if it lacks some

    @classmethod
    def of(cls, survey: Survey) -> "Dataset":
        source, schema, n_rows = survey.source, survey.encoder.schema, survey.executor.n_rows or 0
        if isinstance(source, MatrixSource):
            n_dense = 0 if source.is_sparse else source.width
            row_entries, categories = n_dense or source.matrix.nnz / n_rows, []
        else:
            n_dense, row_entries = schema.n_dense, sum(term.row_entries for term in schema.terms)
            pairs = zip(schema.terms, schema.places, strict=True)
            categories = [p.features for t, p in pairs if t.section is Section.LEVELS]
        is_shared = n_rows * (row_entries + 4) >= 2**17 and isinstance(survey.executor, Reader)
        dataset = cls(
            n_rows,
            schema.width,
            n_dense,
            schema.n_numeric,
            row_entries,
            survey.tally,
            categories,
            survey.executor,
            survey.encoder,
            _one_block(survey, n_rows * row_entries),
            source.resources.threads if is_shared else 1,
            min(max(source.resources.capacity // 16, _LEAST_ROOM), _MOST_ROOM),
            schema.feature_name,
            bundles=[
                p.features
                for t, p in zip(schema.terms, schema.places, strict=True)
                if t.section in (Section.SPARSE, Section.BOUNDED)
            ],
        )
        if not 0 < dataset.total_weight < math.inf:
            raise DataError("the sample weights are all zero, or too large to add up")
        return dataset

    @property
    def total_weight(self) -> float:
        return sum(self.tally.weights.tolist())

    @property
    def counted_rows(self) -> float:
        """The number of rows that have any weight."""
        return sum(self.tally.counts.tolist())

    @property
    def is_at_hand(self) -> bool:
        """Whether `block` is exactly the data."""
        return self.block is not None and not self.holdout

    @property
    def rows_in_room(self) -> int:
        return int(self.room / (self.row_entries + 1))

    def map(self, task: Callable[[Block], Result], work: int = 1) -> Result:
        """Add up the task's results over all blocks, in order. A cluster pickles the task.

        `work` says how many times dearer it is than a plain pass, and so how soon threads pay.
        """
        if self.holdout:
            task = partial(_masked, self.holdout, task)
        if self.block is None:
            return self.executor.run(Reader.fold, self.encoder, task)
        if (entries := self.n_rows * (self.row_entries + 8)) * work <= _MOST_UNSHARED:
            return task(self.block)
        shares = 2 * math.ceil(entries / _SHARE_ENTRIES / 2)
        pieces = list(self.block.pieces(-(-self.n_rows // shares) or 1))
        return sum_in_order(lambda piece: (task(piece),), pieces, self.threads)

    def of_block(self, block: Block) -> "Dataset":
        """Return a dataset of some rows of this one, whose weights stand for all of it."""
        rows = block.rows
        return self._replace(
            n_rows=rows.count,
            width=rows.width,
            n_dense=rows.n_dense,
            n_numeric=min(self.n_numeric, rows.width),
            row_entries=rows.entries / (rows.count or 1),
            block=block,
            holdout=None,
        )

    def split(self, fraction: float, phase: float) -> tuple["Dataset", "Dataset"]:
        """Return the rows to train on, and those held out."""
        classes, weights, counts, target_sum = self.tally
        share = 1 - fraction
        tally = Tally(classes, weights * share, counts * share, target_sum * share)
        training = self._replace(tally=tally, holdout=Holdout(fraction, phase))
        return training, self._replace(holdout=Holdout(fraction, phase, keeps_held_out=True))

    def unweighted_by_class(self) -> Callable[[Block], Block]:
        """Return what takes `class_weight` out of a block's weights again."""
        return partial(
            _without_factors, self.encoder.targets and self.encoder.targets.class_factors
        )

    def moments_of_numbers(self) -> Moments:
        """Measure the features that solvers may scale, by sample weight. This takes a pass."""
        return self.map(partial(_number_moments, self.n_numeric, self.unweighted_by_class()))

    def describe(self, weights: ndarray | None = None) -> Description:
        """Only a matrix that has not been read yet costs a pass."""
        if self.n_dense and self.block and self.encoder.schema.is_matrix:
            return Description(self.moments_of_numbers(), Totals())
        return self.executor.run(Reader.describe, self.encoder, weights)

    def with_means(self, schema: Schema) -> Schema:
        """Add the means of the columns that had no nulls, which reading them has found."""
        return schema.with_means(self.describe().moments.mean) if schema.lacks_means else schema

    def require_finite(self) -> None:
        """Raise for the first NaN or inf, by its place."""
        self.executor.run(Reader.require_finite, self.encoder)
