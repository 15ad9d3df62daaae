"""Guess closed forms of a number by integer relations. Untrusted: each guess is then proved."""

from collections.abc import Iterator
from fractions import Fraction

import mpmath
import sympy
from sympy import E, Expr, Rational, log, pi, sqrt

_CONSTANTS = (E, log(2), pi, sqrt(2), sqrt(3), sqrt(5), log(3), E**2, sqrt(E), pi**2, sqrt(pi))
_TOLERANCE = 1e-13
_CONTEXT = mpmath.mp.clone()  # private, so that its precision needs no lock
_CONTEXT.dps = 20


def generate_closed_forms(value: Fraction) -> Iterator[Expr]:
    """Yield expressions that equal `value` to about 13 digits, the simplest first."""
    if abs(value - (rational := value.limit_denominator(10_000))) <= _TOLERANCE:
        yield Rational(rational)
        return
    x = _CONTEXT.mpf(value.numerator) / value.denominator
    sign = sympy.sign(Rational(value))
    transformations = [
        (x * x, lambda r: sign * sqrt(r)),
        (x**3, lambda r: sign * abs(r) ** Rational(1, 3)),
        (_CONTEXT.log(abs(x)), lambda r: sign * sympy.exp(r)),
        *([(_CONTEXT.exp(y), form) for y, form in ((x, log), (1 / x, lambda r: 1 / log(r)))]),
    ]
    for y, invert in transformations:
        if relation := _find_relation([y, 1], 1000):
            yield invert(Rational(-relation[1], relation[0]))
    for constant in _CONSTANTS:
        k = _CONTEXT.mpf(str(constant.evalf(20)))
        for power in 1, -1:
            if relation := _find_relation([x, 1, k**power], 200):
                yield -(relation[1] + relation[2] * constant**power) / relation[0]
            if relation := _find_relation([x * x, k**power], 200):
                yield sign * sqrt(-relation[1] * constant**power / relation[0])
    for constant in _CONSTANTS:
        k = _CONTEXT.mpf(str(constant.evalf(20)))
        if relation := _find_relation([x, x * k, 1, k], 30):
            yield -(relation[2] + relation[3] * constant) / (relation[0] + relation[1] * constant)


def _find_relation(numbers: list[mpmath.mpf | int], max_coefficient: int) -> list[int] | None:
    """Return small integers, the first nonzero, whose combination of `numbers` is about 0."""
    if not all(1e-9 < abs(number) < 1e9 for number in numbers):
        return None
    relation = _CONTEXT.pslq(numbers, _TOLERANCE, max_coefficient, maxsteps=1000)
    return relation if relation and relation[0] else None
