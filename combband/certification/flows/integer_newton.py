"""Node potentials for Tsallis and log-barrier projections that lie beyond float64's range.

With costs c = -f'(y), the projection onto flows is x = r^(-1/power), for the reduced costs
r_e = c_e + p[tail e] - p[head e] > 0 that balance every node. These may have any size, so p and r
are kept as integers, and only Newton's step is found in floats. Nothing here is trusted.
"""

import math
from fractions import Fraction
from heapq import heappop, heappush
from typing import Any

import numpy as np

from combband._utils.typing import BallArray, IndexArray
from combband.certification.flows.constraints import FlowConstraints
from combband.certification.flows.spanning_forest import MaxSpanningForest

_FIXED_POINT_SCALE = 2**64  # integer costs count in units of 1 / _UNIT
_MAX_UNCENTRED_COST = 2**12  # Newton's method reaches such a reduced cost in a few doublings
_MAX_STEPS = 300  # and ten more for each column of a ranking
_STEP_TOLERANCE = 1e-7  # the error after a step this short is about its square
_SATURATION_THRESHOLD = -1e-10  # a root with less slack may mask the overflow of a far smaller cut
_MAX_RELATIVE_DECREASE = 0.7  # the fraction of a reduced cost that one step may remove


def solve_integer_newton(
    flows: FlowConstraints, power: float, theta: BallArray
) -> tuple[MaxSpanningForest, BallArray]:
    """Return the maximum spanning forest of the flow, and potentials of about float64 accuracy.

    In a ranking this is an active-set method: a column becomes a root when its potential rises to
    0, and is released if it overflows once the other nodes balance.
    """
    from flint import arb

    binary_forms = (map(int, arb(t).mid().man_exp()) for t in theta)
    cost = np.array(
        [
            (-mantissa * _FIXED_POINT_SCALE << max(e, 0)) >> max(-e, 0)
            for mantissa, e in binary_forms
        ],
        object,
    )
    p, capped_nodes = (
        _find_interior_potentials(flows, cost),
        range(flows.first_capped_node, len(flows.supply)),
    )
    roots, visited = [v for v in capped_nodes if p[v] == 0] or [0], set()
    for _ in range(_MAX_STEPS + 10 * len(capped_nodes)):
        r = cost + p[flows.tails] - p[flows.heads]
        log_x = (math.log(_FIXED_POINT_SCALE) - np.array([math.log(value) for value in r])) / power
        forest = MaxSpanningForest(flows, log_x, roots, power)
        step = _compute_newton_step(forest, r)
        relative_decrease = ((step[flows.heads] - step[flows.tails]) / r).astype(float)
        step_size = Fraction(
            _MAX_RELATIVE_DECREASE / max(_MAX_RELATIVE_DECREASE, relative_decrease.max())
        )
        step_size = min(
            [step_size, *(Fraction(-p[v], step[v]) for v in capped_nodes if step[v] > 0)]
        )
        p = p + step * step_size.numerator // step_size.denominator
        if new_roots := [v for v in capped_nodes if p[v] == 0 and step[v] > 0]:
            roots = sorted(roots + new_roots)
        elif np.abs(relative_decrease).max() < _STEP_TOLERANCE:
            visited.add(tuple(roots))
            candidates = _list_candidate_root_sets(forest) if capped_nodes else []
            if not (unvisited := [choice for choice in candidates if tuple(choice) not in visited]):
                break
            roots = unvisited[0]
            visited.add(tuple(roots))
    return forest, np.array([arb(value) / _FIXED_POINT_SCALE for value in p])


def _compute_newton_step(forest: MaxSpanningForest, r: Any) -> Any:
    step = np.zeros(len(forest.flows.supply), object)
    for (v, e), descent in zip(
        forest.parent_arc.items(), forest.compute_relative_descents(), strict=True
    ):
        step[v] = (
            step[forest.parent[v]]
            - int(forest.power * descent * _FIXED_POINT_SCALE) * r[e] // _FIXED_POINT_SCALE
        )
    return step


def _list_candidate_root_sets(forest: MaxSpanningForest) -> list[list[int]]:
    """Return the root sets to try: without all that overflow, or without one that may."""
    log_saturation, roots = forest.compute_log_saturation(), forest.roots
    single_removals = [
        [u for u in roots if u != v] for v in roots if log_saturation[v] > _SATURATION_THRESHOLD
    ]
    return [[v for v in roots if log_saturation[v] < -_SATURATION_THRESHOLD], *single_removals]


def _find_interior_potentials(flows: FlowConstraints, cost: Any) -> Any:
    """Return potentials whose reduced costs are at least 1, and of about the right size.

    While the best action stays tight, no r_e exceeds the shortest cycle through e in the residual
    network. The distances from e's head attain that, so their mean over all nodes gives 1/n of it.
    """
    n, used = len(flows.supply), np.flatnonzero(flows.exact_best(cost.tolist()))
    # Node n holds the columns of a ranking at or below 0, and those that are left out at 0.
    capped_nodes = np.arange(flows.first_capped_node, n)
    unmatched_columns, node_count = (
        np.setdiff1d(capped_nodes, flows.heads[used]),
        n + bool(len(capped_nodes)),
    )
    tails = np.concatenate(
        [flows.tails, flows.heads[used], np.full_like(capped_nodes, n), unmatched_columns]
    )
    heads = np.concatenate(
        [flows.heads, flows.tails[used], capped_nodes, np.full_like(unmatched_columns, n)]
    )
    lengths = np.concatenate(
        [cost, -cost[used], np.zeros(len(capped_nodes) + len(unmatched_columns), object)]
    )
    p = _run_bellman_ford(node_count, tails, heads, lengths)
    lengths = lengths + p[tails] - p[heads]
    if lengths.max() > _MAX_UNCENTRED_COST * _FIXED_POINT_SCALE:
        adjacency: list[list[tuple[int, int]]] = [[] for _ in range(node_count)]
        for u, v, length in zip(tails.tolist(), heads.tolist(), lengths, strict=True):
            adjacency[u].append((v, length))
        p = (
            p
            + sum(np.array(_run_dijkstra(adjacency, v), object) for v in range(node_count))
            // node_count
        )
    # The arcs form no cycle, so some potentials add at least 1 to each, and 0 to every column.
    depth = _run_bellman_ford(
        n, flows.tails, flows.heads, np.full(len(cost), -_FIXED_POINT_SCALE, object)
    )
    return p[:n] - p[-1] + depth - depth[-1]


def _run_bellman_ford(n: int, tails: IndexArray, heads: IndexArray, lengths: Any) -> Any:
    """Return p with p[head] <= p[tail] + length on every arc (Bellman and Ford)."""
    p = np.zeros(n, object)
    for _ in range(n):
        previous_p = p.copy()
        np.minimum.at(p, heads, p[tails] + lengths)
        if (p == previous_p).all():
            break
    return p


def _run_dijkstra(adjacency: list[list[tuple[int, int]]], source: int) -> list[int]:
    """Return the distances from `source`, from which every node must be reachable."""
    distances, queue = [-1] * len(adjacency), [(0, source)]
    distances[source] = 0
    while queue:
        distance, u = heappop(queue)
        if distance == distances[u]:
            for v, length in adjacency[u]:
                if distances[v] < 0 or distance + length < distances[v]:
                    distances[v] = distance + length
                    heappush(queue, (distances[v], v))
    return distances
