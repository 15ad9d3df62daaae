"""Shortest paths in a directed acyclic graph, by dynamic programming."""

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.primitives.dag_network import DagNetwork


@jit_cached
def compute_costs_to_go(
    network: DagNetwork, cost: FloatArray, cost_to_go: FloatArray, next_arc: IndexArray
) -> None:
    """Write each node's minimum cost to the target, and the first arc of such a path."""
    for v in range(len(cost_to_go) - 2, -1, -1):
        for k in range(network.bounds[2 * v], network.bounds[2 * v + 1]):
            e = network.arcs[k]
            total = cost[e] + cost_to_go[network.heads[e]]
            if k == network.bounds[2 * v] or total < cost_to_go[v]:
                cost_to_go[v], next_arc[v] = total, e


@jit_cached
def trace_path(network: DagNetwork, next_arc: IndexArray, action: BitArray) -> None:
    """Write to `action` the path from the source that leaves each node v by next_arc[v]."""
    for e in range(len(action)):
        action[e] = 0
    v = 0
    while v < len(next_arc) - 1:
        action[next_arc[v]] = 1
        v = network.heads[next_arc[v]]
