"""Whole processes: start-up, compiling, and peak memory."""

import json
import os
import subprocess
import sys
import tempfile

import pyarrow.parquet as pq

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import clicks, rows

_REPORT = """
import json, re
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps({"error": float(error), "peak_mb": peak / 1e6}))
"""
_SMALL_FIT = """
import numpy as np
from {module} import {name}
X = np.random.default_rng(0).normal(size=(1000, 10))
y = X[:, 0] > 0
error = np.mean({name}().fit(X, y).predict(X) != y)
"""
_OURS_SMALL = _SMALL_FIT.format(module="fastperceptron", name="LogisticPerceptron")
_PEER_SMALL = _SMALL_FIT.format(module="sklearn.linear_model", name="LogisticRegression")
_OURS_FILE = """
import fastperceptron as fp
model = fp.LogisticPerceptron({params}).fit({path!r}, "label")
error = model.history_["loss"][-1].as_py()
"""
_PEER_TABLE = """
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
frame = pd.read_parquet({path!r})
y = frame.pop("label")
numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
steps = [("n", numbers, frame.columns[:13]), ("t", OneHotEncoder(), frame.columns[13:])]
X = ColumnTransformer(steps).fit_transform(frame)
model = LogisticRegression(max_iter=1000).fit(X, y)
error = log_loss(y[:100_000], model.predict_proba(X[:100_000]))
"""


def python(script, **variables):
    command = [sys.executable, "-c", script + _REPORT]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fit_file(path, params=""):
    return python(_OURS_FILE.format(params=params, path=str(path)))


def _first_time_ever(_):
    with tempfile.TemporaryDirectory() as empty:
        return python(_OURS_SMALL, NUMBA_CACHE_DIR=empty)


def _error(_, result):
    return result["error"]


def start_up(name, ours, target, **options):
    peers = {"scikit-learn": Peer(lambda _: python(_PEER_SMALL), target=target)}
    return Case(
        f"New process, {name}",
        lambda *_: None,
        ours,
        peers,
        _error,
        0.02,
        rounds=3,
        peer_rounds=3,
        **options,
    )


def _clicks_file(scale, folder):
    pq.write_table(clicks(rows(5_000_000, scale)), folder / "clicks.parquet")
    return str(folder / "clicks.parquet")


def _five_gigabytes(scale, folder):
    paths = {"all": str(folder / "all.parquet"), "tenth": str(folder / "tenth.parquet")}
    for path, count in zip(paths.values(), (40_000_000, 4_000_000), strict=True):
        fp.write_separable(path, rows(count, scale), 32, noise=0.1)
    return paths


def bounded(name, params):
    def fit(path):
        result = fit_file(path, f'memory_limit="256MB", {params}')
        assert result["peak_mb"] < 256 + 350
        return result

    peers = {"a tenth of the rows": Peer(lambda paths: fit(paths["tenth"]), target=1 / 11)}
    return Case(
        f"5 GB under a 256 MB limit, {name}",
        _five_gigabytes,
        lambda paths: fit(paths["all"]),
        peers,
        _error,
        0.5,
        rounds=1,
        sets=("long",),
    )


CASES = [
    start_up("warm kernel cache", lambda _: python(_OURS_SMALL), 1, sets=QUICK_TOO),
    start_up("first time ever", _first_time_ever, 1 / 6),
    Case(
        "5M rows with nulls and text, Parquet to model",
        _clicks_file,
        fit_file,
        {
            "pandas + ColumnTransformer": Peer(
                lambda path: python(_PEER_TABLE.format(path=path)), target=10
            )
        },
        _error,
        0.56,
        rounds=2,
        peer_rounds=1,
        sets=("long",),
    ),
    bounded("defaults", ""),
    bounded("one shuffled SGD pass", 'solver="sgd", max_iter=1'),
]
