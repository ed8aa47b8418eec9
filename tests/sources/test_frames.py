"""A frame that is one matrix, against the same columns as a table."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp

from ..samples import noisy, weights

NAMES = list("abcdefgh")
close = np.testing.assert_allclose


def apart(frame):
    return pd.DataFrame({name: frame[name].to_numpy(copy=True) for name in frame}, copy=False)


@pytest.fixture(params=["C", "F"])
def data(request):
    X, y = noisy(5000, 8)
    return pd.DataFrame(np.array(X + 3, order=request.param), columns=NAMES, copy=False), y


@pytest.mark.parametrize("names", [NAMES, range(8)])
@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_the_model_is_that_of_the_table(data, names, call, tmp_path):
    frame, y = data[0].set_axis(names, axis=1), data[1]
    whole, table = (fp.LogisticPerceptron(solver="sgd", shuffle=False) for _ in range(2))
    for _ in range(2):
        getattr(whole, call)(frame, y), getattr(table, call)(apart(frame), y)
    close(weights(whole), weights(table), rtol=1e-9)
    assert whole.summary() == table.summary()
    assert hasattr(whole, "feature_names_in_") == (names is NAMES)
    close(whole.predict_proba(frame), table.predict_proba(apart(frame)), rtol=1e-9)
    close(whole.evaluate(frame, y)["log_loss"], table.evaluate(apart(frame), y)["log_loss"])
    whole.save(tmp_path / "m.fp")
    gaps = frame[:2].mask(np.eye(2, 8, dtype=bool))
    close(fp.load(tmp_path / "m.fp").predict_proba(gaps), table.predict_proba(gaps), rtol=1e-9)


def test_nan_is_still_a_null_and_inf_is_named(data):
    frame, y = data
    model, values = fp.LogisticPerceptron().fit(frame, y), np.tile(frame.to_numpy(), (3, 1))
    spoilt, y = pd.DataFrame(values, columns=NAMES, copy=False), np.tile(y, 3)
    values[14_000, 2] = np.nan
    filled = spoilt.fillna(frame.mean())
    close(model.decision_function(spoilt), model.decision_function(filled), atol=1e-12)
    assert model.score(spoilt, y) == model.score(filled, y)
    assert "c=<null>" in fp.LogisticPerceptron().fit(spoilt, y).coef_names_
    values[14_000, 2] = np.inf
    for call in (model.predict, lambda X: model.fit(X, y), lambda X: model.score(X, y)):
        with pytest.raises(fp.DataError, match="column 'c', row 14000"):
            call(spoilt)


def test_columns_are_still_chosen_by_name(data, tmp_path):
    frame, y = data
    model = fp.LogisticPerceptron().fit(frame, y)
    turned = pd.DataFrame(frame.to_numpy()[:, ::-1].copy(), columns=NAMES[::-1], copy=False)
    assert model.score(turned, y) == model.score(frame, y)
    model.predict_to(frame, tmp_path / "out.parquet", keep=["b"])
    assert np.array_equal(pq.read_table(tmp_path / "out.parquet")["b"], frame["b"])
    for label in ("h", 7):
        assert fp.PerceptronRegressor().fit(frame, label).coef_names_.tolist() == NAMES[:7]
    assert fp.Perceptron(exclude=["a"]).fit(frame, y).coef_names_.tolist() == NAMES[1:]
    with pytest.raises(fp.DataError, match="more than one column is named 'a'"):
        model.fit(frame.set_axis(list("aabcdefg"), axis=1), y)


def test_a_frame_that_lies_row_by_row_is_not_copied():
    X, y = noisy(400_000, 20)
    frame, model = pd.DataFrame(X, copy=False), fp.LogisticPerceptron().fit(X, y)
    model.fit(frame, y).predict(frame)
    tracemalloc.start()
    model.fit(frame, y).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_whole_numbers_score_in_place_and_still_lose_their_ids(rng):
    values = np.c_[np.arange(9000), rng.integers(9, size=(9000, 2))]
    frame, y = pd.DataFrame(values, columns=NAMES[:3], copy=False), values[:, 1] > 4
    with pytest.warns(fp.ColumnWarning, match="'a' .an id"):
        fp.Perceptron().fit(frame, y)
    model = fp.PerceptronRegressor.from_weights([1, 2, 3], feature_names=NAMES[:3])
    np.testing.assert_array_equal(model.predict(frame), values @ [1, 2, 3])
