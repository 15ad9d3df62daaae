"""Detection of a table's title rows, header, label columns and numeric columns."""

import re
from collections import Counter
from typing import NamedTuple

from combband.io.cell_parsing import (
    MISSING_VALUE,
    find_endpoint_columns,
    is_index_sequence,
    parse_cell,
)
from combband.io.delimited_reader import DelimitedText, TextRow
from combband.io.long_tables import find_key_columns, find_loss_columns

# Headers that mark a numeric column as labels: a date in any column, an index in the first.
_DATE_HEADER = re.compile(r"date|datetime|timestamp|unnamed: 0(\.\d+)?", re.IGNORECASE)
_INDEX_HEADER = re.compile(r"|#|index|id|item|label|name|round", re.IGNORECASE)
_CHECKBOX_SYMBOLS = set("xyntf✓✔✗")  # these encode 0 and 1, with no standard mapping
_ZERO_PADDED_INTEGER = re.compile(r"0\d+")  # such as 007
# A number with a unit, a quote or grouped digits, which must not be excluded as a label.
_QUANTITY = re.compile(
    r"""[=$€£¥'"]+ ?-?[\d.,]+['"]?|-?\d*[.,]\d+ ?\D{1,8}|\d+ ?[€$£]|\d+ [a-zµ]{1,3}|\d+/\d+"""
    r"|-?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?|\([\d.,]+\)|\[.*\d|\d.*\]"
    r"|(np\.\w+|tf\.Tensor|tensor|[Aa]rray|Decimal|Fraction|mpf)\(.*\)|\[ ?-?[\d.]+(e[+-]?\d+)? ?\]"
    r"|[<>≤≥~≈±]=? ?(-?[\d.,]+\D{0,8}(e-?\d+)?|LO[DQ])|-?[\d.,]+ ?(±|\+/?-) ?[\d.,]+"
    r"|-?\d+(e-?\d+)? ?([nuµμmck]?[smg]|sec|mins?|h|hrs?|[kKMGT]i?[Bb](ps|/s)?|[kMG]?Hz|dB|°.?)"
)
# Beyond the first column, where labels are rarer: any suffix, or a decimal number within text.
_ANNOTATED_NUMBER = re.compile(
    r"-?\d+ ?(?!(?i:st|nd|rd|th|[ap]m|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))"
    r"[^\d\s]{1,12}|(\S{1,8} )?-?\d*\.\d+(?![\d.]).{0,12}|[A-Z]{3} \d+"
)


class TableLayout(NamedTuple):
    """The detected structure of a table. Column indices start at 0; unlisted ones are blank."""

    header: list[str]  # a name for each column, or empty
    body: list[TextRow]
    width: int
    numeric_columns: list[int]
    text_columns: list[int]  # the first one labels the rows
    preamble: list[TextRow]  # the titles and the header


