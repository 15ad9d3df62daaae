"""Guessed antiderivatives and antidifferences. A proof checks each guess, so none is trusted."""

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.differentiation import differentiate_term
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.terms import (
    Term,
    get_literal_integer,
    make_number,
    substitute_variables,
)
from combband.prover.search.polynomial_utils import factor_polynomial

type Factors = dict[Term, Term]  # the exponent of each base; exp(u) has the base E
_E = s.exp(s.ONE)
MAX_DEGREE = 4


def _factorise_sum(term: Term) -> Term:
    """Return a polynomial as a product, if that reveals a repeated factor."""
    polynomial = to_polynomial(term)
    c, parts = factor_polynomial(polynomial) if len(polynomial) > 1 else (0, [])
    if all(multiplicity == 1 for _, multiplicity in parts):
        return polynomial.to_term()
    return s.mul(make_number(c), *(s.power(part.to_term(), make_number(k)) for part, k in parts))


def _collect_factors(term: Term, exponent: Term, factors: Factors) -> Factors:
    """Multiply `factors` by `term`^`exponent`, as if every base were positive."""
    if term.op == "add":
        term = _factorise_sum(term)
    if term.op == "mul":
        for factor in term.args:
            _collect_factors(factor, exponent, factors)
    elif term.op == "pow":
        _collect_factors(term.args[0], s.mul(exponent, term.args[1]), factors)
    elif term is not s.ONE:
        base, power = (_E, s.mul(exponent, term.args[0])) if term.op == "exp" else (term, exponent)
        base = normalise_term(base)
        factors[base] = normalise_term(s.add(factors.get(base, s.ZERO), power))
        if factors[base] is s.ZERO:
            del factors[base]
    return factors


def factorise_product(term: Term) -> Factors:
    """Return `term` as a product of powers of distinct bases."""
    return _collect_factors(term, s.ONE, {})


def _build_power(base: Term, exponent: Term) -> Term:
    if base is _E:
        return s.exp(exponent)
    return base if exponent is s.ONE else s.power(base, exponent)


def divide_terms(numerator: Term, denominator: Term) -> Term:
    """Return the quotient, with equal bases merged."""
    factors = factorise_product(s.mul(numerator, s.inverse(denominator)))
    return s.mul(*(_build_power(*item) for item in factors.items()))


def find_antiderivative(f: Term, x: Term, allow_parts: bool = True) -> Term | None:
    """Guess an antiderivative of `f` in `x`, by substitution and by parts on a logarithm."""
    if x not in f.free:
        return s.mul(f, x)
    factors = {b: e for b, e in factorise_product(f).items() if x in b.free | e.free}
    for base, exponent in factors.items():
        if x in exponent.free:
            guess = _build_power(base, exponent)
        elif exponent is s.MINUS_ONE:
            guess = s.log(base)
        else:
            guess = _build_power(base, normalise_term(s.add(exponent, s.ONE)))
        try:
            derivative = differentiate_term(guess, x)
        except KernelError:
            return None
        if to_polynomial(derivative) and x not in (scale := divide_terms(f, derivative)).free:
            return s.mul(scale, guess)
    for base, exponent in factors.items() if allow_parts else ():
        if base.op == "log" and exponent is s.ONE:
            outer = find_antiderivative(divide_terms(f, base), x, allow_parts=False)
            integrand = outer and divide_terms(s.mul(outer, differentiate_term(base, x)), s.ONE)
            rest = integrand and find_antiderivative(integrand, x, allow_parts=False)
            if outer and rest:
                return s.sub(s.mul(outer, base), rest)
    return None


def find_antidifference(f: Term, x: Term) -> Term | None:
    """Return H with H(x) - H(x - 1) = f(x), if `f` is a power of x times a geometric term.

    For f = p g with g(x + 1) = r g(x), the tail from x on is q(x) g(x), where q is the sum over j
    of r^j / (1 - r)^(j + 1) times the j-th forward difference of p.
    """
    factors, successor = factorise_product(f), {x: s.add(x, s.ONE)}
    degree = get_literal_integer(factors.get(x, s.ZERO))
    if degree is None or not 0 <= degree <= MAX_DEGREE:
        return None
    polynomial = s.power(x, make_number(degree))
    geometric = _remove_factor(f, x) if degree else f
    ratio = divide_terms(substitute_variables(geometric, successor), geometric)
    if x in ratio.free or ratio is s.ONE:
        return None
    tail = []
    for j in range(degree + 1):
        weight = s.power(s.inverse(s.sub(s.ONE, ratio)), make_number(j + 1))
        tail.append(s.mul(*[ratio] * j, weight, polynomial))
        polynomial = normalise_term(s.sub(substitute_variables(polynomial, successor), polynomial))
    return s.neg(s.mul(substitute_variables(s.add(*tail), successor), ratio, geometric))


def _remove_factor(f: Term, x: Term) -> Term:
    return s.mul(*(_build_power(b, e) for b, e in factorise_product(f).items() if b is not x))
