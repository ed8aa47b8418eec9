"""The sigmoid and its relatives, stable for every input, on scalars and on lanes.

Everything goes through e = exp(−|z|), which lies in [0, 1] and so can neither overflow nor cancel.
"""

import math

from .arithmetic import Real, fma, if_less, polynomial, power_of_two
from .jit import inlined

WIDE = 16  # several registers at once, because one alone would wait on its own chain of steps

_LN2 = math.log(2)
_LOG2_E = 1 / _LN2
# ln 2 in two parts. The first ends in 21 zero bits, so its product with the exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds to an integer, and leaves the biased exponent in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
# Chebyshev fits of (exp(r) − 1 − r) / r² for |r| ≤ ln(2) / 2, good for float64 and for float32,
# and of (2·atanh(s) / s − 2) / s² in s² ≤ 1/9.
_EXP = (
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666624066,
    0.008333333333330056,
    0.0013888888917245787,
    0.0001984126986307828,
    2.4801521246131495e-05,
    2.7557268421682613e-06,
    2.7620112139572367e-07,
    2.510040371657669e-08,
)
_EXP_WHOLE = (1.0, 1.0, *_EXP)
_EXP_SHORT = (
    0.5,
    0.166665769219854,
    0.041666554532615786,
    0.008363190325615149,
    0.001392619766942992,
)
_ATANH = (
    0.6666666666666666,
    0.40000000000014585,
    0.2857142856710876,
    0.22222222717427864,
    0.18181789436132859,
    0.15385570064958623,
    0.13314144209654935,
    0.12001072809590713,
    0.08800738486144674,
    0.1616404561194353,
)


@inlined
def _split(x: Real) -> tuple[Real, Real, Real]:
    """Return x, kept from underflow, the whole number k nearest to x / ln 2, and 2ᵏ."""
    x = if_less(x, -709.0, -709.0, x)
    biased = fma(x, _LOG2_E, _ROUNDER)
    return x, biased - _ROUNDER, power_of_two(biased)


@inlined
def _exp(x: Real, series: tuple[float, ...]) -> Real:
    x, exponent, scale = _split(x)
    r = fma(exponent, -_LN2_LOW, fma(exponent, -_LN2_HIGH, x))
    return fma(fma(r * r, polynomial(r, series), r), scale, scale)


@inlined
def scaled_sigmoid(factor: Real, z: Real) -> tuple[Real, Real]:
    """Return factor·σ(z) and exp(−|z|) by the shortest chain of steps, which SGD waits on.

    Their error is about what a change in the last bit of z would make.
    """
    x, exponent, scale = _split(-abs(z))
    series = polynomial(fma(exponent, -_LN2, x), _EXP_WHOLE)
    above = fma(series, if_less(z, 0.0, factor * scale, 0.0), if_less(z, 0.0, 0.0, factor))
    return above / fma(series, scale, 1.0), series * scale


@inlined
def exp_nonpositive(x: Real) -> Real:
    """exp(x) for x ≤ 0. Results below the smallest normal float may be flushed to zero."""
    return _exp(x, _EXP)


@inlined
def short_exp(x: Real) -> Real:
    """The same, to the precision of float32."""
    return _exp(x, _EXP_SHORT)


@inlined
def sigmoid(z: Real, e: Real) -> Real:
    return if_less(z, 0.0, e, 1.0) / (1.0 + e)


@inlined
def log_sigmoid(z: Real, e: Real) -> Real:
    # log(1 + e) is 2·atanh(s), with the leading term taken out exactly.
    s = e / (2.0 + e)
    return if_less(z, 0.0, z, 0.0) - fma(-s, fma(-(s * s), polynomial(s * s, _ATANH), e), e)


@inlined
def log_one_plus(x: Real) -> Real:
    """log(1 + x) for 0 ≤ x < 2¹⁶, by halving 1 + x until it is below 2."""
    whole, halvings = 1.0 + x, 0.0 * x
    for bits, power in ((8.0, 256.0), (4.0, 16.0), (2.0, 4.0), (1.0, 2.0)):
        halvings += if_less(whole, power, 0.0, bits)
        whole = if_less(whole, power, whole, whole * (1 / power))
    return fma(halvings, _LN2, -log_sigmoid(1.0, if_less(x, 1.0, x, whole - 1.0)))
