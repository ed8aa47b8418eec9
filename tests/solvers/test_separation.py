import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import datasets, linear_model

import fastperceptron as fp
from fastperceptron.solvers.separation.witness import is_witness

from ..reference import separable
from ..samples import XOR, noisy, skewed


def assert_separated(X, y, **params):
    model = fp.Perceptron(**params).fit(X, y)
    assert (model.stop_reason_, model.converged_, model.witness_) == ("separated", True, None)
    assert model.score(X, y) == 1
    return model


def assert_witnessed(X, y):
    model = fp.Perceptron().fit(X, y)
    assert (model.stop_reason_, model.converged_) == ("not_separable", False)
    rows = model.witness_
    assert len(rows) <= X.shape[1] + 2
    assert not separable(X[rows], y[rows] == model.witness_class_)
    return model


@pytest.mark.parametrize("offset", [10, 1e9])
def test_far_from_the_origin(offset):
    assert_separated(np.arange(4.0)[:, None] + offset, [0, 0, 1, 1])


@pytest.mark.parametrize(
    "n, d, margin", [(300_000, 8, 1e-5), (200_000, 32, 0.05), (5000, 100, 1e-3)]
)
def test_separates_whatever_the_columns(n, d, margin):
    X, y = fp.make_separable(n, d, margin=margin, dtype="f8")
    assert assert_separated(X, y).n_iter_ <= 8
    assert_separated(skewed(X)[np.argsort(y)], np.sort(y))


@pytest.mark.parametrize("gap", [1e-6, 1e-10, 1e-13, 2e-16])
def test_never_denies_a_thin_margin(gap):
    X = np.array([[0, 0], [1, 1], [0.5, 0.5 + gap], [0, 1], [1, 0]])
    model = fp.Perceptron().fit(X, [0, 0, 1, 1, 0])
    assert model.stop_reason_ in (("separated",) if gap > 1e-12 else ("separated", "plateau"))


@settings(max_examples=150)
@given(st.data(), st.integers(3, 25), st.integers(1, 5))
def test_verdict_agrees_with_linear_programming(data, n, d):
    # Small whole numbers make ties, repeated rows and dependent columns common.
    X = data.draw(arrays(float, (n, d), elements=st.integers(-2, 2), fill=st.nothing()))
    y = np.r_[0, 1, data.draw(arrays(int, n - 2, elements=st.integers(0, 1), fill=st.nothing()))]
    (assert_separated if separable(X, y) else assert_witnessed)(X, y)


def test_witness_check_is_exact():
    signs, line = np.array([1.0, -1, 1]), np.array([[0.0, 0], [1, 1], [2, 2]])
    assert is_witness(line, signs, True)
    line[1, 1] = np.nextafter(1, 2)
    assert not is_witness(line, signs, True)
    assert not is_witness(np.array([[0.0], [1], [2]]), np.array([1.0, 1, -1]), True)


def test_xor():
    assert assert_witnessed(*XOR).witness_.tolist() == [0, 1, 2, 3]


def test_finds_one_wrong_label_among_many():
    X, y = fp.make_separable(300_000, 6)
    y[123_456] *= -1
    model = assert_witnessed(X, y)
    assert 123_456 in model.witness_ and model.score(X, y) > 0.9999
    assert fp.Perceptron().fit(X, y, np.arange(len(y)) != 123_456).stop_reason_ == "separated"


def test_nearly_all_rows_have_no_weight():
    X, y = noisy(100_000, 3)
    counted = np.isin(np.arange(len(y)), [y.argmin(), y.argmax()])
    assert fp.Perceptron().fit(X, y, counted).score(X, y, counted) == 1


def test_dependent_columns_still_get_a_proof(rng):
    X, y = noisy(3000, 5)
    assert_witnessed(np.c_[X, X[:, 0], np.ones(3000), np.eye(4)[rng.integers(4, size=3000)]], y)


@pytest.mark.parametrize("n, classes", [(2000, 2), (200_000, 2), (60_000, 4)])
def test_inseparable_data_gets_a_good_model(n, classes):
    X, y = noisy(n, 10, classes)
    theirs = linear_model.LogisticRegression().fit(X, y).score(X, y)
    X, y = skewed(X)[np.argsort(y)], np.sort(y)
    assert assert_witnessed(X, y).score(X, y) > theirs - 0.01


def test_some_classes_separable_and_some_not():
    X, y = datasets.load_iris(return_X_y=True)
    model = assert_witnessed(X, y)
    assert model.score(X, y) > 0.95 and ((model.decision_function(X)[:, 0] > 0) == (y == 0)).all()


def test_generalises_with_nearly_as_many_columns_as_rows():
    gaps = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(3000, 20)) @ rng.normal(size=(20, 200)) + rng.normal(size=(3000, 200))
        y = X @ rng.normal(size=200) > 0
        ours, theirs = (
            assert_separated(X[:250], y[:250]),
            linear_model.Perceptron().fit(X[:250], y[:250]),
        )
        gaps.append(ours.score(X[250:], y[250:]) - theirs.score(X[250:], y[250:]))
    assert np.mean(gaps) >= 0


def test_too_wide_for_a_proof(rng):
    X, y = noisy(4000, 600)
    model = fp.Perceptron().fit(X, y)
    assert model.stop_reason_ == "plateau"
    assert model.score(X, y) > linear_model.LogisticRegression().fit(X, y).score(X, y) - 0.01


def test_wide_sparse_rows_are_separated(rng):
    X = sp.random_array((250_000, 400_000), density=1e-4, rng=rng, format="csr")
    assert_separated(X, X @ rng.normal(size=400_000) > 0)


def test_without_an_intercept():
    model = fp.Perceptron(fit_intercept=False).fit([[1], [2], [3]], [0, 0, 1])
    assert (model.stop_reason_, model.intercept_[0]) == ("not_separable", 0)


def test_a_short_budget_warns_and_returns_a_useful_model():
    X, y = fp.make_separable(300_000, 16, margin=1e-4)
    with pytest.warns(fp.ConvergenceWarning):
        model = fp.Perceptron(max_iter=1).fit(X, y)
    assert (model.stop_reason_, model.n_iter_) == ("max_iter", 1) and model.score(X, y) > 0.99
