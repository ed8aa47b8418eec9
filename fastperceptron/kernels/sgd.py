"""Stochastic gradient steps, per sample and per mini-batch."""

import math
from typing import Any, NamedTuple

from numpy import ndarray

from .blocks import add_range, tile_slopes, weigh
from .jit import inlined, kernel
from .layouts import Part, add_row, add_then_dot, fetch_ahead, squared_length
from .losses import pointwise
from .summation import sum_first


class Schedule(NamedTuple):
    """The step size, and the upkeep of all the weights that is due every `period` steps.

    Upkeep costs time for every feature, so on wide sparse data it comes once in many steps.
    """

    rate: float
    max_rate: float
    decay: float  # the rate at step t is rate / √(1 + decay·t)
    bias_input: float
    period: int  # 0: no upkeep
    l1: float  # the penalties for one step, on the raw weights
    l2: float
    scale: ndarray  # from these weights to the raw ones; empty if they are raw
    curvature: float = 0.0  # the loss's largest, if each row's rate is to be capped


# The average counts step t in proportion to t³, so it soon forgets the start.
_AVERAGE_POWER = 3.0


@inlined
def _rate_at(schedule: Schedule, step: int) -> float:
    period = max(schedule.period, 1)
    decayed = schedule.rate / math.sqrt(1.0 + schedule.decay * (step - step % period))
    return min(decayed, schedule.max_rate)


@inlined
def _steps_to_upkeep(schedule: Schedule, step: int) -> int:
    return schedule.period - step % schedule.period if schedule.period else 1 << 62


@kernel
def upkeep(schedule: Schedule, step: int, weights: ndarray, average: ndarray) -> None:
    """Take the penalty's proximal step for the period ending at `step`, and update the average."""
    rate = _rate_at(schedule, step - 1) * schedule.period
    l1, l2, scale = rate * schedule.l1, rate * schedule.l2, schedule.scale
    share = (_AVERAGE_POWER + 1.0) / (step / schedule.period + _AVERAGE_POWER)
    for output in range(len(weights)):
        w = weights[output]
        for j in range(len(w) - 1 if l1 or l2 else 0):
            factor = scale[j] if len(scale) else 1.0
            kept = max(abs(w[j]) - l1 * factor, 0.0)
            w[j] = math.copysign(kept, w[j]) / (1.0 + l2 * factor * factor)
        if len(average):
            mean = average[output]
            for j in range(len(w)):
                mean[j] += min(share, 1.0) * (w[j] - mean[j])


@inlined
def _row_rate(
    rate: float, dense: Part, sparse: Part, row_weights: ndarray, curvature: float, i: int
) -> float:
    """Cap the rate where it would fit the row outright, so that no outlier can overshoot."""
    if len(row_weights):
        rate *= row_weights[i]
    if not curvature:
        return rate
    return min(rate, 1 / (curvature * (1.0 + squared_length(dense, i) + squared_length(sparse, i))))


@kernel
def per_sample(
    loss: Any,
    dense: Part,
    sparse: Part,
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
        due = _steps_to_upkeep(schedule, step + start)
        stop = min(start + due, len(targets))
        rate = _rate_at(schedule, step + start)
        b, change = w[-1], 0.0
        for i in range(start, stop):
            fetch_ahead(dense, sparse, i)
            row_rate = _row_rate(rate, dense, sparse, row_weights, schedule.curvature, i)
            added = max(i - 1, start)  # each step is taken while the next row is scored
            z = add_then_dot(sparse, added, change, i, w, b)
            z = add_then_dot(dense, added, change, i, w, z)
            value, change = pointwise(loss, 0, targets[i], z, -row_rate)
            b += change * schedule.bias_input
            summed += (value + 0.0 * z) * (row_weights[i] if len(row_weights) else 1.0)
        add_row(dense, stop - 1, change, w)
        add_row(sparse, stop - 1, change, w)
        w[-1] = b
        if stop - start == due:
            upkeep(schedule, step + stop, weights, average)
        start = stop
    return summed


@inlined
def _copy_used(sparse: Part, start: int, stop: int, source: ndarray, target: ndarray) -> None:
    if sparse is not None:
        for k in range(sparse.starts[start], sparse.starts[stop]):
            target[sparse.indices[k]] = source[sparse.indices[k]]


@kernel
def per_batch(
    loss: Any,
    dense: Part,
    sparse: Part,
    targets: ndarray,
    row_weights: ndarray,
    schedule: Schedule,
    step: int,
    weights: ndarray,
    average: ndarray,
    batch_size: int,
    filled: int,
    n_dense: int,
    pending: ndarray,
    scratch: ndarray,
) -> float:
    """w −= rate·mean(slope·x) for each batch. Returns the sum of the losses met on the way.

    Rows are scored with `weights` and added to `pending`, which replaces them when a batch is full.
    The first batch already holds `filled` rows, and the last may stay open for the next call.
    """
    outputs, tile = len(weights), scratch.shape[1]
    summed, start = 0.0, 0
    while start < len(targets):
        count = min(tile, batch_size - filled, len(targets) - start)
        stop = start + count
        tile_slopes(loss, dense, sparse, start, stop, targets, weights, scratch)
        weigh(scratch[outputs], row_weights[start:stop])
        summed += sum_first(scratch[outputs], count)
        rate = _rate_at(schedule, step)
        factors = scratch[outputs]
        for k in range(count):
            own = _row_rate(rate, dense, sparse, row_weights, schedule.curvature, start + k)
            factors[k] = -own / batch_size
        for output in range(outputs):
            w = pending[output]
            weigh(scratch[output], factors[:count])
            w[-1] += schedule.bias_input * add_range(dense, sparse, start, stop, scratch[output], w)
        start, filled = stop, filled + count
        if filled == batch_size:
            swept = _steps_to_upkeep(schedule, step) == 1
            step, filled = step + 1, 0
            if swept:
                upkeep(schedule, step, pending, average)
            everything = swept or stop < batch_size
            for output in range(outputs):
                source, target = pending[output], weights[output]
                for j in range(len(source) if everything else n_dense):
                    target[j] = source[j]
                if not everything:
                    _copy_used(sparse, stop - batch_size, stop, source, target)
                    target[-1] = source[-1]
    return summed
