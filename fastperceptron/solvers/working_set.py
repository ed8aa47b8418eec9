"""Rosenblatt's rule on rows that fit in memory, until they are separated or shown inseparable."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.passes import subseed
from ..data.rows import EMPTY, Rows, Scaling
from ..data.sampling import Picked
from ..kernels.hashing import shuffle
from .rosenblatt import cycle
from .witness import is_witness, nearest_point

MAX_PROOF_SIZE = 520  # the lesser of rows and used columns
_PROOF_ENTRIES = 2**24
_FIRST_EPOCHS = 12
_CALL_ENTRIES = 2**27  # one kernel call: a fraction of a second
_ORDERS = 5


@dataclass
class Search:
    """One class against the rest, in standard coordinates."""

    positive: int
    w: ndarray
    verdict: str | None = None
    witness: ndarray | None = None
    updates: int = 0


class WorkingSet:
    def __init__(self, picked: Picked, scaling: Scaling, fit_intercept: bool, seed: int) -> None:
        self.picked, self.fit_intercept, self.seed = picked, fit_intercept, seed
        self.order = self._permutation(0)
        self.block = picked.block.take(self.order, scaling)._replace(weights=EMPTY)
        self.work = 0.0  # entries visited

    def _permutation(self, number: int) -> ndarray:
        order = np.arange(self.picked.block.rows.count)
        shuffle(order, subseed(self.seed, number), 1)
        return order

    def margins(self, search: Search) -> ndarray:
        scores = self.block.rows.scores(search.w[None])[0]
        return np.where(self.block.targets == search.positive, scores, -scores)

    def _cycle(self, search: Search, block: Block, w: ndarray, epochs: int, bias: bool) -> int:
        """Return the fewest mistakes in an epoch. Unless that is 0, `w` ends as the average."""
        entries = block.rows.entries + 4 * block.rows.count
        lag, done, fewest = np.zeros(len(w)), 0, block.rows.count
        while fewest and done < epochs:
            count = min(epochs - done, _CALL_ENTRIES // entries + 1)
            found = cycle(block, search.positive, 1.0, bias, w, lag, done * block.rows.count, count)
            done, fewest = done + len(found), min(fewest, int(found.min()))
            search.updates += int(found.sum())
        self.work += done * entries
        if fewest:
            w -= lag / (done * block.rows.count)
        return fewest

    def advance(self, search: Search, budget: float) -> None:
        """Separate these rows, or set the verdict that says why not."""
        rows = self.block.rows
        epochs = _FIRST_EPOCHS
        fewest = self._cycle(search, self.block, search.w, epochs, self.fit_intercept)
        if fewest and fewest < 0.02 * rows.count + 0.25 * rows.width:
            epochs += min(2**21 // (rows.entries + 1), 100)
            fewest = self._cycle(search, self.block, search.w, epochs, self.fit_intercept)
        if not fewest:
            if rows.count < 30 * rows.width:
                self._blend_orders(search, 2 * epochs)
            return
        if (columns := self._provable_columns()) is not None:
            self._settle(search, columns)
            return
        while fewest and not search.verdict:
            epochs, before = 2 * epochs, fewest
            fewest = self._cycle(search, self.block, search.w, epochs, self.fit_intercept)
            if fewest > 0.8 * before and fewest > 2:
                search.verdict = "plateau"
            elif fewest and self.work > budget:
                search.verdict = "max_iter"

    def _blend_orders(self, search: Search, epochs: int) -> None:
        """Few rows leave much room. The sum of several separators lies deeper inside it."""
        for number in range(1, min(_ORDERS, int(2**28 / self.work))):
            w, block = np.zeros(len(search.w)), self.block.take(self._permutation(number))
            if not self._cycle(search, block, w, epochs, self.fit_intercept):
                search.w += w

    def _provable_columns(self) -> ndarray | None:
        rows = self.block.rows
        used = np.arange(rows.n_dense)
        if rows.sparse is not None:
            used = np.union1d(used, np.flatnonzero(np.bincount(rows.sparse.indices)))
        is_small = min(rows.count, len(used)) <= MAX_PROOF_SIZE
        return used if is_small and rows.count * len(used) <= _PROOF_ENTRIES else None

    def _settle(self, search: Search, columns: ndarray) -> None:
        """Cycling has stalled. Find a witness, or coordinates in which the margin is wide."""
        signs = np.where(self.block.targets == search.positive, 1.0, -1.0)
        signed = np.empty((len(signs), len(columns) + 1))
        signed[:, :-1], signed[:, -1] = self.block.rows.to_matrix(columns), self.fit_intercept
        radius = np.sqrt(np.einsum("ij,ij->i", signed, signed))
        signed *= (signs / np.where(radius > 0, radius, 1.0))[:, None]
        count = min(3 * signed.shape[1] // 2 + 8, len(signs) - 1)
        first = np.union1d(
            np.argpartition(self.margins(search), count)[: count + 1], np.arange(count)
        )
        whitening = None
        for _ in range(4):
            support, direction = nearest_point(signed, first)
            if (
                direction is not None
                and (v := self._cycle_stretched(search, signed, direction)) is not None
            ):
                v = v if whitening is None else whitening @ v
                search.w = np.zeros(len(search.w))
                search.w[np.append(columns, -1)] = v
                # At this size, later updates neither swamp the weights nor vanish beside them.
                search.w *= np.mean(radius**2) / max(self.margins(search).min(), 1e-100)
                return
            raw = self.picked.block.rows.take(self.order[support]).to_matrix(columns)
            if is_witness(raw, signs[support], self.fit_intercept):
                search.verdict = "not_separable"
                search.witness = np.unique(self.picked.numbers[self.order[support]])
                return
            # Too thin to tell either way. Whitening on the hard rows spreads them out.
            first = np.union1d(support, first)
            _, sizes, axes = np.linalg.svd(signed[support if whitening is not None else first])
            sizes = np.append(sizes, np.full(len(axes) - len(sizes), sizes[0]))
            change = axes.T / np.maximum(sizes, 1e-7 * sizes[0])
            signed = signed @ change
            signed /= np.maximum(np.sqrt(np.einsum("ij,ij->i", signed, signed)), 1e-300)[:, None]
            whitening = change if whitening is None else whitening @ change
        search.verdict = "plateau"

    def _cycle_stretched(
        self, search: Search, signed: ndarray, direction: ndarray
    ) -> ndarray | None:
        """Stretch space along a direction until the margin is 2, and run the rule there."""
        along = np.einsum("ij,j->i", signed, direction)
        stretch = 2 / along.min()
        rows = Rows.of_matrix(signed + np.outer(along, stretch * direction))
        block = Block(rows, np.full(rows.count, search.positive, self.block.targets.dtype), EMPTY)
        v = np.zeros(rows.width + 1)
        if self._cycle(search, block, v, _FIRST_EPOCHS, bias=False):
            return None
        return v[:-1] + stretch * (v[:-1] @ direction) * direction
