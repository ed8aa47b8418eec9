"""The Hessian of a sample as a matrix: Σ (x, 1)(x, 1)ᵀ ⊗ Hᵢ + the ridge, about the centre."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.rows import Rows
from ...data.sampling import join_picked, sample
from ...data.scaling import Scaling
from ...kernels.cholesky import mirror
from ...runtime.threads import Totals
from ...simd.gemm import product
from .curvature import Hessians
from .factor import FLOAT32_EPSILON, Cholesky, Whitening, invert

_PIECE_ENTRIES = 2**18  # of a centred copy, which should stay in the cache
_MOST_KEPT_WEIGHTS = 512
_ROUNDINGS = 4  # that computing one column from others may take


def _is_rounded_to_float32(values: ndarray) -> bool:
    """Small whole numbers are exact, whatever their type."""
    is_exact = (values == np.round(values)).all() and np.abs(values).max(initial=0) < 2**24
    return bool((values.astype(np.float32) == values).all() and not is_exact)


def centred(rows: Rows, centring: Scaling) -> Rows:
    if rows.dense is None and not centring.shift.any():
        return rows
    return rows.take(np.arange(rows.count), centring)


class RowTerms(NamedTuple):
    """The tasks that sum a Hessian's terms over rows."""

    hessians: Callable[[Block], Hessians]
    centring: Scaling

    def _terms(self, block: Block) -> Iterator[tuple[Rows, int, int | None, ndarray]]:
        size = _PIECE_ENTRIES * block.rows.count // (block.rows.entries + 1)
        for piece in block.pieces(max(size, 4 * block.rows.width)):
            rows = centred(piece.rows, self.centring)
            yield from ((rows, *term) for term in self.hessians(piece).pairs())

    def grams(self, block: Block) -> Totals:
        grams = Totals()
        for rows, a, b, second in self._terms(block):
            gram = rows.gram(second)
            grams[a, b] = grams[a, b] + gram if (a, b) in grams else gram
        return grams

    def products(self, spread: ndarray, block: Block) -> Totals:
        applied, gram = np.zeros(spread.shape), np.zeros((spread.shape[2],) * 2)
        for rows, a, b, second in self._terms(block):
            vectors = spread[:, a] - (0 if b is None else spread[:, b])
            scores = rows.scores(np.asfortranarray(vectors.T))
            gram += product(scores * second, scores.T)
            applied[:, a] += (own := rows.weighted_sums(scores * second).T)
            if b is not None:
                applied[:, b] -= own
        return Totals(applied=applied, gram=gram)


@dataclass
class Hessian:
    """It covers the free weights, in the order of `weights[free]`."""

    sample: Dataset
    hessians: Callable[[Block], Hessians]
    centring: Scaling
    ridge: ndarray  # for each feature and the intercept
    raw_diagonal: ndarray
    free: ndarray
    centres_outputs: bool = False  # a step's mean over the outputs will be taken out
    grams: Totals | None = None  # `RowTerms.grams`, if they are known. Small ones are left here

    @cached_property
    def _ridge_across_outputs(self) -> ndarray:
        outputs = self.free.shape[1]
        return np.eye(outputs) - self.centres_outputs / outputs

    def matrix(self) -> ndarray:
        """Return at least the lower triangle."""
        size, outputs = self.free.shape
        work = outputs**2 * (1 + self.sample.n_dense // 64)
        terms = RowTerms(self.hessians, self.centring)
        grams = self.grams or self.sample.map(terms.grams, work)
        self.grams = grams if self.free.size <= _MOST_KEPT_WEIGHTS else None
        if outputs == 1:
            whole = grams[0, None].copy()
            whole.flat[:: size + 1] += self.ridge
        else:
            blocks = np.zeros((outputs, outputs, size, size))
            for (a, b), gram in grams.items():
                mirror(gram := np.ascontiguousarray(gram))
                blocks[a, a] += gram
                if b is not None:
                    blocks[b, b] += gram
                    blocks[a, b] = blocks[b, a] = -gram
            own = np.arange(size)
            blocks[:, :, own, own] += self._ridge_across_outputs[:, :, None] * self.ridge
            whole = blocks.transpose(2, 0, 3, 1).reshape(self.free.size, -1)
        return (
            whole
            if self.free.all()
            else whole.compress(self.free.ravel(), 0).compress(self.free.ravel(), 1)
        )

    def spread(self, vectors: ndarray) -> ndarray:
        """Lay columns over the free weights out as (features + 1, outputs, columns)."""
        spread = np.zeros((*self.free.shape, vectors.shape[1]))
        spread[self.free] = vectors
        return spread

    def products(self, vectors: ndarray) -> tuple[ndarray, ndarray]:
        """Return H·V and Vᵀ·H·V, each as accurate as X·V."""
        spread = self.spread(vectors)
        task = partial(RowTerms(self.hessians, self.centring).products, spread)
        found = self.sample.map(task, work=spread[0].size)
        ridged = np.einsum("j,ab,jbv->jav", self.ridge, self._ridge_across_outputs, spread)[
            self.free
        ]
        return found["applied"][self.free] + ridged, found["gram"] + product(vectors.T, ridged)

    def _is_float32_rounding(self, vector: ndarray) -> bool:
        """Say whether, in every row, a direction's score is lost in the rounding of the input."""
        block = (
            self.sample.block or join_picked(self.sample.map(sample(self.sample, 4096, 0))).block
        )
        direction = self.spread(vector[:, None])[:, :, 0]
        sizes = np.abs(direction[:-1]).max(axis=1) * np.sqrt(self.raw_diagonal[:-1])
        used = np.flatnonzero(sizes > 1e-3 * sizes.max())
        rows = block.in_row_order().rows.select(used)
        if not _is_rounded_to_float32(values := rows.to_matrix()):
            return False
        scores = (values - self.centring.shift[used]) @ direction[used]
        bounds = _ROUNDINGS * FLOAT32_EPSILON * (np.abs(values) @ np.abs(direction[used]))
        # An intercept may take up any one number.
        return bool(((scores - bounds).max(axis=0) <= (scores + bounds).min(axis=0)).all())

    def raw_sizes(self) -> ndarray:
        """Return the raw diagonal for each free weight. An intercept's input is not rounded."""
        sizes = np.append(self.raw_diagonal[:-1], 0.0)
        return np.broadcast_to(sizes[:, None], self.free.shape)[self.free]

    def inverse(self) -> Cholesky | Whitening:
        test = None if self.ridge.any() else self._is_float32_rounding
        return invert(self.matrix(), self.raw_sizes(), self.products, test)
