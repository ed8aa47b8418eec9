"""One pass over the rows for the sequential solvers, in order or shuffled.

Shuffling row numbers over all the data would make every row a cache miss. So runs of rows are drawn
evenly from all over the data into a window that fits the cache, and the window is shuffled. Data
that does not fit in memory is first dealt into pools in the same way, a partition at a time.
"""

import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from ..kernels.hashing import shuffle
from ..layouts.storage import frozen, lies_by_columns
from ..runtime.resources import MEGABYTE
from ..runtime.spool import Spool
from ..runtime.threads import chain_in_order, map_in_order
from ..sources.base import Partition
from ..sources.matrix import MatrixSource
from .block import Block, join_blocks
from .dataset import Dataset
from .reader import Reader
from .rows import Rows
from .scaling import Scaling

_WINDOW_ENTRIES = 2**18
_WINDOW_ROWS = 2**16
_RUNS_IN_WINDOW = 32
_ORDER_ROWS = 2**17  # windows that need no copy are laid out together, up to this many rows
_COLUMN_RUN = 16  # rows that the column kernel moves at once
_LEAST_PARTS_IN_POOL = 16
_LEAST_POOL_BYTES = 32 * MEGABYTE


def subseed(*numbers: int) -> int:
    """Derive a seed. The kernels mix it well, so it only has to be distinct."""
    seed = 0
    for number in numbers:
        seed = (seed * 0x5851F42D4C957F2D + number + 1) % 2**63
    return seed


