"""Identities of sin, cos, atan and erfc. Most follow from a derivative that is 0.

Each conclusion has the form 0 = value - call, as `orient_equation` expects.
"""

from collections.abc import Callable
from functools import cache

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, make_variable
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    combine_linearly,
    divide_by_positive,
    make_comparison,
    scale_fact,
)
from combband.prover.search.ground_terms import prove_ground_positive
from combband.prover.search.lemmas import get_axiom
from combband.prover.search.polynomial_utils import ONE, negate_polynomial
from combband.prover.search.propositional import apply_lemma
from combband.prover.search.rewriting import orient_equation, rewrite_to_fixpoint
from combband.prover.search.special.atoms import (
    HALF_PI,
    PI,
    X,
    Y,
    make_atan,
    make_call,
    make_constant,
    make_cos,
    make_root,
    make_sin,
)
from combband.prover.search.special.lemma_proof import (
    LemmaProof,
    T,
    apply_induction,
    get_values_at_zero,
    require_fact,
)


def _prove_constant(f: Polynomial) -> Fact:
    return LemmaProof.from_premises().prove_constant(f, X)


@cache
def prove_pythagoras() -> Theorem:
    """Prove sin(x)^2 + cos(x)^2 = 1."""
    return _prove_constant(make_sin(T) ** 2 + make_cos(T) ** 2).theorem


def _expand_sum(op: str, a: Polynomial, b: Polynomial) -> Polynomial:
    if op == "sin":
        return make_sin(a) * make_cos(b) + make_cos(a) * make_sin(b)
    return make_cos(a) * make_cos(b) - make_sin(a) * make_sin(b)


@cache
def prove_addition_formula(op: str) -> Theorem:
    """Prove the expansion of sin(x + y) or cos(x + y)."""
    return _prove_constant(_expand_sum(op, T, X + Y - T)).theorem


@cache
def prove_parity(op: str) -> Theorem:
    """Prove that op(-x) is -sin(x), cos(x), -atan(x) or 2 - erfc(x)."""
    if op == "sin":
        f = make_cos(T) * make_sin(T - X) - make_sin(T) * make_cos(T - X)
    elif op == "cos":
        f = make_cos(T) * make_cos(T - X) + make_sin(T) * make_sin(T - X)
    else:
        f = negate_polynomial(make_call(op, T) + make_call(op, negate_polynomial(T)))
    return _prove_constant(f).theorem


def _substitute_equations(fact: Fact, *equations: tuple[Polynomial, Fact]) -> Fact:
    """Rewrite `fact` with each pair of an atom and the equation 0 = value - atom."""
    rewrites = {atom.to_term(): orient_equation(atom.to_term(), e) for atom, e in equations}
    step = rewrite_to_fixpoint(fact.p, (rewrites | get_values_at_zero()).get)
    return step.apply_forward(fact) if step else fact


def _make_expansion(op: str, a: Polynomial, b: Polynomial) -> tuple[Polynomial, Fact]:
    return make_call(op, a + b), apply_lemma(prove_addition_formula(op), x=a, y=b)


def _cancel_positive_factor(equation: Fact, p: Polynomial, factor: Polynomial) -> Fact:
    return divide_by_positive(p, require_fact(prove_ground_positive(factor)), equation)


def _take_root(call: Polynomial, square: Fact, radicand: int) -> Fact:
    """Derive call = sqrt(radicand)/2 from `square`: 0 = radicand/4 - call^2."""
    u = make_constant(radicand)
    root = make_root(u).scale_coefficients(fmpq(1, 2))
    exp_log = apply_lemma(get_axiom("exp_log"), combine_linearly(u, "lt"), x=u)
    product = combine_linearly(root**2 - call**2, "eq", [(1, square), (fmpq(-1, 4), exp_log)])
    return _cancel_positive_factor(product, root - call, root + call)


