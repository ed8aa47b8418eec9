import gzip

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

import fastperceptron as fp

from ..samples import noisy, weights


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("name", ["rows", "rows.txt.gz"])
def test_it_reads_as_the_matrix(zero_based, name, tmp_path):
    X, y = noisy(9000, 7)
    X[X < 0] = 0
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wb") as file:
        dump_svmlight_file(X, y, file, zero_based=zero_based, comment="a title", query_id=y)
    expected = fp.LogisticPerceptron().fit(sp.csr_array(X), y)
    for source in (tmp_path / name, tmp_path):
        model = fp.LogisticPerceptron(memory_limit="1MB").fit(source, "label")
        np.testing.assert_allclose(weights(model), weights(expected), atol=1e-6)
    np.testing.assert_allclose(model.decision_function(X), model.decision_function(tmp_path / name))


def test_it_is_scored_at_the_model_s_width(tmp_path):
    (tmp_path / "train").write_text("\ufeff+1 0:1 2:1\r\n\r\n-1\t1:1 # a note\r\n-1")
    (tmp_path / "new").write_text("1 2:1 1:2 99:5\n2:1 2:1")
    model = fp.LogisticPerceptron().fit(tmp_path / "train", "label")
    assert model.coef_names_.tolist() == ["features[0]", "features[1]", "features[2]"]
    assert np.allclose(
        model.decision_function(tmp_path / "new"), model.decision_function([[0, 2, 1], [0, 0, 2]])
    )
    given = fp.Perceptron.from_weights([1, 10])
    assert given.decision_function(tmp_path / "new").tolist() == [12, 20]
    with pytest.raises(fp.DataError, match="row 0: the index is 0"):
        given.predict(tmp_path / "train")
    (tmp_path / "more").write_text("1 4:1")
    assert model.partial_fit(tmp_path / "more", "label").coef_.shape == (1, 5)


@pytest.mark.parametrize(
    "line, message",
    [
        ("0 1:x", "line 3: expected a number, found 'x'"),
        ("0 1:", "line 3: expected a number"),
        ("0,1 1:1", "line 3: expected a number, found '0,1'"),
        ("0 a:1", "line 3: expected index:value, found 'a:1'"),
        ("0 1:1 7", "line 3: expected index:value, found '7'"),
        ("0 99999999999:1", "line 3: expected index:value"),
        ("0 2000000000:1", "more than the limit"),
        ("0 1:nan", "row 1: the value is NaN"),
        ("1:1", "row 1: the label is null"),
    ],
)
def test_faults_are_named(line, message, tmp_path):
    (tmp_path / "rows").write_text(f"1 1:1\n\n{line}\n0 2:1\n")
    with pytest.raises(fp.DataError, match=message):
        fp.LogisticPerceptron().fit(tmp_path / "rows", "label")


@pytest.mark.parametrize(
    "name, loss", [("heart_scale", 0.3365637218), ("agaricus.txt.train", 0.005448801)]
)
def test_public_files(public, name, loss):
    path = public / "real" / name
    model = fp.LogisticPerceptron().fit(path, "label")
    assert model.evaluate(path, "label")["log_loss"] == pytest.approx(loss, rel=1e-5)
