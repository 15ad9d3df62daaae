"""Readers for vectors with one number per item: points to project, and mean losses."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from combband.io.cell_parsing import is_index_sequence, parse_number
from combband.io.delimited_reader import DelimitedText, read_text_or_array
from combband.io.edge_order import require_valid_order, resolve_order
from combband.io.encoding import FilePath
from combband.io.label_matching import (
    describe_excluded_columns,
    find_item_indices,
    get_display_labels,
    has_all_item_labels,
    match_values,
    reject_ambiguous_row_labels,
)
from combband.io.tables import LabelledTable, parse_table
from combband.io.text_format import DETECT_FORMAT, TextFormat

_DECIMAL_COMMA_NUMBER = re.compile(r"(-?\d+)(,\d+)?(e[+-]?\d+)?", re.IGNORECASE)


class HasItems(Protocol):
    """An object with labelled items, such as an action set."""

    @property
    def items(self) -> Sequence[Hashable]:
        """The label of each item."""


class LabelledPoint(NamedTuple):
    """One value per item, in item order, with the items' labels."""

    values: NDArray[np.float64]
    items: Sequence[Hashable]  # the file's labels, if the set's items are only indices


def read_point(
    path: FilePath,
    actions: HasItems,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    order: str | None = None,
) -> NDArray[np.float64]:
    """Read one row or column of numbers, with one number for each item of `actions`.

    Parameters
    ----------
    path
        A table, as for `read_table`. Its labels, if any, are matched to `actions.items`.
    actions
        The action set; only its `items` are used.
    delimiter, decimal, header
        As in `read_table`. By default they are detected.
    order
        Whether unlabelled values follow the edge order of a graph's "file" or of the "items".
        Required if the graph was read from a file and the two orders give different vectors.

    Returns
    -------
    numpy.ndarray
        Finite float64 values of shape (d,), in the order of `actions.items`.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous, or its length or labels do not match the items.
    OSError
        If the file cannot be opened.
    """
    return load_point(path, actions.items, TextFormat(delimiter, decimal, header), order).values


def load_point(
    path: FilePath, items: Sequence[Hashable], text_format: TextFormat, order: str | None = None
) -> LabelledPoint:
    """Read a vector from `path` in the order of `items`, as `read_point` does."""
    require_valid_order(order)
    document = read_text_or_array(path, "a table", text_format)
    if isinstance(document, DelimitedText):
        document = _disambiguate_single_column(document, len(items))
    table = parse_table(document, str(path), has_edge_items=isinstance(items[0], tuple))
    return match_point(table, items, order, text_format.syntax)


def flatten_point(table: LabelledTable) -> NDArray[np.float64]:
    """Return the numbers of a table that has one row or one column."""
    row_count, column_count = table.numbers.shape
    if row_count > 1 and column_count > 1:
        raise ValueError(
            f"{table.source} must hold one row or one column of numbers, got {row_count} rows of "
            f"{column_count}."
        )
    return table.values.ravel()


def match_point(
    table: LabelledTable,
    items: Sequence[Hashable],
    order: str | None = None,
    syntax: str = "python",
) -> LabelledPoint:
    """Return the one row or column of `table` in the order of `items`."""
    reject_ambiguous_row_labels(table, items)
    values = flatten_point(table)
    if len(values) != len(items):
        skipped = "".join(
            f" Row {row.line}, {' '.join(row.cells)[:60]!r}, was read as a title or a header."
            for row in table.preamble[-1:]
        )
        raise ValueError(
            f"{table.source} must have one number for each of the {len(items)} items, got "
            f"{len(values)}.{describe_excluded_columns(table)}{skipped}"
        )
    labels = table.labels if len(table.columns) > 1 else _select_row_labels(table, items)
    indices = match_values(values, labels, items, table.source, order, syntax)
    return LabelledPoint(
        values if indices is None else values[indices], get_display_labels(items, labels)
    )


def _select_row_labels(table: LabelledTable, items: Sequence[Hashable]) -> list[str] | None:
    """Return the column that names all items, else one that is unique or names any item."""
    candidates = [labels for labels in (table.row_labels, *table.other_row_labels) if labels]
    for labels in candidates:
        if has_all_item_labels(labels, items):
            return labels
    for labels in candidates:
        is_key = all(labels) and len(set(labels)) == len(labels)
        if is_key or any(item is not None for item in find_item_indices(labels, items)):
            return labels
    return None


def _disambiguate_single_column(document: DelimitedText, d: int) -> DelimitedText:
    """Use the item count d to resolve the header and commas of a one-column file."""
    lines = [line for text in document.text.split("\n") if (line := text.strip())]
    leading_lines, column = lines[:-d], lines[-d:]
    text_format = document.text_format
    if d < 2 or len(column) < d:
        return document
    if (
        leading_lines == ["0"]
        and text_format.header is None
        and all(re.search("[.,e]", line) for line in column)
    ):
        # pandas' default header is 0; a zero in this float column would be written 0.0.
        document = replace(document, text=document.text.replace("0", "y", 1))
    if text_format.delimiter or text_format.decimal:
        return document
    matches = [match for line in column if (match := _DECIMAL_COMMA_NUMBER.fullmatch(line))]
    if len(matches) < d or "," in "".join(leading_lines[-1:]) or (d, column[0]) == (2, "0,1"):
        return document
    integer_parts = sorted((match[1] for match in matches), key=int)
    if is_index_sequence(integer_parts, 2) and all(match[2] for match in matches):
        raise ValueError(
            f"{document.source}: {column[0]!r} may be one number with a decimal comma, or an index "
            f"and a number. Use {text_format.format_option('decimal', ',')} for the former, or "
            f"{text_format.format_option('delimiter', ',')} for the latter."
        )
    return replace(document, text_format=replace(text_format, delimiter=";"))


def parse_point_argument(
    text: str,
    items: Sequence[Hashable],
    text_format: TextFormat = DETECT_FORMAT,
    order: str | None = None,
) -> LabelledPoint:
    """Parse a command-line argument as inline numbers, or else read the file it names."""
    require_valid_order(order)
    delimiter = text_format.delimiter or (";" if ";" in text or text_format.decimal == "," else ",")
    cells = text.strip("[]() ").replace(delimiter, " ").split()
    numbers = [parse_number(cell, text_format.decimal) for cell in cells]
    if None not in numbers and not re.search(r"[,;]\s*[,;]", text):
        values = np.array(numbers)
        if len(values) != len(items):
            return LabelledPoint(values, items)  # `project` reports the length
        indices = resolve_order(values, items, "The point", order, text_format.syntax)
        return LabelledPoint(values if indices is None else values[indices], items)
    if re.search("[,;]", text) and not (len(text) < 255 and Path(text).exists()):
        raise ValueError(f"The point must be numbers like 0.2,0.5,0.9 or a file, got {text!r}.")
    return load_point(text, items, text_format, order)
