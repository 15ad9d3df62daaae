"""The substitution a = m x/y, b = m y/z, c = m z/x, which removes an equation a b c = m^3."""

from math import prod
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from combband.prover.search.algebraic.problem import (
    Constraint,
    Problem,
    is_homogeneous,
    list_variables,
)
from combband.prover.search.algebraic.substitution import create_ring, prove_in_new_variables
from combband.prover.search.facts import Fact


class GeometricMean(NamedTuple):
    """An equation which says that `mean`, a multiple of a variable, is that of n other ones."""

    indices: list[int]
    mean: fmpq_mpoly
    equation: Constraint


def match_geometric_mean(problem: Problem, equation: Constraint) -> GeometricMean | None:
    """Return the parts of `equation` if it has that form, and no other constraint is affected."""
    if len(equation.p) != 2 or not is_homogeneous(equation.p):
        return None
    (product, a), (power, b) = sorted(equation.p.terms(), key=lambda term: max(term[0]))
    n, ratio = int(sum(product)), -b / a
    if max(product) != 1 or max(power) != n or n < 2 or ratio < 0 or product[power.index(n)]:
        return None
    scale = fmpq(ratio.p.root(n), ratio.q.root(n))
    indices = [index for index, exponent in enumerate(product) if exponent]
    others = [c.p for c in (*problem.equations, *problem.inequalities) if c is not equation]
    if scale**n != ratio or any(p.degrees()[index] > 0 for p in others for index in indices):
        return None
    return GeometricMean(indices, scale * problem.ring.generators[power.index(n)], equation)


def prove_by_cyclic_ratios(problem: Problem, match: GeometricMean) -> Fact | None:
    """Prove `problem` in the new variables, if those of the equation are strictly positive."""
    indices, mean, equation = match
    if not all(map(problem.is_positive_monomial, equation.p.monoms())):
        return None
    ring = create_ring(problem, len(problem.ring.atoms))
    # For three variables, x = m^2, y = b c and z = m c.
    values, factors = list(ring.generators), [ring.generators[index] for index in indices]
    for k, index in enumerate(indices):
        values[index] = mean ** (k - 1) * prod(factors[k:]) if k else mean ** (len(indices) - 1)
    # Each old variable is its numerator divided by x y z.
    denominator, degree = prod(factors), int(problem.target.total_degree())
    numerators = [x * denominator for x in ring.generators]
    for index, successor in zip(indices, [*indices[1:], indices[0]], strict=True):
        numerators[index] = mean * numerators[index] / ring.generators[successor]
    image = sum(
        (
            c * ring.make_monomial(m).compose(*numerators) * denominator ** (degree - int(sum(m)))
            for m, c in problem.target.terms()
        ),
        ring.zero,
    )
    if image.is_zero():
        return None

    def prove_positive(monomial: fmpq_mpoly) -> Constraint:
        fact = problem.prove_termwise(monomial)
        assert fact is not None
        return Constraint(monomial, fact)

    content: fmpq_mpoly = prod(
        ring.generators[index] ** int(image.term_content().degrees()[index]) for index in indices
    )
    constraints = [
        *(c for c in problem.constraints if set(indices).isdisjoint(list_variables(c.p))),
        *(Constraint(ring.generators[i], prove_positive(values[i]).fact) for i in indices),
    ]
    result = prove_in_new_variables(problem, ring, values, image / content, constraints)
    if result is None:
        return None
    left, right = content.compose(*values), (denominator**degree).compose(*values)
    common = left.gcd(right)
    source = problem.multiply_constraints([prove_positive(left / common), result])
    return problem.divide_target(prove_positive(right / common), source, equation)
