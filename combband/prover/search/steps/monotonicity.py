"""Signs by the mean value theorem, from an exact base point, with other unknowns as parameters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, product
from math import prod

import numpy as np

from combband.prover.derived_rules import apply_modus_ponens
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.differentiation import differentiate_term, list_regularity_conditions
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    SPECIAL_OPERATORS,
    Term,
    make_lambda,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.closed_form_roots import solve_single_atom
from combband.prover.search.facts import (
    Fact,
    divide_by_positive,
    make_comparison,
    merge_cases,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import (
    ONE,
    TRANSCENDENTAL_OPERATORS,
    ZERO,
    collect_nested_atoms,
    collect_unknowns,
    factor_polynomial,
    group_by_exponentials,
    group_by_power,
    is_dependent_on,
    is_inverse,
    is_root,
    make_single_term,
    negate_polynomial,
    sort_terms,
    sum_exponents,
    to_key,
)
from combband.prover.search.propositional import prove_formula
from combband.prover.search.rewriting import Rewrite
from combband.prover.search.sign_inference import cancel_inverses, clear_denominator, prove_directly

PLACEHOLDER = make_variable("$hole")
MAX_BASE_POINTS = 4  # base points explored per goal
# Proves the sign of a derivative at an interior point.
type DerivativeProver = Callable[[ArithmeticContext, Term], Fact | None]


def abstract_unknown(term: Term, x: Term) -> Term:
    """Return `term` with `PLACEHOLDER` for `x` wherever it depends smoothly on `x`."""
    if term is x:
        return PLACEHOLDER
    if term.op in ("add", "mul", "pow", *TRANSCENDENTAL_OPERATORS):
        return make_term(term.op, *(abstract_unknown(a, x) for a in term.args))
    return term


def substitute_point(f: Term, point: Term) -> Polynomial:
    """Return `f` at `point`, as a polynomial."""
    return to_polynomial(substitute_variables(f, {PLACEHOLDER: point}))


@dataclass
class ScaledFunction:
    """The goal's polynomial times a positive `scale`, as a function `f` of the unknown `x`."""

    goal: Goal
    x: Term
    scale: Polynomial

    @cached_property
    def scaled_rewrite(self) -> Rewrite:
        """The scaled polynomial with inverses cancelled, so that an isolated log is apparent."""
        p = self.goal.p * self.scale
        return cancel_inverses(
            self.goal.context, p, self.goal.solver.prove_side_condition
        ) or Rewrite.from_combination(p, p)

    @cached_property
    def f(self) -> Term:
        """The scaled polynomial as a term in `PLACEHOLDER`."""
        return abstract_unknown(self.scaled_rewrite.new.to_term(), self.x)

    @cached_property
    def first_derivative(self) -> Term:
        """The derivative of `f` with respect to `PLACEHOLDER`."""
        return to_polynomial(differentiate_term(self.f, PLACEHOLDER)).to_term()

    @cached_property
    def complexity(self) -> tuple[int, bool, int]:
        """A sort key for f': its exp and log count, whether x is also an atom, its term count."""
        derivative_polynomial = to_polynomial(self.first_derivative)
        transcendental_count = sum(
            a.op in TRANSCENDENTAL_OPERATORS and PLACEHOLDER in a.free
            for a in collect_nested_atoms(derivative_polynomial)
        )
        return (
            transcendental_count,
            bool(transcendental_count) and PLACEHOLDER in derivative_polynomial.list_atoms(),
            len(derivative_polynomial),
        )

    @cached_property
    def sign_changing_factors(self) -> list[Polynomial]:
        """The factors of the derivative's numerator that change sign."""
        context, p = self.goal.context, substitute_point(self.first_derivative, self.x)
        while cleared_form := clear_denominator(context, p):
            p = cleared_form[1].new
        is_plausible = self.goal.samples.is_plausible
        return [
            f
            for f, _ in (factor_polynomial(p)[1] if p else [])
            if not is_plausible(f) and not is_plausible(negate_polynomial(f))
        ]

    def is_plausible_at(self, base_point: Polynomial) -> bool:
        """Return whether `f` at `base_point` is mostly finite, and nonnegative, at the samples."""
        points = self.goal.samples
        shifted_points = points.assign_values(PLACEHOLDER, points.evaluate_polynomial(base_point))
        value = shifted_points.evaluate_polynomial(to_polynomial(self.f))
        return bool(np.isfinite(value).mean() > 0.7) and shifted_points.is_plausible(
            to_polynomial(self.f)
        )

    def is_increasing_from(self, base_point: Polynomial) -> bool:
        """Return whether the samples suggest that `f` increases from `base_point` to `x`."""
        points = self.goal.samples
        start, end = points.evaluate_polynomial(base_point), points.evaluate_atom(self.x)
        for fraction in (1.0, np.linspace(0.01, 0.99, points.size)):
            shifted_points = points.assign_values(PLACEHOLDER, start + fraction * (end - start))
            value, error = shifted_points.evaluate_with_error(to_polynomial(self.first_derivative))
            if (value * np.sign(end - start) < -error).any():
                return False
        return True


