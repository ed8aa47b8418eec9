import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog
from sklearn import datasets, linear_model, model_selection, pipeline, preprocessing

import fastperceptron as fp
from fastperceptron.solvers.separation.witness import is_witness

from ..reference import separable
from ..samples import CONTAINERS, XOR, noisy, skewed


def assert_separated(X, y, **params):
    model = fp.Perceptron(**params).fit(X, y)
    assert (model.stop_reason_, model.converged_, model.witness_) == ("separated", True, None)
    assert model.score(X, y) == 1
    return model


def assert_witnessed(X, y):
    model = fp.Perceptron().fit(X, y)
    assert (model.stop_reason_, model.converged_) == ("not_separable", False)
    rows = model.witness_
    assert len(np.unique(y[rows])) == 2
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
    signs, line = np.array([[1.0], [-1], [1]]), np.array([[0.0, 0], [1, 1], [2, 2]])
    assert is_witness(line, signs, np.ones(3), True)
    line[1, 1] = np.nextafter(1, 2)
    assert not is_witness(line, signs, np.ones(3), True)
    assert not is_witness(line[:, :1], signs[[0, 2, 1]], np.ones(3), True)


@pytest.mark.parametrize(
    "derived",
    [
        lambda X: np.c_[X, X.sum(axis=1)],
        lambda X: X / X.sum(axis=1, keepdims=True),
        lambda X: np.c_[X, 1.8 * X[:, 0] + 32, X[:, 1] > 1, X[:, 1] <= 1],
    ],
    ids=["a total", "shares", "another unit"],
)
def test_a_witness_among_columns_made_from_others(derived, rng):
    X = rng.lognormal(size=(500, 4))
    X, y = derived(X), X[:, 0] - X[:, 1] + rng.normal(size=500) > 0
    rows = assert_witnessed(X, y).witness_
    signed = np.c_[X[rows], np.ones(len(rows))] * np.where(y[rows], 1, -1)[:, None]
    with mpmath.workdps(120):
        _, sizes, turn = mpmath.svd_r(mpmath.matrix(signed.T.tolist()), full_matrices=True)
        assert len(sizes) < len(rows) or min(sizes) < 1e-100
        assert len({mpmath.sign(share) for share in turn[len(rows) - 1, :]}) == 1


@pytest.mark.parametrize("offset", [1e6, 1e7])
@pytest.mark.parametrize("seed", range(6))
def test_a_witness_beside_a_total_of_large_numbers(offset, seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(3000, 150))
    y = X[:, 0] - X[:, 1] + rng.normal(size=3000) > 0
    model = fp.Perceptron().fit(np.c_[X + offset, (X + offset).sum(axis=1)], y)
    assert model.stop_reason_ == "not_separable"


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


def test_a_witness_between_two_of_three_classes():
    X, y = datasets.load_iris(return_X_y=True)
    model = assert_witnessed(X, y)
    assert model.score(X, y) > 0.95 and set(y[model.witness_]) == {1, 2}


def jointly_separable(X, y):
    units = np.eye(y.max() + 1)
    rows = [
        np.kron(units[own] - rival, np.append(x, 1))
        for x, own in zip(X, y, strict=True)
        for rival in np.delete(units, own, 0)
    ]
    return (
        linprog(0 * rows[0], -np.array(rows), -np.ones(len(rows)), bounds=(None, None)).status == 0
    )


def test_a_middle_class_needs_no_line_of_its_own():
    assert_separated([[0], [1], [2]], list("abc"))


def pinwheel():
    """Three sticks: a line parts any two, but the three lines cannot meet."""
    turn = np.exp(2j * np.pi * np.arange(3) / 3)[:, None]
    points = (turn * [1 - 1.5j, 1 + 9j]).ravel()
    return np.c_[points.real, points.imag], np.repeat(np.arange(3), 2)


def test_a_witness_that_needs_three_classes(tmp_path):
    X, y = pinwheel()
    assert all(separable(X[y != k], y[y != k] == (k + 1) % 3) for k in range(3))
    fp.Perceptron().fit(X, y).save(tmp_path / "model")
    model = fp.load(tmp_path / "model")
    assert (model.stop_reason_, model.witness_class_) == ("not_separable", None)
    assert not jointly_separable(X[model.witness_], y[model.witness_])


