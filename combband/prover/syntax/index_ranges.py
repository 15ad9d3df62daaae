"""The indices and limits that the scripts of a LaTeX sum, product or maximum state."""

from collections.abc import Sequence
from typing import NamedTuple

from combband.prover.syntax.clauses import Chain, make_integer_range_node
from combband.prover.syntax.name_resolution import iterate_nodes
from combband.prover.syntax.syntax_tree import (
    MAX_NESTING,
    SYMBOLS,
    Node,
    make_integer_node,
    make_offset_node,
)


class IndexRange(NamedTuple):
    """An index and both its limits, or no limits if they are not stated."""

    name: str
    limits: tuple[Node, ...]


def _exclude_limit(limit: Node, relation: str, direction: int) -> Node:
    """Return the nearest admissible integer to a strict lower (1) or upper (-1) limit."""
    if relation == "<=":
        return limit
    if any(
        a.kind in ("divide", "power", "call") or (a.kind == "number" and a.value.q > 1)
        for a in limit.iterate_nodes()
    ):
        limit = Node("call", limit.span, (limit,), "floor" if direction > 0 else "ceiling")
    return make_offset_node(limit, direction)


def _read_ranges(
    chains: Sequence[Chain], upper_limit: Node | None
) -> list[tuple[Node, tuple[Node, ...]]]:
    """Return each index with its limits, or [] if the scripts have no known form."""
    operands = [a for chain in chains for a in chain.operands]
    relations = [a for chain in chains for a in chain.relations]
    one = make_integer_node(1, operands[0].span)
    if len(chains[0].relations) == 1 and relations == ["=="] and len(chains) > 1:
        values = make_integer_range_node(operands[1:])  # i = 1, ..., n
        return [(operands[0], values.children)] if values and not upper_limit else []
    if relations == ["=="] and upper_limit:
        return [(index, (operands[-1], upper_limit)) for index in operands[:-1]]
    if not relations:
        return [(index, (one, upper_limit) if upper_limit else ()) for index in operands]
    if upper_limit:
        return []
    if relations == ["in"] and chains[-1].relations and operands[-1].kind == "integer_range":
        return [(index, operands[-1].children) for index in operands[:-1]]
    if not set(relations) <= {"<", "<="}:
        return []
    if len(relations) == 1 and chains[-1].relations:
        hi = _exclude_limit(operands[-1], relations[0], -1)
        return [(index, (one, hi)) for index in operands[:-1]]
    lo, hi = (
        _exclude_limit(operands[0], relations[0], 1),
        _exclude_limit(operands[-1], relations[-1], -1),
    )
    if len(chains) > 1:  # 1 <= i, j <= n
        is_shared = len(relations) == 2 and chains[0].relations and chains[-1].relations
        return [(index, (lo, hi)) for index in operands[1:-1]] if is_shared else []
    # In 1 <= i < j <= n, j is the outer index, and i runs up to it.
    return [
        (operands[k], (lo, _exclude_limit(operands[k + 1], relations[k], -1)))
        for k in range(len(relations) - 1, 0, -1)
    ]


def build_index_ranges(
    kind: str, chains: Sequence[Chain], upper_limit: Node | None, body: Sequence[Node]
) -> list[IndexRange]:
    """Return the ranges, outermost first, that a subscript `chains` and `upper_limit` state."""
    span = chains[0].span.extend_to(chains[-1].span)
    ranges = _read_ranges(chains, upper_limit)
    for limit in iterate_nodes([a for _, limits in ranges for a in limits], "infinity"):
        raise limit.span.build_error(f"an infinite {kind} is not supported.")
    if not 0 < len(ranges) <= MAX_NESTING // 10 or any(a.kind != "name" for a, _ in ranges):
        raise span.build_error(
            rf"the range {span} is not supported. Write _{{t=1}}^T, _{{t \in [T]}} or _{{s < t}}."
        )
    subscripts = [a for node in iterate_nodes(body, *SYMBOLS) for a in node.children]
    subscript_names = set().union(*(a.get_free_names() for a in subscripts))
    is_bounded = any(set(chain.relations) & {"<", "<="} for chain in chains)
    for index, _ in ranges:
        is_integer = index.value in subscript_names or index.value in tuple("ijklmn")
        if kind in ("maximum", "minimum") and is_bounded and not is_integer:
            raise span.build_ambiguity_error(
                rf"integers, as in {index.span} \in [n]", "reals, which is not supported"
            )
    return [IndexRange(index.value, limits) for index, limits in ranges]
