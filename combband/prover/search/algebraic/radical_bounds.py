"""Removal of several roots at once, by the tangent-line bound at a fitted rational function.

For r^k = f and any w > 0, the AM-GM inequality gives

    k w^(k-1) r <= f + (k - 1) w^k    and    k w f <= r (w^k + (k - 1) f),

with equality where w = r. Both are one Newton step from w, so their error is quadratic in w - r.
The Cauchy-Schwarz and Hoelder bounds on a sum of roots are the cases of a w common to its terms.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from flint import fmpq_mpoly

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import Term
from combband.prover.search.algebraic.elimination import RootDefinition, remove_definition
from combband.prover.search.algebraic.problem import (
    Constraint,
    Problem,
    list_variables,
    split_by_power,
)
from combband.prover.search.algebraic.root_estimates import RootEstimate, RootEstimator, create_grid
from combband.prover.search.algebraic.root_lemmas import (
    prove_power_tangent_bound,
)
from combband.prover.search.algebraic.root_substitution import introduce_root
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import Fact, divide_by_positive, multiply_facts, sum_facts
from combband.prover.search.propositional import apply_lemma

MAX_VARIABLES = 4
MAX_ATTEMPTS = 2
MAX_TERMS = 3000


def prove_by_radical_bounds(problem: Problem, radicals: Sequence[RootDefinition]) -> Fact | None:
    """Replace each root in which the target is linear by a rational bound on the safe side."""
    variables = [index for index in problem.variables if index not in problem.radical_indices]
    roots = [root for root in radicals if _is_boundable(problem, root, variables)]
    if (
        len(roots) < 2
        or len(variables) > MAX_VARIABLES
        or not problem.signs.keys() >= set(variables)
    ):
        return None
    if (points := create_grid(problem, radicals, variables)) is None:
        return None
    estimator = RootEstimator(problem, variables, points)
    choices: list[tuple[list[RootDefinition], fmpq_mpoly | None]] = [(roots, None)]
    if reference := _find_reference_root(problem, roots):
        others = [root for root in roots if root is not reference]
        choices.insert(0, (others, reference.numerator / reference.denominator))
    for bounded_roots, common_radicand in choices:
        for estimates in islice(
            estimator.generate_estimates(bounded_roots, common_radicand), MAX_ATTEMPTS
        ):
            if fact := _apply_bounds(problem, list(zip(bounded_roots, estimates, strict=True))):
                return fact
    return None


def _find_reference_root(problem: Problem, roots: list[RootDefinition]) -> RootDefinition | None:
    """Return a root that is alone on its side, of which the others are best taken as multiples."""
    if len({root.degree for root in roots}) > 1:
        return None
    for sign in (1, -1):
        side = [root for root in roots if _find_slope_sign(problem, root) == sign]
        if len(side) == 1 and side[0].denominator.is_constant():
            return side[0]
    return None


def _is_boundable(problem: Problem, root: RootDefinition, variables: list[int]) -> bool:
    radicand_variables = set(list_variables(root.numerator * root.denominator))
    return (
        problem.target.degrees()[root.variable_index] == 1
        and set() < radicand_variables <= set(variables)
        and _find_slope_sign(problem, root) != 0
    )


def _find_slope_sign(problem: Problem, root: RootDefinition) -> int:
    """Return the sign of the target's derivative in the root, or 0 if that changes sign."""
    slope = problem.target.derivative(root.variable_index)
    return next((sign for sign in (1, -1) if problem.samples.is_plausible(sign * slope)), 0)


class _RootBound(NamedTuple):
    """The proved bound 0 <= sign * (denominator * r - numerator) on a root r."""

    numerator: fmpq_mpoly
    denominator: fmpq_mpoly
    fact: Fact


