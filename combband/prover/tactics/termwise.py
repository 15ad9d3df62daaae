"""Termwise comparison of sums and integrals, and upper bounds on a maximum."""

from collections.abc import Iterator

from combband.prover.derived_rules import apply_modus_ponens, instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.definedness import build_region_condition
from combband.prover.kernel.normal_form import is_transparent, normalise_term, to_polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    apply_function,
    get_head_definition,
    make_lambda,
    make_term,
    unfold_definition,
)
from combband.prover.tactics import integrals
from combband.prover.tactics.base_context import BaseProofContext


def compare_termwise(context: BaseProofContext, goal: Term) -> Theorem | None:
    """Prove a comparison by merging the sums over each range, in their written order."""
    left, right = goal.args
    if goal.op == "le" and (unfolded_left := _unfold_head(context, left)).op == "maximum":
        lo, hi, f = unfolded_left.args
        least_upper_bound = instantiate_by_name(
            rules.axiom("maximum_least"), lo=lo, hi=hi, f=f, c=right
        )
        bound = context.discharge_premises(least_upper_bound)
        return bound and context.prove_by_arithmetic(goal, [bound])
    groups: dict[tuple[object, ...], list[tuple[Term, Term]]] = {}
    for weight, term in _remove_cancelling_pairs(
        list(_collect_summands(context, s.sub(right, left), s.ONE))
    ):
        groups.setdefault((term.op, *map(normalise_term, term.args[:-1])), []).append(
            (weight, term)
        )
    facts = [fact for group in groups.values() for fact in _prove_group_sign(context, goal, group)]
    return context.prove_by_arithmetic(goal, facts) if facts else None


def _unfold_head(context: BaseProofContext, term: Term) -> Term:
    while is_transparent(term) or get_head_definition(term) in context.unfoldable_definitions:
        term = unfold_definition(term)
    return term


def _collect_summands(
    context: BaseProofContext, term: Term, weight: Term
) -> Iterator[tuple[Term, Term]]:
    """Yield (weight, term) for each sum and integral in which `term` is linear."""
    term = _unfold_head(context, term)
    if term.op == "sum" or term.op.startswith("integral_"):
        yield weight, term
    elif term.op == "add":
        for part in term.args:
            yield from _collect_summands(context, part, weight)
    elif term.op == "mul":
        for k in reversed(range(len(term.args))):
            others = s.mul(weight, *term.args[:k], *term.args[k + 1 :])
            if found := list(_collect_summands(context, term.args[k], others)):
                yield from found
                return


def _remove_cancelling_pairs(summands: list[tuple[Term, Term]]) -> list[tuple[Term, Term]]:
    """Remove the pairs that cancel, which may have different summation orders."""
    remaining: list[tuple[Term, Term]] = []
    for summand in summands:
        value = s.mul(*summand)
        opposite = next(
            (other for other in remaining if not to_polynomial(s.add(value, s.mul(*other)))), None
        )
        if opposite:
            remaining.remove(opposite)
        else:
            remaining.append(summand)
    return remaining


def _prove_group_sign(
    context: BaseProofContext, goal: Term, group: list[tuple[Term, Term]]
) -> Iterator[Theorem]:
    """Yield facts that the weighted sum of `group` is >= 0, or 0 if `goal` is an equation."""
    first = group[0][1]
    *limits, f = first.args
    v = context.create_fresh_variable(f.sort[0], goal, limits[-1] if first.op == "sum" else None)
    in_region = build_region_condition(first, v)
    body = s.add(*(s.mul(weight, apply_function(term.args[-1], v)) for weight, term in group))
    relation = make_term("eq" if goal.op == "eq" else "le", s.ZERO, body)
    pointwise_proof = context.add_variables(v, goal).add_hypotheses(in_region).prove_goal(relation)
    for sign in (
        () if pointwise_proof is None else (s.ONE, s.MINUS_ONE) if goal.op == "eq" else (s.ONE,)
    ):
        signed_body = s.mul(sign, body)
        nonnegativity = rules.linear(s.le(s.ZERO, signed_body), [sign], [pointwise_proof])  # type: ignore[list-item]
        pointwise_bound = rules.generalise(v, rules.discharge(in_region, nonnegativity))
        if first.op == "sum":
            total = instantiate_by_name(
                rules.axiom("sum_positive"),
                lo=limits[0],
                hi=limits[1],
                f=make_lambda(v, signed_body),
            )
            yield apply_modus_ponens(total, pointwise_bound)
        else:
            weighted = [(s.mul(sign, weight), term) for weight, term in group]
            yield from integrals.prove_nonnegative(context, weighted, pointwise_bound)
