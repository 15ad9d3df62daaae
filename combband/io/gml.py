"""GML files. networkx's tokenizer splits `1e-05` into 1 and a key, so the text is parsed here."""

import re
from collections import defaultdict
from typing import Any

from networkx.readwrite.gml import LIST_START_VALUE, unescape

from combband.io.graph_records import EdgeRecord, GraphRecords

_TOKEN = re.compile(r'"[^"]*"|#.*|[\[\]"]|[^\s\[\]"]+')
_KEY = re.compile(r"[^\W\d]\w*")
_INTEGER = re.compile(r"[+-]?\d+")
_REAL = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_NAME_KEYS = ("id", "label", "source", "target")  # whose text values may be unquoted

type _Pairs = list[tuple[str, Any]]


def parse_gml(text: str) -> GraphRecords:
    """Parse a GML graph. Nodes are named by their labels if these are unique, else by id."""
    graphs = _get_blocks(_parse_pairs(text), "graph")
    if len(graphs) != 1:
        raise ValueError(f"expected one graph, got {len(graphs)}.")
    attributes = _to_dict([pair for pair in graphs[0] if pair[0] not in ("node", "edge")])
    attributes.pop("multigraph", None)  # real files have parallel edges without declaring them
    if (directed := attributes.pop("directed", 0)) not in (0, 1):
        raise ValueError(f"directed must be 0 or 1, got {directed!r}.")
    nodes: dict[Any, dict[str, Any]] = {}
    for index, data in enumerate(map(_to_dict, _get_blocks(graphs[0], "node")), 1):
        node_id = data.pop("id", None)
        if not isinstance(node_id, str | int | float) or node_id in nodes:
            raise ValueError(f"node {index} needs a unique id, got {node_id!r}.")
        nodes[node_id] = data
    names = {node_id: data.get("label") for node_id, data in nodes.items()}
    if len({name for name in names.values() if isinstance(name, str | int | float)}) < len(nodes):
        names = {node_id: node_id for node_id in nodes}
    edges = []
    for index, data in enumerate(map(_to_dict, _get_blocks(graphs[0], "edge")), 1):
        source, target = data.pop("source", None), data.pop("target", None)
        for node_id in (source, target):
            if node_id not in nodes:
                raise ValueError(f"edge {index} has the undeclared node {node_id!r}.")
        edges.append(EdgeRecord(names[source], names[target], data, data.pop("key", None)))
    named_nodes = {names[node_id]: data for node_id, data in nodes.items()}
    return GraphRecords(edges, bool(directed), named_nodes, attributes)


def _parse_pairs(text: str) -> _Pairs:
    """Return the keys and values at the top level. The value of a [block] is a list of pairs."""
    stack: list[_Pairs] = [[]]
    key = None
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        if key is None and token == "]" and len(stack) > 1:
            stack.pop()
        elif key is None and _KEY.fullmatch(token):
            key = token
        elif key is not None and (value := _parse_value(key, token)) is not None:
            stack[-1].append((key, value))
            if token == "[":
                stack.append(value)
            key = None
        else:
            line = text.count("\n", 0, match.start()) + 1
            expected = "a key" if key is None else f"a number, a string or a block for {key!r}"
            raise ValueError(f"line {line}: expected {expected}, got {token!r}.")
    if key is not None or len(stack) > 1:
        raise ValueError("the file ends inside a block, or before a value.")
    return stack[0]


def _parse_value(key: str, token: str) -> Any:
    if token == "[":
        return []
    if len(token) > 1 and token.startswith('"'):
        return unescape(re.sub(r"\s*\n\s*", " ", token[1:-1]))
    if _INTEGER.fullmatch(token):
        return int(token)
    if key in _NAME_KEYS and _KEY.fullmatch(token):
        return token
    return float(token) if _REAL.fullmatch(token) else None


def _get_blocks(pairs: _Pairs, name: str) -> list[_Pairs]:
    return [value for key, value in pairs if key == name]


def _to_dict(pairs: _Pairs) -> dict[str, Any]:
    """Convert pairs to a dictionary, in which a repeated key maps to a list, as in networkx."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(_to_dict(value) if isinstance(value, list) else value)
    return {
        key: values[0] if len(values) == 1 else values[values[0] == LIST_START_VALUE :]
        for key, values in groups.items()
    }
