"""Stirling's bounds, and the bound on a probability of the binomial distribution."""

from functools import cache

from combband.prover.derived_rules import (
    apply_modus_ponens,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, Term, make_variable
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    make_comparison,
    multiply_facts,
)
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    negate_polynomial,
)
from combband.prover.search.special.atoms import (
    X,
    Y,
    make_constant,
    make_exp,
    make_factorial,
    make_inverse,
    make_log,
)
from combband.prover.search.special.lemma_proof import (
    LemmaProof,
    apply_induction,
    require_fact,
)
from combband.prover.search.special.recurrence import RecurrenceSearch, prove_factorial_at_least_one
from combband.prover.search.strategy import CALCULUS_STEPS, NORMAL_STEPS

_LEMMA_ROUNDS = [(NORMAL_STEPS, 2, 100), (CALCULUS_STEPS, 6, 1000)]
_k, _m = make_variable("k", INT), make_variable("m", INT)
K, M = to_polynomial(_k), to_polynomial(_m)


@cache
def prove_stirling_bound(kind: str) -> Theorem:
    """Prove for 1 <= k a "simple" or sharp "lower" bound, or an "upper" bound, on log(k!)."""
    difference = make_log(make_factorial(K)) - K * make_log(K) + K - ONE
    half_log = make_log(K) * make_constant(1, 2)
    p = {
        "simple": difference,
        "lower": difference - half_log + (ONE - make_inverse(K)) * make_constant(1, 12),
        "upper": half_log - difference,
    }[kind]
    proof = LemmaProof.from_premises((K - ONE, "le"))
    search = RecurrenceSearch(_LEMMA_ROUNDS)
    return proof.build_theorem(
        require_fact(search.prove_by_induction(proof.context, p, "le", _k, s.ONE))
    )


@cache
def prove_binomial_mass_bound() -> Theorem:
    """Prove (k + m)! exp(k x + m y) <= k! m! for exp(x) + exp(y) <= 1, by Pascal's rule."""
    remaining_mass = ONE - make_exp(X) - make_exp(Y)
    premises = (negate_polynomial(X), "le"), (negate_polynomial(Y), "le"), (remaining_mass, "le")
    proof = LemmaProof.from_premises((K, "le"), (M, "le"), *premises)
    search = RecurrenceSearch(_LEMMA_ROUNDS)

    def make_slack(k: Polynomial, m: Polynomial) -> Polynomial:
        return make_factorial(k) * make_factorial(m) - make_factorial(k + m) * make_exp(
            k * X + m * Y
        )

    def prove_case(k: Polynomial, m: Polynomial, *hints: Fact) -> Theorem:
        # A base case must not depend on the sign of the variable that it fixes.
        signs = [(v, "le") for v, index in ((K, k), (M, m)) if index]
        context = LemmaProof.from_premises(*signs, *premises[:2]).context.add_facts(hints)
        return require_fact(search.prove_by_recurrence(context, make_slack(k, m), "le")).theorem

    def quantify_row(k: Polynomial) -> Term:
        return s.forall(_m, s.implies(s.le(s.ZERO, _m), make_comparison(make_slack(k, M), "le")))

    above = proof.use_lemma(rules.specialise(rules.assume(quantify_row(K)), s.add(_m, s.ONE)))
    left = assume_fact(make_slack(K + ONE, M), "le")
    positive = [proof.use_lemma(prove_factorial_at_least_one(), k=u + ONE) for u in (K, M)]
    hints = [
        multiply_facts([above, proof.prove_sign((K + ONE) * make_exp(X), "le")]),
        multiply_facts([left, proof.prove_sign((M + ONE) * make_exp(Y), "le")]),
        multiply_facts(
            [
                assume_fact(remaining_mass, "le"),
                *(proof.prove_sign(fact.p + ONE, "le", fact) for fact in positive),
            ]
        ),
    ]
    row = apply_induction(
        _m,
        s.ZERO,
        make_comparison(left.p, "le"),
        prove_case(K + ONE, ZERO),
        prove_case(K + ONE, M + ONE, *hints),
    )
    first_row = rules.discharge(s.le(s.ZERO, _m), prove_case(ZERO, M))
    rows = apply_induction(
        _k, s.ZERO, quantify_row(K), *(rules.generalise(_m, t) for t in (first_row, row))
    )
    instance = rules.specialise(apply_modus_ponens(rows, rules.assume(s.le(s.ZERO, _k))), _m)
    return proof.build_theorem(proof.use_lemma(instance))
