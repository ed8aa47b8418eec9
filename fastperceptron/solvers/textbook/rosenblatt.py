"""The textbook perceptron: Rosenblatt's rule, epoch after epoch. One-vs-rest for more classes."""

from itertools import count

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.shuffle import RowForm, subseed
from ...errors import NonFiniteError
from ...kernels.perceptron import NON_FINITE, run_epochs
from ...layouts.storage import EMPTY
from ..driver import Epoch, Report, Solver
from ..state import Lagged, Settings, State
from .standardising import standardise

_SHARED_ENTRIES = 2**17  # what stays in the cache while each class has its turn


def positives(n_classes: int) -> ndarray:
    """Return the class that each output of a one-vs-rest model stands for."""
    return np.arange(1, 2) if n_classes == 2 else np.arange(n_classes)


def cycle(
    block: Block,
    positive: int,
    rate: float,
    fit_intercept: bool,
    w: ndarray,
    lag: ndarray = EMPTY,
    steps_before: int = 0,
    epochs: int = 1,
) -> ndarray:
    """Update `w` in place until an epoch over the block is clean. Returns each epoch's mistakes."""
    data, mistakes = (block.rows.layout, block.targets, block.weights), np.empty(epochs, np.int64)
    done = run_epochs(*data, positive, rate, float(fit_intercept), w, lag, steps_before, mistakes)
    if done == NON_FINITE:
        raise NonFiniteError
    return mistakes[:done]


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    """With no learning rate, the steps are taken in standard coordinates."""
    classes, scaling = positives(len(dataset.tally.classes)).tolist(), None
    if settings.learning_rate is None:
        state, _, scaling = yield from standardise(dataset, settings, state)
    enter, leave = (scaling.from_raw, scaling.to_raw) if scaling else (np.copy, np.asarray)
    rule, form = (
        (settings.learning_rate or 1.0, settings.fit_intercept),
        RowForm(scaling, True, True),
    )
    size = 2**62 if len(classes) == 1 else int(_SHARED_ENTRIES / (dataset.row_entries + 1)) + 1
    steps = state.steps

    def visit(block: Block) -> int:
        nonlocal steps
        mistakes = 0
        for piece in block.pieces(size):
            for positive, w, own_lag in zip(classes, weights, lag, strict=True):
                mistakes += int(cycle(piece, positive, *rule, w, own_lag, steps)[0])
            steps += piece.rows.count
        return mistakes

    for number in count(state.passes):
        earlier = state.iterates if isinstance(state.iterates, Lagged) else None
        weights = enter(earlier.current if earlier else state.weights)
        lag: ndarray = np.empty((len(classes), 0))
        if settings.average:
            lag = enter(earlier.lag) if earlier else np.zeros(weights.shape)
        mistakes = yield Epoch(
            visit, form, subseed(settings.seed, number) if settings.shuffle else None
        )
        state = state._replace(
            weights=leave(weights - lag / max(steps, 1) if settings.average else weights),
            iterates=Lagged(leave(weights), leave(lag)) if settings.average else None,
            steps=steps,
            updates=state.updates + mistakes,
        )
        yield Report(state, {"mistakes": mistakes}, None if mistakes else "separated")
