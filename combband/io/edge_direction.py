"""Detection of directed edge lists, and of undirected edges listed in both directions."""

import re
from collections import Counter, defaultdict
from typing import Any

from combband.io.graph_records import EdgeRecord
from combband.io.text_format import TextFormat

_DIRECTIONS = {"directed": True, "undirected": False, "mutual": False}
_DIRECTED_COMMENT = re.compile(r"^[#%]+\s*(directed|asym)\b", re.IGNORECASE | re.MULTILINE)
_MIRRORED_FRACTION = 0.8  # of the edges; below it, reversed rows are parallel edges


def resolve_direction(
    edges: list[EdgeRecord], head: str, source: str, directed: bool | None, text_format: TextFormat
) -> tuple[list[EdgeRecord], bool]:
    """Return the edges and whether they are directed. `head` is the first lines of the file."""
    directed_option, undirected_option = (
        text_format.format_option("directed", value) for value in (True, False)
    )
    if directed is None:
        directions = _parse_direction_attributes(edges)
        if len(directions) > 1:
            raise ValueError(
                f"{source} has both directed and undirected edges. Use {directed_option} to read "
                f"every row as one arc, or {undirected_option} to ignore the directions."
            )
        if not directions and (comment := _DIRECTED_COMMENT.search(head)):
            raise ValueError(
                f"{source} has the comment {comment[0]!r}. Use {directed_option} to read its rows "
                f"as arcs, or {undirected_option} to ignore the directions."
            )
        if directions == {True}:
            return edges, True
    if directed:
        return edges, True
    if not _has_mirrored_edges(edges):
        return edges, False
    if directed is None:
        raise ValueError(
            f"{source} lists its edges in both directions. Use {directed_option} to read each row "
            f"as an arc, or {undirected_option} to read the two rows of a pair as one undirected "
            "edge."
        )
    return _merge_reversed_edges(edges, source, directed_option), False


def _parse_direction_attributes(edges: list[EdgeRecord]) -> set[bool]:
    """Read a column of Directed and Undirected, as Gephi's Type, or a boolean one, `directed`."""
    directions: set[bool | None] = set()
    for edge in edges:
        for name, value in edge.data.items():
            if name.lower() == "directed" and value in (0, 1):
                directions.add(bool(value))
            elif isinstance(value, str) and re.search("type|direct", name, re.IGNORECASE):
                directions.add(_DIRECTIONS.get(value.lower()))
    return {direction for direction in directions if direction is not None}


def _has_mirrored_edges(edges: list[EdgeRecord]) -> bool:
    counts = Counter(edge[:2] for edge in edges if edge.source != edge.target)
    mirrored_count = sum(min(count, counts[pair[::-1]]) for pair, count in counts.items())
    return mirrored_count >= _MIRRORED_FRACTION * counts.total() > 0


def _merge_reversed_edges(
    edges: list[EdgeRecord], source: str, directed_option: str
) -> list[EdgeRecord]:
    """Keep the first row of each pair, whose attributes must be equal."""
    unpaired: dict[tuple[Any, Any], list[dict[str, Any]]] = defaultdict(list)
    merged = []
    for edge in edges:
        data = {name: value for name, value in edge.data.items() if name.lower() != "id"}
        reverse = unpaired[edge.target, edge.source]
        if edge.source == edge.target or not reverse:
            unpaired[edge.source, edge.target].append(data)
            merged.append(edge)
        elif data in reverse:
            reverse.remove(data)
        else:
            raise ValueError(
                f"{source}: {edge.source} - {edge.target} has {data} in one direction and "
                f"{reverse[0]} in the other. Use {directed_option} for arcs, or write parallel "
                "edges in the same direction."
            )
    return merged
