"""The interface of an action set to compiled code: a NamedTuple of arrays with three methods.

    @jit_cached
    def play_round(core, theta, kernel, log_x, rng, action):
        error = core.project(theta, kernel, log_x)
        core.sample(log_x, rng, action)

Numba compiles `play_round` once for each class of core, and caches the bundled ones on disk. A
core's class must be defined at module level. Its methods are plain Python that numba can compile,
and they call only `jit_cached` functions, so that Python can call them too.
"""

import weakref
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np

import combband._jit.method_dispatch  # noqa: F401
from combband._jit.compiled_potential import CompiledPotential
from combband._utils.typing import BitArray, FloatArray, IndexArray


class Core(Protocol):
    """An action set restricted to its free items, of which it has at least one.

    Results are written in place. A core stores its own warm start, so each run needs its own.
    """

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Find an action of minimum cost, up to rounding error.

        Parameters
        ----------
        cost
            A cost for each free item.
        action
            The output: a 0 or 1 for each free item.
        """

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Minimise F(x) - <theta, x> over the hull, warm-started from the last call.

        Parameters
        ----------
        theta
            The linear term, with an entry for each free item.
        kernel
            The potential F, as `compile_potential` returns it.
        log_x
            The output: the logarithm of the minimiser.

        Returns
        -------
        float
            The estimated error, or inf if the solver failed. The caller must check it, because the
            result is not refined.
        """

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action with mean x.

        Parameters
        ----------
        log_x
            The output of the last call to `project`.
        rng
            The random number generator.
        action
            The output: a 0 or 1 for each free item.
        """


_TARGETS: dict[int, Core] = {}


def _get_target(handle: IndexArray) -> Core:
    return _TARGETS[int(handle[0])]


class CallbackCore(NamedTuple):
    """A core that delegates to a Python object, in object mode."""

    handle: IndexArray

    def best(self, cost: FloatArray, action: BitArray) -> None:
        """Call the target's `best`."""
        handle = self.handle
        with numba.objmode():
            _get_target(handle).best(cost, action)

    def project(self, theta: FloatArray, kernel: CompiledPotential, log_x: FloatArray) -> float:
        """Call the target's `project`."""
        handle = self.handle
        with numba.objmode(error="float64"):
            error = _get_target(handle).project(theta, kernel, log_x)
        return error

    def sample(self, log_x: FloatArray, rng: np.random.Generator, action: BitArray) -> None:
        """Call the target's `sample`."""
        handle = self.handle
        with numba.objmode():
            _get_target(handle).sample(log_x, rng, action)

    def __reduce__(self) -> tuple[Any, ...]:
        return make_callback_core, (_get_target(self.handle),)  # a handle is valid in one process


def make_callback_core(target: Core) -> CallbackCore:
    """Wrap a Python object with the methods of `Core`, and keep it alive as long as the wrapper."""
    handle = np.array([id(target)], np.int64)
    _TARGETS[id(target)] = target
    weakref.finalize(handle, _TARGETS.pop, id(target))
    return CallbackCore(handle)
