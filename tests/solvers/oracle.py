"""Hard problems, and a slow solver for them that shares nothing with the product."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import fastperceptron as fp

FLAWS = ["sentinels", "offsets", "near-duplicates", "power-law", "weights", "rare-levels", "scales"]


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    row_weights: np.ndarray
    classes: int  # 0: regression
    C: float
    l1_ratio: float
    flaws: list
    levels: np.ndarray | None  # the last columns of X are their indicators

    def fit(self, container="matrix"):
        kind = fp.LogisticPerceptron if self.classes else fp.PerceptronRegressor
        X = sp.csr_array(self.X) if container == "sparse" else self.X
        if container == "table" and self.levels is not None:
            numbers = self.X[:, : -self.levels.max() - 1].T
            X = pa.table({f"x{j}": column.copy() for j, column in enumerate(numbers)})
            X = X.append_column("level", pa.array([f"v{k:03}" for k in self.levels]))
        return kind(C=self.C, l1_ratio=self.l1_ratio).fit(X, self.y, self.row_weights)

    def objective(self, weights):
        """In extended precision. Weights lie as (features + 1, outputs)."""
        weights = weights.astype(np.longdouble)
        z = self.X.astype(np.longdouble) @ weights[:-1] + weights[-1]
        if self.classes:
            z = np.c_[0 * z, z] if self.classes == 2 else z
            losses = np.logaddexp.reduce(z - z[np.arange(len(z)), self.y, None], axis=1)
        else:
            losses = (z[:, 0] - self.y) ** 2 / 2
        l1, l2 = np.abs(weights[:-1]).sum(), (weights[:-1] ** 2).sum() / 2
        return losses @ self.row_weights + (self.l1_ratio * l1 + (1 - self.l1_ratio) * l2) / self.C


def hard_problem(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([150, 600, 3000]), rng.integers(3, 12)
    classes, flaws = rng.choice([0, 2, 2, 3, 5]), list(rng.choice(FLAWS, rng.integers(1, 4), False))
    X, row_weights, levels = rng.normal(size=(n, d)), np.ones(n), None
    z = X @ rng.normal(size=(d, max(classes, 1))) * rng.choice([1, 4]) / np.sqrt(d)
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1) if classes else z[:, 0] + rng.normal(size=n)
    y[:classes] = np.arange(classes)
    if "power-law" in flaws:
        X = X * np.arange(1, d + 1) ** -rng.uniform(1, 4) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    if "near-duplicates" in flaws:
        X[:, 1] = X[:, 0] + X[:, 1] * 10 ** -rng.uniform(2, 7)
    if "offsets" in flaws:
        X[:, : d // 2 + 1] += 10 ** rng.uniform(2, 5 if len(flaws) > 1 else 9)
    if "scales" in flaws:
        X *= 10 ** rng.uniform(-4, 6, d)
    if "sentinels" in flaws:
        among = np.flatnonzero(y == y[0]) if classes and rng.random() < 0.5 else n
        rows, columns = rng.choice(among, rng.choice([1, 3, n // 50])), rng.choice([1, 3])
        X[rows, -columns:] = 10.0 ** rng.integers(4, 16 if columns == 1 else 9) * X[:, -1].std()
    if "weights" in flaws:
        row_weights[rng.choice(n, 3)] = 10 ** rng.uniform(3, 8)
    if "rare-levels" in flaws:
        levels = np.unique(rng.zipf(1.5, n).clip(max=12), return_inverse=True)[1]
        X = np.c_[X, np.eye(levels.max() + 1)[levels]]
    C = rng.choice([0.1, 1, 1e3] if classes else [0.1, 1e3, np.inf])
    l1_ratio = rng.choice([0, 0, 0.5, 1]) if np.inf > C else 0
    return Problem(X, y, row_weights, int(classes), float(C), float(l1_ratio), flaws, levels)


def _roots(problem, z):
    """Return each row's slopes, and R with Hessian = RᵀR."""
    if not problem.classes:
        return z - problem.y[:, None], np.ones((len(z), 1, 1))
    p = softmax(np.c_[0 * z, z] if problem.classes == 2 else z, axis=1)
    others = np.einsum("ik,kj->ij", p, 1 - np.eye(p.shape[1]))  # 1 − p, without cancelling
    is_own = np.eye(p.shape[1], dtype=bool)
    roots = np.sqrt(p)[:, :, None] * np.where(is_own, others[:, None], -p[:, None])
    slopes = np.where(is_own[problem.y], -others, p)
    return (slopes[:, 1:], roots[:, :, 1:]) if problem.classes == 2 else (slopes, roots)


def solve(problem):
    """Newton's method from zero by the SVD of the rows, with |w| smoothed less and less."""
    center = np.median(problem.X, axis=0)
    X, outputs = np.c_[problem.X - center, np.ones(len(problem.X))], problem.classes or 1
    weights = np.zeros((X.shape[1], 1 if outputs == 2 else outputs))
    penalised = np.append(np.ones(len(center)), 0)[:, None] / problem.C
    l1, l2 = penalised * problem.l1_ratio, penalised * (1 - problem.l1_ratio)
    units = 1 / np.abs(X).max(axis=0)[:, None]

    def gradient(weights, smoothing):
        slopes = _roots(problem, X @ weights)[0] * problem.row_weights[:, None]
        return X.T @ slopes + l2 * weights + l1 * weights / np.hypot(weights, smoothing)

    for softness in 10.0 ** -np.arange(0, 13, 2) if problem.l1_ratio else [1.0]:
        smoothing = softness * units
        for _ in range(12 if problem.l1_ratio else 45 if problem.classes else 3):
            roots = _roots(problem, X @ weights)[1] * np.sqrt(problem.row_weights)[:, None, None]
            bend = l2 + l1 * smoothing**2 / np.hypot(weights, smoothing) ** 3
            rows = np.einsum("ij,ick->icjk", X, roots).reshape(-1, weights.size)
            rows = np.linalg.qr(np.r_[rows, np.diag(np.sqrt(bend).ravel())], "r")
            sizes = np.linalg.norm(rows, axis=0) + 1e-30
            inverse = np.linalg.pinv(rows / sizes, rtol=1e-13) / sizes[:, None]
            step = -(inverse @ (gradient(weights, smoothing).ravel() @ inverse)).reshape(
                weights.shape
            )
            low, high = -40.0, 5.0
            for _ in range(22):
                middle = (low + high) / 2
                falls = np.vdot(gradient(weights + 2**middle * step, smoothing), step) < 0
                low, high = (middle, high) if falls else (low, middle)
            weights = weights + 2**low * step
    return np.r_[weights[:-1], [weights[-1] - center @ weights[:-1]]]


def excess(problem, model):
    """Return how far the model's objective lies above the oracle's, as a share of it."""
    ours = problem.objective(np.c_[np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)].T)
    with threadpool_limits(1):  # on these small matrices, BLAS threads only wait for each other
        return float(ours / problem.objective(solve(problem)) - 1)
