"""Long tables, with one row for each (round, item) pair, and their conversion to wide ones."""

import re
from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from combband.io.cell_parsing import find_endpoint_columns, parse_cell

_ITEM_HEADER = re.compile(r"(item|arm|edge|link|variable)([ _]?(id|name))?", re.IGNORECASE)
_ROUND_HEADER = re.compile(r"round|t|time|step|period|phase|day|date|action", re.IGNORECASE)
_LOSS_HEADER = re.compile("loss", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+Z?)?")

type _Columns = dict[int, Any]  # by index: a list of text cells, or an array of numbers


class LongLayout(NamedTuple):
    """The position of each (round, item) pair in a long table."""

    value_column: int
    key_columns: list[int]
    rounds: list[str]
    items: list[str]
    row_indices: NDArray[np.intp]  # of shape (len(rounds), len(items))


def find_key_columns(header: Sequence[str]) -> list[int]:
    """Return the round column and the item or endpoint columns, if `header` names them all."""
    rounds, items = (_find_columns(header, regex) for regex in (_ROUND_HEADER, _ITEM_HEADER))
    items = items[:1] or list(find_endpoint_columns(header) or ())
    rounds.sort(key=lambda column: header[column].lower() != "round")
    return [rounds[0], *items] if rounds and items else []


def find_loss_columns(header: Sequence[str]) -> list[int]:
    """Return the columns that are named `loss`."""
    return _find_columns(header, _LOSS_HEADER)


def detect_long_layout(
    source: str, header: list[str], columns: _Columns, lines: NDArray[np.int64]
) -> LongLayout | None:
    """Return the layout of a long table, or None for a wide one.

    Raises
    ------
    ValueError
        If a pair is repeated or missing, or the table looks long but `header` does not say so.
    """
    loss_columns = find_loss_columns(header)
    if len(columns) < 3 or (len(columns) > 5 and not loss_columns):
        return None
    numeric_columns = [column for column in columns if isinstance(columns[column], np.ndarray)]
    key_columns = find_key_columns(header)
    value_columns = [column for column in numeric_columns if column not in key_columns]
    value_columns = [column for column in value_columns if column in loss_columns] or value_columns
    if key_columns and set(key_columns) <= columns.keys() and len(value_columns) == 1:
        rounds, *endpoints = (_format_keys(columns[column]) for column in key_columns)
        items = list(map(" - ".join, zip(*endpoints, strict=True)))
        round_count, item_count = len(set(rounds)), len(set(items))
        is_binary = set(rounds) | set(items) <= {"0", "1"}  # as in an action list
        if (
            round_count < len(lines)
            and (item_count < len(lines) or (loss_columns and round_count == 1))
            and (loss_columns or not is_binary)
        ):
            return LongLayout(value_columns[0], key_columns, *_pivot(source, rounds, items, lines))
    if not find_endpoint_columns(header):
        _reject_unnamed_keys(source, header, columns, numeric_columns, len(lines))
    return None


def _pivot(
    source: str, rounds: list[str], items: list[str], lines: NDArray[np.int64]
) -> tuple[list[str], list[str], NDArray[np.intp]]:
    """Return the distinct rounds and items in order, and the row index of each pair."""
    rows: dict[tuple[str, str], int] = {}
    for index, pair in enumerate(zip(rounds, items, strict=True)):
        if not all(pair):
            raise ValueError(f"{source}, row {lines[index]}: the round or the item is empty.")
        if rows.setdefault(pair, index) != index:
            raise ValueError(
                f"{source}, row {lines[index]}: round {pair[0]!r} and item {pair[1]!r} are already "
                f"in row {lines[rows[pair]]}. In long format, each pair has one row."
            )
    sorted_rounds = _sort_keys(rounds)
    rounds = sorted_rounds or list(dict.fromkeys(rounds))
    items = _sort_keys(items) or list(dict.fromkeys(items))
    try:
        indices = np.array([[rows[round_, item] for item in items] for round_ in rounds], np.intp)
    except KeyError as error:
        round_, item = error.args[0]
        raise ValueError(
            f"{source} is in long format, but has no row for round {round_!r} and item {item!r}."
        ) from None
    if not sorted_rounds and (np.diff(indices, axis=0) < 0).any():
        raise ValueError(
            f"{source}: the order of rounds such as {rounds[0]!r} is ambiguous, as it differs "
            "between items. Use numbers or dates such as 2024-01-31, or sort the rows by round."
        )
    return rounds, items, indices


def _sort_keys(keys: list[str]) -> list[str] | None:
    """Return the distinct keys in order if they are distinct numbers or ISO dates, else None."""
    distinct_keys = set(keys)
    if all(map(_ISO_DATE.fullmatch, distinct_keys)):
        return sorted(distinct_keys)
    pairs = sorted((value, key) for key in distinct_keys if (value := parse_cell(key)) is not None)
    is_numeric = len(pairs) == len(distinct_keys) and all(a[0] < b[0] for a, b in pairwise(pairs))
    return [key for _, key in pairs] if is_numeric else None


def _format_keys(cells: Any) -> list[str]:
    if isinstance(cells, np.ndarray):
        return [str(value).removesuffix(".0") for value in cells.tolist()]
    return list(cells)


def _find_columns(header: Sequence[str], regex: re.Pattern[str]) -> list[int]:
    return [column for column, name in enumerate(header) if regex.fullmatch(name)]


def _reject_unnamed_keys(
    source: str, header: list[str], columns: _Columns, numeric_columns: list[int], row_count: int
) -> None:
    """Reject a table in which two columns together identify the rows, as in a long table."""
    round_columns = _find_columns(header, _ROUND_HEADER)
    for round_column, item_column in permutations(columns, 2) if len(columns) <= 5 else ():
        keys = rounds, items = columns[round_column], columns[item_column]
        value_columns = set(numeric_columns) - {round_column, item_column}
        has_one_value = len(value_columns) == 1 and (
            item_column not in numeric_columns
            or (
                round_column in round_columns
                and _is_integral(items)
                and not _is_integral(columns[min(value_columns)])
            )
        )
        is_named = round_column in round_columns and _ITEM_HEADER.fullmatch(header[item_column])
        if not (is_named or has_one_value):
            continue
        is_index = round_column not in numeric_columns or (
            rounds.max() > 1 and _is_integral(rounds)
        )
        if (
            (is_named or is_index)
            and all(isinstance(key, np.ndarray) or all(key) for key in keys)
            and max(len(set(key)) for key in keys) < row_count
            and len(set(zip(*keys, strict=True))) == row_count
        ):
            first, second = sorted((round_column + 1, item_column + 1))
            raise ValueError(
                f"{source} seems to be in long format: columns {first} and {second} together "
                "identify each row. Name the columns to read 'round', 'item' and 'loss'."
            )


def _is_integral(column: NDArray[Any]) -> bool:
    return not np.any(column % 1)
