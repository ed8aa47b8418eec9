"""Deciding exactly whether a working set can be separated, whatever rounding is in the way."""

import numpy as np
from numpy import ndarray

from ...data.rows import Rows
from ..state import Witness
from .constraints import Constraints
from .remainders import remainders
from .working_set import MAX_EXACT_SIZE, Answer, WorkingSet, coordinates

_LONG = 1000  # times the usual length


def can_decide(working: WorkingSet) -> bool:
    size = min(working.rows.count, len(working.used_columns) + 1)
    return (len(working.classes) - 1) * size <= MAX_EXACT_SIZE


def decide(working: WorkingSet, weights: ndarray) -> Answer:
    """`weights` are a first guess."""
    answer, suspects = (first := Constraints(working)).decide(weights)
    if answer.is_separated or answer.witness:
        return answer
    for rows in suspects:
        if witness := _despite_rounding(working.part(first.rows_like(rows))):
            return Answer(weights, witness=witness)
    # Rows of extreme length may have drowned the others in their rounding.
    lengths = np.sqrt(working.rows.squared_lengths(1.0))
    is_usual = lengths < _LONG * np.median(lengths)
    if is_usual.all():
        return answer
    usual = working.part(np.flatnonzero(is_usual))
    if witness := Constraints(usual).decide(weights)[0].witness:
        return Answer(weights, witness=witness)
    return Constraints(working, np.median(lengths) / lengths).decide(0 * weights)[0]


def _despite_rounding(working: WorkingSet) -> Witness | None:
    """Search again, with the remainders of any columns that are mixes of others."""
    picked, fit_intercept = working.picked, working.fit_intercept
    if len(columns := working.used_columns) >= len(picked.numbers):
        return None
    matrix = picked.block.rows.take(np.arange(len(picked.numbers))).select(columns).to_matrix()
    if not (left := remainders(matrix, fit_intercept)).size:
        return None
    block = picked.block._replace(rows=Rows.of_matrix(np.ascontiguousarray(np.c_[matrix, left])))
    scaling = coordinates(block, block.rows.width, fit_intercept)
    wider = WorkingSet(
        picked._replace(block=block), working.classes, scaling, fit_intercept, working.seed, 1
    )
    start = np.zeros((len(working.classes), block.rows.width + 1), order="F")
    return Constraints(wider, n_remainders=left.shape[1]).decide(start)[0].witness
