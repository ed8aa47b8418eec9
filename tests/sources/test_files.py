import os

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp

from ..samples import G, noisy, table, weights


def fit(source, **params):
    return weights(fp.LogisticPerceptron(**params).fit(source, "label"))


def write(folder, **tables):
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")


def test_every_way_to_name_the_files(tmp_path):
    data = table(*noisy(200, 3))
    narrow = data[100:].select([3, 2, 1, 0]).rename_columns(["label", "C2", "c1", "c0"])
    write(tmp_path, a=data[:100], b=narrow, empty={"other": pa.array([], pa.int8())})
    for marker in ("_SUCCESS", ".a.parquet.crc", "README.md"):
        (tmp_path / marker).touch()
    files = [tmp_path / "a.parquet", str(tmp_path / "b.parquet")]
    for source in (tmp_path, f"{tmp_path}/", tmp_path / "*.parquet", files, tmp_path.as_uri()):
        np.testing.assert_allclose(fit(source), fit(data), atol=1e-10)


def test_widths_may_differ_between_files(tmp_path):
    write(
        tmp_path,
        a={"x": pa.array([1, 2], pa.int8()), "label": [0, 1]},
        b={"x": [2.5, 300.0], "label": pa.array([0, 1], pa.int8())},
    )
    np.testing.assert_allclose(
        fit(tmp_path), fit(pa.table({"x": [1, 2, 2.5, 300], "label": [0, 1, 0, 1]})), atol=1e-12
    )


def test_dictionaries_are_decoded_by_value(tmp_path):
    def coded(*levels):
        return pa.DictionaryArray.from_arrays([0, 0, 1], levels)

    write(
        tmp_path,
        a={"x": coded("a", "b"), "label": coded("no", "yes")},
        b={"x": coded("b", "a"), "label": coded("yes", "no")},
    )
    model = fp.LogisticPerceptron().fit(tmp_path, "label")
    assert model.predict(tmp_path).tolist() == ["no", "no", "yes", "yes", "yes", "no"]


@pytest.mark.parametrize("solver", ["auto", "gd", "sgd"])
def test_a_hive_key_as_the_label(solver, tmp_path):
    pq.write_to_dataset(
        table(np.tile(G[0], (500, 1)), np.tile(G[1], 500)), tmp_path, ["label"], row_group_size=900
    )
    for source in (tmp_path, ds.dataset(tmp_path, partitioning="hive")):
        model = fp.LogisticPerceptron(solver=solver).fit(source, "label")
        np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.25, 0.75], atol=0.01)


def test_a_datasets_filter_is_kept(tmp_path):
    data = table(*noisy(300, 2))
    write(tmp_path, a=data)
    wanted = ds.field("c0") > 0
    np.testing.assert_allclose(
        fit(ds.dataset(tmp_path).filter(wanted)), fit(data.filter(wanted)), atol=1e-10
    )


def test_balanced_classes_across_files(tmp_path):
    write(tmp_path, a={"x": [0] * 90, "label": [0] * 90}, b={"x": [0] * 10, "label": [1] * 10})
    assert fp.sigmoid(fit(tmp_path)[0, 1]) == pytest.approx(0.1)
    assert fp.sigmoid(fit(tmp_path, class_weight="balanced")[0, 1]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    "second, message",
    [
        ({"label": [0, 1]}, "b.parquet' has no column 'x'"),
        ({"x": [1.0, np.inf], "label": [0, 1]}, "b.parquet', column 'x', row 1: the value is inf"),
        ({"x": ["1", "two"], "label": [0, 1]}, "b.parquet', column 'x', row 1: expected a number"),
        (
            {"x": [1.0, 2.0], "label": [0, None]},
            "b.parquet', column 'label', row 1: the label is null",
        ),
        ({"x": [1.0, 2.0], "label": [0, 1], "new": [1, 2]}, "a.parquet' has no column 'new'"),
    ],
)
def test_errors_name_the_file(second, message, tmp_path):
    write(tmp_path, a={"x": [1.0, 2.0, 3.0], "label": [0, 1, 0]}, b=second)
    with pytest.raises(fp.DataError, match=message):
        fit(tmp_path)


def test_damage_is_found_and_unused_columns_are_not_read(tmp_path):
    fp.write_separable(path := tmp_path / "p.parquet", 2000, 2)
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(1).data_page_offset + 500] ^= 1
    path.write_bytes(content)
    with pytest.raises(fp.DataError, match=r"p\.parquet' is damaged.*checksum"):
        fit(path)
    assert fit(path, exclude=["x1"]).shape == (1, 2)
    path.write_bytes(content[:-20])
    with pytest.raises(fp.DataError, match=r"p\.parquet' is damaged"):
        fit(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        fit(tmp_path / "absent.parquet")


@pytest.fixture(scope="module")
def sorted_rows():
    X, y = noisy(900_000, 8)
    return X[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize("layout", ["small groups", "one group", "stream"])
def test_sorted_data_past_the_memory_limit_is_mixed(layout, sorted_rows, tmp_path, monkeypatch):
    X, y = sorted_rows
    best, path = fp.LogisticPerceptron().fit(X, y), tmp_path / "p.parquet"
    pq.write_table(
        table(X, y),
        path,
        row_group_size=10_000 if layout == "small groups" else len(y),
        use_dictionary=False,
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    descriptors = len(os.listdir("/dev/fd"))
    for params in ({"solver": "sgd", "max_iter": 1}, {}):
        source = table(X, y, 30_000).to_reader() if layout == "stream" else path
        model = fp.LogisticPerceptron(memory_limit="8MB", **params).fit(source, "label")
        assert model.score(X, y) > best.score(X, y) - 0.002
    assert not list(scratch.iterdir()) and len(os.listdir("/dev/fd")) <= descriptors
    nothing = pa.table({f"c{j}": pa.array([None], pa.float64()) for j in range(8)})
    assert model.decision_function(nothing) == pytest.approx(
        best.decision_function([X.mean(axis=0)]), abs=1e-4
    )
