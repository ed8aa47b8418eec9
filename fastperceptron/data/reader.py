"""Reading a source's partitions as blocks, and keeping them between passes while they fit."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Protocol, TypeVar

import pyarrow as pa
from numpy import ndarray

from ..errors import CellError
from ..features import arrays
from ..features.number import IN_PLACE
from ..runtime.threads import sum_in_order
from ..sources.base import Batch, Partition, Source
from .block import Block
from .encoder import Encoder
from .profile import Description, Profile

Result = TypeVar("Result")


class Executor(Protocol):
    """One reader on this machine, or one for each shard of a cluster."""

    n_rows: int | None

    def run(self, job: Callable[..., Result], shared: Any, *args: Any) -> Result:
        """Add up `job(reader, shared, *args)` in order. A cluster sends `shared` only once."""


def _is_read_in_place(column: pa.Array) -> bool:
    kind = arrays.stored_type(column.type)
    return (
        not column.null_count and (kind.value_type if arrays.is_list(kind) else kind).id in IN_PLACE
    )


def _size_if_reusable(batch: Batch) -> float:
    """A batch is worth keeping only if encoding will use its buffers as they are.

    Arrow's allocator holds on to what it is given back, so copies would count twice.
    """
    size, columns = batch.data.get_total_buffer_size(), batch.data.columns
    copied = sum(c.get_total_buffer_size() for c in columns if not _is_read_in_place(c))
    return size if 8 * copied <= size else math.inf


def _count(item: Batch | Block) -> int:
    return item.rows.count if isinstance(item, Block) else item.data.num_rows


class Reader:
    """The executor that uses this process's threads. It serves one encoder."""

    def __init__(
        self, source: Source, columns: list[str], partitions: Sequence[Partition] | None = None
    ) -> None:
        # What is kept of each partition, by its first row, and the bytes booked for that.
        self._batches: dict[int, tuple[list[Batch], float]] = {}
        self._blocks: dict[int, tuple[list[Block], float]] = {}
        self._profiles: dict[int, Profile] = {}
        self.source, self.columns, self.n_rows = source, columns, source.n_rows
        self.partitions = source.partitions(columns) if partitions is None else partitions

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Reader, (self.source, self.columns, self.partitions)

    def __del__(self) -> None:
        self._release()

    @property
    def threads(self) -> int:
        return self.source.threads_for(self.partitions, len(self._blocks) == len(self.partitions))

    def run(self, job: Callable[..., Result], shared: Any, *args: Any) -> Result:
        return job(self, shared, *args)

    def _release(self) -> None:
        for store in (self._batches, self._blocks):
            while store:
                self.source.resources.release(store.popitem()[1][1])

    def clear(self) -> None:
        """Give back the memory of everything that is kept."""
        self._release()
        if self.source.decodes:
            pa.default_memory_pool().release_unused()

    def _keeping(
        self,
        items: Iterator[Any],
        size_of: Callable[[Any], float],
        store: dict[int, Any],
        partition: Partition,
    ) -> Iterator[Any]:
        """Pass the items on, and store them all if they all fit."""
        resources = self.source.resources
        kept: list[Any] | None = []
        claimed = 0.0
        try:
            for item in items:
                size = 0.0 if kept is None else size_of(item)
                # Holding the start of what can never fit would only raise the peak.
                is_hopeless = kept == [] and size * partition.n_rows > resources.capacity * _count(
                    item
                )
                if kept is not None and not is_hopeless and resources.claim(size):
                    kept.append(item)
                    claimed += size
                else:
                    kept = None
                yield item
            if kept is not None:
                store[partition.first_row], claimed = (kept, claimed), 0
        finally:
            resources.release(claimed)

    def look(self, request: Any) -> Any:
        """Add up what a survey's request finds in each batch."""
        source, columns = self.source, request.columns
        reads_all = source.decodes and set(columns) == set(self.columns)

        def findings(partition: Partition) -> Iterator[Any]:
            batches: Any = source.read(partition, columns)
            if partition.first_row in self._batches:
                batches = self._batches[partition.first_row][0]
            elif reads_all:
                batches = self._keeping(batches, _size_if_reusable, self._batches, partition)
            for batch in batches:
                try:
                    yield request.look(batch, source)
                except CellError as error:
                    raise source.locate(error, batch.first_row) from None

        try:
            return sum_in_order(findings, self.partitions, self.threads)
        except CellError as error:  # from merging findings, whose rows count from the start
            raise source.locate(error, 0) from None

    def _read(self, encoder: Encoder, partition: Partition, in_order: bool) -> Iterator[Batch]:
        if (kept := self._batches.pop(partition.first_row, None)) is None:
            yield from self.source.read(partition, encoder.columns, in_order)
            return
        self.source.resources.release(kept[1])
        while kept[0]:
            yield kept[0].pop(0)

    def _encode(self, encoder: Encoder, partition: Partition, in_order: bool) -> Iterator[Block]:
        """The first reading of training rows also makes their profile."""
        is_first = encoder.profiled_share is not None and partition.first_row not in self._profiles
        profiles = []
        for whole in self._read(encoder, partition, in_order):
            for batch in encoder.pieces(whole, self.source.resources.batch_bytes):
                encoded = encoder.encode(batch, self.source)
                if is_first:
                    profiles.append(Profile.of(encoder, batch, encoded))
                yield encoded.block
        if profiles:
            self._profiles[partition.first_row] = reduce(operator.add, profiles)

    def blocks(
        self, encoder: Encoder, partition: Partition, keeps: bool = True, in_order: bool = False
    ) -> Iterator[Block]:
        if kept := self._blocks.get(partition.first_row):
            return iter(kept[0])
        blocks = self._encode(encoder, partition, in_order)
        if not (keeps and self.source.is_worth_keeping):
            return blocks
        size_of = operator.attrgetter("own_bytes")
        return self._keeping(blocks, size_of, self._blocks, partition)

    def fold(self, encoder: Encoder, task: Callable[[Block], Result]) -> Result:
        def results(partition: Partition) -> Iterator[Result]:
            return map(task, self.blocks(encoder, partition))

        return sum_in_order(results, self.partitions, self.threads)

    def describe(self, encoder: Encoder, weights: ndarray | None) -> Description:
        """Sum up the training rows, and the shares of their scores under `weights`."""

        def read(partition: Partition) -> list[int]:
            return [sum(1 for _ in self._encode(encoder, partition, False))]

        if unread := [part for part in self.partitions if part.first_row not in self._profiles]:
            sum_in_order(read, unread, self.threads)
        profiles = [self._profiles[part.first_row] for part in self.partitions]
        threads = self.threads if weights is not None and profiles[0].samples else 1
        return sum_in_order(lambda own: [own.described(encoder, weights)], profiles, threads)

    def require_finite(self, encoder: Encoder) -> int:
        return self.fold(encoder, lambda block: encoder.require_finite(block, self.source) or 0)
