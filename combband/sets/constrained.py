"""The 0/1 points that satisfy cvxpy constraints."""

import copy
import math
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from inspect import unwrap
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.typing import BitArray, FloatArray
from combband._utils.validation import validate_count
from combband.certification.integer_programs.branch_and_bound import MAX_COST_BITS, BranchAndBound
from combband.certification.integer_programs.formulation import (
    EMPTY_SET_MESSAGE,
    TIME_LIMIT,
    ConstraintFunction,
    IntegerProgram,
)
from combband.exceptions import ProjectionError
from combband.io.dataframes import to_item_vector
from combband.sets.base import IS_CERTIFYING, ActionSet
from combband.sets.oracle import Oracle
from combband.solvers.oracles.decision_diagram import DecisionDiagram, find_minimum_cost_action
from combband.solvers.polytope import column_generation

_MAX_INTEGER_COST = 2**MAX_COST_BITS
# Limits on `BranchAndBound.work`, for one query.
INITIAL_WORK = 64  # before HiGHS's own search, which costs about as much
MAX_WORK = 2**15  # before an optimum of HiGHS is accepted by the constructor or a solver
MAX_PROOF_WORK = 2**18  # before ProjectionError
_WORK_PER_QUERY = 128  # the average allowed to a projection's queries, once MAX_WORK is used
_MAX_FRACTIONAL_WORK = 2**10  # before `best_action` allows for the rounding of fractional losses
_UNTRUSTED_OPTIMUM = "HiGHS's optimum is not accepted without a proof"


