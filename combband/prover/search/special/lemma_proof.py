"""The operations with which the lemmas on special functions are proved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from math import inf

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.differentiation import differentiate_term
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, SPECIAL_OPERATORS, Term, make_lambda, make_term
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    make_comparison,
    merge_cases,
    scale_fact,
)
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import ZERO, negate_polynomial
from combband.prover.search.propositional import SignProver, prove_formula
from combband.prover.search.rewriting import (
    Rewrite,
    orient_equation,
    rewrite_first_argument,
    rewrite_to_fixpoint,
)
from combband.prover.search.steps.monotonicity import PLACEHOLDER, prove_increment, substitute_point
from combband.prover.search.strategy import CALCULUS_STEPS, NORMAL_STEPS, ProofSearch

type Comparison = tuple[Polynomial, str]  # (p, op) is 0 op p
type HintBuilder = Callable[[LemmaProof, Polynomial], Iterable[Fact]]
T = Polynomial.from_atom(PLACEHOLDER)  # the variable of a function that is differentiated
_ROUNDS = [(NORMAL_STEPS, 3, 200), (CALCULUS_STEPS, 6, 1000)]


@cache
def get_values_at_zero() -> dict[Term, Rewrite]:
    """Return the rewrites of sin(0), cos(0), atan(0) and erfc(0), which Arb evaluates exactly."""
    rewrites = {}
    for op in SPECIAL_OPERATORS:
        atom, value = make_term(op, s.ZERO), s.ONE if op in ("cos", "erfc") else s.ZERO
        rewrites[atom] = orient_equation(
            atom, Fact.from_theorem(rules.ball(s.eq(atom, value), [], 64))
        )
    return rewrites


def _rewrite_at_zero(subterm: Term) -> Rewrite | None:
    return get_values_at_zero().get(subterm) or rewrite_first_argument(
        subterm, lambda p: rewrite_to_fixpoint(p, _rewrite_at_zero)
    )


def require_fact(fact: Fact | None) -> Fact:
    """Return `fact`, or raise KernelError if a step of a lemma was not proved."""
    if fact is None:
        raise KernelError("A step in the proof of a lemma on special functions failed.")
    return fact


@dataclass(frozen=True)
class LemmaProof:
    """A position in the proof of a lemma: its premises, and the current assumptions."""

    premises: tuple[Term, ...]
    context: ArithmeticContext
    search: ProofSearch

    @staticmethod
    def from_premises(*premises: Comparison) -> LemmaProof:
        """Return the start of a proof that assumes `premises`."""
        formulas = tuple(make_comparison(*premise) for premise in premises)
        context = ArithmeticContext().add_theorems(*map(rules.assume, formulas))
        return LemmaProof(formulas, context, ProofSearch(_ROUNDS))

    def assume_formula(self, formula: Term) -> LemmaProof:
        """Return the position at which `formula` is also assumed."""
        return replace(self, context=self.context.assume_formula(formula))

    def prove_sign(self, p: Polynomial, op: str, *hints: Fact) -> Fact:
        """Prove 0 op p by the elementary search, from the assumptions and `hints`."""
        return require_fact(self.search.prove_comparison(self.context.add_facts(hints), p, op))

    def use_lemma(self, lemma: Theorem, **values: Polynomial) -> Fact:
        """Return the conclusion of `lemma` at `values`, and prove its premises."""
        return require_fact(
            instantiate_lemma(self.context, self.search.prove_comparison, lemma, **values)
        )

    def split_cases(
        self,
        condition: Comparison,
        if_true: Callable[[LemmaProof], Fact],
        if_false: Callable[[LemmaProof], Fact],
    ) -> Fact:
        """Return the fact that `if_true` proves under `condition`, and `if_false` otherwise."""
        formula = make_comparison(*condition)
        return merge_cases(
            formula,
            if_true(self.assume_formula(formula)),
            if_false(self.assume_formula(s.negation(formula))),
        )

    def prove_increase(
        self,
        f: Polynomial,
        a: Polynomial,
        b: Polynomial,
        op: str,
        build_hints: HintBuilder = lambda proof, v: (),
    ) -> Fact:
        """Prove f(a) op f(b) for a op b, where `f` is a polynomial in `T`.

        `build_hints` returns the facts that give the sign of the derivative at an interior point.
        """
        derivative = differentiate_term(f.to_term(), PLACEHOLDER)

        def prove_derivative(interior: ArithmeticContext, v: Term) -> Fact:
            proof = replace(self, context=interior)
            hints = build_hints(proof, to_polynomial(v))
            return proof.prove_sign(substitute_point(derivative, v), op, *hints)

        self.search.state.remaining_budget = inf
        goal = Goal(self.search, self.context, f, op, 0)
        fact = require_fact(
            prove_increment(
                goal, self.context, f.to_term(), a.to_term(), b.to_term(), 1, op, prove_derivative
            )
        )
        step = rewrite_to_fixpoint(fact.p, _rewrite_at_zero)
        return step.apply_forward(fact) if step else fact

    def prove_constant(
        self, f: Polynomial, x: Polynomial, build_hints: HintBuilder = lambda proof, v: ()
    ) -> Fact:
        """Prove 0 = f(x) - f(0), where the derivative of `f` in `T` is 0."""

        def prove_equal(proof: LemmaProof, a: Polynomial, b: Polynomial) -> Fact:
            return apply_antisymmetry(
                proof.prove_increase(f, a, b, "le", build_hints),
                proof.prove_increase(negate_polynomial(f), a, b, "le", build_hints),
            )

        return self.split_cases(
            (x, "le"),
            lambda proof: prove_equal(proof, ZERO, x),
            lambda proof: scale_fact(prove_equal(proof, x, ZERO), -1),
        )

    def build_theorem(self, fact: Fact) -> Theorem:
        """Return the theorem that the premises imply `fact`."""
        theorem = fact.theorem
        for premise in reversed(self.premises):
            theorem = rules.discharge(premise, theorem)
        return theorem


def instantiate_lemma(
    context: ArithmeticContext, prover: SignProver, lemma: Theorem, **values: Polynomial
) -> Fact | None:
    """Like `try_lemma`, but `lemma` may have integer variables, which need integer values."""
    terms = {name: p.to_term() for name, p in values.items()}
    variables = lemma.conclusion.free
    if any(v.sort == INT != terms.get(v.data, v).sort for v in variables):
        return None
    theorem = instantiate_by_name(lemma, **terms)
    while theorem.conclusion.op == "implies":
        if (premise := prove_formula(context, theorem.conclusion.args[0], prover)) is None:
            return None
        theorem = apply_modus_ponens(theorem, premise)
    return Fact.from_theorem(theorem)


def apply_induction(
    k: Term, start: Term, formula: Term, base_case: Theorem, successor_case: Theorem
) -> Theorem:
    """Derive start <= k -> `formula`, for the integer variable `k`.

    `base_case` proves `formula` at `start`. `successor_case` proves it at k + 1, and may assume
    start <= k and `formula`, but nothing else about `k`.
    """
    step = rules.discharge(s.le(start, k), rules.discharge(formula, successor_case))
    rule = rules.induction(make_lambda(k, formula), start)
    theorem = rules.specialise(apply_modus_ponens(rule, base_case, rules.generalise(k, step)), k)
    return convert_conclusion(theorem, s.implies(s.le(start, k), formula))
