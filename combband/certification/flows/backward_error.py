"""A compiled error bound for a projection onto flows, from its backward error. Trusted.

Let g be the inverse of f', with g = 0 below f'(0). The projection is x* = g(s + Dq), where s =
theta + Dp for any node potentials p, Dp_e = p[head e] - p[tail e], and q is unknown. Put z = g(s).
Let c be any flow that conserves exactly. Each arc has a flow error w >= |c - z|, and a slope error
r such that c = g(s') for some |s' - s| <= r, or else r = inf.

Theorem. For any set S of arcs, let W be the sum of w over S, and R the largest sum of r over the
arcs outside S of a simple cycle. Let b be z on S and c elsewhere. Then each x*_e is within W of
b_e, or between b_e and g(s_e + t) for some |t| <= R.

Proof. x* - b is a sum of simple cycles, and of paths that carry at most W in all, each of which
crosses every arc in the direction of x* - b. So if |x*_e - b_e| > W, arc e is on such a cycle. As g
is monotone, Dq along the cycle is at least 0 on S, and at least -r elsewhere. Its sum is 0, so on e
it is at most R.

A tiny arc has a tiny w but may have a huge r, so S is chosen for each e as the arcs below a binary
exponent. A ranking's columns draw their slack from one more node, on arcs with theta = 0 for which
g is 0 below 0, and any flow at 0. That is monotone too, and the proof needs nothing else.

The witness is a spanning tree, and a point (x, f'(x)) for each arc. c is x, rounded and corrected
on the tree. p is fitted to f'(x) - theta on the tree.

Errors are accumulated in plain floats, as sums and products of nonnegative terms. The factor
_SAFETY covers their rounding, for up to 1e10 arcs, and the variation of f'' over a relative change
of _MAX_CHANGE, which is at most 3 times that. The term _TINY_FLOW covers their underflow.
"""

import math

import numpy as np

from combband._jit.ball_types import Ball, jit_inline, make_ball
from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import FloatArray, IndexArray
from combband.certification.arithmetic import (
    DOUBLE_DOUBLE,
    Precision,
    convert_ball,
    make_zero,
    widen_ball,
)
from combband.certification.arithmetic.operations import UNIT_ROUNDOFF, bound_magnitude
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    LOG_BARRIER_KIND,
    NEGENTROPY_KIND,
    TSALLIS_KIND,
    PotentialCode,
    enclose_slope,
)
from combband.certification.error_bound import RELATIVE_FLOOR, TOLERANCE
from combband.certification.flows.fundamental_sums import (
    build_validated_tree,
    sum_cuts,
    sum_cycles,
)

MIN_MASS = 1e-305  # a smaller flow has no slope error, as it may have lost digits to underflow
ZERO_THRESHOLD = 3e-13  # if f'(0) is finite, a smaller coordinate is returned as 0
_SAFETY, _MAX_CHANGE = 1.001, 1e-6
_TINY_FLOW, _LOG_TINY_FLOW = 1e-320, -737.0  # exp(-737) is 8.4e-321
_FLOW_BUDGET = TOLERANCE / 4  # for W; any value is sound
_MAX_CUT_RADIUS = 1e-20  # relative; any value is sound

# tails, heads, supply, and an upper bound on the length of a simple cycle. Slack arcs are last.
type Network = tuple[IndexArray, IndexArray, IndexArray, int]


@jit_inline
def compute_stiffness(potential: PotentialCode, mass: float, is_complement: bool) -> float:
    """Return mass f''(x), where x is `mass`, or 1 - mass if `is_complement`."""
    kind, gamma = potential
    if kind == HYBRID_KIND:
        x, complement = (1 - mass, mass) if is_complement else (mass, 1 - mass)
        return float(0.25 * (mass / x) / math.sqrt(x) + (gamma and gamma * (mass / complement)))
    if kind == TSALLIS_KIND:
        return 0.5 / math.sqrt(mass)
    return 1 / mass if kind == LOG_BARRIER_KIND else 1.0 if kind == NEGENTROPY_KIND else mass


@jit_inline
def _get_level(mass: float) -> int:
    """Return the level with 2^-level <= mass < 2^(1 - level), or 1023 if `mass` is subnormal."""
    return int(1023 - (np.float64(mass).view(np.int64) >> 52))


