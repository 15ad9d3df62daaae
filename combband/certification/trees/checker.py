"""The compiled checker for spanning trees: a bracket on each block's multiplier. Trusted.

Write r(A) for the rank of the edges A, and x_e(s) for the solution of f'(x) = f'(y_e) + s, clipped
to [0, 1], which is nondecreasing in s. The projection x* has multipliers s*_e = f'(x*_e) - f'(y_e).
It minimises <s*, x> over the hull, so by the greedy algorithm each set U = {s* <= c} or {s* < c} is
tight: x*(U) = r(U).

A witness partitions the edges into blocks B_i, which define minors with ranks r_i and a parent
relation (see `ranks`). It gives each block multipliers a_i and b_i, which are adjusted until
neither decreases from a block to its parent. The checker verifies, for each subset A of each block,

    (1) x(a_i)(A) <= r_i(A),
    (2) x(b_i)(B_i - A) >= r_i(B_i) - r_i(A).

Then x_e(a_j) <= x*_e <= x_e(b_j) for each e in B_j. No rounding error is summed over the edges, so
the bound does not grow with the graph.

Lower bound. Let U = {s* < a_j}, and let L be the union of the blocks with a_i < a_j. If e is not in
U, it holds. Otherwise e is in U - L, on which x* <= x(a_j). But by submodularity and (1),

    x*(U - L) >= r(U) - r(U & L) >= r(U | L) - r(L) >= sum r_i(U & B_i) >= x(a_j)(U - L),

where the sum is over the blocks outside L. So x*_e = x_e(a_j).

Upper bound. Let U = {s* <= c} for any c >= b_j, and let L be the union of B_j and its descendants.
If e is in U, x*_e <= x_e(c). If not, e is in L - U, on which x* >= x(c). By submodularity and (2),

    x*(L - U) <= r(L) - r(L & U) <= sum (r_i(B_i) - r_i(U & B_i)) <= x(c)(L - U),

where the sum is over the blocks in L. So x*_e = x_e(c).

Under the hybrid potential x(s) never reaches 1, so (2) counts a saturated edge, one that is very
near 1, as 1. The upper bound then grows by the deficit: the sum of 1 - x(c) over those edges in L.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.ball_types import Ball, jit_inline, make_ball
from combband._jit.decorators import jit_generic
from combband._utils.typing import FloatArray, IndexArray
from combband.certification.arithmetic import FLOAT64, make_zero
from combband.certification.arithmetic.operations import ROUND_UP, UNDERFLOW, bound_magnitude
from combband.certification.arithmetic.potentials import (
    HYBRID_KIND,
    NEGENTROPY_KIND,
    PotentialCode,
    enclose_slope,
    is_error_relative,
)
from combband.certification.error_bound import bound_coordinate_error
from combband.certification.msets.checker import enclose_coordinate
from combband.certification.trees.orientation import ONE
from combband.certification.trees.ranks import Minors, check_rank_conditions

# For the hybrid f', 1 / (2 sqrt x) >= 1/2 gives 1 - x <= exp(-(f' + 1/2) / gamma - 1).
# An edge is saturated if f' >= SATURATION_EXPONENT gamma - 1/2; then 1 - x < _MAX_DEFICIT.
SATURATION_EXPONENT = 61.0
_MAX_DEFICIT = 1.2e-27


class Brackets(NamedTuple):
    """For each block, an edge c, and f'(y_c) + a and f'(y_c) + b. Untrusted.

    Only differences of f'(y) are then needed, so a large f'(y) does not blur the multipliers.

    A block whose x is nearly integral may have a scale above 1, by which each coordinate's distance
    from 0 or 1 is multiplied before it is rounded to fixed point. Conditions (1) and (2) compare an
    integer with a sum of those distances, so they are unchanged if the scaled ones total under 1.
    """

    references: IndexArray
    low: FloatArray
    high: FloatArray
    scales: FloatArray


@jit_generic
def check_projection(
    zero: Ball,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    minors: Minors,
    brackets: Brackets,
    log_x: FloatArray,
    x: FloatArray,
    slopes: FloatArray,
) -> float:
    """Write exp(log_x) to `x`, and return its error bound, or inf. `slopes` gets about f'(x*).

    `minors` is from `build_minors`, and every other array has one entry for each edge.
    """
    references, scales, parents, d = (
        brackets.references,
        brackets.scales,
        minors.parents,
        len(point),
    )
    if (
        not len(references)
        == len(brackets.low)
        == len(brackets.high)
        == len(scales)
        == len(parents)
    ):
        return math.inf
    for block in range(len(parents)):
        if not (0 <= references[block] < d and scales[block] >= 1):
            return math.inf
    theta = [enclose_slope(potential, zero + value, is_log) for value in point]
    low, high = [zero + s for s in brackets.low], [zero + s for s in brackets.high]
    # A parent comes after its children. A NaN propagates, and fails the test of `is_finite` below.
    shifts = [
        zero
        if parent < 0 or point[references[parent]] == point[references[block]]
        else theta[references[parent]] - theta[references[block]]
        for block, parent in enumerate(parents)
    ]
    for block in range(len(parents)):
        if parents[block] >= 0:
            high[parents[block]] = high[parents[block]].max((high[block] + shifts[block]).upper())
            high[parents[block]] = high[parents[block]].upper()
    for block in range(len(parents) - 1, -1, -1):
        if parents[block] >= 0:
            low[block] = low[block].min((low[parents[block]] - shifts[block]).lower()).lower()

    offsets = [
        zero if point[e] == point[references[block]] else theta[e] - theta[references[block]]
        for e, block in enumerate(minors.blocks)
    ]
    deficits = _bound_deficits(zero, potential, minors, offsets, high, shifts)

    low_weights, high_weights = np.empty(d, np.int64), np.empty(d, np.int64)
    error_bound, scaled_totals = 0.0, np.zeros(len(parents))
    for e in range(d):
        block = minors.blocks[e]
        low_slope, high_slope = offsets[e] + low[block], offsets[e] + high[block]
        if potential[0] == HYBRID_KIND:
            enclosure, bounds = _enclose_hybrid_edge(
                potential, low_slope, high_slope, deficits[block], log_x[e]
            )
            low_integer, low_part, high_integer, high_part = bounds
        else:
            low_integer, low_part, high_integer, high_part = (
                _exponentiate_clipped(low_slope) + _exponentiate_clipped(high_slope)
                if potential[0] == NEGENTROPY_KIND
                else enclose_coordinate(potential, low_slope, high_slope, log_x[e])
            )
            enclosure = (low_part + low_integer).union(high_part + high_integer)
        if not (log_x[e] <= 0 and (enclosure + low_slope + high_slope).is_finite()):
            return math.inf
        if scales[block] > 1:  # an exact 0 must stay exact
            low_part = low_part * scales[block] if bound_magnitude(low_part) else zero
            high_part = high_part * scales[block] if bound_magnitude(high_part) else zero
            scaled_totals[block] += bound_magnitude(low_part) + bound_magnitude(high_part)
            if not scaled_totals[block] <= 0.5:  # leaves a margin for the rounding of this sum
                return math.inf
        low_weights[e] = _round_up_to_fixed_point(low_integer, low_part)
        high_weights[e] = ONE - _round_up_to_fixed_point(1 - high_integer, -high_part)
        x[e], slopes[e] = math.exp(log_x[e]), low_slope.high / 2 + high_slope.high / 2
        error = bound_coordinate_error(x[e], enclosure, is_error_relative(potential))
        error_bound = max(error_bound, error)
    return error_bound if check_rank_conditions(minors, low_weights, high_weights) else math.inf


@jit_inline
def _exponentiate_clipped(slope: Ball) -> tuple[int, Ball]:
    """Enclose min(exp(slope), 1), as 0 or 1 plus a ball."""
    zero = make_zero(slope)
    return (1, zero) if slope >= 0 else (0, slope.min(zero).exp())


@jit_generic
def _is_saturated(gamma: float, slope: Ball) -> bool:
    return bool(slope + 0.5 >= (make_zero(slope) + gamma) * SATURATION_EXPONENT)


@jit_generic
def _bound_decay(gamma: float, increase: Ball) -> float:
    """Return an upper bound on exp(-increase / gamma), given that `increase` >= 0."""
    exponent = (increase / gamma).lower().high / ROUND_UP
    if increase >= (make_zero(increase) + gamma) * 750:  # the quotient may overflow
        exponent = 750.0
    return bound_magnitude((make_zero(FLOAT64) - exponent).exp()) if exponent > 0 else 1.0


@jit_generic
def _bound_deficits(
    zero: Ball,
    potential: PotentialCode,
    minors: Minors,
    offsets: list[Ball],
    high: list[Ball],
    shifts: list[Ball],
) -> FloatArray:
    """Bound each block's deficit at c = b. At any c >= b, multiply by exp(-(c - b) / gamma)."""
    (kind, gamma), deficits = potential, np.zeros(len(high))
    if kind != HYBRID_KIND:
        return deficits
    for e, block in enumerate(minors.blocks):
        slope = offsets[e] + high[block]
        if _is_saturated(gamma, slope):
            deficits[block] = (deficits[block] + _bound_decay(gamma, slope + 0.5)) * ROUND_UP
    for block, parent in enumerate(minors.parents):
        if parent >= 0:
            decay = _bound_decay(gamma, high[parent] - high[block] - shifts[block])
            deficits[parent] = (deficits[parent] + deficits[block] * decay + UNDERFLOW) * ROUND_UP
    return deficits


