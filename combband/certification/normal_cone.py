"""Exact bounds on costs of any size, from an oracle that is exact only on small integers.

An action b minimises a cost r exactly when r.(a - b) >= 0 for every action a. Such costs form the
normal cone at b, so it is enough to write r as a positive combination of small integer costs, each
of which the oracle confirms to be in the cone. They are subtracted one at a time, as in
Carathéodory's theorem: each leaves a remainder that ties one more action with b, until it is 0.
A cost well inside the cone needs no decomposition, as the integer points around it are in it too.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from flint import fmpz_mat

from combband._utils.typing import BigIntegerArray, BitArray
from combband.exceptions import ProjectionError

MAX_STEPS = 20_000


class NormalConeVerifier:
    """`oracle` must be exact on integer costs up to `max_cost`. `known_actions` is any subset."""

    def __init__(
        self, oracle: Callable[[Any], BitArray], max_cost: int, known_actions: BitArray
    ) -> None:
        self.max_cost, self.known_actions = max_cost, known_actions
        self._cached_oracle = lru_cache(2**12)(lambda cost: oracle(np.array(cost, float)))
        # Find all the equations of the hull. Then `basis_items` determine every other item.
        for _ in range(known_actions.shape[1] + 1):
            self.echelon, self.scale, self.basis_items = compute_echelon_form(
                self._compute_edges(known_actions[0])
            )
            known_count = len(self.known_actions)
            for equation in _compute_null_space(self.echelon, self.scale, self.basis_items).T:
                for cost in equation, -equation:
                    self._is_optimal(cost, known_actions[0])
            if len(self.known_actions) == known_count:
                break

    def bound_min_cost(
        self, cost: Sequence[int], face: BitArray, allow_ties: bool
    ) -> tuple[int, BitArray]:
        """Return a lower bound on every action's cost, and an action.

        The action costs less than those of `face`, or else the bound is about their cost. With
        `allow_ties`, an improvement as small as the rounding of `cost` counts as a tie.
        """
        exact_cost, base_action = np.array(cost, object), face[0]
        self._is_optimal(
            exact_cost * self.max_cost // (max(map(abs, cost)) or 1),
            base_action,
            is_exact_query=False,
        )
        reduced = self.echelon @ exact_cost  # scale * cost, on basis_items, modulo the equations
        tied_edges = (face.astype(int) - base_action)[:, self.basis_items]
        for _ in range(len(cost) + 1):
            # Make the cost constant on the face, and subtract the perturbation from the bound.
            echelon, scale, pivots = compute_echelon_form(tied_edges)
            null_basis, coordinates = (
                _compute_null_space(echelon, scale, pivots),
                np.delete(reduced, pivots),
            )
            face_cost = null_basis @ coordinates
            unit = scale * self.scale
            slack = math.ceil(Fraction(np.abs(face_cost - scale * reduced).sum(), unit))
            better_action = (
                None
                if self._verify_interior(null_basis, coordinates, base_action)
                else self._find_better_action(face_cost, base_action, tied_edges)
            )
            if better_action is None:
                return exact_cost @ base_action.astype(object) - slack, base_action
            edge = (better_action.astype(int) - base_action)[self.basis_items]
            if (
                not allow_ties
                or -(face_cost @ edge.astype(object)) > unit * (slack + len(cost)) << 64
            ):
                return sum(c for c in cost if c < 0), better_action
            tied_edges = np.vstack([tied_edges, edge])
        raise ProjectionError(
            f"best_action returned inconsistent results: more than {len(cost)} independent ties."
        )

    def _verify_interior(
        self, null_basis: BigIntegerArray, coordinates: BigIntegerArray, base_action: BitArray
    ) -> bool:
        """Verify null_basis @ coordinates by the vertices of an integer simplex around it.

        Round `coordinates` down, then up one entry at a time, in decreasing order of fraction:
        it is a convex combination of those points (Kuhn).
        """
        max_entry = max(np.abs(null_basis @ coordinates), default=0)
        target_norm = self.max_cost - max(np.abs(null_basis).sum(axis=1), default=0)
        if not max_entry or target_norm <= 0:
            return not max_entry
        fractions, corner = (
            coordinates * target_norm % max_entry,
            np.zeros(len(base_action), object),
        )
        corner[self.basis_items] = null_basis @ (coordinates * target_norm // max_entry)
        for j in np.argsort(-fractions):
            if not self._is_optimal(corner, base_action):
                return False
            if not fractions[j]:
                return True
            corner[self.basis_items] += null_basis[:, j]
        return self._is_optimal(corner, base_action)

    def _find_better_action(
        self, cost: BigIntegerArray, base_action: BitArray, tied_edges: Any
    ) -> BitArray | None:
        """Return an action cheaper than `base_action`, or None if there provably is none."""
        remainders = [(cost, tied_edges)]
        for _ in range(MAX_STEPS):
            remainder, tied_edges = remainders[-1]
            if not remainder.any():
                return None
            edges = self._compute_edges(base_action)[:, self.basis_items]
            matrix = fmpz_mat(edges.tolist())
            margins = _multiply_vector(matrix, remainder)
            if margins.min() < 0:  # a newer action shows that too much was subtracted
                remainders.pop()
                if not remainders:
                    action: BitArray = self.known_actions[np.argmin(margins)]
                    return action
                continue
            # Round the remainder, orthogonally to each edge whose margin would turn negative.
            active_edges = tied_edges
            for _ in range(len(remainder) + 1):
                component = self._round_cost(remainder, active_edges)
                component_margins = _multiply_vector(matrix, component)
                if component_margins.min() >= 0:
                    break
                active_edges = np.vstack(
                    [
                        active_edges,
                        edges[min(np.flatnonzero(component_margins < 0), key=margins.item)],
                    ]
                )
            full_cost = np.zeros(len(base_action), object)
            full_cost[self.basis_items] = component
            if component_margins.min() >= 0 and self._is_optimal(full_cost, base_action):
                a = min(
                    np.flatnonzero(component_margins),
                    key=lambda a: Fraction(margins[a], component_margins[a]),
                )
                next_remainder = component_margins[a] * remainder - margins[a] * component
                remainders.append((next_remainder, np.vstack([tied_edges, edges[a]])))
        raise ProjectionError(f"best_action did not confirm an optimum in {MAX_STEPS:,} steps.")

    def _round_cost(self, cost: BigIntegerArray, tied_edges: Any) -> BigIntegerArray:
        """Return small integers, nearly proportional to `cost` and orthogonal to `tied_edges`."""
        echelon, scale, pivots = compute_echelon_form(tied_edges)
        null_basis, coordinates = (
            _compute_null_space(echelon, scale, pivots),
            np.delete(cost, pivots),
        )
        max_entry = max(np.abs(null_basis @ coordinates), default=0) or 1
        rounded_cost = null_basis @ ((coordinates * self.max_cost + max_entry) // (2 * max_entry))
        if not rounded_cost.any():
            raise self._create_cost_limit_error()
        return rounded_cost // math.gcd(*rounded_cost)

    def _is_optimal(
        self, cost: BigIntegerArray, base_action: BitArray, is_exact_query: bool = True
    ) -> bool:
        """Return whether `base_action` minimises `cost`, and record any better action."""
        cost = cost // (math.gcd(*cost) or 1)
        if is_exact_query and np.abs(cost).max() > self.max_cost:
            raise self._create_cost_limit_error()
        action = self._cached_oracle(tuple(cost))
        gain = cost @ (base_action.astype(int) - action).astype(object)
        if gain < 0 and is_exact_query:
            raise ValueError("best_action returned an action that is not of least total loss.")
        if gain > 0:
            self.known_actions = np.vstack([self.known_actions, action])
        return bool(gain <= 0)

    def _create_cost_limit_error(self) -> ProjectionError:
        return ProjectionError(
            f"Certification needs an integer cost vector with entries above {self.max_cost:,}, "
            "the largest for which the oracle is exact."
        )

    def _compute_edges(self, base_action: BitArray) -> Any:
        return self.known_actions.astype(int) - base_action


def _multiply_vector(matrix: Any, vector: BigIntegerArray) -> BigIntegerArray:
    product = matrix * fmpz_mat(len(vector), 1, vector.tolist())
    return np.array([int(entry) for entry in product.entries()], object)


def compute_echelon_form(rows: Any) -> tuple[BigIntegerArray, int, list[int]]:
    """Return the reduced echelon form as integers over a positive scale, and its pivot columns."""
    reduced, scale, rank = fmpz_mat(rows.tolist()).rref()
    entries = list(map(int, reduced.entries()[: rank * rows.shape[1]]))
    common = math.gcd(int(scale), *entries) * (1 if scale > 0 else -1)
    echelon = np.array(entries, object).reshape(rank, rows.shape[1]) // common
    return echelon, int(scale) // common, np.argmax(echelon != 0, axis=1).tolist()


def _compute_null_space(echelon: BigIntegerArray, scale: int, pivots: list[int]) -> BigIntegerArray:
    """Return a basis of the null space, with one column for each non-pivot column."""
    null_basis = np.eye(echelon.shape[1], dtype=int).astype(object) * scale
    null_basis[pivots] = -echelon
    return np.delete(null_basis, pivots, axis=1)
