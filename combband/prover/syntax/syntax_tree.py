"""The syntax tree that the plain and the LaTeX parser share, their errors and their limits.

A tree is needed because the sort of a name depends on every formula of a claim: `T` is an integer
if any sum has it as a limit. Nothing is simplified, so every subterm keeps its domain.

| Kind | `value` | `children` |
| --- | --- | --- |
| number, constant | A rational; "e" or "pi" | |
| name | The name | |
| element | A sequence's name | Its indices |
| subscripted | A stem, which may be a sequence | Its subscripts |
| applied | | A name that must not be a function, and the bracket after it |
| add, multiply, power, negate | | The operands; a factor may be a "divide" of one operand |
| call | A key of `FUNCTIONS` | The arguments |
| sum, product, maximum, minimum | The index | The body, then both limits if they are given |
| and, or | | Formulas |
| term | A formula of the kernel | Its variables |
| compare | One of `RELATIONS` | Both sides |
| integer, real, bound, length | | An operand that is declared to be one |
| conditional | "forall", "if", "where" or "," | An "and" of conditions, and one of assertions |
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from flint import fmpq

from combband.prover.kernel.budget import LimitExceededError

MAX_LENGTH = 10_000
MAX_NESTING = 40
MAX_DIGITS = 1_000
CONTEXT_WIDTH = 60  # characters on each side of an error
BINDERS = ("sum", "product", "maximum", "minimum")
SYMBOLS = ("name", "element", "subscripted")


class ParseError(ValueError):
    """A syntax error or an ambiguity in a claim. `check` raises this subclass of ValueError.

    Parameters
    ----------
    problem
        What the parser expected or found. For an ambiguity, it gives both readings.
    text
        The whole input.
    position
        The zero-based index in `text` of the error, which the message marks with a caret.
    """

    def __init__(self, problem: str, text: str, position: int) -> None:
        super().__init__(problem, text, position)
        self.problem, self.text, self.position = problem, text, position

    def __str__(self) -> str:
        start = max(0, self.position - CONTEXT_WIDTH)
        line = _replace_unprintable(self.text[start:][: 2 * CONTEXT_WIDTH])
        caret_line = " " * (self.position - start) + "^"
        problem = _replace_unprintable(self.problem)
        return f"Column {self.position + 1}: {problem}\n  {line}\n  {caret_line}"


def _replace_unprintable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


class Span(NamedTuple):
    """The characters `start` to `end` of `text`."""

    text: str
    start: int
    end: int

    def __str__(self) -> str:
        excerpt = " ".join(self.text[self.start : self.end].split())
        return excerpt if len(excerpt) <= CONTEXT_WIDTH else excerpt[:CONTEXT_WIDTH] + "..."

    def extend_to(self, last: Span) -> Span:
        """Return the span from the start of this one to the end of `last`."""
        return Span(self.text, self.start, last.end)

    def build_error(self, problem: str) -> ParseError:
        """Return a ParseError at the start of this span."""
        return ParseError(problem, self.text, self.start)

    def build_ambiguity_error(self, first_reading: str, second_reading: str) -> ParseError:
        """Return a ParseError that shows both readings of this span."""
        return self.build_error(
            f"{self} is ambiguous: it may mean {first_reading} or {second_reading}."
        )


@dataclass(frozen=True, slots=True)
class Node:
    """A node of the syntax tree. Equality ignores the source position."""

    kind: str
    span: Span = field(compare=False, repr=False)
    children: tuple[Node, ...] = ()
    value: Any = None

    def iterate_nodes(self) -> Iterator[Node]:
        """Yield this node and its descendants, in preorder."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    def get_free_names(self) -> set[str]:
        """Return the unsubscripted names in this tree that no sum, product or maximum binds."""
        if self.kind == "name":
            return {self.value}
        names = [child.get_free_names() for child in self.children]
        if self.kind in BINDERS:
            names[0].discard(self.value)
        return set().union(*names)

    def replace_nodes(self, old: Node, new: Node) -> Node:
        """Return this tree with each subtree that equals `old` replaced by `new`."""
        if self == old:
            return new
        return replace(self, children=tuple(c.replace_nodes(old, new) for c in self.children))


def make_integer_node(value: int, span: Span) -> Node:
    """Return the node of an integer literal."""
    return Node("number", span, value=fmpq(value))


def make_offset_node(node: Node, offset: int) -> Node:
    """Return the node of `node` + `offset`."""
    if node.kind == "number":
        return replace(node, value=node.value + offset)
    return Node("add", node.span, (node, make_integer_node(offset, node.span)))


def parse_decimal(text: str) -> fmpq:
    """Return the exact value of a decimal literal with an optional exponent."""
    mantissa, _, exponent = text.lower().partition("e")
    integer_part, _, fraction = mantissa.partition(".")
    if len(text) > MAX_DIGITS or abs(shift := int(exponent or 0)) > MAX_DIGITS:
        raise LimitExceededError(
            f"A number's digit count and exponent may each be at most {MAX_DIGITS}."
        )
    return int(integer_part + fraction) * fmpq(10) ** (shift - len(fraction))


def validate_length(text: str) -> None:
    """Raise LimitExceededError if `text` is longer than MAX_LENGTH."""
    if len(text) > MAX_LENGTH:
        raise LimitExceededError(
            f"A formula may have at most {MAX_LENGTH} characters, got {len(text)}."
        )


class NestingCounter:
    """The recursion depth of a parser."""

    depth = 0

    @contextmanager
    def enter_level(self) -> Iterator[None]:
        """Count one level of nesting, and raise LimitExceededError past MAX_NESTING."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise LimitExceededError(
                f"Brackets, signs and powers may be nested at most {MAX_NESTING} deep."
            )
        yield
        self.depth -= 1
