"""Sums and counts over plain arrays."""

import numpy as np
from numpy import ndarray

from .jit import kernel


@kernel
def compensated_sum(values: ndarray, skipped: ndarray) -> tuple[float, float]:
    """Return the sum of the values that are not skipped, and what rounding took from it.

    Rounded, the two together do not depend on how the values were split into chunks.
    """
    summed = lost = 0.0
    for i in range(len(values)):
        value = 0.0 if skipped[i] else values[i] * 1.0
        updated = summed + value
        taken = updated - summed
        lost += (summed - (updated - taken)) + (value - taken)
        summed = updated
    return summed, lost


def inner(a: ndarray, b: ndarray) -> float:
    # Not BLAS, whose idle threads would spin through the next pass.
    return float(np.einsum("ij,ij->", a, b))


@kernel
def weight_norms(weights: ndarray, factors: ndarray) -> tuple[float, float]:
    """Return Σ|w| and Σ factors·w², which are finite only if all the weights are.

    `factors` may be empty, which counts as ones. Neither sum includes the intercepts.
    """
    absolute = squared = 0.0
    for w in weights:
        absolute += 0.0 * w[-1]
        for j in range(len(w) - 1):
            absolute += abs(w[j])
            squared += w[j] * w[j] * (factors[j] if len(factors) else 1.0)
    return absolute, squared


@kernel
def number_labels(labels: ndarray, classes: ndarray, codes: ndarray, counts: ndarray) -> bool:
    """Write each label's class number and each class's count. False if a label is unknown."""
    found = 0
    for code in range(len(classes)):
        count = 0
        for i in range(len(labels)):
            is_own = labels[i] == classes[code]
            codes[i] = code if is_own else codes[i]
            count += is_own
        counts[code] = count
        found += count
    return found == len(labels)
