"""Find a witness for `arb_checker`, by Fujishige's method in high precision.

Nothing here is trusted. A set counts as violated only if it is so by more than rounding, so that
ties and near ties are treated alike.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from inspect import unwrap

import numpy as np
from flint import arb
from networkx.utils import UnionFind
from numpy.typing import NDArray

from combband._jit.compiled_potential import compile_potential
from combband._utils.typing import BallArray, FloatArray, IndexArray
from combband.certification.ball_arrays import ONE, ZERO, get_midpoints
from combband.certification.enclosure import Enclosure
from combband.certification.gradient_inverse import (
    compute_error_scale,
    evaluate_gradient,
    invert_gradient,
    take_curvilinear_step,
)
from combband.certification.trees.arb_checker import TreeWitness, verify_tree_witness
from combband.certification.working_precision import MAX_BITS, set_working_precision
from combband.potentials import Potential, is_hybrid
from combband.solvers.trees.base_polytope import find_most_violated_partition
from combband.solvers.trees.water_filling import solve_water_filling

_MAX_ATTEMPTS = 5
_MAX_STEPS = 400
_UNSAFEGUARDED_STEPS = 24  # these update the multiplier before x has converged
_INFINITY = arb("inf")


def search_tree_witness(
    ends: IndexArray,
    potential: Potential,
    theta: Callable[[], BallArray],
    log_x: FloatArray,
    face: IndexArray | None,
    digits: int,
) -> Enclosure | None:
    """Return rigorous bounds on the projection, or None if no witness is found.

    The first attempt uses `face`, the blocks that the solver found with `log_x`. Later attempts
    decompose the whole graph, with more bits each time.
    """
    theta_bits = float(max(abs(t).upper() for t in theta()).max(1).log()) / math.log(2)
    # With a barrier, the multipliers may depend on the smallest coordinate, so resolve it.
    must_resolve_minimum = potential.is_legendre_at_zero and potential.barrier > 0
    log_range = -np.nan_to_num(log_x).clip(-1500, 0).min() if must_resolve_minimum else 0.0
    d, n = len(ends) // 2, int(ends.max()) + 1
    for attempt in range(face is None, _MAX_ATTEMPTS):
        bits = (
            int(3.33 * digits + log_range / math.log(2)) + 4 * d.bit_length() + 32 * max(attempt, 1)
        )
        set_working_precision(bits * max(attempt, 1) + theta_bits + 96, digits)
        theta_balls = theta()
        result = _solve_by_decomposition(
            ends if attempt or face is None else face,
            potential,
            get_midpoints(theta_balls),
            bits,
            attempt > 0,
        )
        if result is None and attempt:
            break
        if result is None:
            continue
        multipliers, x = result
        point = _to_fixed_point(x * (1 - arb((8 * d, -bits))), bits)
        transfers: list[list[tuple[int, int]]] = [[] for _ in range(n)]
        unwrap(find_most_violated_partition)(ends, n, range(d), point, 1 << bits, transfers)
        witness = TreeWitness(
            multipliers,
            point.tolist(),
            16 * d,
            bits,
            transfers,
            partial(_invert_gradient_on_edges, potential, bits, x),
        )
        if bounds := verify_tree_witness(ends.tolist(), potential, theta_balls, witness, digits):
            return bounds
        if attempt and must_resolve_minimum:
            log_range = max(log_range, -float(x.min().log()))
    return None


def _solve_by_decomposition(
    ends: IndexArray, potential: Potential, theta: BallArray, bits: int, should_split: bool
) -> tuple[BallArray, BallArray] | None:
    """Return each edge's multiplier and x, or None if water filling failed."""
    d = len(theta)
    multipliers, x = np.empty((2, d), object)
    minors = [
        (*part, -_INFINITY, _INFINITY)
        for part in _iterate_components(np.arange(d), ends.reshape(-1, 2))
    ]
    while minors:  # each split lowers the rank
        edges, pairs, low, high = minors.pop()
        n = int(pairs.max()) + 1
        result = _solve_water_filling(potential, theta[edges], n - 1, low, high, bits)
        if result is None:
            return None
        multipliers[edges], x[edges] = multiplier, _ = result
        if not should_split:
            continue
        weights, total = _to_fixed_point(x[edges], bits), (1 << bits) + 4 * d
        group_labels = unwrap(find_most_violated_partition)(
            pairs.ravel(), n, range(len(edges)), weights, total, None
        )[pairs]
        is_internal = group_labels[:, 0] == group_labels[:, 1]
        if is_internal.any() and not is_internal.all():
            minors += [
                (*part, low, multiplier)
                for part in _iterate_components(edges[is_internal], pairs[is_internal])
            ]
            minors += [
                (*part, multiplier, high)
                for part in _iterate_components(edges[~is_internal], group_labels[~is_internal])
            ]
    return multipliers, x


