"""Tactics for the integrability and linearity of integrals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from combband.prover.derived_rules import apply_modus_ponens, instantiate_by_name, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.definedness import build_region_condition
from combband.prover.kernel.normal_form import has_same_normal_form, is_transparent, normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    apply_function,
    make_lambda,
    make_term,
    open_lambda,
    unfold_definition,
)
from combband.prover.tactics.base_context import BaseProofContext

_LIMIT_NAMES = {"interval": ("a", "b"), "ray": ("a",), "space": ("d",)}


def instantiate_integral_axiom(name: str, region_term: Term, **values: Term) -> Theorem:
    """Instantiate the integration axiom `name` over the region of `region_term`."""
    kind = region_term.op.partition("_")[2]
    limits = dict(zip(_LIMIT_NAMES[kind], region_term.args[:-1], strict=True))
    return instantiate_by_name(rules.axiom(f"{kind}_{name}"), **limits, **values)


def build_integral(region_term: Term, f: Term, head: str = "integral") -> Term:
    """Return the integral of `f` over the region of `region_term`, or its integrability."""
    return make_term(f"{head}_{region_term.op.partition('_')[2]}", *region_term.args[:-1], f)


def prove_linearity(
    context: BaseProofContext, parts: Sequence[tuple[Term, Term]]
) -> list[Theorem] | None:
    """Prove that the sum of weight * integrand over `parts` is integrable, and linear.

    Return the integrability theorem followed by the equations that give the integral, or None if
    a part is not proved integrable.
    """
    region_term = parts[0][1]
    v = open_lambda(region_term.args[-1], [term for part in parts for term in part])[0]
    total, integrability = s.ZERO, instantiate_integral_axiom("zero", region_term)
    zero = make_lambda(v, total)
    doubled = apply_modus_ponens(
        instantiate_integral_axiom("linear", region_term, f=zero, g=zero, c=s.ONE),
        integrability,
        integrability,
    )
    equations = [rules.conjunct(doubled, 1)]
    for weight, term in parts:
        if (
            term_integrability := context.prove_goal(
                build_integral(region_term, term.args[-1], "integrable")
            )
        ) is None:
            return None
        step = instantiate_integral_axiom(
            "linear", region_term, f=make_lambda(v, total), g=term.args[-1], c=weight
        )
        integrability, equation = split_conjuncts(
            apply_modus_ponens(step, integrability, term_integrability)
        )
        total = s.add(total, s.mul(weight, apply_function(term.args[-1], v)))
        equations.append(equation)
    return [integrability, *equations]


def prove_nonnegative(
    context: BaseProofContext, parts: Sequence[tuple[Term, Term]], pointwise_bound: Theorem
) -> list[Theorem]:
    """Prove a weighted sum of integrals >= 0, given `pointwise_bound` on its integrand."""
    if (facts := prove_linearity(context, parts)) is None:
        return []
    integrability, *equations = facts
    sign = instantiate_integral_axiom("positive", parts[0][1], f=integrability.conclusion.args[-1])
    return [*equations, apply_modus_ponens(sign, integrability, pointwise_bound)]


def prove_integrable(context: BaseProofContext, goal: Term) -> Theorem | None:
    """Prove integrability by a known fact, continuity, domination or linearity."""
    if known := context.find_fact(goal):
        return known
    f = goal.args[-1]
    if normalise_term(f).args[1] is s.ZERO:
        return instantiate_integral_axiom("zero", goal)
    if goal.op == "integrable_interval":
        try:
            criterion = rules.continuous_integrable(f, *goal.args[:-1])
        except KernelError:  # the integrand has a part that is not known to be continuous
            pass
        else:
            if theorem := context.discharge_premises(criterion):
                return theorem
    for g in context.dominators:
        if g.sort[0] == f.sort[0] and (theorem := _prove_by_domination(context, goal, g)):
            return theorem
    facts = decompose_integral(context, goal)
    return facts[0] if facts else None


def _prove_by_domination(context: BaseProofContext, goal: Term, g: Term) -> Theorem | None:
    return replace(context, dominators=()).discharge_premises(
        instantiate_integral_axiom("dominated", goal, f=goal.args[-1], g=g)
    )


def decompose_integral(context: BaseProofContext, region_term: Term) -> list[Theorem]:
    """Apply `prove_linearity` to the integrand's summands, with constant factors as weights."""
    v, body = open_lambda(region_term.args[-1], region_term.args)

    def split_summands(weight: Term, term: Term) -> Iterator[tuple[Term, Term]]:
        factors = _flatten_factors(term)
        for keeps_numbers in (True, False):
            dependent_factors = [
                a for a in factors if v in a.free or (keeps_numbers and a.op == "number")
            ]
            coefficient = s.mul(weight, *(a for a in factors if a not in dependent_factors))
            f = make_lambda(v, s.mul(*dependent_factors))
            if not has_same_normal_form(f, region_term.args[-1]) and context.find_fact(
                build_integral(region_term, f, "integrable")
            ):
                yield coefficient, build_integral(region_term, f)
                return
        if (k := next((k for k, a in enumerate(dependent_factors) if a.op == "add"), None)) is None:
            yield coefficient, build_integral(region_term, f)
            return
        for summand in dependent_factors[k].args:
            yield from split_summands(
                coefficient, s.mul(*dependent_factors[:k], summand, *dependent_factors[k + 1 :])
            )

    summands = list(split_summands(s.ONE, body))
    if any(has_same_normal_form(term.args[-1], region_term.args[-1]) for _, term in summands):
        return []  # the decomposition contains the original integrand
    return prove_linearity(context, summands) or []


