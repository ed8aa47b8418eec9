"""Moments and changes of coordinates. In NumPy, their small steps would outlast a small fit."""

import math

from numpy import ndarray

from .jit import kernel


@kernel
def to_raw(weights: ndarray, shift: ndarray, scale: ndarray) -> None:
    for w in weights:
        for j in range(len(shift)):
            w[j] *= scale[j]
            w[-1] -= w[j] * shift[j]


@kernel
def from_raw(weights: ndarray, shift: ndarray, scale: ndarray) -> None:
    for w in weights:
        for j in range(len(shift)):
            w[-1] += w[j] * shift[j]
            w[j] /= scale[j]


@kernel
def finish_moments(sums: ndarray, pivot: ndarray, weight: float) -> None:
    """Turn Σ(x − pivot) and Σ(x − pivot)² into the mean and the spread."""
    for j in range(sums.shape[1]):
        gap = sums[1, j] / weight
        sums[1, j], sums[2, j] = pivot[j] + gap, abs(sums[2, j] - sums[1, j] * gap)


@kernel
def merge_moments(table: ndarray, weight: float, other: ndarray, other_weight: float) -> None:
    """Both tables have rows of non-zero weight, mean and spread."""
    share = other_weight / (weight + other_weight)
    for j in range(table.shape[1]):
        gap = other[1, j] - table[1, j]
        table[0, j] += other[0, j]
        table[1, j] += gap * share
        table[2, j] += other[2, j] + gap * gap * share * weight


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
    norm = 0.0
    for j in range(table.shape[1]):
        nonzero, mean, spread = table[0, j], table[1, j], table[2, j]
        offset = mean * mean * weight
        centred = j < n_centred or (j < n_centrable and 3 * offset > spread)
        size = spread if centred else spread + offset
        scale = 1.0
        if j < n_scaled and size > 1e-300:
            scale = math.sqrt((weight if centred else nonzero) / size)
        shift[j], scales[j] = mean if centred else 0.0, scale
        norm += size / weight * scale * scale + 0.0 * offset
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
            out[row, j] = known[row, j] if known_weight else table[row, j]
    if is_new and known_weight:
        merge_moments(out, known_weight, table, weight)
    summed = known_weight + weight * is_new
    norm, least = choose_scaling(out, summed, 0, n_centrable, n_scaled, out[4], out[3]), 1.0
    for j in range(d):
        least = min(least, out[3, j] / known[3, j])
    return is_new, norm, least
