"""Search steps for goals with sin, cos, atan or erfc."""

from dataclasses import replace
from functools import partial

import numpy as np
from flint import fmpq

from combband.prover.derived_rules import apply_modus_ponens, instantiate_theorem
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import REAL, SPECIAL_OPERATORS, Term
from combband.prover.search import lemmas
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    assume_negation,
    combine_linearly,
    discharge_negation,
    make_comparison,
    merge_cases,
    multiply_facts,
    prove_square_nonnegative,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    collect_unknowns,
    compute_primitive_scale,
    group_by_power,
    is_constant,
    make_atom_power,
    make_single_term,
    match_linear_form,
    negate_polynomial,
    sort_monomials,
    sort_terms,
    to_key,
)
from combband.prover.search.premise_selection import select_premises
from combband.prover.search.propositional import apply_lemma, try_lemma
from combband.prover.search.rewriting import Rewrite, apply_inverse_axiom
from combband.prover.search.sign_inference import infer_sign
from combband.prover.search.special import inequalities
from combband.prover.search.special.angles import (
    MAX_MULTIPLE,
    eliminate_squares,
    expand_angles,
    linearise_products,
)
from combband.prover.search.special.atoms import (
    CIRCULAR_OPERATORS,
    HALF_PI,
    PI,
    get_argument,
    list_calls,
    make_constant,
    make_inverse,
)
from combband.prover.search.steps.branch_and_bound import (
    prove_by_ball_arithmetic,
    prove_by_bernstein,
)
from combband.prover.search.steps.change_of_variables import prove_with_new_variable
from combband.prover.search.steps.monotonicity import (
    PLACEHOLDER,
    ScaledFunction,
    list_scaled_functions,
    project_context,
    prove_and_unscale,
    prove_increment,
    substitute_point,
)
from combband.prover.search.steps.polynomial import prove_by_discriminant, prove_by_division
from combband.prover.search.steps.transcendental import collect_atom_bounds

_DECAY_CONSTANT = 1000  # a limit of 0 is shown by f(y) >= -1000/|y|
_DECAY_STEPS = (prove_by_discriminant, prove_by_bernstein, prove_by_division)
_BOUND_BUDGET = 60

# ---- Identities ----


def _prove_rewritten(goal: Goal, step: Rewrite | None) -> Fact | None:
    return step and step.apply_backward(goal.prove_sign(step.new))


def prove_by_identities(goal: Goal) -> Fact | None:
    """Apply addition formulas in either direction, and sin^2 + cos^2 = 1, to get fewer calls."""
    calls = list_calls(goal.p, *CIRCULAR_OPERATORS)
    if not calls:
        return None
    goal.solver.state.consume_budget(0.5)
    expansion = expand_angles(goal.p) or Rewrite.from_combination(goal.p, goal.p)
    candidates = [
        expansion.compose_with(eliminate_squares(expansion.new, op)) for op in CIRCULAR_OPERATORS
    ]

    candidates += filter(None, [linearise_products(goal.p)])

    def compute_size(p: Polynomial) -> tuple[int, int, int]:
        remaining = list_calls(p, *CIRCULAR_OPERATORS)
        return len({atom.args[0] for atom in remaining}), len(remaining), len(p)

    step = min(candidates, key=lambda candidate: compute_size(candidate.new))
    if compute_size(step.new) >= compute_size(goal.p):
        return None
    # The size decreases, so the rewrite need not count as a choice point.
    return _prove_rewritten(replace(goal, depth=goal.depth + 1), step)


def prove_by_circle(goal: Goal) -> Fact | None:
    """Prove a polynomial in sin(u) and cos(u) alone: eliminate one by squaring, bound the other."""
    atoms = [atom for atom in goal.p.list_atoms() if atom.free]
    if {atom.op for atom in atoms} - set(CIRCULAR_OPERATORS) or len({a.args for a in atoms}) != 1:
        return None
    if len(atoms) == 1:
        bounds = [f for f in collect_atom_bounds(goal) if f.p.list_atoms() == atoms]
        return prove_by_bernstein(replace(goal, context=goal.context.add_facts(bounds)))
    reduction = eliminate_squares(goal.p, "cos") or Rewrite.from_combination(goal.p, goal.p)
    even_part = group_by_power(reduction.new, next(a for a in atoms if a.op == "cos")).get(0, ZERO)
    odd_part = reduction.new - even_part
    for greater, lesser in ((even_part, odd_part), (odd_part, even_part)):
        if all(map(goal.samples.is_plausible, (greater, greater**2 - lesser**2))):
            lemma, x = lemmas.prove_square_reflects_order(goal.op), negate_polynomial(lesser)
            fact = try_lemma(goal.context, goal.prove_comparison, lemma, x=x, y=greater)
            return reduction.apply_backward(fact)
    return None


