"""A polynomial inequality under polynomial constraints, in FLINT's fast representation."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import NamedTuple, Protocol

from flint import fmpq_mpoly, fmpq_mpoly_ctx

from combband.prover.derived_rules import instantiate_by_name
from combband.prover.kernel import rules
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_number
from combband.prover.search import lemmas
from combband.prover.search.algebraic.sampling import FeasiblePoints, sample_points
from combband.prover.search.facts import (
    Fact,
    combine_linearly,
    divide_by_positive,
    make_comparison,
    multiply_facts,
    scale_fact,
)
from combband.prover.search.goals import SearchState
from combband.prover.search.polynomial_utils import build_term

type Exponents = tuple[int, ...]


class Ring:
    """The polynomials over the rationals in `atoms`, with conversions to and from the kernel's."""

    def __init__(self, atoms: Sequence[Term]) -> None:
        self.atoms = tuple(atoms)
        self.context = fmpq_mpoly_ctx.get(("x", len(atoms)), "degrevlex")
        self.generators = self.context.gens()
        self.zero, self.one = self.context.constant(0), self.context.constant(1)

    def from_kernel(self, p: Polynomial) -> fmpq_mpoly:
        """Convert `p`, whose atoms must be among those of the ring."""
        rows = ((dict(m), c) for m, c in p.items())
        return self.context.from_dict(
            {tuple(int(powers.get(a, 0)) for a in self.atoms): c for powers, c in rows}
        )

    def to_kernel(self, p: fmpq_mpoly) -> Polynomial:
        """Convert `p` to a polynomial in the atoms."""
        return Polynomial(
            (frozenset((a, int(k)) for a, k in zip(self.atoms, exponents, strict=True) if k), c)
            for exponents, c in p.terms()
        )

    def to_term(self, p: fmpq_mpoly) -> Term:
        """Convert `p` to a term."""
        return build_term(self.to_kernel(p))

    def embed(self, p: fmpq_mpoly) -> fmpq_mpoly:
        """Convert `p` from a ring whose atoms are the first ones of this ring."""
        return p.compose(*self.generators[: p.context().nvars()], ctx=self.context)

    def make_monomial(self, exponents: Iterable[int]) -> fmpq_mpoly:
        """Return the monomial with these exponents."""
        return self.context.from_dict({tuple(exponents): 1})


def list_variables(p: fmpq_mpoly) -> list[int]:
    """Return the indices of the variables that occur in `p`."""
    return [index for index, degree in enumerate(p.degrees()) if degree > 0]


def is_homogeneous(p: fmpq_mpoly) -> bool:
    """Return whether all monomials of `p` have the same degree."""
    return len(set(map(sum, p.monoms()))) <= 1


def split_by_power(p: fmpq_mpoly, index: int) -> dict[int, fmpq_mpoly]:
    """Return the coefficients of `p` as a polynomial in one variable, by increasing exponent."""
    rows: dict[int, dict[Exponents, object]] = {}
    for m, c in p.terms():
        rows.setdefault(int(m[index]), {})[(*m[:index], 0, *m[index + 1 :])] = c
    return {k: p.context().from_dict(rows[k]) for k in sorted(rows)}


class Constraint(NamedTuple):
    """A proved comparison 0 op p, where op is that of `fact`."""

    p: fmpq_mpoly
    fact: Fact

    @property
    def op(self) -> str:
        """The relation: "le", "lt" or "eq"."""
        return self.fact.op

    def to_primitive(self) -> Constraint:
        """Return the constraint scaled so that its leading coefficient is 1 or -1."""
        scale = 1 / abs(self.p.leading_coefficient())
        return Constraint(self.p * scale, scale_fact(self.fact, scale))


class ProblemSolver(Protocol):
    """The interface through which methods prove their subproblems."""

    state: SearchState

    def solve_problem(self, problem: Problem) -> Fact | None:
        """Prove `problem`, or return None."""


