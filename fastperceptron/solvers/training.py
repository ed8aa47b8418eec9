"""Running a solver pass by pass: the budget, early stopping, the callback and the checkpoint."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray

from ..data.rows import EMPTY
from ..errors import NonFiniteError
from ..kernels.summation import weight_norms
from .state import Reports, State


@dataclass
class Run:
    """A fit so far. A checkpoint holds exactly this."""

    state: State
    history: list[dict[str, Any]] = field(default_factory=list)
    stop_reason: str | None = None
    best_weights: ndarray | None = None  # of the pass that did best on the validation rows


@dataclass
class Watch:
    max_passes: float
    validate: Callable[[ndarray], tuple[str, float]] | None = None  # a figure to be made small
    patience: int | None = None  # None: validation is only recorded
    observers: list[Callable[[dict[str, Any]], Any]] = field(default_factory=list)
    checkpoint: Callable[[Run], None] | None = None


def _passes_since_best(run: Run, name: str) -> int:
    values = [row.get(name, math.inf) for row in run.history]
    return len(values) - 1 - values.index(min(values))


def record_pass(passes: Reports, run: Run) -> str | None:
    """Make one pass and add its row to the history. Returns the solver's verdict."""
    started, state = time.perf_counter(), run.state
    figures, verdict = next(passes)
    if not math.isfinite(weight_norms(state.weights, EMPTY)[0]):
        raise NonFiniteError
    state.passes += 1
    seconds = time.perf_counter() - started
    run.history.append({"pass": len(run.history) + 1, **figures, "seconds": seconds})
    return verdict


def train(passes: Reports, run: Run, watch: Watch) -> None:
    """Carry `run` on until something stops it."""
    state = run.state
    with closing(passes):
        while not run.stop_reason:
            reason = record_pass(passes, run)
            row = run.history[-1]
            if watch.validate:
                name, value = watch.validate(state.weights)
                row[name] = value
                if watch.patience is not None:
                    idle = _passes_since_best(run, name)
                    if value <= run.history[-1 - idle][name]:
                        run.best_weights = state.weights
                    reason = reason or ("early_stopping" if idle >= watch.patience else None)
            if not reason and len(run.history) >= watch.max_passes:
                reason = "max_iter" if state.witness is None else "not_separable"
            run.stop_reason = reason
            if watch.checkpoint:
                watch.checkpoint(run)
            for observer in watch.observers:
                answer = observer(dict(row))
                if isinstance(answer, bool | np.bool_) and answer and reason in (None, "max_iter"):
                    run.stop_reason = "callback"
    if run.best_weights is not None and not np.array_equal(run.best_weights, state.weights):
        state.weights, state.iterates = run.best_weights, {}
        if run.stop_reason in ("separated", "optimum"):  # these speak of the last weights
            run.stop_reason = "early_stopping"
