"""The last step of a fit: the start, the validation rows, the checkpoint and the solver's run."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .. import limits
from ..data.dataset import Dataset
from ..data.session import Session
from ..data.survey import Survey, survey_further
from ..errors import ConvergenceWarning, DataError, NonFiniteError, ParameterError, warn
from ..features.targets import Targets
from ..model import metrics
from ..model.checkpoint import Checkpoint
from ..model.effects import Effects
from ..model.fitted import Fitted
from ..model.linear import LinearModel, count_outputs, mean_levels, shaped_weights
from ..names import listing
from ..runtime.threads import lasting_threads
from ..solvers.monitor import Monitor, Run, train
from ..solvers.optimum.covariance import standard_errors
from ..solvers.selection.search import Selection
from ..solvers.state import Plateau, State
from .parameters import Parameters
from .penalty import Tuning

_RANDOM_START = 0.01
Observer = Callable[[dict[str, Any]], Any]


def _print_pass(row: dict[str, Any]) -> None:
    figures = (f"{name} {value:.6g}" for name, value in row.items() if isinstance(value, float))
    counts = (f"{name} {value}" for name, value in row.items() if isinstance(value, int))
    print(", ".join([*counts, *figures]), file=sys.stderr)


class Training(NamedTuple):
    estimator: Parameters
    session: Session
    survey: Survey
    dataset: Dataset
    previous: Fitted | None
    is_stream: bool
    tuning: Tuning = Tuning()

    @property
    def classes(self) -> ndarray | None:
        return self.survey.tally.classes if self.estimator._classifies else None

    def run(self, start: tuple[Any, Any], validation: Any, callback: Observer | None) -> Fitted:
        estimator, dataset, previous = self.estimator, self.dataset, self.previous
        self._require_classes()
        if dataset.threads > 1:
            self.session.enter_context(lasting_threads(dataset.threads))
        seed = previous.seed if previous else estimator._draw_seed()
        run, given = Run(self._first_state(start, seed), []), None
        selection = previous.selection if previous and self.is_stream else None
        try:
            given = None if validation is None else self._validation_data(validation)
            checkpoint = self._checkpoint(start, given)
            if checkpoint and (saved := checkpoint.resume(estimator._max_passes)):
                run, seed, selection = saved.run, saved.seed, saved.selection
            training = self._replace(tuning=self._tune(run.state, seed, selection))
            return training._train(run, seed, given, checkpoint, callback)
        except NonFiniteError:
            raise self._cause_of_overflow(given) from None

    def _train(
        self,
        run: Run,
        seed: int,
        held_out: Dataset | None,
        checkpoint: Checkpoint | None,
        callback: Observer | None,
    ) -> Fitted:
        estimator, dataset, objective = self.estimator, self.dataset, self.tuning.objective
        if held_out is None and estimator.early_stopping and not self.is_stream:
            dataset, held_out = dataset.split(estimator.validation_fraction, seed % 97 / 97)
        monitor = self._monitor(held_out, callback)
        if checkpoint:
            monitor = monitor._replace(checkpoint=lambda r: checkpoint.save(self._fitted(r, seed)))
        solver = estimator._solver(
            dataset, run.state, estimator._settings(seed, self.is_stream), objective
        )
        (run,) = train([solver], [run], dataset, monitor)
        if run.stop_reason == "max_iter" and not (self.is_stream or estimator._asks_for_all_passes):
            problem = f"the fit did not converge within its budget ({len(run.history)} passes"
            warn(f"{problem}; see max_iter)", ConvergenceWarning)
        fitted = self._fitted(run, seed)
        if objective and fitted.effects and (kind := self.tuning.covariance):
            errors = standard_errors(
                objective, dataset, run, fitted.effects.sums.mean, kind == "robust"
            )
            return fitted._replace(errors=errors)
        return fitted

    def _checkpoint(self, start: tuple[Any, Any], validation: Dataset | None) -> Checkpoint | None:
        if self.estimator.checkpoint is None or self.is_stream:
            return None
        settings = self.estimator._kind, self.estimator.get_params(), start
        size = self.session.resources.number_batch_bytes
        return Checkpoint(*settings, self.dataset, self.survey.schema, validation, size)

    def _tune(self, state: State, seed: int, selection: Selection | None) -> Tuning:
        estimator = self.estimator
        penalty, loss = estimator._penalty(), estimator._loss(self.classes)
        if penalty is None or loss is None:
            return Tuning()
        objective = penalty.objective(loss, bool(estimator.fit_intercept))
        if self.is_stream:
            earlier = self._earlier_effects
            return penalty.for_stream(objective, self.dataset, selection, earlier and earlier.sums)
        balances = isinstance(getattr(estimator, "class_weight", None), str)
        return penalty.tune(objective, self.dataset, len(state.weights), balances, seed, selection)

    @property
    def _earlier_effects(self) -> Effects | None:
        return self.previous.effects if self.previous and self.is_stream else None

    def _require_classes(self) -> None:
        tally = self.survey.tally
        present = tally.classes if self.is_stream else tally.classes[tally.weights > 0]
        if self.estimator._classifies and len(present) < 2:
            advice = ": pass classes= with the first batch" if self.is_stream else ""
            raise DataError(
                f"the labels hold only one class ({listing(present.tolist())}), and a classifier "
                f"needs two or more{advice}"
            )

    def _first_state(self, start: tuple[Any, Any], seed: int) -> State:
        outputs, width = count_outputs(self.classes), self.dataset.width
        limits.refuse_above(limits.MAX_WEIGHTS, outputs * width, "features × classes")
        if start[0] is not None or start[1] is not None:
            return State(
                shaped_weights(*start, (outputs, width + 1), ("coef_init", "intercept_init"))
            )
        if self.previous:
            state = self.previous.run.state
            state = state._replace(
                updates=state.updates * self.is_stream,
                plateau=Plateau(),
                witness=None,
                is_unbounded=False,
            )
            return state.moved(self.survey.moves) if self.survey.moves else state
        weights = np.zeros((outputs, width + 1))
        if self.estimator.init == "random":
            weights = np.random.default_rng(seed).normal(0, _RANDOM_START, weights.shape)
            weights[:, -1] *= self.estimator.fit_intercept
        return State(weights)

    def _validation_data(self, given: Any) -> Dataset:
        if not isinstance(given, tuple):
            if self.survey.label is None:
                raise ParameterError("validation must be a pair (X, y), unless y names a column")
            given = given, self.survey.label
        if len(given) not in (2, 3):
            raise ParameterError("validation must be (X, y) or (X, y, sample_weight)")
        X, *labels = (*given, None)[:3]
        schema, kind = self.dataset.with_means(self.survey.schema), self.estimator._kind
        try:
            source = self.session.open(X, schema.expected_names, labels)
            targets = Targets(self.estimator._classifies, labels[0], labels[1], self.classes)
            return Dataset.of(survey_further(self.session, source, targets, schema, kind, None))
        except DataError as error:
            raise DataError(f"in the validation data: {error}") from None

    def _monitor(self, held_out: Dataset | None, callback: Observer | None) -> Monitor:
        estimator, rows = self.estimator, {"rows": self.dataset.n_rows}

        def call_back(row: dict[str, Any], weights: ndarray) -> Any:
            assert callback
            own = weights[0] if self.classes is None else weights
            return callback(
                row | rows | {"coef": own[..., :-1].copy(), "intercept": own.T[-1].copy()}
            )

        observers = [lambda row, _: _print_pass(row | rows)] * bool(estimator.verbose)
        return Monitor(
            max_passes=1 if self.is_stream else estimator._max_passes,
            validate=partial(self._validate, held_out) if held_out else None,
            patience=estimator.n_iter_no_change if estimator.early_stopping else None,
            observers=[*observers, call_back] if callback else observers,
        )

    def _validate(self, held_out: Dataset, weights: ndarray) -> tuple[str, float]:
        model = self._model(weights, self.survey.schema)
        weight, total = held_out.map(partial(metrics.validation_totals, model)).tolist()
        if not weight:
            raise DataError("there are too few rows to hold any out: raise validation_fraction")
        return "validation_error" if model.loss is None else "validation_loss", total / weight

    def _model(self, weights: ndarray, schema: Any) -> LinearModel:
        estimator, classes = self.estimator, self.classes
        # A penalty makes an unseen level worth nothing. With none, any level may be at zero.
        objective = self.tuning.objective
        is_free = schema.level_terms and objective and not objective.is_penalised
        unseen = mean_levels(schema, weights) if is_free else None
        return LinearModel(
            estimator._kind, estimator._loss(classes), classes, schema, weights, unseen
        )

    def _fitted(self, run: Run, seed: int) -> Fitted:
        model = self._model(run.state.weights, self.dataset.with_means(self.survey.schema))
        found = Effects.measure(self.dataset, model, self._earlier_effects), self.tuning.selection
        return Fitted(model, run, seed, self.survey.class_totals, self.survey.label, *found)

    def _cause_of_overflow(self, validation: Dataset | None) -> DataError:
        """NaN and inf in the data are found through the results, and sought only now."""
        for dataset in filter(None, [self.dataset, validation]):
            dataset.require_finite()
        is_literal = self.estimator.learning_rate != "auto"
        advice = "lower learning_rate, or rescale the data" if is_literal else "rescale the data"
        return DataError(
            f"the weights or their sums overflowed float64: the values are too large; {advice}"
        )
