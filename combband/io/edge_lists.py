"""The edge-list parser: tables with one edge per row."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from combband.io.cell_parsing import (
    MISSING_VALUE,
    detect_decimal_separator,
    has_other_separator,
    parse_cell,
    parse_number,
)
from combband.io.csv_writer import unescape_text
from combband.io.delimited_reader import DelimitedText, TextRow, reject_comment_prefixes
from combband.io.edge_columns import detect_edge_columns
from combband.io.graph_records import EdgeRecord

_ATTRIBUTE_DICTIONARY = re.compile(
    r"[ ,;|\t](\{.*\})[ \t]*$", re.MULTILINE
)  # from networkx.write_edgelist
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")
_INTEGER_AS_FLOAT = re.compile(r"\d+[.,]0|\d\.\d+e\+\d\d")  # as pandas and numpy.savetxt write 7
_TRAILING_COMMENT = re.compile(r"\s(#|//)\s*[^\d\s]")


def read_edges(document: DelimitedText) -> list[EdgeRecord]:
    """Return each edge's endpoints, with its other cells as attributes named by the header."""
    source = document.source
    document.require_supported_format("a graph")
    document, dictionaries = _extract_dictionaries(document)
    rows = [row for block in document.iter_blocks() for row in document.parse_rows(block)]
    header, endpoint_columns, rows = detect_edge_columns(rows, document)
    if not rows:
        raise ValueError(f"{source} has a header but no edges.")
    if not all(row.has_comment_prefix for row in rows):
        reject_comment_prefixes(rows, source)
    edges = list(_parse_edge_rows(rows, header, endpoint_columns, document))
    for row, edge in zip(rows, edges, strict=True):
        if row.line in dictionaries:
            edge.data.update(_parse_dictionary(dictionaries[row.line]))
    names = _resolve_node_names(
        dict.fromkeys(node for edge in edges for node in map(str, edge[:2])), source
    )
    if all(node == name for node, name in names.items()):
        return edges
    return [EdgeRecord(names[str(u)], names[str(v)], data) for u, v, data, _ in edges]


def _extract_dictionaries(document: DelimitedText) -> tuple[DelimitedText, dict[int, str]]:
    """Remove the {...} that ends each line, and return them by line number."""
    if "{" not in document.text:
        return document, {}
    matches = enumerate(map(_ATTRIBUTE_DICTIONARY.search, document.text.split("\n")), 1)
    dictionaries = {line: match[1] for line, match in matches if match}
    text_format = document.text_format
    if text_format.header is None and 1 in dictionaries:  # a header has no attributes
        text_format = replace(text_format, header=False)
    return replace(
        document, text=_ATTRIBUTE_DICTIONARY.sub("", document.text), text_format=text_format
    ), dictionaries


def _parse_dictionary(text: str) -> dict[str, Any]:
    """Return the attributes whose values are literals. Nothing is executed."""
    try:
        node = ast.parse(_NUMPY_SCALAR.sub(r"\1", text), mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return {}
    attributes = {}
    for key, value in (
        zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    ):
        if isinstance(key, ast.Constant):
            with suppress(ValueError, TypeError):
                attributes[str(key.value)] = ast.literal_eval(value)
    return attributes


def _parse_edge_rows(
    rows: list[TextRow],
    header: list[str],
    endpoint_columns: tuple[int, int],
    document: DelimitedText,
) -> Iterator[EdgeRecord]:
    source = document.source
    attributes = [
        (name, _parse_attribute_column(rows, column, document))
        for column, name in enumerate(header)
        if name and column not in endpoint_columns
    ]
    (source_column, target_column), last_column = endpoint_columns, max(endpoint_columns)
    for row_index, (line, cells, *_) in enumerate(rows):
        if not (
            last_column < len(cells) <= len(header)
            and cells[source_column]
            and cells[target_column]
        ):
            raise ValueError(
                f"{source}, row {line}: expected two nodes in columns {source_column + 1} and "
                f"{target_column + 1} of {len(header)}, got {cells}."
            )
        u, v = cells[source_column], cells[target_column]
        for column in endpoint_columns:
            if MISSING_VALUE.fullmatch(cells[column]):
                raise ValueError(f"{source}, row {line}, column {column + 1}: a node is missing.")
        if u == header[source_column] and v == header[target_column]:
            raise ValueError(f"{source}, row {line} repeats the header.")
        yield EdgeRecord(
            u,
            v,
            {name: values[row_index] for name, values in attributes if values[row_index] != ""},
        )


def _parse_attribute_column(
    rows: list[TextRow], column: int, document: DelimitedText
) -> list[float | str]:
    """Return each cell's number, or its text if it is non-numeric or ambiguous."""
    cells = [row.cells[column] if column < len(row.cells) else "" for row in rows]
    decimal = document.text_format.decimal
    numbers = {
        cell: value for cell in set(cells) if (value := parse_number(cell, decimal)) is not None
    }
    if decimal:
        return [numbers.get(cell, cell) for cell in cells]
    separator = detect_decimal_separator(numbers, document.delimiter)
    return [
        cell if has_other_separator(cell, separator) else numbers.get(cell, cell) for cell in cells
    ]


def _normalize_name(name: str) -> str:
    """Ignore spacing and case; but single letters, as in a and A or x1 and X1, are symbols."""
    name = " ".join(normalize("NFKC", name).split())
    return name.casefold() if sum(map(str.isalpha, name)) > 1 else name


def _resolve_node_names(nodes: Iterable[str], source: str) -> dict[str, str]:
    """Map each node to its name; reject two spellings, such as 7 and 7.0, of one node."""
    names = {node: normalize("NFC", unescape_text(node)) for node in nodes}  # composes accents
    spellings: dict[object, str] = {}
    for name in names.values():
        if _TRAILING_COMMENT.search(name):
            raise ValueError(
                f"{source}: the node {name!r} may end in a comment. Move the comment to a line "
                "of its own, or rename the node."
            )
        value = None if name.isalpha() else parse_cell(name)
        is_integer = value is not None and value.is_integer() and abs(value) < 2**53
        first_spelling = spellings.setdefault(value if is_integer else _normalize_name(name), name)
        if first_spelling != name:
            raise ValueError(
                f"{source} has both {first_spelling!r} and {name!r} as nodes; if they are one "
                "node, use one spelling, and otherwise rename one."
            )
    if all(
        isinstance(key, float) and _INTEGER_AS_FLOAT.fullmatch(name)
        for key, name in spellings.items()
    ):
        return {node: f"{parse_cell(name):.0f}" for node, name in names.items()}
    return names
