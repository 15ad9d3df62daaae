"""Call a large compiled function by its address.

Numba copies a function into each compiled caller, and into that one's callers, and optimises it
again every time. Between a solver and a learner's loop there are six such layers.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from combband._jit.decorators import jit_cached


def jit_indirect[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_cached`, but compiled once however many compiled functions call it."""

    @wraps(function)
    def call_compiled(*arguments: Any) -> Any:
        return compiled(*arguments)

    compiled = call_compiled.__wrapped__ = jit_cached(function)

    def define_call(context: Any, arguments: Any) -> Any:
        argument_types = tuple(map(types.unliteral, arguments))
        result = _compile_overload(call_compiled, argument_types).signature.return_type
        return result(types.Tuple.from_types(argument_types)), partial(_emit_call, call_compiled)

    call = intrinsic(define_call)
    overload(call_compiled)(lambda *arguments: lambda *arguments: call(arguments))
    return cast(Function, call_compiled)


def _compile_overload(wrapper: Any, argument_types: tuple[Any, ...]) -> Any:
    wrapper.__wrapped__.compile(argument_types)
    return wrapper.__wrapped__.overloads[argument_types]


def _get_address(wrapper: Any, argument_types: tuple[Any, ...]) -> int:
    compile_result = _compile_overload(wrapper, argument_types)
    return int(compile_result.library.get_pointer_to_function(compile_result.fndesc.llvm_func_name))


def _emit_call(wrapper: Any, context: Any, builder: Any, signature: Any, packed: Any) -> Any:
    """Emit the call. A caller may be loaded from disk, so it looks up the address on first use."""
    argument_types, convention = tuple(signature.args[0]), context.call_conv
    cached_address = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "address")
    cached_address.linkage, cached_address.initializer = "internal", cgutils.voidptr_t(None)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(cached_address))):
        python = context.get_python_api(builder)
        gil_state = python.gil_ensure()
        address_getter = python.unserialize(
            python.serialize_object(partial(_get_address, wrapper, argument_types))
        )
        address = python.call_function_objargs(address_getter, ())
        python.decref(address_getter)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
            python.gil_release(gil_state)
            convention.return_exc(builder)
        builder.store(python.long_as_voidptr(address), cached_address)
        python.decref(address)
        python.gil_release(gil_state)
    pointer = convention.get_function_type(signature.return_type, argument_types).as_pointer()
    status, result = convention.call_function(
        builder,
        builder.bitcast(builder.load(cached_address), pointer),
        signature.return_type,
        argument_types,
        cgutils.unpack_tuple(builder, packed[0]),
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result
