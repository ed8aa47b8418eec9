import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge

import fastperceptron as fp

from ..reference import objective
from ..samples import G, noisy, skewed, weights

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ConvergenceWarning")


def _hard(kind, n):
    X, y = noisy(n, 10, 4 if kind == "classes" else 2)
    if kind in ("skewed", "classes"):
        X = skewed(X).astype(np.float32)
    elif kind == "redundant":
        X = np.c_[X, X[:, :2], np.full(n, 0.1), np.zeros(n), X[:, 0] + X[:, 1]]
    elif kind == "separable":
        X, y = fp.make_separable(n, 10, margin=0.01)
    elif kind == "rare positives":
        y = (X[:, 0] + np.random.default_rng(0).logistic(size=n) > 7).astype(int)
    elif kind == "rare column":
        X[:, 0] = 0
        X[n // 2 : n // 2 + 8, 0], y[n // 2 : n // 2 + 7] = 50, 1
    elif kind == "outliers":
        X[::997] *= 300
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


@pytest.mark.parametrize("n", [3000, 250_000])
@pytest.mark.parametrize(
    "kind",
    [
        "clean",
        "skewed",
        "redundant",
        "separable",
        "rare positives",
        "rare column",
        "outliers",
        "classes",
    ],
)
def test_reaches_scikit_learns_optimum(kind, n):
    X, y = _hard(kind, n)
    model = fp.LogisticPerceptron().fit(X, y)
    best = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X.astype(float), y)
    assert objective(model, X, y) <= objective(best, X, y) * (1 + 1e-8)
    assert model.stop_reason_ == "optimum" and model.n_iter_ <= (
        20 if kind == "outliers" or n < 10**4 else 12
    )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_small_fits_match_to_many_digits(classes, fit_intercept, rng):
    (X, y), row_weights = noisy(300, 5, classes), rng.random(300)
    params = {"C": 0.3, "fit_intercept": fit_intercept, "class_weight": "balanced"}
    best = LogisticRegression(solver="newton-cholesky", tol=1e-14, **params).fit(X, y, row_weights)
    model = fp.LogisticPerceptron(**params).fit(X, y, row_weights)
    np.testing.assert_allclose(weights(model), weights(best), atol=1e-10)
    np.testing.assert_allclose(model.predict_log_proba(X), best.predict_log_proba(X), atol=1e-9)


def _gradient(model, X, y):
    slopes = model.predict_proba(X) - (y[:, None] == model.classes_)
    slopes = slopes[:, 1:] if len(model.classes_) == 2 else slopes
    return (X.T @ slopes).T, slopes.sum(axis=0)


@pytest.mark.parametrize("n, d, classes", [(60, 400, 2), (100, 6000, 2), (80, 3000, 3)])
def test_more_columns_than_rows(n, d, classes, rng):
    X, y = noisy(n, d, classes)
    X = (X + 3 * rng.normal(size=(n, 1)) + 5) * np.logspace(-2, 2, d)
    model = fp.LogisticPerceptron().fit(X, y)
    gradient, intercept_gradient = _gradient(model, X, y)
    # The penalty's curvature is 1, so half this squared norm bounds the excess.
    assert ((gradient + model.coef_) ** 2).sum() / 2 <= 1e-8 * objective(model, X, y)
    assert np.abs(intercept_gradient).max() < 1e-8


