"""Powers with an even symbolic exponent, as in the terms of a series: (-x)^(2k) = x^(2k)."""

from functools import cache

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, Term, make_variable
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import assume_fact, combine_linearly, make_comparison
from combband.prover.search.goals import Goal
from combband.prover.search.lemmas import get_axiom
from combband.prover.search.polynomial_utils import ONE, ZERO, negate_polynomial
from combband.prover.search.rewriting import Rewrite, orient_equation
from combband.prover.search.sign_inference import infer_sign, prove_directly
from combband.prover.search.special.atoms import X, list_calls
from combband.prover.search.special.lemma_proof import (
    LemmaProof,
    apply_induction,
    instantiate_lemma,
)


@cache
def prove_even_power_symmetry() -> Theorem:
    """Prove 0 <= k -> x^(2k) = (-x)^(2k)."""
    k = make_variable("k", INT)
    exponent, proof = to_polynomial(s.add(k, k)), LemmaProof.from_premises((to_polynomial(k), "le"))

    def make_difference(n: Polynomial) -> Polynomial:
        x, y = X.to_term(), n.to_term()
        return to_polynomial(s.sub(s.power(s.neg(x), y), s.power(x, y)))

    parts = [(X * X, assume_fact(make_difference(exponent), "eq"))]
    for sign, base in ((1, X), (-1, negate_polynomial(X))):
        for weight, i in ((base, exponent), (ONE, exponent + ONE)):
            equation = proof.use_lemma(get_axiom("power_step"), x=base, i=i)
            parts.append((weight.scale_coefficients(sign), equation))
    successor_case = combine_linearly(make_difference(exponent + ONE + ONE), "eq", parts)
    formula = make_comparison(make_difference(exponent), "eq")
    base_case = combine_linearly(ZERO, "eq")
    return apply_induction(k, s.ZERO, formula, base_case.theorem, successor_case.theorem)


def _match_half_exponent(atom: Term) -> Polynomial | None:
    """Return k if `atom` is a power with the nonconstant exponent 2k, for an integer k."""
    if atom.op != "pow" or not atom.args[1].free:
        return None
    half = to_polynomial(atom.args[1]).scale_coefficients(fmpq(1, 2))
    return half if half.to_term().sort == INT else None


def negate_even_power_base(context: ArithmeticContext, atom: Term) -> Rewrite | None:
    """Rewrite x^(2k) to (-x)^(2k) if x is negative."""
    if (k := _match_half_exponent(atom)) is None:
        return None
    x = to_polynomial(atom.args[0])
    if not prove_directly(context, negate_polynomial(x), "lt") or prove_directly(context, x, "le"):
        return None
    equation = instantiate_lemma(context, prove_directly, prove_even_power_symmetry(), x=x, k=k)
    return orient_equation(atom, equation) if equation else None


def find_even_power_split(goal: Goal) -> Term | None:
    """Return the condition 0 <= x for a power x^(2k) in `goal` whose base may be of either sign."""
    for atom in filter(_match_half_exponent, list_calls(goal.p, "pow")):
        base = to_polynomial(atom.args[0])
        signed = infer_sign(goal.context, base)
        if signed is None or (signed[0] < 0 and signed[1].op == "le"):
            return make_comparison(base, "le")
    return None
