"""Detection of an edge list's title, header and endpoint columns."""

import re
from collections import Counter

from combband.io.cell_parsing import find_endpoint_columns, is_index_sequence, parse_cell
from combband.io.delimited_reader import DelimitedText, TextRow
from combband.io.delimiter_detection import DELIMITERS
from combband.io.header_detection import find_label_columns, may_have_pandas_header

# The names of the columns, the indices of the two endpoint columns, and the data rows.
type EdgeColumns = tuple[list[str], tuple[int, int], list[TextRow]]

_HEADER_ADVICE = "Add a header that names the node columns source and target."
_DEFAULT_HEADER = ["source", "target", "weight"]


def detect_edge_columns(rows: list[TextRow], document: DelimitedText) -> EdgeColumns:
    """Return the header, endpoint columns and data rows; raise ValueError if ambiguous."""
    has_header = document.text_format.header
    if has_header is not False and (columns := _find_named_columns(rows, document)):
        return columns
    rows = [row for row in rows if not row.is_comment]
    if not rows:
        raise ValueError(f"{document.source} is empty: it has no edges.")
    if has_header is not False:
        cell_counts = Counter(cell for row in rows for cell in row.cells)
        start = next(
            (
                row_index
                for row_index, row in enumerate(rows)
                if row.cells[1:] or cell_counts[row.cells[0]] > 1
            ),
            0,
        )
        rows = rows[start:]
    if has_header:
        return _apply_header(rows[0].cells, rows[1:])
    return _detect_unnamed_columns(rows, document)


def _find_named_columns(rows: list[TextRow], document: DelimitedText) -> EdgeColumns | None:
    for row_index, (line, cells, is_comment, has_comment_prefix) in enumerate(rows[:100]):
        if has_comment_prefix and len(cells[0]) > 1:  # as in #source,target
            cells = [cells[0].lstrip("#%/"), *cells[1:]]
        if len(cells) == 1 and not is_comment:
            cells = _split_header(cells[0], line, document)
        if endpoint_columns := find_endpoint_columns(cells):
            data_rows = [row for row in rows[row_index + 1 :] if not row.is_comment]
            if is_comment and not (data_rows and len(data_rows[0].cells) == len(cells)):
                continue
            # If "source" and "target" are node names, they also occur in later rows.
            nodes = {column for row in data_rows if row.cells != cells for column in row.cells}
            if document.text_format.header or nodes.isdisjoint(
                cells[column] for column in endpoint_columns
            ):
                # R and space-delimited pandas output omit the index column's header cell.
                shift = all(
                    len(row.cells) == len(cells) + 1 for row in data_rows
                ) and is_index_sequence([row.cells[0] for row in data_rows], 1)
                return (
                    [""] * shift + cells,
                    (endpoint_columns[0] + shift, endpoint_columns[1] + shift),
                    data_rows,
                )
    return None


def _split_header(text: str, line: int, document: DelimitedText) -> list[str]:
    """Split a header whose delimiter differs from the rows' explicit delimiter."""
    for delimiter in DELIMITERS:
        if find_endpoint_columns(cells := [cell.strip() for cell in text.split(delimiter)]):
            if document.text_format.delimiter:
                return cells
            header_option, row_option = (
                document.text_format.format_option("delimiter", candidate)
                for candidate in (delimiter, document.delimiter)
            )
            raise ValueError(
                f"{document.source}, row {line}: the header {text!r} and the rows seem to have "
                f"different delimiters. Specify the rows' delimiter: {header_option} or "
                f"{row_option}."
            )
    return [text]


def _apply_header(header: list[str], rows: list[TextRow]) -> EdgeColumns:
    """Use the first two columns after any index as endpoints, for header=True."""
    if all(cell.isdecimal() for cell in header):  # counts, or pandas' column numbers
        return _DEFAULT_HEADER, (0, 1), rows
    column_offset = int(
        len(header) > 2 and bool(find_label_columns(header, [0], has_edge_items=False))
    )
    return header, (column_offset, column_offset + 1), rows


