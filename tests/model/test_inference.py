"""Standard errors against statsmodels."""

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm

import fastperceptron as fp

from ..samples import noisy, skewed, table


def figures(model):
    return np.array([column.to_numpy() for column in model.coef_table().columns[1:7]]).T


def expected_of(result):
    return np.c_[result.params, result.bse, result.tvalues, result.pvalues, result.conf_int()]


@pytest.mark.parametrize("kind, cov_type", [("classic", "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("has_intercept", [True, False])
def test_matches_statsmodels(kind, cov_type, has_intercept, rng):
    Z, y = noisy(500, 4)
    X, values = skewed(Z), Z[:, 0] + rng.normal(size=500) * (1 + Z[:, 1] ** 2)
    design, params = sm.add_constant(X) if has_intercept else X, {"fit_intercept": has_intercept}
    model = fp.LogisticPerceptron(C=np.inf, covariance=kind, **params).fit(X, y)
    expected = sm.Logit(y, design).fit(disp=0, tol=1e-12, cov_type=cov_type)
    np.testing.assert_allclose(figures(model), expected_of(expected), rtol=1e-6)
    model = fp.PerceptronRegressor(covariance=kind, **params).fit(X, values)
    expected = sm.OLS(values, design).fit(cov_type=cov_type)
    np.testing.assert_allclose(figures(model), expected_of(expected), rtol=1e-6)
    assert model.coef_table()["name"].to_pylist() == ["(intercept)"] * has_intercept + list(
        model.coef_names_
    )


def test_weights(rng):
    (X, y), counts = noisy(200, 3), rng.integers(0, 4, 200)
    fit = fp.PerceptronRegressor(covariance="classic").fit
    np.testing.assert_allclose(
        figures(fit(X, y, counts)), figures(fit(X.repeat(counts, 0), y.repeat(counts)))
    )
    robust = fp.PerceptronRegressor(covariance="robust").fit(X, y, counts + 0.5)
    expected = sm.WLS(y, sm.add_constant(X), counts + 0.5).fit(cov_type="HC0")
    np.testing.assert_allclose(figures(robust), expected_of(expected), rtol=1e-6)


@pytest.mark.parametrize("kind, cov_type", [("classic", "nonrobust"), ("robust", "HC0")])
def test_many_classes(kind, cov_type):
    X, y = noisy(600, 2, classes=3)
    found = fp.LogisticPerceptron(C=np.inf, covariance=kind).fit(X, y).coef_table()
    expected = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12, cov_type=cov_type)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))  # from differences to class 0
    errors = np.sqrt(np.diag(centring @ expected.cov_params() @ centring.T))
    np.testing.assert_allclose(found["std_error"], errors, rtol=1e-6)
    assert found["class"].to_pylist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_under_l2_the_errors_are_the_posterior_deviations():
    X, y = noisy(100, 3)
    model = fp.LogisticPerceptron(C=0.1, covariance="classic").fit(X, y)
    design, curvatures = sm.add_constant(X), model.predict_proba(X).prod(axis=1)
    hessian = design.T * curvatures @ design + np.diag([0, 10, 10, 10])
    np.testing.assert_allclose(figures(model)[:, 1], np.sqrt(np.diag(np.linalg.inv(hessian))))


def test_a_published_table(public):
    columns = ["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]
    model = fp.LogisticPerceptron(C=np.inf, covariance="classic", features=columns)
    rows = model.fit(public / "real" / "SAheart.csv", "chd").coef_table().to_pylist()
    errors = {row["name"]: round(row["std_error"], 3) for row in rows}
    assert np.isnan(errors.pop("famhist=Absent"))
    assert list(errors.values()) == [0.964, 0.006, 0.026, 0.057, 0.029, 0.004, 0.010, 0.225]


@pytest.mark.parametrize("kind", ["classic", "robust"])
def test_what_the_data_leaves_open_shows_as_such(kind):
    X, y = noisy(300, 3)
    alone = figures(fp.PerceptronRegressor(covariance=kind).fit(X, y))[:, 1]
    repeated = np.c_[X, X[:, 0] + X[:, 1], np.full(300, 0.3)]
    found = figures(fp.PerceptronRegressor(covariance=kind).fit(repeated, y))
    np.testing.assert_allclose(found[:, 1], [alone[0], np.inf, np.inf, alone[3], np.inf, np.inf])
    assert np.isnan(found[1, 2:4]).all() and found[1, 4:].tolist() == [-np.inf, np.inf]

    model = fp.LogisticPerceptron(C=np.inf, covariance=kind)
    assert np.isinf(figures(model.fit(X, X[:, 0] > 0))[:, 1]).all()
    for rare, open_names in [("z", ["t=z"]), ("a", ["(intercept)", "t=m", "t=n"])]:
        levels = np.where((np.arange(300) < 20) & (y == 1), rare, np.where(X[:, 2] > 0, "m", "n"))
        with pytest.warns(fp.ConvergenceWarning, match="no finite weight"):
            rows = model.fit(pa.table({"x": X[:, 0], "t": levels}), y).coef_table().to_pylist()
        assert [row["name"] for row in rows if row["std_error"] == np.inf] == open_names
    assert "not determined" in model.summary()


def test_powers_of_a_year(rng):
    x = np.arange(1990.0, 2025)
    y, centred = np.sin(x) + x / 9, np.vander(x - 2007, 5, increasing=True)
    found = fp.PerceptronRegressor(covariance="classic").fit(
        np.vander(x, 5, increasing=True)[:, 1:], y
    )
    assert figures(found)[-1, 1] == pytest.approx(sm.OLS(y, centred).fit().bse[-1], rel=1e-4)


def test_it_is_saved_and_refused_where_it_means_nothing(tmp_path):
    data = table(*noisy(900, 3))
    model = fp.LogisticPerceptron(covariance="robust").fit(data, "label")
    model.save(tmp_path / "m.fp")
    assert fp.load(tmp_path / "m.fp").coef_table() == model.coef_table()
    with pytest.raises(fp.ParameterError, match="l1_ratio"):
        fp.LogisticPerceptron(covariance="classic", l1_ratio=0.5).fit(data, "label")
    short = fp.LogisticPerceptron(covariance="classic", solver="gd", learning_rate=0.01, max_iter=1)
    for other in (fp.LogisticPerceptron(), short):
        with pytest.raises(fp.ParameterError, match="covariance="):
            other.fit(data, "label").coef_table()
    with pytest.raises(fp.ParameterError, match="covariance="):
        model.partial_fit(data, "label").coef_table()
