"""The textbook rules in plain Python, and the objective in NumPy. Nothing here uses the package."""

import math

import numpy as np
from scipy.special import logsumexp


def score(w, b, x):
    total = 0.0
    for weight, value in zip(w, x, strict=True):
        total += weight * value
    return total + b


def rosenblatt(X, signs, epochs, rate=1.0):
    """Return w, b, each epoch's mistakes, and the mean of (w, b) over all steps."""
    rows = np.asarray(X, float).tolist()
    w, b, mistakes, seen = [0.0] * len(rows[0]), 0.0, [], []
    while len(mistakes) < epochs and 0 not in mistakes:
        mistakes.append(0)
        for x, y in zip(rows, map(int, signs), strict=True):
            if y * score(w, b, x) <= 0:
                w, b = [wj + rate * y * xj for wj, xj in zip(w, x, strict=True)], b + rate * y
                mistakes[-1] += 1
            seen.append([*w, b])
    return w, b, mistakes, np.mean(seen, axis=0)


def sigmoid(z):
    return 1 / (1 + math.exp(-z)) if z >= 0 else math.exp(z) / (1 + math.exp(z))


def gradient_descent(X, y, epochs, rate, batch_size, activation=sigmoid, l2=0.0):
    rows, y = np.asarray(X, float).tolist(), np.asarray(y, float).tolist()
    w, b = [0.0] * len(rows[0]), 0.0
    for _ in range(epochs):
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            gaps = [activation(score(w, b, x)) - y[start + i] for i, x in enumerate(batch)]
            means = [
                sum(g * x[j] for g, x in zip(gaps, batch, strict=True)) / len(batch)
                for j in range(len(w))
            ]
            w = [wj - rate * (mean + l2 * wj) for wj, mean in zip(w, means, strict=True)]
            b -= rate * sum(gaps) / len(batch)
    return w, b


def objective(model, X, y, C=1.0, l1_ratio=0.0):
    coef = np.asarray(model.coef_, float)
    z = X.astype(float) @ coef.T + model.intercept_
    z = np.c_[np.zeros(len(z)), z] if z.shape[1] == 1 else z
    losses = logsumexp(
        z - z[np.arange(len(z)), np.unique(y, return_inverse=True)[1]][:, None], axis=1
    )
    return losses.sum() + (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2) / C


def separable(X, y):
    """Decide by linear programming."""
    from scipy.optimize import linprog

    X = np.asarray(X, float)
    signed = np.c_[X - X.mean(axis=0), np.ones(len(X))] * np.where(y == y[0], 1, -1)[:, None]
    found = linprog(np.zeros(signed.shape[1]), -signed, -np.ones(len(X)), bounds=(None, None))
    return found.status == 0
