"""The textbook perceptron: Rosenblatt's rule, epoch after epoch. One-vs-rest for more classes."""

from contextlib import closing

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.passes import open_passes, subseed
from ..data.rows import EMPTY
from ..errors import NonFiniteError
from ..kernels.rosenblatt import NON_FINITE, run_epochs
from .coordinates import standardise
from .objective import positives
from .state import Report, Reports, Settings, State

_SHARED_ENTRIES = 2**17  # what stays in the cache while each class has its turn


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
    rows, mistakes = block.rows, np.empty(epochs, np.int64)
    done = run_epochs(
        rows.dense, rows.sparse, block.targets, block.weights,
        positive, rate, float(fit_intercept), w, lag, steps_before, mistakes,
    )  # fmt: skip
    if done == NON_FINITE:
        raise NonFiniteError
    return mistakes[:done]


def solve(settings: Settings, dataset: Dataset, state: State) -> Reports:
    """With no learning rate, the steps are taken in standard coordinates."""
    classes = positives(len(dataset.tally.classes)).tolist()
    scaling = standardise(dataset, settings, state)[1] if settings.learning_rate is None else None
    rate, fit_intercept = settings.learning_rate or 1.0, settings.fit_intercept
    enter = scaling.from_raw if scaling else np.copy
    leave = scaling.to_raw if scaling else np.asarray
    size = 2**62 if len(classes) == 1 else int(_SHARED_ENTRIES / (dataset.row_entries + 1)) + 1
    with closing(open_passes(dataset, scaling, takes_columns=True)) as passes:
        while True:
            weights = enter(state.iterates.get("current", state.weights))
            lag = None
            if settings.average:
                lag = enter(state.iterates["lag"]) if "lag" in state.iterates else 0 * weights
            mistakes = 0
            with passes.start(subseed(settings.seed, state.passes), settings.shuffle) as blocks:
                for block in blocks:
                    for piece in block.pieces(size):
                        for output, positive in enumerate(classes):
                            w, own_lag = weights[output], EMPTY if lag is None else lag[output]
                            found = cycle(
                                piece, positive, rate, fit_intercept, w, own_lag, state.steps
                            )
                            mistakes += int(found[0])
                        state.steps += piece.rows.count
            state.updates += mistakes
            state.weights, state.iterates = leave(weights), {}
            if lag is not None:
                state.iterates = {"current": state.weights, "lag": leave(lag)}
                state.weights = leave(weights - lag / max(state.steps, 1))
            yield Report({"mistakes": mistakes}, None if mistakes else "separated")
