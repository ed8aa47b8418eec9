"""The preconditioner for large categories.

The numbers and the small categories make up a core, whose Hessian is a matrix. A large category's
own block is diagonal, so it is eliminated exactly, and solved together with the core. The sum of
those solutions (additive Schwarz) copes with categories that nest, as a diagonal cannot.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...data.rows import Rows
from ...layouts.storage import to_scipy
from ...runtime.threads import map_in_order
from .curvature import Hessians
from .factor import Cholesky, Whitening
from .hessian import Hessian, centred
from .local import Local

MOST_IN_CORE = 512  # features. Each build takes their cube, for each large category
_DAMPING = 1e-10  # keeps nested categories solvable with no penalty
_MOST_LINK_WORK = 3e9  # operations to factorise two large categories together


def split(dataset: Dataset) -> tuple[ndarray, list[ndarray]]:
    """Return the core's features, and those of each large category."""
    core = [np.arange(dataset.n_dense)]
    large: list[ndarray] = []
    for bundle in sorted(dataset.bundles, key=len):
        if sum(map(len, core)) + len(bundle) <= MOST_IN_CORE:
            core.append(np.array(bundle, int))
    for levels in sorted(dataset.categories, key=len):
        is_small = sum(map(len, core)) + len(levels) <= MOST_IN_CORE
        (core if is_small else large).append(np.sort(levels))
    return np.sort(np.concatenate(core)), large


def _full_diagonal(local: Local, features: ndarray, sampled: ndarray) -> ndarray:
    """Add the ridge, and stand in for rows that the sample missed. Held weights get inf."""
    missed = local.diagonal[features] * (sampled < 0.05 * local.diagonal[features])
    sizes = sampled + missed + local.problem.ridge[features]
    return np.where(local.free[features, 0] & (sizes > 0), sizes, np.inf)


class _Eliminated(NamedTuple):
    """The Hessian of the core and one large category."""

    core: ndarray  # with the intercept
    levels: ndarray
    means: Rows  # of the core's features, over each level's rows
    curvatures: ndarray  # of each level's rows
    diagonal: ndarray
    schur: Cholesky

    def add_solution(self, gradient: ndarray, step: ndarray) -> None:
        alone = gradient[self.levels] / self.diagonal
        core = self.schur.solve(
            gradient[self.core] - self.means.weighted_sum(self.curvatures * alone)
        )
        step[self.core] += core
        step[self.levels] += (
            alone - self.curvatures / self.diagonal * self.means.scores(core[None])[0]
        )


class _Solved(NamedTuple):
    features: ndarray
    inverse: Any

    def add_solution(self, gradient: ndarray, step: ndarray) -> None:
        step[self.features] += self.inverse.solve(gradient[self.features])


