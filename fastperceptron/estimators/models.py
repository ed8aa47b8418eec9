"""The three estimators. docs/reference.md explains every parameter."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..data.dataset import Dataset
from ..errors import ParameterError
from ..features.arrays import from_numpy
from ..losses.base import Loss
from ..losses.logistic import LogLoss
from ..losses.softmax import SoftmaxLoss
from ..losses.squared import SquaredLoss
from ..model import container, file, inference, predict
from ..solvers import narrowing
from ..solvers.driver import Solver
from ..solvers.optimum import solver as optimum
from ..solvers.separation import rule as joint
from ..solvers.separation import solver as separation
from ..solvers.state import Settings, State
from ..solvers.textbook import gd, rosenblatt, sgd, sparse_stream
from .base import Estimator
from .penalty import Penalty


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(Estimator):
    _classifies = True

    class_weight: Mapping[Any, float] | str | None = None

    @property
    def classes_(self) -> ndarray:
        classes = self._fitted.model.classes
        assert classes is not None
        return classes

    def decision_function(self, X: Any) -> ndarray:
        """Return w·x + b for each row, with a column for each class if there are more than two."""
        model = self._fitted.model
        outputs = len(model.weights)
        shape = (outputs,) if outputs > 1 else ()
        return predict.collect(model, X, self._resources, model.write_scores, shape)


@dataclass(kw_only=True, eq=False, repr=False)
class GradientModel(Estimator):
    _solvers = ("auto", "gd", "sgd")

    C: float | Sequence[float] | str | None = None
    l1_ratio: float = 0.0
    cv: Any = 5
    standardize: bool | str = "auto"
    covariance: str | None = None
    batch_size: int = 1
    tol: float | str | None = "auto"

    @property
    def C_(self) -> float:
        """The C that was chosen, or else the one that was given."""
        return self._penalty().resolved(self._fitted.selection)

    @property
    def cv_results_(self) -> pa.Table:
        if (found := self._fitted.selection) is None:
            raise AttributeError('cv_results_: the model was fitted without C="auto" or a list')
        return pa.table(dict(zip(("C", "loss", "std_error"), map(from_numpy, found), strict=True)))

    def coef_table(self) -> pa.Table:
        """Return each weight with its standard error, its test and its 95% interval."""
        return inference.coef_table(self._fitted, bool(self.fit_intercept))

    def _penalty(self) -> Penalty:
        default = 1.0 if self.solver == "auto" and self._classifies else math.inf
        is_auto = isinstance(self.C, str)
        return Penalty(
            default if self.C is None else None if is_auto else np.asarray(self.C, float).tolist(),
            float(self.l1_ratio),
            is_auto if isinstance(self.standardize, str) else bool(self.standardize),
            self.cv,
            None if isinstance(self.tol, str) or self.solver != "auto" else self.tol or 0.0,
            self.covariance,
        )

    def _check_params(self, client: Any = None) -> None:
        super()._check_params(client)
        if self.l1_ratio and self.C is None and self._penalty().strengths == math.inf:
            raise ParameterError("l1_ratio shares out a penalty, and there is none: set C too")
        if self.l1_ratio and self.covariance:
            raise ParameterError(
                "covariance cannot go with l1_ratio: L1 chooses its columns from the same rows, so "
                "standard errors would mean nothing"
            )

    def _solver(self, dataset: Dataset, state: State, settings: Settings, objective: Any) -> Solver:
        is_auto = self.solver == "auto"
        tol = (1e-8 if is_auto else 1e-4) if isinstance(self.tol, str) else self.tol
        settings = settings._replace(
            batch_size=int(self.batch_size),
            tol=None if settings.is_stream else tol,
            refines=isinstance(self.tol, str),
        )
        if is_auto and not settings.is_stream:
            return narrowing.solve(partial(optimum.solve, objective, settings), dataset, state)
        if self.solver == "gd":
            return gd.solve(objective, settings, dataset, state)
        rule = sparse_stream if sparse_stream.applies(objective, settings, dataset) else sgd
        return rule.solve(objective, settings, dataset, state)


@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(Classifier):
    """sign(w·x + b), trained by Rosenblatt's rule.

    `solver="auto"` ends with a verdict that it has checked: see `stop_reason_` and `witness_`.
    `solver="rosenblatt"` is the textbook loop, and `average` makes it return its mean weights.

    >>> Perceptron().fit([[10], [11], [12], [13]], [0, 0, 1, 1]).stop_reason_
    'separated'
    """

    _kind = "Perceptron"
    _solvers = ("auto", "rosenblatt")
    _default_classes = (-1, 1)

    average: bool = False

    @property
    def witness_class_(self) -> Any:
        """The class that `witness_` shows to be inseparable from the rest, if it shows one."""
        witness = self._fitted.run.state.witness
        return None if not witness or witness.positive is None else self.classes_[witness.positive]

    @classmethod
    def _loss(cls, classes: ndarray | None) -> None:
        return None

    def _solver(self, dataset: Dataset, state: State, settings: Settings, objective: Any) -> Solver:
        if self.solver == "rosenblatt":
            settings = settings._replace(learning_rate=settings.learning_rate or 1.0)
        elif not settings.is_stream:
            return narrowing.solve(partial(separation.solve, settings), dataset, state)
        elif len(state.weights) > 1:
            return joint.solve(settings, dataset, state)
        average = bool(self.average) or self.solver == "auto"
        return rosenblatt.solve(settings._replace(average=average), dataset, state)


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticPerceptron(Classifier, GradientModel):
    """sigmoid(w·x + b) under the log loss: logistic regression, multinomial for more classes.

    `solver="auto"` reaches the minimum of C·Σ loss + ½‖w‖², with C = 1 unless it is set.
    `C="auto"` chooses it by cross-validation.
    `"gd"` and `"sgd"` are the textbook rules, with no penalty unless `C` is set.

    >>> model = LogisticPerceptron.from_weights([4.5, 1.5], 2)
    >>> round(float(model.predict_proba([[1, 3]])[0, 1]), 10)
    0.9999832986
    """

    _kind = "LogisticPerceptron"
    _default_classes = (0, 1)

    @classmethod
    def _loss(cls, classes: ndarray | None) -> Loss:
        return SoftmaxLoss() if classes is not None and len(classes) > 2 else LogLoss()

    def predict_proba(self, X: Any) -> ndarray:
        """Return a column for each of `classes_`."""
        model = self._fitted.model
        assert model.loss is not None
        return predict.collect(model, X, self._resources, model.loss.link, self.classes_.shape)

    def predict_log_proba(self, X: Any) -> ndarray:
        """Return the logarithms, accurate even where a probability rounds to 0 or 1."""
        model = self._fitted.model
        assert model.loss is not None
        return predict.collect(model, X, self._resources, model.loss.log_link, self.classes_.shape)


@dataclass(kw_only=True, eq=False, repr=False)
class PerceptronRegressor(GradientModel):
    """w·x + b under half the squared error: linear regression, with no penalty unless `C` is set.

    >>> PerceptronRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(9)
    array([2.])
    """

    _kind = "PerceptronRegressor"

    @classmethod
    def _loss(cls, classes: ndarray | None) -> Loss:
        return SquaredLoss()


_ESTIMATORS: dict[str, type[Estimator]] = {
    kind._kind: kind for kind in (Perceptron, LogisticPerceptron, PerceptronRegressor)
}


def _loss_of(kind: str, classes: ndarray | None) -> Loss | None:
    if kind not in _ESTIMATORS or _ESTIMATORS[kind]._classifies != (classes is not None):
        raise ValueError(f"unknown kind of model {kind!r}")
    return _ESTIMATORS[kind]._loss(classes)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, or a checkpoint. No code in the file is ever run."""
    fitted, params = file.read(path, _loss_of)
    with container.blaming(path):
        estimator = _ESTIMATORS[fitted.model.kind]().set_params(**params)
    estimator._result = fitted
    return estimator
