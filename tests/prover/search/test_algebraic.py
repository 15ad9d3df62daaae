"""Sums of squares, substitutions and bounds on roots, through `check` and at their own level."""

import subprocess
import sys
from itertools import count

import numpy as np
import pytest
import sympy
from flint import fmpq

import combband as cb
from combband.prover.checker.claim_input import build_statement
from combband.prover.kernel import rules
from combband.prover.kernel.budget import use_budget
from combband.prover.search.algebraic import semidefinite
from combband.prover.search.algebraic.translation import AlgebraicSearch
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.propositional import prove_formula

POSITIVE = ["x > 0", "y > 0", "z > 0"]
NONNEGATIVE = ["x >= 0", "y >= 0", "z >= 0"]


def sum_cyclically(term):
    rotations = (str.maketrans("xyz", names) for names in ("xyz", "yzx", "zxy"))
    return " + ".join(term.translate(rotation) for rotation in rotations)


def prove_algebraically(claim, given, budget=1500):
    """Return the algebraic search's theorem or None, after checking what the theorem states."""
    statement = build_statement(claim, given, [])
    context = ArithmeticContext().add_theorems(*map(rules.assume, statement.hypotheses))
    with np.errstate(all="ignore"):
        search = AlgebraicSearch(budget)
        theorem = prove_formula(context, statement.conclusion, search.prove_comparison)
    if theorem:
        assert theorem.conclusion is statement.conclusion
        assert theorem.hypotheses <= set(statement.hypotheses)
    return theorem


# Each is (smaller side, greater side, hypotheses), and is tight at a point or in a limit.
TIGHT_CLAIMS = {
    "ordering": (sum_cyclically("x^5*y"), sum_cyclically("x^6"), NONNEGATIVE),
    "irrational zeros": (f"3*({sum_cyclically('x^3*y')})", "(x^2 + y^2 + z^2)^2", []),
    "zero off the diagonal": ("27*(x^2*y + y^2*z + z^2*x + x*y*z)", "4*(x + y + z)^3", NONNEGATIVE),
    "no sum of squares": ("3*x^2*y^2", "x^4*y^2 + x^2*y^4 + 1", []),
    "denominators": ("3/2", sum_cyclically("x/(1 + y^2)"), [*POSITIVE, "x + y + z == 3"]),
    "sphere": ("2*(x + y + z) - x*y*z", "10", ["x^2 + y^2 + z^2 == 9"]),
    "cubic equation": (
        "x*y + y*z + z*x - x*y*z",
        "2",
        [*NONNEGATIVE, "x^2 + y^2 + z^2 + x*y*z == 4"],
    ),
    "product equation": (
        "4*(x + y + z - 1)",
        "(x + y)*(y + z)*(z + x)",
        [*NONNEGATIVE, "x*y*z == 1"],
    ),
    "triangle": (
        sum_cyclically("x^2*y^2"),
        sum_cyclically("x^3*y"),
        [*POSITIVE, "x + y > z", "y + z > x", "z + x > y"],
    ),
    "box": (
        sum_cyclically("x/(y + z + 1)") + " + (1 - x)*(1 - y)*(1 - z)",
        "1",
        ["0 <= x <= 1", "0 <= y <= 1", "0 <= z <= 1"],
    ),
    "cube root": ("2 + 2*(x + y + z)/(x*y*z)^(1/3)", "(1 + x/y)*(1 + y/z)*(1 + z/x)", POSITIVE),
    "reciprocal roots": ("1", sum_cyclically("x/sqrt(x^2 + 8*y*z)"), POSITIVE),
    "roots of variables": (
        "x*y + y*z + z*x",
        sum_cyclically("sqrt(x)"),
        [*POSITIVE, "x + y + z == 3"],
    ),
    "roots of products": (sum_cyclically("x*sqrt(y*z)"), "x*y + y*z + z*x", POSITIVE),
    "roots on both sides": ("sqrt(3/2*(x + y + z))", sum_cyclically("x/sqrt(y + z)"), POSITIVE),
    "roots at zero": ("2*(x + y + z)", sum_cyclically("sqrt(x^2 + 3*y^2)"), NONNEGATIVE),
    "absolute value": ("Abs(x*y*(x^2 - y^2))", "(x^2 + y^2)^2/4", []),
    "nonzero denominator": ("4*x/y - 3", "x^4/y^4", ["y != 0"]),
}


@pytest.mark.parametrize("name", TIGHT_CLAIMS)
def test_tight_claim_is_proved(name):
    smaller, greater, given = TIGHT_CLAIMS[name]
    assert prove_algebraically(f"{smaller} <= {greater}", given)


