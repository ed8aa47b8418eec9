"""Data on which a small predicted gain is no proof of the optimum."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import fastperceptron as fp
from fastperceptron.solvers.optimum import descent, strategy

from ..reference import objective
from ..samples import noisy, weights
from .oracle import excess, hard_problem

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ConvergenceWarning")


@pytest.fixture
def force(monkeypatch):
    return lambda name: monkeypatch.setattr(strategy, "choose", lambda _: [(name, np.inf)])


def finished(model, most_passes=60):
    assert model.stop_reason_ == "optimum" and model.n_iter_ <= most_passes
    values = model.history_["objective"].to_numpy()
    assert (np.diff(values) <= 1e-4 * values[:-1] + 1e-12 * values[0]).all()
    return model


def lstsq_residual(X, y):
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    design = np.c_[scaled, np.ones(len(y))]
    return ((design @ np.linalg.lstsq(design, y, rcond=1e-15)[0] - y) ** 2).sum()


@pytest.mark.parametrize("gap", [1e-6, 1e-8])
def test_columns_that_nearly_repeat_among_too_many_for_a_matrix(gap, rng):
    others = sp.random_array((30_000, 5000), density=0.004, rng=rng, format="csr")
    a, b, noise = rng.normal(size=(3, 30_000))
    y = others @ rng.normal(size=5000) + a + b + noise
    hidden, plain = (sp.hstack([others, np.c_[a, last]], "csr") for last in (a + gap * b, b))
    model, best = (fp.PerceptronRegressor().fit(X, y) for X in (hidden, plain))
    assert model.stop_reason_ == "optimum"
    assert model.score(hidden, y) == pytest.approx(best.score(plain, y), abs=1e-8)


@pytest.mark.parametrize("seed", range(16, 46))
def test_against_an_independent_solver(seed):
    problem = hard_problem(seed)
    model = finished(problem.fit(["matrix", "sparse", "table"][seed % 3]), 100)
    assert excess(problem, model) < 1e-8


@pytest.mark.parametrize(
    "n, count, value", [(10**6, 200, 999999999), (2000, 1, 1e15), (2000, 3, 3e38)]
)
@pytest.mark.parametrize("side", [1, -1])
def test_sentinels_in_the_deciding_column(n, count, value, side, rng):
    X = rng.normal(size=(n, 8))
    y = 3 * X[:, 0] + rng.logistic(size=n) > 0
    rows = rng.choice(np.flatnonzero(y), count, replace=False)
    X[rows, 0] = side * value
    model, rest = finished(fp.LogisticPerceptron().fit(X, y), 90), np.delete(np.arange(n), rows)
    # They cost nothing if the column agrees with them, and otherwise pin its weight at zero.
    columns = slice(0 if side > 0 else 1, None)
    best = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X[rest, columns], y[rest])
    assert objective(model, X, y) <= objective(best, X[rest, columns], y[rest]) * (1 + 1e-8)


@pytest.mark.parametrize("name", ["axes", "levels", "diagonal", "leading", "working set", "sweeps"])
def test_every_strategy_sees_past_a_sentinel(name, force, rng):
    X, y = noisy(2000, 6, 3 if name == "axes" else 2)
    params = {"l1_ratio": float(name in ("working set", "sweeps"))}
    clean = fp.LogisticPerceptron(**params).fit(X[1:], y[1:])
    X[0, 0] = 1e9
    y[0] = clean.predict(X[:1])[0]
    force(name)
    model = finished(fp.LogisticPerceptron(**params).fit(X, y), 150)
    np.testing.assert_allclose(weights(model), weights(clean), atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
def test_common_words_that_come_together(classes, force, rng):
    ranks = (3000 ** rng.random((4000, 8))).astype(int)
    columns = np.c_[2 * ranks, 2 * ranks[:, :6] + 1].ravel()  # most have a companion
    X = sp.csr_array((np.ones(len(columns)), (np.arange(4000).repeat(14), columns)))
    y = (X @ rng.normal(size=(X.shape[1], classes)) / 2 + rng.gumbel(size=(4000, classes))).argmax(
        1
    )
    expected = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y).predict_proba(X)
    passes = {}
    for name in ("leading", "diagonal"):
        force(name)
        passes[name] = (model := finished(fp.LogisticPerceptron().fit(X, y), 300)).n_iter_
        np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-3)
    assert passes["leading"] < 0.8 * passes["diagonal"]


@pytest.mark.parametrize("seed", range(40))
def test_heavy_rows_never_raise_the_objective(seed):
    (X, y), row_weights = noisy(3000, 5, 5, seed), np.ones(3000)
    row_weights[:3] = 1e8
    model = finished(fp.LogisticPerceptron().fit(X, y, row_weights), 90)
    slopes = (model.predict_proba(X) - np.eye(5)[y]) * row_weights[:, None]
    assert np.abs(slopes.T @ X + model.coef_).max() < 1e-2


@pytest.mark.parametrize("n", [5000, 400_000])
@pytest.mark.parametrize("duration", [1, 1000])
def test_a_duration_from_two_times(n, duration, rng):
    start, taken = 1.7e12 + rng.random(n) * 3e10, rng.exponential(duration, n)
    X, y = np.c_[start, start + taken], taken + rng.normal(0, duration / 10, n)
    model = finished(fp.PerceptronRegressor().fit(X, y), 20)
    assert ((model.predict(X) - y) ** 2).sum() <= lstsq_residual(X, y) * (1 + 1e-4)


@pytest.mark.parametrize("n", [5000, 400_000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_sentinel_in_three_columns(n, dtype, rng):
    X = rng.normal(size=(n, 5)).astype(dtype)
    y, missing = X @ [1, -2, 1, 3, 1] + rng.normal(0, 0.1, n), rng.random(n) < 0.01
    X[missing, :3] = 99999999
    model = finished(fp.PerceptronRegressor().fit(X, y), 20)
    assert ((model.predict(X) - y) ** 2).sum() <= lstsq_residual(X.astype(float), y) * (1 + 1e-7)


def test_powers_of_years():
    x = np.arange(1990.0, 2025)
    X, y = x[:, None] ** np.arange(1, 6), ((x - 2007) / 10) ** 5
    assert ((finished(fp.PerceptronRegressor().fit(X, y), 20).predict(X) - y) ** 2).sum() < 1e-3


def test_nist_filip(public):
    data = pd.read_csv(public / "hard" / "filip.csv")
    X = data["x"].to_numpy()[:, None] ** np.arange(1, 11)
    model = finished(fp.PerceptronRegressor().fit(X, data["y"]), 20)
    assert model.intercept_ == pytest.approx(-1467.48961422980, rel=1e-6)


@pytest.mark.parametrize("n", [2000, 400_000])
@pytest.mark.parametrize("offset", [0, 100])
def test_what_lies_below_float32_is_flat(n, offset, rng):
    a, b, c = rng.normal(offset, 1, (3, n)).astype(np.float32)
    X, y = np.c_[a, b, c, a + b], a + 2 * b - c + rng.normal(size=n)
    model = finished(fp.PerceptronRegressor().fit(X, y), 8)
    np.testing.assert_allclose(
        model.coef_[:3] + model.coef_[3] * np.r_[1, 1, 0], [1, 2, -1], atol=0.1
    )
    assert np.abs(model.coef_).max() < 3


def test_a_column_that_differs_only_by_rounding(rng):
    X = np.c_[rng.normal(size=500), rng.choice([0.3, 0.1 + 0.2], 500)]
    y = X[:, 0] + rng.normal(size=500)
    assert fp.PerceptronRegressor().fit(X, y).coef_[1] == 0
    assert fp.LogisticPerceptron(C=np.inf).fit(X, y > 0).coef_[0, 1] == 0


@pytest.mark.parametrize("name", ["matrix", "levels"])
def test_columns_that_differ_in_a_few_of_many_rows(name, force, rng):
    X = rng.normal(size=(500_000, 3))
    X[:, 1] = X[:, 0]
    X[[7, 250_000], 1] += 1
    y = X[:, 2] + 300 * (X[:, 1] - X[:, 0]) + rng.normal(size=len(X))
    force(name)
    model = finished(fp.PerceptronRegressor().fit(X, y))
    assert ((model.predict(X) - y) ** 2).sum() <= lstsq_residual(X, y) * (1 + 1e-8)


@pytest.mark.parametrize("name", ["matrix", "levels", "diagonal"])
@pytest.mark.parametrize("n", [1000, 300_000])
@pytest.mark.parametrize("level", "ac")
def test_a_level_that_is_always_positive(name, n, level, force, rng):
    frame = pd.DataFrame({"x": rng.normal(size=n), "g": rng.choice(list("abc"), n)})
    y = (frame["x"] + rng.logistic(size=n) > 0) | (frame["g"] == level)
    force(name)
    with pytest.warns(fp.ConvergenceWarning, match=f"no finite weight is best for 'g={level}':"):
        model = finished(fp.LogisticPerceptron(C=np.inf).fit(frame, y), 120)
    assert model.coef_[0, 0] == pytest.approx(1, abs=0.2)


def test_iris_has_no_finite_optimum():
    with pytest.warns(fp.ConvergenceWarning, match="no finite weight"):
        model = finished(fp.LogisticPerceptron(C=np.inf).fit(*load_iris(return_X_y=True)))
    assert model.history_["loss"][-1].as_py() * 150 == pytest.approx(5.9492734, abs=1e-6)


def test_a_stall_is_not_convergence(monkeypatch):
    def go_nowhere(*_):
        yield from ()

    monkeypatch.setattr(descent, "_advance", go_nowhere)
    with pytest.warns(fp.ConvergenceWarning, match="stalled short of its optimum"):
        model = fp.LogisticPerceptron().fit(*noisy(200, 3))
    assert (model.stop_reason_, model.converged_) == ("stalled", False)


def test_weakly_connected_categories(rng):
    worker = rng.integers(6000, size=60_000)
    firm = (worker // 10 + (rng.random(60_000) < 0.03) * rng.integers(-2, 3, 60_000)).clip(0, 599)
    y = (
        rng.normal(size=6000)[worker]
        + rng.normal(size=600).cumsum()[firm]
        + rng.normal(size=60_000)
    )
    frame = pd.DataFrame({"worker": worker, "firm": firm}).astype("category")
    residuals = finished(fp.PerceptronRegressor().fit(frame, y), 40).predict(frame) - y
    design = sp.hstack(
        [sp.csc_array((np.ones(60_000), (np.arange(60_000), k))) for k in (worker, firm)]
    )
    gram = (design.T @ design + 1e-9 * sp.eye_array(6600)).tocsc()
    gradient = design.T @ residuals
    assert gradient @ sp.linalg.spsolve(gram, gradient) < 1e-8 * (residuals @ residuals)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", strategy.STRATEGIES)
def test_the_strategies_agree(name, classes, fit_intercept, force, monkeypatch, rng):
    if name == "axes" and classes == 2:
        pytest.skip("it serves many classes")
    monkeypatch.setattr(strategy.levels, "MOST_IN_CORE", 12)
    X, y = noisy(3000, 4, classes)
    town = rng.zipf(1.3, 3000) % 40
    frame = (
        pd.DataFrame(X + 2)
        .rename(columns=str)
        .assign(town=town, land=town % 5, shop=rng.integers(30, size=3000))
    )
    frame = frame.astype(dict.fromkeys(["town", "land", "shop"], "category"))
    params = {
        "l1_ratio": 0.7 * (strategy.STRATEGIES[name].preconditioner is None),
        "fit_intercept": fit_intercept,
    }
    row_weights = rng.integers(3, size=3000)
    with warnings.catch_warnings(action="ignore", category=fp.ColumnWarning):
        force("matrix")
        best = fp.LogisticPerceptron(**params).fit(frame, y, row_weights)
        force(name)
        model = finished(fp.LogisticPerceptron(**params).fit(frame, y, row_weights), 250)
    assert model.history_["objective"][-1].as_py() <= best.history_["objective"][-1].as_py() * (
        1 + 1e-8
    )
    np.testing.assert_allclose(model.predict_proba(frame), best.predict_proba(frame), atol=2e-3)
