"""Tables that are already in memory: Arrow, pandas, polars."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import DataError
from ..features.arrays import from_numpy
from ..runtime.resources import Resources
from .base import (
    MIN_BATCH_ROWS,
    Batch,
    Partition,
    Source,
    batch_rows,
    even_ranges,
    join_batches,
    pandas_index_columns,
)


class TableSource(Source):
    """An Arrow table, read where it lies. Only runs of small chunks are copied, to join them."""

    def __init__(
        self,
        table: pa.Table,
        resources: Resources,
        *,
        path: str | None = None,
        named: bool = True,
        nan_is_null: bool = False,
        index_columns: Sequence[str] = (),
    ) -> None:
        super().__init__(resources)
        self.table, self.schema, self.n_rows = table, table.schema, table.num_rows
        self.index_columns = [*pandas_index_columns(self.schema), *index_columns]
        self.addresses = [path] if path else []
        self.named, self.nan_is_null = named, nan_is_null

    def partitions(self, columns: list[str]) -> list[Partition]:
        table = self.table if columns == self.schema.names else self.table.select(columns)
        most = MIN_BATCH_ROWS
        if table.num_rows > most:
            row_bytes = (table.nbytes + 1) / table.num_rows
            most = batch_rows(self.resources.batch_bytes, row_bytes, 8 * len(columns))
        partitions: list[Partition] = []
        row = joined = 0
        for batch in table.to_batches():
            for start, stop in even_ranges(batch.num_rows, most):
                piece = batch if stop - start == batch.num_rows else batch[start:stop]
                is_small = batch.num_rows < MIN_BATCH_ROWS // 2
                if not (is_small and 0 < joined < most):
                    partitions.append(Partition(row, 0, []))
                    joined = 0
                first_row, n_rows, pieces = partitions.pop()
                pieces.append(piece)
                partitions.append(Partition(first_row, n_rows + stop - start, pieces))
                row += stop - start
                joined += (stop - start) * is_small
        return partitions

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        pieces = partition.content
        if len(columns) < pieces[0].num_columns:
            pieces = [piece.select(columns) for piece in pieces]
        yield Batch(join_batches(pieces), partition.first_row, is_ours=len(pieces) > 1)

    def file_of(self, row: int) -> tuple[str, int] | None:
        return (self.addresses[0], row) if self.addresses else None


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
    columns = [(str(label), _values(series)) for label, series in frame.items()]
    index = [name for name in frame.index.names if name is not None and name not in labels]
    columns += [(str(name), _values(frame.index.get_level_values(name))) for name in index]
    arrays = [_as_arrow(values, name) for name, values in columns]
    return TableSource(
        pa.Table.from_arrays(arrays, [name for name, _ in columns]),
        resources,
        named=all(isinstance(label, str) for label in labels),
        nan_is_null=True,
        index_columns=list(map(str, index)),
    )


def _values(series: Any) -> Any:
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def columns_of(matrix: np.ndarray, names: Sequence[str]) -> pa.RecordBatch:
    """Turn a matrix into columns, for when they need a table's treatment."""
    columns = [_as_arrow(column, name) for name, column in zip(names, matrix.T, strict=True)]
    return pa.RecordBatch.from_arrays(columns, names)


def from_matrix(matrix: np.ndarray, resources: Resources) -> TableSource:
    columns = columns_of(matrix, [f"x{j}" for j in range(matrix.shape[1])])
    return TableSource(pa.Table.from_batches([columns]), resources, named=False)
