"""Congruence: substitution of equal terms in a formula, including in conditions and binders."""

from collections.abc import Callable, Sequence

from combband.prover.derived_rules import TRUTH, convert_conclusion
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import has_same_normal_form, normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    VECTOR,
    Term,
    apply_function,
    is_subsort,
    make_fresh_variable,
    make_lambda,
    make_term,
    open_lambda,
)
from combband.prover.syntax.eta_expansion import expand_to_lambda

_ATOM_OPERATORS = ("apply", "sum")


def prove_by_rewriting(goal: Term, facts: Sequence[Theorem]) -> Theorem | None:
    """Prove `goal` if it normalises to TRUE after rewriting with each fact `atom = value`."""
    steps, current = [], normalise_term(goal)
    facts_by_conclusion = {normalise_term(fact.conclusion): fact for fact in facts}
    for fact in facts:
        if fact.conclusion.op == "implies" and (
            premise := facts_by_conclusion.get(normalise_term(fact.conclusion.args[0]))
        ):
            fact = rules.modus_ponens(fact, premise)
        if fact.conclusion.op != "eq":
            continue
        left, right = map(normalise_term, fact.conclusion.args)
        new, old = sorted((left, right), key=lambda side: (side.op in _ATOM_OPERATORS, side.key))
        if old.op in _ATOM_OPERATORS and old is not new and is_subsort(new.sort, old.sort):
            sign = s.ONE if new is left else s.MINUS_ONE
            placeholder = make_fresh_variable(old.sort, [current, old, new])
            predicate = make_lambda(placeholder, _replace_subterm(current, old, placeholder))
            steps.append((rules.linear(s.eq(new, old), [sign], [fact]), predicate))
            current = normalise_term(apply_function(predicate, new))
    if current is not s.TRUE:
        return None
    theorem = TRUTH
    for equation, predicate in reversed(steps):
        theorem = rules.rewrite(equation, predicate, theorem)
    return convert_conclusion(theorem, goal)


def prove_by_extensionality(prove: Callable[[Term], Theorem | None], goal: Term) -> Theorem | None:
    """Prove F(u) = F(v) by proving that the vectors u and v are equal at every index."""
    left, right = goal.args
    if not (left.op == right.op == "apply" and left.args[0] is right.args[0]):
        return None
    differing_indices = [
        k
        for k, (u, v) in enumerate(zip(left.args, right.args, strict=True))
        if not has_same_normal_form(u, v)
    ]
    if len(differing_indices) != 1 or not is_subsort(
        left.args[k := differing_indices[0]].sort, VECTOR
    ):
        return None
    i, placeholder = make_fresh_variable(INT, [goal]), make_fresh_variable(VECTOR, [goal])
    pointwise_equality = prove(
        s.forall(i, s.eq(apply_function(left.args[k], i), apply_function(right.args[k], i)))
    )
    predicate = make_lambda(
        placeholder,
        s.eq(
            left, apply_function(*left.args[:k], expand_to_lambda(placeholder), *left.args[k + 1 :])
        ),
    )
    return pointwise_equality and rules.rewrite(pointwise_equality, predicate, TRUTH)


def _replace_subterm(term: Term, old: Term, new: Term) -> Term:
    if term is old:
        return new
    if not old.free <= term.free or not term.args or term.op == "named":
        return term
    if term.op == "lambda":
        v, body = open_lambda(term, [new])
        return make_lambda(v, _replace_subterm(body, old, new))
    return make_term(term.op, *(_replace_subterm(arg, old, new) for arg in term.args))
