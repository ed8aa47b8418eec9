"""Metrics that merge with +, so that they stream in flat memory."""

import math
import operator
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.reader import Plan
from ..data.sources.base import Source
from ..errors import DataError, NonFiniteError
from ..kernels.losses import differentiate_scores
from .model import LOGISTIC, Model, loss_for, winners
from .predict import map_scores

_MOST_BINS = 2**17
_MOST_CONFUSION_CLASSES = 256


@dataclass
class Ranking:
    """Counts of each class in bins of the score. A bin is the score's leading bits.

    Bins are single scores until there are too many, and then grow only as far as they must, so they
    follow the scores wherever those lie.
    """

    keys: ndarray
    counts: ndarray  # (2, bins)
    dropped_bits: int = 0

    @classmethod
    def of(cls, scores: ndarray, is_positive: ndarray) -> "Ranking":
        bits = (scores + 0.0).view(np.int64)  # −0 becomes 0
        keys = bits ^ ((bits >> 63) & (2**63 - 1))  # ordered as the floats are
        parts = np.sort(keys.compress(~is_positive)), np.sort(keys.compress(is_positive))
        counts = np.zeros((2, len(keys)), np.int64)
        counts[0, : len(parts[0])] = counts[1, len(parts[0]) :] = 1
        return cls._merged(np.concatenate(parts), counts, 0)

    @classmethod
    def _merged(cls, keys: ndarray, counts: ndarray, dropped_bits: int) -> "Ranking":
        order = keys.argsort(kind="stable")  # two sorted runs: a single merge
        keys = keys[order]
        while np.count_nonzero(changes := keys[1:] != keys[:-1]) > _MOST_BINS:
            keys, dropped_bits = keys >> 2, dropped_bits + 2
        last = np.append(np.flatnonzero(changes), len(keys) - 1)
        running = counts.take(order, axis=1).cumsum(axis=1).take(last, axis=1)
        return cls(keys[last], np.diff(running, prepend=0), dropped_bits)

    def __add__(self, other: "Ranking") -> "Ranking":
        bits = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate([part.keys >> (bits - part.dropped_bits) for part in (self, other)])
        return self._merged(keys, np.concatenate([self.counts, other.counts], axis=1), bits)

    def auc(self) -> float | None:
        negatives, positives = self.counts.astype(float)
        pairs = negatives.sum() * positives.sum()
        return (
            float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs)
            if pairs
            else None
        )


class Spread(NamedTuple):
    weight: float
    mean: float
    squares: float  # about the mean

    def __add__(self, other: "Spread") -> "Spread":  # type: ignore[override]
        weight, gap = self.weight + other.weight, other.mean - self.mean
        step = gap * other.weight / (weight or 1)
        return Spread(
            weight, self.mean + step, self.squares + other.squares + gap * step * self.weight
        )


class Totals(dict[str, Any]):
    def __add__(self, other: "Totals") -> "Totals":
        return Totals({name: total + other[name] for name, total in self.items()})


def _weighted_sum(values: ndarray, block: Block) -> float:
    return float((values * block.weights if len(block.weights) else values).sum())


def measure(model: Model, block: Block, scores: ndarray, wanted: str) -> Totals:
    """`wanted` is "score", "loss" (which adds the log loss) or "everything"."""
    count, targets = block.rows.count, block.targets
    weight = float(block.weights.sum()) if len(block.weights) else count
    totals = Totals(rows=count, weight=weight)
    if model.classes is None:
        errors, mean = np.abs(scores[0] - targets), _weighted_sum(targets, block) / (weight or 1)
        totals["spread"] = Spread(weight, mean, _weighted_sum((targets - mean) ** 2, block))
        totals.update(
            absolute=_weighted_sum(errors, block), squared=_weighted_sum(errors**2, block)
        )
        return totals
    predicted, k = winners(scores), len(model.classes)
    totals["right"] = _weighted_sum(predicted == targets, block)
    if wanted == "everything" and k <= _MOST_CONFUSION_CLASSES:
        cells = targets.astype(np.intp) * k + predicted
        totals["confusion"] = np.bincount(cells, minlength=k * k).reshape(k, k)
    if wanted == "everything" and k == 2:
        totals["ranking"] = Ranking.of(scores[0], targets == 1)
    if wanted != "score" and model.kind == LOGISTIC:
        losses = np.empty(count)
        differentiate_scores(loss_for(model.classes), targets, scores, losses, np.empty(count))
        totals["loss"] = _weighted_sum(losses, block)
    return totals


def measure_source(
    model: Model, wanted: str, source: Source, plan: Plan, partitions: Sequence[int] | None = None
) -> Totals:
    def finish(batch: Any, block: Block, scores: ndarray) -> Totals:
        return measure(model, block, scores, wanted)

    with closing(map_scores(model.weights, source, plan, finish, partitions)) as parts:
        if (first := next(parts, None)) is None:
            raise DataError("the data has no rows")
        return reduce(operator.add, parts, first)


def measure_validation(model: Model, block: Block) -> Totals:
    if (scores := block.rows.finite_scores(model.weights)) is None:
        raise NonFiniteError
    return measure(model, block, scores, "loss")


def report(totals: Totals) -> dict[str, Any]:
    weight = totals["weight"]
    if not weight:
        raise DataError("no row has any weight")
    metrics: dict[str, Any] = {"rows": totals["rows"]}
    if "spread" in totals:
        squared, variation = totals["squared"], totals["spread"].squares
        r2 = 1 - squared / variation if variation else float(squared == 0)
        errors = {"mse": squared / weight, "rmse": math.sqrt(squared / weight)}
        return metrics | errors | {"mae": totals["absolute"] / weight, "r2": r2}
    metrics["accuracy"] = totals["right"] / weight
    if "loss" in totals:
        metrics["log_loss"] = totals["loss"] / weight
    if "ranking" in totals:
        names = "true_negatives", "false_positives", "false_negatives", "true_positives"
        metrics["auc"] = totals["ranking"].auc()
        metrics.update(zip(names, totals["confusion"].ravel().tolist(), strict=True))
    if "confusion" in totals:
        metrics["confusion"] = totals["confusion"].tolist()
    return metrics