def detect_layout(
    rows: list[TextRow], document: DelimitedText, has_edge_items: bool
) -> TableLayout:
    """Detect the layout from the first `rows`. With `has_edge_items`, endpoints are labels."""
    source, content_rows = document.source, [row for row in rows if not row.is_comment]
    text_format = document.text_format
    start, has_numeric_header = _find_first_data_row(content_rows, source)
    explicit_header = (
        _find_explicit_header(rows, content_rows, start - has_numeric_header)
        if text_format.header
        else None
    )
    if explicit_header:
        start = sum(row.line <= explicit_header.line for row in content_rows)
    elif text_format.header is False:
        start = 0
    if start == len(content_rows):
        raise ValueError(f"{source} has a header but no row of numbers.")
    leading_rows, body = content_rows[:start], content_rows[start:]
    width = max(len(row.cells) for row in body)
    columns = [
        [r.cells[column] if column < len(r.cells) else "" for r in body] for column in range(width)
    ]
    nonempty_columns = [column for column in range(width) if any(columns[column])]
    first_column = nonempty_columns[0]
    has_index = len(nonempty_columns) > 1 and is_index_sequence(columns[first_column])
    text_columns = [
        column
        for column in nonempty_columns
        if is_text_column(columns[column], column == first_column)
        or (column == first_column and has_index)
    ]
    preamble = leading_rows.copy()
    if explicit_header:
        header = [""] * (len(explicit_header.cells) == width - 1) + explicit_header.cells
        header += [""] * (width - len(header))
    elif text_format.header is False:
        header = []
    else:
        comments = [row for row in rows if row.is_comment and row.line < body[0].line]
        if leading_rows and _is_missing_index_header(leading_rows[-1].cells, width, columns[0]):
            leading_rows[-1] = TextRow(leading_rows[-1].line, ["", *leading_rows[-1].cells])
        for row in leading_rows[: len(leading_rows) - has_numeric_header]:
            may_be_header = all(len(r.cells) < width for r in leading_rows if r.line < row.line)
            _reject_malformed_row(
                row,
                [column for column in nonempty_columns if column not in text_columns],
                document,
                may_be_header,
            )
        if leading_rows and len(nonempty_columns) == 1:
            _reject_mistyped_number(leading_rows[-1], document)
        if document.delimiter == " ":  # no column can be blank, so a longer row is a title
            leading_rows = [row for row in leading_rows if len(row.cells) <= width]
        header = _select_header(
            leading_rows, comments, nonempty_columns, first_column in text_columns, source
        )
    if header:
        label_columns = find_label_columns(header, nonempty_columns, has_edge_items)
        if set(nonempty_columns) - {*text_columns, *label_columns}:
            text_columns = sorted({*text_columns, *label_columns} & {*nonempty_columns})
    elif len(body) == 1:  # in a single row, text among numbers may be a typo
        text_columns = [column for column in text_columns if column == first_column]
    numeric_columns = [column for column in nonempty_columns if column not in text_columns]
    if (
        not header
        and text_format.header is None
        and len(numeric_columns) == 2
        and may_have_pandas_header(
            [[columns[column][r] for column in numeric_columns] for r in range(len(body))]
        )
    ):
        raise ValueError(
            f"{source}, row {body[0].line}: 0 and 1 may be numbers, or the header that pandas "
            f"gives to unnamed columns. {text_format.format_header_advice()}"
        )
    if not header and text_columns == [1] and width == 2:
        _reject_split_decimals(body, document)
    if not numeric_columns:
        raise ValueError(f"{source} has no column of numbers.")
    # Text labels take priority over an index column.
    text_columns.sort(
        key=lambda column: not is_text_column(columns[column], column == first_column)
    )
    return TableLayout(
        header, body, max(width, len(header)), numeric_columns, text_columns, preamble
    )


def find_label_columns(
    header: list[str], nonempty_columns: list[int], has_edge_items: bool
) -> list[int]:
    """Return the `nonempty_columns` whose headers denote dates, an index or edge endpoints."""
    label_columns = [
        column for column in nonempty_columns if _DATE_HEADER.fullmatch(header[column])
    ]
    label_columns += (
        nonempty_columns[:1] if _INDEX_HEADER.fullmatch(header[nonempty_columns[0]]) else []
    )
    if find_loss_columns(header):  # the items of a long table may be named x, y or 007
        label_columns += find_key_columns(header)
    return [*label_columns, *((has_edge_items and find_endpoint_columns(header)) or [])]


def _find_explicit_header(rows: list[TextRow], content_rows: list[TextRow], start: int) -> TextRow:
    """Return the first row as wide as content_rows[start], for header=True."""
    width, index = len(content_rows[start].cells), [row.cells[0] for row in content_rows[start:]]
    if start and width == 1:  # the width does not distinguish a title from a header
        return TextRow(content_rows[start - 1].line, [" ".join(content_rows[start - 1].cells)])
    comments = [row for row in rows if row.is_comment and row.line < content_rows[0].line]
    if not start and comments and len(comments[-1].cells) == width > 1:
        return comments[-1]  # as numpy.savetxt writes it
    return next(
        row
        for row in content_rows
        if len(row.cells) >= width or _is_missing_index_header(row.cells, width, index)
    )


def _reject_split_decimals(rows: list[TextRow], document: DelimitedText) -> None:
    """Reject rows such as 0,05, whose fractional digits would be excluded as labels."""
    text_format = document.text_format
    if document.delimiter != "," or text_format.delimiter or text_format.decimal:
        return
    if all(re.fullmatch(r"[+-]?\d+(,\d+)?", ",".join(row.cells)) for row in rows):
        row = next(row for row in rows if len(row.cells) == 2)
        raise ValueError(
            f"{document.source}, row {row.line}: {','.join(row.cells)!r} may be one number with a "
            "decimal comma, or a number and a label. Use "
            f"{text_format.format_option('decimal', ',')} for the former, or "
            f"{text_format.format_option('delimiter', ',')} for the latter."
        )


