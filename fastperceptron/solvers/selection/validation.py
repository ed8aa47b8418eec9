"""Held-out losses. Each fold follows its own path of penalties, and all share every read."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block, join_blocks
from ...data.dataset import Dataset, copied
from ...data.folds import AllBut, by_fold, in_folds
from ...data.moments import Moments, number_moments
from ...errors import DataError, NonFiniteError
from ...features import class_weights
from ...features.labels import Tally
from ...losses.base import Loss, differentiate_scores
from ...runtime.threads import Totals
from .. import narrowing
from ..driver import Solver, Tasks, drive, relay
from ..objective import Evaluate, Objective, evaluate_together
from ..optimum import strategy
from ..optimum.curvature import score_pieces
from ..optimum.local import Problem
from ..optimum.solver import Path

# These rank the strengths. A descent's last step, which it does not check, gains two digits more.
_CHEAP_TOL, _NEWTON_TOL, _LBFGS_TOL = 1e-6, 3e-3, 2e-2
_MOST_PASSES = 1000  # for one fold and one strength
_MOST_STACKED_OUTPUTS = 8  # of a model. More fill a matrix product by themselves
_COPIES_OF_WEIGHTS = 16  # that a descent holds


class Plan(NamedTuple):
    objective: Objective  # at C = 1
    outputs: int
    cv: Any  # a number of folds, a column of groups, or pairs of training and test rows
    standardizes: bool
    balances_classes: bool
    tol: float | None  # None: enough to rank the strengths
    seed: int


@dataclass
class _SharedRead:
    """The folds' tasks for one pass. Their evaluations go through one matrix of weights."""

    masks: Sequence[AllBut]
    alone: Tasks
    stacked: dict[int, Evaluate]
    weights: Any

    @classmethod
    def of(cls, masks: Sequence[AllBut], tasks: Tasks) -> "_SharedRead":
        stacked = {
            k: task
            for k, task in tasks.items()
            if isinstance(task, Evaluate) and len(task.weights) <= _MOST_STACKED_OUTPUTS
        }
        weights = (
            np.asfortranarray(np.vstack([t.weights for t in stacked.values()])) if stacked else None
        )
        return cls(masks, {k: t for k, t in tasks.items() if k not in stacked}, stacked, weights)

    def __call__(self, block: Block) -> Totals:
        found = Totals({k: task(self.masks[k].mask(block)) for k, task in self.alone.items()})
        if self.stacked:
            row_weights = np.empty((len(self.stacked), block.rows.count))
            for k, out in zip(self.stacked, row_weights, strict=True):
                self.masks[k].weights(block, out)
            given = list(self.stacked.values()), self.weights, block._replace(groups=None)
            found.update(zip(self.stacked, evaluate_together(*given, row_weights), strict=True))
        return found


class _Part(NamedTuple):
    tally: Tally
    moments: Moments

    def __add__(self, other: "_Part") -> "_Part":  # type: ignore[override]
        return _Part(self.tally + other.tally, self.moments + other.moments)


def _parts(
    classes: ndarray | None,
    n_numeric: int,
    plain: Callable[[Block], Block],
    count: int,
    block: Block,
) -> Totals:
    found = Totals()
    for fold in range(count):
        own = block._replace(weights=block.full_weights() * (block.groups == fold))
        found[fold] = _Part(
            Tally.of(classes, own.targets, own.weights), number_moments(n_numeric, plain(own))
        )
    return found


def _held_out(
    loss: Loss, models: dict[int, tuple[ndarray, ndarray]], count: int, block: Block
) -> Totals:
    """Return each fold's summed loss under its `count` stacked models, and then its weight."""
    found = Totals()
    for fold, own in by_fold(block, list(models)):
        weights, is_known = models[fold]
        for piece in score_pieces(own, 4 * len(weights)):
            row_weights = piece.full_weights()
            if not is_known.all():  # a class that the model never met would only add noise
                row_weights = row_weights * is_known.take(piece.targets)
            losses, unused = np.empty((2, count + 1, len(row_weights)))
            losses[-1] = 1.0
            for k, scores in enumerate(np.split(piece.rows.scores(weights), count)):
                differentiate_scores(loss, piece.targets, scores, losses[k], unused[k])
            found += Totals({fold: np.einsum("ki,i->k", losses, row_weights)})
    return found


def _ranking_tol(problem: Problem) -> float:
    if strategy.has_cheap_steps(problem):
        return _CHEAP_TOL
    takes_newton_steps = problem.objective.l1 or strategy.choose(problem)[0][0] == "matrix"
    return _NEWTON_TOL if takes_newton_steps else _LBFGS_TOL


class _Fold(NamedTuple):
    mask: AllBut
    path: Path
    objective: Objective
    is_known: ndarray  # for each class

    def solve(self, strengths: Sequence[float]) -> Solver:
        """Yield the progress, and after it the weights for each strength."""
        for strength in strengths:
            steps = self.path.minimise(self.objective.times(1 / strength))
            yield from relay(steps, lambda progress: progress, _MOST_PASSES)
            yield self.path.weights


