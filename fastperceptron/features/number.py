"""A number, or a list of numbers of one length. A null becomes the mean, and sets an indicator."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from .. import limits
from ..errors import CellError
from ..layouts.storage import COLUMN_KINDS, frozen
from ..runtime.threads import Totals
from ..simd.sums import compensated_sum, two_sum
from . import arrays, ids, sql
from .numeric import numbers, require_finite
from .parsing import MISSING_MARKERS, Reading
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

# The Arrow types that kernels read where they lie.
IN_PLACE = {type_id for type_id, dtype in arrays.DTYPES.items() if dtype in COLUMN_KINDS}
_LARGEST_FLOAT = "1.7976931348623157e308"


class Sums(NamedTuple):
    """For each position, over the batches that were summed."""

    rows: int
    nulls: ndarray
    weights: ndarray  # of the values that are present
    sums: ndarray
    lost: ndarray  # what rounding took from the sums

    @classmethod
    def of(cls, table: ndarray, nulls: ndarray | None, weights: ndarray) -> "Sums":
        skipped = np.zeros(table.shape, bool).T if nulls is None else nulls.T
        skipped, values = np.ascontiguousarray(skipped), np.ascontiguousarray(table.T, np.float64)
        counts = np.array([np.count_nonzero(position) for position in skipped], int)
        present = len(table) - counts
        if len(weights):
            values, present = values * weights, np.einsum("ji,i->j", ~skipped, weights)
        sums = np.array(
            [compensated_sum(frozen(a), b) for a, b in zip(values, skipped, strict=True)]
        )
        if not np.isfinite(sums).all():
            require_finite(table, nulls)
            raise CellError("the values are too large to add up in float64")
        return cls(len(table), counts, present, *sums.reshape(-1, 2).T)

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        rows = self.rows + other.rows
        if not (len(self.nulls) and len(other.nulls)):  # lists that were all null have no length
            known, blank = (self, other) if len(self.nulls) else (other, self)
            return known._replace(rows=rows, nulls=known.nulls + blank.rows)
        sums, lost = two_sum.py_func(self.sums, other.sums)  # type: ignore[attr-defined]
        lost += self.lost + other.lost
        return Sums(rows, self.nulls + other.nulls, self.weights + other.weights, sums, lost)

    def means(self) -> list[float]:
        return ((self.sums + self.lost) / np.where(self.weights > 0, self.weights, 1)).tolist()


class Length(NamedTuple):
    """That of every list or vector in a column."""

    length: int
    first_row: int

    def __add__(self, other: "Length") -> "Length":  # type: ignore[override]
        if other.length != self.length:
            raise CellError(
                f"the row has {other.length} values, not {self.length}", other.first_row
            )
        return self


def _lists(array: pa.Array, length: int | None) -> tuple[ndarray, ndarray | None]:
    """Return a list column as a matrix, and its nulls. None takes the first row's length."""
    array = arrays.stored(array)
    absent = arrays.null_mask(array)
    if array.null_count == len(array):
        shape = len(array), length or 0
        return np.zeros(shape, np.float32), np.ones(shape, bool)
    if not arrays.is_list(array.type):
        raise CellError(f"expected a list of numbers, found {array.type}")
    present = np.arange(len(array)) if absent is None else np.flatnonzero(~absent)
    lengths = arrays.view(pc.list_value_length(array))[present]
    length = int(lengths[0]) if length is None else length
    if (odd := np.flatnonzero(lengths != length)).size:
        raise CellError(f"the list has {lengths[odd[0]]} values, not {length}", present[odd[0]])
    flat, flat_nulls = numbers(array.flatten())
    values = flat.reshape(len(present), length)
    nulls = None if flat_nulls is None else flat_nulls.reshape(values.shape)
    if absent is None:
        return values, nulls
    table = np.zeros((len(array), length), values.dtype)
    missing = np.ones((len(array), length), bool)
    table[present], missing[present] = values, False if nulls is None else nulls
    return table, missing


def _as_table(values: ndarray, nulls: ndarray | None) -> tuple[ndarray, ndarray | None]:
    return values[:, None], None if nulls is None else nulls[:, None]


