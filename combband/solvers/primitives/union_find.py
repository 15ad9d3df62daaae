"""Union-find on a parent array, in which a root is its own parent."""

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import IndexArray


@jit_cached
def find_root(parent: IndexArray, v: int) -> int:
    """Return the root of v's set, with path halving."""
    while parent[v] != v:
        parent[v] = parent[parent[v]]
        v = parent[v]
    return v


@jit_cached
def create_singletons(n: int) -> IndexArray:
    """Return the parent array of n singleton sets, which is 0, ..., n - 1."""
    parent = np.empty(n, np.int64)
    for v in range(n):
        parent[v] = v
    return parent


@jit_internal
def merge_endpoints(parent: IndexArray, endpoints: IndexArray, e: int) -> bool:
    """Merge the sets of edge e's endpoints. Return whether they were distinct."""
    u, v = find_root(parent, endpoints[2 * e]), find_root(parent, endpoints[2 * e + 1])
    parent[max(u, v)] = min(u, v)
    return u != v
