"""Words, tags, splines and crosses, against features that plain Python builds."""

import copy
import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv as pcsv
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastperceptron as fp
from fastperceptron import limits
from fastperceptron.cli.app import main
from fastperceptron.features import words

OPTIONS = {
    "text": ["review"],
    "splines": ["age"],
    "crosses": [("city", "plan"), ("age", "plan"), ("age", "spend")],
}


def orders(n, seed=0, fillers=300):
    """Only the terms can see what decides the label."""
    rng = np.random.default_rng(seed)
    city, plan, mood, tag = rng.integers(2, size=(4, n))
    age, filler = rng.uniform(20, 60, n), rng.integers(fillers, size=(n, 3))
    z = 2 * (city ^ plan) + 2 * mood + 2 * tag + np.abs(age - 40) / 5 - 5
    moods = np.array(["Not good, very bad", "not bad: VERY good"])[mood]
    return pa.table(
        {
            "review": [
                f"w{a} {own} w{b} w{c}" for own, (a, b, c) in zip(moods, filler, strict=True)
            ],
            "genres": [
                [f"g{a % 7}"] + ["drama"] * own for own, (a, *_) in zip(tag, filler, strict=True)
            ],
            "city": np.array(["Oslo", "Rome"])[city],
            "plan": np.array(["free", "paid"])[plan],
            "age": pa.array(age, mask=rng.random(n) < 0.02),
            "spend": rng.normal(size=n),
            "label": z + rng.logistic(0, 0.2, n) > 0,
        }
    )


def features_of(model, data):
    """Read each row's features by name, through weights that pick one at a time."""
    names, columns = model.coef_names_, []
    for unit in np.eye(len(names)):
        model.coef_, model.intercept_ = unit, 0
        columns.append(model.predict(data))
    return [{n: v for n, v in zip(names, row, strict=True) if v} for row in np.transpose(columns)]


def grams_of(text):
    found = re.findall(r"[^\W_]+", (text or "").lower())
    counts = Counter([*found, *map(" ".join, itertools.pairwise(found))])
    return {f"t:{gram}": (count / counts.total()) ** 0.5 for gram, count in counts.items()}


@pytest.mark.filterwarnings("ignore::fastperceptron.ColumnWarning")
@given(st.lists(st.none() | st.text("ab Bé Жß1 _-,\n", max_size=14), min_size=1, max_size=4))
def test_words_and_pairs(texts):
    data = pa.table({"t": ["one word", *texts]})
    model = fp.PerceptronRegressor(text=["t"], C=1).fit(data, range(len(data)))
    assert features_of(model, data)[1:] == [pytest.approx(grams_of(text)) for text in texts]


def test_any_script():
    data = pa.table({"t": ["猫が好き", "हिन्दी भाषा", "Cafe\u0301 \uff21\uff22👍", "좋은 영화"]})
    names = set(fp.Perceptron(text="t").fit(data, [0, 1, 0, 1]).coef_names_)
    assert {"t:猫", "t:好 き", "t:हिन्दी", "t:café ab", "t:👍", "t:좋은 영화"} <= names


def test_a_large_vocabulary_drops_what_one_text_alone_has(monkeypatch):
    data, y = pa.table({"t": ["a a b", "b c", "d"]}), [0, 1, 1]
    assert "t:d" not in fp.Perceptron(text="t").fit(data, y, [1, 1, 0]).coef_names_
    monkeypatch.setattr(words, "_MOST_WITH_RARE", 3)
    assert fp.Perceptron(text="t").fit(data, y).coef_names_.tolist() == ["t:b"]
    monkeypatch.setattr(limits, "MAX_GRAMS", 5)
    with pytest.raises(fp.DataError, match="'t'.*limit of 5.*hash_bits"):
        fp.Perceptron(text="t").fit(data, y)


def test_sentences_are_noticed():
    data = orders(500).select(["review", "city", "label"])
    with pytest.warns(fp.ColumnWarning, match="'review'.*text="):
        fp.Perceptron().fit(data, "label")
    done = fp.Perceptron(hash_bits=12).fit(data, "label").describe()["columns"]
    assert done["review"].startswith("words") and done["city"].startswith("hashed")
    whole = fp.Perceptron(hash_bits=12, categorical=["review"]).fit(data, "label")
    assert whole.describe()["columns"]["review"].startswith("hashed")


