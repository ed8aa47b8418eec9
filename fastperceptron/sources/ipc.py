"""Arrow IPC and Feather files, memory-mapped."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..runtime.resources import Resources
from .base import Source, rebatch
from .catalog import Catalog
from .files import FileSource, Piece, reading
from .listing import File
from .memory import TableSource
from .stream import FileStream


def _open(file: File) -> Any:
    return pa.memory_map(file.path) if file.is_local else file.filesystem.open_input_file(file.path)


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # the format has no checksums, and offsets are used unchecked
    return batch


def _has_footer(handle: Any) -> bool:
    return handle.read_at(6, 0) == b"ARROW1"


def _is_null(file: File, stored: str) -> bool:
    return all(b[stored].null_count == b.num_rows for b in _all_batches(file))


def _all_batches(file: File) -> Iterator[pa.RecordBatch]:
    with reading(file), _open(file) as handle:
        if _has_footer(handle):
            reader = pa.ipc.open_file(handle)
            yield from map(_checked, map(reader.get_batch, range(reader.num_record_batches)))
        else:
            yield from map(_checked, pa.ipc.open_stream(handle))


class IpcSource(FileSource):
    """Compressed files, or several: each record batch is a row group."""

    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        with _open(self.files[position]) as handle:
            schema = pa.ipc.open_file(handle).schema
            options = pa.ipc.IpcReadOptions(included_fields=[0])
            reader = pa.ipc.open_file(handle, options=options)
            return schema, [reader.get_batch(k).num_rows for k in range(reader.num_record_batches)]

    def is_null(self, position: int, stored: str) -> bool:
        return _is_null(self.files[position], stored)

    def row_bytes(self, columns: list[str]) -> list[list[float]]:
        """The first batch stands for all. `decode` cuts those that prove larger."""
        pairs = ((k, g) for k, rows in enumerate(self.group_rows) for g, n in enumerate(rows) if n)
        size = 1.0
        for file, group in pairs:
            batch = next(self._batches([Piece(file, range(group, group + 1), 1)], columns, False))
            size = batch.nbytes // batch.num_rows + 1
            break
        return [[size] * len(rows) for rows in self.group_rows]

    def decode(self, piece: Piece, stored: list[str], threads: bool) -> Iterator[pa.RecordBatch]:
        with _open(self.files[piece.file]) as handle:
            fields = [pa.ipc.open_file(handle).schema.get_field_index(name) for name in stored]
            options = pa.ipc.IpcReadOptions(included_fields=fields or [0], use_threads=False)
            reader = pa.ipc.open_file(handle, options=options)
            batches = (_checked(reader.get_batch(group)) for group in piece.groups)
            yield from rebatch(batches, self.resources.batch_bytes)


class _IpcStream(FileStream):
    """Files in the streaming format, which have no index of their batches."""

    def file_batches(self, position: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        return _all_batches(self.catalog.files[position])


def _outline(file: File) -> tuple[pa.Schema, bool]:
    with reading(file), _open(file) as handle:
        has_footer = _has_footer(handle)
        return (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(handle).schema, has_footer


def _mapped_table(file: File) -> pa.Table | None:
    """Return the table, unless it is compressed."""
    with reading(file), _open(file) as handle:
        reader = pa.ipc.open_file(mapped := handle.read_buffer())
        first = reader.get_batch(0).columns if reader.num_record_batches else []
        buffers = [buffer for column in first for buffer in column.buffers() if buffer]
        if not all(0 <= buffer.address - mapped.address < mapped.size for buffer in buffers):
            return None
        table = reader.read_all()
        table.validate(full=True)
        return table


def open_ipc(files: Sequence[File], resources: Resources) -> Source:
    schemas, have_footers = zip(*map(_outline, files), strict=True)
    if not all(have_footers):
        catalog = Catalog(files, enumerate(schemas), lambda k, name: _is_null(files[k], name))
        return _IpcStream(catalog, resources)
    is_lone = len(files) == 1 and files[0].is_local and not files[0].keys
    if is_lone and (table := _mapped_table(files[0])) is not None:
        return TableSource(table, resources, path=files[0].path)
    return IpcSource(files, resources)
