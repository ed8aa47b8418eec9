"""The perceptron's "auto" solver: the search, and a good model where it finds no separator."""

import math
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
_POOR = 0.2  # the share of mistakes at which the rule's average may just be slow to learn
_LOSS_TOL = 1e-3  # the loss only stands in for the mistakes, which settle long before it does
_LEAST_GAIN = 0.003  # of the loss, in ten passes


def _by_log_loss(progress: Progress) -> Steps[tuple[ndarray, int]]:
    dataset, settings, shape = progress.dataset, progress.settings, progress.state.weights.shape
    ridge = 0.02 * dataset.total_weight / dataset.counted_rows / progress.scaling.scale**2
    loss = SoftmaxLoss() if shape[0] > 1 else LogLoss()
    objective = Objective(loss, settings.fit_intercept, 0.0, ridge)

    def report(fit: Any) -> Report:
        return progress.report(fit.weights.T, None if shape[0] > 1 else fit.point.found.n_unsure)

    steps = minimise(objective, dataset, np.zeros(shape[::-1]), _LOSS_TOL, settings.seed)
    before = math.inf
    while fit := (yield from relay(steps, report, 10)):
        weights = fit.weights.T
        if not fit.point.value < (1 - _LEAST_GAIN) * before:
            break
        before = fit.point.value
    return weights, (yield Pass(Scanner(weights))).mistakes


def _good_model(progress: Progress) -> Steps[tuple[ndarray, int]]:
    """Where every line makes mistakes, average the rule. Rows to spare allow better, for less."""
    dataset = progress.dataset
    is_tall = dataset.n_rows >= _TALL * progress.state.weights.size
    if not is_tall and progress.average is None and isinstance(dataset.executor, Reader):
        zeros = np.zeros((len(dataset.tally.classes), dataset.width + 1))
        yield from progress.epochs(zeros, EPOCHS)
    if is_tall or progress.average is None:
        return (yield from _by_log_loss(progress))
    average = progress.raw(progress.average)
    mistakes = (yield Pass(Scanner(average))).mistakes
    memorised = average.size / 2  # mistakes that a closer fit would mend even in noise
    is_dense = 2 * dataset.n_dense > dataset.width  # correlated numbers are what slows the rule
    if is_dense and mistakes > max(_POOR * dataset.counted_rows, memorised):
        weights, fewer = yield from _by_log_loss(progress)
        if fewer < mistakes - memorised:
            return weights, fewer
    return average, mistakes


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    picked = yield from (scope := Scope(dataset)).first_rows(settings)
    scaling = coordinates(picked.block, dataset.n_numeric, settings.fit_intercept)
    state = State(state.weights, state.passes, dataset.n_rows, state.updates)
    progress = Progress(settings, dataset, state, scaling)
    witness = yield from search(progress, scope, picked)
    progress.state = progress.state._replace(witness=witness)
    weights, mistakes = yield from _good_model(progress)
    verdict = "not_separable" if witness else "plateau"
    yield progress.report(weights, mistakes, verdict if mistakes else "separated")
