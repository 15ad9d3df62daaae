"""The parsed records of a graph file, and their conversion to a networkx multigraph."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import networkx as nx

from combband.io.edge_order import FILE_ORDER_ATTRIBUTE, serialize_edges

_PLAIN_NUMBER = re.compile(r"\s*[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
_IDENTIFIER_ATTRIBUTES = ("id", "key", "label", "name")


class EdgeRecord(NamedTuple):
    """One edge of a graph file: its endpoints, attributes and optional multigraph key."""

    source: Hashable
    target: Hashable
    data: dict[str, Any]
    key: Hashable = None


class GraphRecords(NamedTuple):
    """The edges, direction, node attributes and graph attributes of a graph file."""

    edges: list[EdgeRecord]  # in the order of the file
    is_directed: bool | None  # None if the file does not specify it
    nodes: dict[Any, dict[str, Any]]
    attributes: dict[str, Any]


def build_graph(records: GraphRecords) -> nx.MultiGraph:
    """Return a multigraph with one edge for each record, even if their keys are repeated."""
    graph = nx.MultiDiGraph() if records.is_directed else nx.MultiGraph()
    graph.add_nodes_from(records.nodes.items())
    file_edges = []
    for source, target, data, key in records.edges:
        is_unused = key is not None and not graph.has_edge(source, target, key)
        key = graph.add_edge(source, target, key if is_unused else None)
        graph.get_edge_data(source, target, key).update(data)
        file_edges.append((source, target, key))
    graph.graph.update(records.attributes)
    graph.graph[FILE_ORDER_ATTRIBUTE] = serialize_edges(file_edges)
    return graph


def convert_numeric_strings(edges: list[EdgeRecord]) -> None:
    """Convert each attribute whose strings are all numbers, as OSMnx writes lengths."""
    edge_data_by_attribute = defaultdict(list)
    for edge in edges:
        for name, value in edge.data.items():
            if isinstance(value, str) and value and name.lower() not in _IDENTIFIER_ATTRIBUTES:
                edge_data_by_attribute[name].append(edge.data)
    for name, rows in edge_data_by_attribute.items():
        if all(_PLAIN_NUMBER.fullmatch(data[name]) for data in rows):
            for data in rows:
                data[name] = int(data[name]) if data[name].isdecimal() else float(data[name])
