"""Words, splines and crosses, from the table to the model."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import fastperceptron as fp

from .. import hard
from ..contest import QUICK_TOO, REAL, Case, Peer
from ..datasets import Data, rows
from .wide import from_frame

_TEST_ROWS = 20_000


def _with_test(X, z, rng):
    """The held-out rows come with the loss of the model that made their labels."""
    y = rng.random(len(z)) < expit(z)
    test, train = slice(_TEST_ROWS), slice(_TEST_ROWS, None)
    least = np.logaddexp(0, np.where(y, -z, z))[test].mean()
    return Data(X[train], y[train], {"test": Data(X[test], y[test]), "least": least})


def _share_missed(data, model):
    """Return 0 for the model that made the labels, and 1 for a coin."""
    test, least = data.extra["test"], data.extra["least"]
    p = model.predict_proba(test.X)[np.arange(len(test.y)), test.y.astype(int)]
    return (-np.log(p).mean() - least) / (np.log(2) - least)


def short_texts(scale, _):
    """Words by Zipf's law, of which half follow from the one before, as in phrases."""
    rng, count = np.random.default_rng(6), rows(200_000, max(scale, 0.25)) + _TEST_ROWS
    ranks, lengths = (30_000 ** rng.random((count, 24))).astype(int), rng.integers(6, 25, count)
    followers = (30_000 ** rng.random(30_000)).astype(int)
    for k in range(1, 24):
        ranks[:, k] = np.where(rng.random(count) < 0.5, followers[ranks[:, k - 1]], ranks[:, k])
    z = (rng.normal(size=30_000)[ranks] * (np.arange(24) < lengths[:, None])).sum(axis=1)
    z = 2 * z / lengths**0.5
    spelled = np.array([np.base_repr(36**3 + 7 * k, 36).lower() for k in range(30_000)], object)
    texts = [" ".join(own[:length]) for own, length in zip(spelled[ranks], lengths, strict=True)]
    return _with_test(pd.DataFrame({"text": texts}), z - np.median(z), rng)


class Tfidf:
    def __init__(self, **params):
        self.steps = make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(**params)
        )

    def fit(self, data):
        self.classes_ = self.steps.fit(data.X["text"], data.y).classes_
        return self

    def predict_proba(self, frame):
        return self.steps.predict_proba(frame["text"])


def _held_out_error(data, model):
    test = data.extra["test"]
    return np.mean(model.classes_[model.predict_proba(test.X).argmax(axis=1)] != test.y)


def _curves(scale, _):
    rng = np.random.default_rng(8)
    X = rng.normal(size=(rows(2_000_000, max(scale, 0.05)) + _TEST_ROWS, 20))
    return _with_test(X, np.sin(X * np.linspace(0.5, 1.5, 20)).sum(axis=1) / 2, rng)


def _sklearn_splines(data, is_sparse):
    splines = SplineTransformer(10, 1, knots="quantile", sparse_output=is_sparse)
    return make_pipeline(splines, LogisticRegression()).fit(data.X, data.y)


_TFIDF = "TfidfVectorizer + LogisticRegression"
CASES = [
    Case(
        "Short texts",
        short_texts,
        lambda data: fp.LogisticPerceptron(text=["text"]).fit(data.X, data.y),
        {_TFIDF: Peer(lambda data: Tfidf(solver="newton-cg").fit(data), 5)},
        _share_missed,
        0.5,
        QUICK_TOO,
    ),
    Case(
        "banking77 from its text, C = 100",
        hard.banking_text,
        lambda data: fp.LogisticPerceptron(text=["text"], C=100).fit(data.X, data.y),
        {
            f"{_TFIDF}, until it stops": Peer(
                lambda data: Tfidf(C=100, solver="newton-cg").fit(data), 1
            )
        },
        _held_out_error,
        0.12,
        REAL,
    ),
    Case(
        "Splines",
        _curves,
        lambda data: fp.LogisticPerceptron(splines=True).fit(data.X, data.y),
        {
            f"SplineTransformer, {name} + LogisticRegression": Peer(
                _sklearn_splines, 10, (is_sparse,)
            )
            for name, is_sparse in (("dense", False), ("sparse", True))
        },
        _share_missed,
        0.03,
        QUICK_TOO,
    ),
    from_frame(
        "flights with two crosses",
        hard.flights("late"),
        REAL,
        False,
        [("carrier", "dest"), ("origin", "hour")],
    ),
]
