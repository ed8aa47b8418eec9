"""Finding a column by the name that the user gave."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .errors import DataError

UNNAMED = re.compile(r"column\d+")  # what the CSV reader calls a column with no name


def listing(names: Iterable[Any], most: int = 12) -> str:
    """Quote names for a message. `repr` keeps control characters out of the terminal."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def printable(text: Any) -> str:
    """Escape control characters, so that a column's name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def as_list(names: Any) -> list[Any]:
    """Take None, one column or several."""
    if names is None:
        return []
    return [names] if isinstance(names, str | int) else list(names)


def _folded(name: str) -> str:
    return name.strip().casefold()


class Names:
    """The column names of a table."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all = list(names)
        self._exact = set(self.all)
        self._by_folded: dict[str, list[str]] | None = None

    def _alike(self, name: str) -> list[str]:
        if self._by_folded is None:
            self._by_folded = {}
            for other in self.all:
                self._by_folded.setdefault(_folded(other), []).append(other)
        return self._by_folded.get(_folded(name), [])

    def has_exactly(self, names: Iterable[str]) -> bool:
        return len(self._exact) == len(self.all) and self._exact.issuperset(names)

    def get(self, name: str) -> str | None:
        """Match exactly or, failing that, the one that differs only in case or outer spaces."""
        if name in self._exact:
            if len(self._exact) < len(self.all) and self._alike(name).count(name) > 1:
                raise DataError(f"more than one column is named {name!r}")
            return name
        alike = self._alike(name)
        return alike[0] if len(alike) == 1 else None

    def find(self, name: Any, role: str) -> str:
        """Like `get`, but a whole number is a position, and a miss is an error."""
        if (found := self.get(str(name))) is not None:
            return found
        if hasattr(name, "__index__") and -len(self.all) <= name < len(self.all):
            return self.all[name]
        nearest = self._alike(str(name)) or difflib.get_close_matches(str(name), self.all, 1)
        hint = f"Did you mean {listing(nearest)}? " if nearest else ""
        if any(map(UNNAMED.fullmatch, self.all)):
            hint = hint or "The header is missing, or has a title row above it that must go. "
        raise DataError(f"no column {name!r} ({role}). {hint}The columns are {listing(self.all)}")

    def find_all(self, names: Any, role: str) -> list[str]:
        return list(dict.fromkeys(self.find(name, role) for name in as_list(names)))
