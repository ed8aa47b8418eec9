"""Whole processes: start-up, compiling, and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer, limit
from ..datasets import Data, error_rate, excess, logistic, rows

_REPORT = """
import json, re
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
weights = {"coef_": model.coef_[:, :1000].tolist(), "intercept_": model.intercept_.tolist()}
print(json.dumps({"peak_mb": peak / 1e6, **weights}))
"""
_SMALL_FIT = """
import numpy as np
from {} import {} as Model
data = np.load({!r})
model = Model().fit(data["X"], data["y"])
model.predict(data["X"])
"""
_FILE_FIT = """
import fastperceptron as fp
model = fp.LogisticPerceptron({}).fit({!r}, "label")
"""


def python(script, **variables):
    """Run a script that makes a `model`. Returns its weights, and the peak memory."""
    command = [sys.executable, "-c", script + _REPORT]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(**{name: np.array(own) for name, own in json.loads(done.stdout).items()})


def fit_file(path, params=""):
    return python(_FILE_FIT.format(params, str(path)))


def _small(scale, folder):
    data = logistic(1000, 10, dtype=np.float64)(scale, folder)
    np.savez(path := str(folder / "data.npz"), X=data.X, y=data.y)
    data.extra["ours"] = _SMALL_FIT.format("fastperceptron", "LogisticPerceptron", path)
    data.extra["peer"] = _SMALL_FIT.format("sklearn.linear_model", "LogisticRegression", path)
    return data


def _first_time_ever(data):
    with tempfile.TemporaryDirectory() as empty:
        return python(data.extra["ours"], NUMBA_CACHE_DIR=empty)


def _sklearn_process(data):
    return python(data.extra["peer"])


def _five_gigabytes(scale, folder):
    paths = {"all": folder / "all.parquet", "tenth": folder / "tenth.parquet"}
    for path, count in zip(paths.values(), (40_000_000, 4_000_000), strict=True):
        fp.write_separable(path, rows(count, scale), 32, noise=0.1)
    data = Data(*fp.make_separable(100_000, 32, noise=0.1), paths)  # the first rows of both
    data.shape = rows(40_000_000, scale), 32
    return data


def bounded(name, params):
    def fit(path):
        result = fit_file(path, f'memory_limit="256MB", {params}')
        assert result.peak_mb < 256 + 350
        return result

    return Case(
        f"5 GB in 256 MB, {name}",
        _five_gigabytes,
        lambda data: fit(data.extra["all"]),
        {"a tenth of the rows": limit(lambda data: fit(data.extra["tenth"]), 11)},
        error_rate,
        0.11,
        ("long",),
    )


CASES = [
    Case(
        "New process, with kernels cached",
        _small,
        lambda data: python(data.extra["ours"]),
        {"scikit-learn": Peer(_sklearn_process, 1)},
        excess,
        1e-6,
        QUICK_TOO,
    ),
    Case(
        "New process, the first time ever",
        _small,
        _first_time_ever,
        {"a process with scikit-learn": limit(_sklearn_process, 6)},
        excess,
        1e-6,
    ),
    bounded("defaults", ""),
    bounded("one shuffled SGD pass", 'solver="sgd", max_iter=1'),
]