@cache
def prove_exact_values(denominator: int) -> dict[str, Fact]:
    """Return the values of sin and cos at pi/2, pi/4 or pi/6, as equations."""
    angle = PI.scale_coefficients(fmpq(1, denominator))
    sine, cosine = make_sin(angle), make_cos(angle)
    zero, circle = (
        Fact.from_theorem(get_axiom("cos_half_pi")),
        apply_lemma(prove_pythagoras(), x=angle),
    )
    if denominator == 2:
        square = scale_fact(_substitute_equations(circle, (cosine, zero)), -1)
        return {"sin": _cancel_positive_factor(square, ONE - sine, ONE + sine), "cos": zero}
    expansions = [_make_expansion(op, angle, angle) for op in ("sin", "cos")]
    zero = _substitute_equations(zero, _make_expansion("cos", angle, HALF_PI - angle), *expansions)
    if denominator == 4:  # 0 = sin^2 - cos^2
        return {
            op: _take_root(
                call,
                combine_linearly(
                    make_constant(1, 2) - call**2,
                    "eq",
                    [(fmpq(-1, 2), circle), (fmpq(sign, 2), zero)],
                ),
                2,
            )
            for op, call, sign in (("sin", sine, -1), ("cos", cosine, 1))
        }
    # 0 = cos (3 sin^2 - cos^2)
    difference = make_constant(3) * sine**2 - cosine**2
    zero = _cancel_positive_factor(zero, difference, cosine)
    sine_square, cosine_square = (
        combine_linearly(
            make_constant(k, 4) - call**2, "eq", [(fmpq(-k, 4), circle), (fmpq(sign, 4), zero)]
        )
        for k, call, sign in ((1, sine, -1), (3, cosine, 1))
    )
    half = make_constant(1, 2)
    return {
        "sin": _cancel_positive_factor(sine_square, half - sine, half + sine),
        "cos": _take_root(cosine, cosine_square, 3),
    }


@cache
def prove_sine_zeros() -> Theorem:
    """Prove sin(k pi) = 0 for an integer k."""
    k = make_variable("k", INT)
    angle = PI * to_polynomial(k)
    p = negate_polynomial(make_sin(angle))
    formula = make_comparison(p, "eq")
    sine_of_pi = _substitute_equations(
        _make_expansion("sin", HALF_PI, HALF_PI)[1],
        (make_cos(HALF_PI), prove_exact_values(2)["cos"]),
    )
    successor_case = _substitute_equations(
        _make_expansion("sin", angle, PI)[1],
        (make_sin(PI), sine_of_pi),
        (make_sin(angle), assume_fact(p, "eq")),
    )
    base_case = get_values_at_zero()[make_sin(PI - PI).to_term()].proof
    theorem = apply_induction(k, s.ZERO, formula, base_case.theorem, successor_case.theorem)

    def build_case(sign: int) -> Callable[[LemmaProof], Fact]:
        return lambda proof: proof.use_lemma(theorem, k=to_polynomial(k).scale_coefficients(sign))

    return (
        LemmaProof.from_premises()
        .split_cases(
            (to_polynomial(k), "le"),
            build_case(1),
            lambda proof: combine_linearly(
                p,
                "eq",
                [(1, apply_lemma(prove_parity("sin"), x=angle)), (-1, build_case(-1)(proof))],
            ),
        )
        .theorem
    )


@cache
def prove_cosine_period() -> Theorem:
    """Prove cos(2 k pi) = 1 for an integer k."""
    angle = PI * to_polynomial(make_variable("k", INT))
    parts = [
        (ONE, _make_expansion("cos", angle, angle)[1]),
        (make_constant(-1), apply_lemma(prove_pythagoras(), x=angle)),
        (make_sin(angle).scale_coefficients(-2), Fact.from_theorem(prove_sine_zeros())),
    ]
    return combine_linearly(ONE - make_cos(angle + angle), "eq", parts).theorem


@cache
def prove_arctangent_composition(op: str) -> Theorem:
    """Prove that sin(atan(x)) is x/sqrt(1 + x^2), or that cos(atan(x)) is 1/sqrt(1 + x^2)."""
    sine, cosine, radicand = make_sin(make_atan(T)), make_cos(make_atan(T)), ONE + T * T
    proof, root = LemmaProof.from_premises(), make_root(ONE + X * X)
    # With a = atan(t), these are the sine and the cosine of the angle from (1, t) to a.
    cross, dot = (
        proof.prove_constant(f * make_root(radicand, -1), X)
        for f in (sine - T * cosine, cosine + T * sine)
    )
    exp_log = proof.use_lemma(get_axiom("exp_log"), x=ONE + X * X)
    call, inverse_root = make_call(op, make_atan(X)), make_root(ONE + X * X, -1)
    cross_weight, dot_weight = (ONE, X) if op == "sin" else (negate_polynomial(X), ONE)
    # cross_weight cross + dot_weight dot = call (1 + x^2)/root - dot_weight
    parts = [
        (cross_weight, cross),
        (dot_weight, dot),
        (negate_polynomial(call * inverse_root), exp_log),
    ]
    product = combine_linearly(call * root - dot_weight, "eq", parts)
    return combine_linearly(
        dot_weight * inverse_root - call, "eq", [(negate_polynomial(inverse_root), product)]
    ).theorem
