"""`partial_fit` at the automatic rate, on rows far wider than a batch's entries."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import fastperceptron as fp

WIDTH = 2**20


@pytest.fixture(scope="module")
def stream():
    rng, n = np.random.default_rng(0), 20_000
    columns = (WIDTH ** rng.random(10 * n)).astype(np.int32) - 1
    X = sp.csr_array((rng.random(10 * n), columns, np.arange(0, 10 * n + 1, 10, "i4")), (n, WIDTH))
    X.sum_duplicates()
    return X, rng.random(n) < expit(X @ rng.normal(0, 2, WIDTH))


def fed(model, X, y, stop, start=0):
    for at in range(start, stop, 500):
        model.partial_fit(X[at : at + 500], y[at : at + 500], classes=[False, True])
    return model


def test_it_learns_as_well_as_scikit_learn(stream):
    X, y = stream
    models = fp.LogisticPerceptron(), SGDClassifier("log_loss", random_state=0)
    ours, theirs = (
        log_loss(y[16_000:], fed(m, X, y, 16_000).predict_proba(X[16_000:])) for m in models
    )
    assert ours < 1.03 * theirs
    seen = X[:16_000]
    variances = seen.power(2).mean(axis=0) - seen.mean(axis=0) ** 2
    expected = np.abs(models[0].coef_[0]) * np.sqrt(variances)
    np.testing.assert_allclose(models[0].feature_importances_, expected, atol=1e-12)


def test_a_call_allocates_for_its_own_columns(stream):
    X, y = stream
    model, batch = fed(fp.LogisticPerceptron(), X, y, 1000), X[1000:1500]
    tracemalloc.start()
    model.partial_fit(batch, y[1000:1500])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * WIDTH  # less than one copy of the weights


def test_a_failed_call_changes_nothing(stream):
    X, y = stream
    model = fed(fp.LogisticPerceptron(), X, y, 1000)
    twin, bad = copy.deepcopy(model), X[1000:1500]
    bad.data[77] = np.nan
    with pytest.raises(fp.DataError, match="NaN"):
        model.partial_fit(bad, y[1000:1500])
    assert np.array_equal(*(fed(m, X, y, 2000, 1000).coef_ for m in (model, twin)))


def test_a_saved_stream_carries_on(stream, tmp_path):
    X, y = stream
    (model := fed(fp.LogisticPerceptron(C=3), X, y, 1000)).save(tmp_path / "m.fp")
    others = fp.load(tmp_path / "m.fp"), pickle.loads(pickle.dumps(model))
    for other in (model, *others):
        np.testing.assert_allclose(fed(other, X, y, 2000, 1000).coef_, model.coef_, atol=1e-9)
