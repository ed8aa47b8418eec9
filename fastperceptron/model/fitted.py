"""What a fit leaves behind."""

from typing import NamedTuple

from numpy import ndarray

from ..solvers.monitor import Run
from ..solvers.optimum.covariance import StandardErrors
from ..solvers.selection.search import Selection
from .effects import Effects
from .linear import LinearModel


class Fitted(NamedTuple):
    """An estimator swaps this in whole, so a failed fit leaves the old one untouched."""

    model: LinearModel
    run: Run
    seed: int
    class_totals: ndarray | None = None  # the weight of each class seen so far
    label: str | None = None  # the column that held the labels
    effects: Effects | None = None
    selection: Selection | None = None
    errors: StandardErrors | None = None

    def following(self, earlier: "Fitted") -> "Fitted":
        """Take over the replaced fit's history. A copy would make streams quadratic."""
        history = earlier.run.history
        history += [row | {"pass": len(history) + row["pass"]} for row in self.run.history]
        return self._replace(run=self.run._replace(history=history))
