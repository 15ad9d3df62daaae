"""Prove an error bound from a solver's mixture: `checker` on its face, and `pricing` off it.

Trusted. The mixture is not, nor is any result of `witness`.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_cached, jit_internal
from combband._utils.typing import BitArray, FloatArray
from combband.certification.arithmetic import FLOAT64, Precision
from combband.certification.arithmetic.potentials import HYBRID_KIND, PotentialCode
from combband.certification.error_bound import TOLERANCE, CheckerInput
from combband.certification.polytope.checker import (
    Simplex,
    bound_error,
    bound_shift,
    combine_edges,
    enclose_newton_step,
    enclose_weight_changes,
    is_simplex_valid,
    scale_rows,
)
from combband.certification.polytope.gradient import get_power_of_two, linearise_objective
from combband.certification.polytope.pricing import Pricer
from combband.certification.polytope.witness import (
    apply_step,
    invert_jacobian,
    select_independent_actions,
    separate_scales,
    set_weight,
)

_MAX_NEWTON_STEPS = 8
_MAX_EXTENSION_COUNT = 8
_SATURATED_LOG_WEIGHT = -70.0
_get_identity = lru_cache(8)(np.eye)


class CheckedMixture(NamedTuple):
    """A projection with its proved error bound, and the corrected mixture."""

    x: FloatArray
    log_x: FloatArray
    error_bound: float
    vertices: BitArray
    log_weights: FloatArray


def check_mixture(
    problem: CheckerInput,
    vertices: BitArray,
    log_weights: FloatArray,
    pricer: Pricer,
    precision: Precision,
) -> CheckedMixture | None:
    """Return the projection, if the mixture is close enough to it to prove the tolerance."""
    d, log_weights = len(problem.point), np.array(log_weights, float)
    if not (0 < len(vertices) <= d + 1 and vertices.shape == (*log_weights.shape, d)):
        return None
    vertices, out = np.ascontiguousarray(vertices), np.empty((4, d))
    has_barrier = problem.potential[0] == HYBRID_KIND
    for _ in range(_MAX_EXTENSION_COUNT):
        reference_index = int(log_weights.argmax())
        if precision is FLOAT64:
            combinations = _get_identity(len(vertices) - 1)
        else:
            combinations = separate_scales(vertices, log_weights, reference_index, has_barrier)
        error_bound = _enclose_face_minimiser(
            precision, *problem, vertices, log_weights, reference_index, combinations, out
        )
        if not error_bound <= TOLERANCE:
            return None
        violations = pricer.find_violations(vertices, reference_index, out[2], out[3])
        if violations is None:
            return None
        if not len(violations):
            if -np.inf in log_weights.tolist():
                is_used = log_weights > -np.inf
                vertices, log_weights = vertices[is_used], log_weights[is_used]
            return CheckedMixture(out[0], out[1], error_bound, vertices, log_weights)
        # In a degenerate solution, actions outside the affine hull tie. They join it with weight
        # 0, or with a tiny one where the hybrid potential's barrier needs it.
        added = select_independent_actions(vertices, violations)
        if not len(added):
            return None
        log_weight = _SATURATED_LOG_WEIGHT if has_barrier else -np.inf
        vertices = np.vstack([vertices, added])
        log_weights = np.append(log_weights, np.full(len(added), log_weight))
    return None


@jit_internal
def _build_simplex(vertices: BitArray, log_weights: FloatArray, reference_index: int) -> Simplex:
    k, d = len(vertices) - 1, vertices.shape[1]
    reference = vertices[reference_index]
    simplex = Simplex(reference, np.empty((k, d)), np.empty(k), np.empty(k, np.int64))
    for v in range(k):
        row = v + (v >= reference_index)
        set_weight(simplex, v, log_weights[row], cast_to_int64(0))
        for i in range(d):
            simplex.edges[v, i] = float(vertices[row, i]) - float(reference[i])
    return simplex


@jit_cached
def _enclose_face_minimiser(
    precision: Precision,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    vertices: BitArray,
    log_weights: FloatArray,
    reference_index: int,
    combinations: FloatArray,
    out: FloatArray,
) -> float:
    """Return the result of `bound_error`, which writes `out`. Correct `log_weights` to match it."""
    simplex = _build_simplex(vertices, log_weights, reference_index)
    reference, edges, mantissas, exponents = simplex
    directions, error_bound = combine_edges(combinations, edges), math.inf
    previous_bound = math.inf
    for _ in range(_MAX_NEWTON_STEPS):
        if not is_simplex_valid(simplex):
            return math.inf
        objective = linearise_objective(
            precision, potential, point, is_log, reference, edges, mantissas, exponents
        )
        scaled_edges, edge_exponents = scale_rows(edges, objective.exponents)
        scaled_directions, direction_exponents = scale_rows(directions, objective.exponents)
        inverse = invert_jacobian(directions, scaled_directions, objective.curvature)
        step = enclose_newton_step(directions, scaled_directions, objective, inverse)
        changes, radius = enclose_weight_changes(
            combinations, direction_exponents, edge_exponents, step
        )
        shift = bound_shift(simplex, scaled_edges, edge_exponents, changes, radius)
        error_bound = bound_error(potential[0], objective, scaled_directions, step, shift, out)
        apply_step(simplex, edge_exponents, changes, step.bound < math.inf)
        if error_bound <= TOLERANCE or previous_bound / 4 < step.bound < math.inf:
            break
        previous_bound = step.bound
    total = 0.0
    for v in range(len(edges)):
        log_weights[v + (v >= reference_index)] = math.log(mantissas[v]) + exponents[v] * math.log(
            2
        )
        total += mantissas[v] * get_power_of_two(min(exponents[v], 0))
    log_weights[reference_index] = math.log1p(-total)
    return error_bound
