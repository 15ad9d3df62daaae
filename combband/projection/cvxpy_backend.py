"""The cvxpy back end. Its solutions are accurate to about 1e-4, and often slightly negative."""

import warnings
from threading import Lock
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np

from combband._utils.typing import FloatArray
from combband.exceptions import ProjectionError
from combband.potentials import Potential
from combband.sets.base import ActionSet

# Conic solvers fail on costs much larger than this, so larger ones are clipped.
_MAX_COST = 1e4
_MODEL_CACHE: WeakKeyDictionary[ActionSet, dict[Potential, ConicModel]] = WeakKeyDictionary()
_MODEL_LOCK = Lock()  # a cached model stores theta and x during a solve


class ConicModel:
    """The problem min F(x) - <theta, x> over the hull, compiled once with theta a parameter."""

    def __init__(self, actions: ActionSet, potential: Potential) -> None:
        self.x, constraints = actions.hull(cp)
        self.theta = cp.Parameter(len(actions.free))
        objective = potential.model(cp, self.x) - self.theta @ self.x
        self.problem = cp.Problem(cp.Minimize(objective), constraints)

    def solve_projection(self, theta: FloatArray, solver: str) -> FloatArray | None:
        """Return the x that `solver` finds for `theta`, or None if it fails."""
        self.theta.value = theta
        try:
            with warnings.catch_warnings(action="ignore"):  # inaccuracy warnings are expected
                self.problem.solve(solver=solver)
        except cp.SolverError:
            return None
        x = self.x.value
        return x if x is not None and np.isfinite(x).all() else None


def solve_with_cvxpy(actions: ActionSet, potential: Potential, theta: FloatArray) -> FloatArray:
    """Return the solution of Clarabel or, if that fails, of SCS, clipped to [0, 1]."""
    with _MODEL_LOCK:
        models = _MODEL_CACHE.setdefault(actions, {})
        if potential not in models:
            models[potential] = ConicModel(actions, potential)
        for solver in cp.CLARABEL, cp.SCS:
            x = models[potential].solve_projection(np.clip(theta, -_MAX_COST, _MAX_COST), solver)
            if x is not None:
                return np.asarray(x.clip(0, 1), dtype=float)
    raise ProjectionError(
        f"method='cvxpy' failed: neither Clarabel nor SCS returned a solution for "
        f"potential={potential.name!r}. Use method='auto'."
    )