@settings(max_examples=100)
@given(
    st.data(), st.integers(4, 14), st.integers(1, 4), st.sampled_from([np.asarray, sp.csr_array])
)
def test_many_classes_agree_with_linear_programming(data, n, d, container):
    X = data.draw(arrays(float, (n, d), elements=st.integers(-3, 3), fill=st.nothing()))
    y = np.r_[0:3, data.draw(arrays(int, n - 3, elements=st.integers(0, 2), fill=st.nothing()))]
    model = fp.Perceptron().fit(container(X), y)
    if jointly_separable(X, y):
        assert (model.stop_reason_, model.score(X, y)) == ("separated", 1)
    else:
        assert not jointly_separable(X[model.witness_], y[model.witness_])


@pytest.mark.parametrize("n, d, classes", [(200_000, 6, 5), (1500, 120, 30)])
@pytest.mark.parametrize("container", ["C", "csr", "arrow"])
def test_separates_many_classes(n, d, classes, container, rng):
    X = rng.normal(size=(n, d))
    y = (X @ rng.normal(size=(d, classes))).argmax(axis=1)
    assert_separated(CONTAINERS[container](X * np.logspace(-2, 3, d) + 7, 4096, None), y)


def correlated(rng, n, d, classes):
    """Separable, with labels that depend as much on the faint directions as on the strong."""
    Z = rng.normal(size=(n, d))
    turn = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return (Z / np.arange(1, d + 1) ** 2) @ turn, (Z @ rng.normal(size=(d, classes))).argmax(axis=1)


@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"memory_limit": "2MB"}])
def test_separates_many_classes_in_correlated_columns(params, rng):
    assert_separated(*correlated(rng, 8000, 100, 12), **params)


def test_threads_do_not_change_a_separator(rng):
    X, y = correlated(rng, 8000, 100, 12)
    one, two = (assert_separated(X, y, n_jobs=n_jobs).coef_ for n_jobs in (1, 2))
    assert np.array_equal(one, two)


def test_a_witness_that_needs_three_of_many_classes(rng):
    X, y = correlated(rng, 1500, 40, 30)
    ends, sticks = pinwheel()
    X = np.r_[np.c_[X, np.zeros(1500)], np.c_[ends, np.zeros((6, 38)), np.ones(6)]]
    y = np.r_[y, 30 + sticks]
    model = fp.Perceptron().fit(X, y)
    assert (model.stop_reason_, model.witness_class_) == ("not_separable", None)
    assert not jointly_separable(X[model.witness_], y[model.witness_])


def test_a_witness_in_a_pair_that_is_seldom_confused(rng):
    X, y = correlated(rng, 3000, 40, 30)
    a, b = np.flatnonzero(y == y[0])[:2]
    X, y = np.round(X * 2**30), np.append(y, 30)
    assert len(X) in assert_witnessed(np.r_[X, [(X[a] + X[b]) / 2]], y).witness_


def test_a_good_model_where_the_rule_is_slow(rng):
    X, y = correlated(rng, 8000, 100, 3)
    flipped = np.where(rng.random(8000) < 0.05, (y + 1) % 3, y)
    assert fp.Perceptron().fit(X[:6000], flipped[:6000]).score(X[6000:], y[6000:]) > 0.7


def test_a_witness_fits_under_any_memory_limit(rng):
    X, y = rng.normal(size=(5000, 700)), rng.random(5000) < 0.5
    assert fp.Perceptron(memory_limit="1MB").fit(X, y).stop_reason_ == "not_separable"


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("labels_follow_them", [True, False])
def test_sentinels_do_not_hide_a_separator(seed, labels_follow_them):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(2000, 40)), rng.normal(size=40)
    w[:15] *= labels_follow_them
    X[:, :15][rng.random((2000, 15)) < 0.02] = 2**31 - 1
    assert_separated(X, X @ w > 0)
    assert_witnessed(X, (X @ w > 0) ^ (rng.random(2000) < 0.02))


