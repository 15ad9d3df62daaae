"""Mixed arithmetic: exact rationals while they are small, and mpmath floats otherwise."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from flint import fmpq
from mpmath import libmp, mp, mpf

from combband.prover.kernel.precision import use_precision

type Value = Any  # an int, fmpq or mpf; inside an integral, also a SymbolicValue

GUARD_DIGITS = 20  # carried in addition to the requested digits
_ROUNDING_ERROR_BITS = 50  # fewer bits than GUARD_DIGITS provides
_MAX_EXACT_BITS = 1000
_MAX_EXPONENT_BITS = 200
_MAX_ARGUMENT_BITS = 16  # sin and cos lose this many bits of GUARD_DIGITS to the rounding of x


class UndefinedTermError(ArithmeticError):
    """A term is mathematically undefined at the given values."""


class EvaluationLimitError(ArithmeticError):
    """A term exceeds a size or cost limit. This says nothing about its truth."""


class NotPiecewiseError(EvaluationLimitError):
    """An integrand is not an exponential polynomial on each of finitely many polyhedra."""


class SymbolicValue:
    """A value that depends on a variable of integration. Subclasses implement + and *."""

    __slots__ = ()

    def exp(self) -> Value:
        """Return the exponential, or raise NotPiecewiseError if it cannot be represented."""
        raise NotPiecewiseError


@dataclass
class EvaluationBudget:
    """A budget counted in loop steps, so that results do not depend on the clock."""

    steps_used: int = 0
    limit: float = math.inf

    def consume_steps(self, steps: int) -> None:
        """Consume `steps`, or raise EvaluationLimitError if that would exceed the limit."""
        if self.steps_used + steps > self.limit:
            raise EvaluationLimitError
        self.steps_used += steps

    @contextmanager
    def limit_steps(self, steps: float) -> Iterator[None]:
        """Give a block its own budget of `steps`, and restore the enclosing budget on exit."""
        outer_budget = self.steps_used, self.limit
        self.steps_used, self.limit = 0, steps
        try:
            yield
        finally:
            self.steps_used, self.limit = outer_budget


BUDGET = EvaluationBudget()


@contextmanager
def use_digits(digits: int) -> Iterator[None]:
    """Lock the process-wide precision of mpmath and Arb, and set both to `digits`."""
    with use_precision(libmp.dps_to_prec(digits)), mp.workdps(digits):
        yield


def is_exact(x: Value) -> bool:
    """Return whether `x` is an int or an fmpq."""
    return type(x) is int or type(x) is fmpq


def to_mpf(x: Value) -> Value:
    """Return the mpf nearest to `x`."""
    if type(x) is fmpq:
        return mp.make_mpf(libmp.from_rational(int(x.p), int(x.q), mp.prec, "n"))
    if isinstance(x, SymbolicValue):
        raise NotPiecewiseError
    return x if type(x) is mpf else mpf(x)


def to_fmpq(x: Value) -> Value:
    """Convert an mpf to an fmpq exactly, with no limit on its size."""
    return fmpq(*map(int, libmp.to_rational(x._mpf_)))


def to_rational(x: Value) -> Value:
    """Convert `x` exactly to an int if it is integral, and otherwise to an fmpq."""
    if type(x) is mpf:
        if x and abs(mp.mag(x)) > _MAX_EXACT_BITS:
            raise EvaluationLimitError
        x = to_fmpq(x)
    return int(x.p) if type(x) is fmpq and x.q == 1 else x


def _fold_exact_values(values: Iterable[Value], is_product: bool) -> tuple[Value, list[Any]]:
    """Return the sum or product of the exact values, and the others as raw mpf tuples."""
    exact: Value = int(is_product)
    rounded = []
    for x in values:
        if type(x) is mpf:
            rounded.append(x._mpf_)
        else:
            exact = exact * x if is_product else exact + x
    if type(exact) is fmpq and exact.height_bits() > _MAX_EXACT_BITS:
        return int(is_product), [*rounded, to_mpf(exact)._mpf_]
    return exact, rounded


def sum_values(values: Iterable[Value]) -> Value:
    """Return the sum. A sum that cancels to within its rounding error is the mpf 0."""
    exact, rounded = _fold_exact_values(values, is_product=False)
    if not rounded:
        return exact
    if isinstance(exact, SymbolicValue):
        return exact + sum_values(map(mp.make_mpf, rounded))
    if exact:
        rounded.append(to_mpf(exact)._mpf_)
    result = libmp.mpf_sum(rounded, mp.prec, "n")
    if result[1]:
        cancellation_exponent = result[2] + result[3] + mp.prec - _ROUNDING_ERROR_BITS
        for _, mantissa, exponent, bits in rounded:
            if mantissa and exponent + bits > cancellation_exponent:
                return mp.zero
    return mp.make_mpf(result)


def multiply_values(values: Iterable[Value]) -> Value:
    """Return the product, which is exact if any factor is an exact 0."""
    exact, rounded = _fold_exact_values(values, is_product=True)
    if not rounded or not exact:
        return exact
    result = rounded.pop()
    for factor in rounded:
        result = libmp.mpf_mul(result, factor, mp.prec, "n")
    if isinstance(exact, SymbolicValue):
        return exact * mp.make_mpf(result)
    if exact != 1:
        result = libmp.mpf_mul(result, to_mpf(exact)._mpf_, mp.prec, "n")
    return mp.make_mpf(result)


def multiply_pair(a: Value, b: Value) -> Value:
    """Return a * b, with a fast path for ints: most factors are 0 or 1."""
    return a * b if type(a) is int and type(b) is int else multiply_values((a, b))


def subtract_values(a: Value, b: Value) -> Value:
    """Return a - b, treating cancellation as `sum_values` does."""
    return a - b if is_exact(a) and is_exact(b) else sum_values((a, multiply_values((-1, b))))


def divide_values(a: Value, b: Value) -> Value:
    """Return a / b."""
    return multiply_values((a, compute_power(b, -1)))


def _make_domain_error(x: Value, description: str) -> ArithmeticError:
    """Return the error to raise at `x`. An mpf 0 may be a small number of either sign."""
    return UndefinedTermError(description) if is_exact(x) or x else EvaluationLimitError()


def exp(x: Value) -> Value:
    """Return the exponential of `x`, which is exact at 0."""
    if isinstance(x, SymbolicValue):
        return x.exp()
    return (
        1 if is_exact(x) and not x else _call_libmp_cached(libmp.mpf_exp, to_mpf(x)._mpf_, mp.prec)
    )


def log(x: Value) -> Value:
    """Return the natural logarithm of `x`, which is exact at 1."""
    if to_mpf(x) <= 0:
        raise _make_domain_error(x, "a logarithm of a number that is not positive")
    return (
        0 if is_exact(x) and x == 1 else _call_libmp_cached(libmp.mpf_log, to_mpf(x)._mpf_, mp.prec)
    )


@lru_cache(maxsize=1 << 14)
def _call_libmp_cached(function: Any, x: Any, precision: int) -> Value:
    if function is libmp.mpf_exp and x[2] + x[3] > _MAX_EXPONENT_BITS:
        raise EvaluationLimitError
    return mp.make_mpf(function(x, precision, "n"))


def evaluate_special_operator(op: str, x: Value) -> Value:
    """Return sin, cos, atan or erfc at `x`, which is exact at 0."""
    if is_exact(x) and not x:
        return int(op in ("cos", "erfc"))
    if op != "atan" and mp.mag(to_mpf(x)) > _MAX_ARGUMENT_BITS:
        raise EvaluationLimitError
    result = getattr(mp, op)(to_mpf(x))
    # Near a zero of sin or cos, the result is the rounding error of x. It is 0, as in `sum_values`.
    if op in ("sin", "cos") and mp.mag(result) < mp.mag(to_mpf(x)) - mp.prec + _ROUNDING_ERROR_BITS:
        return mp.zero
    return result


def floor(x: Value) -> int:
    """Return the floor of `x`. An mpf within rounding error of an integer counts as it."""
    if is_exact(x):
        return int(fmpq(x).floor())
    if mp.mag(to_mpf(x)) > mp.prec // 2:
        raise EvaluationLimitError
    nearest = int(mp.nint(x))
    return nearest if subtract_values(x, nearest) >= 0 else nearest - 1


def compute_power(base: Value, exponent: Value) -> Value:
    """Return base**exponent as in the kernel: x**0 is 1, and x < 0 needs an integer exponent."""
    if isinstance(base, SymbolicValue):
        if not (is_exact(exponent) and exponent in range(17)):  # higher powers cancel badly
            raise NotPiecewiseError
        return multiply_values([base] * floor(exponent))
    if isinstance(exponent, SymbolicValue):
        return exp(multiply_values((exponent, log(base))))
    if not base:
        if exponent < 0:
            raise _make_domain_error(base, "a division by zero")
        return base if exponent else 1
    if type(exponent) is not int:
        if base > 0 and (type(exponent) is mpf or exponent.q != 1):
            return exp(multiply_values((exponent, log(base))))
        if subtract_values(exponent, floor(exponent)):
            raise UndefinedTermError("a fractional power of a negative number")
        exponent = floor(exponent)
    if is_exact(base) and fmpq(base).height_bits() * abs(exponent) <= _MAX_EXACT_BITS:
        return base**exponent if exponent >= 0 else fmpq(base) ** exponent
    if exponent.bit_length() > _MAX_EXPONENT_BITS:
        raise EvaluationLimitError
    with mp.extraprec(exponent.bit_length()):  # the power amplifies the rounding error of the base
        return to_mpf(base) ** exponent


def format_number(x: Value, digits: int = 12) -> str:
    """Format a short rational exactly, and any other number to `digits` significant digits."""
    if is_exact(x) and fmpq(x).height_bits() <= (64 if fmpq(x).q == 1 else 14):
        return str(x)
    return str(mp.nstr(to_mpf(x), digits)) if x else "0"