class _Builder:
    def __init__(self, local: Local) -> None:
        assert local.sample and local.sample.block
        self.local, block = local, local.sample.block
        core, self.large = split(local.problem.dataset)
        self.curvatures = local.curvature.of(block).diagonal
        self.rows = centred(block.rows, local.centring)
        self.core_rows, self.core = self.rows.select(core), np.append(core, local.sample.width)

    def _indicators(self, levels: ndarray) -> Any:
        """Return a sparse matrix of (levels, rows)."""
        chosen = self.rows.select(levels).sparse
        assert chosen
        return to_scipy(chosen, len(levels)).T

    def core_matrix(self, output: int) -> ndarray:
        matrix = self.core_rows.gram(self.curvatures[output])
        matrix.flat[:: len(matrix) + 1] += self.local.problem.ridge[self.core]
        return matrix

    def level_means(self, output: int, levels: ndarray) -> tuple[Rows, ndarray]:
        indicators, rows = self._indicators(levels), self.core_rows
        totals = indicators @ self.curvatures[output]
        indicators.data *= np.repeat(self.curvatures[output], np.diff(indicators.indptr))
        indicators.data /= np.where(totals > 0, totals, 1.0)[indicators.indices]
        return rows.mixed(indicators.tocsr()), totals

    def _core_factor(self, matrix: ndarray, whole: ndarray) -> Cholesky:
        return Cholesky.of(matrix, _DAMPING, whole.diagonal() * self.local.free[self.core, 0])

    def eliminated(
        self, whole: ndarray, levels: ndarray, means: Rows, totals: ndarray
    ) -> _Eliminated:
        diagonal = _full_diagonal(self.local, levels, totals)
        schur = self._core_factor(whole - means.gram(totals**2 / diagonal), whole)
        return _Eliminated(self.core, levels, means, totals, diagonal, schur)

    def parts(self, output: int, threads: int) -> list[Any]:
        def first_stage(levels: ndarray | None) -> Any:
            return self.core_matrix(output) if levels is None else self.level_means(output, levels)

        def second_stage(k: int) -> _Eliminated:
            return self.eliminated(whole, self.large[k], *means[k])

        whole, *means = map_in_order(first_stage, [None, *self.large], threads)
        parts: list[Any] = list(map_in_order(second_stage, range(len(means)), threads))
        return parts or [_Solved(self.core, self._core_factor(whole, whole))]

    def weak_numbers(self) -> tuple[list[_Solved], ndarray | None]:
        """The damping would hide numbers that nearly repeat each other, so they get a part too."""
        local, d = self.local, self.rows.n_dense
        assert local.sample and local.sample.block
        if d < 2:
            return [], None
        block, features = local.sample.block, np.append(np.arange(d), self.rows.width)
        numbers = Rows(block.rows.dense, None, block.rows.count, d, block.rows.owners)
        sample = local.sample.of_block(
            block._replace(rows=numbers, weights=self.curvatures.mean(axis=0))
        )
        inverse = Hessian(
            sample,
            lambda piece: Hessians(piece.weights[None], None),
            local.centring._replace(shift=local.centring.shift[:d]),
            local.problem.ridge[features],
            local.raw_diagonal[features],
            free := local.free[features, :1],
        ).inverse()
        if not isinstance(inverse, Whitening):
            return [], None
        features, flat = features[free[:, 0]], None
        if inverse.flat is not None:
            flat = np.zeros((self.rows.width + 1, 1))
            flat[features, 0] = inverse.flat
            flat = local.to_raw(flat)[:, 0]
        return [_Solved(features, inverse)], flat

    def links(self, output: int) -> list[_Solved]:
        """Solve the two largest categories together, if their links are as few as a chain's."""
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee
        from scipy.sparse.linalg import splu

        if len(self.large) < 2:
            return []
        levels = np.sort(np.concatenate(self.large[-2:]))
        indicators = self._indicators(levels)
        matrix = ((indicators * self.curvatures[output]) @ indicators.T).tocsr()
        sampled = matrix.diagonal()
        diagonal = _full_diagonal(self.local, levels, sampled) * (1 + _DAMPING)
        kept = np.flatnonzero(np.isfinite(diagonal))
        matrix = matrix[kept][:, kept] + sparse.diags_array(diagonal[kept] - sampled[kept])
        order = reverse_cuthill_mckee(matrix.tocsr(), symmetric_mode=True)
        matrix = matrix[order][:, order].tocsc()
        # Fill stays between each column's first entry and the diagonal.
        firsts = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        open_rows = np.cumsum(np.bincount(firsts, minlength=len(order)) - 1)
        if np.square(open_rows, dtype=float).sum() > _MOST_LINK_WORK:
            return []
        return [_Solved(levels[kept[order]], splu(matrix, "NATURAL", diag_pivot_thresh=0.0))]


class Levels:
    links_categories = False

    def __init__(self, local: Local, previous: Any = None) -> None:
        builder, problem = _Builder(local), local.problem
        weak, self.flat = builder.weak_numbers()
        self._parts = [
            builder.parts(output, problem.dataset.threads)
            + weak
            + (builder.links(output) if self.links_categories else [])
            for output in range(problem.outputs)
        ]
        is_rest = local.free[:, 0].copy()
        is_rest[np.concatenate([builder.core, *builder.large])] = False
        self._rest = np.where(is_rest, 1 / (local.diagonal + problem.ridge), 0.0)[:, None]

    def solve(self, gradient: ndarray) -> ndarray:
        step = gradient * self._rest
        for output, parts in enumerate(self._parts):
            for part in parts:
                part.add_solution(gradient[:, output], step[:, output])
        return step


class LinkedLevels(Levels):
    """For large categories that are joined by few rows, as workers and their firms are."""

    links_categories = True