def list_scaled_functions(goal: Goal) -> list[ScaledFunction]:
    """Return, for each unknown, the scalings that isolate a log, a sum of exps or the unknown."""
    p, functions = goal.p, []
    for x in sort_terms(collect_unknowns(p)):
        dependent_atoms = [a for a in p.list_atoms() if is_dependent_on(a, x)]
        if (
            not any(a.op in TRANSCENDENTAL_OPERATORS for a in collect_nested_atoms(p))
            or not dependent_atoms
        ):
            continue
        rows = group_by_exponentials(p, dependent_atoms.__contains__)
        divisors = [ONE, *(make_single_term(m) for m in rows)]
        isolated_atoms = [a for a in dependent_atoms if a.op in ("log", "atan", "erfc")] or [
            a for a in dependent_atoms if a is x
        ]
        divisors += [group_by_power(p, a)[max(group_by_power(p, a))] for a in isolated_atoms]
        for divisor in {
            to_key(h.scale_coefficients(1 / h.get_leading_coefficient())): h for h in divisors
        }.values():
            parts = [
                f**n
                for f, n in factor_polynomial(divisor)[1]
                if any(is_dependent_on(a, x) for a in f.list_atoms())
            ]
            scale = prod((to_polynomial(s.inverse(f.to_term())) for f in parts), start=ONE)
            for sign in (1, -1):
                if goal.samples.is_plausible(scale.scale_coefficients(sign)):
                    functions.append(ScaledFunction(goal, x, scale.scale_coefficients(sign)))
                    break
    distinct = {(function.x, to_key(function.scale)): function for function in functions}
    goal.solver.state.consume_budget(len(distinct) / 2)
    return sorted(distinct.values(), key=lambda function: function.complexity)


def _find_root_polynomials(p: Polynomial, x: Term) -> Iterator[Polynomial]:
    return map(to_polynomial, solve_single_atom(p, x))


def _generate_candidate_points(goal: Goal, x: Term) -> Iterator[Polynomial]:
    """Yield the values of `x` at which a bound is tight, or an exp or a log simplifies."""
    atoms = [a for a in sort_terms(collect_nested_atoms(goal.p)) if not is_root(a)]
    logs = [to_polynomial(a.args[0]) for a in atoms if a.op == "log"]
    exponents = [sum_exponents(m) for m in group_by_exponentials(goal.p, lambda a: not is_root(a))]
    for same_kind in ([*logs, ONE], [*exponents, ZERO]):
        for a, b in combinations(same_kind, 2):
            yield from _find_root_polynomials(a - b, x)
    for atom in atoms:
        if atom.op in SPECIAL_OPERATORS:
            quarter_turns = (0, 1, -1, 2, -2) if atom.op in ("sin", "cos") else (0,)
            for angle in (s.mul(make_number(k), s.HALF, s.PI) for k in quarter_turns):
                yield from _find_root_polynomials(to_polynomial(s.sub(atom.args[0], angle)), x)
    for fact in goal.context.facts:
        yield from _find_root_polynomials(fact.p, x)
    yield from (ZERO, ONE)
    yield from (Polynomial.from_atom(y) for y in sort_terms(collect_unknowns(goal.p) - {x}))


def _find_base_points(function: ScaledFunction) -> list[Polynomial]:
    goal, x = function.goal, function.x
    candidates = [
        *_generate_candidate_points(goal, x),
        *(a for f in function.sign_changing_factors for a in _find_root_polynomials(f, x)),
    ]
    goal.solver.state.consume_budget(1)
    base_points: list[Polynomial] = []
    for a in sorted(
        {to_key(a): a for a in candidates}.values(), key=_mixes_inverse_and_transcendental
    ):
        if function.is_plausible_at(a) and not any(
            goal.samples.is_plausible(a - b, "eq") for b in base_points
        ):
            base_points.append(a)
    return base_points


