"""The Cartesian product of action sets."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from combband._jit.compiled_potential import CompiledPotential
from combband._utils.typing import BitArray, FloatArray, SparseArray
from combband.io.dataframes import to_item_vector
from combband.io.edge_order import join_items
from combband.potentials import Potential
from combband.sets.base import ActionSet, HullModel, Mixture, Solution
from combband.solvers.cores import Core

_MAX_COMPILED_FACTORS = 64  # factors; past this, compiling takes longer than it saves


class Product(ActionSet):
    """The concatenations of one action of each factor.

    Item (k, label) is that item of factor k. A separable potential splits over the factors, so
    each is projected onto by its own solver.

    Parameters
    ----------
    *factors
        One or more action sets, with at most 25,000,000 items in total.

    Raises
    ------
    TypeError
        If a factor is not an `ActionSet`.
    ValueError
        If there is no factor, or there are too many items.

    Examples
    --------
    >>> from combband import MSets
    >>> Product(MSets(3, 1), MSets(4, 2)).count()
    18
    """

    max_item_count = 5000**2  # each label is a tuple, of about 100 bytes

    def __init__(self, *factors: ActionSet) -> None:
        if not factors:
            raise ValueError("Product needs at least one action set.")
        for factor in factors:
            if not isinstance(factor, ActionSet):
                raise TypeError(f"Each factor must be an action set, got {type(factor).__name__}.")
        self.factors = factors
        self.d, self.m = sum(f.d for f in factors), sum(f.m for f in factors)
        self.items = join_items([f.items for f in factors])
        self._blocks = _build_slices([f.d for f in factors])
        self.fixed = np.concatenate([f.fixed for f in factors])
        self.free = np.concatenate(
            [f.free + block.start for f, block in zip(factors, self._blocks, strict=True)]
        )
        free_factors = [f for f in factors if len(f.free)]
        # Each factor that has free items, and their slice of the product's free items.
        self.parts = list(
            zip(free_factors, _build_slices([len(f.free) for f in free_factors]), strict=True)
        )

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.factors))})"

    def count(self) -> int:
        """Return the number of actions."""
        return math.prod(f.count() for f in self.factors)

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of minimum total loss; see `ActionSet.best_action`."""
        vector = to_item_vector(loss, self.items, "The loss")
        blocks = zip(self.factors, self._blocks, strict=True)
        return np.concatenate([f.best_action(vector[block]) for f, block in blocks])

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        factor_actions = [f.exact_best(cost[part]) for f, part in self.parts]
        return np.concatenate([np.empty(0, np.uint8), *factor_actions])

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        starts = zip(self.parts, self.split_solution(start), strict=True)
        return self.join_solutions(
            [f.minimise(potential, theta[part], s) for (f, part), s in starts]
        )

    def join_solutions(self, solutions: list[Solution]) -> Solution:
        """Concatenate one solution for each of `parts`.

        Parameters
        ----------
        solutions
            The solutions, in the order of `parts`.

        Returns
        -------
        Solution
            The product's solution, with the sum of the gaps and the maximum of the errors.
        """
        return Solution(
            np.concatenate([s.log_x for s in solutions]),
            sum(s.gap for s in solutions),
            float(np.max([s.error for s in solutions])),
            state=solutions,
            is_refined=any(s.is_refined for s in solutions),
        )

    def split_solution(self, solution: Solution | None) -> list[Any]:
        """Return the solution of each of `parts`, or None for each if `solution` is None.

        Parameters
        ----------
        solution
            A result of `join_solutions`, or None.

        Returns
        -------
        list
            One entry for each of `parts`.
        """
        return [None] * len(self.parts) if solution is None else list(solution.state)

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw an action whose mean is `solution`; see `ActionSet.sample`."""
        parts = zip(self.parts, self.split_solution(solution), strict=True)
        return np.concatenate([f.sample(s, rng) for (f, _), s in parts])

    def decompose(self, solution: Solution) -> Mixture:
        """Couple the factors' mixtures through their cumulative weights on [0, 1].

        The smallest weights come first, where floats have the finest spacing.
        """
        from scipy.sparse import csr_array, hstack

        parts = zip(self.parts, self.split_solution(solution), strict=True)
        mixtures = [f.get_mixture(s) for (f, _), s in parts]
        orders = [np.argsort(mixture.log_weights) for mixture in mixtures]
        ends = [np.cumsum(np.exp(np.sort(mixture.log_weights))) for mixture in mixtures]
        ends = [end / end[-1] for end in ends]
        breakpoints = np.unique(np.concatenate([[0.0], *ends]))
        blocks = [
            csr_array(mixture.vertices)[order[np.searchsorted(end, breakpoints[1:])]]
            for mixture, order, end in zip(mixtures, orders, ends, strict=True)
        ]
        return Mixture(hstack(blocks, format="csr"), np.log(np.diff(breakpoints)))

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        columns = vertices.tocsc()  # in CSR, each factor's slice would read every entry
        return all(
            factor.contains_vertices(columns[:, items].tocsr()) for factor, items in self.parts
        )

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull; see `ActionSet.hull`."""
        hulls = [f.hull(cp) for f, _ in self.parts]
        return cp.hstack([x for x, _ in hulls]), [
            c for _, constraints in hulls for c in constraints
        ]

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        factors = [f for f, _ in self.parts]
        if not 0 < len(factors) <= _MAX_COMPILED_FACTORS:
            return super().core(potential)
        return _build_core_tree(factors, potential)


def _build_slices(sizes: list[int]) -> list[slice]:
    return [slice(a, b) for a, b in pairwise(accumulate(sizes, initial=0))]


def _build_core_tree(factors: list[ActionSet], potential: Potential | None) -> Core:
    """Return a balanced tree of cores, so that factors of one type share compiled code."""
    if len(factors) == 1:
        return factors[0].core(potential)
    left, right = factors[: len(factors) // 2], factors[len(factors) // 2 :]
    split_index = sum(len(f.free) for f in left)
    return PairCore(
        _build_core_tree(left, potential), _build_core_tree(right, potential), split_index
    )


class PairCore(NamedTuple):
    """The core of a product of two sets. The free items of `right` begin at `split_index`."""

    left: Core
    right: Core
    split_index: int

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        self.left.best(cost[: self.split_index], action[: self.split_index])
        self.right.best(cost[self.split_index :], action[self.split_index :])

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        first = self.left.project(theta[: self.split_index], kernel, log_x[: self.split_index])
        return max(
            first, self.right.project(theta[self.split_index :], kernel, log_x[self.split_index :])
        )

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        self.left.sample(log_x[: self.split_index], rng, action[: self.split_index])
        self.right.sample(log_x[self.split_index :], rng, action[self.split_index :])
