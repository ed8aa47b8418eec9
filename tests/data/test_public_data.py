"""Files that other programs wrote, with published or independently computed answers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import load_svmlight_file

import fastperceptron as fp

from ..reference import separable

# The label's column, the mean log loss at C = 1, and whether the classes are separable.
SETS = {
    "sonar.csv": (-1, 0.4375673736, True),
    "banknote_authentication.csv": (-1, 0.0237785803, False),
    "higgs.train.tsv": (0, 0.6381967394, False),
    "wine.csv": (-1, 0.0358974474, True),
    "heart_scale": (None, 0.3365637218, False),
    "agaricus.txt.train": (None, 0.0054488010, True),
}


@pytest.mark.parametrize("name", SETS)
def test_real_sets(name, public):
    (label, loss, is_separable), path = SETS[name], public / "real" / name
    data = load_svmlight_file(path) if label is None else (path, label)
    logistic, perceptron = fp.LogisticPerceptron().fit(*data), fp.Perceptron().fit(*data)
    assert logistic.evaluate(*data)["log_loss"] == pytest.approx(loss, abs=1e-9)
    assert perceptron.stop_reason_ == ("separated" if is_separable else "not_separable")
    assert perceptron.score(*data) >= (1 if is_separable else logistic.score(*data) - 0.01)
    if label is None and not is_separable:
        assert not separable(data[0][perceptron.witness_].toarray(), data[1][perceptron.witness_])


def test_the_textbook_loop_on_sonar(public):
    model = fp.Perceptron(solver="rosenblatt", shuffle=False, max_iter=300_000)
    frame = pd.read_csv(public / "real" / "sonar.csv", header=None, dtype=str)
    model.fit(frame.iloc[:, :60].to_numpy(float), frame[60])
    assert (model.n_iter_, model.intercept_[0]) == (275_227, 219)


def test_saheart_published_table(public):
    published = {
        "sbp": 0.0057607,
        "tobacco": 0.0795256,
        "ldl": 0.1847793,
        "obesity": -0.0345434,
        "alcohol": 0.0006065,
    }
    published |= {"age": 0.0425412, "famhist=Absent": 0, "famhist=Present": 0.9391855}
    features = [name.partition("=")[0] for name in published]
    model = fp.LogisticPerceptron(C=np.inf, features=features).fit(
        public / "real" / "SAheart.csv", "chd"
    )
    assert dict(zip(model.coef_names_, model.coef_[0], strict=True)) == pytest.approx(
        published, abs=1e-6
    )
    assert model.intercept_[0] == pytest.approx(-4.1295997, abs=1e-6)


@pytest.mark.parametrize("name", ["real/titanic.csv", "parquet/titanic.parquet"])
def test_titanic_trains_as_it_comes(name, public):
    with pytest.warns(fp.ColumnWarning, match="PassengerId.*Name.*Ticket"):
        model = fp.LogisticPerceptron().fit(public / name, "survived")
    assert model.score(public / name, "survived") > 0.8 and "Sex=female" in model.coef_names_


def test_spark_folder(public):
    folder = public / "parquet" / "spark-binary-classification"
    assert fp.Perceptron().fit(folder, "label").evaluate(folder, "label")["accuracy"] == 1


@pytest.mark.filterwarnings("ignore")
def test_columns_from_many_writers_read_as_pyarrow_reads_them(public):
    compared = 0
    for path in sorted((public / "parquet" / "parquet-testing").glob("*.parquet")):
        whole = pq.read_table(path)
        for name, column in zip(whole.column_names, whole.columns, strict=True):
            model = fp.PerceptronRegressor(
                features=[name], missing="impute", solver="gd", max_iter=1
            )
            try:
                model.fit(path, np.arange(len(whole)))
            except fp.DataError as error:
                assert repr(name) in str(error) or not len(whole)
                continue
            model.coef_, model.intercept_ = np.arange(1, len(model.coef_) + 1), 0
            found = model.predict(path)
            if model.coef_names_[0] == name and not pa.types.is_temporal(column.type):
                expected = np.array([np.nan if v is None else float(v) for v in column.to_pylist()])
                np.testing.assert_allclose(
                    found[~np.isnan(expected)], expected[~np.isnan(expected)], rtol=1e-15
                )
            np.testing.assert_array_equal(found, model.predict(whole))
            compared += 1
    assert compared > 150