def _mixes_inverse_and_transcendental(base_point: Polynomial) -> bool:
    """Return whether the value at `base_point` is likely to be harder to bound than the goal."""
    atoms = [atom for atom in collect_nested_atoms(base_point) if atom.free]
    return any(map(is_inverse, atoms)) and any(atom.op in ("exp", "log") for atom in atoms)


def prove_by_monotonicity(goal: Goal) -> Fact | None:
    """Prove `goal` by monotonicity, by concavity, or by cases on the derivative's sign."""
    if not goal.samples.size:
        return None
    state, attempt_count = goal.solver.state, 0
    functions = state.get_or_compute(
        (goal.context, "scaled_functions", to_key(goal.p), goal.op),
        lambda: list_scaled_functions(goal),
    )
    for complicated, function in product((False, True), functions):
        base_points = state.get_or_compute(
            (goal.context, "base_points", function.x, function.f),
            partial(_find_base_points, function),
        )
        base_points = [
            a for a in base_points if _mixes_inverse_and_transcendental(a) == complicated
        ]
        for base_point in [a for a in base_points if function.is_increasing_from(a)][:2]:
            attempt_count += 1
            if fact := prove_and_unscale(
                goal, function, partial(_prove_from_base_point, goal, function, base_point)
            ):
                return fact
            if attempt_count == MAX_BASE_POINTS:
                return None
    for function in functions[:3]:
        if fact := prove_and_unscale(goal, function, partial(_prove_by_concavity, goal, function)):
            return fact
    for function in functions[:2]:
        for factor in function.sign_changing_factors:
            if any(True for _ in _find_root_polynomials(factor, function.x)):
                return goal.split_on_condition(make_comparison(factor, "le"))
    return None


def prove_and_unscale(
    goal: Goal, function: ScaledFunction, prove_scaled: Callable[[], Fact | None]
) -> Fact | None:
    positive = goal.solver.prove_side_condition(goal.context, function.scale, "lt")
    multiple = positive and function.scaled_rewrite.apply_backward(prove_scaled())
    return divide_by_positive(goal.p, positive, multiple) if positive and multiple else None


def _prove_from_base_point(
    goal: Goal, function: ScaledFunction, base_point: Polynomial
) -> Fact | None:
    offset = Polynomial.from_atom(function.x) - base_point
    value = substitute_point(function.f, base_point.to_term())
    base_fact = goal.prove_sign(value) or (
        goal.prove_sign(value, "le") if goal.op == "lt" else None
    )
    if base_fact is None:
        return None
    op = "le" if base_fact.op == "lt" else goal.op

    def prove_one_side(context: ArithmeticContext, sign: int) -> Fact | None:
        def prove_derivative(interior: ArithmeticContext, v: Term) -> Fact | None:
            projected_context = project_context(goal, interior, function.x, v)
            return goal.prove_comparison(
                projected_context,
                substitute_point(function.first_derivative, v).scale_coefficients(sign),
                op,
            )

        increment = prove_increment(
            goal, context, function.f, base_point.to_term(), function.x, sign, op, prove_derivative
        )
        return increment and sum_facts([increment, base_fact])

    for sign in (1, -1):
        if goal.solver.prove_side_condition(goal.context, offset.scale_coefficients(sign), op):
            return prove_one_side(goal.context, sign)
    return _prove_both_sides(goal, make_comparison(offset, "le"), prove_one_side)


def _prove_both_sides(
    goal: Goal, condition: Term, prove_one_side: Callable[[ArithmeticContext, int], Fact | None]
) -> Fact | None:
    if_true = prove_one_side(goal.context.assume_formula(condition), 1)
    if_false = if_true and prove_one_side(goal.context.assume_formula(s.negation(condition)), -1)
    return merge_cases(condition, if_true, if_false) if if_true and if_false else None


