"""Property tests of the claim parser, against exact arithmetic in Python's fractions."""

import math
import operator
from collections import Counter
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st

from combband.prover.checker.evaluator import evaluate_term, is_satisfied
from combband.prover.kernel.terms import PROP, make_variable
from combband.prover.syntax.parser import parse_claim
from combband.prover.syntax.syntax_tree import ParseError

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
VALUES = {"x": Fraction(7, 3), "y": Fraction(-5, 11), "η_1": Fraction(2), "e": Fraction(0)}
ASSIGNMENT = {make_variable(name): fmpq(*a.as_integer_ratio()) for name, a in VALUES.items()}
LITERALS = ["0", "1", "2", "12", "0.25", ".5", "3.", "1e2", "2.5E-1"]
FUNCTIONS = {"abs": abs, "Abs": abs, "floor": math.floor, "ceil": math.ceil}
RELATIONS = {
    operator.le: ["<=", "≤", "⩽"],
    operator.ge: [">=", "≥", "⩾"],
    operator.lt: ["<"],
    operator.gt: [">"],
    operator.eq: ["=", "=="],
    operator.ne: ["!=", "≠"],
}
SUM, PRODUCT, SIGNED, ATOM = range(4)


class GeneratedExpression(NamedTuple):
    """A text, the precedence of its outermost operator, and its value at `VALUES`."""

    text: str
    precedence: int
    value: Fraction

    def format_operand(self, min_precedence):
        """Return the text, in parentheses only if the context requires them."""
        return self.text if self.precedence >= min_precedence else f"({self.text})"


@st.composite
def generate_expression(draw, depth=3):
    """Draw a defined expression, computing its value from the operands and not from the text."""
    if depth == 0:
        text = draw(st.sampled_from([*VALUES, *LITERALS]))
        return GeneratedExpression(text, ATOM, VALUES[text] if text in VALUES else Fraction(text))
    a = draw(generate_expression(depth - 1))
    b = draw(generate_expression(draw(st.integers(0, depth - 1))))
    minus, times, power = (draw(st.sampled_from(s)) for s in ("-−", "*·×", ("^", "**")))
    exponent = draw(st.integers(-2 if a.value else 0, 3))
    name = draw(st.sampled_from(list(FUNCTIONS)))
    left, right = a.format_operand(PRODUCT), b.format_operand(SIGNED)
    candidates = [
        (f"{a.text} + {b.format_operand(PRODUCT)}", SUM, a.value + b.value),
        (f"{a.text}{minus}{b.format_operand(PRODUCT)}", SUM, a.value - b.value),
        (f"{left}{times}{right}", PRODUCT, a.value * b.value),
        (f"{minus}{a.format_operand(SIGNED)}", SIGNED, -a.value),
        (f"{a.format_operand(ATOM)}{power}{exponent}", SIGNED, a.value**exponent),
        (f"|{a.text}|", ATOM, abs(a.value)),
        (f"{name}({a.text})", ATOM, Fraction(FUNCTIONS[name](a.value))),
        (f"min({a.text}, {b.text})", ATOM, min(a.value, b.value)),
        (f"Max({a.text}, {b.text}, 1)", ATOM, max(a.value, b.value, Fraction(1))),
    ]
    if b.value:
        candidates.append((f"{left}/{right}", PRODUCT, a.value / b.value))
    return GeneratedExpression(*draw(st.sampled_from(candidates)))


@SEEDED
@given(generate_expression())
def test_parsed_expression_has_reference_value(expression):
    [comparison] = parse_claim(f"0 <= {expression.text}")
    actual = evaluate_term(comparison.args[1], ASSIGNMENT)
    assert actual == fmpq(*expression.value.as_integer_ratio())


@SEEDED
@given(st.lists(generate_expression(0), min_size=2, max_size=4), st.data())
def test_parsed_chain_has_reference_truth_values(operands, data):
    text, expected = operands[0].text, []
    for left, right in pairwise(operands):
        relation = data.draw(st.sampled_from(list(RELATIONS)))
        text += f" {data.draw(st.sampled_from(RELATIONS[relation]))} {right.text}"
        expected.append(relation(left.value, right.value))
    assert [is_satisfied(p, ASSIGNMENT) for p in parse_claim(text)] == expected


@st.composite
def generate_mutated_claim(draw):
    """Draw a valid claim with up to two characters replaced by arbitrary text."""
    text = f"{draw(generate_expression(2)).text} < 1"
    start = draw(st.integers(0, len(text)))
    insertion = draw(st.text(max_size=2) | st.text("()|,.<=-+^*/²⁻½٣eE019x ", max_size=2))
    return text[:start] + insertion + text[start + draw(st.integers(0, 2)) :]


def test_arbitrary_text_parses_or_raises_value_error():
    outcome_counts = Counter()

    @settings(SEEDED, max_examples=400)
    @given(st.text(st.characters(exclude_categories=())) | generate_mutated_claim())
    def assert_valid_outcome(text):
        try:
            comparisons = parse_claim(text)
        except ValueError as error:
            outcome_counts[type(error)] += 1
            message = str(error)
            assert all(line.isprintable() for line in message.split("\n"))
        else:
            outcome_counts["parsed"] += 1
            assert {p.sort for p in comparisons} == {PROP}

    assert_valid_outcome()
    assert outcome_counts["parsed"] >= 20
    assert outcome_counts[ParseError] >= 100
