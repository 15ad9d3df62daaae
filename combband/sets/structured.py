"""Action sets that project without enumerating actions, and decompose on demand."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.typing import FloatArray
from combband.exceptions import ProjectionError
from combband.io.dataframes import to_item_vector
from combband.sets.base import ActionSet, Mixture, Solution
from combband.solvers.sampling.decomposition import Decomposition

_MAX_DENSE_ENTRIES = 2**24
_MAX_RESIDUAL_MASS = 5e-12  # the rest of the guarantee is left to the projection


class StructuredActionSet(ActionSet):
    """An action set with its own oracle, solver and decomposition algorithm."""

    @abstractmethod
    def _project_entropic(self, theta: FloatArray, start: Solution | None) -> Solution:
        """Minimise under negentropy."""

    @abstractmethod
    def _decompose_solution(self, solution: Solution) -> Decomposition:
        """Decompose a result of this set's own solver."""

    def best_action(self, loss: ArrayLike) -> FloatArray:
        """Return an action of least total loss, up to the rounding of its sum."""
        cost = to_item_vector(loss, self.items, "The loss")[self.free]
        if not len(cost):
            return self.fixed.copy()
        return self.insert_fixed_items(
            self.find_best_free_action(cost / 2.0**64 if np.abs(cost).max() > 1e280 else cost)
        )

    def create_warm_start(self, x: FloatArray) -> Solution:
        """Return a warm start from `x`, which is approximately in the hull."""
        return self._project_entropic(np.log(np.maximum(x, 1e-12)), None)

    def decompose(self, solution: Solution) -> Mixture:
        """Return `solution` as a mixture of actions; see `ActionSet.decompose`."""
        members, log_weights, residual_mass = self._decompose_solution(solution)
        if not residual_mass <= _MAX_RESIDUAL_MASS:
            raise ProjectionError(
                f"decompose() failed: the relative residual mass is {residual_mass:.1e}, and the "
                f"tolerance is {_MAX_RESIDUAL_MASS:.0e}."
            )
        is_member, shape = members >= 0, (len(members), len(self.free))
        if shape[0] * shape[1] <= _MAX_DENSE_ENTRIES:
            vertices = np.zeros(shape, np.uint8)
            vertices[is_member.nonzero()[0], members[is_member]] = 1
            return Mixture(vertices, log_weights)
        from scipy.sparse import csr_array

        entries = np.ones(is_member.sum(), np.uint8), (is_member.nonzero()[0], members[is_member])
        return Mixture(csr_array(entries, shape=shape), log_weights)

    def _build_solution(self, log_x: FloatArray, error: float, state: object) -> Solution:
        # Up to a vector orthogonal to the hull, each gradient entry is within `error` of 0.
        return Solution(log_x, 2 * self.m * error, error, state=state)
