"""Rows that fit in memory, and the search for weights that separate them or for a witness."""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...data import typical
from ...data.block import Block
from ...data.moments import block_moments
from ...data.sampling import Picked
from ...data.scaling import Scaling
from ...kernels.joint import Steps
from ...layouts.storage import EMPTY
from ...runtime.threads import map_in_order
from ..state import Witness
from .rule import LONGEST_ROW, Rule
from .scan import as_outputs, leads

_ALIKE = 3  # columns within this factor of each other are taken to share a unit
_SWEEPS = 6  # over some rows, before others get another look
_NEAR = 2  # margins, within which a row may soon matter
_SHARE_WORK = 2**21  # multiplications that are worth a thread


def coordinates(block: Block, n_numeric: int, center: bool) -> Scaling:
    """Give values near ±1. Columns that are alike, as pixels are, keep their proportions."""
    few = block.rows.take(np.arange(0, block.rows.count, -(-block.rows.count // typical.ROWS)))
    shift, spreads = typical.centres_and_spreads(few)
    if not center and few.dense is not None:
        spreads += np.abs(shift)
    if (is_rare := spreads == 0)[:n_numeric].any():
        moments = block_moments(block)
        spreads[is_rare] = 1 / moments.scaling(n_numeric, center=False).scale[is_rare]
        spreads[is_rare & (moments.deviation == 0)] = 0
    if (is_used := spreads[:n_numeric] > 0).any():
        usual = np.median(spreads[:n_numeric][is_used])
        is_alike = (spreads < _ALIKE * usual) & (is_rare | (spreads > usual / _ALIKE))
        if is_alike[:n_numeric][is_used].sum() >= 0.8 * is_used.sum() > 8:
            spreads[is_alike] = usual
    spreads[spreads == 0], spreads[n_numeric:] = 1, 1
    scaling = Scaling(shift * center, 1 / spreads)
    lengths = few.take(np.arange(few.count), scaling).squared_lengths(1.0 * center)
    return scaling._replace(mean_norm=float(np.median(lengths)) or 1.0)


def rule_steps(scaling: Scaling, fit_intercept: bool) -> Steps:
    length = scaling.mean_norm
    return Steps(1 / length, 1.0, float(fit_intercept), LONGEST_ROW * length)


class Answer(NamedTuple):
    weights: ndarray  # a row for each class, in standard coordinates
    is_separated: bool = False
    witness: Witness | None = None


class WorkingSet:
    def __init__(
        self, picked: Picked, scaling: Scaling, fit_intercept: bool, seed: int, threads: int = 1
    ) -> None:
        self.threads = threads
        self.picked, self.scaling, self.fit_intercept = picked, scaling, fit_intercept
        self.block = picked.block.take(np.arange(len(picked.numbers)), scaling)._replace(
            weights=EMPTY
        )
        self.rng, self.seed = np.random.default_rng(seed), seed
        self.updates = np.zeros(self.block.rows.count, np.int64)  # of each row, lately

    def leads(self, weights: ndarray) -> tuple[ndarray, ndarray]:
        outputs, count = np.asfortranarray(as_outputs(weights)), self.block.rows.count
        shares = 1 + min(self.block.rows.entries * len(outputs) // _SHARE_WORK, 15)

        def of(piece: Block) -> tuple[ndarray, ndarray]:
            return leads(piece.rows.scores(outputs), piece.targets)

        parts = map_in_order(of, self.block.pieces(-(-count // shares)), min(self.threads, shares))
        margins, rivals = map(np.concatenate, zip(*parts, strict=True))
        return margins, rivals

    def warm_up(self, rule: Rule, epochs: int) -> None:
        weights = self.picked.block.weights
        block = self.block._replace(weights=weights / weights.mean() if len(weights) else EMPTY)
        for _ in range(epochs):
            rule.cycle(block, self.rng.permutation(block.rows.count))

    def cycle(self, rule: Rule, rounds: int) -> int:
        """Run the rule on the rows near the boundary. Returns the fewest mistakes that it saw."""
        fewest, self.updates[:] = self.block.rows.count, 0
        for done in count():
            margins = self.leads(rule.current)[0]
            fewest = min(fewest, int((margins <= 0).sum()))
            if not fewest or done == rounds:
                break
            near = np.flatnonzero(margins < _NEAR)
            for _ in range(min(len(margins) // len(near), _SWEEPS)):
                chosen = near
                for _ in range(_SWEEPS):  # rows that moved the weights are likely to again
                    before = self.updates[chosen]
                    rule.cycle(self.block, self.rng.permutation(chosen), self.updates)
                    chosen = chosen[self.updates[chosen] > before]
        return fewest

    def nearest_separator(self, preferred: ndarray, separator: ndarray) -> ndarray:
        """Move as little as will do from weights that generalise towards those that separate."""
        for share in (0.25, 0.5, 0.75):
            if self.leads(mix := (1 - share) * preferred + share * separator)[0].min() > 1e-3:
                return mix
        return separator

    def repeats(self) -> Witness | None:
        """Return two equal rows of different classes, found by their score under random weights."""
        block = self.picked.block
        hashes = self.block.rows.scores(self.rng.random((1, block.rows.width + 1)))[0]
        order = np.argsort(hashes)
        clashes = (np.diff(hashes[order]) == 0) & (np.diff(block.targets[order]) != 0)
        if not clashes.any():
            return None
        two = block.take(picks := order[clashes.argmax() :][:2])
        if np.not_equal(*two.rows.used_matrix()).any():
            return None
        return Witness(np.sort(self.picked.numbers[picks]), int(two.targets.max()))

    def part(self, picks: ndarray) -> "WorkingSet":
        return WorkingSet(self.picked.take(picks), self.scaling, self.fit_intercept, self.seed)

    def used_columns(self) -> ndarray:
        rows = self.block.rows
        is_used = np.zeros(rows.width, bool)
        if rows.dense is not None:
            idle = rows.dense[0] * self.fit_intercept
            for part in (rows.dense[:64], rows.dense):  # most data shows all its columns at once
                if not is_used[: rows.n_dense].all():
                    is_used[: rows.n_dense] = (part != idle).any(axis=0)
        if rows.sparse is not None:
            is_used[rows.sparse.indices] = True
        is_used[0] = True
        return np.flatnonzero(is_used)
