"""Decompose a point of a graphic matroid's base polytope into spanning forests.

The graph is split at each rank constraint that becomes tight. `base_polytope` describes the
split and the layout of `endpoints`.
"""

import math

import numpy as np

from combband._jit.decorators import jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.primitives.double_double import add_compensated
from combband.solvers.primitives.sorting import argsort_stable
from combband.solvers.primitives.union_find import create_singletons, find_root, merge_endpoints
from combband.solvers.sampling.discrete import sample_bernoulli_odds
from combband.solvers.trees.base_polytope import find_most_violated_partition, split_graph

_MIN_LOG_WEIGHT = -700.0  # a smaller log x is raised to this, and gets its own forest
GREEDY_WEIGHT_FRACTION = 31 / 32  # the `greedy_weight` used for sampling
_RESIDUAL_TOLERANCE = 1e-15  # a smaller relative residual is the rounding error of a tie
_NEGLIGIBLE_WEIGHT = 1e-19  # this weight violates no constraint by more than rounding does


@jit_internal
def _find_max_feasible_weight(
    endpoints: IndexArray,
    n: int,
    edges: IndexArray,
    x: FloatArray,
    total: float,
    tree: IndexArray,
    weight: float,
) -> tuple[float, IndexArray]:
    """Reduce a forest's weight until the residual of x is feasible (Dinkelbach's method).

    Return the weight and, if it was reduced, a node partition whose constraint becomes tight.
    """
    tight_partition, residual = tree[:0], np.empty(len(x))
    for _ in range(len(edges) if weight > _NEGLIGIBLE_WEIGHT else 0):
        for e in edges:
            residual[e] = x[e]
        for e in tree:
            residual[e] -= weight
        partition = find_most_violated_partition(
            endpoints, n, edges, residual, total - weight, None
        )
        # Test each block separately: summing over blocks would accumulate their rounding errors.
        slack, rank_deficit, most_violated = np.zeros((2, n)), np.zeros(n), -1
        for v in range(n):
            rank_deficit[partition[v]] += partition[v] != v
            add_compensated(slack, partition[v], total * (partition[v] != v))
        for e in tree:
            rank_deficit[partition[endpoints[2 * e]]] -= (
                partition[endpoints[2 * e]] == partition[endpoints[2 * e + 1]]
            )
        for e in edges:
            if partition[endpoints[2 * e]] == partition[endpoints[2 * e + 1]]:
                add_compensated(slack, partition[endpoints[2 * e]], -x[e])
        for v in range(n):
            if rank_deficit[v] > 0 and slack[0, v] / rank_deficit[v] < weight:
                weight, most_violated = slack[0, v] / rank_deficit[v], v
        if most_violated < 0:
            break
        tight_partition = partition
        for v in range(n):
            tight_partition[v] = most_violated if partition[v] == most_violated else v
        if weight <= 0:
            break
    return weight, tight_partition


@jit_indirect
def decompose_into_forests(
    endpoints: IndexArray,
    rank: int,
    log_x: FloatArray,
    greedy_weight: float,
    rng: np.random.Generator | None,
) -> tuple[IndexArray, FloatArray, float]:
    """Decompose x into a `Decomposition` of forests, or with `rng` sample one forest from it.

    A round's weight is reduced if more would violate a rank constraint; every later forest must
    then span that set. The first `greedy_weight` of the total goes to maximum-weight forests, so
    that sampling ends early; the forests may then be affinely dependent. The remaining weight must
    be large relative to the rounding error of that part.
    """
    d, n = len(log_x), 0
    for v in endpoints:
        n = max(n, v + 1)
    endpoints = endpoints.copy()
    order = argsort_stable(log_x)
    initial_x = np.empty(d)
    x = np.empty(d)
    total = 1.0
    for e in range(d):
        initial_x[e] = x[e] = (
            math.exp(max(log_x[e], _MIN_LOG_WEIGHT)) if log_x[e] > -math.inf else 0.0
        )
    forests, log_weights = np.empty((d + 2, rank), np.int64), np.empty(d + 1)
    decomposed_mass, forest_count, edges = np.zeros(d), 0, order
    for _ in range(2 * d + 3):  # a round exhausts an edge or greedy_weight, or splits the graph
        size = 0
        for e in edges:
            edges[size] = e
            size += x[e] > 0
        edges, size, tree, component = edges[:size], 0, forests[forest_count], create_singletons(n)
        queue, skip = (argsort_stable(x), 1) if greedy_weight > 0 else (edges, 0)
        # Decreasing order of weight; after the greedy phase, the smallest edge goes first.
        for position in range(len(edges)):
            e = queue[-position - skip]
            if size < rank and merge_endpoints(component, endpoints, e):
                tree[size], size = e, size + 1
        if size < rank or total < _RESIDUAL_TOLERANCE or forest_count > d:
            break
        # Rescale each component, so that its rounding error does not accumulate on the last edge.
        component_mass, component_rank = np.zeros((2, n)), np.zeros(n)
        for v in range(n):
            component[v] = find_root(component, v)
            component_rank[component[v]] += component[v] != v
        for e in edges:
            add_compensated(component_mass, component[endpoints[2 * e]], x[e])
        for e in edges:
            x[e] *= (
                total
                * component_rank[component[endpoints[2 * e]]]
                / component_mass[0, component[endpoints[2 * e]]]
            )

        weight = greedy_weight if greedy_weight > 0 else total
        for e in tree:
            weight = min(weight, x[e])
        weight, tight_partition = _find_max_feasible_weight(
            endpoints, n, edges, x, total, tree, weight
        )
        if weight > 0:
            log_weights[forest_count] = (
                log_x[tree[0]] if log_x[tree[0]] < _MIN_LOG_WEIGHT else math.log(weight)
            )
            forest_count = forest_count + 1
            total = total - weight
            greedy_weight = greedy_weight - weight
            if rng is not None and sample_bernoulli_odds(
                math.exp(log_weights[forest_count - 1]), total, rng
            ):
                break
            for e in tree:
                x[e] = x[e] - weight if x[e] - weight > _RESIDUAL_TOLERANCE * initial_x[e] else 0.0
                decomposed_mass[e] += weight
        if len(tight_partition):
            n = split_graph(endpoints, edges, tight_partition)
    error = 0.0
    for e in range(d):
        error = max(error, abs(decomposed_mass[e] / initial_x[e] - 1) if initial_x[e] else 0.0)
    first = 0 if rng is None else max(forest_count - 1, 0)
    return forests[first:forest_count], log_weights[first:forest_count], error