@jit_inline
def _enclose_graph_point(
    potential: PotentialCode, value: Ball, zero: Ball
) -> tuple[Ball, Ball, bool]:
    """Enclose (x or 1 - x, f'(x)), and return whether it is 1 - x. `value` is a witness entry."""
    kind = potential[0]
    if kind == EUCLIDEAN_KIND:
        return value if value.high > 0 else widen_ball(zero), value, False
    if kind == NEGENTROPY_KIND:
        if value.high < _LOG_TINY_FLOW - 1:
            return make_ball(value, 0.0, 0.0, _TINY_FLOW), value, False
        # |exp(low) - 1 - low| <= low^2, and |low| < 1e-13 wherever exp(high) is finite.
        mass = make_ball(zero, value.high, 0.0, 0.0).exp()
        if value.low:
            mass += mass * make_ball(zero, value.low, 0.0, abs(value.low) * 1e-13)
        return widen_ball(mass), value, False
    log_x, is_complement = convert_ball(value, zero), kind == HYBRID_KIND and value.high > -0.7
    mass = -log_x.expm1() if is_complement else log_x.exp()
    return widen_ball(mass), widen_ball(enclose_slope(potential, log_x, True)), is_complement


@jit_inline
def _bound_steep_errors(
    potential: PotentialCode, mass: float, is_complement: bool, deviation: float, residual: float
) -> tuple[float, float]:
    """Return (w, r), given |c - x| <= `deviation` and |s - f'(x)| <= `residual`."""
    # Below MIN_MASS, mass f''(x) only grows, unless the mass is 1 - x.
    stiffness = compute_stiffness(potential, max(mass, MIN_MASS), is_complement)
    change = residual / stiffness
    if not (change <= _MAX_CHANGE and stiffness < math.inf) or (is_complement and mass < MIN_MASS):
        return math.inf, math.inf
    flow_error = deviation + mass * change + _TINY_FLOW
    if mass >= MIN_MASS and deviation / mass <= _MAX_CHANGE:
        return flow_error, residual + deviation / mass * stiffness
    return flow_error, math.inf


@jit_internal
def _bound_propagated_error(
    potential: PotentialCode, totals: FloatArray, max_cycle_length: int, slack_error: float
) -> float:
    """Bound max(W, |g(s_e + t) - z_e|) over the error scale of e, with the best S for each level.

    The columns of `totals` are, for each level: the sum of w; the sum of r on the tree; the largest
    r off the tree; and whether some coordinate has that level. They are overwritten.
    """
    level_count = len(totals) - 1  # the last row is 0
    for level in range(level_count - 1, -1, -1):
        totals[level, 0] += totals[level + 1, 0]
    split, tree_sum, max_slope_error, bound = 0, slack_error, 0.0, 0.0
    for level in range(level_count):
        if not totals[level, 3]:
            continue
        scale = max(math.ldexp(1.0, -level), RELATIVE_FLOOR)
        while totals[split, 0] > _FLOW_BUDGET * scale:  # S is the levels from `split` on
            tree_sum += totals[split, 1]
            max_slope_error = max(max_slope_error, totals[split, 2])
            split += 1
        # Up to x = 2 scale, f'' is at least its value there without the barrier.
        stiffness = compute_stiffness((potential[0], 0.0), 2 * scale, False)
        if potential[0] == EUCLIDEAN_KIND:
            stiffness = 1.0
        slope_error = tree_sum + max_cycle_length * max_slope_error
        bound = max(bound, totals[split, 0] / scale, slope_error / stiffness)
    return bound


