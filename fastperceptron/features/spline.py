"""A number whose effect is a broken line, with knots at its quantiles, and flat beyond its range.

A knot's weight is the effect there, measured from the median's. A row has two features at most.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..kernels.hashing import draw_rows
from ..kernels.splines import SCRATCH, place_on_knots
from ..layouts.storage import Sparse, as_sparse, frozen
from ..runtime.threads import Totals
from . import arrays, sql
from .number import Number, number_sql
from .numeric import numbers, require_finite
from .parsing import Reading
from .term import (
    Column,
    Features,
    LeftOut,
    Look,
    Looker,
    Rules,
    Section,
    Surveyed,
    Term,
    checked_count,
)

_SAMPLE_SIZE = 2**14
_KNOTS_FACTOR = 1.6  # times the fifth root of the rows. More bend further, and fit more noise
_MOST_KNOTS = 20
_ROWS_OF_A_STREAM = 10_000  # that its first batch is taken to stand for
_NO_NULLS = np.empty(0, bool)


class _Range(NamedTuple):
    low: float
    high: float

    def __add__(self, other: "_Range") -> "_Range":  # type: ignore[override]
        return _Range(min(self.low, other.low), max(self.high, other.high))


@functools.lru_cache(maxsize=8)
def _drawn(first_row: int, count: int, share: float) -> ndarray:
    """Every column of a batch draws the same rows."""
    picks = np.empty(count, np.int64)
    return picks[: draw_rows(np.full(count, share), first_row, 0, picks)].copy()


def _present(array: pa.Array, nan_is_null: bool, is_time: bool) -> tuple[ndarray, ndarray | None]:
    values, nulls = numbers(array, is_time)
    nulls = arrays.with_nan_as_null(values, nulls) if nan_is_null else nulls
    require_finite(values, nulls)
    return values, nulls


def _look(share: float | None, array: pa.Array, look: Look) -> Totals:
    """Zeros are counted, and the other values sampled, so that few of those are still enough."""
    values, nulls = _present(array, look.nan_is_null, False)
    found = Totals(nulls=0) if nulls is None else Totals(nulls=int(nulls.sum()))
    is_counted = None if nulls is None else ~nulls
    if len(look.weights):
        is_counted = (look.weights > 0) & (True if is_counted is None else is_counted)
    picks = _drawn(look.first_row, len(values), share or _SAMPLE_SIZE / look.n_rows)
    sample = values[picks if is_counted is None else picks[is_counted[picks]]].astype(float)
    if len(counted := values if is_counted is None else values[is_counted]):
        others = int(np.count_nonzero(counted != 0))
        found.update(sample=[sample[sample != 0]], others=others, zeros=len(counted) - others)
        found["range"] = _Range(float(counted.min()), float(counted.max()))
    if nulls is None or not len(counted):  # it may be an id, or have no values
        found.update(Number.look(array, look))
    return found


def _distribution(found: Totals) -> tuple[ndarray, ndarray]:
    """Return distinct values in order, and about how many rows have each."""
    sample = np.concatenate(found["sample"])
    exact = [*found["range"], 0.0][: 2 + bool(found["zeros"])]
    values, places = np.unique(np.append(sample, exact), return_inverse=True)
    rows = np.append(
        np.full(len(sample), found["others"] / (len(sample) or 1)), [0, 0, found["zeros"]]
    )
    return values, np.bincount(places, rows[: len(places)])


def _knots(values: ndarray, rows: ndarray, is_stream: bool) -> ndarray:
    varying = max(rows.sum() - rows.max(), _ROWS_OF_A_STREAM * is_stream)
    count = min(max(round(_KNOTS_FACTOR * varying**0.2), 3), _MOST_KNOTS)
    if len(values) <= count:
        return values if len(values) > 1 else np.append(values, values + max(abs(values[0]), 1.0))
    # A value that many rows share would take many knots, and needs one.
    commonest = values[[rows.argmax()] if rows.max() * count > rows.sum() else []]
    for _ in range(8):
        rows = np.minimum(rows, rows.sum() / count)
    # The tails get closer knots, because their values lie further apart.
    even = np.linspace(0, 1, count)[1:-1]
    quantiles = even / 3 + (1 - np.cos(np.pi * even)) / 3
    inner = values[np.cumsum(rows).searchsorted(quantiles * rows.sum())]
    return np.unique([values[0], *inner, *commonest, values[-1]])


@dataclass(frozen=True, eq=False)
class Spline(Term):
    kind = "spline"
    section = Section.BOUNDED

    knots: ndarray
    anchor: int  # the knot that has no feature
    median: float  # stands in for a null, unless training met some
    mean_entries: float
    is_time: bool = False

    @classmethod
    def accepts(cls, column: Column) -> bool:
        is_flag = pa.types.is_boolean(arrays.stored_type(column.type))
        return (
            column.is_spline
            and Number.accepts(column)
            and not (arrays.is_list(column.type) or is_flag)
        )

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        return _look(None, array, look)

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker | None:
        others = found.get("others", 0)
        if sum(map(len, found.get("sample", ()))) >= min(others, _SAMPLE_SIZE / 16):
            return None
        return functools.partial(_look, _SAMPLE_SIZE / others)

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        plain = Number.conclude(column, found, surveyed)
        if not isinstance(plain, Number) or "range" not in found:
            return plain
        values, rows = _distribution(found)
        knots = _knots(values, rows, surveyed.is_stream)
        median = float(values[np.cumsum(rows).searchsorted(rows.sum() / 2)])
        anchor = int(np.abs(knots - median).argmin())
        counts = 2 - np.isin(values, knots) - (values == knots[anchor])
        entries = float(np.average(counts, weights=rows))
        null_share = found["nulls"] / surveyed.n_rows
        return cls(column.name, null_share, knots, anchor, median, entries, plain.is_time)

    @property
    def n_features(self) -> int:
        return len(self.knots) - 1 + (self.null_share > 0)

    @property
    def row_entries(self) -> float:
        return self.mean_entries

    @property
    def expansion(self) -> float:
        return 4

    @property
    def reading(self) -> Reading:
        return Reading.TEXT if self.is_time else Reading.NUMBER

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        values, nulls = _present(array, rules.nan_is_null, self.is_time)
        values, own_nulls = np.ascontiguousarray(values, np.float64), _NO_NULLS
        if nulls is not None:
            rules.check_nulls(nulls)
            values = np.where(nulls, self.median, values)
            own_nulls = nulls if self.null_share else own_nulls
        room = 2 * len(values) + 1
        out: Any = Sparse(*map(arrays.recycled, (len(values) + 1, room, room), ("u4", "u4", "f8")))
        place_on_knots(
            frozen(values), own_nulls, frozen(self.knots), self.anchor, np.empty(SCRATCH), out
        )
        entries = as_sparse(out.starts, *(part[: out.starts[-1]] for part in out[1:]))
        return Features(sparse=entries, nulls=0 if nulls is None else int(nulls.sum()))

    def curve(self, weights: ndarray, mean: float, deviation: float) -> tuple[ndarray, ndarray]:
        return self.knots, np.insert(weights[:, : len(self.knots) - 1], self.anchor, 0.0, axis=1)

    def feature_name(self, feature: int) -> str:
        if feature == len(self.knots) - 1:
            return f"{self.column}=<null>"
        return f"{self.column}@{self.knots[feature + (feature >= self.anchor)]:.12g}"

    def describe(self) -> str:
        ends = f"from {self.knots[0]:.6g} to {self.knots[-1]:.6g}"
        return f"spline with {len(self.knots)} knots, {ends}" + "; null has its own weight" * (
            self.null_share > 0
        )

    def sql(self, weights: list[float], context: sql.Context) -> str:
        if self.is_time:
            return super().sql(weights, context)
        heights = np.insert(weights[: len(self.knots) - 1], self.anchor, 0.0)
        slopes = np.diff(heights) / np.diff(self.knots)
        knots, levels, rises = (list(map(sql.number, own)) for own in (self.knots, heights, slopes))

        def effect(x: str) -> str:
            lines = (
                f"WHEN {x} < {knots[k + 1]} THEN {levels[k]} + {rise} * ({x} - {knots[k]})"
                for k, rise in enumerate(rises)
            )
            last = f"WHEN {x} >= {knots[-1]} THEN {levels[-1]}"
            return f"CASE WHEN {x} <= {knots[0]} THEN {levels[0]} {' '.join(lines)} {last} END"

        absent = weights[-1] if self.null_share else np.interp(self.median, self.knots, heights)
        return number_sql(self.column, effect, float(absent), context, self.null_share > 0)

    def record(self) -> dict[str, Any]:
        shape = {"knots": self.knots.tolist(), "anchor": self.anchor, "median": self.median}
        return shape | {"entries": self.mean_entries, "is_time": self.is_time}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        knots = np.array([float(knot) for knot in record["knots"]])
        if len(knots) < 2 or not (np.diff(knots) > 0).all():
            raise ValueError(f"the knots of {column!r} are malformed")
        anchor = checked_count(record["anchor"], len(knots) - 1)
        rest = (record["median"], record["entries"])
        return cls(column, null_share, knots, anchor, *map(float, rest), bool(record["is_time"]))  # type: ignore[call-arg,arg-type]
