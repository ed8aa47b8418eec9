"""Parquet files."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..features import arrays
from ..runtime.resources import MEGABYTE, Resources
from .files import FileSource, Piece
from .listing import File

_KEPT_CHUNKS = 40_000  # parsed footers take about 1 kB for each column chunk
_LEAST_SHARED_ROWS = 2**15  # that pay for decoding one row group on several threads
_LOCAL_BUFFER = MEGABYTE // 16  # for each column
_LEAST_FETCHED_WHOLE = 40 * MEGABYTE
_OPTIONS = {"coerce_int96_timestamp_unit": "us"}  # nanoseconds wrap after the year 2262


def _fixed_bytes(kind: pa.DataType) -> int | None:
    if not (arrays.is_number(kind) or arrays.is_time(kind)):
        return None
    kind = arrays.stored_type(kind)
    return 1 if pa.types.is_null(kind) else max(kind.bit_width // 8, 1)


def _is_coded(chunk: Any) -> bool:
    """Say whether a chunk of text should be read as a dictionary and its codes.

    Then repeated texts stay small. But the decoder adds each text that is stored plainly to that
    dictionary, until the row group ends, and it has no such way for delta encodings.
    """
    if "DELTA" in " ".join(chunk.encodings):
        return False
    if chunk.total_uncompressed_size <= 3 * chunk.num_values + 2 * MEGABYTE:
        return True
    start = chunk.dictionary_page_offset
    return bool(start) and 2 * (chunk.data_page_offset - start) > chunk.total_compressed_size


def _decoded_bytes(chunk: Any) -> int:
    if chunk.physical_type != "BYTE_ARRAY":
        return chunk.num_values * (4 if chunk.physical_type in ("FLOAT", "INT32") else 8)
    return chunk.total_uncompressed_size + 4 * chunk.num_values


def _has_no_nulls(chunk: Any) -> bool:
    facts = chunk.statistics
    return facts is not None and facts.has_null_count and not facts.null_count


def _may_count_rows(chunk: Any) -> bool:
    facts = chunk.statistics
    if not (facts.has_min_max and isinstance(facts.min, int | float)):
        return chunk.physical_type.startswith("INT")
    return float(facts.min).is_integer() and facts.max - facts.min + 1 >= chunk.num_values


class ParquetSource(FileSource):
    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        self._footers: dict[int, Any] = {}
        self._kept_chunks = 0
        self._latest: tuple[int, Any] = (-1, None)
        super().__init__(files, resources)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_footers": {}, "_kept_chunks": 0, "_latest": (-1, None)}

    def __copy__(self) -> "ParquetSource":
        twin = object.__new__(ParquetSource)
        vars(twin).update(vars(self))  # with the footers, which a pickle leaves behind
        return twin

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

    def _chunks(
        self, position: int, stored: set[str], groups: range | None = None
    ) -> Iterator[tuple[int, str, Any]]:
        """Yield the group, the column and the metadata of each chunk of some columns."""
        footer = self._footer(position)
        owners = {}
        for leaf in range(footer.num_columns):
            name = footer.schema.column(leaf).path
            while name not in stored and "." in name:  # a nested column has a leaf for each field
                name = name.rpartition(".")[0]
            if name in stored:
                owners[leaf] = name
        for number in groups or range(footer.num_row_groups):
            if (group := footer.row_group(number)).num_rows:
                yield from ((number, name, group.column(leaf)) for leaf, name in owners.items())

    def describe(self, position: int) -> tuple[pa.Schema, list[int]]:
        footer = self._footer(position)
        rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
        schema = footer.schema.to_arrow_schema()
        if "timestamp[ns" in schema.to_string(False, False, False):
            with self._open(position) as handle:
                schema = pq.ParquetFile(handle, metadata=footer, **_OPTIONS).schema_arrow
        return schema, rows

    def is_null(self, position: int, stored: str) -> bool:
        chunks = (chunk for _, _, chunk in self._chunks(position, {stored}))
        return all(c.is_stats_set and c.statistics.null_count == c.num_values for c in chunks)

    def row_bytes(self, columns: list[str]) -> list[list[float]]:
        fixed = {name: _fixed_bytes(self.schema.field(name).type) for name in columns}
        varying = [name for name, size in fixed.items() if size is None]
        least = float(1 + sum(filter(None, fixed.values())))
        sizes = [[least] * len(rows) for rows in self.group_rows]
        for position, rows in enumerate(self.group_rows):
            if varying and any(rows):
                stored = set(self.catalog.stored_names(position, varying).values())
                for group, _, chunk in self._chunks(position, stored):
                    sizes[position][group] += _decoded_bytes(chunk) / rows[group]
        return sizes

    @cached_property
    def _texts(self) -> set[str]:
        return {field.name for field in self.schema if arrays.is_text(field.type)}

    def _dictionaries(self, piece: Piece, stored: list[str]) -> list[str] | None:
        if not (names := self._texts.intersection(stored)):
            return None
        chunks = self._chunks(piece.file, names, piece.groups)
        return list(names - {name for _, name, chunk in chunks if not _is_coded(chunk)}) or None

    def _buffering(self, piece: Piece, stored: list[str], is_large: bool) -> dict[str, Any]:
        """Either of Arrow's defaults would hold a whole row group, however large."""
        if self.files[piece.file].is_local:
            return {"pre_buffer": False, "buffer_size": _LOCAL_BUFFER if is_large else 0}
        # Elsewhere each read is a request, so they should be as few as the memory allows.
        resources, chunks = self.resources, self._chunks(piece.file, set(stored), piece.groups)
        sizes = [chunk.total_compressed_size for _, _, chunk in chunks]
        room = max(resources.limit // (8 * resources.decoding_threads), _LEAST_FETCHED_WHOLE)
        if sum(sizes) <= room:
            return {"pre_buffer": True}
        return {"pre_buffer": False, "buffer_size": max(room // len(sizes), _LOCAL_BUFFER)}

    def decode(self, piece: Piece, stored: list[str], threads: bool) -> Iterator[pa.RecordBatch]:
        rows = self.rows_in(piece)
        is_large = rows > 2 * piece.batch_rows
        # A row group can be shared out only by column, on Arrow's own pool of threads.
        threads &= rows >= _LEAST_SHARED_ROWS and self.resources.threads >= pa.cpu_count()
        with self._open(piece.file) as handle:
            reader = pq.ParquetFile(
                handle,
                metadata=self._footer(piece.file),
                read_dictionary=self._dictionaries(piece, stored),
                **self._buffering(piece, stored, is_large),
                page_checksum_verification=True,
                **_OPTIONS,
            )
            size = piece.batch_rows if is_large else rows
            yield from reader.iter_batches(size, list(piece.groups), stored, use_threads=threads)

    def plain_numbers(self, columns: list[str]) -> set[str]:
        kinds = {name: self.schema.field(name).type for name in columns}
        plain = {name for name, kind in kinds.items() if arrays.is_number(kind)}
        size = self.n_rows * sum(_fixed_bytes(kind) or 4 for kind in kinds.values())
        if size <= self.resources.capacity:
            return set()  # what the survey decodes is kept for training
        counting = {name for name in plain if kinds[name].id in arrays.DTYPES}
        for position in (k for k, rows in enumerate(self.group_rows) if any(rows)):
            seen = set()
            for _, name, chunk in self._chunks(position, plain):
                seen.add(name)
                if not _has_no_nulls(chunk):
                    plain.discard(name)
                elif name in counting and not _may_count_rows(chunk):
                    counting.remove(name)
            plain &= seen
        return plain - counting
