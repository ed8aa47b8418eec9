"""Solving in the columns that sparse rows use, where those are few beside the width."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..data.dataset import Dataset
from ..data.rows import Rows, as_sparse
from .state import Reports, Solver, State

_LEAST_SPARSE_COLUMNS = 512
_MOST_ENTRIES = 2**22
_MOST_ENTRIES_A_COLUMN = 8  # past this, the passes outweigh the work on the weights


def _narrowed(dataset: Dataset, weights: ndarray) -> tuple[Dataset, ndarray] | None:
    """Return a copy without the idle columns, and the places of its weights among all."""
    most = min(_MOST_ENTRIES, _MOST_ENTRIES_A_COLUMN * dataset.width)
    is_wide = dataset.width - dataset.n_dense >= _LEAST_SPARSE_COLUMNS
    if not is_wide or dataset.n_rows * (dataset.row_entries + 2) > most:
        return None
    block = dataset.gather()
    entries, is_used = block.rows.sparse, (weights != 0).any(axis=0)
    assert entries is not None
    is_used[entries.indices] = is_used[: max(dataset.n_dense, 1)] = True
    is_used[[*dataset.first_levels, -1]] = True
    places = np.flatnonzero(is_used)
    if 3 * len(places) > 2 * dataset.width:
        return None
    numbers = np.empty(len(is_used), np.uint32)
    numbers[places] = np.arange(len(places))
    entries = as_sparse(entries.starts, numbers[entries.indices], entries.values)
    rows = Rows(block.rows.dense, entries, block.rows.count, len(places) - 1)
    narrow = dataset.of_block(block._replace(rows=rows))
    narrow.n_numeric = int(places.searchsorted(dataset.n_numeric))
    narrow.first_levels = numbers[dataset.first_levels].tolist()
    return narrow, places


def solve(solver: Solver, dataset: Dataset, state: State) -> Reports:
    """Run an automatic solver. It would leave an idle column's weight at zero anyway."""
    if (found := _narrowed(dataset, state.weights)) is None:
        return (yield from solver(dataset, state))
    (narrow, places), shape = found, state.weights.shape
    inner = replace(state, weights=state.weights.take(places, axis=1))
    with closing(solver(narrow, inner)) as reports:
        for report in reports:
            weights = np.zeros(shape)
            weights[:, places] = inner.weights
            vars(state).update(vars(inner), weights=weights, passes=state.passes)
            yield report
