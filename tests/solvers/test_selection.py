"""Choosing C and standardising, against plain loops over scikit-learn's fits."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastperceptron as fp
from fastperceptron.data.dataset import Dataset
from fastperceptron.solvers.selection import validation

from ..samples import noisy, skewed, table, weights

STRENGTHS = [3.0, 0.02, 0.3]


def loop(make, X, y, folds, row_weights, loss):
    """Return the mean held-out loss at each strength, and each fold's."""
    sums = np.zeros((folds.max() + 1, len(STRENGTHS)))
    for fold, k in np.ndindex(sums.shape):
        own, held = folds != fold, folds == fold
        model = make(STRENGTHS[k]).fit(X[own], y[own], row_weights[own])
        sums[fold, k] = loss(model, X[held], y[held]) @ row_weights[held]
    return sums.sum(axis=0) / row_weights.sum(), sums / np.bincount(folds, row_weights)[:, None]


def surprise(model, X, y):
    return -np.log(model.predict_proba(X)[np.arange(len(y)), y])


def half_squares(model, X, y):
    return (model.predict(X) - y) ** 2 / 2


def newton(C, **params):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12, **params)


def labelled(X, y, **columns):
    return pa.table({**table(X, y).to_pydict(), **columns})


@pytest.mark.parametrize("classes", [2, 3])
def test_given_folds_match_a_loop(classes, rng):
    X, y = noisy(400, 6, classes)
    folds, row_weights = rng.integers(4, size=400), rng.integers(0, 3, 400)
    model = fp.LogisticPerceptron(C=STRENGTHS, cv="fold", tol=1e-13)
    model.fit(labelled(X, y, fold=folds, w=row_weights), "label", "w")
    expected = loop(newton, X, y, folds, row_weights, surprise)[0]
    assert model.cv_results_["C"].to_pylist() == STRENGTHS
    np.testing.assert_allclose(model.cv_results_["loss"], expected, rtol=1e-7)
    assert STRENGTHS[expected.argmin()] == model.C_ and "fold" not in model.feature_names_in_
    np.testing.assert_allclose(
        model.coef_, newton(model.C_).fit(X, y, row_weights).coef_, atol=1e-6
    )


@pytest.mark.parametrize(
    "kind, params",
    [
        (fp.LogisticPerceptron, {"l1_ratio": 1}),
        (fp.LogisticPerceptron, {"l1_ratio": 0.5, "standardize": True}),
        (fp.LogisticPerceptron, {"standardize": True, "class_weight": {0: 1, 1: 1}}),
        (fp.PerceptronRegressor, {"standardize": True}),
    ],
)
def test_every_penalty_matches_separate_fits(kind, params):
    X, y = noisy(300, 5)
    X, folds = skewed(X), np.arange(300) % 3
    model = kind(C=STRENGTHS, cv="fold", tol=1e-13, **params).fit(
        labelled(X, y, fold=folds), "label"
    )
    loss = surprise if kind is fp.LogisticPerceptron else half_squares
    expected, by_fold = loop(lambda C: kind(C=C, **params), X, y, folds, np.ones(300), loss)
    np.testing.assert_allclose(model.cv_results_["loss"], expected, rtol=1e-6)
    errors = by_fold.std(axis=0, ddof=1) / 3**0.5
    np.testing.assert_allclose(model.cv_results_["std_error"], errors, rtol=1e-3)


@pytest.mark.parametrize("params", [{"class_weight": "balanced"}, {"standardize": True}])
def test_no_held_out_label_reaches_a_fold(params, monkeypatch):
    X, y = noisy(200, 30)
    folds, seen, measure = np.arange(200) % 2, [], validation._held_out
    monkeypatch.setattr(validation, "_held_out", lambda *a: seen.append(a[1]) or measure(*a))
    for labels in (y, np.where(folds == 0, X[:, 0] > 1, y)):
        fp.LogisticPerceptron(C=STRENGTHS, cv="f", **params).fit(
            labelled(X, labels, f=folds), "label"
        )
    unchanged = [np.allclose(seen[0][k][0], seen[1][k][0], atol=1e-10) for k in seen[0]]
    assert sorted(unchanged) == [False, True]


