"""What a first look at the columns finds. Findings merge with +, in flat memory."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..kernels.summation import compensated_sum
from . import arrow
from .arrow import CellError, Kind
from .buffers import from_numpy
from .encoder import number_table, text_hashes
from .labels import Tally
from .rows import frozen
from .sources.base import Batch, Source
from .supervision import Supervision

FIRST_LOOK_LEVELS = 50_000
_SKETCH_SIZE = 16_384  # counts distinct values to about 1%


class Nulls(NamedTuple):
    """A numeric column's nulls and sums by position, over the batches that were summed."""

    rows: int
    counts: ndarray
    sums: ndarray
    lost: ndarray  # what rounding took from the sums

    def __add__(self, other: "Nulls") -> "Nulls":  # type: ignore[override]
        if not (len(self.counts) and len(other.counts)):  # lists that were all null have no width
            known, blank = (self, other) if len(self.counts) else (other, self)
            return known._replace(rows=self.rows + other.rows, counts=known.counts + blank.rows)
        sums = self.sums + other.sums
        taken = sums - self.sums
        lost = self.lost + other.lost + ((self.sums - (sums - taken)) + (other.sums - taken))
        return Nulls(self.rows + other.rows, self.counts + other.counts, sums, lost)

    def means(self) -> list[float | None]:
        return ((self.sums + self.lost) / np.maximum(self.rows - self.counts, 1)).tolist()


class Shape(NamedTuple):
    """The length of a column's lists or vectors."""

    width: int
    entries: int
    first_row: int

    def __add__(self, other: "Shape") -> "Shape":  # type: ignore[override]
        if other.width != self.width:
            raise CellError(f"the row has {other.width} values, not {self.width}", other.first_row)
        return self._replace(entries=self.entries + other.entries)


class Counter(NamedTuple):
    """Rows in which an integer column steps by one, except where a file begins."""

    rows: int
    first: int
    last: int
    steps: frozenset[int]
    begins_file: bool

    def __add__(self, other: "Counter") -> "Counter":  # type: ignore[override]
        joint = set() if other.begins_file else {other.first - self.last}
        steps = self.steps | other.steps | joint
        steps = steps if len(steps) <= 1 else frozenset({0})
        return self._replace(rows=self.rows + other.rows, last=other.last, steps=steps)


@dataclass
class Levels:
    """A column's distinct values with their counts. Past `most`, a sample and a sketch remain."""

    most: int
    texts: list[pa.Array]
    counts: list[ndarray]
    nulls: int
    sketch: ndarray | None = None  # the smallest hashes

    def __add__(self, other: "Levels") -> "Levels":
        self.nulls += other.nulls
        if self.sketch is None:
            self.texts += other.texts
            self.counts += other.counts
            # Waiting until the new parts outgrow the merged one keeps the total work linear.
            if sum(map(len, self.texts)) > 2 * len(self.texts[0]) + 4096:
                self.settle()
        else:
            self._sketch(other.texts)
        if other.sketch is not None:
            self._sketch(self.texts, other.sketch)
        return self

    def _sketch(self, texts: list[pa.Array], *more: ndarray) -> None:
        hashes = np.concatenate([*(text_hashes(part, 0) for part in texts), *more])
        if self.sketch is not None:
            is_full = len(self.sketch) == _SKETCH_SIZE
            hashes = np.append(self.sketch, hashes[hashes < self.sketch[-1]] if is_full else hashes)
        self.sketch = np.unique(hashes)[:_SKETCH_SIZE]

    def settle(self) -> None:
        merged = pc.dictionary_encode(pa.concat_arrays(self.texts))
        counts = np.bincount(arrow.view(merged.indices), np.concatenate(self.counts))
        self.texts, self.counts = [merged.dictionary], [counts]
        if len(counts) > self.most:
            self._sketch(self.texts)
            sample = from_numpy(np.arange(4096))
            self.texts, self.counts = [merged.dictionary.take(sample)], [counts[:4096]]

    @property
    def distinct(self) -> int:
        if self.sketch is None:
            return len(self.counts[0])
        return int((len(self.sketch) - 1) * 2.0**64 / float(self.sketch[-1]))


