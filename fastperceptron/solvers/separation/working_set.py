"""Rosenblatt's rule on rows that fit in memory, until they are separated or shown inseparable."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.rows import Rows
from ...data.sampling import Picked
from ...data.scaling import Scaling
from ...data.shuffle import subseed
from ...kernels.hashing import shuffle
from ...layouts.storage import EMPTY
from ..textbook.rosenblatt import cycle
from .witness import is_witness, nearest_point

MAX_PROOF_SIZE = 520  # the lesser of rows and used columns
_PROOF_ENTRIES = 2**24
_TRIAL_EPOCHS = 3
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

    def signs(self, block: Block) -> ndarray:
        return np.where(block.targets == self.positive, 1.0, -1.0)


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
        return self.block.rows.scores(search.w[None])[0] * search.signs(self.block)

    def _cycle(self, search: Search, block: Block, w: ndarray, epochs: int, bias: bool) -> int:
        """Return the fewest mistakes in an epoch. Unless that is 0, `w` ends as the average."""
        entries = block.rows.entries + 4 * block.rows.count
        lag, done, fewest = np.zeros(len(w)), 0, block.rows.count
        while fewest and done < epochs:
            count = min(epochs - done, _CALL_ENTRIES // entries + 1 if done else _TRIAL_EPOCHS)
            found = cycle(block, search.positive, 1.0, bias, w, lag, done * block.rows.count, count)
            done, fewest = done + len(found), min(fewest, *found.tolist())
            search.updates += sum(found.tolist())
            if self._is_noisy(fewest):
                break
        self.work += done * entries
        if fewest:
            w -= lag / (done * block.rows.count)
        return fewest

    def _is_noisy(self, mistakes: int) -> bool:
        """So many mistakes after the first epochs will not go away by cycling alone."""
        return mistakes > 0.1 * self.block.rows.count + 0.5 * self.block.rows.width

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
            self._settle(search, columns, self._is_noisy(fewest))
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
            used = np.append(used, np.flatnonzero(np.bincount(rows.sparse.indices)))
        is_small = min(rows.count, len(used)) <= MAX_PROOF_SIZE
        return used if is_small and rows.count * len(used) <= _PROOF_ENTRIES else None

    def _signed(self, block: Block, search: Search, columns: ndarray) -> tuple[ndarray, ndarray]:
        """Return the rows y·(x, 1) at unit length, and the lengths that they had."""
        signed = np.empty((block.rows.count, len(columns) + 1))
        signed[:, :-1], signed[:, -1] = block.rows.to_matrix(columns), self.fit_intercept
        radius = np.sqrt(np.einsum("ij,ij->i", signed, signed))
        signed *= (search.signs(block) / np.where(radius > 0, radius, 1.0))[:, None]
        return signed, radius

    def _proves(self, search: Search, support: ndarray, columns: ndarray) -> bool:
        places = self.order[support]
        raw = self.picked.block.take(places)
        if is_witness(raw.rows.to_matrix(columns), search.signs(raw), self.fit_intercept):
            search.verdict, search.witness = "not_separable", np.unique(self.picked.numbers[places])
        return search.witness is not None

    def _suspects(self, search: Search, columns: ndarray) -> ndarray:
        """Return the rows with the worst margins, and as many at random."""
        count = min(3 * (len(columns) + 1) // 2 + 8, self.block.rows.count - 1)
        is_suspect = np.zeros(self.block.rows.count, bool)
        is_suspect[:count] = True
        is_suspect[self.margins(search).argpartition(count)[: count + 1]] = True
        return is_suspect.nonzero()[0]

    def _holds_witness(self, search: Search, suspects: ndarray, columns: ndarray) -> bool:
        signed = self._signed(self.block.take(suspects), search, columns)[0]
        support, direction = nearest_point(signed, np.arange(len(suspects)))
        return direction is None and self._proves(search, suspects[support], columns)

    def refuted(self, search: Search) -> Search:
        """Return the search with its witness if these rows are plainly noisy, or else as it was."""
        trial = Search(search.positive, search.w.copy())
        fewest = self._cycle(trial, self.block, trial.w, _TRIAL_EPOCHS, self.fit_intercept)
        if not self._is_noisy(fewest) or (columns := self._provable_columns()) is None:
            return search
        is_refuted = self._holds_witness(trial, self._suspects(trial, columns), columns)
        return trial if is_refuted else search

    def _settle(self, search: Search, columns: ndarray, is_noisy: bool) -> None:
        """Cycling has stalled. Find a witness, or coordinates in which the margin is wide."""
        first = self._suspects(search, columns)
        if is_noisy and self._holds_witness(search, first, columns):
            return
        signed, radius = self._signed(self.block, search, columns)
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
            if self._proves(search, support, columns):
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
