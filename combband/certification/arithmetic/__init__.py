"""Ball arithmetic in three precisions behind one interface, that of python-flint's `arb`.

A checker is written once, under `jit_generic`. Compiled, it runs on float64 or double-double
balls; interpreted, on Arb's. Its `precision` argument selects which, through `make_zero`. Balls
have + - * /, `abs`, the comparisons < <= > >=, `exp`, `expm1`, `log`, `log1p`, `sqrt`, `mid`,
`lower`, `upper`, `union`, `min`, `max` and `is_finite`. `float(x)` is only approximate, and a
vector of balls is a list. A comparison is True only if it is certain: `not a < b` proves nothing.
"""

from typing import Any

from combband._jit.ball_types import Ball, make_ball, register_compiled_version
from combband.certification.arithmetic import elementary as elementary
from combband.certification.arithmetic.operations import normalise_ball

# The limbs of a zero, whose number selects the compiled type; or None, for Arb.
type Precision = tuple[float, ...] | None

FLOAT64: Precision = (0.0,)
DOUBLE_DOUBLE: Precision = (0.0, 0.0)
ARB: Precision = None


def make_zero(precision: Precision) -> Ball:
    """Return an exact 0. `make_zero(precision) + value` converts a float or an integer exactly."""
    from flint import arb

    return arb(0)


def convert_ball(x: Ball, prototype: Ball) -> Ball:
    """Return a ball that contains `x` and has the type of `prototype`."""
    return x


def widen_ball(x: Ball) -> Ball:
    """Return `x` in at least double-double precision, to accumulate a long sum, for example."""
    return x


@register_compiled_version(make_zero)
def _make_compiled_zero(precision: Any) -> Ball:
    return make_ball(precision, 0.0, 0.0, 0.0)


@register_compiled_version(convert_ball)
def _convert_compiled_ball(x: Ball, prototype: Ball) -> Ball:
    return normalise_ball(prototype, x.high, x.low, x.radius)


@register_compiled_version(widen_ball)
def _widen_compiled_ball(x: Ball) -> Ball:
    return make_ball(DOUBLE_DOUBLE, x.high, x.low, x.radius)