def _iterate_components(
    edges: IndexArray, pairs: IndexArray
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield each component's edges, and their ends with the nodes numbered from 0."""
    components, members = UnionFind(), {}  # type: ignore[var-annotated]
    for u, v in pairs.tolist():
        components.union(u, v)
    for i, u in enumerate(pairs[:, 0].tolist()):
        members.setdefault(components[u], []).append(i)
    for edge_indices in members.values():
        yield (
            edges[edge_indices],
            np.unique(pairs[edge_indices], return_inverse=True)[1].reshape(-1, 2),
        )


def _solve_water_filling(
    potential: Potential, theta: BallArray, rank: int, low: arb, high: arb, bits: int
) -> tuple[arb, BallArray] | None:
    """Refine the float64 result by Newton's method, with the multiplier in [low, high]."""
    k, pivot_index, resolution = len(theta), np.argsort(theta)[-rank], arb((1, -bits - 16))
    offset, log_x = get_midpoints(theta - theta[pivot_index]), np.zeros(k)
    float_theta, scratch = offset.astype(float).clip(-1e300, 1e300), np.empty(k, complex)
    formulas = compile_potential(potential), potential.barrier, is_hybrid(potential)
    solve_water_filling(float_theta, np.arange(k), rank, *formulas, 2.0**-60, scratch, log_x)
    min_x = arb((1, -2 * MAX_BITS)) if potential.is_legendre_at_zero else resolution / 2**32
    max_x = (1 - resolution / 2**32).mid() if potential.barrier else ONE
    # A decreasing step is nearly exact at any length, so the start may stay in float64's range.
    x = np.array([arb(t).exp().mid() for t in np.fmax(log_x, -700).tolist()]).clip(min_x, max_x)
    multiplier, max_multiplier = get_midpoints(
        potential.slope(ends := np.array([x[pivot_index], max_x]), np.log(ends))
    )
    low, high = (low + theta[pivot_index]).mid(), (high + theta[pivot_index]).mid()
    multiplier = min(max(multiplier, low), high)

    def take_clipped_step(x: arb, dx: arb) -> arb:
        new_x = (
            x + dx
            if abs(dx) * 2**20 < min(x, 1 - x)
            else take_curvilinear_step(potential, x, dx.mid())
        )
        return min(max(new_x.mid(), min_x), max_x)

    bracket_low, bracket_high = -_INFINITY, _INFINITY
    for iteration in range(_MAX_STEPS):
        log_values = np.log(x)
        inverse_curvature = get_midpoints(np.exp(-potential.log_curvature(x, log_values)))
        newton_step = (offset + multiplier - potential.slope(x, log_values)) * inverse_curvature
        if not (potential.is_legendre_at_zero or potential.inverse):
            _apply_power_law_step(
                potential, x, offset + multiplier, min_x, inverse_curvature, newton_step
            )
        previous_x, x = (
            x,
            np.array([take_clipped_step(*pair) for pair in zip(x, newton_step, strict=True)]),
        )
        change = get_midpoints(np.abs(x - previous_x))
        if not change.sum().is_finite():
            break
        if any(8 * change > compute_error_scale(potential, x)):
            continue  # inverse_curvature is stale
        inverse_curvature[((x == min_x) | (x == max_x)) & (offset != 0)] = ZERO
        step, excess = _compute_multiplier_step(potential, x, inverse_curvature, rank, resolution)
        trial = min(max(min((multiplier + step).mid(), max_multiplier), low), high)
        if trial == multiplier and change.max() < resolution:
            return (multiplier - theta[pivot_index]).mid(), x
        if change.sum() < abs(excess) / 4:  # so the sign of the excess is reliable
            bracket_low, bracket_high = (
                (bracket_low, multiplier) if excess > 0 else (multiplier, bracket_high)
            )
        elif iteration >= _UNSAFEGUARDED_STEPS:
            continue
        if trial != multiplier and not bracket_low < trial < bracket_high:
            trial = ((multiplier + (bracket_low if trial < multiplier else bracket_high)) / 2).mid()
        x = np.array(
            [
                take_clipped_step(*pair)
                for pair in zip(x, inverse_curvature * (trial - multiplier), strict=True)
            ]
        )
        multiplier = trial
    return None


def _apply_power_law_step(
    potential: Potential,
    x: BallArray,
    target: BallArray,
    min_x: arb,
    inverse_curvature: BallArray,
    newton_step: BallArray,
) -> None:
    """Near 0, where f'' may be 0 or infinite, step as if f'(x) - f'(0) were a power of x."""
    gradient_at_zero = evaluate_gradient(potential, np.array([(min_x / 2**32).mid()]))[0]
    for e in np.flatnonzero(x < 2**-10):
        increase, perturbed_increase = (
            evaluate_gradient(potential, np.array([x[e], (x[e] * (1 + 2**-20)).mid()]))
            - gradient_at_zero
        )
        power = (perturbed_increase / increase).log() / math.log1p(2**-20)
        if power > 0:
            target_increase = (target[e] - gradient_at_zero).mid()
            new_x = (
                x[e] * (target_increase / increase) ** (1 / power) if target_increase > 0 else ZERO
            )
            new_x = min(new_x.mid(), arb(2**-9))
            newton_step[e], inverse_curvature[e] = (
                new_x - x[e],
                (new_x / (power * target_increase)).mid() if target_increase > 0 else ZERO,
            )


def _compute_multiplier_step(
    potential: Potential, x: BallArray, inverse_curvature: BallArray, rank: int, resolution: arb
) -> tuple[arb, arb]:
    """Return the Newton step that makes x sum to `rank`, and the current excess."""
    is_large = x > 0.5
    surplus = int(is_large.sum()) - rank
    small_total = sum(x[~is_large], resolution / 4) + max(surplus, 0)
    large_deficit = sum(1 - x[is_large], ZERO) - min(surplus, 0)
    if abs(small_total - large_deficit) < resolution:
        return ZERO, ZERO
    small_sensitivity, large_sensitivity = (
        inverse_curvature[~is_large].sum(),
        inverse_curvature[is_large].sum(),
    )
    if potential.barrier and (
        potential.is_legendre_at_zero or small_sensitivity < large_sensitivity
    ):  # 1 - x is exponential in it
        return (large_deficit / small_total).log() / (
            small_sensitivity / small_total + large_sensitivity / large_deficit
        ), small_total - large_deficit
    return (large_deficit - small_total) / (
        small_sensitivity + large_sensitivity
    ), small_total - large_deficit


def _invert_gradient_on_edges(
    potential: Potential, bits: int, x: BallArray, edges: list[int], target: BallArray
) -> BallArray:
    """Solve f'(x) = target on `edges`, starting from `x`."""
    x = invert_gradient(potential, target, x[edges])
    for _ in range(0 if potential.inverse else (bits // 48).bit_length()):  # each doubles the bits
        x = invert_gradient(potential, target, x)
    return x


def _to_fixed_point(x: BallArray, bits: int) -> NDArray[np.object_]:
    """Round down to multiples of 2^-bits."""
    scale = arb((1, bits))
    return np.array([int((v * scale).mid().floor().unique_fmpz()) for v in x], object)
