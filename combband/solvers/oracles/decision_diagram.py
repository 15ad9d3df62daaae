"""Binary decision diagrams whose paths are the 0/1 points that satisfy linear inequalities.

Layer i has a node for each vector of slacks that the first i items can leave. Prefixes with the
same feasible suffixes share a node, so a knapsack needs at most d times its capacity nodes.
"""

from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray

MAX_NODES = 2**19
_MAX_SLACKS = 2**23  # nodes times inequalities; with MAX_NODES, it bounds the construction time


class DecisionDiagram(NamedTuple):
    """A diagram whose node v branches on item items[v] to children[v, bit], or -1 if infeasible.

    Children precede their parents. Node 0 is the terminal, and the last node is the root.
    """

    items: IndexArray
    children: IndexArray

    def count_paths(self) -> int:
        """Return the number of paths from the root to the terminal."""
        path_counts = [1] + [0] * len(self.items)  # the extra 0 is for child -1
        for v, (low_child, high_child) in enumerate(self.children[1:].tolist(), 1):
            path_counts[v] = path_counts[low_child] + path_counts[high_child]
        return path_counts[-2]


def build_diagram(matrix: FloatArray, bounds: FloatArray) -> DecisionDiagram | None:
    """Return the diagram of matrix @ a <= bounds, or None if it exceeds the size limits.

    The entries must be integers whose sums are exact. The diagram is empty if no point is feasible.
    """
    row_count, d = matrix.shape
    # The minimum and maximum that items i, ..., d - 1 can add to each row.
    padded = np.vstack([np.zeros(row_count), matrix.T[::-1]])
    min_suffix_sums, max_suffix_sums = (
        np.cumsum(clip(padded, 0), axis=0)[::-1] for clip in (np.minimum, np.maximum)
    )
    slacks, layers, node_count = bounds[None], [], 0
    for i in range(d):
        node_count += len(slacks)
        if node_count > MAX_NODES or node_count * row_count > _MAX_SLACKS:
            return None
        next_slacks = np.minimum(np.vstack([slacks, slacks - matrix[:, i]]), max_suffix_sums[i + 1])
        is_feasible = (next_slacks >= min_suffix_sums[i + 1]).all(axis=1)
        child_indices = np.full(len(next_slacks), -1)
        # Adding 0.0 normalises -0.0.
        slacks, child_indices[is_feasible] = _find_unique_rows(next_slacks[is_feasible] + 0.0)
        layers.append(child_indices.reshape(2, -1).T)

    # Bottom-up, remove nodes with no path to the terminal, and merge those with equal children.
    node_ids, next_node_id = np.zeros(len(slacks), np.int64), len(slacks)
    items, children = [np.full(next_node_id, d)], [np.full((next_node_id, 2), -1)]
    for i in reversed(range(d)):
        pairs = np.append(node_ids, -1)[layers[i]]
        is_feasible, node_ids = pairs.max(axis=1) >= 0, np.full(len(pairs), -1)
        pairs, inverse_indices = _find_unique_rows(pairs[is_feasible])
        node_ids[is_feasible] = next_node_id + inverse_indices
        next_node_id += len(pairs)
        items.append(np.full(len(pairs), i))
        children.append(pairs)
    return DecisionDiagram(np.concatenate(items), np.concatenate(children))


def _find_unique_rows(rows: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return the unique rows, and the index of each input row among them."""
    # Comparing rows as bytes is several times faster than np.unique(axis=0).
    keys = np.ascontiguousarray(rows).view(f"V{8 * rows.shape[1]}").ravel()
    _, first_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first_indices], inverse_indices


@jit_cached
def find_minimum_cost_action(
    items: IndexArray,
    children: IndexArray,
    cost: FloatArray,
    cost_to_go: FloatArray,
    action: BitArray,
) -> None:
    """Write a minimum-cost action to `action`. Ties omit the item. cost_to_go[0] must be 0."""
    decisions = np.empty(len(items), np.uint8)
    for v in range(1, len(items)):
        low_child, high_child = children[v, 0], children[v, 1]
        high_cost = cost[items[v]] + cost_to_go[high_child]
        is_selected = (low_child < 0) | ((high_child >= 0) & (high_cost < cost_to_go[low_child]))
        cost_to_go[v], decisions[v] = (
            high_cost if is_selected else cost_to_go[low_child],
            is_selected,
        )
    v = len(items) - 1
    for i in range(len(action)):
        action[i] = decisions[v]
        v = children[v, decisions[v]]
