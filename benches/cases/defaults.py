"""Default settings, from a matrix to a finished model."""

from functools import partial
from types import SimpleNamespace

from sklearn.preprocessing import StandardScaler

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer
from ..datasets import Data, error_rate, excess, linear, logistic, separable, sparse, squared_excess
from ..peers import TOLERANCES, fit_logistic, logistic_peers, sklearn_fit


def perceptron(name, data, target, verdict, bound, **options):
    def ours(data):
        model = fp.Perceptron().fit(data.X, data.y)
        assert model.stop_reason_ == verdict
        return model

    peers = sklearn_fit("Perceptron", target, judged=False, n_jobs=-1)
    return Case(f"Perceptron, {name}", data, ours, peers, error_rate, bound, **options)


def to_optimum(name, data, peers, **options):
    def ours(data):
        return fp.LogisticPerceptron().fit(data.X, data.y)

    return Case(f"Logistic, {name}", data, ours, peers, excess, 1e-8, **options)


def _standardised(data):
    """Returns the weights for scaled columns, as the peer has them."""
    model = fp.LogisticPerceptron(standardize=True).fit(data.X, data.y)
    scaler = data.extra["scaler"]
    intercept = model.intercept_ + model.coef_ @ scaler.mean_
    return SimpleNamespace(coef_=model.coef_ * scaler.scale_, intercept_=intercept)


def _badly_scaled(scale, folder):
    data = logistic(2_000_000, 32, "skewed")(scale, folder)
    scaler = StandardScaler().fit(data.X64)
    data.extra.update(scaler=scaler, scaled=Data(scaler.transform(data.X64), data.y))
    return data


def _behind_a_scaler(solver, data, tol):
    return fit_logistic(StandardScaler().fit_transform(data.X64), data.y, solver=solver, tol=tol)


def _newton_cg(data, tol):
    return fit_logistic(data.X64, data.y, solver="newton-cg", tol=tol)


CASES = [
    perceptron(
        "separable", separable(4_000_000, 32, margin=0.005), 10, "separated", 0, sets=QUICK_TOO
    ),
    perceptron(
        "10% flipped",
        separable(4_000_000, 32, noise=0.1),
        20,
        "not_separable",
        0.11,
        sets=QUICK_TOO,
    ),
    # A guess is wrong nine times in ten, and the model that made the labels four.
    perceptron("10 classes", logistic(1_000_000, 32, classes=10), 5, "not_separable", 0.46),
    to_optimum("32 features", logistic(2_000_000, 32), logistic_peers(15), sets=QUICK_TOO),
    Case(
        "Logistic, badly scaled and standardised",
        _badly_scaled,
        _standardised,
        {
            f"StandardScaler + {solver}": Peer(
                partial(_behind_a_scaler, solver), 15, TOLERANCES[1:]
            )
            for solver in ("lbfgs", "newton-cholesky")
        },
        lambda data, model: excess(data.extra["scaled"], model),
        1e-8,
    ),
    to_optimum("0.1% positives, sorted", logistic(2_000_000, 32, "rare"), logistic_peers(10)),
    to_optimum("256 features", logistic(300_000, 256), logistic_peers(8)),
    to_optimum("small", logistic(1000, 20), logistic_peers(1, others=False)),
    to_optimum(
        "10 classes",
        logistic(1_000_000, 32, classes=10),
        logistic_peers(5, ("lbfgs",), others=False),
        sets=QUICK_TOO,
    ),
    to_optimum(
        "sparse",
        sparse(1_000_000, 2**18, 40),
        {"scikit-learn newton-cg": Peer(_newton_cg, 5, (1e-7, 1e-8))},
        sets=("long",),
    ),
    Case(
        "Least squares",
        linear(1_000_000, 32),
        lambda data: fp.PerceptronRegressor().fit(data.X, data.y),
        sklearn_fit("LinearRegression", 5),
        squared_excess,
        1e-8,
        QUICK_TOO,
    ),
]
