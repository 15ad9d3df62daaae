"""Roots as new variables: a = x^2 turns sqrt(a) into x, and sqrt(a b) into x y."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import lcm

from flint import fmpq, fmpq_mpoly

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import make_number
from combband.prover.search.algebraic.elimination import RootDefinition
from combband.prover.search.algebraic.problem import Constraint, Problem, Ring, list_variables
from combband.prover.search.algebraic.root_lemmas import (
    MAX_ROOT_DEGREE,
    derive_root_facts,
    prove_power_reflects_order,
)
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import Fact, apply_antisymmetry, scale_fact, weaken_fact
from combband.prover.search.propositional import apply_lemma


def introduce_root(
    problem: Problem, radicand: fmpq_mpoly, k: int
) -> tuple[Problem, Constraint] | None:
    """Return `problem` with a variable for the k-th root of `radicand`, and the sign of that."""
    if radicand.is_one():
        return problem, problem.multiply_constraints([])
    for index in sorted(problem.radical_indices & problem.signs.keys()):
        definition = problem.ring.generators[index] ** k - radicand
        if any(
            c.p / c.p.leading_coefficient() == definition / definition.leading_coefficient()
            for c in problem.equations
        ):
            return problem, problem.signs[index]
    atom = s.power(problem.ring.to_term(radicand), make_number(fmpq(1, k)))
    facts = derive_root_facts(atom, lambda _, op: problem.prove_sign(radicand, op))
    if facts is None or atom in problem.ring.atoms:
        return None
    ring, index = Ring([*problem.ring.atoms, atom]), len(problem.ring.atoms)
    constraints = [
        *(Constraint(ring.embed(c.p), c.fact) for c in problem.constraints),
        *(Constraint(ring.from_kernel(fact.p), fact) for fact in facts),
    ]
    problem = replace(
        problem,
        ring=ring,
        target=ring.embed(problem.target),
        radical_indices=problem.radical_indices | {index},
    ).replace_constraints(constraints)
    return problem, problem.signs[index]


def prove_by_splitting_roots(problem: Problem, radicals: Sequence[RootDefinition]) -> Fact | None:
    """Write each root of a product of variables as a product of roots of those variables."""
    roots = [root for root in radicals if _is_monomial_root(problem, root)]
    k = lcm(*(root.degree for root in roots))
    if not roots or k > MAX_ROOT_DEGREE:
        return None
    factors = {}
    for index in sorted(
        {i for root in roots for i in list_variables(root.numerator * root.denominator)}
    ):
        if (extension := introduce_root(problem, problem.ring.generators[index], k)) is None:
            return None
        problem, factors[index] = extension
    ring = problem.ring
    factors = {index: Constraint(ring.embed(c.p), c.fact) for index, c in factors.items()}
    definitions = [
        c
        for c in problem.equations
        if any((f.p**k - ring.generators[i]) % c.p == 0 for i, f in factors.items())
    ]
    for root in roots:
        numerator, denominator = (
            [factors[i] for i, e in enumerate(p.degrees()) for _ in range(e * k // root.degree)]
            for p in (root.numerator, root.denominator)
        )
        left = problem.multiply_constraints([problem.signs[root.variable_index], *denominator])
        right = problem.multiply_constraints(numerator)
        old_equation = Constraint(ring.embed(root.equation.p), root.equation.fact)
        multiple = Constraint(
            old_equation.p / root.denominator.leading_coefficient(),
            scale_fact(old_equation.fact, 1 / root.denominator.leading_coefficient()),
        )
        difference = problem.rewrite_modulo(
            multiple, left.p**root.degree - right.p**root.degree, *definitions
        )
        lemma = prove_power_reflects_order(root.degree, "le")
        equation = apply_antisymmetry(
            apply_lemma(lemma, left.fact, weaken_fact(difference), x=right.fact.p, y=left.fact.p),
            apply_lemma(
                lemma,
                right.fact,
                weaken_fact(scale_fact(difference, -1)),
                x=left.fact.p,
                y=right.fact.p,
            ),
        )
        others = (
            c
            for c in problem.constraints
            if c.op != "eq" or c.p.degrees()[root.variable_index] <= 0
        )
        problem = problem.replace_constraints([*others, Constraint(left.p - right.p, equation)])
    return problem.prove_sign(problem.target)


def _is_monomial_root(problem: Problem, root: RootDefinition) -> bool:
    """Return whether the radicand is a quotient of products of variables, but not a variable."""
    numerator, denominator = root.numerator, root.denominator
    variables = set(list_variables(numerator * denominator))
    return (
        len(numerator) == len(denominator) == 1
        and root.degree > 1
        and numerator.leading_coefficient() == denominator.leading_coefficient()
        and (numerator * denominator).total_degree() + denominator.total_degree() > 1
        and variables <= problem.signs.keys() - problem.radical_indices
    )


def prove_by_substituting_radicands(
    problem: Problem, radicals: Sequence[RootDefinition]
) -> Fact | None:
    """Replace each variable that has a root of its own by a power of that root."""
    ring, definitions = problem.ring, {}
    for root in radicals:
        if (
            len(root.numerator) == root.numerator.total_degree() == 1
            and root.denominator.is_constant()
        ):
            definitions[list_variables(root.numerator)[0]] = root
    if not definitions or not problem.radical_indices.isdisjoint(definitions):
        return None

    def substitute_radicands(p: fmpq_mpoly) -> Iterator[tuple[fmpq_mpoly, Constraint]]:
        """Yield `p` after each substitution, with the equation that justifies it."""
        for index, root in definitions.items():
            values = list(ring.generators)
            values[index] += root.equation.p / root.numerator.leading_coefficient()
            p = p.compose(*values)
            yield p, root.equation

    constraints = []
    for constraint in problem.constraints:
        for p, equation in substitute_radicands(constraint.p):
            constraint = Constraint(p, problem.rewrite_modulo(constraint, p, equation))
        constraints.append(constraint)
    targets, equations = zip(*substitute_radicands(problem.target), strict=True)
    root_indices = {root.variable_index for root in definitions.values()}
    subproblem = replace(problem, radical_indices=problem.radical_indices - root_indices)
    if (fact := subproblem.replace_constraints(constraints).prove_sign(targets[-1])) is None:
        return None
    steps = zip([problem.target, *targets], targets, equations, strict=False)
    for old, new, equation in reversed(list(steps)):
        fact = problem.rewrite_modulo(Constraint(new, fact), old, equation)
    return annotate_fact(fact, "radicands", lambda: [ring.atoms[index] for index in definitions])
