import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import fastperceptron as fp
from fastperceptron import limits

from ..samples import noisy, run_python, table, weights

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ColumnWarning")


@pytest.fixture
def people(rng):
    frame = pd.DataFrame(
        {
            "age": rng.normal(40, 9, 300),
            "sex": rng.choice(["male", "female"], 300),
            "kids": rng.integers(4, size=300),
        }
    )
    frame["label"] = rng.random(300) < np.where(frame.sex == "male", 0.3, 0.7)
    frame.loc[::7, "age"], frame.loc[::11, "sex"] = np.nan, None
    return frame


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pa.table,
        pl.from_pandas,
        lambda f: f.convert_dtypes(),
        lambda f: f.astype({"sex": "category"}),
    ],
)
def test_equals_preparing_the_columns_by_hand(people, convert):
    age, sex = people.age, people.sex
    by_hand = np.c_[
        age.fillna(age.mean()), people.kids, age.isna(), sex == "female", sex == "male", sex.isna()
    ]
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-13).fit(by_hand, people.label)
    model = fp.LogisticPerceptron().fit(convert(people), "label")
    assert model.coef_names_.tolist() == [
        "age",
        "kids",
        "age=<null>",
        "sex=female",
        "sex=male",
        "sex=<null>",
    ]
    assert model.feature_names_in_.tolist() == ["age", "sex", "kids"]
    np.testing.assert_allclose(weights(model), weights(theirs), atol=1e-8)
    np.testing.assert_allclose(
        model.predict_proba(convert(people)), theirs.predict_proba(by_hand), atol=1e-8
    )


def test_fill_values_do_not_depend_on_chunks(rng):
    values = rng.normal(size=40_000)
    data = pa.table(
        {"x": pa.array(values, mask=np.arange(40_000) < 50), "label": rng.random(40_000) < 0.5}
    )
    model = fp.Perceptron(solver="rosenblatt", shuffle=False, max_iter=2)
    found = [
        weights(model.fit(pa.Table.from_batches(data.to_batches(size)), "label"))
        for size in (None, 4999, 7001)
    ]
    assert found[0].tolist() == found[1].tolist() == found[2].tolist()


def test_scoring_meets_new_nulls_and_categories(people):
    model = fp.LogisticPerceptron().fit(people, "label")
    w = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    found = model.decision_function(
        pa.table({"kids": [None], "SEX": ["other"], "id": [1], "age": [30]})
    )
    assert found[0] == pytest.approx(
        model.intercept_[0] + 30 * w["age"] + people.kids.mean() * w["kids"]
    )
    with pytest.raises(fp.DataError, match="'kids'"):
        model.predict(people.drop(columns="kids"))


def test_numeric_types_read_alike():
    values, y = np.array([0, 1, 1, 0, 1]), [0, 1, 0, 0, 1]
    columns = [values.astype(t) for t in (bool, "i1", "u2", "i4", "u8", "f2", "f4")] + [
        [decimal.Decimal(int(v)) for v in values]
    ]
    mixed = pa.table({f"c{k}": column for k, column in enumerate(columns)})
    model = fp.Perceptron(solver="rosenblatt", shuffle=False, max_iter=3)
    expected = weights(model.fit(np.tile(values[1:, None], 8), y[1:]))
    np.testing.assert_array_equal(weights(model.fit(mixed.slice(1), y[1:])), expected)


def test_lists_with_nulls_beside_other_columns():
    data = pa.table({"v": [[1.0, None], [3.0, 4.0], None, [5.0, 8.0]], "z": [0, 1, 0, 1]})
    model = fp.LogisticPerceptron().fit(data, [0, 1, 1, 0])
    assert model.coef_names_.tolist() == ["v[0]", "v[1]", "z", "v[0]=<null>", "v[1]=<null>"]
    by_hand = [[1, 6, 0, 0, 1], [3, 4, 1, 0, 0], [3, 6, 0, 1, 1], [5, 8, 1, 0, 0]]
    np.testing.assert_allclose(
        weights(model), weights(fp.LogisticPerceptron().fit(by_hand, [0, 1, 1, 0])), atol=1e-9
    )
    with pytest.raises(fp.DataError, match="column 'v', row 1: the list has 1 values"):
        model.fit(pa.table({"v": [[1, 2], [3]]}), [0, 1])


