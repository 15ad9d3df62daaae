"""The recurrence of the factorial, and induction.

The other steps treat a factorial as an unknown, so its facts are added to the context.
"""

from functools import cache, partial

from combband.prover.derived_rules import (
    apply_modus_ponens,
    instantiate_by_name,
    instantiate_theorem,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, Term, make_lambda, make_variable, substitute_variables
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.canonical import canonicalise_polynomial
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    combine_linearly,
    divide_by_positive,
    make_comparison,
    multiply_facts,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.lemmas import get_axiom
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    collect_nested_atoms,
    group_by_power,
    is_factorial,
    negate_polynomial,
    sort_terms,
)
from combband.prover.search.propositional import prove_formula
from combband.prover.search.rewriting import Rewrite
from combband.prover.search.sign_inference import (
    prove_directly,
)
from combband.prover.search.special.atoms import (
    get_argument,
    make_constant,
    make_factorial,
)
from combband.prover.search.special.lemma_proof import (
    LemmaProof,
    apply_induction,
    instantiate_lemma,
)
from combband.prover.search.special.solver import SpecialFunctionSearch

MAX_SHIFT = 6  # factorials are related if their arguments differ by at most this
PREPARATION_BUDGET = 200  # for the side conditions of rewrites outside a round
_k = make_variable("k", INT)
K = to_polynomial(_k)


def list_factorials(*polynomials: Polynomial) -> list[Term]:
    """Return the factorials in `polynomials`, nested ones included."""
    return sort_terms({a for p in polynomials for a in collect_nested_atoms(p) if is_factorial(a)})


@cache
def prove_factorial_recurrence() -> Theorem:
    """Prove 0 <= k -> (k + 1)! = (k + 1) k!."""
    proof, current, successor = LemmaProof.from_premises((K, "le")), K, K + ONE
    rule = instantiate_by_name(get_axiom("product_step"), lo=s.ONE, hi=_k, f=make_lambda(_k, _k))
    first, second = (
        Fact.from_theorem(rules.unfold(make_factorial(u).to_term())) for u in (current, successor)
    )
    parts = [(ONE, proof.use_lemma(rule)), (ONE, second), (negate_polynomial(successor), first)]
    p = successor * make_factorial(current) - make_factorial(successor)
    return proof.build_theorem(combine_linearly(p, "eq", parts))


@cache
def prove_factorial_at_least_one() -> Theorem:
    """Prove 0 <= k -> 1 <= k!."""
    p, proof = make_factorial(K) - ONE, LemmaProof.from_premises((K, "le"))
    at_zero = Fact.from_theorem(rules.unfold(make_factorial(ZERO).to_term()))
    successor_case = proof.prove_sign(
        make_factorial(K + ONE) - ONE,
        "le",
        assume_fact(p, "le"),
        proof.use_lemma(prove_factorial_recurrence(), k=K),
    )
    base_case = combine_linearly(negate_polynomial(at_zero.p), "le", [(-1, at_zero)])
    return apply_induction(
        _k, s.ZERO, make_comparison(p, "le"), base_case.theorem, successor_case.theorem
    )


def add_factorial_facts(context: ArithmeticContext, *polynomials: Polynomial) -> ArithmeticContext:
    """Return `context` with the recurrences and signs of the factorials here and in it."""
    atoms = list_factorials(*polynomials, *(fact.p for fact in context.facts))
    natural = [a for a in atoms if prove_directly(context, get_argument(a), "le")]
    facts = []
    for atom in (a for a in natural if a.free and a not in context.substitutions):
        u = get_argument(atom)
        shifts = [(u - get_argument(other)).get_constant_value() for other in natural]
        shift = min((int(c) for c in shifts if c and c in range(1, MAX_SHIFT + 1)), default=0)
        instances = [(prove_factorial_recurrence(), u - make_constant(j + 1)) for j in range(shift)]
        if not shift and not prove_directly(context, Polynomial.from_atom(atom) - ONE, "le"):
            instances = [(prove_factorial_at_least_one(), u)]
        facts += [instantiate_lemma(context, prove_directly, lemma, k=k) for lemma, k in instances]
    return context.add_facts(filter(None, facts)) if any(facts) else context


