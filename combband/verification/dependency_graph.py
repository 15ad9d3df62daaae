"""The layered layout of a theorem's dependency graph, with the theorem at the top."""

from collections.abc import Mapping
from dataclasses import dataclass

import networkx as nx

_CHARACTER_WIDTH, _PADDING, _GAP, _ROW_SPACING, NODE_HEIGHT = 7.9, 18, 14, 64, 26  # in pixels


@dataclass(frozen=True)
class GraphNode:
    """The position and width of one claim's node, in pixels."""

    id: str
    x: float  # of the centre
    y: float
    width: float


@dataclass(frozen=True)
class GraphLayout:
    """The nodes and edges of the dependency graph of the claim `root`."""

    root: str
    nodes: list[GraphNode]
    edges: list[tuple[GraphNode, GraphNode]]  # from a claim down to one that it uses
    width: float
    height: float


def compute_layouts(
    dependencies: Mapping[str, list[str]], visible_ids: set[str]
) -> list[GraphLayout]:
    """Lay out a graph for each root among `visible_ids`. Paths via hidden claims become edges."""
    full_graph = nx.DiGraph(dependencies)
    closure = nx.transitive_closure_dag(full_graph).subgraph(visible_ids)
    reduction = nx.transitive_reduction(closure)
    roots = (
        id
        for id in dependencies
        if id in reduction and reduction.out_degree(id) and not reduction.in_degree(id)
    )
    return [_compute_layout(root, reduction.subgraph({root, *closure[root]})) for root in roots]


def _compute_layout(root: str, graph: nx.DiGraph) -> GraphLayout:
    nodes: dict[str, GraphNode] = {}

    def compute_barycentre(id: str) -> float:
        parent_positions = [nodes[parent].x for parent in graph.predecessors(id)]
        return sum(parent_positions) / max(len(parent_positions), 1)

    for depth, generation in enumerate(nx.topological_generations(graph)):
        row = sorted(generation, key=lambda id: (compute_barycentre(id), id))
        widths = [len(id) * _CHARACTER_WIDTH + _PADDING for id in row]
        left = (
            sum(map(compute_barycentre, row)) / len(row) - (sum(widths) + _GAP * (len(row) - 1)) / 2
        )
        for id, width in zip(row, widths, strict=True):
            nodes[id] = GraphNode(id, left + width / 2, depth * _ROW_SPACING + 1, width)
            left += width + _GAP
    left_margin = min(node.x - node.width / 2 for node in nodes.values()) - 1
    nodes = {
        id: GraphNode(id, node.x - left_margin, node.y, node.width) for id, node in nodes.items()
    }
    return GraphLayout(
        root,
        list(nodes.values()),
        [(nodes[parent], nodes[child]) for parent, child in sorted(graph.edges)],
        max(node.x + node.width / 2 for node in nodes.values()) + 1,
        max(node.y for node in nodes.values()) + NODE_HEIGHT + 1,
    )