def _deal(count: int, per_group: int, seed: int) -> list[ndarray]:
    """Deal 0 … count − 1 into groups, each with one random member of every stretch of the range."""
    n_groups = -(-count // per_group)
    grid = np.arange(-(-count // n_groups) * n_groups).reshape(-1, n_groups)
    dealt = np.random.default_rng(seed).permuted(grid, axis=1).T
    return [group[group < count] for group in dealt]


def _shuffled_picks(block: Block, picks: ndarray, seed: int, windows: int = 1) -> ndarray:
    if len(block.weights):
        picks = picks[block.weights.take(picks) > 0]
    shuffle(picks, seed, windows)
    return picks


def _whole_matrix(source: MatrixSource, dataset: Dataset) -> Block | None:
    """Return all the rows as one block to pick from, unless reading had to mend them."""
    matrix, (count, width) = source.matrix, source.matrix.shape
    if source.is_sparse:
        if dataset.map(lambda block: block.rows.layout.indices is not source.entries.indices):
            return None
        rows = Rows(None, source.entries, count, width)
    elif dataset.encoder.rules.nan_is_null and dataset.encoder.rules.seeks_nan:
        return None
    elif lies_by_columns(matrix):
        rows = Rows.of_matrix(matrix)
    else:
        rows = Rows(frozen(matrix), None, count, width)
    return Block(rows, *dataset.encoder.labels(None, slice(0, count)))


@dataclass(eq=False)
class RowForm:
    """How a sequential solver wants its rows."""

    scaling: Scaling | None
    per_sample: bool  # its loop follows a shuffled order itself, where others need a copy
    takes_columns: bool = False  # unshuffled columns may come as they are


class Epochs:
    """Yields blocks whose rows each lie in one piece, without the rows of weight zero."""

    def __init__(self, dataset: Dataset, form: RowForm) -> None:
        self.dataset, self.form, self.scaling = dataset, form, form.scaling
        self._ready: list[Block] | None = None
        # Sparse rows are gathered, not streamed, so they gain nothing from a window in the cache.
        entries = _WINDOW_ENTRIES * (1 if dataset.n_dense else 4)
        self._window = int(min(_WINDOW_ROWS, max(entries // (dataset.row_entries + 1), 64)))
        self._resident: list[Block] | None = None
        self._parts: tuple[int, int] | None = None  # how many, and how many fit in a pool
        self._spill: Spool | None = None

    def close(self) -> None:
        if self._spill is not None:
            self._spill.close()

    @property
    def _reader(self) -> Reader:
        assert isinstance(self.dataset.executor, Reader)
        return self.dataset.executor

    def _masked(self, block: Block) -> Block:
        return self.dataset.holdout.mask(block) if self.dataset.holdout else block

    def _load(self, partition: Partition, in_order: bool = False) -> Iterator[Block]:
        keeps = self._parts is None and self._spill is None
        blocks = self._reader.blocks(self.dataset.encoder, partition, keeps, in_order)
        return map(self._masked, blocks)

    def _each(
        self, produce: Callable[[Partition], Any], partitions: Sequence[Partition]
    ) -> Generator[Any, None, None]:
        return chain_in_order(produce, partitions, self._reader.threads)

    def run(self, task: Callable[[Block], Any], seed: int | None) -> Any:
        """Add up the task's results over one epoch, in the data's order if there is no seed."""
        if (block := self.dataset.block) is None:
            with closing(self._in_order() if seed is None else self._shuffled(seed)) as blocks:
                return reduce(operator.add, map(task, blocks))
        if self._ready is None:
            block = self._masked(block)
            is_ready = seed is None and self._can_stay(block)
            self._ready = [block if is_ready else block.in_row_order(self.scaling)]
        ready = self._ready if seed is None else self._windows(self._ready, None, seed, 1)
        return reduce(operator.add, map(task, ready))

    def _can_stay(self, block: Block) -> bool:
        is_taken = self.form.takes_columns and self.scaling is None
        return is_taken and block.rows.sparse is None and not len(block.weights)

    def _prepared(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            if self._can_stay(block):
                yield block
                continue
            copies = self.scaling or block.rows.by_columns
            for piece in block.pieces(self._window if copies else block.rows.count):
                yield piece.in_row_order(self.scaling)

    def _in_order(self) -> Generator[Any, None, None]:
        partitions = self._reader.partitions
        return self._each(lambda part: self._prepared(self._load(part, in_order=True)), partitions)

    def _shuffled(self, seed: int) -> Generator[Any, None, None]:
        threads = min(self.dataset.threads, 4)
        if self._resident is None and self._parts is None:
            self._arrange()
        if self._resident is not None:
            yield from self._windows(self._resident, self.scaling, seed, threads)
            return
        assert self._parts is not None
        for number, parts in enumerate(_deal(*self._parts, seed)):
            if self._spill is None:
                pool = list(self._each(self._load, [self._reader.partitions[k] for k in parts]))
            else:  # on one thread, since each thread's allocator would keep a pool's worth
                pool = [self._spill[part] for part in parts]
            yield from self._windows(pool, self.scaling, subseed(seed, number), threads)
            del pool

    def _arrange(self) -> None:
        """Decide, from the data alone, whether the rows stay in memory, stream or spill."""
        reader, dataset = self._reader, self.dataset
        source, partitions = reader.source, reader.partitions
        if isinstance(source, MatrixSource) and (whole := _whole_matrix(source, dataset)):
            self._resident = [self._masked(whole)]
            return
        room = max(source.resources.capacity, _LEAST_POOL_BYTES)
        first = next(self._load(partitions[0]))
        row_bytes = first.own_bytes / first.rows.count
        if row_bytes * dataset.n_rows <= room and self._gather(1.25 * room):
            return
        reader.clear()
        per_pool = int(room / (max(row_bytes, 1) * max(part.n_rows for part in partitions)))
        if per_pool >= _LEAST_PARTS_IN_POOL:
            self._parts = len(partitions), per_pool
            return
        self._spill = Spool()
        size = int(min(room / 64, 8 * MEGABYTE) / (8 * (dataset.row_entries + 3))) + 1

        def cut(partition: Partition) -> Iterator[Block]:
            for block in self._load(partition):
                yield from (piece.take(np.arange(piece.rows.count)) for piece in block.pieces(size))

        with closing(self._each(cut, reader.partitions)) as pieces:
            for piece in pieces:
                self._spill.append(piece)
        self._parts = len(self._spill), max(int(room / 2 / self._spill.largest), 1)

    def _gather(self, room: float) -> bool:
        """Hold on to every block, unless later ones prove much larger than the first."""
        blocks = []
        with closing(self._each(self._load, self._reader.partitions)) as loaded:
            for block in loaded:
                blocks.append(block)
                if (room := room - block.own_bytes) < 0:
                    return False
        self._resident = blocks
        return True

    def _mixed(self, block: Block, picks: ndarray, seed: int, windows: int = 1) -> Block:
        picks = _shuffled_picks(block, picks, seed, windows)
        return block.reordered(picks) if self.form.per_sample else block.take(picks)

    def _windows(
        self, pool: list[Block], scaling: Scaling | None, seed: int, threads: int
    ) -> Iterable[Block]:
        first = pool[0]
        is_direct = len(pool) == 1 and first.rows.is_in_row_order and scaling is None
        if is_direct and first.rows.count <= self._window:
            return [self._mixed(first, np.arange(first.rows.count), seed)]
        starts = np.cumsum([0, *(block.rows.count for block in pool)])
        # Each block costs a call, and each column a jump: longer runs pay for those.
        length = self._window // _RUNS_IN_WINDOW
        if (pool[1:] or first.rows.by_columns) and self._window > 64:
            length = -(-length * (4 if pool[1:] else 1) // _COLUMN_RUN) * _COLUMN_RUN
        run = np.arange(length)
        groups = _deal(-(-starts[-1] // length), _RUNS_IN_WINDOW, seed)
        at_once = min(_ORDER_ROWS // self._window, 32) if is_direct and self.form.per_sample else 1

        def windows(number: int) -> Block:
            chosen = groups[number : number + at_once]
            picks = ((np.concatenate(chosen) * length)[:, None] + run).ravel()
            if picks.max() >= starts[-1]:
                picks = picks[picks < starts[-1]]
            if is_direct:
                return self._mixed(first, picks, subseed(seed, number), len(chosen))
            cuts = np.searchsorted(picks, starts)
            used = np.flatnonzero(np.diff(cuts))
            parts = [pool[k].take(picks[cuts[k] : cuts[k + 1]] - starts[k], scaling) for k in used]
            return self._mixed(join_blocks(parts), np.arange(len(picks)), subseed(seed, number))

        return map_in_order(windows, range(0, len(groups), at_once), threads)
