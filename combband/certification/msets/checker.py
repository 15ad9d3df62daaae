"""The compiled checkers for m-sets. Trusted.

For a multiplier s, let x_i(s) solve f'(x) = f'(y_i) + s, clipped to [0, 1]; it is continuous and
nondecreasing in s. By the KKT conditions, x(s) is the projection if it sums to m. For `AtMost`, s
must also be at most 0, and at s = 0 a smaller sum will do. So if

    sum x(low) <= m <= sum x(high)    for some low <= high,

the projection lies between x(low) and x(high). `AtMost` also needs low <= 0, and does not need the
second inequality if high >= 0. A witness only proposes the bracket.
"""

import math

import numpy as np

from combband._jit.ball_types import Ball, jit_inline, make_ball
from combband._jit.compiled_potential import compute_hybrid_slope
from combband._jit.decorators import jit_generic
from combband._utils.typing import FloatArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, make_zero, widen_ball
from combband.certification.arithmetic.operations import UNDERFLOW, bound_magnitude
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    TSALLIS_KIND,
    PotentialCode,
    enclose_slope,
    is_error_relative,
)
from combband.certification.error_bound import bound_coordinate_error

ENTROPIC_WIDTH = 2.0**-41
_BLOCK_SIZE = 256


@jit_generic
def check_entropic(
    point: FloatArray,
    is_log: bool,
    m: int,
    at_most: bool,
    reference: float,
    scale: float,
    x: FloatArray,
) -> float:
    """Write the negentropy projection to `x`, and return its error bound, or inf.

    The witness says that a y (or log y) equal to `reference` maps to `scale`. So x = min(1, z) with
    z_i = scale y_i / y_reference, and the bracket multiplies z by 1 - 2w and 1 + 2w, where
    w = ENTROPIC_WIDTH > 4,000u.

    A computed z_i errs by at most 2^-1070 plus 760u z_i: 750u for the difference of logs, beyond
    which z_i underflows or exceeds 1e100, 4u for exp and u for each product. A block's sum adds
    256u, and the blocks are summed as balls. Shifting z by w instead of 2w absorbs all of that.
    """
    is_slack = at_most and scale == 1 and reference == (0.0 if is_log else 1.0)
    y_reference = math.exp(reference) if is_log else reference
    if not (1e-100 <= scale <= 1 and math.isfinite(reference) and (is_log or reference > 0)):
        return math.inf
    if at_most and not scale <= y_reference:  # low <= 0
        return math.inf
    low_total = high_total = make_zero(DOUBLE_DOUBLE)
    low_count = high_count = 0  # coordinates at 1 are counted, so that they hide no small ones
    for start in range(0, len(point), _BLOCK_SIZE):
        low_sum = high_sum = 0.0
        for i in range(np.uint64(start), np.uint64(min(start + _BLOCK_SIZE, len(point)))):
            z = scale * (math.exp(point[i] - reference) if is_log else point[i] / reference)
            low, high = z * (1 - ENTROPIC_WIDTH), z * (1 + ENTROPIC_WIDTH)
            low_count += low >= 1
            high_count += high >= 1
            low_sum += 0.0 if low >= 1 else low
            high_sum += 0.0 if high >= 1 else high
            x[i] = min(z, 1.0)
        low_total += low_sum
        high_total += high_sum
    # A sum of at least 1 has room for the underflows; one compared with 0 must be 0 exactly.
    is_low_valid = low_total <= m - low_count and (low_count < m or m == len(point))
    is_high_valid = is_slack or high_total >= m - high_count
    return 2.25 * ENTROPIC_WIDTH if is_low_valid and is_high_valid else math.inf


@jit_generic
def enclose_offsets(
    zero: Ball, potential: PotentialCode, point: FloatArray, is_log: bool, reference_index: int
) -> tuple[list[Ball], Ball]:
    """Enclose f'(y) - c and c, where c is f'(y) at `reference_index`, or 0 if that is negative."""
    if reference_index < 0:
        reference, shift = math.nan, zero
    else:
        reference = point[reference_index]
        shift = enclose_slope(potential, zero + reference, is_log)
    return [
        zero if value == reference else enclose_slope(potential, zero + value, is_log) - shift
        for value in point
    ], shift


