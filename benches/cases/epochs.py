"""The textbook solvers against peers that do the same work."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit
from sklearn.linear_model import Perceptron

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import error_rate, excess, logistic, separable, sparse
from ..peers import sklearn_fit

VALUES = 128_000_000  # 512 MB of float32


def gap_to_the_loop(data, model):
    """In order, the weights must be those of scikit-learn's loop in float64."""
    if "loop" not in data.extra:
        data.extra["loop"] = (
            Perceptron(max_iter=3, tol=None, shuffle=False).fit(data.X64, data.y).coef_
        )
    return np.abs(model.coef_ - data.extra["loop"]).max() / np.abs(data.extra["loop"]).max()


def three_epochs(X, y, shuffle=False):
    model = fp.Perceptron(solver="rosenblatt", max_iter=3, shuffle=shuffle).fit(X, y)
    assert model.n_iter_ == 3 or model.n_updates_ < 10**4, "stopping early would be less work"
    return model


def perceptron_epochs(name, data, target, shuffle=False, bound=None, **options):
    peers = sklearn_fit("Perceptron", target, bool(bound), max_iter=3, tol=None, shuffle=shuffle)
    quality = (error_rate, bound) if bound else (gap_to_the_loop, 1e-9)

    def ours(data):
        return three_epochs(data.X, data.y, shuffle)

    return Case(f"3 perceptron epochs, {name}", data, ours, peers, *quality, **options)


def sgd_epochs(name, target, shuffle, **options):
    def ours(data):
        model = fp.LogisticPerceptron(
            solver="sgd", learning_rate=1e-3, max_iter=3, tol=None, shuffle=shuffle
        )
        return model.fit(data.X, data.y)

    same = {"loss": "log_loss", "penalty": None, "learning_rate": "constant", "eta0": 1e-3}
    peers = sklearn_fit("SGDClassifier", target, max_iter=3, tol=None, shuffle=shuffle, **same)
    return Case(f"3 SGD epochs, {name}", NOISY, ours, peers, excess, 0.02, **options)


def _full_batch(data):
    model = fp.LogisticPerceptron(solver="gd", learning_rate=1, max_iter=20, tol=None)
    return model.fit(data.X, data.y)


def _numpy_steps(data):
    X, y = data.X, data.y.astype(np.float32)
    w, b = np.zeros(X.shape[1], np.float32), np.float32(0)
    for _ in range(20):
        slopes = 1 / (1 + np.exp(-(X @ w + b))) - y
        w, b = w - slopes @ X / len(y), b - slopes.mean()
    return SimpleNamespace(coef_=w, intercept_=b)


NARROW, NOISY = separable(VALUES // 32, 32, margin=0), logistic(VALUES // 32, 32)
SPARSE = sparse(1_000_000, 2**18, 40)
CASES = [
    perceptron_epochs("2 features", separable(VALUES // 2, 2, margin=0), 15),
    perceptron_epochs("32 features", NARROW, 8, sets=QUICK_TOO),
    perceptron_epochs("shuffled", NARROW, 15, True, 0.02, sets=QUICK_TOO),
    perceptron_epochs("256 features", separable(VALUES // 256, 256, margin=0), 4.5),
    perceptron_epochs("20% flipped", separable(VALUES // 32, 32, noise=0.2), 3),
    perceptron_epochs("sparse", SPARSE, 2, bound=0.3, sets=QUICK_TOO),
    perceptron_epochs("sparse, shuffled", SPARSE, 5, True, bound=0.3),
    sgd_epochs("in order", 4, shuffle=False, sets=QUICK_TOO),
    sgd_epochs("shuffled", 10, shuffle=True),
    Case(
        "20 full-batch steps",
        NOISY,
        _full_batch,
        {"NumPy with BLAS, float32": Peer(_numpy_steps, 2.5)},
        excess,
        0.02,
        QUICK_TOO,
    ),
    Case(
        "sigmoid",
        lambda *_: np.random.default_rng(0).normal(0, 5, 100_000),
        fp.sigmoid,
        {"scipy.special.expit": Peer(expit, 4)},
        lambda z, p: np.abs(p / expit(z.astype(np.longdouble)) - 1).max() / np.finfo(float).eps,
        4,
        QUICK_TOO,
    ),
]
