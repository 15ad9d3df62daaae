"""From an enclosure of the true projection to the error bound of a float64 answer. Trusted."""

import math
from typing import NamedTuple

from combband._jit.ball_types import Ball, register_compiled_version
from combband._utils.typing import FloatArray
from combband.certification.arithmetic.operations import (
    ROUND_UP,
    bound_magnitude,
    bound_mignitude,
)

# An answer x has error bound b if |x[i] - x*[i]| <= b max(x*[i], RELATIVE_FLOOR) for each i, where
# x* is the true projection; or, if f'(0) is finite, if |x[i] - x*[i]| <= b.
TOLERANCE = 1e-11
RELATIVE_FLOOR = 1e-300


class CheckerInput(NamedTuple):
    """A problem exactly as the user posed it, in the form that compiled checkers take.

    `potential` is from `encode_potential`. `point` is y, or log y if `is_log`, on the free items.
    """

    potential: tuple[int, float]
    point: FloatArray
    is_log: bool


def bound_coordinate_error(x: float, enclosure: Ball, is_relative: bool) -> float:
    """Return the error bound of `x`, if x* is in `enclosure`. It is inf, never NaN, on failure."""
    scale = max(enclosure.lower(), type(enclosure)(RELATIVE_FLOOR)) if is_relative else 1
    error = float((abs(enclosure - x) / scale).upper())
    return math.nextafter(error, math.inf) if error < math.inf else math.inf


@register_compiled_version(bound_coordinate_error)
def _bound_compiled_coordinate_error(x: float, enclosure: Ball, is_relative: bool) -> float:
    scale = max(bound_mignitude(enclosure), RELATIVE_FLOOR) if is_relative else 1.0
    error = bound_magnitude(enclosure - x) / scale * ROUND_UP
    return error if error < math.inf else math.inf
