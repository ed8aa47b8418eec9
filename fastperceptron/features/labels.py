"""Labels and row weights: checked, counted and turned into class numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from .. import limits
from ..errors import CellError, ColumnWarning, DataConversionWarning, DataError, warn
from ..names import listing
from . import arrays, levels
from .arrays import from_numpy
from .numeric import numbers

_FEW_CLASSES = 16  # up to here, a comparison for each class beats sorting
Values = Any  # a NumPy or Arrow array


def code_dtype(n_classes: int) -> type[np.uint8 | np.uint16]:
    return np.uint8 if n_classes <= 256 else np.uint16


def _match(values: ndarray, classes: ndarray) -> ndarray | None:
    """Return class numbers, if every value is one of a few classes."""
    is_text = values.dtype.kind in "US"
    if len(classes) > _FEW_CLASSES or is_text != (classes.dtype.kind in "US"):
        return None
    *others, final = classes
    last = values == final
    codes, found = last.view(np.uint8), np.count_nonzero(last)
    if len(others) != 1:
        codes = codes * np.uint8(len(classes) - 1)
    for code, label in enumerate(others):
        matches = values == label
        found += np.count_nonzero(matches)
        if code:
            codes += matches.view(np.uint8) * np.uint8(code)
    return codes if found == len(values) else None


def _refuse_nulls(nulls: ndarray | None, what: str) -> None:
    if nulls is not None:
        raise CellError(f"the {what} is null", nulls.argmax())


def _refuse_non_finite(values: ndarray, what: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        raise CellError(f"the {what} is {'NaN' if np.isnan(values[row]) else values[row]}", row)


def factorize(values: Values, guess: ndarray | None) -> tuple[ndarray, ndarray]:
    """Return sorted labels, which may include some that do not occur, and each row's position."""
    if not isinstance(values, ndarray):
        values = values if levels.is_interval(values.type) else arrays.stored(values)
        _refuse_nulls(arrays.null_mask(values), "label")
        kind = arrays.value_type(values.type)
        if arrays.is_text(kind) or levels.is_interval(kind):
            texts, codes = levels.distinct(values, nan_is_null=False)
            _refuse_nulls(codes == len(texts) if codes.max() == len(texts) else None, "label")
            used = np.flatnonzero(np.bincount(codes.astype(np.intp, copy=False)))
            labels = np.array(texts.take(from_numpy(used)).to_pylist(), object)
            classes, places = np.unique(labels, return_inverse=True)
            ranks = np.zeros(len(texts), code_dtype(len(classes)))
            ranks[used] = places
            return classes, ranks.take(codes)
        if not arrays.is_number(kind):
            raise CellError(f"labels must be numbers, bools or text, not {kind}")
        values = numbers(values)[0]
        values = values.view(bool) if pa.types.is_boolean(kind) else values
    if guess is None:
        guess = np.unique(values[:: len(values) // 256 + 1])
        is_finite = guess.dtype.kind != "f" or np.isfinite(guess).all()
        guess = guess if is_finite else guess[:0]
    if len(guess) and (matched := _match(values, guess)) is not None:
        return guess, matched
    _refuse_non_finite(values, "label")
    classes, codes = np.unique(values, return_inverse=True)
    return classes, codes.astype(code_dtype(len(classes)))


def union(class_lists: Sequence[ndarray]) -> ndarray:
    """Merge lists of classes, and refuse what cannot be classes."""
    if len(set(map(_is_text, class_lists))) > 1:
        raise DataError(
            f"labels mix text and numbers: {listing(np.concatenate(class_lists, dtype=object))}"
        )
    classes = np.unique(np.concatenate(class_lists)) if class_lists[1:] else class_lists[0]
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise DataError(
            f"Unknown label type: continuous ({listing(classes.tolist(), 4)}). "
            "A classifier needs classes; PerceptronRegressor predicts numbers"
        )
    limits.refuse_above(limits.MAX_CLASSES, len(classes), "classes")
    return classes


def _is_text(labels: ndarray) -> bool:
    return labels.dtype.kind in "OUS"


def _by_value(found: ndarray, classes: ndarray) -> ndarray:
    """Match as categories do, so that the text True of a CSV file is pandas' True."""
    texts, known = (levels.spelled(from_numpy(labels)) for labels in (found, classes))
    return levels.Vocabulary(known.to_pylist(), _is_text(classes)).find(texts, _is_text(found))


def renumber(found: ndarray, codes: ndarray, classes: ndarray, tolerant: bool = False) -> ndarray:
    """Turn places in `found` into places in `classes`.

    With `tolerant`, an unknown label gets the number after the last class, and no error.
    """
    if found is classes or found.tolist() == classes.tolist():
        return codes
    places = {label: code for code, label in enumerate(classes.tolist())}
    mapped = np.array([places.get(label, levels.UNSEEN) for label in found.tolist()])
    if mapped.min() < 0 and (_is_text(found) or _is_text(classes)):
        mapped = np.where(mapped < 0, _by_value(found, classes), mapped)
    is_alike = _is_text(found) == _is_text(classes) or mapped.max() >= 0
    if tolerant and is_alike and levels.AMBIGUOUS not in mapped:
        return np.where(mapped < 0, len(classes), mapped).astype(np.uint16).take(codes)
    if mapped.min() < 0 and (unknown := mapped[codes] < 0).any():
        place = codes[unknown.argmax()]
        fault = "fits several of" if mapped[place] == levels.AMBIGUOUS else "is not among"
        problem = (
            f"the label {found.tolist()[place]!r} {fault} the classes {listing(classes.tolist())}"
        )
        raise CellError(problem, unknown.argmax())
    return mapped.astype(code_dtype(len(classes))).take(codes)


def finite_numbers(values: Values, what: str) -> ndarray:
    if not isinstance(values, ndarray):
        values, nulls = numbers(values)
        _refuse_nulls(nulls, what)
    if values.dtype.kind not in "fiub":
        raise CellError(f"the {what} must be a number, not {values[:1].tolist()[0]!r}")
    values = np.ascontiguousarray(values, np.float64)
    _refuse_non_finite(values, what)
    return values


def row_weights(values: Values) -> ndarray:
    weights = finite_numbers(values, "sample weight")
    if weights.min() < 0:
        raise CellError("the sample weight is negative", np.argmax(weights < 0))
    return weights


def as_values(given: Any, name: str) -> Values:
    """Return an array-like as one NumPy or Arrow array."""
    if type(given) is ndarray and given.ndim == 1 and given.dtype.kind in "fiub":
        return given
    if not isinstance(given, ndarray | list | tuple | pa.Array):
        is_numpy = isinstance(getattr(given, "dtype", None), np.dtype)
        if (
            not is_numpy
            and getattr(given, "ndim", 1) == 1
            and len(getattr(given, "shape", [0])) == 1
        ):
            if hasattr(given, "__arrow_c_stream__"):
                return pa.chunked_array(given).combine_chunks()
            if hasattr(getattr(given, "array", given), "__arrow_array__"):
                return as_values(pa.array(given), name)
    if isinstance(given, pa.Array):
        return given
    values = np.asarray(given)
    if values.dtype.kind in "US" and not isinstance(given, ndarray):
        mixed = np.asarray(given, object)
        values = values if all(isinstance(v, str | bytes) for v in mixed.flat) else mixed
    if values.ndim == 2 and values.shape[1] == 1 and name == "y":
        message = "A column-vector y was passed when a 1d array was expected"
        warn(message + ": its shape should be (n_samples,)", DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1 or values.dtype.kind == "c":
        raise DataError(
            f"{name} should be a 1d array of real values or a column's name, "
            f"not {values.dtype} of shape {values.shape}"
        )
    if values.dtype != object:
        return values
    try:
        return from_numpy(values)
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"Unknown label type: {name} mixes kinds of values ({error})") from None


def warn_of_lookalikes(classes: ndarray) -> None:
    if _is_text(classes) and (alike := levels.lookalikes(levels.spelled(from_numpy(classes)))):
        problem = "differ only in how they are typed, and stay distinct"
        warn(f"the labels {listing(alike)} {problem}", ColumnWarning)


def declared_classes(given: Any, known: ndarray | None) -> ndarray:
    """Return the user's list of classes in order. It must agree with any `known` before."""
    listed = given.tolist() if type(given) is ndarray else given
    if known is not None and type(listed) is list and listed == known.tolist():
        return known
    try:
        classes = union([factorize(as_values(given, "classes"), np.empty(0))[0]])
    except CellError as error:
        raise DataError(f"classes: {error.problem}") from None
    if known is not None and set(classes.tolist()) != set(known.tolist()):
        raise DataError(
            f"classes is {listing(classes.tolist())}, but was {listing(known.tolist())} before"
        )
    return classes


class Tally(NamedTuple):
    """The labels in sum. The regressor has one nameless class."""

    classes: ndarray
    weights: ndarray  # of each class
    counts: ndarray  # of each class's rows that have any weight
    target_sum: float = 0.0

    @classmethod
    def of(cls, classes: ndarray | None, targets: ndarray, weights: ndarray) -> "Tally":
        if classes is None:
            total = weights.sum() if len(weights) else len(targets)
            count = np.count_nonzero(weights) if len(weights) else len(targets)
            target_sum = np.einsum("i,i", weights, targets) if len(weights) else targets.sum()
            return cls(np.zeros(1), np.array([total], float), np.array([count]), float(target_sum))
        if len(weights):
            totals, counts = (np.bincount(targets, w, len(classes)) for w in (weights, weights > 0))
        elif len(classes) == 2:
            positives = np.count_nonzero(targets)
            totals = counts = np.array([len(targets) - positives, positives], float)
        else:
            totals = counts = np.bincount(targets, minlength=len(classes)).astype(float)
        return cls(classes, totals, counts)

    def __add__(self, other: "Tally") -> "Tally":  # type: ignore[override]
        classes = self.classes
        if classes.tolist() != other.classes.tolist():
            classes = union([classes, other.classes])
        a, b = self.over(classes), other.over(classes)
        return Tally(
            classes, a.weights + b.weights, a.counts + b.counts, a.target_sum + b.target_sum
        )

    def over(self, classes: ndarray) -> "Tally":
        """Lay the figures out over a longer list of classes."""
        if len(classes) == len(self.classes):
            return self
        places = renumber(self.classes, np.arange(len(self.classes)), classes)
        weights, counts = np.zeros((2, len(classes)))
        weights[places], counts[places] = self.weights, self.counts
        return Tally(classes, weights, counts, self.target_sum)
