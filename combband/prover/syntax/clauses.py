"""Formulas from chains of comparisons: lists, set membership, ellipses and quantifiers.

Besides the kinds of `syntax_tree`, an operand may be an "ellipsis" or "infinity", or a set:
"interval" (its value is both brackets), "integer_range", "finite_set", "number_set" (its value
is "integer" or "real", and a relation to 0), "set_power" or "set_difference".
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from combband.prover.syntax.syntax_tree import (
    SYMBOLS,
    Node,
    Span,
    make_integer_node,
    make_offset_node,
)

GENERATED_INDEX = "$index"  # no user can write this name
_REVERSED_RELATIONS = {">": "<", ">=": "<="}


class Chain(NamedTuple):
    """Operands joined by relations. `separator` is the connective before it, or ""."""

    separator: str
    operands: list[Node]
    relations: list[str]

    @property
    def span(self) -> Span:
        """The source of the whole chain."""
        return self.operands[0].span.extend_to(self.operands[-1].span)

    @property
    def is_range_condition(self) -> bool:
        """Whether this only names or bounds variables, as `x > 0` and `1 <= k <= n` do."""
        return "in" in self.relations or all(
            a.kind in SYMBOLS or not any(n.kind in SYMBOLS for n in a.iterate_nodes())
            for a in self.operands
        )


def make_comparison_node(left: Node, relation: str, right: Node) -> Node:
    """Return a "compare" node, with > and >= reversed."""
    span = left.span.extend_to(right.span)
    if relation in _REVERSED_RELATIONS:
        return Node("compare", span, (right, left), _REVERSED_RELATIONS[relation])
    return Node("compare", span, (left, right), relation)


def _make_conditional_node(connective: str, conditions: list[Node], body: list[Node]) -> Node:
    span = body[0].span
    parts = (Node("and", span, tuple(conditions)), Node("and", span, tuple(body)))
    return Node("conditional", span, parts, connective)


def _quantify_range(lo: Node, hi: Node, body: list[Node]) -> Node:
    """Return `body` for each value of GENERATED_INDEX from `lo` to `hi`."""
    index = Node("name", hi.span, value=GENERATED_INDEX)
    conditions = _expand_membership(index, Node("integer_range", hi.span, (lo, hi)))
    declarations = [Node("bound", hi.span, (index,)), Node("length", hi.span, (hi,))]
    return _make_conditional_node("forall", [*declarations, *conditions], body)


def generalise_ellipsis(first_items: Sequence[Node], last: Node) -> tuple[Node, Node, Node]:
    """Return the general item of `a_1, a_2, ..., a_n`, in GENERATED_INDEX, and both limits."""
    index = Node("name", last.span, value=GENERATED_INDEX)

    def replace_subscript(node: Node, old: Node, new: Node) -> Node:
        if node.kind in SYMBOLS and old in node.children:
            children = tuple(new if child == old else child for child in node.children)
            return replace(node, kind="element", children=children)
        return replace(node, children=tuple(replace_subscript(c, old, new) for c in node.children))

    def list_subscripts(node: Node) -> list[Node]:
        return [c for n in node.iterate_nodes() if n.kind in SYMBOLS for c in n.children]

    first_subscripts = list_subscripts(first_items[0]) if first_items else []
    pairs = zip(first_subscripts, list_subscripts(last), strict=False)
    for lo, hi in [(a, b) for a, b in pairs if a != b and a.kind == "number"][:1]:
        template = replace_subscript(last, hi, index)
        if all(
            replace_subscript(item, make_offset_node(lo, offset), index) == template
            for offset, item in enumerate(first_items)
        ):
            return template, lo, hi
    raise last.span.build_error(
        "an ellipsis is read only between items that differ in a consecutive subscript, "
        r"as in a_1, \dots, a_n. Write a sum, a product or a general term."
    )


def make_integer_range_node(items: Sequence[Node]) -> Node | None:
    """Return the range `1, 2, ..., n` that `items` spell, or None."""
    if len(items) > 1 and items[-1].kind == "ellipsis":
        items = [*items, Node("infinity", items[-1].span)]
    if len(items) < 3 or items[-2].kind != "ellipsis":
        return None
    if any(b != make_offset_node(a, 1) for a, b in pairwise(items[:-2])):
        raise items[0].span.build_error("a range with an ellipsis must have a step of 1.")
    return Node("integer_range", items[0].span, (items[0], items[-1]))


def _is_infinite(node: Node, sign: int) -> bool:
    if node.kind == "negate":
        return _is_infinite(node.children[0], -sign)
    return node.kind == "infinity" and sign > 0


def _expand_relation(left: Node, relation: str, right: Node) -> list[Node]:
    if relation == "in":
        return _expand_membership(left, right)
    node = make_comparison_node(left, relation, right)
    lesser, greater = node.children
    if node.value == "<" and _is_infinite(lesser, -1) != _is_infinite(greater, 1):
        return [Node("real", node.span, (lesser if _is_infinite(greater, 1) else greater,))]
    return [node]


def _expand_membership(item: Node, collection: Node) -> list[Node]:
    """Return the formulas that say that `item` is in `collection`."""
    span, parts = item.span, collection.children
    match collection.kind:
        case "interval":
            opening, closing = collection.value
            return [
                *_expand_relation(parts[0], "<=" if opening == "[" else "<", item),
                *_expand_relation(item, "<=" if closing == "]" else "<", parts[1]),
            ]
        case "integer_range":
            return [
                *(Node("integer", span, (a,)) for a in (item, *parts) if a.kind in SYMBOLS),
                make_comparison_node(parts[0], "<=", item),
                *[make_comparison_node(item, "<=", parts[1])] * (parts[1].kind != "infinity"),
            ]
        case "finite_set":
            equations = tuple(make_comparison_node(item, "==", a) for a in parts)
            return [Node("or", span, equations)]
        case "number_set":
            sort, relation = collection.value
            bound = _expand_relation(item, relation, make_integer_node(0, span)) if relation else []
            return [Node(sort, span, (item,)), *bound]
        case "set_difference" if parts[1].kind == "finite_set":
            exclusions = [make_comparison_node(item, "!=", a) for a in parts[1].children]
            return [*_expand_membership(item, parts[0]), *exclusions]
        case "set_power" if item.kind in SYMBOLS and parts[1].kind in ("name", "number"):
            index = Node("name", span, value=GENERATED_INDEX)
            entry = Node("element", span, (*item.children, index), item.value)
            body = _expand_membership(entry, parts[0])
            return [_quantify_range(make_integer_node(1, span), parts[1], body)]
    raise collection.span.build_error(
        f"the set {collection.span} is not supported. Write an interval, a range of integers, "
        "a finite set, or the reals, integers or natural numbers."
    )


def _expand_monotone_chain(chain: Chain) -> list[Node]:
    """Return the formulas of `0 < a_1 <= a_2 <= ... <= a_n <= B`."""
    operands, relations = chain.operands, chain.relations
    gap = [a.kind for a in operands].index("ellipsis")
    if not 0 < gap < len(relations):
        raise operands[gap].span.build_error("an ellipsis needs an item on each side.")
    last = operands[gap + 1]
    start = next((k for k in range(gap) if operands[k].value == last.value), gap - 1)
    start += operands[start].kind != last.kind
    template, lo, hi = generalise_ellipsis(operands[start:gap], last)
    if len(set(relations[start : gap + 1])) > 1:
        raise operands[gap].span.build_error("the relations around an ellipsis must be equal.")
    index = Node("name", last.span, value=GENERATED_INDEX)
    successor = template.replace_nodes(index, make_offset_node(index, 1))
    step = make_comparison_node(template, relations[gap], successor)
    return [
        Node("length", last.span, (hi,)),
        *_expand_chain(Chain("", operands[: start + 1], relations[:start])),
        _quantify_range(lo, make_offset_node(hi, -1), [step]),
        *_expand_chain(Chain("", operands[gap + 1 :], relations[gap + 1 :])),
    ]


def _expand_chain(chain: Chain) -> list[Node]:
    if any(a.kind == "ellipsis" for a in chain.operands):
        return _expand_monotone_chain(chain)
    operands, formulas = list(chain.operands), []
    for k, relation in enumerate(chain.relations):
        formulas += _expand_relation(operands[k], relation, operands[k + 1])
        if relation == "in" and k > 0:  # a < b \in S puts both in S
            formulas += [p for a in operands[:k] for p in _expand_membership(a, operands[k + 1])]
    return formulas


def _expand_shared_chain(
    before: Chain | None, items: list[Node], after: Chain | None
) -> list[Node]:
    """Return the formulas of `0 < a, b, c < 1`, where `items` are a, b and c."""

    def expand_item(item: Node) -> list[Node]:
        left, right = before.operands[:-1] if before else [], after.operands[1:] if after else []
        relations = [*(before.relations if before else ()), *(after.relations if after else ())]
        return _expand_chain(Chain("", [*left, item, *right], relations)) or [
            Node("bound", item.span, (item,))
        ]

    for item in items if len(items) > 1 else ():
        if not any(a.kind in (*SYMBOLS, "ellipsis") for a in item.iterate_nodes()):
            raise item.span.build_error(
                f"expected a variable in a list, but found {item.span}. "
                "A number may not contain a comma."
            )
    formulas: list[Node] = []
    while "ellipsis" in (kinds := [a.kind for a in items[:-1]]):
        gap = kinds.index("ellipsis")
        start = next((k for k in range(gap) if items[k].value == items[gap + 1].value), 0)
        template, lo, hi = generalise_ellipsis(items[start:gap], items[gap + 1])
        body = [replace(p, kind="real") if p.kind == "bound" else p for p in expand_item(template)]
        formulas += [p for item in items[:start] for p in expand_item(item)]
        formulas.append(_quantify_range(lo, hi, body))
        items = items[gap + 2 :]
    if len(items) > 1 and items[-1].kind == "ellipsis":  # a_1, a_2, ... has no last entry
        index = Node("name", items[0].span, value=GENERATED_INDEX)
        first = items[0]
        template, lo, _ = generalise_ellipsis(items[:-1], replace(first, children=(index,)))
        conditions = [Node("bound", index.span, (index,)), make_comparison_node(lo, "<=", index)]
        body = [replace(p, kind="real") if p.kind == "bound" else p for p in expand_item(template)]
        return [*formulas, _make_conditional_node("forall", conditions, body)]
    return [*formulas, *(p for item in items for p in expand_item(item))]


def _shares_bounds(before: Chain, after: Chain) -> bool:
    """Return whether two chains have the form `0 < a` and `b < 1`."""
    return (
        len(before.relations) == len(after.relations) == 1
        and before.operands[0].kind not in SYMBOLS
        and not before.operands[0].get_free_names()
        and before.operands[1].kind in SYMBOLS
        and after.operands[0].kind in SYMBOLS
        and before.operands[1] != after.operands[0]
        and before.relations[0][0] == after.relations[0][0] == "<"
    )


def _expand_list(chains: Sequence[Chain], notes: list[str], is_binding: bool = False) -> list[Node]:
    """Return the formulas of chains joined by commas or `and`. With `is_binding`, declare them."""
    formulas: list[Node] = []
    position = 0
    while position < len(chains):
        first, end = chains[position], position + 1
        while end < len(chains) and chains[end].separator == "," and not chains[end].relations:
            end += 1
        following = chains[end] if end < len(chains) and chains[end].separator == "," else None
        items = [chain.operands[0] for chain in chains[position + 1 : end]]
        if first.relations == ["=="] and (
            values := make_integer_range_node([first.operands[1], *items[:3]])
            or make_integer_range_node([first.operands[1], *items[:2]])
        ):
            subjects = first.operands[:1]
            formulas += _expand_membership(subjects[0], values)
            end = position + 3 + [a.kind for a in items].index("ellipsis")
        elif not first.relations:
            subjects = [*first.operands, *items, *(following.operands[:1] if following else ())]
            formulas += _expand_shared_chain(None, subjects, following)
            end += bool(following)
        elif following and _shares_bounds(first, following):
            subjects = [first.operands[1], *items, following.operands[0]]
            formulas += _expand_shared_chain(first, subjects, following)
            notes.append(
                f"In {first.span.extend_to(following.span)}, both bounds apply to each variable."
            )
            end += 1
        elif items and not following:
            subjects = [first.operands[-1], *items]
            formulas += _expand_shared_chain(first, subjects, None)
        else:
            names = [a for a in first.operands if a.kind == "name"]
            subjects = first.operands[1:-1] or names[:1]
            formulas += _expand_chain(first)
            end = position + 1
        formulas += [
            Node("bound", a.span, (a,)) for a in subjects if is_binding and a.kind == "name"
        ]
        position = end
    for node in formulas:
        if node.kind == "bound" and not (is_binding and node.children[0].kind in SYMBOLS):
            problem = f"expected a comparison such as <= after {node.span}."
            raise node.span._replace(start=node.span.end).build_error(problem)
    return formulas


def build_formulas(chains: Sequence[Chain], notes: list[str]) -> list[Node]:
    """Return the formulas that `chains` assert, and append any warning to `notes`.

    The separators are ",", "and", "gap" (wide space or a line break), ":", "implies", and
    "forall", "if" and "where", which start the conditions.
    """
    separators = [chain.separator for chain in chains]

    def split_at(position: int, connective: str, is_prefix: bool) -> list[Node]:
        head, tail = list(chains[:position]), list(chains[position:])
        head[0], tail[0] = head[0]._replace(separator=""), tail[0]._replace(separator="")
        conditions, body = (head, tail) if is_prefix else (tail, head)
        if any(chain.separator in ("implies", ":") for chain in conditions):
            raise conditions[0].span.build_error("a condition may not contain an implication.")
        expanded = _expand_list(conditions, notes, is_binding=connective == "forall")
        return [_make_conditional_node(connective, expanded, build_formulas(body, notes))]

    if separators[0] in ("forall", "if", "where"):
        ends = [k for k, separator in enumerate(separators) if separator in (":", "implies")]
        if len(chains) == 1 or not any(chain.relations for chain in chains[:-1]):
            return _expand_list(chains, notes, is_binding=True)
        return split_at(ends[0] if ends else len(chains) - 1, separators[0], is_prefix=True)
    if separators.count("implies") > 1 or ":" in separators:
        span = chains[-1].span
        raise span.build_error("a formula may have one implication, and ':' needs a quantifier.")
    for position, separator in enumerate(separators):
        if separator in ("forall", "if", "where"):
            return split_at(position, separator, is_prefix=False)
    if "implies" in separators:
        return split_at(separators.index("implies"), "if", is_prefix=True)
    # Papers append the range of a claim to it: f(x) <= g(x), \quad x > 0.
    for position in range(1, len(chains)):
        previous = chains[position - 1]
        if (
            separators[position] in (",", "gap")
            and previous.relations
            and not previous.is_range_condition
            and not (chains[-1].relations and _shares_bounds(previous, chains[-1]))
            and any(chain.relations for chain in chains[position:])
            and all(chain.is_range_condition for chain in chains[position:])
        ):
            return split_at(position, ",", is_prefix=False)
    return _expand_list(chains, notes)
