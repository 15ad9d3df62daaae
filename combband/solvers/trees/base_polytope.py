"""Projection onto the base polytope of a graphic matroid, by Fujishige's decomposition algorithm.

The polytope is x(E) = r(E) with x(A) <= r(A) for each edge set A, where the rank r(A) is the size
of a spanning forest of A. Its face x(A) = r(A) is the product of the polytopes of the restriction
to A and the contraction of A. The graph is split in this way until no constraint is violated.

Edge e joins the distinct nodes endpoints[2e] and endpoints[2e+1]; 2e and 2e+1 are its half-edges.
"""

import math
from typing import Any

import numpy as np

from combband._jit.compiled_potential import CompiledPotential
from combband._jit.decorators import jit_generic, jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.primitives.union_find import create_singletons, find_root, merge_endpoints
from combband.solvers.trees.water_filling import solve_water_filling, solve_water_filling_power

_SPLIT_COMPONENT = 3  # flags of a component with edges both within and between blocks
_UNLISTED = -2  # in place of the next half-edge
NO_LIMIT = 1 << 62
_MAX_LOCAL_SEARCH_SIZE = 20


@jit_generic
def extend_search(visited_count: int) -> int:
    """Return how many nodes a search visits, if it first finds capacity after `visited_count`.

    A long search goes further, and all the capacity in its tree is pulled toward the root.
    Otherwise many later searches would repeat it, which is quadratic on a uniform ladder.
    """
    return visited_count if visited_count <= _MAX_LOCAL_SEARCH_SIZE else 4 * visited_count


@jit_generic
def _sum_real_and_imaginary(amount: Any) -> Any:
    return amount.real + amount.imag


