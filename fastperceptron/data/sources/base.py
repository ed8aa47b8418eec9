"""What every source of rows offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import DataError
from ..arrow import CellError, Kind, kind_of
from ..resources import Resources

INDEX_PREFIX = "__index_level_"  # how Arrow names a pandas index that has no name
MIN_BATCH_ROWS = 8192  # below this, Python's work for each column outweighs the kernels'


class Batch(NamedTuple):
    data: Any  # a record batch, or a slice of a matrix
    first_row: int


class Source(ABC):
    """Rows in a fixed order, in partitions that can be read apart from each other.

    `select` is called once before reading. Partitions depend on the data, never on the threads.
    """

    schema: pa.Schema
    n_rows: int | None = None
    n_partitions = 1
    index_columns: Sequence[str] = ()  # a pandas index
    named = True
    nan_is_null = False
    decodes = False  # reading allocates memory of our own
    is_read_in_order = False  # one partition at a time, so other threads must help with that one
    local_paths: Sequence[str] = ()
    query: Callable[[], str] | None = None  # spells out a lazy query, with the files it names

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def select(self, columns: list[str]) -> None:
        """Check that the columns are there throughout, and lay out partitions for reading them."""

    @abstractmethod
    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        """Yield the partition's rows, in batches that are never empty."""

    def replayable(self, columns: list[str]) -> "Source":
        """Return a source of the selected columns that can be read again, and knows its length."""
        return self

    def worth_surveying(self, columns: list[str]) -> list[str]:
        """Leave out numeric columns that are dear to read, and known to need no survey."""
        return columns

    def file_of(self, row: int) -> tuple[str, int] | None:
        """Return the file that holds a row, and the row's number in it."""
        return None

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        """Remove temporary files."""

    @property
    def converts(self) -> bool:
        return False

    @property
    def largest_partition(self) -> int:
        return -(-(self.n_rows or 0) // self.n_partitions)

    @property
    def threads(self) -> int:
        if self.n_partitions == 1 and self.n_rows is not None and self.n_rows < 2**17:
            return 1
        return self.resources.decoding_threads if self.decodes else self.resources.threads

    def locate(self, error: CellError, first_row: int) -> DataError:
        row = first_row + error.row
        file, row = self.file_of(row) or (None, row)
        place = [f"file {file!r}"] if file else []
        place += [f"column {error.column!r}"] if error.column is not None else []
        return DataError(f"{', '.join([*place, f'row {row}'])}: {error.problem}")


def pandas_index_columns(schema: pa.Schema) -> list[str]:
    listed = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in listed or name.startswith(INDEX_PREFIX)]


def row_bytes(schema: pa.Schema, columns: Iterable[str]) -> int:
    """Estimate a row's size from the types alone."""
    size = 1
    for name in columns:
        kind = schema.field(name).type
        if pa.types.is_fixed_size_list(kind):
            size += 8 * kind.list_size
        elif kind_of(kind) is Kind.NUMBER and not pa.types.is_null(kind):
            size += max(getattr(kind, "bit_width", 64) // 8, 1)
        else:
            size += 4
    return size


def even_ranges(length: int, most: int) -> list[tuple[int, int]]:
    """Cut `length` rows into equal ranges of at most `most`."""
    count = -(-length // most)
    return list(pairwise(length * k // count for k in range(count + 1))) if count else []


def rebatch(batches: Iterable[pa.RecordBatch], batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Join small batches and slice large ones."""
    waiting: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        if not batch.num_rows:
            continue
        is_large = batch.num_rows >= MIN_BATCH_ROWS
        if waiting and (is_large or not batch.schema.equals(waiting[0].schema)):
            yield join_batches(waiting)
            waiting, size = [], 0
        if is_large:
            most = max(2 * batch_bytes * batch.num_rows // (batch.nbytes + 1), MIN_BATCH_ROWS)
            yield from (batch[start:stop] for start, stop in even_ranges(batch.num_rows, most))
            continue
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= batch_bytes:
            yield join_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield join_batches(waiting)


def join_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
