"""Prove that a simplex consists of actions, and that it minimises a cost over all actions. Trusted.

The cost n is within `radius` of `normal`, and is known to be exactly constant on the vertices,
which are affinely independent. Each radius is at least 1e-290, and no sum of costs overflows.
A pricer returns the actions that may cost less, so an empty result is a proof, or None if it cannot
decide. An action in the vertices' affine hull ties with them, which only integers can show.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.certification.polytope.checker import (
    SAFETY,
    bound_rounding,
    combine_edges,
    is_small_integer,
)
from combband.certification.polytope.witness import compute_integer_basis
from combband.solvers.primitives.linalg import compute_action_costs

_MAX_CACHE_BYTES = 2**24


class Pricer(Protocol):
    """The trusted description of an action set."""

    def find_violations(
        self, vertices: BitArray, reference_index: int, normal: FloatArray, radius: FloatArray
    ) -> BitArray | None:
        """Return actions that may cost less than `vertices`; None if a vertex is not an action."""


class ListPricer:
    """Prices every action of a list, where columns[i, a] is 1 if action a has item i."""

    def __init__(self, columns: BitArray) -> None:
        self.columns = columns
        # An untrusted hash index of the actions. The keys are integers, so their sums are exact.
        d, hashes = len(columns), np.empty(columns.shape[1])
        keys = np.random.default_rng(0).integers(2**53 // d, size=d).astype(float)
        compute_action_costs(columns, keys, hashes)
        order = np.argsort(hashes)
        self._index = keys, hashes[order], order

    def find_violations(
        self, vertices: BitArray, reference_index: int, normal: FloatArray, radius: FloatArray
    ) -> BitArray | None:
        """Return the actions that may cost less than `vertices`; see `Pricer`."""
        is_valid, candidates = _price_list(
            self.columns, *self._index, vertices, reference_index, normal, radius
        )
        if not (is_valid and len(candidates)):
            return vertices[:0] if is_valid else None
        is_whole_list = len(candidates) + len(vertices) == self.columns.shape[1]
        if is_whole_list and self._dimension < len(vertices):
            return vertices[:0]
        reference = vertices[reference_index]
        edges = np.delete(vertices, reference_index, axis=0) - reference.astype(float)
        basis = compute_integer_basis(edges, radius)
        is_proved = _price_by_elimination(
            self.columns, candidates, reference, edges, *basis, normal, radius
        )
        actions = self.columns.T[candidates[~is_proved]]
        if not len(actions):
            return actions
        is_tie = _compute_affine_dimension(np.vstack([vertices, actions])) < len(vertices)
        return vertices[:0] if is_tie else actions

    @cached_property
    def _dimension(self) -> int:
        return _compute_affine_dimension(self.columns.T)


@jit_cached
def _price_list(
    columns: BitArray,
    keys: FloatArray,
    sorted_hashes: FloatArray,
    order: IndexArray,
    vertices: BitArray,
    reference_index: int,
    normal: FloatArray,
    radius: FloatArray,
) -> tuple[bool, IndexArray]:
    """Return whether the vertices are actions, and the other actions that may not cost more."""
    d, action_count = columns.shape
    # This cost is the worst case for every action, in comparison with the reference. It includes
    # an item's share of the rounding of a total, unless both have the item: `threshold` has that.
    cost, threshold, magnitude = np.empty(d), 0.0, 0.0
    for i in range(d):
        margin = radius[i] + bound_rounding(d) * (abs(normal[i]) + radius[i])
        cost[i] = normal[i] + (margin if vertices[reference_index, i] else -margin)
        threshold += cost[i] * vertices[reference_index, i]
        magnitude += abs(cost[i]) * vertices[reference_index, i]
    threshold += 2 * bound_rounding(d) * magnitude
    totals, is_valid = np.empty(action_count), True
    if len(vertices) <= d:
        compute_action_costs(columns, cost, totals)
    for v in range(len(vertices)):
        value, low, high = 0.0, 0, action_count - 1
        for i in range(d):
            value += keys[i] * vertices[v, i]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if sorted_hashes[middle] < value else (low, middle)
        for i in range(d):
            is_valid &= columns[i, order[low]] == vertices[v, i]
        totals[order[low]] = math.inf
    candidates, count = np.empty(action_count, np.int64), 0
    for a in range(action_count if len(vertices) <= d else 0):  # d + 1 vertices span every action
        if not totals[a] > threshold:
            candidates[count] = a
            count += 1
    return is_valid, candidates[:count]


@jit_cached
def _price_by_elimination(
    columns: BitArray,
    candidates: IndexArray,
    reference: BitArray,
    edges: FloatArray,
    combinations: FloatArray,
    pivots: IndexArray,
    scale: float,
    normal: FloatArray,
    radius: FloatArray,
) -> NDArray[np.bool_]:
    """Return which candidates provably cost at least as much as the reference.

    Subtracting multiples of the edges from a candidate's own does not change its cost. The witness
    from `compute_integer_basis` chooses them so that the items of the largest radius cancel, or
    every item if it is a tie. All entries are integers under 2^53, so that is exact.
    """
    (k, d), is_proved = edges.shape, np.zeros(len(candidates), np.bool_)
    is_valid = scale > 0 and is_small_integer(scale, k)
    for j in range(k):
        is_valid &= 0 <= pivots[j] < d
    rows, direction = combine_edges(combinations, edges), np.empty(d)
    for c in range(len(candidates) if is_valid else 0):
        for i in range(d):
            direction[i] = scale * (np.float64(columns[i, candidates[c]]) - reference[i])
        for j in range(k):
            factor = np.float64(columns[pivots[j], candidates[c]]) - reference[pivots[j]]
            for i in range(d if factor != 0 else 0):
                direction[i] -= factor * rows[j, i]
        cost = margin = 0.0
        for i in range(d):
            entry = direction[i] * 2.0**-53  # no overflow below; the radius covers underflow
            cost += entry * normal[i]
            margin += abs(entry) * (radius[i] + bound_rounding(d) * abs(normal[i]))
        is_proved[c] = cost >= SAFETY * margin
    return is_proved


def _compute_affine_dimension(actions: BitArray) -> int:
    """Return the exact rank of the edges, which is that of their Gram matrix."""
    from flint import fmpz_mat

    # Sums of products of 0 and +-1 are exact. Blocks of rows limit the memory.
    reference = actions[0].astype(float)
    blocks = (block - reference for block in np.array_split(actions, 1 + len(actions) // 2**14))
    if len(actions) > len(reference):
        gram = np.asarray(sum(edges.T @ edges for edges in blocks))
    else:
        gram = (actions - reference) @ (actions - reference).T
    return int(fmpz_mat(gram.astype(np.int64).tolist()).rank())


class OraclePricer:
    """Prices through `exact_best`, with integer costs of magnitude at most `max_cost`."""

    def __init__(self, exact_best: Callable[[Sequence[int]], BitArray], max_cost: int) -> None:
        self.exact_best, self.max_cost = exact_best, max_cost
        self._known_actions: set[bytes] = set()
        self._max_tested_size = self._spanning_size = 0  # numbers of vertices; 0 if unknown

    def find_violations(
        self, vertices: BitArray, reference_index: int, normal: FloatArray, radius: FloatArray
    ) -> BitArray | None:
        """Return actions that may cost less than `vertices`; see `Pricer`."""
        size, d = vertices.shape
        if len(self._known_actions) * (d + 100) > _MAX_CACHE_BYTES:
            self._known_actions.clear()
        for vertex in vertices:
            if not (vertex.tobytes() in self._known_actions or is_action(self.exact_best, vertex)):
                return None
            self._known_actions.add(vertex.tobytes())
        if size > d or size == self._spanning_size:
            return vertices[:0]
        if size > self._max_tested_size:
            # If the vertices minimise every cost that is constant on them, they span every action.
            self._max_tested_size = size
            results = self._query_corners(vertices, reference_index, np.zeros(d), np.ones(d))
            if results is not None and next(results, None) is None:
                self._spanning_size = size
                return vertices[:0]
        results = self._query_corners(vertices, reference_index, normal, radius)
        return None if results is None else np.array([*results], np.uint8).reshape(-1, d)

    def _query_corners(
        self, vertices: BitArray, reference_index: int, normal: FloatArray, radius: FloatArray
    ) -> Iterator[BitArray] | None:
        """Return an iterator of violations, or None if the costs would exceed `max_cost`.

        The costs that are constant on the vertices form a space of some dimension q, whose
        coordinates are the non-pivot items. Those that the vertices minimise form a convex cone.
        So q + 1 queries suffice: the corners of a simplex around a positive multiple of n.
        """
        from combband.certification.normal_cone import compute_echelon_form

        d, reference = vertices.shape[1], vertices[reference_index].astype(int)
        order = np.argsort(-radius)  # the least certain items become pivots
        echelon, scale, indices = compute_echelon_form((vertices - reference)[:, order])
        pivots, others = order[indices], np.delete(order, indices)
        columns, q = np.delete(echelon, indices, axis=1), len(others)
        growth = max([scale, *np.abs(columns).sum(axis=1)])
        budget = self.max_cost // growth - 8 * q - 8  # bounds the coordinates, before rounding
        if budget < 2**10:
            return None
        size = (np.abs(normal) + (2 * q + 1) * radius)[others].max()
        shift = budget.bit_length() - 2 - math.frexp(size)[1]
        # Scaling by a power of two is exact, but for an underflow that the extra unit covers.
        centres = np.rint(np.ldexp(normal[others], shift)).astype(np.int64).astype(object)
        widths = np.ceil(np.ldexp(radius[others], shift)).astype(np.int64).astype(object) + 1
        corner = np.zeros(d, object)
        corner[others], corner[pivots] = scale * (centres - widths), -columns @ (centres - widths)

        def generate_violations() -> Iterator[BitArray]:
            for j in range(-1, q):
                cost = corner.copy()
                if j >= 0:
                    cost[others[j]] += 2 * q * widths[j] * scale
                    cost[pivots] -= 2 * q * widths[j] * columns[:, j]
                action = self.exact_best(cost.tolist())
                if cost @ (action - reference).astype(object) != 0:
                    yield action

        return generate_violations()


def is_action(exact_best: Callable[[Sequence[int]], BitArray], vertex: BitArray) -> bool:
    """Return whether `vertex` is an action: among 0/1 vectors, it alone minimises this cost."""
    return np.array_equal(exact_best([1 - 2 * bit for bit in vertex.tolist()]), vertex)
