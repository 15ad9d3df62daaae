"""Sums over the fundamental cuts and cycles of a spanning tree, in double-double balls. Trusted.

Each sum has two forms. Sums at the nodes take linear time, but cancel. Sums along the tree path of
each arc involve only the arcs of that cut or cycle, so each is accurate at its own scale.
"""

import numpy as np

from combband._jit.ball_types import Ball
from combband._jit.decorators import jit_internal
from combband._utils.typing import IndexArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, make_zero

# Nodes are renumbered so that each precedes its parent. The fields are the tail and the head of
# each arc; and for each node but the root, its parent, the arc to it, and 1 if that arc enters the
# node or -1 if it leaves. The last field is each node's supply.
type Tree = tuple[IndexArray, IndexArray, IndexArray, IndexArray, IndexArray, IndexArray]


@jit_internal
def build_validated_tree(
    tails: IndexArray,
    heads: IndexArray,
    supply: IndexArray,
    order: IndexArray,
    parent_arc: IndexArray,
) -> tuple[Tree, bool]:
    """Return the tree, and whether `order` has each node once, before the end of its parent arc."""
    n, d = len(supply), len(tails)
    position, parent, arc = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    sign, tree_supply = np.empty(n, np.int64), np.empty(n, np.int64)
    tree_tails, tree_heads = np.empty(d, np.int64), np.empty(d, np.int64)
    tree = tree_tails, tree_heads, parent, arc, sign, tree_supply
    if len(order) != n or len(parent_arc) != n:
        return tree, False
    for v in range(n):
        position[v] = -1
    for k in range(n):
        if not 0 <= order[k] < n or position[order[k]] >= 0:
            return tree, False
        position[order[k]], tree_supply[k] = k, supply[order[k]]
    for e in range(d):
        tree_tails[e], tree_heads[e] = position[tails[e]], position[heads[e]]
    for k in range(n - 1):
        e = parent_arc[order[k]]
        if not 0 <= e < d:
            return tree, False
        parent[k] = max(tree_tails[e], tree_heads[e])
        arc[k], sign[k] = e, 1 if tree_heads[e] == k else -1
        if not min(tree_tails[e], tree_heads[e]) == k < parent[k]:
            return tree, False
    return tree, True


@jit_internal
def sum_cuts(tree: Tree, units: IndexArray, flows: list[Ball], is_local: bool) -> list[Ball]:
    """Enclose each subtree's supply plus inflow minus outflow. Arc e has units[e] + flows[e]."""
    tails, heads, parent, _, _, supply = tree
    n = len(supply)
    excess, integer_excess = [make_zero(DOUBLE_DOUBLE)] * n, supply.copy()
    for e in range(len(tails)):
        tail, head, flow = tails[e], heads[e], flows[e]
        if units[e]:
            integer_excess[tail] -= units[e]
            integer_excess[head] += units[e]
        if flow.high == 0 and flow.radius == 0:
            continue
        if not is_local:
            excess[tail] -= flow
            excess[head] += flow
        while is_local and tail != head:
            if tail < head:
                excess[tail] -= flow
                tail = parent[tail]
            else:
                excess[head] += flow
                head = parent[head]
    for k in range(n - 1):
        integer_excess[parent[k]] += integer_excess[k]
        if not is_local:
            excess[parent[k]] += excess[k]
        excess[k] += integer_excess[k]
    return excess


@jit_internal
def sum_cycles(tree: Tree, differences: list[Ball], is_local: bool) -> list[Ball]:
    """Enclose p[head e] - p[tail e] - differences[e], for one choice of node potentials p.

    If `is_local`, p is the exact solution that makes this 0 on the tree; otherwise it is rounded.
    """
    tails, heads, parent, arc, sign, _ = tree
    n, zero = len(parent), make_zero(DOUBLE_DOUBLE)
    p, residuals = [zero] * n, [zero] * len(tails)
    for k in range(n - 2, -1, -1):
        increment = differences[arc[k]] if sign[k] > 0 else -differences[arc[k]]
        p[k] = increment if is_local else (p[parent[k]] + increment).mid()
    for e in range(len(tails)):
        tail, head = tails[e], heads[e]
        if not is_local:
            residuals[e] = p[head] - p[tail] - differences[e]
        elif arc[min(tail, head)] != e:
            total = -differences[e]
            while tail != head:
                total += -p[tail] if tail < head else p[head]
                tail, head = (parent[tail], head) if tail < head else (tail, parent[head])
            residuals[e] = total
    return residuals