def prove_by_sine(goal: Goal) -> Fact | None:
    """Prove the sign of a combination of arctangents and pi from the sign of its sine."""
    angles = {make_atom_power(a) for a in goal.p.list_atoms() if a.op == "atan"}
    if not angles or not angles <= goal.p.coefficients.keys() <= {*angles, *PI.coefficients}:
        return None
    scale = compute_primitive_scale(goal.p.coefficients[m] for m in angles)
    # The sine of a multiple of pi/12 has a known value.
    scale *= sum((12 * scale * goal.p.coefficients.get(m, 0) for m in PI.coefficients), fmpq()).q
    angle = goal.p.scale_coefficients(scale)
    if sum(abs(angle.coefficients[m]) for m in angles) > MAX_MULTIPLE:
        return None
    lemma = inequalities.prove_sine_reflects_sign(goal.op)
    fact = try_lemma(goal.context, goal.prove_comparison, lemma, x=angle)
    return fact and scale_fact(fact, 1 / scale)


def substitute_argument(goal: Goal) -> Fact | None:
    """Introduce a variable for the common argument of all calls, such as (x - mu)/sigma."""
    arguments = {atom.args[0] for atom in list_calls(goal.p, *SPECIAL_OPERATORS) if atom.free}
    if len(arguments) != 1:
        return None
    u = to_polynomial(arguments.pop())
    signed = infer_sign(goal.context, u, goal.solver.prove_side_condition)
    u, signs = (signed[1].p, [signed[1]]) if signed else (u, [])
    for x in sort_terms(collect_unknowns(u)):
        form = match_linear_form(u, x) if x.op == "var" and x.sort == REAL else None
        if form is None or is_constant(form[0]):
            continue
        inverse, offset = make_inverse(form[0]), form[1]
        residual = Polynomial.from_atom(x) - (u - offset) * inverse
        if identity := goal.solver.prove_side_condition(goal.context, residual, "eq"):
            return prove_with_new_variable(
                replace(goal, depth=goal.depth + 1),  # the step applies only once
                u,
                signs,
                Polynomial.from_atom(x),
                partial(_invert_linear_form, inverse, offset),
                identity,
            )
    return None


def _invert_linear_form(inverse_slope: Polynomial, offset: Polynomial, value: Term) -> Term:
    return ((to_polynomial(value) - offset) * inverse_slope).to_term()


def prove_by_polynomial_bounds(goal: Goal) -> Fact | None:
    """Replace sin and cos by their bounds, under a small budget, before they are differentiated."""
    if list_calls(goal.p, *CIRCULAR_OPERATORS):
        with goal.solver.state.limit_budget(_BOUND_BUDGET):
            return prove_by_division(goal)
    return None


# ---- Case splits ----


def _make_split_condition(goal: Goal, p: Polynomial) -> Term | None:
    is_plausible = goal.samples.is_plausible
    is_decided = is_plausible(p) or is_plausible(negate_polynomial(p))
    return None if is_decided else make_comparison(p, "le")


def split_on_argument_sign(goal: Goal) -> Fact | None:
    """Split on the sign of a call's argument, on which the Taylor and tail bounds depend."""
    arguments = map(get_argument, list_calls(goal.p, *SPECIAL_OPERATORS))
    condition = next(filter(None, map(partial(_make_split_condition, goal), arguments)), None)
    return goal.split_on_condition(condition) if condition else None


def split_on_quadrant(goal: Goal) -> Fact | None:
    """Split on whether an angle exceeds pi/2 or pi in absolute value."""
    for u in map(get_argument, list_calls(goal.p, *CIRCULAR_OPERATORS)):
        for p in (HALF_PI - u, HALF_PI + u, PI - u, PI + u):
            if condition := _make_split_condition(goal, p):
                return goal.split_on_condition(condition)
    return None


