"""Enclose the minimiser on the affine hull of a mixture, by Krawczyk's method. Trusted.

The notation continues that of `gradient`: g is the gradient at the mean x, and K = diag(curvature).
The k rows of E are directions, integer combinations of the edges that a witness chooses. Direction
j has the unit s_j, the least unit of the items that it moves. A step u along the directions then
changes x by t = P'u units, where P[j, i] = E[j, i] s_j / unit_i is small, whatever the range of x.

Existence. The point z = x + t minimises the objective on the affine hull if its gradient
n = g + K t + remainder has E n = 0. For any matrix C, let Y = C E and consider the map

    u -> u - Y n = -Y g + (I - Y K P') u - Y remainder.

If it maps the box |u| <= U into its interior, it has a fixed point (Brouwer), and I - Y K P' has
norm under 1. So C is invertible, the directions span the edges, and E n = 0 there.

Optimality. Suppose that no action has a lower cost under n than the mixture's actions, which all
have the same; `pricing` proves that. If z has nonnegative weights, it is the projection x*.
Otherwise let x' be the point with z's negative weights raised to 0. Then <n, x* - x'> >= 0, and
the optimality of x* gives <f'(x*) - f'(y), x' - x*> >= 0. Their sum is

    sum_i (f'(x*_i) - f'(z_i)) (x*_i - x'_i) <= 0.

A term is negative only if x*_i is between z_i and x'_i, and is then at least -f'' (x'_i - z_i)^2.
So no term exceeds W, the sum of those, and x*_i is within |x'_i - z_i| + sqrt(W / f'') of z_i.
A saturated item has x'_i = 1 and z_i = 1 - unit. Its term is at least -(gamma + unit / 4) unit,
which is the same bound, with f'' taken at z_i.

Rounding. A sum of n products errs by at most `bound_rounding(n)` times the sum of their
magnitudes, plus underflows. A sum of nonnegative terms errs by under 2^-20 of itself, since
k + d < 2^30, and SAFETY absorbs that. It also absorbs the change of f'' by under 0.7% within
three times MAX_STEP of the distance to the boundary of its domain.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.ball_types import jit_inline, make_ball
from combband._jit.decorators import jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, make_zero
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    LOG_BARRIER_KIND,
    NEGENTROPY_KIND,
)
from combband.certification.polytope.gradient import (
    MIN_EXPONENT,
    MIN_REFERENCE_WEIGHT,
    Linearisation,
    get_power_of_two,
)

SAFETY = 1.02
MAX_STEP = 1e-3
_UNDERFLOW = 1e-290  # exceeds the underflows of any sum


class Simplex(NamedTuple):
    """A mixture in the form that `gradient` describes."""

    reference: BitArray
    edges: FloatArray
    mantissas: FloatArray
    exponents: IndexArray


class NewtonStep(NamedTuple):
    """The fixed point u is within `radius` of `centre`, if `bound` is finite.

    The radius also covers the rounding of a dot product with `centre`.
    """

    centre: FloatArray
    radius: FloatArray
    bound: float  # U
    remainder: FloatArray  # bounds the remainder of each item, in units of its curvature


@jit_inline
def bound_rounding(term_count: int) -> float:
    """Return twice the relative error bound of a dot product and a few more operations."""
    return (term_count + 8) * 2.0**-52


@jit_internal
def multiply_matrices(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return left' right. It is faster if `left` is sparse."""
    product = np.zeros((left.shape[1], right.shape[1]))
    for j in range(len(left)):
        for i in range(left.shape[1]):
            factor = left[j, i]
            if factor != 0:
                for l in range(right.shape[1]):
                    product[i, l] += factor * right[j, l]
    return product


