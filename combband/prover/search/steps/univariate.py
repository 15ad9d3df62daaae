"""Partition of a univariate goal's range, with ball arithmetic away from degenerate endpoints.

An endpoint is degenerate if it is infinite, or if the function is singular or 0 there.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from flint import arb, fmpq

from combband.prover.kernel.ball_arithmetic import enclose_term
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.terms import Term
from combband.prover.search.facts import Fact, make_comparison, merge_cases, sum_facts
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import (
    collect_unknowns,
    make_single_term,
    sort_monomials,
)
from combband.prover.search.sign_inference import prove_directly
from combband.prover.search.steps.branch_and_bound import (
    PRECISION_BITS,
    find_range,
    prove_by_ball_arithmetic,
)
from combband.prover.search.steps.change_of_variables import substitute_positive_value

_CANDIDATE_ROOTS = sorted({fmpq(p, q) for q in (1, 2, 3, 4) for p in range(-4 * q, 4 * q + 1)})
_BISECTION_DEPTHS = (3, 5, 8, 12, 16)  # to reach a subrange where one term dominates


def prove_by_partition(goal: Goal) -> Fact | None:
    """Prove a goal in one variable by splitting its range at the degenerate points."""
    if len(variables := collect_unknowns(goal.p)) != 1 or not goal.samples.size:
        return None
    [x] = variables
    if x.op != "var" or goal.p.list_atoms() == [x]:
        return None
    lo, hi = (endpoint and endpoint.value for endpoint in find_range(goal, x))
    for c in _CANDIDATE_ROOTS:
        if (lo is None or lo < c) and (hi is None or c < hi) and _is_degenerate(goal.p, x, c):
            return _split_at_point(goal, x, c)
    if lo is None and hi is None:
        return _split_at_point(goal, x, fmpq(0))
    for sign, endpoint, other_endpoint in ((1, hi, lo), (-1, lo, hi)):
        if endpoint is None or _is_degenerate(goal.p, x, endpoint):
            return _prove_near_endpoint(goal, x, sign, endpoint, other_endpoint)
    return prove_by_ball_arithmetic(goal)


def _make_offset(x: Term, c: fmpq, sign: int = 1) -> Polynomial:
    return (Polynomial.from_atom(x) - Polynomial.from_number(c)).scale_coefficients(sign)


def _enclose_at_point(p: Polynomial, x: Term, c: fmpq) -> arb | None:
    with use_precision(PRECISION_BITS), suppress(KernelError):
        return enclose_term(p.to_term(), {x: arb(c)})
    return None


def _is_degenerate(p: Polynomial, x: Term, c: fmpq) -> bool:
    value = _enclose_at_point(p, x, c)
    return value is None or not value > 0


def _split_at_point(goal: Goal, x: Term, c: fmpq) -> Fact | None:
    condition = make_comparison(_make_offset(x, c), "le")
    upper_fact = prove_by_partition(goal.assume_condition(condition))
    lower_fact = upper_fact and prove_by_partition(goal.assume_condition(condition, holds=False))
    return merge_cases(condition, upper_fact, lower_fact) if upper_fact and lower_fact else None


def _prove_near_endpoint(
    goal: Goal, x: Term, sign: int, endpoint: fmpq | None, other_endpoint: fmpq | None
) -> Fact | None:
    """Prove a neighbourhood of the upper (`sign` 1) or lower endpoint, then the remaining range."""

    def make_neighbourhood(k: int) -> Term:
        if endpoint is None:
            c = max(sign * (other_endpoint or 0), 0) + 2 ** (k - 1)
            return make_comparison(_make_offset(x, sign * c, sign), "le")
        width = fmpq(2) if other_endpoint is None else abs(endpoint - other_endpoint)
        return make_comparison(_make_offset(x, endpoint - sign * width / 2**k, sign), "le")

    def generate_attempts() -> Iterator[tuple[Term, Fact | None]]:
        if endpoint is None or _enclose_at_point(goal.p, x, endpoint) is None:
            for condition in map(make_neighbourhood, _BISECTION_DEPTHS):
                yield (
                    condition,
                    _prove_endpoint_dominance(goal.assume_condition(condition), x, endpoint, sign),
                )
        for condition in map(make_neighbourhood, _BISECTION_DEPTHS[:2]):
            yield condition, goal.solver.run_subsearch(goal.assume_condition(condition))

    for condition, neighbourhood_fact in generate_attempts():
        if neighbourhood_fact:
            remaining_fact = prove_by_partition(goal.assume_condition(condition, holds=False))
            return remaining_fact and merge_cases(condition, neighbourhood_fact, remaining_fact)
    return None


def _prove_endpoint_dominance(goal: Goal, x: Term, endpoint: fmpq | None, sign: int) -> Fact | None:
    """Compare terms as functions of the distance from `endpoint`, to avoid cancellation there."""
    if not endpoint:
        return prove_by_dominance(goal)
    positive = prove_directly(goal.context, _make_offset(x, endpoint, -sign), "lt")
    return positive and substitute_positive_value(
        goal,
        positive,
        lambda shifted_goal: shifted_goal.solver.solve_with_steps(_DOMINANCE_STEPS, shifted_goal),
    )


def prove_by_dominance(goal: Goal) -> Fact | None:
    """Bound each negative term by a fraction of one positive term, chosen from the samples."""
    terms = [make_single_term(m, c) for m, c in sort_monomials(goal.p)]
    values = [goal.samples.evaluate_polynomial(term) for term in terms]
    negative = [k for k, value in enumerate(values) if (value < 0).any()]
    positive = [k for k in range(len(terms)) if k not in negative]

    def compute_fractions(dominant_index: int) -> list[float]:
        ratios = (
            np.nan_to_num(-values[k] / values[dominant_index], nan=0, posinf=1) for k in negative
        )
        return [float(ratio.max(initial=0)) for ratio in ratios]

    dominant_index = min(positive, key=lambda k: sum(compute_fractions(k)), default=None)
    if (
        dominant_index is None
        or not negative
        or (unused_fraction := 1 - sum(compute_fractions(dominant_index))) < 0.1
    ):
        return None
    weights = [
        fmpq(int(256 * (a + unused_fraction / (len(negative) + 1))), 256)
        for a in compute_fractions(dominant_index)
    ]
    parts: list[Fact] = []
    for p, op in [
        (terms[dominant_index].scale_coefficients(1 - sum(weights)), goal.op),
        *((terms[k], "le") for k in positive if k != dominant_index),
        *(
            (terms[dominant_index].scale_coefficients(w) + terms[k], "le")
            for k, w in zip(negative, weights, strict=True)
        ),
    ]:
        if (fact := goal.solver.run_subsearch(replace(goal, p=p, op=op))) is None:
            return None
        parts.append(fact)
    return sum_facts(parts)


_DOMINANCE_STEPS = (prove_by_dominance,)