@jit_internal
def find_most_violated_partition(
    endpoints: IndexArray, n: int, edges: IndexArray, x: Any, capacity: Any, augmentations: Any
) -> IndexArray:
    """Partition the nodes so that the edges A within blocks maximise x(A) - capacity * r(A).

    Each edge's weight is distributed between its endpoints, and a node's load is at most
    `capacity`. Nodes are inserted in order, each with load 0. Its neighbours push their excess
    along augmenting paths, and those with no such path are contracted into it.

    The routine only adds and compares, so it accepts floats, a `SplitArray` and, uncompiled,
    integers. `augmentations` is None, or one list per node that receives each (half-edge, amount)
    pushed.
    """
    partition = create_singletons(n)
    load = np.zeros(len(endpoints), x.dtype)
    residual_capacity = np.empty(n, x.dtype)
    next_half_edge, lists = np.empty(len(endpoints), np.int64), np.empty((5, n), np.int64)
    first_half_edge = lists[0]
    visit_stamp = lists[1]
    predecessor = lists[2]
    queue = lists[3]
    saturated_stamp = lists[4]
    for v in range(n):
        first_half_edge[v] = visit_stamp[v] = saturated_stamp[v] = -1
        residual_capacity[v] = capacity
    for e in edges:  # list each edge at its later endpoint only, until that is inserted
        h = 2 * e + (endpoints[2 * e] < endpoints[2 * e + 1])
        next_half_edge[h], first_half_edge[endpoints[h]] = first_half_edge[endpoints[h]], h
    search_id = 0
    for k in range(n):
        h = first_half_edge[k]
        while h >= 0:
            u = find_root(partition, endpoints[h ^ 1])
            next_half_edge[h ^ 1], first_half_edge[u] = first_half_edge[u], h ^ 1
            load[h ^ 1] = x[h // 2]
            residual_capacity[u] -= x[h // 2]
            h = next_half_edge[h]
        saturated_stamp[k], saturated_count, h = k, 0, first_half_edge[k]
        while h >= 0:
            u = find_root(partition, endpoints[h ^ 1])
            if _sum_real_and_imaginary(residual_capacity[u]) >= 0 or saturated_stamp[u] == k:
                h = next_half_edge[h]
                continue
            # Breadth-first search for residual capacity; saturated nodes reach only each other.
            search_id += 1
            queue[saturated_count] = u
            visit_stamp[u] = search_id
            queue_head = saturated_count
            queue_tail = saturated_count + 1
            found, tail_limit = -1, NO_LIMIT
            while queue_head < queue_tail < tail_limit:
                g = first_half_edge[queue[queue_head]]
                while g >= 0 and queue_tail < tail_limit:
                    if _sum_real_and_imaginary(load[g]) > 0:
                        v = find_root(partition, endpoints[g ^ 1])
                        if visit_stamp[v] != search_id and saturated_stamp[v] != k:
                            queue[queue_tail], visit_stamp[v], predecessor[v] = v, search_id, g
                            queue_tail = queue_tail + 1
                            if found < 0 and _sum_real_and_imaginary(residual_capacity[v]) > 0:
                                found = v
                                visited_count = queue_tail - saturated_count
                                tail_limit = saturated_count + extend_search(visited_count)
                    g = next_half_edge[g]
                queue_head += 1
            if found < 0:
                for v in queue[saturated_count:queue_tail]:
                    saturated_stamp[v] = k
                saturated_count = queue_tail
                continue
            if tail_limit - saturated_count > _MAX_LOCAL_SEARCH_SIZE:
                for index in range(queue_tail - 1, saturated_count, -1):
                    v = queue[index]
                    g, amount = predecessor[v], residual_capacity[v]
                    if _sum_real_and_imaginary(amount) > 0:
                        if _sum_real_and_imaginary(load[g] - amount) < 0:
                            amount = load[g]
                        residual_capacity[v] -= amount
                        residual_capacity[find_root(partition, endpoints[g])] += amount
                        load[g] -= amount
                        load[g ^ 1] += amount
                        if next_half_edge[g ^ 1] == _UNLISTED:
                            next_half_edge[g ^ 1], first_half_edge[v] = first_half_edge[v], g ^ 1
                        if augmentations is not None:
                            augmentations[k].append((g, amount))
                continue
            amount = (
                -residual_capacity[u]
                if _sum_real_and_imaginary(residual_capacity[u] + residual_capacity[found]) > 0
                else residual_capacity[found]
            )
            v = found
            while v != u:
                amount = (
                    load[predecessor[v]]
                    if _sum_real_and_imaginary(load[predecessor[v]] - amount) < 0
                    else amount
                )
                v = find_root(partition, endpoints[predecessor[v]])
            residual_capacity[u] += amount
            residual_capacity[found] -= amount
            while found != u:
                g = predecessor[found]
                load[g] -= amount
                load[g ^ 1] += amount
                if next_half_edge[g ^ 1] == _UNLISTED:
                    next_half_edge[g ^ 1], first_half_edge[found] = first_half_edge[found], g ^ 1
                if augmentations is not None:
                    augmentations[k].append((g, amount))
                found = find_root(partition, endpoints[g])
        # No half-edge out of the contracted nodes has a load. Each is listed again when it gets
        # one: to keep them listed would take quadratic time as a large block grows.
        for v in queue[:saturated_count]:
            partition[v], h = k, first_half_edge[v]
            while h >= 0:
                successor, next_half_edge[h] = next_half_edge[h], _UNLISTED
                h = successor
    for v in range(n):
        partition[v] = find_root(partition, v)
    return partition


@jit_internal
def split_graph(endpoints: IndexArray, edges: IndexArray, partition: IndexArray) -> int:
    """Relabel `endpoints` as the restrictions plus the contraction. Return the node count."""
    label, n = np.zeros(2 * len(partition), np.int64), 0
    for e in edges:
        is_crossing = partition[endpoints[2 * e]] != partition[endpoints[2 * e + 1]]
        for h in range(2 * e, 2 * e + 2):
            v = len(partition) + partition[endpoints[h]] if is_crossing else endpoints[h]
            if label[v] == 0:
                n += 1
                label[v] = n
            endpoints[h] = label[v] - 1
    return n


@jit_indirect
def project_onto_forests(
    endpoints: IndexArray,
    n: int,
    theta: FloatArray,
    potential: CompiledPotential,
    barrier: float | None,
    is_hybrid: bool,
    x: Any,
    log_x: FloatArray,
    face: IndexArray,
    blocks: IndexArray,
) -> float:
    """Return the largest residual, and write the split graph's endpoints to `face`.

    `blocks` gets the index of each edge's component of `face`, with every restriction before the
    contraction that goes with it.

    Each round solves the water-filling problem on each component. The most violated set is tight in
    the projection, so the graph is split there. Ranks are integers, so misclassifying a nearly
    tight set changes each x_e only slightly.

    For a power potential `barrier` is None and x holds floats. Otherwise x is a `SplitArray`, and
    `log_x` holds the initial point.
    """
    d = len(theta)
    for e in range(d):  # a component owns a range of indices, and `blocks` holds its start
        blocks[e] = 0
    used_counts = np.zeros(d, np.int64)
    endpoints, edges, residual, label_offset = endpoints.copy(), create_singletons(d), 0.0, 0
    quantum = 2.0 ** math.ceil(math.log2(n) - 51)
    while len(edges):  # each round lowers the rank of every component that it keeps
        component, sorted_edges = create_singletons(n), np.empty(len(edges), np.int64)
        rank = np.zeros(n, np.int64)
        component_end = np.zeros(n, np.int64)
        edge_flags = np.zeros(n, np.int64)
        for e in edges:
            merge_endpoints(component, endpoints, e)
        for v in range(n):
            component[v] = find_root(component, v)
            rank[component[v]] += component[v] != v
        for e in edges:  # a counting sort by component
            component_end[component[endpoints[2 * e]] + 1] += 1
        for v in range(1, n):
            component_end[v] += component_end[v - 1]
        for e in edges:
            sorted_edges[component_end[component[endpoints[2 * e]]]] = e
            component_end[component[endpoints[2 * e]]] += 1
        for v in range(n):
            if rank[v]:
                component_edges = sorted_edges[component_end[v - 1] if v else 0 : component_end[v]]
                start = blocks[component_edges[0]]
                for e in component_edges:
                    blocks[e] = start + used_counts[start]
                used_counts[start] += len(component_edges)
                if barrier is not None:
                    component_residual = solve_water_filling(
                        theta,
                        component_edges,
                        rank[v],
                        potential,
                        barrier,
                        is_hybrid,
                        quantum,
                        x,
                        log_x,
                    )
                else:
                    component_residual = solve_water_filling_power(
                        theta, component_edges, rank[v], potential[2], x.real, log_x
                    )
                residual = max(residual, component_residual)
        partition, kept_count = find_most_violated_partition(endpoints, n, edges, x, 1.0, None), 0
        # An edge clipped to 1 is tight, and may mask the excess of tiny ones, so it is split off
        # too. If that merges a whole component, nothing there was violated: split off only the
        # clipped edges.
        for pass_index in range(1 if barrier is None else 2):
            for v in range(n if pass_index else 0):
                partition[v] = partition[v] if edge_flags[component[v]] == _SPLIT_COMPONENT else v
            if barrier is not None:
                for e in edges:
                    if log_x[e] == 0:
                        merge_endpoints(partition, endpoints, e)
            for v in range(n):
                partition[v], edge_flags[v] = find_root(partition, v), 0
            for e in edges:
                u, v = endpoints[2 * e], endpoints[2 * e + 1]
                edge_flags[component[u]] |= 1 if partition[u] == partition[v] else 2
        for e in edges:
            used_counts[blocks[e]] = 0
        for e in edges:
            is_internal = partition[endpoints[2 * e]] == partition[endpoints[2 * e + 1]]
            used_counts[blocks[e]] += is_internal
        for e in edges:  # the crossing edges follow the internal ones
            if partition[endpoints[2 * e]] != partition[endpoints[2 * e + 1]]:
                blocks[e] += used_counts[blocks[e]]
        for e in edges:
            used_counts[blocks[e]] = 0
            edges[kept_count] = e
            face[2 * e] = label_offset + endpoints[2 * e]
            face[2 * e + 1] = label_offset + endpoints[2 * e + 1]
            kept_count += edge_flags[component[endpoints[2 * e]]] == _SPLIT_COMPONENT
        edges, label_offset = edges[:kept_count], label_offset + n
        n = split_graph(endpoints, edges, partition)
    split_graph(face, create_singletons(d), create_singletons(label_offset))  # compact the labels
    for e in range(d):
        used_counts[blocks[e]] = 1
    block_count = 0
    for start in range(d):
        used_counts[start], block_count = block_count, block_count + used_counts[start]
    for e in range(d):
        blocks[e] = used_counts[blocks[e]]
    return residual
