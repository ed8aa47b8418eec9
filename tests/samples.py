"""Small data with known answers, and helpers to put rows in each container."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import scipy.sparse as sp

AND = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 0, 1])
XOR = AND[0], np.array([0, 1, 1, 0])
ALIENS = [[3, 0], [0, 2], [1, 3], [2, 1]], ["happy", "sad", "sad", "happy"]
# The unpenalised optimum is w = ln 9, b = −ln 3, so p is 0.25 and 0.75.
G = np.repeat([0.0, 1.0], 40)[:, None], np.repeat([0, 1, 0, 1], [30, 10, 10, 30])


def noisy(n, d, classes=2, seed=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    z = X @ rng.normal(size=(d, classes)) * 1.5 / np.sqrt(d)
    return X, (z + rng.gumbel(size=z.shape)).argmax(axis=1)


def skewed(X, seed=2):
    """The same information in correlated columns of very different scales, off centre."""
    rng, d = np.random.default_rng(seed), X.shape[1]
    return (X @ (np.eye(d) + 2 * rng.random((d, d))) + rng.normal(0, 10, d)) * np.logspace(-2, 3, d)


def table(X, y=None, chunk=None):
    columns = {f"c{j}": np.ascontiguousarray(column) for j, column in enumerate(np.asarray(X).T)}
    whole = pa.table(columns | ({} if y is None else {"label": y}))
    return pa.Table.from_batches(whole.to_batches(chunk), whole.schema)


def weights(model):
    return np.c_[np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)]


def _written(write, name):
    def make(X, chunk, folder):
        write(table(X), folder / name, chunk)
        return folder / name

    return make


def _parts(X, chunk, folder):
    for k, batch in enumerate(table(X).to_batches(max(chunk, len(X) // 9))):
        pq.write_table(pa.table(batch), folder / f"part-{k:03}.parquet")
    return str(folder / "part-*.parquet")


def _untidy_csr(X, chunk, folder):
    """Each value is split in two exact halves, and the columns run backwards."""
    n, d = X.shape
    indices = np.tile(np.arange(d)[::-1], 2 * n).astype(np.int64)
    values = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sp.csr_array((values, indices, np.arange(n + 1) * 2 * d), X.shape)


def _duckdb(X, chunk, folder):
    import duckdb

    return duckdb.connect().from_arrow(table(X, chunk=chunk))


CONTAINERS = {
    "C": lambda X, *_: X,
    "F": lambda X, *_: np.asfortranarray(X),
    "strided": lambda X, *_: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X, *_: X.astype(">f8"),
    "lists": lambda X, *_: X.tolist(),
    "csr": lambda X, *_: sp.csr_array(X),
    "csc": lambda X, *_: sp.csc_matrix(X),
    "untidy csr": _untidy_csr,
    "arrow": lambda X, chunk, _: table(X, chunk=chunk),
    "sliced": lambda X, chunk, _: table(np.r_[X[:3] + 1, X], chunk=chunk).slice(3),
    "list column": lambda X, *_: pa.table({"x": X.tolist()}),
    "stream": lambda X, chunk, _: table(X, chunk=chunk).to_reader(),
    "pandas": lambda X, *_: pd.DataFrame(X),
    "polars": lambda X, chunk, _: pl.from_arrow(table(X, chunk=chunk), rechunk=False),
    "lazy": lambda X, *_: pl.from_arrow(table(X)).lazy(),
    "duckdb": _duckdb,
    "parquet": _written(lambda t, path, n: pq.write_table(t, path, row_group_size=n), "x.parquet"),
    "parts": _parts,
    "mapped": _written(
        lambda t, path, n: feather.write_feather(t, path, "uncompressed", chunksize=n), "x.arrow"
    ),
    "feather": _written(
        lambda t, path, n: feather.write_feather(t, path, "lz4", chunksize=n), "x.feather"
    ),
}


def start_python(script, *args, **variables):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | variables, **pipes)


def finish(process):
    try:
        out, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run_python(script, *args, **variables):
    return finish(start_python(script, *args, **variables))
