"""Separating a working set, or finding a witness in it."""

from itertools import islice

import numpy as np
from numpy import ndarray

from ..state import Witness
from .conflicts import FEW_PAIRS, Pair, among_equal_rows, among_worst_classes, confusions
from .descent import Descent
from .exact import can_decide, decide
from .working_set import Answer, WorkingSet

_LEAST_DESCENT_WIDTH = 100  # narrower rows are decided as quickly, and with a wider margin
_LEAST_LEAD = 1e-7  # that outlasts the change back to the columns' own units


def settle(working: WorkingSet, weights: ndarray) -> Answer:
    """`weights` are a first guess."""
    if can_decide(working):
        return _settle_exactly(working, weights)
    if witness := among_equal_rows(working):
        return Answer(weights, witness=witness)
    return _settle_by_descent(working, weights)


def _settle_exactly(working: WorkingSet, weights: ndarray) -> Answer:
    if working.rows.width >= _LEAST_DESCENT_WIDTH:
        descent = Descent(working, weights)
        descent.run_while_fast()
        weights = descent.weights
        if descent.is_done and _separates(working, weights):
            return Answer(weights, is_separated=True)
    if witness := _among_pairs(working, weights, set(), FEW_PAIRS):
        return Answer(weights, witness=witness)
    answer = decide(working, weights)
    if answer.is_separated or answer.witness:
        return answer
    return answer._replace(witness=among_equal_rows(working))


def _settle_by_descent(working: WorkingSet, weights: ndarray) -> Answer:
    """Many classes, at a width where a verdict is promised, get all the patience that they need."""
    descent, tried, is_patient = Descent(working, weights), set[Pair](), not working.is_wide
    descent.run_while_fast()
    while is_patient and not (descent.is_done or descent.has_stalled):
        if witness := _among_pairs(working, descent.weights, tried, 1):
            return Answer(descent.weights, witness=witness)
        descent.run_while_fast()
    weights = descent.weights
    if _separates(working, weights):
        return Answer(weights, is_separated=True)
    witness = _among_pairs(working, weights, tried, None if is_patient else FEW_PAIRS)
    return Answer(weights, witness=witness or among_worst_classes(working, weights))


def _separates(working: WorkingSet, weights: ndarray) -> bool:
    return working.leads(weights).min() > _LEAST_LEAD


def _among_pairs(
    working: WorkingSet, weights: ndarray, tried: set[Pair], most: int | None
) -> Witness | None:
    """Settle the most confused pairs of classes that have not been tried."""
    if len(weights) == 2:
        return None
    untried = (pair for pair in confusions(working, weights) if pair not in tried)
    for pair in islice(untried, most):
        tried.add(pair)
        part = working.part(np.flatnonzero(np.isin(working.targets, pair)), np.array(pair))
        if witness := settle(part, weights[list(pair)]).witness:
            return witness
    return None