@jit_generic
def check_separable(
    potential: PotentialCode,
    offsets: list[Ball],
    shift: Ball,
    m: int,
    at_most: bool,
    low: Ball,
    high: Ball,
    log_x: FloatArray,
    x: FloatArray,
) -> float:
    """Write exp(log_x) to `x`, and return its error bound, or inf. Not for the negentropy.

    `offsets` and `shift` are from `enclose_offsets`; the bracket is low - shift and high - shift.
    """
    low, high = low.mid(), high.mid()
    if not (low <= high and (not at_most or low <= shift)):
        return math.inf
    low_total = high_total = make_zero(DOUBLE_DOUBLE)
    low_count = high_count = 0
    error_bound = 0.0
    for i in range(len(offsets)):
        low_integer, low_part, high_integer, high_part = enclose_coordinate(
            potential, offsets[i] + low, offsets[i] + high, log_x[i]
        )
        low_count += low_integer
        high_count += high_integer
        low_total += widen_ball(low_part)
        high_total += widen_ball(high_part)
        value = math.exp(log_x[i])
        x[i] = min(value, 1.0)  # at least as close to x* as `value`, whose bound also covers log_x
        enclosure = (low_part + low_integer).union(high_part + high_integer)
        error = bound_coordinate_error(value, enclosure, is_error_relative(potential))
        error_bound = max(error_bound, error)
    is_high_valid = high_total >= m - high_count or (at_most and high >= shift)
    if potential[0] != HYBRID_KIND and high_count >= m:  # the other coordinates are nonnegative
        is_high_valid = True
    return error_bound if low_total <= m - low_count and is_high_valid else math.inf


@jit_inline
def enclose_coordinate(
    potential: PotentialCode, low_slope: Ball, high_slope: Ball, log_x: float
) -> tuple[int, Ball, int, Ball]:
    """Enclose the clipped solution of f'(x) = s at two slopes, each as an integer plus a ball."""
    if potential[0] == HYBRID_KIND:
        return _invert_hybrid_slopes(potential[1], low_slope, high_slope, log_x)
    return _invert_power_slope(potential[0], low_slope) + _invert_power_slope(
        potential[0], high_slope
    )


@jit_inline
def _invert_power_slope(kind: int, slope: Ball) -> tuple[int, Ball]:
    zero = make_zero(slope)
    if slope >= (1 if kind == EUCLIDEAN_KIND else -1):  # f'(1)
        return 1, zero
    if kind == EUCLIDEAN_KIND:
        x = slope.max(zero)
    else:
        x = -1 / slope if slope < 0 else zero + math.nan
        x = x * x if kind == TSALLIS_KIND else x
    return 0, x.min(zero + 1)


@jit_generic
def _invert_hybrid_slopes(
    gamma: float, low_slope: Ball, high_slope: Ball, log_x: float
) -> tuple[int, Ball, int, Ball]:
    """Take a Newton step from the guess exp(log_x) to each slope, and enclose its error.

    f'' = x^(-3/2) / 4 + gamma / (1 - x). Let r = min(x, 1 - x). Within r / 128 of x, f'' changes by
    under 1.2%. So a Newton step of at most r / 256 is right to 1/64 of its length.
    """
    zero = make_zero(low_slope)
    if low_slope >= (zero + gamma) * 745:  # f'(x) <= -gamma log(1 - x), so 1 - x <= e^-745
        rest = make_ball(zero, 0.0, 0.0, UNDERFLOW)
        return 1, rest, 1, rest
    x, complement = (zero + log_x).exp(), -(zero + log_x).expm1()
    slope = compute_hybrid_slope(x, zero + log_x, gamma, 0.0)
    is_large = log_x > -math.log(2)
    distance = complement if is_large else x  # r, up to a rounding that the margins absorb
    curvature = distance / x / (4 * x.sqrt()) + gamma * (distance / complement)  # r f''
    base, tolerance = -complement if is_large else x, make_ball(zero, 1.0, 0.0, 1 / 64)
    low_step, high_step = (low_slope - slope) / curvature, (high_slope - slope) / curvature
    if not bound_magnitude(low_step) + bound_magnitude(high_step) <= 1 / 256:
        base = zero + math.nan
    return (
        int(is_large),
        base + distance * (low_step * tolerance),
        int(is_large),
        base + distance * (high_step * tolerance),
    )
