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
    table: ndarray, weight: float, n_centred: int, n_centrable: int, n_scaled: int, out: ndarray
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
        out[0, j], out[1, j] = mean if centred else 0.0, scale
        norm += size / weight * scale * scale + 0.0 * offset
    return norm
