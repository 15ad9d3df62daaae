"""Let compiled code call the methods of cores and players. Importing this module registers them.

numba has no methods on NamedTuples. Each name below is attached to every NamedTuple in the process,
and resolves to the compiled method of the instance's class.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from numba import types
from numba.extending import is_jitted, overload_method

from combband._jit.decorators import jit_internal

# A wrapper that only forwards its arguments need not count references to their arrays.
_INLINE_OPTIONS = {"_nrt": False, "forceinline": True}


@cache
def _compile_method(tuple_type: Any, name: str) -> Any:
    method = getattr(tuple_type.instance_class, name)
    if is_jitted(method):
        return method
    # A copy for each type, or numba would treat a core inside another of its class as recursion.
    return jit_internal(
        FunctionType(
            method.__code__, method.__globals__, None, method.__defaults__, method.__closure__
        )
    )


def _register_method(name: str, jit_options: dict[str, bool]) -> Callable[[Any], Any]:
    decorator: Callable[[Any], Any] = overload_method(
        types.BaseNamedTuple, name, strict=False, jit_options=jit_options
    )
    return decorator


@_register_method("best", {})
def _resolve_best(core: Any, cost: Any, action: Any) -> Any:
    method = _compile_method(core, "best")
    return lambda core, cost, action: method(core, cost, action)


@_register_method("project", {})
def _resolve_project(core: Any, theta: Any, kernel: Any, log_x: Any) -> Any:
    method = _compile_method(core, "project")
    return lambda core, theta, kernel, log_x: method(core, theta, kernel, log_x)


@_register_method("sample", {})
def _resolve_sample(core: Any, log_x: Any, rng: Any, action: Any) -> Any:
    method = _compile_method(core, "sample")
    return lambda core, log_x, rng, action: method(core, log_x, rng, action)


@_register_method("select", _INLINE_OPTIONS)
def _resolve_select(player: Any, rng: Any, action: Any) -> Any:
    method = _compile_method(player, "select")
    return lambda player, rng, action: method(player, rng, action)


@_register_method("update", _INLINE_OPTIONS)
def _resolve_update(player: Any, rng: Any, action: Any, losses: Any) -> Any:
    method = _compile_method(player, "update")
    return lambda player, rng, action, losses: method(player, rng, action, losses)
