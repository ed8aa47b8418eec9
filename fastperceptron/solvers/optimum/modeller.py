"""Keeping a quadratic model of the objective, and deciding when to build a new one."""

import math
from dataclasses import dataclass, replace
from typing import Any

from numpy import ndarray

from ...data.block import Block
from ...data.moments import block_moments
from ...errors import NonFiniteError
from ...layouts.storage import EMPTY
from ...runtime.threads import Totals
from ..driver import Steps
from ..objective import Probe
from . import strategy
from .curvature import Curvature, Leverage
from .lasso import Lasso
from .lbfgs import QuasiNewton
from .local import Local, Point, Problem
from .sample import Sample, every_row

FAR = 0.02  # a step that gains more than this share of the objective changes the curvature too
_CAUTION = 1e-4  # see `Curvature`. More would hold back the long moves that heavy rows need
_STALE = 0.3  # of its first value, to which curvature may sink before `trust` no longer covers it
_MOST_STALE_LEVERAGE = 0.2  # of the 1 that a column has


@dataclass
class _CurvatureProbe:
    """Gathers what a model is built from, during a pass that is made anyway."""

    outputs: int
    wants_moments: bool
    leverage: Leverage | None  # None: draw no sample
    rate: float  # inf: draw every row
    seed: int
    room: int

    @property
    def norm(self) -> tuple[ndarray, ndarray, float] | None:
        return self.leverage[:3] if self.leverage and len(self.leverage.factors) else None

    def __call__(self, block: Block, traces: ndarray, norms: ndarray) -> Totals:
        found, curvatures = Totals(), traces / self.outputs if self.outputs > 1 else traces
        if self.wants_moments:
            found["moments"] = block_moments(block._replace(weights=curvatures))
        if self.leverage:
            if self.rate == math.inf:
                chances = every_row(block)
            elif not len(norms):
                chances = curvatures * (self.rate * self.leverage.base)
            else:
                chances = self.leverage.with_flat(block.rows, norms)
                chances *= curvatures
                chances *= self.rate
            found["sample"] = Sample.of(block, chances, self.seed, self.room)
        return found


def step_of(model: Lasso | QuasiNewton, here: Point) -> Steps[tuple[ndarray, float]]:
    """Return the step to a model's minimum, and the fall that it predicts."""
    step, gain = (yield from model.step(here)) if isinstance(model, Lasso) else model.step(here)
    if not math.isfinite(gain):
        raise NonFiniteError
    return step, abs(gain)


