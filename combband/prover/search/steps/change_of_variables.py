"""Changes of variables: a new variable denotes a value, and an old unknown is eliminated."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import lcm

import numpy as np
from flint import fmpq

from combband.prover.derived_rules import apply_modus_ponens, instantiate_theorem
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_number
from combband.prover.search import lemmas
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import Fact, assume_fact, combine_linearly, multiply_facts
from combband.prover.search.goals import Goal, Step
from combband.prover.search.polynomial_utils import (
    ZERO,
    collect_unknowns,
    group_by_power,
    is_dependent_on,
    is_root,
    is_unknown,
    match_linear_form,
    sort_terms,
    to_key,
)
from combband.prover.search.propositional import apply_lemma, try_lemma
from combband.prover.search.sign_inference import infer_sign
from combband.prover.search.steps.transcendental import group_logarithms


def substitute_root(goal: Goal) -> Fact | None:
    """Introduce r for an n-th root of u, and solve u = r^n for an unknown."""
    for atom in sorted(filter(is_root, goal.p.list_atoms()), key=lambda atom: atom.depth):
        u = to_polynomial(atom.args[0].args[0])
        linear_forms = (match_linear_form(u, x) for x in u.list_atoms() if is_unknown(x))
        if not any(
            linear_form and linear_form[0].get_constant_value() for linear_form in linear_forms
        ):
            continue
        if identity := try_lemma(
            goal.context, goal.solver.prove_side_condition, lemmas.get_axiom("exp_log"), x=u
        ):
            n = lcm(*(k.denominator for k in group_by_power(goal.p, atom)))
            logarithm = to_polynomial(atom.args[0]).scale_coefficients(fmpq(1, n))
            return _substitute_power_base(
                goal, apply_lemma(lemmas.get_axiom("exp_positive"), x=logarithm), n, u, identity
            )
    return None


def substitute_reciprocal(goal: Goal) -> Fact | None:
    """Introduce r = 1/x if the logs cancel as x grows, so that infinity becomes a base point."""
    for x in sort_terms(collect_unknowns(goal.p)):
        if _has_cancelling_logs(goal.p, x) and all(sign > 0 for sign, _, _ in goal.find_bounds(x)):
            u = Polynomial.from_atom(x)
            if positive := try_lemma(
                goal.context, goal.solver.prove_side_condition, lemmas.prove_inverse_positive(), x=u
            ):
                return _substitute_power_base(goal, positive, -1, u, combine_linearly(ZERO, "eq"))
    return None


def _has_cancelling_logs(p: Polynomial, x: Term) -> bool:
    """Return whether the coefficients of all logs of `x`, or of one group of them, sum to 0."""
    rows = [
        group_by_power(p, a).get(1, ZERO)
        for a in p.list_atoms()
        if a.op == "log" and is_dependent_on(a, x)
    ]
    groups = (
        group
        for group in group_logarithms(p)
        if all(is_dependent_on(a, x) for a in group.list_atoms())
    )
    all_cancel = len(rows) > 1 and not Polynomial.from_summands(rows)
    return all_cancel or any(not sum(group.coefficients.values()) for group in groups)


def substitute_ratio(goal: Goal) -> Fact | None:
    """Introduce r = x/y in a goal that is homogeneous in x and y, which eliminates y."""
    context, prover, points = goal.context, goal.solver.prove_side_condition, goal.samples
    for x, y in combinations(sort_terms(collect_unknowns(goal.p)), 2):
        halved_values, doubled_values = (
            points.assign_values(x, k * points.evaluate_atom(x))
            .assign_values(y, k * points.evaluate_atom(y))
            .evaluate_polynomial(goal.p)
            for k in (0.5, 2)
        )
        if (
            not points.size
            or np.isclose(
                halved_values * doubled_values, points.evaluate_polynomial(goal.p) ** 2, 1e-6, 0
            ).mean()
            < 0.5
        ):
            continue
        u, v = Polynomial.from_atom(x), Polynomial.from_atom(y)
        numerator = prover(context, u, "lt")
        inverse_denominator = numerator and try_lemma(
            context, prover, lemmas.prove_inverse_positive(), x=v
        )
        if (
            numerator
            and inverse_denominator
            and (identity := prover(context, u - u * inverse_denominator.p * v, "eq"))
        ):
            ratio = multiply_facts([numerator, inverse_denominator])
            return prove_with_new_variable(goal, ratio.p, [ratio], u, partial(s.mul, y), identity)
    return None


def substitute_logarithm(goal: Goal) -> Fact | None:
    """Introduce r for the log of a variable x, and replace x by exp(r)."""
    for atom in goal.p.list_atoms():
        if atom.op == "log" and atom.args[0].op == "var":
            value, u = Polynomial.from_atom(atom), to_polynomial(atom.args[0])
            if identity := try_lemma(
                goal.context, goal.solver.prove_side_condition, lemmas.get_axiom("exp_log"), x=u
            ):
                signed = infer_sign(goal.context, value)
                sign, sign_facts = (signed[0], [signed[1]]) if signed else (1, [])
                inverse_function = s.exp if sign > 0 else lambda r: s.exp(s.neg(r))
                return prove_with_new_variable(
                    goal, value.scale_coefficients(sign), sign_facts, u, inverse_function, identity
                )
    return None


def substitute_positive_value(goal: Goal, positive: Fact, step: Step) -> Fact | None:
    """Apply `step` with a new variable for `positive.p`, which is linear in an unknown."""
    return prove_with_new_variable(
        goal, positive.p, [positive], positive.p, s.add, combine_linearly(ZERO, "eq"), step
    )


def _substitute_power_base(
    goal: Goal, positive: Fact, n: int, u: Polynomial, identity: Fact
) -> Fact | None:
    """Prove `goal` with a new variable for `positive.p`, whose n-th power is `u`."""
    return prove_with_new_variable(
        goal, positive.p, [positive], u, lambda r: s.power(r, make_number(n)), identity
    )


def prove_with_new_variable(
    goal: Goal,
    value: Polynomial,
    signs: list[Fact],
    u: Polynomial,
    f: Callable[[Term], Term],
    identity: Fact,
    step: Step | None = None,
) -> Fact | None:
    """Prove `goal` with a new variable for `value`, given its `signs` and u = f(value)."""

    def introduce_variable() -> tuple[Term, list[Fact], ArithmeticContext]:
        r = goal.solver.state.create_variable()
        assumptions = [assume_fact(to_polynomial(r), fact.op) for fact in signs]
        assumptions.append(assume_fact(u - to_polynomial(f(r)), "eq"))
        return r, assumptions, goal.context.add_facts(assumptions)

    r, assumptions, context = goal.solver.state.get_or_compute(
        (goal.context, "new_variable", to_key(value)), introduce_variable
    )
    if (result := (step or goal.solver.solve_goal)(replace(goal, context=context))) is None:
        return None

    def build_theorem() -> Theorem:
        theorem = result.theorem
        for fact in reversed(assumptions):
            theorem = rules.discharge(fact.theorem.conclusion, theorem)
        premises = (fact.theorem for fact in [*signs, identity])
        return apply_modus_ponens(instantiate_theorem(theorem, {r: value.to_term()}), *premises)

    return Fact(goal.p, result.op, build_theorem)
