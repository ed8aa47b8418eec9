"""The one rule that turns text into types, for CSV cells and hive keys alike.

Each cell has a `Form`. The forms of a column's cells decide its type, and `convert` applies it.
"""

import enum
import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import CellError
from . import arrays

# In lower case. Among numbers, bools and times they are missing; among text they are values.
MISSING_MARKERS = (
    "na",
    "n/a",
    "#n/a",
    "#na",
    "<na>",
    "null",
    "none",
    "nan",
    "-nan",
    "?",
    ".",
    r"\n",
)


class Reading(enum.Enum):
    """What the caller wants of a column that comes as text."""

    FEATURE = enum.auto()  # whatever its cells are
    VALUE = enum.auto()  # the same, but times stay text: a label, or a column to copy
    CODE = enum.auto()  # whole numbers and bools at most, so that 3.1 and 3.10 stay apart
    NUMBER = enum.auto()  # these two are fixed by a model, and infer nothing
    TEXT = enum.auto()

    @property
    def infers(self) -> bool:
        return self not in (Reading.NUMBER, Reading.TEXT)


class Form(enum.Flag):
    EMPTY = 0
    MISSING = enum.auto()
    PADDED = enum.auto()  # 007
    WHOLE = enum.auto()
    LONG = enum.auto()  # too many digits for int64
    GROUPED_POINT = enum.auto()  # 1.200, which is 1200 to some
    POINT = enum.auto()
    GROUPED_COMMA = enum.auto()  # 1,200
    COMMA = enum.auto()
    BOOL = enum.auto()
    ZONED_TIME = enum.auto()
    TIME = enum.auto()
    CLOCK = enum.auto()
    TEXT = enum.auto()


_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_DATE = r"\d{4}-\d\d-\d\d"
PATTERNS = {  # the first that matches counts
    Form.MISSING: "|".join(map(re.escape, MISSING_MARKERS)),
    Form.PADDED: r"0\d+",
    Form.WHOLE: r"[-+]?\d+",
    Form.GROUPED_POINT: r"[-+]?[1-9]\d{0,2}\.\d{3}",
    Form.POINT: r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)",
    Form.GROUPED_COMMA: r"[-+]?[1-9]\d{0,2},\d{3}",
    Form.COMMA: r"[-+]?\d*,\d+(e[-+]?\d+)?",
    Form.BOOL: "true|false",
    Form.ZONED_TIME: rf"{_DATE}[t ]{_CLOCK}(z|[-+]\d\d(:?\d\d)?)",
    Form.TIME: rf"{_DATE}([t ]{_CLOCK})?",
    Form.CLOCK: r"\d\d:\d\d:\d\d(\.\d{1,9})?",
}
_ANY_FORM = re.compile(
    "|".join(f"(?P<{form.name}>{pattern})" for form, pattern in PATTERNS.items()), re.I | re.ASCII
)
_MARKERS, _BOOLS = arrays.from_texts(MISSING_MARKERS), arrays.from_texts(["false", "true"])
_WHOLES = Form.WHOLE | Form.LONG
POINTS = Form.POINT | Form.GROUPED_POINT
COMMAS = Form.COMMA | Form.GROUPED_COMMA
_OTHER_TYPES = {
    Form.BOOL: pa.bool_(),
    Form.TIME: pa.timestamp("us"),
    Form.ZONED_TIME: pa.timestamp("us", "UTC"),
    Form.CLOCK: pa.time64("us"),
}


def form_of(text: str) -> Form:
    if not (text := text.strip()):
        return Form.EMPTY
    if (match := _ANY_FORM.fullmatch(text)) is None:
        return Form.TEXT
    form = Form[str(match.lastgroup)]
    is_long = form is Form.WHOLE and len(text) > 18 and (len(text) > 20 or abs(int(text)) >= 2**63)
    return Form.LONG if is_long else form


def forms_of(texts: Iterable[str | None]) -> Form:
    forms = Form.EMPTY
    for text in texts:
        if (form := form_of(text or "")) is Form.TEXT:
            return form  # nothing else matters
        forms |= form
    return forms


def type_of(forms: Form, reading: Reading, decimal_comma: bool = False) -> pa.DataType:
    """`decimal_comma` says that other columns of the file have shown such commas."""
    if not reading.infers:
        return pa.float64() if reading is Reading.NUMBER else pa.string()
    if not forms:
        return pa.null()
    forms &= ~Form.MISSING
    if forms == Form.WHOLE:
        return pa.int64()
    if forms in _OTHER_TYPES and (reading is Reading.FEATURE or forms == Form.BOOL):
        return _OTHER_TYPES[forms]
    holds_ids = forms == Form.LONG or (forms & Form.LONG and reading is Reading.VALUE)
    if reading is Reading.CODE or holds_ids:
        return pa.string()
    if forms in _WHOLES | POINTS:
        is_number = not (decimal_comma and forms & POINTS == Form.GROUPED_POINT)
    else:
        is_number = forms in _WHOLES | COMMAS and bool(decimal_comma or forms & Form.COMMA)
    return pa.float64() if is_number else pa.string()


def _has(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, f"(?i)^({pattern})$")).as_py())


def _without(texts: pa.Array, unwanted: pa.Array) -> pa.Array:
    return (
        pc.if_else(unwanted, pa.nulls(1, texts.type)[0], texts)
        if pc.any(unwanted).as_py()
        else texts
    )


