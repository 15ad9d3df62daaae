"""The order of a graph's edges in its file, which networkx does not preserve."""

import json
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from combband.io.text_format import format_option

# A graph attribute is preserved by copies and subgraphs; as a string, it is serializable.
FILE_ORDER_ATTRIBUTE = "file_edge_order"


class AmbiguousOrderError(ValueError):
    """Unlabelled values may follow a graph's file or its items, and the two orders differ."""


class EdgeItems(tuple[Any, ...]):
    """The edges of a graph, with the serialized edges of the file that it was read from."""

    file_edges: str | None = None

    @cached_property
    def file_indices(self) -> list[int]:
        """For each edge, its index among these edges in the order of the file."""
        rows: dict[tuple[str, ...], int] = {}
        file_edges = list(enumerate(json.loads(self.file_edges or "[]")))
        for is_reversed in (False, True):
            for row, (source, target, key) in file_edges:
                endpoints = (target, source) if is_reversed else (source, target)
                rows.setdefault((*endpoints, key), row)
                rows.setdefault(endpoints, row)
        row_indices = [rows.get(tuple(map(str, edge)), -1) for edge in self]
        if -1 in row_indices:  # the graph was built or edited in code
            return list(range(len(self)))
        indices: list[int] = np.argsort(np.argsort(row_indices, kind="stable")).tolist()
        return indices


class ProductItems(tuple[Any, ...]):
    """The items (k, item) of a product, with the items of each factor k."""

    factor_items: Sequence[Sequence[Hashable]] = ()


def join_items(factor_items: Sequence[Sequence[Hashable]]) -> ProductItems:
    """Return the items (k, item) of a product whose factor k has `factor_items[k]`."""
    items = ProductItems((k, item) for k, factor in enumerate(factor_items) for item in factor)
    items.factor_items = factor_items
    return items


def serialize_edges(edges: Iterable[tuple[Hashable, Hashable, Hashable]]) -> str:
    """Return (source, target, key) triples as a JSON list of strings."""
    return json.dumps([(str(source), str(target), str(key)) for source, target, key in edges])


def require_valid_order(order: str | None) -> None:
    """Raise ValueError unless `order` is None, "file" or "items"."""
    if order not in (None, "file", "items"):
        raise ValueError(f'order must be "file" or "items", got {order!r}.')


def resolve_order(
    values: NDArray[Any], items: Sequence[Hashable], source: str, order: str | None, syntax: str
) -> list[int] | None:
    """Return each item's index on the last axis of unlabelled `values`; None for the identity.

    Raises
    ------
    AmbiguousOrderError
        If `order` is None, and the order of a graph's file would give an item another value.
    """
    if order == "items" or not isinstance(items, EdgeItems | ProductItems):
        return None
    indices = _get_file_indices(items)
    if order == "file":
        return indices
    permuted_indices = (i for i, index in enumerate(indices) if index != i)
    i = next(
        (i for i in permuted_indices if np.any(values[..., i] != values[..., indices[i]])), None
    )
    if i is None:
        return None
    is_flag = syntax.startswith("--")
    file_option, items_option = (
        format_option("order", value, "--" if is_flag else syntax) for value in ("file", "items")
    )
    attribute = {"toml": ' ({edge = "NAME"})'}.get(syntax, " (--point edge:NAME)" * is_flag)
    raise AmbiguousOrderError(
        f"{source} does not label its values by edge, and the order is ambiguous: the edge "
        f"{items[i]} is number {indices[i] + 1} in the graph's file, but item number {i + 1}. "
        f"Use {file_option} if the values follow the graph's file, or {items_option} if they "
        "follow the items. Or label the values (A-B, or columns source and target), or keep them "
        f"in an edge attribute{attribute}."
    )


def _get_file_indices(items: Sequence[Hashable]) -> list[int]:
    if isinstance(items, EdgeItems):
        return items.file_indices
    if not isinstance(items, ProductItems):
        return list(range(len(items)))
    indices: list[int] = []
    for factor in items.factor_items:
        offset = len(indices)
        indices += [offset + index for index in _get_file_indices(factor)]
    return indices
