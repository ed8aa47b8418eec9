"""Small batches of plain numbers, for which setting up a source would outlast the work.

Nothing here explains bad features. It returns None, or lets NaN through to spoil a result, and the
caller then takes the general path, which does.
"""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import DataError
from . import arrow
from .block import Block
from .dataset import Dataset
from .encoding import Encoding
from .frames import are_the_features, is_frame
from .rows import ROW_DTYPES, Rows, from_scipy, frozen
from .sources.matrix import as_matrix, is_sparse
from .supervision import read_few

_MOST_VALUES = 2**16
_POLARS_NUMBERS = {"Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt32"}


def _arrow_values(table: Any, columns: list[str], label: str | None) -> ndarray | None:
    batches = table.to_batches() if type(table) is pa.Table else [table]
    if len(batches) != 1:
        return None
    batch, names = batches[0], table.schema.names
    if label in names:
        batch = batch.remove_column(names.index(label))
        names.remove(label)
    types = {kind.id for kind in batch.schema.types}
    if names != columns or not types <= arrow.NATIVE.keys():
        return None
    try:
        values = batch.to_tensor().to_numpy()
    except pa.ArrowException:  # there are nulls
        return None
    return values if len(types) == 1 or values.dtype == float else None


def _table_values(table: Any, encoding: Encoding, label: str | None) -> ndarray | None:
    kind, most_rows = type(table), _MOST_VALUES // encoding.width
    if is_frame(table):
        fits = len(table) <= most_rows and are_the_features(table.columns.tolist(), encoding)
        return table.to_numpy() if fits else None
    if kind in (pa.Table, pa.RecordBatch):
        fits = len(table) <= most_rows and encoding.width == len(encoding.numbers)
        return _arrow_values(table, encoding.columns, label) if fits and encoding.named else None
    if kind is getattr(sys.modules.get("polars"), "DataFrame", None):
        fits = len(table) <= most_rows and are_the_features(table.columns, encoding)
        fits = fits and {type(stored).__name__ for stored in table.dtypes} <= _POLARS_NUMBERS
        return table.to_numpy() if fits else None
    if kind is list and 0 < len(table) <= most_rows and type(table[0]) is list:
        with suppress(ValueError):  # the rows differ in length
            return np.array(table)
    return None


def _sparse_rows(matrix: Any, encoding: Encoding) -> Rows | None:
    if matrix.format != "csr" or matrix.shape[1:] != (encoding.width,):
        return None
    count = matrix.shape[0]
    if not 0 < count <= _MOST_VALUES - len(matrix.data) or encoding.missing == "impute":
        return None
    with suppress(arrow.CellError, DataError):
        entries = arrow.canonical(from_scipy(as_matrix(matrix)), encoding.width)
        return Rows(None, entries, count, encoding.width)
    return None


def small_rows(data: Any, encoding: Encoding, label: str | None = None) -> Rows | None:
    """Return the rows, if they are few and their columns are the features as they stand."""
    if not encoding.is_plain:
        return None
    if type(data) is not ndarray:
        if is_sparse(data):
            return _sparse_rows(data, encoding)
        if (data := _table_values(data, encoding, label)) is None:
            return None
    if not (data.ndim == 2 and 0 < data.size <= _MOST_VALUES and data.shape[1] == encoding.width):
        return None
    if data.dtype not in ROW_DTYPES:
        return Rows.of_matrix(data.view(np.uint8)) if data.dtype == bool else None
    return Rows(frozen(np.ascontiguousarray(data)), None, *data.shape)


def small_dataset(
    data: Any, y: Any, sample_weight: Any, encoding: Encoding, classes: ndarray | None
) -> Dataset | None:
    label = y if type(y) is str else None
    if (rows := small_rows(data, encoding, label)) is None:
        return None
    if label is not None:
        if type(data) not in (pa.Table, pa.RecordBatch) or data.num_columns == rows.width:
            return None
        y = data.column(label)
    if (found := read_few(y, sample_weight, classes, rows.count)) is None:
        return None
    targets, weights, tally = found
    d = n_dense = rows.width
    entries: float = d
    if rows.sparse is not None:
        n_dense, entries = 0, data.nnz / rows.count
    return Dataset(
        rows.count, d, n_dense, d, entries, tally, [], block=Block(rows, targets, weights)
    )
