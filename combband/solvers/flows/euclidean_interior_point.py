"""The Euclidean projection onto flows, by Mehrotra's interior-point method and active-set steps.

The projection is x = max(s, 0), for the slopes s = y + p[head] - p[tail] that conserve flow. The
solver starts from the dual solution of the linear program max <y, x>, for which s <= 0, with s = 0
on an optimal action. The projection is a mixture of actions that maximise <y - x, .>. If an action
has at most m arcs, none of those has an arc with s < -m. So the slopes can be clipped there, and
the iteration count does not depend on the range of y.
"""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import BitArray, FloatArray
from combband.solvers.flows.continuation import ScalingState, apply_potential_step
from combband.solvers.flows.newton_direction import FlowNetwork
from combband.solvers.flows.node_laplacian import cancel_excess, factorise_laplacian
from combband.solvers.primitives.double_double import EPS, add_compensated

_MAX_ITERATIONS, _MAX_ACTIVE_SET_STEPS = 60, 12
_STEP_FRACTION = 0.99  # of the distance to the boundary
_INITIAL_GAP, _GAP_FACTOR = 1e-8, 1e-3  # the mean x z at which to try active-set steps
_INACTIVE_CONDUCTANCE, _SLACK_CONDUCTANCE = 1e-9, 1e9
_IMBALANCE_TOLERANCE = 1e-17
_DEGENERATE_SLOPE = -1e-15  # an arc above this slope is active, so that ties do not cycle


@jit_internal
def _run_active_set_steps(network: FlowNetwork, state: ScalingState, slack: FloatArray) -> float:
    """Take semismooth Newton steps on the slopes in `state`. Return the largest imbalance, or inf.

    `slack` holds the flows of the slack arcs, which are updated by the method of multipliers.
    """
    tails, heads, d, n = network.tails, network.heads, network.item_count, len(network.supply)
    slopes, conductance = state.log_x, np.zeros(len(tails))
    excess, links, pivots = np.empty((2, n)), np.empty(len(network.pattern.neighbours)), np.empty(n)
    for _ in range(_MAX_ACTIVE_SET_STEPS):
        has_changed, imbalance = False, 0.0
        for v in range(n):
            excess[0, v], excess[1, v] = network.supply[v], 0.0
        for e in range(len(tails)):
            high, low, previous = slopes[0, e], slopes[1, e], conductance[e]
            if e < d:
                conductance[e] = 1.0 if high > _DEGENERATE_SLOPE else _INACTIVE_CONDUCTANCE
            else:
                high, low = slack[e - d], _SLACK_CONDUCTANCE * high
                is_active = high + low > _DEGENERATE_SLOPE
                conductance[e] = _SLACK_CONDUCTANCE if is_active else _INACTIVE_CONDUCTANCE
            has_changed |= conductance[e] != previous
            for term in high, low:
                if conductance[e] >= 1:
                    add_compensated(excess, heads[e], term)
                    add_compensated(excess, tails[e], -term)
        for v in range(n):
            imbalance = max(imbalance, abs(excess[0, v]))
        slack_slope = 0.0
        for e in range(d, len(tails)):
            slack_slope = max(slack_slope, abs(slopes[0, e]) if conductance[e] >= 1 else 0.0)
        if max(imbalance, slack_slope) <= _IMBALANCE_TOLERANCE:
            for e in range(d, len(tails)):
                slack[e - d] = conductance[e] >= 1
            return imbalance
        if has_changed:
            factorise_laplacian(network.pattern, conductance, links, pivots)
        cancel_excess(network.pattern, links, pivots, excess[0])
        if not apply_potential_step(state, tails, heads, excess[0]) < 1:
            break  # a component of active arcs is unbalanced, so an arc is missing
        for e in range(d, len(tails)):
            flow = slack[e - d] + _SLACK_CONDUCTANCE * slopes[0, e]
            slack[e - d] = max(flow, 0.0) if conductance[e] >= 1 else 0.0
    return math.inf


