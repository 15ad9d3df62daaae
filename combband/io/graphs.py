"""The reader of graph files, which selects the parser of each format."""

import re
from dataclasses import replace
from xml.etree.ElementTree import ParseError

import networkx as nx

from combband._utils.validation import require_known_name
from combband.io.cell_parsing import parse_cell
from combband.io.compression import get_format_suffix
from combband.io.delimited_reader import DelimitedText, read_text_or_array
from combband.io.edge_direction import resolve_direction
from combband.io.edge_lists import read_edges
from combband.io.encoding import FilePath
from combband.io.gml import parse_gml
from combband.io.graph_records import GraphRecords, build_graph, convert_numeric_strings
from combband.io.graphml import parse_graphml
from combband.io.node_link import parse_node_link
from combband.io.numbered_graphs import parse_dimacs, parse_matrix_market, parse_tntp
from combband.io.text_format import TextFormat

_GML_START = re.compile(r'^[ \t]*(\w+[ \t]+("[^"\n]*"|[\d.]+)[ \t]+)*graph\s*\[', re.MULTILINE)
_PARSERS = {
    "GraphML": parse_graphml,
    "GML": parse_gml,
    "DIMACS": parse_dimacs,
    "Matrix Market": parse_matrix_market,
    "TNTP": parse_tntp,
    "JSON": parse_node_link,
}
_PARSER_ERRORS = (
    ValueError,
    nx.NetworkXError,
    ParseError,
    KeyError,
    TypeError,
    RecursionError,
    OverflowError,
)


def read_graph(
    path: FilePath,
    *,
    directed: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> nx.MultiGraph:
    """Read a graph file as a networkx multigraph, keeping parallel edges.

    Parameters
    ----------
    path
        A GraphML, GML, DIMACS, Matrix Market, TNTP or node-link JSON file, or an edge list in
        any format of `read_table`. It may be compressed, and has at most 128 MB after
        decompression. Its content or its suffix determines the format.
    directed
        Whether the rows of an edge list are arcs. By default they are undirected, unless a
        column specifies the direction. With False, a list that has its edges in both directions
        gives one edge for each pair of rows; so do the arcs of DIMACS, Matrix Market, TNTP
        and JSON.
    delimiter, decimal, header
        For an edge list, as in `read_table`.

    Returns
    -------
    networkx.MultiGraph
        A MultiDiGraph if it is directed. networkx groups edges by node, so ``graph.edges`` need
        not follow the file, whose order is stored in ``graph.graph["file_edge_order"]``.

    Raises
    ------
    ValueError
        If the file is invalid, ambiguous or too large, or an option contradicts its format. The
        message names the row or the option to set.
    OSError
        If the file cannot be opened.
    """
    return load_graph(path, directed, TextFormat(delimiter, decimal, header))


def load_graph(path: FilePath, directed: bool | None, text_format: TextFormat) -> nx.MultiGraph:
    """Read a graph as `read_graph` does, with its table options in `text_format`."""
    document = read_text_or_array(path, "a graph", text_format)
    if not isinstance(document, DelimitedText):
        text = "".join(",".join(map(str, row)) + "\n" for row in document.tolist())
        document = DelimitedText(str(path), text, replace(text_format, delimiter=",", decimal="."))
    format_name = _detect_format(document)
    if format_name not in _PARSERS:
        edges = read_edges(document)
        edges, directed = resolve_direction(edges, document.head, str(path), directed, text_format)
        return build_graph(GraphRecords(edges, directed, {}, {}))
    if not text_format.is_default:
        raise ValueError(f"{path} is not an edge list, so it has no delimiter, decimal or header.")
    try:
        records = _PARSERS[format_name](document.text)
        convert_numeric_strings(records.edges)
        if format_name not in ("GraphML", "GML") and records.is_directed is not False:
            # These formats often store an undirected edge as two arcs.
            is_directed = records.is_directed if directed is None else directed
            edges, directed = resolve_direction(records.edges, "", "it", is_directed, text_format)
            records = records._replace(edges=edges, is_directed=directed)
        graph = build_graph(records)
    except _PARSER_ERRORS as error:
        raise ValueError(
            f"{path} is not a readable graph in {format_name} format: {error}"
        ) from None
    if directed is not None and directed != graph.is_directed():
        kind = "a directed" if graph.is_directed() else "an undirected"
        raise ValueError(f"{path} holds {kind} graph; `directed` is for edge lists.")
    return graph


def _detect_format(document: DelimitedText) -> str | None:
    suffix = get_format_suffix(document.source)
    if re.search(r"<(\w+:)?graphml\b", document.text) or suffix == ".graphml":
        return "GraphML"
    if _GML_START.search(document.head) or suffix == ".gml":
        return "GML"
    return "JSON" if suffix == ".json" else document.format_name


def get_edge_attribute(graph: nx.Graph, attribute: str) -> list[float]:
    """Return an attribute of the edges, in the order of the items."""
    edges = list(graph.edges(data=True))
    require_known_name(attribute, {name for *_, data in edges for name in data}, "edge attribute")
    for u, v, data in edges:
        if not isinstance(value := data.get(attribute), int | float):
            is_ambiguous = isinstance(value, str) and parse_cell(value) is not None
            advice = " In an edge list, specify the decimal separator with the option `decimal`."
            raise ValueError(
                f"edge {u} - {v} needs a number for {attribute!r}, got {value!r}."
                + advice * is_ambiguous
            )
    return [data[attribute] for *_, data in edges]
