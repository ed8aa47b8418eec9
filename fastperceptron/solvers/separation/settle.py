"""Separating a working set, or finding a witness where its rows seem to conflict."""

from itertools import islice

import numpy as np
from numpy import ndarray

from ..state import Witness
from .descent import Descent
from .exact import can_decide, decide
from .working_set import MAX_EXACT_SIZE, Answer, WorkingSet

Pair = tuple[int, int]

_LEAST_DESCENT_WIDTH = 100  # narrower rows are decided as quickly, and with a wider margin
_LEAST_LEAD = 1e-7  # that outlasts the change back to the columns' own units
_FEW_SUSPECTS = 400
FEW_PAIRS = 6


def confusions(working: WorkingSet, weights: ndarray) -> dict[Pair, int]:
    """Count the rows that each pair of classes gets in the wrong order, most first.

    A pair that is not among them has no witness.
    """
    rivals, rows = np.nonzero(working.margins(weights) <= 0)
    own, n_classes = working.targets[rows].astype(np.intp), len(weights)
    codes = np.minimum(own, rivals) * n_classes + np.maximum(own, rivals)
    codes, counts = np.unique(codes, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return {divmod(int(codes[k]), n_classes): int(counts[k]) for k in order}


def _repeats(working: WorkingSet) -> Witness | None:
    """Return two equal rows of different classes, found by their score under random weights."""
    block = working.picked.block
    hashes = working.rows.scores(working.rng.random((1, block.rows.width + 1)))[0]
    order = np.argsort(hashes)
    clashes = (np.diff(hashes[order]) == 0) & (np.diff(block.targets[order]) != 0)
    if not clashes.any():
        return None
    two = block.take(picks := order[clashes.argmax() :][:2])
    if np.not_equal(*two.rows.used_matrix()).any():
        return None
    return Witness(np.sort(working.picked.numbers[picks]), int(two.targets.max()))


def _pair_witness(
    working: WorkingSet, weights: ndarray, tried: set[Pair], most: int | None
) -> Witness | None:
    if len(weights) == 2:
        return None
    untried = (pair for pair in confusions(working, weights) if pair not in tried)
    for pair in islice(untried, most):
        tried.add(pair)
        part = working.part(np.flatnonzero(np.isin(working.targets, pair)), np.array(pair))
        if witness := settle(part, weights[list(pair)]).witness:
            return witness
    return None


def _group_witness(working: WorkingSet, weights: ndarray) -> Witness | None:
    """Decide on as many of the worst classes as can be. If that is too few, on their worst rows."""
    leads = working.leads(weights)
    mistakes = np.bincount(working.targets[leads <= 0], minlength=len(weights))
    count = min(max(1 + MAX_EXACT_SIZE // (len(working.used_columns) + 1), 3), len(weights))
    rows = np.flatnonzero(np.isin(working.targets, np.argsort(-mistakes, kind="stable")[:count]))
    if (count - 1) * (len(working.used_columns) + 1) > MAX_EXACT_SIZE:
        rows = rows[np.argsort(leads[rows], kind="stable")[:_FEW_SUSPECTS]]
    if len(places := np.unique(working.targets[rows])) < 2:
        return None
    return decide(working.part(rows, places), weights[places]).witness


def settle(working: WorkingSet, weights: ndarray) -> Answer:
    """`weights` are a first guess."""
    is_small, tried = can_decide(working), set[Pair]()
    if not is_small and (witness := _repeats(working)):
        return Answer(weights, False, witness)
    # Only many classes at a width where a verdict is promised have nothing else to fall back on.
    must_persist = not (is_small or working.is_wide)
    if not is_small or working.rows.width >= _LEAST_DESCENT_WIDTH:
        descent = Descent(working, weights)
        weights = descent.weights
        while not (descent.is_done or descent.has_kept(0.95, turns=5)):
            descent.take_turn()
            if descent.has_kept(0.8, turns=1):
                if not must_persist:
                    break
                if witness := _pair_witness(working, weights, tried, 1):
                    return Answer(weights, False, witness)
        if (descent.is_done or not is_small) and working.leads(weights).min() > _LEAST_LEAD:
            return Answer(weights, True)
    if witness := _pair_witness(working, weights, tried, None if must_persist else FEW_PAIRS):
        return Answer(weights, False, witness)
    if is_small:
        answer = decide(working, weights)
        is_settled = answer.is_separated or answer.witness
        return answer if is_settled else answer._replace(witness=_repeats(working))
    return Answer(weights, False, _group_witness(working, weights))
