"""The methods that all three estimators share."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import DataError, ParameterError
from ..features.labels import declared_classes
from ..features.schema import Schema
from ..features.targets import Targets
from ..model import explanation, file, metrics, predict, summary
from ..model.fitted import Fitted
from ..model.linear import LinearModel, count_outputs, shaped_weights
from ..model.sql import to_sql
from ..model.writing import write_scores
from ..solvers.monitor import Run
from ..solvers.state import State
from . import fitting
from .attributes import FittedAttributes
from .parameters import Parameters
from .routing import MetadataRouting


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Parameters, FittedAttributes, MetadataRouting):
    _default_classes: ClassVar[tuple[int, int] | None] = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        validation: Any = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        client: Any = None,
    ) -> Self:
        """Train on a matrix, a table, a stream or files.

        `y` and `sample_weight` are arrays or column names. `validation` is a pair (X, y), or a
        source with the same label column. `callback` gets each pass's row of the history, and stops
        the fit by returning True. `client` is a `dask.distributed.Client`.
        """
        self._check_params(client)
        previous = vars(self).get("_result") if self.warm_start else None
        targets = Targets(self._classifies, y, sample_weight, previous and previous.model.classes)
        extras = {"validation": validation, "callback": callback, "client": client}
        self._result = fitting.fit(
            self, X, targets, previous, start=(coef_init, intercept_init), **extras
        )
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over a batch. Pass `classes` first if the first batch may lack some."""
        self._check_params()
        previous = vars(self).get("_result")
        known = previous and previous.model.classes
        if classes is not None and self._classifies:
            declared = declared_classes(classes, known)
            known = declared if known is None else known
        fitted = fitting.fit(
            self, X, Targets(self._classifies, y, sample_weight, known), previous, is_stream=True
        )
        self._result = fitted.following(previous) if previous else fitted
        return self

    @classmethod
    def from_weights(
        cls,
        coef: Any,
        intercept: Any = 0.0,
        classes: Any = None,
        *,
        feature_names: Any = None,
        **params: Any,
    ) -> Self:
        """Make a fitted estimator. With two classes, a positive score stands for `classes[1]`."""
        outputs, width = np.atleast_2d(coef).shape[-2:]
        if cls._classifies:
            default = cls._default_classes if outputs == 1 else range(outputs)
            classes = np.asarray(default if classes is None else classes)
            if not 2 <= len(declared_classes(classes, None)) == len(classes):
                raise DataError("classes must hold two or more distinct labels")
        elif classes is not None:
            raise ParameterError("a regressor has no classes")
        weights = shaped_weights(
            coef, intercept, (count_outputs(classes), width + 1), ("coef", "intercept")
        )
        schema = Schema(matrix_width=width)
        if feature_names is not None:
            schema = Schema.of_numbers(names := list(map(str, feature_names)))
            if not len(set(names)) == len(names) == width:
                raise DataError(f"feature_names must hold {width} distinct names")
        estimator = cls(**params)
        model = LinearModel(cls._kind, cls._loss(classes), classes, schema, weights)
        estimator._result = Fitted(model, Run(State(weights), []), estimator._draw_seed())
        return estimator

    def predict(self, X: Any) -> ndarray:
        model = self._fitted.model
        dtype = getattr(model.classes, "dtype", float)
        return predict.collect(model, X, self._resources, model.write_predictions, (), dtype)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy, or for the regressor R²."""
        with self._session() as session:
            found = metrics.evaluate(session, self._fitted.model, X, y, sample_weight, False)
        return found["accuracy" if self._classifies else "r2"]

    def evaluate(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, client: Any = None
    ) -> dict[str, Any]:
        """Stream the data once, and return the metrics that apply to this model."""
        with self._session(client) as session:
            return metrics.evaluate(session, self._fitted.model, X, y, sample_weight, True)

    def explain(self, X: Any) -> pa.Table:
        """Return each column's share of each score. With `baseline`, they add up to it."""
        with self._session() as session:
            return explanation.explain(session, self._fitted, X)

    def predict_to(
        self,
        X: Any,
        path: str | os.PathLike[str],
        *,
        keep: Any = None,
        explain: bool = False,
        client: Any = None,
    ) -> int:
        """Stream scores to a file, beside the `keep` columns. Returns the number of rows.

        The format follows the name's ending, and is otherwise Parquet. With a client, `path`
        becomes a folder with a file for each partition. `explain` adds that method's columns.
        """
        with self._session(client) as session:
            return write_scores(session, self._fitted, X, path, keep, explain)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `load` reads. It replaces an old file only once it is whole."""
        file.write(path, file.Saved(self._fitted, self.get_params()))

    def to_sql(self, dialect: str | None = None) -> str:
        """Return SQL for the binary logistic model's probability, else the prediction.

        `dialect` is "duckdb", "sqlite", "postgres" or "spark". None runs on the first two.
        """
        return to_sql(self._fitted.model, self._fitted.label, dialect)

    def describe(self, top: int = 10) -> dict[str, Any]:
        """Return what `summary` says, as plain data."""
        return summary.describe(self._fitted, top, bool(self.fit_intercept))

    def summary(self, top: int = 10) -> str:
        """Describe the verdict, the `top` largest effects, and what was done to each column."""
        return summary.as_text(self.describe(top))

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        regresses = not self._classifies
        imputes = self.missing == "impute"
        return utils.Tags(
            estimator_type="regressor" if regresses else "classifier",
            target_tags=utils.TargetTags(required=True),
            classifier_tags=None if regresses else utils.ClassifierTags(),
            regressor_tags=utils.RegressorTags() if regresses else None,
            input_tags=utils.InputTags(sparse=not imputes, allow_nan=imputes),
        )
