"""`Vocabulary.find` as SQL.

No cast of text to a number is safe on every engine. So values are compared as text, with each way
in which an engine or a file may spell them.
"""

import re
import string
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from . import sql
from .levels import AMBIGUOUS, TEXT, UNSEEN, Vocabulary, folded
from .parsing import MISSING_MARKERS, POINTS, Form, form_of

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # all that SQLite does
_NUMBERS = Form.WHOLE | Form.LONG | POINTS


def _bare(text: str) -> str:
    """Take away the zeros that do not change a number, as `_bare_sql` does."""
    if "." in text and "e" not in text:
        text = text.rstrip("0").rstrip(".")
    return text.lstrip("+0")


def _bare_sql(folded_text: str, dialect: sql.Dialect) -> str:
    text = f"REPLACE({folded_text}, ',', '.')"
    has_fraction = f"{text} LIKE '%.%' AND {text} NOT LIKE '%e%'"
    short = dialect.trimmed(dialect.trimmed(text, "0", "R"), ".", "R")
    return dialect.trimmed(f"CASE WHEN {has_fraction} THEN {short} ELSE {text} END", "+0", "L")


def _number_spellings(key: str) -> Iterator[str]:
    yield key
    value = float(key)
    if abs(value) < 1e38 and (not value.is_integer() or abs(value) <= 2**53):
        for near in {value} if value.is_integer() else {value, float(np.float32(value))}:
            for text in (repr(near), f"{near:.15g}", f"{near:.17g}"):
                if not value.is_integer() or float(text) == value:
                    yield from (text, re.sub(r"^(-?\d)e", r"\1.0e", text))
            yield np.format_float_positional(near)
            if near and not 1e-3 <= abs(near) < 1e7:  # as Java writes it
                yield np.format_float_scientific(near, trim="0", exp_digits=1).replace("+", "")
    yield from {"0": ("-0", "false"), "1": ("true",)}.get(key, ())


def _text_spellings(level: str, own: str, key: str) -> Iterator[str]:
    yield from (own, key)
    if not own.isascii():
        for text in (level.strip(), own.upper(), own.title(), own.capitalize()):
            yield text.translate(_ASCII_LOWER)
    if form_of(key) is Form.TIME:
        yield from (key.removesuffix(" 00:00:00"), key.replace(" ", "t"), key + "+00")


def lookup(column: str, vocabulary: Vocabulary, weights: list[float], context: sql.Context) -> str:
    dialect = context.dialect
    levels, keys = vocabulary.levels.to_pylist(), vocabulary.keys.to_pylist()
    texts = vocabulary.levels.fill_null("")
    owners, results = vocabulary.by_value(texts).tolist(), [*map(sql.number, weights)]
    unseen = results[UNSEEN]
    by_text: dict[str, str] = dict.fromkeys(("", *MISSING_MARKERS), unseen)
    by_number: dict[str, str] = {}
    exact = []
    for k, (level, own, key) in enumerate(
        zip(levels, folded(texts).to_pylist(), keys, strict=True)
    ):
        is_alone = owners[k] != AMBIGUOUS
        if level is not None and not (is_alone and level == own and level.isascii()):
            exact.append((level, results[k]))
        if not key:
            by_text |= dict.fromkeys(("", *MISSING_MARKERS), results[k] if is_alone else unseen)
        elif form_of(key) & _NUMBERS:
            result = results[k] if is_alone else "NULL"
            by_number |= dict.fromkeys(map(_bare, _number_spellings(key)), result)
            by_text[own] = result
        elif is_alone:
            by_text |= dict.fromkeys(_text_spellings(level, own, key), results[k])
    text, otherwise = dialect.folded(column), unseen
    if by_number:
        otherwise = dialect.lookup(_bare_sql(text, dialect), by_number.items(), unseen)
    else:
        by_text = {spelling: result for spelling, result in by_text.items() if result != unseen}
    by_value = dialect.lookup(text, by_text.items(), otherwise)
    # Only text is matched exactly: the number 3.1 fits "3.10" as well as "3.1".
    subject = dialect.as_text(column)
    if vocabulary.holds_text and "NULL" in by_number.values():
        subject = f"CASE WHEN {dialect.is_text(column)} THEN {subject} END"
    if_null = (
        "NULL" if context.refuses_nulls else results[vocabulary.find(pa.nulls(1, TEXT), True)[0]]
    )
    present = dialect.lookup(subject, exact, by_value)
    not_finite = ""
    if by_number:
        if_nan = if_null if context.nan_is_null else "NULL"
        cases = [("nan", if_nan), ("-nan", if_nan)]
        cases += [(sign + name, "NULL") for sign in ("", "-") for name in ("inf", "infinity")]
        names = ", ".join(dialect.literal(name) for name, _ in cases)
        not_finite = (
            f"WHEN NOT ({dialect.is_text(column)}) AND {text} IN ({names}) "
            f"THEN {dialect.lookup(text, cases, 'NULL')} "
        )
    return (
        f"CASE WHEN {dialect.quoted(column)} IS NULL THEN {if_null} {not_finite}ELSE {present} END"
    )
