import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import linear_model

import fastperceptron as fp

from .. import reference
from ..samples import ALIENS, AND, XOR, G, noisy, skewed, table, weights


def rosenblatt(**params):
    return fp.Perceptron(solver="rosenblatt", **{"shuffle": False} | params)


def test_given_weights():
    model, X = fp.Perceptron.from_weights([1, 1], -4), [[1, 1], [1.5, 1], [3, 3], [3, 4], [2, 2]]
    assert model.decision_function(X).tolist() == [-2, -1.5, 2, 3, 0]
    assert model.predict(X).tolist() == [-1, -1, 1, 1, -1]


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_one_logistic_step(solver):
    model = fp.LogisticPerceptron.from_weights([4.5, 1.5], 2, solver=solver, learning_rate=0.1)
    assert model.predict_proba([[1, 3]])[0, 1] == pytest.approx(0.9999832986, abs=1e-10)
    model.partial_fit([[1, 3]], [0])
    assert model.history_["loss"][0].as_py() == pytest.approx(11.0000167016, abs=1e-9)
    np.testing.assert_allclose(weights(model), [[4.40000167, 1.20000501, 1.90000167]], atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        fp.Perceptron(),
        rosenblatt(),
        *(fp.LogisticPerceptron(solver=s) for s in ("auto", "gd", "sgd")),
    ],
    ids=repr,
)
def test_aliens(model):
    assert model.fit(*ALIENS).predict(ALIENS[0]).tolist() == ALIENS[1]
    assert model.coef_[0, 0] < 0 < model.coef_[0, 1] and model.converged_


def test_and():
    model = rosenblatt().fit(*AND)
    assert (weights(model).tolist(), model.n_updates_, model.n_iter_) == ([[3, 2, -4]], 18, 9)
    assert (
        model.history_["mistakes"].to_pylist()
        == reference.rosenblatt(AND[0], 2 * AND[1] - 1, 99)[2]
    )


def test_xor_never_converges():
    with pytest.warns(fp.ConvergenceWarning):
        model = rosenblatt().fit(*XOR)
    assert (model.stop_reason_, model.converged_, weights(model).any()) == (
        "max_iter",
        False,
        False,
    )


def test_far_from_the_origin():
    model = rosenblatt().fit([[10], [11], [12], [13]], [0, 0, 1, 1])
    assert (weights(model).tolist(), model.n_updates_, model.n_iter_) == ([[2, -23]], 277, 129)


# Tenths cancel to within rounding, where a vectorised sum and the defined one differ in sign.
TREACHEROUS = st.sampled_from([0, 0.1, -0.1, 0.2, 0.3, -0.3, 0.7, 1e8, -1e8, 1e-170])


