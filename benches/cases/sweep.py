"""Every estimator, solver, container and call, from tiny to large and from narrow to wide."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn import metrics
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    Perceptron,
    SGDClassifier,
    SGDRegressor,
)

import fastperceptron as fp

from ..containers import CONTAINERS, contained, for_peer, held
from ..contest import Case, Peer
from ..datasets import error_rate, excess, linear, log_loss, logistic, sparse, squared_excess
from ..peers import TOLERANCES, reading_alone

_SGD = {"loss": "log_loss", "penalty": None, "learning_rate": "constant", "eta0": 1e-3}
_EPOCHS = {"max_iter": 5, "tol": None}
_OTHER_DATA = {
    "10 classes": partial(logistic, classes=10, dtype=np.float64),
    "30 entries a row": partial(sparse, per_row=30),
}


def _train(model, X, data):
    return model.fit(X, data.extra.get("y", data.y), sample_weight=data.extra.get("weights"))


def _peer(make, target=2, **options):
    return Peer(lambda data: _train(make(), for_peer(data), data), target=target, **options)


def _logistic_peer(tolerances, solver="lbfgs"):
    def run(data, tol):
        model = LogisticRegression(solver=solver, tol=tol, max_iter=1000)
        return _train(model, for_peer(data), data)

    name = "LogisticRegression" + f", {solver}" * (solver != "lbfgs")
    return {name: Peer(run, tolerances, target=2)}


def _extra_mistakes(data, model):
    """The share of rows that are wrong, beyond those that logistic regression gets wrong."""
    if "least wrong" not in data.extra:
        data.extra["least wrong"] = error_rate(data, LogisticRegression().fit(data.X64, data.y))
    return error_rate(data, model) - data.extra["least wrong"]


class Solver(NamedTuple):
    ours: Callable
    peers: dict
    error: Callable
    bound: float
    data: Callable = logistic


SOLVERS = {
    "logistic": Solver(fp.LogisticPerceptron, _logistic_peer(TOLERANCES[1:]), excess, 1e-8),
    # The labels are noisy, and there scikit-learn's Perceptron often stops at a far worse model.
    # The fastest peer that is as good must be beaten twice over, and that one at any quality once.
    "perceptron": Solver(
        fp.Perceptron,
        _logistic_peer((1e-1, 1e-2, *TOLERANCES[:2]))
        | {
            "Perceptron": _peer(Perceptron),
            "Perceptron, at any quality": _peer(Perceptron, target=1, judged=False),
        },
        _extra_mistakes,
        0.015,
    ),
    "regressor": Solver(
        fp.PerceptronRegressor,
        {"LinearRegression": _peer(LinearRegression)},
        squared_excess,
        1e-8,
        linear,
    ),
    "gd": Solver(
        partial(fp.LogisticPerceptron, solver="gd", C=1),
        {},
        excess,
        0.01,
    ),
    "rosenblatt": Solver(
        partial(fp.Perceptron, solver="rosenblatt", max_iter=5),
        {"Perceptron": _peer(partial(Perceptron, **_EPOCHS))},
        error_rate,
        0.5,
    ),
    "sgd": Solver(
        partial(fp.LogisticPerceptron, solver="sgd", learning_rate=1e-3, **_EPOCHS),
        {"SGDClassifier": _peer(partial(SGDClassifier, **_SGD, **_EPOCHS))},
        log_loss,
        0.69,
    ),
    "regressor by sgd": Solver(
        partial(fp.PerceptronRegressor, solver="sgd", **_EPOCHS),
        {"SGDRegressor": _peer(partial(SGDRegressor, **_EPOCHS), judged=False)},
        squared_excess,
        1,
        linear,
    ),
}


def _rounds(n, d):
    rounds = int(np.clip(2e6 // (n * d), 3, 60))
    return {"sets": ("sweep",), "rounds": rounds, "peer_rounds": rounds}


def _data(make, n, d, container):
    if container in _OTHER_DATA:
        return contained(_OTHER_DATA[container](n, d), "C float32")  # which leaves it as it is
    return contained(make(n, d), container)


def fit(name, n, d, container):
    solver, newton = SOLVERS[name], {}
    if name == "logistic" and n <= 100_000:  # the full set tries Newton's method on more
        newton = _logistic_peer(TOLERANCES[1:], "newton-cholesky" if d <= 200 else "newton-cg")
    return Case(
        f"fit {name}, {n:,} × {d}, {container}",
        _data(solver.data, n, d, container),
        lambda data: _train(solver.ours(), data.extra["given"], data),
        solver.peers | newton | reading_alone(held),
        solver.error,
        solver.bound,
        **_rounds(n, d),
    )


class Call(NamedTuple):
    ours: Callable  # of the model, the container and the data
    peer: Callable | None  # None: the same
    accuracy: Callable  # of the data and the result


def _peer_metrics(model, X, data):
    p = model.predict_proba(X)[:, 1]
    return {
        "accuracy": metrics.accuracy_score(data.y, p > 0.5),
        "auc": metrics.roc_auc_score(data.y, p),
        "log_loss": metrics.log_loss(data.y, p),
    }


def _peer_scores(model, X, data):
    z = model.decision_function(X)
    scores = {"prediction": (z > 0).astype(int), "score": z, "probability": 1 / (1 + np.exp(-z))}
    pd.DataFrame(scores).to_parquet(data.extra["out"])


CALLS = {
    "predict": Call(lambda m, X, _: m.predict(X), None, lambda data, y: np.mean(y == data.y)),
    "predict_proba": Call(
        lambda m, X, _: m.predict_proba(X), None, lambda data, p: np.mean(p.argmax(1) == data.y)
    ),
    "evaluate": Call(
        lambda m, X, data: m.evaluate(X, data.y), _peer_metrics, lambda _, found: found["accuracy"]
    ),
    "partial_fit": Call(
        lambda m, X, data: m.partial_fit(X, data.y), None, lambda data, m: 1 - error_rate(data, m)
    ),
    "predict_to": Call(
        lambda m, X, data: m.predict_to(X, data.extra["out"]),
        _peer_scores,
        lambda data, _: np.mean(
            pq.read_table(data.extra["out"])["prediction"].to_numpy() == data.y
        ),
    ),
}


def call(name, n, d, container):
    ours, peer, accuracy = CALLS[name]

    def build(scale, folder):
        data = _data(logistic, n, d, container)(scale, folder)
        data.extra["out"] = folder / "_scores.parquet"
        data.extra["ours"] = fp.LogisticPerceptron().fit(data.extra["given"], data.y)
        data.extra["peer"] = SGDClassifier(**_SGD, **_EPOCHS).fit(for_peer(data), data.y)
        return data

    def theirs(data):
        return (peer or ours)(data.extra["peer"], for_peer(data), data)

    return Case(
        f"{name}, {n:,} × {d}, {container}",
        build,
        lambda data: ours(data.extra["ours"], data.extra["given"], data),
        {"SGDClassifier": Peer(theirs, target=1)} | reading_alone(held),
        lambda data, found: 1 - accuracy(data, found),
        0.7 if container == "10 classes" else 0.45,
        **_rounds(n, d),
    )


_SHAPES = [
    (100, 2),
    (150, 20),
    (700, 5),
    (3_000, 11),
    (25_000, 6),
    (40_000, 70),
    (90_000, 130),
    (6_000, 700),
    (12_000, 2_000),
    (2_500_000, 3),
]
_TABLE_SHAPES = [(150, 20), (17_000, 43), (6_000, 700)]
_OTHER_SHAPES = [
    (1_000, 20, "10 classes"),
    (70_000, 45, "10 classes"),
    (100, 2_000, "30 entries a row"),
    (1_000, 2**20, "30 entries a row"),
    (20_000, 2**16, "30 entries a row"),
]
_UNLABELLED = [name for name in CONTAINERS if name not in ("text labels", "weights")]
CASES = [
    *(fit(name, n, d, "C float64") for name in SOLVERS for n, d in _SHAPES),
    *(
        fit(name, 300_000, 21, container)
        for name, solver in SOLVERS.items()
        for container in CONTAINERS
        if (solver.data, container) != (linear, "text labels")
    ),
    *(
        fit(name, n, d, container)
        for name in ("logistic", "rosenblatt")
        for n, d in _TABLE_SHAPES
        for container in ("pandas", "polars", "Arrow")
    ),
    *(fit("logistic", *shape) for shape in _OTHER_SHAPES),
    *(
        call(name, *shape)
        for name in ("predict", "predict_proba", "partial_fit")
        for shape in _OTHER_SHAPES
    ),
    fit("logistic", 20_000_000, 5, "C float32"),
    *(call(name, 300_000, 21, container) for name in CALLS for container in _UNLABELLED),
    *(
        call(name, n, d, container)
        for name in CALLS
        for n, d in _TABLE_SHAPES[::2]
        for container in ("C float32", "pandas", "polars", "Arrow")
    ),
    call("predict_proba", 20_000_000, 5, "C float32"),
]
