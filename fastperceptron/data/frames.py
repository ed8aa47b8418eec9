"""A pandas frame that is one matrix of numbers, read as that matrix.

As a table it would cost Python's work for each column, and a copy if it lies row by row.
None means that the frame needs a table's treatment.
"""

import sys
from typing import Any

import numpy as np
from numpy import ndarray

from .encoder import Encoder
from .encoding import Encoding, NumberColumn
from .planning import ColumnOptions
from .reader import Plan, Reader
from .resources import Resources
from .rows import ROW_DTYPES
from .sources.base import INDEX_PREFIX
from .sources.matrix import MatrixSource, as_matrix

_LEAST_VALUES = 2**14


def is_frame(data: Any) -> bool:
    return type(data) is getattr(sys.modules.get("pandas"), "DataFrame", None)


def _view(frame: Any) -> ndarray | None:
    if not is_frame(frame) or frame.size < _LEAST_VALUES:
        return None
    head = frame.iloc[:1]
    first, again = head.to_numpy(), head.to_numpy()
    is_view = first.dtype in ROW_DTYPES and np.may_share_memory(first, again)
    return as_matrix(frame.to_numpy()) if is_view else None


def _finite_means(matrix: ndarray, resources: Resources) -> list[float] | None:
    plan = Plan(Encoder(Encoding(matrix.shape[1]), {}, nan_is_null=False), sums_columns=True)
    means = Reader(MatrixSource(matrix, resources), []).column_sums(plan) / len(matrix)
    return means.tolist() if np.isfinite(means).all() else None


def are_the_features(labels: list[Any], encoding: Encoding) -> bool:
    """Say whether columns with these labels are a plain encoding's features, in its order."""
    if encoding.is_matrix or len(labels) != encoding.width:
        return len(labels) == encoding.width
    wanted = encoding.columns
    is_same = labels == wanted or list(map(str, labels)) == wanted
    return is_same and len(wanted) == len(encoding.numbers)


def matching_view(frame: Any, encoding: Encoding) -> ndarray | None:
    """Return the matrix, if its columns are the model's features. It may hold NaN."""
    if not is_frame(frame) or not encoding.is_plain or encoding.missing == "impute":
        return None
    return _view(frame) if are_the_features(frame.columns.tolist(), encoding) else None


def unwrap(data: Any, encoding: Encoding, resources: Resources) -> Any:
    """Return the matching view if it holds no NaN, and otherwise the data as it came."""
    matrix = matching_view(data, encoding)
    if matrix is None or (matrix.dtype.kind == "f" and _finite_means(matrix, resources) is None):
        return data
    return matrix


def view_to_fit(
    frame: Any, options: ColumnOptions, resources: Resources
) -> tuple[ndarray, Encoding] | None:
    """Return the matrix, and the encoding that a survey of its columns would give."""
    if options.needs_table or options.hash_bits or (matrix := _view(frame)) is None:
        return None
    labels = frame.columns.tolist()
    names = list(map(str, labels))
    if len(set(names)) < len(names) or any(name.startswith(INDEX_PREFIX) for name in names):
        return None
    # Integers may be ids, which only a survey finds.
    if matrix.dtype.kind != "f" or (means := _finite_means(matrix, resources)) is None:
        return None
    numbers = [NumberColumn(name, None, [means[j]], []) for j, name in enumerate(names)]
    is_named = all(isinstance(label, str) for label in labels)
    return matrix, Encoding(len(names), is_named, options.missing, names, numbers)
