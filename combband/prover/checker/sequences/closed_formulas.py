"""Proofs of closed formulas with aggregates and quantifiers, which confirm a witness."""

from contextlib import suppress
from functools import partial

from combband.prover.checker.evaluator import (
    PRECISION,
    UndefinedValueError,
    evaluate_term,
    is_satisfied,
)
from combband.prover.checker.judgements import prove_ground_formula
from combband.prover.checker.sequences.expansion import (
    Expander,
    list_indices,
    list_quantified_indices,
)
from combband.prover.derived_rules import (
    TRUTH,
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
    prove_ex_falso,
    split_conjuncts,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import MAX_UNROLLED_TERMS
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    get_head_definition,
    make_fresh_variable,
    make_lambda,
    make_number,
    unfold_definition,
)
from combband.prover.search import Effort, find_proof
from combband.prover.tactics.instantiation import is_scalar
from combband.prover.tactics.sums import lemmas
from combband.prover.tactics.sums.atoms import (
    AGGREGATES,
    generate_outer_subterms,
    get_summand,
    replace_subterms,
    replace_upper_limit,
    reverse_equation,
)
from combband.prover.tactics.sums.context import SumContext
from combband.prover.tactics.sums.strategy import SumProver

MAX_ENUMERATED_FIRST = 12  # a quantifier over more indices is first tried symbolically


