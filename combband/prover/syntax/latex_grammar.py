"""The grammar of LaTeX formulas, for lark's LALR parser.

It fixes only the nesting. A product is a flat list of factors, in which `latex_parser` finds the
scope of each function, sum and slash, so that it can report both readings of an ambiguity.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedToken
from lark.lexer import Lexer

from combband.prover.syntax.latex_lexer import LatexToken, tokenise_latex
from combband.prover.syntax.syntax_tree import Span

_GRAMMAR = """
list: SEPARATOR* chain (SEPARATOR+ chain)*
chain: infix (RELATION infix)*
infix: sum (INFIX sum)*
sum: SIGN? product (SIGN SIGN? product)*
product: factor (factor | OPERATOR SIGN? factor)*
factor: _atom (SCRIPT _atom | POSTFIX)*
_atom: NUMBER | SYMBOL | SET | ATOM | FUNCTION | BINDER
    | bracket | fraction | root | accent
bracket: OPEN list? CLOSE
fraction: FRACTION _atom _atom
root: ROOT (DEGREE list CLOSE)? _atom
accent: ACCENT _atom

%declare SEPARATOR RELATION INFIX SIGN OPERATOR SCRIPT POSTFIX NUMBER SYMBOL SET ATOM
%declare FUNCTION BINDER OPEN CLOSE FRACTION ROOT DEGREE ACCENT
"""


class ParseTree(NamedTuple):
    """A rule of the grammar or a token, with its source. Rules are named in lower case."""

    kind: str
    value: str
    span: Span
    children: tuple[ParseTree, ...] = ()


class _LatexLexer(Lexer):
    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, text: str) -> Iterator[Token]:  # type: ignore[override]
        for token in tokenise_latex(text):
            yield Token(token.kind, token)


class _TreeBuilder(Transformer[Token, ParseTree]):
    def __default__(self, rule: str, children: list[Any], meta: object) -> Any:
        if rule.startswith("_"):  # lark inlines such a rule
            return super().__default__(rule, children, meta)  # type: ignore[no-untyped-call]
        parts = tuple(ParseTree(*a.value) if isinstance(a, Token) else a for a in children)
        return ParseTree(str(rule), "", parts[0].span.extend_to(parts[-1].span), parts)


@cache
def _create_parser() -> Lark:
    return Lark(
        _GRAMMAR, start="list", parser="lalr", lexer=_LatexLexer, transformer=_TreeBuilder()
    )


def parse_latex_tree(text: str) -> ParseTree:
    """Return the "list" rule of `text`, or raise ParseError."""
    try:
        tree: Any = _create_parser().parse(text)
    except UnexpectedToken as error:
        token = error.token.value
        is_end = not isinstance(token, LatexToken)
        span = Span(text, len(text), len(text)) if is_end else token.span
        expected = "an operator or a closing bracket" if "RELATION" in error.expected else "a term"
        found = "the text ends" if is_end else f"found {span}"
        raise span.build_error(f"expected {expected}, but {found}.") from None
    assert isinstance(tree, ParseTree)
    return tree
