import numpy as np
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d, margin", [(1, 0.5), (32, 1e-7), (300, 0.01), (3, 1000)])
def test_margin_holds_after_rounding(d, margin, dtype):
    X, y, normal, offset = fp.make_separable(
        20_000, d, margin=margin, dtype=dtype, return_hyperplane=True
    )
    assert X.dtype == dtype and set(y) == {-1, 1} and abs(offset) > 0.2
    assert (y * (X.astype(np.longdouble) @ normal + offset)).min() >= margin


def test_noise_flips_that_share_and_the_seed_matters():
    (X, y), (same, flipped) = (fp.make_separable(5000, 3, noise=noise) for noise in (0, 0.2))
    assert np.array_equal(X, same) and np.mean(y != flipped) == 0.2
    assert not np.array_equal(X, fp.make_separable(5000, 3, random_state=1)[0])


def test_file_holds_the_same_rows(tmp_path):
    fp.write_separable(tmp_path / "p.parquet", 300_000, 3, noise=0.1, random_state=4)
    X, y = fp.make_separable(300_000, 3, noise=0.1, random_state=4)
    written = pq.read_table(tmp_path / "p.parquet")
    assert written.column_names == ["x0", "x1", "x2", "label"]
    np.testing.assert_array_equal(np.column_stack(written.columns), np.c_[X, y])


def test_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "p.parquet").write_text("old")
    with pytest.raises(ZeroDivisionError):
        fp.write_separable(path, 100, 2, progress=lambda rows: rows / 0)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name, value", [("margin", -1), ("noise", 2), ("dtype", int)])
def test_bad_options(name, value):
    with pytest.raises(fp.ParameterError, match=name):
        fp.make_separable(10, 2, **{name: value})
