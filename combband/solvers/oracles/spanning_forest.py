"""Kruskal's algorithm. Edge e joins the nodes endpoints[2e] and endpoints[2e+1]."""

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.primitives.sorting import argsort_stable
from combband.solvers.primitives.union_find import create_singletons, merge_endpoints


@jit_cached
def build_greedy_forest(endpoints: IndexArray, n: int, order: IndexArray, action: BitArray) -> None:
    """Mark in `action` each edge, taken in `order`, that closes no cycle."""
    parent = create_singletons(n)
    for e in order:
        action[e] = merge_endpoints(parent, endpoints, e)


@jit_cached
def find_minimum_spanning_forest(
    endpoints: IndexArray, n: int, cost: FloatArray, action: BitArray
) -> None:
    """Write to `action` a spanning forest of minimum total `cost`."""
    build_greedy_forest(endpoints, n, argsort_stable(cost), action)
