"""Metrics that merge with +, so that they stream in flat memory."""

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.encoder import Encoder
from ..data.moments import Variation
from ..data.reader import Reader
from ..data.rows import score_rounding
from ..data.session import Session
from ..errors import DataError, NonFiniteError
from ..features.targets import Targets
from ..losses.base import differentiate_scores
from ..runtime.threads import Totals
from .drift import unseen_shares, warn_of_drift
from .linear import LinearModel, winners
from .predict import Scored, for_each_score, open_for_scoring

_MOST_BINS = 2**17
_MOST_CONFUSION_CLASSES = 256


@dataclass
class Ranking:
    """The weight of each class in bins of the score. A bin is the score's leading bits.

    Bins are single scores until there are too many, and then grow only as far as they must, so they
    follow the scores wherever those lie.
    """

    keys: ndarray
    counts: ndarray  # (2, bins)
    dropped_bits: int = 0

    @classmethod
    def of(cls, scores: ndarray, is_positive: ndarray, weights: ndarray) -> "Ranking":
        bits = (scores + 0.0).view(np.int64)  # −0 becomes 0
        keys = bits ^ ((bits >> 63) & (2**63 - 1))  # ordered as the floats are
        if len(weights):
            return cls._merged(keys, np.array([weights * ~is_positive, weights * is_positive]), 0)
        parts = np.sort(keys.compress(~is_positive)), np.sort(keys.compress(is_positive))
        counts = np.zeros((2, len(keys)))
        counts[0, : len(parts[0])] = counts[1, len(parts[0]) :] = 1
        return cls._merged(np.concatenate(parts), counts, 0)

    @classmethod
    def _merged(cls, keys: ndarray, counts: ndarray, dropped_bits: int) -> "Ranking":
        order = keys.argsort(kind="stable")  # two sorted runs: a single merge
        keys = keys[order]
        while np.count_nonzero(changes := keys[1:] != keys[:-1]) > _MOST_BINS:
            keys, dropped_bits = keys >> 2, dropped_bits + 2
        firsts = np.append(0, np.flatnonzero(changes) + 1)
        bins = np.append(0, changes.cumsum())
        sums = [np.bincount(bins, own.take(order)) for own in counts]
        return cls(keys[firsts], np.array(sums), dropped_bits)

    def __add__(self, other: "Ranking") -> "Ranking":
        bits = max(self.dropped_bits, other.dropped_bits)
        keys = np.concatenate([part.keys >> (bits - part.dropped_bits) for part in (self, other)])
        return self._merged(keys, np.concatenate([self.counts, other.counts], axis=1), bits)

    def auc(self) -> float | None:
        negatives, positives = self.counts
        pairs = negatives.sum() * positives.sum()
        return (
            float((positives * (negatives.cumsum() - negatives / 2)).sum() / pairs)
            if pairs
            else None
        )

    def average_precision(self) -> float | None:
        """The precision at each positive row's score, averaged over those rows."""
        negatives, positives = self.counts[:, ::-1]
        found, has_any = positives.cumsum(), positives > 0
        precisions = found[has_any] / (found + negatives.cumsum())[has_any]
        return float((precisions * positives[has_any]).sum() / found[-1]) if found[-1] else None


def _weighted_sum(values: ndarray, block: Block) -> float:
    return float((values * block.weights if len(block.weights) else values).sum())


def _measure(model: LinearModel, block: Block, scores: ndarray, is_detailed: bool) -> Totals:
    targets, weight = block.targets, block.total_weight
    totals = Totals(weight=weight)
    if model.classes is None:
        model.write_predictions(scores, predicted := np.empty(len(targets)))
        errors = np.abs(predicted - targets)
        totals["variation"] = Variation.of(targets, block.weights)
        totals.update(
            absolute=_weighted_sum(errors, block), squared=_weighted_sum(errors**2, block)
        )
        return totals
    predicted, k = winners(scores), len(model.classes)
    totals["right"] = _weighted_sum(predicted == targets, block)
    if is_detailed and k <= _MOST_CONFUSION_CLASSES:
        cells = targets.astype(np.intp) * k + predicted
        totals["confusion"] = np.bincount(
            cells, block.weights if len(block.weights) else None, k * k
        ).reshape(k, k)
    if is_detailed and k == 2:
        totals["ranking"] = Ranking.of(scores[0], targets == 1, block.weights)
    if is_detailed and model.loss is not None:
        totals["loss"] = _loss(model, block, scores)
    return totals


def _loss(model: LinearModel, block: Block, scores: ndarray) -> float:
    """This overwrites the scores."""
    losses, curvatures = np.empty((2, block.rows.count))
    differentiate_scores(model.loss, block.targets, scores, losses, curvatures)
    return _weighted_sum(losses, block)


def validation_totals(model: LinearModel, block: Block) -> ndarray:
    """Return the block's weight, and its loss or, for the perceptron, that of its mistakes."""
    weights = model.scoring_weights
    if (scores := block.rows.defined_scores(weights, score_rounding(weights))) is None:
        raise NonFiniteError
    if model.loss is None:
        return np.array(
            [block.total_weight, _weighted_sum(winners(scores) != block.targets, block)]
        )
    return np.array([block.total_weight, _loss(model, block, scores)])


def _measure_shard(
    reader: Reader, encoder: Encoder, model: LinearModel, is_detailed: bool
) -> Totals:
    def finish(scored: Scored) -> Totals:
        return _measure(model, scored.block, scored.scores, is_detailed)

    def added(parts: Any) -> Totals:
        return reduce(operator.add, parts, Totals())

    return operator.add(*for_each_score(reader, encoder, model.scoring_weights, finish, added))


def evaluate(
    session: Session, model: LinearModel, X: Any, y: Any, sample_weight: Any, is_detailed: bool
) -> dict[str, Any]:
    """Without `is_detailed` a classifier gets only accuracy, and unknown labels are wrong."""
    targets = Targets(
        model.classes is not None, y, sample_weight, model.classes, tolerant=not is_detailed
    )
    _, executor, encoder = open_for_scoring(session, model, X, targets)
    totals = (
        Totals()
        if executor.n_rows == 0
        else executor.run(_measure_shard, encoder, model, is_detailed)
    )
    if "rows" not in totals:
        raise DataError("the data has no rows")
    assert encoder.targets is not None
    encoder.targets.check_length(totals["rows"])
    warn_of_drift(encoder.schema, totals)
    return _report(totals) | {"unseen": unseen_shares(encoder.schema, totals)}


def _report(totals: Totals) -> dict[str, Any]:
    weight = totals["weight"]
    if not weight:
        raise DataError("no row has any weight")
    metrics: dict[str, Any] = {"rows": totals["rows"]}
    if "variation" in totals:
        squared, variation = totals["squared"], float(totals["variation"].variance) * weight
        r2 = 1 - squared / variation if variation else float(squared == 0)
        errors = {"mse": squared / weight, "rmse": math.sqrt(squared / weight)}
        return metrics | errors | {"mae": totals["absolute"] / weight, "r2": r2}
    metrics["accuracy"] = totals["right"] / weight
    if "loss" in totals:
        metrics["log_loss"] = totals["loss"] / weight
    if "ranking" in totals:
        names = "true_negatives", "false_positives", "false_negatives", "true_positives"
        metrics["auc"] = totals["ranking"].auc()
        metrics["average_precision"] = totals["ranking"].average_precision()
        metrics.update(zip(names, totals["confusion"].ravel().tolist(), strict=True))
    if "confusion" in totals:
        metrics["confusion"] = totals["confusion"].tolist()
    return metrics