@pytest.mark.parametrize("name", TIGHT_CLAIMS)
def test_tight_claim_fails_with_a_greater_constant(name):
    # The factor is too close to 1 for the samples to reject it, so the exact steps must.
    smaller, greater, given = TIGHT_CLAIMS[name]
    assert not prove_algebraically(f"(1 + 1/10^12)*({smaller}) <= {greater}", given, budget=150)


@pytest.mark.parametrize(
    ("claim", "given", "is_true"),
    [
        ("x^4 + y^4 + 1 > 2*x*y", [], True),
        ("x^4 + y^4 + 2 > 4*x*y", [], False),
        ("x^2 + y*z > 0", [*NONNEGATIVE, "x*y + y*z + z*x == 1"], True),
        ("x^2 + y*z > 0", [*NONNEGATIVE, "x + y + z == 1"], False),
        ("x^4 + y^4 == 1 - 2*x^2*y^2", ["x^2 + y^2 == 1"], True),
    ],
)
def test_strict_inequalities_and_equations(claim, given, is_true):
    assert bool(prove_algebraically(claim, given)) == is_true


@pytest.mark.parametrize("seed", range(6))
def test_random_sum_of_squares_with_a_common_zero_is_proved(seed):
    generator, (x, y) = np.random.default_rng(seed), sympy.symbols("x y")
    zero = dict(zip((x, y), map(int, generator.integers(-9, 10, 2)), strict=True))
    bases = generator.integers(-3, 4, (5, 5)) @ np.array([x, y, x * x, x * y, y * y])
    total = sympy.expand(sum((base - base.subs(zero)) ** 2 for base in bases))
    assert prove_algebraically(f"{total} >= 0", [])


def test_rounded_solution_satisfies_the_equations_exactly():
    # The Gram matrices of (2 - t + 3 t^2 + t^3/3 + t^4) in the basis 1, t, t^2.
    coefficients = [fmpq(2), fmpq(-1), fmpq(3), fmpq(1, 3), fmpq(1)]
    columns = [{i + j: fmpq(1 if i == j else 2)} for i, j in semidefinite.list_entries(3)]
    program = semidefinite.SemidefiniteProgram([3], columns, coefficients, np.ones(5))
    [squares] = semidefinite.round_solution(program, semidefinite.solve_numerically(program))
    total = sum(
        w * np.convolve(np.array(v, dtype=object), np.array(v, dtype=object)) for w, v in squares
    )
    assert list(total) == coefficients
    assert all(weight > 0 for weight, _ in squares)


def test_a_deadline_inside_the_solver_is_raised():
    columns = [{i + j: fmpq(1 if i == j else 2)} for i, j in semidefinite.list_entries(3)]
    program = semidefinite.SemidefiniteProgram([3], columns, [fmpq(1)] * 5, np.ones(5))
    calls = count(1)

    def raise_timeout():
        next(calls)
        raise TimeoutError

    with pytest.raises(TimeoutError), use_budget(0, raise_timeout):
        semidefinite.solve_numerically(program)
    assert next(calls) == 2


def test_check_uses_the_search_for_definedness_and_the_certificate_replays():
    given = [*NONNEGATIVE, "x + y + z == 3"]
    verdict = cb.check("sqrt(x^2*y + y^2*z + z^2*x + x*y*z) <= 2", given, timeout=600)
    assert verdict.status == cb.replay(verdict.certificate).status == "proved"


def test_explanation_gives_a_correct_identity():
    verdict = cb.check(f"3*({sum_cyclically('x^3*y')}) <= (x^2 + y^2 + z^2)^2", timeout=600)
    [line] = [line for line in verdict.explain().splitlines() if " equals " in line]
    slack, squares = map(sympy.sympify, line.strip(" .").split(" equals "))
    assert sympy.expand(slack - squares) == 0
    assert len(squares.args) == 2


def test_explanation_lists_the_cases_that_are_not_symmetric():
    claim = f"{sum_cyclically('x^5*y')} <= {sum_cyclically('x^6')}"
    explanation = cb.check(claim, NONNEGATIVE, timeout=600).explain()
    assert explanation.count("Case ") == 2
    assert "where every term is nonnegative" in explanation
    assert "$" not in explanation


def test_solvers_are_not_imported_for_a_claim_that_needs_none():
    script = (
        "import sys, combband\n"
        "assert combband.check('x^5*y + x*y^5 <= x^6 + y^6', ['x >= 0', 'y >= 0'], timeout=600)\n"
        "assert not {'clarabel', 'cvxpy', 'scipy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
