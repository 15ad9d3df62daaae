"""Removal of factors of known sign, and of variables that an equation defines as roots."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from flint import fmpq_mpoly

from combband.prover.kernel.budget import consume_budget
from combband.prover.kernel.terms import make_number
from combband.prover.search.algebraic.problem import (
    Constraint,
    Problem,
    list_variables,
    negate_equation,
    split_by_power,
)
from combband.prover.search.algebraic.root_lemmas import prove_power_reflects_order
from combband.prover.search.algebraic.sign_splits import prove_by_sign_split
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import (
    Fact,
    multiply_facts,
    prove_square_nonnegative,
    scale_fact,
    sum_facts,
)
from combband.prover.search.propositional import apply_lemma

MAX_POWER_TERMS = 2500  # in a side of an inequality, once it is raised to a power


def prove_by_factors(problem: Problem) -> Fact | None:
    """Prove the sign of each factor of the target separately, if none seems to change sign."""
    consume_budget(20 * len(problem.target))
    constant, factors = problem.target.factor()
    if sum(multiplicity for _, multiplicity in factors) < 2:
        return None
    parts: list[tuple[fmpq_mpoly, int, bool]] = []  # factor, exponent, whether to square it
    for factor, multiplicity in sorted(factors, key=lambda pair: len(pair[0])):
        if multiplicity % 2 == 0 and problem.op == "le":
            parts.append((factor, multiplicity // 2, True))
            continue
        sign = next((sign for sign in (1, -1) if problem.samples.is_plausible(sign * factor)), None)
        if sign is None:
            return None
        parts.append((sign * factor, multiplicity, False))
        constant *= sign**multiplicity
    if constant < 0:
        return None
    facts = []
    for factor, exponent, is_squared in parts:
        if is_squared:
            facts.append(prove_square_nonnegative(problem.ring.to_kernel(factor**exponent)))
        elif fact := problem.prove_sign(factor):
            facts += [fact] * exponent
        else:
            return None
    return annotate_fact(
        scale_fact(multiply_facts(facts), constant),
        "factors",
        lambda: [problem.ring.to_term(factor) for factor, _, _ in parts],
    )


class RootDefinition(NamedTuple):
    """An equation 0 = denominator * r^degree - numerator, for the variable r with this index."""

    variable_index: int
    degree: int
    numerator: fmpq_mpoly
    denominator: fmpq_mpoly
    equation: Constraint


def generate_root_definitions(problem: Problem) -> Iterator[RootDefinition]:
    """Yield the definitions of variables that occur in one equation only, the last ones first."""
    for index in reversed(problem.variables):
        equations = [c for c in problem.equations if c.p.degrees()[index] > 0]
        if len(equations) != 1:
            continue
        rows = split_by_power(equations[0].p, index)
        degree = max(rows)
        if rows.keys() <= {0, degree} and (degree == 1 or index in problem.signs):
            numerator = -rows.get(0, problem.ring.zero)
            for sign, equation in ((1, equations[0]), (-1, negate_equation(equations[0]))):
                if problem.samples.is_plausible(sign * rows[degree]):
                    yield RootDefinition(
                        index, degree, sign * numerator, sign * rows[degree], equation
                    )
                    break


def _divide_by_definition(p: fmpq_mpoly, root: RootDefinition) -> tuple[int, fmpq_mpoly]:
    """Return n and the remainder of denominator^n * p, whose degree in r is below the root's."""
    rows = split_by_power(p, root.variable_index)
    n, r = max(rows, default=0) // root.degree, p.context().gen(root.variable_index)
    remainder = p * 0
    for k, row in rows.items():
        quotient, exponent = divmod(k, root.degree)
        remainder += (
            row * root.numerator**quotient * root.denominator ** (n - quotient) * r**exponent
        )
        consume_budget(len(remainder))
    return n, remainder


def remove_definition(problem: Problem, root: RootDefinition) -> Problem:
    """Return `problem` without the constraints on the root."""
    return problem.replace_constraints(
        c for c in problem.constraints if c.p.degrees()[root.variable_index] <= 0
    )


