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
from .scan import Scanner
from .search import EPOCHS, Search

_TALL = 100  # rows for each weight
_MOST_LOSS_PASSES = 200
_LOSS_TOL = 1e-3  # the loss only stands in for the mistakes, which settle long before it does


def _good_model(search: Search) -> Steps[ndarray]:
    """Where every line makes mistakes, average the rule. Rows to spare allow better, for less."""
    dataset, settings = search.dataset, search.settings
    shape = search.state.weights.shape
    if dataset.n_rows < _TALL * shape[0] * shape[1]:
        if search.average is None and isinstance(dataset.executor, Reader):
            yield from search.epochs(np.zeros((len(dataset.tally.classes), shape[1])), EPOCHS)
        if search.average is not None:
            return search.raw(search.average)
    ridge = 0.02 * dataset.total_weight / dataset.counted_rows / search.scaling.scale**2
    objective = Objective(
        SoftmaxLoss() if shape[0] > 1 else LogLoss(), settings.fit_intercept, 0.0, ridge
    )

    def report(progress: Any) -> Report:
        return search.report(
            progress.weights.T, None if shape[0] > 1 else progress.point.found.n_unsure
        )

    steps = minimise(objective, dataset, np.zeros(shape[::-1]), _LOSS_TOL, settings.seed)
    return (yield from relay(steps, report, _MOST_LOSS_PASSES)).weights.T


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    search = Search(
        settings, dataset, State(state.weights, state.passes, dataset.n_rows, state.updates)
    )
    answer = yield from search.run()
    search.state = search.state._replace(witness=answer.witness)
    weights = yield from _good_model(search)
    verdict = "not_separable" if answer.witness else "max_iter" if search.is_spent else "plateau"
    mistakes = (yield Pass(Scanner(weights))).mistakes
    yield search.report(weights, mistakes, verdict if mistakes else "separated")
