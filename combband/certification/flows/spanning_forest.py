"""The maximum spanning forest of a flow, with a separate scale for each fundamental cut.

The checker trusts `compute_subtree_excess`. The Newton steps are not trusted.
"""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from combband._utils.typing import BallArray, FloatArray, IndexArray
from combband.certification.flows.constraints import FlowConstraints
from combband.exceptions import ProjectionError


class MaxSpanningForest:
    """The forest of maximum flow that joins each node to a root.

    `non_root_nodes` is in breadth-first order. `power` is the potential's: raising a node potential
    by x^-power changes log x by 1 / power, or by 1 under negentropy, whose power is 0.
    """

    def __init__(
        self, flows: FlowConstraints, log_x: FloatArray, roots: list[int], power: float = 0.0
    ) -> None:
        import networkx as nx

        if not roots:
            raise ProjectionError(
                "Cannot certify: every column constraint is active in the float64 solution."
            )
        self.flows, self.log_x, self.roots, self.power = flows, log_x, roots, power
        tails, heads = flows.tails.tolist(), flows.heads.tolist()
        components, tree = nx.utils.UnionFind(), nx.Graph((-1, v) for v in roots)
        components.union(*roots)
        remaining_arc_count = len(flows.supply) - len(roots)
        for e in np.argsort(-log_x).tolist():
            if not remaining_arc_count:
                break
            if components[tails[e]] != components[heads[e]]:
                components.union(tails[e], heads[e])
                tree.add_edge(tails[e], heads[e], arc=e)
                remaining_arc_count -= 1
        self.parent = {v: u for u, v in nx.bfs_edges(tree, -1) if u >= 0}
        self.parent_arc = {v: tree[u][v]["arc"] for v, u in self.parent.items()}
        self.non_root_nodes = list(self.parent)

    def replace_roots(self, roots: list[int]) -> MaxSpanningForest:
        """Return the forest of the same flow with the given `roots`."""
        return (
            self
            if roots == self.roots
            else MaxSpanningForest(self.flows, self.log_x, roots, self.power)
        )

    def find_node_roots(self) -> IndexArray:
        """Return the root of each node's tree."""
        root = np.arange(len(self.flows.supply))
        for v in self.non_root_nodes:
            root[v] = root[self.parent[v]]
        return root

    def compute_subtree_excess(self, x: BallArray) -> BallArray:
        """Return supply plus inflow minus outflow, for the subtree of each node."""
        excess = self.flows.supply.astype(object)
        np.add.at(excess, self.flows.heads, x)
        np.subtract.at(excess, self.flows.tails, x)
        for v in reversed(self.non_root_nodes):
            excess[self.parent[v]] += excess[v]
        return excess

    def compute_potentials(self, differences: Any) -> Any:
        """Return p that is 0 at the roots, with p[head] - p[tail] = differences[e] on tree arcs."""
        p = np.zeros(len(self.flows.supply), differences.dtype)
        for v, e in self.parent_arc.items():
            p[v] = p[self.parent[v]] + (
                differences[e] if self.flows.heads[e] == v else -differences[e]
            )
        return p

    def compute_newton_step(self, excess: BallArray) -> BallArray:
        """Return a step in p, to float64 accuracy, that cancels the excess of the subtrees."""
        from flint import arb

        flow, potential = self._cut_scales
        relative = excess[self.non_root_nodes] / flow
        max_relative_excess = max((abs(r).upper() for r in relative), default=0)
        step = np.full(len(excess), arb(0))
        if max_relative_excess == 0:
            return step
        step[self.non_root_nodes] = (
            -self._lu_factors.solve((relative / max_relative_excess).astype(float))
            * potential
            * max_relative_excess
        )
        for v in self.non_root_nodes:
            step[v] += step[self.parent[v]]
        return step

    def compute_relative_descents(self) -> FloatArray:
        """Return how far Newton's step lowers each subtree, all in float64.

        The unit is the change in potential that changes log x by 1 on the subtree's own arc.
        """
        supply = self._subtree_matrix.T @ self.flows.supply
        scaled_supply = supply * np.exp(np.where(supply == 0, 0.0, -self._tree_log_flows))
        return np.asarray(
            self._lu_factors.solve(self._relative_flow_matrix.sum(axis=1) + scaled_supply), float
        )

    def compute_log_saturation(self) -> FloatArray:
        """Return, at each root, log((supply + inflow) / (demand + outflow)) of its tree."""
        flows, root = self.flows, self.find_node_roots()
        supply = np.bincount(root, flows.supply, len(root))
        joins_trees = root[flows.tails] != root[flows.heads]
        with np.errstate(all="ignore"):
            log_inflow, log_outflow = np.log(np.maximum([supply, -supply], 0))
            np.logaddexp.at(log_inflow, root[flows.heads[joins_trees]], self.log_x[joins_trees])
            np.logaddexp.at(log_outflow, root[flows.tails[joins_trees]], self.log_x[joins_trees])
            return np.asarray(log_inflow - log_outflow, float)

    # Each cut is measured in units of its tree arc, which has the largest flow across it.

    @cached_property
    def _tree_log_flows(self) -> FloatArray:
        return self.log_x[list(self.parent_arc.values())]

    @cached_property
    def _cut_scales(self) -> tuple[BallArray, BallArray]:
        """Each tree arc's flow, and the potential difference that adds 1 to its logarithm."""
        from flint import arb

        log_flows = np.array([arb(level) for level in self._tree_log_flows])
        return np.exp(log_flows), np.exp(-self.power * log_flows) * (self.power or 1.0)

    @cached_property
    def _subtree_matrix(self) -> Any:
        """A sparse matrix with 1 at [v, c] if node v is in the subtree of non_root_nodes[c]."""
        from scipy.sparse import csr_array

        ancestors: dict[int, list[int]] = {v: [] for v in self.roots}
        for c, v in enumerate(self.non_root_nodes):
            ancestors[v] = [*ancestors[self.parent[v]], c]
        rows = [ancestors.get(v, []) for v in range(len(self.flows.supply))]
        cuts, starts = list(chain(*rows)), np.cumsum([0, *map(len, rows)])
        return csr_array(
            (np.ones(len(cuts)), cuts, starts), shape=(len(rows), len(self.non_root_nodes))
        )

    @cached_property
    def _cut_matrix(self) -> Any:
        """A sparse matrix with 1 at [c, e] if arc e enters that subtree, and -1 if it leaves."""
        return (
            self._subtree_matrix[self.flows.heads] - self._subtree_matrix[self.flows.tails]
        ).T.tocsr()

    def _build_weighted_cut_matrix(self, exponent: float) -> Any:
        matrix = self._cut_matrix.copy()
        ratios = self.log_x[matrix.indices] - np.repeat(
            self._tree_log_flows, np.diff(matrix.indptr)
        )
        with np.errstate(under="ignore"):
            matrix.data *= np.exp(exponent * ratios)
        return matrix

    @cached_property
    def _relative_flow_matrix(self) -> Any:
        return self._build_weighted_cut_matrix(1.0)

    @cached_property
    def _lu_factors(self) -> Any:
        from scipy.sparse.linalg import splu

        return splu(
            (self._relative_flow_matrix @ self._build_weighted_cut_matrix(self.power).T).tocsc()
        )
