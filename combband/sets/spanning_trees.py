"""The spanning trees of a graph."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from combband._jit.compiled_potential import CompiledPotential, compile_potential
from combband._utils.typing import BallArray, BitArray, FloatArray, IndexArray, SparseArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, Precision
from combband.certification.arithmetic.potentials import HYBRID_KIND, decode_potential
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import CheckerInput
from combband.certification.trees.ranks import build_minors
from combband.certification.trees.witness import bound_tree_error, compute_block_offsets
from combband.potentials import NEGENTROPY, Potential, is_hybrid
from combband.sets.base import CheckedSolution, HullModel, Solution
from combband.sets.graph_validation import get_edge_items
from combband.sets.structured import StructuredActionSet
from combband.solvers.oracles.spanning_forest import (
    build_greedy_forest,
    find_minimum_spanning_forest,
)
from combband.solvers.sampling.decomposition import Decomposition, sample_decomposition
from combband.solvers.trees.base_polytope import project_onto_forests
from combband.solvers.trees.decomposition import GREEDY_WEIGHT_FRACTION, decompose_into_forests


class SpanningTrees(StructuredActionSet):
    """The spanning trees of a graph.

    Parameters
    ----------
    graph
        A connected, undirected networkx graph or multigraph. Item i is list(graph.edges)[i].
        Every tree has the bridges, and none has a self-loop.

    Raises
    ------
    TypeError
        If `graph` is not a networkx graph.
    ValueError
        If `graph` is directed or disconnected, or has no edge.

    Examples
    --------
    >>> SpanningTrees(nx.complete_graph(4)).count()
    16
    """

    def __init__(self, graph: nx.Graph) -> None:
        self.items = edges = get_edge_items(graph, "SpanningTrees")
        if graph.is_directed():
            raise ValueError(
                "SpanningTrees needs an undirected graph; to ignore the directions, pass "
                "graph.to_undirected()."
            )
        components = list(nx.connected_components(graph))
        if len(components) > 1:
            u, v = (
                next(node for node in graph if node in component) for component in components[:2]
            )
            raise ValueError(
                f"The graph has no spanning tree, as it is not connected: it has {len(components)} "
                f"components, and no path joins {u!r} to {v!r}. For the largest component, pass "
                "graph.subgraph(max(networkx.connected_components(graph), key=len))."
            )
        self.d, self.m = len(edges), len(graph) - 1
        bridges = {frozenset(bridge) for bridge in nx.bridges(graph)}
        self.fixed = np.array([frozenset(edge[:2]) in bridges for edge in edges], float)
        self.free = np.flatnonzero([edge[0] != edge[1] for edge in edges] & (self.fixed == 0))
        contraction = (
            nx.utils.UnionFind()
        )  # contracting the bridges leaves the free edges connected
        for bridge in bridges:
            contraction.union(*bridge)
        node_indices: dict[Any, int] = {}
        ends = [contraction[node] for i in self.free for node in edges[i][:2]]
        self._ends = np.array(
            [node_indices.setdefault(node, len(node_indices)) for node in ends], np.int64
        )
        self._node_count = len(node_indices)

    def __repr__(self) -> str:
        return f"<SpanningTrees: {self.m + 1} nodes, {self.d} edges>"

    @property
    def endpoints(self) -> IndexArray:
        """The nodes of free edge e, at 2e and 2e + 1, once the bridges are contracted."""
        return self._ends

    def count(self) -> int:
        """Return the determinant of the reduced Laplacian (Kirchhoff), exactly."""
        from flint import fmpz_mat

        adjacency = np.zeros((self._node_count, self._node_count), np.int64)
        np.add.at(adjacency, (self._ends[::2], self._ends[1::2]), 1)
        adjacency = adjacency + adjacency.T
        return int(fmpz_mat((np.diag(adjacency.sum(axis=0)) - adjacency)[1:, 1:].tolist()).det())

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        action = np.empty(len(cost), np.uint8)
        find_minimum_spanning_forest(self._ends, self._node_count, cost, action)
        return action

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        order = np.array(sorted(range(len(cost)), key=cost.__getitem__), np.int64)
        action = np.empty(len(cost), np.uint8)
        build_greedy_forest(self._ends, self._node_count, order, action)
        return action

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        from combband.certification.decomposition import are_spanning_trees

        return are_spanning_trees(vertices, self._ends, self._node_count)

    def hull(self, cp: ModuleType) -> HullModel:
        """Return Martin's formulation: one orientation of the edges toward each root."""
        from scipy.sparse import eye_array

        d, n = len(self.free), self._node_count
        x, orientations = cp.Variable(d), cp.Variable((2 * d, n), nonneg=True)
        out_degrees = eye_array(n).tocsc()[:, self._ends] @ orientations
        edge_constraint = orientations[::2] + orientations[1::2] == cp.reshape(
            x, (d, 1), order="C"
        ) @ np.ones((1, n))
        return x, [edge_constraint, out_degrees == 1 - np.eye(n)]

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        log_x = np.zeros(len(theta)) if start is None else start.log_x.copy()
        return self._solve(self.core(potential), potential, theta, log_x)

    def _solve(
        self, core: TreeCore, potential: Potential, theta: FloatArray, log_x: FloatArray
    ) -> Solution:
        residual = core.project(theta, compile_potential(potential), log_x)
        return self._build_solution(log_x, residual, TreeFace(core.face, core.blocks))

    def core(self, potential: Potential | None = None) -> TreeCore:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        potential = potential or NEGENTROPY
        barrier = None if potential.inverse else potential.barrier
        x = np.empty(len(self.free), float if barrier is None else complex)
        face, blocks = self._ends.copy(), np.empty(len(x), np.int64)
        return TreeCore(
            self._ends, self._node_count, barrier, is_hybrid(potential), x, face, blocks
        )

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound block by block; see `ActionSet.check_solution`."""
        if not isinstance(solution.state, TreeFace):
            return None
        if precision is DOUBLE_DOUBLE:
            solution = self._solve_blocks(problem, solution)
        x = np.empty(len(self.free))
        error_bound = bound_tree_error(
            precision,
            *problem,
            self._ends,
            self._node_count,
            solution.state.blocks,
            solution.log_x,
            x,
        )
        return CheckedSolution(solution, x, error_bound)

    def _solve_blocks(self, problem: CheckerInput, solution: Solution) -> Solution:
        """Solve each block again from the differences of f'(y), which rounding may have blurred."""
        blocks, log_x = solution.state.blocks, solution.log_x
        is_valid, minors = build_minors(self._ends, self._node_count, blocks)
        has_loop = (minors.ends[::2] == minors.ends[1::2]).any()
        if not is_valid or has_loop or log_x.shape != blocks.shape:
            return solution
        keys = -abs(log_x + np.log(2)) if problem.potential[0] == HYBRID_KIND else problem.point
        theta = compute_block_offsets(*problem, blocks, keys)
        if not np.isfinite(theta).all():
            return solution
        potential = decode_potential(problem.potential)
        core = self.core(potential)._replace(ends=minors.ends, node_count=len(minors.node_blocks))
        refined = self._solve(core, potential, theta, log_x.copy())
        core.blocks[:] = np.unique(blocks * len(blocks) + core.blocks, return_inverse=True)[1]
        return refined

    def enclose(
        self, potential: Potential, theta: Callable[[], BallArray], solution: Solution, digits: int
    ) -> Enclosure | None:
        """Return rigorous bounds on the projection, or None; see `ActionSet.enclose`."""
        from combband.certification.trees.arb_witness import search_tree_witness

        face = None if solution.state is None else solution.state.ends
        return search_tree_witness(self._ends, potential, theta, solution.log_x, face, digits)

    def _project_entropic(self, theta: FloatArray, start: Solution | None) -> Solution:
        return self.minimise(NEGENTROPY, theta, start)

    def _decompose_solution(self, solution: Solution) -> Decomposition:
        face = self._ends if solution.state is None else solution.state.ends
        return decompose_into_forests(face, self._node_count - 1, solution.log_x, 0.0, None)


class TreeFace(NamedTuple):
    """The graph split into a projection's blocks, and the index of each edge's block."""

    ends: IndexArray
    blocks: IndexArray


class TreeCore(NamedTuple):
    """`face` and `blocks` are the last projection's `TreeFace`. Any log_x is a warm start."""

    ends: IndexArray
    node_count: int
    barrier: float | None
    uses_hybrid: bool
    x: Any
    face: IndexArray
    blocks: IndexArray

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Write an action of minimum `cost` to `action`."""
        find_minimum_spanning_forest(self.ends, self.node_count, cost, action)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Write the log of the projection to `log_x`, and return the solver's residual."""
        return project_onto_forests(
            self.ends,
            self.node_count,
            theta,
            kernel,
            self.barrier,
            self.uses_hybrid,
            self.x,
            log_x,
            self.face,
            self.blocks,
        )

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Write a random action with mean exp(log_x) to `action`."""
        sample_decomposition(
            decompose_into_forests(
                self.face, self.node_count - 1, log_x, GREEDY_WEIGHT_FRACTION, rng
            ),
            rng,
            action,
        )
