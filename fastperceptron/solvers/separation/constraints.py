"""A working set as linear constraints, of which Newton's method gets those that matter."""

import numpy as np
from numpy import ndarray

from ...data.rows import Rows
from ...layouts.storage import to_scipy
from ..state import Witness
from . import hinge
from .witness import constraints, is_witness, reduce_support
from .working_set import Answer, WorkingSet

_FIRST_RIDGE = 0.01  # as a share of the usual ‖x‖²
_MOST_ROUNDS = 200
_LEAST_CHOSEN = 100  # constraints, whose work is less than that of another round
_MOST_TRIES = 4  # at a witness, in one round, each of which takes the cube of the size
_FLAT = 1e-8  # a singular value, beside the largest
_IN_SPAN = 1e-4  # the most of a row's length that may lie outside
_LEAST_RESIDUAL = 1e-6  # as a share of the largest. Smaller ones vanish with the ridge


class Constraints:
    """One for each row and each rival of its class, numbered as in (classes, rows).

    Their compact weights are those of each class but the first, less the first's.
    """

    def __init__(
        self, working: WorkingSet, factors: ndarray | None = None, n_remainders: int = 0
    ) -> None:
        """`factors` scale each row's constraints, which changes only their rounding.

        The last `n_remainders` columns are mixes of the others; see `remainders`.
        """
        self.working, self.n_remainders = working, n_remainders
        self.factors = np.ones(working.rows.count) if factors is None else factors
        self.classes, self.targets = working.classes, working.targets
        self.columns, self.rows, self.basis = working.used_columns, working.rows, None
        if len(self.columns) >= self.rows.count:  # the rows' own span is smaller
            self.rows, self.basis = self._in_row_span()

    def _in_row_span(self) -> tuple[Rows, ndarray]:
        """Return the rows in an orthonormal basis of their span, and the basis as mixes of them."""
        rows = self.rows
        gram = np.zeros((rows.count, rows.count))
        if rows.dense is not None:
            dense = rows.dense[:, self.columns[self.columns < rows.n_dense]]
            gram += dense @ dense.T
        if rows.sparse is not None:
            gram += ((entries := to_scipy(rows.sparse, rows.width)) @ entries.T).toarray()
        lengths = np.sqrt(gram.diagonal()) + 1e-150
        values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
        values, vectors = values[kept := values > 1e-13 * values[-1]], vectors[:, kept]
        spanned = np.ascontiguousarray(vectors * np.sqrt(values) * lengths[:, None])
        return Rows.of_matrix(spanned), vectors / np.sqrt(values) / lengths[:, None]

    def _signs(self, picks: ndarray, rivals: ndarray) -> ndarray:
        units = np.eye(len(self.classes))[:, 1:]
        return units[self.targets[picks]] - units[rivals]

    def _matrix(self, picks: ndarray) -> ndarray:
        rows = self.rows.take(picks)
        matrix = (rows.select(self.columns) if self.basis is None else rows).to_matrix()
        return np.c_[matrix, np.full(len(picks), float(self.working.fit_intercept))]

    def _vectors(self, picks: ndarray, rivals: ndarray) -> ndarray:
        signs = self._signs(picks, rivals) * self.factors[picks, None]
        return constraints(self._matrix(picks), signs)

    def _compact(self, weights: ndarray) -> ndarray:
        relative = weights[1:] - weights[0]
        if self.basis is None:
            return relative[:, np.append(self.columns, -1)].ravel()
        return np.zeros(len(relative) * (self.rows.width + 1))

    def _full(self, compact: ndarray, shape: tuple[int, ...]) -> ndarray:
        own, weights = compact.reshape(len(self.classes) - 1, -1), np.zeros(shape, order="F")
        if self.basis is not None:
            whole = self.working.rows.weighted_sums(own[:, :-1] @ self.basis.T)
            own = np.c_[whole[:, self.columns], own[:, -1]]
        weights[1:, np.append(self.columns, -1)] = own
        return weights

    def _margins(self, weights: ndarray) -> ndarray:
        return (self.working.margins(weights) * self.factors).ravel()

    def rows_like(self, picks: ndarray) -> ndarray:
        """Return these rows and some others in their span, in which the same columns are mixes."""
        from scipy.linalg import null_space

        rng = self.working.rng
        normals = null_space(np.linalg.qr(self._matrix(picks), "r"), rcond=_FLAT)
        probe = np.zeros((1, self.rows.width + 1))
        places = np.append(self.columns, -1) if self.basis is None else slice(None)
        probe[0, places] = normals @ rng.normal(size=normals.shape[1])
        probe[0, -1] *= self.working.fit_intercept
        lengths = np.sqrt(self.rows.squared_lengths(1.0))
        inside = np.flatnonzero(np.abs(self.rows.scores(probe)[0]) <= _IN_SPAN * lengths)
        return np.union1d(picks, rng.permutation(inside)[: 2 * len(picks) + _LEAST_CHOSEN])

    def _conflict(
        self, chosen: ndarray, vectors: ndarray, residuals: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """Return the rivals, rows and shares of a few constraints that seem to conflict."""
        pulls = residuals * np.linalg.norm(vectors, axis=1)
        support = np.flatnonzero(
            (residuals > _LEAST_RESIDUAL * residuals.max())
            | (pulls > _LEAST_RESIDUAL * pulls.max())
        )
        few, shares = reduce_support(vectors[support], residuals[support])
        rivals, picks = np.divmod(chosen[support[few]], len(self.targets))
        return rivals, picks, shares

    def _witness(self, rivals: ndarray, picks: ndarray, shares: ndarray) -> Witness | None:
        raw, signs = self.working.picked.block.rows.take(picks), self._signs(picks, rivals)
        shares = shares * self.factors[picks]
        if not is_witness(
            raw.used_matrix(), signs, shares, self.working.fit_intercept, self.n_remainders
        ):
            return None
        met = self.classes[np.union1d(self.targets[picks], rivals)]
        return Witness(
            np.unique(self.working.picked.numbers[picks]), int(met[1]) if len(met) == 2 else None
        )

    def decide(self, weights: ndarray) -> tuple[Answer, list[ndarray]]:
        """Solve for the constraints that matter, and add those that the solution breaks.

        Without a verdict, it also returns the rows of any conflict that did not hold up, and then
        those of all the last constraints.
        """
        compact, ridge = self._compact(weights), self.working.scaling.mean_norm * _FIRST_RIDGE
        margins, size = self._margins(weights), len(compact)
        real = np.flatnonzero(margins < np.inf)
        count = min(2 * size + _LEAST_CHOSEN, len(real))
        # Noise shows in a few rows drawn at random.
        chosen = self.working.rng.choice(real, min(size + 8, len(real)))
        for _ in range(_MOST_ROUNDS):
            chosen = np.union1d(chosen, np.argpartition(margins, count - 1)[:count])
            rivals, picks = np.divmod(chosen, len(self.targets))
            vectors, found, tries, suspects = self._vectors(picks, rivals), None, 0, [picks]
            for outcome in hinge.search(vectors, compact, ridge):
                if outcome.residuals is None:
                    found = outcome
                elif (tries := tries + 1) <= _MOST_TRIES:
                    rivals, few, shares = self._conflict(chosen, vectors, outcome.residuals)
                    if witness := self._witness(rivals, few, shares):
                        return Answer(weights, witness=witness), []
                    suspects = [few, picks]
            if found is None:
                break
            compact, ridge = found.weights, min(100 * found.ridge, self.working.scaling.mean_norm)
            margins = self._margins(weights := self._full(compact, weights.shape))
            if margins.min() > 0.1:
                return Answer(weights, is_separated=True), []
            # Old members stay, or the weights would swing back.
            chosen = chosen[np.argsort(margins[chosen])[:count]]
        return Answer(weights), suspects
