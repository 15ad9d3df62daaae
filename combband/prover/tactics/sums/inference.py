"""Inferences that leave their subgoals to a prover: quantifiers, lemmas, cases and induction."""

from collections.abc import Callable

from combband.prover.derived_rules import (
    TRUTH,
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    get_head_definition,
    make_lambda,
    unfold_definition,
)
from combband.prover.tactics.instantiation import is_scalar
from combband.prover.tactics.sums.atoms import contains_atom, reverse_equation
from combband.prover.tactics.sums.context import Prover, SumContext


def decompose_goal(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` by introducing its connectives and quantifiers; `prove` gets what remains."""
    if normalise_term(goal) is s.TRUE:
        return convert_conclusion(TRUTH, goal)
    if goal.op == "and":
        parts = []
        for part in goal.args:
            if (theorem := decompose_goal(context, part, prove)) is None:
                return None
            parts.append(theorem)
        return rules.conjoin(parts)
    if goal.op == "forall":
        sort = goal.args[0].sort[0]
        v = context.create_variable(sort, goal, letters="ijlrs" if sort == INT else "xuvw")
        theorem = decompose_goal(context.fix_variable(v), apply_function(goal.args[0], v), prove)
        return theorem and convert_conclusion(rules.generalise(v, theorem), goal)
    if goal.op == "implies" and goal.args[1] is not s.FALSE:
        theorem = decompose_goal(context.assume_formula(goal.args[0]), goal.args[1], prove)
        if theorem or not (is_scalar(goal) and contains_atom(goal.args[0])):
            return theorem and rules.discharge(goal.args[0], theorem)
        return prove(context, goal)  # the signs of its atoms may refute the premise
    if get_head_definition(goal):
        theorem = decompose_goal(context, unfold_definition(goal), prove)
        return theorem and convert_conclusion(theorem, goal)
    return prove(context, goal) if is_scalar(goal) else None


def apply_lemma(
    context: SumContext, lemma: Theorem, prove: Prover, **values: Term
) -> Theorem | None:
    """Return the conclusion of `lemma` at `values`, if `prove` proves all its premises."""
    theorem = instantiate_by_name(lemma, **values)
    while theorem.conclusion.op == "implies":
        if (premise := decompose_goal(context, theorem.conclusion.args[0], prove)) is None:
            return None
        theorem = rules.modus_ponens(theorem, premise)
    return theorem


def split_cases(
    context: SumContext, goal: Term, condition: Term, prove_true: Prover, prove_false: Prover
) -> Theorem | None:
    """Prove `goal` under `condition` and under its negation, unless `condition` is known."""
    if context.prove_index_condition(condition):
        return prove_true(context, goal)
    if_false = prove_false(context.assume_formula(s.negation(condition)), goal)
    if_true = if_false and prove_true(context.assume_formula(condition), goal)
    return rules.cases(condition, if_true, if_false) if if_true and if_false else None


def prove_at_value(
    context: SumContext, goal: Term, v: Term, value: Term, prove: Prover
) -> Theorem | None:
    """Prove `goal` with `value` substituted for the integer `v`, which the context makes equal."""
    bounds = [context.prove_index_condition(p) for p in (s.le(v, value), s.le(value, v))]
    if bounds[0] is None or bounds[1] is None:
        return None
    antisymmetry = instantiate_by_name(rules.axiom("antisymmetry"), x=v, y=value)
    equation = reverse_equation(apply_modus_ponens(antisymmetry, bounds[0], bounds[1]))
    predicate = make_lambda(v, goal)
    theorem = decompose_goal(context, apply_function(predicate, value), prove)
    return theorem and rules.rewrite(equation, predicate, theorem)


def apply_induction(
    context: SumContext,
    predicate: Term,
    start: Term,
    end: Term,
    prove_base: Prover,
    prove_step: Callable[[SumContext, Theorem, Term], Theorem | None],
) -> Theorem | None:
    """Prove `predicate` at `end` by induction over `start`..`end`.

    `prove_step` receives the induction hypothesis and the formula at the next index. Since `end`
    stays fixed, facts that mention it remain available in both cases.
    """
    if (is_in_range := context.prove_index_condition(s.le(start, end))) is None:
        return None
    if (base := prove_base(context, apply_function(predicate, start))) is None:
        return None
    k = context.create_variable(INT, predicate, start, end, letters="kmnr")
    successor = s.add(k, s.ONE)
    bounded = make_lambda(k, s.implies(s.le(k, end), apply_function(predicate, k)))
    has_started, has_successor = s.le(start, k), s.le(successor, end)
    hypothesis = rules.modus_ponens(
        rules.assume(apply_function(bounded, k)),
        rules.linear(s.le(k, end), [s.ONE], [rules.assume(has_successor)]),
    )
    inner = context.fix_variable(k).assume_formula(has_started).assume_formula(has_successor)
    if (step := prove_step(inner, hypothesis, apply_function(predicate, successor))) is None:
        return None
    for p in (has_successor, apply_function(bounded, k), has_started):
        step = rules.discharge(p, step)
    universal = apply_modus_ponens(
        rules.induction(bounded, start),
        rules.discharge(s.le(start, end), base),
        rules.generalise(k, step),
    )
    return apply_modus_ponens(rules.specialise(universal, end), is_in_range, TRUTH)
