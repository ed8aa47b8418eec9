"""Names and values as SQL, in each dialect."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ..errors import DataError
from .levels import NO_BREAK_SPACE

_LARGEST_EXPONENT = 700


def number(value: float) -> str:
    # With an exponent, so that it is read as a double and not as a decimal.
    text = repr(float(value))
    return text if "e" in text else text + "e0"


def lookup(subject: str, cases: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Compare an expression with some distinct literals, each of which has its result."""
    branches = " ".join(f"WHEN {key} THEN {result}" for key, result in cases if result != otherwise)
    return f"CASE {subject} {branches} ELSE {otherwise} END" if branches else otherwise


class Dialect:
    """What DuckDB and SQLite have in common. `column` is a name, and `text` an expression."""

    tells_case_apart = False  # in quoted names
    _text_type = "TEXT"

    def quoted(self, column: str) -> str:
        return '"' + column.replace('"', '""') + '"'

    def _string(self, value: str) -> str:
        return "'" + value.replace("'", "''") + "'"

    def literal(self, value: Any) -> str:
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, bool | int):
            return str(value).upper()
        if isinstance(value, float):
            return number(value)
        raise DataError(f"the class {value!r} cannot be written in SQL")

    def lookup(self, text: str, cases: Iterable[tuple[str, str]], otherwise: str) -> str:
        return lookup(text, ((self.literal(key), result) for key, result in cases), otherwise)

    def as_text(self, column: str) -> str:
        return f"CAST({self.quoted(column)} AS {self._text_type})"

    def as_number(self, column: str, may_be_bool: bool) -> str:
        return f"CAST({self.quoted(column)} AS DOUBLE)"

    def parsed(self, text: str) -> str:
        """The number that some digits, signs, points and an e stand for."""
        return f"CAST({text} AS DOUBLE)"

    def is_text(self, column: str) -> str:
        return f"SUBSTR(TYPEOF({self.quoted(column)}), 1, 4) IN ('text', 'VARC', 'ENUM')"

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        """`side` is "L", "R", or "" for both."""
        return f"{side}TRIM({text}, {self.literal(characters)})"

    def folded(self, column: str) -> str:
        """The value as text, without letter case and surrounding spaces."""
        spaced = f"REPLACE({self.as_text(column)}, '{NO_BREAK_SPACE}', ' ')"
        return "LOWER({})".format(self.trimmed(spaced, " \t\r\n"))

    def score(self, total: str, is_exponent: bool) -> str:
        """A sum as a double, which EXP can take if it is an exponent."""
        return total


class _DuckDB(Dialect):
    def parsed(self, text: str) -> str:
        return f"TRY_CAST({text} AS DOUBLE)"


class _SQLite(Dialect):
    def quoted(self, column: str) -> str:
        # In double quotes, the name of a missing column would be taken for a string.
        return "`" + column.replace("`", "``") + "`"


class _Postgres(Dialect):
    tells_case_apart = True

    def _string(self, value: str) -> str:
        # A server's settings decide what a backslash means in a plain string, but not in this one.
        return "E" * ("\\" in value) + super()._string(value.replace("\\", "\\\\"))

    def as_number(self, column: str, may_be_bool: bool) -> str:
        if not may_be_bool:
            return f"CAST({self.quoted(column)} AS DOUBLE PRECISION)"
        text = self.as_text(column)  # a bool has no cast to a float
        return self.lookup(
            text, [("true", "1"), ("false", "0")], f"CAST({text} AS DOUBLE PRECISION)"
        )

    def parsed(self, text: str) -> str:
        is_number = f"{text} ~ '^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?$'"
        return f"CASE WHEN {is_number} THEN CAST({text} AS DOUBLE PRECISION) END"

    def is_text(self, column: str) -> str:
        others = "'smallint', 'integer', 'bigint', 'real', 'double precision', 'numeric', 'boolean'"
        return f"CAST(PG_TYPEOF({self.quoted(column)}) AS TEXT) NOT IN ({others})"

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        return super().trimmed(text, characters, side or "B")

    def score(self, total: str, is_exponent: bool) -> str:
        total, most = f"CAST({total} AS DOUBLE PRECISION)", _LARGEST_EXPONENT
        # Overflow is an error here. Unlike LEAST and GREATEST, these keep a NULL.
        return f"FLOAT8LARGER(FLOAT8SMALLER({total}, {most}), -{most})" if is_exponent else total


class _Spark(Dialect):
    _text_type = "STRING"

    def quoted(self, column: str) -> str:
        if "${" in column:
            raise DataError(f"Spark would take the name {column!r} for a variable: rename it")
        return "`" + column.replace("`", "``") + "`"

    def _string(self, value: str) -> str:
        escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{")
        return f"'{escaped}'"

    def parsed(self, text: str) -> str:
        return f"TRY_CAST({text} AS DOUBLE)"

    def is_text(self, column: str) -> str:
        return f"SUBSTR(TYPEOF({self.quoted(column)}), 1, 4) IN ('stri', 'varc', 'char')"

    def trimmed(self, text: str, characters: str, side: str = "") -> str:
        sides = {"": "BOTH", "L": "LEADING", "R": "TRAILING"}
        return f"TRIM({sides[side]} {self.literal(characters)} FROM {text})"


DIALECTS = {"duckdb": _DuckDB(), "sqlite": _SQLite(), "postgres": _Postgres(), "spark": _Spark()}


class Context(NamedTuple):
    """What a term needs to know to write itself."""

    dialect: Dialect
    nan_is_null: bool
    refuses_nulls: bool
    from_text: bool  # training read CSV
