import sqlite3

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import fastperceptron as fp

from ..samples import noisy, table

NAME, VALUE = 'odd "name"; --', "it's'); DROP TABLE t; --"


def in_duckdb(expression, data):
    return [
        row[0]
        for row in duckdb.connect()
        .from_arrow(data)
        .query("t", f"SELECT {expression} FROM t")
        .fetchall()
    ]


def in_sqlite(expression, data):
    connection = sqlite3.connect(":memory:")
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in data.column_names)
    connection.execute(f"CREATE TABLE t ({names})")
    rows = [tuple(row.values()) for row in data.to_pylist()]
    connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * data.num_columns)})", rows)
    return [row[0] for row in connection.execute(f"SELECT {expression} FROM t")]


def rows(rng, extra):
    def choose(*values):
        return [values[k] for k in rng.integers(len(values), size=90)]

    return pa.table(
        {
            NAME: choose(0.1, -2.5, 1e-7, None),
            "count": choose(1, 2, 7, *extra[:1]),
            "flag": choose(True, False),
            "text": choose(VALUE, "b", "", None, *extra[1:]),
            "code": choose(3, -4, None),
            "on": choose(True, False),
        }
    )


@pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])
@pytest.mark.parametrize(
    "kind, labels",
    [
        (fp.LogisticPerceptron, [0, 1]),
        (fp.LogisticPerceptron, [VALUE, "b", "c"]),
        (fp.Perceptron, [-1, 1]),
        (fp.PerceptronRegressor, [0.5, 9]),
    ],
)
def test_sql_scores_as_the_model_does(engine, kind, labels, rng):
    model = kind(categorical=["code", "on"]).fit(rows(rng, []), rng.choice(labels, 90))
    new = rows(rng, [None, "unseen"])
    expected = model.predict_proba(new)[:, 1] if labels == [0, 1] else model.predict(new)
    assert engine(model.to_sql(), new) == pytest.approx(expected.tolist())


@pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])
def test_many_columns_and_huge_scores(engine):
    X = noisy(5, 1500)[0] * 1000
    model = fp.LogisticPerceptron.from_weights(
        np.ones(1500), 0, feature_names=table(X).column_names
    )
    assert engine(model.to_sql(), table(X)) == pytest.approx(model.predict_proba(X)[:, 1].tolist())


@pytest.mark.parametrize("missing", ["auto", "impute"])
def test_sql_is_null_where_the_model_refuses(missing):
    model = fp.PerceptronRegressor(missing=missing).fit(pa.table({"x": [1.0, 3.0]}), [1, 3])
    rows = pa.table({"x": [np.inf, -np.inf, np.nan, None]})
    assert in_duckdb(model.to_sql(), rows) == pytest.approx(
        [None, None, 2 if missing == "impute" else None, 2]
    )
    assert in_sqlite(model.to_sql(), rows[:2]) == [None, None]


@pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])
def test_numbers_that_an_engine_holds_as_text(engine):
    model = fp.PerceptronRegressor().fit(pa.table({"x": [1.0, 3.0, None]}), [1, 3, 9])
    rows = pa.table({"x": [" 2.5", "NA", "1,5", "1,200", "many"]})
    assert engine(model.to_sql(), rows) == pytest.approx([2.5, 9, 1.5, None, None])


@pytest.mark.parametrize("params", [{}, {"exclude": ["t"]}])
def test_refuses_names_that_differ_only_in_case(params):
    with pytest.raises(fp.DataError, match="'t', 'T'"):
        fp.Perceptron(**params).fit(pa.table({"t": [0, 1], "T": [1, 1]}), [0, 1]).to_sql()


@pytest.mark.parametrize("column, params", [(["a", "b"], {"hash_bits": 4}), ([[1], [2]], {})])
def test_refuses_what_sql_cannot_express(column, params):
    with pytest.raises(fp.DataError, match="SQL cannot express.*'x'"):
        fp.Perceptron(**params).fit(pa.table({"x": column}), [0, 1]).to_sql()
