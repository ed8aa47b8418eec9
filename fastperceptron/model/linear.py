"""A linear model, and what its scores mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import DataError
from ..features.schema import Schema
from ..features.term import Section
from ..kernels.scores import find_winners
from ..losses.base import Loss


def count_outputs(classes: ndarray | None) -> int:
    return 1 if classes is None or len(classes) == 2 else len(classes)


def winners(scores: ndarray) -> ndarray:
    """Return class numbers. A tie goes to the first class, and so does a lone score of zero."""
    if len(scores) == 1:
        return (scores[0] > 0).view(np.uint8)
    find_winners(np.ascontiguousarray(scores), found := np.empty(scores.shape[1], np.int64))
    return found


def shaped_weights(
    coef: Any, intercept: Any, shape: tuple[int, int], names: tuple[str, str]
) -> ndarray:
    """Check weights that the user gave, and lay them out with the intercept last."""
    weights = np.zeros(shape)
    for given, place, name in zip(
        (coef, intercept), (weights[:, :-1], weights[:, -1]), names, strict=True
    ):
        if given is None:
            continue
        values = np.asarray(given, float)
        is_flat = len(weights) == 1 and values.ndim <= place.ndim and values.size == place.size
        if not (values.shape == place.shape or is_flat or (place.ndim == 1 and values.ndim == 0)):
            raise DataError(f"{name} has the shape {values.shape}, but must have {place.shape}")
        if not np.isfinite(values).all():
            raise DataError(f"{name} holds NaN or inf")
        place[:] = values.reshape(place.shape) if values.ndim else values
    return weights


def mean_levels(schema: Schema, weights: ndarray) -> ndarray | None:
    """Return the mean weight of each category's levels, as (outputs, categories)."""
    pairs = zip(schema.terms, schema.places, strict=True)
    means = [weights[:, p.features].mean(axis=1) for t, p in pairs if t.section is Section.LEVELS]
    return np.stack(means, axis=1) if means else None


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Each `write_` method takes scores as (outputs, rows), and fills `out` a row for a row."""

    kind: str  # the estimator's name
    loss: Loss | None  # None: the perceptron
    classes: ndarray | None
    schema: Schema
    weights: ndarray  # (outputs, features + 1), the intercept last
    unseen_weights: ndarray | None = None  # of each category's unseen values. None: zero

    @property
    def has_probabilities(self) -> bool:
        return self.loss is not None and self.classes is not None

    @cached_property
    def scoring_weights(self) -> ndarray:
        """The weights for rows in which unseen values have features of their own."""
        if not (count := len(self.schema.level_terms)):
            return np.asfortranarray(self.weights)
        unseen = self.unseen_weights
        unseen = np.zeros((len(self.weights), count)) if unseen is None else unseen
        return np.asfortranarray(np.hstack([self.weights[:, :-1], unseen, self.weights[:, -1:]]))

    def write_scores(self, scores: ndarray, out: ndarray) -> None:
        out[:] = scores[0] if len(scores) == 1 else scores.T

    def write_predictions(self, scores: ndarray, out: ndarray) -> None:
        if self.classes is None:
            assert self.loss is not None
            self.loss.link(scores, out)
        elif len(scores) == 1 and out.dtype.kind in "iub" and self.classes.tolist() == [0, 1]:
            np.greater(scores[0], 0, out=out, casting="unsafe")
        else:
            self.classes.take(winners(scores), out=out, mode="clip")