class Modeller:
    def __init__(
        self, problem: Problem, local: Local, flat: ndarray | None = None, is_even: bool = False
    ) -> None:
        """The other arguments are a first guess at the curvature, for drawing the first sample.

        If rows seem even in leverage, curvature alone draws it, which saves most of a pass.
        """
        self._draws_evenly = is_even
        self.problem, self.local, self.flat = problem, local, flat
        self.model: Any = None
        self.is_marching = False  # curvature collapses at every step, as an outlier saturates
        self.has_met_outliers = False
        self.age = 0  # steps since the model was built
        self._gains: list[float] = []  # predicted since its progress was last judged
        self._built_at = math.inf  # the objective then
        self._has_tested_flat = False  # the sample has any rows along which `flat` is not flat
        self._draws = 0
        self._plan = strategy.choose(problem)
        self._take_next_strategy()

    def _take_next_strategy(self) -> None:
        name, self._steps_left = self._plan.pop(0)
        self.strategy = strategy.STRATEGIES[name]
        self._rows = self.strategy.rows(self.problem)
        self._all_gains: list[float] = []  # predicted under this strategy

    @property
    def has_matrix_ahead(self) -> bool:
        return any(name == "matrix" for name, _ in self._plan)

    def go_on_to_matrix(self) -> None:
        self._plan, self._steps_left = [("matrix", math.inf)], 0

    @property
    def _takes_every_row(self) -> bool:
        dataset = self.problem.dataset
        fits = dataset.is_at_hand or dataset.n_rows <= dataset.rows_in_room
        return fits and 2 * self._rows >= dataset.n_rows

    def probe(self, weights: ndarray) -> Steps[Probe]:
        problem, local, leverage, rate = self.problem, self.local, None, math.inf
        if self._rows and not self._takes_every_row:
            if local.trusts_sample:
                local = yield from local.moved(Curvature(problem.objective.loss, weights))
            leverage = local.leverage(self.flat)
            if self._draws == 0 and self._draws_evenly:
                leverage = Leverage(EMPTY, EMPTY, 1 / local.moments.weight, 1.0)
            rate = min(self._rows, 0.8 * problem.dataset.rows_in_room) / leverage.total
        elif self._rows and not problem.dataset.is_at_hand:
            leverage = Leverage(EMPTY, EMPTY, 1.0, 1.0)
        self._has_tested_flat = self.flat is not None or self._takes_every_row
        self._draws += 1
        wants_moments = leverage is None or not self.strategy.is_whole_hessian
        seed, room = problem.seed + self._draws, problem.dataset.room
        return _CurvatureProbe(problem.outputs, wants_moments, leverage, rate, seed, room)

    def for_all_rows(self, problem: Problem) -> "Modeller":
        """Hand what a fit of some rows has shown to the fit of all."""
        local = Local(problem, self.local.curvature, self.local.moments, None, False)
        return Modeller(problem, local, self.flat, self.flat is None and self.local.is_even())

    def change_penalty(self, problem: Problem) -> None:
        """Keep the sample and its curvature."""
        self.problem, self.local = problem, replace(self.local, problem=problem)
        if (plan := strategy.choose(problem))[0][0] == self.strategy.name:
            self._plan = plan
            self._take_next_strategy()
        self.model = self.strategy.model(self.local, self.model)
        self.flat, self._gains, self.is_marching = self.model.flat, [], False

    def rebuild(self, here: Point) -> None:
        """The pass at `here` must have carried a probe."""
        dataset, found = self.problem.dataset, here.found.probed
        sample = dataset.of_block(found.pop("sample").joined()) if "sample" in found else dataset
        curvature = Curvature(self.problem.objective.loss, here.weights)
        moments = found["moments"] if "moments" in found else sample.map(curvature.moments)
        trusts = self.strategy.is_whole_hessian
        self.local = Local(self.problem, curvature, moments, sample if self._rows else None, trusts)
        previous, self.model = self.model, self.strategy.model(self.local, self.model)
        if isinstance(previous, QuasiNewton) and not (trusts or self.is_marching):
            self.model.inherit(previous)
        self.flat, self.age, self._gains, self._built_at = self.model.flat, 0, [], here.value

    def step(self, here: Point) -> Steps[tuple[ndarray, float]]:
        step, gain = yield from step_of(self.model, here)
        if gain > 2 * here.value and self.local.trusts_sample:  # more than there is to gain
            loss = self.problem.objective.loss
            cautious = yield from self.local.moved(Curvature(loss, here.weights, None, _CAUTION))
            step, gain = yield from step_of(self.strategy.model(cautious, None), here)
        self._gains.append(gain)
        self._all_gains.append(gain)
        self.age, self._steps_left = self.age + 1, self._steps_left - 1
        return step, gain

    @property
    def is_new(self) -> bool:
        return self.age == 1

    def is_stale(self, weights: ndarray) -> Steps[bool]:
        """Say whether the model may hold curvature that the objective lacks, or the reverse."""
        if self.flat is not None and not self._has_tested_flat:
            return True
        if self._draws == 1 and self._draws_evenly:
            if not self.local.is_even():  # an outlier, drawn by luck, would count many times over
                return True
            self._draws_evenly = False
        if self.is_new:
            return False
        return (yield from self.local.collapse(weights, _STALE))[0] > _MOST_STALE_LEVERAGE

    def wants_rebuilding(self, here: Point) -> Steps[bool]:
        """Decide for the end of the step that was last proposed."""
        own, gains, gain = self.strategy, self._gains, self._gains[-1]
        left = self._steps_left
        if left <= 0 or strategy.is_too_slow(self._all_gains, here.value, left):
            self._take_next_strategy()
            return True
        is_exact = self._takes_every_row and own.is_whole_hessian
        if not self.problem.objective.loss.is_quadratic:
            has_moved = here.value - gain < (1 - own.renewal) * self._built_at
            is_worth_it = own.is_whole_hessian or gain < FAR * here.value
            if self.is_marching or (has_moved and is_worth_it):
                return True
            if is_exact:  # plain Newton, until the matrix hardly changes any more
                return gain > 1e-5 * here.value or (len(gains) > 1 and gain > 0.01 * gains[-2])
        if len(gains) <= own.patience or gain <= 0.1 * gains[-1 - own.patience]:
            return False
        del gains[:-1]
        if (yield from self.is_stale(here.weights)):
            return True
        had_room = 0 < self._rows < self.problem.dataset.rows_in_room and not self._takes_every_row
        self._rows *= 3
        return had_room
