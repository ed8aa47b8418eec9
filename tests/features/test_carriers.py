"""A value means the same in every container."""

import datetime
import decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pcsv
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastperceptron as fp

from ..model.test_sql import in_duckdb, in_sqlite

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ColumnWarning")
DAYS = [datetime.datetime(2024, 1, day, hour) for day, hour in ((1, 0), (2, 9), (3, 0))]
PRICES = [decimal.Decimal(text) for text in ("0.35", "1.10", "7.00")]
COLUMNS = {
    "words": pa.array(["Private", "Gov", 'é, "x"']),
    "bools": pa.array([True, False]),
    "wholes": pa.array([3, -40, 2**40]),
    "zips": pa.array(["02134", "90210", "00501"]),
    "codes": pa.array(["1.10", "007", "A"]),
    "decimals": pa.array(PRICES),
    "narrow": pa.array([0.1, 2.5, 1e-7], pa.float32()),
    "times": pa.array(DAYS, pa.timestamp("s")),
    "dates": pa.array([day.date() for day in DAYS]),
}


def _file(name, write, read=lambda path: path):
    def carry(table, folder):
        write(table, str(folder / name))
        return read(folder / name)

    return carry


def _duckdb_copy(table, path):
    duckdb.connect().from_arrow(table).query("t", f"COPY t TO '{path}'")


def _pandas_csv(table, path):
    table.to_pandas().to_csv(path, index=False)


CARRIERS = {
    "arrow": lambda table, _: table,
    "pandas": lambda table, _: table.to_pandas(),
    "categories": lambda table, _: table.to_pandas().astype({"c": "category"}),
    "polars": lambda table, _: pl.from_arrow(table),
    "duckdb": lambda table, _: duckdb.connect().from_arrow(table),
    "parquet": _file("a.parquet", pq.write_table),
    "feather": _file("a.feather", feather.write_feather),
    "hive": _file("hive", lambda table, path: pq.write_to_dataset(table, path, ["c"])),
    "polars hive": _file(
        "parts", lambda table, path: pl.from_arrow(table).write_parquet(path, partition_by="c")
    ),
    "duckdb parquet": _file("d.parquet", _duckdb_copy),
    "arrow csv": _file("a.csv", pcsv.write_csv),
    "pandas csv": _file("p.csv", _pandas_csv),
    "polars csv": _file("l.csv", lambda table, path: pl.from_arrow(table).write_csv(path)),
    "duckdb csv": _file("d.csv", _duckdb_copy),
    "pandas of csv": _file("pp.csv", _pandas_csv, pd.read_csv),
    "polars of csv": _file(
        "pl.csv", _pandas_csv, lambda path: pl.read_csv(path, try_parse_dates=True)
    ),
    "duckdb of csv": _file(
        "pd.csv", _pandas_csv, lambda path: duckdb.connect().read_csv(str(path))
    ),
}