@pytest.mark.parametrize("container", [pa.table, pd.DataFrame, pl.DataFrame])
def test_tags_are_a_set(container):
    data = container({"g": [["b", "a", "b"], [], None, ["a", None]]})
    model = fp.PerceptronRegressor(C=1).fit(data, [1, 2, 3, 4])
    assert features_of(model, data) == [{"g=a": 1, "g=b": 1}, {}, {}, {"g=a": 1}]
    assert features_of(model, container({"g": [[" A", "new"]]})) == [{"g=a": 1}]
    with pytest.raises(fp.DataError, match="'g'.*list of tags"):
        model.predict(pa.table({"g": ["a"]}))


def test_a_spline_is_a_broken_line_that_ends_flat(rng):
    x = rng.uniform(-3, 3, 3000)
    model = fp.PerceptronRegressor(splines=True).fit(x[:, None], np.sin(x))
    knots = [float(name.partition("@")[2]) for name in model.coef_names_]
    np.testing.assert_allclose(model.predict(np.c_[knots]), model.coef_ + model.intercept_)
    grid = np.linspace(-3, 3, 99)
    assert np.abs(model.predict(grid[:, None]) - np.sin(grid)).max() < 0.12
    assert np.array_equal(model.predict([[-1e9], [1e9]]), model.predict([[x.min()], [x.max()]]))
    assert model.predict(pa.table({"x0": pa.nulls(1, pa.float64())})) == pytest.approx(0, abs=0.15)
    with pytest.raises(fp.DataError, match="'x0', row 1.*inf"):
        model.predict([[0], [np.inf]])


COLUMNS = {
    "few values": lambda rng, n: (x := rng.integers(3, size=n), x == 1),
    "a heavy tail": lambda rng, n: (x := rng.lognormal(0, 4, n), np.log(x).clip(-6, 6)),
    "a sentinel": lambda rng, n: (
        np.where((x := rng.normal(size=n)) > 2.5, 1e12, x),
        x.clip(-9, 2.5),
    ),
    "mostly zeros": lambda rng, n: (x := rng.random(n) * (rng.random(n) < 0.003), np.sin(3 * x)),
    "nulls": lambda rng, n: (pa.array(x := rng.normal(size=n), mask=x > 1), np.abs(x) * (x <= 1)),
}


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_splines_need_no_care(make, rng):
    x, y = make(rng, 100_000)
    data = pa.table({"x": x, "constant": np.ones(len(x)), "empty": pa.nulls(len(x), pa.float64())})
    assert fp.PerceptronRegressor(splines=True).fit(data, y).score(data, y) > 0.97


def test_what_each_cross_is():
    data = pa.table(
        {"a": ["p", "q", None], "b": ["u", "u", "v"], "x": [1.0, 5.0, None], "z": [2, 3, 4]}
    )
    model = fp.PerceptronRegressor(C=1, crosses=[("a", "b"), ("b", "a"), ("b", "x"), ("x", "z")])
    rows = features_of(
        model.fit(data, [1, 2, 3]), pa.concat_tables([data, data[:1].set_column(1, "b", [["v"]])])
    )
    assert [{name: value for name, value in row.items() if "×" in name} for row in rows] == [
        {"b=u × a=p": 1, "x × b=u": -2, "x × z": 2},
        {"b=u × a=q": 1, "x × b=u": 2, "x × z": 15},
        {"b=v × a=<null>": 1, "x × z": 12},
        {"x × b=v": -2, "x × z": 2},
    ]


@pytest.mark.parametrize(
    "params, message",
    [
        ({"crosses": ["city", "plan"]}, "pairs of columns"),
        ({"crosses": [("city", "genres")]}, "cannot take 'genres'"),
        ({"crosses": [("city", "city")]}, "with itself"),
        ({"crosses": [("city", "town")]}, "no column 'town'"),
        ({"crosses": [("city", "plan")], "exclude": ["plan"]}, "'plan' is in exclude"),
        ({"splines": ["city"]}, "'city'.*cannot be a spline"),
        ({"text": ["city"], "categorical": ["city"]}, "both categorical and text"),
    ],
)
@pytest.mark.filterwarnings("ignore::fastperceptron.ColumnWarning")
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        fp.Perceptron(**params).fit(orders(200), "label")


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 3)
    with pytest.raises(fp.DataError, match="city × plan.*hash_bits"):
        fp.Perceptron(features=["city"], crosses=[("city", "plan")]).fit(orders(200), "label")


