"""Reading a source's partitions as blocks, and keeping them between passes while they fit."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from numpy import ndarray

from . import arrow
from .arrow import CellError
from .block import Block
from .encoder import Encoder
from .rows import EMPTY
from .sources.base import Batch, Source
from .supervision import Supervision
from .survey import Request, Survey
from .threads import sum_in_order

Result = TypeVar("Result")


class Plan(NamedTuple):
    """Everything that turns a batch into a block."""

    encoder: Encoder
    supervision: Supervision | None = None
    sums_columns: bool = False  # note each partition's column sums when it is first read
    extra_columns: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        labels = self.supervision.columns if self.supervision else []
        return list(dict.fromkeys([*self.encoder.spelling.values(), *labels, *self.extra_columns]))

    def block(self, batch: Batch, source: Source) -> Block:
        try:
            rows, shared, held = self.encoder.rows(batch.data)
            targets = weights = EMPTY
            if self.supervision:
                span = slice(batch.first_row, batch.first_row + rows.count)
                targets, weights = self.supervision.read(batch.data, span)
                if self.supervision.columns or self.supervision.class_weights is not None:
                    held += targets.nbytes + weights.nbytes
        except CellError as error:
            raise source.locate(error, batch.first_row) from None
        return Block(rows, targets, weights, batch.first_row, held + shared * source.decodes)

    def require_finite(self, block: Block, source: Source) -> None:
        """Raise for the first NaN or inf in the block, by its place."""
        if found := block.rows.first_non_finite():
            row, feature, value = found
            name = self.encoder.encoding.numeric_feature_name(feature)
            error = CellError(
                arrow.non_finite_problem(value), row, self.encoder.spelling.get(name, name)
            )
            raise source.locate(error, block.first_row)


class Executor(Protocol):
    """Runs a function on every partition and adds the results in order, here or on a cluster."""

    def survey(self, request: Request) -> Survey: ...

    def fold(self, plan: Plan, task: Callable[[Block], Result]) -> Result: ...

    def column_sums(self, plan: Plan) -> ndarray: ...

    def require_finite(self, plan: Plan) -> Any: ...


def _size_if_reusable(batch: Batch) -> int:
    """A batch is worth keeping only if encoding will use its buffers as they are.

    Arrow's allocator holds on to what it is given back, so copies would count twice.
    """
    size = batch.data.get_total_buffer_size()
    copied = sum(
        column.get_total_buffer_size()
        for column in batch.data.columns
        if column.null_count or not arrow.shares_values(column)
    )
    return size if 8 * copied <= size else 2**62


class Reader:
    """The executor that uses this process's threads. It serves one plan."""

    def __init__(
        self, source: Source, columns: list[str], partitions: Sequence[int] | None = None
    ) -> None:
        self.source, self.columns = source, columns
        self.partitions = range(source.n_partitions) if partitions is None else partitions
        self.keeps_blocks = not source.converts
        self._batches: dict[int, tuple[list[Batch], int]] = {}
        self._blocks: dict[int, tuple[list[Block], int]] = {}
        self._sums: dict[int, ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Reader, (self.source, self.columns, self.partitions)

    def forget(self) -> None:
        """Give back the memory of everything that is kept."""
        for store in (self._batches, self._blocks):
            while store:
                self.source.resources.release(store.popitem()[1][1])
        if self.source.decodes:
            pa.default_memory_pool().release_unused()

    def _keeping(
        self, items: Iterator[Any], size_of: Callable[[Any], int], store: dict[int, Any], key: int
    ) -> Iterator[Any]:
        """Pass the items on, and store them all if they all fit."""
        resources = self.source.resources
        kept: list[Any] | None = []
        claimed = 0
        try:
            for item in items:
                if kept is not None and resources.claim(size := size_of(item)):
                    kept.append(item)
                    claimed += size
                else:
                    kept = None
                yield item
            if kept is not None:
                store[key], claimed = (kept, claimed), 0
        finally:
            resources.release(claimed)

    def _fold(self, results_of: Callable[[int], Iterator[Any]]) -> Any:
        try:
            return sum_in_order(results_of, self.partitions, self.source.threads)
        except CellError as error:  # from merging findings, whose rows count from the start
            raise self.source.locate(error, 0) from None

    def survey(self, request: Request) -> Survey:
        source = self.source
        reads_all = source.decodes and set(request.columns) == set(self.columns)

        def look(partition: int) -> Iterator[Survey]:
            batches: Any = source.read(partition, request.columns)
            if partition in self._batches:
                batches = self._batches[partition][0]
            elif reads_all:
                batches = self._keeping(batches, _size_if_reusable, self._batches, partition)
            for batch in batches:
                try:
                    yield request.look(batch, source)
                except CellError as error:
                    raise source.locate(error, batch.first_row) from None

        return self._fold(look)

    def _read(self, plan: Plan, partition: int) -> Iterator[Batch]:
        if (kept := self._batches.pop(partition, None)) is None:
            yield from self.source.read(partition, plan.columns)
            return
        self.source.resources.release(kept[1])
        while kept[0]:
            yield kept[0].pop(0)

    def _encode(self, plan: Plan, partition: int) -> Iterator[Block]:
        summing, sums = plan.sums_columns and partition not in self._sums, []
        for batch in self._read(plan, partition):
            block = plan.block(batch, self.source)
            if summing:
                sums.append(block.rows.dense_sums())
            yield block
        if summing:
            self._sums[partition] = np.sum(sums, axis=0)

    def blocks(self, plan: Plan, partition: int) -> Iterator[Block]:
        if kept := self._blocks.get(partition):
            return iter(kept[0])
        blocks = self._encode(plan, partition)
        if not self.keeps_blocks:
            return blocks
        return self._keeping(blocks, operator.attrgetter("held_bytes"), self._blocks, partition)

    def fold(self, plan: Plan, task: Callable[[Block], Result]) -> Result:
        return self._fold(lambda partition: map(task, self.blocks(plan, partition)))

    def column_sums(self, plan: Plan) -> ndarray:
        if len(self._sums) < len(self.partitions):
            self.fold(plan, lambda block: 0)
        return np.sum([self._sums[partition] for partition in self.partitions], axis=0)

    def require_finite(self, plan: Plan) -> Any:
        return self.fold(plan, lambda block: plan.require_finite(block, self.source) or 0)
