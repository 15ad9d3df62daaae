"""The result of `Projection.certify`: exact bounds, and their decimal form."""

from dataclasses import dataclass

import mpmath
from flint import arb, fmpz

from combband.certification.enclosure import Enclosure
from combband.sets.base import ActionSet


@dataclass(frozen=True)
class Certificate:
    """Proved bounds on each coordinate of the exact projection x*, from `Projection.certify`.

    Attributes
    ----------
    lower, upper
        Exact mpmath numbers with ``lower[i] <= x*[i] <= upper[i]``, for each of the d items.
    digits
        ``upper[i] - lower[i]`` is at most ``10**-digits * lower[i]``, or ``10**-digits`` if f'(0)
        is finite, as for the Euclidean potential.
    gap
        An upper bound on the optimality gap of a point of the hull between the bounds.
    """

    lower: tuple[mpmath.mpf, ...]
    upper: tuple[mpmath.mpf, ...]
    digits: int
    gap: mpmath.mpf

    def __repr__(self) -> str:
        # mpmath would print 17 digits rounded to nearest, which are not valid bounds.
        return f"<Certificate: bounds {self.digits} digits apart; decimals() writes them>"

    def decimals(self) -> tuple[list[str], list[str]]:
        """Return the bounds as decimal strings, rounded outwards.

        Returns
        -------
        lower, upper : list of str
            One string for each item, with about ``digits + 3`` significant digits.
        """
        lower = [_format_decimal(bound, self.digits + 3, "f") for bound in self.lower]
        return lower, [_format_decimal(bound, self.digits + 3, "c") for bound in self.upper]


def _format_decimal(bound: mpmath.mpf, digit_count: int, rounding_mode: str) -> str:
    """Format a number in [0, 1] of any magnitude, rounded down ("f") or up ("c")."""
    if bound in (0, 1):
        return str(int(bound))
    libmp, bits = mpmath.libmp, 4 * digit_count + 32
    shift = digit_count - int(mpmath.floor(mpmath.log10(bound))) - 1
    power = libmp.mpf_pow_int(libmp.ften, shift, bits, rounding_mode)
    significand = str(
        fmpz(
            int(libmp.to_int(libmp.mpf_mul(bound._mpf_, power, bits, rounding_mode), rounding_mode))
        )
    )
    exponent = len(significand) - 1 - shift
    if -7 < exponent < 0:
        return "0." + "0" * (-exponent - 1) + significand
    return f"{significand[0]}.{significand[1:]}e{exponent}"


def build_certificate(actions: ActionSet, enclosure: Enclosure, digits: int) -> Certificate:
    """Combine the bounds on the free items, clipped to [0, 1], with the fixed items' values."""
    free_lower, free_upper, gap = enclosure
    lower = [mpmath.mp.one if value else mpmath.mp.zero for value in actions.fixed.tolist()]
    upper = lower.copy()
    for i, low, high in zip(actions.free, free_lower, free_upper, strict=True):
        lower[i], upper[i] = _to_exact_mpf(max(low, arb(0))), _to_exact_mpf(min(high, arb(1)))
    return Certificate(tuple(lower), tuple(upper), digits, _to_exact_mpf(arb(gap)))


def _to_exact_mpf(point: arb) -> mpmath.mpf:
    # Not mpf(...), which would round to mpmath's working precision.
    return mpmath.mp.make_mpf(mpmath.libmp.from_man_exp(*map(int, point.man_exp())))
