"""Validation of the graph and node arguments of graph-based action sets."""

from collections.abc import Hashable
from typing import Any

import networkx as nx

from combband.io.edge_order import FILE_ORDER_ATTRIBUTE, EdgeItems


def get_edge_items(graph: nx.Graph, set_name: str) -> tuple[Any, ...]:
    """Return the edges as items; raise unless `graph` is a networkx graph with an edge."""
    if not isinstance(graph, nx.Graph):
        raise TypeError(
            f"{set_name} needs a networkx graph, got {type(graph).__name__}. For a file, pass "
            "read_graph(path)."
        )
    if not graph.number_of_edges():
        raise ValueError(f"{set_name} needs a graph with at least one edge.")
    items = EdgeItems(graph.edges)
    items.file_edges = graph.graph.get(FILE_ORDER_ATTRIBUTE)
    return items


def find_node(graph: nx.Graph, name: Hashable) -> Hashable:
    """Return the node equal to `name`, or else the one with the same string, as "7" for 7."""
    matches = [name] if name in graph else [node for node in graph if str(node) == str(name)]
    if len(matches) != 1:
        first_nodes = ", ".join(repr(node) for node, _ in zip(graph, range(5), strict=False))
        raise ValueError(f"The graph has no node {name!r}; its first nodes are {first_nodes}.")
    return matches[0]