@pytest.mark.parametrize(
    "model",
    [
        fp.LogisticPerceptron(C="auto", **OPTIONS),
        fp.LogisticPerceptron(C=30, hash_bits=14, **OPTIONS),
        fp.LogisticPerceptron(C=3, l1_ratio=1, **OPTIONS),
        fp.LogisticPerceptron(solver="sgd", max_iter=30, **OPTIONS),
        fp.Perceptron(**OPTIONS),
    ],
    ids=["auto", "hashed", "l1", "sgd", "perceptron"],
)
def test_every_solver_learns_from_every_term(model, tmp_path):
    new = orders(500, seed=1)
    model.fit(orders(2000), "label").save(tmp_path / "m.fp")
    loaded = fp.load(tmp_path / "m.fp")
    assert loaded.score(new, "label") > 0.87 and loaded.summary() == model.summary()
    shares = sum(column.to_numpy() for column in loaded.explain(new).columns)
    np.testing.assert_allclose(shares, model.decision_function(new), atol=1e-6)


def test_a_stream_gains_words_tags_and_pairs(tmp_path):
    data = orders(6000)
    first = data.filter(pa.array(np.array(data["city"]) == "Oslo"))[:60]
    first = first.set_column(1, "genres", pa.nulls(60, pa.list_(pa.string())))
    model = fp.LogisticPerceptron(**OPTIONS).partial_fit(first, "label")
    known = dict(zip(model.coef_names_, model.coef_[0], strict=True))
    still = copy.deepcopy(model).set_params(learning_rate=1e-30).partial_fit(data[:500], "label")
    found = dict(zip(still.coef_names_, still.coef_[0], strict=True))
    assert {"genres=drama", "city=Rome × plan=paid", "review:w7"} <= set(found)
    assert len(found) > len(known) and found == pytest.approx(dict.fromkeys(found, 0) | known)
    for batch in data.to_batches(500) * 2:
        model.partial_fit(batch, "label").save(tmp_path / "m.fp")
        model = fp.load(tmp_path / "m.fp")
    assert model.score(orders(500, seed=1), "label") > 0.85


def test_files_past_the_limit_and_the_command_line(tmp_path, capsys):
    data = orders(20_000).drop_columns("genres")
    pq.write_table(data, tmp_path / "t.parquet", row_group_size=3000)
    pcsv.write_csv(data, tmp_path / "t.csv")
    expected = fp.LogisticPerceptron(**OPTIONS).fit(data, "label")
    options = (
        "--text review --splines age --crosses city,plan --crosses age,plan --crosses age,spend"
    )
    for name in ("t.parquet", "t.csv"):
        line = (
            f"train {tmp_path / name} --label label -o {tmp_path}/m.fp --memory-limit 2MB {options}"
        )
        with pytest.raises(SystemExit, match="^0$"):
            main(line.split())
        model = fp.load(tmp_path / "m.fp")
        assert model.coef_names_.tolist() == expected.coef_names_.tolist()
        np.testing.assert_allclose(
            model.predict_proba(data), expected.predict_proba(data), atol=1e-3
        )


def test_plots():
    model = fp.LogisticPerceptron(C=[1, 10], **OPTIONS).fit(orders(2000), "label")
    ages, shares = fp.plot.effect(model, "age").lines[0].get_data()
    assert 33 < ages[shares.argmin()] < 47
    labels = [label.get_text() for label in fp.plot.effect(model, "genres").get_yticklabels()]
    assert labels[-1] == "genres=drama"
    assert (
        fp.plot.validation(model).lines[0].get_ydata().tolist()
        == model.cv_results_["loss"].to_pylist()
    )


def test_words_of_weighted_rows_in_polars():
    frame = pl.DataFrame({"said": ["good fun", "too bad", "never read"], "label": [1, 0, 1]})
    model = fp.LogisticPerceptron(text=["said"]).fit(frame, "label", [1, 2, 0])
    assert "said:too bad" in model.coef_names_ and "said:never" not in model.coef_names_


def test_a_spline_whose_values_have_no_weight():
    data = pa.table({"x": [None, None, 5.0], "z": [1.0, 2.0, 3.0]})
    model = fp.PerceptronRegressor(splines=["x"]).fit(data, [1, 2, 9], [1, 1, 0])
    assert model.predict(data[:2]) == pytest.approx([1, 2])
