"""Rank conditions on the minors of a graph, verified in exact integer arithmetic. Trusted.

The edges are partitioned into numbered blocks. A block's minor is its edges, with those of all the
earlier blocks contracted. Its parent is the next block that touches its component. If every minor
is connected, then forests of the minors combine into a forest of the graph; and spanning trees of
a set of minors that includes the children of its members combine into one that spans their edges.

Edge e has the half-edges 2e and 2e + 1. This file also trusts `find_root`.
"""

from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import IndexArray
from combband.certification.trees.orientation import ONE, find_orientation_moves
from combband.solvers.primitives.union_find import find_root


class Minors(NamedTuple):
    """The disjoint union of the minors. `parents` is -1 for a block that has none."""

    blocks: IndexArray  # of each edge
    ends: IndexArray  # the node of each half-edge
    node_blocks: IndexArray
    parents: IndexArray


@jit_cached
def build_minors(ends: IndexArray, node_count: int, blocks: IndexArray) -> tuple[bool, Minors]:
    """Return whether `blocks` is valid, and if so the minors of the graph `ends`.

    Each minor is assumed to be connected, which `check_rank_conditions` verifies.
    """
    d, block_count, is_valid = len(ends) // 2, 0, len(ends) == 2 * len(blocks)
    for block in blocks:
        is_valid &= 0 <= block < d
        block_count = max(block_count, block + 1)
    if not is_valid:
        return False, Minors(blocks, ends, ends, ends)
    first_edge, next_edge = np.empty(block_count, np.int64), np.empty(d, np.int64)
    parents, node_blocks = np.empty(block_count, np.int64), np.empty(2 * d, np.int64)
    minor_ends, roots = np.empty(2 * d, np.int64), np.empty(2 * d, np.int64)
    component, labels = np.empty(node_count, np.int64), np.empty(node_count, np.int64)
    for block in range(block_count):
        first_edge[block] = parents[block] = -1
    for e in range(d - 1, -1, -1):
        next_edge[e], first_edge[blocks[e]] = first_edge[blocks[e]], e
    for v in range(node_count):
        component[v], labels[v] = v, -1  # a root's label is its node in the last minor that has it
    label_count = 0
    for block in range(block_count):
        first_label, e = label_count, first_edge[block]
        while e >= 0:
            for h in range(2 * e, 2 * e + 2):
                root = find_root(component, ends[h])
                if labels[root] < first_label:
                    if labels[root] >= 0:
                        parents[node_blocks[labels[root]]] = block
                    labels[root], roots[label_count] = label_count, root
                    node_blocks[label_count] = block
                    label_count += 1
                minor_ends[h] = labels[root]
            e = next_edge[e]
        for label in range(first_label, label_count):
            component[roots[label]] = roots[first_label]
    return True, Minors(blocks, minor_ends, node_blocks[:label_count], parents)


@jit_cached
def check_rank_conditions(minors: Minors, low: IndexArray, high: IndexArray) -> bool:
    """Return whether it was proved, for each subset A of each block B, that

    low(A) <= ONE r(A) and high(B - A) >= ONE (r(B) - r(A)), and that each minor is connected.
    """
    ends, node_blocks = minors.ends, minors.node_blocks
    for is_low in (True, False):
        weights = low if is_low else high
        moves = find_orientation_moves(ends.copy(), len(node_blocks), weights.copy())
        is_valid, loads, spare = replay_moves(ends, len(node_blocks), moves)
        if not is_valid:
            return False
        for e in range(len(weights)):  # the point p that the moves built is feasible
            p = loads[2 * e] + loads[2 * e + 1]
            if p < weights[e] if is_low else p > weights[e]:
                return False
        if not (is_low or _is_spanning(node_blocks, spare)):
            return False
    return True  # high(B - A) >= p(B) - p(A) >= ONE (r(B) - r(A))


@jit_internal
def _is_spanning(node_blocks: IndexArray, spare: IndexArray) -> bool:
    """Return whether p(B) >= ONE (nodes - 1) in each minor, which a disconnected one cannot be."""
    total = 0
    for v in range(len(spare)):
        total = spare[v] + (total if v and node_blocks[v] == node_blocks[v - 1] else 0)
        if total > ONE:
            return False
    return True


@jit_cached
def replay_moves(
    ends: IndexArray, node_count: int, moves: IndexArray
) -> tuple[bool, IndexArray, IndexArray]:
    """Play a fractional pebble game. Return whether `moves` is legal, the loads and spare capacity.

    An edge's weight p_e is the sum of its half-edges' loads, and a node's spare capacity is ONE
    minus the loads of its half-edges. The move (h, amount) shifts load from h to h ^ 1. The move
    (~h, amount) adds load to h, and requires that the other end has no load. The edges inside a
    node set S with both ends then weigh at most ONE (|S| - 1), as all their load is on S. Other
    sets gain no weight, so p stays feasible. Every load and capacity stays in [0, ONE].
    """
    loads, spare = np.zeros(len(ends), np.int64), np.empty(node_count, np.int64)
    for v in range(node_count):
        spare[v] = ONE
    for index in range(len(moves)):
        code, amount = moves[index, 0], moves[index, 1]
        target = ~code if code < 0 else code ^ 1
        if not (target < len(ends) and 0 <= amount <= spare[ends[target]]):
            return False, loads, spare
        spare[ends[target]] -= amount
        loads[target] += amount
        if code >= 0:
            spare[ends[code]] += amount
            loads[code] -= amount
        if loads[target ^ 1] < 0 or (code < 0 and spare[ends[target ^ 1]] < ONE):
            return False, loads, spare
    return True, loads, spare
