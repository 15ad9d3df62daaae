"""Perfect matchings, and rankings."""

import math
from collections.abc import Sequence
from inspect import unwrap
from itertools import product
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from combband._jit.compiled_potential import CompiledPotential
from combband._utils.typing import BitArray, FloatArray
from combband.certification.arithmetic import FLOAT64, Precision
from combband.certification.arithmetic.potentials import NEGENTROPY_KIND
from combband.certification.error_bound import CheckerInput
from combband.certification.flows.matrix_scaling import bound_scaling_error
from combband.sets.base import CheckedSolution, Solution
from combband.sets.flow_polytope import EntropicSolverState, FlowActionSet
from combband.solvers.cores import Core
from combband.solvers.flows.continuation import ScalingState
from combband.solvers.flows.matching_entropic import (
    BipartiteGraph,
    build_bipartite_graph,
    project_onto_matchings,
)
from combband.solvers.oracles.linear_assignment import solve_assignment
from combband.solvers.sampling.decomposition import Decomposition, decompose_matching_projection
from combband.solvers.sampling.dependent_rounding import sample_matching

_MAX_CACHED_ENTRIES = 2**18  # d * m up to which `sample` draws from a cached decomposition


class Matchings(FlowActionSet):
    """The assignments of a distinct column to each row: rankings, if rows < columns.

    Item i * columns + j, labelled (i, j), assigns column j to row i.

    Parameters
    ----------
    rows
        The number of rows, each of which is matched.
    columns
        The number of columns, at least `rows`.

    Raises
    ------
    TypeError
        If `rows` or `columns` is not an integer.
    ValueError
        Unless 1 <= rows <= columns and rows * columns <= 25,000,000.

    Examples
    --------
    >>> Matchings(2, 3).best_action([0, 1, 5, 0, 9, 9])
    array([0., 1., 0., 1., 0., 0.])
    """

    max_item_count = 5000**2  # the labels and arcs take about 100 bytes an item

    def __init__(self, rows: int, columns: int) -> None:
        if not all(isinstance(n, Integral) and not isinstance(n, bool) for n in (rows, columns)):
            raise TypeError(f"Matchings needs two integers, got {rows!r} and {columns!r}.")
        if not 1 <= rows <= columns:
            raise ValueError(
                f"Matchings needs 1 <= rows <= columns, got rows={rows}, columns={columns}. "
                "Every row is matched, so make the smaller side the rows."
            )
        self.rows, self.columns = rows, columns = int(rows), int(columns)
        self.d, self.m = rows * columns, rows
        self.items = tuple(product(range(rows), range(columns)))
        self.free = np.arange(self.d if columns > 1 else 0)
        self.fixed = np.full(self.d, float(columns == 1))
        self._bipartite_graph = build_bipartite_graph(rows, columns)
        self.tails, self.heads = self._bipartite_graph.tails, self._bipartite_graph.heads
        self.supply = np.repeat([1, -1], [rows, columns])
        self.first_capped_node = rows if rows < columns else rows + columns

    def __repr__(self) -> str:
        return f"Matchings(rows={self.rows}, columns={self.columns})"

    def count(self) -> int:
        """Return the number of actions."""
        return math.perm(self.columns, self.rows)

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        action = np.empty(self.d, np.uint8)
        solve_assignment(cost, self.rows, action)
        return action

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        action = np.empty(len(cost), np.uint8)
        if len(cost):
            unwrap(solve_assignment)(np.array(cost, object), self.rows, action)
        return action

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw an action whose mean is `solution`; see `ActionSet.sample`."""
        if self.d * self.m <= _MAX_CACHED_ENTRIES:
            return super().sample(solution, rng)
        action, solution = np.empty(self.d, np.uint8), self._to_entropic_solution(solution)
        sample_matching(solution.log_x, solution.state.p, self.rows, rng, action)
        return action

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound with a compiled checker; see `ActionSet.check_solution`."""
        state = solution.state
        if (
            precision is FLOAT64
            and problem.potential[0] == NEGENTROPY_KIND
            and isinstance(state, EntropicSolverState)
            and (result := bound_scaling_error(problem.point, problem.is_log, state.p, self.rows))
        ):
            error_bound, x, log_x = result
            return CheckedSolution(self._build_solution(log_x, error_bound, state), x, error_bound)
        return super().check_solution(problem, solution, precision)

    def _solve_entropic(self, theta: FloatArray, p: FloatArray) -> tuple[ScalingState, float]:
        return project_onto_matchings(self._bipartite_graph, theta, p)

    def _solve_linear_dual(self, theta: FloatArray) -> FloatArray:
        row_duals, column_duals = solve_assignment(-theta, self.rows, np.empty(self.d, np.uint8))
        return np.concatenate([-row_duals, column_duals])

    def find_competing_arcs(self, e: int) -> NDArray[np.bool_]:
        """Return a mask of the other arcs in the row of arc e.

        Parameters
        ----------
        e
            The index of an arc.

        Returns
        -------
        ndarray of bool
            One entry for each arc.
        """
        return np.asarray((self.tails == self.tails[e]) & (self.heads != self.heads[e]))

    def _decompose_solution(self, solution: Solution) -> Decomposition:
        return decompose_matching_projection(
            self._bipartite_graph, solution.log_x, solution.state.p
        )

    def _create_entropic_core(self) -> Core:
        return MatchingCore(self._bipartite_graph, np.zeros(len(self.supply)))


class MatchingCore(NamedTuple):
    """The core for negentropy. `p` holds the last projection's node potentials."""

    graph: BipartiteGraph
    p: FloatArray

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        solve_assignment(cost, self.graph.rows, action)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its residual."""
        point, error = project_onto_matchings(self.graph, theta, self.p)
        for e in range(len(log_x)):
            log_x[e] = point.log_x[0, e]
        return error

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        sample_matching(log_x, self.p, self.graph.rows, rng, action)
