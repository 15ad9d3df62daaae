"""The negentropy projection onto the unit flows of a directed acyclic graph.

Newton's method solves log(outflow) = log(inflow) at each node, so a node with flow 1e-300 has the
same relative accuracy as one with flow 1.
"""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_cached, jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.flows.continuation import (
    FINAL_TOLERANCE,
    ScalingState,
    apply_potential_step,
    build_continuation_solver,
)
from combband.solvers.flows.laplacian_elimination import (
    build_elimination_pattern,
    get_power_of_two,
    split_exponential,
)
from combband.solvers.oracles.shortest_path import compute_costs_to_go
from combband.solvers.primitives.dag_network import DagNetwork
from combband.solvers.primitives.double_double import add_compensated
from combband.solvers.primitives.vectorised_exp import compute_vectorised_exp

_MAX_STEPS = 40
_FINAL_CONVERGENCE_RATE, _STAGE_CONVERGENCE_RATE = 0.1, 0.3  # error ratios per step
_INITIAL_DAMPING, _MIN_DAMPING, _DAMPING_FACTOR = 1e-2, 1e-4, 4.0
_SMALL_IMBALANCE = 2.0  # below this imbalance, a shorter stage may not help
_DROP_TOLERANCE = 1e-12  # dropping smaller multipliers does not measurably slow convergence
_MIN_LOG_FLOW = -1e5  # `refine_flow` does not recompute the imbalance of a node with less flow


def build_dag_network(tails: IndexArray, heads: IndexArray) -> DagNetwork:
    """Index the arcs by node, and choose a fill-reducing elimination order."""
    n, d = int(heads.max(initial=0)) + 1, len(tails)
    sides = np.concatenate([2 * tails, 2 * heads + 1])
    bounds = np.append(0, np.bincount(sides, minlength=2 * n).cumsum())
    arcs = np.tile(np.arange(d), 2)[np.argsort(sides, kind="stable")]
    # The target is never eliminated.
    order, starts, later, _, _ = build_elimination_pattern(tails, heads, n)
    earlier = np.repeat(np.arange(n), np.diff(starts))
    row, column = np.divmod(np.sort(np.append(n * earlier + later, n * later + earlier)), n)
    row_bounds = np.append(0, np.bincount(2 * row + (column > row), minlength=2 * n).cumsum())
    return DagNetwork(tails, heads, bounds, arcs, order, row_bounds, order[column])


@jit_cached
def compute_distance_potentials(network: DagNetwork, theta: FloatArray, step: FloatArray) -> float:
    """Write potentials that average both shortest-path distances. Return the remaining spread.

    Distances from one end alone would put a detour's whole cost on one arc, far from any feasible
    flow.
    """
    cost, next_arc = np.empty(len(theta)), np.empty(len(step), np.int64)
    for e in range(len(theta)):
        cost[e] = -theta[e]
    step[-1] = 0.0
    compute_costs_to_go(network, cost, step, next_arc)
    cost_from_source = np.empty(len(step))
    for v in range(len(step)):
        cost_from_source[v] = math.inf if v else 0.0
        for k in range(network.bounds[2 * v + 1], network.bounds[2 * v + 2]):
            e = network.arcs[k]
            cost_from_source[v] = min(
                cost_from_source[v], cost_from_source[network.tails[e]] + cost[e]
            )
    for v in range(len(step)):
        step[v] = (cost_from_source[v] - cost_from_source[-1]) / 2 - step[v] / 2
    spread = 0.0
    for e in range(len(theta)):
        spread = max(spread, cost[e] + (step[network.tails[e]] - step[network.heads[e]]))
    return spread


