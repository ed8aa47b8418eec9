"""Importances, explanations and weighted metrics, against plain NumPy and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from sklearn import metrics

import fastperceptron as fp
from fastperceptron.data import profile

from ..samples import noisy, skewed, table


def deviations(values, weights=None):
    return np.sqrt(np.average((values - np.average(values, 0, weights)) ** 2, 0, weights))


def matrix_of(shares):
    return np.array([column.to_numpy() for column in shares.columns]).T


@pytest.fixture
def mixed(rng):
    n = 400
    levels, x = rng.integers(5, size=n), rng.normal(size=n)
    return pa.table(
        {
            "tiny": x / 1e3,
            "huge": pa.array(rng.normal(1e6, 1e3, n), mask=rng.random(n) < 0.2),
            "level": levels.astype(str).astype(object) + "a",
            "other": rng.choice(["p", "q"], n),
            "pair": (rng.normal(size=(n, 1)) + rng.normal(0, 0.3, (n, 2))).tolist(),
            "unused": np.zeros(n),
            "label": 3 * x + levels + rng.logistic(size=n) > 2,
        }
    )


@pytest.mark.parametrize("kind", [fp.Perceptron, fp.LogisticPerceptron, fp.PerceptronRegressor])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame, table])
def test_a_number_s_share_is_its_weight_times_its_gap(kind, container, rng):
    (X, y), row_weights = noisy(200, 4), rng.integers(0, 3, 200)
    X = skewed(X)
    model = kind().fit(container(X), y, row_weights)
    coef, new = model.coef_.ravel(), X[:9] + 1
    np.testing.assert_allclose(
        model.feature_importances_, np.abs(coef) * deviations(X, row_weights)
    )
    shares = matrix_of(model.explain(container(new)))
    np.testing.assert_allclose(shares[:, :-1], (new - np.average(X, 0, row_weights)) * coef)
    np.testing.assert_allclose(shares.sum(axis=1), new @ coef + model.intercept_)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"hash_bits": 3},
        {"class_weight": "balanced"},
        {"crosses": [("tiny", "level"), ("tiny", "tiny")]},
    ],
)
def test_shares_of_every_kind_of_column(mixed, params, rng, tmp_path):
    row_weights = rng.random(400)
    model = fp.LogisticPerceptron(standardize=True, exclude=["unused"], **params).fit(
        mixed, "label", row_weights
    )
    model.save(tmp_path / "m.fp")
    explained = fp.load(tmp_path / "m.fp").explain(mixed)
    assert explained.column_names == ["tiny", "huge", "level", "other", "pair", "baseline"]
    shares = matrix_of(explained)
    np.testing.assert_allclose(shares.sum(axis=1), model.decision_function(mixed), atol=1e-9)
    np.testing.assert_allclose(np.average(shares[:, :-1], 0, row_weights), 0, atol=1e-9)
    np.testing.assert_allclose(
        model.feature_importances_, [*deviations(shares, row_weights)[:-1], 0]
    )
    # Changing one column moves its share, and no other's.
    moved = matrix_of(model.explain(mixed.set_column(3, "other", mixed["other"][::-1]))) - shares
    assert np.flatnonzero(np.abs(moved).max(axis=0) > 1e-12).tolist() == [3]


def test_the_summary_ranks_by_effect(mixed):
    model = fp.LogisticPerceptron(standardize=True).fit(
        mixed.set_column(0, "tiny", [np.array(mixed["tiny"]) * 1e9]), "label"
    )
    assert [e["column"] for e in model.describe(2)["largest_effects"]] == ["tiny", "level"]
    text = model.summary()
    assert text.index("tiny") < text.index("level=4a") < text.index("huge")
    assert [label.get_text() for label in fp.plot.coefficients(model, top=2).get_yticklabels()] == [
        "tiny",
        "level",
    ]


def test_many_classes_explain_the_predicted_one():
    X, y = noisy(300, 3, classes=4)
    model = fp.LogisticPerceptron().fit(table(X), y)
    shares = matrix_of(model.explain(X))
    np.testing.assert_allclose(shares[:, :-1], (X - X.mean(axis=0)) * model.coef_[model.predict(X)])
    np.testing.assert_allclose(shares.sum(axis=1), model.decision_function(X).max(axis=1))
    np.testing.assert_allclose(
        model.feature_importances_, X.std(axis=0) * np.sqrt((model.coef_**2).mean(axis=0))
    )


def test_large_data_is_measured_on_a_sample(rng, tmp_path, monkeypatch):
    levels = np.sort(rng.integers(6, size=40_000))
    data = pa.table(
        {"t": levels.astype(str).astype(object) + "a", "label": levels + rng.normal(size=40_000)}
    )
    pq.write_table(data, tmp_path / "t.parquet", row_group_size=9000)
    monkeypatch.setattr(profile, "_MOST_ENTRIES", 5000)
    found = [
        fp.PerceptronRegressor().fit(own, "label").feature_importances_[0]
        for own in (data, tmp_path)
    ]
    assert found[0] == pytest.approx(found[1]) == pytest.approx(levels.std(), rel=0.03)


def test_a_stream_keeps_its_record(mixed):
    model = fp.LogisticPerceptron()
    for batch in mixed.to_batches(50) * 3:
        model.partial_fit(batch, "label")
    shares = matrix_of(model.explain(mixed))
    np.testing.assert_allclose(model.feature_importances_[0], deviations(shares)[0])
    np.testing.assert_allclose(model.feature_importances_[2], deviations(shares)[2], rtol=0.3)


def test_with_no_record_of_training():
    model = fp.Perceptron.from_weights([2, -3], 1, feature_names=["a", "baseline"])
    assert model.explain([[1, 1]]).to_pylist() == [{"a": 2, "baseline_share": -3, "baseline": 1}]
    assert not hasattr(model, "feature_importances_") and "Largest weights" in model.summary()


def test_explanations_are_written_beside_the_scores(mixed, tmp_path):
    model = fp.LogisticPerceptron().fit(mixed, "label")
    for _ in range(2):  # a stream may replace an earlier file of scores
        model.predict_to(mixed.to_reader(), tmp_path / "s.parquet", keep=["level"], explain=True)
    written = pq.read_table(tmp_path / "s.parquet")
    assert written.column_names[:7] == [
        "level",
        "prediction",
        "score",
        "probability",
        "tiny",
        "huge",
        "level_share",
    ]
    assert np.array_equal(matrix_of(written.select(range(4, 11))), matrix_of(model.explain(mixed)))


def test_weighted_metrics(rng):
    (X, y), w = noisy(3000, 2), rng.integers(0, 4, 3000) / 2
    model = fp.LogisticPerceptron().fit(X := X.round(1), y)
    p, guess = model.predict_proba(X)[:, 1], model.predict(X)
    for weights in (None, w):
        found = model.evaluate(table(X, y, chunk=700), "label", weights)
        expected = {
            "auc": metrics.roc_auc_score(y, p, sample_weight=weights),
            "average_precision": metrics.average_precision_score(y, p, sample_weight=weights),
            "log_loss": metrics.log_loss(y, p, sample_weight=weights),
            "accuracy": metrics.accuracy_score(y, guess, sample_weight=weights),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
        assert (
            found["confusion"] == metrics.confusion_matrix(y, guess, sample_weight=weights).tolist()
        )
    regressor = fp.PerceptronRegressor().fit(X, y)
    assert regressor.evaluate(X, y, w)["r2"] == pytest.approx(
        metrics.r2_score(y, regressor.predict(X), sample_weight=w)
    )


@pytest.mark.parametrize("first, then", [(table, sp.csr_array), (sp.csr_array, table)])
def test_a_stream_may_change_its_container(first, then, tmp_path):
    X, y = noisy(200, 3)
    model = fp.LogisticPerceptron().partial_fit(first(X[:90]), y[:90])
    model.partial_fit(then(X[90:]), y[90:]).save(tmp_path / "m.fp")
    expected = np.abs(model.coef_[0]) * X.std(axis=0)
    np.testing.assert_allclose(fp.load(tmp_path / "m.fp").feature_importances_, expected)
