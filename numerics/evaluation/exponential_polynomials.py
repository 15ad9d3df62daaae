"""Symbolic values of integrands: affine forms and exponential polynomials in a few variables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import perm
from operator import add

from flint import fmpq

from combband.numerics.evaluation.arithmetic import (
    SymbolicValue,
    UndefinedTermError,
    Value,
    exp,
    multiply_values,
    sum_values,
    to_rational,
)

MAX_VARIABLES = 4  # summed over all the integrals that enclose a term
type Coefficients = tuple[Value, ...]  # one exact number for each variable
# (p, r) is the product over i of v_i^p_i exp(r_i v_i).
type Monomial = tuple[Coefficients, Coefficients]
_ZEROS: Coefficients = (0,) * MAX_VARIABLES
_CONSTANT_MONOMIAL: Monomial = (_ZEROS, _ZEROS)


class DivergentIntegralError(UndefinedTermError):
    """An integral does not converge absolutely."""


def replace_entry(row: Coefficients, v: int, value: Value) -> Coefficients:
    """Return `row` with the entry at index `v` replaced by `value`."""
    return (*row[:v], value, *row[v + 1 :])


def scale_row(row: Coefficients, factor: Value) -> Coefficients:
    """Return `row` multiplied by `factor`, exactly."""
    if type(factor) is int:
        return tuple([c * factor for c in row])
    return tuple([c and to_rational(c * factor) for c in row])


class AffineForm(SymbolicValue):
    """The exact form constant + <gradient, v>. No other symbolic value can be compared."""

    __slots__ = ("constant", "gradient")

    def __init__(self, constant: Value, gradient: Coefficients) -> None:
        self.constant, self.gradient = constant, gradient

    def __add__(self, other: Value) -> Value:
        if type(other) is AffineForm:
            return make_affine_form(
                self.constant + other.constant,
                tuple(map(add, self.gradient, other.gradient)),
            )
        if type(other) is ExponentialPolynomial:
            return other + self
        return AffineForm(self.constant + to_rational(other), self.gradient) if other else self

    def __mul__(self, other: Value) -> Value:
        if isinstance(other, SymbolicValue):
            return ExponentialPolynomial(dict(list_terms(self))) * other
        factor = to_rational(other)
        if factor == 1:
            return self
        return make_affine_form(self.constant * factor, scale_row(self.gradient, factor))

    __radd__, __rmul__ = __add__, __mul__

    def exp(self) -> Value:
        """Return the exponential, as an exponential polynomial with one monomial."""
        return ExponentialPolynomial({(_ZEROS, self.gradient): exp(self.constant)})


def make_affine_form(constant: Value, gradient: Coefficients) -> Value:
    """Return constant + <gradient, v>, as a plain number if `gradient` is 0."""
    return AffineForm(constant, gradient) if any(gradient) else constant


def make_coordinate_form(v: int) -> AffineForm:
    """Return the variable of integration with index `v`, as an affine form."""
    return AffineForm(0, replace_entry(_ZEROS, v, 1))


class ExponentialPolynomial(SymbolicValue):
    """An exponential polynomial: a coefficient for each of its monomials."""

    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, Value]) -> None:
        self.terms = terms

    def __add__(self, other: Value) -> Value:
        return collect_terms([*self.terms.items(), *list_terms(other)]) if other else self

    def __mul__(self, other: Value) -> Value:
        if type(other) is int and other == 1:
            return self
        return collect_terms(
            (
                (tuple(map(add, p, q)), tuple(map(add, r, s))),
                multiply_values((a, b)),
            )
            for (q, s), b in list_terms(other)
            for (p, r), a in self.terms.items()
        )

    __radd__, __rmul__ = __add__, __mul__


def list_terms(x: Value) -> list[tuple[Monomial, Value]]:
    """Return the (monomial, coefficient) pairs of a number or a symbolic value."""
    if type(x) is ExponentialPolynomial:
        return list(x.terms.items())
    if type(x) is not AffineForm:
        return [(_CONSTANT_MONOMIAL, x)] if x else []
    linear = [((replace_entry(_ZEROS, v, 1), _ZEROS), c) for v, c in enumerate(x.gradient) if c]
    return linear + list_terms(x.constant)


def collect_terms(terms: Iterable[tuple[Monomial, Value]]) -> Value:
    """Return the sum of (monomial, coefficient) pairs, as a plain number if it is constant."""
    groups = defaultdict(list)
    for monomial, c in terms:
        groups[monomial].append(c)
    sums = {
        key: coefficients[0] if len(coefficients) == 1 else sum_values(coefficients)
        for key, coefficients in groups.items()
    }
    nonzero_terms = {key: c for key, c in sums.items() if c}
    return (
        ExponentialPolynomial(nonzero_terms)
        if nonzero_terms.keys() - {_CONSTANT_MONOMIAL}
        else sums.get(_CONSTANT_MONOMIAL, 0)
    )


def integrate_variable(x: Value, v: int, lo: Value, hi: Value) -> Value:
    """Integrate `x` over the variable `v` between affine limits. None is an infinite limit."""
    return collect_terms(
        term
        for monomial, c in list_terms(x)
        for sign, limit in ((1, hi), (-1, lo))
        for term in _evaluate_antiderivative(monomial, c, v, sign, limit)
    )


def _evaluate_antiderivative(
    monomial: Monomial, c: Value, v: int, sign: int, limit: Value
) -> Iterator[tuple[Monomial, Value]]:
    """Yield the terms of sign * c times the monomial's antiderivative in `v`, at `limit`."""
    powers, rates = monomial
    p, r = powers[v], rates[v]
    if limit is None:
        if sign * r >= 0:
            raise DivergentIntegralError("an integral that diverges")
        return
    powers, rates = replace_entry(powers, v, 0), replace_entry(rates, v, 0)
    if r:  # integrate by parts p times
        factor = sum_values(
            multiply_values(
                [fmpq(sign * (-1) ** j * perm(p, j)) / r ** (j + 1), *[limit] * (p - j)]
            )
            for j in range(p + 1)
        )
        if type(limit) is AffineForm:
            rates, limit = tuple(map(add, rates, scale_row(limit.gradient, r))), limit.constant
        c = multiply_values((c, exp(r * limit)))
    else:
        factor = multiply_values([fmpq(sign, p + 1), *[limit] * (p + 1)])
    for (extra_powers, _), a in list_terms(factor):
        yield (tuple(map(add, powers, extra_powers)), rates), multiply_values((c, a))
