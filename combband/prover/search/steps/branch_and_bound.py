"""Bisection of a box until Bernstein coefficients or ball arithmetic prove each sub-box."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from flint import arb, fmpq, fmpq_poly

from combband.prover.derived_rules import apply_cut, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.ball_arithmetic import decide_formula
from combband.prover.kernel.budget import KernelError, consume_budget
from combband.prover.kernel.differentiation import differentiate_term, list_regularity_conditions
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    REAL,
    Term,
    apply_function,
    make_lambda,
    make_number,
    substitute_variables,
)
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    assume_negation,
    combine_linearly,
    make_comparison,
    merge_cases,
    multiply_facts,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.lemmas import apply_mean_value
from combband.prover.search.polynomial_utils import collect_unknowns, group_by_power, sort_terms
from combband.prover.search.sign_inference import infer_sign

PRECISION_BITS = 64
MAX_BOXES = 400
MAX_DEGREE = 100
MAX_BISECTIONS = 24


class RangeEndpoint(NamedTuple):
    """A rational bound on an unknown, with its proof."""

    value: fmpq
    fact: Fact  # the signed distance of the unknown from `value` is nonnegative


type VariableRange = tuple[RangeEndpoint | None, RangeEndpoint | None]
type Box = dict[Term, VariableRange]
type BoundedBox = dict[Term, tuple[RangeEndpoint, RangeEndpoint]]


def find_range(goal: Goal, x: Term) -> VariableRange:
    """Return the tightest constant lower and upper bounds on `x`; None for an unbounded side."""
    bounds = [(sign, bound.get_constant_value(), fact) for sign, bound, fact in goal.find_bounds(x)]
    if signed := infer_sign(goal.context, Polynomial.from_atom(x)):
        bounds.append((signed[0], fmpq(0), signed[1]))
    lower, upper = (
        [RangeEndpoint(c, f) for sign, c, f in bounds if sign == k and c is not None]
        for k in (1, -1)
    )
    return (
        max(lower, key=lambda bound: bound.value, default=None),
        min(upper, key=lambda bound: bound.value, default=None),
    )


def _choose_split_point(lo: RangeEndpoint | None, hi: RangeEndpoint | None) -> fmpq:
    if lo and hi:
        return (lo.value + hi.value) / 2
    if lo:
        return lo.value + abs(lo.value) + 1
    return hi.value - abs(hi.value) - 1 if hi else fmpq(0)


def _prove_by_bisection(
    goal: Goal, box: Box, prove_box: Callable[[Box], Fact | None]
) -> Fact | None:
    unknowns, box_count = list(box), 0

    def prove_recursively(box: Box, bisection_count: int) -> Fact | None:
        nonlocal box_count
        box_count += 1
        goal.solver.state.consume_budget(0.1)
        if (fact := prove_box(box)) or box_count > MAX_BOXES or bisection_count == MAX_BISECTIONS:
            return fact
        x = unknowns[bisection_count % len(unknowns)]
        lo, hi = box[x]
        split_point = _choose_split_point(lo, hi)
        offset = Polynomial.from_atom(x) - Polynomial.from_number(split_point)
        upper_fact = prove_recursively(
            {**box, x: (RangeEndpoint(split_point, assume_fact(offset, "le")), hi)},
            bisection_count + 1,
        )
        lower_fact = upper_fact and prove_recursively(
            {**box, x: (lo, RangeEndpoint(split_point, assume_negation(offset, "le")))},
            bisection_count + 1,
        )
        return (
            merge_cases(make_comparison(offset, "le"), upper_fact, lower_fact)
            if upper_fact and lower_fact
            else None
        )

    return prove_recursively(box, 0)


def prove_by_bernstein(goal: Goal) -> Fact | None:
    """Prove a univariate polynomial from its Bernstein coefficients on each sub-box."""
    if len(atoms := goal.p.list_atoms()) != 1:
        return None
    [x] = atoms
    rows = group_by_power(goal.p, x)
    if any(not 0 <= k <= MAX_DEGREE or k.denominator > 1 for k in rows):
        return None
    n = int(max(rows))
    p = fmpq_poly([rows[k].get_constant_value() if k in rows else 0 for k in range(n + 1)])

    def prove_box(box: Box) -> Fact | None:
        lo, hi = box[x]
        if lo and hi and lo.value < hi.value:
            # With t = (x - lo)/(hi - x), x is (lo + hi t)/(1 + t).
            numerator, denominator = fmpq_poly([lo.value, hi.value]), fmpq_poly([1, 1])
            margin = min(p(lo.value), p(hi.value)) / 64 if goal.op == "lt" else 0
            q = fmpq_poly()
            for k, c in enumerate((p - margin).coeffs()):
                consume_budget(n * n // 32)
                q += c * numerator**k * denominator ** (n - k) if c else 0
            weights = [c / (hi.value - lo.value) ** n for c in q.coeffs()]
            powers = [[lo.fact] * k + [hi.fact] * (n - k) for k in range(len(weights))]
        elif endpoint := lo or hi:
            margin, weights = 0, p(fmpq_poly([endpoint.value, 1 if lo else -1])).coeffs()
            powers = [[endpoint.fact] * k for k in range(len(weights))]
        else:
            return None
        if margin < 0 or any(w < 0 for w in weights):
            return None
        parts = [(w, multiply_facts(facts)) for w, facts in zip(weights, powers, strict=True) if w]
        strict = margin > 0 or any(fact.op == "lt" for _, fact in parts)
        return combine_linearly(goal.p, goal.op, parts) if strict or goal.op == "le" else None

    return _prove_by_bisection(goal, {x: find_range(goal, x)}, prove_box)


def prove_by_ball_arithmetic(goal: Goal) -> Fact | None:
    """Prove a goal with positive slack in one or two bounded variables by ball arithmetic."""
    variables = sort_terms(collect_unknowns(goal.p))
    if not 1 <= len(variables) <= 2 or any(x.op != "var" for x in variables):
        return None
    initial_box = {x: find_range(goal, x) for x in variables}
    value, error = goal.samples.evaluate_with_error(goal.p)
    if not all(map(all, initial_box.values())) or (value < 100 ** len(variables) * error).any():
        return None
    claim = make_comparison(goal.p, "lt")

    def prove_box(box: Box) -> Fact | None:
        bounded_box = {x: (lo, hi) for x, (lo, hi) in box.items() if lo and hi}
        if _is_true_on_box(claim, bounded_box):
            return Fact(goal.p, "lt", lambda: _build_box_theorem(claim, bounded_box))
        return _prove_from_endpoint(goal.p, bounded_box) if len(bounded_box) == 1 else None

    return _prove_by_bisection(goal, initial_box, prove_box)


def _is_true_on_box(claim: Term, box: BoundedBox) -> bool:
    with use_precision(PRECISION_BITS), suppress(KernelError):
        balls = {x: arb(lo.value).union(arb(hi.value)) for x, (lo, hi) in box.items()}
        return decide_formula(claim, balls) is True
    return False


def _build_box_theorem(claim: Term, box: BoundedBox) -> Theorem:
    return discharge_ranges(rules.ball(claim, list_ranges(box), PRECISION_BITS), box)


def list_ranges(box: BoundedBox) -> list[Term]:
    """Return the formula lo <= x <= hi for each variable of `box`."""
    return [
        s.make_range_condition(make_number(lo.value), x, make_number(hi.value))
        for x, (lo, hi) in box.items()
    ]


def discharge_ranges(theorem: Theorem, box: BoundedBox) -> Theorem:
    """Eliminate the hypotheses `list_ranges(box)` from `theorem`, by the facts of `box`."""
    for interval, pair in zip(list_ranges(box), box.values(), strict=True):
        bound_theorems = [
            endpoint.fact.to_theorem(bound)
            for endpoint, bound in zip(pair, interval.args, strict=True)
        ]
        theorem = apply_cut(rules.conjoin(bound_theorems), interval, theorem)
    return theorem


def _make_monotonicity_condition(f: Term, v: Term, smooth: bool) -> Term:
    """Return the mean value theorem's premise at `v`: 0 <= f' if `smooth`, else continuity."""
    value = apply_function(f, v)
    derivative_sign = [s.le(s.ZERO, differentiate_term(value, v))] if smooth else []
    return s.conjunction(*list_regularity_conditions(value, v, smooth), *derivative_sign)


def _prove_from_endpoint(p: Polynomial, box: BoundedBox) -> Fact | None:
    """Bound a monotone `p` by its endpoint value, which needs fewer boxes near a small minimum."""
    [(x, (lo, hi))] = box.items()
    if x.sort != REAL:
        return None
    for endpoint, f in (
        (lo, make_lambda(x, p.to_term())),
        (hi, make_lambda(x, s.neg(p.to_term()))),
    ):
        with suppress(KernelError):
            if _is_true_on_box(_make_monotonicity_condition(f, x, True), box) and _is_true_on_box(
                _make_monotonicity_condition(f, x, False), box
            ):
                endpoint_claim = s.lt(
                    s.ZERO, substitute_variables(p.to_term(), {x: make_number(endpoint.value)})
                )
                if _is_true_on_box(endpoint_claim, {}):
                    return Fact(
                        p,
                        "lt",
                        partial(
                            _build_monotonicity_theorem, f, endpoint_claim, endpoint is lo, box
                        ),
                    )
    return None


def _build_monotonicity_theorem(
    f: Term, endpoint_claim: Term, is_increasing: bool, bounded_box: BoundedBox
) -> Theorem:
    [(x, (lo, hi))] = bounded_box.items()
    a, b = make_number(lo.value), make_number(hi.value)
    # Discharge the bounds on x last: the intermediate point must not occur in any hypothesis.
    box = rules.assume(s.make_range_condition(a, x, b))
    lower_bound, upper_bound = split_conjuncts(box)

    def prove_premise(smooth: bool, v: Term, membership: Theorem) -> Theorem:
        left, right = map(Fact.from_theorem, split_conjuncts(membership))
        left = left if is_increasing else sum_facts([left, Fact.from_theorem(lower_bound)])
        right = sum_facts([right, Fact.from_theorem(upper_bound)]) if is_increasing else right
        return _build_box_theorem(
            _make_monotonicity_condition(f, v, smooth),
            {v: (RangeEndpoint(lo.value, left), RangeEndpoint(hi.value, right))},
        )

    increment = apply_mean_value(
        f,
        lower_bound if is_increasing else upper_bound,
        partial(prove_premise, True),
        partial(prove_premise, False),
    )
    theorem = sum_facts(
        [
            Fact.from_theorem(increment),
            Fact.from_theorem(rules.ball(endpoint_claim, [], PRECISION_BITS)),
        ]
    ).theorem
    range_theorem = rules.conjoin([lo.fact.to_theorem(s.le(a, x)), hi.fact.to_theorem(s.le(x, b))])
    return apply_cut(range_theorem, box.conclusion, theorem)
