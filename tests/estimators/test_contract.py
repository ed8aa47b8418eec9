import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastperceptron as fp

from ..samples import AND, G, noisy, run_python, weights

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


def test_silent_and_needs_no_optional_library():
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["sklearn", "pandas", "matplotlib", "duckdb", "dask"]))
        sys.stderr = sys.stdout
        import fastperceptron as fp
        fp.LogisticPerceptron().fit([[0.0], [1.0]], ["a", "b"]).predict([[1.0]])
    """
    assert run_python(script) == ""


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