def _reject_mistyped_number(row: TextRow, document: DelimitedText) -> None:
    """Reject a malformed number, such as `about 0.25`, as the header of a single column."""
    text = " ".join(row.cells).strip()
    if re.fullmatch(r"(\S+ )?[-\dOl]*[.,]+\d+\D*", text) or _QUANTITY.fullmatch(text):
        raise ValueError(
            f"{document.source}, row {row.line}, column 1: {text!r} is not a number. If the row is "
            f"a header, use {document.text_format.format_option('header', True)}."
        )


def may_have_pandas_header(rows: list[list[str]]) -> bool:
    """Return whether the first row is 0, 1, ... and the last column is decimal below it."""
    first_row, decimals = rows[0], [re.search("[.,]", row[-1]) for row in rows[1:]]
    return (
        first_row[0] == "0" and is_index_sequence(first_row, 2) and bool(decimals) and all(decimals)
    )


def _is_missing_index_header(cells: list[str], width: int, index: list[str]) -> bool:
    """Return whether the header omits the index column's cell, as R and pandas may."""
    is_header = is_index_sequence(
        cells, 1 if is_text_column(index, is_first=True) else 2
    ) or not any(map(_is_unpadded_number, cells))
    is_integer_column = all(map(str.isdecimal, index)) and not set(index) <= {"0", "1"}
    is_index = is_text_column(index, is_first=True) or (
        width > 2 and is_integer_column and len(set(index)) == len(index)
    )
    return len(cells) == width - 1 and all(cells) and is_header and is_index


def _is_unpadded_number(cell: str) -> bool:
    return parse_cell(cell) is not None and not _ZERO_PADDED_INTEGER.fullmatch(cell)


def is_text_column(cells: list[str], is_first: bool) -> bool:
    """Return whether `cells` are labels rather than missing or malformed numbers."""
    text_cells = [
        cell for cell in cells if cell and cell != "NA" and not MISSING_VALUE.fullmatch(cell)
    ]
    if (
        len(set(text_cells)) < len(cells)
        and {text_cell.lower() for text_cell in text_cells} <= _CHECKBOX_SYMBOLS
    ):
        return False
    quantity_count = sum(
        bool(
            _QUANTITY.fullmatch(text_cell)
            or (not is_first and _ANNOTATED_NUMBER.fullmatch(text_cell))
        )
        for text_cell in text_cells
    )
    return 2 * quantity_count < len(text_cells) and not any(map(_is_unpadded_number, text_cells))


def _find_first_data_row(rows: list[TextRow], source: str) -> tuple[int, bool]:
    """Return the first data row's index, and whether a numeric header precedes it."""
    numeric_column_sets = [
        frozenset(column for column, x in enumerate(row.cells) if _is_unpadded_number(x))
        for row in rows
    ]
    counts = Counter(column_set for column_set in reversed(numeric_column_sets) if column_set)
    if not counts:
        if len(rows) < 2:
            raise ValueError(f"{source} is empty: it has no row of numbers.")
        line, cells, *_ = rows[-1]
        raise ValueError(
            f"{source}, row {line}, column {len(cells)}: {cells[-1]!r} is not a number, "
            "and no row holds one."
        )
    modal_columns = max(counts, key=lambda column_set: (counts[column_set], len(column_set)))
    required_columns = (
        modal_columns - {0} or modal_columns
    )  # some of the labels in a first column may look like numbers
    start = next(
        r for r, column_set in enumerate(numeric_column_sets) if required_columns <= column_set
    )
    if start + 1 < len(rows) and _is_numeric_header(
        rows[start], rows[start + 1 :], sorted(modal_columns)
    ):
        return start + 1, True
    return start, False


