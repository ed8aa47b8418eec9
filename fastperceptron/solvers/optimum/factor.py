"""Inverting a Hessian to the accuracy of its rows.

Summing a Hessian squares the condition number, and so loses the directions that hardly move the
scores. Those are measured again on the rows. What then lies below the input's precision is flat.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...errors import NonFiniteError
from ...kernels.cholesky import factorise, substitute
from ...simd.gemm import product
from .local import EPSILON

FLOAT32_EPSILON = 2.0**-24
_LEAST_PIVOT = 1e-7  # on a unit diagonal. Above it, Cholesky keeps enough digits
_RESOLVED = 1e-9  # eigenvalues down to this share of the largest are accurate
_NOISE_MARGIN = 50  # a direction must move the scores by this many roundings to count
_MOST_WITHOUT_LAPACK = 1500

Products = Callable[[ndarray], tuple[ndarray, ndarray]]  # V → (H·V, Vᵀ·H·V), from the rows


class Cholesky(NamedTuple):
    lower: ndarray
    units: ndarray  # that give the matrix a unit diagonal
    flat: None = None

    @classmethod
    def of(cls, matrix: ndarray, damping: Any, sizes: ndarray | None = None) -> "Cholesky":
        """Only the lower triangle is read. `damping` is a share of `sizes`, or of the diagonal."""
        sizes = matrix.diagonal() if sizes is None else sizes
        if not np.isfinite(sizes.sum()):
            raise NonFiniteError
        units = np.where(sizes > 1e-290, sizes**-0.5, 0.0)
        lower = matrix * units[:, None]
        lower *= units
        lower.flat[:: len(units) + 1] += damping + (units == 0)
        if len(units) > _MOST_WITHOUT_LAPACK:
            with suppress(np.linalg.LinAlgError):
                return cls(np.linalg.cholesky(lower), units)
        factorise(lower, max(float(np.min(damping)), EPSILON))
        return cls(lower, units)

    def solve(self, right: ndarray) -> ndarray:
        """Solve for a vector, or for each row of a matrix."""
        scaled = np.multiply(right, self.units, order="C")
        substitute(self.lower[None], True, True, scaled.reshape(-1, len(self.units)))
        return scaled * self.units

    def whitened(self, gradients: ndarray) -> ndarray:
        """Return gradients·T, for T with Tᵀ·H·T = I."""
        substitute(self.lower[None], True, False, scaled := gradients * self.units)
        return scaled

    def unwhitened(self, step: ndarray) -> ndarray:
        """Return T·step."""
        substitute(self.lower[None], False, True, step := step[None].copy())
        return step[0] * self.units

    @property
    def basis(self) -> ndarray:
        return self.whitened(np.eye(len(self.units)))[:, self.units > 0]


class Whitening(NamedTuple):
    basis: ndarray  # T, with Tᵀ·H·T = I
    flat: ndarray | None  # a mix of the directions left out, scaled so that rounding gives about 1

    def whitened(self, gradients: ndarray) -> ndarray:
        return product(gradients, self.basis)

    def unwhitened(self, step: ndarray) -> ndarray:
        return np.einsum("ij,j->i", self.basis, step)

    def solve(self, right: ndarray) -> ndarray:
        return self.unwhitened(self.whitened(right[None])[0])


def _whiten(matrix: ndarray, units: ndarray, products: Products) -> tuple[ndarray, ndarray]:
    """Return T for the directions that have any curvature, and the rest."""
    weak = np.diag(units)[:, units > 0]
    gram = (matrix * units[:, None] * units)[np.ix_(units > 0, units > 0)]
    strong = weak[:, :0]
    while True:
        values, vectors = np.linalg.eigh(gram)
        is_resolved = values > max(_RESOLVED * values[-1], (_NOISE_MARGIN * EPSILON) ** 2)
        turned = product(weak, vectors)
        strong = np.hstack([strong, turned[:, is_resolved] / np.sqrt(values[is_resolved])])
        weak = np.ascontiguousarray(turned[:, ~is_resolved])
        if is_resolved.all() or not is_resolved.any():
            return strong, weak
        weak -= product(strong, product(strong.T, products(weak)[0]))
        gram = products(weak)[1]


def invert(
    matrix: ndarray,
    raw_diagonal: ndarray,
    products: Products,
    is_float32_rounding: Callable[[ndarray], bool] | None = None,
) -> Cholesky | Whitening:
    """`raw_diagonal` is the matrix's before centring, and 0 for an intercept."""
    factor = Cholesky.of(matrix, 0.0)
    roundings = (_NOISE_MARGIN * FLOAT32_EPSILON) ** 2 * raw_diagonal * factor.units**2
    if (factor.lower.diagonal() ** 2 > np.maximum(roundings, _LEAST_PIVOT)).all():
        return factor
    basis, flat = _whiten(matrix, factor.units, products)
    noise = np.sqrt(raw_diagonal)[:, None]
    is_faint = np.linalg.norm(basis * noise, axis=0) * FLOAT32_EPSILON > 0.01
    # Turn the faint directions so that they differ in how much the input's rounding moves them.
    _, sizes, turn = np.linalg.svd(basis[:, is_faint] * noise, full_matrices=False)
    faint, is_flat = basis[:, is_faint] @ turn.T, _NOISE_MARGIN * EPSILON * sizes > 1
    precisions = np.full(len(sizes), EPSILON)
    if is_float32_rounding:
        for k in np.flatnonzero(~is_flat & (8 * FLOAT32_EPSILON * sizes > 1)):
            is_flat[k], precisions[k] = is_float32_rounding(faint[:, k]), FLOAT32_EPSILON
    basis = np.hstack([basis[:, ~is_faint], faint[:, ~is_flat]])
    precisions = np.append(precisions[is_flat], np.full(flat.shape[1], EPSILON))
    if not len(precisions):
        return Whitening(basis, None)
    flat = np.hstack([faint[:, is_flat], flat])
    sizes = np.sqrt(np.einsum("jk,jk,j->k", flat, flat, raw_diagonal + matrix.diagonal()))
    mix = np.random.default_rng(0).uniform(1, 2, len(sizes)) / (_NOISE_MARGIN * precisions * sizes)
    return Whitening(basis, flat @ mix)
