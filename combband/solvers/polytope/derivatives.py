"""Directional derivatives along the rows of a tableau."""

import math

from combband._jit.compiled_potential import CompiledPotential, evaluate_formula
from combband._jit.decorators import jit_internal, jit_reassociate
from combband._utils.typing import FloatArray
from combband.solvers.primitives.double_double import EPS

# The rows of `item_data`, which has one column per item.
THETA, GRADIENT, ROUNDING, SENSITIVITY = range(4)


@jit_internal
def evaluate_gradient(
    potential: CompiledPotential, log_x: FloatArray, item_data: FloatArray, log_h: FloatArray
) -> None:
    """Store f'(x), its rounding error in units of EPS, and the error in x per unit error in f'."""
    gradient, log_curvature, power = potential
    for i in range(len(log_x)):
        x = math.exp(log_x[i])
        item_data[GRADIENT, i] = evaluate_formula(gradient, x, log_x[i])
        log_h[i] = evaluate_formula(log_curvature, x, log_x[i])
        if power < 0:
            item_data[ROUNDING, i], item_data[SENSITIVITY, i] = 4.0, math.exp(-log_h[i])
        else:
            scaled_curvature = math.exp(log_h[i] + log_x[i])
            item_data[ROUNDING, i] = max(
                scaled_curvature * (4 - log_x[i]), abs(item_data[GRADIENT, i])
            )
            # Below e^-700 the relevant error is the relative error of log x.
            item_data[SENSITIVITY, i] = 1 / scaled_curvature / max(1.0, -log_x[i] / 700)


@jit_reassociate
def _compute_row_sums(
    tableau: FloatArray, j: int, item_data: FloatArray
) -> tuple[float, float, float, float]:
    theta_sum = theta_magnitude = gradient = gradient_rounding = 0.0
    for i in range(item_data.shape[1]):
        theta_sum += tableau[j, i] * item_data[THETA, i]
        theta_magnitude += abs(tableau[j, i] * item_data[THETA, i])
        gradient += tableau[j, i] * item_data[GRADIENT, i]
        gradient_rounding += abs(tableau[j, i]) * item_data[ROUNDING, i]
    return theta_sum, theta_magnitude, gradient, gradient_rounding


@jit_internal
def compute_directional_derivative(
    tableau: FloatArray, j: int, item_data: FloatArray
) -> tuple[float, float]:
    """Return the derivative along row j, and its rounding noise.

    Large entries of theta that cancel are treated as tied, so that they do not absorb small ones.
    """
    theta_sum, theta_magnitude, gradient, gradient_rounding = _compute_row_sums(
        tableau, j, item_data
    )
    if abs(theta_sum) < 1e-6 * theta_magnitude and theta_magnitude > 1e3 * gradient_rounding:
        theta_sum, theta_magnitude, ceiling = 0.0, 0.0, math.inf
        for _ in range(item_data.shape[1]):
            largest = 0.0
            for i in range(item_data.shape[1]):
                if tableau[j, i] != 0 and largest < abs(item_data[THETA, i]) < ceiling:
                    largest = abs(item_data[THETA, i])
            if largest == 0:
                break
            for i in range(item_data.shape[1]):
                if largest / 2 <= abs(item_data[THETA, i]) <= largest:
                    theta_sum += tableau[j, i] * item_data[THETA, i]
                    theta_magnitude += abs(tableau[j, i] * item_data[THETA, i])
            if abs(theta_sum) < 64 * EPS * theta_magnitude:
                theta_sum = theta_magnitude = 0.0
            ceiling = largest / 2
    return gradient - theta_sum, EPS * (gradient_rounding + theta_magnitude)
