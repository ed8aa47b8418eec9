"""A matrix's inverse. LAPACK's threads go on spinning after a call, and would slow the passes."""

from numpy import ndarray

from ..simd.jit import kernel


@kernel
def eliminate(both: ndarray) -> bool:
    """Turn (A | I) into (I | A⁻¹), with row pivoting. False if A is singular."""
    size, width = both.shape
    for j in range(size):
        best = j
        for i in range(j + 1, size):
            best = i if abs(both[i, j]) > abs(both[best, j]) else best
        pivot, own = both[best, j], both[j]
        if pivot == 0:
            return False
        for k in range(width):
            both[best, k], own[k] = own[k], both[best, k] / pivot
        for i in range(size):
            row, factor, rest = both[i, j:], both[i, j], own[j:]
            for k in range(len(row) if i != j else 0):
                row[k] -= factor * rest[k]
    return True
