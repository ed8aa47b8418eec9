"""Tables that are already in memory: Arrow, pandas, polars."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError
from ..buffers import from_numpy
from ..resources import Resources
from .base import (
    MIN_BATCH_ROWS,
    Batch,
    Source,
    even_ranges,
    join_batches,
    pandas_index_columns,
)


class TableSource(Source):
    """An Arrow table, read where it lies. Only runs of small chunks are copied, to join them."""

    first_row = 0

    def __init__(self, table: pa.Table, resources: Resources) -> None:
        super().__init__(resources)
        self.table, self.schema, self.n_rows = table, table.schema, table.num_rows
        self.index_columns = pandas_index_columns(self.schema)

    def select(self, columns: list[str]) -> None:
        table = self.table if columns == self.schema.names else self.table.select(columns)
        most = MIN_BATCH_ROWS
        if table.num_rows > most:
            most = max(most, self.resources.batch_bytes * table.num_rows // (table.nbytes + 1))
        self._partitions: list[tuple[list[pa.RecordBatch], int]] = []
        row = joined = 0
        for batch in table.to_batches():
            for start, stop in even_ranges(batch.num_rows, most):
                piece = batch if stop - start == batch.num_rows else batch[start:stop]
                is_small = batch.num_rows < MIN_BATCH_ROWS // 2
                if is_small and 0 < joined < most:
                    self._partitions[-1][0].append(piece)
                else:
                    self._partitions.append(([piece], row))
                    joined = 0
                row += piece.num_rows
                joined += piece.num_rows if is_small else 0
        self.n_partitions = len(self._partitions)
        self.decodes = any(len(pieces) > 1 for pieces, _ in self._partitions)

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        pieces, row = self._partitions[partition]
        if len(columns) < pieces[0].num_columns:
            pieces = [piece.select(columns) for piece in pieces]
        yield Batch(join_batches(pieces), self.first_row + row)


def _as_arrow(values: Any, name: str) -> pa.Array:
    """Convert one column. NumPy numbers are shared, NaN included."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        if values.dtype.itemsize > 8 or not values.dtype.isnative:
            values = values.astype(np.float64)
        return from_numpy(values)
    if values.dtype.kind == "c":
        raise DataError(f"column {name!r}: Complex data not supported")
    if hasattr(values.dtype, "fill_value"):  # pandas' sparse columns
        return _as_arrow(np.asarray(values), name)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        # Mixed objects. As text they meet the same checks as a column of a CSV file.
        return pa.array([None if _is_missing(value) else str(value) for value in values])


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def from_pandas(frame: Any, resources: Resources) -> TableSource:
    labels = frame.columns.tolist()
    # The public ways build a Series for each column, which costs more than scoring a small frame.
    columns = list(zip(map(str, labels), frame._iter_column_arrays(), strict=True))
    index = [name for name in frame.index.names if name is not None and name not in labels]
    columns += [(str(name), frame.index.get_level_values(name)) for name in index]
    names = [name for name, _ in columns]
    table = pa.Table.from_arrays([_as_arrow(column, name) for name, column in columns], names)
    source = TableSource(table, resources)
    source.nan_is_null = True
    source.index_columns = [*source.index_columns, *map(str, index)]
    source.named = all(isinstance(name, str) for name in labels)
    return source


def from_matrix(matrix: np.ndarray, resources: Resources) -> TableSource:
    """Turn a matrix into columns x0, x1, …, for when they need a table's treatment."""
    names = [f"x{j}" for j in range(matrix.shape[1])]
    columns = [_as_arrow(column, name) for name, column in zip(names, matrix.T, strict=True)]
    source = TableSource(pa.Table.from_arrays(columns, names), resources)
    source.named = False
    return source
