"""Numeric tables with row and column labels, from text, .xlsx, Parquet and .npy files."""

import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from combband.io.cell_parsing import (
    MISSING_VALUE,
    detect_decimal_separator,
    find_endpoint_columns,
    has_other_separator,
    parse_cell,
    parse_number,
)
from combband.io.csv_writer import unescape_text
from combband.io.delimited_reader import (
    DelimitedText,
    TextBlock,
    TextRow,
    read_text_or_array,
    reject_comment_prefixes,
)
from combband.io.encoding import FilePath
from combband.io.header_detection import TableLayout, detect_layout
from combband.io.long_tables import detect_long_layout
from combband.io.plain_blocks import parse_plain_block
from combband.io.text_format import DETECT_FORMAT, TextFormat

_INTEGER_TUPLE = re.compile(r"\d+(,\d+)+")
_SUMMARY_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True, eq=False, repr=False)
class LabelledTable:
    """A numeric matrix with its labels, as returned by `read_table`.

    ``numpy.asarray(table)`` gives `values`. Users do not construct this class.

    Attributes
    ----------
    values : numpy.ndarray
        The matrix in float64, with one row for each data row.
    labels : list of str or None
        The header of each column of `values`, or None without a header.
    row_labels : list of str or None
        The label of each row, or None without a label column.
    set_aside : list of str
        The names of the columns that are excluded from `values`: text, dates and indices.
    source : str
        The file name, or the argument name for a pandas object. Used in error messages.
    numbers : numpy.ndarray
        The same matrix in a compact exact dtype, such as uint8 for binary data.
    lines, columns : numpy.ndarray
        The line number of each row and the number of each column in the file, from 1.
    other_row_labels : list of list of str
        The label columns other than `row_labels`.
    preamble : list of TextRow
        The rows that were read as titles or as the header.
    possible_row_labels : list of str
        The leading cells of the first numeric column, if they may be labels such as ``0,1``.
    text_format : TextFormat
        The options with which the file was read.
    cell_lines : numpy.ndarray or None
        The line number of each cell, if the file is a long table.
    """

    source: str
    numbers: NDArray[Any]
    lines: NDArray[np.int64]
    columns: NDArray[np.int64]
    labels: list[str] | None = None
    row_labels: list[str] | None = None
    set_aside: list[str] = field(default_factory=list)
    other_row_labels: list[list[str]] = field(default_factory=list)
    preamble: list[TextRow] = field(default_factory=list)
    possible_row_labels: list[str] = field(default_factory=list)
    text_format: TextFormat = DETECT_FORMAT
    cell_lines: NDArray[np.int64] | None = None

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The matrix in float64."""
        return np.asarray(self.numbers, float)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __repr__(self) -> str:
        excluded = f"; set aside: {', '.join(self.set_aside)}" if self.set_aside else ""
        return f"<{self.source}: {len(self.lines)} rows of {len(self.columns)} numbers{excluded}>"

    def validate_cells(
        self, is_valid: NDArray[np.bool_], requirement: str, advice: str = ""
    ) -> None:
        """Raise ValueError, naming the first cell at which `is_valid` is false."""
        if not is_valid.all():
            row_index, column = divmod(int(np.argmin(is_valid)), is_valid.shape[1])
            lines = self.lines if self.cell_lines is None else self.cell_lines[:, column]
            location = f"{self.source}, row {lines[row_index]}, column {self.columns[column]}"
            value = float(self.numbers[row_index, column])
            raise ValueError(f"{location}: {requirement}, got {value!r}. {advice}".rstrip())


def read_table(
    path: FilePath,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> LabelledTable:
    """Read a table of finite numbers, with its column and row labels.

    Titles, comments and blank rows are skipped. Text, date, index and blank columns are
    excluded from the values. A long table, with the columns round, item and loss, gives one row
    for each round and one column for each item.

    Parameters
    ----------
    path
        A text, .xlsx, Parquet or .npy file, optionally compressed, of at most 1,024 MB after
        decompression.
    delimiter
        One punctuation character, "space" or "tab". By default it is detected.
    decimal
        The decimal separator, "." or ",". The other character is then accepted only as a
        thousands separator. By default it is detected.
    header
        Whether a row names the columns. With False, every row that is not a comment is data.
        By default it is detected.

    Returns
    -------
    LabelledTable
        The `values`, `labels` and `row_labels`, and the names of the columns `set_aside`.

    Raises
    ------
    ValueError
        If a cell is invalid, or the file is ambiguous or too large. The message names the cell
        or the option to set.
    OSError
        If the file cannot be opened.

    Warns
    -----
    UserWarning
        If a column has a header but no values.
    """
    return load_table(path, TextFormat(delimiter, decimal, header))


def load_table(path: FilePath, text_format: TextFormat) -> LabelledTable:
    """Read a table as `read_table` does, with its options in `text_format`."""
    return parse_table(read_text_or_array(path, "a table", text_format), str(path))


def pivot_long_table(
    table: LabelledTable, header: list[str], text_cells: dict[int, list[str]]
) -> LabelledTable:
    """Return a (round, item, loss) table with a column for each item, and any other unchanged."""
    columns = text_cells | dict(zip((table.columns - 1).tolist(), table.numbers.T, strict=True))
    if (layout := detect_long_layout(table.source, header, columns, table.lines)) is None:
        return table
    used_columns = {layout.value_column, *layout.key_columns}
    return LabelledTable(
        table.source,
        np.asarray(columns[layout.value_column])[layout.row_indices],
        table.lines[layout.row_indices].min(axis=1),
        np.full(len(layout.items), layout.value_column + 1),
        list(map(unescape_text, layout.items)),
        list(map(unescape_text, layout.rounds)),
        [header[column] for column in sorted(columns.keys() - used_columns)],
        text_format=table.text_format,
        cell_lines=table.lines[layout.row_indices],
    )


def parse_table(
    document: DelimitedText | NDArray[Any], source: str, has_edge_items: bool = False
) -> LabelledTable:
    """Return the table in `document`. With `has_edge_items`, endpoint columns label the rows."""
    if isinstance(document, DelimitedText):
        document.require_supported_format("a table")
        blocks = document.iter_blocks()
        builder = _TableBuilder(
            document, detect_layout(document.parse_rows(next(blocks)), document, has_edge_items)
        )
        for block in blocks:
            builder.add_block(block)
        table = builder.build_table(has_edge_items)
    else:
        lines, columns = (np.arange(1, n + 1) for n in document.shape)
        table = LabelledTable(source, document, lines, columns)
    if table.numbers.dtype.kind == "f":
        table.validate_cells(np.isfinite(table.numbers), "expected a finite number")
    return table


class _TableBuilder:
    """Accumulates the data rows of a table, block by block."""

    def __init__(self, document: DelimitedText, layout: TableLayout) -> None:
        self.document, self.layout = document, layout
        self.excluded_columns = sorted(set(range(layout.width)) - set(layout.numeric_columns))
        self.decimal_separator = document.text_format.decimal or ""  # empty until known
        # If every row starts with #, as in #1, #2, ..., then none is a comment.
        self.has_prefixed_labels = all(row.has_comment_prefix for row in layout.body)
        self.value_blocks: list[NDArray[Any]] = []
        self.lines: list[NDArray[np.int64]] = []
        self.text_cells: dict[int, list[str]] = {column: [] for column in layout.text_columns}
        self._add_rows(layout.body)

    def add_block(self, block: TextBlock) -> None:
        """Parse `block` and append its data rows."""
        if not self._add_plain_block(block):
            self._add_rows([row for row in self.document.parse_rows(block) if not row.is_comment])

    def build_table(self, has_edge_items: bool) -> LabelledTable:
        """Validate the accumulated rows and return them as a table."""
        header, _, _, numeric_columns, text_columns, preamble = self.layout
        source, lines = self.document.source, np.concatenate(self.lines)
        names = [unescape_text(name) for name in header]
        candidates = [list(map(unescape_text, self.text_cells[column])) for column in text_columns]
        endpoint_columns = find_endpoint_columns(header) if has_edge_items else None
        if endpoint_columns and set(endpoint_columns) <= set(text_columns):
            candidates = [
                list(
                    map("{} - {}".format, *(self.text_cells[column] for column in endpoint_columns))
                )
            ]
        row_labels = candidates[0] if candidates else None
        if (
            row_labels
            and len(numeric_columns) > 1 < len(lines)
            and _SUMMARY_LABEL.fullmatch(row_labels[-1])
        ):
            raise ValueError(
                f"{source}, row {lines[-1]}, column {text_columns[0] + 1}: {row_labels[-1]!r} "
                "looks like a summary of the rows above. Remove the row, or rename it."
            )
        for column in self.excluded_columns:
            if (
                column not in self.text_cells
                and names
                and names[column]
                and not names[column].startswith("Unnamed: ")
            ):
                warnings.warn(
                    f"{source}: {names[column]!r} is empty, so it is excluded.", stacklevel=4
                )
        excluded = [
            (names and names[column]) or f"column {column + 1}"
            for column in self.excluded_columns
            if column in self.text_cells or (names and names[column])
        ]
        labels = [names[column] for column in numeric_columns] if names else None
        numbers, columns = np.concatenate(self.value_blocks), np.array(numeric_columns) + 1
        table = LabelledTable(
            source,
            numbers,
            lines,
            columns,
            labels,
            row_labels,
            excluded,
            candidates[1:],
            preamble,
            self._find_possible_row_labels(),
            self.document.text_format,
        )
        return pivot_long_table(table, names, self.text_cells)

    def _find_possible_row_labels(self) -> list[str]:
        """Return the first numeric column as text, if it may hold pairs of integers."""
        first_column, *other_columns = self.layout.numeric_columns
        cells = [row.cells[first_column] for row in self.layout.body]
        is_undetermined = other_columns and self.document.text_format.decimal is None
        return cells if is_undetermined and all(map(_INTEGER_TUPLE.fullmatch, cells)) else []

    def _add_plain_block(self, block: TextBlock) -> bool:
        """Append `block` with pyarrow; return False if it needs the general parser."""
        columns = parse_plain_block(
            block, self.document.delimiter, self.decimal_separator, self.layout
        )
        if columns is None:
            return False
        numbers, lines, text = columns
        self.value_blocks.append(numbers)
        self.lines.append(lines)
        for column, cells in self.text_cells.items():
            cells += text[column]
        return True

    def _add_rows(self, rows: list[TextRow]) -> None:
        numeric_columns, width = self.layout.numeric_columns, self.layout.width
        blank_columns = [
            column for column in self.excluded_columns if column not in self.text_cells
        ]
        if not self.has_prefixed_labels:
            reject_comment_prefixes(rows, self.document.source)
        for line, cells, *_ in rows:
            if not numeric_columns[-1] < len(cells) <= width:
                raise ValueError(
                    f"{self.document.source}, row {line}, column {min(len(cells), width) + 1}: the "
                    f"row has {len(cells)} cells, but the table has {width} columns."
                )
            cells += [""] * (width - len(cells))
            for column in blank_columns:
                if parse_cell(cells[column]) is not None:
                    raise self._create_cell_error(
                        line, column, cells[column], "is in a column that is blank above"
                    )
        select_cells = (
            itemgetter(*numeric_columns)
            if len(numeric_columns) > 1
            else lambda cells: [cells[numeric_columns[0]]]
        )
        numeric_cells = list(chain.from_iterable(select_cells(row.cells) for row in rows))
        decimal = self.document.text_format.decimal
        values_by_cell = {
            cell: parse_number(cell, decimal) for cell in dict.fromkeys(numeric_cells)
        }
        if errors := self._find_cell_errors(values_by_cell):
            row_index, column = divmod(
                next(index for index, cell in enumerate(numeric_cells) if cell in errors),
                len(numeric_columns),
            )
            cell = rows[row_index].cells[numeric_columns[column]]
            raise self._create_cell_error(
                rows[row_index].line, numeric_columns[column], cell, errors[cell]
            )
        dtype = np.uint8 if set(values_by_cell.values()) <= {0, 1} else float
        numbers = np.fromiter(
            map(values_by_cell.__getitem__, numeric_cells), float, len(numeric_cells)
        )
        self.value_blocks.append(numbers.astype(dtype).reshape(len(rows), len(numeric_columns)))
        self.lines.append(np.array([row.line for row in rows], np.int64))
        for column, labels in self.text_cells.items():
            labels += [row.cells[column] for row in rows]

    def _find_cell_errors(self, values_by_cell: dict[str, float | None]) -> dict[str, str]:
        """Return the error of each invalid cell, and record any detected decimal separator."""
        errors = {
            cell: "is not a number" for cell, value in values_by_cell.items() if value is None
        }
        if decimal := self.document.text_format.decimal:
            return dict.fromkeys(errors, f"is not a number with the decimal separator {decimal!r}")
        numbers = values_by_cell.keys() - errors.keys()
        self.decimal_separator = self.decimal_separator or detect_decimal_separator(
            numbers, self.document.delimiter
        )
        advice = self.document.text_format.format_decimal_advice()
        reason = (
            f"is ambiguous, as its separator may be a decimal or a thousands separator. {advice}"
        )
        return errors | {
            cell: reason for cell in numbers if has_other_separator(cell, self.decimal_separator)
        }

    def _create_cell_error(self, line: int, column: int, cell: str, reason: str) -> ValueError:
        description = f"{cell!r} {reason}" if cell else "the cell is empty"
        is_text = cell and parse_cell(cell) is None and not MISSING_VALUE.fullmatch(cell)
        is_first = column == 0 and is_text and len(self.layout.numeric_columns) > 1
        hint = " If this column holds labels, give it the header 'label'." if is_first else ""
        return ValueError(
            f"{self.document.source}, row {line}, column {column + 1}: {description}.{hint}"
        )
