"""Telling a column that only names its rows. As a feature it would leak a sorted file's labels."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .. import limits
from .term import Look, Surveyed

_LEAST_ROWS = 100
_LEAST_ROWS_OF_A_STREAM = 1000


class Steps(NamedTuple):
    """Rows in which whole numbers only rise, or only fall, except where a file begins."""

    rows: int
    first: int
    last: int
    directions: frozenset[int]
    unit_steps: int
    begins_file: bool

    @classmethod
    def of(cls, values: ndarray, look: Look) -> "Steps | None":
        if not float(values[0]).is_integer():  # most columns are ruled out at a glance
            return None
        for part in (values[:8], values):
            steps = np.diff(whole := part.astype(np.int64, copy=False))
            direction = 1 if 2 * np.count_nonzero(steps > 0) >= len(steps) else -1
            turns = np.flatnonzero(steps * direction <= 0)
            if not all(look.begins_file(int(row) + 1) for row in turns) or (whole != part).any():
                return None
        directions = frozenset({direction} if len(steps) else ())
        ends, unit_steps = (int(values[0]), int(values[-1])), np.count_nonzero(steps == direction)
        return cls(len(values), *ends, directions, int(unit_steps), look.begins_file(0))

    def __add__(self, other: "Steps") -> "Steps":  # type: ignore[override]
        step = other.first - self.last
        joint = set() if other.begins_file else {(step > 0) - (step < 0)}
        return self._replace(
            rows=self.rows + other.rows,
            last=other.last,
            directions=self.directions | other.directions | joint,
            unit_steps=self.unit_steps + other.unit_steps + (abs(step) == 1),
        )

    def are_ids(self, surveyed: Surveyed) -> bool:
        is_monotonic = self.rows == surveyed.n_rows and self.directions in ({1}, {-1})
        return is_monotonic and self.rows >= _LEAST_ROWS and 2 * self.unit_steps > self.rows


def texts_are_ids(n_distinct: int, surveyed: Surveyed) -> bool:
    rows = surveyed.earlier_rows + surveyed.n_rows
    if not surveyed.is_stream:
        return rows >= _LEAST_ROWS and n_distinct > rows / 2
    # A stream's first rows are mostly distinct in any large category. It takes fewer repeats than
    # the largest category that is allowed would show.
    expected_repeats = min(rows * rows / (2 * limits.MAX_CATEGORIES), rows / 2)
    return rows >= _LEAST_ROWS_OF_A_STREAM and rows - n_distinct < expected_repeats
