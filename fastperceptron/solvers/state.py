"""What a solver is given, and all that it needs to carry on, bit for bit."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..features.growth import Moves
from ..kernels.moments import read_records, write_records

_UNSEEN_COLUMN = np.array([[0.0], [0.0], [0.0], [1.0]])


class Settings(NamedTuple):
    """An estimator's parameters, checked and with their defaults resolved."""

    seed: int
    shuffle: bool
    fit_intercept: bool
    learning_rate: float | None  # None: chosen from the data
    is_stream: bool = False  # the data is one batch of many
    stops_early: bool = False  # the pass that does best on validation rows will be kept
    average: bool = False
    batch_size: int = 1
    tol: float | None = None  # None: never stop
    refines: bool = False  # go past `tol` where passes are cheap


class Lagged(NamedTuple):
    """The averaged perceptron. The mean of its weights over T steps is current − lag / T."""

    current: ndarray
    lag: ndarray


class Averaged(NamedTuple):
    """SGD at the automatic rate."""

    current: ndarray
    average: ndarray


class LastDescent(NamedTuple):
    """Gradient descent's best point so far, in standard coordinates."""

    origin: ndarray
    gradient: ndarray
    rate: float  # for the next step from there
    max_rate: float
    loss: float
    objective: float


class RunningMoments(NamedTuple):
    table: ndarray  # rows of each column's non-zero weight, mean, squared deviation and scale
    weight: float
    rows: float
    idle_norm: float = 0.0  # Σ weight·‖x‖² of any columns that the table leaves out

    @classmethod
    def of_nothing(cls, width: int) -> "RunningMoments":
        return cls(np.repeat(_UNSEEN_COLUMN, width, axis=1), 0.0, 0.0)


class Ledger(NamedTuple):
    """Running moments that a sparse stream updates in place, only where a batch has values."""

    records: ndarray  # for each column, its part of the table and the stream's weight at that time
    weight: float
    rows: float
    centred: ndarray  # columns
    norm: float  # Σ weight·‖x‖² in standard coordinates
    sizes: ndarray  # Σ|w| and Σw² of the model's weights

    def table_of(self, columns: ndarray) -> ndarray:
        """Count in the zeros that have come since each column was written."""
        read_records(self.records, columns, self.weight, table := np.empty((4, len(columns))))
        return table

    @property
    def table(self) -> ndarray:
        return self.table_of(np.arange(len(self.records)))

    def write(self, columns: ndarray, table: ndarray, weight: float) -> None:
        write_records(self.records, columns, weight, table)


class Plateau(NamedTuple):
    best: float = math.inf  # the objective to beat
    stalls: int = 0


class Witness(NamedTuple):
    rows: ndarray
    positive: int | None  # if they are of two classes, one of them


Iterates = Lagged | Averaged | LastDescent


def map_arrays(iterates: Any, change: Callable[[ndarray], ndarray]) -> Any:
    """Change each array of some iterates, all of which are laid out like the weights."""
    if iterates is None:
        return None
    return iterates._make(change(v) if isinstance(v, ndarray) else v for v in iterates)


class State(NamedTuple):
    """Solvers replace these arrays, and write into them only where there is a `Ledger`."""

    weights: ndarray  # (outputs, features + 1) in the columns' own units, the intercept last
    passes: int = 0
    steps: int = 0
    updates: int = 0
    iterates: Iterates | None = None
    moments: RunningMoments | Ledger | None = None
    plateau: Plateau = Plateau()
    witness: Witness | None = None
    is_unbounded: bool = False  # some weight has no finite optimum

    def moved(self, moves: Moves) -> "State":
        """Follow a schema that has grown. New features have zero weights."""
        moments = self.moments
        if moments:
            table = moves.applied(moments.table, _UNSEEN_COLUMN)
            moments = RunningMoments(table, moments.weight, moments.rows)
        return self._replace(
            weights=moves.applied_to_weights(self.weights),
            iterates=map_arrays(self.iterates, moves.applied_to_weights),
            moments=moments,
        )
