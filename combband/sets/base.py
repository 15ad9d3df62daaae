"""The base class of action sets, and the results that its solvers return.

A subclass must implement `count` and its oracle, `best_action` and `exact_best`. Every other
method has a default that needs only the oracle, and may be overridden for speed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from combband._jit.compiled_potential import CompiledPotential
from combband._jit.interrupts import restore_keyboard_interrupt
from combband._utils.typing import BallArray, BitArray, FloatArray, SparseArray
from combband.certification.arithmetic import Precision
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import CheckerInput
from combband.certification.polytope.mixture import check_mixture
from combband.certification.polytope.pricing import OraclePricer, Pricer
from combband.exceptions import EnumerationLimitError, ProjectionError
from combband.potentials import EUCLIDEAN, NEGENTROPY, Potential
from combband.sets.subclass_validation import CheckedActionSetMeta
from combband.solvers.cores import Core, make_callback_core
from combband.solvers.polytope import column_generation
from combband.solvers.sampling.discrete import sample_categorical

if TYPE_CHECKING:
    import cvxpy

type HullModel = tuple[cvxpy.Expression, list[cvxpy.Constraint]]

# True during a proof, when the exact oracle must raise rather than return an unverified action.
IS_CERTIFYING = ContextVar("is_certifying", default=False)


class Mixture(NamedTuple):
    """Affinely independent actions, on the free items, with weights that sum to 1.

    `vertices` is `BitArray`; from `ActionSet.decompose` it may also be a SciPy `csr_array`.
    """

    vertices: Any
    log_weights: FloatArray

    def to_dense(self) -> BitArray:
        """Return the vertices as an array."""
        rows = self.vertices
        return np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.uint8)


@dataclass(frozen=True, eq=False)
class Solution:
    """A solver's result on the free items, with its estimate of the error in x.

    The error is relative if f'(0) = -inf, and otherwise absolute. If it is too large, or inf,
    the result is refined in high precision, starting from its decomposition.
    """

    log_x: FloatArray
    gap: float
    error: float
    mixture: Mixture | None = None  # if the solver produces one
    state: Any = None  # specific to the solver, such as dual variables to resume from
    is_refined: bool = False  # in high precision


class CheckedSolution(NamedTuple):
    """A solution, its float64 coordinates `x` on the free items, and their proved error bound."""

    solution: Solution
    x: FloatArray
    error_bound: float


class ActionSet(ABC, metaclass=CheckedActionSetMeta):
    """A non-empty set of 0/1 vectors of length d, with at most m ones each.

    A subclass sets the five attributes, and implements `count`, `best_action` and `exact_best`.
    Items that are the same in every action do not affect a projection, so the other hooks take
    and return vectors over the free items only.

    Attributes
    ----------
    d
        The number of items.
    m
        The maximum number of ones in an action.
    items
        The d labels of the items.
    free
        The increasing indices of the items that differ between actions.
    fixed
        A vector of length d: 1 on the items that every action has, and 0 elsewhere.

    Raises
    ------
    ValueError
        If d exceeds `max_item_count`, or a subclass's attributes or oracle are inconsistent.
    """

    d: int
    m: int
    items: Sequence[Hashable]
    free: NDArray[np.intp]
    fixed: FloatArray

    max_item_count = 10**8  # `free` and `fixed` take 16 bytes an item

    if not TYPE_CHECKING:  # mypy would accept any attribute

        def __setattr__(self, name, value):
            # Every constructor sets d before it allocates anything of that size.
            if name == "d" and isinstance(value, Integral) and value > self.max_item_count:
                raise ValueError(
                    f"{type(self).__name__} would have d={value:,} items, and the limit is "
                    f"{self.max_item_count:,}."
                )
            super().__setattr__(name, value)

    @abstractmethod
    def count(self) -> int:
        """Return the number of distinct actions.

        Returns
        -------
        int
            The exact count.

        Raises
        ------
        ValueError
            If counting is intractable.
        """

    @abstractmethod
    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of minimum total loss.

        Parameters
        ----------
        loss
            One finite loss, of either sign, for each of the d items.

        Returns
        -------
        numpy.ndarray
            The action, as d floats that are 0 or 1.

        Raises
        ------
        ValueError
            If `loss` is not d finite numbers.
        """

    # The oracle

    @abstractmethod
    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum cost.

        Certificates trust this method, `free` and `fixed`.

        Parameters
        ----------
        cost
            One Python integer, of any magnitude, for each free item.

        Returns
        -------
        numpy.ndarray
            The action on the free items, with dtype uint8.
        """

    def bound_min_cost(self, cost: Sequence[int], face: BitArray) -> tuple[int, BitArray]:
        """Return a lower bound on every action's cost, and an action.

        The action costs less than those of `face`, or else the bound is about their cost.

        Parameters
        ----------
        cost
            An integer of any size for each free item.
        face
            Actions of nearly minimum cost, as rows on the free items.

        Returns
        -------
        tuple of (int, ndarray)
            The lower bound, and the action on the free items.
        """
        action = self.exact_best(cost)
        return sum(cost[i] for i in np.flatnonzero(action).tolist()), action

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum cost, up to rounding. Override it to skip validation.

        Parameters
        ----------
        cost
            One float for each free item.

        Returns
        -------
        numpy.ndarray
            The action on the free items, with dtype uint8.
        """
        loss, largest = np.zeros(self.d), np.abs(cost).max(initial=0)
        # A power of two preserves the minimiser, and prevents overflow in `best_action`.
        loss[self.free] = np.ldexp(cost, -math.frexp(largest)[1]) if largest > 2**53 else cost
        return self.best_action(loss)[self.free].astype(np.uint8)

    @property
    def max_exact_cost(self) -> int:
        """The largest magnitude of integer costs that one float64 query minimises exactly."""
        return 2**50 // self.d

    def listed(self, limit: int) -> FloatArray:
        """Enumerate the actions.

        Parameters
        ----------
        limit
            The maximum number of actions.

        Returns
        -------
        numpy.ndarray
            One row of length d for each action.

        Raises
        ------
        EnumerationLimitError
            If there are more than `limit` actions. It is a ValueError.
        """
        d = len(self.free)
        first = self.exact_best([0] * d) if d else np.empty(0, np.uint8)
        actions, branches = [first], [(first, np.zeros(d, bool))] if d else []
        while branches:
            # Among the actions that agree with this one where is_fixed, maximise Hamming distance.
            action, is_fixed = branches.pop()
            other = self.exact_best(
                (np.where(is_fixed, -d, 1) * (2 * action.astype(int) - 1)).tolist()
            )
            if (other != action).any():
                is_fixed = is_fixed | (np.arange(d) == np.argmax(other != action))
                branches += [(action, is_fixed), (other, is_fixed)]
                actions.append(other)
            if len(actions) > limit:
                raise EnumerationLimitError(
                    f"{self!r} has more than {limit:,} actions, the enumeration limit."
                )
        return self.insert_fixed_items(np.array(actions))

    # Projection

    @restore_keyboard_interrupt()
    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the convex hull, in float64.

        Override it for the potentials that have a fast solver, and call `super()` for the others.

        Parameters
        ----------
        potential
            The potential F.
        theta
            The gradient f'(y) of the point to project, on the free items.
        start
            A warm start, or None. It may come from any solver or potential, so it may lack a
            mixture or a state.

        Returns
        -------
        Solution
            log x on the free items, with estimates of the optimality gap and the error.

        Raises
        ------
        ProjectionError
            If the dimension of the hull exceeds the oracle-based solver's limit.
        """
        if len(self._affine_basis) > column_generation.MAX_DIMENSION + 1:
            raise ProjectionError(
                "The oracle-based solver supports dimension <= "
                f"{column_generation.MAX_DIMENSION:,}, and the hull of {self!r} exceeds it."
            )
        start_mixture = None if start is None else start.mixture
        mixture = (
            None if start_mixture is None else (start_mixture.to_dense(), start_mixture.log_weights)
        )
        vertices, log_weights, log_x, gap, error = column_generation.minimise_by_column_generation(
            self.find_best_free_action,
            self._affine_basis,
            theta,
            potential,
            mixture,
        )
        return Solution(log_x, gap, error, Mixture(vertices, log_weights))

    @cached_property
    def _affine_basis(self) -> BitArray:
        return column_generation.find_spanning_actions(self.find_best_free_action, len(self.free))

    def decompose(self, solution: Solution) -> Mixture:
        """Write a solution as a convex combination of actions, to its own accuracy.

        Parameters
        ----------
        solution
            A result of `minimise` that has no mixture.

        Returns
        -------
        Mixture
            The actions on the free items, and the logarithms of their weights.

        Raises
        ------
        ProjectionError
            If the mixture's mean does not reproduce the solution.
        """
        # A point of the hull is its own projection.
        if solution.log_x.min() > -np.inf:
            projection, absolute_tolerance = (
                ActionSet.minimise(self, NEGENTROPY, solution.log_x, None),
                1e-312,
            )
        else:
            projection, absolute_tolerance = (
                ActionSet.minimise(self, EUCLIDEAN, np.exp(solution.log_x), None),
                5e-12,
            )
        if not np.allclose(
            np.exp(projection.log_x), np.exp(solution.log_x), 5e-12, absolute_tolerance
        ):
            raise ProjectionError(
                f"decompose() failed: the oracle-based solver did not reproduce the point of "
                f"{self!r} to a tolerance of 1e-11."
            )
        return self.get_mixture(projection)

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action. `Projection.decompose` trusts this method.

        Parameters
        ----------
        vertices
            A 0/1 matrix, with a column for each free item.

        Returns
        -------
        bool
            By default, from one call to `exact_best` for each row.
        """
        # A 0/1 vector is the only one that minimises the cost 1 - 2 * vector.
        rows = (vertices[[index]].toarray()[0].astype(int) for index in range(vertices.shape[0]))
        return all(np.array_equal(self.exact_best((1 - 2 * row).tolist()), row) for row in rows)

    def get_mixture(self, solution: Solution) -> Mixture:
        """Return the solution's mixture, decomposing it the first time. Do not override.

        Parameters
        ----------
        solution
            A result of `minimise`.

        Returns
        -------
        Mixture
            Weighted actions whose mean is the solution's point.
        """
        if solution.mixture is not None:
            return solution.mixture
        if "_mixture" not in vars(solution):  # separate, so that warm starts do not depend on it
            vars(solution)["_mixture"] = self.decompose(solution)
        cached_mixture: Mixture = vars(solution)["_mixture"]
        return cached_mixture

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw a random action whose mean is the solution x.

        An override must sample tiny probabilities accurately, as `sampling.discrete` does.

        Parameters
        ----------
        solution
            A result of `minimise`.
        rng
            The source of randomness.

        Returns
        -------
        numpy.ndarray
            The action on the free items, with dtype uint8.
        """
        vertices, log_weights = self.get_mixture(solution)
        v = sample_categorical(log_weights, rng)
        row: BitArray = (
            vertices[v] if isinstance(vertices, np.ndarray) else vertices[[v]].toarray()[0]
        )
        return row

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound with a compiled checker. `project` trusts this method.

        Parameters
        ----------
        problem
            The potential and the exact point.
        solution
            An untrusted approximation of the projection, which may be improved before the check.
        precision
            `FLOAT64` or, if that did not meet the tolerance, `DOUBLE_DOUBLE`.

        Returns
        -------
        CheckedSolution or None
            None if no bound was proved. The last resort is then `enclose`. The default checks
            the solution's mixture, and trusts only `exact_best`.
        """
        if solution.mixture is None:
            return None
        vertices, log_weights = solution.mixture.to_dense(), solution.mixture.log_weights
        checked = check_mixture(problem, vertices, log_weights, self._pricer, precision)
        if checked is None:
            return None
        mixture = Mixture(checked.vertices, checked.log_weights)
        solution = Solution(checked.log_x, solution.gap, checked.error_bound, mixture)
        return CheckedSolution(solution, checked.x, checked.error_bound)

    @cached_property
    def _pricer(self) -> Pricer:
        return OraclePricer(self._find_proved_best, self.max_exact_cost)

    def _find_proved_best(self, cost: Sequence[int]) -> BitArray:
        with IS_CERTIFYING.set(True):
            return self.exact_best(cost)

    def enclose(
        self, potential: Potential, theta: Callable[[], BallArray], solution: Solution, digits: int
    ) -> Enclosure | None:
        """Return rigorous bounds on the projection, by a method specific to the set.

        The caller is inside `use_precision`, so this method may set the working precision.

        Parameters
        ----------
        potential
            The potential F.
        theta
            Returns Arb balls around f'(y), at the working precision.
        solution
            An untrusted approximation of the projection.
        digits
            The bounds must be at most 10^-digits apart, relatively if f'(0) = -inf.

        Returns
        -------
        Enclosure or None
            None, the default, selects the duality-gap certificate.

        Raises
        ------
        ProjectionError
            If the precision needed exceeds `MAX_BITS`.
        """
        return None

    # The cvxpy backend

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull, for ``method="cvxpy"``.

        Parameters
        ----------
        cp
            The cvxpy module.

        Returns
        -------
        tuple
            An expression x on the free items, and a list of constraints that keep it in the hull.

        Raises
        ------
        ValueError
            If the set has no compact formulation, which is the default.
        """
        raise ValueError(
            f"{type(self).__name__} has no compact constraints for its hull, so cvxpy cannot "
            "project onto it; use the default method."
        )

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is in the hull to a conic solver's accuracy.

        Parameters
        ----------
        x
            The point, on the free items.

        Returns
        -------
        Solution
            A value for the `start` of `minimise`.
        """
        return ActionSet.minimise(self, EUCLIDEAN, x, None)

    # Compiled learners

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new `solvers.cores.Core`, the interface of this set to compiled code.

        Parameters
        ----------
        potential
            The only potential that the core's `project` must support. With None, only its `best`
            is called.

        Returns
        -------
        Core
            A NamedTuple of numbers and arrays, with the methods `best`, `project` and `sample`.
            The default calls back into Python, so every set and potential has a core.
        """
        return make_callback_core(_InterpretedCore(self, potential))

    def insert_fixed_items(self, values: NDArray[np.generic]) -> FloatArray:
        """Extend a vector, or rows, of values on the free items with the fixed items' values.

        Parameters
        ----------
        values
            An array whose last axis has one entry for each free item.

        Returns
        -------
        ndarray
            A float array whose last axis has length d.
        """
        full = np.empty((*values.shape[:-1], self.d))
        full[...] = self.fixed
        full[..., self.free] = values
        return full


class _InterpretedCore:
    """A core that delegates to the Python methods of an action set."""

    def __init__(self, actions: ActionSet, potential: Potential | None) -> None:
        self.actions, self.potential = actions, potential or NEGENTROPY
        self.last_solution: Any = None

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        action[:] = self.actions.find_best_free_action(cost)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        self.last_solution = self.actions.minimise(self.potential, theta, self.last_solution)
        log_x[:] = self.last_solution.log_x
        return float(self.last_solution.error)

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        action[:] = self.actions.sample(self.last_solution, rng)
