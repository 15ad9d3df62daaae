"""Taylor models on boxes, with constants just beyond extrema that are computed independently."""

import numpy as np
import pytest
import sympy

import combband as cb
from combband.prover.checker.claim_input import build_statement
from combband.prover.kernel import rules
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.propositional import prove_formula
from combband.prover.search.strategy import ProofSearch
from combband.prover.search.taylor.bisection import TaylorSearch


def prove_on_box(claim, given):
    statement = build_statement(claim, given, [])
    context = ArithmeticContext().add_theorems(*map(rules.assume, statement.hypotheses))
    search = TaylorSearch(ProofSearch(()), budget=3000)
    theorem = prove_formula(context, statement.conclusion, search.prove_comparison)
    assert theorem is None or theorem.hypotheses <= set(statement.hypotheses)
    return theorem


@pytest.mark.parametrize(
    ("function", "box", "margin"),
    [
        ("exp(x) - 3*x + log(1 + x)/7", {"x": (0, 2)}, 1e-7),
        ("exp(x*y) + exp(-x)*y**2 - x*y - log(2 + x + y)", {"x": (0, 1), "y": (0, 1)}, 1e-3),
        ("sqrt(1 + x**2 + y**2) - x/3 - y/(2 + x)", {"x": (0, 1), "y": (0, 1)}, 1e-3),
        ("exp(x + y - z) - x - 2*y + 2*z**2", {"x": (0, 1), "y": (0, 1), "z": (0, 1)}, 1e-2),
    ],
)
def test_lower_bound_is_proved_exactly_when_it_is_below_the_minimum(function, box, margin):
    point_count = round(10 ** (6 / len(box))) + 1
    grid = np.meshgrid(*(np.linspace(lo, hi, point_count) for lo, hi in box.values()))
    minimum = sympy.lambdify(list(box), function)(*grid).min()
    given = [f"{lo} <= {name} <= {hi}" for name, (lo, hi) in box.items()]
    assert prove_on_box(f"{function} >= {minimum - margin:.12f}", given)
    assert not prove_on_box(f"{function} >= {minimum + margin / 100:.12f}", given)


def test_relative_error_far_below_float_precision():
    # The error is about x^4/120, which is 8.334e-23 at the upper end.
    error = "Abs((x + x^2/2 + x^3/6 + x^4/24)/(exp(x) - 1) - 1)"
    assert prove_on_box(f"{error} <= 8.4e-23", ["1e-7 <= x <= 1e-5"])
    assert not prove_on_box(f"{error} <= 8.3e-23", ["1e-7 <= x <= 1e-5"])


def test_range_with_an_irrational_end():
    given = ["0 <= x <= pi", "1 <= y <= 2"]  # exp(pi) is 23.14069
    assert prove_on_box("exp(x)*y <= 23.141*y", given)
    assert not prove_on_box("exp(x)*y <= 23.140*y", given)


def test_a_pole_or_an_unbounded_variable_gives_no_proof():
    assert not prove_on_box("1/(3*x - 1) < 10", ["0 <= x <= 1"])
    assert not prove_on_box("x*y < 10", ["0 <= x <= 1", "y >= 0"])


def test_check_explains_and_replays():
    claim = "exp(x*y) + exp(-x)*y^2 - x*y - log(2 + x + y) >= -0.14"
    verdict = cb.check(claim, ["0 <= x <= 1", "0 <= y <= 1"], timeout=600)
    assert verdict.status == cb.replay(verdict.certificate).status == "proved"
    assert "Taylor models" in verdict.explain()
