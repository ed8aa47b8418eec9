"""Small batches of plain numbers, for which setting up a source would outlast the work.

Nothing here explains bad features. It returns None, or lets NaN through to spoil a result, and the
caller then takes the general path, which does.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from . import arrow
from .block import Block
from .dataset import Dataset
from .encoding import Encoding
from .frames import is_frame
from .rows import ROW_DTYPES, Rows, frozen
from .supervision import read_few

_MOST_VALUES = 2**16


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
    is_arrow = type(table) in (pa.Table, pa.RecordBatch)
    is_pandas = is_frame(table)
    if not (is_arrow or is_pandas) or len(table) * encoding.width > _MOST_VALUES:
        return None
    if not encoding.named or encoding.width != len(encoding.numbers):
        return None
    if is_arrow:
        return _arrow_values(table, encoding.columns, label)
    return table.to_numpy() if table.columns.tolist() == encoding.columns else None


def small_rows(data: Any, encoding: Encoding, label: str | None = None) -> Rows | None:
    """Return the rows, if they are few and their columns are the features as they stand."""
    if not encoding.is_plain:
        return None
    if type(data) is not ndarray and (data := _table_values(data, encoding, label)) is None:
        return None
    fits = data.ndim == 2 and 0 < data.size <= _MOST_VALUES and data.shape[1] == encoding.width
    if not fits or data.dtype not in ROW_DTYPES:
        return None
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
    d = rows.width
    return Dataset(rows.count, d, d, d, d, tally, [], block=Block(rows, targets, weights))
