"""Rows that fit in memory, in coordinates where their values are near ±1."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from ...data import typical
from ...data.block import Block
from ...data.moments import block_moments
from ...data.rows import Rows
from ...data.sampling import Picked
from ...data.scaling import Scaling
from ...errors import NonFiniteError
from ...kernels.perceptron import find_leads
from ...runtime.threads import map_in_order
from ..state import Witness
from .scan import as_outputs

MAX_EXACT_SIZE = 1025  # weights, or rows where those are fewer
_ALIKE = 3  # columns within this factor of each other are taken to share a unit
_SHARE_WORK = 2**23  # multiplications that are worth a thread
_MOST_SHARES = 8

Result = TypeVar("Result")


def coordinates(block: Block, n_numeric: int, center: bool) -> Scaling:
    """Give values near ±1. Columns that are alike, as pixels are, keep their proportions."""
    few = block.rows.take(np.arange(0, block.rows.count, -(-block.rows.count // typical.ROWS)))
    shift, spreads = typical.centres_and_spreads(few)
    if not center and few.dense is not None:
        spreads += np.abs(shift)
    if (is_rare := spreads == 0)[:n_numeric].any():
        moments = block_moments(block)
        spreads[is_rare] = 1 / moments.scaling(n_numeric, center=False).scale[is_rare]
        spreads[is_rare & (moments.deviation == 0)] = 0
    if (is_used := spreads[:n_numeric] > 0).any():
        usual = np.median(spreads[:n_numeric][is_used])
        is_alike = (spreads < _ALIKE * usual) & (is_rare | (spreads > usual / _ALIKE))
        if is_alike[:n_numeric][is_used].sum() >= 0.8 * is_used.sum() > 8:
            spreads[is_alike] = usual
    spreads[spreads == 0], spreads[n_numeric:] = 1, 1
    scaling = Scaling(shift * center, 1 / spreads)
    lengths = few.take(np.arange(few.count), scaling).squared_lengths(1.0 * center)
    if not math.isfinite(usual_length := float(np.median(lengths))):
        raise NonFiniteError
    return scaling._replace(mean_norm=usual_length or 1.0)


class Answer(NamedTuple):
    weights: ndarray  # a row for each class, in standard coordinates
    is_separated: bool = False
    witness: Witness | None = None


class LabelledRows:
    """`targets` number the classes from 0."""

    def __init__(self, rows: Rows, targets: ndarray, n_classes: int, threads: int) -> None:
        self.rows, self.targets, self.n_classes, self.threads = rows, targets, n_classes, threads

    def take(self, picks: ndarray) -> "LabelledRows":
        return LabelledRows(
            self.rows.take(picks), self.targets[picks], self.n_classes, self.threads
        )

    def map(self, task: Callable[[int, int], Result], count: int) -> Iterator[Result]:
        """Share `count` of the rows among the threads. The task gets a start and a stop."""
        work = self.rows.entries * count // self.rows.count * (self.n_classes + 8)
        size = -(-count // min(1 + work // _SHARE_WORK, _MOST_SHARES))
        starts = range(0, count, size)
        threads = min(self.threads, len(starts))
        return map_in_order(lambda start: task(start, start + size), starts, threads)

    def margins(self, weights: ndarray, own: float = np.inf) -> ndarray:
        """Return by how much each row's class leads each class, as (classes, rows).

        Against its own class, a row gets `own`.
        """
        outputs = np.asfortranarray(as_outputs(weights))
        margins = np.empty((len(weights), self.rows.count))

        def fill(start: int, stop: int) -> None:
            scores, targets = self.rows.slice(start, stop).scores(outputs), self.targets[start:stop]
            if len(scores) == 1:
                scores = np.concatenate([np.zeros_like(scores), scores])
            places, part = (targets, np.arange(len(targets))), margins[:, start:stop]
            np.subtract(scores[places], scores, out=part)
            part[places] = own

        list(self.map(fill, self.rows.count))
        return margins

    def leads(self, weights: ndarray) -> ndarray:
        """Return by how much each row's class leads its best rival."""
        outputs, leads = np.asfortranarray(as_outputs(weights)), np.empty(self.rows.count)

        def fill(start: int, stop: int) -> None:
            scores = self.rows.slice(start, stop).scores(outputs)
            find_leads(scores, self.targets[start:stop], 0, leads[start:stop])

        list(self.map(fill, self.rows.count))
        return leads


class WorkingSet(LabelledRows):
    """`picked` holds the raw rows. `rows` are scaled, and `targets` are places in `classes`."""

    def __init__(
        self,
        picked: Picked,
        classes: ndarray,
        scaling: Scaling,
        fit_intercept: bool,
        seed: int,
        threads: int,
    ) -> None:
        self.picked, self.classes, self.scaling = picked, classes, scaling
        self.fit_intercept, self.seed = fit_intercept, seed
        rows, targets = picked.block.rows, picked.block.targets
        places = classes.searchsorted(targets).astype(targets.dtype)
        super().__init__(rows.take(np.arange(rows.count), scaling), places, len(classes), threads)
        self.rng = np.random.default_rng(seed)

    def part(self, picks: ndarray, places: ndarray | None = None) -> "WorkingSet":
        """Return some rows. `places` are those of the only classes that they have, in order."""
        classes = self.classes if places is None else self.classes[places]
        shared = self.scaling, self.fit_intercept, self.seed, self.threads
        return WorkingSet(self.picked.take(picks), classes, *shared)

    @cached_property
    def used_columns(self) -> ndarray:
        rows = self.rows
        is_used = np.zeros(rows.width, bool)
        if rows.dense is not None:
            idle = rows.dense[0] * self.fit_intercept
            for part in (rows.dense[:64], rows.dense):  # most data shows all its columns at once
                if not is_used[: rows.n_dense].all():
                    is_used[: rows.n_dense] = (part != idle).any(axis=0)
        if rows.sparse is not None:
            is_used[rows.sparse.indices] = True
        is_used[0] = True
        return np.flatnonzero(is_used)

    @property
    def is_wide(self) -> bool:
        """Whether even two classes have too many weights for a verdict to be promised."""
        return len(self.used_columns) >= MAX_EXACT_SIZE
