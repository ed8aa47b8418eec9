"""Choosing C by cross-validation."""

from types import SimpleNamespace

import numpy as np
from sklearn.linear_model import LogisticRegressionCV

import fastperceptron as fp

from .. import hard
from ..contest import QUICK_TOO, REAL, Case, Peer, limit
from ..datasets import excess, log_loss, logistic
from .tables import fit_file, written

_PATH = np.geomspace(0.01, 1, 20)


def _sklearn(target, **params):
    def run(data):
        return LogisticRegressionCV(scoring="neg_log_loss", n_jobs=-1, **params).fit(data.X, data.y)

    return {"LogisticRegressionCV, on every core": Peer(run, target)}


def _held_out_loss(data, model):
    return log_loss(data.extra["test"], model)


def _adelie(data):
    import adelie

    X, family = np.asfortranarray(data.X), adelie.glm.binomial(data.y.astype(float))
    options = {
        "lmda_path_size": len(_PATH),
        "min_ratio": 0.02,
        "progress_bar": False,
        "n_threads": 2,
    }
    found = adelie.cv_grpnet(X, family, n_folds=5, seed=0, **options)
    state = found.fit(X, family, progress_bar=False, lmda_path_size=len(_PATH))
    return SimpleNamespace(coef_=state.betas[-1].toarray(), intercept_=state.intercepts[-1])


CASES = [
    Case(
        "Ten strengths × five folds",
        logistic(1_000_000, 32),
        lambda data: fp.LogisticPerceptron(C=np.logspace(-4, 4, 10)).fit(data.X, data.y),
        _sklearn(20),
        excess,
        1e-3,
        QUICK_TOO,
    ),
    Case(
        'C="auto", Parquet in 64 MB',
        written(logistic(4_000_000, 32)),
        fit_file(fp.LogisticPerceptron, C="auto", memory_limit="64MB"),
        {"one fit": limit(fit_file(fp.LogisticPerceptron, memory_limit="64MB"), 4)},
        excess,
        1e-5,
    ),
    Case(
        'C="auto", banking77 embeddings',
        hard.banking_embeddings,
        lambda data: fp.LogisticPerceptron(C="auto").fit(data.X, data.y),
        _sklearn(4),
        _held_out_loss,
        0.278,  # 3% above the peer's
        REAL,
    ),
    Case(
        "L1 path of 20 steps × five folds",
        hard.genes,
        lambda data: fp.LogisticPerceptron(C=_PATH, l1_ratio=1).fit(data.X, data.y),
        {"adelie": Peer(_adelie, 1, needs="adelie")},
        _held_out_loss,
        0.55,
    ),
]
