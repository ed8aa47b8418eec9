"""The textbook solvers against peers that do the same work."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import error_rate, excess, logistic, separable, sparse
from ..peers import reading_alone, sklearn_fit

VALUES = 125_000_000  # 500 MB of float32


def _read_three_times(data):
    words = data.X.view(np.int32)
    return [words.max() for _ in range(3)]


def perceptron_epochs(name, data, target, shuffle=False, bound=0.02, **options):
    def ours(data):
        model = fp.Perceptron(solver="rosenblatt", max_iter=3, shuffle=shuffle).fit(data.X, data.y)
        assert model.n_iter_ == 3 or len(data.y) < 10**6, "stopping early would be less work"
        return model

    peers = (
        sklearn_fit("Perceptron", target, max_iter=3, tol=None, shuffle=shuffle) if target else {}
    )
    if not shuffle and "features" in name:
        peers["one core reading the data"] = Peer(_read_three_times, target=0.75, judged=False)
    return Case(
        f"3 perceptron epochs, {name}",
        data,
        ours,
        peers,
        error_rate,
        bound,
        any_target=True,
        **options,
    )


def sgd_epochs(name, target, shuffle, **options):
    def ours(data):
        model = fp.LogisticPerceptron(
            solver="sgd", learning_rate=1e-3, max_iter=3, tol=None, shuffle=shuffle
        )
        return model.fit(data.X, data.y)

    same = {"loss": "log_loss", "penalty": None, "learning_rate": "constant", "eta0": 1e-3}
    peers = sklearn_fit("SGDClassifier", target, max_iter=3, tol=None, shuffle=shuffle, **same)
    return Case(
        f"3 SGD epochs, {name}", logistic(VALUES // 32, 32), ours, peers, excess, 0.02, **options
    )


def _numpy_steps(data):
    X, y = data.X, data.y.astype(np.float32)
    w, b = np.zeros(X.shape[1], np.float32), np.float32(0)
    for _ in range(20):
        slopes = 1 / (1 + np.exp(-(X @ w + b))) - y
        w, b = w - slopes @ X / len(y), b - slopes.mean()
    return SimpleNamespace(coef_=w, intercept_=b)


def sigmoid(dtype, **options):
    return Case(
        f"sigmoid, 100,000 {dtype}",
        lambda *_: np.random.default_rng(0).normal(0, 5, 100_000).astype(dtype),
        fp.sigmoid,
        {"scipy.special.expit": Peer(expit, target=4)},
        lambda z, p: np.abs(p / expit(z.astype(np.longdouble)) - 1).max() / np.finfo(dtype).eps,
        4,
        rounds=300,
        peer_rounds=300,
        **options,
    )


SPARSE = sparse(1_000_000, 2**18, 40)
CASES = [
    perceptron_epochs("2 features", separable(VALUES // 2, 2, margin=0), 15),
    perceptron_epochs("32 features", separable(VALUES // 32, 32, margin=0), 8, sets=QUICK_TOO),
    perceptron_epochs("256 features", separable(VALUES // 256, 256, margin=0), 4.5, bound=0.1),
    perceptron_epochs(
        "32 features, float64", separable(VALUES // 64, 32, margin=0, dtype="f8"), None
    ),
    perceptron_epochs("20% flipped", separable(VALUES // 32, 32, noise=0.2), 3, bound=0.6),
    perceptron_epochs("shuffled", separable(VALUES // 32, 32, margin=0), 15, True, sets=QUICK_TOO),
    perceptron_epochs("sparse", SPARSE, 2, bound=0.4, sets=QUICK_TOO),
    perceptron_epochs("sparse, shuffled", SPARSE, 5, True, bound=0.4),
    sgd_epochs("in order", 4, shuffle=False, sets=QUICK_TOO),
    sgd_epochs("shuffled", 10, shuffle=True),
    Case(
        "20 full-batch steps",
        logistic(VALUES // 32, 32),
        lambda data: fp.LogisticPerceptron(solver="gd", learning_rate=1, max_iter=20, tol=None).fit(
            data.X, data.y
        ),
        {"NumPy with BLAS, float32": Peer(_numpy_steps, target=2.5)} | reading_alone(),
        excess,
        0.02,
        QUICK_TOO,
    ),
    sigmoid("float64", sets=QUICK_TOO),
    sigmoid("float32"),
]
