"""Steps that prove a goal by refuting one of its premises."""

from combband.prover.derived_rules import apply_modus_ponens
from combband.prover.kernel import constructors as s
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    NEGATED_OP,
    Fact,
    assume_negation,
    discharge_negation,
    scale_fact,
    sum_to_contradiction,
    weaken_fact,
)
from combband.prover.search.goals import Goal, exchange_fact
from combband.prover.search.polynomial_utils import (
    collect_unknowns,
    is_unknown,
    negate_polynomial,
)
from combband.prover.search.propositional import prove_formula
from combband.prover.search.sign_inference import derive_from_contradiction
from combband.prover.search.subgoal_filter import sample_context

MAX_REFUTED_PREMISES = 3


def _is_linear(fact: Fact) -> bool:
    return all(
        len(m) == 1 and all(k == 1 and is_unknown(a) for a, k in m)
        for m, _ in fact.signed_monomials
    )


def _refute_fact(goal: Goal, context: ArithmeticContext, fact: Fact) -> Fact | None:
    """Derive 0 < 0 by disproving `fact` in a context that does not contain it."""
    for inequality in (
        [fact] if fact.op != "eq" else [weaken_fact(fact), weaken_fact(scale_fact(fact, -1))]
    ):
        if negated := goal.prove_comparison(
            context, negate_polynomial(inequality.p), NEGATED_OP[inequality.op]
        ):
            return sum_to_contradiction(inequality, negated)
    return None


def prove_by_contraposition(goal: Goal) -> Fact | None:
    """Disprove a nonlinear fact from the negation of `goal`."""
    goal_unknowns = collect_unknowns(goal.p)
    facts = [f for f in goal.context.facts if not _is_linear(f) and goal_unknowns & f.unknowns]
    for fact in sorted(facts, key=lambda f: len(goal_unknowns ^ f.unknowns))[:MAX_REFUTED_PREMISES]:
        context = exchange_fact(goal, fact, assume_negation(goal.p, goal.op))
        # If no sample point exists, the goal does not depend on this fact.
        if sample_context(context).size and (contradiction := _refute_fact(goal, context, fact)):
            return discharge_negation(goal.p, goal.op, contradiction)
    return None


def prove_by_inconsistency(goal: Goal) -> Fact | None:
    """Prove that the premises are inconsistent, if no sample point satisfies them."""
    if goal.samples.size:
        return None
    newest_first = goal.context.facts[::-1]
    for fact in sorted(newest_first, key=_is_linear)[: 2 * MAX_REFUTED_PREMISES]:
        context = exchange_fact(goal, fact)
        if sample_context(context).size and (contradiction := _refute_fact(goal, context, fact)):
            return derive_from_contradiction(goal.p, goal.op, contradiction)
    for clause in goal.context.clauses[::-1][:MAX_REFUTED_PREMISES]:
        premise = clause.conclusion.args[0]
        if clause.conclusion.op == "implies" and clause.conclusion.args[1] is s.FALSE:
            rest = ArithmeticContext(
                goal.context.input_facts, (c for c in goal.context.clauses if c is not clause)
            )
            if holds := prove_formula(rest, premise, goal.prove_comparison):
                return derive_from_contradiction(
                    goal.p, goal.op, Fact.from_theorem(apply_modus_ponens(clause, holds))
                )
    return None