@jit_cached
def bound_flow_error(
    network: Network,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    values: FloatArray,
    order: IndexArray,
    parent_arc: IndexArray,
    is_local: bool,
    precision: Precision,
) -> tuple[float, FloatArray, FloatArray]:
    """Return (error bound, x, diagnostics) for a witness. The bound is inf on failure.

    values[0] + values[1] is log x for each item; or under the Euclidean potential the slope, whose
    positive part is x. The diagnostics, for a Newton step, are s - f'(x) and c - x on each arc.
    """
    tails, heads, supply, max_cycle_length = network
    d, arc_count, is_euclidean = len(point), len(tails), potential[0] == EUCLIDEAN_KIND
    x, diagnostics = np.empty(d), np.zeros((2, arc_count))
    tree, is_valid = build_validated_tree(tails, heads, supply, order, parent_arc)
    if not is_valid or values.shape != (2, d):
        return math.inf, x, diagnostics

    zero, wide_zero = make_zero(precision), make_zero(DOUBLE_DOUBLE)
    flows, differences = [wide_zero] * arc_count, [wide_zero] * arc_count
    units, deviations = np.zeros(arc_count, np.int64), np.zeros(arc_count)
    min_mass = 0.25
    for e in range(d):
        value = (make_ball(wide_zero, values[0, e], 0.0, 0.0) + values[1, e]).mid()
        mass, slope, is_complement = _enclose_graph_point(potential, value, zero)
        theta = enclose_slope(potential, make_ball(zero, point[e], 0.0, 0.0), is_log)
        differences[e] = slope - widen_ball(theta)
        if not (0 <= mass.high < 1.5 and differences[e].is_finite()):
            return math.inf, x, diagnostics
        flows[e] = -mass.mid() if is_complement else mass.mid()
        units[e], deviations[e], min_mass = is_complement, mass.radius, min(min_mass, mass.high)

    tree_arcs, signs, is_in_tree = tree[3], tree[4], np.zeros(arc_count, np.uint8)
    for attempt in range(2):
        excess, is_accurate = sum_cuts(tree, units, flows, attempt > 0), True
        for k in range(len(supply) - 1):
            size = abs(flows[tree_arcs[k]].high) + abs(excess[k].high) + RELATIVE_FLOOR
            is_accurate &= is_euclidean or excess[k].radius <= _MAX_CUT_RADIUS * size
        if is_accurate:
            break
    for k in range(len(supply) - 1):
        e, correction = tree_arcs[k], -excess[k] if signs[k] > 0 else excess[k]
        is_in_tree[e], diagnostics[1, e] = 1, correction.high
        if e < d or not correction >= 0:  # positive slack is no error
            deviations[e] += bound_magnitude(correction)
    residuals = sum_cycles(tree, differences, is_local)

    last_level = _get_level(abs(min_mass)) + 1
    totals, own_error, slack_flow, slack_error = np.zeros((last_level + 2, 4)), 0.0, 0.0, 0.0
    for e in range(arc_count):
        mass, deviation, residual = abs(flows[e].high), deviations[e], residuals[e]
        diagnostics[0, e], size = residual.high, bound_magnitude(residual)
        if e >= d:
            # A slack arc has b = max(c, 0) for every S, and adds to both W and R. Off the tree,
            # b is 0, which agrees with any s <= 0.
            slack_flow += deviation if deviation < math.inf else math.inf
            if is_in_tree[e] or not residual <= 0:
                slack_error += size if size < math.inf else math.inf
            continue
        if is_euclidean:
            if mass == 0:  # x = 0 for every s <= 0
                slope = residual + values[0, e] + values[1, e]
                size = 0.0 if slope <= 0 else bound_magnitude(slope)
            flow_error = deviation + size
            slope_error = flow_error if deviation <= mass / 2 else math.inf
        elif (
            mass == 0
            and potential[0] == NEGENTROPY_KIND
            and (residual + values[0, e] + values[1, e] < _LOG_TINY_FLOW)
        ):
            flow_error, slope_error = deviation + _TINY_FLOW, math.inf
        else:
            flow_error, slope_error = _bound_steep_errors(
                potential, mass, units[e] > 0, deviation, size
            )
        if not flow_error < math.inf:
            flow_error = slope_error = math.inf
        level = _get_level(mass)
        totals[level, 0] += flow_error
        if is_in_tree[e]:
            totals[level, 1] += slope_error
        else:
            totals[level, 2] = max(totals[level, 2], slope_error)
        # The returned x and b are both within w of z. Clipping x to 1 brings it closer to x*.
        x[e] = min(1 - mass if units[e] else mass, 1.0)
        if is_euclidean:
            x[e] = mass = x[e] if x[e] >= ZERO_THRESHOLD else 0.0
            own_error = max(own_error, 2 * flow_error + (0.0 if mass else flows[e].high))
            totals[0, 3] = 1.0
        else:
            own_error = max(own_error, 2 * flow_error / max(x[e], RELATIVE_FLOOR))
            totals[_get_level(x[e]), 3] = 1.0
    totals[last_level, 0], totals[last_level, 1] = slack_flow, math.inf  # a level of its own
    propagated = _bound_propagated_error(potential, totals, max_cycle_length, slack_error)
    bound = (own_error + propagated + 4 * UNIT_ROUNDOFF) * _SAFETY
    return bound if bound <= _MAX_CHANGE else math.inf, x, diagnostics
