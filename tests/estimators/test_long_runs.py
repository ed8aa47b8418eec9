import time

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import fastperceptron as fp
from fastperceptron.estimators import fitting

from ..samples import noisy, run_python, start_python, table, weights

TEXTBOOK = [
    fp.Perceptron(solver="rosenblatt", average=True),
    fp.LogisticPerceptron(solver="sgd", tol=None),
    fp.LogisticPerceptron(solver="sgd", learning_rate=0.05, batch_size=7, C=1, tol=None),
    fp.LogisticPerceptron(solver="gd", tol=None),
]


@pytest.mark.parametrize("kind", [fp.Perceptron, fp.LogisticPerceptron, fp.PerceptronRegressor])
@pytest.mark.parametrize("size", [1, 200])
def test_default_partial_fit_learns_from_unscaled_batches(kind, size):
    X, y = noisy(4000, 6)
    X = X * np.logspace(-1, 4, 6) + 1000
    model = kind()
    for start in range(0, 4000, size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=[0, 1])
    assert model.score(X, y) > kind().fit(X, y).score(X, y) - 0.015


def test_partial_fit_freezes_fill_values_and_appends_categories():
    model = fp.LogisticPerceptron()
    model.partial_fit(
        pa.table({"x": [1.0, None, 3.0], "a": list("qpq"), "b": list("uuu")}),
        [1, 1, 1],
        classes=[0, 1],
    )
    names = model.coef_names_.tolist()
    model.partial_fit(pa.table({"x": [50.0, None], "a": ["a", "p"], "b": ["v", None]}), [0, 1])
    assert model.coef_names_.tolist() == [*names, "a=a", "b=v", "b=<null>"]
    assert "the mean, 2," in model.summary()
    with pytest.raises(fp.DataError, match="row 0: the label 2 is not among"):
        model.partial_fit(pa.table({"x": [1.0], "a": ["z"], "b": ["z"]}), [2])
    assert (len(model.coef_names_), model.n_iter_) == (len(names) + 3, 2)


def test_balanced_weights_follow_the_whole_stream():
    model = fp.LogisticPerceptron(class_weight="balanced")
    for batch in range(300):
        model.partial_fit(np.zeros((10, 1)), [0] * 5 + [int(batch % 3 == 0)] * 5, classes=[0, 1])
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("model", TEXTBOOK, ids=repr)
def test_saved_and_continued_gives_the_same_bits(model, tmp_path):
    X, y = noisy(501, 5)
    unbroken = weights(clone(model).set_params(max_iter=4).fit(X, y))
    clone(model).set_params(max_iter=2).fit(X, y).save(tmp_path / "m.fp")
    warm = fp.load(tmp_path / "m.fp").set_params(warm_start=True).fit(X, y)
    np.testing.assert_array_equal(weights(warm), unbroken)
    np.testing.assert_array_equal(
        weights(fp.load(tmp_path / "m.fp").partial_fit(X, y).partial_fit(X, y)), unbroken
    )


def test_a_killed_fit_resumes_to_the_same_bits(tmp_path):
    script = """
        import sys, time, fastperceptron as fp
        X, y = fp.make_separable(3000, 5, noise=0.1, dtype="f8")
        model = fp.Perceptron(solver="rosenblatt", average=True, max_iter=150)
        model.set_params(checkpoint=sys.argv[1] or None)
        passes = []
        model.fit(X, y, callback=lambda row: passes.append(time.sleep(float(sys.argv[2]))))
        print(len(passes), model.n_iter_, model.n_updates_, model.coef_.tobytes().hex())
    """
    path = tmp_path / "fit.fp"
    with start_python(script, path, 0.05) as victim:
        while victim.poll() is None and not (path.exists() and fp.load(path).n_iter_ >= 3):
            time.sleep(0.01)
        victim.kill()
    done = fp.load(path).n_iter_
    resumed, unbroken = (run_python(script, where, 0).split() for where in (path, ""))
    assert int(resumed[0]) == 150 - done > 0 and resumed[1:] == unbroken[1:]


@pytest.mark.parametrize(
    "model",
    [*TEXTBOOK, fp.LogisticPerceptron(solver="sgd", early_stopping=True), fp.LogisticPerceptron()],
    ids=repr,
)
def test_checkpoints(model, tmp_path):
    X, y = noisy(501, 5)
    unbroken = weights(clone(model).set_params(max_iter=12).fit(X, y))
    model = clone(model).set_params(max_iter=12, checkpoint=tmp_path / "fit.fp")
    model.fit(X, y, callback=lambda row: row["pass"] == 2)
    assert (model.stop_reason_, model.n_iter_) == ("callback", 2)
    np.testing.assert_allclose(
        weights(model.fit(X, y)), unbroken, rtol=1e-9 * (model.solver == "auto")
    )
    with pytest.raises(fp.ModelFileError, match="other settings"):
        clone(model).set_params(random_state=1).fit(X, y)
    X[250, 3] += 1e-9
    with pytest.raises(fp.ModelFileError, match="other data"):
        model.fit(X, y)


