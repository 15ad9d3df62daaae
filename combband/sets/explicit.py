"""Action sets given as a matrix, with one row for each action."""

from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import compress
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from combband._jit.compiled_potential import CompiledPotential, compile_potential
from combband._utils.typing import BitArray, FloatArray, IndexArray, SparseArray
from combband._utils.validation import to_numeric_array, validate_item_labels
from combband.certification.polytope.pricing import ListPricer
from combband.io.dataframes import to_item_vector, to_labelled_table
from combband.io.label_matching import match_header
from combband.potentials import Potential
from combband.sets.base import ActionSet, HullModel, Mixture, Solution
from combband.solvers.cores import Core
from combband.solvers.polytope.active_set import minimise_over_hull
from combband.solvers.primitives.linalg import compute_action_costs
from combband.solvers.sampling.discrete import sample_categorical


class Explicit(ActionSet):
    """The given 0/1 rows, with duplicates dropped.

    Parameters
    ----------
    rows
        A matrix or data frame of 0s and 1s, with one row for each action.
    items
        Distinct labels of the columns; by default, a data frame's header or the indices.

    Raises
    ------
    ValueError
        If `rows` is empty, is not a matrix or has an entry other than 0 and 1, or if `items` does
        not match its columns.

    Examples
    --------
    >>> Explicit([[1, 0], [0, 1], [1, 0]]).count()
    2
    """

    def __init__(self, rows: ArrayLike, items: Iterable[Hashable] | None = None) -> None:
        if (table := to_labelled_table(rows, "The actions")) is not None:
            rows, items = match_header(table, items)
        bits = _drop_duplicate_rows(_to_bit_matrix(rows))
        self.d = bits.shape[1]
        self.m = int(bits.sum(axis=1).max())
        self.items = validate_item_labels(items, self.d)
        self.fixed = bits.min(axis=0).astype(float)
        self.free = np.flatnonzero(bits.max(axis=0) != self.fixed)
        self.columns = np.ascontiguousarray(bits.T[self.free])  # free items by actions
        self._empty_mixture = Mixture(np.empty((0, len(self.free)), np.uint8), np.empty(0))

    def __repr__(self) -> str:
        return f"<Explicit: {self.count()} actions, d={self.d}, m={self.m}>"

    def count(self) -> int:
        """Return the number of actions."""
        return int(self.columns.shape[1])

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of exactly least total loss; ties go to the earlier row."""
        cost = to_item_vector(loss, self.items, "The loss")[self.free]
        candidates = self._find_candidates(cost / (np.abs(cost).max(initial=0) or 1))
        if len(candidates) == 1:
            return self.insert_fixed_items(self.columns[:, candidates[0]])
        exact_cost = [Fraction(c) for c in cost]
        denominator = max(c.denominator for c in exact_cost)  # all are powers of 2
        return self.insert_fixed_items(
            self._select_best_candidate(candidates, [int(c * denominator) for c in exact_cost])
        )

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        largest = max(map(abs, cost), default=0) or 1
        return self._select_best_candidate(
            self._find_candidates(np.array([c / largest for c in cost], float)), cost
        )

    def _find_candidates(self, cost: FloatArray) -> list[int]:
        """List every action that may be best, given costs in [-1, 1] that were rounded once."""
        totals = np.empty(self.count())
        compute_action_costs(self.columns, cost, totals)
        # A total is off by at most about d 2^-53 sum|cost|, in any order of summation.
        slack = (len(cost) + 2) * 2.0**-51 * np.abs(cost).sum()
        return np.flatnonzero(totals <= totals.min() + slack).tolist()

    def _select_best_candidate(self, candidates: list[int], cost: Sequence[int]) -> BitArray:
        best = min(candidates, key=lambda a: sum(compress(cost, self.columns[:, a].tobytes())))
        return self.columns[:, best].copy()

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        mixture = self._empty_mixture if start is None else self.get_mixture(start)
        vertices, log_weights, log_x, _, gap, error = minimise_over_hull(
            self.columns, theta, compile_potential(potential), *mixture
        )
        return Solution(log_x, gap, error, Mixture(vertices, log_weights))

    @cached_property
    def _pricer(self) -> ListPricer:
        return ListPricer(self.columns)

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        d = len(self.free)
        max_vertex_count = 0 if potential is None else min(d + 1, self.count())
        simplex = (
            np.empty((max_vertex_count, d), np.uint8),
            np.empty(max_vertex_count),
            np.zeros(1, np.int64),
        )
        return ExplicitCore(self.columns, np.empty(self.count()), *simplex)

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        rows = np.packbits(vertices.toarray().astype(bool), axis=1)
        return self._packed_actions.issuperset(row.tobytes() for row in rows)

    @cached_property
    def _packed_actions(self) -> frozenset[bytes]:
        return frozenset(row.tobytes() for row in np.packbits(self.columns, axis=0).T)

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull; see `ActionSet.hull`."""
        from scipy.sparse import csr_array

        x, weights = cp.Variable(len(self.free)), cp.Variable(self.count(), nonneg=True)
        return x, [x == csr_array(self.columns, dtype=float) @ weights, cp.sum(weights) == 1]

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is approximately in the hull."""
        from scipy.optimize import nnls

        # Lawson and Hanson's method uses only linearly independent columns.
        matrix = np.vstack([self.columns, np.ones(self.count())])
        weights, _ = nnls(matrix, np.append(x, 1), maxiter=100 * sum(matrix.shape))
        used = weights > 0
        vertices = np.ascontiguousarray(self.columns.T[used])
        mixture = Mixture(vertices, np.log(weights[used] / weights.sum()))
        with np.errstate(divide="ignore"):
            return Solution(np.log(x), np.inf, np.inf, mixture)


class ExplicitCore(NamedTuple):
    """The first size[0] vertices and weights are the last projection's simplex."""

    columns: BitArray
    totals: FloatArray
    vertices: BitArray
    log_weights: FloatArray
    size: IndexArray

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        compute_action_costs(self.columns, cost, self.totals)
        a = np.argmin(self.totals)
        for i in range(len(action)):
            action[i] = self.columns[i, a]

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its error estimate."""
        n = self.size[0]
        vertices, log_weights, new_log_x, _, _, error = minimise_over_hull(
            self.columns, theta, kernel, self.vertices[:n], self.log_weights[:n]
        )
        self.size[0] = min(len(log_weights), len(self.log_weights))
        for v in range(self.size[0]):
            self.log_weights[v] = log_weights[v]
            for i in range(len(log_x)):
                self.vertices[v, i] = vertices[v, i]
        for i in range(len(log_x)):
            log_x[i] = new_log_x[i]
        return error

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        v = sample_categorical(self.log_weights[: self.size[0]], rng)
        for i in range(len(action)):
            action[i] = self.vertices[v, i]


def _to_bit_matrix(rows: ArrayLike) -> BitArray:
    array = to_numeric_array(rows, "The actions")
    if array.size == 0:
        raise ValueError("The set of actions is empty: it needs at least one action and one item.")
    if array.ndim != 2:
        raise ValueError(f"The actions must be rows of 0s and 1s, got shape {array.shape}.")
    ones = array == 1
    if np.count_nonzero(ones) != np.count_nonzero(array):
        row, column = np.argwhere(array != ones)[0]
        raise ValueError(
            f"An action's entries must be 0 or 1, but rows[{row}][{column}] is "
            f"{array[row, column]}."
        )
    return np.asarray(ones).view(np.uint8)


def _drop_duplicate_rows(bits: BitArray) -> BitArray:
    packed = np.ascontiguousarray(np.packbits(bits, axis=1))
    _, first = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
    return bits if len(first) == len(bits) else bits[np.sort(first)]
