"""Stochastic gradient descent. For each row x in turn, or as a mean over each mini-batch:

z = w·x + b        w −= rate·slope(z)·x        b −= rate·slope(z)
"""

import math
from typing import Any, NamedTuple

from numpy import ndarray

from ..layouts.operations import (
    Layout,
    add_row,
    add_then_dot,
    fetch_row,
    rows_ahead,
    squared_length,
)
from ..layouts.sparse import Sparse
from ..losses.base import value_and_slope
from ..simd.jit import inlined, kernel
from ..simd.sums import sum_first
from .gradient import Tile, differentiate_tile, weigh
from .tiles import add_tile


class Schedule(NamedTuple):
    """The step size, and a sweep of all the weights every `period` steps, to penalise and average.

    A sweep costs time for every feature, so on wide sparse data it comes once in many steps.
    """

    rate: float
    max_rate: float
    decay: float  # the rate at step t is rate / √(1 + decay·t)
    bias_input: float
    period: int  # 0: no sweeps
    l1: float  # the penalties for one step
    l2: float
    scale: ndarray  # from these weights to those that are penalised; empty if they are the same
    curvature: float = 0.0  # the loss's largest, if each row's rate is to be capped


# The average counts step t in proportion to t³, so it soon forgets the start.
_AVERAGE_POWER = 3


@inlined
def _rate_at(schedule: Schedule, step: int) -> float:
    period = max(schedule.period, 1)
    decayed = schedule.rate / math.sqrt(1.0 + schedule.decay * (step - step % period))
    return min(decayed, schedule.max_rate)


@inlined
def _steps_to_sweep(schedule: Schedule, step: int) -> int:
    return schedule.period - step % schedule.period if schedule.period else 1 << 62


@inlined
def _penalised(w: float, l1: float, l2: float, scale: float) -> float:
    return math.copysign(max(abs(w) - l1 * scale, 0.0), w) / (1.0 + l2 * scale * scale)


@kernel
def sweep_unevenly(
    schedule: Schedule,
    step: int,
    steps: float,
    earlier: ndarray,
    weights: ndarray,
    average: ndarray,
) -> None:
    """Like `sweep`, for all of `steps` but the share that each weight has had `earlier`."""
    rate = _rate_at(schedule, step) * steps
    for output in range(len(weights)):
        w, mean = weights[output], average[output]
        for j in range(len(w) - 1):
            own = rate * (1.0 - earlier[j])
            w[j] = _penalised(w[j], own * schedule.l1, own * schedule.l2, schedule.scale[j])
        for j in range(len(w)):
            mean[j] = w[j] + earlier[j] ** (_AVERAGE_POWER + 1) * (mean[j] - w[j])


@kernel
def sweep(schedule: Schedule, step: int, weights: ndarray, average: ndarray) -> None:
    """Take the penalty's proximal step for the period ending at `step`, and update the average."""
    rate = _rate_at(schedule, step - 1) * schedule.period
    l1, l2, scale = rate * schedule.l1, rate * schedule.l2, schedule.scale
    share = (_AVERAGE_POWER + 1.0) / (step / schedule.period + _AVERAGE_POWER)
    for output in range(len(weights)):
        w = weights[output]
        for j in range(len(w) - 1 if l1 or l2 else 0):
            w[j] = _penalised(w[j], l1, l2, scale[j] if len(scale) else 1.0)
        if len(average):
            mean = average[output]
            for j in range(len(w)):
                mean[j] += min(share, 1.0) * (w[j] - mean[j])


@inlined
def _row_rate(rate: float, rows: Layout, row_weights: ndarray, curvature: float, i: int) -> float:
    """Cap the rate where it would fit the row outright, so that no outlier can overshoot."""
    if len(row_weights):
        rate *= row_weights[i]
    if not curvature:
        return rate
    return min(rate, 1 / (curvature * (1.0 + squared_length(rows, i))))


@kernel
def per_sample(
    loss: Any,
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    schedule: Schedule,
    step: int,
    weights: ndarray,
    average: ndarray,
) -> float:
    """w −= rate·slope·x for each row. Returns the sum of the losses met on the way.

    `row_weights` and `average` may be empty.
    """
    w = weights[0]
    summed, start = 0.0, 0
    while start < len(targets):
        due = _steps_to_sweep(schedule, step + start)
        stop = min(start + due, len(targets))
        rate = _rate_at(schedule, step + start)
        b, change = w[-1], 0.0
        for i in range(start, stop):
            fetch_row(rows, i + rows_ahead(rows))
            row_rate = _row_rate(rate, rows, row_weights, schedule.curvature, i)
            # The last row's w += change·x is done while this row is scored.
            z = add_then_dot(rows, max(i - 1, start), change, i, w, b)
            value, change = value_and_slope(loss, 0, targets[i], z, -row_rate)
            b += change * schedule.bias_input
            summed += (value + 0.0 * z) * (row_weights[i] if len(row_weights) else 1.0)
        add_row(rows, stop - 1, change, w)
        w[-1] = b
        if stop - start == due:
            sweep(schedule, step + stop, weights, average)
        start = stop
    return summed


@inlined
def _copy_used(
    sparse: Sparse | None, start: int, stop: int, source: ndarray, target: ndarray
) -> None:
    if sparse is not None:
        for k in range(sparse.starts[start], sparse.starts[stop]):
            target[sparse.indices[k]] = source[sparse.indices[k]]


@kernel
def per_batch(
    loss: Any,
    rows: Layout,
    targets: ndarray,
    row_weights: ndarray,
    schedule: Schedule,
    step: int,
    weights: ndarray,
    average: ndarray,
    batch_size: int,
    filled: int,
    n_dense: int,
    sparse: Sparse | None,
    pending: ndarray,
    tile: Tile,
) -> float:
    """w −= rate·mean(slope·x) for each batch. Returns the sum of the losses met on the way.

    Rows are scored with `weights` and added to `pending`, which replaces them when a batch is full.
    The first batch already holds `filled` rows, and the last may stay open for the next call.
    `n_dense` and `sparse` say which weights the rows can have changed.
    """
    outputs, summed, start = len(weights), 0.0, 0
    while start < len(targets):
        count = min(len(tile.losses), batch_size - filled, len(targets) - start)
        stop = start + count
        differentiate_tile(loss, rows, start, stop, targets, weights, tile)
        weigh(tile.losses, row_weights[start:stop])
        summed += sum_first(tile.losses, count)
        rate = _rate_at(schedule, step)
        for k in range(count):
            row_rate = _row_rate(rate, rows, row_weights, schedule.curvature, start + k)
            for output in range(outputs):
                tile.slopes[output, k] *= -row_rate / batch_size
        add_tile(pending, rows, start, stop, tile.slopes, schedule.bias_input)
        start, filled = stop, filled + count
        if filled == batch_size:
            swept = _steps_to_sweep(schedule, step) == 1
            step, filled = step + 1, 0
            if swept:
                sweep(schedule, step, pending, average)
            everything = swept or stop < batch_size
            for output in range(outputs):
                source, target = pending[output], weights[output]
                for j in range(len(source) if everything else n_dense):
                    target[j] = source[j]
                if not everything:
                    _copy_used(sparse, stop - batch_size, stop, source, target)
                    target[-1] = source[-1]
    return summed
