"""A linear model, and what its scores mean."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..data.encoding import Encoding
from ..data.rows import frozen
from ..kernels import stable
from ..kernels.classes import find_winners
from ..kernels.losses import LogLoss, Loss, SoftmaxLoss, SquaredLoss

PERCEPTRON, LOGISTIC, REGRESSOR = "Perceptron", "LogisticPerceptron", "PerceptronRegressor"


def count_outputs(classes: ndarray | None) -> int:
    return 1 if classes is None or len(classes) == 2 else len(classes)


def loss_for(classes: ndarray | None) -> Loss:
    if classes is None:
        return SquaredLoss()
    return LogLoss(np.arange(1, 2)) if len(classes) == 2 else SoftmaxLoss(len(classes))


def winners(scores: ndarray) -> ndarray:
    """Return class numbers. A tie goes to the first class, and so does a lone score of zero."""
    if len(scores) == 1:
        return (scores[0] > 0).view(np.uint8)
    find_winners(np.ascontiguousarray(scores), found := np.empty(scores.shape[1], np.int64))
    return found


class Model(NamedTuple):
    """Each `write_` method takes scores as (outputs, rows), and fills `out` a row for a row."""

    kind: str
    weights: ndarray  # (outputs, features + 1), the intercept last
    classes: ndarray | None
    encoding: Encoding

    def write_scores(self, scores: ndarray, out: ndarray) -> None:
        out[:] = scores[0] if len(scores) == 1 else scores.T

    def write_predictions(self, scores: ndarray, out: ndarray) -> None:
        if self.classes is None:
            out[:] = scores[0]
        elif len(scores) == 1 and out.dtype.kind in "iub" and self.classes.tolist() == [0, 1]:
            np.greater(scores[0], 0, out=out, casting="unsafe")
        else:
            self.classes.take(winners(scores), out=out, mode="clip")

    def write_probabilities(self, scores: ndarray, out: ndarray) -> None:
        if len(scores) == 1:
            stable.map_both_probabilities(scores[0], out.reshape(-1))
        else:
            with np.errstate(under="ignore"):
                np.exp(shares := scores - scores.max(axis=0), out=shares)
                np.divide(shares, shares.sum(axis=0), out=out.T)

    def write_log_probabilities(self, scores: ndarray, out: ndarray) -> None:
        if len(scores) == 1:
            stable.map_log_sigmoid(frozen(np.c_[-scores[0], scores[0]].ravel()), out.reshape(-1))
            return
        gaps = scores - scores.max(axis=0)
        with np.errstate(under="ignore"):
            others = np.exp(gaps)
        others[gaps.argmax(axis=0), np.arange(gaps.shape[1])] = (
            0  # so that log1p sees the small rest
        )
        np.subtract(gaps, np.log1p(others.sum(axis=0)), out=out.T)
