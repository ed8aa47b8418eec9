"""Calls on a fitted model, large and tiny, and streams of batches."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, SGDClassifier

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import Data, excess, log_loss, logistic, scores, sparse


def _fitted(n):
    def make(scale, folder):
        data = logistic(max(n, 1000), 32)(scale, folder)
        head = data.X[:1000], data.y[:1000]
        models = {"ours": fp.LogisticPerceptron(), "peer": LogisticRegression(tol=1e-8)}
        return Data(
            data.X[:n], data.y[:n], {name: model.fit(*head) for name, model in models.items()}
        )

    return make


def _output_error(data, found):
    return np.abs(found[:, 1] - expit(scores(data, data.extra["ours"])[:, 0])).max()


def probabilities(name, n, target):
    peer = Peer(lambda data: data.extra["peer"].predict_proba(data.X), target)
    return Case(
        f"predict_proba, {name}",
        _fitted(n),
        lambda data: data.extra["ours"].predict_proba(data.X),
        {"scikit-learn": peer},
        _output_error,
        5e-3,
        QUICK_TOO,
    )


def stream(name, make, size, target, error, bound, **peer_params):
    def data(_, folder):
        made = make(1, folder)
        starts = range(0, len(made.y), size)
        made.extra["batches"] = [(made.X[at : at + size], made.y[at : at + size]) for at in starts]
        return made

    def fed(model, data):
        for X, y in data.extra["batches"]:
            model.partial_fit(X, y, classes=[0, 1])
        return model

    def ours(data):
        return fed(fp.LogisticPerceptron(), data)

    peers = {
        "SGDClassifier": Peer(
            lambda data: fed(SGDClassifier("log_loss", **peer_params), data), target
        )
    }
    return Case(f"partial_fit, {name}", data, ours, peers, error, bound, QUICK_TOO)


def _wide_rows(scale, folder):
    data = sparse(60_000, 2**20, 30)(scale, folder)
    return Data(data.X[:50_000], data.y[:50_000], {"test": Data(data.X[50_000:], data.y[50_000:])})


def _held_out_excess(data, model):
    """Over the loss of the optimum of all the batches."""
    best, test = LogisticRegression(solver="newton-cg").fit(data.X, data.y), data.extra["test"]
    return log_loss(test, model) / log_loss(test, best) - 1


CASES = [
    probabilities("many rows", 4_000_000, 3),
    probabilities("one row", 1, 10),
    stream(
        "100 rows a call",
        logistic(10_000, 32),
        100,
        3,
        excess,
        0.05,
        learning_rate="constant",
        eta0=0.01,
    ),
    stream("1,000 sparse rows a call", _wide_rows, 1000, 2, _held_out_excess, 0.06),
]
