"""An arithmetic-only exp, so that loops over it vectorise; loops that call libm do not."""

import math

import numpy as np

from combband._jit.decorators import jit_fma, jit_internal

_LOG_2_HIGH = 0.6931471803691238  # has 21 trailing zero bits, so its multiples below are exact
_LOG_2_LOW = 1.9082149292705877e-10
# The next term is under 5e-18.
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
# Adding this leaves an integer's biased exponent in the lowest bits.
_EXPONENT_BIAS_SHIFT = 2.0**52 + 1023


@jit_internal
def reduce_logarithm(logarithm: float, exponent: int) -> float:
    """Return logarithm - exponent log 2, with no cancellation error for |exponent| < 2^21."""
    return logarithm - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW


@jit_fma
def compute_vectorised_exp(t: float) -> float:
    """Return e^t to about one unit in the last place, for |t| <= 700."""
    binary_exponent = np.rint(t * (1 / math.log(2)))
    remainder = t - binary_exponent * _LOG_2_HIGH - binary_exponent * _LOG_2_LOW
    total = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        total = total * remainder + coefficient
    exponent = np.float64(binary_exponent + _EXPONENT_BIAS_SHIFT).view(np.int64)
    return total * float(np.int64(exponent << 52).view(np.float64))
