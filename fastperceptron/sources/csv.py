"""CSV and TSV. Each line below the header is one row, or the file is refused by line."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..errors import CellError, DataError
from ..features import arrays, parsing
from ..features.parsing import Form, Reading
from ..names import UNNAMED
from ..runtime.resources import Resources
from ..runtime.threads import map_in_order
from .base import Readings, Source, batch_rows
from .catalog import Catalog
from .csv_chunks import Chunk, chunks
from .csv_head import Head, read_head
from .files import reading
from .listing import File
from .stream import FileStream, SpooledSource

_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())


def _parsed_as(kind: pa.DataType) -> pa.DataType:
    """Arrow parses floats itself. Its other conversions take more than the rule does, or less."""
    if pa.types.is_string(kind) or pa.types.is_boolean(kind):
        return _CODED_TEXT
    return kind if pa.types.is_floating(kind) else pa.string()


def _is_open(forms: Form, reading: Reading) -> bool:
    """Say whether cells that fit the type so far could still change it."""
    is_doubtful = forms & (Form.GROUPED_COMMA | Form.GROUPED_POINT) and not forms & (
        Form.COMMA | Form.POINT | Form.TEXT | Form.PADDED
    )
    return reading.infers and (not forms & ~Form.MISSING or bool(is_doubtful))


def _typed(texts: pa.Array, forms: Form, reading: Reading, commas: bool) -> tuple[pa.Array, Form]:
    """Convert a chunk's column to the type that its forms give, after adding any that it brings."""
    if reading is Reading.NUMBER:
        return parsing.to_numbers(texts, commas), forms

    def attempt() -> pa.Array | None:
        kind = parsing.type_of(forms, reading, commas)
        return parsing.convert(texts, kind, commas or Form.COMMA in forms)

    if _is_open(forms, reading) or (values := attempt()) is None:
        distinct = texts.dictionary if isinstance(texts, pa.DictionaryArray) else texts.unique()
        forms |= parsing.forms_of(distinct.to_pylist())
        if (values := attempt()) is None:  # such as a day that no month has
            forms |= Form.TEXT
            values = attempt()
    return values, forms


class CsvSource(FileStream):
    """Every column is text until `typed` or `replayable` has been told how to read it."""

    is_text = True

    def __init__(self, files: Sequence[File], heads: Sequence[Head], resources: Resources) -> None:
        schemas = [
            pa.schema(dict.fromkeys(head.names[: head.n_columns], pa.string())) for head in heads
        ]
        super().__init__(Catalog(files, enumerate(schemas)), resources)
        self._heads = heads
        self._decimal_comma = any(head.decimal_comma for head in heads)
        self._readings: Readings = {}
        self._forms: dict[str, Form] = {}  # of the cells that have been read
        self._keeps_blank_rows = False
        first, *others = self.schema.names
        if UNNAMED.fullmatch(first) and not all(map(UNNAMED.fullmatch, others)):
            self.index_columns = [first]  # pandas and R write their index with no name

    def _with_readings(self, readings: Readings, features: Collection[str]) -> Self:
        source = super().typed(readings, features)
        source._readings, source._forms = readings, {}
        # A row of empty cells is a row of nulls, unless the file has a column that no row lacks.
        source._keeps_blank_rows = set(self.schema.names) <= set(features)
        for position, head in enumerate(self._heads):
            forms = dict(zip(head.names, head.forms, strict=True))
            for name, stored in self.catalog.stored_names(position, list(readings)).items():
                source._forms[name] = source._forms.get(name, Form.EMPTY) | forms[stored]
        return source

    def _types(self) -> dict[str, pa.DataType]:
        return {
            name: parsing.type_of(forms, self._readings[name], self._decimal_comma)
            for name, forms in self._forms.items()
        }

    def _typed_schema(self) -> pa.Schema:
        return pa.schema({field.name: field.type for field in self.schema} | self._types())

    def typed(self, readings: Readings, features: Collection[str]) -> Self:
        source = self._with_readings(readings, features)
        if unknown := [name for name in source._forms if readings[name].infers]:
            for _ in source.batches(unknown):
                pass
        source.schema = source._typed_schema()
        return source

    def replayable(self, readings: Readings, features: Collection[str]) -> Source:
        """Infer the types while the rows are kept. A late surprise means reading them again."""
        source = self._with_readings(readings, features)
        while True:
            spooled = SpooledSource(source, list(readings))
            final = source._types()
            if all(_serves_as(kind, final.get(name, kind)) for name, kind in spooled.types):
                spooled.schema = source._typed_schema()
                return spooled
            spooled.close()

    def _batch(
        self, chunk: Chunk, stored: Mapping[str, str], forms: dict[str, Form]
    ) -> tuple[pa.RecordBatch, dict[str, Form]]:
        head, wanted = chunk.head, {}
        places = {name: place for place, name in enumerate(head.names)}
        for name, own in stored.items():
            reading = self._readings[name]
            kind = parsing.type_of(forms[name], reading, head.decimal_comma)
            wanted[places[own]] = (
                pa.string() if _is_open(forms[name], reading) else _parsed_as(kind)
            )
        columns = chunk.parse(wanted or {0: pa.string()})
        for k, name in enumerate(stored):
            if not pa.types.is_floating(columns[k].type):
                try:
                    typed = _typed(
                        columns[k], forms[name], self._readings[name], head.decimal_comma
                    )
                except CellError as error:
                    raise error.in_column(name) from None
                columns[k], forms[name] = typed
        batch = pa.record_batch(columns, list(stored.values()) or [""])
        if not self._keeps_blank_rows and (not stored or _has_row_of_nulls(columns)):
            batch = batch.filter(chunk.filled_rows())
        return batch, forms

    def file_batches(self, position: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        file, head = self.catalog.files[position], self._heads[position]
        stored = self.catalog.stored_names(position, columns)
        row_bytes = head.row_bytes + 1
        size = row_bytes * batch_rows(
            self.resources.batch_bytes / 2, row_bytes, 1 + len(stored) // 16
        )
        jobs = ((chunk, stored, dict(self._forms)) for chunk in chunks(file, head, size))
        parsed = map_in_order(lambda job: self._batch(*job), jobs, self.resources.decoding_threads)
        with reading(file), closing(parsed):
            for batch, forms in parsed:
                for name in stored:
                    self._forms[name] |= forms[name]
                yield batch


def _has_row_of_nulls(columns: list[pa.Array]) -> bool:
    if not all(column.null_count for column in columns):
        return False
    masks: list[Any] = [arrays.null_mask(column) for column in columns]
    return bool(np.logical_and.reduce(masks).any())


def _serves_as(kind: pa.DataType, final: pa.DataType) -> bool:
    is_widened = pa.types.is_integer(kind) and pa.types.is_floating(final)
    return is_widened or arrays.value_type(kind) in (final, pa.null())


def open_csv(files: Sequence[File], resources: Resources, names: Sequence[str]) -> Source:
    filled: list[File] = []
    heads: list[Head] = []
    for file in files:
        with reading(file):
            head = read_head(file, heads[0].names if heads else names)
        if head:
            filled.append(file)
            heads.append(head)
    if not heads:
        raise DataError(f"file {files[0].path!r} is empty, so there are no rows")
    return CsvSource(filled, heads, resources)
