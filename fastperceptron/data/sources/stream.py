"""Sources that can only be read from start to end."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from ...errors import DataError
from ..resources import Resources
from ..spool import Spool
from .base import Batch, Source, pandas_index_columns, rebatch


class StreamSource(Source):
    """`start(columns)` is called once, and yields batches with at least those columns."""

    decodes = True
    one_shot = False

    def __init__(
        self,
        schema: pa.Schema,
        start: Callable[[list[str]], Iterable[pa.RecordBatch]],
        resources: Resources,
        path: str | None = None,
    ) -> None:
        super().__init__(resources)
        self.schema, self._start = schema, start
        self.index_columns = pandas_index_columns(schema)
        self.local_paths = [path] if path else []
        self.file_starts = [(path, 0)] if path else []

    def select(self, columns: list[str]) -> None:
        """A stream is one partition."""

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        row = 0
        batches = (batch.select(columns) for batch in self._start(columns))
        for batch in rebatch(batches, self.resources.batch_bytes):
            yield Batch(batch, row)
            row += batch.num_rows
        if self.one_shot and not row:
            raise DataError(
                "the stream has no rows. A stream can be read only once: was it consumed?"
            )

    def file_of(self, row: int) -> tuple[str, int] | None:
        return next(((path, row - at) for path, at in self.file_starts[::-1] if at <= row), None)

    def replayable(self, columns: list[str]) -> Source:
        return SpooledSource(self, columns)


class SpooledSource(Source):
    """A stream, kept in memory if it fits and otherwise in a temporary file."""

    n_rows: int

    def __init__(self, stream: StreamSource, columns: list[str]) -> None:
        super().__init__(stream.resources)
        self.schema, self._stream = stream.schema, stream
        self._starts: list[int] = []
        self._batches: Any = []
        self.n_rows = claimed = 0
        try:
            for batch, row in stream.read(0, columns):
                self._starts.append(row)
                self.n_rows += batch.num_rows
                if not self.decodes and self.resources.claim(batch.nbytes):
                    claimed += batch.nbytes
                    self._batches.append(batch)
                    continue
                if not self.decodes:
                    self.decodes, kept, self._batches = True, self._batches, Spool()
                    while kept:
                        self._spool(kept.pop(0))
                    self.resources.release(claimed)
                self._spool(batch)
        except BaseException:
            self.close()
            raise
        self.n_partitions = len(self._starts)

    def _spool(self, batch: pa.RecordBatch) -> None:
        # Pickling a slice would write the whole buffer behind it.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self._batches.append(sink.getvalue())

    def select(self, columns: list[str]) -> None:
        """Each batch is a partition."""

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        batch = self._batches[partition]
        batch = pa.ipc.open_stream(batch).read_next_batch() if self.decodes else batch
        yield Batch(batch.select(columns), self._starts[partition])

    def file_of(self, row: int) -> tuple[str, int] | None:
        return self._stream.file_of(row)

    def close(self) -> None:
        if self.decodes:
            self._batches.close()


def quoted(name: str) -> str:
    """Quote a name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def relation_batches(relation: Any, columns: list[str]) -> pa.RecordBatchReader:
    """Stream some columns of a DuckDB relation."""
    chosen = relation.project(", ".join(map(quoted, columns)))
    start = getattr(chosen, "to_arrow_reader", None) or chosen.fetch_arrow_reader
    return start(2**15)


def from_relation(relation: Any, resources: Resources) -> StreamSource:
    schema = pa.table(relation.limit(0)).schema
    source = StreamSource(schema, lambda columns: relation_batches(relation, columns), resources)
    source.query = relation.sql_query
    return source


def from_lazy_frame(frame: Any, resources: Resources) -> StreamSource:
    def start(columns: list[str]) -> Iterator[pa.RecordBatch]:
        import polars

        chosen = frame.select(polars.selectors.by_name(columns))
        for part in chosen.collect_batches():
            yield from part.to_arrow().to_batches()

    source = StreamSource(frame.clear().collect().to_arrow().schema, start, resources)
    source.query = frame.explain
    return source


def from_reader(data: Any, resources: Resources) -> StreamSource:
    is_reader = isinstance(data, pa.RecordBatchReader)
    reader = data if is_reader else pa.RecordBatchReader.from_stream(data)
    source = StreamSource(reader.schema, lambda _: reader, resources)
    source.one_shot = True
    return source
