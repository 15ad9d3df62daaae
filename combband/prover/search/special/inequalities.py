"""Signs, ranges, monotonicity and Taylor bounds of sin, cos, atan and erfc."""

from functools import cache
from math import factorial

from combband.prover.derived_rules import apply_cut
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import make_number
from combband.prover.search.facts import (
    NEGATED_OP,
    Fact,
    apply_antisymmetry,
    discharge_negation,
    make_comparison,
    multiply_facts,
    prove_square_nonnegative,
    sum_facts,
    sum_to_contradiction,
)
from combband.prover.search.lemmas import get_axiom, prove_exp_tangent_bound
from combband.prover.search.polynomial_utils import ONE, ZERO, negate_polynomial
from combband.prover.search.propositional import apply_lemma
from combband.prover.search.rewriting import rewrite_to_fixpoint
from combband.prover.search.special import identities
from combband.prover.search.special.angles import reduce_angle, simplify_angles
from combband.prover.search.special.atoms import (
    HALF_PI,
    PI,
    X,
    Y,
    make_atan,
    make_call,
    make_constant,
    make_cos,
    make_erfc,
    make_exp,
    make_inverse,
    make_sin,
)
from combband.prover.search.special.lemma_proof import LemmaProof, T, require_fact

TWO = make_constant(2)

# ---- sin and cos ----


@cache
def prove_unit_bound(op: str, sign: int) -> Theorem:
    """Prove 0 <= 1 + sign * op(x), for sin or cos."""
    p = ONE + make_call(op, X).scale_coefficients(sign)
    other = make_cos(X) if op == "sin" else make_sin(X)
    hints = (
        *map(prove_square_nonnegative, (p, other)),
        apply_lemma(identities.prove_pythagoras(), x=X),
    )
    return LemmaProof.from_premises().prove_sign(p, "le", *hints).theorem


def _prove_positive_on_unit_interval(proof: LemmaProof, op: str, v: Polynomial, lo: int) -> Fact:
    """Prove 0 < op(v) for lo <= v <= lo + 1, by ball arithmetic."""
    box = s.make_range_condition(make_number(lo), v.to_term(), make_number(lo + 1))
    theorem = rules.ball(make_comparison(make_call(op, v), "lt"), [box], 64)
    offsets = v - make_constant(lo), make_constant(lo + 1) - v
    bounds = [
        proof.prove_sign(p, "le").to_theorem(q) for p, q in zip(offsets, box.args, strict=True)
    ]
    return Fact.from_theorem(apply_cut(rules.conjoin(bounds), box, theorem))


@cache
def _prove_cosine_positive() -> Theorem:
    """Prove 0 <= x < pi/2 -> 0 < cos(x). Beyond 1, cos decreases to its zero."""
    proof = LemmaProof.from_premises((X, "le"), (HALF_PI - X, "lt"))
    fact = proof.split_cases(
        (ONE - X, "le"),
        lambda case: _prove_positive_on_unit_interval(case, "cos", X, 0),
        lambda case: simplify_angles(
            case.prove_increase(
                negate_polynomial(make_cos(T)),
                X,
                HALF_PI,
                "lt",
                lambda inner, v: [_prove_positive_on_unit_interval(inner, "sin", v, 1)],
            )
        ),
    )
    return proof.build_theorem(fact)


@cache
def prove_sine_sign(op: str) -> Theorem:
    """Prove 0 op x -> x op pi -> 0 op sin(x)."""

    def prove_first_quadrant(case: LemmaProof, angle: Polynomial) -> Fact:
        return simplify_angles(
            case.prove_increase(
                make_sin(T),
                ZERO,
                angle,
                op,
                lambda inner, v: [inner.use_lemma(_prove_cosine_positive(), x=v)],
            )
        )

    proof = LemmaProof.from_premises((X, op), (PI - X, op))
    fact = proof.split_cases(
        (HALF_PI - X, "le"),
        lambda case: prove_first_quadrant(case, X),
        lambda case: prove_first_quadrant(case, PI - X),
    )
    return proof.build_theorem(fact)


