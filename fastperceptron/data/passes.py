"""One pass over the rows for the sequential solvers, in order or shuffled.

Shuffling row numbers over all the data would make every row a cache miss. So runs of rows are drawn
evenly from all over the data into a window that fits the cache, and the window is shuffled. Data
that does not fit in memory is first dealt into pools in the same way, a partition at a time.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
from numpy import ndarray

from ..kernels.hashing import shuffle
from .block import Block, join_blocks
from .dataset import Dataset
from .reader import Reader
from .resources import MEGABYTE
from .scaling import Scaling
from .sources.matrix import MatrixSource
from .spool import Spool
from .threads import chain_in_order, map_in_order

_WINDOW_ENTRIES = 2**18
_FEW_ENTRIES = 2**14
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


def open_passes(
    dataset: Dataset, scaling: Scaling | None, per_sample: bool = True, takes_columns: bool = False
) -> "Passes | FewRows":
    """A `per_sample` loop follows a shuffled order itself, where others need a copy.

    With `takes_columns`, unshuffled columns may come as they are.
    """
    block = dataset.block
    if block and dataset.n_rows * dataset.row_entries <= _FEW_ENTRIES:
        return FewRows(dataset.holdout.mask(block) if dataset.holdout else block, scaling)
    return Passes(dataset, scaling, per_sample, takes_columns)


class FewRows:
    """Passes over one small block, which is copied whole for each."""

    def __init__(self, block: Block, scaling: Scaling | None) -> None:
        self.block, self.scaling = block, scaling

    def close(self) -> None:
        """Nothing is held."""

    def start(self, seed: int, shuffles: bool) -> AbstractContextManager[Iterable[Block]]:
        block = self.block
        if not shuffles:
            return nullcontext([block.in_row_order(self.scaling)])
        picks = _shuffled_picks(block, np.arange(block.rows.count), seed)
        return nullcontext([block.take(picks, self.scaling)])


class Passes:
    """Yields blocks whose rows each lie in one piece, without the rows of weight zero."""

    def __init__(
        self, dataset: Dataset, scaling: Scaling | None, per_sample: bool, takes_columns: bool
    ) -> None:
        self.dataset, self.scaling = dataset, scaling
        self._per_sample = per_sample
        self._takes_columns = takes_columns and scaling is None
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

    def _load(self, partition: int) -> Iterator[Block]:
        assert self.dataset.plan is not None
        return map(self._masked, self._reader.blocks(self.dataset.plan, partition))

    def _each(
        self, produce: Callable[[int], Any], parts: Sequence[int]
    ) -> Generator[Any, None, None]:
        return chain_in_order(produce, parts, self._reader.source.threads)

    def start(self, seed: int, shuffles: bool) -> AbstractContextManager[Iterable[Block]]:
        """Begin a pass. Leaving the context stops its threads."""
        dataset = self.dataset
        if dataset.block is None:
            return closing(self._shuffled(seed) if shuffles else self._in_order())
        if self._ready is None:
            block = self._masked(dataset.block)
            is_ready = not shuffles and self._can_stay(block)
            self._ready = [block if is_ready else block.in_row_order(self.scaling)]
        return nullcontext(self._windows(self._ready, None, seed, 1) if shuffles else self._ready)

    def _can_stay(self, block: Block) -> bool:
        return self._takes_columns and block.rows.sparse is None and not len(block.weights)

    def _prepared(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            if self._can_stay(block):
                yield block
                continue
            copies = self.scaling or block.rows.by_columns
            for piece in block.pieces(self._window if copies else block.rows.count):
                yield piece.in_row_order(self.scaling)

    def _in_order(self) -> Generator[Any, None, None]:
        self._reader.source.is_read_in_order = True
        return self._each(lambda part: self._prepared(self._load(part)), self._reader.partitions)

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
                pool = list(self._each(self._load, parts.tolist()))
            else:  # on one thread, since each thread's allocator would keep a pool's worth
                pool = [self._spill[part] for part in parts]
            yield from self._windows(pool, self.scaling, subseed(seed, number), threads)
            del pool

    def _arrange(self) -> None:
        """Decide, from the data alone, whether the rows stay in memory, stream or spill."""
        reader, dataset = self._reader, self.dataset
        source, plan = reader.source, dataset.plan
        if isinstance(source, MatrixSource) and plan and plan.supervision:
            if source.is_sparse:
                dataset.map(lambda block: 0)  # checks the indices
            if rows := source.whole():
                labels = plan.supervision.read(None, slice(0, rows.count))
                self._resident = [self._masked(Block(rows, *labels))]
                return
        room = max(source.resources.capacity, _LEAST_POOL_BYTES)
        first = next(self._load(0))
        row_bytes = first.held_bytes / first.rows.count
        if row_bytes * dataset.n_rows <= room and self._gather(1.25 * room):
            return
        reader.keeps_blocks = False
        reader.forget()
        per_pool = int(room / (max(row_bytes, 1) * source.largest_partition))
        if per_pool >= _LEAST_PARTS_IN_POOL:
            self._parts = source.n_partitions, per_pool
            return
        self._spill = Spool()
        size = int(min(room / 64, 8 * MEGABYTE) / (8 * (dataset.row_entries + 3))) + 1

        def cut(partition: int) -> Iterator[Block]:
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
                if (room := room - block.held_bytes) < 0:
                    return False
        self._resident = blocks
        return True

    def _mixed(self, block: Block, picks: ndarray, seed: int, windows: int = 1) -> Block:
        picks = _shuffled_picks(block, picks, seed, windows)
        return block.reordered(picks) if self._per_sample else block.take(picks)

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
        at_once = min(_ORDER_ROWS // self._window, 32) if is_direct and self._per_sample else 1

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
