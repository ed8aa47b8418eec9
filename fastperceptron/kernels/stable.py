"""The sigmoid and its relatives, stable for every input and free of calls, so that loops vectorise.

Everything goes through e = exp(−|z|), which lies in [0, 1] and so can neither overflow nor cancel.
"""

import math

from numpy import ndarray

from .jit import inlined, kernel
from .lanes import fma, polynomial, power_of_two

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first ends in 21 zero bits, so its product with the exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds to an integer, and leaves the biased exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(1, 17))


@inlined
def exp_nonpositive(x: float) -> float:
    """exp(x) for x ≤ 0. Results below the smallest normal float may be flushed to zero."""
    x = -709.0 if x < -709.0 else x  # not max(): NaN must pass through
    biased = fma(x, _LOG2_E, _ROUNDER)
    exponent = biased - _ROUNDER
    r = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    scale = power_of_two(biased)
    return fma(fma(r * r, polynomial(r, _EXP_SERIES), r), scale, scale)


@inlined
def log1p_unit(e: float) -> float:
    """log(1 + e) for e in [0, 1], as 2·atanh(s) with the leading term taken out exactly."""
    s = e / (2.0 + e)
    return fma(-s, e - s * s * polynomial(s * s, _ATANH_SERIES), e)


@inlined
def sigmoid(z: float) -> float:
    e = exp_nonpositive(-abs(z))
    return (1.0 if z >= 0.0 else e) / (1.0 + e)


@inlined
def sigmoid_derivative(z: float) -> float:
    e = exp_nonpositive(-abs(z))
    return e / fma(e, 2.0 + e, 1.0)


@inlined
def log_sigmoid(z: float) -> float:
    return (z if z < 0.0 else 0.0) - log1p_unit(exp_nonpositive(-abs(z)))


@kernel
def map_sigmoid(z: ndarray, out: ndarray) -> None:
    for i in range(len(z)):
        out[i] = sigmoid(z[i] * 1.0)


@kernel
def map_sigmoid_derivative(z: ndarray, out: ndarray) -> None:
    for i in range(len(z)):
        out[i] = sigmoid_derivative(z[i] * 1.0)


@kernel
def map_log_sigmoid(z: ndarray, out: ndarray) -> None:
    for i in range(len(z)):
        out[i] = log_sigmoid(z[i] * 1.0)


@kernel
def map_both_probabilities(z: ndarray, out: ndarray) -> None:
    """Write σ(−z), σ(z) for each score. Subtracting one from 1 would lose the smaller."""
    for i in range(len(z)):
        e = exp_nonpositive(-abs(z[i]))
        larger = 1.0 / (1.0 + e)
        out[2 * i] = e * larger if z[i] >= 0.0 else larger
        out[2 * i + 1] = larger if z[i] >= 0.0 else e * larger
