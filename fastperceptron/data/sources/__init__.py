"""Recognising what the user passed. Each library is imported only when its object turns up."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..resources import Resources
from . import memory, stream
from .base import Source
from .matrix import MatrixSource, as_matrix, is_numeric


def _is_location(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _open_files(locations: Sequence[Any], resources: Resources) -> Source:
    from .listing import format_of, list_files

    files = list_files(locations)
    match format_of(files):
        case "csv":
            from .csv import CsvSource

            return CsvSource(files, resources)
        case "ipc":
            from .ipc import open_ipc

            return open_ipc(files, resources)
    from .parquet import ParquetSource

    return ParquetSource(files, resources)


def derives_from(data: Any, library: str, name: str) -> bool:
    return any(c.__name__ == name and library in c.__module__ for c in type(data).__mro__)


def _open_table(data: Any, resources: Resources) -> Source | None:
    if _is_location(data):
        return _open_files([data], resources)
    if isinstance(data, list | tuple):
        if data and all(map(_is_location, data)):
            return _open_files(data, resources)
        if not (data and isinstance(data[0], pa.RecordBatch)):
            return None
        data = pa.Table.from_batches(data)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table(data) if pa.types.is_struct(data.type) else pa.table({"x": data})
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return memory.TableSource(data, resources)
    if derives_from(data, "pandas", "DataFrame"):
        return memory.from_pandas(data, resources)
    if derives_from(data, "polars", "DataFrame"):
        return memory.TableSource(pa.table(data), resources)
    if derives_from(data, "polars", "LazyFrame"):
        return stream.from_lazy_frame(data, resources)
    if derives_from(data, "duckdb", "DuckDBPyRelation"):
        return stream.from_relation(data, resources)
    if derives_from(data, "pyarrow", "Dataset"):
        from .datasets import open_dataset

        return open_dataset(data, resources)
    if derives_from(data, "pyarrow", "Scanner"):
        data = data.to_reader()
    if derives_from(data, "dask", "DataFrame"):
        raise TypeError("a Dask DataFrame needs client=, a dask.distributed.Client")
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "ndim", 2) == 2:
        return stream.from_reader(data, resources)
    return None


def open_source(data: Any, resources: Resources) -> Source:
    """Open anything that holds rows."""
    if not isinstance(data, np.ndarray) and (source := _open_table(data, resources)):
        return source
    matrix = as_matrix(data)
    return (MatrixSource if is_numeric(matrix) else memory.from_matrix)(matrix, resources)
