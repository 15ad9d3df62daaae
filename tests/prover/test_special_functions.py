"""Claims about special functions, from parsing to replay, and their lemmas against mpmath."""

import re
from contextlib import suppress
from fractions import Fraction
from random import Random

import mpmath
import numpy as np
import pytest
import sympy

import combband as cb
from combband.numerics.evaluation.arithmetic import UndefinedTermError, to_mpf, use_digits
from combband.numerics.evaluation.evaluator import Evaluator
from combband.prover.kernel.terms import INT
from combband.prover.script import claim, integers, normal_cdf, reals
from combband.prover.search.special import factorial_lemmas, identities, inequalities
from combband.prover.syntax.from_sympy import to_term
from combband.prover.syntax.latex_printer import format_statement_latex

from .kernel.reference_evaluator import InconclusiveSampleError, evaluate_reference, is_close


def check_text(text):
    """Check "claim; hypothesis; ...", where n and k are integers, and replay the certificate."""
    conclusion, *given = text.split(";")
    verdict = cb.check(conclusion, given, set(re.findall(r"\b[nk]\b", text)), timeout=300)
    assert cb.replay(verdict.certificate).status == verdict.status
    return verdict


@pytest.mark.parametrize(
    "text",
    [
        "cos(3*x) == 4*cos(x)^3 - 3*cos(x)",
        "sin(x + 2*pi*k + pi) == -sin(x)",
        "sin(pi/3)*cos(pi/6) == 3/4",
        "|3*sin(x) + 4*cos(x)| <= 5",
        "tan(x/2) < tan(y/2); -pi < x < y < pi",
        "sin(x) < 0; 3*pi < x < 4*pi",
        "3*sin(x)/(2 + cos(x)) <= x; x >= 0",
        "2*sin(x) + tan(x) > 3*x; 0 < x < pi/2",
        "sin(pi*x) >= 2*x; 0 <= x <= 1/2",
        "4*atan(1/5) - atan(1/239) == pi/4",
        "pi/2 - atan(x) <= 1/x; x > 0",
        "acos(1/2) == pi/3",
        "2*x <= asin(2*x); 0 <= x <= 1/2",
        "asinh(x) <= x <= atanh(x); 0 <= x < 1",
        "erfc(x) < exp(-x^2)/(x*sqrt(pi)); x > 0",
        "1 - Phi(x) >= x/(1 + x^2)*exp(-x^2/2)/sqrt(2*pi); x > 0",
        "Phi(-x) + Phi(x) == 1",
        "Phi(-d/s) >= exp(-d^2/s^2)/5; d >= 0; s > 0",
        "erfc(x) >= 2/sqrt(pi)*exp(-x^2)/(x + sqrt(x^2 + 2)); x >= 0",
        "|(1 - x^2/2 + x^4/24)/cos(x) - 1| <= 1/40000; 0 <= x <= 1/2",
        "x^(2*n) <= 1; n >= 0; -1 <= x <= 1",
        "factorial(n) >= n^2/3; n >= 0",
        "factorial(n) >= 2*sqrt(n)*(n/E)^n; n >= 1",
        "factorial(k)*factorial(n) <= factorial(n + k); k >= 0; n >= 0",
        "binomial(n, k) >= (n/k)^k; 1 <= k <= n",
        "binomial(n, k) <= 2^n; n >= 0",
        "binomial(2*n, n) <= 4^n/sqrt(3*n + 1); n >= 1",
        "binomial(n, 2) == n*(n - 1)/2; n >= 0",
    ],
)
def test_true_claim_is_proved(text):
    assert check_text(text).status == "proved"


@pytest.mark.parametrize(
    ("text", "status", "counterexample"),
    [
        ("sin(x) < 1", "refuted", {"x": "pi/2"}),
        ("erfc(x) <= exp(-2*x^2); x >= 0", "refuted", None),
        ("factorial(n) <= 100^n; n >= 0", "refuted", None),
        ("binomial(2*n, n) <= 4^n/sqrt(4*n); n >= 1", "refuted", None),
        ("tan(x) >= x; 0 <= x <= pi/2", "undefined", {"x": "pi/2"}),
        ("acos(x) <= 4", "undefined", None),
        ("acosh(x) >= 0; x > 0", "undefined", None),
        ("factorial(x) >= 1; x >= 0", "undefined", {"x": Fraction(1, 2)}),
        ("factorial(n) >= 1", "undefined", {"n": -1}),
    ],
)
def test_false_or_undefined_claim_has_a_witness(text, status, counterexample):
    verdict = check_text(text)
    assert verdict.status == status
    assert verdict.counterexample == (counterexample or verdict.counterexample) != {}


