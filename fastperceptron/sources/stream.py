"""Sources that can only be read from start to end."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Self

import pyarrow as pa

from ..errors import CellError, DataError
from ..features.number import IN_PLACE
from ..runtime.resources import Resources
from ..runtime.spool import Spool
from .base import Batch, Partition, Readings, Source, pandas_index_columns, rebatch
from .catalog import Catalog
from .listing import addresses_of


class Stream(Source):
    decodes = True

    @abstractmethod
    def batches(self, columns: list[str]) -> Iterable[pa.RecordBatch]:
        """Start reading. The batches have just these columns, and any number of rows."""

    def partitions(self, columns: list[str]) -> list[Partition]:
        return [Partition(0, 0)]

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        row = 0
        for batch in rebatch(self.batches(columns), self.resources.batch_bytes):
            yield Batch(batch, row, is_ours=True)
            row += batch.num_rows

    def replayable(self, readings: Readings, features: Collection[str]) -> Source:
        return SpooledSource(self.typed(readings, features), list(readings))


class ProducerStream(Stream):
    """`start(columns)` is called once, and yields batches with at least those columns."""

    def __init__(
        self,
        schema: pa.Schema,
        start: Callable[[list[str]], Iterable[pa.RecordBatch]],
        resources: Resources,
        addresses: Sequence[str] | None = None,
    ) -> None:
        super().__init__(resources)
        self.schema, self._start, self.addresses = schema, start, addresses
        self.index_columns = pandas_index_columns(schema)

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return (batch.select(columns) for batch in self._start(columns))


def from_reader(data: Any, resources: Resources) -> Source:
    is_reader = isinstance(data, pa.RecordBatchReader)
    reader = data if is_reader else pa.RecordBatchReader.from_stream(data)

    def start(columns: list[str]) -> Iterator[pa.RecordBatch]:
        is_empty = True
        for batch in reader:
            is_empty &= not batch.num_rows
            yield batch
        if is_empty:
            raise DataError(
                "the stream has no rows. A stream can be read only once: was it consumed?"
            )

    return ProducerStream(reader.schema, start, resources)


class FileStream(Stream):
    """Files whose lengths are known only once they have been read."""

    def __init__(self, catalog: Catalog, resources: Resources) -> None:
        super().__init__(resources)
        self.catalog = catalog
        self.schema = catalog.schema
        self.index_columns = catalog.index_columns
        self.addresses = addresses_of(catalog.files)
        self._file_starts: dict[str, int] = {}

    @abstractmethod
    def file_batches(self, position: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield at least those of the columns that the file stores, as it spells them."""

    def typed(self, readings: Readings, features: Collection[str]) -> Self:
        typed = copy.copy(self)
        typed.catalog = self.catalog.typed(readings)
        typed.schema = typed.catalog.schema
        return typed

    def batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        self.catalog.require(columns)
        row = 0
        for position, file in enumerate(self.catalog.files):
            self._file_starts[file.path] = row
            try:
                for batch in self.file_batches(position, columns):
                    yield self.catalog.complete(position, batch, columns)
                    row += batch.num_rows
            except CellError as error:
                raise self.locate(error, row) from None

    def file_of(self, row: int) -> tuple[str, int] | None:
        starts = reversed(list(self._file_starts.items()))
        return next(((path, row - start) for path, start in starts if start <= row), None)


class SpooledSource(Source):
    """A stream, kept in memory if it fits and otherwise in a temporary file."""

    n_rows: int

    def __init__(self, stream: Source, columns: list[str]) -> None:
        super().__init__(stream.resources)
        self._stream, self.is_text = stream, stream.is_text
        self._partitions: list[Partition] = []
        self._batches: Any = []
        self.types: set[tuple[str, pa.DataType]] = set()  # that some batch has for some column
        self.n_rows = self._claimed = 0
        try:
            for batch, row, _ in stream.read(Partition(0, 0), columns):
                self._partitions.append(Partition(row, batch.num_rows, len(self._partitions)))
                self.types.update(zip(columns, batch.schema.types, strict=True))
                self.n_rows += batch.num_rows
                self._keep(batch)
        except BaseException:
            self.close()
            raise
        self.schema, self.index_columns = stream.schema, stream.index_columns

    def _keep(self, batch: pa.RecordBatch) -> None:
        if not self.decodes and self.resources.claim(size := batch.nbytes):
            self._claimed += size
            self._batches.append(batch)
            return
        if not self.decodes:
            self.decodes, kept, self._batches = True, self._batches, Spool()
            while kept:
                self._keep(kept.pop(0))
            self._release()
        # Pickling a slice would write the whole buffer behind it.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self._batches.append(sink.getvalue())

    def _release(self) -> None:
        self.resources.release(self._claimed)
        self._claimed = 0

    def partitions(self, columns: list[str]) -> list[Partition]:
        return self._partitions

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        batch = self._batches[partition.content]
        if not self.decodes:
            yield Batch(batch.select(columns), partition.first_row)
            return
        whole = pa.ipc.open_stream(batch).read_next_batch()
        batch = whole.select(columns)
        if batch.num_columns < whole.num_columns or not all(
            t.id in IN_PLACE for t in batch.schema.types
        ):
            batch = pa.concat_batches([batch])  # a copy, or one kept column would keep them all
        yield Batch(batch, partition.first_row, is_ours=True)

    def file_of(self, row: int) -> tuple[str, int] | None:
        return self._stream.file_of(row)

    def close(self) -> None:
        if self.decodes:
            self._batches.close()
        else:
            self._batches.clear()
        self._release()