def _is_numeric_header(row: TextRow, following_rows: list[TextRow], columns: list[int]) -> bool:
    """Return whether a row of integers is a header, such as 0, 1, 2 or 101, 205, 317."""
    cells = [row.cells[column] for column in columns if row.cells[column].isdecimal()]
    first_cell = row.cells[0]
    if len(cells) < len(columns) - (not first_cell.isdecimal()) or len(set(cells)) < len(cells):
        return False
    if (
        not first_cell.isdecimal()
        and _INDEX_HEADER.fullmatch(first_cell)
        and all(r.cells[0] for r in following_rows)
    ):
        return not first_cell or len(cells) > 1 or cells == ["0"]
    if cells in (["0"], ["0", "1"]):  # ambiguous with data, unless the other rows differ
        first_cells, last_cells = (
            [r.cells[0] for r in following_rows],
            [r.cells[-1] for r in following_rows],
        )
        are_dates = all(cell[:1].isdecimal() and parse_cell(cell) is None for cell in first_cells)
        are_labels = row.cells[-1] == "1" and len(cells) > 1 and all(map(str.isalpha, last_cells))
        return are_labels or (
            first_cell.isidentifier() and (are_dates or is_index_sequence(first_cells))
        )
    values = (
        parse_cell(r.cells[column])
        for r in following_rows
        for column in columns[1:]
        if column < len(r.cells)
    )
    return is_index_sequence(cells) or (
        len(cells) > 1
        and not {"0", "1"} & {*cells}
        and all(value is not None and 0 <= value <= 1 for value in values)
    )


def _reject_malformed_row(
    row: TextRow, numeric_columns: list[int], document: DelimitedText, may_be_header: bool
) -> None:
    """Raise ValueError if a title or header candidate may be a malformed data row."""
    cells = {
        column: row.cells[column] if column < len(row.cells) else "" for column in numeric_columns
    }
    numbers = [cell for cell in cells.values() if _is_unpadded_number(cell)]
    text_columns = [column for column, cell in cells.items() if not _is_unpadded_number(cell)]
    starts_with_number = bool(numeric_columns) and _is_unpadded_number(cells[numeric_columns[0]])
    is_title = (
        len(numbers) == 1 and not starts_with_number and len(row.cells) <= numeric_columns[-1]
    )
    are_names = all(cell.isdecimal() and cell not in "01" for cell in numbers) and (
        all(cells.values()) or not starts_with_number
    )
    is_index = text_columns == numeric_columns[:1] and is_index_sequence(
        numbers, 1 if not row.cells[0] else 3
    )
    if (
        not numbers
        and cells
        and all(MISSING_VALUE.fullmatch(x) or x == "NA" for x in cells.values())
    ):
        are_names = False
    if text_columns and not (is_title or are_names or is_index):
        cell = cells[text_columns[0]]
        reason = f"{cell!r} is not a number" if cell else "the cell is empty"
        advice = (
            f" If the row is a header, use {document.text_format.format_option('header', True)}."
        )
        raise ValueError(
            f"{document.source}, row {row.line}, column {text_columns[0] + 1}: {reason}, in a row "
            f"that is neither all numbers nor all names.{advice if may_be_header else ''}"
        )


def _select_header(
    leading_rows: list[TextRow],
    comments: list[TextRow],
    nonempty_columns: list[int],
    has_index: bool,
    source: str,
) -> list[str]:
    """Return the header among the rows before the data, or [] if they are all titles."""
    width = nonempty_columns[-1] + 1
    full_width_rows = [
        row
        for row in leading_rows
        if len(row.cells) >= width and all(row.cells[column] for column in nonempty_columns[1:])
    ]
    if (
        len(nonempty_columns) > 1
        and len(full_width_rows) > 1
        and full_width_rows[-1].line == full_width_rows[-2].line + 1
    ):
        upper, lower = full_width_rows[-2:]
        # Beside a column of labels, the two cells of a title may be as wide as the table.
        if len(upper.cells) == len(lower.cells) and (
            len(nonempty_columns) > 2 or not has_index or _INDEX_HEADER.fullmatch(upper.cells[0])
        ):
            raise ValueError(
                f"{source}, row {lower.line}: expected numbers under the header, got "
                f"{lower.cells[-1]!r}."
            )
    if full_width_rows and full_width_rows[-1] is not leading_rows[-1]:
        line, cells, *_ = leading_rows[-1]
        raise ValueError(f"{source}, row {line}: expected numbers under the header, got {cells}.")
    if full_width_rows:
        return full_width_rows[-1].cells
    last_cells = leading_rows[-1].cells if leading_rows else []
    if len(last_cells) > 1 and (
        len(last_cells) >= width - 1 or sum(map(bool, last_cells)) > len(nonempty_columns) / 2
    ):
        raise ValueError(
            f"{source}, row {leading_rows[-1].line}: the header names {sum(map(bool, last_cells))} "
            f"of {len(nonempty_columns)} columns; if the first is an index, start the header with "
            "an empty cell."
        )
    # numpy.savetxt writes its header as a comment.
    cells = comments[-1].cells if comments else []
    return cells if len(cells) == width and not any(map(_is_unpadded_number, cells)) else []
