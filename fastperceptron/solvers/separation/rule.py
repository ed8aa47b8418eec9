"""The joint rule with a margin, and the average of its weights."""

from itertools import count

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.shuffle import RowForm, subseed
from ...errors import NonFiniteError
from ...kernels.joint import Steps, run_epoch
from ...kernels.perceptron import NON_FINITE
from ...layouts.operations import ByClass
from ...simd.gemm import aligned
from ..driver import Epoch, Report, Solver
from ..state import Lagged, Settings, State
from ..textbook.standardising import standardise

LONGEST_ROW = 4  # times the usual ‖x‖²


def _by_class(weights: ndarray, n_dense: int) -> ByClass:
    is_sparse = n_dense < weights.shape[1] - 1
    shape = (
        len(weights),
        (n_dense + 8) & -8,
    )  # rows that start at cache lines are read twice as fast
    dense = aligned(shape[0] * shape[1]).reshape(shape)
    dense[:, :n_dense], dense[:, n_dense:] = weights[:, :n_dense], weights[:, -1:]
    return ByClass(dense, weights.T.copy() if is_sparse else np.empty((0, len(weights))))


def _joined(weights: ByClass, n_dense: int) -> ndarray:
    """Return (classes, features + 1), in Fortran order. For sparse rows it is a view."""
    dense, joined = weights
    if not len(joined):
        joined = np.empty((n_dense + 1, len(dense)))
    joined[:n_dense], joined[-1] = dense[:, :n_dense].T, dense[:, -1]
    return joined.T


class Rule:
    """A row of weights for each class, even if there are only two."""

    def __init__(
        self, weights: ndarray, n_dense: int, steps: Steps, lag: ndarray | None = None
    ) -> None:
        self.steps, self.count, self.updates, self._n_dense = steps, 0, 0, n_dense
        self._weights = _by_class(weights, n_dense)
        self._lag = ByClass(*map(np.zeros, (part.shape for part in self._weights)))
        if lag is not None:
            self._lag = _by_class(lag, n_dense)

    def cycle(self, block: Block, order: ndarray | None = None) -> int:
        """Visit each row once, and return the mistakes."""
        order = np.arange(block.rows.count) if order is None else order
        data = block.rows.layout, block.targets, block.weights, order
        scratch = np.empty(len(self._weights.dense))
        mistakes, updates = run_epoch(
            *data, self.steps, self._weights, self._lag, self.count, scratch
        )
        if mistakes == NON_FINITE:
            raise NonFiniteError
        self.count += len(order)
        self.updates += updates
        return mistakes

    @property
    def current(self) -> ndarray:
        """For sparse rows, this is a view that later steps change."""
        return _joined(self._weights, self._n_dense)

    @property
    def lag(self) -> ndarray:
        return _joined(self._lag, self._n_dense)

    @property
    def average(self) -> ndarray:
        average = self.lag * (-1 / max(self.count, 1))
        average += self.current
        return average


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    """The rule for one batch of a stream, in the standard coordinates of the rows so far."""
    state, _, scaling = yield from standardise(dataset, settings, state)
    assert scaling
    length, form = scaling.mean_norm or 1.0, RowForm(scaling, per_sample=False)
    steps = Steps(1.0, length, float(settings.fit_intercept), LONGEST_ROW * length)
    for number in count(state.passes):
        earlier = state.iterates if isinstance(state.iterates, Lagged) else None
        start = scaling.from_raw(earlier.current if earlier else state.weights)
        rule = Rule(start, dataset.n_dense, steps, earlier and scaling.from_raw(earlier.lag))
        rule.count = state.steps
        mistakes = yield Epoch(
            rule.cycle, form, subseed(settings.seed, number) if settings.shuffle else None
        )
        average, current, lag = map(scaling.to_raw, (rule.average, rule.current, rule.lag))
        updates = state.updates + rule.updates
        state = state._replace(
            weights=average, iterates=Lagged(current, lag), steps=rule.count, updates=updates
        )
        yield Report(state, {"mistakes": mistakes})
