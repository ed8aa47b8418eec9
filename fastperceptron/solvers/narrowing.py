"""Solving in the columns that sparse rows use, where those are few beside the width."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ..data.block import Block, join_blocks
from ..data.dataset import Dataset, copied
from ..data.rows import Rows
from ..layouts.storage import as_sparse
from .driver import Pass, Solver, reports_of
from .state import State

_LEAST_SPARSE_COLUMNS = 512  # fewer cost a solver too little to be worth a copy
_MOST_ENTRIES = 2**22  # in the copy
_MOST_ENTRIES_A_COLUMN = 8  # past this, the passes outweigh the work on the weights


def _narrowed(dataset: Dataset, block: Block, weights: ndarray) -> tuple[Dataset, ndarray] | None:
    """Return the rows without the idle columns, and the places of their weights among all."""
    entries, is_used = block.rows.sparse, (weights != 0).any(axis=0)
    assert entries is not None
    is_used[entries.indices] = is_used[: max(dataset.n_dense, 1)] = True
    is_used[[*(levels[0] for levels in dataset.categories), -1]] = True
    places = np.flatnonzero(is_used)
    if 3 * len(places) > 2 * dataset.width:
        return None
    numbers = np.empty(len(is_used), np.uint32)
    numbers[places] = np.arange(len(places))
    entries = as_sparse(entries.starts, numbers[entries.indices], entries.values)
    rows = Rows(block.rows.dense, entries, block.rows.count, len(places) - 1)
    narrow = dataset.of_block(block._replace(rows=rows))._replace(
        n_numeric=int(places.searchsorted(dataset.n_numeric)),
        categories=[numbers[own[is_used[own]]].astype(int) for own in dataset.categories],
        feature_name=lambda feature: dataset.feature_name(places[feature]),
    )
    return narrow, places


def solve(solver: Callable[[Dataset, State], Solver], dataset: Dataset, state: State) -> Solver:
    """Run an automatic solver. It would leave an idle column's weight at zero anyway."""
    most, found = min(_MOST_ENTRIES, _MOST_ENTRIES_A_COLUMN * dataset.width), None
    is_wide = dataset.width - dataset.n_dense >= _LEAST_SPARSE_COLUMNS
    if is_wide and dataset.n_rows * (dataset.row_entries + 2) <= most:
        found = _narrowed(dataset, join_blocks((yield Pass(copied))), state.weights)
    if found is None:
        return (yield from solver(dataset, state))
    narrow, places = found
    start = state._replace(weights=state.weights.take(places, axis=1), iterates=None, moments=None)
    for report in reports_of(solver(narrow, start), narrow):
        weights = np.zeros(state.weights.shape)
        weights[:, places] = report.state.weights
        yield report._replace(state=report.state._replace(weights=weights))
