"""Choosing exactly m, or at most m, of d items."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import nsmallest
from itertools import accumulate
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from combband._jit.compiled_potential import CompiledPotential, compile_potential
from combband._utils.typing import BallArray, BitArray, FloatArray, SparseArray
from combband._utils.validation import validate_count, validate_item_labels
from combband.certification.arithmetic import DOUBLE_DOUBLE, Precision
from combband.certification.arithmetic.potentials import NEGENTROPY_KIND, decode_potential
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import CheckerInput
from combband.certification.msets.witness import (
    bound_entropic_error,
    bound_separable_error,
    compute_recentred_theta,
)
from combband.io.dataframes import to_item_vector
from combband.potentials import NEGENTROPY, Potential, is_hybrid
from combband.sets.base import ActionSet, CheckedSolution, HullModel, Mixture, Solution
from combband.solvers.cores import Core
from combband.solvers.msets.capped_simplex import (
    project_msets_entropic,
    project_msets_separable,
    select_cheapest_items,
)
from combband.solvers.msets.hybrid_potential import project_msets_hybrid
from combband.solvers.sampling.pivotal import sample_pivotal

MAX_ONES = 2**27  # in a decomposition, which takes 12 bytes for each
_FIXED_POINT_SCALE = 2**1074  # every float is a multiple of 1 / _UNIT


class MSets(ActionSet):
    """The 0/1 vectors of length d with exactly m ones.

    Parameters
    ----------
    d
        The number of items.
    m
        The number of items in each action.
    items
        The d distinct labels of the items; by default, their indices.

    Raises
    ------
    TypeError
        If `d` or `m` is not an integer.
    ValueError
        Unless 1 <= m <= d <= 10^8, or if `items` is not d distinct labels.

    Examples
    --------
    >>> MSets(4, 2).count()
    6
    """

    at_most = False

    def __init__(self, d: int, m: int, items: Iterable[Hashable] | None = None) -> None:
        self.d, self.m = validate_count(d, "d"), validate_count(m, "m")
        if self.m > self.d:
            raise ValueError(
                f"{type(self).__name__} needs 1 <= m <= d, got d={d}, m={m}. "
                "d counts all the items and m those played in one round."
            )
        self.items = validate_item_labels(items, self.d)
        is_singleton = self.m == self.d and not self.at_most
        self.fixed = np.full(self.d, float(is_singleton))
        self.free = np.arange(0 if is_singleton else self.d)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(d={self.d}, m={self.m})"

    def count(self) -> int:
        """Return the number of actions."""
        return math.comb(self.d, self.m)

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of exactly least total loss; ties go to the lower index."""
        return self.find_best_free_action(to_item_vector(loss, self.items, "The loss")).astype(
            float
        )

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        action = np.empty(self.d, np.uint8)
        select_cheapest_items(cost, self.m, self.at_most, action)
        return action

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        smallest_indices = nsmallest(self.m, range(len(cost)), key=cost.__getitem__)
        action = np.zeros(len(cost), np.uint8)
        action[[i for i in smallest_indices if cost[i] < 0 or not self.at_most]] = 1
        return action

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        if potential is NEGENTROPY:
            log_x = np.empty(self.d)
            return Solution(log_x, *project_msets_entropic(theta, self.m, self.at_most, log_x))
        if is_hybrid(potential):
            log_x, gamma = np.empty(self.d), potential.barrier
            start_state = None if start is None else start.state
            warm_start = np.zeros(self.d) if start_state is None else start_state.copy()
            gap, error = project_msets_hybrid(theta, self.m, self.at_most, gamma, warm_start, log_x)
            return Solution(log_x, gap, error, state=warm_start)
        log_x = np.zeros(self.d) if start is None else start.log_x.copy()
        has_inverse = potential.inverse is not None
        return Solution(
            log_x,
            *project_msets_separable(
                theta, self.m, self.at_most, compile_potential(potential), has_inverse, log_x
            ),
        )

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw an action whose mean is `solution`; see `ActionSet.sample`."""
        action = np.empty(self.d, np.uint8)
        sample_pivotal(solution.log_x, self.m, self.at_most, rng, action)
        return action

    def decompose(self, solution: Solution) -> Mixture:
        """Return the mixture that systematic sampling draws from.

        Concatenate intervals of length x_i. Each u in [0, 1) selects the items whose intervals
        contain u, u + 1, ... The arithmetic is exact, so that no tiny x_i is rounded away.
        """
        from scipy.sparse import csr_array

        if self.d * self.m > MAX_ONES:
            raise ValueError(
                f"A decomposition of {self} may hold {self.d * self.m:,} ones, past the limit of "
                f"{MAX_ONES:,}; sample() draws from the projection without one."
            )
        ends = [
            divmod(end, _FIXED_POINT_SCALE)
            for end in accumulate(self._compute_exact_lengths(solution.log_x))
        ]
        breakpoints = sorted({0, *(remainder for _, remainder in ends)})
        rank = {cut: r for r, cut in enumerate(breakpoints)}
        keys = np.array(
            [quotient * len(breakpoints) + rank[remainder] for quotient, remainder in ends]
        )
        covering_items = np.repeat(
            np.arange(self.d + 1, dtype=np.int32), np.diff([0, *keys, self.m * len(breakpoints)])
        )
        chosen = covering_items.reshape(self.m, len(breakpoints)).T
        is_item = chosen < self.d  # AtMost selects nothing past the last item
        starts = np.append(0, np.cumsum(is_item.sum(axis=1))).astype(np.int32)
        ones = np.ones(starts[-1], np.uint8)
        vertices = csr_array((ones, chosen[is_item], starts), shape=(len(breakpoints), self.d))
        weights = [
            (b - a) / _FIXED_POINT_SCALE
            for a, b in zip(breakpoints, [*breakpoints[1:], _FIXED_POINT_SCALE], strict=True)
        ]
        return Mixture(vertices, np.log(weights))

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        sizes = np.diff(vertices.indptr)
        return bool((sizes <= self.m if self.at_most else sizes == self.m).all())

    def _compute_exact_lengths(self, log_x: FloatArray) -> list[int]:
        """Return x in fixed point, perturbed within its rounding so that its sum is feasible."""
        x = np.exp(log_x)
        lengths = [
            p * (_FIXED_POINT_SCALE // q) for p, q in map(float.as_integer_ratio, x.tolist())
        ]
        excess = sum(lengths) - self.m * _FIXED_POINT_SCALE
        order = np.argsort(-x).tolist()
        for bits in range(52, -1, -2):  # no item moves by more than 2^-bits of itself in a pass
            for i in order:
                if excess == 0 or (self.at_most and excess < 0):
                    return lengths
                max_change = lengths[i] >> bits
                change = min(max(-excess, -max_change), max_change, _FIXED_POINT_SCALE - lengths[i])
                lengths[i], excess = lengths[i] + change, excess + change
        raise ValueError(f"The point is not in the hull of {self}.")

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound by bracketing the multiplier; see `ActionSet.check_solution`."""
        potential, point, is_log = problem
        if solution.log_x.shape != point.shape:
            return None
        if precision is DOUBLE_DOUBLE:
            solution = self._solve_recentred(problem, solution)
        x = np.empty(self.d)
        arguments = point, is_log, self.m, self.at_most, solution.log_x, x
        if potential[0] == NEGENTROPY_KIND:
            return CheckedSolution(solution, x, bound_entropic_error(*arguments))
        return CheckedSolution(solution, x, bound_separable_error(precision, potential, *arguments))

    def _solve_recentred(self, problem: CheckerInput, solution: Solution) -> Solution:
        """Solve again from the differences of f'(y), which rounding a large f'(y) would blur."""
        potential, point, is_log = problem
        if self.at_most:  # a shift preserves the projection only if sum(x) <= m is active
            with np.errstate(over="ignore"):
                if not np.clip(np.exp(point) if is_log else point, 0, 1).sum() > self.m:
                    return solution
        pivot_index = np.argpartition(point, self.d - self.m)[self.d - self.m]
        theta = compute_recentred_theta(potential, point, is_log, pivot_index)
        if not np.isfinite(theta).all():
            return solution
        return MSets(self.d, self.m).minimise(decode_potential(potential), theta, None)

    def enclose(
        self, potential: Potential, theta: Callable[[], BallArray], solution: Solution, digits: int
    ) -> Enclosure | None:
        """Return rigorous bounds on the projection, or None; see `ActionSet.enclose`."""
        from combband.certification.msets.arb_checker import certify_msets_projection

        return certify_msets_projection(self.d, self.m, self.at_most, potential, theta, digits)

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull; see `ActionSet.hull`."""
        x = cp.Variable(self.d)
        return x, [x >= 0, x <= 1, cp.sum(x) <= self.m if self.at_most else cp.sum(x) == self.m]

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is approximately in the hull."""
        with np.errstate(divide="ignore"):
            return Solution(np.log(x), math.inf, math.inf)

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        if potential is None or potential is NEGENTROPY:
            return EntropicMSetsCore(self.m, self.at_most)
        if is_hybrid(potential):
            return HybridMSetsCore(self.m, self.at_most, potential.barrier, np.zeros(self.d))
        return MSetsCore(self.m, self.at_most, potential.inverse is not None, np.zeros(self.d))


