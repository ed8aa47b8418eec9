import mpmath
import numpy as np
import pytest

import fastperceptron as fp

EXACT = {
    fp.sigmoid: lambda z: 1 / (1 + mpmath.exp(-z)),
    fp.sigmoid_derivative: lambda z: 1 / (2 + 2 * mpmath.cosh(z)),
    fp.log_sigmoid: lambda z: -mpmath.log1p(mpmath.exp(-z)),
}


def worst_ulps(found, exact, arguments):
    with mpmath.workprec(120):
        pairs = [
            (float(f), exact(mpmath.mpf(float(a)))) for f, a in zip(found, arguments, strict=True)
        ]
        kind = found.dtype.type
        normal = [(f, e) for f, e in pairs if abs(e) >= float(np.finfo(kind).tiny)]
        return max(abs(f - e) / float(np.spacing(kind(abs(e)))) for f, e in normal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", EXACT)
def test_within_four_ulps(function, dtype, rng):
    edge = -np.log(np.finfo(dtype).tiny)
    sizes = np.r_[
        rng.uniform(0, 4, 2500),
        rng.uniform(0, edge, 800),
        10 ** rng.uniform(-30, 3, 300),
        edge - rng.random(50),
    ]
    z = np.r_[sizes, -sizes].astype(dtype)
    found = function(z)
    assert found.dtype == dtype
    assert worst_ulps(found, EXACT[function], z) <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_losses_within_four_ulps(dtype, rng):
    p = np.r_[rng.random(300), 10 ** rng.uniform(-30, 0, 300)].astype(dtype)
    assert worst_ulps(fp.log_loss(1, p, reduction="none"), lambda q: -mpmath.log(q), p) <= 4
    assert worst_ulps(fp.log_loss(0, p, reduction="none"), lambda q: -mpmath.log1p(-q), p) <= 4
    z = rng.normal(0, 20, 500).astype(dtype)
    found = fp.log_loss_from_logits(-np.ones(500), z, reduction="none")
    assert found.dtype == dtype
    assert worst_ulps(found, lambda x: mpmath.log1p(mpmath.exp(x)), z) <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extremes_raise_no_warning(dtype):
    z = np.array([-np.inf, -1000, 0, 1000, np.inf, np.nan], dtype)
    with np.errstate(all="raise"):
        np.testing.assert_array_equal(fp.sigmoid(z), [0, 0, 0.5, 1, 1, np.nan])
        np.testing.assert_array_equal(fp.sigmoid_derivative(z), [0, 0, 0.25, 0, 0, np.nan])
        losses = fp.log_loss_from_logits(np.ones(6), z, reduction="none")
        assert fp.log_loss([1, 0], [0.0, 0.0]) == np.inf
    np.testing.assert_allclose(losses, [np.inf, 1000, np.log(2), 0, 0, np.nan], rtol=1e-7)


def test_small_tails_survive():
    tail = pytest.approx(4.248354e-18, rel=1e-6, abs=0)
    assert fp.sigmoid_derivative(40) == tail
    assert fp.LogisticPerceptron.from_weights([1], 0).predict_proba([[40]])[0, 0] == tail


def test_shapes_follow_the_input():
    assert np.ndim(fp.sigmoid(0)) == 0
    grid = np.arange(6.0).reshape(2, 3).T
    np.testing.assert_allclose(fp.sigmoid(grid), 1 / (1 + np.exp(-grid)))


@pytest.mark.parametrize(
    "y, p", [([0, 2], [0.5, 0.5]), ([0, -1], [0.5, 0.5]), ([0, 1], [0.5, 2]), ([0, 1], [0.5])]
)
def test_bad_arguments(y, p):
    with pytest.raises(fp.DataError):
        fp.log_loss(y, p)
