"""Rigorous +, -, *, /, sqrt and comparisons on compiled balls. Trusted.

Each result contains the exact result for all points of the operands. As in Arb, a comparison is
True only if it is certain, and a ball with a NaN or an infinity makes every comparison False.

The model is IEEE 754 binary64, rounding to nearest, with gradual underflow and no reassociation.
With u = 2^-53, a sum errs by at most u |result|, and a product or quotient by that plus 2^-1075.
A radius is a sum of nonnegative products, computed with at most 15 roundings along any path and
at most 30 underflows. The factor ROUND_UP absorbs the former, and the term UNDERFLOW the latter.
"""

import math
import operator

import numpy as np

from combband._jit.ball_types import (
    Ball,
    fma,
    jit_inline,
    make_ball,
    register_binary,
    register_unary,
)

UNIT_ROUNDOFF = 2.0**-53
ROUND_UP = 1 + 2.0**-49
UNDERFLOW = 2.0**-1070


@jit_inline
def _add_exactly(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum and its exact error (Knuth's TwoSum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@jit_inline
def normalise_ball(prototype: Ball, high: float, low: float, radius: float) -> Ball:
    """Return a ball of the type of `prototype` around high + low. `radius` is rounded up here."""
    if prototype.is_double_double:
        high, low = _add_exactly(high, low)
        return make_ball(prototype, high, low, radius * ROUND_UP)
    return make_ball(prototype, high, 0.0, (radius + abs(low)) * ROUND_UP)


@jit_inline
def bound_magnitude(x: Ball) -> float:
    """Return an upper bound on |x|."""
    bound: float = (abs(x.high) + x.radius) * ROUND_UP  # |low| <= u |high| counts as a rounding
    return bound


@jit_inline
def bound_mignitude(x: Ball) -> float:
    """Return a lower bound on |x|, which is 0 if the ball may contain 0."""
    difference = abs(x.high) - (abs(x.low) + x.radius) * ROUND_UP
    return difference / ROUND_UP if difference > 0 else 0.0


@register_unary(operator.neg)
def _negate(x: Ball) -> Ball:
    return make_ball(x, -x.high, -x.low, x.radius)


@register_unary(abs, np.abs)
def _compute_absolute_value(x: Ball) -> Ball:
    return -x if x.high < 0 else x  # |.| is 1-Lipschitz


@register_binary(operator.add)
def _add(a: Ball, b: Ball) -> Ball:
    high, error = _add_exactly(a.high, b.high)
    if not a.is_double_double:
        return normalise_ball(a, high, error, a.radius + b.radius)
    # The error of each of these two sums is a float of at most u |sum|. Rounding is monotone, so
    # the computed u |sum| bounds it even if it underflows.
    lows = a.low + b.low
    low = error + lows
    rounding = UNIT_ROUNDOFF * abs(lows) + UNIT_ROUNDOFF * abs(low)
    return normalise_ball(a, high, low, a.radius + b.radius + rounding)


@register_binary(operator.sub)
def _subtract(a: Ball, b: Ball) -> Ball:
    return a + -b


@register_binary(operator.mul)
def _multiply(a: Ball, b: Ball) -> Ball:
    high = a.high * b.high
    radius = abs(a.high) * b.radius + a.radius * (abs(b.high) + b.radius) + UNDERFLOW
    if not a.is_double_double:
        return normalise_ball(a, high, 0.0, radius + UNIT_ROUNDOFF * abs(high))
    # The fma is exact. In units of u^2 |high|: dropping a.low b.low costs 1, the two cross terms
    # err by 1 each, their sum by 2, and the last sum by 3. That is 8, to first order.
    low = fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high)
    return normalise_ball(a, high, low, radius + 16 * UNIT_ROUNDOFF**2 * abs(high))


@register_binary(operator.truediv)
def _divide(a: Ball, b: Ball) -> Ball:
    # For any q, a / b - q = (a - q b) / b, so q itself needs no error analysis.
    quotient = make_ball(a, a.high / b.high, 0.0, 0.0)
    if a.is_double_double:
        quotient = (quotient + (a - quotient * b).high / b.high).mid()
    radius = bound_magnitude(a - quotient * b) / bound_mignitude(b) + UNDERFLOW
    return make_ball(a, quotient.high, quotient.low, radius * ROUND_UP)


@register_unary("sqrt", np.sqrt)
def _compute_square_root(x: Ball) -> Ball:
    # For x >= 0 and any q > 0, |sqrt(x) - q| = |x - q^2| / (sqrt(x) + q) <= |x - q^2| / q.
    root = make_ball(x, math.sqrt(x.high), 0.0, 0.0)
    if x.is_double_double:
        root = (root + (x - root * root).high / (2 * root.high)).mid()
    radius = bound_magnitude(x - root * root) / bound_mignitude(root) + UNDERFLOW
    return make_ball(x, root.high, root.low, radius * ROUND_UP if x >= 0 else math.nan)


@register_binary(operator.lt)
def _is_less(a: Ball, b: Ball) -> bool:
    difference = b - a
    return bool(difference.high > (abs(difference.low) + difference.radius) * ROUND_UP)


@register_binary(operator.le)
def _is_less_or_equal(a: Ball, b: Ball) -> bool:
    difference = b - a  # an infinite operand makes its radius NaN or infinite
    return bool(difference.high >= (abs(difference.low) + difference.radius) * ROUND_UP)


@register_binary(operator.gt)
def _is_greater(a: Ball, b: Ball) -> bool:
    return bool(b < a)


@register_binary(operator.ge)
def _is_greater_or_equal(a: Ball, b: Ball) -> bool:
    return bool(b <= a)


@register_unary("is_finite")
def _is_finite(x: Ball) -> bool:
    return math.isfinite(x.high + x.low + x.radius)


@register_unary(float)
def _round_midpoint(x: Ball) -> float:
    high: float = x.high
    return high


@register_unary("mid")
def _get_midpoint(x: Ball) -> Ball:
    return make_ball(x, x.high, x.low, 0.0)


@register_unary("upper")
def _compute_upper_bound(x: Ball) -> Ball:
    if x.radius == 0:
        return x
    # For a normal float t, 2u |t| is at least one unit in the last place; smaller sums are exact.
    offset = x.low + x.radius
    high, low = _add_exactly(x.high, offset + 2 * UNIT_ROUNDOFF * abs(offset))
    if x.is_double_double:
        return make_ball(x, high, low, 0.0)
    return make_ball(x, high if low <= 0 else high + 2 * UNIT_ROUNDOFF * abs(high), 0.0, 0.0)


@register_unary("lower")
def _compute_lower_bound(x: Ball) -> Ball:
    return -(-x).upper()


@register_binary("union")
def _compute_union(a: Ball, b: Ball) -> Ball:
    centre = (a + (b.high - a.high + b.radius - a.radius) / 2).mid()  # any point is valid
    if (a - centre).is_finite() and (b - centre).is_finite():
        radius = max(bound_magnitude(a - centre), bound_magnitude(b - centre))
        return make_ball(a, centre.high, centre.low, radius)
    return make_ball(a, math.nan, 0.0, math.nan)


@register_binary("max")
def _compute_maximum(a: Ball, b: Ball) -> Ball:
    return a if a >= b else b if b >= a else a.union(b)


@register_binary("min")
def _compute_minimum(a: Ball, b: Ball) -> Ball:
    return -(-a).max(-b)
