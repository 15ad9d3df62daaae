"""pandas Series and DataFrames as labelled tables. pandas is never imported here."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from combband._utils.validation import to_finite_vector, to_numeric_array
from combband.io.cell_parsing import find_endpoint_columns, is_index_sequence
from combband.io.header_detection import find_label_columns, is_text_column
from combband.io.label_matching import match_columns
from combband.io.points import match_point
from combband.io.tables import LabelledTable, pivot_long_table


def to_item_vector(values: ArrayLike, items: Sequence[Hashable], name: str) -> NDArray[np.float64]:
    """Return a copy of one finite float for each item, matching any labels to `items`."""
    return to_finite_vector(align_vector(values, items, name), len(items), name)


def align_vector(values: ArrayLike, items: Sequence[Hashable], name: str) -> ArrayLike:
    """Return a labelled row or column in the order of `items`, and other values unchanged."""
    table = to_labelled_table(values, name, is_point=True)
    return values if table is None else match_point(table, items, syntax="arrays").values


def align_rows(values: ArrayLike, items: Sequence[Hashable], name: str) -> ArrayLike:
    """Return a labelled table with its columns in the order of `items`; other values unchanged."""
    if (table := to_labelled_table(values, name)) is None:
        return values
    indices = match_columns(table, items, syntax="arrays")
    return table.values if indices is None else table.values[:, indices]


def to_labelled_table(values: Any, name: str, is_point: bool = False) -> LabelledTable | None:
    """Convert a DataFrame, a list of Series, or with `is_point` a Series. Else return None."""
    if isinstance(values, LabelledTable):
        return values
    if type(values) is np.ndarray or (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(values, pandas.Series) and is_point:
        numbers = to_numeric_array(values, name).reshape(1, -1)
        columns = np.arange(1, len(values) + 1)
        return LabelledTable(name, numbers, np.array([1]), columns, _format_labels(values.index))
    if isinstance(values, list | tuple) and not is_point:
        series_count = sum(isinstance(row, pandas.Series) for row in values)
        if 0 < series_count < len(values):
            raise ValueError(f"{name} must have a Series in every row or in none.")
        values = pandas.DataFrame(list(values)) if series_count else values
    return _convert_frame(values, name, is_point) if isinstance(values, pandas.DataFrame) else None


def _convert_frame(frame: Any, name: str, is_point: bool) -> LabelledTable:
    """Convert a DataFrame, excluding the same columns as the file reader does."""
    if frame.empty:
        raise ValueError(f"{name} must not be empty, got shape {frame.shape}.")
    header, indices = _format_labels(frame.columns), list(range(frame.shape[1]))
    text_columns = {
        column
        for column, dtype in enumerate(frame.dtypes)
        if dtype.kind not in "biuf"
        and (
            dtype.kind == "M" or is_text_column(_format_labels(frame.iloc[:, column]), column == 0)
        )
    }
    label_columns = find_label_columns(header, indices, is_point)
    if len(indices) > 1 and is_index_sequence(_format_labels(frame.iloc[:200, 0])):
        label_columns.append(0)
    if set(indices) - {*text_columns, *label_columns}:
        text_columns.update(label_columns)
    numeric_columns = [column for column in indices if column not in text_columns]
    if not numeric_columns:
        raise ValueError(f"{name} has no column of numbers; its columns are {header}.")
    numbers = np.column_stack(
        [
            to_numeric_array(frame.iloc[:, column], f"{name}, column {header[column]!r},")
            for column in numeric_columns
        ]
    )
    text_cells = {column: _format_labels(frame.iloc[:, column]) for column in sorted(text_columns)}
    index_labels = _format_labels(frame.index)
    candidates = [*text_cells.values(), index_labels]
    if is_text_column(index_labels[:200], is_first=True):
        candidates.insert(0, candidates.pop())
    if (
        is_point
        and (endpoint_columns := find_endpoint_columns(header))
        and set(endpoint_columns) <= text_columns
    ):
        candidates = [
            list(map("{} - {}".format, *(text_cells[column] for column in endpoint_columns)))
        ]
    table = LabelledTable(
        name,
        numbers,
        lines=np.arange(1, len(frame) + 1),
        columns=np.array(numeric_columns) + 1,
        labels=[header[column] for column in numeric_columns],
        row_labels=candidates[0],
        set_aside=[header[column] for column in text_cells],
        other_row_labels=candidates[1:],
    )
    return pivot_long_table(table, header, text_cells)


def _format_labels(labels: Any) -> list[str]:
    """Return the entries of an Index or a Series as text; a missing one is empty."""
    texts = (str(label).strip() for label in labels.tolist())
    return ["" if text in ("nan", "<NA>") else text for text in texts]
