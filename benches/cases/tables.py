"""From Parquet files, written with pyarrow's defaults unless a case says otherwise."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import linear_model

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import as_table, error_rate, excess, logistic, separable
from ..peers import TOLERANCES, reading_alone


def in_parquet(make, **options):
    def write(scale, folder):
        data = make(scale, folder)
        data.extra.update(path=folder / "data.parquet", out=folder / "scores.parquet")
        pq.write_table(as_table(data), data.extra["path"], **options)
        return data

    return write


def _batch_loop(data):
    model = linear_model.Perceptron(shuffle=False)
    for batch in pq.ParquetFile(data.extra["path"]).iter_batches():
        *features, labels = (column.to_numpy() for column in batch.columns)
        model.partial_fit(np.column_stack(features), labels, classes=[-1, 1])
    return model


def _through_pandas(model, data, dtype=None):
    frame = pd.read_parquet(data.extra["path"])
    labels = frame.pop("label")
    return model.fit(frame.to_numpy(dtype), labels)


def _logistic_peer(solver):
    def run(data, tol):
        return _through_pandas(
            linear_model.LogisticRegression(solver=solver, tol=tol), data, np.float64
        )

    return Peer(run, TOLERANCES, target=10)


def _read(data):
    return pq.read_table(data.extra["path"])


def one_epoch(name, peers, **params):
    def ours(data):
        model = fp.Perceptron(solver="rosenblatt", max_iter=1, **params)
        return model.fit(data.extra["path"], "label")

    peers |= {"read_table alone": Peer(_read, target=1 / 1.5, judged=False)}
    data = in_parquet(separable(4_000_000, 32, margin=0))
    return Case(
        f"One epoch from Parquet{name}",
        data,
        ours,
        peers,
        error_rate,
        0.03,
        QUICK_TOO,
        peer_rounds=3,
    )


def _with_model(scale, folder):
    data = in_parquet(logistic(4_000_000, 32))(scale, folder)
    data.extra["model"] = fp.LogisticPerceptron().fit(data.extra["path"], "label")
    data.extra["model"].predict_to(data.extra["path"], data.extra["out"])
    data.extra["scores"] = pq.read_table(data.extra["out"])
    return data


def _read_and_write(data):
    pq.read_table(data.extra["path"], columns=[f"x{j}" for j in range(32)])
    pq.write_table(data.extra["scores"], data.extra["out"], use_dictionary=["prediction"])


def _score_error(data, _):
    model = data.extra["model"]
    written = pq.read_table(data.extra["out"], schema=pa.schema({"score": pa.float64()}))["score"]
    return np.abs(written.to_numpy() - data.X64 @ model.coef_[0] - model.intercept_).max()


CASES = [
    one_epoch("", {"iter_batches + partial_fit": Peer(_batch_loop, target=4)}, shuffle=False),
    one_epoch(", 256 MB limit", {}, shuffle=False, memory_limit="256MB"),
    Case(
        "Parquet to Perceptron, 4M × 32",
        in_parquet(separable(4_000_000, 32, margin=0.005)),
        lambda data: fp.Perceptron().fit(data.extra["path"], "label"),
        {
            "read_parquet + scikit-learn": Peer(
                lambda data: _through_pandas(linear_model.Perceptron(), data),
                target=10,
                judged=False,
            )
        },
        error_rate,
        0,
        peer_rounds=1,
    ),
    Case(
        "Parquet to logistic, 4M × 32",
        in_parquet(logistic(4_000_000, 32)),
        lambda data: fp.LogisticPerceptron().fit(data.extra["path"], "label"),
        {
            f"read_parquet + scikit-learn {solver}": _logistic_peer(solver)
            for solver in ("lbfgs", "newton-cholesky")
        }
        | reading_alone(lambda data: data.extra["path"]),
        excess,
        1e-8,
        QUICK_TOO,
    ),
    Case(
        "predict_to, 4M × 32",
        _with_model,
        lambda data: data.extra["model"].predict_to(data.extra["path"], data.extra["out"]),
        {"reading and writing alone": Peer(_read_and_write, target=1 / 1.5, judged=False)},
        _score_error,
        1e-12,
        QUICK_TOO,
        peer_rounds=3,
    ),
]
