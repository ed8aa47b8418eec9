"""Every layout against NumPy, at the sizes where vector loops meet their remainders."""

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logsumexp, softmax

from fastperceptron.data.block import Block
from fastperceptron.data.moments import block_moments
from fastperceptron.data.rows import Rows, score_rounding
from fastperceptron.data.scaling import Scaling
from fastperceptron.kernels.sgd import Schedule, per_sample
from fastperceptron.layouts.storage import EMPTY, from_scipy
from fastperceptron.losses.logistic import LogLoss
from fastperceptron.losses.softmax import SoftmaxLoss
from fastperceptron.solvers.objective import Evaluate
from fastperceptron.solvers.textbook.rosenblatt import cycle

from .. import reference


def _mixed(X):
    half = X.shape[1] // 2 + 1
    rest = sp.csr_array(X * (np.arange(X.shape[1]) >= half))
    return Rows(Rows.of_matrix(X[:, :half].copy()).dense, from_scipy(rest), *X.shape)


LAYOUTS = {
    "rows": Rows.of_matrix,
    "columns": lambda X: Rows.of_matrix(np.asfortranarray(X.astype(np.int16))),
    "sparse": lambda X: Rows(None, from_scipy(sp.csr_array(X)), *X.shape),
    "mixed": _mixed,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(n=st.integers(2, 300), d=st.integers(2, 37))
def test_layouts_agree_with_numpy(layout, n, d):
    rng = np.random.default_rng(n * d)
    X = rng.integers(-2, 3, (n, d)).astype(float)
    rows, design, W, s = (
        LAYOUTS[layout](X),
        np.c_[X, np.ones(n)],
        rng.normal(size=(3, d + 1)),
        rng.random(n),
    )
    close = lambda found, expected: np.testing.assert_allclose(found, expected, atol=1e-9)  # noqa: E731
    close(rows.scores(W), W @ design.T)
    close(rows.slice(1, n).squared_lengths(0.0), (X[1:] ** 2).sum(axis=1))
    picks, scaling = np.r_[np.arange(n), n - 1, 0], Scaling(W[0, :d], W[1, :d])
    close(rows.take(picks, scaling).to_matrix(), (X[picks] - W[0, :d]) * W[1, :d])
    close(
        np.tril(rows.take(np.arange(n), Scaling(np.zeros(d), np.ones(d))).gram(s)),
        np.tril(design.T * s @ design),
    )
    y = rng.integers(3, size=n).astype(np.uint8)
    block = Block(rows, y, s)
    close(block_moments(block).deviation, s @ (X - np.average(X, 0, s)) ** 2)
    z, truth = design @ W.T, np.eye(3)[y]
    found = Evaluate(LogLoss(np.arange(3)), W, None)(block)
    close(found.gradient, (expit(z) - truth).T * s @ design)
    close(found.loss, s @ (np.logaddexp(0, z) - truth * z).sum(axis=1))
    if layout == "rows":
        found = Evaluate(SoftmaxLoss(), W, None)(block)
        close(found.gradient, (softmax(z, axis=1) - truth).T * s @ design)
        close(found.loss, s @ (logsumexp(z, axis=1) - (truth * z).sum(axis=1)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_scores_have_their_defined_signs_whatever_the_scales(layout, rng):
    X = rng.integers(-3, 4, (500, 21)).astype(float)
    W = np.asfortranarray(rng.choice([-0.3, -0.1, 0.1, 0.2], (3, 22)))
    X[:, 2], W[:, 2], W[:, -1] = 0.0, 1e30, 0.0
    defined = np.cumsum(W[:, None, :-1] * X, axis=2)[:, :, -1]
    assert ((defined != 0) & (abs(defined) < 1e-12)).any()
    found = LAYOUTS[layout](X).defined_scores(W, score_rounding(W))
    assert np.array_equal(np.sign(found), np.sign(defined))


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="for the bounds-checked run")
def test_layouts_are_checked_in_the_checked_run():
    with pytest.raises(IndexError):
        Rows.of_matrix(np.ones((4, 8))).scores(np.ones((1, 3)))


@pytest.mark.parametrize("layout", ["rows", "sparse", "mixed"])
@given(n=st.integers(2, 90), d=st.integers(2, 37))
def test_reordered_layouts_equal_the_plain_loops(layout, n, d):
    rng = np.random.default_rng(n * d)
    X, y = rng.normal(size=(n, d)), rng.integers(2, size=n).astype(np.uint8)
    order = rng.permutation(n)
    block = Block(LAYOUTS[layout](X), y, EMPTY).reordered(order)
    cycle(block, 1, 1.0, True, found := np.zeros(d + 1))
    w, b, *_ = reference.rosenblatt(X[order], 2.0 * y[order] - 1, 1)
    assert found.tolist() == [*w, b]
    schedule, found = Schedule(0.1, 1.0, 0.0, 1.0, 0, 0.0, 0.0, EMPTY), np.zeros((1, d + 1))
    rows = block.rows.layout, block.targets, EMPTY
    per_sample(LogLoss(np.arange(1, 2)), *rows, schedule, 0, found, np.empty((0, 0)))
    w, b = reference.gradient_descent(X[order], y[order], 1, 0.1, 1)
    np.testing.assert_allclose(found, [[*w, b]], atol=1e-12)
