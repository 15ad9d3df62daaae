"""Decompose a flow into paths, and a doubly stochastic matrix into matchings (Birkhoff).

Each round subtracts the largest feasible multiple of one action, which exhausts an item, so the
actions are affinely independent. Items are processed in increasing order of mass. The residual that
rounding leaves on an item is then small relative to the items already exhausted, and hence relative
to that item.

A `Decomposition` holds a row of items for each action, padded with -1; the actions' log weights;
and the largest relative residual of any item.
"""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.flows.continuation import ScalingState
from combband.solvers.flows.matching_entropic import BipartiteGraph, apply_projected_step
from combband.solvers.flows.matching_newton import (
    compute_column_slack,
    compute_matching_newton_step,
)
from combband.solvers.primitives.dag_network import DagNetwork
from combband.solvers.primitives.double_double import add_compensated
from combband.solvers.primitives.sorting import argsort_stable
from combband.solvers.sampling.discrete import sample_bernoulli_odds, sample_categorical

type Decomposition = tuple[IndexArray, FloatArray, float]


@jit_cached
def sample_decomposition(
    decomposition: Decomposition, rng: np.random.Generator, action: BitArray
) -> None:
    """Write to `action` one action of `decomposition`, sampled in proportion to its weight."""
    members, log_weights, _ = decomposition
    if len(log_weights) == 0:
        raise ValueError("The point to sample from is not in the hull.")
    for e in range(len(action)):
        action[e] = 0
    for e in members[sample_categorical(log_weights, rng)]:
        action[e] = 1


@jit_internal
def _subtract_action(
    log_scale: FloatArray, residual: FloatArray, e: int, items: IndexArray, count: int
) -> float:
    """Subtract the bottleneck weight from items[:count], and return its logarithm.

    Item f has mass residual[0, f] * exp(log_scale[f]), and item e has the smallest `log_scale`.
    """
    scales, weight, bottleneck = np.empty(count), math.inf, e
    for c in range(count):
        f = items[c]
        scales[c] = math.exp(min(log_scale[f] - log_scale[e], 600.0))
        if residual[0, f] * scales[c] < weight:
            weight, bottleneck = residual[0, f] * scales[c], f
    for c in range(count):
        f = items[c]
        add_compensated(residual, f, -weight / scales[c])
        if f == bottleneck or residual[0, f] < 0:
            residual[0, f] = 0.0
    return math.log(weight) + float(log_scale[e])


@jit_cached
def decompose_flow(network: DagNetwork, log_x: FloatArray, max_path_length: int) -> Decomposition:
    """Decompose a flow into paths. `log_x` is a double-double array."""
    d, target = log_x.shape[1], len(network.order) - 1
    log_scale, residual = log_x[0], np.zeros((2, d))
    for e in range(d):
        residual[0, e] = math.exp(log_x[1, e])
    paths = np.empty((d - target + 1, max_path_length), np.int64)
    log_weights = np.empty(d - target + 1)
    path, n, max_residual = np.empty(max_path_length, np.int64), 0, 0.0
    for e in argsort_stable(log_scale):
        while residual[0, e] > 0:
            path[0], count, dead_end_arc = e, 1, -1
            for is_backward in range(2):
                endpoints, f = network.tails if is_backward else network.heads, e
                while endpoints[f] != (0 if is_backward else target) and dead_end_arc < 0:
                    side, best_arc = 2 * endpoints[f] + is_backward, -1
                    for g in network.arcs[network.bounds[side] : network.bounds[side + 1]]:
                        if residual[0, g] > 0 and (
                            best_arc < 0 or log_scale[g] > log_scale[best_arc]
                        ):
                            best_arc = g
                    if best_arc < 0:
                        dead_end_arc = f
                    else:
                        f = path[count] = best_arc
                        count += 1
            if dead_end_arc >= 0:
                max_residual = max(max_residual, residual[0, dead_end_arc])
                residual[0, dead_end_arc] = 0.0
                continue
            log_weights[n] = _subtract_action(log_scale, residual, e, path, count)
            for c in range(max_path_length):
                paths[n, c] = path[c] if c < count else -1
            n += 1
    return paths[:n], log_weights[:n], max_residual


@jit_cached
def sample_path(
    network: DagNetwork, log_x: FloatArray, rng: np.random.Generator, next_arc: IndexArray
) -> None:
    """Sample a random walk from the source into `next_arc`, with arcs weighted by their flow."""
    v = 0
    while v < len(next_arc) - 1:
        arcs = network.arcs[network.bounds[2 * v] : network.bounds[2 * v + 1]]
        max_log_x, total = -math.inf, 0.0
        for e in arcs:
            max_log_x = max(max_log_x, log_x[e])
        next_arc[v] = arcs[0]
        for e in arcs:
            weight = math.exp(log_x[e] - max_log_x)
            if weight > 0 and (total == 0 or sample_bernoulli_odds(weight, total, rng)):
                next_arc[v] = e
            total += weight
        v = network.heads[next_arc[v]]