@jit_internal
def _compute_imbalances(
    network: DagNetwork, log_x: FloatArray, fractions: FloatArray, ratio: FloatArray
) -> float:
    """Compute log(outflow / inflow) per node, and each arc's fraction of that outflow or inflow."""
    bounds, arcs, max_ratio = network.bounds, network.arcs, 0.0
    for v in range(len(ratio) - 1):
        ratio[v] = 0.0
        for side in range(2 * v, 2 * v + 2 if v else 1):  # the source's inflow is 1
            max_log_x = -math.inf
            for k in range(np.uint64(bounds[side]), np.uint64(bounds[side + 1])):
                max_log_x = max(max_log_x, log_x[0, np.uint64(arcs[k])])
            for k in range(np.uint64(bounds[side]), np.uint64(bounds[side + 1])):
                e = np.uint64(arcs[k])
                fractions[k] = max(log_x[0, e] - max_log_x + log_x[1, e], -60.0)
            ratio[v] += -max_log_x if side & 1 else max_log_x
    for k in range(np.uint64(bounds[2 * len(ratio) - 2])):  # a separate loop vectorises
        fractions[k] = compute_vectorised_exp(min(fractions[k], 700.0))
    for v in range(len(ratio) - 1):
        quotient = 1.0
        for side in range(2 * v, 2 * v + 2 if v else 1):
            total = 0.0
            for k in range(np.uint64(bounds[side]), np.uint64(bounds[side + 1])):
                total += fractions[k]
            for k in range(np.uint64(bounds[side]), np.uint64(bounds[side + 1])):
                fractions[k] /= total
            quotient = quotient / total if side & 1 else total
        ratio[v] += math.log(quotient)
        max_ratio = max(max_ratio, abs(ratio[v]))
    ratio[-1] = 0.0
    return max_ratio


@jit_internal
def _factorise_jacobian(
    network: DagNetwork,
    fractions: FloatArray,
    damping: float,
    factors: FloatArray,
    pivots: FloatArray,
) -> None:
    """Factorise the matrix with off-diagonal entries -fractions and row sums `damping`.

    Each pivot is computed from its row sum, with no subtraction (Grassmann, Taksar and Heyman). The
    upper factor is stored divided by its pivots.
    """
    bounds, row_bounds, neighbours = network.bounds, network.row_bounds, network.neighbours
    n = len(pivots)
    row, upper_segment, scaled_row_sums = np.zeros(n), np.empty(n, np.int64), np.empty(n)
    for r in range(n - 1):
        v = network.order[r]
        upper_segment[v], row_sum = 2 * r + 1, damping
        for k in range(bounds[2 * v], bounds[2 * v + 2]):
            e = network.arcs[k]
            row[network.tails[e] + network.heads[e] - v] += fractions[k]
        for k in range(np.uint64(row_bounds[2 * r]), np.uint64(row_bounds[2 * r + 1])):
            u = np.uint64(neighbours[k])
            factor = factors[k] = row[u]
            row[u] = 0.0
            row_sum += factor * scaled_row_sums[u]
            if factor > _DROP_TOLERANCE:
                for l in range(
                    np.uint64(row_bounds[upper_segment[u]]),
                    np.uint64(row_bounds[upper_segment[u] + 1]),
                ):
                    row[np.uint64(neighbours[l])] += factor * factors[l]
        total, row[v] = row_sum, 0.0
        for k in range(np.uint64(row_bounds[2 * r + 1]), np.uint64(row_bounds[2 * r + 2])):
            total += row[np.uint64(neighbours[k])]
        pivots[v], scaled_row_sums[v] = 1 / total, row_sum / total
        for k in range(np.uint64(row_bounds[2 * r + 1]), np.uint64(row_bounds[2 * r + 2])):
            u = np.uint64(neighbours[k])
            factors[k], row[u] = row[u] * pivots[v], 0.0