class RecurrenceSearch(SpecialFunctionSearch):
    """A search that can also apply the recurrence of the factorial, and induction."""

    _is_nested = False  # whether the facts about factorials are already in the context

    def prove_by_recurrence(
        self, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Prove 0 op p from the recurrence and the signs of the factorials alone."""
        self._is_nested = True
        try:
            return self.prove_comparison(add_factorial_facts(context, p), p, op)
        finally:
            self._is_nested = False

    def prove_by_induction(
        self,
        context: ArithmeticContext,
        p: Polynomial,
        op: str,
        k: Term,
        start: Term,
        companion: Term | None = None,
    ) -> Fact | None:
        """Prove 0 op p by induction on `k` from `start`. `companion` increases together with k."""
        facts = [fact for fact in context.facts if not list_factorials(fact.p)]
        shift = {companion: s.add(companion, k)} if companion else {}
        premise, conclusion = (
            substitute_variables(formula, shift)
            for formula in (
                s.conjunction(*(make_comparison(fact.p, fact.op) for fact in facts)),
                make_comparison(p, op),
            )
        )
        formula = s.implies(premise, conclusion)
        next_premise, next_conclusion = substitute_variables(formula, {k: s.add(k, s.ONE)}).args
        step_context = ArithmeticContext().assume_formula(s.le(start, k))
        step_context = step_context.assume_formula(next_premise)
        in_range = prove_formula(context, s.le(start, k), prove_directly)
        premise_proof = in_range and prove_formula(step_context, premise, prove_directly)
        if in_range is None or premise_proof is None:
            return None
        hypothesis = Fact.from_theorem(apply_modus_ponens(rules.assume(formula), premise_proof))
        successor_case = prove_formula(
            step_context, next_conclusion, partial(self.prove_from_fact, hypothesis)
        )
        base_case = successor_case and prove_formula(
            ArithmeticContext(), substitute_variables(formula, {k: start}), self.prove_comparison
        )
        if successor_case is None or base_case is None:
            return None
        theorem = apply_induction(
            k, start, formula, base_case, rules.discharge(next_premise, successor_case)
        )
        theorem = instantiate_theorem(theorem, {v: s.sub(v, k) for v in shift})
        premises = rules.conjoin([fact.theorem for fact in facts])
        return Fact(p, op, lambda: apply_modus_ponens(theorem, in_range, premises))

    def prove_from_fact(
        self, hypothesis: Fact, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Prove 0 op p, by eliminating a factorial or its log with the fact `hypothesis`."""
        context = add_factorial_facts(context, p, hypothesis.p)
        rewrite = self._canonicalise_fully(context, p)
        hypothesis = self._canonicalise_fully(context, hypothesis.p).apply_forward(hypothesis)
        q = rewrite.new
        for atom in (a for a in q.list_atoms() if list_factorials(Polynomial.from_atom(a))):
            rows = [group_by_power(u, atom) for u in (hypothesis.p, q)]
            if op == "eq" or any(max(row, default=0) != 1 for row in rows):
                continue
            goal = Goal(self, context, q, op, 0)
            if (signed := goal.find_sign(rows[0][1])) is None:
                continue
            factor, weight = signed[1], rows[1][1].scale_coefficients(signed[0])
            remainder = factor.p * q - weight * hypothesis.p
            if not (goal.samples.is_plausible(weight) and goal.samples.is_plausible(remainder)):
                continue
            if (weight_sign := self.prove_by_recurrence(context, weight, op)) is None:
                continue
            remainder_op = "le" if hypothesis.op == "lt" else op
            if not (rest := self.prove_by_recurrence(context, remainder, remainder_op)):
                return None
            multiple = sum_facts([multiply_facts([weight_sign, hypothesis]), rest])
            return rewrite.apply_backward(divide_by_positive(q, factor, multiple))
        return self.prove_by_recurrence(context.add_facts([hypothesis]), p, op)

    def _canonicalise_fully(self, context: ArithmeticContext, p: Polynomial) -> Rewrite:
        self.state.remaining_budget = PREPARATION_BUDGET
        rewrite = Rewrite.from_combination(p, p)
        while step := canonicalise_polynomial(self, context, rewrite.new):
            rewrite = rewrite.compose_with(step)
        return rewrite
