"""What passes between a solver and whoever runs it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..data.dataset import Dataset


class Settings(NamedTuple):
    """An estimator's parameters, checked and with their defaults resolved."""

    seed: int
    shuffle: bool
    fit_intercept: bool
    learning_rate: float | None  # None: chosen from the data
    average: bool = False
    l1: float = 0.0  # the objective is Σ loss + l1·‖w‖₁ + ½·l2·‖w‖²
    l2: float = 0.0
    batch_size: int = 1
    tol: float | None = None  # None: never stop
    refines: bool = False  # go past `tol` where passes are cheap
    streaming: bool = False  # the data is one batch of many


@dataclass
class State:
    """All that a solver needs to carry on, bit for bit."""

    weights: ndarray  # (outputs, features + 1) in the columns' own units, the intercept last
    passes: int = 0
    steps: int = 0
    updates: int = 0
    # Iterates and averages, laid out like `weights`.
    iterates: dict[str, ndarray] = field(default_factory=dict)
    # The columns' running moments: rows of non-zero weight, mean, spread and scale.
    columns: ndarray | None = None
    scalars: dict[str, float] = field(default_factory=dict)
    witness: ndarray | None = None
    witness_class: int | None = None

    def copy(self) -> "State":
        """Copy all but the witness. Solvers replace arrays and never write into them."""
        counts = self.passes, self.steps, self.updates
        return State(self.weights, *counts, dict(self.iterates), self.columns, dict(self.scalars))

    def widen(self, width: int) -> None:
        """Append features with zero weights."""
        known = self.weights.shape[1] - 1
        if width > known:
            places = np.full(width - known, known)
            self.weights = np.insert(self.weights, places, 0.0, axis=1)
            self.iterates = {k: np.insert(v, places, 0.0, axis=1) for k, v in self.iterates.items()}
            if self.columns is not None:
                self.columns = np.insert(self.columns, places, [[0.0], [0.0], [0.0], [1.0]], axis=1)


class Report(NamedTuple):
    figures: dict[str, Any]  # a row of the history
    verdict: str | None = None  # set when the solver is done


Reports = Generator[Report, None, None]  # one after each pass
Solver = Callable[[Dataset, State], Reports]
