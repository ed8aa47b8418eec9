"""Where to look for a witness, in a working set that is too large to decide whole."""

import numpy as np
from numpy import ndarray

from ..state import Witness
from .exact import decide
from .working_set import MAX_EXACT_SIZE, WorkingSet

Pair = tuple[int, int]

FEW_PAIRS = 6
_FEW_SUSPECTS = 400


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


def among_equal_rows(working: WorkingSet) -> Witness | None:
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


def among_worst_classes(working: WorkingSet, weights: ndarray) -> Witness | None:
    """Decide on as many of the worst classes as can be. If that is too few, on their worst rows."""
    leads, size = working.leads(weights), len(working.used_columns) + 1
    mistakes = np.bincount(working.targets[leads <= 0], minlength=len(weights))
    count = min(max(1 + MAX_EXACT_SIZE // size, 3), len(weights))
    rows = np.flatnonzero(np.isin(working.targets, np.argsort(-mistakes, kind="stable")[:count]))
    if (count - 1) * size > MAX_EXACT_SIZE:
        rows = rows[np.argsort(leads[rows], kind="stable")[:_FEW_SUSPECTS]]
    if len(places := np.unique(working.targets[rows])) < 2:
        return None
    return decide(working.part(rows, places), weights[places]).witness
