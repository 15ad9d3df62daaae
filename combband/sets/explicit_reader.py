"""The reader for explicit action sets, stored as tables of binary rows."""

from collections.abc import Hashable, Iterable

from combband.io.encoding import FilePath
from combband.io.tables import load_table
from combband.io.text_format import TextFormat
from combband.sets.explicit import Explicit


def read_actions(
    path: FilePath,
    items: Iterable[Hashable] | None = None,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> Explicit:
    """Read a table with one binary row for each action.

    Parameters
    ----------
    path
        A table, as for `read_table`.
    items
        The label of each item. By default they are the header, or else 0, ..., d - 1. A header
        that lists the same labels in another order is matched to them.
    delimiter, decimal, header
        As in `read_table`. By default they are detected.

    Returns
    -------
    Explicit
        The action set.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous, an entry is not 0 or 1, or `items` does not match
        the columns.
    OSError
        If the file cannot be opened.
    """
    return load_actions(path, items, TextFormat(delimiter, decimal, header))


def load_actions(
    path: FilePath, items: Iterable[Hashable] | None, text_format: TextFormat
) -> Explicit:
    """Read an action set as `read_actions` does, with its options in `text_format`."""
    table = load_table(path, text_format)
    rows = table.numbers
    table.validate_cells((rows == 0) | (rows == 1), "an action's entries must be 0 or 1")
    return Explicit(table, items)