def test_groups_stay_together(rng):
    """Each group has one label, so a model can only gain by having met the group."""
    groups = np.repeat(np.arange(100), 10)
    data = pa.table(
        {"twin": groups.astype(str), "group": groups, "label": rng.permutation(100)[groups] < 50}
    )
    fit = fp.LogisticPerceptron(C=[100], features=["twin"], categorical=["twin"]).fit
    assert fit(data, "label").cv_results_["loss"][0].as_py() < 0.1
    assert (
        fit.__self__.set_params(cv="group").fit(data, "label").cv_results_["loss"][0].as_py() > 0.69
    )


def test_a_sorted_file_past_the_limit_gets_the_same_folds(tmp_path, monkeypatch):
    X, y = noisy(60_000, 8)
    data = table(X[order := np.argsort(y)], y[order])
    pq.write_table(data, tmp_path / "t.parquet", row_group_size=9000)
    whole = fp.LogisticPerceptron(C="auto").fit(data, "label")
    reads, read = [], Dataset.map
    monkeypatch.setattr(
        Dataset, "map", lambda s, *a, **k: reads.append(not s.block) or read(s, *a, **k)
    )
    streamed = fp.LogisticPerceptron(C="auto", memory_limit="1MB").fit(
        tmp_path / "t.parquet", "label"
    )
    assert streamed.cv_results_["C"] == whole.cv_results_["C"] and 5 < sum(reads) < 25
    np.testing.assert_allclose(streamed.cv_results_["loss"], whole.cv_results_["loss"], rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_search_finds_what_a_fine_grid_does(l1_ratio):
    X, y = load_breast_cancer(return_X_y=True)
    model = fp.LogisticPerceptron(C="auto", l1_ratio=l1_ratio).fit(X[::2], y[::2])
    grid = fp.LogisticPerceptron(C=np.logspace(-2, 2, 17), standardize=True, l1_ratio=l1_ratio)
    losses = [min(m.cv_results_["loss"].to_pylist()) for m in (model, grid.fit(X[::2], y[::2]))]
    assert losses[0] < 1.01 * losses[1]
    assert f"C = {model.C_:g}" in model.summary()
    plain = fp.LogisticPerceptron(C=model.C_, standardize=True, l1_ratio=l1_ratio).fit(
        X[::2], y[::2]
    )
    assert (
        np.allclose(model.coef_, plain.coef_)
        and log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.16
    )


def test_noise_gets_a_strong_penalty_and_exact_data_a_weak_one(rng):
    X = rng.normal(size=(200, 40))
    assert np.abs(fp.PerceptronRegressor(C="auto").fit(X, rng.normal(size=200)).coef_).max() < 0.05
    exact = fp.PerceptronRegressor(C="auto", standardize=False).fit(X := skewed(X[:, :6]), X[:, 0])
    assert exact.score(X, X[:, 0]) > 0.9999


def test_wide_sparse_rows(rng):
    X, y = noisy(300, 12)
    wide = sp.hstack([sp.csr_array((300, 9000)), sp.csr_array(X * 7)], format="csr")
    found = [fp.LogisticPerceptron(C=STRENGTHS, standardize=True).fit(own, y) for own in (wide, X)]
    np.testing.assert_allclose(*(model.cv_results_["loss"] for model in found), rtol=1e-4)


def test_a_class_of_one_row():
    X, y = noisy(90, 3, classes=3)
    model = fp.LogisticPerceptron(C="auto").fit(X, np.r_[9, y[1:]])
    assert max(model.cv_results_["loss"].to_pylist()) < 2
    with pytest.raises(fp.DataError, match="one class"):
        model.fit(X, np.arange(90) == 5)


def test_streams_and_checkpoints_keep_the_choice(tmp_path, monkeypatch):
    X, y = noisy(200, 4)
    with pytest.raises(fp.ParameterError, match="only fit can choose C"):
        fp.LogisticPerceptron(C="auto").partial_fit(X, y)
    model = fp.LogisticPerceptron(C="auto", checkpoint=tmp_path / "c.fp").fit(X, y)
    chosen = model.cv_results_
    monkeypatch.delattr(validation.Validator, "losses")
    assert (
        model.fit(X, y).cv_results_
        == chosen
        == fp.load(tmp_path / "c.fp").partial_fit(X, y).cv_results_
    )


@pytest.mark.parametrize(
    "params", [{"C": []}, {"C": [1, -1]}, {"C": "best"}, {"cv": 1}, {"standardize": 2}]
)
def test_bad_parameters(params):
    with pytest.raises(fp.ParameterError, match=next(iter(params))):
        fp.LogisticPerceptron(**params).fit(*noisy(20, 2))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_standardize_is_a_scaler_in_front(container, rng):
    X, y = noisy(300, 5, classes=3)
    X, row_weights = np.c_[skewed(X), np.zeros(300)], rng.random(300)
    scaler = StandardScaler().fit(X, sample_weight=row_weights)
    expected = newton(0.05).fit(scaler.transform(X), y, row_weights)
    model = fp.LogisticPerceptron(C=0.05, standardize=True).fit(container(X), y, row_weights)
    np.testing.assert_allclose(model.coef_ * scaler.scale_, expected.coef_, atol=1e-6)


def test_standardize_under_l1_and_in_the_textbook_rules():
    X, _ = noisy(400, 300)
    X, y = X * np.logspace(-3, 3, 300), X[:, :5].sum(axis=1) + X[::-1, 0]
    for d in (8, 300):
        expected = make_pipeline(StandardScaler(), ElasticNet(0.1, l1_ratio=0.7, tol=1e-13)).fit(
            X[:, :d], y
        )
        model = fp.PerceptronRegressor(C=1 / 40, l1_ratio=0.7, standardize=True).fit(X[:, :d], y)
        np.testing.assert_allclose(model.coef_ * X[:, :d].std(axis=0), expected[1].coef_, atol=1e-4)
    X = X[:, :8] * np.logspace(0, 5, 8)
    expected = make_pipeline(StandardScaler(), Ridge(400)).fit(X, y).predict(X)
    for solver in ("gd", "sgd"):
        model = fp.PerceptronRegressor(C=1 / 400, standardize=True, solver=solver).fit(X, y)
        assert np.std(model.predict(X) - expected) < 0.1
    model = fp.PerceptronRegressor(C=1 / 400, standardize=True)
    for at in range(0, 400, 50):
        model.partial_fit(X[at : at + 50], y[at : at + 50])
    assert np.corrcoef(model.predict(X), expected)[0, 1] > 0.9


def test_standardize_leaves_indicators_and_categories_alone(rng):
    x, level = rng.normal(size=200), rng.choice(["a", "b", "c"], 200, p=[0.9, 0.05, 0.05])
    y, absent = x + (level == "b") + rng.normal(size=200), rng.random(200) < 0.1
    filled = np.where(absent, x[~absent].mean(), x)
    data = [
        pa.table({"x": pa.array(x * unit, mask=absent), "t": level})
        for unit in (1e4, 1 / filled.std())
    ]
    scaled = fp.PerceptronRegressor(C=0.1, standardize=True).fit(data[0], y)
    np.testing.assert_allclose(
        weights(scaled)[0, 1:], weights(fp.PerceptronRegressor(C=0.1).fit(data[1], y))[0, 1:]
    )


def test_scikit_learn_s_splits():
    X, y = noisy(120, 4)
    splits = list(KFold(3).split(X))
    model = fp.LogisticPerceptron(C=STRENGTHS, cv=splits, tol=1e-13).fit(X, y)
    expected = loop(newton, X, y, np.arange(120) // 40, np.ones(120), surprise)[0]
    np.testing.assert_allclose(model.cv_results_["loss"], expected, rtol=1e-7)
    with pytest.raises(fp.ParameterError, match="split 0 must train on all"):
        model.set_params(cv=list(TimeSeriesSplit().split(X))).fit(X, y)
