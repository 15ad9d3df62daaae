"""Rigorous exp, expm1, log and log1p on compiled balls. Trusted.

The float64 versions assume that the C library's exp, expm1 and log err by at most 2 units in the
last place. The double-double versions are series, evaluated in ball arithmetic.
"""

import math

import numpy as np

from combband._jit.ball_types import Ball, jit_inline, make_ball, register_unary
from combband._jit.decorators import jit_generic
from combband.certification.arithmetic.operations import (
    ROUND_UP,
    UNDERFLOW,
    UNIT_ROUNDOFF,
    bound_magnitude,
    bound_mignitude,
    normalise_ball,
)

LIBM_ERROR = 4 * UNIT_ROUNDOFF  # relative; UNDERFLOW covers a subnormal result
LOG_2 = 0.6931471805599453, 2.3190468138462996e-17, 1e-33  # high, low and radius
_MAX_SERIES_ARGUMENT = 700.0  # 2^k is then a normal float
_SERIES_DEGREE, _HALVING_COUNT = 10, 8
_SERIES_DENOMINATOR = float(math.factorial(_SERIES_DEGREE))


@jit_inline
def _inflate_ball(x: Ball, error: float) -> Ball:
    return make_ball(x, x.high, x.low, (x.radius + error + UNDERFLOW) * ROUND_UP)


@jit_inline
def _enclose_libm_exponential(x: Ball, value: float, exponential: float) -> Ball:
    """Enclose exp(x) - c, given `value` = exp(x.high) - c and exp(x.high) to 8u."""
    # exp(x) - exp(x.high) is at most exp(x.high) (e^r - 1), and e^r - 1 <= r + r^2 for r <= 1.
    r = abs(x.low) + x.radius
    if r <= 1:
        change = (exponential * ROUND_UP + UNDERFLOW) * (r + r * r)
    else:  # both exponentials lie between 0 and that of the upper bound
        upper = make_ball((0.0,), x.high, 0.0, r * ROUND_UP).upper().high
        change = math.exp(upper) * ROUND_UP if x.is_finite() else math.nan
    radius = change + LIBM_ERROR * abs(value) + UNDERFLOW
    return normalise_ball(x, value, 0.0, radius if math.isfinite(x.high) else math.nan)


@jit_generic
def _sum_expm1_series(x: Ball) -> Ball:
    """Enclose exp(x) - 1 for |x| <= 2."""
    r = x * 2.0**-_HALVING_COUNT
    total, coefficient = r, 1.0  # Horner's rule, on the integers n! / j!
    for j in range(_SERIES_DEGREE, 1, -1):
        coefficient *= j
        total = (total + coefficient) * r
    # The remainder is at most e^|r| |r|^(n + 1) / (n + 1)!, under half of |r|^(n + 1) / n!.
    remainder = bound_magnitude(r) ** (_SERIES_DEGREE + 1) / _SERIES_DENOMINATOR
    total = _inflate_ball(total / _SERIES_DENOMINATOR, remainder)
    for _ in range(_HALVING_COUNT):
        total = total * (total + 2)  # e^2r - 1 = (e^r - 1) (e^r + 1)
    return total


@jit_inline
def _sum_log1p_series(z: Ball) -> Ball:
    """Enclose log(1 + z), which is within |z|^3 of z - z^2 / 2 if |z| <= 1/2."""
    size = bound_magnitude(z)
    return _inflate_ball(z - z * z * 0.5, size**3 if size <= 0.5 else math.nan)


def _compute_double_double_exp(x: Ball) -> Ball:
    if not (abs(x.high) <= _MAX_SERIES_ARGUMENT and x.radius <= 1):
        return _compute_exp(x)
    k = round(x.high / LOG_2[0])
    reduced = x - make_ball(x, LOG_2[0], LOG_2[1], LOG_2[2]) * k
    return (_sum_expm1_series(reduced) + 1) * math.ldexp(1.0, k)


def _compute_double_double_expm1(x: Ball) -> Ball:
    return _sum_expm1_series(x) if bound_magnitude(x) <= 0.5 else x.exp() - 1


def _compute_double_double_log(x: Ball) -> Ball:
    value = math.log(x.high)
    if not (abs(value) <= _MAX_SERIES_ARGUMENT and x.radius < 1e-6 * x.high):
        return _compute_log(x)
    # For any v, log x = v + log(1 + z), where z = x exp(-v) - 1.
    return _sum_log1p_series(x * make_ball(x, -value, 0.0, 0.0).exp() - 1) + value


@register_unary("exp", np.exp, double_double=_compute_double_double_exp)
def _compute_exp(x: Ball) -> Ball:
    value = math.exp(x.high)
    return _enclose_libm_exponential(x, value, value)


@register_unary("expm1", np.expm1, double_double=_compute_double_double_expm1)
def _compute_expm1(x: Ball) -> Ball:
    value = math.expm1(x.high)
    return _enclose_libm_exponential(x, value, value + 1 if x.high > -0.5 else math.exp(x.high))


@register_unary("log", np.log, double_double=_compute_double_double_log)
def _compute_log(x: Ball) -> Ball:
    # The mean value theorem. The radius is not finite unless the whole ball is positive.
    value, change = math.log(x.high), (abs(x.low) + x.radius) / bound_mignitude(x)
    return normalise_ball(x, value, 0.0, change + LIBM_ERROR * abs(value) + UNDERFLOW)


@register_unary("log1p", np.log1p)
def _compute_log1p(x: Ball) -> Ball:
    if bound_magnitude(x) > 0.25 or x.radius > 1e-6:
        return (x + 1).log()
    # For any v, log(1 + x) = v + log(1 + z), where z = (x - w) / (1 + w) and w = exp(v) - 1.
    value = math.log1p(x.high)
    w = make_ball(x, value, 0.0, 0.0).expm1()
    return _sum_log1p_series((x - w) / (w + 1)) + value
