"""Find a witness for `bound_flow_error`, by Newton steps on its residuals. Nothing is trusted."""

import math
from collections.abc import Callable

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.certification.arithmetic import FLOAT64, Precision
from combband.certification.arithmetic.potentials import (
    EUCLIDEAN_KIND,
    HYBRID_KIND,
    NEGENTROPY_KIND,
    PotentialCode,
)
from combband.certification.error_bound import TOLERANCE, CheckerInput
from combband.certification.flows.backward_error import (
    MIN_MASS,
    Network,
    bound_flow_error,
    compute_stiffness,
)
from combband.solvers.flows.laplacian_elimination import (
    EliminationPattern,
    solve_potential_differences,
    split_exponential,
)
from combband.solvers.flows.newton_direction import build_spanning_tree
from combband.solvers.primitives.double_double import add_compensated

_MAX_STEPS = 6
_BUCKETS_PER_UNIT = 4  # of log conductance; a tree that is nearly heaviest suffices
_LOG_SHORT_CIRCUIT, _LOG_OPEN_CIRCUIT = 80.0, -1600.0  # the extreme log conductances
_MIN_POLISHED_COMPLEMENT = 1e-40  # the step in a smaller 1 - x is lost in its neighbours' slopes
_MAX_NODE_SUM_THETA = 1e9  # above this, node potentials lack the digits for negentropy


@jit_cached
def _compute_log_conductances(
    potential: PotentialCode, values: FloatArray, has_slack: BitArray, margin: float
) -> FloatArray:
    """Return -log f'' on each arc. A Euclidean arc is open if its slope is below -`margin`."""
    d, kind = values.shape[1], potential[0]
    log_conductances = np.empty(d + len(has_slack))
    for e in range(d):
        value = values[0, e]
        if kind == EUCLIDEAN_KIND:  # order the open arcs by their distance from closing
            value = 0.0 if value > -margin else -800 - math.log(1e-300 - value)
        elif kind != NEGENTROPY_KIND:
            is_complement = kind == HYBRID_KIND and value > -0.7
            mass = max(-math.expm1(value) if is_complement else math.exp(value), MIN_MASS)
            value = math.log(mass) - math.log(compute_stiffness(potential, mass, is_complement))
        log_conductances[e] = min(value, 2.0) if value > _LOG_OPEN_CIRCUIT else _LOG_OPEN_CIRCUIT
    for j in range(len(has_slack)):
        log_conductances[d + j] = _LOG_SHORT_CIRCUIT if has_slack[j] else 2 * _LOG_OPEN_CIRCUIT
    return log_conductances


@jit_cached
def _find_heavy_tree(
    network: Network,
    potential: PotentialCode,
    values: FloatArray,
    has_slack: BitArray,
    margin: float,
) -> tuple[IndexArray, IndexArray]:
    """Return the node order and parent arcs of a tree of high conductance, by a counting sort."""
    tails, heads, supply, _ = network
    log_conductances = _compute_log_conductances(potential, values, has_slack, margin)
    d, buckets, last_bucket = values.shape[1], np.empty(len(tails), np.int64), 1
    for e in range(d):
        buckets[e] = 1 + int((2 - log_conductances[e]) * _BUCKETS_PER_UNIT)
        last_bucket = max(last_bucket, buckets[e] + 1)
    for j in range(len(has_slack)):
        buckets[d + j] = 0 if has_slack[j] else last_bucket
    starts, sorted_arcs = np.zeros(last_bucket + 2, np.int64), np.empty(len(tails), np.int64)
    for e in range(len(tails)):
        starts[buckets[e] + 1] += 1
    for bucket in range(last_bucket):
        starts[bucket + 1] += starts[bucket]
    for e in range(len(tails)):
        sorted_arcs[starts[buckets[e]]] = e
        starts[buckets[e]] += 1
    order, parent_arc = np.empty(len(supply), np.int64), np.empty(len(supply), np.int64)
    build_spanning_tree(tails, heads, sorted_arcs, order, parent_arc)
    return order, parent_arc


@jit_cached
def _take_newton_step(
    pattern: EliminationPattern,
    potential: PotentialCode,
    has_slack: BitArray,
    margin: float,
    diagnostics: FloatArray,
    values: FloatArray,
) -> None:
    """Update `values` by a Newton step that cancels the checker's residuals and corrections."""
    log_conductances = _compute_log_conductances(potential, values, has_slack, margin)
    d, arc_count, kind = values.shape[1], len(log_conductances), potential[0]
    conductance, exponent = np.empty(arc_count), np.empty(arc_count, np.int64)
    source, slope_scale = np.zeros(arc_count), np.empty(d)
    for e in range(arc_count):
        conductance[e], exponent[e] = split_exponential(log_conductances[e])
    for e in range(d):
        value, (residual, correction) = values[0, e], diagnostics[:, e]
        if kind == EUCLIDEAN_KIND:
            slope_scale[e] = 1.0
            source[e] = residual + min(value, 0.0) - correction if value > -margin else 0.0
            continue
        x, is_complement = math.exp(value), kind == HYBRID_KIND and value > -0.7
        mass = max(-math.expm1(value) if is_complement else x, MIN_MASS)
        stiffness = compute_stiffness(potential, mass, is_complement)
        source[e] = residual - (correction / mass * stiffness if mass > MIN_MASS else 0.0)
        slope_scale[e] = stiffness * (x / mass if is_complement else 1.0)
    solve_potential_differences(pattern, conductance, exponent, source)
    for e in range(d):
        if kind == HYBRID_KIND and values[0, e] > -_MIN_POLISHED_COMPLEMENT:
            continue
        add_compensated(values, e, diagnostics[0, e] / slope_scale[e])
        add_compensated(values, e, source[e] / slope_scale[e])


def find_flow_witness(
    network: Network,
    get_pattern: Callable[[], EliminationPattern],
    problem: CheckerInput,
    values: FloatArray,
    has_slack: BitArray,
    precision: Precision,
) -> tuple[float, FloatArray, FloatArray] | None:
    """Return the checker's bound and x, and the witness values that it accepted; or None.

    `has_slack` marks the columns of a ranking whose potential is 0. Newton steps are taken only in
    double-double precision.
    """
    potential, point, is_log = problem
    d, margin, step_count = len(point), 1e-12, 0
    if values.shape != (2, d) or d + len(has_slack) != len(network[0]):
        return None
    is_local = precision is not FLOAT64 and (
        potential[0] != NEGENTROPY_KIND or (is_log and np.abs(point).max() > _MAX_NODE_SUM_THETA)
    )
    for _ in range(_MAX_STEPS + 2 * len(has_slack)):
        order, parent_arc = _find_heavy_tree(network, potential, values, has_slack, margin)
        bound, x, diagnostics = bound_flow_error(
            network, potential, point, is_log, values, order, parent_arc, is_local, precision
        )
        if bound <= TOLERANCE:
            return bound, x, values
        slopes, slacks = diagnostics[:, d:]
        if has_slack.sum() > 1 and slacks.min() < 0:
            has_slack = has_slack & (np.arange(len(slacks)) != slacks.argmin())
            continue
        step_count += 1
        if precision is FLOAT64 or step_count == _MAX_STEPS or not np.isfinite(diagnostics).all():
            break
        if step_count > 1 and slopes.max(initial=0, where=has_slack == 0) > 0:
            has_slack = has_slack.copy()
            has_slack[np.where(has_slack, 0, slopes).argmax()] = 1
            continue
        values = values.copy()
        _take_newton_step(get_pattern(), potential, has_slack, margin, diagnostics, values)
        margin /= 100
    return None