def test_a_verdict_at_a_thousand_columns(rng):
    X = rng.normal(size=(2600, 1024)) * np.logspace(-6, 6, 1024)
    model = fp.Perceptron().fit(X, y := rng.random(2600) < 0.5)
    signed = (
        np.c_[X / X.std(axis=0), np.ones(2600)][model.witness_]
        * np.where(y, 1, -1)[model.witness_, None]
    )
    shares = np.linalg.svd(signed)[0][:, -1]
    assert len(shares) == 1026 and len(set(np.sign(shares))) == 1


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize(
    "conflict", [[[1, 1, 0], [1, 1, 0]], [[1, 0, 1], [0, 1, 1], [1, 1, 1], [0, 0, 1]]]
)
def test_few_conflicts_at_any_width(classes, conflict, rng):
    X = sp.random_array((4000, 30_000), density=5e-4, rng=rng, format="lil")
    y, rows = rng.integers(classes, size=4000), np.arange(100, 100 + len(conflict))
    X[rows], y[rows] = 0, np.arange(len(rows)) >= len(rows) // 2
    X[rows, :3] = np.array(conflict)
    model = fp.Perceptron().fit(X.tocsr(), y)
    assert model.stop_reason_ == "not_separable" and model.witness_.tolist() == rows.tolist()


@pytest.mark.parametrize(
    "load", [datasets.load_digits, datasets.load_wine, datasets.load_breast_cancer]
)
def test_held_out_accuracy_on_real_data(load):
    X, y = load(return_X_y=True)
    folds = model_selection.RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)
    theirs = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Perceptron())
    ours, theirs = (
        model_selection.cross_val_score(m, X, y, cv=folds).mean() for m in (fp.Perceptron(), theirs)
    )
    assert ours > theirs - 0.01


def test_partial_fit_learns_a_middle_class(rng):
    model, X = fp.Perceptron(), rng.uniform(0, 30, (20_000, 1))
    y = X[:, 0] // 10
    for rows in np.split(np.arange(20_000), 100):
        model.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("classes", [2, 5])
def test_partial_fit_builds_on_a_fit(classes):
    X, y = noisy(6000, 200, classes)
    model = fp.Perceptron().fit(X[:3000], y[:3000])
    before = model.score(X[4000:], y[4000:])
    assert model.partial_fit(X[3000:4000], y[3000:4000]).score(X[4000:], y[4000:]) > before - 0.02


def test_a_callback_sees_the_line_move():
    seen, (X, y) = [], fp.make_separable(100, 2, margin=0.01)
    model = fp.Perceptron(solver="rosenblatt", shuffle=False).fit(X, y, callback=seen.append)
    first = fp.Perceptron(solver="rosenblatt", shuffle=False, max_iter=1).fit(X, y)
    for row, expected in (seen[0], first), (seen[-1], model):
        assert np.array_equal(row["coef"], expected.coef_) and np.array_equal(
            row["intercept"], expected.intercept_
        )
    assert (
        not np.array_equal(first.coef_, model.coef_) and "coef" not in model.history_.column_names
    )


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


def test_early_stopping_prefers_the_average_to_a_separator_that_memorises(rng):
    causes = rng.normal(size=(6000, 5))
    X = causes @ rng.normal(size=(5, 300)) + 0.3 * rng.normal(size=(6000, 300))
    y = causes[:, 0] + 0.5 * rng.normal(size=6000) > 0
    train, held_out, test = (X[:600], y[:600]), (X[600:3000], y[600:3000]), (X[3000:], y[3000:])
    model = fp.Perceptron(early_stopping=True).fit(*train, validation=held_out)
    assert model.stop_reason_ == "early_stopping"
    assert model.score(*test) > assert_separated(*train).score(*test) + 0.01


def test_too_wide_for_a_proof(rng):
    X, y = noisy(6000, 1100)
    model = fp.Perceptron().fit(X, y)
    assert model.stop_reason_ == "plateau"
    assert model.score(X, y) > linear_model.LogisticRegression().fit(X, y).score(X, y) - 0.03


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


@pytest.mark.parametrize("seed", range(3))
def test_a_witness_where_only_some_rows_have_a_derived_column(seed):
    rng = np.random.default_rng(seed)
    own_columns = np.r_[np.eye(150), np.zeros((50, 150))]  # these rows can always be got right
    x = rng.normal(size=(200, 2))
    X, y = np.c_[x, 0.1 * x[:, 0], own_columns], rng.random(200) < 0.5
    X = np.c_[X, rng.normal(size=(200, 60)) * own_columns.any(axis=1)[:, None]]
    model = fp.Perceptron().fit(X, y)
    assert model.stop_reason_ == "not_separable" and model.witness_.min() >= 150
