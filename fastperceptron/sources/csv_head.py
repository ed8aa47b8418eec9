"""What the first lines of a CSV file show: its separator, any title, and whether it has a header.

Nothing else is guessed. Only " quotes, and no character starts a comment.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

from .. import limits
from ..errors import DataError
from ..features.parsing import COMMAS, POINTS, Form, form_of, forms_of
from ..names import UNNAMED, listing
from . import formats
from .listing import File

_SEPARATORS = "\t;|,"
_HEAD_BYTES = 2**17
_HEAD_ROWS = 1000
_TYPED_ROWS = 50  # a first guess at the types, which later rows correct
_MOST_TITLE_LINES = 30
_NUMBERS = Form.PADDED | Form.WHOLE | Form.LONG | POINTS | COMMAS
_ARCHIVES = {b"PK\3\4": "a zip archive or a workbook", b"\xfd7zXZ": "xz", b"\x1f\x8b": "gzip"}


class Head(NamedTuple):
    separator: str
    names: list[str]
    n_columns: int  # without those that separators at the end of each line make
    header: bytes  # the line, if a row like it could only be a mistake
    first_byte: int  # of the first row
    forms: list[Form]
    decimal_comma: bool
    row_bytes: int


class Record(NamedTuple):
    cells: list[str]
    first_line: int  # from 0
    end_line: int


def open_text(file: File) -> Any:
    return file.filesystem.open_input_stream(file.path, compression=formats.codec_of(file.path))


def records(lines: Sequence[str], separator: str) -> Iterator[Record]:
    """Yield those that are not blank."""
    reader, line = csv.reader(lines, delimiter=separator), 0
    with suppress(csv.Error):  # a huge cell
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record([cell.strip() for cell in cells], line, reader.line_num)
            line = reader.line_num


def as_lines(text: bytes) -> list[str]:
    return io.StringIO(text.decode(errors="surrogateescape"), newline="").readlines()


def _first_lines(file: File) -> tuple[list[str], int]:
    """Also returns the length of any byte-order mark."""
    with open_text(file) as stream:
        text, is_whole = b"", False
        while not is_whole and max(map(text.count, b"\n\r")) < 20:
            is_whole = not (more := stream.read(max(len(text), _HEAD_BYTES)))
            if len(text := text + more) > limits.MAX_CSV_ROW_BYTES:
                break
    for mark, what in _ARCHIVES.items():
        if text.startswith(mark):
            raise DataError(f"file {file.path!r} is packed ({what}): unpack it, or save it as CSV")
    if b"\0" in text[:_HEAD_BYTES]:
        raise DataError(f"file {file.path!r} is not Parquet, Arrow or UTF-8 text: it has NUL bytes")
    unmarked = text.removeprefix(b"\xef\xbb\xbf")
    lines = as_lines(unmarked)
    return lines if is_whole or len(lines) == 1 else lines[:-1], len(text) - len(unmarked)


def _usual_width(found: list[Record]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many records have it."""
    counts = Counter(len(record.cells) for record in found)
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(lines: list[str]) -> str:
    """Choose the one that cuts the most lines alike, and then the one that leaves most numbers."""

    def merit(separator: str) -> tuple[bool, int, float, int]:
        found = list(islice(records(lines, separator), 100))
        width, count = _usual_width(found)
        cells = [cell for record in found[-3:] for cell in record.cells[:50]]
        numbers = sum(bool(form_of(cell) & _NUMBERS) for cell in cells)
        return width > 1, count, numbers / max(len(cells), 1), width

    merits = {
        mark: merit(mark) for mark in _SEPARATORS if any(mark in line for line in lines[:100])
    }
    best = max(merits, key=merits.__getitem__, default=",")
    return best if best in merits and merits[best][0] else ","


def _family(forms: Form) -> Form:
    forms &= ~Form.MISSING
    return _NUMBERS if forms and forms in _NUMBERS else forms


def _is_numbering(cells: list[str], columns: list[Sequence[str]], has_names: bool) -> bool | None:
    """Judge a first row's numbers: names such as 0, 1, 2 or years, or else data."""
    if any(form_of(cell) is not Form.WHOLE for cell in cells) or len(set(cells)) < len(cells):
        return False
    values = [int(cell) for cell in cells]
    below = [[c for c in column[:100] if form_of(c) & (Form.WHOLE | POINTS)] for column in columns]
    ranges = [
        [float(cell) for cell in column] or [v] for v, column in zip(values, below, strict=True)
    ]
    outside = [not min(r) <= value <= max(r) for value, r in zip(values, ranges, strict=True)]
    over_fractions = any(forms_of(column) & POINTS for column in below)
    if values == list(range(len(values))) and (
        len(values) > 1 or over_fractions
    ):  # as pandas writes
        is_plain = len(values) > 4 or (len(values) > 2 and over_fractions)
        return True if is_plain or (len(values) > 1 and (any(outside) or has_names)) else None
    is_series = len({b - a for a, b in pairwise(values)}) == 1
    if is_series and (has_names or (all(outside) and len(values) > 2 and len(below[0]) >= 20)):
        return True
    return None if has_names and all(outside) else False


