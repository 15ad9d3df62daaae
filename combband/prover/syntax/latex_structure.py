"""Queries on the parse trees of LaTeX formulas."""

from typing import NamedTuple

from combband.prover.syntax.latex_grammar import ParseTree
from combband.prover.syntax.syntax_tree import BINDERS, Node, Span


class Factor(NamedTuple):
    """An atom with its scripts, and its postfixes such as "!", "prime" or "_min"."""

    base: ParseTree
    span: Span
    subscript: ParseTree | None
    superscript: ParseTree | None
    postfixes: list[str]
    is_factorial_last: bool


class Operand(NamedTuple):
    """A factor of a product, the operator before it ("" if juxtaposed), and its source."""

    operator: str
    node: Node
    span: Span

    @property
    def is_binder(self) -> bool:
        """Whether this is a sum, product or maximum, in brackets or not."""
        node = self.node.children[0] if len(self.node.children) == 1 else self.node
        return node.kind in BINDERS or self.node.kind in BINDERS


def split_factor(tree: ParseTree) -> Factor:
    """Return the parts of a "factor" rule. Any other tree is a base with no scripts."""
    if tree.kind != "factor":
        return Factor(tree, tree.span, None, None, [], False)
    base, *suffixes = tree.children
    scripts: dict[str, ParseTree] = {}
    for position, suffix in enumerate(suffixes):
        if suffix.kind == "SCRIPT":
            if suffix.value in scripts:
                raise suffix.span.build_error(f"a second {suffix.value} needs braces.")
            scripts[suffix.value] = suffixes[position + 1]
    postfixes = [a.value for a in suffixes if a.kind == "POSTFIX"]
    is_factorial_last = tree.children[-1].value == "!"
    return Factor(base, tree.span, scripts.get("_"), scripts.get("^"), postfixes, is_factorial_last)


def get_bracket_kind(tree: ParseTree) -> str:
    """Return the values of both brackets of `tree`, such as "(]", or "" if it has none."""
    return tree.children[0].value + tree.children[-1].value if tree.kind == "bracket" else ""


def get_only_descendant(
    tree: ParseTree, stop_kind: str = "", through_braces: bool = False
) -> ParseTree:
    """Descend from `tree` while it has one child and is not of `stop_kind`."""
    while tree.kind != stop_kind:
        if through_braces and get_bracket_kind(tree) == "{}" and len(tree.children) == 3:
            tree = tree.children[1]
        elif len(tree.children) == 1:
            tree = tree.children[0]
        else:
            break
    return tree