def _apply_bounds(
    problem: Problem, pending: list[tuple[RootDefinition, RootEstimate]]
) -> Fact | None:
    """Prove the target with each root of `pending` replaced by its bound, and deduce the target."""
    if not pending:
        return problem.prove_sign(problem.target)
    root, estimate = pending[0]
    if len(problem.target) > MAX_TERMS or not (sign := _find_slope_sign(problem, root)):
        return None
    extension = introduce_root(problem, problem.ring.embed(estimate.radicand), root.degree)
    if extension is None:
        return None
    problem, scale = extension
    estimate = RootEstimate(*map(problem.ring.embed, estimate))
    if (bound := _derive_bound(problem, root, estimate, scale, sign)) is None:
        return None
    remaining = remove_definition(problem, root)
    rows = split_by_power(problem.target, root.variable_index)
    target = bound.denominator * rows.get(0, problem.ring.zero) + bound.numerator * rows[1]
    # Bounds often share a denominator, which then divides the new target.
    common = target.gcd(bound.denominator)
    positive = remaining.prove_sign(bound.denominator, "lt")
    slope = positive and remaining.prove_sign(sign * rows[1], "le")
    common_sign = slope and remaining.prove_sign(common, "lt")
    fact = common_sign and _apply_bounds(replace(remaining, target=target / common), pending[1:])
    if not (positive and slope and common_sign and fact):
        return None
    multiple = sum_facts([multiply_facts([common_sign, fact]), multiply_facts([slope, bound.fact])])
    ring = problem.ring

    def list_terms() -> list[Term]:
        numerator, denominator = map(
            ring.to_term, (scale.p * estimate.numerator, estimate.denominator)
        )
        return [ring.atoms[root.variable_index], s.mul(numerator, s.inverse(denominator))]

    return annotate_fact(
        divide_by_positive(ring.to_kernel(problem.target), positive, multiple),
        "lower_bound" if sign > 0 else "upper_bound",
        list_terms,
    )


def _derive_bound(
    problem: Problem, root: RootDefinition, estimate: RootEstimate, scale: Constraint, sign: int
) -> _RootBound | None:
    """Bound r from below if `sign` is 1, else from above. `scale` is the estimate's own root."""
    k, r, (radicand, w1, w2) = root.degree, problem.signs[root.variable_index], estimate
    f1, f2 = map(problem.ring.embed, (root.numerator, root.denominator))
    remaining = remove_definition(problem, root)
    signs = [Constraint(p, fact) for p in (w1, w2, f2) if (fact := remaining.prove_sign(p, "le"))]
    if len(signs) < 3:
        return None
    scaled_estimate = problem.multiply_constraints([scale, signs[0]])
    scaled_root = problem.multiply_constraints([r, signs[1]])
    # `cofactor` is the multiple of the root's equation that turns the AM-GM inequality, times
    # `multiplier` and f2, into the bound. Division would not find it beside the other equations.
    if sign > 0:
        x, y, multiplier = scaled_estimate, scaled_root, r
        numerator = k * scaled_estimate.p * w2 ** (k - 1) * f1
        denominator = radicand * w1**k * f2 + (k - 1) * f1 * w2**k
        cofactor = ((k - 1) * scaled_root.p - k * scaled_estimate.p) * w2 ** (k - 1)
    else:
        x, y, multiplier = scaled_root, scaled_estimate, scale
        numerator = scale.p * (f1 * w2**k + (k - 1) * radicand * w1**k * f2)
        denominator = k * w2 * radicand * w1 ** (k - 1) * f2
        cofactor = scale.p * w2**k
    tangent = Constraint(
        x.p**k + (k - 1) * y.p**k - k * x.p * y.p ** (k - 1),
        apply_lemma(prove_power_tangent_bound(k), x.fact, y.fact, x=x.fact.p, y=y.fact.p),
    )
    source = problem.multiply_constraints([tangent, multiplier, signs[2]])
    equation = Constraint(problem.ring.embed(root.equation.p), root.equation.fact)
    reduced = source.p - cofactor * equation.p
    fact = problem.rewrite_modulo(
        Constraint(reduced, problem.rewrite_modulo(source, reduced, equation)),
        sign * (denominator * r.p - numerator),
        *(c for c in problem.equations if (scale.p**k - radicand) % c.p == 0),
    )
    return _RootBound(numerator, denominator, fact)
