"""A recursive-descent parser of the plain syntax. It executes nothing and preserves domains.

formula  = [keyword] chain {("," | "and" | ":" | "=>" | keyword) chain}
keyword  = "for" ["all"] | "if" | "where"
chain    = sum {relation sum} ["in" set] | sum "=" sum ".." sum
set      = ("(" | "[") sum "," sum (")" | "]") | sum ".." sum | "Z" | "N" | "R"
sum      = product {("+" | "-") product}
product  = signed {("*" | "/") signed}
signed   = ("+" | "-") signed | atom ["!"] ["^" signed]
atom     = number | name | name "[" sum {"," sum} "]" | name "(" sum {"," sum} ")"
         | name "(" sum "," name "=" sum ".." sum ")" | "(" sum ")" | "|" sum "|"
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from combband.prover.kernel.terms import Term
from combband.prover.syntax.clauses import Chain, build_formulas
from combband.prover.syntax.functions import (
    FUNCTIONS,
    SPECIAL_NAMES,
    find_function_key,
    make_call_node,
    require_function_key,
)
from combband.prover.syntax.syntax_tree import (
    CONTEXT_WIDTH,
    NestingCounter,
    Node,
    ParseError,
    Span,
    parse_decimal,
    validate_length,
)
from combband.prover.syntax.term_builder import build_terms

CONSTANT_NAMES = {"E": "e", "pi": "pi"}
_TOKEN_PATTERN = re.compile(
    r"(?P<operator>\.\.|\*\*|[<>=!]=|=>)"
    r"|(?P<number>([0-9]+(\.(?!\.)[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"
    r"|(?P<superscript>⁻?[⁰¹²³⁴-⁹]+)"
    r"|(?P<name>[^\W\d⁰¹²³⁴-⁹][^\W⁰¹²³⁴-⁹]*)"
    r"|(?P<character>\S)"
)
_SUPERSCRIPT_TABLE = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_TOKEN_ALIASES = {
    **{"**": "^", "·": "*", "⋅": "*", "×": "*", "−": "-", "π": "pi", "∈": "in", "∞": "oo"},
    **{"≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "≠": "!=", "=": "=="},
}
_RELATIONS = ("<=", "<", ">=", ">", "==", "!=")
_INFINITIES = ("oo", "inf", "infinity")
_RESERVED_WORDS = {"and", "or", "not", "nan", "True", "False", *_INFINITIES}
_SEPARATORS = {"=>": "implies", "for": "forall"} | {a: a for a in (",", "and", ":", "if", "where")}
_NUMBER_SETS = {"Z": ("integer", ""), "N": ("integer", ">="), "R": ("real", "")}
_BINDERS = {
    "sum": "sum",
    "product": "product",
    "prod": "product",
    "max": "maximum",
    "min": "minimum",
}


class _Token(NamedTuple):
    kind: str
    text: str
    span: Span


def _tokenise_text(text: str) -> Iterator[_Token]:
    for match in _TOKEN_PATTERN.finditer(text):
        kind, lexeme, span = str(match.lastgroup), match[0], Span(text, *match.span())
        if kind == "superscript":
            yield _Token("operator", "^", span)
            kind, lexeme = "number", lexeme.translate(_SUPERSCRIPT_TABLE)
        yield _Token(kind, _TOKEN_ALIASES.get(lexeme, lexeme), span)
    yield _Token("end", "", Span(text, len(text), len(text)))


class _PlainParser(NestingCounter):
    def __init__(self, text: str) -> None:
        self.pending = list(_tokenise_text(text))[::-1]
        self.last_span = self.pending[-1].span

    def pop_token(self) -> _Token:
        """Consume and return the next token."""
        self.last_span = self.pending[-1].span
        return self.pending.pop()

    def accept_token(self, *token_texts: str) -> str | None:
        """Consume and return the next token if it is one of `token_texts`; else return None."""
        return self.pop_token().text if self.pending[-1].text in token_texts else None

    def build_unexpected_token_error(self, expected: str) -> ParseError:
        """Return the error for a next token that is not `expected`."""
        token = self.pending[-1]
        found = "the text ends" if token.kind == "end" else f"found {token.text[:CONTEXT_WIDTH]!r}"
        return token.span.build_error(f"expected {expected}, but {found}.")

    def build_missing_operator_error(self, expected: str) -> ParseError:
        """Return the error for an unexpected token after an operand, such as a missing `*`."""
        token = self.pending[-1]
        if token.text == "(" or (
            token.kind in ("name", "number") and token.text not in _RESERVED_WORDS
        ):
            return token.span.build_error(
                "an operator is missing. Write a product with *, as in 2*x."
            )
        return self.build_unexpected_token_error(expected)

    def expect_token(self, *token_texts: str) -> str:
        """Consume and return one of `token_texts`, or raise ParseError."""
        if text := self.accept_token(*token_texts):
            return text
        raise self.build_missing_operator_error(" or ".join(map(repr, token_texts)))

    def make_node(self, kind: str, start: Span, *children: Node, value: object = None) -> Node:
        """Return a node that spans from `start` to the last token consumed."""
        return Node(kind, start.extend_to(self.last_span), children, value)

    def parse_formula(self) -> list[Chain]:
        """Parse the whole input, and return its chains."""
        chains: list[Chain] = []
        while (separator := self.accept_token(*_SEPARATORS if chains else ["for"])) or not chains:
            if separator == "for":
                self.accept_token("all")
            chains.append(self.parse_chain(_SEPARATORS.get(separator or "", "")))
        if self.pending[-1].kind != "end":
            expected = "an operator or the end" if chains[-1].relations else "a comparison"
            raise self.build_missing_operator_error(expected)
        return chains

    def parse_chain(self, separator: str) -> Chain:
        """Parse a chain such as a < b <= c, which may end in a set."""
        operands, relations = [self.parse_sum()], []
        while relation := self.accept_token(*_RELATIONS):
            relations.append(relation)
            operands.append(self.parse_sum())
        if relations == ["=="] and self.pending[-1].text == "..":
            return Chain(separator, [operands[0], self.parse_range(operands[1])], ["in"])
        if self.accept_token("in"):
            return Chain(separator, [*operands, self.parse_set()], [*relations, "in"])
        return Chain(separator, operands, relations)

    def parse_range(self, lo: Node) -> Node:
        """Parse the rest of lo..hi."""
        self.expect_token("..")
        return self.make_node("integer_range", lo.span, lo, self.parse_sum())

    def parse_set(self) -> Node:
        """Parse an interval, a range of integers or the name of a set."""
        start = self.pending[-1].span
        if opening := self.accept_token("(", "["):
            lo, _, hi = self.parse_sum(), self.expect_token(","), self.parse_sum()
            brackets = opening + self.expect_token(")", "]")
            return self.make_node("interval", start, lo, hi, value=brackets)
        lo = self.parse_sum()
        if lo.kind == "name" and lo.value in _NUMBER_SETS and self.pending[-1].text != "..":
            return self.make_node("number_set", start, value=_NUMBER_SETS[lo.value])
        return self.parse_range(lo)

    def parse_sum(self) -> Node:
        """Parse products separated by + or -."""
        terms = [self.parse_product()]
        while sign := self.accept_token("+", "-"):
            term = self.parse_product()
            terms.append(term if sign == "+" else self.make_node("negate", term.span, term))
        return self.make_node("add", terms[0].span, *terms) if terms[1:] else terms[0]

    def parse_product(self) -> Node:
        """Parse factors separated by * or /."""
        factors = [self.parse_signed()]
        while sign := self.accept_token("*", "/"):
            factor = self.parse_signed()
            factors.append(factor if sign == "*" else self.make_node("divide", factor.span, factor))
        return self.make_node("multiply", factors[0].span, *factors) if factors[1:] else factors[0]

    def parse_signed(self) -> Node:
        """Parse a factor with optional signs and an optional exponent."""
        start = self.pending[-1].span
        with self.enter_level():
            if sign := self.accept_token("+", "-"):
                operand = self.parse_signed()
                return operand if sign == "+" else self.make_node("negate", start, operand)
            base = self.parse_atom()
            if self.accept_token("!"):
                base = make_call_node("factorial", self.last_span, base)
            if self.accept_token("^"):
                return self.make_node("power", start, base, self.parse_signed())
            return base

    def parse_atom(self) -> Node:
        """Parse a number, a name, a call, or a sum in parentheses or absolute-value bars."""
        token = self.pending[-1]
        name, start = token.text, token.span
        if bracket := self.accept_token("(", "|"):
            inner = self.parse_sum()
            self.expect_token(")" if bracket == "(" else "|")
            return inner if bracket == "(" else self.make_node("call", start, inner, value="abs")
        if token.kind == "number":
            return self.make_node("number", start, value=parse_decimal(self.pop_token().text))
        if name in _INFINITIES and self.pending[-2].text in (")", ","):
            return Node("infinity", self.pop_token().span)
        if token.kind != "name" or name in _RESERVED_WORDS or not name.isidentifier():
            raise self.build_unexpected_token_error("a number, a variable or '('")
        self.pop_token()
        if name in CONSTANT_NAMES:
            return Node("constant", start, value=CONSTANT_NAMES[name])
        if self.accept_token("("):
            return self.parse_call(token)
        # A special function's name, such as sec or Phi, is a variable unless it is called.
        if (name in FUNCTIONS or name in ("Abs", "Min", "Max")) and name not in SPECIAL_NAMES:
            raise start.build_error(f"{name} is a function: write {name}(...).")
        indices = []
        while self.accept_token("["):
            indices.append(self.parse_sum())
            while self.expect_token("]", ",") == ",":
                indices.append(self.parse_sum())
        return self.make_node("element" if indices else "name", start, *indices, value=name)

    def parse_call(self, function: _Token) -> Node:
        """Parse the arguments of `function`, after the opening parenthesis."""
        binder = _BINDERS.get(function.text.lower())
        if not binder:
            require_function_key(function.text, function.span)
        args = [self.parse_sum()]
        while self.accept_token(","):
            args.append(self.parse_sum())
        if binder and len(args) == 2 and args[1].kind == "name" and self.accept_token("==", "in"):
            limits = self.parse_range(self.parse_sum()).children
            self.expect_token(")")
            return self.make_node(binder, function.span, args[0], *limits, value=args[1].value)
        self.expect_token(")")
        if not find_function_key(function.text):
            raise function.span.build_error(
                f"{function.text} takes a term and a range, as in {function.text}(a[t], t=1..T)."
            )
        return make_call_node(function.text, function.span.extend_to(self.last_span), *args)


def parse_plain_formulas(text: str, notes: list[str]) -> list[Node]:
    """Return the syntax trees of the formulas in `text`, and append any warning to `notes`."""
    validate_length(text)
    return build_formulas(_PlainParser(text).parse_formula(), notes)


def parse_claim(text: str, integers: Collection[str] = ()) -> list[Term]:
    """Return the comparisons that `text` asserts, one for each relation symbol.

    Variables named in `integers` are integers. Invalid text raises ParseError, and text that
    exceeds a size limit raises LimitExceededError.
    """
    return build_terms(parse_plain_formulas(text, []), integers)