class Validator:
    def __init__(self, plan: Plan, dataset: Dataset, wants_moments: bool) -> None:
        self._plan, self._schema, classes = plan, dataset.encoder.schema, dataset.tally.classes
        dataset, count = in_folds(dataset, plan.cv, plan.seed)
        known = (
            classes if len(classes) > 1 else None,
            dataset.n_numeric * (wants_moments or plan.standardizes),
        )
        parts = dataset.map(partial(_parts, *known, dataset.unweighted_by_class(), count), 2)
        parts = Totals(
            {fold: parts[fold] for fold in sorted(parts) if parts[fold].tally.weights.any()}
        )
        if len(parts) < 2:
            raise DataError("cross-validation needs rows in two or more folds: see cv")
        self.moments: Moments = reduce(operator.add, parts.values()).moments  # of the numbers
        self.scale = self._scale(self.moments)
        if narrowing.may_pay(dataset):
            narrow = narrowing.narrowed(
                dataset, join_blocks(dataset.map(copied)), np.empty(0, int)
            )[0]
            dataset = narrow if narrowing.pays(dataset, narrow) else dataset
        self.dataset, size = dataset, plan.outputs * (dataset.width + 1) * len(parts)
        blank = np.zeros((dataset.width + 1, plan.outputs), bool)
        problem = Problem(plan.objective, dataset, blank, plan.seed)
        self.is_cheap = strategy.has_cheap_steps(problem)
        self._tol = _ranking_tol(problem) if plan.tol is None else plan.tol
        # Very wide models take turns, and are measured at once, so that few are held at a time.
        self._takes_turns = _COPIES_OF_WEIGHTS * size > 2 * dataset.room
        self._strengths_at_once = max(dataset.room // (2 * size), 1)
        self._folds = [
            self._fold(
                fold, reduce(operator.add, (parts[k] for k in parts if k != fold)), len(parts)
            )
            for fold in parts
        ]

    def _scale(self, moments: Moments) -> ndarray | None:
        standardizes = self._plan.standardizes
        return self._schema.unit_scales(moments.mean, moments.variance) if standardizes else None

    def _fold(self, fold: int, training: _Part, n_folds: int) -> _Fold:
        plan, dataset, tally, factors = self._plan, self.dataset, training.tally, None
        if len(tally.classes) > 1 and np.count_nonzero(tally.weights) < 2:
            raise DataError(
                "cross-validation cannot train on one class, and all the rows of the others are in "
                "one fold: give C as a number, or see cv"
            )
        if plan.balances_classes:
            assert dataset.encoder.targets and dataset.encoder.targets.class_factors is not None
            earlier = dataset.encoder.targets.class_factors
            factors = class_weights.balanced(tally.weights / earlier) / earlier
            tally = tally._replace(weights=tally.weights * factors)
        mask, shape = AllBut(fold, factors), (dataset.width + 1, plan.outputs)
        room = dataset.room if self._takes_turns else 2 * dataset.room // n_folds
        own = dataset._replace(tally=tally, holdout=mask, room=room)
        if dataset.block:
            own = own.of_block(mask.mask(dataset.block))
        objective = plan.objective._replace(scale=self._scale(training.moments)).within(
            dataset.places
        )
        path = Path(own, np.zeros(shape), self._tol, plan.seed)
        return _Fold(mask, path, objective, tally.weights > 0)

    def _measure(self, folds: Sequence[_Fold], strengths: Sequence[float]) -> Totals:
        found: list[list[ndarray]] = [[] for _ in folds]
        share = partial(_SharedRead.of, [fold.mask for fold in folds])
        for k, message in drive([fold.solve(strengths) for fold in folds], self.dataset, share):
            if isinstance(message, ndarray):
                found[k].append(message)
        models = {
            fold.mask.fold: (np.hstack(own).T, fold.is_known)
            for fold, own in zip(folds, found, strict=True)
        }
        if self._takes_turns:
            folds[0].path.forget()
        task = partial(_held_out, self._plan.objective.loss, models, len(strengths))
        return self.dataset.map(task, len(strengths))

    def losses(self, strengths: Sequence[float]) -> list[tuple[float, float]]:
        """Return the mean held-out loss at each C, with its standard error over the folds."""
        turns = [[fold] for fold in self._folds] if self._takes_turns else [self._folds]
        found: list[tuple[float, float]] = []
        for start in range(0, len(strengths), self._strengths_at_once):
            some = strengths[start : start + self._strengths_at_once]
            totals = reduce(operator.add, (self._measure(folds, some) for folds in turns))
            table = np.array([totals[fold] for fold in sorted(totals) if totals[fold][-1]])
            if len(table) < 2:
                raise DataError("the folds share too few classes to be compared: see cv")
            if not np.isfinite(table).all():
                raise NonFiniteError
            sums, weights = table[:, :-1], table[:, -1:]
            means = sums.sum(axis=0) / weights.sum()
            variances = (weights * (sums / weights - means) ** 2).sum(axis=0) / weights.sum()
            found += zip(
                means.tolist(), np.sqrt(variances / (len(table) - 1)).tolist(), strict=True
            )
        return found
