"""The special functions against mpmath and Arb: values, domains, axioms and printed names."""

import math
from fractions import Fraction

import pytest
from flint import arb, fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.ball_arithmetic import MAX_PRODUCT_INDEX, enclose_term
from combband.prover.kernel.budget import KernelError, LimitExceededError
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS, apply_special_function
from combband.prover.kernel.terms import (
    REAL,
    SPECIAL_OPERATORS,
    apply_function,
    make_definition,
    make_term,
    make_variable,
)

from .reference_evaluator import evaluate_reference, is_close, mp, to_mpf
from .term_generators import build_aggregate, i, make_rational, n, x, y

POINTS = [Fraction(k, 4) for k in range(-13, 14)]
DOMAINS = {
    "cot": lambda a: a != 0,
    "csc": lambda a: a != 0,
    "asin": lambda a: abs(a) <= 1,
    "acos": lambda a: abs(a) <= 1,
    "acosh": lambda a: a >= 1,
    "atanh": lambda a: abs(a) < 1,
    "factorial": lambda a: a >= 0 and a.denominator == 1,
}


def get_midpoint(ball):
    mantissa, exponent = ball.mid().man_exp()
    return mp.ldexp(int(mantissa), int(exponent))


@pytest.mark.parametrize("name", sorted({*SPECIAL_OPERATORS, *SPECIAL_FUNCTIONS} - {"binomial"}))
def test_domain_and_value_match_mpmath(name):
    call, defined_count = apply_special_function(name, x), 0
    for point in POINTS:
        is_defined = DOMAINS.get(name, lambda _: True)(point)
        if point or name not in ("cot", "csc"):  # the reference cannot compare sin(0) with 0
            condition = build_definedness_condition(call, True)
            assert evaluate_reference(condition, {x: point}) == is_defined, point
        if is_defined:
            expected = getattr(mp, "ncdf" if name == "normal_cdf" else name)(to_mpf(point))
            with use_precision(400):
                ball = enclose_term(call, {x: arb(fmpq(point.numerator, point.denominator))})
                assert is_close(get_midpoint(ball), expected), point
            assert ball.rad() < 1e-100
            defined_count += 1
    assert defined_count >= 4


def test_binomial_matches_integer_arithmetic():
    call = apply_special_function("binomial", x, y)
    for top in (Fraction(k, 2) for k in range(-3, 17)):
        for bottom in (Fraction(k, 2) for k in range(-3, 19)):
            is_defined = top >= 0 and top.denominator == bottom.denominator == 1
            values = {x: top, y: bottom}
            assert evaluate_reference(build_definedness_condition(call), values) == is_defined
            if is_defined:
                expected = math.comb(int(top), int(bottom)) if bottom >= 0 else 0
                assert evaluate_reference(call, values) == expected
                assert enclose_term(call, {x: arb(int(top)), y: arb(int(bottom))}).contains(
                    expected
                )


@pytest.mark.parametrize("op", SPECIAL_OPERATORS)
def test_enclosure_of_interval_contains_mpmath_values(op):
    for lo in range(-12, 12):
        for width in (1, 3, 20):
            ball = enclose_term(make_term(op, x), {x: arb(fmpq(lo, 2)).union(fmpq(lo + width, 2))})
            for k in range(8 * width + 1):
                value = getattr(mp, op)(mp.mpf(lo) / 2 + mp.mpf(k) / 16)
                assert get_midpoint(ball.lower()) <= value <= get_midpoint(ball.upper())


def test_axioms_agree_with_arb():
    with use_precision(2000):
        assert abs((arb.pi() / 2).cos()) < arb(2) ** -1990
        for point in (arb(2) ** k for k in range(-60, 20)):
            assert 0 < point.erfc() < (-point * point).exp()


def test_product_enclosure_needs_known_limits():
    product = build_aggregate("product", i, s.ONE, n, i)
    assert enclose_term(product, {n: arb(-2)}) == 1
    with pytest.raises(KernelError, match="limits of a product"):
        enclose_term(product, {n: arb(3).union(4)})
    with pytest.raises(LimitExceededError, match=str(MAX_PRODUCT_INDEX)):
        enclose_term(product, {n: arb(10**30)})
    with pytest.raises(KernelError):
        rules.ball(s.le(apply_special_function("factorial", make_rational(5)), s.ONE), [], 64)


def format_statement(a, b):
    return Statement((), s.le(a, b)).format_parts()


def test_name_is_reserved_only_where_its_function_occurs():
    variable, function = make_variable("sin"), make_variable("erf", (REAL, REAL))
    assert format_statement(variable, apply_function(function, x))[0] == "sin <= erf(x)"
    assert format_statement(variable, make_term("sin", x))[0] == "sin' <= sin(x)"
    parts = format_statement(apply_function(function, x), apply_special_function("erf", x))
    assert parts == ("erf'(x) <= erf(x)", ["erf': real -> real"], [])


def test_script_definition_with_the_same_body_stays_listed():
    definition = make_definition("atanh", SPECIAL_FUNCTIONS["atanh"].args[0])
    text, _, definitions = format_statement(apply_function(definition, x), x)
    assert text == "atanh(x) <= x"
    assert definitions[0].startswith("atanh(s) := ")
