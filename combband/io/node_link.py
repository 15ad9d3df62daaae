"""Node-link JSON. networkx's reader loses the edge order, and merges undeclared parallel edges."""

import json
from collections.abc import Hashable
from typing import Any

from combband.io.encoding import SUPPORTED_FORMATS
from combband.io.graph_records import EdgeRecord, GraphRecords


def parse_node_link(text: str) -> GraphRecords:
    """Parse a graph as networkx or D3 writes it. A node without an id is named by its index."""
    match document := json.loads(text):
        case {"nodes": [*nodes], "edges": [*links]} | {"nodes": [*nodes], "links": [*links]}:
            pass
        case _:
            raise ValueError(
                'expected an object with the lists "nodes" and "edges" (or "links"). '
                + SUPPORTED_FORMATS["a graph"]
            )
    data_by_node: dict[Hashable, dict[str, Any]] = {}
    for index, node in enumerate(nodes):
        data = node if isinstance(node, dict) else {"id": node}
        node_id = _to_hashable(data.pop("id", index))
        if node_id in data_by_node:
            raise ValueError(f"node {index + 1} needs a unique id, got {node_id!r}.")
        data_by_node[node_id] = data
    edges = []
    for number, link in enumerate(links, 1):
        if not (isinstance(link, dict) and {"source", "target"} <= link.keys()):
            raise ValueError(f'edge {number} needs a "source" and a "target", got {link!r}.')
        source, target = _to_hashable(link.pop("source")), _to_hashable(link.pop("target"))
        for node_id in (source, target):
            if node_id not in data_by_node:
                raise ValueError(f"edge {number} has the undeclared node {node_id!r}.")
        key = _to_hashable(link.pop("key", None)) if document.get("multigraph", True) else None
        edges.append(EdgeRecord(source, target, link, key))
    if (is_directed := document.get("directed")) not in (None, True, False):
        raise ValueError(f'"directed" must be true or false, got {is_directed!r}.')
    return GraphRecords(edges, is_directed, data_by_node, dict(document.get("graph") or {}))


def _to_hashable(value: Any) -> Hashable:
    """Restore the tuples that JSON stores as lists, such as the nodes of a grid."""
    return tuple(map(_to_hashable, value)) if isinstance(value, list) else value
