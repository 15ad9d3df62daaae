"""numba types for balls, and their registration under the interface of python-flint's `arb`.

A ball is the set of reals within `radius` of `high + low`. In a float64 ball `low` is 0; in a
double-double ball |low| <= 2^-53 |high|. This module has no arithmetic: that is in
`certification.arithmetic`.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
    register_model,
)

# In compiled code a `BallType`; in interpreted code an `arb`.
type Ball = Any

_FIELDS = "high", "low", "radius"
_OPTIONS = {"error_model": "numpy", "forceinline": True, "_nrt": False}
_IN_PLACE = {
    operator.add: operator.iadd,
    operator.sub: operator.isub,
    operator.mul: operator.imul,
    operator.truediv: operator.itruediv,
}


class BallType(types.Type):  # type: ignore[misc]
    """The numba type of a ball whose midpoint has `limb_count` floats, 1 or 2."""

    def __init__(self, limb_count: int) -> None:
        self.limb_count = limb_count
        super().__init__(f"Ball{limb_count}")


@register_model(BallType)
class _BallModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, ball_type: BallType) -> None:
        super().__init__(manager, ball_type, [(name, types.float64) for name in _FIELDS])


for _name in _FIELDS:
    make_attribute_wrapper(BallType, _name, _name)


def _overload_is_double_double(ball: Any) -> Any:
    value = ball.limb_count == 2
    return lambda ball: value


overload_attribute(BallType, "is_double_double", jit_options=_OPTIONS, strict=False)(
    _overload_is_double_double
)


def _type_make_ball(typing_context: Any, prototype: Any, high: Any, low: Any, radius: Any) -> Any:
    ball_type = prototype if isinstance(prototype, BallType) else BallType(len(prototype))

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ball = cgutils.create_struct_proxy(ball_type)(context, builder)
        ball.high, ball.low, ball.radius = arguments[1:]
        return ball._getvalue()

    return ball_type(prototype, *[types.float64] * 3), generate_code


def _type_fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(*[types.float64] * 3)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


# make_ball(prototype, high, low, radius) has the type of `prototype`: a ball, or a tuple of limbs.
make_ball: Callable[[Any, float, float, float], Ball] = intrinsic(_type_make_ball)
# fma(a, b, c) is a b + c, rounded once.
fma: Callable[[float, float, float], float] = intrinsic(_type_fma)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`, which allocates nothing, and inline it there."""
    register_jitable(**_OPTIONS)(function)
    return function


def register_compiled_version(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Return a decorator whose argument replaces `function` in compiled code."""

    def register(implementation: Any) -> Any:
        overload(function, jit_options=_OPTIONS, strict=False)(lambda *_: implementation)
        return implementation

    return register


def register_unary(*targets: Any, double_double: Any = None) -> Callable[[Any], Any]:
    """Return a decorator that implements `targets`, functions or method names, for one ball.

    `double_double`, if given, is the implementation for that type, compiled only when it is used.
    """

    def register(implementation: Any) -> Any:
        def select_implementation(x: Any) -> Any:
            if not isinstance(x, BallType):
                return None
            return double_double if double_double and x.limb_count == 2 else implementation

        for target in targets:
            if isinstance(target, str):
                decorate = overload_method(BallType, target, jit_options=_OPTIONS, strict=False)
            else:
                decorate = overload(target, jit_options=_OPTIONS, strict=False)
            decorate(select_implementation)
        return jit_inline(implementation)

    return register


def register_binary(target: Any) -> Callable[[Any], Any]:
    """Return a decorator that implements `target`, an operator or a method name, for two balls.

    One operand may be a float or an integer, which is converted exactly. An integer must be at
    most 2^53 in magnitude.
    """

    def register(implementation: Any) -> Any:
        def select_implementation(a: Any, b: Any) -> Any:
            scalar = types.Float | types.Integer
            if isinstance(a, BallType) and isinstance(b, scalar):
                return lambda a, b: implementation(a, make_ball(a, b, 0.0, 0.0))
            if isinstance(b, BallType) and isinstance(a, scalar):
                return lambda a, b: implementation(make_ball(b, a, 0.0, 0.0), b)
            return implementation if isinstance(a, BallType) and a == b else None

        if isinstance(target, str):
            overload_method(BallType, target, jit_options=_OPTIONS, strict=False)(
                select_implementation
            )
        else:
            for function in filter(None, (target, _IN_PLACE.get(target))):
                overload(function, jit_options=_OPTIONS, strict=False)(select_implementation)
        return jit_inline(implementation)

    return register
