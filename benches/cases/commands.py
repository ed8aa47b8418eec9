"""The command line, each time in a new process, against the script that it replaces."""

import json
import subprocess
import sys

import joblib
import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression

import fastperceptron as fp

from ..contest import Case, Peer
from ..datasets import excess, logistic
from .tables import in_parquet

_READ = """
import joblib, pandas as pd
frame = pd.read_parquet("data.parquet")
y, X = frame.pop("label"), frame.to_numpy()
"""
_TRAIN = """
from sklearn.linear_model import LogisticRegression
joblib.dump(LogisticRegression(tol=1e-5).fit(X, y), "new.joblib")
"""
_PREDICT = """
z = joblib.load("model.joblib").decision_function(X)
from scipy.special import expit
pd.DataFrame({"prediction": z > 0, "score": z, "probability": expit(z)}).to_parquet("out.parquet")
"""
_EVALUATE = """
from sklearn import metrics
p = joblib.load("model.joblib").predict_proba(X)[:, 1]
metrics.accuracy_score(y, p > 0.5), metrics.roc_auc_score(y, p), metrics.log_loss(y, p)
"""
_GENERATE = """
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
rng = np.random.default_rng(0)
X = rng.standard_normal((21, {rows}), np.float32)
columns = {{f"x{{j}}": x for j, x in enumerate(X)}} | {{"label": rng.normal(size=21) @ X > 0}}
pq.write_table(pa.table(columns), "out.parquet", compression="none", use_dictionary=False)
"""


def _python(data, *args):
    done = subprocess.run(
        [sys.executable, *args], cwd=data.extra["path"].parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def _with_models(rows):
    def make(scale, folder):
        data = in_parquet(logistic(rows, 21))(scale, folder)
        fp.LogisticPerceptron().fit(data.extra["path"], "label").save(folder / "model.fp")
        joblib.dump(LogisticRegression().fit(data.X, data.y), folder / "model.joblib")
        return data

    return make


def _beside(data, name):
    return data.extra["path"].with_name(name)


def _trained_excess(data, _):
    return excess(data, fp.load(_beside(data, "new.fp")))


def _written_mistakes(data, _):
    return np.mean(pq.read_table(_beside(data, "out.parquet"))["prediction"].to_numpy() != data.y)


def _inseparable(data, _):
    return fp.Perceptron().fit(_beside(data, "out.parquet"), "label").stop_reason_ != "separated"


def command(rows, line, script, error, bound, target=1):
    return Case(
        f"fastperceptron {line.split()[0]}, {rows:,} × 21",
        _with_models(rows),
        lambda data: json.loads(_python(data, "-m", "fastperceptron", *line.split(), "--json")),
        {"a script": Peer(lambda data: _python(data, "-c", script), target=target, judged=False)},
        error,
        bound,
        ("sweep",),
        rounds=3,
        peer_rounds=3,
    )


def commands(rows):
    train, generate = (
        "train data.parquet --label label -o new.fp",
        f"generate out.parquet --rows {rows} --features 21",
    )
    return [
        command(rows, train, _READ + _TRAIN, _trained_excess, 1e-8, target=2),
        command(
            rows,
            "predict model.fp data.parquet -o out.parquet",
            _READ + _PREDICT,
            _written_mistakes,
            0.3,
        ),
        command(
            rows,
            "evaluate model.fp data.parquet",
            _READ + _EVALUATE,
            lambda _, found: 1 - found["accuracy"],
            0.3,
        ),
        command(rows, generate, _GENERATE.format(rows=rows), _inseparable, 0),
    ]


CASES = [*commands(5_000), *commands(3_000_000)]
