"""A sum whose rounded result does not depend on how the values were split into chunks."""

from numpy import ndarray

from .jit import kernel


@kernel
def compensated_sum(values: ndarray, skipped: ndarray) -> tuple[float, float]:
    """Return the sum of the values that are not skipped, and what rounding took from it."""
    summed = lost = 0.0
    for i in range(len(values)):
        value = 0.0 if skipped[i] else values[i] * 1.0
        updated = summed + value
        taken = updated - summed
        lost += (summed - (updated - taken)) + (value - taken)
        summed = updated
    return summed, lost
