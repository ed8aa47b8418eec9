"""Small batches of `partial_fit` and `predict`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.base import clone

import fastperceptron as fp

from ..samples import noisy, skewed, table, weights

MODELS = [
    fp.LogisticPerceptron(),
    fp.LogisticPerceptron(solver="sgd", learning_rate=1e-7, batch_size=4, C=1, l1_ratio=0.5),
    fp.LogisticPerceptron(solver="gd"),
    fp.Perceptron(),
    fp.Perceptron(solver="rosenblatt", shuffle=False, fit_intercept=False),
    fp.PerceptronRegressor(),
]
BATCHES = {
    "array": lambda X, y: (X, y),
    "weights": lambda X, y: (X.astype("f4"), y.tolist(), None, np.arange(len(y)) % 3),
    "pandas": lambda X, y: (table(X).to_pandas(), pd.Series(y)),
    "arrow": lambda X, y: (table(X, y), "label"),
    "unnamed pandas": lambda X, y: (pd.DataFrame(X), y),
    "polars": lambda X, y: (pl.from_arrow(table(X)), y),
    "lists": lambda X, y: (X.tolist(), y),
    "csr": lambda X, y: (sp.csr_array(X * (X.mean(axis=0) < X)), y),
}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_stream_may_be_saved_after_any_batch(model, classes, batch, tmp_path):
    X, y = noisy(400, 9, classes)
    X = skewed(X) * np.linspace(1, 9, 400)[:, None]  # the columns widen, which damps their weights
    batches = [BATCHES[batch](X[at : at + 50], y[at : at + 50]) for at in range(0, 400, 50)]
    kept, reloaded = clone(model), clone(model)
    for args in batches:
        kept.partial_fit(*args)
    for args in batches:
        reloaded.partial_fit(*args).save(tmp_path / "m.fp")
        reloaded = fp.load(tmp_path / "m.fp")
    rtol = 1e-9 if batch.split()[-1] in ("pandas", "polars", "arrow") else 0
    np.testing.assert_allclose(weights(kept), weights(reloaded), rtol=rtol)
    assert (kept.n_updates_, kept.stop_reason_) == (reloaded.n_updates_, reloaded.stop_reason_)
    assert kept.describe(0)["label"] == reloaded.describe(0)["label"]
    assert kept.history_["pass"].to_pylist() == list(range(1, 9))


@pytest.mark.parametrize("model", MODELS[::3], ids=repr)
def test_a_bad_batch_is_explained_and_changes_nothing(model, tmp_path):
    X, y = noisy(60, 3)
    model = clone(model).partial_fit(X, y).partial_fit(X, y)
    model.save(tmp_path / "before.fp")
    spoilt = X.copy()
    spoilt[41, 2] = np.nan
    for args, message in [
        ((spoilt, y), "column 'x2', row 41: the value is NaN"),
        ((X, np.r_[y[1:], 7]), "row 59: the label 7 is not among"),
        ((X, y[1:]), "inconsistent numbers"),
        ((X[:, :2], y), "has 2 features"),
        ((sp.csr_array(spoilt), y), "column 'x2', row 41: the value is NaN"),
        ((sp.csr_array(([1.0], [3], [0, 1]), (1, 3)), y[:1]), "row 0: the sparse indices"),
        (([[1, 2, 3], [4, 5]], y[:2]), "row 1 has 2 values"),
        ((X, y, [0, 1, 2]), "classes is 0, 1, 2"),
        ((X, y, None, -np.ones(60)), "negative"),
        ((X, y, None, np.zeros(60)), "all zero"),
        ((X, None), "requires y"),
        ((X, "label"), "names a column"),
    ]:
        with pytest.raises(fp.DataError, match=message):
            model.partial_fit(*args)
    pickle.loads(pickle.dumps(model)).save(tmp_path / "after.fp")
    assert (tmp_path / "after.fp").read_bytes() == (tmp_path / "before.fp").read_bytes()


def test_changed_parameters_and_weights_take_effect():
    X, y = noisy(60, 3)
    model = fp.LogisticPerceptron(solver="sgd", learning_rate=0.1).partial_fit(X, y)
    model.learning_rate = 1e-12
    model.partial_fit(X, y).coef_ = [[5, 6, 7]]
    np.testing.assert_allclose(model.partial_fit(X, y).coef_, [[5, 6, 7]])
    with pytest.raises(fp.ParameterError, match="learning_rate"):
        model.set_params(learning_rate=-1).partial_fit(X, y)


def test_small_tables_are_still_matched_by_name_and_filled():
    X, y = noisy(200, 3)
    frame = table(X).to_pandas()
    model = fp.LogisticPerceptron().fit(frame, y)
    score = lambda X: X @ model.coef_[0] + model.intercept_  # noqa: E731
    close = np.testing.assert_allclose
    close(model.decision_function(frame[["c2", "c0", "c1"]]), score(X))
    close(model.decision_function(table(X).select([1, 0, 2])), score(X))
    filled = score(np.array([[X[:, 0].mean(), 1, 2**24 + 1]]))
    row = {"c1": np.ones(1, "f4"), "c2": np.full(1, 2**24 + 1, "i4")}
    close(model.decision_function(pd.DataFrame({"c0": [np.nan], **row})), filled, rtol=1e-12)
    close(
        model.decision_function(pa.table({"c0": pa.nulls(1, "float"), **row})), filled, rtol=1e-12
    )
    mixed = pa.table({"c0": np.zeros(1, "f4"), **row})
    close(model.decision_function(mixed), score(np.array([[0, 1, 2**24 + 1]])), rtol=1e-12)


def test_small_polars_frames_keep_their_nulls_and_times():
    X, y = noisy(200, 2)
    model = fp.LogisticPerceptron().fit(pl.from_arrow(table(X)), y)
    for first in (pl.Series([None], dtype=pl.Int8), pl.Series([5000]).cast(pl.Duration("ms"))):
        frame = pl.DataFrame({"c0": first, "c1": [1]})
        expected = [5 if first.dtype.is_temporal() else X[:, 0].mean(), 1] @ model.coef_[0]
        assert model.decision_function(frame) == pytest.approx(expected + model.intercept_)
