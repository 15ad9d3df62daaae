"""Propose a bracket for each block from a solver's answer, and run the checker. Untrusted."""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import FloatArray, IndexArray
from combband.certification.arithmetic import DOUBLE_DOUBLE, FLOAT64, Precision, make_zero
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    NEGENTROPY_KIND,
    TSALLIS_KIND,
    PotentialCode,
    enclose_slope,
)
from combband.certification.error_bound import RELATIVE_FLOOR
from combband.certification.trees.checker import SATURATION_EXPONENT, Brackets, check_projection
from combband.certification.trees.ranks import build_minors

_TARGET_ERROR = 2e-12
_MAX_SATURATED_LOG_X = -1e-25  # a block with no smaller log x is a forest


@jit_internal
def _select_references(point: FloatArray, blocks: IndexArray, block_count: int) -> IndexArray:
    """Return an edge of each block with the largest `point`."""
    references = np.zeros(block_count, np.int64)
    for e in range(len(point)):
        if blocks[references[blocks[e]]] != blocks[e] or point[e] > point[references[blocks[e]]]:
            references[blocks[e]] = e
    return references


@jit_internal
def _balance_deficits(blocks: IndexArray, block_count: int, log_x: FloatArray) -> None:
    """Where a block's 1 - x are near the solver's resolution, scale them to match its small x."""
    small_masses, deficits = np.zeros(block_count), np.zeros(block_count)
    for e in range(len(log_x)):
        if log_x[e] < -1:
            small_masses[blocks[e]] += math.exp(log_x[e])
        else:
            deficits[blocks[e]] -= log_x[e]
    for e in range(len(log_x)):
        small_mass, deficit = small_masses[blocks[e]], deficits[blocks[e]]
        if log_x[e] >= -1 and 0 < deficit < 1e-20 and 0 < small_mass < 1e-20:
            log_x[e] *= max(small_mass, 1e-32) / deficit


@jit_internal
def _propose_brackets(
    potential: PotentialCode,
    point: FloatArray,
    blocks: IndexArray,
    block_count: int,
    log_x: FloatArray,
) -> Brackets:
    """Centre each bracket on the edge that moves most; no edge moves by over _TARGET_ERROR."""
    kind, gamma = potential
    low, high = np.empty(block_count), np.empty(block_count)
    keys, widths = np.empty(len(point) if kind == HYBRID_KIND else 0), np.empty(block_count)
    masses, scales = np.zeros(block_count), np.empty(block_count)
    for block in range(block_count):
        widths[block] = 1e-4 * gamma
    is_forest = np.ones(block_count, np.bool_)
    if kind == HYBRID_KIND:
        _balance_deficits(blocks, block_count, log_x)
    for e in range(len(keys)):
        is_forest[blocks[e]] &= log_x[e] >= _MAX_SATURATED_LOG_X
    for e in range(len(keys)):
        x = math.exp(log_x[e])
        complement = abs(math.expm1(log_x[e]))
        curvature = 0.25 / math.sqrt(x) + gamma * x / complement  # x f''
        masses[blocks[e]] += min(x, complement)
        widths[blocks[e]] = min(widths[blocks[e]], _TARGET_ERROR * curvature)
        # Every edge of a forest is saturated if that with the least y is.
        keys[e] = -point[e] if is_forest[blocks[e]] else x / curvature
    references = _select_references(keys if len(keys) else point, blocks, block_count)
    for block in range(block_count):
        t, width = log_x[references[block]], _TARGET_ERROR
        scales[block] = 0.125 / masses[block] if 0 < masses[block] < 0.01 else 1.0
        if kind == HYBRID_KIND:
            width = widths[block]
        elif kind == TSALLIS_KIND:
            width /= 2 * math.exp(t / 2)
        elif kind != NEGENTROPY_KIND and kind != EUCLIDEAN_KIND:
            width /= math.exp(t)
        slope = float(enclose_slope(potential, make_zero(FLOAT64) + t, True))
        low[block], high[block] = slope - width, slope + width
        if kind == HYBRID_KIND and is_forest[block]:  # the checker lowers `low` as needed
            low[block], high[block] = 1e300, (SATURATION_EXPONENT + 1) * gamma - 0.5
    return Brackets(references, low, high, scales)


@jit_cached
def bound_tree_error(
    precision: Precision,
    potential: PotentialCode,
    point: FloatArray,
    is_log: bool,
    ends: IndexArray,
    node_count: int,
    blocks: IndexArray,
    log_x: FloatArray,
    x: FloatArray,
) -> float:
    """Write exp(log_x) to `x`, and return its error bound, or inf.

    The bound says little about an x that underflows, so its `log_x` is recomputed from the bracket.
    """
    is_valid, minors = build_minors(ends, node_count, blocks)
    if not (is_valid and len(log_x) == len(point)):
        return math.inf
    kind, slopes = potential[0], np.empty(len(point))
    brackets = _propose_brackets(potential, point, blocks, len(minors.parents), log_x)
    error_bound = check_projection(
        make_zero(precision), potential, point, is_log, minors, brackets, log_x, x, slopes
    )
    for e in range(len(x) if error_bound < math.inf and kind != EUCLIDEAN_KIND else 0):
        if x[e] < RELATIVE_FLOOR and kind == NEGENTROPY_KIND:
            log_x[e] = slopes[e]
        elif x[e] < RELATIVE_FLOOR and kind != HYBRID_KIND:  # whose log_x the checker has verified
            log_x[e] = -math.log(-slopes[e]) * (2 if kind == TSALLIS_KIND else 1)
    return error_bound


@jit_cached
def compute_block_offsets(
    potential: PotentialCode, point: FloatArray, is_log: bool, blocks: IndexArray, keys: FloatArray
) -> FloatArray:
    """Return f'(y) minus its value at the block's largest key, with no cancellation error."""
    zero, references = make_zero(DOUBLE_DOUBLE), _select_references(keys, blocks, len(point))
    theta, offsets = (
        [enclose_slope(potential, zero + y, is_log) for y in point],
        np.empty(len(point)),
    )
    for e in range(len(point)):
        offsets[e] = float(theta[e] - theta[references[blocks[e]]])
    return offsets
