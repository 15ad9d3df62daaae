"""The printed text denotes the same value as the term."""

import re
from contextlib import suppress
from fractions import Fraction
from random import Random

import pytest

from combband.prover.kernel import constructors as s
from combband.prover.kernel.constructors import ONE, ZERO, implies, le, lt
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import (
    INT,
    VECTOR,
    apply_function,
    make_definition,
    make_lambda,
    make_term,
    make_variable,
)

from .reference_evaluator import evaluate_reference
from .term_generators import TWO, build_aggregate, d, f, i, j, make_rational, n, x, y

P, Q = lt(ZERO, x), le(x, y)
norm, table = make_variable("norm", (VECTOR, "real")), make_variable("a", (INT, VECTOR))


def build_bounded_forall(v, lo, hi, p):
    return s.forall(v, implies(s.make_range_condition(lo, v, hi), p))


@pytest.mark.parametrize(
    ("term", "text"),
    [
        (
            build_bounded_forall(
                j, ONE, n, build_bounded_forall(i, ONE, d, le(ZERO, apply_function(table, j, i)))
            ),
            "for all t=1..n, i=1..d: 0 <= a(t, i)",
        ),
        (build_bounded_forall(x, ZERO, ONE, Q), "for all real s: 0 <= s <= 1 => s <= y"),
        (build_bounded_forall(i, s.HALF, n, P), "for all integer i: 1/2 <= i <= n => 0 < x"),
        (build_bounded_forall(i, ONE, s.neg(i), P), "for all integer i: 1 <= i <= -i => 0 < x"),
        (s.forall(f, P), "for all z in (int -> real): 0 < x"),
        (implies(build_bounded_forall(i, ONE, d, P), Q), "(for all i=1..d: 0 < x) => x <= y"),
        (apply_function(norm, make_lambda(i, apply_function(f, i))), "norm(f)"),
        (apply_function(norm, make_lambda(i, apply_function(table, i, i))), "norm(i -> a(i, i))"),
        (
            le(
                apply_function(norm, make_lambda(i, s.neg(apply_function(f, i)))),
                build_aggregate("sum", i, ONE, n, apply_function(f, i)),
            ),
            "norm(t -> -f(t)) <= sum(f(t), t=1..n)",
        ),
        (implies(s.TRUE, P), "0 < x"),
        (s.conjunction(implies(s.TRUE, implies(P, s.FALSE)), Q), "(0 < x => false) and x <= y"),
        (implies(s.disjunction(P, Q), s.ne(x, y)), "(0 < x or x <= y) => x != y"),
        (s.disjunction(s.conjunction(P, P), Q), "(0 < x and 0 < x) or x <= y"),
        (implies(P, Q, P), "0 < x => x <= y => 0 < x"),
        (s.mul(s.exp(y), x, make_rational(-2)), "-2*x*exp(y)"),
        (s.power(make_rational(-2), x), "(-2)**x"),
        (s.power(s.power(x, y), y), "(x**y)**y"),
        (build_aggregate("sum", j, ONE, d, s.mul(i, j)), "sum(i*j, j=1..d)"),
        (build_aggregate("sum", j, ONE, d, make_definition("c", j)), "sum(i, i=1..d)"),
        (s.add(x, make_variable("x", INT)), "x + x'"),
        (s.add(x, make_variable("\u0445")), "x + U0445"),
        (
            s.add(make_variable("η"), make_variable("π"), make_variable("pi"), make_term("pi")),
            "η + U03C0 + pi' + pi",
        ),
        (make_variable("1 or x"), "v"),
        (
            s.add(
                *(apply_function(make_definition(a, make_lambda(x, x)), y) for a in ("Abs", "ln"))
            ),
            "Abs'(y) + ln'(y)",
        ),
        (s.add(make_definition("e", TWO), make_variable("N")), "e' + N"),
    ],
)
def test_term_prints_as_expected_text(term, text):
    assert format_term(term) == text


def test_statement_lists_sorts_and_disambiguates_definitions():
    statement = Statement(
        (P,), le(make_definition("c", x), make_definition("c", apply_function(f, n)))
    )
    assert statement.format_parts() == (
        "c <= c'",
        ["f: int -> real", "n is an integer", "0 < x"],
        ["c := x", "c' := f(n)"],
    )


def generate_arithmetic_term(rng, depth):
    if depth == 0:
        return rng.choice([x, y, make_rational(rng.randint(-3, 3), rng.randint(1, 2))])
    parts = [generate_arithmetic_term(rng, rng.randrange(depth)) for _ in range(rng.randint(2, 3))]
    power = s.power(parts[0], make_rational(rng.randint(-2, 2)))
    return rng.choice([s.add(*parts), s.mul(*parts), s.neg(parts[0]), s.sub(*parts[:2]), power])


def test_printed_arithmetic_evaluates_to_term_value():
    rng, compared_count, values = Random(0), 0, {x: Fraction(7, 3), y: Fraction(-5, 11)}
    names = {"F": Fraction, "x": values[x], "y": values[y]}
    for term in (generate_arithmetic_term(rng, 4) for _ in range(1000)):
        with suppress(ZeroDivisionError):
            assert eval(
                re.sub(r"\d+", r"F(\g<0>)", format_term(term)), names
            ) == evaluate_reference(term, values)
            compared_count += 1
    assert compared_count > 900
