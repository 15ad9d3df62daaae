"""The order in which the algebraic methods are tried."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice
from math import floor, log2

import numpy as np
from flint import fmpq, fmpq_mpoly

from combband.prover.search.algebraic import elimination, substitution
from combband.prover.search.algebraic.cyclic_ratios import (
    match_geometric_mean,
    prove_by_cyclic_ratios,
)
from combband.prover.search.algebraic.problem import Constraint, Problem
from combband.prover.search.algebraic.radical_bounds import prove_by_radical_bounds
from combband.prover.search.algebraic.root_substitution import (
    prove_by_splitting_roots,
    prove_by_substituting_radicands,
)
from combband.prover.search.algebraic.sign_splits import prove_by_sign_split, prove_by_zero_split
from combband.prover.search.algebraic.sum_of_squares import (
    prove_by_local_squares,
    prove_by_sum_of_squares,
)
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import (
    Fact,
    multiply_facts,
    prove_constant_sign,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import SearchState

MAX_TERMS = 3000
MAX_DEGREE = 100
MAX_SPLIT_DEPTH = 3
SMALL_PROGRAM_WORK = 8_000  # a larger semidefinite program is tried only after another case split
MAX_MARGINS = 12
MAX_RAISED_DEGREE = 8  # of a target that is multiplied by a positive polynomial


class AlgebraicSolver:
    """A depth-first search over `Problem`s. A unit of its budget is about a millisecond."""

    def __init__(self) -> None:
        self.state = SearchState()
        self._open_problems: set[Hashable] = set()

    def solve_problem(self, problem: Problem) -> Fact | None:
        """Prove `problem`, or return None; raise `SearchBudgetError` if the budget is exhausted."""
        target = problem.target
        if len(target) > MAX_TERMS or target.total_degree() > MAX_DEGREE:
            return None
        self.state.consume_budget(1 + len(target) / 25)
        if target.is_constant():
            return prove_constant_sign(problem.ring.to_kernel(target), problem.op)
        if (fact := problem.prove_termwise(target)) and problem.op in ("le", fact.op):
            return annotate_fact(fact, "termwise", lambda: [problem.ring.to_term(target)])
        if fact := _prove_as_multiple(problem):
            return fact
        key = (
            str(target),
            problem.op,
            problem.constraint_key,
            problem.split_depth,
            problem.radical_indices,
        )
        if key in self._open_problems or ("failed", key) in self.state.cache:
            return None
        self._open_problems.add(key)
        try:
            if problem.samples.is_plausible(target):
                for fact in _generate_attempts(problem):
                    if fact:
                        return fact
        finally:
            self._open_problems.remove(key)
        self.state.cache["failed", key] = True
        return None


def _prove_as_multiple(problem: Problem) -> Fact | None:
    """Prove a target that is an inequality constraint times a termwise nonnegative polynomial."""
    for constraint in problem.constraints:
        if constraint.op != "eq" and len(constraint.p) > 1:
            quotient, remainder = divmod(problem.target, constraint.p)
            if remainder.is_zero() and (sign := problem.prove_termwise(quotient)):
                fact = multiply_facts([constraint.fact, sign])
                if problem.op in ("le", fact.op):
                    return fact
    return None


def _generate_attempts(problem: Problem) -> Iterator[Fact | None]:
    """Yield the result of each method that applies. A method that loses nothing ends the list."""
    yield elimination.prove_by_factors(problem)
    is_homogeneous = substitution.is_homogeneous_problem(problem)
    roots = list(elimination.generate_root_definitions(problem))
    radicals = [root for root in roots if root.variable_index in problem.radical_indices]
    # Before homogenising only radicals are eliminated, and after it the homogenising variable
    # first. To eliminate another variable would destroy the symmetry.
    for root in radicals or (roots[:1] if is_homogeneous else []):
        if elimination.is_eliminable(problem, root):
            yield elimination.prove_by_elimination(problem, root)
            if root.denominator.is_constant() and (root.degree == 1 or radicals):
                return
            break
    weak_indices = [index for index, sign in problem.signs.items() if sign.op == "le"]
    for equation in problem.equations:
        if match := match_geometric_mean(problem, equation):
            if vanishing := [index for index in weak_indices if equation.p.degrees()[index] > 0]:
                yield prove_by_zero_split(problem, vanishing[:1])
            else:
                yield prove_by_cyclic_ratios(problem, match)
    if problem.op == "lt" and problem.is_termwise_signed(problem.target):
        # Only the variables that are 0 can make such a target vanish.
        for index in [index for index in weak_indices if problem.target.degrees()[index] > 0][:1]:
            yield prove_by_zero_split(problem, [index])
    if radicals:
        yield from _generate_radical_attempts(problem, radicals)
    if not is_homogeneous:
        yield substitution.prove_by_homogenising(problem)
    elif problem.op == "lt":
        yield _prove_with_margin(problem)
    else:
        if roots and not radicals and not problem.split_depth:
            yield elimination.prove_by_elimination(problem, roots[0])
        yield from _generate_homogeneous_attempts(problem)


def _generate_radical_attempts(
    problem: Problem, radicals: list[elimination.RootDefinition]
) -> Iterator[Fact | None]:
    if len(radicals) > 1:
        if coordinates := substitution.find_linear_coordinates(problem):
            yield substitution.prove_in_linear_coordinates(problem, coordinates)
            return
        base_indices = [
            index for index in problem.variables if index not in problem.radical_indices
        ]
        if base_indices and problem.signs.keys() >= set(base_indices):
            total = sum(problem.ring.generators[index] for index in base_indices)
            if not problem.prove_sign(total, "lt"):  # the bounds divide by it
                yield prove_by_zero_split(problem, base_indices)
                return
        yield prove_by_splitting_roots(problem, radicals)
        yield prove_by_substituting_radicands(problem, radicals)
        yield prove_by_radical_bounds(problem, radicals)
    yield elimination.prove_by_elimination(problem, radicals[0])
    if len(radicals) == 1:
        yield prove_by_splitting_roots(problem, radicals)
        yield prove_by_substituting_radicands(problem, radicals)


def _generate_homogeneous_attempts(problem: Problem) -> Iterator[Fact | None]:
    if coordinates := substitution.find_linear_coordinates(problem):
        yield substitution.prove_in_linear_coordinates(problem, coordinates)
        return
    is_orthant = problem.signs.keys() >= set(problem.variables)
    if is_orthant and not problem.equations and not problem.inequalities:
        # The differences of ordered variables often give nonnegative coefficients, with no solver.
        is_ordered_first = not problem.split_depth and len(problem.variables) <= 4
        if is_ordered_first:
            yield substitution.prove_by_ordering(problem)
        yield prove_by_local_squares(problem)
        yield prove_by_sum_of_squares(problem, SMALL_PROGRAM_WORK)
        if not is_ordered_first and problem.split_depth < MAX_SPLIT_DEPTH:
            yield substitution.prove_by_ordering(problem)
        if problem.split_depth <= 1:
            yield prove_by_sum_of_squares(problem)
        if not problem.split_depth:
            yield _prove_with_multiplier(problem)
        return
    yield prove_by_sum_of_squares(problem)
    yield _prove_with_multiplier(problem)
    if not is_orthant:
        index = next(index for index in problem.variables if index not in problem.signs)
        yield prove_by_sign_split(problem, problem.ring.generators[index])
    elif not problem.split_depth:
        yield substitution.prove_by_ordering(problem)


def _find_positive_form(problem: Problem) -> Constraint | None:
    """Return a strictly positive form of degree 1, or of degree 2 if a variable has no sign."""
    generators = [problem.ring.generators[index] for index in problem.variables]
    strict = [c for c in problem.constraints if c.op == "lt" and c.p.total_degree() == 1]
    if not strict:
        return None
    exponent = 1 if problem.signs.keys() >= set(problem.variables) else 2
    form = sum((x**exponent for x in generators), problem.ring.zero)
    weak = problem.prove_termwise(form)
    assert weak is not None
    if weak.op == "lt":
        return Constraint(form, weak)
    positive = problem.multiply_constraints([strict[0]] * exponent)
    return Constraint(form + positive.p, sum_facts([weak, positive.fact]))


def _prove_with_multiplier(problem: Problem) -> Fact | None:
    """Write the product of the target and a power of a positive form as a sum of squares."""
    if (form := _find_positive_form(problem)) is None:
        return None
    for exponent in (1, 2, 3):
        factor = problem.multiply_constraints([form] * exponent)
        multiple = factor.p * problem.target
        if multiple.total_degree() > MAX_RAISED_DEGREE:
            return None
        if fact := prove_by_sum_of_squares(replace(problem, target=multiple)):
            fact = problem.divide_target(factor, Constraint(multiple, fact))
            break
    else:
        return None
    return annotate_fact(fact, "multiplier", lambda: [problem.ring.to_term(factor.p)])


def _generate_margins(problem: Problem) -> Iterator[tuple[fmpq_mpoly, list[Constraint]]]:
    """Yield positive polynomials of the target's degree, each with its factors."""
    degree = int(problem.target.total_degree())
    forms = [c for c in problem.constraints if c.op == "lt"]
    for form in filter(None, [_find_positive_form(problem), *forms]):
        exponent, remainder = divmod(degree, int(form.p.total_degree()))
        if not remainder:
            yield form.p**exponent, [form] * exponent
    for m in islice(filter(problem.is_positive_monomial, problem.target.monoms()), MAX_MARGINS):
        factors = [problem.signs[index] for index, k in enumerate(m) for _ in range(k)]
        yield problem.ring.make_monomial(m), factors


def _prove_with_margin(problem: Problem) -> Fact | None:
    """Prove 0 < target from margin <= target, for a small positive margin."""
    values = problem.samples.evaluate_polynomial(problem.target)
    candidates = []
    for margin, factors in _generate_margins(problem):
        ratios = values / problem.samples.evaluate_polynomial(margin)
        if len(ratios) and 0 < (least_ratio := ratios.min()) < np.inf:
            # A ratio whose infimum is 0 has a least sample far below its other small samples.
            candidates.append((least_ratio / np.quantile(ratios, 0.05), least_ratio, factors))
    for _, least_ratio, factors in sorted(candidates, key=lambda candidate: -candidate[0])[:2]:
        margin = problem.multiply_constraints(factors)
        scale = fmpq(2) ** (floor(log2(least_ratio)) - 4)
        if fact := problem.prove_sign(problem.target - scale * margin.p, "le"):
            return sum_facts([fact, scale_fact(margin.fact, scale)])
    return None