def _is_header(first: list[str], body: list[list[str]], asked: set[str]) -> bool | None:
    """Return None if the row could be either."""
    if any(cell.casefold() in asked for cell in first):
        return True
    columns: list[Sequence[str]] = list(zip(*body, strict=True)) or [()] * len(first)
    own = [_family(form_of(cell)) for cell in first]
    below = [_family(forms_of(set(column[:_TYPED_ROWS]))) for column in columns]
    # A name stands over numbers, or over values that repeat and never are that name.
    names_a_type = any(
        a and b and a != b and b != Form.TEXT for a, b in zip(own, below, strict=True)
    )
    texts = [k for k, family in enumerate(own) if family is Form.TEXT]
    numbers = [k for k, family in enumerate(own) if family == _NUMBERS]
    if names_a_type and not numbers:
        return True
    if any(first[k] in columns[k] for k in texts):
        return False
    has_names = names_a_type or any(2 * len(set(columns[k])) <= len(body) > 0 for k in texts)
    expects_none = bool(asked) and all(map(UNNAMED.fullmatch, asked))
    if numbers:
        verdict = _is_numbering(
            [first[k] for k in numbers], [columns[k] for k in numbers], has_names
        )
        if names_a_type and not verdict:
            verdict = None
    elif len(texts) < sum(map(bool, own)) or not texts:
        verdict = False
    else:
        verdict = not expects_none if asked or has_names or not body else None
    return False if verdict is None and expects_none else verdict


def _start(found: list[Record], asked: set[str]) -> int:
    """Return the place of the table's first record. Only what is plainly a title lies before it."""
    width = _usual_width(found)[0]
    for k, (cells, *_) in enumerate(found[:_MOST_TITLE_LINES]):
        is_lone = sum(map(bool, cells)) == 1 and width > 1
        is_named = any(cell.casefold() in asked for cell in cells)
        if is_named and (len(cells) == width or not is_lone or k + 1 == len(found)):
            return k
    titles = 0
    for k, (cells, *_) in enumerate(found[:_MOST_TITLE_LINES]):
        body = [record.cells for record in found[k + 1 :] if len(record.cells) == width]
        is_title = width > 1 and not any(cells[1:]) and form_of(cells[0]) is Form.TEXT
        if len(cells) == width:
            fills_a_row = is_title and body and all(form_of(c) in Form.TEXT for c in body[0][1:])
            if not fills_a_row:
                return k if k == titles or _is_header(cells, body, set()) else titles
        titles += is_title and k == titles
    return 0


def _names(cells: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = stem = cell or f"column{position:0{len(str(len(cells) - 1))}}"
        repeats = 0
        while name in names:
            name = f"{stem}_{(repeats := repeats + 1)}"
        names[name] = None
    return list(names)


def _refuse_spaces(file: File, found: list[Record]) -> None:
    parts = [record.cells[0].split() for record in found[:100]]
    counts, numbers = set(map(len, parts)), [form_of(p) & _NUMBERS for p in parts[-1]]
    if len(counts) == 1 and len(parts[-1]) > 1 and 2 * sum(map(bool, numbers)) >= len(numbers):
        raise DataError(
            f"file {file.path!r} separates its cells by spaces: save it with commas, semicolons, "
            "tabs or bars"
        )


def read_head(file: File, names: Sequence[str]) -> Head | None:
    """`names` are columns that the caller expects. Returns None for a file with nothing in it."""
    lines, mark_bytes = _first_lines(file)
    separator, asked = _separator(lines), {name.strip().casefold() for name in names}
    if not (found := list(islice(records(lines, separator), _HEAD_ROWS))):
        return None
    first, *others = found[_start(found, asked) :]
    if (width := len(first.cells)) == 1 and not any(record.cells[1:] for record in others):
        _refuse_spaces(file, [first, *others])
    body = [record.cells for record in others if len(record.cells) == width]
    if (has_header := _is_header(first.cells, body, asked)) is None:
        raise DataError(
            f"file {file.path!r}, line {first.first_line + 1} could be a header or a row "
            f"({listing(first.cells, 5)}): give the label by its name, or add a header of names"
        )
    rows, skipped = (
        (body, first.end_line) if has_header else ([first.cells, *body], first.first_line)
    )
    sizes = [0, *accumulate(len(line.encode(errors="surrogateescape")) for line in lines)]
    forms = [forms_of(set(column)) for column in zip(*rows[:_TYPED_ROWS], strict=True)]
    forms = forms or [Form.EMPTY] * width
    commas = separator != "," and any(
        Form.COMMA in own and _family(own) == _NUMBERS for own in forms
    )
    header = "".join(lines[first.first_line : skipped]).rstrip("\r\n")
    try:
        is_telling = width > 1 and forms_of(first.cells) is Form.TEXT
        line = header.encode() if is_telling else b""
    except UnicodeEncodeError:
        raise DataError(f"file {file.path!r}, line {first.first_line + 1} is not UTF-8") from None
    names = _names(first.cells if has_header else [""] * width)
    used = width
    while used > 1 and not any(cells[used - 1] for cells in (first.cells, *body)):
        used -= 1
    first_byte, row_bytes = mark_bytes + sizes[skipped], sizes[-1] // len(lines)
    return Head(separator, names, used, line, first_byte, forms, commas, row_bytes)
