"""Certificates target = sum of (product of constraints) * (sum of squares), modulo the equations.

The problem must be homogeneous. A tight inequality has only singular Gram matrices, which rounding
would make indefinite, so each basis is first reduced to the polynomials that can occur in a square:
by the Newton polytope, by the target's small integer zeros, and last by the solver's own solution.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, compress
from math import comb, prod
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import consume_budget
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_number
from combband.prover.search.algebraic import semidefinite
from combband.prover.search.algebraic.problem import (
    Constraint,
    Exponents,
    Problem,
    divide_by_equations,
    list_variables,
    prove_square,
)
from combband.prover.search.algebraic.sampling import find_integer_zeros
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import Fact, make_comparison, sum_facts
from combband.prover.search.polynomial_utils import compute_primitive_scale

MAX_MONOMIALS = 800  # of the target's degree
MAX_BASIS_TOTAL = 800  # over all blocks, before any reduction
MAX_EQUATIONS = 500
MAX_ITERATION_WORK = 50_000  # microseconds, between which the deadline is checked
MAX_LOCAL_WORK = 12_000
LOCAL_RADII = (1, 2, 3, 5)  # distances in the maximum norm from the exponents of negative terms
MAX_COEFFICIENT_BITS = 200
MAX_ZEROS = 40
MAX_SOLVES = 4
EXPECTED_ITERATIONS = 15
ENVELOPE_DECAY = 0.7  # per unit of distance between exponents, on a log scale


class Block(NamedTuple):
    """The polynomials `multiplier` * q^2, for q in the span of `basis`."""

    factors: tuple[Constraint, ...]
    multiplier: fmpq_mpoly  # the product of `factors`
    basis: list[fmpq_mpoly]

    def restrict_to(self, vectors: Sequence[Sequence[int]]) -> Block:
        """Return the block whose basis has the coordinates `vectors` in this one's."""
        return self._replace(basis=[self.combine_basis(vector) for vector in vectors])

    def combine_basis(self, vector: Sequence[int | fmpq]) -> fmpq_mpoly:
        """Return the linear combination of the basis with the coefficients `vector`."""
        terms = (c * q for c, q in zip(vector, self.basis, strict=True) if c)
        return sum(terms, self.multiplier * 0)


type Decomposition = list[tuple[Block, list[tuple[fmpq, fmpq_mpoly]]]]


def prove_by_sum_of_squares(problem: Problem, max_work: int = MAX_ITERATION_WORK) -> Fact | None:
    """Prove 0 <= target by a program whose iterations take at most `max_work` microseconds."""
    degree, variable_count = int(problem.target.total_degree()), len(problem.variables)
    if comb(degree + variable_count - 1, degree) > MAX_MONOMIALS:
        return None
    target = _reduce_polynomial(problem, problem.target)
    if target.is_zero():
        return _build_fact(problem, [])
    blocks = list(_generate_blocks(problem, degree))
    if sum(len(block.basis) for block in blocks) > MAX_BASIS_TOTAL:
        return None
    if not problem.equations and not problem.inequalities:
        blocks = _restrict_to_newton_polytope(target, blocks)
    decomposition = _find_decomposition(problem, target, blocks, max_work)
    return None if decomposition is None else _build_fact(problem, decomposition)


def prove_by_local_squares(problem: Problem) -> Fact | None:
    """Prove a target in nonnegative variables with squares around its negative terms only.

    After a change of variables a large target often has few of those, and so a small program.
    """
    ring, coefficients = problem.ring, problem.target.coeffs()
    exponents = np.array([list(map(int, m)) for m in problem.target.monoms()])
    negative_exponents = exponents[[c < 0 for c in coefficients]]
    if not 0 < len(negative_exponents) <= MAX_EQUATIONS:
        return None
    distances = np.abs(exponents[:, None] - negative_exponents).max(axis=2).min(axis=1)

    def build_blocks(squares: np.ndarray) -> Iterator[Block]:
        """Yield blocks whose diagonal entries have the exponents `squares`."""
        for parities in np.unique(squares % 2, axis=0):
            halves = squares[(squares % 2 == parities).all(axis=1)] // 2
            factors = tuple(problem.signs[int(index)] for index in np.flatnonzero(parities))
            basis = list(map(ring.make_monomial, halves.tolist()))
            yield Block(factors, ring.make_monomial(parities.tolist()), basis)

    for radius in LOCAL_RADII:
        blocks = list(build_blocks(exponents[distances <= radius]))
        if _estimate_work(blocks) > MAX_LOCAL_WORK:
            break
        cross_terms = set().union(*map(_collect_cross_terms, blocks))
        is_reached = np.array([tuple(m) in cross_terms for m in exponents.tolist()])
        for m in exponents[is_reached & (distances > radius)]:
            blocks += build_blocks(m[None])
        terms = compress(problem.target.terms(), is_reached | (distances <= radius))
        local = replace(problem, target=ring.context.from_dict(dict(terms)))
        if decomposition := _find_decomposition(local, local.target, blocks, MAX_LOCAL_WORK):
            fact, rest = _build_fact(local, decomposition), problem.target - local.target
            positive = None if rest.is_zero() else problem.prove_termwise(rest)
            return sum_facts([fact, positive]) if positive else fact
        if radius >= distances.max():
            break
    return None


