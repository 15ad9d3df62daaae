"""The roles of a claim's names: which are sequences, which are indices, and which are integers."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from combband.prover.syntax.syntax_tree import BINDERS, SYMBOLS, Node

INDEX_LETTERS = frozenset("ijklmnst")


def list_arithmetic_names(node: Node) -> list[str]:
    """Return the names in `node` outside calls and subscripts, as n but not x in n + floor(x)."""
    if node.kind == "name":
        return [node.value]
    if node.kind == "call" and node.value not in ("min", "max"):
        return []
    if node.kind in (*SYMBOLS, *BINDERS):
        return []
    return [name for child in node.children for name in list_arithmetic_names(child)]


def iterate_nodes(formulas: Sequence[Node], *kinds: str) -> Iterator[Node]:
    """Yield the nodes of `formulas` whose kind is one of `kinds`."""
    return (node for p in formulas for node in p.iterate_nodes() if node.kind in kinds)


def _list_declared_names(formulas: Sequence[Node], *kinds: str) -> set[str]:
    operands = (node.children[0] for node in iterate_nodes(formulas, *kinds))
    return {a.value for a in operands if a.kind == "name"}


def find_limit_names(formulas: Sequence[Node]) -> set[str]:
    """Return the names in the limits of the sums, products and maxima of `formulas`."""
    limits = (a for node in iterate_nodes(formulas, *BINDERS) for a in node.children[1:])
    return {name for limit in limits for name in list_arithmetic_names(limit)}


def find_index_names(formulas: Sequence[Node]) -> set[str]:
    """Return the names in the indices of the sequences of `formulas`."""
    indices = (a for node in iterate_nodes(formulas, "element") for a in node.children)
    return {name for index in indices for name in list_arithmetic_names(index)}


def find_integer_names(formulas: Sequence[Node], hypotheses: Sequence[Node]) -> set[str]:
    """Return the names that are limits or indices, or that a hypothesis declares as integers."""
    conditions = [node.children[0] for node in iterate_nodes(formulas, "conditional")]
    declared = _list_declared_names([*hypotheses, *conditions], "integer")
    implied = set[str]()
    for p in formulas:
        implied |= (find_limit_names([p]) | find_index_names([p])) & p.get_free_names()
    return declared | (implied - _list_declared_names(hypotheses, "real"))


def _split_double_subscript(node: Node) -> tuple[Node, ...]:
    """Return the subscripts of `node`, reading a_{ij} as a_{i,j}."""
    first = node.children[0]
    is_word = first.kind == "multiply" and all(a.kind == "name" for a in first.children)
    return first.children if is_word and len(node.children) == 1 else node.children


def _find_sequences(
    claim: Sequence[Node], hypotheses: Sequence[Node], integers: Collection[str]
) -> set[str]:
    formulas = [*claim, *hypotheses]
    subscripts: dict[str, set[Node]] = defaultdict(set)
    for node in iterate_nodes(formulas, "subscripted", "element"):
        subscripts[node.value].update(_split_double_subscript(node))
    sequences = {node.value for node in iterate_nodes(formulas, "element")}
    indices = {node.value for node in iterate_nodes(formulas, *BINDERS)}
    integers = {*integers, *find_integer_names(formulas, hypotheses)}
    claim_names = {node.value for node in iterate_nodes(claim, "name")}
    indices |= _list_declared_names(hypotheses, "bound") & INDEX_LETTERS - claim_names
    # A stem with several subscripts is a sequence if one of them may equal another.
    general_names = {*integers, *(INDEX_LETTERS - claim_names)}
    for _ in range(len(subscripts) + 1):  # an index of a sequence makes other stems sequences
        previous_count = len(sequences) + len(indices)
        for stem, items in subscripts.items():
            names = set().union(*(a.get_free_names() for a in items))
            has_expression = any(
                a.kind not in ("name", "number") and a.get_free_names() for a in items
            )
            if names & indices or has_expression or (len(items) > 1 and names & general_names):
                sequences.add(stem)
            if stem in sequences:
                indices |= names & INDEX_LETTERS
        if len(sequences) + len(indices) == previous_count:
            break
    return sequences


def _format_subscript(node: Node) -> str:
    if node.kind == "number" and node.value.q == 1:
        return str(node.value)
    if node.kind in ("name", "constant"):
        return str(node.value)
    source = node.span.text[node.span.start : node.span.end]
    for sign, word in (("+", " plus "), ("-", " minus "), ("/", " over "), ("^", " to ")):
        source = source.replace(sign, word)
    return "_".join(re.findall("[A-Za-z0-9]+", source))


def resolve_subscripts(
    claim: Sequence[Node], hypotheses: Sequence[Node], integers: Collection[str]
) -> tuple[list[Node], list[Node]]:
    """Return `claim` and `hypotheses` with each "subscripted" node as an "element" or a "name"."""
    sequences = _find_sequences(claim, hypotheses, integers)

    def resolve_node(node: Node) -> Node:
        if node.kind != "subscripted":
            return replace(node, children=tuple(map(resolve_node, node.children)))
        subscripts = _split_double_subscript(node)
        if node.value in sequences:
            return replace(node, kind="element", children=tuple(map(resolve_node, subscripts)))
        name = "_".join([node.value, *map(_format_subscript, subscripts)])
        return Node("name", node.span, value=name)

    resolved = [*map(resolve_node, claim)], [*map(resolve_node, hypotheses)]
    _validate_symbols([*resolved[0], *resolved[1]], integers)
    return resolved


def _validate_symbols(formulas: Sequence[Node], integers: Collection[str]) -> None:
    """Raise ParseError for what may be a call of an unknown function, or has two index counts."""
    applications = list(iterate_nodes(formulas, "applied"))
    applied_ids = {id(node.children[0]) for node in applications}
    symbols = list(iterate_nodes(formulas, "name", "element"))
    variables = {*integers, *(a.value for a in symbols if id(a) not in applied_ids)}
    for node in applications:
        head, bracket = node.children[0], node.value
        if head.value not in variables:
            raise node.span.build_ambiguity_error(
                rf"the product {head.span} \cdot {bracket}",
                f"a function {head.span}, which is not defined",
            )
    index_counts: dict[str, int] = {}
    for node in symbols:
        count = index_counts.setdefault(node.value, len(node.children) or -1)
        if node.kind == "element" and count < 0:
            index_counts[node.value] = len(node.children)
        elif node.kind == "element" and count != len(node.children):
            raise node.span.build_error(
                f"{node.value} has an index count of {len(node.children)} here "
                f"and of {count} elsewhere."
            )