def rows_of(kind, has_nulls):
    values = COLUMNS[kind]
    places = np.arange(48) % (len(values) + has_nulls)
    column = values.take(pa.array(places, mask=places == len(values)))
    return pa.table({"row": np.arange(48), "c": column, "y": 10.0 * places + np.arange(48) // 24})


@settings(max_examples=250)
@given(
    st.sampled_from(list(COLUMNS)),
    st.booleans(),
    st.sampled_from(list(CARRIERS)),
    st.sampled_from(list(CARRIERS)),
    st.sampled_from([None, 18]),
)
def test_trained_on_any_and_scored_on_any_other(
    tmp_path_factory, kind, has_nulls, first, second, bits
):
    table = rows_of(kind, has_nulls)

    def carried(name):
        return CARRIERS[name](table, tmp_path_factory.mktemp("rows"))

    model = fp.PerceptronRegressor(features=["c"], categorical=["c"], hash_bits=bits)
    model.fit(carried(first), "y")
    expected = np.floor(table["y"].to_numpy() / 10) * 10 + 0.5
    out = tmp_path_factory.mktemp("scores") / "s.parquet"
    model.predict_to(carried(second), out, keep=["row"])
    np.testing.assert_allclose(pq.read_table(out).sort_by("row")["score"], expected, atol=1e-6)
    np.testing.assert_allclose(
        np.sort(model.predict(carried(second))), np.sort(expected), atol=1e-6
    )
    found = model.evaluate(carried(second), "y")
    assert found["rmse"] == pytest.approx(0.5) and found["unseen"] == ({} if bits else {"c": 0})
    np.testing.assert_allclose(model.predict(table[1:2]), expected[1:2], atol=1e-6)


@pytest.mark.parametrize("trained_on", ["arrow", "pandas csv", "pandas of csv"])
@pytest.mark.parametrize(
    "kind", ["words", "bools", "wholes", "zips", "codes", "decimals", "narrow"]
)
def test_sql_agrees(kind, trained_on, tmp_path):
    table = rows_of(kind, has_nulls=True)
    model = fp.PerceptronRegressor(features=["c"], categorical=["c"])
    expected = pytest.approx(model.fit(CARRIERS[trained_on](table, tmp_path), "y").predict(table))
    for name in ("duckdb", "duckdb of csv", "pandas of csv"):
        rows = pa.table(CARRIERS[name](table, tmp_path))
        assert in_duckdb(model.to_sql(), rows) == expected
        if not pa.types.is_decimal(rows["c"].type):  # which SQLite lacks
            assert in_sqlite(model.to_sql(), rows) == expected


def priced(levels, **params):
    """A model that scores the levels 10, 20, … and anything else as their mean."""
    model = fp.PerceptronRegressor(categorical=["c"], **params)
    return model.fit(pa.table({"c": levels}), 10.0 * np.arange(1, len(levels) + 1))


@pytest.mark.parametrize(
    "levels, values, expected",
    [
        (
            ["Private", "New York"],
            [" Private", "PRIVATE", "Private\xa0", "new\xa0york", "x"],
            [10, 10, 10, 20, 15],
        ),
        (["École", "b"], ["ÉCOLE", "école"], [10, 10]),
        (["True", "False"], [1, 0], [10, 20]),
        ([True, False], ["TRUE", "0"], [10, 20]),
        (["1.10", "1.20", "007", "A"], [1.1, 7, 3], [10, 30, 25]),
        (["3.1", "3.10", "4"], ["3.10", "3.1", "4.0"], [20, 10, 30]),
        ([0.1, 0.5], pa.array([0.1], pa.float32()).cast(pa.float64()), [10]),
        (["NA", "DE", "FR"], [None, "DE"], [10, 20]),
        ([1, None, 5], ["NA", "1"], [20, 10]),
    ],
)
def test_the_exact_text_first_and_then_the_same_value(levels, values, expected):
    model, rows = priced(levels), pa.table({"c": values})
    for found in (
        model.predict(rows),
        in_duckdb(model.to_sql(), rows),
        in_sqlite(model.to_sql(), rows),
    ):
        assert found == pytest.approx(expected)


def test_a_typed_value_that_fits_two_levels_is_refused():
    model, rows = priced(["3.1", "3.10", "4"]), pa.table({"c": [4, 3.1]})
    with pytest.raises(fp.DataError, match=r"column 'c', row 1.*'3\.1', '3\.10'"):
        model.predict(rows)
    for engine in (in_duckdb, in_sqlite):
        assert engine(model.to_sql(), rows) == [pytest.approx(30), None]


def test_large_decimal_ids_stay_apart():
    ids = [decimal.Decimal(2**53 + k) for k in range(3)]
    assert priced(ids).predict(pa.table({"c": [2**53 + 1]})) == pytest.approx([20])


def test_levels_and_labels_that_differ_in_case_stay_distinct_with_a_warning():
    with pytest.warns(fp.ColumnWarning, match="'Gov', 'gov'"):
        assert priced(["Gov", "gov"]).predict(pa.table({"c": ["gov", "Gov"]})) == pytest.approx(
            [20, 10]
        )
    with pytest.warns(fp.ColumnWarning, match="labels 'Yes', 'yes'"):
        assert len(fp.Perceptron().fit(np.eye(3), ["Yes", "yes", "no"]).classes_) == 3


@pytest.mark.parametrize("label", [[True, False], ["True", "False"], [1, 0]])
def test_a_csv_of_bools_is_one_of_numbers(label, tmp_path):
    frame = pd.DataFrame({"on": [True, False] * 9, "label": [True, False] * 9})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for source in (path, frame.assign(label=label * 9)):
        model = fp.LogisticPerceptron().fit(source, "label")
        for rows in (path, frame, frame.astype(int), frame.astype(str)):
            assert model.evaluate(rows, "label")["accuracy"] == 1
    model = fp.LogisticPerceptron().fit(path, "label")
    for engine in (in_duckdb, in_sqlite):
        assert engine(model.to_sql(), pa.table(frame.astype(str))) == pytest.approx(
            model.predict_proba(path)[:, 1]
        )


def test_hive_keys_are_read_as_the_model_says(tmp_path):
    rows = pa.table({"store": ["007", "012", "A1"], "y": [1.0, 2.0, 3.0]})
    pq.write_to_dataset(rows, tmp_path / "d", ["store"])
    model = fp.PerceptronRegressor().fit(tmp_path / "d", "y")
    model.predict_to(tmp_path / "d/store=0*", tmp_path / "s.parquet", keep=["store"])
    found = pq.read_table(tmp_path / "s.parquet").to_pydict()
    assert found["store"] == ["007", "012"] and found["score"] == pytest.approx([1, 2])


def test_a_matrix_model_takes_its_own_names_in_any_order():
    model = fp.PerceptronRegressor.from_weights([100, 10, 1])
    frame = pd.DataFrame({"x2": [3.0], "x1": [2.0], "x0": [1.0]})
    for rows in (frame, pa.table(frame), frame.assign(other=0)):
        assert model.predict(rows).tolist() == [123]


def test_unusual_arrays_are_features():
    x, y = np.arange(40.0) % 8, np.arange(40) % 8 > 3
    frame = pd.DataFrame({"cut": pd.cut(x, [-1, 3, 9]), "qcut": pd.qcut(x, 2)})
    model = fp.Perceptron().fit(frame, y)
    assert model.coef_names_[:2].tolist() == ["cut=(-1, 3]", "cut=(3, 9]"]
    assert model.evaluate(frame.astype(str), y)["unseen"] == {"cut": 0, "qcut": 0}
    for rows in (
        pa.table({"c": pc.run_end_encode(pa.array(x))}),
        pa.table({"c": pc.run_end_encode(pa.array(np.where(y, "a", "b")))}),
        pa.table({"c": pa.array([[v, 1] for v in x], pa.list_view(pa.float64()))}),
        pl.DataFrame({"c": pl.Series(x).cast(pl.Int128)}),
        pl.DataFrame({"c": pl.Series(x).cast(pl.Int128)}).lazy(),
    ):
        assert fp.Perceptron().fit(rows, y).score(rows, y) == 1