def test_missing_policies():
    nan, null = (
        pa.table({"x": [1.0, 2.0, gap, 4.0], "label": [0, 1, 0, 1]}) for gap in (np.nan, None)
    )
    with pytest.raises(fp.DataError, match="column 'x', row 2.*NaN"):
        fp.LogisticPerceptron().fit(nan, "label")
    with pytest.raises(fp.DataError, match="column 'x', row 2.*null"):
        fp.LogisticPerceptron(missing="error").fit(null, "label")
    expected = weights(fp.LogisticPerceptron().fit(null, "label"))
    for X in (nan.select(["x"]), nan["x"].to_numpy()[:, None]):
        model = fp.LogisticPerceptron(missing="impute").fit(X, nan["label"])
        np.testing.assert_array_equal(weights(model), expected)
        assert np.isfinite(model.decision_function(X)).all()
    with pytest.raises(fp.DataError, match="column 'x', row 1.*inf"):
        fp.LogisticPerceptron(missing="impute").fit(pa.table({"x": [None, np.inf]}), [0, 1])


def test_useless_columns_are_left_out_with_one_warning(people):
    people = people.sort_values("label").assign(
        row=np.arange(300),
        name=[f"n{k}" for k in range(300)],
        seen=datetime.datetime(2024, 1, 1),
        tags=[{"a": 1}] * 300,
        month=pd.Period("2024-01"),
        hour=np.arange(300) % 100,
    )
    for data in (people, pa.table(people)):  # the table gains a column for the reordered index
        with pytest.warns(fp.ColumnWarning) as caught:
            model = fp.LogisticPerceptron().fit(data, "label")
        assert {name.partition("=")[0] for name in model.coef_names_} == {
            "age",
            "sex",
            "kids",
            "hour",
        }
        assert model.feature_names_in_.tolist() == people.columns.drop("label").tolist()
        assert len(caught) == 1 and all(
            repr(n) in str(caught[0].message) for n in ("row", "name", "seen", "tags")
        )
    insisted = fp.LogisticPerceptron(features=["row", "name", "seen"]).fit(people, "label")
    assert insisted.coef_.shape == (1, 302)
    assert (
        "row"
        in fp.LogisticPerceptron(exclude=["seen", "tags", "month"])
        .fit(people[::4], "label")
        .coef_names_
    )


def test_ids_and_many_categories_past_the_first_look(rng, monkeypatch):
    n = 180_000
    data = pa.table(
        {
            "id": [f"u{k}" for k in range(n)],
            "shop": [f"s{k % 60_000}" for k in range(n)],
            "label": rng.random(n) < 0.5,
        }
    )
    model = fp.Perceptron(solver="rosenblatt", max_iter=1, memory_limit="8MB")
    with pytest.warns(fp.ColumnWarning, match="'id'"):
        assert model.fit(data, "label").coef_.shape == (1, 60_000)
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 55_000)
    with pytest.raises(fp.DataError, match="'shop'.*limit of 55000.*hash_bits"):
        model.fit(data, "label")


def test_numbers_in_text_are_ambiguous(people):
    people = people.assign(
        price=[f"{k},5" for k in range(300)],
        size=["1,200", "900"] * 150,
        rooms=["?", *"1234" * 74, "1", "2", "3"],
    )
    with pytest.raises(
        fp.DataError, match=r"'price'.*'size'.*'1,200'.*'rooms'.*'\?'.*categorical="
    ):
        fp.LogisticPerceptron().fit(people, "label")
    model = fp.LogisticPerceptron(categorical=["size", "rooms"], exclude=["price"]).fit(
        people, "label"
    )
    assert "rooms=?" in model.coef_names_


def test_numeric_categories_keep_their_order_and_identity():
    model = fp.LogisticPerceptron(categorical=["k"], C=np.inf).fit(
        pa.table({"k": [10, 9, 10**15] * 2}), [0, 0, 0, 1, 1, 1]
    )
    assert model.coef_names_.tolist() == ["k=9", "k=10", f"k={10**15}"] and model.coef_[0, 0] == 0
    model.coef_ = [1, 2, 3]
    assert (
        model.decision_function(pd.DataFrame({"k": [10.0, np.nan, 1e15]})) - model.intercept_
    ).tolist() == [2, 0, 3]


def test_hashing_is_the_same_in_every_process():
    script = """
        import pyarrow as pa, fastperceptron as fp
        data = pa.table({"a": ["x", "é", None], "b": ["x", "y", "y"]})
        model = fp.Perceptron(solver="rosenblatt", hash_bits=16).fit(data, [0, 1, 0])
        print(model.coef_.nonzero()[1].tolist())
    """
    first, second = (run_python(script, PYTHONHASHSEED=seed) for seed in "12")
    assert first == second and first.count(",") >= 2


