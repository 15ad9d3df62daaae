"""Sample a matching with a given mean by dependent rounding, without decomposing the matrix.

The largest entries form a spanning forest on the rows and columns. Any other entry closes a cycle,
and mass is shifted around it in a random direction until an entry reaches 0, with odds that
preserve every mean. When only a forest remains, its entries are 0 or 1 (Gandhi, Khuller,
Parthasarathy and Srinivasan). The smallest entries are rounded first, before the accumulated
floating-point error reaches their size.
"""

import math

import numpy as np

from combband._jit.decorators import jit_internal
from combband._jit.indirect_call import jit_indirect
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.flows.matching_newton import compute_column_slack
from combband.solvers.primitives.sorting import argsort_stable
from combband.solvers.sampling.discrete import sample_bernoulli_odds


@jit_internal
def _find_lowest_common_ancestor(
    parent: IndexArray, visit_stamp: IndexArray, stamp: int, u: int, v: int
) -> int:
    """Return the lowest common ancestor of u and v, or -1 if they are in different trees."""
    while u >= 0:
        visit_stamp[u], u = stamp, parent[u]
    while v >= 0 and visit_stamp[v] != stamp:
        v = parent[v]
    return v


@jit_internal
def _reroot_subtree(
    parent: IndexArray, mass: FloatArray, v: int, last: int, new_parent: int, new_mass: float
) -> None:
    """Attach v to `new_parent`, reversing the path from v to `last` and cutting the link above."""
    while v >= 0 and new_parent != last:
        old_parent, old_mass = parent[v], mass[v]
        parent[v], mass[v] = new_parent, new_mass
        v, new_parent, new_mass = old_parent, v, old_mass


@jit_indirect
def sample_matching(
    log_x: FloatArray, p: FloatArray, row_count: int, rng: np.random.Generator, action: BitArray
) -> None:
    """Sample into `action` from a negentropy projection with node potentials `p`.

    The nodes are the rows, an extra row that holds each column's slack, and then the columns.
    """
    d, k = len(log_x), len(log_x) // row_count
    x, log_x_parts, potentials = np.zeros(d + k), np.zeros((2, d)), np.zeros((2, len(p)))
    for e in range(d):
        x[e], log_x_parts[0, e], action[e] = math.exp(log_x[e]), log_x[e], 0
    for v in range(len(p)):
        potentials[0, v] = p[v]
    slack = compute_column_slack(log_x_parts, potentials, row_count)
    for j in range(k):
        x[d + j] = max(slack[1, j], 0.0) * math.exp(slack[0, j])
    node_count, order = row_count + 1 + k, argsort_stable(x)
    parent = np.empty(node_count, np.int64)
    visit_stamp = np.empty(node_count, np.int64)
    mass = np.zeros(node_count)
    for v in range(node_count):
        parent[v] = visit_stamp[v] = -1

    remaining_count = node_count - 1 - (row_count == k)
    for e in order[::-1]:
        u, v = e // k, row_count + 1 + e % k
        if not (remaining_count and x[e]):
            break
        if _find_lowest_common_ancestor(parent, visit_stamp, d + k + e, u, v) < 0:
            _reroot_subtree(parent, mass, u, node_count, v, x[e])
            x[e], remaining_count = 0.0, remaining_count - 1

    max_change = np.empty(2)
    blocking_node = np.empty(2, np.int64)
    blocking_end = np.empty(2, np.int64)
    for e in order:
        if not x[e]:
            continue
        u, v = e // k, row_count + 1 + e % k
        ancestor = _find_lowest_common_ancestor(parent, visit_stamp, e, u, v)
        # Entry e can decrease by max_change[0] or increase by max_change[1]. As it increases, a
        # link decreases if its child node is on the same side, row or column, as the endpoint of e
        # below it.
        max_change[0], max_change[1], blocking_node[0] = x[e], math.inf, -1
        for end in u, v:
            w = end
            while w != ancestor:
                direction = np.int64((w <= row_count) == (end <= row_count))
                if mass[w] < max_change[direction]:
                    max_change[direction] = mass[w]
                    blocking_node[direction] = w
                    blocking_end[direction] = end
                w = parent[w]
        direction = np.int64(
            max_change[1] == 0 or sample_bernoulli_odds(max_change[0], max_change[1], rng)
        )
        change = max_change[1] if direction else -max_change[0]
        for end in u, v:
            w = end
            while w != ancestor:
                mass[w] += -change if (w <= row_count) == (end <= row_count) else change
                w = parent[w]
        if blocking_node[direction] >= 0:
            _reroot_subtree(
                parent,
                mass,
                blocking_end[direction],
                blocking_node[direction],
                u + v - blocking_end[direction],
                x[e] + change,
            )

    for v in range(node_count):
        visit_stamp[v] = 0
    for w in range(node_count):
        i, column = min(w, parent[w]), max(w, parent[w])
        if 0 <= i < row_count and mass[w] > 0.5:
            action[i * k + column - row_count - 1] = 1
            visit_stamp[i] += 1
            visit_stamp[column] += 1
    for v in range(node_count):
        if visit_stamp[v] > 1 or (v < row_count and not visit_stamp[v]):
            raise ValueError("The point to sample from is not in the hull.")
