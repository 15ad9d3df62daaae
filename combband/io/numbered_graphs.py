"""DIMACS, Matrix Market and TNTP files, whose nodes are numbered from 1."""

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import numpy as np

from combband.io.cell_parsing import parse_number
from combband.io.graph_records import EdgeRecord, GraphRecords

MAX_NODE_COUNT = 10**7  # a header can declare any number of isolated nodes
# The attributes that follow the endpoints, by problem type; "weight" for the other types.
_DIMACS_ATTRIBUTES = {"max": ["capacity"], "min": ["lower_bound", "capacity", "weight"]}
_TNTP_METADATA = re.compile(r"^[ \t]*<([^>\n]+)>(.*)", re.MULTILINE)
_TNTP_ATTRIBUTES = "capacity length free_flow_time b power speed toll link_type"
# SciPy stops at the first character that is not part of a number, so 0,5 would be read as 0.
_INVALID_MATRIX_LINE = re.compile(r"^(?![ \t]*%).*[^\d\s.eE+-].*", re.MULTILINE)


def parse_dimacs(text: str) -> GraphRecords:
    """Parse a DIMACS graph: `a` lines are arcs, and `e` lines are undirected edges."""
    rows = [row for row in _split_lines(text) if not row[1][0].startswith("c")]
    (line, (descriptor, *problem)), *rows = rows
    if descriptor != "p" or len(problem) != 3:
        raise ValueError(f"line {line}: expected 'p TYPE NODES EDGES', got {descriptor!r}.")
    nodes, edges = _create_nodes(int(problem[1])), []
    is_directed = problem[0] not in ("edge", "edges", "col")
    names = _DIMACS_ATTRIBUTES.get(problem[0], ["weight"])
    for line, (descriptor, *cells) in rows:
        if descriptor == ("a" if is_directed else "e"):
            attribute_names = names if is_directed or cells[2:] else []
            edges.append(_parse_edge(line, cells, attribute_names, nodes))
        elif descriptor == "n" and cells and cells[0] in nodes:
            nodes[cells[0]]["descriptor"] = " ".join(cells[1:])
        else:
            raise ValueError(
                f"line {line}: {' '.join([descriptor, *cells])!r} is not a node or an edge of a "
                f"problem of type {problem[0]!r}."
            )
    if is_directed or 2 * len(edges) != int(problem[2]):  # some files count both directions
        _check_edge_count(len(edges), int(problem[2]))
    return GraphRecords(edges, is_directed or None, nodes, {})


def parse_tntp(text: str) -> GraphRecords:
    """Parse a TNTP network. The last `~` line before the links names their attributes."""
    metadata = {_to_identifier(name): value.strip() for name, value in _TNTP_METADATA.findall(text)}
    counts = {name: int(value) for name, value in metadata.items() if value.isdecimal()}
    if not {"number_of_nodes", "number_of_links"} <= counts.keys():
        raise ValueError("expected a network, with <NUMBER OF NODES> and <NUMBER OF LINKS>.")
    nodes, lines = _create_nodes(counts["number_of_nodes"]), text.split("\n")
    rows = [row for row in _split_lines(text.replace(";", " ")) if row[1][0][0] not in "<~"]
    _check_edge_count(len(rows), counts["number_of_links"])
    first_line, first_cells = rows[0] if rows else (1, [])
    names = _TNTP_ATTRIBUTES.split()
    for comment in lines[: first_line - 1]:
        for separator in (r"\s+", r"\s*\t\s*|\s{2,}") if comment.lstrip().startswith("~") else ():
            header = re.split(separator, comment.strip("~; \t"))
            if len(header) == len(first_cells):
                names = list(map(_to_identifier, header[2:]))
    edges = [_parse_edge(line, cells, names, nodes) for line, cells in rows]
    return GraphRecords(edges, True, nodes, counts)


def parse_matrix_market(text: str) -> GraphRecords:
    """Parse an adjacency matrix. Entry (i, j) is an arc, or an edge if the matrix is symmetric."""
    from scipy.io import mminfo, mmread

    data = text.lstrip().encode()
    size, column_count, entry_count, layout, field, symmetry = mminfo(BytesIO(data))
    if size != column_count or field == "complex" or symmetry not in ("general", "symmetric"):
        raise ValueError(
            "an adjacency matrix must be square, real, and general or symmetric, got "
            f"{size} x {column_count}, {field}, {symmetry}."
        )
    if match := _INVALID_MATRIX_LINE.search(text):
        line = text.count("\n", 0, match.start()) + 1
        raise ValueError(f"line {line}: expected finite numbers, got {match[0]!r}.")
    if entry_count > len(data):
        raise ValueError(f"the header declares {entry_count} entries, but the file is truncated.")
    nodes, is_directed = _create_nodes(size), symmetry == "general"
    # Read as integers, 0.5 would be truncated.
    data = re.sub(rb"(?i)\A(.*)\binteger\b", rb"\1real", data)
    matrix = mmread(BytesIO(data), spmatrix=False)
    if layout == "array":  # in column-major order, where 0 is no edge
        columns, rows = np.nonzero((matrix if is_directed else np.tril(matrix)).T)
        weights = matrix[rows, columns]
    else:  # SciPy appends the mirrored entries of a symmetric matrix
        rows, columns, weights = (a[:entry_count] for a in (*matrix.coords, matrix.data))
    edges = [
        EdgeRecord(str(i + 1), str(j + 1), {} if field == "pattern" else {"weight": weight})
        for i, j, weight in zip(rows.tolist(), columns.tolist(), weights.tolist(), strict=True)
    ]
    return GraphRecords(edges, is_directed, nodes, {})


def _split_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the whitespace-separated cells of each non-blank line."""
    return (row for row in enumerate(map(str.split, text.split("\n")), 1) if row[1])


def _create_nodes(node_count: int) -> dict[str, dict[str, Any]]:
    if node_count > MAX_NODE_COUNT:
        raise ValueError(f"{node_count:,} nodes exceed the limit of {MAX_NODE_COUNT:,}.")
    return {str(number): {} for number in range(1, node_count + 1)}


def _parse_edge(
    line: int, cells: list[str], names: Sequence[str], nodes: dict[str, Any]
) -> EdgeRecord:
    values = [None if "," in cell else parse_number(cell, ".") for cell in cells[2:]]
    if len(cells) != 2 + len(names) or None in values:
        raise ValueError(
            f"line {line}: expected two nodes and the numbers {list(names)}, got {cells}."
        )
    for node in cells[:2]:
        if node not in nodes:
            raise ValueError(f"line {line}: expected a node from 1 to {len(nodes)}, got {node!r}.")
    return EdgeRecord(cells[0], cells[1], dict(zip(names, values, strict=True)))


def _check_edge_count(edge_count: int, declared_count: int) -> None:
    if edge_count != declared_count:
        raise ValueError(f"the header declares {declared_count} edges, but there are {edge_count}.")


def _to_identifier(name: str) -> str:
    return "_".join(re.findall(r"\w+", name.lower()))
