"""A category is its value, whatever carried it: spelling values as text, and matching them."""

import datetime
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..errors import CellError
from ..names import listing
from . import arrays
from .numeric import numbers, require_finite
from .parsing import MISSING_MARKERS, POINTS, Form, form_of
from .text_index import TextIndex

TEXT = pa.large_string()
NO_BREAK_SPACE = "\xa0"
UNSEEN, AMBIGUOUS = -1, -2
# Models keep the spelling that they were trained with. The first rounds decimals to float64,
# leaves times in their own unit, and hashes text as it stands.
FIRST_SPELLING, SPELLING = 1, 2

_INTERVAL = re.compile(r"[(\[]([^,]+), ([^,]+)[)\]]")
_WORDS = {"true": "1", "false": "0"} | dict.fromkeys(MISSING_MARKERS, "")
_MAY_BE_RESPELLED = rf"^([-+.,\d(\[][-+.,:\d etz)\]]{{0,60}}|{'|'.join(map(re.escape, _WORDS))})$"
_PLAIN_WHOLE = r"^(0|-?[1-9]\d*)$"


def is_interval(kind: pa.DataType) -> bool:
    """Say whether these are bins, as `pandas.cut` makes them."""
    kind = arrays.value_type(kind)
    return pa.types.is_struct(kind) and [field.name for field in kind] == ["left", "right"]


def _without_final_zeros(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+($|[-+Z])", r"\1\2")
    return pc.replace_substring_regex(texts, r"\.0+($|[-+Z])", r"\1")


def _spelled_intervals(values: pa.Array) -> pa.Array:
    closed = getattr(values.type, "closed", "right")
    opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
    ends = (spelled(end).to_pylist() for end in arrays.stored(values).flatten())
    texts = [a and f"{opening}{a}, {b}{closing}" for a, b in zip(*ends, strict=True)]
    return arrays.from_texts(texts)


def spelled(values: pa.Array, spelling: int = SPELLING) -> pa.Array:
    """Write values as text, alike in every width and unit of their type."""
    if is_interval(values.type):
        return _spelled_intervals(values)
    values, types = arrays.stored(values), pa.types
    kind = values.type
    if spelling != FIRST_SPELLING:
        if types.is_decimal(kind):
            return pa.array([None if v is None else _digits(v) for v in values.to_pylist()], TEXT)
        if types.is_timestamp(kind) or types.is_time(kind):
            return _without_final_zeros(values.cast(TEXT))
        if types.is_duration(kind):
            seconds, nulls = numbers(values)
            values = pa.array(seconds, mask=nulls)
    if types.is_decimal(kind) or types.is_float16(kind):
        values = values.cast(pa.float64())
    texts = values.cast(TEXT)
    if not types.is_floating(values.type):
        return texts
    # A null turns pandas' integers into floats.
    whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
    return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(TEXT), texts)


def _digits(number: Decimal) -> str:
    text = format(number, "f")
    return (text.rstrip("0").rstrip(".") if "." in text else text) if number else "0"


def distinct(
    array: pa.Array, nan_is_null: bool, spelling: int = SPELLING
) -> tuple[pa.Array, ndarray]:
    """Return values as text, and each row's place among them. Null is one past the end.

    Some of the values may occur in no row, or twice in the list.
    """
    if is_interval(array.type) and not isinstance(array, pa.DictionaryArray):
        array = spelled(array)
    array = arrays.stored(array)
    if array.null_count == len(array):
        return pa.nulls(0, TEXT), np.zeros(len(array), np.int32)
    if pa.types.is_floating(array.type):
        values, nulls = numbers(array)
        nulls = arrays.with_nan_as_null(values, nulls) if nan_is_null else nulls
        require_finite(values, nulls)
        array = pa.array(values, mask=nulls)
    try:
        if not isinstance(array, pa.DictionaryArray):
            array = pc.dictionary_encode(array)
        texts = spelled(array.dictionary, spelling)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CellError(f"{array.type} values cannot be categories ({error})") from None
    codes = arrays.filled(array.indices, len(texts))
    if not 0 <= codes.min() <= codes.max() <= len(texts):
        raise CellError("a dictionary code is out of range", np.argmax(codes > len(texts)))
    if (nulls := arrays.null_mask(texts)) is not None:
        texts = texts.drop_null()
        codes = np.where(np.append(nulls, True), len(texts), np.append(~nulls, 0).cumsum() - 1)[
            codes
        ]
    return texts, codes


def _number_key(text: str) -> str:
    value = float(text)
    if not 1e-38 < abs(value) < 1e38:
        return repr(value) if value else "0"
    if (exact := Decimal(text)) == int(exact):
        return str(int(exact))
    if float(narrow := np.float32(value)) == value:  # 0.1, widened from float32
        value = float(str(narrow))
    return f"{value:.15g}"