def is_eliminable(problem: Problem, root: RootDefinition) -> bool:
    """Return whether the root can be eliminated without raising the target to a power."""
    exponents = split_by_power(problem.target, root.variable_index)
    return len({k % root.degree for k in exponents}) == 1


def prove_by_elimination(problem: Problem, root: RootDefinition) -> Fact | None:
    """Eliminate a root r: reduce the target to a + b r^i, and compare the powers of its sides."""
    index, ring = root.variable_index, problem.ring
    n, remainder = _divide_by_definition(problem.target, root)
    rows = split_by_power(remainder, index)
    if len(rows) > 2:
        return None
    remaining_problem = remove_definition(problem, root)
    if (positive := remaining_problem.prove_sign(root.denominator, "lt")) is None:
        return None
    denominator = Constraint(root.denominator, positive)
    if rows.keys() <= {0}:
        constraints = list(remaining_problem.constraints)
        for constraint in problem.constraints:
            if constraint.op != "eq" and constraint.p.degrees()[index] > 0:
                constraints += _eliminate_from_constraint(problem, root, denominator, constraint)
        fact = problem.replace_constraints(constraints).prove_sign(remainder)
        fact = fact and annotate_fact(
            fact, "elimination", lambda: [ring.to_term(remainder), ring.atoms[index]]
        )
    elif len(rows) == 1:
        [(exponent, row)] = rows.items()
        fact = problem.prove_sign(row)
        fact = fact and multiply_facts([fact, *[problem.signs[index].fact] * exponent])
    else:
        first, second = (row * ring.generators[index] ** k for k, row in rows.items())
        fact = _compare_powers(problem, first, -second, root.degree) or _compare_powers(
            problem, second, -first, root.degree
        )
        unsigned = [
            row
            for row in rows.values()
            if not any(problem.samples.is_plausible(sign * row) for sign in (1, -1))
        ]
        if (
            not fact
            and len(unsigned) == 1
            and problem.radical_indices.isdisjoint(list_variables(unsigned[0]))
        ):
            fact = prove_by_sign_split(replace(problem, target=remainder), unsigned[0])
    if fact is None or problem.op not in ("le", fact.op):
        return None
    factor = problem.multiply_constraints([denominator] * n)
    return problem.divide_target(factor, Constraint(remainder, fact), root.equation)


def _eliminate_from_constraint(
    problem: Problem, root: RootDefinition, denominator: Constraint, constraint: Constraint
) -> list[Constraint]:
    """Return a consequence of `constraint` that is free of the root, if there is a plain one."""
    is_sign = constraint.p == problem.ring.generators[root.variable_index]
    factors = [constraint] * (root.degree if is_sign else 1)
    n, remainder = _divide_by_definition(constraint.p ** len(factors), root)
    if root.variable_index in list_variables(remainder):
        return []
    multiple = problem.multiply_constraints([*factors, *[denominator] * n])
    return [Constraint(remainder, problem.rewrite_modulo(multiple, remainder, root.equation))]


def _compare_powers(
    problem: Problem, greater: fmpq_mpoly, smaller: fmpq_mpoly, k: int
) -> Fact | None:
    """Prove smaller op greater from 0 <= greater and smaller^k op greater^k."""
    if not problem.samples.is_plausible(greater):
        return None
    if problem.samples.is_plausible(-smaller):
        first = problem.prove_sign(greater, "le")
        second = first and problem.prove_sign(-smaller, "le")
        return sum_facts([first, second]) if first and second else None
    powers = greater, smaller
    for _ in range(k - 1):
        consume_budget(len(powers[0]) * len(greater) // 20)
        powers = powers[0] * greater, powers[1] * smaller
        if max(map(len, powers)) > MAX_POWER_TERMS:
            return None
    order = problem.prove_sign(powers[0] - powers[1])
    sign = order and problem.prove_sign(greater, "le")
    if not order or not sign:
        return None
    ring = problem.ring
    lemma = prove_power_reflects_order(k, problem.op)
    return annotate_fact(
        apply_lemma(lemma, sign, order, x=ring.to_kernel(smaller), y=ring.to_kernel(greater)),
        "powers",
        lambda: [make_number(k), ring.to_term(smaller), ring.to_term(greater)],
    )