def split_at_maximum(goal: Goal) -> Fact | None:
    """Split a univariate range around its only critical point, if it is tight at both ends.

    The function is monotone on both sides, and has slack on the short range between them.
    """
    if len(unknowns := collect_unknowns(goal.p)) != 1 or not goal.samples.size:
        return None
    [x] = unknowns
    values = np.sort(goal.samples.evaluate_atom(x))
    grid = np.interp(np.linspace(0, 1, len(values)), (0, 1), values[[0, -1]].clip(-20, 20))
    for function in _list_functions(goal)[:2] if x.op == "var" else ():
        points = goal.samples.assign_values(PLACEHOLDER, grid)
        slope, error = points.evaluate_with_error(to_polynomial(function.first_derivative))
        increasing, decreasing = grid[slope > error], grid[slope < -error]
        if not (len(increasing) and len(decreasing) and increasing[-1] < decreasing[0]):
            continue
        height = points.evaluate_polynomial(to_polynomial(function.f))
        if not max(height[0], height[-1]) < height.max() / 4:
            continue
        margin = min(increasing[-1] - grid[0], grid[-1] - decreasing[0], 1) / 2
        lo, hi = (
            Polynomial.from_atom(x) - make_constant(round(64 * c), 64)
            for c in (increasing[-1] - margin, decreasing[0] + margin)
        )
        above_lo, above_hi = make_comparison(lo, "le"), make_comparison(hi, "le")
        middle = goal.assume_condition(above_lo).assume_condition(above_hi, holds=False)
        outer = (
            goal.assume_condition(above_lo).assume_condition(above_hi),
            goal.assume_condition(above_lo, holds=False),
        )
        if (
            (middle_fact := prove_by_ball_arithmetic(middle))
            and (right := goal.solver.run_subsearch(outer[0]))
            and (left := goal.solver.run_subsearch(outer[1]))
        ):
            return merge_cases(above_lo, merge_cases(above_hi, right, middle_fact), left)
        return None
    return None


# ---- Limits ----


def _list_functions(goal: Goal) -> list[ScaledFunction]:
    cache_key = (goal.context, "scaled_functions", to_key(goal.p), goal.op)
    return goal.solver.state.get_or_compute(cache_key, lambda: list_scaled_functions(goal))


def prove_by_limit(goal: Goal) -> Fact | None:
    """Prove that a function with erfc or atan is positive because it decreases to 0."""
    if not goal.samples.size or not list_calls(goal.p, "erfc", "atan"):
        return None
    for function in _list_functions(goal)[:2]:
        if function.x.sort != REAL or any(
            PLACEHOLDER in atom.free
            for atom in list_calls(to_polynomial(function.first_derivative), "erfc", "atan")
        ):
            continue
        for sign in (1, -1):
            far_point = Polynomial.from_atom(function.x) + make_constant(sign * 10**7)
            limit = goal.samples.evaluate_polynomial(
                substitute_point(function.f, far_point.to_term())
            )
            if (np.abs(limit) < 1e-4).all() and _is_decreasing(function, sign):
                return prove_and_unscale(goal, function, partial(_prove_from_limit, function, sign))
    return None


def _is_decreasing(function: ScaledFunction, sign: int) -> bool:
    points, derivative = function.goal.samples, to_polynomial(function.first_derivative)
    values = points.evaluate_atom(function.x)
    return all(
        points.assign_values(PLACEHOLDER, values + sign * offset).is_plausible(
            derivative.scale_coefficients(-sign)
        )
        for offset in (0, 0.5, 2)
    )


def _prove_decay(goal: Goal, p: Polynomial) -> Fact | None:
    """Prove 0 <= p + `_DECAY_CONSTANT`, term by term if each term is bounded."""
    terms = [make_single_term(m, c) for m, c in sort_monomials(p)]
    if list_calls(p, "atan"):  # its limit cancels against another term
        terms = [p]
    parts = []
    for term in terms:
        share = make_constant(_DECAY_CONSTANT, len(terms))
        part = replace(goal, p=term + share, depth=3)
        if list_calls(term, "erfc", "atan"):
            fact = goal.solver.solve_with_steps(_DECAY_STEPS, part)
        else:
            fact = goal.solver.run_subsearch(part)
        if fact is None:
            return None
        parts.append(fact)
    return sum_facts(parts)


