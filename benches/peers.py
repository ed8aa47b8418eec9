"""The peers that several cases share, each with the settings to try for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import issparse
from sklearn import linear_model

from .contest import LIMIT, Peer

TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


def _logistic(module, solver, wide):
    def run(data, tol):
        # A fit that needs more steps than this is many times slower than the best peer.
        steps = 16 if solver == "newton-cholesky" else 60
        model = import_module(module).LogisticRegression(solver=solver, tol=tol, max_iter=steps)
        return model.fit(data.X64 if wide else data.X, data.y)

    return run


def _glum(data, tol):
    model = import_module("glum").GeneralizedLinearRegressor(
        family="binomial", alpha=1 / len(data.y), l1_ratio=0, gradient_tol=tol
    )
    return model.fit(data.X64, data.y > 0)


def logistic_peers(target, solvers=("lbfgs", "newton-cholesky"), others=True):
    """The float64 copy is made before the clock starts."""
    peers = {
        f"scikit-learn {solver}, float{64 if wide else 32}": Peer(
            _logistic("sklearn.linear_model", solver, wide), TOLERANCES, target=target
        )
        for solver in solvers
        for wide in (False, True)
    }
    if others:
        intel = _logistic("sklearnex.linear_model", "lbfgs", wide=True)
        peers["scikit-learn-intelex"] = Peer(intel, TOLERANCES[1::2], "sklearnex", 10)
        peers["glum"] = Peer(_glum, TOLERANCES[::2], "glum", 10)
    return peers


def sklearn_fit(name, target, judged=True, **params):
    def run(data):
        return getattr(linear_model, name)(**params).fit(data.X, data.y)

    return {f"scikit-learn {name}": Peer(run, target=target, judged=judged)}


def _read_matrix(matrix):
    """The fastest scan that NumPy has, on all the cores once that pays."""
    arrays = (matrix.data, matrix.indices) if issparse(matrix) else (matrix.ravel("K"),)
    words = [array.view(np.uint8) for array in arrays]
    if words[0].size < 2**23:
        return [part.max() for part in words]
    with ThreadPoolExecutor(cores := os.cpu_count()) as pool:
        return [list(pool.map(np.max, np.array_split(part, cores))) for part in words]


def reading_alone(held=lambda data: data.X):
    """One read of what `held` returns: a matrix, or the path of Parquet data."""

    def run(data):
        rows = held(data)
        return pq.read_table(rows) if isinstance(rows, Path) else _read_matrix(rows)

    return {LIMIT: Peer(run, judged=False)}