def _detect_unnamed_columns(rows: list[TextRow], document: DelimitedText) -> EdgeColumns:
    first_row, is_headerless = rows[0].cells, document.text_format.header is False
    column_offset = next(column for column, cell in enumerate(first_row) if cell)
    header, endpoint_columns = (
        [""] * column_offset + _DEFAULT_HEADER,
        (column_offset, column_offset + 1),
    )
    if not is_headerless:
        # pandas' default header is 0, 1, 2, with an empty cell for the index column.
        has_text_nodes = len(rows) > 1 and not any(row.cells[0].isdecimal() for row in rows[1:])
        _reject_matrix(rows, document)
        if first_row[column_offset:] in (["0", "1"], ["0", "1", "2"]) and (
            any(row.cells[0] for row in rows) if column_offset else has_text_nodes
        ):
            return header, endpoint_columns, rows[1:]
        _reject_count_row(rows, document)
    width = len(first_row) - column_offset
    for line, cells, *_ in rows:
        if len(cells) != len(first_row) or not 2 <= width <= 3 or any(cells[:column_offset]):
            raise ValueError(
                f"{document.source}, row {line}: without a header, the rows must all be two nodes, "
                f"or all two nodes and a weight, got {cells}. {_HEADER_ADVICE} "
                f"{_describe_delimiter(document)}"
            )
    if not is_headerless:
        _reject_unknown_header(rows, column_offset, document)
    if width == 3:
        for line, cells, *_ in rows:
            if parse_cell(cells[-1]) is None:
                raise ValueError(
                    f"{document.source}, row {line}, column {len(cells)}: the weight {cells[-1]!r} "
                    f"is not a number. {_HEADER_ADVICE} {_describe_delimiter(document)}"
                )
        has_integer_weights = all(row.cells[-1].isdecimal() for row in rows)
        if (
            not is_headerless
            and has_integer_weights
            and is_index_sequence([row.cells[column_offset] for row in rows])
        ):
            raise ValueError(
                f"{document.source}, column {column_offset + 1} may be nodes or an index. "
                f"{_HEADER_ADVICE}"
            )
    return header, endpoint_columns, rows


def _describe_delimiter(document: DelimitedText) -> str:
    option = document.text_format.format_option("delimiter", document.delimiter)
    return f"The rows were split with {option}; specify another delimiter if needed."


def _reject_unknown_header(
    rows: list[TextRow], column_offset: int, document: DelimitedText
) -> None:
    (line, first_row, *_), advice = rows[0], document.text_format.format_header_advice()
    u, v = first_row[column_offset : column_offset + 2]
    other_nodes = {
        cell for row in rows[1:] for cell in row.cells[column_offset : column_offset + 2]
    }
    if other_nodes and other_nodes.isdisjoint([u, v]) and parse_cell(u) is None:
        raise ValueError(
            f"{document.source}, row {line}: {u!r} and {v!r} appear nowhere else, so this may be a "
            f"header or an edge. {advice}"
        )
    if may_have_pandas_header([row.cells for row in rows]):
        raise ValueError(
            f"{document.source}, row {line}: {first_row} may be pandas' header or an edge. {advice}"
        )


def _reject_count_row(rows: list[TextRow], document: DelimitedText) -> None:
    """Reject a first row `n m`, or `n n m`, above m edges on at most n nodes."""
    (line, first_row, *_), edge_count = rows[0], len(rows) - 1
    if len(first_row) not in (2, 3) or not all(
        cell.isdecimal() and len(cell) < 19 for cell in first_row
    ):
        return
    *sizes, declared_edge_count = map(int, first_row)
    if declared_edge_count != edge_count or not edge_count:
        return
    node_count = len({cell for row in rows[1:] for cell in row.cells[:2]})
    if len(set(sizes)) == 1 and sizes[0] >= node_count:
        raise ValueError(
            f"{document.source}, row {line}: {' '.join(first_row)!r} may be an edge, or a header "
            f"that counts the nodes and the edges. {document.text_format.format_header_advice()}"
        )


def _reject_matrix(rows: list[TextRow], document: DelimitedText) -> None:
    """Reject an adjacency matrix, with or without labels, and other tables of values."""
    cells = [row.cells for row in rows]
    labels = [row[0] for row in cells[1:]]
    is_labelled = len(labels) > 1 and cells[0][-len(labels) :] == labels
    is_labelled = is_labelled and all(len(row) == len(cells) for row in cells[1:])
    has_header = not is_labelled and all(parse_cell(cell) is None for cell in cells[0])
    matrix = cells[has_header:]
    is_square = len(matrix) > 1 and all(len(row) == len(matrix) for row in cells)
    if is_labelled and parse_cell(cells[0][0]) is None:
        is_matrix = all(parse_cell(cell) is not None for row in cells[1:] for cell in row[1:])
    elif is_square and None not in (values := [parse_cell(cell) for row in matrix for cell in row]):
        is_matrix = not any(values[:: len(matrix) + 1]) or set(values) <= {0, 1}
    else:
        is_matrix = False
    if is_matrix or any(re.fullmatch(r"0\.\d*[1-9]\d*", row[0]) for row in cells[:200]):
        raise ValueError(
            f"{document.source} may be an adjacency matrix or a table of values, which is not "
            "supported as a graph. Write one edge per row; if the file is an edge list, use "
            f"{document.text_format.format_option('header', False)}."
        )
