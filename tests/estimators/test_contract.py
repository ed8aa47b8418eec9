import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastperceptron as fp

from ..samples import AND, G, noisy, weights

ALL_SOLVERS = [
    *(fp.Perceptron(solver=solver, max_iter=50) for solver in ("auto", "rosenblatt")),
    *(fp.LogisticPerceptron(solver=solver, max_iter=50) for solver in ("auto", "gd", "sgd")),
]


def excused(estimator):
    kinds = ("dense", "sparse") if isinstance(estimator, fp.Perceptron) else ()
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "the order of updates matters"
        for kind in kinds
    }


@parametrize_with_checks(
    [fp.Perceptron(), fp.LogisticPerceptron(), fp.PerceptronRegressor()],
    expected_failed_checks=excused,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_inside_scikit_learns_tools():
    X, y = noisy(600, 4)
    pipeline = make_pipeline(StandardScaler(), fp.LogisticPerceptron())
    search = GridSearchCV(
        pipeline, {"logisticperceptron__C": [1e-9, 1]}, scoring="neg_log_loss", n_jobs=2, cv=2
    )
    assert search.fit(X, y).best_params_ == {"logisticperceptron__C": 1}
    assert (
        CalibratedClassifierCV(fp.Perceptron()).fit(X, y).score(X, y)
        > search.best_estimator_.score(X, y) - 0.02
    )
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


def test_metadata_routing_carries_weights(rng):
    (X, y), row_weights = noisy(300, 3), rng.random(300) ** 4
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(fp.LogisticPerceptron()).fit(X, y).score(X, y) > 0.6
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(fp.LogisticPerceptron()).fit(X, y, sample_weight=row_weights)
        model = (
            fp.LogisticPerceptron()
            .set_fit_request(sample_weight="w")
            .set_score_request(sample_weight=True)
        )
        pipeline = clone(make_pipeline(model)).fit(X, y, w=row_weights)
        direct = fp.LogisticPerceptron().fit(X, y, row_weights)
        np.testing.assert_array_equal(weights(pipeline[0]), weights(direct))
        assert pipeline.score(X, y, sample_weight=row_weights) == direct.score(X, y, row_weights)


def test_the_input_is_counted_as_scikit_learn_counts_it():
    X, y = noisy(200, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(id=range(200), label=y)
    with pytest.warns(fp.ColumnWarning):
        model = fp.LogisticPerceptron(exclude=["b"]).fit(frame, "label")
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (4, ["a", "b", "c", "id"])
    for columns in (["a", "b", "c", "id"], ["a", "c"]):
        np.testing.assert_allclose(
            model.predict_proba(frame[columns].to_numpy()), model.predict_proba(frame)
        )
    with pytest.raises(fp.DataError, match="another order"):
        fp.Perceptron(features=list("cba")).fit(frame[list("abc")], y).predict(X)


def test_a_share_of_no_penalty_is_refused():
    with pytest.raises(fp.ParameterError, match="l1_ratio.*set C"):
        fp.PerceptronRegressor(l1_ratio=1).fit(*G)


def test_verbose_prints_each_pass(capsys):
    model = fp.LogisticPerceptron(verbose=1).fit(*G)
    assert capsys.readouterr().err.count("loss") == model.n_iter_


@pytest.mark.parametrize("model", ALL_SOLVERS, ids=repr)
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_value_is_named_and_the_model_is_kept(model, container, value):
    X, y = noisy(100_000, 3)
    before = weights(model := clone(model).fit(X[:100], y[:100]))
    X[71_234, 2] = value
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises(fp.DataError, match=r"column 'x2', row 71234: the value is (NaN|-inf)"):
            call(container(X), y)
    np.testing.assert_array_equal(weights(model), before)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((AND[0], [1, 1, 1, 1]), "one class"),
        ((*AND, [1, 1, 1, 0]), "one class"),
        ((np.empty((0, 2)), []), "no rows"),
        ((AND[0], [0, 1]), "4 rows, but y has 2"),
        (([[1, 2], [3]], [0, 1]), "row 1 has 1 values"),
        (([1, 2], [0, 1]), "2 dimensions"),
        ((AND[0], [0, 1, np.nan, 1]), "row 2: the label is NaN"),
        ((AND[0], ["a", None, "b", "a"]), "row 1: the label is null"),
        ((AND[0], ["a", 1, "b", "a"]), "mixes"),
        ((AND[0], [0.1, 0.2, 0.3, 0.4]), "continuous"),
        ((*AND, [1, -1, 1, 1]), "row 1: the sample weight is negative"),
        ((AND[0], "label"), "names a column"),
        ((sp.csr_array((2, 2**40)), [0, 1]), "limit"),
        ((np.zeros((10_001, 1)), np.arange(10_001)), "classes: 10001 is more than the limit"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fp.DataError, match=message):
        fp.LogisticPerceptron().fit(*arguments)


def test_an_object_of_the_wrong_kind():
    with pytest.raises(TypeError, match="object"):
        fp.Perceptron().fit(object(), [0, 1])


@pytest.mark.parametrize("model", ALL_SOLVERS, ids=repr)
def test_huge_values_overflow_with_an_error(model):
    with pytest.raises(fp.DataError, match="overflow"):
        clone(model).fit((2 * G[0] - 1) * 1e308, G[1])


def test_a_diverging_rate_is_an_error():
    with pytest.raises(fp.DataError, match="learning_rate"):
        fp.PerceptronRegressor(solver="sgd", learning_rate=10).fit(*noisy(1000, 5))


@pytest.mark.parametrize(
    "name, value",
    [
        ("solver", "lbfgs"),
        ("max_iter", 0),
        ("C", -1),
        ("l1_ratio", 2),
        ("learning_rate", np.nan),
        ("batch_size", 1.5),
        ("memory_limit", "lots"),
        ("hash_bits", 40),
        ("missing", "drop"),
        ("class_weight", {7: 1}),
        ("shuffle", "no"),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(fp.ParameterError, match=name):
        fp.LogisticPerceptron(**{name: value}).fit(*AND)