def _time_key(text: str) -> str:
    """Times with no zone count as UTC, and a date as its midnight."""
    fraction = re.search(r"\.\d+", text)  # datetime keeps only six digits of it
    instant = datetime.datetime.fromisoformat(re.sub(r"\.\d+", "", text).upper())
    instant = instant.replace(tzinfo=None) - (instant.utcoffset() or datetime.timedelta())
    return f"{instant}{fraction[0].rstrip('0').rstrip('.') if fraction else ''}"


def _key(text: str) -> str:
    if text in _WORDS:
        return _WORDS[text]
    if bounds := _INTERVAL.fullmatch(text):
        return f"({_key(bounds[1])}, {_key(bounds[2])}]"
    form = form_of(text)
    if form & (Form.PADDED | Form.WHOLE | Form.LONG | POINTS | Form.COMMA):
        return _number_key(text.replace(",", "."))
    try:
        if form is Form.CLOCK:
            return _time_key(f"1970-01-01 {text}").partition(" ")[2]
        return _time_key(text) if form & (Form.TIME | Form.ZONED_TIME) else text
    except (ValueError, OverflowError):  # no such day
        return text


def folded(texts: pa.Array) -> pa.Array:
    """Take away letter case and surrounding spaces."""
    texts = pc.replace_substring(texts, NO_BREAK_SPACE, " ")
    return pc.utf8_lower(pc.utf8_trim_whitespace(texts))


def value_keys(texts: pa.Array) -> pa.Array:
    """Return texts that are equal just where the values are. A missing value's is empty."""
    keys = folded(texts)
    is_odd = pc.match_substring_regex(keys, _MAY_BE_RESPELLED)
    if not len(odd := keys.filter(is_odd)):
        return keys
    needs_work = pc.invert(pc.match_substring_regex(odd, _PLAIN_WHOLE))
    respelled = arrays.from_texts([_key(text) for text in odd.filter(needs_work).to_pylist()])
    return pc.replace_with_mask(keys, is_odd, pc.replace_with_mask(odd, needs_work, respelled))


def lookalikes(texts: pa.Array) -> list[str]:
    """Return the texts that differ only in case, spaces, a final dot or Unicode form."""
    bare = pc.utf8_rtrim(folded(pc.utf8_normalize(texts, "NFKD")), ".")
    groups = arrays.view(pc.dictionary_encode(bare).indices)
    alike = np.flatnonzero(np.bincount(groups)[groups] > 1)
    return texts.take(arrays.from_numpy(alike[groups[alike].argsort(kind="stable")])).to_pylist()


class Vocabulary:
    """Finds values among some levels, of which one may be None."""

    def __init__(self, levels: Sequence[str | None], holds_text: bool) -> None:
        self.levels, self.holds_text = arrays.from_texts(levels), holds_text

    @cached_property
    def keys(self) -> pa.Array:
        return value_keys(arrays.without_nulls(self.levels))

    @cached_property
    def _by_key(self) -> tuple[TextIndex, ndarray]:
        """The distinct keys, and the level of each. UNSEEN follows the last."""
        coded = pc.dictionary_encode(self.keys)
        groups = arrays.view(coded.indices)
        owners = np.full(len(coded.dictionary) + 1, UNSEEN)
        owners[groups] = np.where(
            np.bincount(groups)[groups] > 1, AMBIGUOUS, np.arange(len(groups))
        )
        return TextIndex(coded.dictionary), owners

    @cached_property
    def _index(self) -> TextIndex:
        return TextIndex(self.levels)

    def by_text(self, texts: pa.Array) -> ndarray:
        return self._index.find(texts)

    def by_value(self, texts: pa.Array) -> ndarray:
        keys, owners = self._by_key
        return owners[keys.find(value_keys(arrays.without_nulls(texts)))]

    def find(self, texts: pa.Array, are_text: bool, used: ndarray | None = None) -> ndarray:
        """Return the level with each exact text or else the same value, UNSEEN or AMBIGUOUS.

        A typed value has no text of its own to prefer: the number 3.1 fits "3.10" as well as "3.1".
        `used` lists the texts that matter, perhaps many times over.
        """
        found = self.by_text(texts)
        nulls = arrays.null_mask(texts)
        has_text = np.full(len(texts), are_text or not self.holds_text)
        has_text |= False if nulls is None else nulls
        is_open = (found == UNSEEN) | ~has_text
        if used is not None and is_open.any():
            is_open &= np.bincount(used.astype(np.intp, copy=False), minlength=len(texts)) > 0
        if (places := np.flatnonzero(is_open)).size:
            found[places] = self.by_value(texts.take(arrays.from_numpy(places)))
            found[has_text & (found == AMBIGUOUS)] = UNSEEN
        return found

    def ambiguity(self, text: str, row: int) -> CellError:
        alike = self.levels.filter(pc.equal(self.keys, value_keys(arrays.from_texts([text]))[0]))
        problem = f"the value {text} could be any of {listing(alike.to_pylist())}: read it as text"
        return CellError(problem, row)
