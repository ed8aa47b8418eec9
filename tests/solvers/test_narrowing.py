"""Sparse rows that leave most columns empty, against the used columns alone."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import fastperceptron as fp
from fastperceptron.solvers import narrowing

from ..samples import noisy

WIDTH = 50_000


@pytest.fixture(autouse=True)
def is_narrowed(monkeypatch):
    """Every fit here must have been solved in few columns."""
    widths, drive = [], narrowing.reports_of
    monkeypatch.setattr(narrowing, "reports_of", lambda s, d: widths.append(d.width) or drive(s, d))
    yield
    assert widths and max(widths) < 50


def scattered(X, rng):
    places = np.sort(rng.choice(WIDTH, X.shape[1], replace=False))
    rows = sp.csr_array(X)
    return sp.csr_array((rows.data, places[rows.indices], rows.indptr), (len(X), WIDTH)), places


@pytest.mark.parametrize("classes", [2, 3])
def test_the_optimum_is_that_of_the_used_columns(classes, rng):
    X, y = noisy(300, 20, classes)
    X[X < 0] = 0
    (wide, places), row_weights = scattered(X, rng), rng.integers(0, 3, 300)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y, row_weights)
    start = np.zeros((len(expected.coef_), WIDTH))
    start[:, ::5000] = 1  # empty columns that the penalty must still bring to zero
    for coef_init in (None, start):
        model = fp.LogisticPerceptron().fit(wide, y, row_weights, coef_init=coef_init)
        np.testing.assert_allclose(model.coef_[:, places], expected.coef_, atol=1e-5)
        assert np.abs(np.delete(model.coef_, places, axis=1)).max() < 1e-6
        assert (model.stop_reason_, model.n_updates_ > 0) == ("optimum", True)


def test_the_witness_counts_rows_from_the_start(rng):
    X = rng.normal(size=(200, 5))
    y = X[:, 0] > 0
    X[150], y[150] = X[20], ~y[20]
    wide = scattered(X, rng)[0]
    model = fp.Perceptron().fit(wide, y)
    assert model.stop_reason_ == "not_separable" and 150 in model.witness_
    assert model.fit(wide[:150], y[:150]).score(wide[:150], y[:150]) == 1


def test_hashed_text_beside_numbers(rng):
    x, word = rng.normal(size=500), rng.integers(40, size=500)
    y = 3 * x + word % 7
    data = pa.table({"x": x, "word": word.astype(str)})
    model = fp.PerceptronRegressor(hash_bits=18).fit(data, y)
    np.testing.assert_allclose(model.predict(data), y, atol=1e-6)
