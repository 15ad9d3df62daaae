"""Matching of a table's labels to the items of an action set."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any
from unicodedata import normalize

from numpy.typing import NDArray

from combband.io.cell_parsing import is_index_sequence
from combband.io.edge_order import resolve_order
from combband.io.tables import LabelledTable

type _LabelKey = tuple[str, ...]


def match_columns(
    table: LabelledTable,
    items: Sequence[Hashable],
    order: str | None = None,
    syntax: str = "python",
) -> list[int] | None:
    """Return the index of each item's column, or None if the columns are in order already."""
    reject_ambiguous_row_labels(table, items)
    row_count, column_count = table.numbers.shape
    if column_count != len(items):
        raise ValueError(
            f"{table.source} must have one column for each of the {len(items)} items, got "
            f"{column_count}.{describe_excluded_columns(table)}"
        )
    if (
        row_count == column_count > 1
        and has_all_item_labels(table.row_labels or [], items)
        and not isinstance(items, range)
        and not has_all_item_labels(table.labels or [], items)
    ):
        raise ValueError(f"{table.source} has a row for each item; transpose it.")
    return match_values(table.numbers, table.labels, items, table.source, order, syntax)


def reject_ambiguous_row_labels(table: LabelledTable, items: Sequence[Hashable]) -> None:
    """Raise ValueError if a column parsed as decimals, such as 0,1, also labels the items."""
    cells = table.possible_row_labels
    if not cells or len(table.lines) != len(items):
        return
    if len(set(find_item_indices(cells, items)) - {None}) == len(cells):
        raise ValueError(
            f"{table.source}, row {table.lines[0]}, column {table.columns[0]}: {cells[0]!r} may be "
            "the label of an item or a number with a decimal comma. If the column holds labels, "
            "make it the first column, with the header 'label'; if it holds numbers, use "
            f"{table.text_format.format_option('decimal', ',')}."
        )


def match_values(
    values: NDArray[Any],
    labels: Sequence[str] | None,
    items: Sequence[Hashable],
    source: str,
    order: str | None,
    syntax: str,
) -> list[int] | None:
    """Return each item's index on the last axis of `values`, by label or else by `order`."""
    indices = _match_labels(labels, items, source) if labels else None
    return resolve_order(values, items, source, order, syntax) if indices is None else indices


def match_header(
    table: LabelledTable, items: Iterable[Hashable] | None
) -> tuple[NDArray[Any], Iterable[Hashable] | None]:
    """Return the rows of an action list and its items: `items`, or else those of the header.

    A header that uses other names than `items` is replaced; one that reorders them is matched.
    """
    rows, labels = table.numbers, table.labels
    if not labels or labels == list(map(str, range(len(labels)))):
        return rows, items
    if items is None:
        return rows, labels
    items = tuple(items)
    if len(items) != len(labels) or all(
        item in (None, index) for index, item in enumerate(find_item_indices(labels, items))
    ):
        return rows, items
    indices = _match_labels(labels, items, table.source)
    return rows if indices is None else rows[:, indices], items


def describe_excluded_columns(table: LabelledTable) -> str:
    """Return a sentence that lists the non-numeric columns, or "" if there are none."""
    return f" Columns without numbers: {', '.join(table.set_aside)}." if table.set_aside else ""


def find_item_indices(labels: Sequence[str], items: Sequence[Hashable]) -> list[int | None]:
    """Return the index of the item that each label names, if any."""
    if list(labels) == [str(item) for item in items]:
        return list(range(len(items)))
    index_by_key = _index_item_spellings(items)

    def find_item_index(label: str) -> int | None:
        integer_label = re.sub(r"(?<=\d)\.0\b", "", label)  # pandas turns 7 into 7.0
        keys = (
            _make_exact_key(label),
            _make_token_key(label),
            _make_exact_key(integer_label),
            _make_token_key(integer_label),
        )
        return next((index_by_key[key] for key in keys if key in index_by_key), None)

    return list(map(find_item_index, labels))


def has_all_item_labels(labels: Sequence[str], items: Sequence[Hashable]) -> bool:
    """Return whether `labels` name every item and are not just an index sequence."""
    return not is_index_sequence(labels, 1) and len(
        {*find_item_indices(labels, items)} - {None}
    ) == len(items)


def _match_labels(
    labels: Sequence[str], items: Sequence[Hashable], source: str
) -> list[int] | None:
    """Return each item's index in `labels`, or None if the labels are to be ignored."""
    item_indices = find_item_indices(labels, items)
    indices = {item: k for k, item in enumerate(item_indices) if item is not None}
    if len(indices) == len(items):
        return [indices[i] for i in range(len(items))]
    is_named = not isinstance(items, range) and not all(isinstance(item, tuple) for item in items)
    # Labels are ignored if they are a row index, or if the items have no names to match.
    if is_index_sequence(labels, 1) or not (is_named or _has_any_pair_label(labels, items)):
        return None
    invalid_index = next(
        k for k, item in enumerate(item_indices) if item is None or indices[item] != k
    )
    missing_item = next(item for i, item in enumerate(items) if i not in indices)
    reason = "not one of them" if item_indices[invalid_index] is None else "repeated"
    raise ValueError(
        f"{source}: the labels do not match the items: {labels[invalid_index]!r} is "
        f"{reason}, and {missing_item!r} is missing."
    )


def _has_any_pair_label(labels: Sequence[str], items: Sequence[Hashable]) -> bool:
    """Return whether a label names a tuple item, ignoring case."""
    if isinstance(items, range):
        return False
    index_by_key = {
        tuple(token.casefold() for token in key) for key in _index_item_spellings(items)
    }
    folded = [label.casefold() for label in labels]
    return any(item is not None for item in find_item_indices(labels, items)) or any(
        _make_token_key(label) in index_by_key or _make_exact_key(label) in index_by_key
        for label in folded
    )


def get_display_labels(
    items: Sequence[Hashable], labels: Sequence[str] | None
) -> Sequence[Hashable]:
    """Return `items`, or `labels` if the items are only indices and the labels name them."""
    if labels is None or not isinstance(items, range) or is_index_sequence(labels, 1):
        return items
    return items if set(labels) == set(map(str, items)) else labels


def _index_item_spellings(items: Sequence[Hashable]) -> dict[_LabelKey, int]:
    """Map each unambiguous spelling to its item's index: (a, b, 0) may be a-b or b-a."""
    pairs = {item[:2] for item in items if isinstance(item, tuple) and len(item) > 1}
    is_undirected = not any(u != v and (v, u) in pairs for u, v in pairs)

    def generate_keys(item: Hashable) -> Iterator[_LabelKey]:
        yield _make_exact_key(str(item).strip())
        if isinstance(item, tuple) and len(item) > 1:
            u, v, *rest = item
            for endpoints in [(u, v), (v, u)][: 1 + is_undirected]:
                yield _make_token_key(" ".join(map(str, endpoints)))
                yield _make_token_key(" ".join(map(str, [*endpoints, *rest])))
            if isinstance(u, int) and isinstance(v, str):  # a named item of a product's factor
                yield _make_exact_key(v)

    entries = [(key, i) for i, item in enumerate(items) for key in set(generate_keys(item))]
    key_counts = Counter(key for key, _ in entries)
    return {key: i for key, i in entries if key_counts[key] == 1}


def _make_exact_key(text: str) -> _LabelKey:
    return "", normalize("NFC", text)  # macOS writes decomposed accents


def _make_token_key(text: str) -> _LabelKey:
    return tuple(re.findall(r"[^\W_]+", normalize("NFC", text)))