def _reduce_polynomial(problem: Problem, p: fmpq_mpoly) -> fmpq_mpoly:
    return divide_by_equations(p, [equation.p for equation in problem.equations])[1]


def _generate_blocks(problem: Problem, degree: int) -> Iterator[Block]:
    """Yield a block for each product of distinct signs and at most two other constraints."""
    variables, ring = problem.variables, problem.ring
    signs = [problem.signs[index] for index in variables if index in problem.signs]
    others = [c for c in problem.inequalities if set(list_variables(c.p)) <= set(variables)]
    sign_products = [
        factors
        for count in range(min(degree, len(signs)) + 1)
        for factors in combinations(signs, count)
    ]
    for other_factors in (factors for count in range(3) for factors in combinations(others, count)):
        for sign_factors in sign_products:
            factors = (*sign_factors, *other_factors)
            consume_budget(10)
            half_degree, parity = divmod(degree - sum(int(c.p.total_degree()) for c in factors), 2)
            if half_degree >= 0 and not parity:
                monomials = (
                    prod((ring.generators[index] for index in indices), start=ring.one)
                    for indices in combinations_with_replacement(variables, half_degree)
                )
                basis = [m for m in monomials if _reduce_polynomial(problem, m) == m]
                yield Block(factors, prod((c.p for c in factors), start=ring.one), basis)


def _estimate_work(blocks: Sequence[Block]) -> int:
    return semidefinite.estimate_iteration_work([len(block.basis) for block in blocks])


def _get_exponents(monomial: fmpq_mpoly) -> Exponents:
    return tuple(map(int, monomial.monoms()[0]))


