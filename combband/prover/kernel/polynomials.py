"""Exact polynomials whose indeterminates, the atoms, are terms."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from types import MappingProxyType

from flint import fmpq

from combband.prover.kernel.budget import LimitExceededError, consume_budget
from combband.prover.kernel.constructors import ONE, add, exp, mul, power
from combband.prover.kernel.terms import MAX_BITS, Term, make_number

MAX_PRODUCT_TERMS = 250_000  # pairs of monomials in one multiplication
MAX_DEGREE = 1_000

# Powers are positive integers, except that an atom exp(t), being positive, may have any rational.
type Power = int | Fraction
type Monomial = frozenset[tuple[Term, Power]]
UNIT_MONOMIAL: Monomial = frozenset()


def multiply_monomials(first: Monomial, second: Monomial) -> Monomial:
    """Return the product of two monomials."""
    if not first or not second:
        return first or second
    powers = dict(first)
    for atom, k in second:
        powers[atom] = powers.get(atom, 0) + k
    return frozenset(pair for pair in powers.items() if pair[1])


def compute_monomial_sort_key(monomial: Monomial) -> list[tuple[int, Power]]:
    """Return a sort key for `monomial` that is the same in every process."""
    return sorted((atom.key, k) for atom, k in monomial)


def build_monomial_term(monomial: Monomial, coefficient: fmpq | int = 1) -> Term:
    """Return `coefficient` times `monomial` as a term, with its factors in canonical order."""
    factors = [] if coefficient == 1 else [make_number(coefficient)]
    for atom, k in sorted(monomial, key=lambda pair: pair[0].key):
        exponent = make_number(fmpq(k.numerator, k.denominator))
        if exponent is ONE:
            factors.append(atom)
        elif atom.op == "exp":
            factors.append(exp(mul(exponent, atom.args[0])))
        else:
            factors.append(power(atom, exponent))
    return mul(*factors)


class Polynomial:
    """A map from monomials to nonzero rational coefficients."""

    __slots__ = ("coefficients",)

    def __init__(self, pairs: Iterable[tuple[Monomial, fmpq]] = ()) -> None:
        total: dict[Monomial, fmpq] = {}
        for monomial, c in pairs:
            total[monomial] = c = total[monomial] + c if monomial in total else c
            if (bits := c.height_bits()) > MAX_BITS:
                raise LimitExceededError(f"A number may have at most {MAX_BITS} bits.")
            consume_budget(2 + len(monomial) + bits // 64)
        self.coefficients: Mapping[Monomial, fmpq] = MappingProxyType(
            {monomial: c for monomial, c in total.items() if c}
        )

    @staticmethod
    def from_number(value: fmpq | int) -> Polynomial:
        """Return the constant polynomial `value`."""
        return Polynomial([(UNIT_MONOMIAL, fmpq(value))])

    @staticmethod
    def from_atom(atom: Term) -> Polynomial:
        """Return the polynomial that consists of the indeterminate `atom`."""
        return Polynomial([(frozenset([(atom, 1)]), fmpq(1))])

    @staticmethod
    def from_summands(summands: Iterable[Polynomial]) -> Polynomial:
        """Return the sum of `summands`."""
        return Polynomial(pair for summand in summands for pair in summand.items())

    def items(self) -> Iterable[tuple[Monomial, fmpq]]:
        """Return the (monomial, coefficient) pairs."""
        return self.coefficients.items()

    def __len__(self) -> int:
        return len(self.coefficients)

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial.from_summands((self, other))

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other.scale_coefficients(-1)

    def scale_coefficients(self, factor: fmpq | int) -> Polynomial:
        """Return this polynomial multiplied by the rational `factor`."""
        return Polynomial((monomial, c * factor) for monomial, c in self.items())

    def __mul__(self, other: Polynomial) -> Polynomial:
        if len(self) * len(other) > MAX_PRODUCT_TERMS:
            raise LimitExceededError(f"A product may expand to at most {MAX_PRODUCT_TERMS} terms.")
        return Polynomial(
            (multiply_monomials(m, n), a * b) for m, a in self.items() for n, b in other.items()
        )

    def __pow__(self, n: int) -> Polynomial:
        if not 0 <= n <= MAX_DEGREE:
            raise LimitExceededError(f"A power is expanded only up to degree {MAX_DEGREE}.")
        if n <= 1:
            return self if n else Polynomial.from_number(1)
        half = self ** (n // 2)
        return half * half * self if n % 2 else half * half

    def get_constant_value(self) -> fmpq | None:
        """Return the value of a constant polynomial, or None if it has an atom."""
        if self.coefficients.keys() <= {UNIT_MONOMIAL}:
            return self.coefficients.get(UNIT_MONOMIAL, fmpq(0))
        return None

    def get_leading_coefficient(self) -> fmpq:
        """Return the coefficient of the monomial with the greatest sort key."""
        return self.coefficients[max(self.coefficients, key=compute_monomial_sort_key)]

    def list_atoms(self) -> list[Term]:
        """Return the indeterminates in canonical order."""
        distinct_atoms = {atom for monomial in self.coefficients for atom, _ in monomial}
        return sorted(distinct_atoms, key=lambda atom: atom.key)

    def to_term(self) -> Term:
        """Return the polynomial as a term, with its monomials in canonical order."""
        ordered = sorted(self.coefficients, key=compute_monomial_sort_key)
        return add(*(build_monomial_term(m, self.coefficients[m]) for m in ordered))
