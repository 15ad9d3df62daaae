"""The distribution on spanning trees with P(tree) proportional to exp(sum of its edges' theta).

It is a determinantal process (Burton and Pemantle): a set of edges is in the tree with probability
equal to its principal minor of K, the orthogonal projection onto the weighted cut space.
"""

import math

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.oracles.spanning_forest import find_minimum_spanning_forest
from combband.solvers.primitives.linalg import (
    add_row_to_vector,
    add_scaled_row,
    compute_row_dot_product,
)
from combband.solvers.primitives.union_find import create_singletons, find_root, merge_endpoints


@jit_cached
def compute_transfer_currents(
    endpoints: IndexArray, node_count: int, theta: FloatArray, currents: FloatArray
) -> None:
    """Write K to `currents`. Edge e joins endpoints[2e] and endpoints[2e + 1].

    The fundamental cuts of a maximum-weight tree span the cut space. Each is scaled by its tree
    edge, which is its heaviest. The basis then contains an identity matrix and has no entry above
    1, so it is well conditioned for any range of theta.
    """
    edge_count, zero = len(theta), cast_to_int64(0)
    in_tree = np.empty(edge_count, np.uint8)
    find_minimum_spanning_forest(endpoints, node_count, -theta, in_tree)
    ancestors, parent_edges = _root_tree(endpoints, node_count, in_tree)
    basis = np.zeros((node_count, edge_count))
    currents.fill(0.0)
    for v in range(1, node_count):
        for e in range(edge_count):
            sign = ancestors[endpoints[2 * e], v] - ancestors[endpoints[2 * e + 1], v]
            if sign:
                basis[v, e] = sign * math.exp((theta[e] - theta[parent_edges[v]]) / 2)
        row = basis[v]
        for u in range(1, v):  # modified Gram-Schmidt
            add_row_to_vector(row, zero, -compute_row_dot_product(basis, u, row, zero), basis, u)
        row /= math.sqrt(compute_row_dot_product(basis, v, row, zero))
    for e in range(edge_count):
        for v in range(1, node_count):
            if basis[v, e] != 0:
                add_scaled_row(currents, e, basis[v, e], basis, v, zero, e + 1)
        for f in range(e):
            currents[f, e] = currents[e, f]


@jit_cached
def _root_tree(
    endpoints: IndexArray, node_count: int, in_tree: BitArray
) -> tuple[IndexArray, IndexArray]:
    """Root a tree at node 0. Return whether v is u or above it, at [u, v], and the parent edges."""
    ancestors = np.zeros((node_count, node_count), np.int64)
    parent_edges, reached = np.zeros(node_count, np.int64), [0]
    ancestors[0, 0] = 1
    for index in range(node_count):
        u = reached[index]
        for end in range(len(endpoints)):
            v = endpoints[end ^ 1]
            if endpoints[end] == u and in_tree[end // 2] and not ancestors[v, v]:
                for ancestor in range(node_count):
                    ancestors[v, ancestor] = ancestors[u, ancestor]
                ancestors[v, v], parent_edges[v] = 1, end // 2
                reached.append(v)
    return ancestors, parent_edges


@jit_cached
def sample_tree(
    endpoints: IndexArray, node_count: int, currents: FloatArray, rng: np.random.Generator
) -> IndexArray:
    """Return the edges of a random tree, by a Cholesky factorisation of K with random pivots."""
    edge_count, zero = len(currents), cast_to_int64(0)
    parent, edges = create_singletons(node_count), np.empty(node_count - 1, np.int64)
    factor, residuals = np.empty((node_count - 1, edge_count)), np.diag(currents).copy()
    for step in range(node_count - 1):
        total = 0.0
        for e in range(edge_count):
            # An edge that would close a cycle has probability 0, but for rounding.
            is_cycle = find_root(parent, endpoints[2 * e]) == find_root(
                parent, endpoints[2 * e + 1]
            )
            residuals[e] = 0.0 if is_cycle else max(residuals[e], 0.0)
            total += residuals[e]
        remainder, edge = rng.random() * total, 0
        for e in range(edge_count):
            if residuals[e] > 0 and remainder >= 0:
                remainder, edge = remainder - residuals[e], e
        edges[step] = edge
        merge_endpoints(parent, endpoints, edge)
        scale = 1 / math.sqrt(residuals[edge])
        for e in range(edge_count):
            factor[step, e] = currents[edge, e]
        for earlier in range(step):
            add_scaled_row(factor, step, -factor[earlier, edge], factor, earlier, zero, edge_count)
        for e in range(edge_count):
            factor[step, e] *= scale
            residuals[e] -= factor[step, e] ** 2
    return edges
