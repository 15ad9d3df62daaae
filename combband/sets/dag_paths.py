"""The paths of a directed acyclic graph, without enumeration."""

from collections.abc import Sequence
from inspect import unwrap
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from combband._jit.compiled_potential import CompiledPotential
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.sets.base import Solution
from combband.sets.flow_polytope import FlowActionSet
from combband.solvers.cores import Core
from combband.solvers.flows.continuation import ScalingState
from combband.solvers.flows.path_entropic import (
    build_dag_network,
    compute_distance_potentials,
    project_onto_paths,
    refine_flow,
)
from combband.solvers.oracles.shortest_path import compute_costs_to_go, trace_path
from combband.solvers.primitives.dag_network import DagNetwork
from combband.solvers.primitives.double_double import EPS
from combband.solvers.sampling.decomposition import Decomposition, decompose_flow, sample_path

_MAX_DRIFT = 1.5e-12  # a larger effect of rounded imbalances calls for `refine_flow`


class DagPaths(FlowActionSet):
    """The paths from the one source to the one sink of `arcs`, whose keys are items below d."""

    def __init__(self, arcs: nx.MultiDiGraph, d: int) -> None:
        order = list(nx.topological_sort(arcs))
        node_indices = {node: v for v, node in enumerate(order)}
        sorted_arcs = sorted(
            (i, node_indices[u], node_indices[v]) for u, v, i in arcs.edges(keys=True)
        )
        items, tails, heads = np.array(sorted_arcs, np.int64).T
        path_counts = [1] + [0] * (len(order) - 1)
        for _, u, v in sorted(sorted_arcs, key=lambda arc: arc[1]):
            path_counts[v] += path_counts[u]
        self.d, self.m, self.items = d, nx.dag_longest_path_length(arcs), range(d)
        self._count = path_counts[-1]

        # An arc is on every path if it alone leaves the nodes up to its tail. Contract those.
        cut_sizes = np.cumsum(np.bincount(tails, minlength=len(order)) - np.bincount(heads))
        is_forced = cut_sizes[tails] == 1
        contracted_indices = np.append(0, np.cumsum(cut_sizes[:-1] > 1))
        self.fixed = np.isin(np.arange(d), items[is_forced]).astype(float)
        self.free, self.tails, self.heads = (
            items[~is_forced],
            contracted_indices[tails[~is_forced]],
            contracted_indices[heads[~is_forced]],
        )
        self.first_capped_node = int(contracted_indices[-1]) + 1
        self.supply = np.zeros(self.first_capped_node, np.int64)
        self.supply[[0, -1]] = 1, -1
        self._network = build_dag_network(self.tails, self.heads)

        # The rounding errors of all nodes may have one sign; `refine_flow` derives their effect.
        length = min(self.m, self.first_capped_node - 1)
        max_degree = int(np.diff(self._network.bounds).max())
        self._needs_refinement = length**2 / 2 * (3 + max_degree / 4) * EPS > _MAX_DRIFT

    def count(self) -> int:
        """Return the number of actions."""
        return self._count

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        action = np.empty(len(cost), np.uint8)
        self._create_entropic_core().best(cost, action)
        return action

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        n, action = len(self.supply), np.empty(len(cost), np.uint8)
        choice = np.empty(n, np.int64)
        unwrap(compute_costs_to_go)(self._network, cost, [0] * n, choice)
        trace_path(self._network, choice, action)
        return action

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw an action whose mean is `solution`; see `ActionSet.sample`."""
        action = np.empty(len(self.free), np.uint8)
        if solution.mixture is not None or solution.log_x.min() == -np.inf:
            return super().sample(solution, rng)
        self._create_entropic_core().sample(solution.log_x, rng, action)
        return action

    def _solve_entropic(self, theta: FloatArray, p: FloatArray) -> tuple[ScalingState, float]:
        point, error = project_onto_paths(self._network, theta, p)
        if self._needs_refinement and error < np.inf:
            refine_flow(self._network, point, p)
        return point, error

    def _solve_linear_dual(self, theta: FloatArray) -> FloatArray:
        p = np.empty(len(self.supply))
        compute_distance_potentials(self._network, theta, p)
        return p

    def find_competing_arcs(self, e: int) -> NDArray[np.bool_]:
        """Return a mask of the other arcs that cross the topological cut after tails[e]."""
        crosses_cut = (self.tails <= self.tails[e]) & (self.heads > self.tails[e])
        return np.asarray(crosses_cut & (np.arange(len(crosses_cut)) != e))

    def _decompose_solution(self, solution: Solution) -> Decomposition:
        # Decomposition amplifies the rounding of log x, so project again to restore its digits.
        point, _ = self._solve_entropic(solution.log_x, np.zeros(len(self.supply)))
        return decompose_flow(self._network, point.log_x, self.m)

    def _create_entropic_core(self) -> Core:
        n = len(self.supply)
        return PathCore(self._network, np.zeros(n), np.zeros(n), np.empty(n, np.int64))


class PathCore(NamedTuple):
    """The core for negentropy. `p` holds the last node potentials; later fields are scratch."""

    network: DagNetwork
    p: FloatArray
    cost_to_go: FloatArray
    choice: IndexArray

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        compute_costs_to_go(self.network, cost, self.cost_to_go, self.choice)
        trace_path(self.network, self.choice, action)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return its residual."""
        point, error = project_onto_paths(self.network, theta, self.p)
        for e in range(len(log_x)):
            log_x[e] = point.log_x[0, e]
        return error

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        sample_path(self.network, log_x, rng, self.choice)
        trace_path(self.network, self.choice, action)
