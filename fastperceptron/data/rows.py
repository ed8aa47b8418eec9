"""A run of encoded rows, and the Python face of the kernels that need no labels."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from ..kernels import gradient
from ..kernels import scores as score_kernels
from ..layouts import columns, dense, sparse
from ..layouts.columns import Columns
from ..layouts.mixed import Mixed
from ..layouts.operations import Layout
from ..layouts.products import ByFeature
from ..layouts.reordered import Reordered
from ..layouts.sparse import Sparse
from ..layouts.storage import (
    COLUMN_KINDS,
    EMPTY,
    ROW_DTYPES,
    as_columns,
    as_sparse,
    from_scipy,
    frozen,
    in_row_order,
    lies_by_columns,
    to_scipy,
)
from ..simd.gemm import DEPTH, WIDTH, aligned
from ..simd.lanes import COLUMN_DTYPES
from .scaling import Scaling

_FITS_FLOAT32 = np.array([np.can_cast(dtype, np.float32) for dtype in COLUMN_DTYPES])
_NARROW_DTYPES = frozenset(dtype for dtype in ROW_DTYPES if np.can_cast(dtype, np.float32))


@functools.lru_cache(maxsize=2)
def _identity(width: int) -> Scaling:
    return Scaling(np.zeros(width), np.ones(width))


def score_rounding(weights: ndarray) -> float:
    """Return the factor that bounds the gap between two orders of a score's sum."""
    largest = 1.0 if len(weights) == 1 else max(weights.max(), -weights.min())
    return (weights.shape[1] + 1) * 2.0**-51 * float(largest)


def _shares(weights: ndarray) -> ndarray:
    """Return each feature's largest weight, as a share of the largest of all.

    Without them, a tiny column's huge weights would put the sign of every score in doubt.
    """
    largest = np.abs(weights).max(axis=0)
    return largest / (largest.max(initial=0.0) or 1.0) + 1e-100  # in case one underflows


