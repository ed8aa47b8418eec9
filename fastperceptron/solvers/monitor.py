"""Training under a budget, with early stopping, callbacks and checkpoints."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..data.dataset import Dataset
from ..errors import ConvergenceWarning, NonFiniteError, warn
from ..simd.sums import all_finite
from .driver import Report, Solver, drive
from .state import State


class Run(NamedTuple):
    """A fit so far. A checkpoint holds exactly this."""

    state: State
    history: list[dict[str, Any]]
    stop_reason: str | None = None
    best_weights: ndarray | None = None  # of the pass that did best on the validation rows


class Monitor(NamedTuple):
    max_passes: float
    validate: Callable[[ndarray], tuple[str, float]] | None = None  # a figure to be made small
    patience: int | None = None  # None: validation is only recorded
    observers: Sequence[Callable[[dict[str, Any], ndarray], Any]] = ()  # of a row and the weights
    checkpoint: Callable[[Run], None] | None = None

    def after_pass(self, run: Run, report: Report, seconds: float) -> Run:
        state, figures, reason, warning, is_finite = report
        if not (is_finite or all_finite(state.weights.ravel("K"))):
            raise NonFiniteError
        if warning:
            warn(warning, ConvergenceWarning)
        row = {"pass": len(run.history) + 1, **figures, "seconds": seconds}
        history, best_weights = run.history, run.best_weights
        history.append(row)  # to the copy that `train` made
        if self.validate:
            name, row[name] = self.validate(state.weights)
            if self.patience is not None:
                values = [earlier.get(name, math.inf) for earlier in history]
                if row[name] <= min(values):
                    best_weights = state.weights
                if len(values) - 1 - values.index(min(values)) >= self.patience:
                    reason = reason or "early_stopping"
        if not reason and len(history) >= self.max_passes:
            reason = "max_iter" if state.witness is None else "not_separable"
        run = Run(state._replace(passes=run.state.passes + 1), history, reason, best_weights)
        if self.checkpoint:
            self.checkpoint(run)
        for observer in self.observers:
            answer = observer(row, state.weights)
            if isinstance(answer, bool | np.bool_) and answer and reason in (None, "max_iter"):
                run = run._replace(stop_reason="callback")
        return run


def _at_its_best(run: Run) -> Run:
    if not run.state.weights.flags.c_contiguous:
        run = run._replace(state=run.state._replace(weights=run.state.weights.copy()))
    if run.best_weights is None or np.array_equal(run.best_weights, run.state.weights):
        return run
    state = run.state._replace(weights=run.best_weights.copy(), iterates=None)
    speaks_of_last_weights = run.stop_reason in ("separated", "optimum")
    reason = "early_stopping" if speaks_of_last_weights else run.stop_reason
    return run._replace(state=state, stop_reason=reason)


def train(
    solvers: Sequence[Solver], runs: Sequence[Run], dataset: Dataset, monitor: Monitor
) -> list[Run]:
    """Carry each run on with its solver until something stops it. They share each read."""
    runs = [run._replace(history=list(run.history)) for run in runs]
    for solver, run in zip(solvers, runs, strict=True):
        if run.stop_reason:
            solver.close()
    started = time.perf_counter()
    with closing(drive(solvers, dataset)) as reports:
        for k, report in reports:
            runs[k] = monitor.after_pass(runs[k], report, time.perf_counter() - started)
            if runs[k].stop_reason:
                solvers[k].close()
            started = time.perf_counter()
    return [_at_its_best(run) for run in runs]