def _flatten_factors(term: Term) -> list[Term]:
    if is_transparent(term):
        return _flatten_factors(unfold_definition(term))
    return [b for a in term.args for b in _flatten_factors(a)] if term.op == "mul" else [term]


def prove_integrals_equal(context: BaseProofContext, integral: Term, g: Term) -> list[Theorem]:
    """Prove that `integral` exists and equals that of `g`, if the integrands agree pointwise."""
    v = context.create_fresh_variable(g.sort[0], s.add(integral, build_integral(integral, g)))
    f_at_v, g_at_v, in_region = (
        apply_function(integral.args[-1], v),
        apply_function(g, v),
        build_region_condition(integral, v),
    )
    pointwise_equality = context.prove_goal(s.forall(v, s.implies(in_region, s.eq(f_at_v, g_at_v))))
    if pointwise_equality is None:
        return []
    difference, other = (
        build_integral(integral, make_lambda(v, s.sub(f_at_v, g_at_v))),
        build_integral(integral, g),
    )
    equal = rules.modus_ponens(rules.specialise(pointwise_equality, v), rules.assume(in_region))
    bounds = [
        rules.linear(s.le(s.ZERO, s.mul(sign, s.sub(g_at_v, f_at_v))), [sign], [equal])
        for sign in (s.MINUS_ONE, s.ONE)
    ]
    lower_bound, upper_bound, both_bounds = (
        rules.generalise(v, rules.discharge(in_region, bound))
        for bound in (*bounds, rules.conjoin(bounds))
    )
    criterion = instantiate_integral_axiom(
        "dominated", integral, f=difference.args[-1], g=make_lambda(v, s.ZERO)
    )
    context = context.add_theorems(
        apply_modus_ponens(criterion, instantiate_integral_axiom("zero", integral), both_bounds)
    )
    if (facts := prove_linearity(context, [(s.ONE, difference), (s.ONE, other)])) is None:
        return []
    context = context.add_theorems(facts[0])
    return [
        facts[0],
        *prove_nonnegative(context, [(s.ONE, integral), (s.MINUS_ONE, other)], lower_bound),
        *prove_nonnegative(context, [(s.MINUS_ONE, integral), (s.ONE, other)], upper_bound),
        *decompose_integral(context, other),
    ]
