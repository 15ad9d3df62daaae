"""An exact test of whether a vector is an action, fast enough to run in every round.

M-sets, matchings, acyclic paths, spanning trees and their products are integer flows, some of
which must also be acyclic. One compiled pass over the items checks them all. An explicit set uses
a hash table, and a decision diagram is traversed. Any other set needs one oracle call.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from combband._jit.decorators import compile_for_arguments, jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.sets.base import ActionSet
from combband.sets.explicit import Explicit
from combband.sets.flow_polytope import FlowActionSet
from combband.sets.msets import MSets
from combband.sets.paths import Paths
from combband.sets.product import Product
from combband.sets.spanning_trees import SpanningTrees
from combband.solvers.primitives.union_find import create_singletons, find_root

# The rows of the item table. An item is an arc from _TAIL to _HEAD, and perhaps a forest's edge.
_FIXED_VALUE, _TAIL, _HEAD, _FIRST_END, _SECOND_END = range(5)
_UNSET = -1
_ORACLE_CACHE_BYTES = 2**24


class MembershipTest:
    """The membership test of one action set."""

    def __init__(self, actions: ActionSet) -> None:
        self._items = np.full((5, actions.d), _UNSET, np.int64)
        self._items[_FIXED_VALUE] = actions.fixed
        self._items[_FIXED_VALUE, actions.free] = _UNSET
        self._outflow_ranges: list[tuple[int, int]] = []  # inclusive, for each node of the flow
        self._forest_node_count = 0
        self._factor_tests: list[tuple[slice, Callable[[BitArray], bool]]] = []
        self._add_factor(actions, 0)
        ranges = np.array(self._outflow_ranges, np.int64).reshape(-1, 2)
        tables = self._items, ranges, self._forest_node_count
        check = compile_for_arguments(_check_flow, *tables, np.empty(1), np.empty(1, np.uint8))
        self._check_flow = partial(check, *tables)

    def contains(self, vector: FloatArray, bits: BitArray) -> bool:
        """Return whether `vector` is an action, and if so write it to `bits`.

        Both arrays must be contiguous, and have length d and exactly these dtypes.
        """
        if not self._check_flow(vector, bits):
            return False
        for block, is_factor_action in self._factor_tests:  # noqa: SIM110 (all() is slower)
            if not is_factor_action(bits[block]):
                return False
        return True

    def _add_factor(self, actions: ActionSet, offset: int) -> None:
        """Add the constraints of `actions`, whose items start at index `offset`."""
        if not len(actions.free):
            return
        free, block = actions.free + offset, slice(offset, offset + actions.d)
        # A user's subclass of a bundled set may have other actions, so only its oracle is used.
        match actions if type(actions).__module__.startswith("combband.") else None:
            case Product(factors=factors):
                for factor in factors:
                    self._add_factor(factor, offset)
                    offset += factor.d
            case Paths(representation=paths):
                self._add_factor(paths, offset)
            case MSets(m=m, at_most=at_most):
                self._add_size_range(free, 0 if at_most else m, m)
            case FlowActionSet() as flow:
                ranges = [
                    (supply, supply if node < flow.first_capped_node else 0)
                    for node, supply in enumerate(flow.supply.tolist())
                ]
                self._add_flow(free, flow.tails, flow.heads, ranges)
            case SpanningTrees(endpoints=ends):
                node_count = int(ends.max()) + 1
                self._add_size_range(free, node_count - 1, node_count - 1)
                self._items[_FIRST_END:, free] = ends.reshape(-1, 2).T + self._forest_node_count
                self._forest_node_count += node_count
            case Explicit(columns=columns):
                rows = np.tile(actions.fixed.astype(np.uint8), (columns.shape[1], 1))
                rows[:, actions.free] = columns.T
                keys = {row.tobytes() for row in rows}
                self._factor_tests.append((block, lambda bits: bits.tobytes() in keys))
            case bundled if (diagram := getattr(bundled, "_diagram", None)) is not None:
                traverse = compile_for_arguments(_traverse_diagram, *diagram, np.empty(1, np.uint8))
                self._factor_tests.append((block, partial(traverse, *diagram)))
            case _:
                self._factor_tests.append((block, _make_oracle_test(actions)))

    def _add_size_range(self, items: IndexArray, min_size: int, max_size: int) -> None:
        self._add_flow(items, 0, 1, [(min_size, max_size), (-max_size, -min_size)])

    def _add_flow(
        self,
        items: IndexArray,
        tails: IndexArray | int,
        heads: IndexArray | int,
        outflow_ranges: list[tuple[int, int]],
    ) -> None:
        self._items[_TAIL, items] = tails + len(self._outflow_ranges)
        self._items[_HEAD, items] = heads + len(self._outflow_ranges)
        self._outflow_ranges += outflow_ranges


def _make_oracle_test(actions: ActionSet) -> Callable[[BitArray], bool]:
    @lru_cache(_ORACLE_CACHE_BYTES // (actions.d + 200))
    def is_action(key: bytes) -> bool:
        # Among all 0/1 vectors, a is the unique minimiser of the cost 1 - 2a.
        bits = np.frombuffer(key, np.uint8)[actions.free]
        return np.array_equal(actions.exact_best((1 - 2 * bits.astype(int)).tolist()), bits)

    return lambda bits: is_action(bits.tobytes())


@jit_cached
def _check_flow(
    items: IndexArray,
    outflow_ranges: IndexArray,
    forest_node_count: int,
    vector: FloatArray,
    bits: BitArray,
) -> bool:
    """Return whether `vector` is 0/1, has the fixed values, and is a feasible flow and a forest."""
    is_valid = True
    for i in range(len(vector)):  # without branches, so that it vectorises
        bit = vector[i] == 1
        bits[i] = bit
        is_valid &= (bit | (vector[i] == 0)) & (items[_FIXED_VALUE, i] != 1 - bit)
    outflows = np.zeros(len(outflow_ranges), np.int64)
    parents = create_singletons(forest_node_count)
    for i in range(len(vector)):
        if bits[i] and items[_TAIL, i] != _UNSET:
            outflows[items[_TAIL, i]] += 1
            outflows[items[_HEAD, i]] -= 1
            if items[_FIRST_END, i] != _UNSET:
                u = find_root(parents, items[_FIRST_END, i])
                v = find_root(parents, items[_SECOND_END, i])
                parents[max(u, v)] = min(u, v)
                is_valid &= u != v
    for node in range(len(outflows)):
        is_valid &= outflow_ranges[node, 0] <= outflows[node] <= outflow_ranges[node, 1]
    return is_valid


@jit_cached
def _traverse_diagram(items: IndexArray, children: IndexArray, bits: BitArray) -> bool:
    """Return whether `bits` leads from the root of a `DecisionDiagram` to its terminal."""
    node = len(items) - 1
    while node > 0:
        node = children[node, bits[items[node]]]
    return node == 0