@cache
def prove_sine_reflects_sign(op: str) -> Theorem:
    """Prove -pi < x -> 0 op sin(x) -> 0 op x."""
    proof = LemmaProof.from_premises((PI + X, "lt"), (make_sin(X), op))
    negated = proof.assume_formula(s.negation(make_comparison(X, op)))
    sign = negated.use_lemma(prove_sine_sign(NEGATED_OP[op]), x=negate_polynomial(X))
    contradiction = sum_to_contradiction(simplify_angles(sign), proof.prove_sign(make_sin(X), op))
    return proof.build_theorem(discharge_negation(X, op, contradiction))


def _make_taylor_remainder(degree: int, u: Polynomial) -> Polynomial:
    """Return the Taylor remainder of sin or cos after `degree`, signed to be positive at u > 0."""
    terms = (
        u**k * make_constant((-1) ** (k // 2), factorial(k))
        for k in range(degree % 2, degree + 1, 2)
    )
    remainder = Polynomial.from_summands(terms) - (make_sin if degree % 2 else make_cos)(u)
    return remainder.scale_coefficients((-1) ** (degree // 2))


@cache
def prove_taylor_bound(degree: int, op: str) -> Theorem:
    """Prove for 0 op x that the Taylor polynomial of `degree` bounds sin (odd) or cos (even)."""
    proof, remainder = LemmaProof.from_premises((X, op)), _make_taylor_remainder(degree, T)

    def build_hints(inner: LemmaProof, v: Polynomial) -> list[Fact]:
        if degree > 1:
            return [inner.use_lemma(prove_taylor_bound(degree - 1, op), x=v)]
        if op == "le":
            return [apply_lemma(prove_unit_bound("cos", -1), x=v)]
        return [inner.use_lemma(prove_monotone("cos", "lt"), x=ZERO, y=v)]

    def integrate_bound(case: LemmaProof) -> Fact:
        return case.prove_increase(
            remainder, ZERO, X, op, lambda inner, v: map(simplify_angles, build_hints(inner, v))
        )

    if (degree, op) != (1, "lt"):
        return proof.build_theorem(integrate_bound(proof))
    at_most_one = apply_lemma(prove_unit_bound("sin", -1), x=X)  # cos(v) < 1 fails at 2 pi
    fact = proof.split_cases(
        (ONE - X, "le"),
        integrate_bound,
        lambda case: case.prove_sign(X - make_sin(X), "lt", at_most_one),
    )
    return proof.build_theorem(fact)


@cache
def prove_sine_above_negation(op: str) -> Theorem:
    """Prove 0 op x -> -x op sin(x)."""
    proof, p = LemmaProof.from_premises((X, op)), X + make_sin(X)
    fact = proof.split_cases(
        (TWO - X, "le"),
        lambda case: case.prove_sign(p, op, case.use_lemma(prove_sine_sign("le"), x=X)),
        lambda case: case.prove_sign(p, op, apply_lemma(prove_unit_bound("sin", 1), x=X)),
    )
    return proof.build_theorem(fact)


@cache
def prove_monotone(name: str, op: str) -> Theorem:
    """Prove from x op y that sin or atan increases, or that cos or erfc decreases.

    The domain is [-pi/2, pi/2] for sin, and [0, pi] for cos.
    """
    shift = {"sin": HALF_PI, "cos": ZERO}.get(name)
    domain = [] if shift is None else [(X + shift, "le"), (PI - shift - Y, "le")]
    proof = LemmaProof.from_premises((Y - X, op), *domain)

    def build_hints(inner: LemmaProof, v: Polynomial) -> list[Fact]:
        if shift is None:
            return []
        return [simplify_angles(inner.use_lemma(prove_sine_sign("lt"), x=v + shift))]

    f = make_call(name, T).scale_coefficients(1 if name in ("sin", "atan") else -1)
    return proof.build_theorem(proof.prove_increase(f, X, Y, op, build_hints))


# ---- atan ----


def _prove_by_sine(proof: LemmaProof, angle: Polynomial, op: str, *hints: Fact) -> Fact:
    """Prove 0 op angle from the sign of its expanded sine. `hints` must imply -pi < angle."""
    expansion = rewrite_to_fixpoint(make_sin(angle), reduce_angle)
    sine_sign = expansion and expansion.apply_backward(proof.prove_sign(expansion.new, op))
    premises = proof.prove_sign(PI + angle, "lt", *hints), require_fact(sine_sign)
    return apply_lemma(prove_sine_reflects_sign(op), *premises, x=angle)


@cache
def prove_arctangent_range() -> Theorem:
    """Prove atan(x) < pi/2: its cosine is positive, and it is at most 2x/(1 + x) for x >= 0."""
    proof, distance = LemmaProof.from_premises(), HALF_PI - make_atan(X)

    def prove_positive_case(case: LemmaProof) -> Fact:
        majorant = case.prove_increase(
            TWO - TWO * make_inverse(ONE + T) - make_atan(T), ZERO, X, "le"
        )
        is_small = case.prove_sign(TWO - make_atan(X), "le", majorant)
        return case.prove_sign(PI + distance, "lt", is_small)

    def prove_negative_case(case: LemmaProof) -> Fact:
        sign = simplify_angles(case.use_lemma(prove_monotone("atan", "le"), x=X, y=ZERO))
        return case.prove_sign(PI + distance, "lt", sign)

    above_minus_pi = proof.split_cases((X, "le"), prove_positive_case, prove_negative_case)
    return _prove_by_sine(proof, distance, "lt", above_minus_pi).theorem


@cache
def prove_arctangent_of_one() -> Theorem:
    """Prove atan(1) = pi/4."""
    distance, proof = PI * make_constant(1, 4) - make_atan(ONE), LemmaProof.from_premises()
    bounds = (_prove_by_sine(proof, distance.scale_coefficients(k), "le") for k in (1, -1))
    return apply_antisymmetry(*bounds).theorem


@cache
def prove_arctangent_tail() -> Theorem:
    """Prove 0 < x -> pi/2 - atan(x) < 1/x. The left side is atan(1/x)."""
    proof, reciprocal = LemmaProof.from_premises((X, "lt")), make_inverse(X)
    signs = (
        simplify_angles(proof.use_lemma(prove_monotone("atan", "le"), x=ZERO, y=u))
        for u in (X, reciprocal)
    )
    hints = (
        _prove_by_sine(proof, make_atan(X) + make_atan(reciprocal) - HALF_PI, "le", *signs),
        proof.use_lemma(prove_arctangent_bound(1, "lt"), x=reciprocal),
    )
    return proof.build_theorem(proof.prove_sign(make_atan(X) + reciprocal - HALF_PI, "lt", *hints))


@cache
def prove_arctangent_bound(degree: int, op: str) -> Theorem:
    """Prove for 0 op x that the Taylor polynomial of the odd `degree` bounds atan."""
    terms = (T**k * make_constant((-1) ** (k // 2), k) for k in range(1, degree + 1, 2))
    remainder = Polynomial.from_summands(terms) - make_atan(T)
    proof = LemmaProof.from_premises((X, op))
    f = remainder.scale_coefficients((-1) ** (degree // 2))
    return proof.build_theorem(proof.prove_increase(f, ZERO, X, op))


# ---- erfc ----


@cache
def prove_erfc_tail(index: int) -> Theorem:
    """Prove for 0 <= x that 0 <= erfc(x) (`index` 0), or that erfc(x) <= exp(-x^2) (`index` 1)."""
    premise = s.le(s.ZERO, X.to_term())
    bounds = rules.modus_ponens(get_axiom("erfc_tail"), rules.assume(premise))
    return rules.discharge(premise, rules.conjunct(bounds, index))


@cache
def prove_erfc_positive() -> Theorem:
    """Prove 0 < erfc(x), by comparison with the greater, positive point 1 + x^2."""
    proof, y = LemmaProof.from_premises(), ONE + X * X
    hints = (
        proof.use_lemma(prove_monotone("erfc", "lt"), x=X, y=y),
        proof.use_lemma(prove_erfc_tail(0), x=y),
    )
    return proof.prove_sign(make_erfc(X), "lt", *hints).theorem


@cache
def prove_erfc_decay() -> Theorem:
    """Prove 0 <= x -> (1 + x^2) erfc(x) <= 1."""
    proof, gaussian = LemmaProof.from_premises((X, "le")), make_exp(negate_polynomial(X * X))
    parts = (
        (proof.use_lemma(prove_erfc_tail(1), x=X), proof.prove_sign(ONE + X * X, "le")),
        (apply_lemma(prove_exp_tangent_bound(), x=X * X), proof.prove_sign(gaussian, "le")),
    )
    return proof.build_theorem(sum_facts([multiply_facts(pair) for pair in parts]))