@given(st.data(), st.integers(2, 40), st.integers(1, 21), st.sampled_from([1, 0.1]))
def test_rosenblatt_equals_the_plain_loop_bit_for_bit(data, n, d, rate):
    X = data.draw(arrays(float, (n, d), elements=TREACHEROUS, fill=st.nothing()))
    y = np.r_[
        -1, 1, data.draw(arrays(int, n - 2, elements=st.sampled_from([-1, 1]), fill=st.nothing()))
    ]
    w, b, mistakes, _ = reference.rosenblatt(X, y, 6, rate)
    model = rosenblatt(max_iter=6, learning_rate=rate).fit(X, y)
    assert weights(model).tolist() == [[*w, b]]
    assert model.history_["mistakes"].to_pylist() == mistakes
    assert (
        np.sign(model.decision_function(X)) == np.sign([reference.score(w, b, x) for x in X])
    ).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_rosenblatt_equals_scikit_learn(classes, rng):
    (X, y), row_weights = noisy(70_000, 13, classes), rng.random(70_000)
    theirs = linear_model.Perceptron(shuffle=False, tol=None, max_iter=3).fit(
        X, y, sample_weight=row_weights
    )
    np.testing.assert_array_equal(
        weights(rosenblatt(max_iter=3).fit(X, y, row_weights)), weights(theirs)
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_average(container):
    X, y = noisy(200, 5)
    found = rosenblatt(max_iter=4, average=True).fit(container(X), y)
    np.testing.assert_allclose(
        weights(found)[0], reference.rosenblatt(X, 2 * y - 1, 4)[3], rtol=1e-10
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("C", [None, 0.5])
@pytest.mark.parametrize(
    "solver, batch_size", [("gd", 203), ("sgd", 1), ("sgd", 7), ("sgd", 150), ("sgd", 999)]
)
def test_gradient_rules_equal_the_plain_loop(solver, batch_size, C, container):
    X, y = noisy(203, 19)
    X[np.abs(X) < 0.5] = 0
    params = {"solver": solver, "batch_size": batch_size, "C": C, "shuffle": False}
    for kind, activation in (
        (fp.LogisticPerceptron, reference.sigmoid),
        (fp.PerceptronRegressor, float),
    ):
        model = kind(learning_rate=0.02, max_iter=3, tol=None, **params).fit(container(X), y)
        w, b = reference.gradient_descent(
            X, y, 3, 0.02, batch_size, activation, 1 / C / 203 if C else 0
        )
        np.testing.assert_allclose(weights(model), [[*w, b]], rtol=1e-9, atol=1e-13)


def test_batches_span_blocks():
    X, y = noisy(30_000, 3)
    params = {
        "solver": "sgd",
        "batch_size": 77,
        "learning_rate": 0.1,
        "shuffle": False,
        "max_iter": 2,
    }
    whole, cut = (fp.LogisticPerceptron(**params).fit(x, y) for x in (X, table(X, chunk=5000)))
    np.testing.assert_allclose(weights(cut), weights(whole), rtol=1e-11)


@pytest.mark.parametrize("size", [1, 13, 500])
@pytest.mark.parametrize(
    "make",
    [
        rosenblatt,
        lambda **p: fp.LogisticPerceptron(solver="sgd", learning_rate=0.1, shuffle=False, **p),
    ],
)
def test_partial_fit_in_any_batches_gives_the_same_bits(make, size):
    (X, y), streamed = noisy(90, 21), make()
    for start in list(range(0, 90, size)) * 3:
        streamed.partial_fit(X[start : start + size], y[start : start + size], classes=[0, 1])
    np.testing.assert_array_equal(weights(streamed), weights(make(max_iter=3).fit(X, y)))


@pytest.mark.parametrize(
    "model",
    [rosenblatt(average=True), fp.LogisticPerceptron(solver="sgd", shuffle=False)],
    ids=repr,
)
def test_a_row_of_weight_zero_changes_nothing(model):
    without = weights(model.fit(*AND))
    model.fit([[100, 100], *AND[0]], [0, *AND[1]], [0, 1, 1, 1, 1])
    np.testing.assert_allclose(weights(model), without, rtol=1e-12)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("X", [G[0] * 1e6, G[0] * 1e-6, G[0] + 1e6, sp.csr_array(G[0] + 1e6)])
def test_automatic_rate_at_any_scale(solver, X):
    found = fp.LogisticPerceptron(solver=solver).fit(X, G[1]).predict_proba(X)[[0, -1], 1]
    np.testing.assert_allclose(found, [0.25, 0.75], atol=0.015)


@pytest.mark.parametrize("classes, batch_size", [(2, 1), (2, 4), (3, 1)])
def test_one_shuffled_pass_over_sorted_rows_is_within_one_percent(classes, batch_size):
    X, y = noisy(400_000, 8, classes)
    X, y = skewed(X)[np.argsort(y)], np.sort(y)
    best = fp.LogisticPerceptron(C=np.inf).fit(X, y)
    model = fp.LogisticPerceptron(solver="sgd", max_iter=1, batch_size=batch_size).fit(X, y)
    assert reference.objective(model, X, y, np.inf) < 1.01 * reference.objective(best, X, y, np.inf)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_automatic_rate_heads_for_the_penalised_optimum(solver, l1_ratio):
    X, y = noisy(2000, 6)
    X *= np.logspace(-2, 2, 6)
    best, model = (
        fp.LogisticPerceptron(solver=s, C=0.01, l1_ratio=l1_ratio).fit(X, y)
        for s in ("auto", solver)
    )
    assert reference.objective(model, X, y, 0.01, l1_ratio) < 1.005 * reference.objective(
        best, X, y, 0.01, l1_ratio
    )


def correlated(rng, share):
    X, y = noisy(1500, 12)
    return X * (1 - share) + rng.normal(size=(1500, 1)) * share, y


def test_gd_lengthens_its_steps_as_the_curvature_falls():
    X, y = noisy(900, 200)
    best, model = (fp.LogisticPerceptron(solver=s, C=1).fit(X, y) for s in ("auto", "gd"))
    assert model.n_iter_ < 40
    assert reference.objective(model, X, y, 1) < 1.001 * reference.objective(best, X, y, 1)


def test_gd_leaves_a_saturated_start():
    X, y = noisy(3000, 20)
    best = reference.objective(fp.LogisticPerceptron().fit(X, y), X, y, 1)
    for size in (30, -30):
        model = fp.LogisticPerceptron(solver="gd", C=1).fit(X, y, coef_init=np.full(20, size))
        assert reference.objective(model, X, y, 1) < 1.001 * best and model.n_iter_ < 100


def test_gd_takes_back_steps_that_go_too_far(rng):
    X, y = correlated(rng, 0.8)
    model = fp.LogisticPerceptron(solver="gd", max_iter=1, warm_start=True)
    reached = [reference.objective(model.fit(X, y), X, y, np.inf) for _ in range(30)]
    recorded = fp.LogisticPerceptron(solver="gd", max_iter=30, tol=None).fit(X, y).history_["loss"]
    for losses in (reached, recorded):
        assert np.diff(losses).max() == 0


@pytest.mark.parametrize("kind", [fp.LogisticPerceptron, fp.PerceptronRegressor])
def test_gd_does_not_amplify_rounding(kind, rng):
    X, y = correlated(rng, 0.97)
    a, b = (weights(kind(solver="gd", tol=None).fit(given, y)) for given in (X, sp.csr_array(X)))
    np.testing.assert_allclose(a, b, atol=1e-10 * np.abs(a).max())


@pytest.mark.parametrize("first", [1, 2, 3, 7, 149, 150, 151])
def test_gd_carries_on_from_any_pass(first, rng):
    X, y = correlated(rng, 0.9)
    model = fp.LogisticPerceptron(solver="gd", tol=None, max_iter=160)
    unbroken = weights(model.fit(X, y))
    model.set_params(max_iter=first).fit(X, y)
    model.set_params(max_iter=160 - first, warm_start=True).fit(X, y)
    np.testing.assert_array_equal(weights(model), unbroken)


@pytest.mark.parametrize("scale", [1, 5])
def test_gd_warm_starts_on_other_data(scale):
    X, y = noisy(1000, 5)
    model = fp.LogisticPerceptron(solver="gd", warm_start=True).fit(X, y).fit(X * scale, 1 - y)
    best = fp.LogisticPerceptron(C=np.inf).fit(X * scale, 1 - y)
    np.testing.assert_allclose(model.predict_proba(X), best.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_regressor_survives_outliers_and_offsets(solver, rng):
    X = rng.standard_t(2, (20_000, 4)) * [1, 1e3, 1e-3, 1] + 1e4
    y = (X - 1e4) @ [1, 1e-3, 1e3, -2] + 1e6 + rng.normal(size=20_000)
    assert fp.PerceptronRegressor(solver=solver).fit(X, y).score(X, y) > 0.98


def test_shuffling_visits_every_row_once(rng):
    # At a tiny rate, a pass adds rate·y·x for each row whatever the order.
    X, y = rng.random((150_001, 2)), rng.random(150_001)
    for given_X in (X, np.asfortranarray(X), table(X, chunk=9000), sp.csr_array(X)):
        model = fp.PerceptronRegressor(solver="sgd", learning_rate=1e-20, max_iter=1).fit(
            given_X, y
        )
        np.testing.assert_allclose(model.coef_ / 1e-20, y @ X, rtol=1e-10)
        assert model.n_updates_ == len(y)


def test_seed_decides_the_order_and_the_random_start():
    X, y = noisy(300, 4)
    for params in ({"shuffle": True}, {"init": "random"}):
        a, b, c = (
            weights(rosenblatt(max_iter=2, random_state=seed, **params).fit(X, y))
            for seed in (0, 0, 1)
        )
        assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_float32_sums_do_not_drift():
    X, y = np.full((3_000_000, 1), 0.1, np.float32), np.ones(3_000_000)
    model = fp.PerceptronRegressor(solver="gd", learning_rate=1, max_iter=1).fit(X, y)
    assert model.coef_[0] == pytest.approx(float(X[0, 0]), rel=1e-13)
