"""`partial_fit` on a small batch of plain numbers: the last call's solver, with no new set-up."""

import functools
import operator
from dataclasses import fields
from typing import Any

import numpy as np

from ..data.small import small_dataset
from ..errors import NonFiniteError
from ..scoring.model import Model
from ..solvers.state import Solver
from ..solvers.training import Run, record_pass
from .fitted import Fitted, Stream
from .parameters import Parameters


@functools.cache
def _getter(kind: Any) -> Any:
    return operator.attrgetter(*(field.name for field in fields(kind)))


def _values(estimator: Any) -> tuple[Any, ...]:
    kind: Any = type(estimator)
    return _getter(kind)(estimator)


def start(estimator: Parameters, solver: Solver, fitted: Fitted) -> Stream | None:
    """Return None if later batches need more than the solver."""
    lacks_means = fitted.model.encoding.lacks_means
    if estimator.verbose or getattr(estimator, "class_weight", None) or lacks_means:
        return None
    return Stream(_values(estimator), solver)


@np.errstate(all="ignore")
def step(
    estimator: Parameters, fitted: Fitted, X: Any, y: Any, sample_weight: Any
) -> Fitted | None:
    """Return None if the batch needs the general path, if only to be refused there."""
    stream, (kind, _, classes, encoding) = fitted.stream, fitted.model
    if not stream or any(map(operator.is_not, stream.parameters, _values(estimator))):
        return None
    dataset = small_dataset(X, y, sample_weight, encoding, classes)
    if dataset is None:
        return None
    run = Run(state := fitted.run.state.copy(), fitted.run.history)
    try:
        run.stop_reason = record_pass(stream.solver(dataset, state), run) or "max_iter"
    except NonFiniteError:
        return None
    model, label = Model(kind, state.weights, classes, encoding), y if type(y) is str else None
    return Fitted(model, run, fitted.seed, None, label, None, stream)