def list_lemmas():
    yield from (identities.prove_pythagoras(), identities.prove_cosine_period())
    for name in ("sin", "cos"):
        yield identities.prove_addition_formula(name)
        yield identities.prove_arctangent_composition(name)
        yield from (identities.prove_exact_values(q)[name].theorem for q in (2, 4, 6))
    for op in ("le", "lt"):
        yield from (inequalities.prove_sine_sign(op), inequalities.prove_sine_reflects_sign(op))
        yield from (inequalities.prove_taylor_bound(degree, op) for degree in range(1, 8))
        yield from (inequalities.prove_monotone(f, op) for f in ("sin", "cos", "atan", "erfc"))
        yield inequalities.prove_arctangent_bound(3, op)
        yield inequalities.prove_sine_above_negation(op)
    yield from (inequalities.prove_arctangent_range(), inequalities.prove_arctangent_tail())
    yield from (inequalities.prove_arctangent_of_one(), inequalities.prove_erfc_decay())
    yield from map(factorial_lemmas.prove_stirling_bound, ("simple", "lower", "upper"))
    yield factorial_lemmas.prove_binomial_mass_bound()


@np.errstate(all="ignore")  # as in the search, whose samples may overflow
def test_lemmas_hold_in_mpmath():
    rng = Random(0)
    for lemma in list_lemmas():
        assert not lemma.hypotheses
        premises, conclusion, tested_count = [], lemma.conclusion, 0
        while conclusion.op == "implies":
            premise, conclusion = conclusion.args
            premises.append(premise)
        for _ in range(500):
            values = {
                v: rng.randint(0, 5) if v.sort == INT else Fraction(rng.randint(-30, 30), 7)
                for v in sorted(lemma.conclusion.free, key=lambda v: v.data)
            }
            with suppress(InconclusiveSampleError):
                if all(evaluate_reference(p, values) for p in premises):
                    slack = evaluate_reference(conclusion.args[1], values)
                    assert is_close(0, slack) or (conclusion.op != "eq" and slack > 0), lemma
                    tested_count += 1
            if tested_count == 8:
                break
        assert tested_count == 8, lemma


@pytest.mark.parametrize(
    ("latex", "plain"),
    [
        (r"\arctan x \le \tan(x) + \sin^2 x", "arctan(x) <= tan(x) + sin(x)^2"),
        (r"\Phi(x) \le \operatorname{erfc}(x)", "normal_cdf(x) <= erfc(x)"),
        (r"\binom{n}{k} \le (n + 1)!", "binomial(n, k) <= (n + 1)!"),
        (r"\operatorname{arsinh}(x) \le \arccos(x)", "asinh(x) <= acos(x)"),
    ],
)
def test_syntaxes_and_printers_agree(latex, plain):
    statement = cb.check(plain, timeout=1e-9).claim
    for text in (latex, statement.format_parts()[0], format_statement_latex(statement)):
        assert cb.check(text, timeout=1e-9).claim == statement


def test_function_names_remain_available_as_variables():
    assert cb.check("sec + erf*Phi <= sec + erf*Phi + sin^2 + gamma^2").status == "proved"


def test_sympy_relation_is_checked():
    n = sympy.Symbol("n", integer=True, positive=True)
    assert cb.check(sympy.factorial(n) >= sympy.sin(n), timeout=300).status == "proved"


def test_script_uses_special_functions():
    x, n = reals("x"), integers("n")

    @claim("special.product", normal_cdf(x) * sympy.cos(x) <= sympy.factorial(n), [n >= 0])
    def product(p):
        """The left side is at most 1."""
        p.have(normal_cdf(x) * sympy.cos(x) <= 1)

    assert product.judgement.status == "proved"


@pytest.mark.parametrize(
    "name", ["sin", "cos", "tan", "asin", "acos", "atan", "asinh", "atanh", "erf", "erfc"]
)
def test_numerics_match_mpmath(name):
    term = to_term(getattr(sympy, name)(sympy.Rational(3, 7), evaluate=False))
    with use_digits(50):
        expected = getattr(mpmath, name)(mpmath.mpf(3) / 7)
        assert abs(to_mpf(Evaluator({}, {})(term)) - expected) < 1e-45


def test_numerics_follow_the_domain_of_the_factorial():
    x = reals("x")
    with use_digits(50):
        assert Evaluator({to_term(x): 9}, {})(to_term(sympy.binomial(x, 4))) == 126
        with pytest.raises(UndefinedTermError):
            Evaluator({to_term(x): -1}, {})(to_term(sympy.factorial(x)))
