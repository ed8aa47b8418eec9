"""Default settings, from a matrix to a finished model."""

from sklearn.linear_model import LogisticRegression

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import error_rate, excess, linear, logistic, separable, sparse, squared_excess
from ..peers import logistic_peers, reading_alone, sklearn_fit


def perceptron(name, data, target, verdict, bound, **options):
    def ours(data):
        model = fp.Perceptron().fit(data.X, data.y)
        assert model.stop_reason_ == verdict
        return model

    # The peer's time is until it stops, however many rows it then gets wrong.
    peers = sklearn_fit("Perceptron", target, judged=False)
    return Case(
        f"Perceptron, {name}", data, ours, peers, error_rate, bound, peer_rounds=1, **options
    )


def to_optimum(name, data, peers, **options):
    def ours(data):
        return fp.LogisticPerceptron().fit(data.X, data.y)

    peers = peers | reading_alone()
    return Case(f"Logistic, {name}", data, ours, peers, excess, 1e-8, peer_rounds=1, **options)


def _margin(margin, target, **options):
    data = separable(4_000_000, 32, margin=margin)
    return perceptron(f"4M × 32, margin {margin}", data, target, "separated", 0, **options)


def _cut_short(solver, steps):
    """Left to run, these take minutes. Stopped far from the optimum, they give a lower bound."""

    def run(data):
        return LogisticRegression(solver=solver, tol=1e-8, max_iter=steps).fit(data.X64, data.y)

    return {f"scikit-learn {solver}, {steps} steps": Peer(run, target=5)}


CASES = [
    _margin(0.05, 20),
    _margin(0.005, 10, sets=QUICK_TOO),
    _margin(0.001, 5),
    perceptron(
        "4M × 32, 10% flipped",
        separable(4_000_000, 32, noise=0.1),
        20,
        "not_separable",
        0.11,
        sets=QUICK_TOO,
    ),
    perceptron(
        "1M × 32, 10 classes", logistic(1_000_000, 32, classes=10), 5, "not_separable", 0.46
    ),
    to_optimum("2M × 32", logistic(2_000_000, 32), logistic_peers(15), sets=QUICK_TOO),
    to_optimum(
        "2M × 32, badly scaled",
        logistic(2_000_000, 32, "skewed"),
        logistic_peers(15, ("newton-cholesky",)),
    ),
    to_optimum("2M × 32, separable", separable(2_000_000, 32, margin=0.05), logistic_peers(15)),
    to_optimum(
        "2M × 32, 0.1% positives, sorted", logistic(2_000_000, 32, "rare"), logistic_peers(10)
    ),
    to_optimum("300,000 × 256", logistic(300_000, 256), logistic_peers(8)),
    to_optimum(
        "1M × 32, 10 classes",
        logistic(1_000_000, 32, classes=10),
        logistic_peers(5, ("lbfgs",), others=False),
        sets=QUICK_TOO,
    ),
    to_optimum(
        "sparse 1M × 2^18",
        sparse(1_000_000, 2**18, 40),
        _cut_short("lbfgs", 100) | _cut_short("liblinear", 3),
        rounds=2,
        sets=("long",),
    ),
    Case(
        "Regressor, 1M × 32",
        linear(1_000_000, 32),
        lambda data: fp.PerceptronRegressor().fit(data.X, data.y),
        sklearn_fit("LinearRegression", 5),
        squared_excess,
        1e-8,
        QUICK_TOO,
    ),
]
