"""Where each batch of rows gets its labels and weights: from columns, or from arrays."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import CellError, DataError
from ..layouts.storage import EMPTY
from ..runtime.resources import Resources
from ..runtime.threads import map_in_order
from . import labels, levels
from .labels import Tally, Values
from .parsing import Reading
from .text_index import text_hashes

_CHUNK_ROWS = 2**18  # labels that one thread numbers at a time: they stay in its cache


def _numbered(values: Values, classes: ndarray | None, tolerant: bool) -> tuple[ndarray, ndarray]:
    """Return the classes, which are those found unless they are known, and each row's number."""
    found, codes = labels.factorize(values, classes)
    if classes is None:
        return labels.union([found]), codes
    return classes, labels.renumber(found, codes, classes, tolerant)


def _all_numbered(
    values: Values, classes: ndarray | None, tolerant: bool, resources: Resources
) -> tuple[ndarray, ndarray]:
    if len(values) <= _CHUNK_ROWS:
        return _numbered(values, classes, tolerant)

    def number(start: int) -> tuple[ndarray, ndarray]:
        try:
            return _numbered(values[start : start + _CHUNK_ROWS], classes, tolerant)
        except CellError as error:
            raise CellError(error.problem, start + error.row) from None

    starts = range(0, len(values), _CHUNK_ROWS)
    with closing(map_in_order(number, starts, resources.threads)) as numbered:
        parts = list(numbered)
    every = labels.union([found for found, _ in parts]) if classes is None else classes
    return every, np.concatenate([labels.renumber(*part, every) for part in parts])


def _group_hashes(values: pa.Array) -> ndarray:
    texts, codes = levels.distinct(values, nan_is_null=True)
    return np.append(text_hashes(texts, 0).astype(np.uint32), np.uint32(0)).take(codes)


class Targets(NamedTuple):
    """`y` and `sample_weight` are each a column's name or a checked array."""

    classifies: bool
    y: Any
    sample_weight: Any = None
    classes: ndarray | None = None  # None until they are known
    class_factors: ndarray | None = None  # what each class's weights are multiplied by
    tolerant: bool = False  # see `labels.renumber`
    groups: str | None = None  # the column that says which rows share a fold

    def checked(
        self, find: Callable[[Any, str], str], n_rows: int | None, resources: Resources
    ) -> "Targets":
        """Take what the user gave. `find` resolves a column's name or position."""
        y, weights, classes = self.y, self.sample_weight, self.classes
        if y is None:
            raise DataError("this call requires y to be passed, but the target y is None")
        role = "y"
        try:
            if isinstance(y, str | int):
                y = find(y, "the label")
            elif len(y := labels.as_values(y, role)) and self.classifies:
                classes, y = _all_numbered(y, classes, self.tolerant, resources)
            elif len(y):
                y = labels.finite_numbers(y, "label")
            role = "sample_weight"
            if isinstance(weights, float | int) and n_rows:
                weights = np.full(n_rows, float(weights))
            if isinstance(weights, str | int):
                weights = find(weights, "the sample weight")
            elif weights is not None and len(weights := labels.as_values(weights, role)):
                weights = labels.row_weights(weights)
        except CellError as error:
            raise DataError(f"{role}, row {error.row}: {error.problem}") from None
        groups = self.groups and find(self.groups, "in cv")
        targets = Targets(self.classifies, y, weights, classes, None, self.tolerant, groups)
        if n_rows is not None:
            targets.check_length(n_rows)
        return targets

    def check_length(self, n_rows: int) -> None:
        for name, values in (("y", self.y), ("sample_weight", self.sample_weight)):
            if values is not None and not isinstance(values, str) and len(values) != n_rows:
                raise DataError(
                    f"inconsistent numbers of samples: X has {n_rows} rows, "
                    f"but {name} has {len(values)}"
                )

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.y, self.sample_weight, self.groups) if isinstance(name, str)]

    @property
    def names_columns(self) -> bool:
        """Unlike `columns`, this holds before a position has been turned into a name."""
        return isinstance(self.y, int) or bool(self.columns)

    @property
    def readings(self) -> dict[str, Reading]:
        """How to read the columns from a text file."""
        readings = dict.fromkeys(self.columns, Reading.NUMBER)
        if self.groups:
            readings[self.groups] = Reading.CODE
        if self.classifies and isinstance(self.y, str):
            readings[self.y] = Reading.VALUE if self.classes is None else Reading.TEXT
        return readings

    def _part(self, given: Any, data: Any, span: slice, read: Callable[[pa.Array], Any]) -> Any:
        if isinstance(given, str):
            try:
                return read(data.column(given))
            except CellError as error:
                raise error.in_column(given) from None
        if span.stop > len(given):
            raise DataError(f"X has more rows than the {len(given)} labels or weights")
        return given[span]

    def _labels(self, data: Any, span: slice) -> tuple[ndarray | None, ndarray]:
        if not self.classifies:
            return None, self._part(self.y, data, span, lambda y: labels.finite_numbers(y, "label"))
        found = self._part(self.y, data, span, lambda y: _numbered(y, self.classes, self.tolerant))
        return found if isinstance(self.y, str) else (self.classes, found)

    def sample_weights(self, data: Any, span: slice) -> ndarray:
        if self.sample_weight is None:
            return EMPTY
        return self._part(self.sample_weight, data, span, labels.row_weights)

    def read(self, data: Any, span: slice) -> tuple[ndarray, ndarray]:
        """Return the targets and weights of a batch that holds the rows `span`."""
        targets, weights = self._labels(data, span)[1], self.sample_weights(data, span)
        if self.class_factors is not None:
            by_class = self.class_factors.take(targets)
            weights = weights * by_class if len(weights) else by_class
        return targets, weights

    def read_groups(self, data: Any) -> ndarray | None:
        """Return a hash of each row's group."""
        return self._part(self.groups, data, slice(0), _group_hashes) if self.groups else None

    def tally(self, data: Any, span: slice) -> Tally:
        return Tally.of(*self._labels(data, span), self.sample_weights(data, span))
