"""Find the moves that `ranks.replay_moves` checks, by augmenting paths. Untrusted."""

import numpy as np

from combband._jit.decorators import jit_internal
from combband._utils.typing import IndexArray
from combband.solvers.trees.base_polytope import NO_LIMIT, extend_search

ONE = 1 << 61  # weights are fixed-point numbers, and a sum of three fits in an int64
_MAX_MOVE_COUNT = 1 << 26  # 1 GiB


@jit_internal
def find_orientation_moves(ends: IndexArray, node_count: int, weights: IndexArray) -> IndexArray:
    """Return moves that build a maximal feasible point below `weights`."""
    capacity = 16 * len(weights)
    while True:
        moves = np.empty((capacity, 2), np.int64)
        move_count = _insert_edges(ends, node_count, weights, moves)
        if not capacity < move_count <= _MAX_MOVE_COUNT:
            return moves[:move_count]
        capacity = move_count


@jit_internal
def _insert_edges(ends: IndexArray, node_count: int, weights: IndexArray, moves: IndexArray) -> int:
    """Write as many moves as fit in `moves`, and return how many there are.

    Nodes are inserted in order, with no load. Each edge loads its earlier end, which first pulls
    spare capacity toward itself along a breadth-first tree.
    """
    loads, next_half_edge = np.zeros(len(ends), np.int64), np.empty(len(ends), np.int64)
    work = np.empty((6, node_count), np.int64)
    first_half_edge, spare, predecessor = work[0], work[1], work[2]
    queue, visit_stamp, saturated_stamp = work[3], work[4], work[5]
    for v in range(node_count):
        first_half_edge[v] = visit_stamp[v] = saturated_stamp[v] = -1
        spare[v] = ONE
    for e in range(len(weights)):  # list each edge at its later end only, until that is inserted
        h = 2 * e + (ends[2 * e] < ends[2 * e + 1])
        if weights[e] > 0 and ends[h] != ends[h ^ 1]:
            next_half_edge[h], first_half_edge[ends[h]] = first_half_edge[ends[h]], h
    move_count = search_id = 0
    for k in range(node_count):
        saturated_stamp[k], h = k, first_half_edge[k]
        while h >= 0:
            u, weight = ends[h ^ 1], weights[h >> 1]
            while spare[u] < weight and saturated_stamp[u] != k:
                search_id += 1
                queue[0], visit_stamp[u], head, tail = u, search_id, 0, 1
                tail_limit = NO_LIMIT
                while head < tail < tail_limit:
                    g = first_half_edge[queue[head]]
                    while g >= 0 and tail < tail_limit:
                        v = ends[g ^ 1]
                        if loads[g] and visit_stamp[v] != search_id and saturated_stamp[v] != k:
                            queue[tail], visit_stamp[v], predecessor[v] = v, search_id, g
                            tail += 1
                            if spare[v]:
                                tail_limit = min(tail_limit, extend_search(tail))
                        g = next_half_edge[g]
                    head += 1
                if tail_limit == NO_LIMIT:
                    for index in range(tail):
                        saturated_stamp[queue[index]] = k
                for index in range(tail - 1, 0, -1):
                    v = queue[index]
                    if spare[v]:
                        g = predecessor[v]
                        amount = min(spare[v], loads[g])
                        spare[v] -= amount
                        spare[ends[g]] += amount
                        loads[g] -= amount
                        loads[g ^ 1] += amount
                        if move_count < len(moves):
                            moves[move_count, 0], moves[move_count, 1] = g, amount
                        move_count += 1
            loads[h ^ 1] = amount = min(weight, spare[u])
            spare[u] -= amount
            if move_count < len(moves):
                moves[move_count, 0], moves[move_count, 1] = ~(h ^ 1), amount
            move_count += 1
            next_half_edge[h ^ 1], first_half_edge[u] = first_half_edge[u], h ^ 1
            h = next_half_edge[h]
    return move_count