@dataclass(frozen=True)
class Problem:
    """The obligation 0 op target, for all values of the ring's atoms that meet `constraints`."""

    solver: ProblemSolver
    ring: Ring
    target: fmpq_mpoly
    op: str
    constraints: tuple[Constraint, ...]
    radical_indices: frozenset[int] = frozenset()  # the variables that are roots of the claim
    level: int = 0  # the number of enclosing changes of variables
    split_depth: int = 0  # the number of enclosing case splits

    @cached_property
    def constraint_key(self) -> Hashable:
        """A key that identifies the constraints, up to their order and the names of the atoms."""
        return len(self.ring.atoms), frozenset((str(c.p), c.op) for c in self.constraints)

    @cached_property
    def signs(self) -> dict[int, Constraint]:
        """The strongest constraint 0 op x on each nonnegative variable, by index."""
        return {
            index: constraint
            for op in ("le", "lt")
            for constraint in self.constraints
            for index in list_variables(constraint.p)[:1]
            if constraint.op == op and constraint.p == self.ring.generators[index]
        }

    @cached_property
    def equations(self) -> list[Constraint]:
        """The constraints 0 = p."""
        return [constraint for constraint in self.constraints if constraint.op == "eq"]

    @cached_property
    def inequalities(self) -> list[Constraint]:
        """The inequality constraints that the signs of the variables do not imply termwise."""
        return [c for c in self.constraints if c.op != "eq" and not self.is_termwise_signed(c.p)]

    @cached_property
    def variables(self) -> list[int]:
        """The indices of the variables that the constraints connect to the target."""
        groups = [set(list_variables(c.p)) for c in (*self.equations, *self.inequalities)]
        connected = set(list_variables(self.target))
        for _ in groups:
            connected = connected.union(*(group for group in groups if group & connected))
        return sorted(connected)

    @property
    def samples(self) -> FeasiblePoints:
        """Random points that satisfy the constraints."""
        return self.solver.state.get_or_compute(
            ("samples", self.constraint_key),
            lambda: sample_points(
                len(self.ring.atoms),
                list(self.signs),
                [c.p for c in self.equations],
                [c.p for c in self.inequalities],
            ),
        )

    def is_termwise_signed(self, p: fmpq_mpoly) -> bool:
        """Return whether the signs of the variables make every term of `p` nonnegative."""
        free_variables = [index for index in list_variables(p) if index not in self.signs]
        return all(c > 0 for c in p.coeffs()) and not any(
            m[index] % 2 for index in free_variables for m in p.monoms()
        )

    def is_positive_monomial(self, m: Exponents) -> bool:
        """Return whether every variable of the monomial `m` is strictly positive."""
        return all(i in self.signs and self.signs[i].op == "lt" for i, k in enumerate(m) if k)

    def prove_sign(self, p: fmpq_mpoly, op: str | None = None) -> Fact | None:
        """Prove 0 op p under the same constraints; `op` defaults to that of the problem."""
        return self.solver.solve_problem(replace(self, target=p, op=op or self.op))

    def replace_constraints(self, constraints: Iterable[Constraint]) -> Problem:
        """Return the problem with `constraints`, scaled and without duplicates or constants."""
        primitive = (c.to_primitive() for c in constraints if not c.p.is_constant())
        distinct = {(str(c.p), c.op): c for c in primitive}
        return replace(self, constraints=tuple(distinct[key] for key in sorted(distinct)))

    def prove_termwise(self, p: fmpq_mpoly) -> Fact | None:
        """Prove 0 <= p, or 0 < p where possible, if every term of `p` is nonnegative."""
        if not self.is_termwise_signed(p):
            return None
        op = "lt" if any(map(self.is_positive_monomial, p.monoms())) else "le"
        kernel_polynomial = self.ring.to_kernel(p)

        def build_theorem() -> Theorem:
            terms = [(m, c) for m, c in p.terms() if any(m)]
            return rules.linear(
                make_comparison(kernel_polynomial, op),
                [make_number(c) for _, c in terms],
                [
                    self._prove_monomial(tuple((i, int(k)) for i, k in enumerate(m) if k))
                    for m, _ in terms
                ],
            )

        return Fact(kernel_polynomial, op, build_theorem)

    @cached_property
    def _prove_monomial(self) -> Callable[[tuple[tuple[int, int], ...]], Theorem]:
        """A memoised proof of the sign of a product of powers, given as (index, exponent)."""

        @cache
        def prove_powers(powers: tuple[tuple[int, int], ...]) -> Theorem:
            if len(powers) > 1:
                return rules.multiply(prove_powers(powers[:-1]), prove_powers(powers[-1:]))
            [(index, k)] = powers
            if index not in self.signs:
                return prove_square(self.ring.to_term(self.ring.generators[index] ** (k // 2)))
            if k == 1:
                return self.signs[index].fact.theorem
            halves = prove_powers(((index, k // 2),)), prove_powers(((index, k - k // 2),))
            return rules.multiply(*halves)

        return prove_powers

    def multiply_constraints(self, factors: Sequence[Constraint]) -> Constraint:
        """Return the product of `factors`."""
        product = reduce(lambda p, factor: p * factor.p, factors, self.ring.one)
        return Constraint(product, multiply_facts([factor.fact for factor in factors]))

    def rewrite_modulo(self, source: Constraint, p: fmpq_mpoly, *equations: Constraint) -> Fact:
        """Derive the sign of `p` from that of `source`; they must be equal modulo `equations`."""
        quotients = divide_by_equations(p - source.p, [e.p for e in equations])[0]
        parts = [
            (self.ring.to_kernel(q), e.fact) for q, e in zip(quotients, equations, strict=True)
        ]
        return combine_linearly(self.ring.to_kernel(p), source.op, [(1, source.fact), *parts])

    def divide_target(self, factor: Constraint, source: Constraint, *equations: Constraint) -> Fact:
        """Derive the sign of the target from `source`, its multiple by the positive `factor`.

        `source` need only equal that multiple modulo `equations`.
        """
        multiple = self.rewrite_modulo(source, factor.p * self.target, *equations)
        if factor.p.is_constant():
            return scale_fact(multiple, 1 / factor.p.leading_coefficient())
        return divide_by_positive(self.ring.to_kernel(self.target), factor.fact, multiple)


def negate_equation(equation: Constraint) -> Constraint:
    """Return 0 = -p from 0 = p."""
    return Constraint(-equation.p, scale_fact(equation.fact, -1))


def prove_square(base: Term) -> Theorem:
    """Prove 0 <= base * base, without expanding the product."""
    return instantiate_by_name(lemmas.get_axiom("square"), x=base)


def divide_by_equations(
    p: fmpq_mpoly, divisors: Sequence[fmpq_mpoly]
) -> tuple[list[fmpq_mpoly], fmpq_mpoly]:
    """Return a quotient for each of `divisors`, and a remainder that none of them reduces."""
    quotients, previous = [p * 0] * len(divisors), None
    while divisors and (previous is None or p != previous):
        previous = p
        for index, divisor in enumerate(divisors):
            quotient, p = divmod(p, divisor)
            quotients[index] = quotients[index] + quotient
    return quotients, p