class Rows:
    """`count` rows of `width` features: a dense part, then a sparse part. Either may be None.

    `owners` keeps alive the buffers behind raw column addresses.
    """

    __slots__ = ("count", "dense", "owners", "sparse", "width")

    def __init__(
        self, dense: Any, sparse: Sparse | None, count: int, width: int, owners: Any = ()
    ) -> None:
        self.dense, self.sparse, self.owners = dense, sparse, owners
        self.count, self.width = count, width

    @classmethod
    def of_matrix(cls, matrix: ndarray) -> "Rows":
        """Wrap a matrix. It is copied only if neither its rows nor its columns are contiguous."""
        count, width = matrix.shape
        if not lies_by_columns(matrix):
            return cls(in_row_order(matrix), None, count, width)
        addresses = matrix.ctypes.data + np.arange(width) * matrix.strides[1]
        kinds = np.full(width, COLUMN_KINDS[matrix.dtype])
        return cls(as_columns(addresses, kinds, count), None, count, width, matrix)

    @property
    def layout(self) -> Layout:
        """The rows as kernels take them."""
        if self.dense is None or self.sparse is None:
            return self.sparse if self.dense is None else self.dense
        return Mixed(self.dense, self.sparse)

    @property
    def by_columns(self) -> bool:
        return type(self.dense) is Columns

    @property
    def is_in_row_order(self) -> bool:
        part = self.dense
        return part is None or (
            type(part) is not Columns and part.flags.c_contiguous and part.dtype in ROW_DTYPES
        )

    @property
    def n_dense(self) -> int:
        if self.sparse is None:
            return self.width
        if self.dense is None:
            return 0
        return len(self.dense.addresses) if self.by_columns else self.dense.shape[1]

    @property
    def dense_part(self) -> "Rows":
        return Rows(self.dense, None, self.count, self.n_dense, self.owners)

    @property
    def entries(self) -> int:
        stored = 0 if self.sparse is None else self.sparse.starts[-1] - self.sparse.starts[0]
        return self.count * self.n_dense + int(stored)

    @property
    def tile(self) -> int:
        """How many rows to score at once so that a second look finds them in the cache."""
        wanted = 1024 if self.by_columns else 6144 * self.count // (self.entries + 1)
        return min(max(wanted & -16, 32), 1024, self.count or 1)

    def slice(self, start: int, stop: int) -> "Rows":
        stop = min(stop, self.count)
        part, entries = self.dense, self.sparse
        if self.by_columns:
            addresses = part.addresses + start * part.item_sizes
            part = Columns(addresses, part.kinds, part.item_sizes, stop - start)
        elif part is not None:
            part = part[start:stop]
        if entries is not None:
            entries = Sparse(entries.starts[start : stop + 1], entries.indices, entries.values)
        return Rows(part, entries, stop - start, self.width, self.owners)

    def take(self, picks: ndarray, scaling: Scaling | None = None) -> "Rows":
        """Copy some rows so that each lies in one piece. Without `scaling`, values stay exact."""
        part = entries = None
        if self.dense is not None:
            part = self._take_dense(picks, scaling)
        if self.sparse is not None:
            entries = self._take_sparse(self.sparse, picks, scaling)
        return Rows(part, entries, len(picks), self.width)

    def _take_dense(self, picks: ndarray, scaling: Scaling | None) -> ndarray:
        source, shape = self.dense, (len(picks), self.n_dense)
        shift, scale, _ = scaling or _identity(shape[1])
        if type(source) is Columns:
            take, narrow = columns.take, scaling is None and _FITS_FLOAT32[source.kinds].all()
        else:
            if not self.is_in_row_order:
                source, picks = in_row_order(source[picks]), np.arange(len(picks))
            take, narrow = dense.take, scaling is None and source.dtype in _NARROW_DTYPES
        take(source, picks, shift, scale, out := np.empty(shape, "f" if narrow else "d"))
        return frozen(out)

    def _take_sparse(self, source: Sparse, picks: ndarray, scaling: Scaling | None) -> Sparse:
        starts = np.empty(len(picks) + 1, np.uint32)
        sparse.lay_out(source, picks, starts)
        indices, values = np.empty(starts[-1], np.uint32), None
        if source.values is None:  # category codes are neither scaled nor centred
            scaling = None
        else:
            narrow = scaling is None and source.values.dtype in _NARROW_DTYPES
            values = np.empty(len(indices), np.float32 if narrow else np.float64)
        sparse.take(source, picks, scaling.scale if scaling else EMPTY, indices, values)
        taken = as_sparse(starts, indices, values)
        if scaling and len(shifted := np.flatnonzero(scaling.shift[self.n_dense :] != 0)):
            return self._centred(taken, scaling, self.n_dense + shifted)
        return taken

    def _centred(self, entries: Sparse, scaling: Scaling, shifted: ndarray) -> Sparse:
        """Only columns that are largely non-zero have a shift, so this adds few entries."""
        room = len(entries.indices) + (len(entries.starts) - 1) * len(shifted)
        starts, indices = np.empty_like(entries.starts), np.empty(room, np.uint32)
        offsets, values = scaling.shift[shifted] * scaling.scale[shifted], np.empty(room)
        sparse.subtract_row(entries, shifted, offsets, starts, indices, values)
        return as_sparse(starts, indices[: starts[-1]], values[: starts[-1]])

    def select(self, features: ndarray) -> "Rows":
        """Keep some features, given in rising order."""
        n_dense = int(features.searchsorted(self.n_dense))
        part: Any = None
        entries, own = None, features[:n_dense]
        if n_dense and self.by_columns:
            part = as_columns(self.dense.addresses[own], self.dense.kinds[own], self.count)
        elif n_dense:
            part = frozen(self.dense.take(own, axis=1))
        if self.sparse is not None and (n_dense < len(features) or part is None):
            numbers = np.full(self.width, -1, np.int32)
            numbers[features] = np.arange(len(features))
            room, values = self.entries - self.count * self.n_dense + 1, self.sparse.values
            starts, indices = np.empty(self.count + 1, np.uint32), np.empty(room, np.uint32)
            values = None if values is None else np.empty(room)
            sparse.select(self.sparse, numbers, starts, indices, values)
            used = slice(starts[-1])
            entries = as_sparse(starts, indices[used], None if values is None else values[used])
        return Rows(part, entries, self.count, len(features), self.owners)

    def mixed(self, groups: Any) -> "Rows":
        """Return groups·X, for a SciPy CSR array. The rows must each lie in one piece."""
        count, part, entries = groups.shape[0], None, None
        if self.dense is not None:
            part = frozen(np.ascontiguousarray(groups @ self.dense))
        if self.sparse is not None:
            room = int(np.diff(self.sparse.starts)[groups.indices].sum()) + 1
            out: Any = Sparse(
                np.empty(count + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
            )
            sparse.sum_groups(self.sparse, from_scipy(groups), np.zeros(self.width), out)
            entries = as_sparse(out.starts, *(array[: out.starts[-1]].copy() for array in out[1:]))
        return Rows(part, entries, count, self.width)

    def for_kernels(self, weights: ndarray, bounds_rounding: bool = False) -> tuple[Any, int]:
        """Return weights or a gradient as kernels take them, and the rows in a tile."""
        if len(weights) == 1:
            return weights, self.tile
        shares = _shares(weights[:, : self.n_dense]) if bounds_rounding else np.ones(self.n_dense)
        by_feature = ByFeature.of(weights, self.count, shares)
        return by_feature, len(by_feature.by_row)

    def _score_into(self, weights: ndarray, rounding: float, out: ndarray) -> bool:
        taken, tile = self.for_kernels(weights, rounding > 0)
        return score_kernels.scores(self.layout, taken, rounding, np.empty((len(out), tile)), out)

    def scores(self, weights: ndarray) -> ndarray:
        """Return x·w + b as (outputs, rows). Many outputs are fastest in Fortran order."""
        self._score_into(weights, 0.0, out := np.empty((len(weights), self.count)))
        return out

    def defined_scores(self, weights: ndarray, rounding: float) -> ndarray | None:
        """Like `scores`, with the signs of their defining sums. None if any is NaN or inf.

        `rounding` is `score_rounding(weights)`.
        """
        out = np.empty((len(weights), self.count))
        return out if self._score_into(weights, rounding, out) else None

    def norms(self, center: ndarray, factors: ndarray, start: float = 0.0) -> ndarray:
        """Return start + Σⱼ factors[j]·(xⱼ − center[j])² for each row."""
        out = np.full(self.count, start)
        score_kernels.norms(self.layout, center, factors, out)
        return out

    def squared_lengths(self, start: float) -> ndarray:
        return self.norms(*_identity(self.width)[:2], start)

    def weighted_sums(self, steps: ndarray) -> ndarray:
        """Return Σ steps[output, i]·(xᵢ, 1) for each output."""
        out = np.zeros((len(steps), self.width + 1), order="F")
        (taken, tile), steps = self.for_kernels(out), frozen(np.ascontiguousarray(steps))
        gradient.weighted_sum(self.layout, steps, np.empty((len(out), tile)), taken)
        return out

    def weighted_sum(self, steps: ndarray) -> ndarray:
        return self.weighted_sums(steps[None])[0]

    def gram(self, weights: ndarray) -> ndarray:
        """Return Σ weights[i]·(xᵢ, 1)(xᵢ, 1)ᵀ, in the lower triangle alone."""
        d = self.width
        padded = (d + WIDTH) & -WIDTH
        gram, sums = np.zeros((padded, padded)), np.zeros(padded)
        if self.dense is not None:
            strips, depth = -(-self.n_dense // WIDTH), min(DEPTH + 1, self.count or 1)
            tile = aligned(strips * depth * WIDTH).reshape(strips, depth, WIDTH)
            dense.add_gram(self.dense, weights, tile, gram, sums)
        if self.sparse is not None:
            sparse.add_gram(self.sparse, self.dense, weights, gram, sums)
        sums[d] = weights.sum()
        gram[d] = sums
        return gram[: d + 1, : d + 1]

    def to_matrix(self) -> ndarray:
        """Expand rows that `take` made to float64."""
        if self.sparse is None:
            return np.asarray(self.dense, np.float64)
        matrix = to_scipy(self.sparse, self.width).toarray()
        if self.dense is not None:
            matrix[:, : self.n_dense] = self.dense
        return matrix

    def used_matrix(self) -> ndarray:
        """Like `to_matrix`, without the sparse columns that are empty."""
        if self.sparse is None:
            return self.to_matrix()
        return self.select(np.union1d(np.arange(self.n_dense + 1), self.sparse.indices)).to_matrix()

    def first_non_finite(self) -> tuple[int, int, float] | None:
        """Return the row, feature and value of the first NaN or inf."""
        bad_rows = np.flatnonzero(np.isnan(self.scores(np.zeros((1, self.width + 1)))))
        if not len(bad_rows):
            return None
        values = self.take(bad_rows[:1]).to_matrix()[0]
        feature = int(np.flatnonzero(~np.isfinite(values))[0])
        return int(bad_rows[0]), feature, float(values[feature])


class ReorderedRows(Rows):
    """Some of the rows in another order, with no copy. Only the per-sample loops can read them."""

    __slots__ = ("order", "source")

    def __init__(self, source: Rows, order: ndarray) -> None:
        super().__init__(None, None, len(order), source.width)
        self.source, self.order = source, order

    @property
    def layout(self) -> Layout:
        return Reordered(self.source.layout, self.order)

    def slice(self, start: int, stop: int) -> Rows:
        return ReorderedRows(self.source, self.order[start:stop])


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Join rows that `take` made."""
    first = parts[0]
    part = None if first.dense is None else frozen(np.concatenate([p.dense for p in parts]))
    entries = None
    if pieces := [p.sparse for p in parts if p.sparse is not None]:
        lengths = [np.zeros(1, np.uint32), *(np.diff(piece.starts) for piece in pieces)]
        values = [piece.values for piece in pieces if piece.values is not None]
        entries = as_sparse(
            np.cumsum(np.concatenate(lengths), dtype=np.uint32),
            np.concatenate([piece.indices for piece in pieces]),
            np.concatenate(values) if values else None,
        )
    return Rows(part, entries, sum(p.count for p in parts), first.width)
