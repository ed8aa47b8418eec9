"""The attributes that show a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import NotFittedError, sklearn_compatible
from ..model.effects import importances
from ..model.fitted import Fitted
from ..model.linear import shaped_weights
from ..solvers.monitor import Run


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
        run = Run(
            fitted.run.state._replace(weights=weights, iterates=None), list(fitted.run.history)
        )
        # What was measured under the old weights no longer holds.
        effects = None if fitted.model.schema.compound_columns else fitted.effects
        model = replace(fitted.model, weights=weights)
        self._result = fitted._replace(model=model, run=run, effects=effects, errors=None)

    @property
    def coef_(self) -> ndarray:
        """The weights in the columns' own units, in the order of `coef_names_`."""
        model = self._fitted.model
        return model.weights[0, :-1] if model.classes is None else model.weights[:, :-1]

    @coef_.setter
    def coef_(self, coef: Any) -> None:
        self._set_weights(coef, self.intercept_)

    @property
    def intercept_(self) -> Any:
        model = self._fitted.model
        return model.weights[0, -1] if model.classes is None else model.weights[:, -1]

    @intercept_.setter
    def intercept_(self, intercept: Any) -> None:
        self._set_weights(self.coef_, intercept)

    @property
    def coef_names_(self) -> ndarray:
        return np.array(self._fitted.model.schema.feature_names(), object)

    @property
    def n_features_in_(self) -> int:
        schema = self._fitted.model.schema
        return schema.matrix_width or len(schema.inputs)

    @property
    def feature_names_in_(self) -> ndarray:
        """The columns that training was given, used or not, apart from the label and the weight."""
        if not (schema := self._fitted.model.schema).named:
            raise AttributeError("feature_names_in_: the model was fitted without column names")
        return np.array(schema.inputs, object)

    @property
    def feature_importances_(self) -> ndarray:
        """For each input column, the standard deviation of its share of the score in training."""
        model, effects = self._fitted.model, self._fitted.effects
        if effects is None:
            raise AttributeError(
                "feature_importances_: the model has no record of its training rows"
            )
        found = importances(model, effects)
        if model.schema.is_matrix:
            return found
        by_name = dict(zip(model.schema.columns, found.tolist(), strict=True))
        return np.array([by_name.get(name, 0.0) for name in model.schema.inputs])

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
        settles = () if self._fitted.model.loss is None else ("optimum", "plateau")
        return self.stop_reason_ in ("separated", *settles)

    @property
    def witness_(self) -> ndarray | None:
        """The numbers of some rows that no hyperplane separates, if the fit found such."""
        witness = self._fitted.run.state.witness
        return witness.rows if witness else None