def _collect_cross_terms(block: Block) -> set[Exponents]:
    """Return the exponents of the off-diagonal entries of a block of monomials."""
    if len(block.basis) < 2:
        return set()
    consume_budget(len(block.basis) ** 2 // 2)
    exponents = np.array(list(map(_get_exponents, block.basis)))
    rows, columns = np.triu_indices(len(exponents), 1)
    cross_terms = exponents[rows] + exponents[columns] + _get_exponents(block.multiplier)
    return set(map(tuple, cross_terms.tolist()))


def _restrict_to_newton_polytope(target: fmpq_mpoly, blocks: list[Block]) -> list[Block]:
    """Drop each monomial whose square is neither in `target` nor cancelled by a cross term."""
    support = {tuple(map(int, m)) for m in target.monoms()}
    while True:
        reachable = support.union(*map(_collect_cross_terms, blocks))
        reduced_blocks = [
            block._replace(
                basis=[
                    q for q in block.basis if _get_exponents(block.multiplier * q * q) in reachable
                ]
            )
            for block in blocks
        ]
        if all(len(a.basis) == len(b.basis) for a, b in zip(blocks, reduced_blocks, strict=True)):
            return blocks
        blocks = reduced_blocks


def find_zeros(problem: Problem) -> list[tuple[int, ...]]:
    """Return the small integer points at which the target vanishes and the constraints hold."""
    variables = set(problem.variables)
    equations, inequalities = (
        [c.p for c in constraints if variables.issuperset(list_variables(c.p))]
        for constraints in (problem.equations, problem.inequalities)
    )
    return problem.solver.state.get_or_compute(
        ("zeros", str(problem.target), problem.constraint_key),
        lambda: find_integer_zeros(
            [*equations, problem.target], inequalities, problem.variables, list(problem.signs)
        ),
    )


def _restrict_to_zeros(problem: Problem, block: Block) -> Block:
    """Keep the polynomials that vanish at each zero of the target where the multiplier does not."""
    zeros = [z for z in find_zeros(problem)[:MAX_ZEROS] if block.multiplier(*z) != 0]
    rows = [row for z in zeros if any(row := [int(q(*z)) for q in block.basis])]
    return block.restrict_to(semidefinite.compute_integer_kernel(rows)) if rows else block


def _find_decomposition(
    problem: Problem, target: fmpq_mpoly, blocks: list[Block], max_work: int
) -> Decomposition | None:
    if _estimate_work(blocks) > 2 * max_work:
        return None
    if any(c.height_bits() > MAX_COEFFICIENT_BITS for c in target.coeffs()):
        return None
    blocks = [_restrict_to_zeros(problem, block) for block in blocks]
    for _ in range(MAX_SOLVES):
        blocks = [block for block in blocks if block.basis]
        if not blocks or (work := _estimate_work(blocks)) > max_work:
            return None
        if (program := _build_program(problem, target, blocks)) is None:
            return None
        problem.solver.state.consume_budget(work * EXPECTED_ITERATIONS / 1000)
        if (solution := semidefinite.solve_numerically(program)) is None:
            return None
        if solution.least_eigenvalue > semidefinite.EIGENVALUE_TOLERANCE and (
            squares := semidefinite.round_solution(program, solution)
        ):
            return [
                (block, [(weight, block.combine_basis(vector)) for weight, vector in block_squares])
                for block, block_squares in zip(blocks, squares, strict=True)
            ]
        if (ranges := semidefinite.guess_ranges(solution)) is None:
            return None
        blocks = [block.restrict_to(vectors) for block, vectors in zip(blocks, ranges, strict=True)]
    return None


def _build_program(
    problem: Problem, target: fmpq_mpoly, blocks: Sequence[Block]
) -> semidefinite.SemidefiniteProgram | None:
    """Return the equations that compare coefficients; None if too many or plainly infeasible."""
    row_indices: defaultdict[Exponents, int] = defaultdict(lambda: len(row_indices))
    columns = []
    for block in blocks:
        for i, j in semidefinite.list_entries(len(block.basis)):
            product = block.multiplier * block.basis[i] * block.basis[j] * (1 if i == j else 2)
            product = _reduce_polynomial(problem, product)
            consume_budget(5 + 3 * len(product))
            columns.append({row_indices[m]: c for m, c in product.terms()})
    coefficients = target.to_dict()
    if len(row_indices) > MAX_EQUATIONS or not coefficients.keys() <= row_indices.keys():
        return None
    problem.solver.state.consume_budget(5 + sum(map(len, columns)) / 200)
    # The magnitude of an equation is that of the target's coefficients near its monomial.
    rows, terms = (np.array([list(map(int, m)) for m in ms]) for ms in (row_indices, coefficients))
    distances = np.abs(rows[:, None] - terms).sum(axis=2)
    logarithms = np.log([float(abs(c)) for c in coefficients.values()])
    return semidefinite.SemidefiniteProgram(
        [len(block.basis) for block in blocks],
        columns,
        [coefficients.get(m, fmpq(0)) for m in row_indices],
        np.exp((logarithms - ENVELOPE_DECAY * distances).max(axis=1)),
    )


def _build_fact(problem: Problem, decomposition: Decomposition) -> Fact:
    """Return 0 <= target, which the kernel derives from the squares when its theorem is needed."""
    ring, total = problem.ring, problem.ring.zero
    groups: dict[str, tuple[Block, list[tuple[fmpq, fmpq_mpoly]]]] = {}
    for block, squares in decomposition:
        for weight, q in squares:
            scale = compute_primitive_scale(q.coeffs())
            group = groups.setdefault(str(block.multiplier), (block, []))[1]
            group.append((weight / scale**2, q * scale))
            total += block.multiplier * weight * q * q
    kernel_total = ring.to_kernel(total)

    def build_theorem() -> Theorem:
        premises = []
        for block, squares in groups.values():
            square_sum = sum((weight * q * q for weight, q in squares), ring.zero)
            theorem = rules.linear(
                s.le(s.ZERO, ring.to_term(square_sum)),
                [make_number(weight) for weight, _ in squares],
                [prove_square(ring.to_term(q)) for _, q in squares],
            )
            if block.factors:
                multiplier = problem.multiply_constraints(block.factors)
                theorem = rules.multiply(multiplier.fact.theorem, theorem)
            premises.append(theorem)
        return rules.linear(make_comparison(kernel_total, "le"), [s.ONE] * len(premises), premises)

    def list_terms() -> list[Term]:
        summands = (
            s.mul(
                make_number(weight),
                *(ring.to_term(factor.p) for factor in block.factors),
                s.power(ring.to_term(q), make_number(2)),
            )
            for block, squares in groups.values()
            for weight, q in squares
        )
        return [ring.to_term(problem.target), *summands]

    source = Constraint(total, Fact(kernel_total, "le", build_theorem))
    fact = problem.rewrite_modulo(source, problem.target, *problem.equations)
    return annotate_fact(
        fact, "squares_modulo" if total != problem.target else "squares", list_terms
    )
