"""The same rows in each container that users bring."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp

from .datasets import as_table


def _files(count, **options):
    def write(data, folder):
        table, size = as_table(data, label=False), -(-len(data.y) // count)
        for k in range(count):
            pq.write_table(table.slice(k * size, size), folder / f"{k:04}.parquet", **options)
        return folder

    return write


def _int8(data, _):
    data.X = np.round(2 * data.X).astype(np.int8)
    return data.X


def _csr(data, _):
    data.X = np.where(np.abs(data.X) > 1.3, data.X, 0)
    return sp.csr_matrix(data.X)


def _text_labels(data, _):
    data.extra["y"] = np.array(["no", "yes"], object)[data.y]
    return data.X


def _weights(data, _):
    data.extra["weights"] = np.ones(len(data.y))  # so that the optimum is the same
    return data.X


CONTAINERS = {
    "C float32": lambda data, _: data.X,
    "F float32": lambda data, _: np.asfortranarray(data.X),
    "C float64": lambda data, _: data.X64,
    "int8": _int8,
    "pandas": lambda data, _: as_table(data, label=False).to_pandas(),
    "pandas, row by row": lambda data, _: pd.DataFrame(data.X, copy=False).add_prefix("x"),
    "polars": lambda data, _: pl.from_arrow(as_table(data, label=False)),
    "Arrow": lambda data, _: as_table(data, label=False),
    "list column": lambda data, _: pa.table(
        {"x": pa.FixedSizeListArray.from_arrays(data.X.ravel(), data.X.shape[1])}
    ),
    "tiny row groups": _files(1, row_group_size=1000),
    "one row group": _files(1, row_group_size=2**26),
    "1,000 files": _files(1000),
    "CSR": _csr,
    "text labels": _text_labels,
    "weights": _weights,
}


def for_peer(data):
    """What a scikit-learn user must do to the container is part of the peer's time."""
    given = data.extra["given"]
    if isinstance(given, pa.Table) and given.column_names == ["x"]:
        return given["x"].chunk(0).values.to_numpy().reshape(data.X.shape)
    return pd.read_parquet(given) if isinstance(given, Path) else given


def contained(make, container):
    def build(scale, folder):
        data = make(scale, folder)
        data.extra["given"] = CONTAINERS[container](data, folder)
        return data

    return build


def held(data):
    """What reading the container must touch. A table in memory has the bytes of its matrix."""
    given = data.extra["given"]
    return given if isinstance(given, Path | np.ndarray) or sp.issparse(given) else data.X
