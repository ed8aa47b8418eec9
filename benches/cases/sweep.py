"""Every estimator, solver, container and call, on shapes that nothing was tuned to."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
from sklearn import linear_model, metrics

import fastperceptron as fp

from ..contest import Case, Peer
from ..datasets import as_table, error_rate, excess, linear, log_loss, logistic, squared_excess
from ..peers import TOLERANCES

_SGD = {"loss": "log_loss", "penalty": None, "learning_rate": "constant", "eta0": 1e-3}
_EPOCHS = {"max_iter": 5, "tol": None}
# Each solver: our estimator, the peer's (given a tolerance), the error and its bound.
SOLVERS = {
    "logistic": (
        fp.LogisticPerceptron,
        lambda tol: linear_model.LogisticRegression(tol=tol, max_iter=1000),
        excess,
        1e-8,
    ),
    "perceptron": (fp.Perceptron, lambda _: linear_model.Perceptron(), error_rate, 0.7),
    "regressor": (
        fp.PerceptronRegressor,
        lambda _: linear_model.LinearRegression(),
        squared_excess,
        1e-8,
    ),
    "rosenblatt": (
        lambda: fp.Perceptron(solver="rosenblatt", max_iter=5),
        lambda _: linear_model.Perceptron(**_EPOCHS),
        error_rate,
        0.7,
    ),
    "sgd": (
        lambda: fp.LogisticPerceptron(solver="sgd", learning_rate=1e-3, **_EPOCHS),
        lambda _: linear_model.SGDClassifier(**_SGD, **_EPOCHS),
        log_loss,
        1.5,
    ),
}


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
    data.extra["weights"] = np.ones(len(data.y))
    return data.X


CONTAINERS = {
    "C float32": lambda data, _: data.X,
    "F float32": lambda data, _: np.asfortranarray(data.X),
    "C float64": lambda data, _: data.X64,
    "int8": _int8,
    "pandas": lambda data, _: as_table(data, label=False).to_pandas(),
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


def _for_peer(data):
    """What a scikit-learn user must do to the container is part of the peer's time."""
    given = data.extra["given"]
    if isinstance(given, pa.Table) and given.column_names == ["x"]:
        return given["x"].chunk(0).values.to_numpy().reshape(data.X.shape)
    return pd.read_parquet(given) if hasattr(given, "glob") else given


def _contained(make, container):
    def build(scale, folder):
        data = make(scale, folder)
        data.extra["given"] = CONTAINERS[container](data, folder)
        return data

    return build


def _rounds(n, d):
    rounds = int(np.clip(1e6 // (n * d), 2, 30))
    return {"sets": ("sweep",), "rounds": rounds + 1, "peer_rounds": rounds - 1}


def fit(solver, n, d, container):
    ours, peer, error, bound = SOLVERS[solver]

    def train(model, X, data):
        return model.fit(X, data.extra.get("y", data.y), sample_weight=data.extra.get("weights"))

    tolerances = TOLERANCES[1:] if solver == "logistic" else (None,)
    theirs = Peer(lambda data, tol: train(peer(tol), _for_peer(data), data), tolerances, target=2)
    data = _contained((linear if solver == "regressor" else logistic)(n, d), container)
    name = f"fit {solver}, {n:,} × {d}, {container}"
    run = lambda data: train(ours(), data.extra["given"], data)  # noqa: E731
    return Case(name, data, run, {"scikit-learn": theirs}, error, bound, **_rounds(n, d))


def _peer_metrics(model, X, y):
    p = model.predict_proba(X)[:, 1]
    return {
        "accuracy": metrics.accuracy_score(y, p > 0.5),
        "auc": metrics.roc_auc_score(y, p),
        "log_loss": metrics.log_loss(y, p),
    }


# Each call: ours, the peer's, and the accuracy that its result shows.
CALLS = {
    "predict": (lambda m, X, y: m.predict(X),) * 2
    + (lambda data, found: np.mean(found == data.y),),
    "predict_proba": (lambda m, X, y: m.predict_proba(X),) * 2
    + (lambda data, p: np.mean((p[:, 1] > 0.5) == data.y),),
    "evaluate": (
        lambda m, X, y: m.evaluate(X, y),
        _peer_metrics,
        lambda _, found: found["accuracy"],
    ),
    "partial_fit": (lambda m, X, y: m.partial_fit(X, y),) * 2
    + (lambda data, m: 1 - error_rate(data, m),),
}


def call(name, n, d, container):
    ours, peer, accuracy = CALLS[name]

    def build(scale, folder):
        data = _contained(logistic(n, d), container)(scale, folder)
        data.extra["ours"] = fp.LogisticPerceptron().fit(data.extra["given"], data.y)
        data.extra["peer"] = linear_model.SGDClassifier(**_SGD, **_EPOCHS).fit(
            _for_peer(data), data.y
        )
        return data

    return Case(
        f"{name}, {n:,} × {d}, {container}",
        build,
        lambda data: ours(data.extra["ours"], data.extra["given"], data.y),
        {
            "scikit-learn": Peer(
                lambda data: peer(data.extra["peer"], _for_peer(data), data.y), target=1
            )
        },
        lambda data, found: 1 - accuracy(data, found),
        0.45,
        **_rounds(n, d),
    )


_SHAPES = [
    (100, 2),
    (150, 20),
    (3_000, 11),
    (40_000, 70),
    (6_000, 700),
    (12_000, 2_000),
    (2_500_000, 3),
]
_FEW = ("C float32", "pandas", "Arrow")
CASES = [
    *(fit(solver, n, d, "C float64") for solver in SOLVERS for n, d in _SHAPES),
    *(
        fit(solver, 300_000, 21, c)
        for solver in SOLVERS
        for c in CONTAINERS
        if (solver, c) != ("regressor", "text labels")
    ),
    *(
        fit(solver, n, d, c)
        for solver in ("logistic", "rosenblatt")
        for n, d in ((150, 20), (6_000, 700))
        for c in ("pandas", "Arrow")
    ),
    fit("logistic", 20_000_000, 5, "C float32"),
    *(call(name, 300_000, 21, c) for name in CALLS for c in list(CONTAINERS)[:12]),
    *(call(name, 150, 20, c) for name in CALLS for c in _FEW),
]
