"""The gradient at the mean of a mixture, with every coordinate at its own scale. Trusted.

The mixture has a reference action r, and k other actions r + edges[v] with the weights
w_v = mantissas[v] 2^exponents[v]; r has the remaining weight. So the mean x has x_i = q_i if r_i
is 0, and x_i = 1 - q_i otherwise, where q_i is the sum of the w_v with edges[v, i] != 0.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.ball_types import Ball, jit_inline, make_ball
from combband._jit.decorators import jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.certification.arithmetic import (
    DOUBLE_DOUBLE,
    Precision,
    convert_ball,
    make_zero,
    widen_ball,
)
from combband.certification.arithmetic.elementary import LOG_2
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    NEGENTROPY_KIND,
    TSALLIS_KIND,
    PotentialCode,
    enclose_slope,
)

MIN_EXPONENT = -(2**50)
MIN_REFERENCE_WEIGHT = 2.0**-30
# The hybrid potential has no derivative at x_i = 1. Such a saturated item is evaluated at
# 1 - 2^SATURATION_EXPONENT instead, and `checker` accounts for the difference.
SATURATION_EXPONENT = -100
_POWERS_OF_HALF = np.append(0.5 ** np.arange(200), 0.0)


class Linearisation(NamedTuple):
    """The objective near x, with item i measured in units of 2^exponents[i].

    The gradient f'(x) - f'(y) is within `radius` of `high + low`. The next three fields have a
    relative error under 2^-48, or else the gradient is not finite.
    """

    exponents: IndexArray
    high: FloatArray
    low: FloatArray
    radius: FloatArray
    x: FloatArray  # in units; for the Euclidean potential its error is absolute
    distance: FloatArray  # from x to the boundary of the domain of f', in units
    curvature: FloatArray  # f''(x) times the unit
    is_saturated: BitArray


@jit_inline
def get_power_of_two(exponent: int) -> float:
    """Return 2^exponent for an exponent <= 0, or 0 if that is at most 2^-200."""
    power: float = _POWERS_OF_HALF[min(-exponent, 200)]
    return power


@jit_internal
def _sum_weights(
    edges: FloatArray, i: int, mantissas: FloatArray, exponents: IndexArray
) -> tuple[Ball, int]:
    """Return (Q, e) with q_i = Q 2^e. Q is at least 1, or has the midpoint 0 if q_i is 0."""
    exponent = MIN_EXPONENT
    for v in range(len(edges)):
        exponent = max(exponent, exponents[v] if edges[v, i] * mantissas[v] != 0 else MIN_EXPONENT)
    total = make_ball(DOUBLE_DOUBLE, 0.0, 0.0, 2.0**-170)  # for the terms rounded to 0
    for v in range(len(edges)):
        if edges[v, i] * mantissas[v] != 0:
            total += mantissas[v] * get_power_of_two(exponents[v] - exponent)
    return total, exponent


@jit_internal
def linearise_objective(
    precision: Precision,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    reference: BitArray,
    edges: FloatArray,
    mantissas: FloatArray,
    exponents: IndexArray,
) -> Linearisation:
    """Linearise at the mean. `precision` is that of f'; every sum is in double-double.

    It needs k < 2^20, mantissas of 0 or in [1, 2], exponents in [MIN_EXPONENT, 0], and at least
    MIN_REFERENCE_WEIGHT on the reference. Then 1 - q_i has a relative error under 2^-52.
    """
    (kind, gamma), d, zero = potential, len(point), make_zero(precision)
    data = np.empty((6, d))
    result = Linearisation(
        np.empty(d, np.int64), data[0], data[1], data[2], data[3], data[4], data[5],
        np.empty(d, np.uint8),
    )  # fmt: skip
    for i in range(d):
        total, exponent = _sum_weights(edges, i, mantissas, exponents)
        is_complement = reference[i] != 0
        result.is_saturated[i] = kind == HYBRID_KIND and is_complement and total.high == 0
        if result.is_saturated[i]:
            total, exponent = make_zero(DOUBLE_DOUBLE) + 1, SATURATION_EXPONENT
        unit = math.ldexp(1.0, max(exponent, -1000))
        q = total * unit if exponent >= -1000 else make_ball(total, 0.0, 0.0, 2.0**-970)
        x = 1 - q if is_complement else q
        scaled_x = x.high / unit if is_complement else total.high
        if kind == EUCLIDEAN_KIND or (is_complement and kind != HYBRID_KIND):
            exponent, scaled_x = 0, x.high

        if kind == NEGENTROPY_KIND and not is_complement:
            log_unit = make_ball(total, LOG_2[0], LOG_2[1], LOG_2[2]) * exponent
            slope = widen_ball(convert_ball(total, zero).log()) + log_unit
        else:
            from_log = kind == HYBRID_KIND and is_complement  # log x resolves a tiny 1 - x
            value = convert_ball(-q, zero).log1p() if from_log else convert_ball(x, zero)
            slope = widen_ball(enclose_slope(potential, value, from_log))
        gradient = slope - widen_ball(enclose_slope(potential, zero + point[i], is_log))

        distance = scaled_x
        if kind == EUCLIDEAN_KIND:
            curvature, distance = 1.0, math.inf
        elif kind == NEGENTROPY_KIND:
            curvature = 1 / scaled_x
        elif kind == TSALLIS_KIND:
            curvature = 0.5 / (scaled_x * math.sqrt(x.high))
        elif kind == HYBRID_KIND:
            complement = total.high if is_complement else (1 - q).high / unit
            curvature = 0.25 / (scaled_x * math.sqrt(x.high)) + gamma / complement
            distance = min(scaled_x, complement)
        else:
            curvature = 1 / (scaled_x * x.high)
        result.high[i], result.low[i] = gradient.high, gradient.low
        result.radius[i], result.exponents[i] = gradient.radius, exponent
        result.x[i], result.distance[i], result.curvature[i] = scaled_x, distance, curvature
    return result