class ClosedFormulaProver:
    """A prover for formulas whose sequences have explicit entries up to `horizon`."""

    def __init__(self, horizon: int) -> None:
        self._expander = Expander(horizon + 1)
        self._theorems: dict[Term, Theorem | None] = {}

    def _appears_false(self, p: Term) -> bool:
        with use_precision(PRECISION), suppress(UndefinedValueError):
            return not is_satisfied(self._expander.expand_term(p), {})
        return False

    def prove_formula(self, p: Term) -> Theorem | None:
        """Return a theorem with the conclusion `p` and no hypotheses, or None."""
        if p not in self._theorems:
            theorem = self._prove_uncached(p)
            self._theorems[p] = theorem and convert_conclusion(theorem, p)
        return self._theorems[p]

    def _prove_uncached(self, p: Term) -> Theorem | None:
        if p.op == "and":
            parts = []
            for part in p.args:
                if (theorem := self.prove_formula(part)) is None:
                    return None
                parts.append(theorem)
            return rules.conjoin(parts)
        if p.op == "forall":
            return self._prove_universal(p)
        if get_head_definition(p):
            return self.prove_formula(unfold_definition(p))
        if p.op != "implies":
            return self._prove_scalar(p)
        premise, conclusion = p.args
        if conclusion is s.FALSE or self._appears_false(premise):
            contradiction = self._refute_fact(rules.assume(premise))
            theorem = contradiction and prove_ex_falso(conclusion, contradiction)
        else:
            theorem = self.prove_formula(conclusion)
        return theorem and rules.discharge(premise, theorem)

    def _refute_fact(self, fact: Theorem) -> Theorem | None:
        """Derive FALSE from `fact`, whose conclusion appears to be false."""
        p = fact.conclusion
        if p.op == "implies":
            premise = self.prove_formula(p.args[0])
            return premise and self._refute_fact(rules.modus_ponens(fact, premise))
        if get_head_definition(p):
            return self._refute_fact(convert_conclusion(fact, unfold_definition(p)))
        if p.op not in ("and", "forall"):
            negation = self._prove_scalar(s.implies(p, s.FALSE))
            return negation and rules.modus_ponens(negation, fact)
        indices = list_quantified_indices(p, self._expander.horizon) if p.op == "forall" else ()
        parts = (rules.specialise(fact, make_number(k)) for k in indices)
        for part in split_conjuncts(fact) if p.op == "and" else parts:
            if self._appears_false(part.conclusion) and (theorem := self._refute_fact(part)):
                return theorem
        return None

    def _prove_scalar(self, p: Term) -> Theorem | None:
        """Prove `p` after replacing each aggregate by its terms."""
        rewrites = []
        while aggregate := next(
            (a for a in generate_outer_subterms(p) if a.op in AGGREGATES), None
        ):
            if (equation := self._unroll_aggregate(aggregate)) is None:
                return None
            v = make_fresh_variable(aggregate.sort, [p])
            predicate = make_lambda(v, replace_subterms(p, {aggregate: v}.get))
            rewrites.append((equation, predicate))
            p = apply_function(predicate, equation.conclusion.args[1])
        theorem = prove_ground_formula(p)
        for equation, predicate in reversed(rewrites):
            theorem = theorem and rules.rewrite(reverse_equation(equation), predicate, theorem)
        return theorem

    def _unroll_aggregate(self, aggregate: Term) -> Theorem | None:
        """Prove that `aggregate` equals the sum, the product or the greatest of its terms."""
        indices = list_indices(*map(self._expander.expand_term, aggregate.args[:2]))
        if aggregate.op == "maximum":
            return self._evaluate_maximum(aggregate, indices) if indices else None
        terms = [get_summand(aggregate, make_number(k)) for k in indices]
        goal = s.eq(aggregate, (s.add if aggregate.op == "sum" else s.mul)(*terms))
        weights, steps = [], []
        for count in range(MAX_UNROLLED_TERMS + 1, len(indices) + 1):
            prefix = replace_upper_limit(aggregate, make_number(indices[count - 1]))
            steps.append(rules.modus_ponens(lemmas.instantiate_recurrence(prefix), TRUTH))
            weights.append(s.ONE if aggregate.op == "sum" else s.mul(*terms[count:]))
        return rules.linear(goal, weights, steps)

    def _evaluate_maximum(self, maximum: Term, indices: range) -> Theorem | None:
        def evaluate_entry(index: Term) -> object:
            return evaluate_term(self._expander.expand_term(get_summand(maximum, index)), {})

        with use_precision(PRECISION):
            index = max(map(make_number, indices), key=evaluate_entry)  # type: ignore[arg-type]
        (lo, hi, f), value = maximum.args, get_summand(maximum, index)
        least = instantiate_by_name(rules.axiom("maximum_least"), lo=lo, hi=hi, f=f, c=value)
        bounded = self.prove_formula(least.conclusion.args[1].args[0])
        attained = lemmas.bound_maximum_below(SumContext(), maximum, index)
        if not (bounded and attained):
            return None
        antisymmetry = instantiate_by_name(rules.axiom("antisymmetry"), x=maximum, y=value)
        return apply_modus_ponens(antisymmetry, apply_modus_ponens(least, TRUTH, bounded), attained)

    def _prove_universal(self, p: Term) -> Theorem | None:
        """Prove `p` at each explicit index, and symbolically before and after them."""
        indices, [predicate] = list_quantified_indices(p, self._expander.horizon - 1), p.args
        if not 0 < len(indices) <= MAX_ENUMERATED_FIRST and (theorem := _prove_symbolically(p, [])):
            return theorem
        v = make_fresh_variable(INT, [p])
        body = apply_function(predicate, v)
        theorem = _prove_symbolically(body, [s.le(make_number(indices.stop), v)])
        for k in reversed(indices):
            index, is_later = make_number(k), s.le(make_number(k + 1), v)
            instance = theorem and self.prove_formula(apply_function(predicate, index))
            bounds = list(map(rules.assume, (s.le(index, v), s.negation(is_later))))
            equation = instance and find_proof(s.eq(index, v), bounds, Effort.NORMAL)
            if not (theorem and instance and equation):
                return None
            theorem = rules.cases(is_later, theorem, rules.rewrite(equation, predicate, instance))
        has_started = s.le(make_number(indices.start), v)
        earlier = theorem and _prove_symbolically(body, [s.negation(has_started)])
        if not (theorem and earlier):
            return None
        return rules.generalise(v, rules.cases(has_started, theorem, earlier))


def _prove_symbolically(goal: Term, hypotheses: list[Term]) -> Theorem | None:
    facts = list(map(rules.assume, hypotheses))
    if goal.op == "implies" and is_scalar(guard := goal.args[0]):
        contradiction = find_proof(s.FALSE, [*facts, rules.assume(guard)], Effort.QUICK)
        if contradiction:
            return rules.discharge(guard, prove_ex_falso(goal.args[1], contradiction))
    prove_at_stage = partial(SumProver(facts).prove_goal, goal)
    return prove_at_stage(0) or prove_at_stage(2)
