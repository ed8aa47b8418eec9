"""Every loss against finite differences of its own value."""

import importlib
import pkgutil

import numpy as np
import pytest

from fastperceptron import losses
from fastperceptron.losses.base import differentiate_scores

MODULES = [
    importlib.import_module(f"{losses.__name__}.{m.name}")
    for m in pkgutil.iter_modules(losses.__path__)
]
LOSSES = [
    kind()
    for module in MODULES
    for kind in vars(module).values()
    if hasattr(kind, "best_constant") and hasattr(kind, "_fields")
]
STEP = 1e-5


def problem(loss, rng):
    outputs = 4 if loss.is_shift_invariant else 1
    targets = rng.integers(max(outputs, 2), size=37).astype(np.uint8)
    return rng.normal(0, 3, (outputs, 37)), targets if loss.boundary > 0 else targets * 1.5


def differentiated(loss, scores, targets):
    slopes, (values, traces) = scores.copy(), np.empty((2, len(targets)))
    differentiate_scores(loss, targets, slopes, values, traces)
    return values, slopes, traces


def test_the_losses_are_found():
    assert len(LOSSES) >= 3


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_slopes_and_curvatures(loss, rng):
    scores, targets = problem(loss, rng)
    _, slopes, traces = differentiated(loss, scores, targets)
    hessians = np.zeros((len(scores), *scores.shape))
    for output, nudge in enumerate(STEP * np.eye(len(scores))[:, :, None]):
        above, below = (differentiated(loss, scores + sign * nudge, targets) for sign in (1, -1))
        np.testing.assert_allclose(slopes[output], (above[0] - below[0]) / (2 * STEP), atol=1e-8)
        hessians[output] = (above[1] - below[1]) / (2 * STEP)
    np.testing.assert_allclose(traces, np.einsum("aai->i", hessians), atol=1e-8)
    assert np.linalg.eigvalsh(hessians.T).max() <= loss.max_curvature + 1e-8
    diagonal, mixing = loss.hessians(slopes, targets)
    claimed = np.zeros(hessians.shape) if mixing is None else -mixing[:, None] * mixing
    claimed[np.diag_indices(len(scores))] = diagonal
    np.testing.assert_allclose(claimed, hessians, atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
def test_the_best_constant_has_no_slope(loss, rng):
    targets = problem(loss, rng)[1]
    counts = np.bincount(targets) if loss.boundary > 0 else np.array([len(targets)])
    best = loss.best_constant(counts, targets.sum())
    slopes = differentiated(loss, np.repeat(best[:, None], len(targets), axis=1), targets)[1]
    np.testing.assert_allclose(slopes.sum(axis=1), 0, atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: type(loss).__name__)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_spoils_the_loss(loss, value, rng):
    scores, targets = problem(loss, rng)
    scores[-1, 20] = value
    assert np.flatnonzero(~np.isfinite(differentiated(loss, scores, targets)[0])).tolist() == [20]
