"""One call of `fit` or `partial_fit`, from the arguments to the result."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ..data import frames, limits
from ..data.dataset import Dataset
from ..data.labels import Tally
from ..data.names import listing
from ..data.planning import ColumnOptions
from ..data.prepare import Known, prepare, with_means
from ..data.reader import Reader
from ..data.resources import Resources
from ..data.sources import open_source
from ..data.supervision import Supervision
from ..data.threads import crew
from ..errors import DataError, NonFiniteError, ParameterError
from ..scoring import metrics
from ..scoring.model import REGRESSOR, Model, count_outputs
from ..solvers.state import Solver, State
from ..solvers.training import Run, Watch, train
from .checkpoint import Checkpoint
from .fitted import Fitted, shaped_weights
from .parameters import Parameters

_RANDOM_START = 0.01


@dataclass
class Call:
    """`previous` is the fit to carry on from, if any."""

    estimator: Parameters
    kind: str
    solver: Callable[[ndarray | None, int], Solver]  # of the classes and the seed
    max_passes: float
    previous: Fitted | None
    classes: ndarray | None = None
    streaming: bool = False
    start: tuple[Any, Any] = (None, None)
    validation: Any = None
    callback: Callable[[dict[str, Any]], Any] | None = None
    client: Any = None
    class_totals: ndarray | None = None
    _datasets: list[Dataset] = field(default_factory=list)

    def fit(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        # Overflow is found in the results, and reported with its cause.
        with ExitStack() as cleanup, np.errstate(all="ignore"):
            try:
                return self._fit(X, y, sample_weight, cleanup)
            except NonFiniteError:
                pass
            for dataset in self._datasets:
                assert dataset.executor is not None and dataset.plan is not None
                dataset.executor.require_finite(dataset.plan)
        is_literal = self.estimator.learning_rate != "auto"
        advice = "lower learning_rate, or rescale the data" if is_literal else "rescale the data"
        raise DataError(
            f"the weights or their sums overflowed float64: the values are too large; {advice}"
        )

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        known: Known | None,
        weighs: bool,
        cleanup: ExitStack,
    ) -> tuple[Dataset, Any]:
        resources, connect = self.estimator._resources(), Reader
        options = self.estimator._column_options()
        supervision = Supervision(self.kind != REGRESSOR, y, sample_weight, self.classes)
        if self.client is None:
            if frames.is_frame(X) and not supervision.names_columns:
                X, known = self._unwrapped(X, known, options, resources)
            source = open_source(X, resources)
        else:
            from ..cluster import Cluster

            cluster = cleanup.enter_context(Cluster(self.client))
            source, connect = cluster.open(X, resources, y, sample_weight), cluster.connect  # type: ignore[assignment]
        factors = (
            self._class_factors
            if weighs and getattr(self.estimator, "class_weight", None)
            else None
        )
        dataset, encoding = prepare(source, supervision, options, factors, cleanup, known, connect)
        self.classes = supervision.classes
        self._datasets.append(dataset)
        if dataset.threads > 1:
            cleanup.enter_context(crew(dataset.threads))
        return dataset, encoding

    def _unwrapped(
        self, frame: Any, known: Known | None, options: ColumnOptions, resources: Resources
    ) -> tuple[Any, Known | None]:
        if not known:
            found = frames.view_to_fit(frame, options, resources)
            return (found[0], Known(found[1], self.kind, False)) if found else (frame, None)
        if known.encoding.lacks_means:
            return frame, known
        return frames.unwrap(frame, known.encoding, resources), known

    def _class_factors(self, tally: Tally) -> ndarray:
        wanted: Mapping[Any, float] | str = self.estimator.class_weight  # type: ignore[attr-defined]
        if isinstance(wanted, str):
            earlier = self.previous.class_totals if self.previous and self.streaming else None
            totals = self.class_totals = tally.weights + (0 if earlier is None else earlier)
            share = totals.sum() / max(np.count_nonzero(totals), 1)
            return share / np.where(totals > 0, totals, share or 1.0)
        classes = tally.classes.tolist()
        unknown = [label for label in wanted if label not in classes]
        if unknown and len(wanted) - len(unknown) < len(classes):
            raise ParameterError(
                f"class_weight has {listing(unknown)}, but the classes are {listing(classes)}"
            )
        return np.array([wanted.get(label, 1.0) for label in classes], float)

    def _fit(self, X: Any, y: Any, sample_weight: Any, cleanup: ExitStack) -> Fitted:
        previous, known = self.previous, None
        if previous:
            known, self.classes = (
                Known(previous.model.encoding, self.kind, True),
                previous.model.classes,
            )
        dataset, encoding = self._prepare(X, y, sample_weight, known, True, cleanup)
        self._require_classes(dataset.tally)
        shape = count_outputs(self.classes), dataset.width + 1
        limits.refuse_above(limits.MAX_WEIGHTS, shape[0] * dataset.width, "features × classes")
        seed = previous.seed if previous else self.estimator._draw_seed()
        run = Run(self._first_state(shape, seed))

        def result() -> Fitted:
            model = Model(self.kind, run.state.weights, self.classes, with_means(encoding, dataset))
            return Fitted(model, run, seed, self.class_totals, y if isinstance(y, str) else None)

        watch, training = Watch(self.max_passes), dataset
        if self.estimator.checkpoint is not None and not self.streaming:
            checkpoint = Checkpoint(self.estimator, dataset, encoding, self.start)
            if saved := checkpoint.resume(self.max_passes):
                run, seed = saved.run, saved.seed
            watch.checkpoint = lambda _: checkpoint.save(result())
        if not self.streaming and (self.validation is not None or self.estimator.early_stopping):
            if self.validation is None:
                training, held_out = dataset.split(
                    self.estimator.validation_fraction, seed % 97 / 97
                )
            else:
                held_out = self._validation_data(y, Known(encoding, self.kind, False), cleanup)
            watch.validate = partial(
                _validate, Model(self.kind, run.state.weights, self.classes, encoding), held_out
            )
            watch.patience = (
                self.estimator.n_iter_no_change if self.estimator.early_stopping else None
            )
        observers = [_print_pass] * bool(self.estimator.verbose) + [self.callback] * bool(
            self.callback
        )
        watch.observers = [partial(_observe, observer, dataset.n_rows) for observer in observers]
        train(self.solver(self.classes, seed)(training, run.state), run, watch)
        return result()

    def _require_classes(self, tally: Tally) -> None:
        if self.kind == REGRESSOR:
            return
        present = tally.classes if self.streaming else tally.classes[tally.weights > 0]
        if len(present) < 2:
            advice = ": pass classes= with the first batch" if self.streaming else ""
            raise DataError(
                f"the labels hold only one class ({listing(present.tolist())}), and a classifier "
                f"needs two or more{advice}"
            )

    def _first_state(self, shape: tuple[int, int], seed: int) -> State:
        if any(given is not None for given in self.start):
            return State(shaped_weights(*self.start, shape, ("coef_init", "intercept_init")))
        if self.previous:
            state = self.previous.run.state.copy()
            state.widen(shape[1] - 1)
            state.scalars = {k: v for k, v in state.scalars.items() if k not in ("best", "stalls")}
            state.updates *= self.streaming
            return state
        weights = np.zeros(shape)
        if self.estimator.init == "random":
            weights = np.random.default_rng(seed).normal(0, _RANDOM_START, shape)
            weights[:, -1] *= self.estimator.fit_intercept
        return State(weights)

    def _validation_data(self, y: Any, known: Known, cleanup: ExitStack) -> Dataset:
        given = self.validation
        if not isinstance(given, tuple):
            if not isinstance(y, str):
                raise ParameterError("validation must be a pair (X, y), unless y names a column")
            given = given, y
        if len(given) not in (2, 3):
            raise ParameterError("validation must be (X, y) or (X, y, sample_weight)")
        known = known._replace(encoding=with_means(known.encoding, self._datasets[0]))
        try:
            X, y, sample_weight = (*given, None)[:3]
            return self._prepare(X, y, sample_weight, known, False, cleanup)[0]
        except DataError as error:
            raise DataError(f"in the validation data: {error}") from None


def _validate(model: Model, held_out: Dataset, weights: ndarray) -> tuple[str, float]:
    totals = held_out.map(partial(metrics.measure_validation, model._replace(weights=weights)))
    if not totals["weight"]:
        raise DataError("there are too few rows to hold any out: raise validation_fraction")
    found = metrics.report(totals)
    if "mse" in found or "log_loss" in found:
        return "validation_loss", found["log_loss"] if "log_loss" in found else found["mse"] / 2
    return "validation_error", 1 - found["accuracy"]


def _observe(observer: Any, n_rows: int, row: dict[str, Any]) -> Any:
    return observer({**row, "rows": n_rows})


def _print_pass(row: dict[str, Any]) -> None:
    figures = (f"{name} {value:.6g}" for name, value in row.items() if isinstance(value, float))
    counts = (f"{name} {value}" for name, value in row.items() if isinstance(value, int))
    print(", ".join([*counts, *figures]), file=sys.stderr)
