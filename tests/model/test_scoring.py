import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import fastperceptron as fp

from ..samples import noisy, table


def test_equal_very_low_scores():
    model = fp.LogisticPerceptron.from_weights(np.zeros((3, 1)), [-1000] * 3)
    np.testing.assert_allclose(model.predict_proba([[1]]), [[1 / 3] * 3])
    assert model.predict([[1]]).tolist() == [0]


@pytest.mark.parametrize("spread, center", [(1, 0), (1e-7, -3), (1000, 0), (0, 1)])
def test_binary_metrics_match_scikit_learn(spread, center, rng):
    x = rng.normal(size=600_000)
    y, z = x + rng.logistic(size=len(x)) > 0, spread * x + center
    found = fp.LogisticPerceptron.from_weights([1], 0, [False, True]).evaluate(
        table(z[:, None], y, 70_000), "label"
    )
    assert found["rows"] == len(y) and found["accuracy"] == metrics.accuracy_score(y, z > 0)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, z), abs=1e-5)
    assert found["log_loss"] == pytest.approx(np.logaddexp(0, np.where(y, -z, z)).mean(), rel=1e-12)
    assert found["confusion"] == metrics.confusion_matrix(y, z > 0).tolist()
    assert found["false_positives"] == np.sum((z > 0) & ~y)


def test_other_metrics_match_scikit_learn(rng):
    (X, y), row_weights = noisy(300_000, 3, classes=4), rng.random(300_000)
    model = fp.LogisticPerceptron().fit(X, y)
    assert model.evaluate(X, y)["log_loss"] == pytest.approx(
        metrics.log_loss(y, model.predict_proba(X))
    )
    y[:1000] = 9  # a class that training never met counts as wrong
    assert model.score(X, y, row_weights) == pytest.approx(
        metrics.accuracy_score(y, model.predict(X), sample_weight=row_weights)
    )
    model = fp.PerceptronRegressor().fit(X, y + 1e6)
    found, predicted = model.evaluate(X, y + 1e6), model.predict(X) - 1e6
    expected = [
        f(y, predicted)
        for f in (metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    ]
    assert [found[name] for name in ("mse", "mae", "r2")] == pytest.approx(expected)


@pytest.mark.parametrize(
    "kind, classes",
    [
        (fp.LogisticPerceptron, 2),
        (fp.LogisticPerceptron, 3),
        (fp.Perceptron, 2),
        (fp.PerceptronRegressor, 2),
    ],
)
def test_predict_to(kind, classes, tmp_path):
    X, y = noisy(120_000, 3, classes)
    model, ids = kind().fit(table(X, y), "label"), [f"row {k}" for k in range(len(y))]
    pq.write_table(
        table(X).append_column("id", pa.array(ids)), tmp_path / "in.parquet", row_group_size=7000
    )
    assert model.set_params(memory_limit="8MB").predict_to(
        tmp_path / "in.parquet", tmp_path / "out.parquet", keep=["id", "c0"]
    ) == len(y)
    written = pq.read_table(tmp_path / "out.parquet")
    assert (
        written.column_names[:4] == ["id", "c0", "prediction", "score"]
        and written["id"].to_pylist() == ids
    )
    np.testing.assert_allclose(written["prediction"], model.predict(X), atol=1e-12)
    if kind is fp.LogisticPerceptron:
        p = model.predict_proba(X)
        np.testing.assert_allclose(
            written["probability"], p[:, 1] if classes == 2 else p.max(axis=1)
        )


def test_keeps_a_polars_category(tmp_path):
    frame = pl.DataFrame({"x": [0.0, 1.0], "shop": pl.Series(["a", "b"], dtype=pl.Categorical)})
    fp.Perceptron().fit(frame, [0, 1]).predict_to(frame, tmp_path / "s.parquet", keep=["shop"])
    assert pq.read_table(tmp_path / "s.parquet")["shop"].to_pylist() == ["a", "b"]


def test_predict_to_loses_nothing(tmp_path):
    X, y = noisy(100, 2)
    model, source, out = (
        fp.Perceptron().fit(table(X), y),
        tmp_path / "in.parquet",
        tmp_path / "out.parquet",
    )
    pq.write_table(table(X), source)
    (tmp_path / "link").symlink_to(source)
    for given, target in [
        (source, source),
        (tmp_path, source),
        (source, tmp_path / "link"),
        (pl.scan_parquet(source), source),
        (duckdb.read_parquet(str(source)), source),
    ]:
        with pytest.raises(fp.DataError, match="is an input"):
            model.predict_to(given, target)
    out.write_text("old")
    X[99, 0] = np.inf
    with pytest.raises(fp.DataError, match="row 99"):
        model.predict_to(table(X), out)
    assert out.read_text() == "old" and len(list(tmp_path.iterdir())) == 3
    assert model.predict_to(table(X[:0]), out) == len(pq.read_table(out)) == 0


def test_nan_far_into_a_frame_is_filled_and_inf_is_placed():
    X, y = noisy(300_000, 2)
    frame = table(X).to_pandas()
    model = fp.LogisticPerceptron().fit(frame, y)
    X[200_001, 1], frame.iloc[200_001, 1] = X[:, 1].mean(), np.nan
    expected = X @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(frame), expected, atol=1e-12)
    frame.iloc[290_000, 0] = np.inf
    with pytest.raises(fp.DataError, match="column 'c0', row 290000: the value is inf"):
        model.predict(frame)
