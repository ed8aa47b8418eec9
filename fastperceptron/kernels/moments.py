"""Moments and changes of coordinates. In NumPy, their small steps would outlast a small fit."""

import math

from numpy import ndarray

from ..simd.jit import inlined, kernel
from ..simd.lanes import prefetch
from ..simd.sums import dot_first, sum_first


@kernel
def to_raw(weights: ndarray, shift: ndarray, scale: ndarray, raw: ndarray) -> None:
    for output in range(len(raw)):
        w, out = weights[output], raw[output]
        for j in range(len(shift)):
            out[j] = w[j] * scale[j]
        out[-1] = w[-1] - dot_first(out, 0, shift, 0, len(shift))


@kernel
def from_raw(raw: ndarray, shift: ndarray, scale: ndarray, weights: ndarray) -> None:
    for output in range(len(raw)):
        w, out = raw[output], weights[output]
        for j in range(len(shift)):
            out[j] = w[j] / scale[j]
        out[-1] = w[-1] + dot_first(w, 0, shift, 0, len(shift))


@kernel
def finish_moments(sums: ndarray, pivot: ndarray, weight: float) -> None:
    """Turn Σ(x − pivot) and Σ(x − pivot)² into the mean and the squared deviation."""
    for j in range(sums.shape[1]):
        gap = sums[1, j] / weight
        sums[1, j], sums[2, j] = pivot[j] + gap, abs(sums[2, j] - sums[1, j] * gap)


@kernel
def merge_moments(table: ndarray, weight: float, other: ndarray, other_weight: float) -> None:
    """Both tables have rows of non-zero weight, mean and squared deviation."""
    share = other_weight / (weight + other_weight)
    for j in range(table.shape[1]):
        gap = other[1, j] - table[1, j]
        table[0, j] += other[0, j]
        table[1, j] += gap * share
        table[2, j] += other[2, j] + gap * gap * share * weight


@inlined
def _is_centred(j: int, n_centred: int, n_centrable: int, offset: float, deviation: float) -> bool:
    return (j < n_centred) | ((j < n_centrable) & (3 * offset > deviation))


@kernel
def choose_scaling(
    table: ndarray,
    weight: float,
    n_centred: int,
    n_centrable: int,
    n_scaled: int,
    shift: ndarray,
    scales: ndarray,
) -> float:
    """Write each shift and scale. Returns the mean ‖x‖² after them, or NaN on overflow."""
    nonzero, means, deviations = table[0], table[1], table[2]
    norms = shift  # borrowed: a running sum would keep the loop from using vectors
    for j in range(len(shift)):
        offset = means[j] * means[j] * weight
        centred = _is_centred(j, n_centred, n_centrable, offset, deviations[j])
        size = deviations[j] + (0.0 if centred else offset)
        count = nonzero[j]
        scale = math.sqrt((weight if centred else count) / size)
        scales[j] = scale = scale if (j < n_scaled) & (size > 1e-300) else 1.0
        norms[j] = size / weight * scale * scale + 0.0 * offset
    norm = sum_first(norms, len(norms))
    for j in range(len(shift)):
        mean = means[j]
        centred = _is_centred(j, n_centred, n_centrable, mean * mean * weight, deviations[j])
        shift[j] = mean if centred else 0.0
    return norm


@kernel
def track_columns(
    known: ndarray,
    known_weight: float,
    table: ndarray,
    weight: float,
    n_centrable: int,
    n_scaled: int,
    out: ndarray,
) -> tuple[bool, float, float]:
    """Add a batch's moments to those known, unless it repeats them, and choose the scaling.

    `known` has rows of moments and then the scale, and `out` those and then the shift. Returns
    whether the batch was new, the mean ‖x‖², and the least ratio of a new scale to the old.
    """
    d, is_new = table.shape[1], known_weight != weight
    for j in range(d):
        is_new |= known[1, j] != table[1, j]
    for row in range(3):
        source, target = known[row] if known_weight else table[row], out[row]
        for j in range(d):
            target[j] = source[j]
    if is_new and known_weight:
        merge_moments(out, known_weight, table, weight)
    summed = known_weight + weight * is_new
    norm, least = choose_scaling(out, summed, 0, n_centrable, n_scaled, out[4], out[3]), 1.0
    for j in range(d):
        if out[3, j] < least * known[3, j]:
            least = out[3, j] / known[3, j]
    return is_new, norm, least


@kernel
def read_records(records: ndarray, columns: ndarray, weight: float, table: ndarray) -> None:
    """A record is a column's moments and scale at an earlier weight. Only zeros have come since."""
    for k in range(len(columns)):
        prefetch(records, 5 * columns[min(k + 16, len(columns) - 1)] + 2)
        own = records[columns[k]]
        share = own[4] / weight if weight else 1.0
        table[0, k], table[3, k] = own[0], own[3]
        table[1, k], table[2, k] = own[1] * share, own[2] + own[1] * own[1] * own[4] * (1 - share)


@kernel
def write_records(records: ndarray, columns: ndarray, weight: float, table: ndarray) -> None:
    for k in range(len(columns)):
        own = records[columns[k]]
        own[0], own[1], own[2], own[3] = table[0, k], table[1, k], table[2, k], table[3, k]
        own[4] = weight
