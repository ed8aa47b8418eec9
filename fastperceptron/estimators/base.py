"""The methods that all three estimators share."""

import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray

from ..atomic import replacing
from ..data import frames
from ..data.encoding import Encoding, NumberColumn
from ..data.labels import declared_classes
from ..data.prepare import require_rows
from ..data.reader import Plan, Reader
from ..data.sources import open_source
from ..data.sources.base import Source
from ..data.supervision import Supervision
from ..errors import ConvergenceWarning, DataError, ParameterError, warn
from ..scoring import metrics, predict
from ..scoring.model import REGRESSOR, Model, count_outputs
from ..solvers.state import Settings, Solver, State
from ..solvers.training import Run
from . import model_file, stream, summary
from .fitted import Fitted, FittedAttributes, shaped_weights
from .fitting import Call
from .parameters import Parameters

_TEXTBOOK_PASSES = 1000
_AUTO_PASSES = 10_000


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Parameters, FittedAttributes):
    kind: ClassVar[str]
    default_classes: ClassVar[tuple[int, int] | None] = None

    def _solver(self, classes: ndarray | None, settings: Settings) -> Solver:
        raise NotImplementedError

    def _call(self, max_passes: int, previous: Fitted | None, streaming: bool) -> Call:
        rate = None if isinstance(self.learning_rate, str) else float(self.learning_rate)

        def solver(classes: ndarray | None, seed: int) -> Solver:
            flags = bool(self.shuffle), bool(self.fit_intercept)
            return self._solver(classes, Settings(seed, *flags, rate, streaming=streaming))

        return Call(self, self.kind, solver, max_passes, previous, streaming=streaming)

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
        self._check_params()
        if client is not None and self.solver in ("rosenblatt", "sgd"):
            raise ParameterError(
                f"solver={self.solver!r} is sequential: each step needs the one before, so it "
                'cannot be shared between workers. Use solver="auto" with a client'
            )
        budget = self.max_iter or (_AUTO_PASSES if self.solver == "auto" else _TEXTBOOK_PASSES)
        call = self._call(budget, vars(self).get("_result") if self.warm_start else None, False)
        call.start, call.validation = (coef_init, intercept_init), validation
        call.callback, call.client = callback, client
        result = call.fit(X, y, sample_weight)
        is_asked_for = self.solver != "auto" and (self.max_iter or getattr(self, "tol", 0) is None)
        if result.run.stop_reason == "max_iter" and not is_asked_for:
            passes = len(result.run.history)
            warn(
                f"the fit did not converge within its budget ({passes} passes; see max_iter)",
                ConvergenceWarning,
            )
        self._result = result
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over a batch. Pass `classes` first if the first batch may lack some."""
        previous = vars(self).get("_result")
        if classes is not None and self.kind != REGRESSOR:
            classes = declared_classes(classes, previous.model.classes if previous else None)
        if previous and (result := stream.step(self, previous, X, y, sample_weight)):
            self._result = result
            return self
        self._check_params()
        call = self._call(1, previous, streaming=True)
        call.classes = None if self.kind == REGRESSOR else classes
        result = call.fit(X, y, sample_weight)
        result.stream = stream.start(self, call.solver(call.classes, result.seed), result)
        if previous:
            (row,), result.run.history = result.run.history, previous.run.history
            result.run.history.append(row | {"pass": len(result.run.history) + 1})
        self._result = result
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
        if cls.kind != REGRESSOR:
            default = cls.default_classes if outputs == 1 else range(outputs)
            classes = np.asarray(default if classes is None else classes)
            if not 2 <= len(declared_classes(classes, None)) == len(classes):
                raise DataError("classes must hold two or more distinct labels")
        elif classes is not None:
            raise ParameterError("a regressor has no classes")
        weights = shaped_weights(
            coef, intercept, (count_outputs(classes), width + 1), ("coef", "intercept")
        )
        encoding = Encoding(width)
        if feature_names is not None:
            names = list(map(str, feature_names))
            if not len(set(names)) == len(names) == width:
                raise DataError(f"feature_names must hold {width} distinct names")
            encoding = Encoding(width, True, offered=names)
            encoding.numbers = [NumberColumn(name, None, [None], []) for name in names]
        estimator = cls(**params)
        model = Model(cls.kind, weights, classes, encoding)
        estimator._result = Fitted(model, Run(State(weights)), estimator._draw_seed())
        return estimator

    def _outputs(
        self, X: Any, write: predict.Write, shape: tuple[int, ...], dtype: Any = float
    ) -> ndarray:
        model = self._result.model
        if (scores := predict.quick_scores(model, X)) is not None:
            out = np.empty((scores.shape[1], *shape), dtype)
            write(scores, out)
            return out
        return predict.collect(
            model, X, self._resources(), write, lambda rows: np.empty((rows, *shape), dtype)
        )

    def _open(self, X: Any, needs_columns: bool) -> Source:
        encoding, resources = self._fitted.model.encoding, self._resources()
        return open_source(X if needs_columns else frames.unwrap(X, encoding, resources), resources)

    def predict(self, X: Any) -> ndarray:
        model = self._fitted.model
        return self._outputs(X, model.write_predictions, (), getattr(model.classes, "dtype", float))

    def _measure(
        self, X: Any, supervision: Supervision, wanted: str, client: Any = None
    ) -> dict[str, Any]:
        model = self._fitted.model
        if client is None:
            source, plan, _ = predict.plan_scoring(
                model, self._open(X, supervision.names_columns), supervision
            )
            totals = metrics.measure_source(model, wanted, source, plan)
            supervision.check_length(totals["rows"])
            return metrics.report(totals)
        from ..cluster import Cluster

        with Cluster(client) as cluster:
            source = cluster.open(X, self._resources(), supervision.y)
            source, plan, _ = predict.plan_scoring(model, source, supervision)
            cluster.connect(source, plan.columns)
            require_rows(source.n_rows)
            parts = cluster.run(partial(_measure_shard, model, wanted), plan)
            return metrics.report(reduce(operator.add, parts))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy, or for the regressor R²."""
        classes = self._fitted.model.classes
        supervision = Supervision(classes is not None, y, sample_weight, classes, tolerant=True)
        return self._measure(X, supervision, "score")["r2" if classes is None else "accuracy"]

    def evaluate(self, X: Any, y: Any = None, *, client: Any = None) -> dict[str, Any]:
        """Stream the data once, and return the metrics that apply to this model."""
        classes = self._fitted.model.classes
        return self._measure(
            X, Supervision(classes is not None, y, None, classes), "everything", client
        )

    def predict_to(
        self, X: Any, path: str | os.PathLike[str], *, keep: Any = None, client: Any = None
    ) -> int:
        """Stream scores to a Parquet file, beside the `keep` columns. Returns the number of rows.

        With a client, `path` becomes a folder with a file for each partition.
        """
        from ..scoring.writing import ScoreWriter, refuse_input

        model = self._fitted.model
        if client is None:
            source, plan, kept = predict.plan_scoring(
                model, self._open(X, keep is not None), keep=keep
            )
            refuse_input(path, source)
            return ScoreWriter(model, source, kept).write(path, source, plan)
        from ..cluster import Cluster

        with Cluster(client) as cluster:
            source, plan, kept = predict.plan_scoring(
                model, cluster.open(X, self._resources()), keep=keep
            )
            refuse_input(path, source)
            with replacing(path, folder=True) as folder:
                job = partial(ScoreWriter(model, source, kept).write_parts, folder)
                return sum(cluster.connect(source, plan.columns).run(job, plan))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `load` reads. It replaces an old file only once it is whole."""
        model_file.write(path, self._fitted, self.get_params())

    def to_sql(self) -> str:
        """Return SQL for the binary logistic model's probability, else the prediction."""
        from ..scoring.sql import to_sql

        return to_sql(self._fitted.model)

    def describe(self, top: int = 10) -> dict[str, Any]:
        """Return what `summary` says, as plain data."""
        return summary.describe(self._fitted, top)

    def summary(self, top: int = 10) -> str:
        """Describe the verdict, the `top` largest weights, and what was done to each column."""
        return summary.as_text(self.describe(top))

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        regresses = self.kind == REGRESSOR
        imputes = self.missing == "impute"
        return utils.Tags(
            estimator_type="regressor" if regresses else "classifier",
            target_tags=utils.TargetTags(required=True),
            classifier_tags=None if regresses else utils.ClassifierTags(),
            regressor_tags=utils.RegressorTags() if regresses else None,
            input_tags=utils.InputTags(sparse=not imputes, allow_nan=imputes),
        )


def _measure_shard(
    model: Model, wanted: str, reader: Reader, shard: int, plan: Plan
) -> metrics.Totals:
    return metrics.measure_source(model, wanted, reader.source, plan, reader.partitions)
