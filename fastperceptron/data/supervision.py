"""Where each batch of rows gets its labels and weights: from columns, or from arrays."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import DataError
from ..kernels.summation import number_labels
from .arrow import CellError
from .labels import (
    FEW_CLASSES,
    Tally,
    Values,
    as_values,
    code_dtype,
    factorize,
    finite_numbers,
    renumber,
    row_weights,
    union,
)
from .resources import Resources
from .rows import EMPTY, ROW_DTYPES
from .sources.base import even_ranges
from .threads import map_in_order

_CHUNK_ROWS = 2**18


@dataclass
class Supervision:
    """Where a batch gets its targets and weights: each is a column's name or a checked array."""

    classifies: bool
    y: Any
    sample_weight: Any = None
    classes: ndarray | None = None  # None until they are known
    class_weights: ndarray | None = None
    tolerant: bool = False  # an unknown label gets the number after the last class, and no error

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.y, self.sample_weight) if isinstance(name, str)]

    @property
    def names_columns(self) -> bool:
        """Unlike `columns`, this holds before a position has been turned into a name."""
        return isinstance(self.y, str | int) or isinstance(self.sample_weight, str)

    def check_arrays(self, resources: Resources) -> None:
        """Replace array-likes by class numbers, or by float64."""
        for name in ("y", "sample_weight"):
            given = getattr(self, name)
            if given is None or isinstance(given, str):
                continue
            values = as_values(given, name)
            try:
                if len(values) and name == "y" and self.classifies:
                    values = self._class_numbers(values, resources)
                elif len(values):
                    values = finite_numbers(values, "label") if name == "y" else row_weights(values)
            except CellError as error:
                raise DataError(f"{name}, row {error.row}: {error.problem}") from None
            setattr(self, name, values)

    def _class_numbers(self, values: Values, resources: Resources) -> ndarray:
        if len(values) <= _CHUNK_ROWS:
            found, codes = factorize(values, self.classes)
            self.classes = union([found]) if self.classes is None else self.classes
            return renumber(found, codes, self.classes, self.tolerant)
        codes = np.empty(len(values), np.uint8)

        def number(span: tuple[int, int]) -> tuple[ndarray, ndarray]:
            with _rows_from(span[0]):
                found, part = factorize(values[slice(*span)], self.classes)
            if part.dtype == codes.dtype:
                codes[slice(*span)], part = part, codes[slice(*span)]
            return union([found]), part

        spans = even_ranges(len(values), _CHUNK_ROWS)
        parts = list(map_in_order(number, spans, resources.threads))
        if self.classes is None:
            self.classes = union([found for found, _ in parts])
        result = codes.astype(code_dtype(len(self.classes) + self.tolerant), copy=False)
        for (start, stop), (found, part) in zip(spans, parts, strict=True):
            with _rows_from(start):
                renumbered = renumber(found, part, self.classes, self.tolerant)
            if renumbered.base is not result:
                result[start:stop] = renumbered
        return result

    def check_length(self, n_rows: int) -> None:
        for name, values in (("y", self.y), ("sample_weight", self.sample_weight)):
            if values is not None and not isinstance(values, str) and len(values) != n_rows:
                raise DataError(
                    f"inconsistent numbers of samples: X has {n_rows} rows, "
                    f"but {name} has {len(values)}"
                )

    def _part(self, given: Any, data: Any, span: slice, check: Any) -> Any:
        if not isinstance(given, str):
            if span.stop > len(given):
                raise DataError(f"X has more rows than the {len(given)} labels or weights")
            return given[span]
        try:
            return check(data.column(given))
        except CellError as error:
            error.column = given
            raise

    def _targets(self, data: Any, span: slice) -> tuple[ndarray | None, ndarray]:
        if not self.classifies:
            return None, self._part(
                self.y, data, span, functools.partial(finite_numbers, what="label")
            )
        if not isinstance(self.y, str):
            return self.classes, self._part(self.y, data, span, None)
        return self._part(self.y, data, span, self._column_classes)

    def _column_classes(self, values: pa.Array) -> tuple[ndarray, ndarray]:
        found, codes = factorize(values, self.classes)
        if self.classes is None:
            return union([found]), codes
        return self.classes, renumber(found, codes, self.classes, self.tolerant)

    def _weights(self, data: Any, span: slice) -> ndarray:
        if self.sample_weight is None:
            return EMPTY
        return self._part(self.sample_weight, data, span, row_weights)

    def read(self, data: Any, span: slice) -> tuple[ndarray, ndarray]:
        """Return the targets and weights of a batch that holds the rows `span`."""
        targets, weights = self._targets(data, span)[1], self._weights(data, span)
        if self.class_weights is not None:
            by_class = self.class_weights.take(targets)
            weights = weights * by_class if len(weights) else by_class
        return targets, weights

    def tally(self, data: Any, span: slice) -> Tally:
        return Tally.of(*self._targets(data, span), self._weights(data, span))


@contextlib.contextmanager
def _rows_from(start: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        error.row += start
        raise


def read_few(
    y: Any, sample_weight: Any, classes: ndarray | None, count: int
) -> tuple[ndarray, ndarray, Tally] | None:
    """Read `count` labels of known classes and their weights, or return None if they are bad."""
    try:
        labels = as_values(y, "y")
        weights = EMPTY if sample_weight is None else as_values(sample_weight, "sample_weight")
        if len(labels) != count or (weights is not EMPTY and len(weights) != count):
            return None
        if weights is not EMPTY:
            if not 0 < (weights := row_weights(weights)).sum() < np.inf:
                return None
        elif classes is not None and _are_few_numbers(labels, classes):
            codes, counts = np.empty(count, np.uint8), np.empty(len(classes))
            is_known = number_labels(labels, classes, codes, counts)
            return (codes, EMPTY, Tally(classes, counts, counts)) if is_known else None
        if classes is None:
            targets = finite_numbers(labels, "label")
        else:
            targets = renumber(*factorize(labels, classes), classes)
    except (CellError, DataError):
        return None
    return targets, weights, Tally.of(classes, targets, weights)


def _are_few_numbers(labels: Values, classes: ndarray) -> bool:
    is_alike = type(labels) is ndarray and labels.dtype == classes.dtype
    return is_alike and len(classes) <= FEW_CLASSES and classes.dtype in ROW_DTYPES