@jit_internal
def _take_interior_step(
    network: FlowNetwork, x: FloatArray, z: FloatArray, slopes: FloatArray, p: FloatArray
) -> float:
    """Take a predictor-corrector step to x - z = slopes, with -z on slack arcs. Return mean x z."""
    tails, heads, d, arc_count, n = network.tails, network.heads, network.item_count, len(x), len(p)
    conductance, target = np.empty(arc_count), np.zeros(arc_count)
    dx, dz = np.empty(arc_count), np.empty(arc_count)
    links, pivots, step = np.empty(len(network.pattern.neighbours)), np.empty(n), np.empty(n)
    gap = length = 0.0
    for e in range(arc_count):
        conductance[e] = x[e] / (z[e] + (x[e] if e < d else 0.0))
        gap += x[e] * z[e]
    factorise_laplacian(network.pattern, conductance, links, pivots)
    for is_corrector in range(2):  # target[e] x[e] is the target of x[e] z[e]
        for v in range(n):
            step[v] = network.supply[v]
        for e in range(arc_count):
            dx[e] = conductance[e] * (slopes[e] - (x[e] if e < d else 0.0) + target[e])
            step[np.uint64(heads[e])] += x[e] + dx[e]
            step[np.uint64(tails[e])] -= x[e] + dx[e]
        cancel_excess(network.pattern, links, pivots, step)
        max_decrease = _STEP_FRACTION
        for e in range(arc_count):
            dx[e] += conductance[e] * (step[np.uint64(heads[e])] - step[np.uint64(tails[e])])
            growth = dx[e] / x[e]
            dz[e] = target[e] - z[e] * (1 + growth)
            max_decrease = max(max_decrease, -growth, -dz[e] / z[e])
        length, new_gap = _STEP_FRACTION / max_decrease, 0.0
        for e in range(arc_count):
            new_gap += (x[e] + length * dx[e]) * (z[e] + length * dz[e])
        if not is_corrector:
            centre = (new_gap / gap) ** 3 * gap / arc_count
            for e in range(arc_count):
                target[e] = (centre - length * dx[e] * dz[e]) / x[e]
    for e in range(arc_count):
        x[e], z[e] = x[e] + length * dx[e], z[e] + length * dz[e]
        slopes[e] += length * (step[np.uint64(heads[e])] - step[np.uint64(tails[e])])
    for v in range(n):
        p[v] += length * step[v]
    return new_gap / arc_count


@jit_cached
def project_euclidean(
    network: FlowNetwork, y: FloatArray, linear_potentials: FloatArray, max_action_size: int
) -> tuple[FloatArray, BitArray, float]:
    """Return the double-double slopes, a mask of the active slack arcs, and the largest imbalance.

    `linear_potentials` is the linear program's dual solution. The imbalance is inf on failure.
    """
    tails, heads, d, n = network.tails, network.heads, len(y), len(network.supply)
    arc_count = len(tails)
    state = ScalingState(np.zeros((2, arc_count)), np.zeros((2, n)), np.zeros(1))
    p, slack = np.zeros(n), np.empty(arc_count - d)
    x, z, slopes = np.empty(arc_count), np.empty(arc_count), np.empty(arc_count)
    for e in range(d):
        state.log_x[0, e] = y[e]
    for v in range(len(linear_potentials)):
        p[v] = linear_potentials[v]
    rounding = 4 * EPS * apply_potential_step(state, tails, heads, p)  # of each potential
    for e in range(arc_count):
        slopes[e] = max(state.log_x[0, e], -2 - max_action_size * (1 + rounding))
        z[e] = abs(slopes[e]) + 0.5
        x[e] = (max(max_action_size / d, 0.1) if e < d else 0.5) / z[e]
    for v in range(n):
        p[v] = 0.0
    trial_gap, imbalance, trial = _INITIAL_GAP, math.inf, state
    for _ in range(_MAX_ITERATIONS):
        gap = _take_interior_step(network, x, z, slopes, p)
        if gap > trial_gap:
            continue
        trial = ScalingState(state.log_x.copy(), state.p, state.rounding_error)
        if apply_potential_step(trial, tails, heads, p) == math.inf:
            break
        for e in range(d, arc_count):
            slack[e - d] = x[e] - _SLACK_CONDUCTANCE * trial.log_x[0, e] if x[e] > z[e] else 0.0
        imbalance, trial_gap = _run_active_set_steps(network, trial, slack), gap * _GAP_FACTOR
        if imbalance < math.inf or not gap > 1e-24:
            break
    item_slopes, has_slack = np.empty((2, d)), np.empty(arc_count - d, np.uint8)
    for e in range(d):
        item_slopes[0, e], item_slopes[1, e] = trial.log_x[0, e], trial.log_x[1, e]
    for j in range(len(slack)):
        has_slack[j] = slack[j] > 0
    return item_slopes, has_slack, imbalance
