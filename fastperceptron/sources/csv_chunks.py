"""Cutting a CSV file into chunks of whole rows, and parsing each with Arrow's reader."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .. import limits
from ..errors import DataError
from ..features.parsing import MISSING_MARKERS
from ..kernels.quotes import last_row_end
from .csv_head import Head, as_lines, open_text, records
from .listing import File

_NULLS = [
    "",
    "NaN",
    *(case(m) for m in MISSING_MARKERS for case in (str.lower, str.upper, str.title)),
]
_LINE_OF_SPACES = re.compile(rb"(?<![^\r\n])[ \t]+(?![^\r\n])")


class Chunk(NamedTuple):
    file: File
    head: Head
    first_byte: int
    text: bytes

    def refusal(self, at: int, problem: str) -> DataError:
        """Name the line of the chunk's byte `at`. Only now are the lines before it counted."""
        left, line, last = self.first_byte + at, 1, b""
        with open_text(self.file) as stream:
            while left and (part := stream.read(min(left, 2**22))):
                line += part.count(b"\n") + part.count(b"\r") - (last + part).count(b"\r\n")
                left, last = left - len(part), part[-1:]
        return DataError(f"file {self.file.path!r}, line {line}: {problem}")

    def _fault(self, error: Exception) -> DataError:
        lines, width = as_lines(self.text), len(self.head.names)
        for cells, line, _ in records(lines, self.head.separator):
            if len(cells) != width:
                at = len("".join(lines[:line]).encode(errors="surrogateescape"))
                shown = lines[line].strip()[:60]
                return self.refusal(at, f"expected {width} cells, found {len(cells)} in {shown!r}")
        try:
            self.text.decode()
        except UnicodeDecodeError as undecoded:
            return self.refusal(undecoded.start, "the text is not UTF-8")
        return self.refusal(0, f"the rows from here on cannot be read as CSV: {error!s:.200}")

    def _read(self, types: Mapping[int, pa.DataType]) -> list[pa.Array]:
        head = self.head

        def judge(row: Any) -> str:
            return "error" if row.text.strip(f' \t\r\n"{head.separator}') else "skip"

        text = _LINE_OF_SPACES.sub(b"", self.text) if len(head.names) == 1 else self.text
        table = csv.read_csv(
            pa.BufferReader(text or b"\n"),
            csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 2,
                column_names=list(map(str, range(len(head.names)))),
            ),
            csv.ParseOptions(
                delimiter=head.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            csv.ConvertOptions(
                column_types={str(place): kind for place, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=_NULLS,
                decimal_point="," if head.decimal_comma else ".",
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def parse(self, types: Mapping[int, pa.DataType]) -> list[pa.Array]:
        """Read the columns at these places. If a cell is not the float asked for, all are text."""
        header = self.head.header
        if header and header in self.text:
            repeat = re.compile(rb"(?<![^\r\n])(\xef\xbb\xbf)?%s(?![^\r\n])" % re.escape(header))
            if match := repeat.search(self.text):
                raise self.refusal(match.start(), "the header stands here again")
        try:
            return self._read(types)
        except pa.ArrowInvalid:
            pass
        try:
            return self._read(dict.fromkeys(types, pa.string()))
        except pa.ArrowInvalid as error:
            raise self._fault(error) from None

    def filled_rows(self) -> pa.Array:
        """Say of each row whether any of its cells holds anything."""
        columns = self._read(dict.fromkeys(range(len(self.head.names)), pa.binary()))
        filled = pa.repeat(False, len(columns[0]))
        for column in columns:
            filled = pc.or_(filled, pc.match_substring_regex(column, r"[^ \t]"))
        return filled


def _whole_rows(chunk: Chunk, is_last: bool) -> int:
    """Return the length of the chunk's whole rows."""
    text = chunk.text
    if b'"' not in text:
        end = text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1
    else:
        end, quote, is_stray = last_row_end(
            np.frombuffer(text, np.uint8), ord(chunk.head.separator)
        )
        if is_stray or (quote >= 0 and (is_last or len(text) > limits.MAX_CSV_ROW_BYTES)):
            raise chunk.refusal(quote, 'a quote (") opens a cell, and is not closed where it ends')
    if not end and len(text) > limits.MAX_CSV_ROW_BYTES:
        raise chunk.refusal(
            0, f"the row is longer than the limit of {limits.MAX_CSV_ROW_BYTES} bytes"
        )
    return len(text) if is_last else end


def chunks(file: File, head: Head, size: int) -> Iterator[Chunk]:
    with open_text(file) as stream:
        at, text = len(stream.read(head.first_byte)), b""
        while True:
            fresh = stream.read(max(size, len(text)))
            is_last, text = not fresh, text + fresh
            end = _whole_rows(Chunk(file, head, at, text), is_last)
            if end:
                yield Chunk(file, head, at, text[:end])
            if is_last:
                return
            at, text = at + end, text[end:]
