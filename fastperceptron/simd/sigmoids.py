"""The sigmoid and its relatives over arrays."""

from numpy import ndarray

from .arithmetic import fma
from .exp import WIDE, exp_nonpositive, log_sigmoid, short_exp, sigmoid
from .jit import kernel
from .lanes import interleave, item_size, load_first, store_first


@kernel
def map_sigmoid(scores: ndarray, out: ndarray) -> None:
    for i in range(0, len(scores), WIDE):
        count = min(WIDE, len(scores) - i)
        z = load_first(scores, i, WIDE, count)
        e = short_exp(-abs(z)) if item_size(out) == 4 else exp_nonpositive(-abs(z))
        store_first(out, i, sigmoid(z, e), count)


@kernel
def map_sigmoid_derivative(scores: ndarray, out: ndarray) -> None:
    for i in range(0, len(scores), WIDE):
        count = min(WIDE, len(scores) - i)
        e = exp_nonpositive(-abs(load_first(scores, i, WIDE, count)))
        store_first(out, i, e / fma(e, 2.0 + e, 1.0), count)


@kernel
def map_log_sigmoid(scores: ndarray, out: ndarray) -> None:
    for i in range(0, len(scores), WIDE):
        count = min(WIDE, len(scores) - i)
        z = load_first(scores, i, WIDE, count)
        store_first(out, i, log_sigmoid(z, exp_nonpositive(-abs(z))), count)


@kernel
def map_both_probabilities(scores: ndarray, out: ndarray) -> None:
    """Write σ(−z), σ(z) for each score. Subtracting one from 1 would lose the smaller."""
    for i in range(0, len(scores), WIDE):
        count = min(WIDE, len(scores) - i)
        z = load_first(scores, i, WIDE, count)
        e = exp_nonpositive(-abs(z))
        store_first(out, 2 * i, interleave(sigmoid(-z, e), sigmoid(z, e)), 2 * count)
