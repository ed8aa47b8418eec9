"""Arrow IPC and Feather files, memory-mapped."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..resources import Resources
from .base import Source, rebatch
from .files import FileSource, Piece, reading
from .listing import File
from .memory import TableSource
from .stream import StreamSource


def _open(file: File) -> Any:
    return pa.memory_map(file.path) if file.is_local else file.filesystem.open_input_file(file.path)


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # the format has no checksums, and offsets are used unchecked
    return batch


class IpcSource(FileSource):
    """Compressed files, or several: each record batch is a row group."""

    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        with _open(self.files[position]) as handle:
            schema = pa.ipc.open_file(handle).schema
            options = pa.ipc.IpcReadOptions(included_fields=[0])
            reader = pa.ipc.open_file(handle, options=options)
            return schema, [reader.get_batch(k).num_rows for k in range(reader.num_record_batches)]

    def measure_row(self, columns: list[str]) -> int:
        file = next(k for k, rows in enumerate(self.group_rows) if any(rows))
        group = next(k for k, rows in enumerate(self.group_rows[file]) if rows)
        batch = next(self._batches([Piece(file, range(group, group + 1))], columns))
        return batch.nbytes // batch.num_rows + 1

    def decode(self, piece: Piece, stored: list[str]) -> Iterator[pa.RecordBatch]:
        with _open(self.files[piece.file]) as handle:
            fields = [pa.ipc.open_file(handle).schema.get_field_index(name) for name in stored]
            options = pa.ipc.IpcReadOptions(included_fields=fields or [0], use_threads=False)
            reader = pa.ipc.open_file(handle, options=options)
            batches = (_checked(reader.get_batch(group)) for group in piece.groups)
            yield from rebatch(batches, self.resources.batch_bytes)


class _MappedSource(TableSource):
    def file_of(self, row: int) -> tuple[str, int]:
        return self.local_paths[0], row


def open_ipc(files: Sequence[File], resources: Resources) -> Source:
    file = files[0]
    if len(files) > 1 or not file.is_local:
        return IpcSource(files, resources)
    with reading(file), _open(file) as handle:
        mapped = handle.read_buffer()
        if mapped[:6].to_pybytes() != b"ARROW1":
            return StreamSource(
                pa.ipc.open_stream(mapped).schema, lambda _: _stream(file), resources, file.path
            )
        reader = pa.ipc.open_file(mapped)
        first = reader.get_batch(0).columns if reader.num_record_batches else []
        buffers = [buffer for column in first for buffer in column.buffers() if buffer]
        if not all(0 <= buffer.address - mapped.address < mapped.size for buffer in buffers):
            return IpcSource(files, resources)
        table = reader.read_all()
        table.validate(full=True)
    source = _MappedSource(table, resources)
    source.local_paths = [file.path]
    return source


def _stream(file: File) -> Iterator[pa.RecordBatch]:
    with reading(file), _open(file) as handle:
        yield from map(_checked, pa.ipc.open_stream(handle))
