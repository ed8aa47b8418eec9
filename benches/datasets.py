"""Seeded data for the cases, and measures of a result's quality that NumPy computes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax

import fastperceptron as fp


@dataclass
class Data:
    X: object
    y: np.ndarray
    extra: dict = field(default_factory=dict)

    @cached_property
    def shape(self):
        return self.X.shape

    @cached_property
    def X64(self):
        return self.X.astype(np.float64)

    @cached_property
    def codes(self):
        return np.searchsorted(np.unique(self.y), self.y)


def rows(count, scale):
    return max(int(count * scale), min(count, 5000))


def separable(n, d, **options):
    return lambda scale, _: Data(*fp.make_separable(rows(n, scale), d, random_state=7, **options))


def logistic(n, d, kind="clean", classes=2, dtype=np.float32):
    """Labels drawn from a logistic model. `kind` is clean, skewed or rare."""

    def make(scale, _):
        rng = np.random.default_rng(11)
        X = rng.standard_normal((rows(n, scale), d), np.float32)
        z = X @ rng.normal(0, 2 / np.sqrt(d), (d, classes)).astype(np.float32)
        if classes > 2:
            y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
        else:
            y = (rng.random(len(X)) < expit(z[:, 0] - 8.7 * (kind == "rare"))).astype(np.int64)
        if kind == "skewed":  # correlated, on scales from 0.01 to 1000, and off centre
            mixing = np.linalg.cholesky(0.95 ** np.abs(np.subtract.outer(range(d), range(d))))
            units = np.logspace(-2, 3, d)
            X = ((X @ mixing.T + rng.normal(0, 3, d)) * units).astype(np.float32)
        if kind == "rare":
            order = np.argsort(y, kind="stable")
            X, y = X[order], y[order]
        return Data(X.astype(dtype, copy=False), y)

    return make


def linear(n, d):
    def make(scale, folder):
        X = logistic(n, d)(scale, folder).X
        rng = np.random.default_rng(5)
        return Data(X, X @ rng.normal(size=d) + rng.normal(size=len(X)))

    return make


def sparse(n, width, per_row):
    """Columns are drawn with the long tail of words and ids."""

    def make(scale, _):
        rng, count = np.random.default_rng(3), rows(n, scale)
        ranks = (width ** rng.random(count * per_row)).astype(np.int32) - 1
        columns = rng.permutation(width).astype(np.int32)[ranks]
        starts = np.arange(0, len(columns) + 1, per_row, dtype=np.int32)
        X = sp.csr_matrix((rng.random(len(columns)), columns, starts), (count, width))
        X.sum_duplicates()
        z = X @ rng.normal(0, 0.7, width)
        return Data(X, (rng.random(count) < expit(z - np.median(z))).astype(np.int64))

    return make


def as_table(data, label=True):
    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(data.X.T)}
    return pa.table(columns | ({"label": data.y} if label else {}))


def scores(data, model):
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    return data.X64 @ coef.T + np.asarray(model.intercept_, np.float64)


def log_loss(data, model):
    z, codes = scores(data, model), data.codes
    if z.shape[1] == 1:
        return np.logaddexp(0, np.where(codes, -z[:, 0], z[:, 0])).mean()
    return (logsumexp(z, axis=1) - z[np.arange(len(z)), codes]).mean()


def objective(data, model, C, l1):
    coef = model.coef_.astype(np.float64)
    penalty = np.abs(coef).sum() if l1 else (coef**2).sum() / 2
    return log_loss(data, model) * len(data.y) + penalty / C


def _least_objective(data, C, l1):
    """The gradient at any point bounds the minimum. We supply a near one, and NumPy the bound."""
    near = fp.LogisticPerceptron(C=C, l1_ratio=l1, tol=1e-15).fit(data.X, data.y)
    z, value = scores(data, near), objective(data, near, C, l1)
    slopes = softmax(np.c_[0 * z, z] if z.shape[1] == 1 else z, axis=1)
    slopes[np.arange(len(z)), data.codes] -= 1
    gradient, by_intercept = C * (data.X64.T @ slopes[:, -z.shape[1] :]).T, slopes.sum(axis=0)
    value -= by_intercept @ by_intercept
    if not l1:
        return value - ((gradient + near.coef_) ** 2).sum() / 2 / C
    left = np.where(near.coef_ == 0, np.abs(gradient) - 1, np.abs(gradient + np.sign(near.coef_)))
    return value * (1 - max(left.max(), 0))


def excess(data, model, C=1.0, l1=0):
    """How far the objective is above its minimum, relatively."""
    if (key := ("least", C, l1)) not in data.extra:
        data.extra[key] = _least_objective(data, C, l1)
    return objective(data, model, C, l1) / data.extra[key] - 1


def error_rate(data, model):
    z, codes = scores(data, model), data.codes
    return np.mean((z[:, 0] > 0 if z.shape[1] == 1 else z.argmax(axis=1)) != codes)


def squared_excess(data, model):
    if "least" not in data.extra:
        design = np.c_[data.X64, np.ones(len(data.y))]
        data.extra["least"] = np.linalg.lstsq(design, data.y)[1][0]
    return ((scores(data, model)[:, 0] - data.y) ** 2).sum() / data.extra["least"] - 1