def test_names():
    X, y = noisy(50, 2)
    data = table(X, y).append_column("W", pa.array(np.arange(50) % 3))
    by_name = fp.LogisticPerceptron().fit(data, "LABEL", "w")
    repeated = fp.LogisticPerceptron().fit(
        X.repeat(np.arange(50) % 3, axis=0), y.repeat(np.arange(50) % 3)
    )
    np.testing.assert_allclose(weights(by_name), weights(repeated), atol=1e-10)
    np.testing.assert_allclose(
        by_name.decision_function(X), repeated.decision_function(table(X)), atol=1e-9
    )
    with pytest.raises(fp.DataError, match="Did you mean 'label'"):
        by_name.fit(data, "lable")
    with pytest.raises(fp.DataError, match="more than one column is named 'c0'"):
        by_name.fit(data.append_column("c0", data["c1"]), "label")
    with pytest.raises(fp.ParameterError, match="cannot be a feature"):
        fp.Perceptron(features=["c0", "label"]).fit(data, "label")


def test_columns_of_a_matrix_are_chosen_by_position():
    X, y = noisy(50, 3)
    model = fp.LogisticPerceptron(exclude=[1]).fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba(X), fp.LogisticPerceptron().fit(X[:, ::2], y).predict_proba(X[:, ::2])
    )


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-7, 2**60], [0.5, 1.5]])
@pytest.mark.parametrize(
    "wrap",
    [list, np.array, pd.Series, pa.array, pl.Series, lambda y: pd.Series(y, dtype="category")],
)
def test_any_two_labels(labels, wrap):
    model = fp.Perceptron().fit([[1], [0], [1]], wrap([labels[1], labels[0], labels[1]]))
    assert model.predict([[0], [1]]).tolist() == model.classes_.tolist() == labels


def test_a_rare_class_late_in_many_labels():
    y = np.zeros(700_000, int)
    y[300_001], y[-2] = 5, -3
    model = fp.Perceptron(solver="rosenblatt", max_iter=1).fit(y[:, None].astype(float), y)
    assert model.classes_.tolist() == [-3, 0, 5]
    assert np.sum(model.evaluate(y[:, None].astype(float), y)["confusion"], axis=1).tolist() == [
        1,
        699_998,
        1,
    ]


@pytest.mark.parametrize("rare", ["Aspen", "Vail"])
def test_without_a_penalty_an_unseen_level_is_the_mean_of_the_levels(rare, tmp_path):
    cities = np.array([rare, *["Boise", "Tulsa", "Reno"] * 33])
    data = pa.table({"city": [*cities, "Zion"], "y": [*np.where(cities == rare, 2000, 100), 0]})
    model = fp.PerceptronRegressor().fit(
        data, "y", np.arange(101) < 100
    )  # a row of no weight is none
    model.save(tmp_path / "m.fp")
    assert model.coef_[0] == 0
    for own in (model, fp.load(tmp_path / "m.fp")):
        assert own.predict(pa.table({"city": ["Zion", None]})) == pytest.approx([575, 575])


@pytest.mark.parametrize("convert", [pa.table, pd.DataFrame])
@pytest.mark.parametrize("extra", [[], [None]])
def test_fill_values_are_weighted(convert, extra):
    data = convert({"a": [1.0, 2, 3, 4, 100, *extra]})
    model = fp.PerceptronRegressor().fit(
        data, [1, 2, 3, 4, 100, *[2.5] * len(extra)], [1, 1, 1, 1, 0, *[1] * len(extra)]
    )
    assert model.predict(pa.table({"a": pa.nulls(1)})) == pytest.approx([2.5])


@pytest.mark.parametrize("dtype", [int, float])
def test_a_row_number_with_gaps_is_an_id(people, dtype):
    numbers = np.delete(np.arange(305, dtype=dtype), [7, 100, 101, 200, 250])
    with pytest.warns(fp.ColumnWarning, match="'row' .an id"):
        model = fp.Perceptron().fit(people.assign(row=numbers, year=numbers // 2), "label")
    assert "year" in model.coef_names_ and "row" not in model.coef_names_


@pytest.mark.parametrize(
    "change, message",
    [
        ({"sex": "other"}, "'sex', training never met 100%"),
        ({"sex": None}, "'sex' is null"),
        ({"kids": np.nan}, "'kids' is null"),
    ],
)
def test_drift_is_said_aloud(people, change, message, tmp_path):
    model, new = fp.LogisticPerceptron().fit(people, "label"), people.assign(**change)
    for call in (
        model.predict,
        lambda X: model.evaluate(X, "label"),
        lambda X: model.predict_to(X, tmp_path / "s.parquet"),
    ):
        with pytest.warns(fp.ColumnWarning, match=message):
            call(new)
        call(new[:2])


def test_evaluate_reports_the_unseen_share(people):
    model = fp.LogisticPerceptron().fit(people, "label")
    people.loc[:29, "sex"] = "other"
    assert model.evaluate(people, "label")["unseen"] == {"sex": 0.1}
