"""The simple paths between two nodes of a graph."""

import math
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from itertools import compress
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from combband._utils.typing import BallArray, BitArray, FloatArray, SparseArray
from combband.certification.arithmetic import Precision
from combband.certification.enclosure import Enclosure
from combband.certification.error_bound import CheckerInput
from combband.io.dataframes import to_item_vector
from combband.potentials import Potential
from combband.sets.base import ActionSet, CheckedSolution, HullModel, Mixture, Solution
from combband.sets.dag_paths import DagPaths
from combband.sets.explicit import Explicit
from combband.sets.graph_validation import find_node, get_edge_items
from combband.solvers.cores import Core
from combband.solvers.oracles.path_enumeration import enumerate_simple_paths

MAX_PATHS = 100_000
_MAX_ENTRIES = 2**30  # in a list of paths, at a byte each


class Paths(ActionSet):
    """The simple paths from source to target in a networkx graph of any kind.

    If the arcs that a path could use form no cycle, there may be any number of paths. Otherwise
    they are enumerated.

    Parameters
    ----------
    graph
        Item i is list(graph.edges)[i]. An undirected edge may be traversed either way.
    source, target
        Two distinct nodes.
    toward_target
        Keep only the arcs that lead strictly closer to `target`, which form no cycle. True
        measures distance in hops, and a string names an edge attribute of positive lengths.
    limit
        The maximum number of paths to enumerate.

    Raises
    ------
    TypeError
        If `graph` is not a networkx graph.
    ValueError
        If a node or a length is invalid, there is no path, or enumeration exceeds `limit`.

    Examples
    --------
    >>> Paths(nx.cycle_graph(5), 0, 2).count()
    2
    """

    def __init__(
        self,
        graph: nx.Graph,
        source: Hashable,
        target: Hashable,
        *,
        toward_target: bool | str = False,
        limit: int = MAX_PATHS,
    ) -> None:
        self.items = edges = get_edge_items(graph, "Paths")
        self.source, self.target = find_node(graph, source), find_node(graph, target)
        if self.source == self.target:
            raise ValueError(f"The source and the target must differ, but both are {source!r}.")
        if not isinstance(limit, Integral) or limit < 1:
            raise ValueError(f"limit must be a positive integer, got {limit!r}.")
        if not nx.has_path(graph, self.source, self.target):
            raise ValueError(f"The graph has no path from {source!r} to {target!r}.")
        node_indices = {node: v for v, node in enumerate(graph)}
        s, t = node_indices[self.source], node_indices[self.target]
        arcs = [(node_indices[edge[0]], node_indices[edge[1]], i) for i, edge in enumerate(edges)]
        if not graph.is_directed():
            arcs += [(v, u, i) for u, v, i in arcs]
        if toward_target:
            arcs = _select_arcs_toward_target(arcs, t, _get_edge_lengths(graph, toward_target))
        usable = _prune_unusable_arcs(arcs, s, t)
        self._paths: ActionSet
        if nx.is_directed_acyclic_graph(usable):
            self._paths = DagPaths(usable, len(edges))
        else:
            self._paths = Explicit(_enumerate_paths(usable, s, t, len(edges), int(limit)))
        self.d, self.m = self._paths.d, self._paths.m
        self.free, self.fixed = self._paths.free, self._paths.fixed

    def __repr__(self) -> str:
        return f"<Paths: from {self.source!r} to {self.target!r}, d={self.d}, m={self.m}>"

    @property
    def representation(self) -> ActionSet:
        """The same actions as a DAG's paths or, if the usable arcs form a cycle, as a list."""
        return self._paths

    def count(self) -> int:
        """Return the number of actions."""
        return self._paths.count()

    def route(self, action: ArrayLike) -> list[Hashable]:
        """Return the nodes along an action, from the source to the target.

        Parameters
        ----------
        action
            A 0/1 vector with one entry for each edge.

        Returns
        -------
        list
            The nodes in order, including both ends.

        Raises
        ------
        ValueError
            If `action` is not a path from the source to the target.
        """
        used: list[Any] = list(
            compress(self.items, to_item_vector(action, self.items, "The action"))
        )
        graph = nx.Graph(edge[:2] for edge in used)
        graph.add_nodes_from([self.source, self.target])
        nodes: list[Hashable] = nx.shortest_path(graph, self.source).get(self.target, [])
        if len(nodes) != len(used) + 1:
            raise ValueError(f"The action is not a path from {self.source!r} to {self.target!r}.")
        return nodes

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of minimum total loss; see `ActionSet.best_action`."""
        return self._paths.best_action(to_item_vector(loss, self.items, "The loss"))

    def exact_best(self, cost: Sequence[int]) -> BitArray:
        """Return an action of exactly minimum `cost`; see `ActionSet.exact_best`."""
        return self._paths.exact_best(cost)

    def find_best_free_action(self, cost: FloatArray) -> BitArray:
        """Return an action of minimum `cost` on the free items, up to rounding."""
        return self._paths.find_best_free_action(cost)

    def minimise(self, potential: Potential, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise F(x) - <theta, x> over the hull; see `ActionSet.minimise`."""
        return self._paths.minimise(potential, theta, start)

    def decompose(self, solution: Solution) -> Mixture:
        """Return `solution` as a mixture of actions; see `ActionSet.decompose`."""
        return self._paths.decompose(solution)

    def contains_vertices(self, vertices: SparseArray) -> bool:
        """Return whether each row is an action; see `ActionSet.contains_vertices`."""
        return self._paths.contains_vertices(vertices)

    def sample(self, solution: Solution, rng: np.random.Generator) -> BitArray:
        """Draw an action whose mean is `solution`; see `ActionSet.sample`."""
        return self._paths.sample(solution, rng)

    def check_solution(
        self, problem: CheckerInput, solution: Solution, precision: Precision
    ) -> CheckedSolution | None:
        """Prove an error bound with a compiled checker; see `ActionSet.check_solution`."""
        return self._paths.check_solution(problem, solution, precision)

    def enclose(
        self, potential: Potential, theta: Callable[[], BallArray], solution: Solution, digits: int
    ) -> Enclosure | None:
        """Return rigorous bounds on the projection, or None; see `ActionSet.enclose`."""
        return self._paths.enclose(potential, theta, solution, digits)

    def hull(self, cp: ModuleType) -> HullModel:
        """Return a cvxpy model of the convex hull; see `ActionSet.hull`."""
        return self._paths.hull(cp)

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is approximately in the hull."""
        return self._paths.create_warm_start(x)

    def core(self, potential: Potential | None = None) -> Core:
        """Return a new core for compiled learners; see `ActionSet.core`."""
        return self._paths.core(potential)


type Arc = tuple[int, int, int]  # tail, head and item


def _get_edge_lengths(graph: nx.Graph, attribute: bool | str) -> list[Fraction]:
    """Return exact lengths, so that rounding never decides which end of an edge is closer."""
    if not isinstance(attribute, str):
        return [Fraction(1)] * graph.number_of_edges()
    lengths = []
    for u, v, length in graph.edges(data=attribute):
        if not isinstance(length, Real) or not 0 < float(length) < math.inf:
            raise ValueError(
                f"toward_target={attribute!r} needs a positive {attribute!r} on every edge, but "
                f"the edge from {u!r} to {v!r} has {length!r}."
            )
        lengths.append(Fraction(str(length)))
    return lengths


def _select_arcs_toward_target(arcs: list[Arc], target: int, lengths: list[Fraction]) -> list[Arc]:
    reversed_graph = nx.MultiDiGraph()
    reversed_graph.add_edges_from((v, u, {"weight": lengths[i]}) for u, v, i in arcs)
    distance = nx.single_source_dijkstra_path_length(reversed_graph, target)
    return [(u, v, i) for u, v, i in arcs if v in distance and distance[v] < distance[u]]


def _prune_unusable_arcs(arcs: list[Arc], source: int, target: int) -> nx.MultiDiGraph:
    """Drop the arcs that dominators or reachability exclude from every simple path."""
    graph = nx.MultiDiGraph()
    graph.add_edges_from((u, v, i, {}) for u, v, i in arcs if u not in (v, target) and v != source)
    if not nx.is_directed_acyclic_graph(graph):
        graph.remove_edges_from(_find_back_arcs(graph, source))
        graph.remove_edges_from((u, v, i) for v, u, i in _find_back_arcs(graph.reverse(), target))
    path_nodes = (nx.descendants(graph, source) & nx.ancestors(graph, target)) | {source, target}
    graph.remove_nodes_from([v for v in graph if v not in path_nodes])
    return graph


def _find_back_arcs(graph: nx.Graph, start: int) -> list[Arc]:
    """Return the arcs whose head dominates their tail."""
    tree = nx.DiGraph((u, v) for v, u in nx.immediate_dominators(graph, start).items() if u != v)
    # A node is an ancestor of another if it is earlier in preorder and later in postorder.
    preorder = {v: index for index, v in enumerate(nx.dfs_preorder_nodes(tree, start))}
    postorder = {v: index for index, v in enumerate(nx.dfs_postorder_nodes(tree, start))}
    arcs = graph.edges(keys=True)
    return [
        (u, v, i)
        for u, v, i in arcs
        if u in preorder and preorder[v] < preorder[u] and postorder[v] > postorder[u]
    ]


def _enumerate_paths(graph: nx.Graph, source: int, target: int, d: int, limit: int) -> BitArray:
    arcs = np.array(sorted(graph.edges(keys=True))).T.copy()
    bounds = np.searchsorted(arcs[0], np.arange(max(graph) + 2))
    max_path_count = min(limit, _MAX_ENTRIES // d)
    count = enumerate_simple_paths(
        bounds, arcs[1:], source, target, max_path_count, np.empty((0, d), np.uint8)
    )
    if count > max_path_count:
        remedy = (
            "raise `limit`"
            if max_path_count == limit
            else "use a smaller graph, as no more fit in 1 GB"
        )
        raise ValueError(
            f"The graph has cycles, so its simple paths must be listed, and there are more than "
            f"{max_path_count:,}. Pass toward_target=True to keep only the arcs that lead closer "
            f"to the target, or {remedy}."
        )
    rows = np.zeros((count, d), np.uint8)
    enumerate_simple_paths(bounds, arcs[1:], source, target, max_path_count, rows)
    return rows
