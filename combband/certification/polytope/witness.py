"""Witnesses for the checker and the pricers, and corrections to a mixture. Untrusted."""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.certification.polytope.checker import (
    Simplex,
    multiply_matrices,
    transpose_matrix,
)
from combband.certification.polytope.gradient import (
    MIN_EXPONENT,
    get_power_of_two,
)

_MAX_CANDIDATE_COUNT = 2**12
_LOG_2 = math.log(2)


@jit_internal
def invert_jacobian(
    directions: FloatArray, scaled_directions: FloatArray, curvature: FloatArray
) -> FloatArray:
    """Return the inverse of P K E'. It is positive definite up to scaling, so needs no pivoting."""
    k = len(directions)
    matrix = multiply_matrices(
        transpose_matrix(scaled_directions, curvature),
        transpose_matrix(directions, np.ones(len(curvature))),
    )
    row = np.empty(k)
    for j in range(k):
        reciprocal, matrix[j, j] = 1 / matrix[j, j], 1.0
        for i in range(k):
            row[i] = matrix[j, i] * reciprocal
        for l in range(k):
            factor, matrix[l, j] = matrix[l, j], 0.0
            for i in range(k):
                matrix[l, i] -= factor * row[i]
        for i in range(k):
            matrix[j, i] = row[i]
    return matrix


@jit_internal
def set_weight(simplex: Simplex, v: int, log_weight: float, exponent: int) -> None:
    """Set weight v to exp(log_weight) 2^exponent, or to 0 if that is NaN or out of range."""
    simplex.mantissas[v], simplex.exponents[v] = 0.0, 0
    if abs(log_weight) < -MIN_EXPONENT / 2:
        shift = math.floor(log_weight / _LOG_2)
        simplex.mantissas[v] = min(max(math.exp(log_weight - shift * _LOG_2), 1.0), 2.0)
        simplex.exponents[v] = exponent + shift


@jit_internal
def apply_step(
    simplex: Simplex, edge_exponents: IndexArray, changes: FloatArray, is_linear: bool
) -> None:
    """Add `changes` to the weights, clipping them at 0.

    Unless `is_linear`, a weight that dominates an item moves along log w, as a logarithmic f' does.
    """
    for v in range(len(changes)):
        exponent = min(simplex.exponents[v] - edge_exponents[v], 0)
        weight = simplex.mantissas[v] * get_power_of_two(exponent)
        if is_linear or weight < 1:
            log_weight = math.log(weight + changes[v])
        else:
            log_weight = math.log(weight) + changes[v] / weight
        set_weight(simplex, v, log_weight, edge_exponents[v])


def separate_scales(
    vertices: BitArray, log_weights: FloatArray, reference_index: int, has_barrier: bool
) -> FloatArray:
    """Combine the edges into directions, each 0 on the items of higher curvature than its pivot."""
    reference = vertices[reference_index]
    edges = np.delete(vertices, reference_index, axis=0) - reference.astype(float)
    weights = np.delete(log_weights, reference_index)[:, None]
    log_distances = np.where(edges != 0, weights, -np.inf).max(axis=0, initial=-1e300)
    priorities = np.where(reference == 0, -log_distances, -log_distances * has_barrier / 2)
    combinations = compute_integer_basis(edges, priorities)[0]
    is_exact = np.abs(combinations).max(initial=0) * (len(edges) ** 2 + 1) <= 2**52
    return combinations if is_exact else np.eye(len(edges))


@jit_cached
def compute_integer_basis(
    edges: FloatArray, priorities: FloatArray
) -> tuple[FloatArray, IndexArray, float]:
    """Return M', pivot items and a scale, such that M `edges` is scale times I on those items.

    This is Bareiss's fraction-free elimination, with pivots of the highest possible priority.
    Rounding to integers keeps it exact while the minors are well under 2^53.
    """
    k, d = edges.shape
    tableau, pivots, scale = np.zeros((k, d + k)), np.zeros(k, np.int64), 1.0
    for j in range(k):
        tableau[j, d + j] = 1.0
        for i in range(d):
            tableau[j, i] = edges[j, i]
    for j in range(k):
        row, priority = j, -1.0
        for l in range(j, k):
            for i in range(d):
                if tableau[l, i] != 0 and priorities[i] > priority:
                    row, pivots[j], priority = l, i, priorities[i]
        sign = math.copysign(1.0, tableau[row, pivots[j]])
        for i in range(d + k):
            tableau[row, i], tableau[j, i] = tableau[j, i], sign * tableau[row, i]
        pivot = tableau[j, pivots[j]]
        for l in range(k):
            factor = tableau[l, pivots[j]]
            for i in range(d + k if l != j else 0):
                tableau[l, i] = np.rint((pivot * tableau[l, i] - factor * tableau[j, i]) / scale)
        scale = pivot
    combinations = np.empty((k, k))
    for j in range(k):
        for l in range(k):
            combinations[l, j] = tableau[j, d + l]
    return combinations, pivots, scale


def select_independent_actions(vertices: BitArray, candidates: BitArray) -> BitArray:
    """Return candidates that extend `vertices` to an affine basis of both, up to rounding."""
    candidates = candidates[:: 1 + len(candidates) // _MAX_CANDIDATE_COUNT]
    basis = np.linalg.qr((vertices[1:] - vertices[0].astype(float)).T).Q
    residuals = candidates - vertices[0].astype(float)
    residuals -= residuals @ basis @ basis.T
    selected = []
    for _ in range(vertices.shape[1] + 1 - len(vertices)):
        norms = np.linalg.norm(residuals, axis=1)
        if norms[index := np.argmax(norms)] < 1e-8:
            break
        direction = residuals[index] / norms[index]
        residuals -= np.outer(residuals @ direction, direction)
        selected.append(index)
    return candidates[selected]
