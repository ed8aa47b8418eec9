"""Calls on a fitted model, large and tiny, and how passes use a second core."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, SGDClassifier

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import log_loss, logistic, scores
from ..peers import reading_alone

_TINY = {"rounds": 2000, "peer_rounds": 2000}


def _fitted(n):
    def make(scale, folder):
        data = logistic(max(n, 1000), 32)(scale, folder)
        head = data.X[:1000], data.y[:1000]
        ours = fp.LogisticPerceptron().fit(*head)
        data.extra = {"ours": ours, "peer": LogisticRegression(tol=1e-8).fit(*head)}
        data.X, data.y = data.X[:n], data.y[:n]
        return data

    return make


def _output_error(data, found):
    p = expit(scores(data, data.extra["ours"])[:, 0])
    return np.abs(found[:, 1] - p).max() if found.ndim == 2 else np.mean(found != (p > 0.5))


def method(name, n, target, **options):
    peer = Peer(lambda data: getattr(data.extra["peer"], name)(data.X), target=target)
    return Case(
        f"{name}, {n:,} × 32",
        _fitted(n),
        lambda data: getattr(data.extra["ours"], name)(data.X),
        {"scikit-learn": peer} | (reading_alone() if n > 1 else {}),
        _output_error,
        5e-3,
        QUICK_TOO,
        **({"peer_rounds": 5} | options),
    )


def stream(name, **params):
    def make(scale, folder):
        data = logistic(100, 32)(scale, folder)
        ours = fp.LogisticPerceptron(**params)
        data.extra = {
            "ours": ours,
            "peer": SGDClassifier("log_loss", learning_rate="constant", eta0=0.01),
        }
        for model in data.extra.values():  # other rows first, as in a real stream
            model.partial_fit(data.X[::2], data.y[::2], classes=[0, 1])
        return data

    return Case(
        f"partial_fit, 100 × 32, {name}",
        make,
        lambda data: data.extra["ours"].partial_fit(data.X, data.y),
        {
            "scikit-learn": Peer(
                lambda data: data.extra["peer"].partial_fit(data.X, data.y), target=3
            )
        },
        log_loss,
        0.69,
        QUICK_TOO,
        **_TINY,
    )


def two_cores(name, data, passes, bound):
    def fit(data, n_jobs):
        model = fp.LogisticPerceptron(
            solver="gd", learning_rate=1, max_iter=passes, tol=None, n_jobs=n_jobs
        )
        return model.fit(data.X, data.y)

    peers = {"one thread": Peer(lambda data: fit(data, 1), target=1.7)}
    return Case(
        f"Two threads, {name}",
        data,
        lambda data: fit(data, 2),
        peers,
        log_loss,
        bound,
        peer_rounds=5,
    )


CASES = [
    method("predict", 4_000_000, 3),
    method("predict_proba", 4_000_000, 3),
    method("predict_proba", 1, 10, **_TINY),
    stream("defaults"),
    stream("fixed rate", solver="sgd", learning_rate=0.01),
    two_cores("16 MB in cache", logistic(125_000, 32), 100, 0.5),
    two_cores("10 classes", logistic(500_000, 32, classes=10), 10, 1.6),
]
