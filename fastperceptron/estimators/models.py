"""The three estimators. docs/reference.md explains every parameter."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from numpy import ndarray

from ..errors import ModelFileError, ParameterError
from ..scoring.model import LOGISTIC, PERCEPTRON, REGRESSOR, loss_for
from ..solvers import gd, narrowing, optimum, rosenblatt, separation, sgd
from ..solvers.objective import Objective
from ..solvers.state import Settings, Solver
from . import model_file
from .base import Estimator


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(Estimator):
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
        return self._outputs(X, model.write_scores, (outputs,) if outputs > 1 else ())


@dataclass(kw_only=True, eq=False, repr=False)
class GradientModel(Estimator):
    solvers = ("auto", "gd", "sgd")

    C: float | None = None
    l1_ratio: float = 0.0
    batch_size: int = 1
    tol: float | str | None = "auto"

    def _solver(self, classes: ndarray | None, settings: Settings) -> Solver:
        is_auto = self.solver == "auto"
        strength = 1 / float(self.C or (1.0 if is_auto and classes is not None else math.inf))
        tol = (1e-8 if is_auto else 1e-4) if isinstance(self.tol, str) else self.tol
        settings = settings._replace(
            l1=strength * float(self.l1_ratio),
            l2=strength * (1 - float(self.l1_ratio)),
            batch_size=int(self.batch_size),
            tol=None if settings.streaming else tol,
            refines=isinstance(self.tol, str),
        )
        objective = Objective(loss_for(classes), settings.fit_intercept, settings.l1, settings.l2)
        if is_auto and not settings.streaming:
            return partial(narrowing.solve, partial(optimum.solve, objective, settings))
        return partial((gd if self.solver == "gd" else sgd).solve, objective, settings)


@dataclass(kw_only=True, eq=False, repr=False)
class Perceptron(Classifier):
    """sign(w·x + b), trained by Rosenblatt's rule.

    `solver="auto"` ends with a verdict that it has checked: see `stop_reason_` and `witness_`.
    `solver="rosenblatt"` is the textbook loop, and `average` makes it return its mean weights.

    >>> Perceptron().fit([[10], [11], [12], [13]], [0, 0, 1, 1]).stop_reason_
    'separated'
    """

    kind: ClassVar[str] = PERCEPTRON
    solvers = ("auto", "rosenblatt")
    default_classes = (-1, 1)

    average: bool = False

    @property
    def witness_class_(self) -> Any:
        """The class that `witness_` shows to be inseparable from the rest."""
        number = self._fitted.run.state.witness_class
        return None if number is None else self.classes_[number]

    def _solver(self, classes: ndarray | None, settings: Settings) -> Solver:
        if self.solver == "rosenblatt":
            settings = settings._replace(learning_rate=settings.learning_rate or 1.0)
        elif not settings.streaming:
            return partial(narrowing.solve, partial(separation.solve, settings))
        average = bool(self.average) or self.solver == "auto"
        return partial(rosenblatt.solve, settings._replace(average=average))


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticPerceptron(Classifier, GradientModel):
    """sigmoid(w·x + b) under the log loss: logistic regression, multinomial for more classes.

    `solver="auto"` reaches the minimum of C·Σ loss + ½‖w‖², with C = 1 unless it is set.
    `"gd"` and `"sgd"` are the textbook rules, with no penalty unless `C` is set.

    >>> model = LogisticPerceptron.from_weights([4.5, 1.5], 2)
    >>> round(float(model.predict_proba([[1, 3]])[0, 1]), 10)
    0.9999832986
    """

    kind: ClassVar[str] = LOGISTIC
    default_classes = (0, 1)

    def predict_proba(self, X: Any) -> ndarray:
        """Return a column for each of `classes_`."""
        return self._outputs(X, self._fitted.model.write_probabilities, self.classes_.shape)

    def predict_log_proba(self, X: Any) -> ndarray:
        """Return the logarithms, accurate even where a probability rounds to 0 or 1."""
        return self._outputs(X, self._fitted.model.write_log_probabilities, self.classes_.shape)


@dataclass(kw_only=True, eq=False, repr=False)
class PerceptronRegressor(GradientModel):
    """w·x + b under half the squared error: linear regression, with no penalty unless `C` is set.

    >>> PerceptronRegressor().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(9)
    array([2.])
    """

    kind: ClassVar[str] = REGRESSOR


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, or a checkpoint. No code in the file is ever run."""
    fitted, params = model_file.read(path)
    kinds = {kind.kind: kind for kind in (Perceptron, LogisticPerceptron, PerceptronRegressor)}
    try:
        estimator = kinds[fitted.model.kind]().set_params(**params)
    except ParameterError as error:
        raise ModelFileError(f"{os.fspath(path)!r} is damaged: {error}") from None
    fitted.fingerprint, estimator._result = None, fitted
    return estimator
