import numpy as np
import pytest

import fastperceptron as fp


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1"])
@pytest.mark.parametrize("rows", [1, 16, 33, 70_001])
def test_many_classes_score_as_numpy_does(rows, dtype, rng):
    # Small whole numbers make every sum exact, and ties common.
    X, coef = rng.integers(-2, 3, (rows, 5)).astype(dtype), rng.integers(-2, 3, (7, 5))
    intercept = np.arange(7) % 2
    model = fp.LogisticPerceptron.from_weights(coef, intercept, classes=range(7))
    scores = X @ coef.T + intercept
    np.testing.assert_array_equal(model.decision_function(X), scores)
    np.testing.assert_array_equal(model.predict(X), scores.argmax(axis=1))


@pytest.mark.parametrize("row", [0, 31, 39])
def test_nan_is_found_among_many_classes(row):
    X = np.ones((40, 3))
    X[row, 1] = np.nan
    model = fp.LogisticPerceptron.from_weights(np.zeros((6, 3)), classes=range(6))
    with pytest.raises(fp.DataError, match=f"'x1', row {row}:"):
        model.predict(X)
