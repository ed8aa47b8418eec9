import os
import sqlite3

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pytest

import fastperceptron as fp

from ..samples import noisy, table

NAME, VALUE = 'odd "name" `x`; --', "it's \\'); DROP TABLE t; --"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_duckdb(expression, data):
    query = duckdb.connect().from_arrow(data).query("t", f"SELECT {expression} FROM t")
    return [row[0] for row in query.fetchall()]


def in_sqlite(expression, data):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE t ({', '.join(map(quoted, data.column_names))})")
    rows = [tuple(row.values()) for row in data.to_pylist()]
    connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * data.num_columns)})", rows)
    return [row[0] for row in connection.execute(f"SELECT {expression} FROM t")]


def in_postgres(expression, data):
    """`.ci/run` starts a server, and puts its address in this variable."""
    if not (address := os.environ.get("FASTPERCEPTRON_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL server was given")
    types = {"double": "float8", "int64": "bigint", "bool": "boolean", "string": "text"}
    columns = (f"{quoted(field.name)} {types[str(field.type)]}" for field in data.schema)
    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE t ({', '.join(columns)})")
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in data.to_pylist():
                copy.write_row(tuple(row.values()))
        return [row[0] for row in cursor.execute(f"SELECT {expression} FROM t")]


ENGINES = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}


@pytest.fixture(params=[*ENGINES, "duckdb, with no dialect", "sqlite, with no dialect"])
def engine(request):
    """Scores a table with a model's SQL."""
    name, is_common, _ = request.param.partition(",")
    return lambda model, data: ENGINES[name](model.to_sql(None if is_common else name), data)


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
    assert engine(model, new) == pytest.approx(expected.tolist())


def test_many_columns_and_huge_scores(engine):
    X = noisy(5, 1010)[0] * 1000
    model = fp.LogisticPerceptron.from_weights(
        np.ones(1010), 0, feature_names=table(X).column_names
    )
    assert engine(model, table(X)) == pytest.approx(model.predict_proba(X)[:, 1].tolist())


@pytest.mark.parametrize("missing", ["auto", "impute"])
def test_sql_is_null_where_the_model_refuses(missing):
    model = fp.PerceptronRegressor(missing=missing).fit(pa.table({"x": [1.0, 3.0]}), [1, 3])
    rows = pa.table({"x": [np.inf, -np.inf, np.nan, None]})
    assert in_duckdb(model.to_sql(), rows) == pytest.approx(
        [None, None, 2 if missing == "impute" else None, 2]
    )
    assert in_sqlite(model.to_sql(), rows[:2]) == [None, None]


def test_numbers_that_an_engine_holds_as_text(engine):
    model = fp.PerceptronRegressor().fit(pa.table({"x": [1.0, 3.0, None]}), [1, 3, 9])
    rows = pa.table({"x": [" 2.5", "NA", "1,5", "1,200", "many"]})
    assert engine(model, rows) == pytest.approx([2.5, 9, 1.5, None, None])


@pytest.mark.parametrize("params", [{}, {"exclude": ["t"]}])
def test_refuses_names_that_differ_only_in_case(params):
    with pytest.raises(fp.DataError, match="'t', 'T'"):
        fp.Perceptron(**params).fit(pa.table({"t": [0, 1], "T": [1, 1]}), [0, 1]).to_sql()


@pytest.mark.parametrize(
    "column, params",
    [
        (["a", "b"], {"hash_bits": 4}),
        ([[1], [2]], {}),
        (["a", "b"], {"text": "x"}),
        ([["a"], []], {}),
    ],
)
def test_refuses_what_sql_cannot_express(column, params):
    with pytest.raises(fp.DataError, match="SQL cannot express.*'x'"):
        fp.Perceptron(**params).fit(pa.table({"x": column}), [0, 1]).to_sql()


def test_splines_and_crosses(engine, rng):
    def made(extra):
        data = rows(rng, extra).append_column("wide", [rng.normal(0, 1 + len(extra), 90)])
        return data.append_column(
            "gaps", pa.array(rng.lognormal(size=90), mask=rng.random(90) < 0.2)
        )

    crosses = [("text", "code"), ("wide", "text"), (NAME, "gaps"), ("flag", "count")]
    model = fp.PerceptronRegressor(C=9, categorical=["code"], splines=True, crosses=crosses)
    model.fit(made([]), rng.normal(size=90))
    new = made([None, "unseen"])
    assert engine(model, new) == pytest.approx(model.predict(new).tolist())


def test_levels_match_by_value(engine):
    data = pa.table(
        {"zip": ["02134", "90210", "A1", "1.50"], "job": ["Private", "Gov", "é", "Gov"]}
    )
    model = fp.PerceptronRegressor(C=9, categorical=["zip"]).fit(data, [1, 2, 4, 8])
    new = pa.table({"zip": [2134.0, 1.5, 7.0, None], "job": [" PRIVATE", "gov", "é", "x"]})
    assert engine(model, new) == pytest.approx(model.predict(new).tolist())


@pytest.mark.parametrize("dialect", ENGINES)
def test_a_missing_column_is_an_error(dialect):
    model = fp.Perceptron().fit(pa.table({"a": [0, 1], "b": ["x", "y"]}), [0, 1])
    for data in (pa.table({"a": [1]}), pa.table({"b": ["x"]})):
        with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match="(?i)column"):
            ENGINES[dialect](model.to_sql(dialect), data)


def test_spark_gets_its_own_quotes():
    data = pa.table({"a`b": ["it's", "${x}\\"]})
    text = fp.Perceptron().fit(data, ["${x}", "n"]).to_sql("spark")
    assert "`a``b`" in text and "'it\\'s'" in text and '"' not in text and "${" not in text
    with pytest.raises(fp.ParameterError, match="'postgres'"):
        fp.Perceptron().fit(data, [0, 1]).to_sql("oracle")
