"""Files that can be read a piece at a time, whatever their format."""

import bisect
import contextlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import pyarrow as pa

from ...errors import DataError
from ..names import Names
from ..resources import Resources
from ..threads import map_in_order
from .base import MIN_BATCH_ROWS, Batch, Source, even_ranges, pandas_index_columns, rebatch
from .listing import File

_FILES_AT_ONCE = 16
_LEAST_PARTITIONS = 8  # where the row groups allow, so that threads finish together


class Piece(NamedTuple):
    """Consecutive row groups of one file."""

    file: int
    groups: range


@contextlib.contextmanager
def reading(file: File) -> Iterator[None]:
    """Name the file in whatever the decoder raises."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError, DataError):
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        reason = " ".join(str(error).split())
        raise DataError(f"file {file.path!r} is damaged or cannot be read: {reason}") from error


class Catalog:
    """The columns of several files. Names may differ in order and in letter case."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        self.index_columns: list[str] = []
        self._names: dict[int, Names] = {}
        self._fields: list[pa.Field] = []
        self._last: tuple[pa.Schema, Names] | None = None

    def add(self, position: int, schema: pa.Schema) -> None:
        for key, value in self.files[position].keys.items():
            if key not in schema.names:
                schema = schema.append(pa.field(key, value.type))
        if self._last is None or not schema.equals(self._last[0]):
            self._last = schema, Names(schema.names)
            self.index_columns += pandas_index_columns(schema)
            known = Names([field.name for field in self._fields])
            places = {name: k for k, name in enumerate(known.all)}
            for field in schema:
                if (name := known.get(field.name)) is None:
                    self._fields.append(field)
                elif field.type != self._fields[places[name]].type:
                    pair = [
                        pa.schema([f]) for f in (self._fields[places[name]], field.with_name(name))
                    ]
                    # Types that do not go together are refused by place, if the column is read.
                    with contextlib.suppress(pa.ArrowException):
                        wider = pa.unify_schemas(pair, promote_options="permissive")
                        self._fields[places[name]] = wider.field(0)
        self._names[position] = self._last[1]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._fields)

    def require(self, columns: list[str]) -> None:
        for position in {id(names): k for k, names in reversed(self._names.items())}.values():
            self.stored_names(position, columns)

    def stored_names(self, position: int, columns: list[str]) -> list[str]:
        """Return how one file spells the columns, leaving out those in its path."""
        file, stored = self.files[position], []
        if not file.keys and self._names[position].has_exactly(columns):
            return columns
        for name in columns:
            if (found := self._names[position].get(name)) is None:
                raise DataError(
                    f"file {file.path!r} has no column {name!r}, which other files have"
                )
            stored += [] if name in file.keys else [found]
        return stored

    def complete(self, position: int, batch: pa.RecordBatch, columns: list[str]) -> pa.RecordBatch:
        """Give a batch of the stored columns their common names, and add the hive keys."""
        keys = self.files[position].keys
        if batch.schema.names == columns:
            return batch
        arrays = [
            pa.repeat(keys[name], batch.num_rows)
            if name in keys
            else batch.column(self._names[position].get(name))
            for name in columns
        ]
        return pa.RecordBatch.from_arrays(arrays, columns)


class FileSource(Source):
    """Small row groups and files are joined into partitions; large ones are read in batches."""

    decodes = True
    n_rows: int

    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        super().__init__(resources)
        self.files = files
        self.local_paths = [file.path for file in files if file.is_local]
        self.catalog = Catalog(files)
        self.group_rows: list[list[int]] = []
        spans = even_ranges(len(files), _FILES_AT_ONCE)
        described = map_in_order(self._describe_all, spans, resources.threads)
        with contextlib.closing(described):
            for position, (schema, rows) in enumerate(chain.from_iterable(described)):
                self.group_rows.append(rows)
                if any(rows):  # an empty part may have any schema
                    self.catalog.add(position, schema)
        self._file_starts = [0, *accumulate(map(sum, self.group_rows))]
        self.n_rows = self._file_starts[-1]
        self.schema = self.catalog.schema if self.n_rows else schema
        self.index_columns = self.catalog.index_columns

    def _describe_all(self, span: tuple[int, int]) -> list[tuple[pa.Schema, list[int]]]:
        found = []
        for position in range(*span):
            with reading(self.files[position]):
                found.append(self.describe(position))
        return found

    @abstractmethod
    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        """Return a file's schema and the rows in each of its groups."""

    @abstractmethod
    def measure_row(self, columns: list[str]) -> int:
        """Estimate the bytes of one decoded row."""

    @abstractmethod
    def decode(self, piece: Piece, stored: list[str]) -> Iterator[pa.RecordBatch]:
        """Read the columns, as this file spells them."""

    def select(self, columns: list[str]) -> None:
        self.catalog.require(columns)
        self.row_bytes = self.measure_row(columns) if self.n_rows else 1
        self.batch_rows = max(self.resources.batch_bytes // self.row_bytes, 1)
        if len(columns) > self.batch_rows // 64:
            self.batch_rows = max(self.batch_rows, min(MIN_BATCH_ROWS, 64 * len(columns)))
        self.partitions: list[tuple[list[Piece], int]] = []
        most = min(self.batch_rows, max(self.n_rows // _LEAST_PARTITIONS, MIN_BATCH_ROWS))
        row, room = 0, 0
        for file, groups in enumerate(self.group_rows):
            for group, count in enumerate(groups):
                if not count:
                    continue
                if count > room:
                    self.partitions.append(([], row))
                    room = most
                pieces, first = self.partitions[-1][0], group
                if pieces and pieces[-1].file == file:
                    first = pieces.pop().groups.start
                pieces.append(Piece(file, range(first, group + 1)))
                row, room = row + count, room - count
        self.n_partitions = len(self.partitions)

    def _batches(self, pieces: list[Piece], columns: list[str]) -> Iterator[pa.RecordBatch]:
        for piece in pieces:
            file = self.files[piece.file]
            left = sum(self.group_rows[piece.file][group] for group in piece.groups)
            with reading(file):
                for batch in self.decode(piece, self.catalog.stored_names(piece.file, columns)):
                    if (left := left - batch.num_rows) < 0:
                        break
                    yield self.catalog.complete(piece.file, batch, columns)
            if left:
                raise DataError(f"file {file.path!r} is damaged, or changed while it was read")

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        pieces, row = self.partitions[partition]
        batches = self._batches(pieces, columns)
        for batch in rebatch(batches, self.resources.batch_bytes) if pieces[1:] else batches:
            if batch.num_rows:
                yield Batch(batch, row)
                row += batch.num_rows

    @property
    def largest_partition(self) -> int:
        return max(self.batch_rows, *(max(rows, default=0) for rows in self.group_rows))

    def file_of(self, row: int) -> tuple[str, int]:
        position = bisect.bisect_right(self._file_starts, row) - 1
        return self.files[position].path, row - self._file_starts[position]
