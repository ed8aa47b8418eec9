"""Recognising what the user passed. Each library is imported only when its object turns up."""

import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..runtime.resources import Resources
from . import formats, memory, queries, stream
from .base import Source
from .listing import list_files
from .matrix import MatrixSource, as_matrix, is_frame, plain_matrix


def _is_location(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def open_files(locations: Sequence[Any], resources: Resources, names: Sequence[str]) -> Source:
    files = list_files(locations)
    if files[0].format == formats.CSV:
        from .csv import open_csv

        return open_csv(files, resources, names)
    if files[0].format == formats.LIBSVM:
        from .libsvm import LibsvmSource

        return LibsvmSource(files, resources)
    if files[0].format == formats.IPC:
        from .ipc import open_ipc

        return open_ipc(files, resources)
    from .parquet import ParquetSource

    return ParquetSource(files, resources)


def derives_from(data: Any, library: str, name: str) -> bool:
    return any(c.__name__ == name and library in c.__module__ for c in type(data).__mro__)


def _as_table(data: Any) -> Any:
    if isinstance(data, list | tuple) and data and isinstance(data[0], pa.RecordBatch):
        return pa.Table.from_batches(data)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.table(data) if pa.types.is_struct(data.type) else pa.table({"x": data})
    return pa.Table.from_batches([data]) if isinstance(data, pa.RecordBatch) else data


def open_source(data: Any, resources: Resources, names: Sequence[str] = ()) -> Source:
    """Open anything that holds rows. `names` are columns that the caller is going to ask for."""
    if (matrix := plain_matrix(data)) is not None:
        return MatrixSource(matrix, resources, data if is_frame(data) else None)
    if _is_location(data):
        return open_files([data], resources, names)
    if isinstance(data, list | tuple) and data and all(map(_is_location, data)):
        return open_files(data, resources, names)
    if isinstance(data := _as_table(data), pa.Table):
        return memory.TableSource(data, resources)
    if is_frame(data):
        return memory.from_pandas(data, resources)
    if derives_from(data, "polars", "DataFrame"):
        return queries.from_polars(data, resources)
    if derives_from(data, "polars", "LazyFrame"):
        return queries.from_lazy_polars(data, resources)
    if derives_from(data, "duckdb", "DuckDBPyRelation"):
        return queries.from_relation(data, resources)
    if derives_from(data, "pyarrow", "Dataset"):
        from .datasets import open_dataset

        return open_dataset(data, resources)
    if derives_from(data, "pyarrow", "Scanner"):
        data = data.to_reader()
    if derives_from(data, "dask", "DataFrame"):
        raise TypeError("a Dask DataFrame needs client=, a dask.distributed.Client")
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        return stream.from_reader(data, resources)
    matrix = as_matrix(data)  # text among the numbers, or an object that only NumPy knows
    return (MatrixSource if matrix.dtype.kind in "fiub" else memory.from_matrix)(matrix, resources)