@jit_internal
def _bound_product(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Return |matrix|' |vector|, with an allowance for underflow."""
    product = np.full(matrix.shape[1], _UNDERFLOW)
    for j in range(len(matrix)):
        factor = abs(vector[j])
        for i in range(len(product)):
            product[i] += abs(matrix[j, i]) * factor
    return product


@jit_internal
def transpose_matrix(matrix: FloatArray, row_factors: FloatArray) -> FloatArray:
    """Return the transpose of `matrix`, with its row i multiplied by row_factors[i]."""
    result = np.empty((matrix.shape[1], len(matrix)))
    for i in range(len(result)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i] * row_factors[i]
    return result


@jit_internal
def is_simplex_valid(simplex: Simplex) -> bool:
    """Return whether the weights meet the requirements of `linearise_objective`."""
    total = 0.0
    for v in range(len(simplex.edges)):
        mantissa, exponent = simplex.mantissas[v], simplex.exponents[v]
        if not ((mantissa == 0 or 1 <= mantissa <= 2) and MIN_EXPONENT <= exponent <= 0):
            return False
        total += mantissa * get_power_of_two(exponent)
    return len(simplex.edges) < 2**20 and total <= 1 - 2 * MIN_REFERENCE_WEIGHT


@jit_internal
def combine_edges(combinations: FloatArray, edges: FloatArray) -> FloatArray:
    """Return combinations' edges; or NaN, unless that and any sum of k + 1 rows are exact."""
    k, directions = len(edges), multiply_matrices(combinations, edges)
    for j in range(k):
        for l in range(k):
            if not is_small_integer(combinations[j, l], k):
                directions.fill(math.nan)
                return directions
    return directions


@jit_inline
def is_small_integer(value: float, k: int) -> bool:
    """Return whether `value` is an integer, of which k^2 + 1 sum to at most 2^52."""
    return abs(value) * (k * k + 1) <= 2.0**52 and value == np.rint(value)


@jit_internal
def scale_rows(rows: FloatArray, item_exponents: IndexArray) -> tuple[FloatArray, IndexArray]:
    """Return P, with factors under 2^-199 rounded to 0, and the exponents of the units s."""
    scaled, exponents = np.empty(rows.shape), np.empty(len(rows), np.int64)
    for j in range(len(rows)):
        exponent = 0
        for i in range(len(item_exponents)):
            exponent = min(exponent, item_exponents[i] if rows[j, i] != 0 else 0)
        for i in range(len(item_exponents)):
            scaled[j, i] = rows[j, i] * get_power_of_two(min(exponent - item_exponents[i], 0))
        exponents[j] = exponent
    return scaled, exponents


@jit_internal
def enclose_newton_step(
    directions: FloatArray,
    scaled_directions: FloatArray,
    objective: Linearisation,
    inverse: FloatArray,
) -> NewtonStep:
    """Enclose the fixed point. `inverse` is C', and may be any k x k matrix."""
    k, d = directions.shape
    rounding, ones, curvature = bound_rounding(k + d), np.ones(max(k, d)), objective.curvature
    columns = transpose_matrix(directions, ones)
    solution = multiply_matrices(directions, inverse)  # Y', to within `rounding` |E'| |C'|

    # -Y g = -C (E g). The sums E g cancel, so they are accumulated in double-double.
    centre, residual_error = np.zeros(k), _bound_product(columns, objective.radius)
    for v in range(k):
        residual = make_zero(DOUBLE_DOUBLE)
        for i in range(d):
            if directions[v, i] != 0:
                gradient = make_ball(residual, objective.high[i], objective.low[i], 0.0)
                residual += gradient * directions[v, i]
        residual_error[v] = rounding * (residual_error[v] + abs(residual.high)) + residual.radius
        for l in range(k):
            centre[l] -= inverse[v, l] * residual.high
    radius = _bound_product(solution, objective.radius)
    centre_error, bound = _bound_product(inverse, residual_error), 1e-60
    for v in range(k):
        radius[v] += centre_error[v]
        bound = max(bound, 2 * (abs(centre[v]) + radius[v]))

    # In the box |t_i| <= reach_i U. With tau = |t_i| / distance_i, f'' changes by a factor within
    # (1 +- tau)^-2, so the remainder is under 2 tau K |t_i|. The term 2^-46 covers the errors of
    # K and of the entries of P that were rounded to 0.
    reach, remainder = _bound_product(scaled_directions, ones), np.empty(d)
    is_valid, nonlinearity = k + d < 2**30, np.empty(d)
    for i in range(d):
        reach[i] += 1
        tau = reach[i] * bound / objective.distance[i]
        is_valid &= 0 <= tau <= MAX_STEP and 1e-200 < curvature[i] < math.inf
        remainder[i] = (2 * tau + 2.0**-46) * reach[i] * bound
        nonlinearity[i] = curvature[i] * (2 * tau + 2.0**-46 + rounding) * reach[i]
        reach[i] = curvature[i] * reach[i] * (1 + 2 * tau)
    contraction = _bound_product(solution, nonlinearity)
    solution_error = _bound_product(inverse, _bound_product(columns, reach))
    defect = multiply_matrices(
        transpose_matrix(scaled_directions, curvature), solution
    )  # (Y K P')'
    for v in range(k):
        defect[v, v] -= 1
    defect_norms = _bound_product(defect, ones)
    for v in range(k):
        contraction[v] += defect_norms[v] + rounding * solution_error[v]
        radius[v] = SAFETY * (radius[v] + contraction[v] * bound + rounding * abs(centre[v]))
        is_valid &= SAFETY * (abs(centre[v]) + radius[v]) < bound
    return NewtonStep(centre, radius, bound if is_valid else math.inf, remainder)


@jit_internal
def enclose_weight_changes(
    combinations: FloatArray,
    direction_exponents: IndexArray,
    edge_exponents: IndexArray,
    step: NewtonStep,
) -> tuple[FloatArray, FloatArray]:
    """Return the centre and radius of each weight's change, in the unit of its edge."""
    k = len(combinations)
    centre, radius = np.zeros(k), np.full(k, 2.0**-100 * step.bound)  # for the factors rounded to 0
    for v in range(k):
        for j in range(k):
            if combinations[v, j] != 0:
                exponent = direction_exponents[j] - edge_exponents[v]
                power = get_power_of_two(-abs(exponent))
                factor = combinations[v, j] * (1 / power if exponent > 0 else power)
                centre[v] += factor * step.centre[j]
                radius[v] += abs(factor) * step.radius[j]
    return centre, radius


@jit_internal
def bound_shift(
    simplex: Simplex,
    scaled_edges: FloatArray,
    edge_exponents: IndexArray,
    centre: FloatArray,
    radius: FloatArray,
) -> FloatArray:
    """Bound |x' - z| in units, from `enclose_weight_changes`. It is 0 only if z is in the hull."""
    deficits, total_weight, total_deficit = np.zeros(len(centre)), 0.0, 0.0
    for v in range(len(centre)):
        mantissa, exponent = simplex.mantissas[v], simplex.exponents[v]
        weight = mantissa * get_power_of_two(min(exponent - edge_exponents[v], 0))  # rounded down
        if not weight + centre[v] >= SAFETY * radius[v]:
            deficits[v] = SAFETY * radius[v] - (weight + centre[v])
            total_deficit += deficits[v]
        unit = get_power_of_two(max(edge_exponents[v], -199))  # rounded up
        total_weight += mantissa * get_power_of_two(exponent)
        total_weight += SAFETY * (abs(centre[v]) + radius[v]) * unit
    shift = _bound_product(scaled_edges, deficits)
    for i in range(len(shift)):
        # The second term is for the factors rounded to 0.
        shift[i] = 0.0 if total_deficit == 0 else shift[i] + 2.0**-199 * total_deficit
        shift[i] = shift[i] if total_weight <= 1 - MIN_REFERENCE_WEIGHT else math.inf
    return shift


@jit_internal
def bound_error(
    kind: int,
    objective: Linearisation,
    scaled_directions: FloatArray,
    step: NewtonStep,
    shift: FloatArray,
    out: FloatArray,
) -> float:
    """Return the error bound of out[0] = x, or inf, provided that `pricing` succeeds.

    out[1] is log x, and the gradient n is within out[3] of out[2].
    """
    k, d = scaled_directions.shape
    change, radius = np.zeros(d), _bound_product(scaled_directions, step.radius)
    for j in range(k):
        for i in range(d):
            change[i] += scaled_directions[j, i] * step.centre[j]
    energy = 0.0  # W
    for i in range(d):
        if not (step.bound < math.inf and shift[i] / objective.distance[i] <= MAX_STEP):
            return math.inf
        shift[i] += objective.is_saturated[i]
        if shift[i] != 0:
            unit = math.ldexp(1.0, max(objective.exponents[i], -1000))
            energy += objective.curvature[i] * shift[i] * shift[i] * unit + _UNDERFLOW
    error_bound = 0.0
    for i in range(d):
        radius[i] += step.remainder[i]
        exponent, scaled_x = objective.exponents[i], objective.x[i] + change[i]
        x = out[0, i] = min(max(math.ldexp(scaled_x, max(exponent, -2000)), 0.0), 1.0)
        out[1, i] = math.log(x) if x > 1e-300 or exponent == 0 else math.log(scaled_x)
        out[1, i] += 0.0 if x > 1e-300 else exponent * math.log(2)
        correction = objective.curvature[i] * change[i]
        out[2, i] = objective.high[i] + correction
        out[3, i] = SAFETY * (objective.radius[i] + objective.curvature[i] * radius[i])
        out[3, i] += 2.0**-50 * (abs(objective.high[i]) + abs(correction)) + _UNDERFLOW

        error = (radius[i] + shift[i]) / (1.0 if kind == EUCLIDEAN_KIND else objective.x[i])
        if energy != 0:
            if kind in (EUCLIDEAN_KIND, LOG_BARRIER_KIND):
                modulus = 1.0  # a lower bound on f'', times x^2 if the error is relative
            else:
                modulus = x if kind == NEGENTROPY_KIND else math.sqrt(x) / 4
            error += math.sqrt(SAFETY * energy / modulus)
        if not (error <= MAX_STEP and abs(out[2, i]) + out[3, i] < 1e305 / d):
            return math.inf
        error_bound = max(error_bound, error)
    return SAFETY * error_bound + 2.0**-47