def test_wide_sparse_rows(rng):
    X = sp.random_array((20_000, 50_000), density=4e-4, rng=rng, format="csr")
    y = X @ rng.normal(size=50_000) + rng.logistic(size=20_000) > 0
    best = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    assert objective(fp.LogisticPerceptron().fit(X, y), X, y) <= objective(best, X, y) * (1 + 1e-8)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(
    "n, d, classes, C",
    [
        (500, 20, 2, 0.05),
        (400, 8, 3, 0.1),
        (60, 300, 2, 1),
        (100, 3000, 2, 0.5),
        (200_000, 12, 2, 5e-5),
    ],
)
def test_l1_meets_the_optimality_conditions(n, d, classes, C, l1_ratio, rng):
    X, y = noisy(n, d, classes)
    X += rng.normal(size=(n, 1)) + 2
    model = fp.LogisticPerceptron(C=C, l1_ratio=l1_ratio).fit(X, y)
    smooth = C * _gradient(model, X, y)[0] + (1 - l1_ratio) * model.coef_
    zero = model.coef_ == 0
    assert zero.any() and not zero.all()
    assert np.abs(smooth[zero]).max() <= l1_ratio * (1 + 1e-4)
    np.testing.assert_allclose(smooth[~zero], -l1_ratio * np.sign(model.coef_[~zero]), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("X", [G[0], G[0] * 1e6, G[0] + 1e6])
def test_two_groups(X, dtype):
    model = fp.LogisticPerceptron(C=np.inf).fit(X.astype(dtype), G[1])
    np.testing.assert_allclose(model.predict_proba(X)[[0, -1], 1], [0.25, 0.75], atol=1e-8)


@pytest.mark.parametrize("solver", ["auto", "gd", "sgd"])
def test_the_intercept_is_not_penalised(solver):
    model = fp.LogisticPerceptron(solver=solver, C=1e-8).fit(np.zeros((10, 1)), [1] * 9 + [0])
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("n", [50, 200_000])
def test_no_penalty_on_separable_data(n):
    X, y = fp.make_separable(n, 5, margin=0.01)
    model = fp.LogisticPerceptron(C=np.inf).fit(X, y)
    assert (model.stop_reason_, model.score(X, y)) == ("separated", 1) and model.n_iter_ < 25


def test_recovers_from_a_saturated_start():
    X, y = noisy(2000, 4)
    found = fp.LogisticPerceptron().fit(X, y, coef_init=[1e4, -1e4, 1e4, 1e4], intercept_init=50)
    np.testing.assert_allclose(
        weights(found), weights(fp.LogisticPerceptron().fit(X, y)), atol=1e-9
    )


def test_a_warm_start_at_the_optimum_takes_one_pass():
    X, y = noisy(2000, 4)
    assert fp.LogisticPerceptron(warm_start=True).fit(X, y).fit(X, y).n_iter_ == 1


@pytest.mark.parametrize("n", [200, 200_000])
def test_regressor_matches_scikit_learn(n, rng):
    X = noisy(n, 6)[0] * np.logspace(-1, 1, 6) + 100
    y = X @ rng.normal(size=6) + rng.normal(size=n)
    pairs = [({}, LinearRegression()), ({"C": 0.01}, Ridge(alpha=100))]
    pairs += [({"C": 2 / n, "l1_ratio": 0.5}, ElasticNet(alpha=0.5, tol=1e-13))]
    for params, theirs in pairs:
        model = fp.PerceptronRegressor(**params).fit(X, y)
        np.testing.assert_allclose(model.predict(X), theirs.fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("n", [20, 200_000])
def test_regressor_on_an_exact_line(n):
    X = noisy(n, 3)[0] + 1000
    model = fp.PerceptronRegressor().fit(X, X @ [1, 2, 3] + 4)
    np.testing.assert_allclose(model.coef_, [1, 2, 3], rtol=1e-9)
    assert model.stop_reason_ == "optimum"


def test_correlated_columns_soon_get_a_matrix(rng):
    Z, turn = rng.normal(size=(4000, 700)), np.linalg.qr(rng.normal(size=(700, 700)))[0]
    X, y = (Z / np.arange(1, 701)) @ turn, Z @ rng.normal(size=700) + 9 * rng.normal(size=4000) > 0
    model = fp.LogisticPerceptron(C=1000).fit(X, y)
    theirs = LogisticRegression(C=1000, solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert model.n_iter_ < 60
    assert np.allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