@jit_generic
def _enclose_hybrid_edge(
    potential: PotentialCode, low_slope: Ball, high_slope: Ball, deficit: float, log_x: float
) -> tuple[Ball, tuple[int, Ball, int, Ball]]:
    """Enclose x*. Also return what (1) and (2) count for the edge, each as 0 or 1 plus a ball."""
    zero, gamma = make_zero(low_slope), potential[1]
    if _is_saturated(gamma, low_slope) and _is_saturated(gamma, high_slope):
        low_integer, low_part, _, _ = enclose_coordinate(potential, low_slope, low_slope, log_x)
        if not low_part.is_finite():
            low_integer, low_part = 1, zero  # (1) may count more than x(a)
        return make_ball(zero, 1.0, 0.0, _MAX_DEFICIT), (low_integer, low_part, 1, zero)
    if low_slope.high > 700 * gamma:  # `enclose_coordinate` would assume a larger `high_slope`
        return zero + math.nan, (1, zero, 0, zero)
    # A tiny x hardly depends on c, so take a c > b at which the deficit is negligible beside it.
    increase = 0.0
    if log_x < -SATURATION_EXPONENT and deficit > 0:
        increase = max(gamma * (math.log(deficit) - log_x + 28), 0.0)
    if increase > 0:
        high_slope += increase
        deficit = (deficit * _bound_decay(gamma, zero + increase) + UNDERFLOW) * ROUND_UP
    low_integer, low_part, high_integer, high_part = enclose_coordinate(
        potential, low_slope, high_slope, log_x
    )
    enclosure = (low_part + low_integer).union(high_part + high_integer + deficit)
    if increase > 0:
        high_integer, high_part = 0, zero  # (2) may count less than x(b)
    return enclosure, (low_integer, low_part, high_integer, high_part)


@jit_inline
def _round_up_to_fixed_point(integer: int, part: Ball) -> int:
    """Return at least ONE x, in [0, ONE], given that x = `integer` + `part` is in [0, 1]."""
    bound = part.upper()
    if not abs(bound.high) <= 1:  # otherwise, the scaling below is exact and fits in an int64
        return ONE
    scaled = math.ceil(bound.high * ONE) + math.ceil(bound.low * ONE)
    return int(min(max(integer * ONE + scaled, 0), ONE))
