"""The notations that have two conventional readings. Each error shows both."""

from collections.abc import Sequence

from combband.prover.syntax.index_ranges import IndexRange
from combband.prover.syntax.latex_grammar import ParseTree
from combband.prover.syntax.latex_structure import (
    Factor,
    Operand,
    get_bracket_kind,
    get_only_descendant,
    split_factor,
)
from combband.prover.syntax.syntax_tree import (
    BINDERS,
    SYMBOLS,
    Node,
    Span,
)


def validate_braces(product: ParseTree, has_siblings: bool) -> None:
    """Raise ParseError for a sum in braces, which TeX prints without any bracket."""
    for previous, part in zip([None, *product.children], product.children, strict=False):
        base = part.children[0] if part.kind == "factor" else part
        if get_bracket_kind(base) != "{}" or len(base.children) == 2:
            continue
        follows_function = (
            previous
            and previous.children[:1]
            and (previous.children[0].kind in ("FUNCTION", "BINDER"))
        )
        inner = get_only_descendant(base.children[1])
        heads = [a.children[0].kind for a in inner.children if a.kind == "factor"]
        if inner.kind == "product" and heads == ["FUNCTION", "bracket"]:
            continue
        is_operand = has_siblings or len(product.children) > 1
        if (inner.kind == "sum" and is_operand and not follows_function) or (
            inner.kind in ("sum", "product") and len(part.children) > 1
        ):
            raise part.span.build_ambiguity_error(
                f"({inner.span}) as one operand", "what TeX prints, which has no brackets"
            )


def validate_index_scope(open_binders: Sequence[Node], term: Node) -> None:
    r"""Raise ParseError for \sum_t a_t + b_t, where `term` uses the index of an earlier sum."""
    names = term.get_free_names()
    for earlier in open_binders:
        if earlier.value in names:
            raise earlier.span.extend_to(term.span).build_ambiguity_error(
                f"that {term.span} is inside the {earlier.kind}, in brackets",
                f"that it is outside, with another {earlier.value}",
            )


def validate_juxtaposition(operands: list[Operand], tree: ParseTree) -> None:
    """Raise ParseError unless `tree`, straight after `operands`, is clearly a factor.

    A name before a bracket is marked "applied", to be checked once every variable is known.
    """
    last, factor = operands[-1], split_factor(tree)
    span, base = last.span.extend_to(tree.span), factor.base
    product = rf"the product {last.span} \cdot {tree.span}"
    if last.operator == "/":
        top = operands[0].span.extend_to(operands[-2].span)
        raise top.extend_to(tree.span).build_ambiguity_error(
            rf"\frac{{{top}}}{{{last.span} {tree.span}}}",
            rf"\frac{{{top}}}{{{last.span}}} {tree.span}",
        )
    if base.kind == "NUMBER" and last.node.kind == "number":
        raise span.build_ambiguity_error(product, "one number")
    if base.kind == "NUMBER" and last.node.kind == "name" and not factor.superscript:
        raise span.build_ambiguity_error(product, f"{last.span}_{{{tree.span}}}")
    if last.node.kind == "number" and base.kind == "fraction":
        arguments = [get_only_descendant(a, through_braces=True) for a in base.children[1:]]
        if all(a.kind == "NUMBER" for a in arguments) and base.children[0].value == "over":
            raise span.build_ambiguity_error(product, f"{last.span} + {tree.span}")
    if last.node.kind in SYMBOLS and get_bracket_kind(base) in ("()", "[]"):
        inner = get_only_descendant(base.children[1])
        if inner.kind in ("SYMBOL", "NUMBER", "accent", "list", "chain") or (
            inner.kind == "factor" and not split_factor(inner).superscript
        ):
            raise span.build_ambiguity_error(
                product, f"a function {last.span}, which is not defined"
            )
        operands[-1] = last._replace(node=Node("applied", span, (last.node,), str(tree.span)))


def validate_argument_scope(head: Factor, argument: Operand, pending: list[ParseTree]) -> None:
    r"""Raise ParseError for \log x y or \log x/y."""
    if not pending or pending[-1].value == "*":
        return
    is_division = pending[-1].value == "/"
    following = pending[-2] if is_division else pending[-1]
    if following.children and following.children[0].kind in ("FUNCTION", "BINDER"):
        return
    tail = f"{'/' * is_division}{following.span}"
    raise head.span.extend_to(following.span).build_ambiguity_error(
        f"{head.span}({argument.span} {tail})", f"({head.span} {argument.span}) {tail}"
    )


def validate_binder_argument(head: Factor, argument: Operand) -> None:
    r"""Raise ParseError for \log \sum_t a_t / n, where the last factor lacks the index."""
    node = argument.node
    if node.kind in BINDERS and node.children[0].kind == "multiply":
        last = node.children[0].children[-1]
        if node.value not in last.get_free_names():
            raise head.span.extend_to(argument.span).build_ambiguity_error(
                f"that {last.span} is inside {head.span}", "that it is outside"
            )


def find_scope_end(
    kind: str, head: Span, ranges: Sequence[IndexRange], operands: Sequence[Operand]
) -> int:
    """Return how many of `operands` are in the body of a sum, product or maximum."""
    indices = {index for index, _ in ranges}
    uses = [k for k, a in enumerate(operands) if a.node.get_free_names() & indices]
    end = uses[-1] + 1 if uses else 1
    if end == len(operands) or operands[end].is_binder:
        return end
    if kind == "sum":  # a constant factor has the same effect inside and outside
        return len(operands)
    body, rest = operands[0].span.extend_to(operands[end - 1].span), operands[end].span
    operator = operands[end].operator.replace("*", r"\cdot")
    raise head.extend_to(rest).build_ambiguity_error(
        f"{head} ({body} {operator} {rest})", f"({head} {body}) {operator} {rest}"
    )
