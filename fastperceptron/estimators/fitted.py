"""What a fit leaves behind, and the attributes that show it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import DataError, NotFittedError, sklearn_compatible
from ..scoring.model import PERCEPTRON, REGRESSOR, Model
from ..solvers.state import Solver
from ..solvers.training import Run


class Stream(NamedTuple):
    """What `partial_fit` set up for one batch, and can use again while the parameters stand."""

    parameters: tuple[Any, ...]
    solver: Solver


@dataclass
class Fitted:
    """An estimator swaps this in whole, so a failed fit leaves the old one untouched."""

    model: Model
    run: Run
    seed: int
    class_totals: ndarray | None = None  # the weight of each class seen so far
    label: str | None = None  # the column that held the labels
    fingerprint: str | None = None  # of a checkpoint's data and settings
    stream: Stream | None = None  # not saved


def shaped_weights(
    coef: Any, intercept: Any, shape: tuple[int, int], names: tuple[str, str]
) -> ndarray:
    """Check weights that the user gave, and lay them out with the intercept last."""
    weights = np.zeros(shape)
    for given, place, name in zip(
        (coef, intercept), (weights[:, :-1], weights[:, -1]), names, strict=True
    ):
        if given is None:
            continue
        values = np.asarray(given, float)
        is_flat = len(weights) == 1 and values.ndim <= place.ndim and values.size == place.size
        if not (values.shape == place.shape or is_flat or (place.ndim == 1 and values.ndim == 0)):
            raise DataError(f"{name} has the shape {values.shape}, but must have {place.shape}")
        if not np.isfinite(values).all():
            raise DataError(f"{name} holds NaN or inf")
        place[:] = values.reshape(place.shape) if values.ndim else values
    return weights


class FittedAttributes:
    _result: Fitted

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    @property
    def _fitted(self) -> Fitted:
        try:
            return self._result
        except AttributeError:
            message = f"this {type(self).__name__} is not fitted yet: call fit first"
            raise sklearn_compatible(NotFittedError)(message) from None

    def _set_weights(self, coef: Any, intercept: Any) -> None:
        fitted = self._fitted
        weights = shaped_weights(
            coef, intercept, fitted.model.weights.shape, ("coef_", "intercept_")
        )
        state = replace(fitted.run.state, weights=weights, iterates={})
        run = Run(state, list(fitted.run.history))
        self._result = replace(fitted, model=fitted.model._replace(weights=weights), run=run)

    @property
    def coef_(self) -> ndarray:
        """The weights in the columns' own units, in the order of `coef_names_`."""
        model = self._fitted.model
        return model.weights[0, :-1] if model.kind == REGRESSOR else model.weights[:, :-1]

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        self._set_weights(coef, self.intercept_)

    @property
    def intercept_(self) -> Any:
        model = self._fitted.model
        return model.weights[0, -1] if model.kind == REGRESSOR else model.weights[:, -1]

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._set_weights(self.coef_, intercept)

    @property
    def coef_names_(self) -> ndarray:
        return np.array(self._fitted.model.encoding.feature_names(), object)

    @property
    def n_features_in_(self) -> int:
        return self._fitted.model.encoding.n_inputs

    @property
    def feature_names_in_(self) -> ndarray:
        """The columns that the model reads, if it was fitted on named ones."""
        encoding = self._fitted.model.encoding
        if not encoding.named:
            raise AttributeError("feature_names_in_: the model was fitted without column names")
        return np.array(encoding.columns, object)

    @property
    def n_iter_(self) -> int:
        return len(self._fitted.run.history)

    @property
    def n_updates_(self) -> int:
        return self._fitted.run.state.updates

    @property
    def history_(self) -> pa.Table:
        """A row for each pass."""
        rows = self._fitted.run.history
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: [row.get(name) for row in rows] for name in names})

    @property
    def stop_reason_(self) -> str | None:
        return self._fitted.run.stop_reason

    @property
    def converged_(self) -> bool:
        settles = () if self._fitted.model.kind == PERCEPTRON else ("optimum", "plateau")
        return self.stop_reason_ in ("separated", *settles)

    @property
    def witness_(self) -> ndarray | None:
        """The numbers of some rows that no hyperplane separates, if the fit found such."""
        return self._fitted.run.state.witness
