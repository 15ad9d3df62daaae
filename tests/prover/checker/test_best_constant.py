"""`find_best_constant` against constants that calculus gives."""

import json

import mpmath
import pytest
from sympy import E, Rational, log, oo, simplify, sqrt
from typer.testing import CliRunner

import combband as cb
from combband.cli import app

TIMEOUT_SECONDS = 300


@pytest.mark.parametrize(
    ("claim", "given", "direction", "expected"),
    [
        ("exp(x) <= 1 + x + C*x^2", ["x <= 1"], "least", E - 2),
        ("exp(-x) <= 1 - x + C*x^2", ["x >= 0"], "least", Rational(1, 2)),  # a limit at 0
        ("1 - 1/x < C", ["x > 0"], "least", 1),  # a limit at infinity
        ("log(1 + x) >= C*x", ["0 <= x <= 1"], "greatest", log(2)),
        ("1 - exp(-x) >= x/C", ["0 <= x <= 1", "C > 0"], "least", E / (E - 1)),
        ("sqrt(a) + sqrt(b) <= C*sqrt(a + b)", ["a >= 0", "b >= 0"], "least", sqrt(2)),
        ("(exp(x) + exp(-x))/2 <= exp(C*x^2)", [], "least", Rational(1, 2)),
    ],
)
def test_closed_form_is_proved_and_refuted_just_beyond(claim, given, direction, expected):
    result = cb.find_best_constant(claim, "C", given, timeout=TIMEOUT_SECONDS)
    assert (result.direction, simplify(result.value - expected)) == (direction, 0)
    assert result.lower <= expected <= result.upper < result.lower + 1e-6
    assert cb.replay(result.proof.certificate).status == "proved"
    assert cb.replay(result.refutation.certificate).status == "refuted"


def test_constant_without_closed_form_is_bracketed_by_rationals():
    result = cb.find_best_constant("exp(x) <= 1 + x + x^2", "C", "x <= C", timeout=TIMEOUT_SECONDS)
    expected = mpmath.findroot(lambda x: mpmath.exp(x) - 1 - x - x * x, 1.8)
    assert result.direction == "greatest"
    assert result.value == result.lower < float(expected) < result.upper < result.lower + 1e-5


def test_integer_constant_is_rounded_outwards():
    result = cb.find_best_constant("x*(3 - x) <= C", "C", integers="C")
    assert (result.lower, result.value) == (2, 3)


def test_no_constant_is_reported_if_every_value_fails():
    result = cb.find_best_constant("x^2 <= C*x", "C", "x >= 0")
    assert (bool(result), result.value, result.upper) == (False, None, oo)
    assert result.lower > 1e9
    assert "No value of C" in str(result)


def test_interval_contains_the_best_constant_of_a_non_monotone_claim():
    # The claim holds for C <= -5e13 and for C >= 1, so a refutation below 1 excludes nothing.
    result = cb.find_best_constant("(C - 1)*(C + 50000000000000) >= 0", "C")
    assert (result.direction, result.value, result.lower) == ("least", 1, -oo)


def test_unknown_constant_is_rejected():
    with pytest.raises(ValueError, match="one of C, x; got 'K'"):
        cb.find_best_constant("x <= C", "K")


@pytest.mark.parametrize(
    ("claim", "status", "value"), [("2*x - x^2 <= C", 0, "1"), ("x <= C", 3, None)]
)
def test_command_prints_the_constant(claim, status, value):
    result = CliRunner().invoke(app, ["check", claim, "--best-constant", "C", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["value"]) == (status, value)
