"""Files that can be read a piece at a time, whatever their format."""

import bisect
import contextlib
import copy
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import pyarrow as pa

from ..errors import DataError, without_secrets
from ..features import arrays
from ..runtime.resources import Resources
from ..runtime.threads import map_in_order
from .base import (
    MIN_BATCH_ROWS,
    Batch,
    Partition,
    Readings,
    Source,
    batch_rows,
    even_ranges,
    rebatch,
)
from .catalog import Catalog
from .listing import File, addresses_of

_FILES_AT_ONCE = 16
_LEAST_PARTITIONS = 8  # where the row groups allow, so that threads finish together


class Piece(NamedTuple):
    """Consecutive row groups of one file."""

    file: int
    groups: range
    batch_rows: int


@contextlib.contextmanager
def reading(file: File) -> Iterator[None]:
    """Name the file in whatever the decoder raises."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError, DataError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        reason = without_secrets(" ".join(str(error).split()))
        raise DataError(f"file {file.path!r} is damaged or cannot be read: {reason:.400}") from None


class FileSource(Source):
    """Small row groups and files are joined into partitions; large ones are read in batches."""

    decodes = True
    n_rows: int

    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        super().__init__(resources)
        self.files = files
        self.addresses = addresses_of(files)
        spans = even_ranges(len(files), _FILES_AT_ONCE)
        threads = resources.threads if spans[1:] else 1
        with contextlib.closing(map_in_order(self._describe_all, spans, threads)) as described:
            schemas, self.group_rows = zip(*chain.from_iterable(described), strict=True)
        self._file_starts = [0, *accumulate(map(sum, self.group_rows))]
        self.n_rows = self._file_starts[-1]
        # An empty part may have any schema.
        filled = [(k, schema) for k, schema in enumerate(schemas) if any(self.group_rows[k])]
        self.catalog = Catalog(files, filled or [(0, schemas[0])], self.is_null)
        self.schema, self.index_columns = self.catalog.schema, self.catalog.index_columns

    def _describe_all(self, span: tuple[int, int]) -> list[tuple[pa.Schema, list[int]]]:
        found: list[tuple[pa.Schema, list[int]]] = []
        for position in range(*span):
            with reading(self.files[position]):
                schema, rows = self.describe(position)
            found.append((found[-1][0] if found and schema.equals(found[-1][0]) else schema, rows))
        return found

    @abstractmethod
    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        """Return a file's schema and the rows in each of its groups."""

    def is_null(self, position: int, stored: str) -> bool:
        """Say whether a file's column is known to hold no value."""
        return False

    @abstractmethod
    def row_bytes(self, columns: list[str]) -> Sequence[Sequence[float]]:
        """Estimate the size of a decoded row, in each group of each file."""

    @abstractmethod
    def decode(self, piece: Piece, stored: list[str], threads: bool) -> Iterator[pa.RecordBatch]:
        """Read the columns, as this file spells them. `threads` says that others are idle."""

    def typed(self, readings: Readings, features: Collection[str]) -> Source:
        if not any(file.keys for file in self.files):
            return self
        typed = copy.copy(self)
        typed.catalog = self.catalog.typed(readings)
        kinds = {field.name: field.type for field in typed.catalog.schema}
        typed.schema = pa.schema({name: kinds[name] for name in self.schema.names})
        return typed

    def partitions(self, columns: list[str]) -> list[Partition]:
        self.catalog.require(columns)
        sizes, room = self.row_bytes(columns), 0.0  # as a share of a partition
        kinds = (arrays.stored_type(self.schema.field(name).type) for name in columns)
        are_numbers = all(arrays.is_number(k.value_type if arrays.is_list(k) else k) for k in kinds)
        size = self.resources.number_batch_bytes if are_numbers else self.resources.batch_bytes
        most_rows = max(self.n_rows // _LEAST_PARTITIONS, MIN_BATCH_ROWS)
        starts: list[int] = []
        contents: list[list[Piece]] = []
        row = 0
        for file, groups in enumerate(self.group_rows):
            for group, count in enumerate(groups):
                if not count:
                    continue
                at_once = batch_rows(size, sizes[file][group], len(columns))
                if (share := count / min(at_once, most_rows)) > room:
                    starts.append(row)
                    contents.append([])
                    room = 1 + 1e-9
                pieces, first = contents[-1], group
                if pieces and pieces[-1].file == file:
                    first = pieces.pop().groups.start
                pieces.append(Piece(file, range(first, group + 1), at_once))
                row, room = row + count, room - share
        is_alone = min(len(starts), self.resources.decoding_threads) < self.resources.threads
        spans = zip(starts, [*starts[1:], row], contents, strict=False)
        return [Partition(start, stop - start, (pieces, is_alone)) for start, stop, pieces in spans]

    def rows_in(self, piece: Piece) -> int:
        return sum(self.group_rows[piece.file][group] for group in piece.groups)

    def _batches(
        self, pieces: list[Piece], columns: list[str], threads: bool
    ) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            file, left = self.files[piece.file], self.rows_in(piece)
            stored = list(self.catalog.stored_names(piece.file, columns).values())
            with reading(file):
                for batch in self.decode(piece, stored, threads):
                    if (left := left - batch.num_rows) < 0:
                        break
                    yield self.catalog.complete(piece.file, batch, columns)
            if left:
                raise DataError(f"file {file.path!r} is damaged, or changed while it was read")

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        row, n_rows, (pieces, is_alone) = partition
        is_long = n_rows > 2 * pieces[0].batch_rows
        batches = self._batches(pieces, columns, is_alone or (in_order and is_long))
        for batch in rebatch(batches, self.resources.batch_bytes) if pieces[1:] else batches:
            if batch.num_rows:
                yield Batch(batch, row, is_ours=True)
                row += batch.num_rows

    def file_of(self, row: int) -> tuple[str, int]:
        position = bisect.bisect_right(self._file_starts, row) - 1
        return self.files[position].path, row - self._file_starts[position]
