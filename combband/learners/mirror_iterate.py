"""The iterate of OSMD and FTRL: the point of the hull that is the mean of the next action."""

import math
from typing import Any, NamedTuple

import numpy as np

from combband._jit.compiled_potential import CompiledPotential, compile_potential
from combband._jit.decorators import jit_internal
from combband._utils.typing import BitArray, FloatArray
from combband.exceptions import ProjectionError
from combband.potentials import Potential
from combband.sets.base import ActionSet
from combband.solvers.cores import Core

# The maximum estimated error of an iterate, for learners with a regret bound and without one.
TOLERANCE, LOOSE_TOLERANCE = 1e-9, 1e-3
# A kernel holds addresses in this process, so an iterate is pickled with its potential instead.
_POTENTIALS_BY_KERNEL: dict[CompiledPotential, Potential] = {}


class Iterate(NamedTuple):
    """The minimiser x of F(x) - <theta, x>, stored as log x: ordinary runs go below 1e-300."""

    core: Core
    kernel: CompiledPotential
    tolerance: float
    theta: FloatArray
    log_x: FloatArray
    estimate: FloatArray

    def view(self) -> dict[str, FloatArray]:
        """Return the last loss estimate and log x."""
        return {"estimate": self.estimate, "log_x": self.log_x}

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_iterate, (self.core, _POTENTIALS_BY_KERNEL[self.kernel], *self[2:])


def _create_iterate(core: Core, potential: Potential, *other_fields: Any) -> Iterate:
    kernel = compile_potential(potential)
    _POTENTIALS_BY_KERNEL[kernel] = potential
    return Iterate(core, kernel, *other_fields)


def make_initial_iterate(
    core: Core, actions: ActionSet, potential: Potential, tolerance: float
) -> Iterate:
    """Return the minimiser of F over the hull; raise ProjectionError if it misses `tolerance`."""
    theta, log_x, estimate = np.zeros((3, len(actions.free)))
    if not core.project(theta, compile_potential(potential), log_x) <= tolerance:
        raise ProjectionError(
            f"Minimising the {potential.name} potential on {actions} did not converge to "
            f"tolerance={tolerance:g}."
        )
    return _create_iterate(core, potential, tolerance, theta, log_x, estimate)


@jit_internal
def estimate_losses(iterate: Iterate, action: BitArray, losses: FloatArray) -> bool:
    """Write the importance-weighted Yhat_i = A_i y_i / x_i. Return whether any is positive."""
    has_positive_estimate = False
    for i in range(len(action)):
        iterate.estimate[i] = 0.0
        if action[i] * losses[i] > 0:
            iterate.estimate[i], has_positive_estimate = (
                losses[i] * math.exp(-iterate.log_x[i]),
                True,
            )
    return has_positive_estimate


@jit_internal
def update_iterate(iterate: Iterate) -> bool:
    """Recompute x from theta. Return whether its estimated error is within the tolerance."""
    return iterate.core.project(iterate.theta, iterate.kernel, iterate.log_x) <= iterate.tolerance