def _prove_from_limit(function: ScaledFunction, sign: int) -> Fact | None:
    """Prove 0 op f(x), where f decreases to 0 as sign * x increases."""
    goal, f = function.goal, function.f
    near, far = goal.solver.state.get_or_compute(
        (goal.context, "limit_points"),
        lambda: [goal.solver.state.create_variable() for _ in range(2)],
    )
    x, y, z = (Polynomial.from_atom(v).scale_coefficients(sign) for v in (function.x, far, near))
    premises = make_comparison(z - x, "le"), make_comparison(y - z, "lt")
    context = goal.context.assume_formula(premises[0]).assume_formula(premises[1])

    def prove_derivative(interior: ArithmeticContext, v: Term) -> Fact | None:
        slope = substitute_point(function.first_derivative, v).scale_coefficients(-sign)
        projected = project_context(goal, interior, function.x, v)
        relevant = select_premises(projected, collect_unknowns(slope))
        return goal.solver.run_subsearch(replace(goal, context=relevant, p=slope))

    far_conditions = make_comparison(y - x, "lt"), make_comparison(y - ONE, "le")
    far_context = goal.context.assume_formula(far_conditions[0]).assume_formula(far_conditions[1])
    decay = _prove_decay(
        replace(goal, context=project_context(goal, far_context, function.x, far), op="le"),
        y * substitute_point(f, far),
    )
    decrease = decay and prove_increment(
        goal, context, f, far, near, -sign, goal.op, prove_derivative
    )
    if decay is None or decrease is None:
        return None

    def instantiate_fact(
        fact: Fact, formulas: tuple[Term, ...], values: dict[Term, Polynomial], *proofs: Fact
    ) -> Fact:
        theorem = fact.theorem
        for formula in reversed(formulas):
            theorem = rules.discharge(formula, theorem)
        terms = {v: p.scale_coefficients(sign).to_term() for v, p in values.items()}
        theorem = instantiate_theorem(theorem, terms)
        for proof in proofs:
            theorem = apply_modus_ponens(theorem, proof.to_theorem(theorem.conclusion.args[0]))
        return Fact.from_theorem(theorem)

    # f(x) op f(x + 1), and f(x + 1) >= f(y) >= -C/y for all large y.
    unit, beyond_next = combine_linearly(ONE, "lt"), assume_fact(y - x - ONE, "lt")
    zero, at_least_one = combine_linearly(ZERO, "le"), assume_fact(y - ONE, "le")
    first = instantiate_fact(decrease, premises, {near: x, far: x + ONE}, zero, unit)
    second = instantiate_fact(decrease, premises, {near: x + ONE}, unit, beyond_next)
    decay = instantiate_fact(
        decay, far_conditions, {}, sum_facts([beyond_next, unit]), at_least_one
    )
    bound = sum_facts([multiply_facts([second, sum_facts([at_least_one, unit])]), decay])
    # If f(x + 1) = -e < 0, then y = x^2 + 2 + C/e contradicts that bound.
    value = substitute_point(f, (x + ONE).scale_coefficients(sign).to_term())
    negative = assume_negation(value, "le")
    e = negative.p.to_term()
    quotient = scale_fact(
        apply_lemma(lemmas.prove_inverse_positive(), negative, x=negative.p), _DECAY_CONSTANT
    )
    offset = sum_facts([prove_square_nonnegative(x), unit, unit])
    point = offset.p + quotient.p
    square = prove_square_nonnegative(x - make_constant(1, 2))
    bound = instantiate_fact(
        bound,
        (make_comparison(beyond_next.p, "lt"), far_conditions[1]),
        {far: point},
        combine_linearly(point - x - ONE, "lt", [(1, square), (1, quotient)]),
        sum_facts([prove_square_nonnegative(x), unit, quotient]),
    )
    equation = apply_inverse_axiom(e, lambda: lemmas.prove_nonzero(negative, e))
    parts = [(1, bound), (1, multiply_facts([negative, offset])), (_DECAY_CONSTANT, equation)]
    return sum_facts([first, discharge_negation(value, "le", combine_linearly(ZERO, "lt", parts))])
