"""The decorators that compile functions with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

from combband._jit.disk_cache import enable_disk_cache
from combband._utils import log

# Numba compiles a function again for each literal integer argument; this cast prevents that.
cast_to_int64 = cast(Callable[[int], int], np.int64)

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": True}


def jit_cached[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. `disk_cache` decides whether it is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    enable_disk_cache(dispatcher, function)
    return cast(Function, dispatcher)


def jit_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code may call: without a wrapper it compiles faster."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def jit_no_refcount[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but inlined and without reference counting, so it cannot allocate."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS, "_nrt": False}
    return cast(Function, numba.njit(**options)(function))


def jit_reassociate[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but sums may be reassociated so that they vectorise."""
    options = {"no_cpython_wrapper": True, "fastmath": {"reassoc", "contract"}, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def jit_fma[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_internal`, but always inlined, and a * b + c may be a fused multiply-add."""
    options = {"no_cpython_wrapper": True, "fastmath": {"contract"}, "forceinline": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def jit_generic[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`, while Python still interprets it, on any number type."""
    register_jitable(error_model="numpy")(function)
    return function


def compile_for_arguments(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Return the `jit_cached` function compiled for the types of `arguments`.

    Calls to the result skip numba's dispatch, which on tuples costs more than a small round, and so
    skip every type check.
    """
    compiled: Callable[..., Any] = function.compile(tuple(map(numba.typeof, arguments)))
    return compiled


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Announces a long compilation. numba's compiler lock serialises the events."""

    _notice = log.WaitNotice("Compiling, which takes some seconds...", delay=2)

    def on_start(self, compile_event: Any) -> None:
        """Begin a wait, if the function is one of the package's."""
        if _is_package_function(compile_event):
            self._notice.start()

    def on_end(self, compile_event: Any) -> None:
        """End the wait that `on_start` began."""
        if _is_package_function(compile_event):
            self._notice.stop()


def _is_package_function(compile_event: Any) -> bool:
    return str(compile_event.data["dispatcher"].py_func.__module__).startswith("combband.")


event.register("numba:compile", _CompilationListener())
