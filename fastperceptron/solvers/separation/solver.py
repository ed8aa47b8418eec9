"""The perceptron's "auto" solver: the search, and a good model where it finds no separator."""

from typing import Any

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...data.reader import Reader
from ...losses.logistic import LogLoss
from ...losses.softmax import SoftmaxLoss
from ..driver import Pass, Report, Solver, Steps, relay
from ..objective import Objective
from ..optimum.solver import minimise
from ..state import Settings, State
from .progress import EPOCHS, Progress
from .scan import Scanner
from .search import Scope, search
from .working_set import coordinates

_TALL = 100  # rows for each weight
_MOST_LOSS_PASSES = 200
_LOSS_TOL = 1e-3  # the loss only stands in for the mistakes, which settle long before it does


def _good_model(progress: Progress) -> Steps[ndarray]:
    """Where every line makes mistakes, average the rule. Rows to spare allow better, for less."""
    dataset, settings = progress.dataset, progress.settings
    shape = progress.state.weights.shape
    if dataset.n_rows < _TALL * shape[0] * shape[1]:
        if progress.average is None and isinstance(dataset.executor, Reader):
            yield from progress.epochs(np.zeros((len(dataset.tally.classes), shape[1])), EPOCHS)
        if progress.average is not None:
            return progress.raw(progress.average)
    ridge = 0.02 * dataset.total_weight / dataset.counted_rows / progress.scaling.scale**2
    objective = Objective(
        SoftmaxLoss() if shape[0] > 1 else LogLoss(), settings.fit_intercept, 0.0, ridge
    )

    def report(fit: Any) -> Report:
        return progress.report(fit.weights.T, None if shape[0] > 1 else fit.point.found.n_unsure)

    steps = minimise(objective, dataset, np.zeros(shape[::-1]), _LOSS_TOL, settings.seed)
    return (yield from relay(steps, report, _MOST_LOSS_PASSES)).weights.T


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    picked = yield from (scope := Scope(dataset)).first_rows(settings)
    scaling = coordinates(picked.block, dataset.n_numeric, settings.fit_intercept)
    state = State(state.weights, state.passes, dataset.n_rows, state.updates)
    progress = Progress(settings, dataset, state, scaling)
    witness = yield from search(progress, scope, picked)
    progress.state = progress.state._replace(witness=witness)
    weights = yield from _good_model(progress)
    verdict = "not_separable" if witness else "plateau"
    mistakes = (yield Pass(Scanner(weights))).mistakes
    yield progress.report(weights, mistakes, verdict if mistakes else "separated")