def _tidied(texts: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts)
    return _without(trimmed, pc.invert(pc.binary_length(trimmed).cast(pa.bool_())))


def _present(texts: pa.Array) -> pa.Array:
    texts = _tidied(texts)
    return _without(texts, pc.is_in(pc.ascii_lower(texts), _MARKERS.cast(texts.type)))


def _wholes(texts: pa.Array) -> pa.Array:
    try:
        values = texts.cast(pa.int64())
    except pa.ArrowInvalid:
        texts = _present(texts)
        if _has(texts, r"\+[-+].*"):
            raise
        values = pc.ascii_ltrim(texts, "+").cast(pa.int64())
    from_zero = texts.filter(pc.starts_with(texts, "0"))  # Arrow takes 007 and 0x1F
    if len(from_zero) and pc.max(pc.binary_length(from_zero)).as_py() > 1:
        raise pa.ArrowInvalid("a code")
    return values


def _bools(texts: pa.Array) -> pa.Array:
    lowered = pc.ascii_lower(_present(texts))
    found = pc.index_in(lowered, _BOOLS.cast(texts.type))
    if found.null_count > lowered.null_count:
        raise pa.ArrowInvalid("not a bool")
    return found.cast(pa.bool_())


def _floats(texts: pa.Array, decimal_comma: bool) -> pa.Array:
    texts = _present(texts)
    has_points = pc.any(pc.match_substring(texts, ".")).as_py()
    if has_points and decimal_comma:
        if type_of(forms_of(pc.unique(texts).to_pylist()), Reading.VALUE, True) != pa.float64():
            raise pa.ArrowInvalid("points among decimal commas")
    elif not has_points and pc.any(has_comma := pc.match_substring(texts, ",")).as_py():
        grouped = pc.match_substring_regex(texts, f"^{PATTERNS[Form.GROUPED_COMMA]}$")
        if decimal_comma or pc.any(pc.and_not(has_comma, grouped)).as_py():
            texts = pc.replace_substring(texts, ",", ".")
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64())
    return _bools(texts).cast(pa.float64())


def _times(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    texts = _present(texts)
    if pa.types.is_time(kind):
        dated = pc.binary_replace_slice(texts, 0, 0, "1970-01-01 ")
        return _times(dated, pa.timestamp("us")).cast(kind)
    with suppress(pa.ArrowInvalid):
        return texts.cast(kind)
    return texts.cast(pa.timestamp("ns", kind.tz)).cast(kind, safe=False)


def _converted(texts: pa.Array, kind: pa.DataType, decimal_comma: bool) -> pa.Array:
    if pa.types.is_string(kind):
        return _tidied(texts)
    if pa.types.is_null(kind):
        if _tidied(texts).null_count < len(texts):
            raise pa.ArrowInvalid("not empty")
        return pa.nulls(len(texts))
    if pa.types.is_floating(kind):
        return _floats(texts, decimal_comma)
    if pa.types.is_integer(kind):
        return _wholes(texts)
    return _bools(texts) if pa.types.is_boolean(kind) else _times(texts, kind)


def convert(texts: pa.Array, kind: pa.DataType, decimal_comma: bool = False) -> pa.Array | None:
    """Return the values as a type that `type_of` gives, or None if some cell does not fit it."""
    if isinstance(texts, pa.DictionaryArray):
        values = convert(texts.dictionary, kind, decimal_comma)
        if values is None or not pa.types.is_string(kind):
            return None if values is None else values.take(texts.indices)
        codes = texts.indices
        if values.null_count:
            codes, values = (
                _without(codes, values.is_null().take(codes)),
                arrays.without_nulls(values),
            )
        return pa.DictionaryArray.from_arrays(codes, values, safe=False)
    if pa.types.is_string_view(texts.type):
        texts = texts.cast(pa.large_string())
    try:
        return _converted(texts, kind, decimal_comma)
    except pa.ArrowInvalid:
        return None


def inferred(texts: pa.Array, reading: Reading) -> pa.Array:
    """Type a whole column at once. What does not fit `Reading.NUMBER` stays text."""
    typed = convert(texts, type_of(forms_of(pc.unique(texts).to_pylist()), reading))
    return texts if typed is None else typed


def to_numbers(texts: pa.Array, decimal_comma: bool = False, as_time: bool = False) -> pa.Array:
    """Read text that a model knows to be numbers or times, or name the first cell that is not."""
    if isinstance(texts, pa.DictionaryArray):
        texts = pa.DictionaryArray.from_arrays(
            texts.indices, texts.dictionary.cast(pa.large_string())
        ).dictionary_decode()  # its dictionary may hold text that no row uses
    times = [kind for kind in _OTHER_TYPES.values() if as_time and arrays.is_time(kind)]
    for kind in [*times, pa.float64()]:
        if (values := convert(texts, kind, decimal_comma)) is not None:
            return values
    cells = texts.to_pylist()
    forms = [form_of(cell or "") for cell in cells]
    for suspects in (Form.TEXT, COMMAS & ~Form.COMMA if not decimal_comma else POINTS, ~_WHOLES):
        for row, form in enumerate(forms):
            if form & suspects & ~Form.MISSING:
                doubt = ", whose separator is ambiguous" if form & (POINTS | COMMAS) else ""
                raise CellError(f"expected a number, found the text {cells[row]!r:.60}{doubt}", row)
    raise CellError("expected numbers, found text")