@jit_internal
def _solve_triangular_systems(
    network: DagNetwork, factors: FloatArray, pivots: FloatArray, step: FloatArray
) -> None:
    row_bounds, neighbours, n = network.row_bounds, network.neighbours, len(step) - 1
    for position in range(2 * n):
        # forward, then backward.
        segment = 2 * position if position < n else 2 * (2 * n - position) - 1
        v = network.order[segment // 2]
        total = step[v]
        for k in range(np.uint64(row_bounds[segment]), np.uint64(row_bounds[segment + 1])):
            total += factors[k] * step[np.uint64(neighbours[k])]
        step[v] = total * pivots[v] if position < n else total


@jit_internal
def _solve_stage(
    network: DagNetwork,
    point: ScalingState,
    guess: FloatArray,
    max_imbalance: float,
    tolerance: float,
) -> float:
    n = len(guess)
    fractions, factors = np.empty(len(network.arcs)), np.empty(len(network.neighbours))
    step, ratio, pivots = np.empty(n), np.empty(n), np.empty(n)
    apply_potential_step(point, network.tails, network.heads, guess)
    previous_ratio = 0.0
    required_rate = (
        _FINAL_CONVERGENCE_RATE if tolerance == FINAL_TOLERANCE else _STAGE_CONVERGENCE_RATE
    )
    damping, damped, can_shorten_stage = 0.0, False, False
    for v in range(n):
        can_shorten_stage |= guess[v] != 0  # a nonzero guess comes from an earlier stage
    for iteration in range(_MAX_STEPS):
        max_ratio = _compute_imbalances(network, point.log_x, fractions, ratio)
        if not max_ratio <= max_imbalance:
            if iteration == 0 or (
                can_shorten_stage and not damped and previous_ratio > _SMALL_IMBALANCE
            ):
                break
            # Imbalances compound along a long network, so the step can overshoot: undo and damp.
            for v in range(n):
                step[v] = -step[v]
            apply_potential_step(point, network.tails, network.heads, step)
            damping = max(_DAMPING_FACTOR * damping, _INITIAL_DAMPING)
            previous_ratio = 0.0
            max_imbalance = max_imbalance + 1
            continue
        if damped or not max_ratio < previous_ratio * required_rate:  # otherwise reuse the factors
            _factorise_jacobian(network, fractions, damping, factors, pivots)
        for v in range(n):
            step[v] = ratio[v]
        _solve_triangular_systems(network, factors, pivots, step)
        change = apply_potential_step(point, network.tails, network.heads, step)
        damped = damping > 0
        if (change <= tolerance and not damped) or change == math.inf:
            return change
        previous_ratio, max_imbalance = max_ratio, 2 * max_ratio + 4
        damping = damping / _DAMPING_FACTOR if damping > _MIN_DAMPING else 0.0
    return math.inf


_solve_by_continuation = build_continuation_solver(
    compute_distance_potentials, _solve_stage, initial_spread=32.0, stage_tolerance=2.0
)


@jit_indirect
def project_onto_paths(
    network: DagNetwork, theta: FloatArray, p: FloatArray
) -> tuple[ScalingState, float]:
    """Return the projection and its error. `p` holds initial node potentials, and is updated."""
    return _solve_by_continuation(network, theta, p)


@jit_cached
def refine_flow(network: DagNetwork, point: ScalingState, p: FloatArray) -> float:
    """Take a Newton step on compensated imbalances, and return its largest change in log x.

    A rounding error in a node's imbalance acts as a source of flow. Along m nodes the flow drifts
    by m such errors, and the potentials by m^2. Here both ends of an arc use one rounded value of
    its flow, and sums are compensated, so rounding only perturbs theta: its effect is linear in m.
    """
    log_x, bounds, n = point.log_x, network.bounds, len(p)
    fractions, factors = np.empty(len(network.arcs)), np.empty(len(network.neighbours))
    step, pivots, sums = np.empty(n), np.empty(n), np.empty((2, 2))
    _compute_imbalances(network, log_x, fractions, step)
    for v in range(n - 1):
        max_log_x = -math.inf
        for k in range(bounds[2 * v], bounds[2 * v + 1]):
            max_log_x = max(max_log_x, log_x[0, network.arcs[k]])
        if max_log_x < _MIN_LOG_FLOW:
            continue
        unit_exponent = split_exponential(max_log_x)[1] if v else 0
        sums[0, 0] = sums[1, 0] = sums[1, 1] = 0.0
        sums[0, 1] = v == 0  # the source's inflow is 1
        for k in range(bounds[2 * v], bounds[2 * v + 2]):
            e = network.arcs[k]
            if log_x[0, e] > max_log_x - 100:
                mantissa, exponent = split_exponential(log_x[0, e])
                flow = mantissa * get_power_of_two(exponent - unit_exponent)
                side = cast_to_int64(k >= bounds[2 * v + 1])
                add_compensated(sums, side, flow)
                add_compensated(sums, side, flow * log_x[1, e])
        step[v] = math.log1p(((sums[0, 0] - sums[0, 1]) + (sums[1, 0] - sums[1, 1])) / sums[0, 1])
    _factorise_jacobian(network, fractions, 0.0, factors, pivots)
    _solve_triangular_systems(network, factors, pivots, step)
    for v in range(n):
        p[v] += step[v]
    return apply_potential_step(point, network.tails, network.heads, step)
