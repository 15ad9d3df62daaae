"""Lemmas on roots and integer powers, proved once for each exponent."""

from collections.abc import Callable
from functools import cache

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_literal_value, make_number
from combband.prover.search import lemmas
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    assume_fact,
    assume_negation,
    combine_linearly,
    discharge_negation,
    make_comparison,
    merge_cases,
    multiply_facts,
    prove_square_nonnegative,
    scale_fact,
    sum_facts,
    sum_to_contradiction,
)
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    group_by_power,
    is_inverse,
    negate_polynomial,
)
from combband.prover.search.propositional import apply_lemma
from combband.prover.search.rewriting import (
    Rewrite,
    apply_inverse_axiom,
    orient_equation,
    rewrite_to_fixpoint,
)

MAX_ROOT_DEGREE = 12
x, y = to_polynomial(lemmas.x), to_polynomial(lemmas.y)


def _discharge_assumptions(conclusion: Fact, *assumptions: Fact) -> Theorem:
    theorem = conclusion.theorem
    for fact in reversed(assumptions):
        theorem = rules.discharge(make_comparison(fact.p, fact.op), theorem)
    return theorem


def _prove_by_rewriting(p: Polynomial, rewrites: dict[Term, Rewrite]) -> Fact:
    """Prove 0 = p, where `rewrites` of atoms reduce `p` to 0."""
    step = rewrite_to_fixpoint(p, rewrites.get)
    assert step is not None
    return step.proof


@cache
def prove_root_equation(numerator: int, denominator: int) -> Theorem:
    """Prove 0 <= x -> r^denominator = x^numerator, for r = x^(numerator/denominator).

    If `numerator` is negative, prove 0 < x -> r^denominator x^-numerator = 1.
    """
    exponent = make_number(fmpq(numerator, denominator))
    root, values = s.power(lemmas.x, exponent), {"x": x, "y": to_polynomial(exponent)}
    power = to_polynomial(root) ** denominator
    p = power - x**numerator if numerator > 0 else power * x**-numerator - ONE
    positive, nonnegative = assume_fact(x, "lt"), assume_fact(x, "le")
    definition = apply_lemma(lemmas.get_axiom("power_positive"), positive, **values)
    logarithm = apply_lemma(lemmas.get_axiom("exp_log"), positive, x=x)
    positive_case = _prove_by_rewriting(
        p,
        {
            root: orient_equation(root, definition),
            lemmas.x: Rewrite(x, x - logarithm.p, logarithm),
        },
    )
    if numerator < 0:
        return _discharge_assumptions(positive_case, positive)
    zero = apply_antisymmetry(nonnegative, assume_negation(x, "lt"))
    root_zero = apply_lemma(
        lemmas.get_axiom("power_zero"),
        scale_fact(zero, -1),
        combine_linearly(values["y"], "lt"),
        **values,
    )
    zero_case = _prove_by_rewriting(
        p, {root: orient_equation(root, root_zero), lemmas.x: Rewrite(x, ZERO, zero)}
    )
    fact = merge_cases(make_comparison(x, "lt"), positive_case, zero_case)
    return _discharge_assumptions(fact, nonnegative)


@cache
def prove_power_reflects_order(k: int, op: str) -> Theorem:
    """Prove 0 <= y -> x^k op y^k -> x op y."""
    sign, order = assume_fact(y, "le"), assume_fact(y**k - x**k, op)
    reverse = assume_negation(y - x, op)
    greater = sum_facts([reverse, sign])
    # x^k - y^k = (x - y) (x^(k-1) + x^(k-2) y + ... + y^(k-1))
    cofactor = sum_facts([multiply_facts([greater] * i + [sign] * (k - 1 - i)) for i in range(k)])
    contradiction = sum_to_contradiction(multiply_facts([reverse, cofactor]), order)
    return _discharge_assumptions(discharge_negation(y - x, op, contradiction), sign, order)


@cache
def prove_power_tangent_bound(k: int) -> Theorem:
    """Prove 0 <= x -> 0 <= y -> k x y^(k-1) <= x^k + (k - 1) y^k, which is the AM-GM inequality."""
    first, second = assume_fact(x, "le"), assume_fact(y, "le")
    # The difference is (x - y)^2 (x^(k-2) + 2 x^(k-3) y + ... + (k - 1) y^(k-2)).
    cofactor = sum_facts(
        [
            scale_fact(multiply_facts([first] * (k - 2 - i) + [second] * i), i + 1)
            for i in range(k - 1)
        ]
    )
    fact = multiply_facts([prove_square_nonnegative(x - y), cofactor])
    return _discharge_assumptions(fact, first, second)


def get_root_exponent(atom: Term) -> fmpq | None:
    """Return the exponent of `atom` if it is a power with a small non-integer literal exponent."""
    exponent = get_literal_value(atom.args[1]) if atom.op == "pow" else None
    is_root = exponent is not None and 1 < exponent.q <= MAX_ROOT_DEGREE
    return (
        exponent
        if exponent is not None and is_root and abs(exponent.p) <= MAX_ROOT_DEGREE
        else None
    )


def derive_root_facts(
    atom: Term, prove_sign: Callable[[Polynomial, str], Fact | None]
) -> tuple[Fact, Fact] | None:
    """Return the sign and a polynomial equation of a root or its reciprocal; or None.

    `prove_sign(u, op)` proves the sign of the radicand u.
    """
    root = atom.args[0] if is_inverse(atom) else atom
    if (exponent := get_root_exponent(root)) is None:
        return None
    base, k = to_polynomial(root.args[0]), int(exponent.q)
    values = {"x": base, "y": Polynomial.from_number(exponent)}
    if base_sign := prove_sign(base, "lt"):
        sign = apply_lemma(lemmas.prove_power_positive(), base_sign, **values)
    elif root is atom and exponent > 0 and (base_sign := prove_sign(base, "le")):
        exponent_sign = combine_linearly(values["y"], "lt")
        sign = apply_lemma(lemmas.prove_power_nonnegative(), base_sign, exponent_sign, **values)
    else:
        return None
    equation = apply_lemma(prove_root_equation(int(exponent.p), k), base_sign, x=base)
    if root is atom:
        return sign, equation
    # Multiply the equation by (1/r)^k, and cancel r (1/r).
    inverse = apply_inverse_axiom(root, lambda: lemmas.prove_nonzero(sign, root))
    power, rows = Polynomial.from_atom(atom) ** k, group_by_power(equation.p, root)
    weight = rows[k] * Polynomial.from_summands((inverse.p + ONE) ** i for i in range(k))
    return apply_lemma(lemmas.prove_inverse_positive(), sign, x=sign.p), combine_linearly(
        rows[k] + rows[0] * power, "eq", [(power, equation), (negate_polynomial(weight), inverse)]
    )