@dataclass
class Survey:
    """Findings by their class and column. A column with nothing to report has none."""

    tally: Tally | None = None
    findings: dict[tuple[type, str], Any] = field(default_factory=dict)

    def __add__(self, other: "Survey") -> "Survey":
        if self.tally is not None and other.tally is not None:
            self.tally += other.tally
        for key, finding in other.findings.items():
            try:
                self.findings[key] = (
                    self.findings[key] + finding if key in self.findings else finding
                )
            except CellError as error:
                error.column = key[1]
                raise
        return self


@dataclass
class Request:
    """What to look at. A `thorough` look sums every batch, and keeps up to `most_levels`."""

    kinds: dict[str, Kind]
    nan_is_null: bool
    supervision: Supervision | None = None
    thorough: bool = False
    most_levels: int = FIRST_LOOK_LEVELS

    @property
    def columns(self) -> list[str]:
        labels = self.supervision.columns if self.supervision else []
        return list(dict.fromkeys([*self.kinds, *labels]))

    def look(self, batch: Batch, source: Source) -> Survey:
        survey, count = Survey(), batch.data.num_rows
        if self.supervision:
            span = slice(batch.first_row, batch.first_row + count)
            survey.tally = self.supervision.tally(batch.data, span)
        for name, array in zip(batch.data.schema.names, batch.data.columns, strict=True):
            if name not in self.kinds:
                continue
            try:
                for finding in self._findings(array, self.kinds[name], batch.first_row, source):
                    survey.findings[type(finding), name] = finding
            except CellError as error:
                error.column = name
                raise
        return survey

    def _findings(self, array: pa.Array, kind: Kind, first_row: int, source: Source) -> list[Any]:
        if kind is Kind.TEXT:
            return [self._levels(array)]
        if kind is Kind.VECTOR:
            entries, width = arrow.vectors(array, None)
            return [Shape(width, len(entries.indices), first_row)]
        needs_sum = self.thorough or array.null_count
        if pa.types.is_floating(array.type) and not needs_sum:  # noqa: SIM102
            if not (self.nan_is_null and arrow.has_nan(arrow.view(array))):
                return []
        findings: list[Any] = []
        table, nulls = number_table(array, None, kind is Kind.LIST)
        if self.nan_is_null:
            nulls = arrow.with_nan_as_null(table, nulls)
        if kind is Kind.LIST and array.null_count < len(array):
            findings.append(Shape(table.shape[1], table.size, first_row))
        if nulls is not None or self.thorough:
            findings.append(_nulls(table, nulls))
        elif pa.types.is_integer(array.type) and (
            counter := _counter(table[:, 0], first_row, source)
        ):
            findings.append(counter)
        return findings

    def _levels(self, array: pa.Array) -> Levels:
        texts, codes = arrow.categories(array, self.nan_is_null)
        counts = np.bincount(codes.astype(np.intp, copy=False), minlength=len(texts) + 1)
        used = np.flatnonzero(counts[:-1])
        if len(used) < len(texts):
            texts = texts.take(from_numpy(used))
        return Levels(self.most_levels, [texts], [counts[used]], int(counts[-1]))


def _nulls(table: ndarray, nulls: ndarray | None) -> Nulls:
    skipped = np.zeros(table.shape, bool) if nulls is None else nulls
    columns = np.ascontiguousarray(table.T, np.float64), np.ascontiguousarray(skipped.T)
    sums = np.array([compensated_sum(frozen(a), b) for a, b in zip(*columns, strict=True)])
    if not np.isfinite(sums).all():
        arrow.checked_numbers(table, nulls, nan_is_null=False)
        raise CellError("the values are too large to add up in float64")
    counts = np.array([np.count_nonzero(column) for column in columns[1]])
    return Nulls(len(table), counts, *sums.reshape(-1, 2).T)


def _counter(values: ndarray, first_row: int, source: Source) -> Counter | None:
    def begins_file(row: Any) -> bool:
        place = source.file_of(first_row + row)
        return place is not None and place[1] == 0

    steps: frozenset[int] = frozenset()
    if len(values) > 1:
        step = int(values[1]) - int(values[0])
        if abs(step) != 1:
            return None
        breaks = np.flatnonzero(np.diff(values.astype(np.int64, copy=False)) != step) + 1
        if not all(map(begins_file, breaks)):
            return None
        steps = frozenset({step})
    return Counter(len(values), int(values[0]), int(values[-1]), steps, begins_file(0))
