"""Compile a potential's formulas to C callbacks, which the solvers call by address."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from combband._jit.decorators import jit_generic
from combband._jit.disk_cache import enable_disk_cache
from combband.potentials import Formula, Potential, base

_FORMULA_SIGNATURE = numba.float64(numba.float64, numba.float64)

# The addresses of f' and log f'', and the power. Passing addresses lets one compiled solver
# handle every potential.
type CompiledPotential = tuple[int, int, float]
BARRIER_EPSILON = 2.0**-51  # about the rounding of x near 1


@cache
def compile_potential(potential: Potential) -> CompiledPotential:
    """Compile `potential` for the solvers, with any barrier at 1 regularised by BARRIER_EPSILON."""
    regularised = potential.regularise_barrier(BARRIER_EPSILON)
    slope, log_curvature = (
        _compile_formula(regularised.slope),
        _compile_formula(regularised.log_curvature),
    )
    return slope.address, log_curvature.address, float(potential.power)


@cache  # also keeps the code at each address alive
def _compile_formula(formula: Formula) -> Any:
    # numba.cfunc would compile at once, before the cache can be set.
    signature = _FORMULA_SIGNATURE.args, _FORMULA_SIGNATURE.return_type
    callback = CFunc(formula, signature, locals={}, options={"error_model": "numpy"})
    enable_disk_cache(callback, formula)
    callback.compile()
    return callback


def _define_evaluate_formula(typing_context: Any, address: Any, x: Any, log_x: Any) -> Any:
    """Call the compiled formula at `address` on (x, log_x)."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = numba.types.ExternalFunctionPointer(_FORMULA_SIGNATURE, get_pointer=None)
        target = builder.inttoptr(arguments[0], context.get_function_pointer_type(pointer))
        return builder.call(target, arguments[1:])

    return numba.float64(numba.int64, numba.float64, numba.float64), generate_code


evaluate_formula: Callable[[int, float, float], float] = intrinsic(_define_evaluate_formula)


# The formula of each gamma calls this function, so compiled code must know it.
compute_hybrid_slope = jit_generic(base.compute_hybrid_slope)
