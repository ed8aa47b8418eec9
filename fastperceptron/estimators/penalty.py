"""From the parameters of the penalty to an objective: choosing C, and standardising."""

from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..data.dataset import Dataset
from ..errors import ParameterError
from ..losses.base import Loss
from ..model.effects import ColumnSums, column_sums
from ..solvers.objective import Objective
from ..solvers.selection.search import Selection, choose
from ..solvers.selection.validation import Plan


class Tuning(NamedTuple):
    objective: Objective | None = None
    selection: Selection | None = None
    covariance: str | None = None


class Penalty(NamedTuple):
    strengths: float | list[float] | None  # C. None: search for it
    l1_ratio: float
    standardizes: bool
    cv: Any
    tol: float | None  # of the folds' models
    covariance: str | None

    def objective(self, loss: Loss, fit_intercept: bool) -> Objective:
        """Return it at C = 1."""
        return Objective(loss, fit_intercept, self.l1_ratio, 1 - self.l1_ratio)

    def resolved(self, selection: Selection | None) -> float:
        if isinstance(self.strengths, float):
            return self.strengths
        if selection is None:
            raise ParameterError("only fit can choose C: call it first, or give C as a number")
        return selection.best

    def tune(
        self,
        objective: Objective,
        dataset: Dataset,
        outputs: int,
        balances_classes: bool,
        seed: int,
        selection: Selection | None,
    ) -> Tuning:
        """`selection` is what a checkpoint has chosen already."""
        if self.covariance:
            size = outputs * (dataset.width + 1)
            limits.refuse_above(limits.MAX_COVARIANCE_WEIGHTS, size, "weights, for covariance")
        if not (selection or isinstance(self.strengths, float)):
            plan = Plan(
                objective, outputs, self.cv, self.standardizes, balances_classes, self.tol, seed
            )
            selection, scale = choose(plan, dataset, self.strengths)
            objective = objective._replace(scale=scale)
        elif self.standardizes:
            moments = dataset.moments_of_numbers()
            scale = dataset.encoder.schema.unit_scales(moments.mean, moments.variance)
            objective = objective._replace(scale=scale)
        return Tuning(objective.times(1 / self.resolved(selection)), selection, self.covariance)

    def for_stream(
        self,
        objective: Objective,
        dataset: Dataset,
        selection: Selection | None,
        earlier: ColumnSums | None,
    ) -> Tuning:
        """A stream keeps any C that `fit` chose, and standardises by all the rows so far."""
        objective = objective.times(1 / self.resolved(selection))
        if self.standardizes and dataset.n_numeric:
            so_far = column_sums(dataset, dataset.encoder.schema, earlier)
            batch = dataset.moments_of_numbers()
            pairs = (so_far.mean, batch.mean), (so_far.variance, batch.variance)
            # A table's sparse numbers have no running sums.
            means, variances = (np.append(known, own[len(known) :]) for known, own in pairs)
            objective = objective._replace(
                scale=dataset.encoder.schema.unit_scales(means, variances)
            )
        return Tuning(objective, None if isinstance(self.strengths, float) else selection)