@pytest.mark.parametrize("as_source", [False, True])
def test_early_stopping_keeps_the_best_pass(as_source):
    X, y = noisy(1100, 80)
    model = fp.LogisticPerceptron(solver="gd", learning_rate=0.5, early_stopping=True)
    if as_source:
        model.fit(table(X[:100], y[:100]), "label", validation=table(X[100:], y[100:]))
    else:
        model.fit(X[:100], y[:100], validation=(X[100:], y[100:]))
    losses = model.history_["validation_loss"].to_pylist()
    assert model.stop_reason_ == "early_stopping" and np.argmin(losses) == len(losses) - 6
    assert model.evaluate(X[100:], y[100:])["log_loss"] == pytest.approx(min(losses))


@pytest.mark.parametrize("model", [TEXTBOOK[0], fp.Perceptron(), fp.LogisticPerceptron()], ids=repr)
def test_held_out_rows_are_not_trained_on(model, rng):
    # Each row has a feature of its own, so only a trained row can move its weight.
    model = clone(model).set_params(
        early_stopping=True, validation_fraction=0.25, fit_intercept=False
    )
    model.fit(np.eye(200), rng.integers(2, size=200))
    assert np.mean(np.abs(model.coef_) < 1e-9) == pytest.approx(0.25, abs=0.011)


def test_a_checkpoint_knows_its_validation_data(tmp_path):
    X, y = noisy(300, 3)
    model = fp.LogisticPerceptron(early_stopping=True, checkpoint=tmp_path / "fit.fp")
    for _ in range(2):
        model.fit(X[:100], y[:100], validation=(X[100:200], y[100:200]))
    for other in ((X[200:], y[200:]), None):
        with pytest.raises(fp.ModelFileError, match="other validation data"):
            model.fit(X[:100], y[:100], validation=other)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "first", [pa.nulls(4), pa.nulls(4, pa.float64()), pa.nulls(4, pa.string())]
)
@pytest.mark.parametrize("params", [{}, {"hash_bits": 8}])
def test_a_column_of_nulls_is_typed_when_its_values_come(first, params, tmp_path):
    model, y = fp.LogisticPerceptron(**params), [0, 1, 0, 1]
    model.partial_fit(pa.table({"c": first, "x": [1, 2, 2, 1]}), y).save(tmp_path / "m.fp")
    model, later = fp.load(tmp_path / "m.fp"), pa.table({"c": list("abab"), "x": [1, 2, 2, 1]})
    assert len(model.predict(later)) == 4
    for _ in range(20):
        model.partial_fit(later, y)
    assert model.score(later, y) == 1
    assert params or sorted(model.coef_names_) == ["c=<null>", "c=a", "c=b", "x"]


def test_a_stream_tells_many_levels_from_ids():
    model = fp.LogisticPerceptron()
    with pytest.warns(fp.ColumnWarning) as caught:
        for start in range(0, 3840, 128):
            k = np.arange(start, start + 128)
            batch = pa.table({"id": [f"u{n}" for n in k], "shop": [f"s{n % 150}" for n in k]})
            model.partial_fit(batch, k % 150 < 75, classes=[False, True])
    assert len(caught) == 1 and "'id'" in str(caught[0].message)
    assert len(model.coef_names_) == 150 and model.score(batch, k % 150 < 75) == 1


def test_a_later_batch_may_come_in_another_type():
    model = fp.LogisticPerceptron(categorical=["zip"])
    model.partial_fit(pa.table({"zip": ["02134", "90210"]}), [0, 1])
    model.partial_fit(pa.table({"zip": [2134, 501]}), [0, 1])
    assert model.coef_names_.tolist() == ["zip=02134", "zip=90210", "zip=501"]


def test_a_checkpoint_keeps_the_size_of_its_batches(tmp_path, monkeypatch):
    fp.write_separable(path := tmp_path / "p.parquet", 200_000, 8, noise=0.1)
    params = {"solver": "sgd", "max_iter": 2, "memory_limit": "32MB"}
    model = fp.LogisticPerceptron(checkpoint=tmp_path / "c.fp", **params)
    with monkeypatch.context() as earlier:
        earlier.setattr(fitting, "batch_bytes_of", lambda *_: 2**20)
        expected = fp.LogisticPerceptron(**params).fit(path, "label").coef_
        model.fit(path, "label", callback=lambda row: True)
    assert np.array_equal(model.fit(path, "label").coef_, expected)
