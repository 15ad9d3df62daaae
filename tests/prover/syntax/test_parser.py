"""Text parses with its conventional meaning, or raises an error that gives its position."""

from contextlib import suppress
from random import Random

import pytest
from flint import fmpq

from combband.prover.checker.claim_input import build_statement
from combband.prover.checker.evaluator import UndefinedValueError, evaluate_term
from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import LimitExceededError
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import INT
from combband.prover.syntax.parser import parse_claim
from combband.prover.syntax.syntax_tree import ParseError


def parse_conjunction(text):
    return s.conjunction(*parse_claim(text))


@pytest.mark.parametrize(
    ("text", "equivalent_text"),
    [
        ("x^2 ≤ y", "x**2 <= y"),
        ("x² ≥ y⁻¹", "1/y <= x*x"),
        ("-x^2 < 2^-x", "0 - (x*x) < 2**(0 - x)"),
        ("2^3^2 = x", "512 == x"),
        ("a - b - c < a/b/c", "a - (b + c) < a/(b*c)"),
        ("a/b*c < -a*-b", "(a*c)/b < a*b"),
        ("1/2/x < 1/2*x", "1/(2*x) < x/2"),
        ("ln(x) < abs(x)", "log(x) < Abs(x)"),
        ("||x| - |y|| < 2·π − 1", "Abs(Abs(x) - Abs(y)) < 2*pi - 1"),
        ("0 <= x < 1", "0 <= x and x < 1"),
        ("0.1 < 1e-17*x + .5 + 2.E3", "1/10 < x/10**17 + 1/2 + 2000"),
        ("min(a, b, c) ≠ ceil(a)", "Min(Min(a, b), c) != -floor(-a)"),
        ("log2(x) < log(x, 10)", "log(x)/log(2) < log10(x)"),
        ("E^x < tanh(x)", "exp(x) < (exp(x) - exp(-x))/(exp(x) + exp(-x))"),
    ],
)
def test_equivalent_notations_have_same_normal_form(text, equivalent_text):
    assert has_same_normal_form(parse_conjunction(text), parse_conjunction(equivalent_text))


def test_non_constant_names_parse_as_variables():
    [p] = parse_claim("beta + gamma + lambda + N + S + I + e + η_1 <= E + pi", ["N"])
    assert {v.data for v in p.free} == {"beta", "gamma", "lambda", "N", "S", "I", "e", "η_1"}
    assert [v.data for v in p.free if v.sort == INT] == ["N"]


@pytest.mark.parametrize(
    ("before", "after", "message_pattern"),
    [
        ("x + ", "<= 1", "expected a number"),
        ("2", "x <= 1", "Write a product with"),
        ("(x + 1 ", "<= 2", "expected '\\)'"),
        ("x + 1", "", "a comparison"),
        ("1 < ", "zeta(x)", "function zeta is not supported"),
        ("", "log x < 1", "is a function"),
        ("", "exp(x, y) < 1", "one argument"),
        ("x < ", "oo", "expected a number"),
        ("x < 1 ", "or x > 0", "found 'or'"),
        ("x", ".real < 1", "found '.'"),
        ("", "__import__('os').getcwd() < 1", "not supported"),
    ],
)
def test_parse_error_reports_position(before, after, message_pattern):
    with pytest.raises(ParseError, match=message_pattern) as error:
        parse_claim(before + after)
    assert error.value.position == len(before)
    assert str(error.value).endswith(f"\n  {before}{after}\n  {' ' * len(before)}^")


OVERSIZED = {
    "brackets": "(" * 3000 + "x" + ")" * 3000 + " < 1",
    "signs": "-" * 5000 + "x < 1",
    "tall tower": "x^" * 100 + "x < 1",
    "tower": "9^9^9^9 > 1",
    "degree": "x^1000000000 >= 0",
    "expansion": "(a + b + c + d + f + g)^200 >= 0",
    "bits": "(10^1000)^1000 > 1",
    "exponent": "1e999999999 > 1",
    "digits": "9" * 5000 + " > 1",
    "length": "x + " * 100_000 + "x < 1",
    "variables": " + ".join(f"x{k}" for k in range(100)) + " < 1",
    "name": "x" * 1000 + " < 1",
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_input_error_states_limit(name):
    with pytest.raises(LimitExceededError, match=r"(at most|up to degree) \d+"):
        build_statement(OVERSIZED[name], [], [])


def evaluate_sides(p):
    """Return the value of each side of each comparison in p, at a fixed point."""
    if p.op in ("and", "implies"):
        return [a for part in p.args for a in evaluate_sides(part)]
    assignment = {v: fmpq(3 if v.data == "x" else 9, 7) for v in p.free}
    return [float(evaluate_term(side, assignment)) for side in p.args]


def test_random_tokens_are_rejected_or_round_trip():
    rng, accepted_count, compared_count = Random(0), 0, 0
    operands = ["x", "y", "2", "0", "0.5", "E", "-x", "(x - 1)", "(1/y)", "log(x)", "|y|", "(-2)"]
    invalid_tokens = [*"()|,.<=-^²⁻½٣'\\\0\ud800\n", "**", "Min(", "and", "1e", ""]
    for _ in range(3000):
        tokens = [w for _ in range(5) for w in (rng.choice(operands), rng.choice("+-*/*/^"))][:-1]
        tokens[rng.choice((1, 3, 5, 7))] = rng.choice(("<", ">=", "=", "!="))
        for _ in range(rng.randrange(3)):
            tokens[rng.randrange(len(tokens))] = rng.choice(invalid_tokens)
        p = None
        with suppress(ParseError, LimitExceededError):
            p = parse_conjunction("".join(tokens))
        if p and p not in (s.TRUE, s.FALSE):
            accepted_count += 1
            reparsed = parse_conjunction(format_term(p))
            with suppress(UndefinedValueError):
                assert evaluate_sides(reparsed) == pytest.approx(evaluate_sides(p)), tokens
                compared_count += 1
    assert 900 < accepted_count < 2000
    assert compared_count > 700
