"""Check that a convex combination of actions has a given mean. Trusted."""

import math

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from combband._jit.decorators import jit_cached
from combband._utils.typing import FloatArray, IndexArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, make_zero
from combband.certification.error_bound import bound_coordinate_error


def bound_decomposition_error(
    weights: FloatArray, vertices: csr_array, x: FloatArray, is_relative: bool
) -> float:
    """Bound the distance of x from weights @ vertices, and of the total weight from 1.

    It is inf unless the weights are positive and `vertices` is a 0/1 matrix of matching shape.
    """
    vertices.check_format()
    vertices.sum_duplicates()
    if vertices.shape != (len(weights), len(x)) or not (
        (weights > 0).all() and (vertices.data == 1).all()
    ):
        return math.inf
    starts, items = vertices.indptr.astype(np.int64), vertices.indices.astype(np.int32, copy=False)
    return _bound_mean_error(weights, starts, items, x, is_relative)


@jit_cached
def _bound_mean_error(
    weights: FloatArray, starts: IndexArray, items: IndexArray, x: FloatArray, is_relative: bool
) -> float:
    total = make_zero(DOUBLE_DOUBLE)
    means = [total] * len(x)
    for row in range(len(weights)):
        total += weights[row]
        for i in items[starts[row] : starts[row + 1]]:
            means[i] += weights[row]
    error_bound = bound_coordinate_error(1.0, total, False)
    for i in range(len(x)):
        error_bound = max(error_bound, bound_coordinate_error(x[i], means[i], is_relative))
    return error_bound


def are_feasible_flows(
    vertices: csr_array,
    tails: IndexArray,
    heads: IndexArray,
    supply: IndexArray,
    first_capped_node: int,
) -> bool:
    """Return whether each 0/1 row meets every supply; capped nodes may receive less than theirs."""
    arcs, ones = np.arange(len(tails)), np.ones(len(tails), np.int64)
    shape = len(tails), len(supply)
    incidence = csr_array((ones, (arcs, tails)), shape) - csr_array((ones, (arcs, heads)), shape)
    outflows = csr_array(vertices @ incidence)
    outflows.eliminate_zeros()
    # Each nonzero net outflow equals its node's supply, and no uncapped supply is missing.
    counts = (outflows[:, :first_capped_node] != 0).sum(axis=1)
    return bool(
        (outflows.data == supply[outflows.indices]).all()
        and (counts == np.count_nonzero(supply[:first_capped_node])).all()
    )


def are_spanning_trees(vertices: csr_array, endpoints: IndexArray, node_count: int) -> bool:
    """Return whether each 0/1 row has node_count - 1 edges that connect all nodes."""
    edges = endpoints.reshape(-1, 2)
    for start, stop in zip(vertices.indptr[:-1], vertices.indptr[1:], strict=True):
        chosen = tuple(edges[vertices.indices[start:stop]].T)
        graph = csr_array((np.ones(stop - start), chosen), (node_count, node_count))
        if stop - start != node_count - 1 or connected_components(graph, directed=False)[0] != 1:
            return False
    return True