class AtMost(MSets):
    """The 0/1 vectors of length d with at most m ones, the empty action included.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.
    items
        The items' labels, as in `MSets`.

    Raises
    ------
    TypeError, ValueError
        For the same arguments as `MSets`.

    Examples
    --------
    >>> AtMost(4, 2).count()
    11
    """

    at_most = True

    def count(self) -> int:
        """Return the number of actions."""
        sizes = accumulate(range(self.m), lambda c, k: c * (self.d - k) // (k + 1), initial=1)
        return sum(sizes)


class _MSetsCoreMixin:
    """The methods that every m-sets core has. A NamedTuple base supplies `m` and `at_most`."""

    __slots__ = ()

    def best(self: Any, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        select_cheapest_items(cost, self.m, self.at_most, action)

    def sample(self: Any, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        sample_pivotal(log_x, self.m, self.at_most, rng, action)


class _EntropicFields(NamedTuple):
    m: int
    at_most: bool


class EntropicMSetsCore(_EntropicFields, _MSetsCoreMixin):
    """The core for negentropy, separate from `MSetsCore` so that it compiles no other solver."""

    __slots__ = ()

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        return project_msets_entropic(theta, self.m, self.at_most, log_x)[1]


class _HybridFields(NamedTuple):
    m: int
    at_most: bool
    gamma: float
    warm_start: FloatArray


class HybridMSetsCore(_HybridFields, _MSetsCoreMixin):
    """The core for `hybrid(gamma)`. `warm_start` is in the solver's parametrisation of x."""

    __slots__ = ()

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        return project_msets_hybrid(
            theta, self.m, self.at_most, self.gamma, self.warm_start, log_x
        )[1]


class _SeparableFields(NamedTuple):
    m: int
    at_most: bool
    has_inverse: bool
    last_log_x: FloatArray


class MSetsCore(_SeparableFields, _MSetsCoreMixin):
    """The core for any other potential."""

    __slots__ = ()

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        error = project_msets_separable(
            theta, self.m, self.at_most, kernel, self.has_inverse, self.last_log_x
        )[1]
        for i in range(len(log_x)):
            log_x[i] = self.last_log_x[i]
        return error
