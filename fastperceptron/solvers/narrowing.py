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
_MOST_ENTRIES = 2**22  # in the copy, unless there is room for more
_MOST_ENTRIES_A_COLUMN = 8  # past this, the passes outweigh the work on the weights


def narrowed(dataset: Dataset, block: Block, kept: ndarray) -> tuple[Dataset, ndarray]:
    """Return the rows without the idle columns but `kept`, and the places of their weights."""
    entries, firsts = block.rows.sparse, [levels[0] for levels in dataset.categories]
    assert entries is not None
    always = np.r_[: max(dataset.n_dense, 1), kept, np.array(firsts, int), dataset.width]
    indices = entries.indices[entries.starts[0] : entries.starts[-1]]
    ranked = np.concatenate([indices, always], dtype=np.uint32, casting="unsafe")
    ranked.sort()
    places = ranked.compress(np.append(True, ranked[1:] != ranked[:-1])).astype(np.intp)
    numbers = np.empty(dataset.width + 1, np.uint32)
    numbers[places] = np.arange(len(places))
    values = (
        None if entries.values is None else entries.values[entries.starts[0] : entries.starts[-1]]
    )
    entries = as_sparse(entries.starts - entries.starts[0], numbers.take(indices), values)
    rows = Rows(block.rows.dense, entries, block.rows.count, len(places) - 1, block.rows.owners)
    narrow = dataset.of_block(block._replace(rows=rows))._replace(
        n_numeric=int(places.searchsorted(dataset.n_numeric)),
        categories=[numbers[own[np.isin(own, places)]].astype(int) for own in dataset.categories],
        bundles=[range(*places.searchsorted([own.start, own.stop])) for own in dataset.bundles],
        places=places[:-1],
        feature_name=lambda feature: dataset.feature_name(places[feature]),
    )
    return narrow, places


def may_pay(dataset: Dataset) -> bool:
    most = min(max(_MOST_ENTRIES, dataset.room // 2), _MOST_ENTRIES_A_COLUMN * dataset.width)
    is_wide = dataset.width - dataset.n_dense >= _LEAST_SPARSE_COLUMNS
    return is_wide and dataset.n_rows * (dataset.row_entries + 2) <= most


def pays(dataset: Dataset, narrow: Dataset) -> bool:
    return 3 * narrow.width <= 2 * dataset.width


def solve(solver: Callable[[Dataset, State], Solver], dataset: Dataset, state: State) -> Solver:
    """Run an automatic solver. It would leave an idle column's weight at zero anyway."""
    found = None
    if may_pay(dataset):
        moved = np.flatnonzero((state.weights != 0).any(axis=0))
        found = narrowed(dataset, join_blocks((yield Pass(copied))), moved)
    if found is None or not pays(dataset, found[0]):
        return (yield from solver(dataset, state))
    narrow, places = found
    start = state._replace(weights=state.weights.take(places, axis=1), iterates=None, moments=None)
    for report in reports_of(solver(narrow, start), narrow):
        weights = np.zeros(state.weights.shape)
        weights[:, places] = report.state.weights
        yield report._replace(state=report.state._replace(weights=weights))