def number_sql(
    column: str,
    effect: Callable[[str], str],
    absent: float | None,
    context: sql.Context,
    had_nulls: bool,
    may_be_bool: bool = False,
) -> str:
    """Apply `effect` to a column's value. `absent` is the result for a null."""
    dialect, value = context.dialect, context.dialect.as_number(column, may_be_bool)
    if_null = "NULL" if absent is None or context.refuses_nulls else sql.number(absent)
    cases = [f"WHEN {dialect.quoted(column)} IS NULL THEN {if_null}"]
    if context.from_text or had_nulls:  # an engine reads numbers among NA as text
        text, markers = dialect.folded(column), ", ".join(map(dialect.literal, MISSING_MARKERS))
        unsigned = dialect.trimmed(text, "+-", "L")
        grouped = " OR ".join(f"{unsigned} LIKE '{'_' * k},___'" for k in (1, 2, 3))
        is_number = f"{dialect.trimmed(text, '0123456789+-.,e')} = ''"
        is_number += f" AND ({unsigned} LIKE '0%' OR NOT ({grouped}))"
        parsed = dialect.parsed(f"REPLACE({text}, ',', '.')")
        cases.append(
            f"WHEN {dialect.is_text(column)} THEN CASE WHEN {text} IN ('', {markers}) "
            f"THEN {if_null} WHEN {text} = 'true' THEN {effect('1e0')} "
            f"WHEN {text} = 'false' THEN {effect('0e0')} WHEN {is_number} THEN {effect(parsed)} END"
        )
    # NaN fails this test as inf does, since the engines that have it rank it above every number.
    cases.append(f"WHEN ABS({value}) <= {_LARGEST_FLOAT} THEN {effect(value)}")
    if context.nan_is_null:
        cases.append(f"WHEN LOWER({dialect.as_text(column)}) LIKE '%nan' THEN {if_null}")
    return f"CASE {' '.join(cases)} END"


