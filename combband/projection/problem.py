"""The exact, validated input of a projection."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from combband._jit.compiled_potential import BARRIER_EPSILON
from combband._jit.decorators import jit_cached
from combband._utils.typing import BallArray, FloatArray
from combband.io.dataframes import to_item_vector
from combband.potentials import NEGENTROPY, Potential
from combband.sets.base import ActionSet
from combband.sets.product import Product

# The limit on |f'(y)|, which leaves a margin for sums in float64.
_MAX_THETA = 1e305
_FLOAT64 = np.dtype(np.float64)
_LOG_MAX_THETA = math.log(_MAX_THETA)


class ProjectionProblem(NamedTuple):
    """The problem min F(x) - <f'(y), x> over the hull. `point` is y or log y on the free items."""

    actions: ActionSet
    potential: Potential
    point: FloatArray
    is_log: bool

    def compute_theta(self) -> tuple[FloatArray, bool]:
        """Return (f'(y), True) in float64, or (a rescaled or clipped f'(y), False) on overflow."""
        if self.potential is NEGENTROPY and not self.is_log:
            return np.log(self.point), True
        if self.potential is NEGENTROPY and _is_in_range(self.point):
            return self.point, True
        with np.errstate(all="ignore"):
            if (log_scale := self.compute_log_scale()) > 1:
                log_y = (self.point if self.is_log else np.log(self.point)) / log_scale
                return self.potential.regularise_barrier(BARRIER_EPSILON).slope(
                    np.exp(log_y), log_y
                ), False
            theta = self._evaluate_gradient(self.point)
        if _is_in_range(theta):
            return theta, True
        return np.clip(theta, -_MAX_THETA, _MAX_THETA), False

    def compute_log_scale(self) -> float:
        """Return the divisor of log y, at least 1, that keeps y^-power in the float64 range."""
        if self.potential.power <= 0:
            return 1.0
        min_log_y = self.point.min() if self.is_log else math.log(self.point.min())
        return max(float(-min_log_y) * max(self.potential.power, 1) / _LOG_MAX_THETA, 1.0)

    def enclose_theta(self) -> BallArray:
        """Return balls that contain f'(y), at the current precision."""
        from flint import arb

        return self._evaluate_gradient(np.array([arb(value) for value in self.point.tolist()]))

    def split_by_factor(self) -> list[ProjectionProblem]:
        """Return one problem for each factor of a `Product`, and none for any other set."""
        parts = self.actions.parts if isinstance(self.actions, Product) else []
        return [
            self._replace(actions=factor, point=self.point[indices]) for factor, indices in parts
        ]

    def _evaluate_gradient(self, point: Any) -> Any:
        if self.is_log:
            return self.potential.slope(np.exp(point), point)
        return self.potential.slope(point, np.log(point))


def build_problem(
    actions: ActionSet, potential: Potential, y: ArrayLike | None, log_y: ArrayLike | None
) -> ProjectionProblem:
    """Validate `y` or `log_y` against `actions` and the domain of `potential`."""
    if not isinstance(actions, ActionSet):
        raise TypeError(
            f"actions must be an ActionSet such as Explicit(rows), got {type(actions).__name__}."
        )
    if y is None and log_y is not None:
        point = _select_free_items(actions, _copy_point(log_y, actions, "log_y"))
        return _require_in_domain(ProjectionProblem(actions, potential, point, True))
    if y is None or log_y is not None:
        raise TypeError(
            f"Pass exactly one of y and log_y, got {'neither' if y is None else 'both'}."
        )
    point = _copy_point(y, actions, "The point")
    free_point = _select_free_items(actions, point)
    # y may be 0 on an item that no action contains, as a projection is.
    if potential.is_legendre_at_zero and point.min() <= 0:
        is_used = actions.insert_fixed_items(np.ones(len(free_point))) == 1
        is_outside_domain = np.where(is_used, point <= 0, point < 0)
        if is_outside_domain.any():
            i = np.argmax(is_outside_domain)
            raise ValueError(
                f"The {potential.name} potential needs a positive point, but y at "
                f"index {i} is {point[i]}."
            )
    return _require_in_domain(ProjectionProblem(actions, potential, free_point, False))


def _copy_point(values: ArrayLike, actions: ActionSet, name: str) -> FloatArray:
    # On small sets the general conversion costs more than the solve, so a plain vector skips it.
    if type(values) is np.ndarray and values.dtype == _FLOAT64 and values.shape == (actions.d,):
        point = values.copy()
        if _is_in_range(point):
            return point
    return to_item_vector(values, actions.items, name)


@jit_cached
def _is_in_range(values: FloatArray) -> bool:
    """Return whether every entry is at most _MAX_THETA in magnitude, and so not NaN."""
    count = 0
    for i in range(len(values)):
        count += abs(values[i]) <= _MAX_THETA
    return count == len(values)


def _select_free_items(actions: ActionSet, values: FloatArray) -> FloatArray:
    return values if len(actions.free) == actions.d else values[actions.free]


def _require_in_domain(problem: ProjectionProblem) -> ProjectionProblem:
    actions, potential, point, is_log = problem
    if potential.barrier:
        is_outside_domain, requirement = point >= (0 if is_log else 1), "a point below 1"
    elif potential.always_certify:
        is_outside_domain = np.array([not t.is_finite() for t in problem.enclose_theta()])
        requirement = "a point in its domain"
    else:
        return problem
    if np.any(is_outside_domain):
        i = np.argmax(is_outside_domain)
        raise ValueError(
            f"The {potential.name} potential needs {requirement}, but "
            f"{'log y' if is_log else 'y'} at index {actions.free[i]} is {point[i]}."
        )
    return problem
