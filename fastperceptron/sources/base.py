"""What every source of rows offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from ..errors import CellError, DataError
from ..features.parsing import Reading
from ..runtime.resources import Resources

INDEX_PREFIX = "__index_level_"  # how Arrow names a pandas index that has no name
MIN_BATCH_ROWS = 8192  # below this, Python's work for each column outweighs the kernels'
Readings = Mapping[str, Reading]  # the columns that will be read, and what to make of their text


class Partition(NamedTuple):
    """Rows that can be read apart from the others."""

    first_row: int
    n_rows: int  # 0 if unknown
    content: Any = None  # whatever the source needs to find them


class Batch(NamedTuple):
    data: Any  # a record batch, or a part of a matrix
    first_row: int
    is_ours: bool = False  # reading it took memory that the caller does not hold anyway


class Source(ABC):
    """Rows in a fixed order. Their partitions depend on the data, never on the threads."""

    schema: pa.Schema
    n_rows: int | None = None
    index_columns: Sequence[str] = ()  # a pandas index
    named = True
    nan_is_null = False
    is_text = False
    decodes = False  # reading takes memory, which limits the threads that may do it
    is_worth_keeping = True  # its encoded rows, from one pass to the next
    addresses: Sequence[str] | None = ()  # of its files. None: they cannot be listed

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def partitions(self, columns: list[str]) -> list[Partition]:
        """Check that the columns are there throughout, and divide the rows for reading them."""

    @abstractmethod
    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        """Yield batches that are never empty.

        `in_order` says that later partitions must wait, so other threads should help with this one.
        """

    def typed(self, readings: Readings, features: Collection[str]) -> "Source":
        """Return the source with its text made into the types that are asked for."""
        return self

    def replayable(self, readings: Readings, features: Collection[str]) -> "Source":
        """Like `typed`, but the result knows its length, and can be read many times."""
        return self.typed(readings, features)

    def plain_numbers(self, columns: list[str]) -> set[str]:
        """Return columns that are dear to read, and known to be numbers, not null and no ids."""
        return set()

    def file_of(self, row: int) -> tuple[str, int] | None:
        """Return the file that holds a row, and the row's number in it."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        """Remove temporary files."""

    def threads_for(self, partitions: Sequence[Partition], are_kept: bool = False) -> int:
        if len(partitions) == 1 and 0 < partitions[0].n_rows < 16 * MIN_BATCH_ROWS:
            return 1
        return (
            self.resources.decoding_threads
            if self.decodes and not are_kept
            else self.resources.threads
        )

    def locate(self, error: CellError, first_row: int) -> DataError:
        row = first_row + error.row
        file, row = self.file_of(row) or (None, row)
        place = [f"file {file!r}"] if file else []
        place += [f"column {error.column!r}"] if error.column is not None else []
        return DataError(f"{', '.join([*place, f'row {row}'])}: {error.problem}")


def pandas_index_columns(schema: pa.Schema) -> list[str]:
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in listed or name.startswith(INDEX_PREFIX)]


def even_ranges(length: int, most: int) -> list[tuple[int, int]]:
    """Cut `length` rows into equal ranges of at most `most`."""
    count = -(-length // most)
    return list(pairwise(length * k // count for k in range(count + 1))) if count else []


def batch_rows(batch_bytes: float, row_bytes: float, n_columns: int) -> int:
    """Fill a batch's bytes, but take enough rows to pay for Python's work on each column."""
    return max(int(batch_bytes / row_bytes), min(64 * n_columns, MIN_BATCH_ROWS))


def rebatch(batches: Iterable[pa.RecordBatch], batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Join small batches and slice large ones."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if not batch.num_rows:
            continue
        held = batch.get_total_buffer_size()
        is_large = batch.num_rows >= MIN_BATCH_ROWS or held > batch_bytes
        own = batch.nbytes if is_large else held  # a slice holds more than its own
        is_large = batch.num_rows >= MIN_BATCH_ROWS or own > batch_bytes
        if waiting and (is_large or not batch.schema.equals(waiting[0].schema)):
            yield join_batches(waiting)
            waiting, size = [], 0
        if is_large:
            most = batch_rows(2 * batch_bytes, (own + 1) / batch.num_rows, batch.num_columns)
            yield from (batch[start:stop] for start, stop in even_ranges(batch.num_rows, most))
            continue
        waiting.append(batch)
        size += own
        if size >= batch_bytes:
            yield join_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield join_batches(waiting)


def join_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
