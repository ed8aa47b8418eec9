"""LIBSVM files, as the columns `label` and `features`."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from .. import limits
from ..errors import DataError
from ..features import arrays, indexed
from ..kernels.hashing import Texts
from ..kernels.libsvm import Lines, split_lines
from ..runtime.resources import Resources
from ..runtime.threads import map_in_order
from .catalog import Catalog
from .csv_head import open_text
from .files import reading
from .listing import File
from .stream import FileStream

_SCHEMA = pa.schema({"label": pa.float64(), "features": indexed.TYPE})


def _room(count: int, size: int) -> Texts:
    return Texts(np.empty(count + 1, np.int64), np.empty(size, np.uint8))


def _as_floats(texts: pa.Array) -> pa.Array | None:
    try:
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


class _Chunk(NamedTuple):
    """Whole lines."""

    path: str
    first_line: int
    text: bytes

    def _refusal(self, at: int, problem: str) -> DataError:
        line = self.first_line + self.text.count(b"\n", 0, at)
        return DataError(f"file {self.path!r}, line {line}: {problem}")

    def _numbers(self, written: Texts, count: int, places: ndarray, is_optional: bool) -> pa.Array:
        """`places` has a byte of each one's line."""
        is_given = np.diff(written.offsets[: count + 1]) > 0 if is_optional else None
        valid = None if is_given is None else pa.py_buffer(np.packbits(is_given, bitorder="little"))
        texts = pa.Array.from_buffers(
            pa.large_binary(), count, [valid, *map(pa.py_buffer, written)]
        )
        if (values := _as_floats(texts)) is not None:
            return values
        first = 0
        while len(texts) > 1:  # halve until the fault is found
            half = len(texts) // 2
            is_later = _as_floats(texts[:half]) is not None
            first, texts = (first + half, texts[half:]) if is_later else (first, texts[:half])
        shown = texts[0].as_py().decode(errors="replace")
        raise self._refusal(places[first], f"expected a number, found {shown!r:.60}")

    def parse(self) -> pa.RecordBatch:
        text, size = self.text, len(self.text)
        rows, entries = text.count(b"\n") + text.count(b"\r") + 1, text.count(b":") + 1
        starts, indices = np.empty(rows + 1, np.int32), np.empty(entries, np.int32)
        lines = Lines(
            np.empty(rows, np.int64), _room(rows, size), starts, indices, _room(entries, size)
        )
        rows, fault = split_lines(np.frombuffer(text, np.uint8), lines)
        if fault >= 0:
            shown = text[fault : fault + 60].split()[0].decode(errors="replace")
            raise self._refusal(fault, f"expected index:value, found {shown!r}")
        starts, places = starts[: rows + 1], lines.places[:rows]
        labels = self._numbers(lines.labels, rows, places, True)
        values = self._numbers(lines.values, starts[-1], places.repeat(np.diff(starts)), False)
        parts = arrays.from_numpy(indices[: starts[-1]]), values
        lists = [pa.ListArray.from_arrays(arrays.from_numpy(starts), part) for part in parts]
        features = pa.StructArray.from_arrays(lists, fields=list(indexed.TYPE))
        return pa.record_batch([labels, features], schema=_SCHEMA)


def _chunks(file: File, size: int) -> Iterator[_Chunk]:
    with open_text(file) as stream:
        line, text = 1, stream.read(3).removeprefix(codecs.BOM_UTF8)
        while fresh := stream.read(max(size, len(text))):
            text += fresh
            if end := text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1:
                yield _Chunk(file.path, line, text[:end])
                line, text = line + text.count(b"\n"), text[end:]
            limits.refuse_above(
                limits.MAX_CSV_ROW_BYTES, len(text), f"file {file.path!r}, bytes in line {line}"
            )
        yield _Chunk(file.path, line, text)


class LibsvmSource(FileStream):
    def __init__(self, files: Sequence[File], resources: Resources) -> None:
        super().__init__(Catalog(files, enumerate([_SCHEMA] * len(files))), resources)
        self.index_columns = ["label"]  # which is never a feature

    def file_batches(self, position: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        file, resources = self.catalog.files[position], self.resources
        chunks = _chunks(file, resources.batch_bytes // 4)
        with (
            reading(file),
            closing(map_in_order(_Chunk.parse, chunks, resources.decoding_threads)) as batches,
        ):
            yield from batches
