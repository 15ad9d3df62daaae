"""Double-double arithmetic: a number is the unevaluated sum of two rows of an array."""

from combband._jit.decorators import jit_internal
from combband._utils.typing import FloatArray

EPS = 2.0**-52  # the machine epsilon of float64


@jit_internal
def add_with_error(a: float, b: float) -> tuple[float, float]:
    """Return the rounded a + b and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


@jit_internal
def add_compensated(sums: FloatArray, i: int, term: float) -> None:
    """Add `term` to the double-double in column i of `sums`; row 0 holds the nearest float."""
    high, carry = add_with_error(sums[0, i], term)
    sums[0, i], sums[1, i] = add_with_error(high, sums[1, i] + carry)
