"""The joint rule. For each row x in turn, with its class y and the best other class r:

if w_y·x − w_r·x < margin:        w_y += rate·x        w_r −= rate·x
"""

import math
from typing import NamedTuple

from numpy import ndarray

from ..layouts.operations import (
    ByClass,
    Layout,
    add_class_scores,
    add_to_class,
    fetch_row,
    squared_length,
)
from ..simd.jit import inlined, kernel
from .perceptron import NON_FINITE


class Steps(NamedTuple):
    rate: float
    margin: float
    bias_input: float
    longest: float  # a row whose ‖x‖² is greater takes a shorter step, or it would undo all others


@inlined
def _move(
    rows: Layout, i: int, y: int, rival: int, step: float, bias_input: float, w: ByClass
) -> None:
    for c, own in ((y, step), (rival, -step)):
        add_to_class(rows, i, c, own, w)
        w.dense[c, -1] += own * bias_input


@kernel
def run_epoch(
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    order: ndarray,
    steps: Steps,
    w: ByClass,
    lag: ByClass,
    steps_before: int,
    z: ndarray,
) -> tuple[int, int]:
    """Returns the mistakes, or NON_FINITE, and the updates. `z` is scratch.

    Unless it is empty, `lag` collects each update times the number of steps before it.
    """
    mistakes = updates = 0
    for k in range(len(order)):
        i = order[k]
        fetch_row(rows, order[min(k + 4, len(order) - 1)])
        for c in range(len(z)):
            z[c] = w.dense[c, -1]
        add_class_scores(rows, i, w, z)
        y, rival, best = targets[i] + 0 * k, 0, -math.inf
        own, z[y] = z[y], -math.inf
        for c in range(len(z)):
            if z[c] > best:
                rival, best = c, z[c]
        if not math.isfinite(own - best):
            return NON_FINITE, updates
        if own - best < steps.margin:
            step = steps.rate * (row_weights[i] if len(row_weights) else 1.0)
            step *= min(1.0, steps.longest / squared_length(rows, i))
            _move(rows, i, y, rival, step, steps.bias_input, w)
            if len(lag.dense):
                _move(rows, i, y, rival, step * (steps_before + k), steps.bias_input, lag)
            updates += 1
            mistakes += own <= best
    return mistakes, updates
