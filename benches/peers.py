"""The peers that several cases share, each with the settings to try for it."""

from importlib import import_module

from sklearn import linear_model
from threadpoolctl import ThreadpoolController

from .contest import Peer

TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


def fit_logistic(X, y, **params):
    # SciPy's own BLAS threads would fight NumPy's.
    blas = ThreadpoolController()
    own = [pool["filepath"] for pool in blas.info() if "scipy.libs" in pool["filepath"]]
    with blas.select(filepath=own).limit(limits=1):
        return linear_model.LogisticRegression(**{"max_iter": 3000} | params).fit(X, y)


def _logistic(solver, wide):
    def run(data, tol):
        # A fit that needs more steps than this is many times slower than the best peer.
        steps = 16 if solver == "newton-cholesky" else 60
        return fit_logistic(
            data.X64 if wide else data.X, data.y, solver=solver, tol=tol, max_iter=steps
        )

    return run


def _intel(data, tol):
    model = import_module("sklearnex.linear_model").LogisticRegression(tol=tol, max_iter=60)
    return model.fit(data.X64, data.y)


def _glum(data, tol):
    model = import_module("glum").GeneralizedLinearRegressor(
        family="binomial", alpha=1 / len(data.y), l1_ratio=0, gradient_tol=tol
    )
    return model.fit(data.X64, data.y > 0)


def logistic_peers(target, solvers=("lbfgs", "newton-cholesky"), others=True):
    """The float64 copy is made before the clock starts."""
    peers = {
        f"scikit-learn {solver}, float{64 if wide else 32}": Peer(
            _logistic(solver, wide), target, TOLERANCES
        )
        for solver in solvers
        for wide in (False, True)
    }
    if others:
        peers["scikit-learn-intelex"] = Peer(_intel, target, TOLERANCES[1::2], "sklearnex")
        peers["glum"] = Peer(_glum, target, TOLERANCES[::2], "glum")
    return peers


def sklearn_fit(name, target, judged=True, **params):
    def run(data):
        return getattr(linear_model, name)(**params).fit(data.X, data.y)

    label = f"scikit-learn {name}" + ", until it stops" * (
        name == "Perceptron" and "tol" not in params
    )
    return {label: Peer(run, target, judged=judged)}