class Constrained(Oracle):
    """The 0/1 vectors of length d that satisfy cvxpy constraints.

    Projections are onto the convex hull of these points, not onto the relaxation. The oracle is a
    decision diagram if there are no auxiliary variables and it is small enough, and otherwise
    branch and bound.

    Parameters
    ----------
    d
        The number of items, at most 10^6.
    constraints
        A function from a boolean cvxpy variable of length d to a list of constraints. They must
        reduce to linear ones, and may have auxiliary variables.
    items
        The d distinct labels of the items; by default, their indices.

    Raises
    ------
    TypeError
        If `constraints` is not callable, or returns anything but cvxpy constraints.
    ValueError
        If the constraints are infeasible or nonlinear, or have a Parameter or non-finite data.
    ProjectionError
        If branch and bound exceeds `MAX_PROOF_WORK` nodes and pivots.
    """

    count_limit = 2_000
    max_item_count = 10**6

    def __init__(
        self, d: int, constraints: ConstraintFunction, items: Iterable[Hashable] | None = None
    ) -> None:
        if not callable(constraints):
            raise TypeError(
                "constraints must be a function such as lambda a: [weights @ a <= 10], "
                f"got {type(constraints).__name__}."
            )
        self.d = validate_count(d, "d")
        self._program = IntegerProgram(self.d, constraints)
        self._diagram = self._program.build_diagram()
        self._requires_proof, self._work_budget = False, MAX_WORK
        super().__init__(
            d, self._solve_program if self._diagram is None else self._solve_diagram, items
        )
        if self._diagram is None and not len(self.free):
            # `project` calls no checker without free items, so prove here that all are constant.
            self._certifying_copy  # noqa: B018

    @property
    def max_exact_cost(self) -> int:
        """The largest magnitude of integer losses that one query minimises exactly."""
        return _MAX_INTEGER_COST if self._diagram is None else super().max_exact_cost

    def count(self) -> int:
        """Count the diagram's paths; without one, enumerate the actions, up to `count_limit`."""
        return super().count() if self._diagram is None else self._diagram.count_paths()

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of minimum total loss; see `ActionSet.best_action`.

        Branch and bound proves the action optimal, or raises ProjectionError. If `loss` is not
        integral, a long proof allows for rounding, of at most 2^-44 times the 1-norm of `loss`.
        """
        vector = to_item_vector(loss, self.items, "The loss")
        if self._diagram is not None:
            return self._query_oracle(vector)
        ratios = [Fraction(value) for value in vector.tolist()]
        denominator = math.lcm(*(ratio.denominator for ratio in ratios))
        search = BranchAndBound(self._program, [int(ratio * denominator) for ratio in ratios])
        if not search.search(INITIAL_WORK):
            search.run_highs()
            if denominator > 1 and not search.search(_MAX_FRACTIONAL_WORK):
                search.allow_rounding_gap()
            _complete_search(search)
        return np.array(_require_action(search), float)

    def listed(self, limit: int) -> FloatArray:
        """Enumerate the actions, with every query proved optimal; see `ActionSet.listed`."""
        with IS_CERTIFYING.set(True):
            return super().listed(limit)

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        loss = np.zeros(self.d)
        loss[self.free] = cost
        return np.asarray(self._function(loss), np.uint8)[self.free]

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        if self._diagram is None:
            return Oracle.exact_best(self._get_exact_oracle(), cost)
        if max(map(abs, cost), default=0) <= self.max_exact_cost:
            return super().exact_best(cost)
        loss, action = np.zeros(self.d, object), np.empty(self.d, np.uint8)
        loss[self.free] = cost
        unwrap(find_minimum_cost_action)(
            *self._diagram, loss, [0] * len(self._diagram.items), action
        )
        return action[self.free]

    def bound_min_cost(self, cost: Sequence[int], face: BitArray) -> tuple[int, BitArray]:
        """Return a lower bound on the minimum cost, and an action."""
        if self._diagram is None:
            return Oracle.bound_min_cost(self._get_exact_oracle(), cost, face)
        return ActionSet.bound_min_cost(self, cost, face)

    def _initialise_history(self) -> None:
        """The oracle is not the user's, so it needs no history."""

    def _query_oracle(self, loss: FloatArray) -> FloatArray:
        return np.array(self._function(loss), float)

    @cached_property
    def _affine_basis(self) -> BitArray:
        if self._diagram is not None:
            return super()._affine_basis
        # Integer costs have their optimum proved, so that no dimension of the hull is missed.
        return column_generation.find_spanning_actions(
            lambda cost: self.find_best_free_action(_round_loss(cost)), len(self.free)
        )

    def _get_exact_oracle(self) -> Self:
        return self._certifying_copy if IS_CERTIFYING.get() and not self._requires_proof else self

    @cached_property
    def _certifying_copy(self) -> Self:
        """The same set with every oracle result certified, and no uncertified result cached."""
        other = copy.copy(self)
        other._requires_proof, other._function = True, other._solve_program
        for name in "_cone_verifier", "_explicit_set":
            vars(other).pop(name, None)
        mismatch_loss = 2 * self.fixed - 1
        mismatch_loss[self.free] = 0
        action = other._query_oracle(mismatch_loss)
        if (action != self.insert_fixed_items(action[self.free])).any():
            raise ProjectionError(
                f"HiGHS missed an action of {self!r}, so an item was wrongly taken as constant; "
                "rescale the constraints to have moderate integer coefficients."
            )
        return other

    def _solve_program(self, loss: FloatArray) -> BitArray:
        """Minimise `loss`. Only small integer losses need their optimum proved."""
        is_exact = np.abs(loss).max() <= _MAX_INTEGER_COST and not (loss % 1).any()
        cost = (loss if is_exact else _round_loss(loss)).astype(int).tolist()
        search = BranchAndBound(self._program, cost)
        if not search.search(INITIAL_WORK):
            has_feasible_optimum = search.run_highs()
            if self._requires_proof:
                _complete_search(search)
            elif has_feasible_optimum:
                search.search(self._work_budget if is_exact else 0)
            else:
                _complete_search(
                    search, f"HiGHS found no exactly feasible optimum within {TIME_LIMIT:.0f} s"
                )
        if is_exact:
            remaining_work = max(self._work_budget - search.work, 0)
            self._work_budget = min(remaining_work + _WORK_PER_QUERY, MAX_WORK)
        return _require_action(search)

    def _solve_diagram(self, loss: FloatArray) -> BitArray:
        diagram, action = cast(DecisionDiagram, self._diagram), np.empty(self.d, np.uint8)
        loss = loss / 2.0**64 if np.abs(loss).max() > 1e280 else loss
        find_minimum_cost_action(*diagram, loss, np.zeros(len(diagram.items)), action)
        return action


def _complete_search(search: BranchAndBound, cause: str = _UNTRUSTED_OPTIMUM) -> None:
    """Finish `search`, or raise ProjectionError with `cause`, which says why a proof is needed."""
    if not search.search(MAX_PROOF_WORK):
        raise ProjectionError(
            "Exact branch and bound did not prove an action optimal within its limit of "
            f"{MAX_PROOF_WORK:,} nodes and pivots, and {cause}. Tighten the constraints, "
            "bound their variables, or give them moderate integer coefficients."
        )


def _require_action(search: BranchAndBound) -> BitArray:
    if search.action is None:
        raise ValueError(EMPTY_SET_MESSAGE)
    return search.action


def _round_loss(loss: FloatArray) -> FloatArray:
    """Return integers of magnitude up to `_MAX_INTEGER_COST`, nearly in proportion to `loss`."""
    return np.asarray(np.rint(loss / (np.abs(loss).max() or 1) * _MAX_INTEGER_COST))