def _prove_by_concavity(goal: Goal, function: ScaledFunction) -> Fact | None:
    """Bound a concave function by its left endpoint where it increases, else by its right one."""
    x = function.x
    second_derivative = to_polynomial(
        differentiate_term(function.first_derivative, PLACEHOLDER)
    ).to_term()
    endpoints = {
        sign: endpoint
        for sign, endpoint, _ in goal.find_bounds(x)
        if function.is_plausible_at(endpoint)
    }
    if len(endpoints) < 2 or not goal.samples.is_plausible(
        negate_polynomial(substitute_point(second_derivative, x))
    ):
        return None

    def prove_one_side(context: ArithmeticContext, sign: int) -> Fact | None:
        def prove_concavity(interior: ArithmeticContext, w: Term) -> Fact | None:
            return goal.prove_comparison(
                project_context(goal, interior, x, w),
                negate_polynomial(substitute_point(second_derivative, w)),
                "le",
            )

        def prove_derivative(interior: ArithmeticContext, v: Term) -> Fact | None:
            signed_derivative = s.mul(make_number(sign), function.first_derivative)
            derivative_increment = prove_increment(
                goal, interior, signed_derivative, x, v, -sign, "le", prove_concavity
            )
            derivative_at_x = prove_directly(interior, substitute_point(signed_derivative, x), "le")
            return (
                sum_facts([derivative_increment, derivative_at_x])
                if derivative_increment and derivative_at_x
                else None
            )

        base_fact = goal.prove_sign(substitute_point(function.f, endpoints[sign].to_term()))
        increment = base_fact and prove_increment(
            goal, context, function.f, endpoints[sign].to_term(), x, sign, "le", prove_derivative
        )
        return sum_facts([increment, base_fact]) if increment and base_fact else None

    return _prove_both_sides(
        goal, make_comparison(substitute_point(function.first_derivative, x), "le"), prove_one_side
    )


def prove_increment(
    goal: Goal,
    context: ArithmeticContext,
    f: Term,
    start: Term,
    end: Term,
    sign: int,
    op: str,
    prove_derivative: DerivativeProver,
) -> Fact | None:
    """Prove 0 op f(end) - f(start), where `sign` is the sign of end - start."""
    state, prover = goal.solver.state, goal.solver.prove_side_condition
    g, a, b = (f, start, end) if sign > 0 else (s.neg(f), end, start)
    v = state.get_or_compute((context, "intermediate_point", a, b), state.create_variable)
    value = substitute_variables(g, {PLACEHOLDER: v})
    closed, interior = s.make_range_condition(a, v, b), s.make_range_condition(a, v, b, "lt")
    if (order := prove_formula(context, make_term(op, a, b), prover)) is None:
        return None
    regularity_proofs = []
    for interval, smooth in ((closed, False), (interior, True)):
        conditions = list_regularity_conditions(value, v, smooth)
        proofs = [prove_formula(context.assume_formula(interval), c, prover) for c in conditions]
        if not all(proofs):
            return None
        regularity_proofs.append([proof for proof in proofs if proof])
    if (derivative_fact := prove_derivative(context.assume_formula(interior), v)) is None:
        return None

    def build_theorem() -> Theorem:
        derivative_theorem = derivative_fact.to_theorem(
            make_term(op, s.ZERO, differentiate_term(value, v))
        )
        premises = [
            rules.generalise(v, rules.discharge(interval, rules.conjoin(parts)))
            for interval, parts in (
                (closed, regularity_proofs[0]),
                (interior, [*regularity_proofs[1], derivative_theorem]),
            )
        ]
        return apply_modus_ponens(
            rules.mean_value(make_lambda(PLACEHOLDER, g), a, b, op), order, *premises
        )

    return Fact(substitute_point(f, end) - substitute_point(f, start), op, build_theorem)


def project_context(goal: Goal, context: ArithmeticContext, x: Term, v: Term) -> ArithmeticContext:
    """Return `context` with its facts about `x` replaced by those that are provable for `v`."""

    def build_context() -> ArithmeticContext:
        independent_facts, transferred_facts = [], []
        for fact in context.facts:
            template = abstract_unknown(fact.p.to_term(), x)
            if PLACEHOLDER not in template.free:
                independent_facts.append(fact)
            elif v not in fact.unknowns:
                p, prover = substitute_point(template, v), goal.solver.prove_side_condition
                transferred_facts.append(prover(context, p, "lt") or prover(context, p, "le"))
        return context.replace_facts([*independent_facts, *filter(None, transferred_facts)])

    return goal.solver.state.get_or_compute((context, "projected", x, v), build_context)