@dataclass(frozen=True, eq=False)
class Number(Term):
    kind = "number"
    section = Section.DENSE

    means: tuple[float | None, ...] = (None,)  # for each position; None while unknown
    flagged: tuple[int, ...] = ()  # the positions that had nulls in training
    is_list: bool = False
    is_time: bool = False  # read as seconds
    may_be_bool: bool = False

    @classmethod
    def accepts(cls, column: Column) -> bool:
        kind = column.type
        if column.is_categorical:
            return False
        if arrays.is_number(kind):
            return True
        if arrays.is_list(kind):
            return arrays.is_number(arrays.stored_type(kind).value_type)
        return column.is_requested and arrays.is_time(kind)

    @classmethod
    def first_look(cls, column: Column, is_plain: bool) -> Looker | None:
        return None if is_plain else cls.look

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        """Only batches with nulls are summed: most columns have none, and training sums those."""
        found = Totals()
        if arrays.is_list(array.type):
            table, nulls = _lists(array, None)
            if table.size:
                found["length"] = Length(table.shape[1], look.first_row)
        else:
            table, nulls = _as_table(*numbers(array))
        if look.nan_is_null:
            nulls = arrays.with_nan_as_null(table, nulls)
        if nulls is not None or look.is_second:
            found["sums"] = Sums.of(table, nulls, look.weights)
        elif array.type.id in arrays.DTYPES and (steps := ids.Steps.of(table[:, 0], look)):
            found["steps"] = steps
        return found

    @classmethod
    def second_look(cls, column: Column, found: Totals, surveyed: Surveyed) -> Looker | None:
        return cls.look if "sums" in found and found["sums"].rows < surveyed.n_rows else None

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term | LeftOut:
        if "steps" in found and not column.is_requested and found["steps"].are_ids(surveyed):
            return LeftOut("an id: integers that step by one")
        is_list = arrays.is_list(column.type)
        if is_list and "length" not in found:
            return LeftOut("lists with no values")
        length = found["length"].length if is_list else 1
        is_time = pa.types.is_temporal(arrays.stored_type(column.type))
        kind = arrays.stored_type(column.type)
        shape = is_list, is_time, pa.types.is_boolean(kind) or pa.types.is_null(kind)
        if (sums := found.get("sums")) is None:
            return cls(column.name, 0.0, (None,) * length, (), *shape)
        flagged, null_share = sums.nulls.nonzero()[0].tolist(), int(sums.nulls.min()) / sums.rows
        return cls(column.name, null_share, tuple(sums.means()), tuple(flagged), *shape)

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        return self.look(array, look._replace(is_second=True))

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        """The first values give the mean. Until then the feature was 0, and learnt no weight."""
        sums = found["sums"]
        if len(sums.nulls) != len(self.means) or sums.nulls.min() == sums.rows:
            return self
        return replace(
            self, null_share=int(sums.nulls.min()) / sums.rows, means=tuple(sums.means())
        )

    @property
    def n_features(self) -> int:
        return len(self.means)

    @property
    def n_indicators(self) -> int:
        return len(self.flagged)

    @property
    def is_scalar(self) -> bool:
        return not self.is_list  # filling with the mean leaves the indicator uncorrelated

    @property
    def reading(self) -> Reading:
        return Reading.TEXT if self.is_time or self.null_share == 1 else Reading.NUMBER

    def _table(self, array: pa.Array) -> tuple[ndarray, ndarray | None]:
        if self.is_list:
            return _lists(array, len(self.means))
        if self.null_share == 1 and arrays.is_text(array.type):  # training never saw its type
            return _as_table(np.zeros(len(array)), arrays.null_mask(array.cast(pa.large_string())))
        return _as_table(*numbers(array, self.is_time))

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        seeks_nan = rules.nan_is_null and (rules.seeks_nan or bool(self.flagged))
        is_ready = array.type.id in IN_PLACE and not (
            self.flagged or self.is_list or array.null_count
        )
        if is_ready and not (seeks_nan and arrays.has_nan(arrays.view(array))):
            return Features(array)
        table, nulls = self._table(array)
        if seeks_nan:
            nulls = arrays.with_nan_as_null(table, nulls)
        if nulls is None:
            shape = len(table), len(self.flagged)
            return Features(table, np.zeros(shape, np.uint8) if self.flagged else None)
        rules.check_nulls(nulls)
        means = np.array(self.means, float)
        if self.lacks_means and (unknown := nulls & np.isnan(means)).any():
            problem = "the value is null or NaN, and the model has no training mean to put there"
            raise CellError(problem, np.argwhere(unknown)[0, 0])
        indicators = nulls[:, self.flagged].view(np.uint8) if self.flagged else None
        count = np.count_nonzero(nulls.all(axis=1) if self.is_list else nulls)
        return Features(np.where(nulls, means, table), indicators, nulls=int(count))

    @property
    def lacks_means(self) -> bool:
        return None in self.means

    def with_means(self, means: ndarray) -> Term:
        pairs = zip(self.means, means.tolist(), strict=True)
        known = (new if old is None and math.isfinite(new) else old for old, new in pairs)
        return replace(self, means=tuple(known))

    def curve(
        self, weights: ndarray, mean: float, deviation: float
    ) -> tuple[ndarray, ndarray] | None:
        values = mean + np.array([-2, 2]) * (deviation or 1.0)
        return None if self.is_list else (values, weights[:, :1] * values)

    def feature_name(self, feature: int) -> str:
        if feature >= len(self.means):
            return self.feature_name(self.flagged[feature - len(self.means)]) + "=<null>"
        return f"{self.column}[{feature}]" if self.is_list else self.column

    def describe(self) -> str:
        if self.is_list:
            filled = "; nulls get the mean and an indicator" if self.flagged else ""
            return f"list of {len(self.means)} numbers{filled}"
        filled = (
            f"; nulls get the mean, {self.means[0]:.6g}, and an indicator" if self.flagged else ""
        )
        return ("time, in seconds" if self.is_time else "number") + filled

    def sql(self, weights: list[float], context: sql.Context) -> str:
        if self.is_list or self.is_time:
            return super().sql(weights, context)
        (mean,), weight = self.means, sql.number(weights[0])
        absent = None if mean is None else weights[0] * mean + sum(weights[1:])
        given = absent, context, self.null_share > 0 or bool(self.flagged), self.may_be_bool
        return number_sql(self.column, lambda x: f"{weight} * {x}", *given)

    def record(self) -> dict[str, Any]:
        shape = {"is_list": self.is_list, "is_time": self.is_time, "may_be_bool": self.may_be_bool}
        return {"means": self.means, "flagged": self.flagged, **shape}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        means = tuple(None if mean is None else float(mean) for mean in record["means"])
        is_list = bool(record["is_list"])
        checked_count(len(means) - 1, limits.MAX_DENSE_FEATURES if is_list else 0)
        flagged = tuple(checked_count(position, len(means) - 1) for position in record["flagged"])
        kind = bool(record["is_time"]), bool(record.get("may_be_bool", True))
        return cls(column, null_share, means, flagged, is_list, *kind)
