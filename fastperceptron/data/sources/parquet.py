"""Parquet files."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..arrow import Kind, kind_of
from ..resources import MEGABYTE, Resources
from .base import row_bytes
from .files import FileSource, Piece
from .listing import File

_KEPT_CHUNKS = 40_000  # parsed footers take about 1 kB for each column chunk


class ParquetSource(FileSource):
    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        self._footers: dict[int, Any] = {}
        self._kept_chunks = 0
        self._latest: tuple[int, Any] = (-1, None)
        super().__init__(files, resources)
        self._texts = {f.name for f in self.schema if kind_of(f.type) is Kind.TEXT}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_footers": {}, "_kept_chunks": 0, "_latest": (-1, None)}

    def _open(self, position: int) -> Any:
        file = self.files[position]
        return file.filesystem.open_input_file(file.path)

    def _footer(self, position: int) -> Any:
        latest = self._latest
        footer = latest[1] if latest[0] == position else self._footers.get(position)
        if footer is None:
            with self._open(position) as handle:
                footer = pq.read_metadata(handle)
            self._latest = position, footer
            self._kept_chunks += footer.num_row_groups * footer.num_columns + 10
            if self._kept_chunks <= _KEPT_CHUNKS:
                self._footers[position] = footer
        return footer

    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        footer = self._footer(position)
        rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        return footer.schema.to_arrow_schema(), rows

    def measure_row(self, columns: list[str]) -> int:
        size = row_bytes(self.schema, columns)
        varying = {n for n in columns if kind_of(self.schema.field(n).type) is not Kind.NUMBER}
        if not varying:
            return size
        position = next(k for k, rows in enumerate(self.group_rows) if any(rows))
        rows = self.group_rows[position]
        group = self._footer(position).row_group(rows.index(max(rows)))
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema in varying:
                size += chunk.total_uncompressed_size // group.num_rows
            elif any(chunk.path_in_schema.startswith(name + ".") for name in varying):
                width = 4 if chunk.physical_type in ("FLOAT", "INT32") else 8
                size += width * chunk.num_values // group.num_rows
        return size

    def _dictionaries(self, piece: Piece, stored: list[str]) -> list[str] | None:
        """Choose the text columns to read as codes. The decoder cannot for delta encodings."""
        names = self._texts.intersection(stored)
        if not names:
            return None
        footer = self._footer(piece.file)
        places = [k for k in range(footer.num_columns) if footer.schema.column(k).path in names]
        for group in map(footer.row_group, piece.groups):
            chunks = map(group.column, places)
            names -= {c.path_in_schema for c in chunks if "DELTA" in " ".join(c.encodings)}
        return list(names) or None

    def decode(self, piece: Piece, stored: list[str]) -> Iterator[pa.RecordBatch]:
        rows = sum(self.group_rows[piece.file][group] for group in piece.groups)
        is_large = rows > 2 * self.batch_rows
        # A row group can be shared out only by column, on Arrow's own pool of threads.
        threads = self.resources.threads
        threaded = threads >= pa.cpu_count() and rows >= 2**15
        threaded &= (is_large and self.is_read_in_order) or self.n_partitions < threads
        with self._open(piece.file) as handle:
            reader = pq.ParquetFile(
                handle,
                metadata=self._footer(piece.file),
                read_dictionary=self._dictionaries(piece, stored),
                # Either default would hold a whole row group, however large.
                buffer_size=MEGABYTE // 16 if is_large else 0,
                pre_buffer=not (is_large or self.files[piece.file].is_local),
                page_checksum_verification=True,
            )
            size = self.batch_rows if is_large else rows
            yield from reader.iter_batches(size, list(piece.groups), stored, use_threads=threaded)

    def worth_surveying(self, columns: list[str]) -> list[str]:
        if self.n_rows * self.row_bytes <= self.resources.capacity:
            return columns  # what the survey decodes is kept for training
        plain = set(columns)
        counting = {name for name in columns if pa.types.is_integer(self.schema.field(name).type)}
        for position, file in enumerate(self.files):
            footer = self._footer(position)
            for group in map(footer.row_group, range(footer.num_row_groups)):
                if not group.num_rows:
                    continue
                seen = set()
                for chunk in map(group.column, range(group.num_columns)):
                    name = chunk.path_in_schema
                    facts = chunk.statistics if name in plain else None
                    if facts is not None and facts.has_null_count and not facts.null_count:
                        seen.add(name)
                        if name in counting and facts.has_min_max:  # noqa: SIM102
                            if facts.max - facts.min + 1 != group.num_rows:
                                counting.remove(name)
                plain &= seen - file.keys.keys()
        return [name for name in columns if name not in plain or name in counting]
