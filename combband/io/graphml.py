"""GraphML files. networkx decodes the attributes; its graph builder would lose edges."""

from typing import Any
from xml.etree.ElementTree import Element, fromstring

from networkx.readwrite.graphml import GraphMLReader

from combband.io.graph_records import EdgeRecord, GraphRecords

_NAMESPACE = "{http://graphml.graphdrawing.org/xmlns}"


def parse_graphml(text: str) -> GraphRecords:
    """Parse a GraphML graph, flattening nested graphs and omitting isolated container nodes."""
    root = fromstring(text.lstrip())
    root_namespace = root.tag.removesuffix("graphml")
    for element in root.iter():
        namespace, brace, name = element.tag.rpartition("}")
        if namespace + brace == root_namespace:
            element.tag = _NAMESPACE + name
    graphs = root.findall(_NAMESPACE + "graph")
    if len(graphs) != 1:
        raise ValueError(f"expected one graph, got {len(graphs)}.")
    for name in ("hyperedge", "locator"):
        if root.find(f".//{_NAMESPACE}{name}") is not None:
            raise ValueError(f"the element <{name}> is not supported.")
    graph, decoder = graphs[0], _AttributeDecoder(root)
    nodes: dict[str, dict[str, Any]] = {}
    containers = set()
    for node in graph.iter(_NAMESPACE + "node"):
        node_id = node.get("id")
        if node_id is None or node_id in nodes:
            raise ValueError(f"node {len(nodes) + 1} needs a unique id, got {node_id!r}.")
        nodes[node_id] = decoder.decode_attributes(node, "node")
        if node.find(f"{_NAMESPACE}graph/{_NAMESPACE}node") is not None:
            containers.add(node_id)
    edges: list[EdgeRecord] = []
    for edge in graph.iter(_NAMESPACE + "edge"):
        source, target = edge.get("source"), edge.get("target")
        for node_id in (source, target):
            if node_id is None or (nodes and node_id not in nodes):
                raise ValueError(f"edge {len(edges) + 1} has the undeclared node {node_id!r}.")
            containers.discard(node_id)
        data, edge_id = decoder.decode_attributes(edge, "edge"), edge.get("id", "")
        key = int(edge_id) if edge_id.isdecimal() else edge_id or data.get("key")
        edges.append(EdgeRecord(source, target, data, key))
    nodes = {node_id: data for node_id, data in nodes.items() if node_id not in containers}
    return GraphRecords(
        edges, _is_directed(graph), nodes, decoder.decode_attributes(graph, "graph")
    )


def _is_directed(graph: Element) -> bool:
    directions = set()
    for subgraph in graph.iter(_NAMESPACE + "graph"):
        default = subgraph.get("edgedefault", graph.get("edgedefault", "")).strip().lower()
        for edge in subgraph.findall(_NAMESPACE + "edge"):
            direction = edge.get("directed", default).strip().lower()
            directions.add(direction in ("directed", "true", "1"))
    if len(directions) > 1:
        raise ValueError("it has both directed and undirected edges.")
    return directions.pop() if directions else graph.get("edgedefault") == "directed"


class _AttributeDecoder:
    """Decodes <data> elements, with the defaults of their keys. A blank number is missing."""

    def __init__(self, root: Element) -> None:
        for key in root.findall(_NAMESPACE + "key"):
            key.attrib.setdefault("attr.name", key.get("id", ""))
            key.attrib.setdefault("attr.type", "string")
            for default in key.findall(_NAMESPACE + "default"):
                default.text = (default.text or "").strip()
                if not default.text:
                    key.remove(default)
        self.reader = GraphMLReader()
        self.keys, self.defaults = self.reader.find_graphml_keys(root)

    def decode_attributes(self, element: Element, domain: str) -> dict[str, Any]:
        """Return the attributes of `element`; `domain` is "node", "edge" or "graph"."""
        attributes = {
            self.keys[key_id]["name"]: value
            for key_id, value in self.defaults.items()
            if self.keys[key_id]["for"] in (domain, "all", None)
        }
        for data in element.findall(_NAMESPACE + "data"):
            if (key := self.keys.get(data.get("key"))) is None:
                raise ValueError(f"the key {data.get('key')!r} is not declared.")
            if key["type"] is not str and not len(data):
                data.text = (data.text or "").strip()
                if not data.text:
                    attributes.pop(key["name"], None)
                    continue
            parent = Element(element.tag)
            parent.append(data)
            try:
                attributes |= self.reader.decode_data_elements(self.keys, parent)
            except ValueError, KeyError:
                raise ValueError(
                    f"{domain} {element.attrib} has {data.text!r} for {key['name']!r}, whose "
                    f"type is {key['type'].__name__}."
                ) from None
        return attributes
