"""Propose a bracket on the multiplier from a solver's answer, and run the checker. Untrusted."""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import FloatArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, Precision, make_zero
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    TSALLIS_KIND,
    PotentialCode,
    enclose_slope,
)
from combband.certification.error_bound import TOLERANCE
from combband.certification.msets.checker import (
    check_entropic,
    check_separable,
    enclose_offsets,
)

_TARGET_ERROR = 1e-12


@jit_internal
def _select_reference(point: FloatArray, log_x: FloatArray, log_limit: float) -> int:
    """Return the largest item with log x under `log_limit`; if it is tiny, the next larger."""
    below = above = -1
    for i in range(len(point)):
        if log_x[i] < log_limit:
            below = i if below < 0 or point[i] > point[below] else below
        else:
            above = i if above < 0 or point[i] < point[above] else above
    is_tiny = below < 0 or log_x[below] < -math.log(4 * len(point))
    return above if is_tiny and above >= 0 else below


@jit_cached
def bound_entropic_error(
    point: FloatArray, is_log: bool, m: int, at_most: bool, log_x: FloatArray, x: FloatArray
) -> float:
    """Return the error bound of the `x` that this writes, and make `log_x` match it."""
    index = _select_reference(point, log_x, 0.0)
    reference, scale = point[index], math.exp(log_x[index])
    error_bound = check_entropic(point, is_log, m, at_most, reference, scale, x)
    if at_most and error_bound == math.inf:  # the constraint on the sum may be inactive
        reference, scale = 0.0 if is_log else 1.0, 1.0
        error_bound = check_entropic(point, is_log, m, at_most, reference, scale, x)
    if error_bound < math.inf:
        log_reference, log_scale = reference if is_log else math.log(reference), math.log(scale)
        for i in range(len(x)):
            log_y = point[i] if is_log else math.log(point[i])
            log_x[i] = min(log_y - log_reference + log_scale, 0.0)
    return error_bound


@jit_internal
def _choose_width(potential: PotentialCode, log_x: FloatArray, reference_index: int) -> float:
    """Return the change of the multiplier that moves the most sensitive item by _TARGET_ERROR."""
    kind, gamma = potential
    if kind == EUCLIDEAN_KIND:
        return _TARGET_ERROR
    if kind != HYBRID_KIND:
        x = math.exp(log_x[reference_index])
        return _TARGET_ERROR / (2 * math.sqrt(x) if kind == TSALLIS_KIND else x)
    width: float = 1e-6 * gamma
    for t in log_x:
        x = math.exp(t)
        width = min(width, _TARGET_ERROR * (0.25 / math.sqrt(x) + gamma * x / (1 - x)))
    return width


@jit_cached
def bound_separable_error(
    precision: Precision,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    m: int,
    at_most: bool,
    log_x: FloatArray,
    x: FloatArray,
) -> float:
    """Write exp(log_x) to `x`, and return its error bound, or inf."""
    zero = make_zero(precision)
    index = _select_reference(point, log_x, -0.5 if potential[0] == HYBRID_KIND else 0.0)
    width = _choose_width(potential, log_x, index)
    multiplier = enclose_slope(potential, zero + log_x[index], True)
    for is_slack in (True, False):
        if is_slack and not (at_most and np.exp(log_x).sum() <= m):
            continue
        offsets, shift = enclose_offsets(zero, potential, point, is_log, -1 if is_slack else index)
        low, high = (zero - width, zero) if is_slack else (multiplier - width, multiplier + width)
        error_bound = check_separable(potential, offsets, shift, m, at_most, low, high, log_x, x)
        if error_bound <= TOLERANCE:
            return error_bound
    return math.inf


@jit_cached
def compute_recentred_theta(
    potential: PotentialCode, point: FloatArray, is_log: bool, reference_index: int
) -> FloatArray:
    """Return f'(y) minus its value at `reference_index`, with no cancellation error."""
    zero = make_zero(DOUBLE_DOUBLE)
    offsets = enclose_offsets(zero, potential, point, is_log, reference_index)[0]
    return np.array([float(offset) for offset in offsets])
