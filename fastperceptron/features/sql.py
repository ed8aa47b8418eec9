"""Names and values as SQL, in what DuckDB and SQLite have in common."""

from collections.abc import Iterable
from typing import Any

from ..errors import DataError
from .levels import NO_BREAK_SPACE


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def number(value: float) -> str:
    # With an exponent, so that it is read as a double and not as a decimal.
    text = repr(float(value))
    return text if "e" in text else text + "e0"


def literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool | int):
        return str(value).upper()
    if isinstance(value, float):
        return number(value)
    raise DataError(f"the class {value!r} cannot be written in SQL")


def as_text(column: str) -> str:
    return f"CAST({quoted(column)} AS TEXT)"


def folded(column: str) -> str:
    """The value as text, without letter case and surrounding spaces."""
    return f"LOWER(TRIM(REPLACE({as_text(column)}, '{NO_BREAK_SPACE}', ' '), ' \t\r\n'))"


def is_text(column: str) -> str:
    return f"SUBSTR(TYPEOF({quoted(column)}), 1, 4) IN ('text', 'VARC', 'ENUM')"


def lookup(subject: str, cases: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Compare an expression with some texts, each of which has its result."""
    branches = " ".join(f"WHEN {literal(text)} THEN {result}" for text, result in cases)
    return f"CASE {subject} {branches} ELSE {otherwise} END" if branches else otherwise
