"""Enumerate the simple paths between two nodes of a directed graph."""

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, IndexArray


@jit_cached
def enumerate_simple_paths(
    bounds: IndexArray, arcs: IndexArray, source: int, target: int, limit: int, actions: BitArray
) -> int:
    """Return the number of paths, at most limit + 1, and write the first ones to `actions`.

    Columns bounds[v]:bounds[v+1] of `arcs` hold the head and the item of each arc that leaves v. A
    node from which the search found no path stays blocked until a successor is unblocked (Johnson's
    algorithm), so the delay between paths is linear in the size of the graph.
    """
    n, path_count, depth = len(bounds) - 1, 0, 0
    blocked, is_in_block_list = np.zeros(n, np.uint8), np.zeros(arcs.shape[1], np.uint8)
    work = np.empty((6, max(n, arcs.shape[1])), np.int64)
    nodes, current_arc, count_at_entry, block_list_head, block_list_next, unblock_stack = (
        work[0], work[1], work[2], work[3], work[4], work[5]
    )  # fmt: skip
    tails = np.empty(arcs.shape[1], np.int64)
    for v in range(n):
        block_list_head[v] = -1
        for k in range(bounds[v], bounds[v + 1]):
            tails[k] = v
    nodes[0], current_arc[0], count_at_entry[0], blocked[source] = source, bounds[source] - 1, 0, 1
    while depth >= 0 and path_count <= limit:
        v = nodes[depth]
        current_arc[depth] += 1
        if current_arc[depth] < bounds[v + 1]:
            w = arcs[0, current_arc[depth]]
            if w == target:
                for k in current_arc[: depth + 1 if path_count < len(actions) else 0]:
                    actions[path_count, arcs[1, k]] = 1
                path_count += 1
            elif not blocked[w]:
                depth += 1
                nodes[depth] = w
                current_arc[depth] = bounds[w] - 1
                count_at_entry[depth] = path_count
                blocked[w] = 1
            continue
        if path_count == count_at_entry[depth]:  # no path: block v until a successor is unblocked
            for k in range(bounds[v], bounds[v + 1]):
                if not is_in_block_list[k]:
                    is_in_block_list[k] = 1
                    block_list_next[k] = block_list_head[arcs[0, k]]
                    block_list_head[arcs[0, k]] = k
        else:
            unblock_stack[0], blocked[v], stack_size = v, 0, 1
            while stack_size:
                stack_size -= 1
                w = unblock_stack[stack_size]
                while block_list_head[w] >= 0:
                    k = block_list_head[w]
                    is_in_block_list[k], block_list_head[w] = 0, block_list_next[k]
                    if blocked[tails[k]]:
                        unblock_stack[stack_size], blocked[tails[k]] = tails[k], 0
                        stack_size += 1
        depth -= 1
    return path_count