@jit_internal
def _augment_along_cycle(
    residual: FloatArray, assigned_row: IndexArray, i: int, j: int, work: IndexArray
) -> bool:
    """Toggle the assignment of column j to row i along an alternating cycle, if one exists."""
    k = len(assigned_row)
    # Breadth-first search: a visited row passes its `released_column` to its `receiving_row`.
    queue, released_column, receiving_row = work[0], work[1], work[2]
    for row in range(len(queue)):
        released_column[row] = -1
    is_insertion = assigned_row[j] != i
    queue[0] = assigned_row[j]
    released_column[assigned_row[j]] = j
    receiving_row[assigned_row[j]] = i
    queue_tail = 1
    for queue_head in range(len(queue)):
        if queue_head == queue_tail:
            break
        row = queue[queue_head]
        for l in range(k):
            if residual[0, row * k + l] == 0:
                continue
            if assigned_row[l] == i if is_insertion else l == j:
                while row != queue[0]:
                    assigned_row[l], l, row = row, released_column[row], receiving_row[row]
                assigned_row[l] = row
                if is_insertion:
                    assigned_row[j] = i
                return True
            if released_column[assigned_row[l]] < 0:
                queue[queue_tail] = assigned_row[l]
                released_column[assigned_row[l]] = l
                receiving_row[assigned_row[l]] = row
                queue_tail += 1
    return False


@jit_internal
def decompose_birkhoff(log_x: FloatArray, slack: FloatArray) -> Decomposition:
    """Decompose a matrix into matchings. `log_x` is a double-double array.

    The columns' `slack` forms an extra row, which is assigned every column that a ranking omits.
    """
    d, k = log_x.shape[1], slack.shape[1]
    row_count = d // k
    log_scale, residual = np.empty(d + k), np.zeros((2, d + k))
    assigned_row, items = np.empty(k, np.int64), np.empty(k, np.int64)
    for e in range(d):
        log_scale[e], residual[0, e] = log_x[0, e], math.exp(log_x[1, e])
    for j in range(k):
        column_slack = max(slack[1, j], 0.0)
        assigned_row[j] = min(j, row_count)
        log_scale[d + j] = slack[0, j] + (math.log(column_slack) if column_slack else 0.0)
        residual[0, d + j] = column_slack / math.exp(log_scale[d + j] - slack[0, j])
    matchings, log_weights = np.empty((d, row_count), np.int64), np.empty(d)
    work, n, max_residual = np.empty((3, row_count + 1), np.int64), 0, 0.0
    exhausted = False
    for e in argsort_stable(log_scale):
        while residual[0, e] > 0:
            for j in range(k):
                if not exhausted and residual[0, assigned_row[j] * k + j] == 0:
                    exhausted = not _augment_along_cycle(
                        residual, assigned_row, assigned_row[j], j, work
                    )
            i, j = e // k, e % k
            if exhausted or not (
                assigned_row[j] == i or _augment_along_cycle(residual, assigned_row, i, j, work)
            ):
                max_residual = max(max_residual, residual[0, e] if e < d else 0.0)
                residual[0, e] = 0.0
                break
            for j in range(k):
                items[j] = assigned_row[j] * k + j
                if assigned_row[j] < row_count:
                    matchings[n, assigned_row[j]] = items[j]
            log_weights[n] = _subtract_action(log_scale, residual, e, items, k)
            n += 1
    return matchings[:n], log_weights[:n], max_residual


@jit_cached
def decompose_matching_projection(
    graph: BipartiteGraph, log_x: FloatArray, p: FloatArray
) -> Decomposition:
    """Decompose a negentropy projection with node potentials `p` into matchings.

    One Newton step first removes the rounding error in `log_x`, which decomposing would amplify.
    """
    point = ScalingState(np.zeros((2, len(log_x))), np.zeros((2, len(p))), np.zeros(1))
    step = np.empty(len(p))
    for e in range(len(log_x)):
        point.log_x[0, e] = log_x[e]
    for v in range(len(p)):
        point.p[0, v] = p[v]
    compute_matching_newton_step(point.log_x, point.p, graph.rows, step)
    apply_projected_step(graph, point, step)
    return decompose_birkhoff(point.log_x, compute_column_slack(point.log_x, point.p, graph.rows))
